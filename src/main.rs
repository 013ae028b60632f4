//! The `driftline` program. `docs/architecture.md` says how its parts fit.

mod bundle;
mod commands;
mod config;
mod failure;
mod input;
mod kafka;
mod logging;
mod rejected;
mod storage;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tells when a sensor behaves as it never has, and whether that is the world or a fault.
#[derive(Parser)]
#[command(version)]
struct Program {
    #[command(subcommand)]
    command: commands::Command,
    /// The least severe log lines to print: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", env = "DRIFTLINE_LOG", default_value = "info")]
    log: tracing::Level,
}

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet. ONNX Runtime reads this as it loads.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    let program = Program::parse();
    logging::start(program.log);
    let Err(error) = program.command.run() else { return ExitCode::SUCCESS };
    if error.is::<failure::ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<failure::Usage>() { 2 } else { 1 })
}
