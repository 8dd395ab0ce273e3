//! Chooses which input a running driver mutates next.

use std::time::{Duration, Instant};

use fuzzwright_scheduler::{Graph, Policy};

/// Chooses among the inputs of one driver, by `Policy::inputs`.
pub struct Picker {}

impl Picker {
    /// Without a graph, the methods that need one leave every choice to libFuzzer.
    pub fn new(_policy: Policy, _graph: Option<Graph>, _seed: u64) -> Picker {
        Picker {}
    }

    /// Adds an input of the corpus: the counters it hit, in ascending order, how long it ran, and the value of
    /// `fuzzwright_trace_hash` after it. Adding an `id` again replaces that input.
    pub fn add(&mut self, _id: usize, _counters: &[u32], _cost_ns: u64, _size: usize, _trace: u32) {}

    /// Tells of counters that other drivers have hit.
    pub fn covered_elsewhere(&mut self, _counters: &[u32]) {}

    /// Tells of one execution: the library's raw counters and its trace hash. Cheap enough to call after every one.
    pub fn observe(&mut self, _counters: &[u8], _trace: u32) {}

    /// The input to mutate, and how many executions to spend on it before asking again. `None` leaves the next few
    /// executions to libFuzzer's own choice.
    pub fn pick(&mut self, _now: Instant) -> Option<(usize, u32)> {
        None
    }

    /// The time spent on scheduling so far.
    pub fn spent(&self) -> Duration {
        Duration::ZERO
    }
}
