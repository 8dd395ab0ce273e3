//! `fuzzwright fuzz`.

use crate::console::{self, Console};
use crate::options::{AcceptedArgs, CampaignArgs, SessionArgs};
use anyhow::{Result, bail};
use fuzzwright_campaign::project::{self, Project, Warmup};
use fuzzwright_campaign::report::{self, Detail, Finding, Warning, terminal};
use fuzzwright_campaign::session::Mode;
use fuzzwright_intake::Toolchain;
use std::path::PathBuf;
use std::process::ExitCode;

/// Goes on fuzzing a workspace from where it stopped
///
/// If the library, its headers or the hints have changed, drivers are rebuilt, and inputs and findings are run again.
#[derive(clap::Args)]
#[command(after_help = "Example:
  fuzzwright fuzz fuzzwright-out --time 8h --jobs 4

Exits with 1 if the workspace holds a bug, 0 if not, and 2 if it could not do the job.")]
pub struct Args {
    /// The workspace
    dir: PathBuf,
    #[command(flatten)]
    accepted: AcceptedArgs,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    campaign: CampaignArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (toolchain, options, console) = (Toolchain::find()?, args.session.options(Mode::Fuzz)?, Console::new());
    let prepared = project::resume_on(options.jobs, &args.dir, &toolchain, Warmup::Quick, &console)?;
    let project = args.campaign.run(prepared, &toolchain, &options, &console)?;
    drop(console);
    conclude(&project, &args.accepted)
}

/// Prints the closing summary, and gives the exit status.
pub fn conclude(project: &Project, accepted: &AcceptedArgs) -> Result<ExitCode> {
    let report = report::gather(project, Detail::Brief, accepted.accepted.as_deref())?;
    if report.findings.is_empty()
        && report.drivers.iter().all(|driver| driver.status == "rejected")
        && let Some(first) = report.drivers.first()
    {
        bail!("every driver was rejected; {}: {}", first.name, first.reason);
    }
    console::print(&terminal::summary(&report))?;
    let has_bug = report.findings.iter().any(Finding::fails_build);
    if !has_bug && report.warnings.iter().any(|warning| warning.kind == Warning::NOTHING_FUZZED) {
        bail!("nothing was fuzzed, so nothing can be said about the library; the warning above says why");
    }
    Ok(ExitCode::from(u8::from(has_bug)))
}
