//! FunAFL: an input is worth the importance of the blocks it covers and the rarity of its sequence of calls.
//!
//! [`attributes`] works out each block's importance once, when the graph is built. [`Importance`] adjusts it as blocks
//! are hit, and [`seeds`] turns it into a choice of inputs. Equations are numbered as in the paper.

pub mod seeds;

pub use crate::graph::{attributes, structure};

use std::time::Duration;

use crate::{BlockId, Graph};

/// A block's seven attributes.
pub type Vector = [f32; 7];

/// What the most often hit block is scaled by (Table 2).
const LOWER: f32 = 0.99;
/// The part of its own vector that a block keeps in a round of propagation (Table 2).
const PARTITION: f32 = 0.5;
/// Blocks for each round of propagation (Table 2).
const NODE_BASE: usize = 1200;
/// Equation 8 alone makes the work quadratic, and its later rounds only blur the blocks together.
const MOST_ROUNDS: usize = 8;
/// The paper's first interval, 8 minutes of a 72-hour run, scaled to a run of one minute.
const FIRST_INTERVAL: Duration = Duration::from_millis(111);

/// Equation 6: the factor for a block with `hits`, when the most that any block has is `most`.
pub fn decay(hits: u64, most: u64) -> f32 {
    LOWER.powf(hits as f32 / most.max(1) as f32)
}

/// Equation 7: one round in which each block takes on the mean of its neighbours, in both directions.
pub fn propagate(graph: &Graph, vectors: &mut [Vector]) {
    let mut sums = vec![([0.0; 7], 0.0); vectors.len()];
    for from in 0..vectors.len() {
        for &to in graph.edges(from as BlockId) {
            for (block, neighbour) in [(from, to as usize), (to as usize, from)] {
                let (sum, count) = &mut sums[block];
                sum.iter_mut().zip(vectors[neighbour]).for_each(|(sum, value)| *sum += value);
                *count += 1.0;
            }
        }
    }
    for (vector, (sum, count)) in vectors.iter_mut().zip(sums).filter(|(_, (_, count))| *count > 0.0) {
        vector.iter_mut().zip(sum).for_each(|(own, sum)| *own = PARTITION * *own + (1.0 - PARTITION) * sum / count);
    }
}

/// Equation 8, within bounds: the rounds of propagation for a graph of `blocks`.
pub fn rounds(blocks: usize) -> usize {
    (blocks / NODE_BASE).clamp(1, MOST_ROUNDS)
}

/// Equation 9: the mean length of the vectors of `blocks`.
pub fn score(blocks: &[BlockId], vector: impl Fn(usize) -> Vector) -> f64 {
    let length = |&block: &BlockId| f64::from(vector(block as usize).iter().map(|x| x * x).sum::<f32>().sqrt());
    blocks.iter().map(length).sum::<f64>() / blocks.len().max(1) as f64
}

/// Equation 9 on the vectors as they were before any adjustment.
pub fn unadjusted_score(graph: &Graph, blocks: &[BlockId]) -> f64 {
    score(blocks, |block| graph.attributes()[block].map(f32::from))
}

/// The importance of every block, as it changes during a run (section 3.3).
pub struct Importance {
    vectors: Vec<Vector>,
    hits: Vec<u64>,
    interval: Duration,
    due: Duration,
}

impl Importance {
    pub fn new(graph: &Graph) -> Importance {
        Importance {
            vectors: graph.attributes().iter().map(|attributes| attributes.map(f32::from)).collect(),
            hits: vec![0; graph.blocks()],
            interval: FIRST_INTERVAL,
            due: FIRST_INTERVAL,
        }
    }

    /// Records that `runs` runs went through `blocks`.
    pub fn hit(&mut self, blocks: &[BlockId], runs: u64) {
        blocks.iter().for_each(|&block| self.hits[block as usize] += runs);
    }

    /// Whether it is time for [`Importance::adjust`], after fuzzing for `elapsed` in all.
    pub fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= self.due
    }

    /// Scales the vectors by their hits and propagates them. The next interval is twice as long as the last.
    pub fn adjust(&mut self, graph: &Graph, elapsed: Duration) {
        let most = self.hits.iter().copied().max().unwrap_or(0);
        for (vector, &hits) in self.vectors.iter_mut().zip(&self.hits).filter(|(_, hits)| **hits > 0) {
            let factor = decay(hits, most);
            *vector = vector.map(|value| value * factor);
        }
        for _ in 0..rounds(graph.blocks()) {
            propagate(graph, &mut self.vectors);
        }
        self.interval = self.interval.saturating_mul(2);
        self.due = elapsed.saturating_add(self.interval);
    }

    /// Equation 9 on the adjusted vectors.
    pub fn score(&self, blocks: &[BlockId]) -> f64 {
        score(blocks, |block| self.vectors[block])
    }
}
