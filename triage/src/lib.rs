//! Decides what a failure means: the driver's fault, which becomes a contract, or a finding with a verdict.
//!
//! 1. The input runs again in a fresh process, and is cut down until everything left in it matters (`minimize`).
//! 2. Named `rules` propose ways in which it may be misuse, and one `gate` tests each.
//! 3. What none explains is a finding. It is a `bug` only if a `witness` stands beside it, no step is in doubt, and its
//!    reproducer shows it (`verdict`).
//!
//! All that it learns of the world comes from an [`Oracle`], so a [`recording`] can stand in for the driver.

mod failure;
mod gate;
mod injected;
mod lab;
pub mod lazy;
mod lesson;
mod minimize;
pub mod oracle;
pub mod outside;
mod program;
mod recorded;
pub mod recording;
mod reduced;
pub mod results;
mod rules;
mod stated;
mod verdict;
mod witness;

pub use failure::{INJECTED, LibraryFrames};
pub use reduced::{Reduced, reduce};

use anyhow::Result;
use failure::{Failure, Fault};
use fuzzwright_model::contract::Contracts;
use fuzzwright_model::crash::Frame;
use fuzzwright_model::library::Library;
use fuzzwright_model::plan::Plan;
use gate::{Doubt, Ruling};
use lab::Lab;
use oracle::Oracle;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What is known when one driver's failure is examined.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub library: &'a Library,
    pub contracts: &'a Contracts,
    /// The plan that the driver was built from, which may be older than `contracts`.
    pub plan: &'a Plan,
    /// The verdict of the finding with this cause, if there is one that need not be looked at again.
    pub known: &'a dyn Fn(&str) -> Option<Verdict>,
    /// The functions whose contracts have changed since `plan` was made.
    pub outdated: &'a BTreeSet<String>,
    /// Whether the input was seen to leak. Looking for leaks takes most of a run that passes.
    pub leaked: bool,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    NotReproduced,
    OutOfTime,
    /// It involves a call that a rebuilt driver will make differently, which may well cure it.
    Outdated,
    Known {
        cause: String,
    },
    Finding(Diagnosis),
    Misuse(Lesson),
}

/// In order of how much a maintainer should care.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Bug,
    Suspect,
    Resource,
}

/// What it takes to show a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Needs {
    /// Odd data is enough.
    Data,
    /// Particular arguments, or a particular order of calls.
    Arguments,
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// The same for one root cause, whichever driver and path reached it.
    pub cause: String,
    pub verdict: Verdict,
    pub kind: String,
    /// The first frame in the library; for a leak, the first that is no allocator.
    pub function: String,
    pub reason: String,
    pub needs: Needs,
    pub input: Vec<u8>,
    pub reproducer: Option<String>,
    pub stack: Vec<Frame>,
    pub report: String,
    /// The rule that decided the verdict.
    pub rule: &'static str,
    /// Every `bug` has one.
    pub witness: Option<Witness>,
    /// For a suspect, the step that is in doubt. Suspects that share it are one finding.
    pub doubted: Option<String>,
}

/// A legal program beside a failing one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// Its calls, one a line.
    pub program: String,
    /// How the failing program differs.
    pub difference: String,
}

/// A failure that was the driver's fault.
#[derive(Clone, Debug)]
pub struct Lesson {
    /// The rule that proposed it.
    pub rule: &'static str,
    pub function: String,
    pub kind: String,
    pub evidence: String,
    /// What to lay over the contracts. Empty if no contract can say it.
    pub contracts: Contracts,
}

impl Outcome {
    /// What it is in a word, and the rule that decided so, unless nothing was decided.
    pub fn ruling(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Outcome::Misuse(lesson) => Some(("misuse", lesson.rule)),
            Outcome::Finding(Diagnosis { verdict: Verdict::Bug, rule, .. }) => Some(("bug", rule)),
            Outcome::Finding(Diagnosis { verdict: Verdict::Suspect, rule, .. }) => Some(("suspect", rule)),
            Outcome::Finding(Diagnosis { verdict: Verdict::Resource, rule, .. }) => Some(("resource", rule)),
            _ => None,
        }
    }
}

pub fn examine(case: &Case, input: &[u8], oracle: &mut dyn Oracle) -> Result<Outcome> {
    match diagnose(&mut Lab::new(*case, oracle), input) {
        Err(error) if error.is::<lab::OutOfTime>() => Ok(Outcome::OutOfTime),
        outcome => outcome,
    }
}

fn diagnose(lab: &mut Lab, input: &[u8]) -> Result<Outcome> {
    let Some(failure) = lab.first_run(input)? else { return Ok(Outcome::NotReproduced) };
    if lab.plan.script.is_some() {
        return diagnose_recorded(lab, failure);
    }
    let failure = injected::needed(lab, failure)?;
    if failure.trace.injection().is_some() {
        return diagnose_injected(lab, failure);
    }
    let mut first_look = Hearing::default();
    if let Some(lesson) = first_look.hear(lab, &failure, &rules::AT_SIGHT)? {
        return Ok(Outcome::Misuse(lesson));
    }
    if let Some(cause) = lab.known_cause(&failure) {
        return Ok(Outcome::Known { cause });
    }
    if failure.running().is_some_and(|executed| lab.is_outdated(executed)) {
        return Ok(Outcome::Outdated);
    }
    let failure = minimize::calls_and_arguments(lab, failure)?;
    if failure.trace.calls.iter().any(|executed| lab.is_outdated(executed)) {
        return Ok(Outcome::Outdated);
    }
    // What a statement ruled out at first sight may have had nothing to do with what is left of the input.
    let again = if first_look.contradicted { &rules::AT_SIGHT[..] } else { &[] };
    let mut hearing = Hearing::default();
    if let Some(lesson) = hearing.hear(lab, &failure, &[again, &rules::MINIMAL].concat())? {
        return Ok(Outcome::Misuse(lesson));
    }
    let failure = if failure.fault == Fault::Slow { failure } else { minimize::bytes(lab, failure)? };
    verdict::judge(lab, &failure, hearing)
}

fn diagnose_injected(lab: &mut Lab, failure: Failure) -> Result<Outcome> {
    if let Some(cause) = lab.known_cause(&failure) {
        return Ok(Outcome::Known { cause });
    }
    if let (injected::Aftermath::Deliberate, Some((call, _))) =
        (injected::aftermath(&failure), failure.trace.injection())
    {
        let evidence = "the library ends the process on purpose when an allocation fails".to_owned();
        let lesson = lab.propose("gives-up-without-memory", lab.call(call), evidence).done().lesson;
        return Ok(Outcome::Misuse(Lesson { kind: failure.report.kind, ..lesson }));
    }
    let failure = minimize::calls_and_arguments(lab, failure)?;
    let is_corrupt = matches!(injected::aftermath(&failure), injected::Aftermath::Corrupt);
    let failure = if is_corrupt { minimize::bytes(lab, failure)? } else { failure };
    let mut hearing = Hearing::default();
    Ok(match hearing.hear(lab, &failure, &rules::AT_SIGHT)? {
        Some(lesson) => Outcome::Misuse(Lesson { contracts: Contracts::default(), ..lesson }),
        None => verdict::judge(lab, &failure, hearing)?,
    })
}

/// A recorded program is not planned from the contracts, so its faults teach nothing about them.
fn diagnose_recorded(lab: &mut Lab, failure: Failure) -> Result<Outcome> {
    if let Some(cause) = lab.known_cause(&failure) {
        return Ok(Outcome::Known { cause });
    }
    let mut hearing = Hearing::default();
    let outcome = match hearing.hear(lab, &failure, &[rules::leaks::at_sight, rules::memory::at_sight])? {
        Some(lesson) => Outcome::Misuse(lesson),
        None if failure.fault == Fault::Slow => verdict::judge(lab, &failure, hearing)?,
        None => {
            let failure = minimize::bytes(lab, failure)?;
            verdict::judge(lab, &failure, hearing)?
        }
    };
    Ok(match outcome {
        Outcome::Misuse(lesson) => Outcome::Misuse(Lesson { contracts: Contracts::default(), ..lesson }),
        other => other,
    })
}

/// What the gate has ruled on a failure that no hypothesis has explained yet.
#[derive(Default)]
struct Hearing {
    doubts: Vec<Doubt>,
    /// The statement that allows the failing call.
    vouched: Option<String>,
    /// A hypothesis contradicted the user or the documentation.
    contradicted: bool,
}

impl Hearing {
    fn hear(&mut self, lab: &mut Lab, failure: &Failure, groups: &[rules::Rules]) -> Result<Option<Lesson>> {
        for propose in groups {
            for hypothesis in propose(lab, failure)? {
                // Once the true cause is ruled out, whatever else is blamed, such as the whole function, is blamed wrongly.
                if self.contradicted && !stated::is_about_other_arguments(&hypothesis.lesson, &[]) {
                    continue;
                }
                match gate::accept(lab, failure, hypothesis)? {
                    Ruling::Misuse(lesson) => return Ok(Some(lesson)),
                    Ruling::Rejected => {}
                    _ if self.contradicted => {}
                    Ruling::Vouched(statement) => (self.vouched, self.contradicted) = (Some(statement), true),
                    Ruling::Doubt(doubt) => {
                        self.contradicted = doubt.rule == gate::CONTRADICTS;
                        self.doubts.push(doubt);
                    }
                }
            }
        }
        Ok(None)
    }
}
