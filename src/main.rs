//! The `fuzzwright` command. Each subcommand is one file, with its `Args` and a `run` that returns the exit status.

// Everything is printed through `console`, which escapes it.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod accept;
mod capture;
mod completions;
mod console;
mod doctor;
mod export;
mod fuzz;
mod import;
mod options;
mod rank;
mod replay;
mod report;
mod repro;
mod run;
mod synth;
mod trial;

use clap::{Parser, Subcommand};
use fuzzwright_campaign::temporary::Temporary;
use fuzzwright_campaign::workspace::files::is_out_of_room;
use std::process::ExitCode;

/// Writes, validates and runs libFuzzer drivers for a C or C++ library, and proves the bugs it finds.
#[derive(Parser)]
#[command(name = "fuzzwright", version)]
#[command(after_help = "Examples:
  fuzzwright capture --out lib.bc -- make          get the library's bitcode from its own build
  fuzzwright run lib.bc --headers include          fuzz it for a minute
  fuzzwright report fuzzwright-out --html r.html   read the results
  fuzzwright export fuzzwright-out --to fuzz       keep the harnesses

Exit status: 0 done, 1 done and there is a bug, 2 could not do the job.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Rank(rank::Args),
    Synth(synth::Args),
    Trial(trial::Args),
    Fuzz(fuzz::Args),
    Report(report::Args),
    Repro(repro::Args),
    Replay(replay::Args),
    Accept(accept::Args),
    Export(export::Args),
    Import(import::Args),
    Capture(capture::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    fuzzwright_campaign::interrupt::survive_file_size_limit();
    fuzzwright_analyzer::fault::exit_cleanly();
    run(Cli::parse().command).unwrap_or_else(|error| {
        let cure = if is_out_of_room(&error) { "; make room and run it again: what was saved is intact" } else { "" };
        console::say(&format!("error: {error:#}{cure}"));
        ExitCode::from(2)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // Commands that lock a workspace keep their temporary files in it, and `capture` looks after its own.
    let works_in_tmpdir = matches!(
        command,
        Command::Rank(_) | Command::Repro(_) | Command::Replay(_) | Command::Export(_) | Command::Doctor(_)
    );
    let _temporary = works_in_tmpdir.then(Temporary::new).transpose()?;
    match command {
        Command::Run(args) => run::run(args),
        Command::Rank(args) => rank::run(args),
        Command::Synth(args) => synth::run(args),
        Command::Trial(args) => trial::run(args),
        Command::Fuzz(args) => fuzz::run(args),
        Command::Report(args) => report::run(args),
        Command::Repro(args) => repro::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Accept(args) => accept::run(args),
        Command::Export(args) => export::run(args),
        Command::Import(args) => import::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
