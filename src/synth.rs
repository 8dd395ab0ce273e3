//! `fuzzwright synth`.

use crate::console::{self, Console};
use crate::options::SynthArgs;
use anyhow::Result;
use fuzzwright_campaign::project::Warmup;
use fuzzwright_campaign::report::{self, Detail};
use fuzzwright_campaign::text::{count, shell_word};
use fuzzwright_intake::Toolchain;
use std::process::ExitCode;

/// Writes and compiles drivers for a library, without running them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright synth lib.bc --headers include
  fuzzwright synth lib.bc --top 5 --kind lazy")]
pub struct Args {
    #[command(flatten)]
    synth: SynthArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (toolchain, console) = (Toolchain::find()?, Console::new());
    let prepared =
        args.synth.prepare(fuzzwright_campaign::session::default_jobs(), &toolchain, Warmup::All, &console)?;
    drop(console);
    let report = report::gather(&prepared.project, Detail::Brief, None)?;
    let mut text = String::new();
    for driver in &report.drivers {
        let fault = if driver.status == "rejected" { format!("  rejected: {}", driver.reason) } else { String::new() };
        text += &format!("{:8}  {}{fault}\n", driver.kind, args.synth.out.join(&driver.source).display());
    }
    let skipped = report.functions.iter().filter(|function| function.public && function.skipped.is_some()).count();
    let (drivers, skipped) = (count(report.drivers.len(), "driver"), count(skipped, "public function"));
    let workspace = shell_word(&report.workspace);
    text += &format!(
        "\n{drivers}; {skipped} skipped (`fuzzwright report {workspace}` says why)\nNext: fuzzwright fuzz {workspace}\n"
    );
    console::print(&text)?;
    Ok(ExitCode::SUCCESS)
}
