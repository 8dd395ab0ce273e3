//! Which blocks of a function must run before or after which.

use super::program::{Function, Instruction};

pub struct Cfg {
    pub predecessors: Vec<Vec<usize>>,
    /// No return can be reached from the block.
    pub doomed: Vec<bool>,
    before: Tree,
    /// Over the paths that return, with the blocks numbered backwards from 1 and the exit as 0.
    after: Tree,
}

/// A dominator tree, numbered so that ancestry is a comparison of intervals.
struct Tree {
    parent: Vec<usize>,
    span: Vec<(usize, usize)>,
}

const UNREACHED: usize = usize::MAX;

impl Tree {
    /// Cooper, Harvey and Kennedy's algorithm. Node 0 is the root.
    fn new(edges: &[Vec<usize>], reverse: &[Vec<usize>]) -> Self {
        let order = post_order(edges);
        let mut rank = vec![0; edges.len()];
        order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);
        let mut parent = vec![UNREACHED; edges.len()];
        parent[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in order.iter().rev().skip(1) {
                let meet = |mut a: usize, mut b: usize| {
                    while a != b {
                        if rank[a] < rank[b] { a = parent[a] } else { b = parent[b] }
                    }
                    a
                };
                let found = reverse[node].iter().copied().filter(|&from| parent[from] != UNREACHED).reduce(meet);
                let found = found.unwrap_or(0);
                changed |= std::mem::replace(&mut parent[node], found) != found;
            }
        }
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

fn post_order(edges: &[Vec<usize>]) -> Vec<usize> {
    let (mut seen, mut order, mut stack) = (vec![false; edges.len()], Vec::new(), vec![(0, 0)]);
    seen[0] = true;
    while let Some((node, position)) = stack.pop() {
        let Some(&next) = edges[node].get(position) else {
            order.push(node);
            continue;
        };
        stack.push((node, position + 1));
        if !std::mem::replace(&mut seen[next], true) {
            stack.push((next, 0));
        }
    }
    order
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
        let after = Tree::new(&reversed(&towards_exit), &towards_exit);
        let doomed = (0..count).map(|block| after.parent[count - block] == UNREACHED).collect();
        Self { before: Tree::new(&edges, &predecessors), predecessors, doomed, after }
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
