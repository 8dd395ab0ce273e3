//! `auto` between inputs.
//!
//! Time is shared out between covered blocks, and each block passes its part on to the inputs that cover it, most to
//! the fastest and smallest. A block's part grows with the uncovered code it borders, and shrinks with the time already
//! spent on inputs that cover it. That one rule favours what is new, since nothing has been spent on it; favours what
//! is rare, since common blocks are paid for by every input; and gives up on branches that cannot be taken.
//!
//! It costs two passes over the inputs' blocks and one short search from each bordering block, where `reach` searches
//! the whole library from each input.

use std::time::Duration;

use super::{Scored, ScoredInput, Scorer};
use crate::reach::Search;
use crate::{Aim, BlockId, Coverage, Graph};

/// The uncovered blocks to look at from a bordering block. With depth weighting, the rest would add little.
const HORIZON: usize = 64;
/// What a block with a counter is worth when it borders nothing: its values and hit counts can still change.
const INLAND_WORTH: f64 = 0.5;
/// The seconds spent on a block that halve its part. About a thousand executions of a typical driver.
const PATIENCE: f64 = 0.02;
/// The seconds that a choice should last, and the bounds on the executions that this makes.
const TURN: f64 = 0.001;
const ENERGY_BOUNDS: (f64, f64) = (4.0, 64.0);
/// The part of the choices that ignores the weights, for the sake of inputs that were kept only for their hit counts.
const EXPLORATION: f64 = 0.2;
/// With no new inputs, the weights are refreshed each time the run has grown by this factor.
const REFRESH: f64 = 1.05;
/// The most times the mean weight that a newcomer gets for its new counters, until the next rescoring.
const MOST_WELCOME: usize = 16;

pub struct Mixed {
    search: Search,
    /// By this driver.
    own: Coverage,
    /// For each input, the seconds given to it.
    spent: Vec<f64>,
    refresh_at: Duration,
}

/// The sums over the inputs that cover one block.
#[derive(Clone, Copy, Default)]
struct Holders {
    quality: f32,
    spent: f32,
}

impl Mixed {
    pub fn new(graph: &Graph) -> Mixed {
        Mixed { search: Search::new(graph), own: Coverage::new(graph), spent: Vec::new(), refresh_at: Duration::ZERO }
    }

    fn worth(&mut self, corpus: &Scored, block: BlockId) -> f64 {
        let reachable = self.search.run(&corpus.graph, &corpus.covered, &[block], HORIZON);
        let nearby: f64 = reachable.iter().map(|&(_, depth)| 1.0 / f64::from(depth)).sum();
        nearby.sqrt() + if corpus.graph.counter_of(block).is_some() { INLAND_WORTH } else { 0.0 }
    }
}

/// How good an input is as a way to a block. A mutation of a longer one is less likely to land where it matters.
fn quality(input: &ScoredInput) -> f32 {
    (1.0 / (input.cost * (input.size as f64 + 16.0).sqrt())) as f32
}

fn energy(input: &ScoredInput) -> f64 {
    (TURN / input.cost).clamp(ENERGY_BOUNDS.0, ENERGY_BOUNDS.1).round()
}

impl Scorer for Mixed {
    fn added(&mut self, corpus: &mut Scored, index: usize) -> f64 {
        let Scored { graph, covered, inputs, .. } = corpus;
        self.spent.resize(inputs.len(), 0.0);
        let blocks = &mut inputs[index].blocks;
        let new_counters = self.own.extend(graph, blocks);
        blocks.retain(|&block| graph.counter_of(block).is_some() || covered.borders(graph, block));
        blocks.shrink_to_fit();
        (1 + new_counters).min(MOST_WELCOME) as f64
    }

    fn is_stale(&self, corpus: &Scored, elapsed: Duration) -> bool {
        corpus.changed || elapsed > self.refresh_at
    }

    fn rescore(&mut self, corpus: &mut Scored, elapsed: Duration) -> Option<Vec<f64>> {
        corpus.changed = false;
        self.refresh_at = elapsed.mul_f64(REFRESH) + Duration::from_secs_f64(PATIENCE);
        let mut holders = vec![Holders::default(); corpus.graph.blocks()];
        for (input, &spent) in corpus.inputs.iter().zip(&self.spent) {
            let quality = quality(input);
            for &block in &input.blocks {
                holders[block as usize].quality += quality;
                holders[block as usize].spent += spent as f32;
            }
        }
        let fading = |block: BlockId| {
            let Holders { quality, spent } = holders[block as usize];
            (quality > 0.0).then(|| 1.0 / (PATIENCE + f64::from(spent)))
        };
        let part = |block| fading(block).map_or(0.0, |fading| self.worth(corpus, block) * fading);
        let mut parts: Vec<f64> = (0..holders.len() as BlockId).map(part).collect();
        if let Some(aim) = &mut corpus.aim {
            let mut pulled = vec![0.0; parts.len()];
            for (block, pull) in aim.pulls(&corpus.graph, &self.own) {
                // Inputs keep only some of their blocks, but whatever ran a block ran its dominators.
                let mut above = std::iter::successors(Some(block), |&block| corpus.graph.dominator(block));
                let held = above.find_map(|block| Some((block, fading(block)?)));
                held.into_iter().for_each(|(block, fading)| pulled[block as usize] += pull * fading);
            }
            Aim::blend(aim.part(), &mut parts, &pulled);
        }
        parts.iter_mut().zip(&holders).for_each(|(part, it)| *part /= f64::from(it.quality.max(f32::MIN_POSITIVE)));
        let weight = |input: &ScoredInput| {
            let time = f64::from(quality(input)) * input.blocks.iter().map(|&block| parts[block as usize]).sum::<f64>();
            time / (energy(input) * input.cost)
        };
        Some(corpus.inputs.iter().map(weight).collect())
    }

    fn energy(&mut self, corpus: &Scored, index: usize) -> u32 {
        let input = &corpus.inputs[index];
        self.spent[index] += energy(input) * input.cost;
        energy(input) as u32
    }

    fn exploration(&self) -> f64 {
        EXPLORATION
    }
}
