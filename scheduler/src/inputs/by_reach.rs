//! `reach` between inputs.

use std::time::Duration;

use super::{Scored, Scorer};
use crate::reach::Scoring;

/// The blocks to visit in a step: a few milliseconds of work.
const STEP: usize = 200_000;

#[derive(Default)]
pub struct ByReach {
    under_way: Option<Scoring>,
}

impl Scorer for ByReach {
    fn is_stale(&self, corpus: &Scored, _elapsed: Duration) -> bool {
        corpus.changed || self.under_way.is_some()
    }

    fn rescore(&mut self, corpus: &mut Scored, _elapsed: Duration) -> Option<Vec<f64>> {
        let Scored { graph, covered, inputs, changed, .. } = corpus;
        let scoring = self.under_way.get_or_insert_with(|| {
            *changed = false;
            let mut borders = vec![None; graph.blocks()];
            for input in inputs.iter_mut() {
                input.blocks.retain(|&b| *borders[b as usize].get_or_insert_with(|| covered.borders(graph, b)));
            }
            Scoring::new(graph, covered, inputs.iter().map(|input| &input.blocks[..]))
        });
        let reaches = scoring.advance(graph, STEP)?;
        self.under_way = None;
        Some(reaches.iter().zip(inputs).map(|(reach, input)| reach.score(input.cost)).collect())
    }
}
