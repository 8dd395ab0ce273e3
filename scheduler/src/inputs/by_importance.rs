//! `importance` between inputs.

use std::time::Duration;

use super::{ENERGY, Scored, Scorer};
use crate::Graph;
use crate::importance::seeds::{Contender, Traces, rarity_factor, score_factor};
use crate::importance::{Importance, unadjusted_score};

/// Hit counts come from one run in this many, since reading all the counters costs about as much as a short run.
const SAMPLING: u64 = 256;

/// AFL passes over an input that is not favoured 95 times in 100.
const UNFAVOURED: f64 = 0.05;

pub struct ByImportance {
    importance: Importance,
    traces: Traces,
    runs: u64,
    /// For each input, its adjusted and its unadjusted score.
    scores: Vec<(f64, f64)>,
    unadjusted_total: f64,
    /// For each counter, the best input that hits it: the paper's `top_rated`.
    favourites: Vec<Option<u32>>,
}

impl ByImportance {
    pub fn new(graph: &Graph) -> ByImportance {
        ByImportance {
            importance: Importance::new(graph),
            traces: Traces::default(),
            runs: 0,
            scores: Vec::new(),
            unadjusted_total: 0.0,
            favourites: vec![None; graph.counters()],
        }
    }

    fn contender(&self, corpus: &Scored, index: usize) -> Contender {
        let input = &corpus.inputs[index];
        Contender {
            cost: input.cost * input.size as f64,
            score: self.scores[index].0,
            hits: self.traces.hits(input.trace),
        }
    }
}

impl Scorer for ByImportance {
    fn added(&mut self, corpus: &mut Scored, index: usize) -> f64 {
        let blocks = &corpus.inputs[index].blocks;
        self.scores.resize(corpus.inputs.len(), (0.0, 0.0));
        self.unadjusted_total -= self.scores[index].1;
        self.scores[index] = (self.importance.score(blocks), unadjusted_score(&corpus.graph, blocks));
        self.unadjusted_total += self.scores[index].1;

        let (newcomer, skewed) = (self.contender(corpus, index), self.traces.is_skewed());
        for counter in blocks.iter().filter_map(|&block| corpus.graph.counter_of(block)) {
            let favourite = self.favourites[counter as usize].map(|other| self.contender(corpus, other as usize));
            if favourite.is_none_or(|favourite| newcomer.replaces(&favourite, skewed)) {
                self.favourites[counter as usize] = Some(index as u32);
            }
        }
        1.0
    }

    fn observe(&mut self, corpus: &mut Scored, counters: &[u8], trace: u16) {
        self.traces.record(trace);
        self.runs += 1;
        if self.runs.is_multiple_of(SAMPLING) {
            let hit: Vec<u32> =
                (0..).zip(counters).filter(|(_, hits)| **hits != 0).map(|(counter, _)| counter).collect();
            self.importance.hit(&corpus.covered.blocks(&corpus.graph, &hit), SAMPLING);
        }
    }

    fn is_stale(&self, corpus: &Scored, elapsed: Duration) -> bool {
        corpus.changed || self.importance.is_due(elapsed)
    }

    fn rescore(&mut self, corpus: &mut Scored, elapsed: Duration) -> Option<Vec<f64>> {
        corpus.changed = false;
        if self.importance.is_due(elapsed) {
            self.importance.adjust(&corpus.graph, elapsed);
            for (scores, input) in self.scores.iter_mut().zip(&corpus.inputs) {
                scores.0 = self.importance.score(&input.blocks);
            }
        }
        // AFL's `cull_queue`: favour the favourite of each counter that no input favoured so far hits.
        let mut weights = vec![UNFAVOURED; corpus.inputs.len()];
        let mut is_hit = vec![false; corpus.graph.blocks()];
        for (counter, favourite) in (0..).zip(&self.favourites) {
            if let (Some(index), Some(block)) = (*favourite, corpus.graph.block_of(counter))
                && !is_hit[block as usize]
            {
                weights[index as usize] = 1.0;
                corpus.inputs[index as usize].blocks.iter().for_each(|&block| is_hit[block as usize] = true);
            }
        }
        Some(weights)
    }

    fn energy(&mut self, corpus: &Scored, index: usize) -> u32 {
        let rarity = rarity_factor(self.traces.hits(corpus.inputs[index].trace), self.traces.mean());
        let score = score_factor(self.scores[index].1, self.unadjusted_total / self.scores.len() as f64);
        (f64::from(ENERGY) * rarity * score).round().max(1.0) as u32
    }
}
