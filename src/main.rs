//! The `fuzzwright` command. Each subcommand is one file, with its `Args` and a `run` that returns the exit status.

#[allow(dead_code)]
mod options;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

mod capture;
mod completions;
mod doctor;
mod rank;

/// Writes, validates and runs libFuzzer drivers for a C or C++ library, and proves the bugs it finds.
#[derive(Parser)]
#[command(name = "fuzzwright", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Rank(rank::Args),
    Capture(capture::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Cli::parse().command {
        Command::Rank(args) => rank::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
