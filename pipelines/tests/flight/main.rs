mod corridors;
mod saved;
mod simulated;
mod simulator;
mod watch;
