//! The two structural attributes. Both take quadratic time exactly, so both are estimated on all but small graphs.

use super::Marks;
use crate::{BlockId, Graph, SplitMix};

/// Graphs of up to this many blocks get exact answers.
const EXACT: usize = 256;
/// Searches for each estimate. The error of the offspring is about 1/sqrt(SAMPLES), small after a logarithm.
const SAMPLES: usize = 24;

/// Definition 3.2, by Brandes's algorithm from a sample of sources.
pub fn betweenness(graph: &Graph) -> Vec<f64> {
    let count = graph.blocks();
    let sources = if count <= EXACT { count } else { SAMPLES };
    let mut total = vec![0.0; count];
    let mut visits = vec![Visit::UNSEEN; count];
    let mut order: Vec<BlockId> = Vec::new();
    for source in (0..sources).map(|sample| sample * count / sources) {
        order.drain(..).for_each(|block| visits[block as usize] = Visit::UNSEEN);
        order.push(source as BlockId);
        visits[source] = Visit { distance: 0, paths: 1.0, dependency: 0.0 };
        let mut next = 0;
        while let Some(&block) = order.get(next) {
            next += 1;
            let from = visits[block as usize];
            for &successor in graph.edges(block) {
                let to = &mut visits[successor as usize];
                if to.distance == Visit::UNSEEN.distance {
                    to.distance = from.distance + 1;
                    order.push(successor);
                }
                if to.distance == from.distance + 1 {
                    // A thousand diamonds in a row have more shortest paths than a float can hold.
                    to.paths = (to.paths + from.paths).min(f64::MAX);
                }
            }
        }
        for &block in order[1..].iter().rev() {
            let from = visits[block as usize];
            let onward = graph.edges(block).iter().map(|&to| visits[to as usize]);
            let through = onward.filter(|to| to.distance == from.distance + 1);
            let dependency = through.map(|to| from.paths / to.paths * (1.0 + to.dependency)).sum::<f64>();
            visits[block as usize].dependency = dependency.min(count as f64);
            total[block as usize] += dependency * count as f64 / sources as f64;
        }
    }
    total
}

#[derive(Clone, Copy)]
struct Visit {
    distance: u32,
    paths: f64,
    dependency: f64,
}

impl Visit {
    const UNSEEN: Visit = Visit { distance: u32::MAX, paths: 0.0, dependency: 0.0 };
}

/// How many other blocks can be reached from each.
///
/// The estimate is Cohen's: give the blocks random ranks, and the least rank that a block can reach tells how many it
/// reaches. Its relative error is the same for a leaf as for `main`.
pub fn offspring(graph: &Graph) -> Vec<f64> {
    let count = graph.blocks();
    let mut ancestors = Ancestors::new(graph);
    let mut total = vec![0.0; count];
    if count <= EXACT {
        for block in 0..count as BlockId {
            ancestors.seen.clear();
            ancestors.visit(block, |ancestor| total[ancestor as usize] += f64::from(ancestor != block));
        }
        return total;
    }
    let mut random = SplitMix::new(0);
    let mut order: Vec<BlockId> = (0..count as BlockId).collect();
    for _ in 0..SAMPLES {
        ancestors.seen.clear();
        let mut rank = 0.0;
        for drawn in 0..count {
            // Draws the blocks in the order of independent exponential ranks, without sorting.
            order.swap(drawn, drawn + random.below(count - drawn));
            rank -= (1.0 - random.fraction()).ln() / (count - drawn) as f64;
            ancestors.visit(order[drawn], |ancestor| total[ancestor as usize] += rank);
        }
    }
    total.into_iter().map(|ranks| ((SAMPLES - 1) as f64 / ranks - 1.0).clamp(0.0, count as f64)).collect()
}

/// The graph's edges, backwards.
pub(crate) struct Predecessors {
    /// `predecessors[starts[b]..starts[b + 1]]` are those of block `b`.
    starts: Vec<u32>,
    predecessors: Vec<BlockId>,
}

impl Predecessors {
    pub fn new(graph: &Graph) -> Predecessors {
        let edges =
            || (0..graph.blocks() as BlockId).flat_map(|from| graph.edges(from).iter().map(move |&to| (from, to)));
        let mut starts = vec![0; graph.blocks() + 1];
        edges().for_each(|(_, to)| starts[to as usize] += 1);
        (1..starts.len()).for_each(|block| starts[block] += starts[block - 1]);
        let mut predecessors = vec![0; starts[graph.blocks()] as usize];
        for (from, to) in edges() {
            starts[to as usize] -= 1;
            predecessors[starts[to as usize] as usize] = from;
        }
        Predecessors { starts, predecessors }
    }

    pub fn of(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize]
    }
}

/// Walks the graph backwards.
struct Ancestors {
    predecessors: Predecessors,
    seen: Marks,
    pending: Vec<BlockId>,
}

impl Ancestors {
    fn new(graph: &Graph) -> Ancestors {
        Ancestors { predecessors: Predecessors::new(graph), seen: Marks::new(graph), pending: Vec::new() }
    }

    /// Visits `block` and the blocks that can reach it, except those already seen.
    fn visit(&mut self, block: BlockId, mut visitor: impl FnMut(BlockId)) {
        self.pending.push(block);
        while let Some(block) = self.pending.pop() {
            if self.seen.insert(block) {
                visitor(block);
                self.pending.extend(self.predecessors.of(block));
            }
        }
    }
}
