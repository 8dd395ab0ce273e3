//! All that triage can ask of the world.

use anyhow::Result;
use fuzzwright_model::crash::{Frame, SanitizerReport};
use fuzzwright_model::trace::Trace;
use fuzzwright_wire::note::Note;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Answers for one driver and its library.
pub trait Oracle {
    /// Runs an input in a fresh process.
    fn run(&mut self, input: &[u8], how: ProbeOptions) -> Result<Probe>;
    /// The functions at a report's addresses, innermost first.
    fn frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>>;
    /// A report with its stacks symbolized.
    fn render(&mut self, report: &SanitizerReport) -> Result<String>;
    /// The source of a program that makes the calls of a trace. `about` is its opening comment.
    fn reproducer(&mut self, trace: &Trace, about: &[String]) -> Result<String>;
    /// Builds and runs a reproducer against one build of the library. `None` if it passes, or there is no such build.
    fn confirm(&mut self, reproducer: &str, against: Variant) -> Result<Option<(SanitizerReport, Vec<Frame>)>>;
    fn time_left(&mut self) -> TimeLeft;
    /// Whether two faults of one function matter apart, so that cutting an input down must not turn one into the other.
    fn tells_lines_apart(&self) -> bool {
        false
    }
}

/// A build of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    /// As it is fuzzed, without our runtime.
    Plain,
    /// With the checks on its callers that the usual build compiles out.
    Checked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeLeft {
    Plenty,
    /// Only for the work that the verdict depends on.
    Little,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProbeOptions {
    /// In CPU time, so that a busy machine changes nothing. An input that is blocked is timed by the clock.
    pub timeout: Duration,
    /// Whether to look for leaks, which costs far more than the run.
    pub leaks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Returned,
    Crashed,
    TimedOut,
    Exited(i32),
    OutOfMemory,
    Leaked,
}

/// What one run showed.
#[derive(Clone, Debug)]
pub struct Probe {
    pub ending: Ending,
    /// Present for every ending but `Returned`, unless the process was killed outright.
    pub report: Option<SanitizerReport>,
    pub notes: Vec<Note>,
    /// The indices of the counters that were hit.
    pub counters: Vec<u32>,
    pub elapsed: Duration,
}
