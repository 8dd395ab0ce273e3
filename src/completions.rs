//! `fuzzwright completions`.

use clap::CommandFactory;
use std::process::ExitCode;

/// Print a script that completes fuzzwright's commands in a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fuzzwright completions bash > ~/.local/share/bash-completion/completions/fuzzwright"
)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "fuzzwright", &mut script);
    crate::console::print_verbatim(&script)?;
    Ok(ExitCode::SUCCESS)
}
