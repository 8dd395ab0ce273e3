//! Chooses which driver gets the next slice of time, and finds the branches that hold coverage back.
//!
//! The algorithms are the scheduler's. This module adds names, the clock and words.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fuzzwright_scheduler::{BlockId, Coverage, Drivers, Graph, Method, Policy};
use serde::{Deserialize, Serialize};

/// The functions that a blocker lists.
const FUNCTIONS_SHOWN: usize = 5;

/// Shares time between drivers, by `Policy::drivers`. Names that were never added are ignored.
pub struct Chooser {
    method: Method,
    graph: Arc<Graph>,
    entries: HashMap<String, BlockId>,
    drivers: Drivers,
    names: Vec<String>,
    /// The time of all slices so far, and when, by that, the graph may be searched again.
    running: Duration,
    cool_at: Duration,
    spent: Duration,
}

impl Chooser {
    pub fn new(policy: Policy, graph: Arc<Graph>) -> Chooser {
        Chooser {
            method: policy.drivers,
            entries: graph.functions().iter().map(|function| (function.symbol.clone(), function.entry)).collect(),
            drivers: Drivers::new(policy.drivers, &graph),
            graph,
            names: Vec::new(),
            running: Duration::ZERO,
            cool_at: Duration::ZERO,
            spent: Duration::ZERO,
        }
    }

    /// Adds a driver that calls the library functions `symbols`, or brings back a retired one. The coverage of a `lazy`
    /// driver is kept apart. Drivers that have not run come first, the most promising ahead, so this orders trials too.
    pub fn add_driver(&mut self, name: &str, symbols: &[String], lazy: bool) {
        if let Some(driver) = self.index(name) {
            return self.drivers.set_active(driver, true);
        }
        let entries = symbols.iter().filter_map(|symbol| self.entries.get(symbol).copied()).collect();
        self.drivers.add(&self.graph, entries, lazy);
        self.names.push(name.to_owned());
    }

    /// Steers `percent` of the time towards the functions with these `entries`.
    pub(crate) fn aim(&mut self, entries: &[BlockId], percent: u32) {
        self.drivers.aim(&self.graph, entries, f64::from(percent) / 100.0);
    }

    /// Gives a driver no more time.
    pub fn retire(&mut self, name: &str) {
        if let Some(driver) = self.index(name) {
            self.drivers.set_active(driver, false);
        }
    }

    /// Records a slice: its length, its executions, and the counters of the inputs it found (repeats are fine).
    /// A slice of no length restores the coverage of an earlier run.
    pub fn record(&mut self, name: &str, elapsed: Duration, executions: u64, counters: &[u32]) {
        let (Some(driver), start) = (self.index(name), Instant::now()) else { return };
        self.drivers.record(&self.graph, driver, elapsed, executions, counters);
        self.running += elapsed;
        self.spent += start.elapsed();
    }

    /// The driver to run next, other than those that are `busy`, and for how long.
    pub fn next(&mut self, busy: &[&str]) -> Option<(String, Duration)> {
        let start = Instant::now();
        if self.running >= self.cool_at && self.drivers.is_stale() {
            self.drivers.rescore(&self.graph);
            self.cool_at = self.running + self.method.cooldown(start.elapsed());
        }
        let choice = self.drivers.next(|driver| !busy.contains(&self.names[driver].as_str()));
        self.spent += start.elapsed();
        choice.map(|(driver, slice)| (self.names[driver].clone(), slice))
    }

    /// Why the driver gets the share that it does.
    pub fn explain(&self, name: &str) -> String {
        let standing = self.index(name).map(|driver| self.drivers.standing(driver)).unwrap_or_default();
        let (found, within_reach) = (standing.found, standing.reach.blocks);
        match self.method {
            _ if standing.elapsed.is_zero() => "never ran".to_owned(),
            _ if standing.share == 0.0 => format!("stopped; first to {found} edges"),
            Method::Uniform => format!("equal share; first to {found} edges"),
            _ if within_reach == 0 => format!("gives way: no uncovered code within reach; first to {found} edges"),
            Method::Reach => {
                format!(
                    "{within_reach} uncovered edges within reach, {:.1} by depth and rarity",
                    standing.reach.weighted
                )
            }
            Method::Importance => format!("its code is {:.2} times as important as the mean", standing.importance),
            Method::Auto => {
                format!("first to {found} edges, lately {:.1} a second; {within_reach} within reach", standing.rate)
            }
        }
    }

    /// The time spent on scheduling so far.
    pub fn spent(&self) -> Duration {
        self.spent
    }

    fn index(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|other| other == name)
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
pub fn blockers(graph: &Graph, covered: &[u32], limit: usize) -> Vec<Blocker> {
    let mut coverage = Coverage::new(graph);
    coverage.add(graph, covered);
    let entered = |&block: &BlockId| graph.function_of(block).filter(|function| function.entry == block);
    let describe = |blocker: fuzzwright_scheduler::Blocker| {
        let location = graph.location(blocker.branch);
        Some(Blocker {
            symbol: graph.function_of(blocker.branch)?.symbol.clone(),
            file: location.map(|location| location.file.to_owned()),
            line: location.map(|location| location.line),
            guarded: blocker.guarded.len(),
            functions: blocker
                .guarded
                .iter()
                .filter_map(entered)
                .take(FUNCTIONS_SHOWN)
                .map(|f| f.symbol.clone())
                .collect(),
        })
    };
    fuzzwright_scheduler::blockers(graph, &coverage, limit).into_iter().filter_map(describe).collect()
}
