//! `fuzzwright trial`.

use crate::console::{self, Console};
use crate::options::SessionArgs;
use anyhow::Result;
use fuzzwright_campaign::project::{self, Warmup};
use fuzzwright_campaign::report::{self, Detail, terminal};
use fuzzwright_campaign::session::{self, Mode};
use fuzzwright_intake::Toolchain;
use std::path::PathBuf;
use std::process::ExitCode;

/// Runs each untried driver briefly, and keeps or rejects it
///
/// Crashes are examined like any others. It ends when every driver has been tried, or when --time is up.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fuzzwright trial fuzzwright-out")]
pub struct Args {
    /// The workspace
    dir: PathBuf,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (toolchain, options, console) = (Toolchain::find()?, args.session.options(Mode::Trial)?, Console::new());
    let prepared = project::resume_on(options.jobs, &args.dir, &toolchain, Warmup::Quick, &console)?;
    let project = session::run(prepared, &toolchain, &options, &console)?;
    drop(console);
    let mut report = report::gather(&project, Detail::Brief, None)?;
    // Here a driver's trial is the news, not its share of the time.
    report.drivers.iter_mut().for_each(|driver| driver.share_reason.clear());
    console::print(&format!("{}\n{}", terminal::drivers(&report), terminal::summary(&report)))?;
    Ok(ExitCode::SUCCESS)
}
