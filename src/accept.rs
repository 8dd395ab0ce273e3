//! `fuzzwright accept`.

use crate::console;
use anyhow::Result;
use fuzzwright_campaign::workspace::{Workspace, findings};
use std::path::PathBuf;
use std::process::ExitCode;

/// Marks findings as known, so that only new bugs give exit status 1
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright accept fuzzwright-out 3fa9c1
  fuzzwright accept fuzzwright-out 3fa9c1 --file fuzz/accepted.txt

To take one back, delete its line from the list.")]
pub struct Args {
    /// The workspace
    dir: PathBuf,
    /// A finding's id, or the start of it
    #[arg(value_name = "FINDING", required = true)]
    findings: Vec<String>,
    /// Add to this list, which you can commit and give to --accepted [default: accepted.txt in the workspace]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let workspace = Workspace::open(&args.dir)?;
    for record in args.findings.iter().map(|id| findings::find(&workspace, id)).collect::<Result<Vec<_>>>()? {
        let list = findings::accept(&workspace, &record, args.file.as_deref())?;
        let line = format!("{}, {} in {}, is listed in {}\n", record.id, record.kind, record.function, list.display());
        console::print(&line)?;
    }
    Ok(ExitCode::SUCCESS)
}
