//! Runs what a workspace holds again, outside a campaign: one finding, or every input, on this build or a newer one.
//!
//! Only [`refusal`] and [`Base`] change the workspace, so the rest works while a campaign runs.

mod base;
pub mod batch;
mod checkout;
mod property;
mod rebuilt;
pub mod replay;
pub(crate) mod soak;
mod twin;

pub use base::Base;
pub use rebuilt::Rebuilt;
pub use twin::{Refusal, refusal};

use crate::compile::{Built, Compiler, first_error};
use crate::crash::{Frame, SanitizerReport, Symbolizer};
use crate::process::{Ending, Finished, ProbeOptions, Prober, Sandbox};
use crate::project::{Driver, Roster};
use crate::workspace::files;
use crate::workspace::findings::FindingRecord;
use anyhow::{Result, bail};
use std::path::Path;
use std::time::{Duration, Instant};

const LEAK: &str = "memory-leak";
const TIMEOUT: &str = "timeout";
const EXIT: &str = "exit";
/// A reproducer makes a few calls, so one that takes longer than this is stuck.
const REPRODUCER_TIMEOUT: Duration = Duration::from_secs(10);

/// A sanitizer's report with its stack symbolized.
pub struct Crash {
    pub report: SanitizerReport,
    pub frames: Vec<Frame>,
    pub text: String,
}

/// How one program, or one input, ran.
pub enum Rerun {
    Passed,
    Failed(Box<Crash>),
    TimedOut,
    /// It ended badly with no report. Holds how.
    Died(String),
    /// It could not be built or run. Holds why.
    Unknown(String),
}

impl Rerun {
    /// Whether this shows a finding to be there still. A leak does not keep a crash alive.
    pub fn shows(&self, record: &FindingRecord) -> Option<bool> {
        match self {
            Rerun::Passed => Some(false),
            Rerun::Failed(crash) => Some(crash.report.kind != LEAK || record.kind == LEAK),
            Rerun::TimedOut => (record.kind == TIMEOUT).then_some(true),
            Rerun::Died(_) => (record.kind == EXIT || record.reproducer.is_none()).then_some(true),
            Rerun::Unknown(_) => None,
        }
    }

    /// What happened, in a few words.
    pub fn summary(&self) -> String {
        match self {
            Rerun::Passed => "it runs to its end".into(),
            Rerun::Failed(crash) => crash.report.kind.clone(),
            Rerun::TimedOut => "it does not end".into(),
            Rerun::Died(how) | Rerun::Unknown(how) => how.clone(),
        }
    }

    fn of(finished: &Finished, binary: &Path, compiler: &Compiler) -> Result<Self> {
        Ok(match SanitizerReport::parse(&finished.stderr, binary) {
            Some(report) => Rerun::Failed(symbolize(report, binary, compiler)?),
            None if finished.timed_out => Rerun::TimedOut,
            None if finished.status.success() => Rerun::Passed,
            None => Rerun::Died(format!("it ended with {}", finished.status)),
        })
    }

    fn unbuilt(built: Built) -> Option<Self> {
        match built {
            Built::Done => None,
            Built::Refused(log) => Some(Rerun::Unknown(format!("it does not compile: {}", first_error(&log)))),
            Built::Cancelled => Some(Rerun::Unknown("the time ran out".into())),
        }
    }
}

fn symbolize(report: SanitizerReport, binary: &Path, compiler: &Compiler) -> Result<Box<Crash>> {
    let mut symbolizer = Symbolizer::new(&compiler.toolchain.tool("llvm-symbolizer"));
    let (frames, text) = (symbolizer.frames(binary, &report.stack)?, symbolizer.render(binary, &report)?);
    Ok(Box::new(Crash { report, frames, text }))
}

/// Builds a reproducer from its source, and runs it in a fresh process.
pub fn rerun(compiler: &Compiler, sandbox: &Sandbox, source: &str) -> Result<Rerun> {
    let scratch = compiler.project.workspace.scratch()?;
    let file = scratch.path().join("reproducer").with_extension(compiler.project.extension());
    files::write(&file, source)?;
    rerun_file(compiler, sandbox, &file, scratch.path())
}

fn rerun_file(compiler: &Compiler, sandbox: &Sandbox, source: &Path, scratch: &Path) -> Result<Rerun> {
    let binary = scratch.join("reproducer");
    if let Some(unbuilt) = Rerun::unbuilt(compiler.reproducer(source, &binary)?) {
        return Ok(unbuilt);
    }
    let left = compiler.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
    Rerun::of(&sandbox.run(&binary, &[], &scratch.join("run"), left.min(REPRODUCER_TIMEOUT))?, &binary, compiler)
}

/// How to probe a finding's input.
pub fn probe_options(record: &FindingRecord) -> ProbeOptions {
    let seconds = if record.kind == TIMEOUT { 1 } else { 5 };
    ProbeOptions { timeout: Duration::from_secs(seconds), leaks: record.kind == LEAK }
}

/// Runs a finding again: its reproducer if it has one, and otherwise its input through its driver.
pub fn reproduce(compiler: &Compiler, sandbox: &Sandbox, record: &FindingRecord) -> Result<Rerun> {
    let (project, workspace) = (compiler.project, &compiler.project.workspace);
    if record.needs_ubsan() {
        return Ok(Rerun::Unknown(
            "only UBSan shows it; build its reproducer and the library with -fsanitize=undefined".into(),
        ));
    }
    let scratch = workspace.scratch()?;
    let own_build = compiler.object == workspace.object().path;
    if own_build && !project.has_object() && (!record.lazy || record.reproducer.is_some()) {
        bail!("the library in {0} is not compiled; `fuzzwright fuzz {0}` will finish that", workspace.name());
    }
    if record.is_wrong_result() {
        return property::recheck(compiler, sandbox, record);
    }
    if let Some(source) = record.reproducer_path(workspace) {
        return rerun_file(compiler, sandbox, &source, scratch.path());
    }
    let input = files::read(&record.input_path(workspace))?;
    let Some((driver, _)) = Driver::load(workspace, &record.driver) else {
        return Ok(Rerun::Unknown(format!("it has no reproducer, and the driver {} is gone", record.driver)));
    };
    let binary = scratch.path().join("fuzzer");
    if record.lazy && !(own_build && Roster::saved_lazy(project)?.is_some()) {
        let cure = format!("`fuzzwright run LIB --kind lazy --out {}` checks it", workspace.name());
        return Ok(Rerun::Unknown(format!("only a lazy driver shows it, which needs the library with hooks; {cure}")));
    }
    if let Some(unbuilt) = Rerun::unbuilt(compiler.driver(&driver, record.lazy, &binary)?) {
        return Ok(unbuilt);
    }
    if !record.lazy {
        let options = batch::Options { leaks: record.kind == LEAK, asan: "", max_failures: 1, deadline: None };
        let outcome = batch::run(sandbox, &binary, &[&input], scratch.path(), options)?;
        return outcome.failures.first().map_or(Ok(Rerun::Passed), |(_, failed)| Rerun::of(failed, &binary, compiler));
    }
    let probe = Prober::start(sandbox, &binary, scratch.path())?.run(&input, probe_options(record))?;
    Ok(match (probe.ending, probe.report) {
        (Ending::Returned, _) => Rerun::Passed,
        (_, Some(report)) => Rerun::Failed(symbolize(report, &binary, compiler)?),
        (_, None) => Rerun::Died("it was killed for using too much time or memory".into()),
    })
}
