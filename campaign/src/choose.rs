//! Chooses which driver gets the next slice of time.

use std::sync::Arc;
use std::time::Duration;

use fuzzwright_scheduler::{Graph, Policy};
use serde::{Deserialize, Serialize};

/// Shares time between drivers, by `Policy::drivers`.
pub struct Chooser {
    names: Vec<String>,
}

impl Chooser {
    pub fn new(_policy: Policy, _graph: Arc<Graph>) -> Chooser {
        Chooser { names: Vec::new() }
    }

    /// Adds a driver that calls the library functions `symbols`, or brings back a retired one. The coverage of a `lazy`
    /// driver is kept apart. Drivers that have not run come first, the most promising ahead, so this orders trials too.
    pub fn add_driver(&mut self, name: &str, _symbols: &[String], _lazy: bool) {
        self.names.push(name.to_owned());
    }

    /// Gives a driver no more time.
    pub fn retire(&mut self, name: &str) {
        self.names.retain(|other| other != name);
    }

    /// Records a slice: its length, its executions, and the counters of the inputs it found (repeats are fine).
    /// A slice of no length restores the coverage of an earlier run.
    pub fn record(&mut self, _name: &str, _elapsed: Duration, _executions: u64, _counters: &[u32]) {}

    /// The driver to run next, other than those that are `busy`, and for how long.
    pub fn next(&mut self, busy: &[&str]) -> Option<(String, Duration)> {
        let index = self.names.iter().position(|name| !busy.contains(&name.as_str()))?;
        let name = self.names.remove(index);
        self.names.push(name.clone());
        Some((name, Duration::from_millis(200)))
    }

    /// Why the driver gets the share that it does.
    pub fn explain(&self, _name: &str) -> String {
        String::new()
    }

    /// The time spent on scheduling so far.
    pub fn spent(&self) -> Duration {
        Duration::ZERO
    }
}

/// A branch that was reached but never taken one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocker {
    /// The function that holds the branch, mangled.
    pub symbol: String,
    /// Where the branch is, if the library has debug information.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The uncovered counters behind it, leaving out those behind an earlier blocker.
    pub guarded: usize,
    /// The first few uncovered functions behind it, mangled.
    pub functions: Vec<String>,
}

/// The `limit` branches that guard the most uncovered code, given the `covered` counters.
pub fn blockers(_graph: &Graph, _covered: &[u32], _limit: usize) -> Vec<Blocker> {
    Vec::new()
}
