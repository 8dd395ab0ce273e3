//! The inputs that this process has found worth keeping.

use std::time::Duration;

use crate::coverage;

struct QueuedInput {
    input: Vec<u8>,
    /// The features that no earlier input had.
    own_features: Vec<u32>,
    cost: Duration,
}

/// Entries are numbered in order, and are never removed.
#[derive(Default)]
pub struct Queue(Vec<QueuedInput>);

impl Queue {
    pub fn add(&mut self, input: &[u8], own_features: Vec<u32>, cost: Duration) -> usize {
        self.0.push(QueuedInput { input: input.to_vec(), own_features, cost });
        self.0.len() - 1
    }

    pub fn input(&self, id: usize) -> &[u8] {
        &self.0[id].input
    }

    /// The entry that a random number selects.
    pub fn any(&self, random: u64) -> Option<usize> {
        (random as usize).checked_rem(self.0.len())
    }

    /// Replaces an entry by an input that is clearly shorter and still does what the entry was kept for.
    pub fn shrink(&mut self, id: usize, input: &[u8], counters: &[u8], cost: Duration) -> bool {
        let entry = &mut self.0[id];
        let is_better = input.len() + entry.input.len() / 16 < entry.input.len()
            && entry.own_features.iter().all(|&feature| coverage::has_feature(counters, feature));
        if is_better {
            (entry.input, entry.cost) = (input.to_vec(), cost);
        }
        is_better
    }

    /// The median time that an entry takes to run.
    pub fn typical_cost(&self) -> Duration {
        let mut costs: Vec<Duration> = self.0.iter().map(|entry| entry.cost).collect();
        if costs.is_empty() { Duration::ZERO } else { *costs.select_nth_unstable(self.0.len() / 2).1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_shrinks_only_if_it_keeps_its_own_features() {
        let mut queue = Queue::default();
        let id = queue.add(b"abcdef", coverage::features(&[0, 5, 0]), Duration::ZERO);
        assert!(!queue.shrink(id, b"abc", &[1, 8, 1], Duration::ZERO));
        assert!(!queue.shrink(id, b"ghijkl", &[0, 5, 0], Duration::ZERO));
        assert!(queue.shrink(id, b"abc", &[1, 7, 0], Duration::ZERO));
        assert_eq!(queue.input(id), b"abc");
    }
}
