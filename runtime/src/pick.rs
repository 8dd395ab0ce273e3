//! Chooses which input a running driver mutates next.
//!
//! The choice is the scheduler's. This module adds the clock: it rations rescoring with PrescientFuzz's cooldown, and
//! accounts for the time that scheduling takes.

use std::time::{Duration, Instant};

use fuzzwright_scheduler::{Graph, Inputs, Method, Policy, Seed};

/// A longer gap between two picks means that the driver was parked, which must not count towards a cooldown.
const LONGEST_GAP: Duration = Duration::from_millis(20);

/// One call of `observe` in this many is timed, since reading the clock costs more than the rest of it. Odd, so that it
/// does not fall into step with the scheduler's own sampling.
const TIMED_OBSERVATIONS: u32 = 61;

/// Chooses among the inputs of one driver, by `Policy::inputs`.
pub struct Picker {
    inputs: Option<Inputs>,
    method: Method,
    last_pick: Option<Instant>,
    /// How long the driver has been running, and how much of that went on scheduling.
    running: Duration,
    spent: Duration,
    /// When, by `running`, rescoring may go on.
    cool_at: Duration,
    observations: u32,
}

impl Picker {
    /// Without a graph, every choice is left to libFuzzer.
    pub fn new(policy: Policy, graph: Option<Graph>, seed: u64) -> Picker {
        let start = Instant::now();
        Picker {
            inputs: graph.and_then(|graph| Inputs::new(policy.inputs, graph, seed)),
            method: policy.inputs,
            last_pick: None,
            running: Duration::ZERO,
            spent: start.elapsed(),
            cool_at: Duration::ZERO,
            observations: 0,
        }
    }

    /// Adds an input of the corpus: the counters it hit, how long it ran, and the value of `fuzzwright_trace_hash`
    /// after it. Adding an `id` again replaces that input.
    pub fn add(&mut self, id: usize, counters: &[u32], cost_ns: u64, size: usize, trace: u32) {
        let seed = Seed { id, counters, cost: Duration::from_nanos(cost_ns), size, trace: trace as u16 };
        self.timed(1, |inputs| inputs.add(seed));
    }

    /// Tells of counters that other drivers have hit.
    pub fn covered_elsewhere(&mut self, counters: &[u32]) {
        self.timed(1, |inputs| inputs.covered_elsewhere(counters));
    }

    pub(crate) fn aim(&mut self, entries: &[u32], part: f64) {
        self.timed(1, |inputs| inputs.aim(entries, part));
    }

    /// Tells of one execution: the library's raw counters and its trace hash. Cheap enough to call after every one.
    pub fn observe(&mut self, counters: &[u8], trace: u32) {
        let (Some(inputs), Method::Importance) = (&mut self.inputs, self.method) else { return };
        self.observations = (self.observations + 1) % TIMED_OBSERVATIONS;
        match self.observations {
            0 => _ = self.timed(TIMED_OBSERVATIONS, |inputs| inputs.observe(counters, trace as u16)),
            _ => inputs.observe(counters, trace as u16),
        }
    }

    /// The input to mutate, and how many executions to spend on it before asking again. `None` leaves the choice to
    /// libFuzzer, and happens only under `uniform`, without a graph, or before the first input.
    pub fn pick(&mut self, now: Instant) -> Option<(usize, u32)> {
        let before = self.last_pick.replace(now).unwrap_or(now);
        self.running += now.saturating_duration_since(before).min(LONGEST_GAP);
        let (running, spent) = (self.running, self.spent);
        if running >= self.cool_at && self.inputs.as_ref()?.is_stale(running) {
            self.timed(1, |inputs| inputs.rescore(running));
            self.cool_at = running + self.method.cooldown(self.spent - spent);
        }
        self.timed(1, Inputs::pick)?
    }

    /// The time spent on scheduling so far.
    pub fn spent(&self) -> Duration {
        self.spent
    }

    /// Does `work` and charges for it `times` times.
    fn timed<T>(&mut self, times: u32, work: impl FnOnce(&mut Inputs) -> T) -> Option<T> {
        let (inputs, start) = (self.inputs.as_mut()?, Instant::now());
        let result = work(inputs);
        self.spent += start.elapsed() * times;
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use fuzzwright_scheduler::Block;

    use super::*;

    /// Block 0 leads to 1 and 2, and 2 to 3.
    fn picker(policy: &str) -> Picker {
        let block = |successors| Block { function: Some(0), counted: true, successors, ..Block::default() };
        let graph = Graph::new(Vec::new(), Vec::new(), &[vec![1, 2], vec![], vec![3], vec![]].map(block));
        Picker::new(policy.parse().unwrap(), Some(graph), 1)
    }

    #[test]
    fn uniform_or_no_graph_leaves_the_choice_to_libfuzzer() {
        for mut picker in [picker("reach/uniform"), Picker::new(Policy::default(), None, 1)] {
            picker.add(0, &[0, 2], 1000, 1, 0);
            assert_eq!(picker.pick(Instant::now()), None);
        }
    }

    #[test]
    fn rescoring_waits_for_the_cooldown_and_parked_time_does_not_count() {
        let (mut picker, start) = (picker("reach"), Instant::now());
        picker.add(7, &[0, 2], 1000, 1, 0);
        assert_eq!(picker.pick(start), Some((7, 32)));
        assert!(picker.cool_at > Duration::ZERO);

        picker.covered_elsewhere(&[1, 3]);
        let is_stale = |picker: &Picker| picker.inputs.as_ref().unwrap().is_stale(picker.running);
        picker.cool_at = 2 * LONGEST_GAP;
        picker.pick(start + Duration::from_secs(60));
        assert!(is_stale(&picker));
        picker.pick(start + Duration::from_secs(60) + LONGEST_GAP);
        assert!(!is_stale(&picker));
    }
}
