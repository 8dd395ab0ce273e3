//! `fuzzwright report`.

use crate::console;
use crate::options::AcceptedArgs;
use anyhow::Result;
use fuzzwright_campaign::project::Project;
use fuzzwright_campaign::report::{self, Detail, html, sarif, terminal};
use fuzzwright_campaign::workspace::{Workspace, files};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Shows a workspace's findings, coverage and drivers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright report fuzzwright-out
  fuzzwright report fuzzwright-out --html report.html
  fuzzwright report fuzzwright-out --json | jq .findings")]
pub struct Args {
    /// The workspace. It may be in use
    dir: PathBuf,
    /// Print one JSON object
    #[arg(long, group = "form")]
    json: bool,
    /// Write one self-contained web page (- for standard output)
    #[arg(long, value_name = "FILE", group = "form")]
    html: Option<PathBuf>,
    /// Write the findings as SARIF 2.1.0 (- for standard output)
    #[arg(long, value_name = "FILE", group = "form")]
    sarif: Option<PathBuf>,
    /// Leave accepted findings out. GitHub ignores SARIF's suppressions, and closes an alert only when it is gone
    #[arg(long)]
    omit_accepted: bool,
    #[command(flatten)]
    accepted: AcceptedArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::open(Workspace::open(&args.dir)?)?;
    let detail = if args.html.is_some() { Detail::WithSources } else { Detail::Brief };
    let mut report = report::gather(&project, detail, args.accepted.accepted.as_deref())?;
    report.findings.retain(|finding| !(args.omit_accepted && finding.accepted));
    match (&args.html, &args.sarif) {
        (Some(file), _) => write(file, &html::render(&report))?,
        (_, Some(file)) => write(file, &sarif::render(&report))?,
        _ if args.json => console::print_json(&report)?,
        _ => console::print(&terminal::full(&report))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes through whatever the path names, which may be a link or a device, so the file is not replaced.
fn write(file: &Path, text: &str) -> Result<()> {
    if file == Path::new("-") {
        return console::print_verbatim(text.as_bytes());
    }
    std::fs::write(file, text).map_err(|error| files::write_error(file, error))?;
    console::say(&format!("wrote {}", file.display()));
    Ok(())
}
