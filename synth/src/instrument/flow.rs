//! One function's control flow: its dominators, and which of its blocks need a counter.

use std::collections::HashMap;

use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::LLVMOpcode;
use inkwell::values::FunctionValue;
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::DiGraph;

use super::ir;

/// A function's reachable blocks, in reverse postorder. Blocks are named by their position in that order.
pub struct ControlFlow<'c> {
    pub function: FunctionValue<'c>,
    pub blocks: Vec<BasicBlock<'c>>,
    /// Distinct, for each block.
    pub successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    /// The immediate dominator of each block. The entry is its own.
    pub dominators: Vec<usize>,
}

impl<'c> ControlFlow<'c> {
    pub fn of(function: FunctionValue<'c>) -> ControlFlow<'c> {
        let blocks = reverse_postorder(function);
        let position: HashMap<BasicBlock, usize> = blocks.iter().copied().zip(0..).collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        let mut successors = Vec::with_capacity(blocks.len());
        for (from, &block) in blocks.iter().enumerate() {
            let mut targets: Vec<usize> = ir::successors(block).map(|target| position[&target]).collect();
            targets.sort_unstable();
            targets.dedup();
            targets.iter().for_each(|&to| predecessors[to].push(from));
            successors.push(targets);
        }
        let dominators = dominators(&predecessors);
        ControlFlow { function, blocks, successors, predecessors, dominators }
    }

    /// SanitizerCoverage's rule. A block needs no counter if it dominates all its successors, since one of them will
    /// tell of it, or if it joins blocks that can go nowhere else, since each of them tells of it.
    pub fn needs_counter(&self, block: usize) -> bool {
        let (successors, predecessors) = (&self.successors[block], &self.predecessors[block]);
        let is_fork = !successors.is_empty() && successors.iter().all(|&next| self.dominators[next] == block);
        let is_join = predecessors.len() > 1 && predecessors.iter().all(|&before| self.successors[before].len() == 1);
        block == 0 || !(is_fork || is_join || self.is_dead_end(block))
    }

    /// Whether the block holds only `unreachable`, so that it can never run.
    fn is_dead_end(&self, block: usize) -> bool {
        ir::instructions(self.blocks[block]).next().is_some_and(|first| first.is(LLVMOpcode::LLVMUnreachable))
    }
}

fn reverse_postorder(function: FunctionValue<'_>) -> Vec<BasicBlock<'_>> {
    let mut seen: std::collections::HashSet<BasicBlock> = function.get_first_basic_block().into_iter().collect();
    let mut path: Vec<_> = seen.iter().map(|&entry| (entry, ir::successors(entry))).collect();
    let mut order = Vec::new();
    while let Some((block, remaining)) = path.last_mut() {
        match remaining.find(|&next| seen.insert(next)) {
            Some(next) => path.push((next, ir::successors(next))),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// Every block must be reachable from block 0.
fn dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    let edges = predecessors.iter().enumerate().flat_map(|(to, all)| all.iter().map(move |&from| (from, to)));
    let mut graph = DiGraph::<(), (), usize>::default();
    let entry = graph.add_node(());
    graph.extend_with_edges(edges);
    let tree = simple_fast(&graph, entry);
    (0..predecessors.len()).map(|block| tree.immediate_dominator(block.into()).unwrap_or(entry).index()).collect()
}

#[cfg(test)]
mod tests {
    use super::dominators;

    #[test]
    fn dominators_of_a_loop_with_two_ways_in() {
        // 0 -> 1, 2;  1 <-> 2;  1 -> 3;  3 -> 4
        assert_eq!(dominators(&[vec![], vec![0, 2], vec![0, 1], vec![1], vec![3]]), [0, 0, 0, 1, 3]);
    }
}
