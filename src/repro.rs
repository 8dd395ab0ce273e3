//! `fuzzwright repro`.

use crate::console::{self, Console};
use crate::options::{NewBuildArgs, SandboxArgs};
use anyhow::{Result, bail};
use fuzzwright_campaign::check::{self, Rebuilt, Rerun};
use fuzzwright_campaign::compile::Compiler;
use fuzzwright_campaign::project::Project;
use fuzzwright_campaign::triage::Verdict;
use fuzzwright_campaign::workspace::{Workspace, findings};
use fuzzwright_intake::Toolchain;
use std::path::PathBuf;
use std::process::ExitCode;

/// Builds a finding's reproducer, runs it and shows the report, or says that a newer build has fixed it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright repro fuzzwright-out 3fa9c1
  fuzzwright repro fuzzwright-out 3fa9c1 fixed.bc

Exits with 1 if a bug still happens, 0 if not, and 2 if it could not tell.")]
pub struct Args {
    /// The workspace. It may be in use
    dir: PathBuf,
    /// The finding's id, or the start of it
    finding: String,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    new: NewBuildArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::open(Workspace::open(&args.dir)?)?;
    let record = findings::find(&project.workspace, &args.finding)?;
    let (toolchain, sandbox, console) = (Toolchain::find()?, args.sandbox.sandbox()?, Console::new());
    let (inputs, build) = (&args.new.inputs[..], args.new.build.build());
    let rebuilt = (!inputs.is_empty())
        .then(|| Rebuilt::new(&project, &toolchain, (inputs, &build), false, &console))
        .transpose()?;
    let compiler =
        rebuilt.as_ref().map_or_else(|| Compiler::new(&project, &toolchain), |new| new.compiler(&project, &toolchain));
    let run = check::reproduce(&compiler, &sandbox, &record)?;
    drop(console);

    let title = format!("{} {}, {} in {},", record.verdict_word(), record.id, record.kind, record.function);
    let on = if rebuilt.is_some() { "the new build" } else { "the workspace's build" };
    let Some(happens) = run.shows(&record) else { bail!("cannot tell whether {title} is in {on}: {}", run.summary()) };
    let mut text = match &run {
        Rerun::Failed(crash) if happens => format!("{}\n\n", crash.text.trim_end()),
        _ => String::new(),
    };
    text += &match &run {
        _ if !happens => format!("{title} is gone from {on}.\n"),
        Rerun::Failed(crash) if crash.report.kind == record.kind => format!("{title} still happens in {on}.\n"),
        _ => format!("{title} still fails in {on}: {}.\n", run.summary()),
    };
    if happens {
        let file = record.reproducer_path(&project.workspace).unwrap_or_else(|| record.input_path(&project.workspace));
        text += &format!("{}\nSee {}\n", record.reason, args.dir.join(project.workspace.relative(&file)).display());
    }
    console::print(&text)?;
    Ok(ExitCode::from(u8::from(happens && record.verdict == Verdict::Bug)))
}
