//! The branches that keep the most code out of reach.
//!
//! Many branches lead to the same helpers, and listing each with all it can reach would repeat one fact many times. So
//! the list is greedy: a branch is credited only with code that no branch before it has claimed. Indirect calls are not
//! followed, because a signature matches far more functions than a given call can reach.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::Marks;
use crate::{BlockId, Coverage, Graph};

/// A branch that was reached but never taken one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    /// The covered block that ends in the branch.
    pub branch: BlockId,
    /// The uncovered blocks with counters behind it, nearest first.
    pub guarded: Vec<BlockId>,
}

/// Up to `limit` blockers, those that guard most first.
pub fn blockers(graph: &Graph, covered: &Coverage, limit: usize) -> Vec<Blocker> {
    let mut claimed = covered.clone();
    let mut seen = Marks::new(graph);
    let is_branch = |&block: &BlockId| covered.contains(block) && graph.successors(block).len() > 1;
    // A claim only ever shrinks the others, so a stale size is an upper bound, and only the top needs to be fresh.
    let mut candidates: BinaryHeap<_> = (0..graph.blocks() as BlockId)
        .filter(is_branch)
        .map(|branch| (behind(graph, &claimed, &mut seen, branch).len(), Reverse(branch)))
        .collect();
    let mut blockers = Vec::new();
    while let Some((bound, Reverse(branch))) = candidates.pop().filter(|&(size, _)| size > 0 && blockers.len() < limit)
    {
        let guarded = behind(graph, &claimed, &mut seen, branch);
        if guarded.len() < bound {
            candidates.push((guarded.len(), Reverse(branch)));
        } else {
            claimed.extend(graph, &guarded);
            blockers.push(Blocker { branch, guarded });
        }
    }
    blockers
}

fn behind(graph: &Graph, claimed: &Coverage, seen: &mut Marks, branch: BlockId) -> Vec<BlockId> {
    seen.clear();
    let mut is_open = |&block: &BlockId| !claimed.contains(block) && !graph.is_dispatch(block) && seen.insert(block);
    let mut blocks: Vec<BlockId> = graph.successors(branch).iter().copied().filter(&mut is_open).collect();
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        next += 1;
        blocks.extend(graph.edges(block).iter().copied().filter(&mut is_open));
    }
    blocks.retain(|&block| graph.counter_of(block).is_some());
    blocks
}
