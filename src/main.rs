//! The `driftline` program. `docs/architecture.md` says how its parts fit.

mod audit;
mod bundle;
mod cluster;
mod commands;
mod config;
mod dashboard;
mod engine;
mod failure;
mod follow;
mod forward;
mod http;
mod kafka;
mod lineage;
mod listen;
mod logging;
mod metrics;
mod publisher;
mod rejected;
mod schema;
mod secret;
mod signed;
mod storage;
mod terminal;
mod web;
mod wire;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tells when a sensor behaves as it never has, and whether that is the world or a fault.
#[derive(Parser)]
#[command(
    version,
    after_help = "Begin with:
  driftline demo
  driftline replay --pipeline tide water_level.csv

Exit codes: 0 done, 1 failed, 2 wrong usage or config."
)]
struct Program {
    #[command(subcommand)]
    command: commands::Command,
    /// The least severe log lines to print: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", env = "DRIFTLINE_LOG", default_value = "info")]
    log: tracing::Level,
    /// With json, each log line is one object, and so is the error that ends the program
    #[arg(long, global = true, value_name = "FORMAT", env = "DRIFTLINE_LOG_FORMAT", default_value = "text")]
    log_format: logging::Format,
}

fn main() {
    // SAFETY: no other thread exists yet. ONNX Runtime reads this as it loads.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    let program = Program::parse();
    logging::start(program.log, program.log_format);
    match program.command.run() {
        Err(error) if !error.is::<failure::ReaderGone>() => {
            let code = if error.is::<failure::Usage>() { 2 } else { 1 };
            logging::fail(program.log_format, &error, code);
            exit(code)
        }
        _ => exit(0),
    }
}

/// Skips the destructors of ONNX Runtime's globals, which other threads may still be using.
fn exit(code: i32) -> ! {
    signal_hook::low_level::exit(code)
}
