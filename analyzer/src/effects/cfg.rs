//! Which blocks of a function must run before or after which.

use super::program::{Function, Instruction};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsPostOrder, Walker};

pub struct Cfg {
    pub predecessors: Vec<Vec<usize>>,
    /// No return can be reached from the block.
    pub doomed: Vec<bool>,
    before: DominatorTree,
    /// Over the paths that return, with the blocks numbered backwards from 1 and the exit as 0.
    after: DominatorTree,
}

/// A dominator tree, numbered so that ancestry is a comparison of intervals.
struct DominatorTree {
    parent: Vec<usize>,
    span: Vec<(usize, usize)>,
}

const UNREACHED: usize = usize::MAX;

impl DominatorTree {
    /// Node 0 is the root.
    fn new(edges: &[Vec<usize>]) -> Self {
        let mut graph = DiGraph::<(), (), usize>::default();
        edges.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(edges.iter().enumerate().flat_map(|(from, all)| all.iter().map(move |&to| (from, to))));
        let found = simple_fast(&graph, 0.into());
        let parent_of = |node: usize| found.immediate_dominator(node.into()).map_or(UNREACHED, |parent| parent.index());
        let mut parent: Vec<_> = (0..edges.len()).map(parent_of).collect();
        parent[0] = 0;
        let order: Vec<_> = DfsPostOrder::new(&graph, 0.into()).iter(&graph).map(|node| node.index()).collect();
        let mut size = vec![1; edges.len()];
        order.iter().filter(|&&node| node != 0).for_each(|&node| size[parent[node]] += size[node]);
        let (mut span, mut next) = (vec![(UNREACHED, 0); edges.len()], vec![1; edges.len()]);
        span[0] = (0, size[0]);
        for &node in order.iter().rev().skip(1) {
            let start = next[parent[node]];
            next[parent[node]] += size[node];
            (span[node], next[node]) = ((start, start + size[node]), start + 1);
        }
        Self { parent, span }
    }

    fn covers(&self, ancestor: usize, node: usize) -> bool {
        (self.span[ancestor].0..self.span[ancestor].1).contains(&self.span[node].0)
    }
}

fn reversed(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reverse = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| reverse[to].push(from));
    }
    reverse
}

impl Cfg {
    /// `stops` says whether a block calls something that never returns.
    pub fn new(function: &Function, stops: impl Fn(usize) -> bool) -> Self {
        let count = function.blocks.len();
        let edges: Vec<_> = function.blocks.iter().map(|block| block.successors.clone()).collect();
        let predecessors = reversed(&edges);
        let mut towards_exit = vec![Vec::new(); count + 1];
        for block in (0..count).filter(|&block| !stops(block)) {
            towards_exit[count - block] = match function.terminator(block) {
                Instruction::Return(_) => vec![0],
                _ => edges[block].iter().map(|next| count - next).collect(),
            };
        }
        let after = DominatorTree::new(&reversed(&towards_exit));
        let doomed = (0..count).map(|block| after.parent[count - block] == UNREACHED).collect();
        Self { before: DominatorTree::new(&edges), predecessors, doomed, after }
    }

    /// The last block that runs on every path to `block`.
    pub fn parent(&self, block: usize) -> usize {
        self.before.parent[block]
    }

    /// Every path to `block` goes through `earlier`.
    pub fn dominates(&self, earlier: usize, block: usize) -> bool {
        self.before.covers(earlier, block)
    }

    /// Every path from `block` to a return goes through `later`.
    pub fn follows(&self, later: usize, block: usize) -> bool {
        let count = self.doomed.len();
        later == block || self.after.covers(count - later, count - block)
    }
}
