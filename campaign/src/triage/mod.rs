//! Decides what a failure means: the driver's fault, which becomes a contract, or a finding with a verdict.
//!
//! 1. The input runs again in a fresh process ([`lab`]).
//! 2. If the bad access lies in memory that the driver built or an object that it held, the address alone often says
//!    which contract was wrong ([`memory`], [`lifetime`], [`leaks`]).
//! 3. Otherwise the input is cut down until everything left in it matters ([`minimize`]), and what is left is changed one
//!    thing at a time ([`arguments`], [`order`], [`producers`]).
//! 4. What no contract explains is a finding. It is a `bug` only if nothing is in doubt and its reproducer shows it
//!    ([`doubts`], [`verdict`]).
//!
//! A cure is not evidence: padding also cures a real over-read, and dropping a call cures a real use after free. Each rule
//! says what more it asks for, and none may contradict the user ([`hints`]).

mod arguments;
mod doubts;
mod hints;
mod lab;
pub mod lazy;
mod leaks;
mod lesson;
mod lifetime;
mod memory;
mod minimize;
mod order;
pub(crate) mod outside;
mod producers;
mod verdict;

pub use lab::LibraryFrames;

use crate::crash::{Frame, SanitizerReport, Symbolizer};
use crate::process::Prober;
use anyhow::Result;
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::library::Library;
use fuzzwright_synth::plan::Plan;
use lab::{Failure, Fault, Lab};
use minimize::DataCure;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

/// Compiles a reproducer and runs it against the library without hooks. Gives its report and stack if it fails.
pub type Confirm<'a> = dyn FnMut(&str) -> Result<Option<(SanitizerReport, Vec<Frame>)>> + 'a;

/// All that is needed to examine one driver's failures.
pub struct Bench<'a> {
    pub library: &'a Library,
    pub contracts: &'a Contracts,
    /// The plan that `binary` was built from, which may be older than `contracts`.
    pub plan: &'a Plan,
    pub binary: &'a Path,
    pub prober: &'a mut Prober,
    pub symbolizer: &'a mut Symbolizer,
    pub confirm: &'a mut Confirm<'a>,
    /// The verdict of the finding with this cause, if there is one that need not be looked at again.
    pub known: &'a dyn Fn(&str) -> Option<Verdict>,
    /// The functions whose contracts have changed since `plan` was made.
    pub outdated: &'a BTreeSet<String>,
    /// Whether the input was seen to leak. Looking for leaks takes most of a run that passes.
    pub leaked: bool,
    /// After this, only the work that the verdict depends on is done, and not for long.
    pub deadline: Instant,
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
}

/// A failure that was the driver's fault.
#[derive(Clone, Debug)]
pub struct Lesson {
    pub function: String,
    pub kind: String,
    pub evidence: String,
    /// What to lay over the contracts. Empty if no contract can say it.
    pub contracts: Contracts,
}

pub fn examine(bench: &mut Bench, input: &[u8]) -> Result<Outcome> {
    match diagnose(Lab::new(bench), input) {
        Err(error) if error.is::<lab::OutOfTime>() => Ok(Outcome::OutOfTime),
        outcome => outcome,
    }
}

fn diagnose(mut lab: Lab, input: &[u8]) -> Result<Outcome> {
    let Some(failure) = lab.first_run(input)? else { return Ok(Outcome::NotReproduced) };
    let mut first_look = Evidence::default();
    let obvious = at_sight(&mut lab, &failure, &mut first_look)?;
    if let Some(lesson) = obvious.and_then(|lesson| hints::admit(&lab, &failure, lesson, &mut first_look)) {
        return Ok(Outcome::Misuse(lesson));
    }
    if let Some(cause) = lab.known_cause(&failure) {
        return Ok(Outcome::Known { cause });
    }
    if failure.running().is_some_and(|executed| lab.is_outdated(executed)) {
        return Ok(Outcome::Outdated);
    }
    let failure = minimize::calls_and_arguments(&mut lab, failure)?;
    if failure.trace.calls.iter().any(|executed| lab.is_outdated(executed)) {
        return Ok(Outcome::Outdated);
    }
    let mut evidence = Evidence::default();
    let rules = [at_sight, leaks::explain, lifetime::explain, memory::explain, arguments::explain, order::explain];
    // What a hint ruled out at first sight may have had nothing to do with what is left of the input.
    for rule in rules.into_iter().skip(usize::from(!first_look.hinted)) {
        let lesson = rule(&mut lab, &failure, &mut evidence)?;
        if let Some(lesson) = lesson.and_then(|lesson| hints::admit(&lab, &failure, lesson, &mut evidence)) {
            return Ok(Outcome::Misuse(lesson));
        }
    }
    let failure = if failure.fault == Fault::Slow { failure } else { minimize::bytes(&mut lab, failure)? };
    verdict::judge(&mut lab, &failure, evidence).map(Outcome::Finding)
}

/// The rules that need no experiment.
fn at_sight(lab: &mut Lab, failure: &Failure, _: &mut Evidence) -> Result<Option<Lesson>> {
    let leaked = leaks::at_sight(lab, failure)?;
    Ok(leaked.or_else(|| memory::at_sight(lab, failure)).or_else(|| lifetime::at_sight(lab, failure)))
}

/// What the rules found out without being able to explain the failure.
#[derive(Default)]
struct Evidence {
    /// Each thing that keeps it from being a `bug`.
    doubts: Vec<String>,
    /// The library turns larger values of a number away, and lets the failing one through.
    wrong_check: bool,
    /// A hint ruled out a lesson.
    hinted: bool,
    /// The library fails on a size or a value that a hint says is legal.
    breaks_a_hint: bool,
    data_cure: Option<DataCure>,
}

impl Evidence {
    fn data_cure(&mut self, lab: &mut Lab, failure: &Failure) -> Result<DataCure> {
        Ok(*self.data_cure.insert(self.data_cure.map_or_else(|| minimize::data_cure(lab, failure), Ok)?))
    }

    fn needs_data(&mut self, lab: &mut Lab, failure: &Failure) -> Result<bool> {
        Ok(self.data_cure(lab, failure)? != DataCure::Nothing)
    }
}
