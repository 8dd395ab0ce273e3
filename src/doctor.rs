//! `fuzzwright doctor`: checks that this machine can build and confine drivers.

use crate::console;
use anyhow::ensure;
use fuzzwright_campaign::process::Sandbox;
use fuzzwright_intake::Toolchain;
use fuzzwright_intake::doctor::{Check, examine};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

/// Check the compiler, runtime libraries and sandbox, and print the fix for what is missing
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let scratch = tempfile::tempdir()?;
    let mut examination = examine(Toolchain::find(), scratch.path());
    let outcome = check_sandbox(examination.driver.as_deref(), scratch.path());
    examination.checks.push(Check { subject: "sandbox", outcome: outcome.map_err(|error| format!("{error:#}")) });

    for Check { subject, outcome } in &examination.checks {
        let (Ok(detail) | Err(detail)) = outcome;
        console::print(&format!("{:<7} {subject:<19} {detail}\n", if outcome.is_ok() { "ok" } else { "PROBLEM" }))?;
    }
    let is_healthy = examination.checks.iter().all(|check| check.outcome.is_ok());
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::from(2) })
}

fn check_sandbox(driver: Option<&Path>, scratch: &Path) -> anyhow::Result<String> {
    let sandbox = Sandbox::new()?;
    let Some(driver) = driver else { return Ok("the kernel supports it".into()) };
    let finished = sandbox.run(driver, &["-runs=10".into()], scratch, Duration::from_secs(60))?;
    ensure!(
        finished.status.success(),
        "an empty driver failed in it ({}). AddressSanitizer needs /proc and no limit on virtual memory (`ulimit -v`), and \
         TMPDIR must allow programs to run\n{}",
        finished.status,
        finished.stderr.trim_end()
    );
    Ok("a driver runs in it".into())
}
