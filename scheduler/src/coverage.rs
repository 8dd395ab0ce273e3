//! Which blocks have run, worked out from counters that only some blocks have.

use crate::graph::Marks;
use crate::{BlockId, Graph};

/// The blocks that any run has covered.
#[derive(Clone, Debug)]
pub struct Coverage {
    covered: Vec<bool>,
    marks: Marks,
}

impl Coverage {
    /// Nothing covered.
    pub fn new(graph: &Graph) -> Coverage {
        Coverage { covered: vec![false; graph.blocks()], marks: Marks::new(graph) }
    }

    /// The blocks that a run went through if it hit `counters`, ignoring any that the graph does not have.
    ///
    /// A block that ran was reached through its dominator, and went on to its successor if it has only one. These two
    /// rules recover every pruned block, unless the run left a function by an exception or a `longjmp`.
    pub fn blocks(&mut self, graph: &Graph, counters: &[u32]) -> Vec<BlockId> {
        self.marks.clear();
        let mut blocks: Vec<BlockId> =
            counters.iter().filter_map(|&counter| graph.block_of(counter)).filter(|&b| self.marks.insert(b)).collect();
        let mut next = 0;
        while let Some(&block) = blocks.get(next) {
            next += 1;
            let onward = match graph.successors(block) {
                &[only] if graph.counter_of(only).is_none() => Some(only),
                _ => None,
            };
            blocks.extend(graph.dominator(block).into_iter().chain(onward).filter(|&b| self.marks.insert(b)));
        }
        blocks
    }

    /// Marks `blocks` as covered, and says how many counters that adds.
    pub fn extend(&mut self, graph: &Graph, blocks: &[BlockId]) -> usize {
        let added = blocks.iter().filter(|&&block| !std::mem::replace(&mut self.covered[block as usize], true));
        added.filter(|&&block| graph.counter_of(block).is_some()).count()
    }

    /// Marks as covered the blocks that `counters` imply, and says how many counters that adds.
    pub fn add(&mut self, graph: &Graph, counters: &[u32]) -> usize {
        let blocks = self.blocks(graph, counters);
        self.extend(graph, &blocks)
    }

    pub fn contains(&self, block: BlockId) -> bool {
        self.covered[block as usize]
    }

    /// Whether an edge leads from `block` to uncovered code. Once false it stays false.
    pub fn borders(&self, graph: &Graph, block: BlockId) -> bool {
        let can_run = |next| graph.counter_of(next).is_some() || !graph.edges(next).is_empty();
        graph.edges(block).iter().any(|&next| match graph.is_dispatch(next) {
            true => graph.successors(next).iter().any(|&entry| !self.contains(entry)),
            false => !self.contains(next) && can_run(next),
        })
    }
}
