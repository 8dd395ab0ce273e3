//! Steers part of the time towards chosen functions.
//!
//! Each function has an equal pull. Half of it lies on its covered blocks, since a fault there needs other values and not
//! a new path. The rest lies on the covered blocks from which its uncovered ones are nearest. A driver or an input is then
//! worth the pull of the blocks that it covers.

use std::collections::HashMap;

use crate::graph::Marks;
use crate::graph::structure::Predecessors;
use crate::{BlockId, Coverage, Graph};

/// The uncovered blocks to search back through for one function.
const HORIZON: usize = 4096;
/// With more functions than this, the search is made for all of them at once.
const MAX_SEARCHES: usize = 32;

pub struct Aim {
    /// The blocks of each function.
    targets: Vec<Vec<BlockId>>,
    part: f64,
    predecessors: Predecessors,
    seen: Marks,
}

impl Aim {
    /// Aims this `part` of the time at the functions with these `entries`. None if the graph has none of them.
    pub fn new(graph: &Graph, entries: &[BlockId], part: f64) -> Option<Aim> {
        let groups = entries.len().clamp(1, MAX_SEARCHES);
        let places: HashMap<_, _> = entries.iter().copied().zip((0..groups).cycle()).collect();
        let mut targets = vec![Vec::new(); groups];
        for block in 0..graph.blocks() as BlockId {
            let place = graph.function_of(block).and_then(|function| places.get(&function.entry));
            place.into_iter().for_each(|place| targets[*place].push(block));
        }
        targets.retain(|blocks| !blocks.is_empty());
        let part = part.clamp(0.0, 0.9);
        (!targets.is_empty()).then(|| Aim {
            targets,
            part,
            predecessors: Predecessors::new(graph),
            seen: Marks::new(graph),
        })
    }

    pub(crate) fn part(&self) -> f64 {
        self.part
    }

    /// Covered blocks, each with its pull. A block may be listed more than once.
    pub(crate) fn pulls(&mut self, graph: &Graph, covered: &Coverage) -> Vec<(BlockId, f64)> {
        let mut pulls = Vec::new();
        for blocks in &self.targets {
            let (inside, mut level): (Vec<_>, Vec<_>) = blocks.iter().partition(|&&block| covered.contains(block));
            let inside = inside.into_iter().filter(|&block| graph.counter_of(block).is_some());
            let inside: Vec<_> = inside.map(|block| (block, 1.0)).collect();
            self.seen.clear();
            level.retain(|&block| self.seen.insert(block));
            let (mut border, mut visited, mut nearness) = (Vec::new(), 0, 1.0);
            while !level.is_empty() && visited < HORIZON {
                visited += level.len();
                let before = std::mem::take(&mut level).into_iter().flat_map(|block| self.predecessors.of(block));
                for &block in before.filter(|&&block| self.seen.insert(block)) {
                    if covered.contains(block) { border.push((block, nearness)) } else { level.push(block) }
                }
                // Only distances beyond the nearest count.
                nearness *= if border.is_empty() { 1.0 } else { 0.5 };
            }
            let halves = f64::from(u8::from(!inside.is_empty()) + u8::from(!border.is_empty()));
            for half in [inside, border] {
                let total = halves * half.iter().map(|(_, pull)| pull).sum::<f64>();
                pulls.extend(half.into_iter().map(|(block, pull)| (block, pull / total)));
            }
        }
        pulls
    }

    /// Moves the aimed part of the total of `weights` onto `pulled`. Nothing changes if nothing is pulled.
    pub(crate) fn blend(part: f64, weights: &mut [f64], pulled: &[f64]) {
        let (total, pull) = (weights.iter().sum::<f64>(), pulled.iter().sum::<f64>());
        if pull > 0.0 {
            let total = if total > 0.0 { total } else { 1.0 };
            weights.iter_mut().zip(pulled).for_each(|(it, own)| *it = (1.0 - part) * *it + part * total * own / pull);
        }
    }
}
