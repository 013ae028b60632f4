mod corridors;
mod jamming;
mod saved;
mod simulated;
mod simulator;
mod watch;
