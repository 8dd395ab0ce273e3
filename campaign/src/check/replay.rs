//! The regression check: every finding and every corpus, run against one build of the library.

use super::{Rerun, TIMEOUT, batch, reproduce};
use crate::compile::Compiler;
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{Driver, Roster};
use crate::triage::{LibraryFrames, Verdict};
use crate::workspace::findings::{self, Disposition, FindingRecord, id_of};
use anyhow::{Result, bail};
use std::collections::BTreeSet;

/// After this many failing inputs, more from one driver would say nothing new.
const MAX_FAILURES: usize = 20;

#[derive(Default)]
pub struct Replay {
    /// Each finding, and how it ran.
    pub findings: Vec<(FindingRecord, Rerun)>,
    pub regressions: Vec<Regression>,
    /// Each driver that could not be replayed, and why.
    pub unbuilt: Vec<(String, String)>,
    pub drivers: usize,
    pub inputs: usize,
}

/// A failure of an input that used to pass, or undefined behaviour in one.
pub struct Regression {
    /// Can be listed as accepted, like a finding's.
    pub id: String,
    pub title: String,
    pub driver: String,
    pub input: Vec<u8>,
    pub report: String,
    /// A slow input is listed, but a busy machine must not fail a build.
    pub serious: bool,
}

impl Replay {
    /// Whether a build should fail, given the ids that have been accepted.
    pub fn fails(&self, accepted: &BTreeSet<String>) -> bool {
        // A bug that cannot be checked is as it was last seen.
        let stands = |(record, run): &&(FindingRecord, Rerun)| {
            record.verdict == Verdict::Bug && run.shows(record).unwrap_or(record.fate == Disposition::Open)
        };
        let bugs = self.findings.iter().filter(stands);
        let regressions = self.regressions.iter().filter(|regression| regression.serious);
        bugs.map(|(record, _)| &record.id)
            .chain(regressions.map(|regression| &regression.id))
            .any(|id| !accepted.contains(id))
    }

    fn add(&mut self, regression: Regression) {
        if !self.regressions.iter().any(|other| other.id == regression.id) {
            self.regressions.push(regression);
        }
    }

    fn run_driver(&mut self, compiler: &Compiler, sandbox: &Sandbox, driver: &Driver, inputs: &[&[u8]]) -> Result<()> {
        let scratch = compiler.project.workspace.scratch()?;
        let binary = scratch.path().join("fuzzer");
        if let Some(unbuilt) = Rerun::unbuilt(compiler.driver(driver, false, &binary)?) {
            self.unbuilt.push((driver.name.clone(), unbuilt.summary()));
            return Ok(());
        }
        let options = batch::Options { leaks: false, asan: "", max_failures: MAX_FAILURES, deadline: None };
        let outcome = batch::run(sandbox, &binary, inputs, scratch.path(), options)?;
        self.drivers += 1;
        self.inputs += outcome.failures.last().filter(|_| !outcome.complete).map_or(inputs.len(), |(last, _)| last + 1);
        let regression = |index: usize, key: &str, title: String, report: String, serious| Regression {
            id: id_of(key),
            title,
            driver: driver.name.clone(),
            input: inputs[index].to_vec(),
            report,
            serious,
        };
        for (index, line) in &outcome.undefined {
            let (place, message) = line.split_once(": runtime error: ").unwrap_or_default();
            let place = place.rsplit('/').next().unwrap_or(place);
            self.add(regression(
                *index,
                place,
                format!("undefined behaviour at {place}: {message}"),
                String::new(),
                true,
            ));
        }
        let undefined = |index| outcome.undefined.iter().any(|(other, _)| *other == index);
        for (index, finished) in &outcome.failures {
            let (title, report, serious) = match Rerun::of(finished, &binary, compiler)? {
                Rerun::Failed(crash) => {
                    let own = LibraryFrames::new(&compiler.project.library).filter(&crash.frames);
                    let function = own.first().map_or(&driver.name, |frame| &frame.function);
                    let same = |known: &FindingRecord| known.kind == crash.report.kind && known.function == *function;
                    if self.findings.iter().any(|(known, run)| same(known) && run.shows(known) == Some(true)) {
                        continue;
                    }
                    (format!("{} in {function}", crash.report.kind), crash.text, crash.report.kind != TIMEOUT)
                }
                _ if undefined(*index) => continue,
                other => (format!("{} in {}", other.summary(), driver.name), String::new(), !finished.timed_out),
            };
            self.add(regression(*index, &title.clone(), title, report, serious));
        }
        Ok(())
    }
}

pub fn run(compiler: &Compiler, sandbox: &Sandbox, progress: &dyn Progress) -> Result<Replay> {
    let (project, mut replay) = (compiler.project, Replay::default());
    for record in findings::load(&project.workspace)?.into_iter().filter(|record| record.fate != Disposition::Withdrawn)
    {
        progress.stage(&format!("replaying finding {}", record.id));
        let run = reproduce(compiler, sandbox, &record)?;
        replay.findings.push((record, run));
    }
    for driver in &Roster::latest(project)?.drivers {
        let corpus = project.corpus(driver)?;
        let inputs: Vec<_> = corpus.minimized().collect();
        if !inputs.is_empty() {
            progress.stage(&format!("replaying {}", driver.name));
            replay.run_driver(compiler, sandbox, driver, &inputs)?;
        }
    }
    match replay.unbuilt.first() {
        Some((name, why)) if replay.drivers == 0 => bail!("no driver builds against this library; {name}: {why}"),
        None if replay.drivers == 0 && replay.findings.is_empty() => {
            bail!("there is nothing to replay in {0} yet; run `fuzzwright fuzz {0}` first", project.workspace.name())
        }
        _ => Ok(replay),
    }
}
