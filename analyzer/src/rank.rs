//! Priorities, after IntelliGen's Algorithms 1 and 2.
//!
//! A function scores one for each dereference and each call of a memory function, plus its callee's score at every call
//! site. Counting call sites makes the total the same whether or not the compiler inlined the callee. The paper's
//! recursion does not end on a cycle, so the functions of a cycle share one score in which each is counted once. An
//! indirect call runs one of its possible targets, so it scores as the best of them. All sums saturate.

use crate::graph::CallGraph;
use crate::library::Priority;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// Algorithm 1, for every function of the graph.
pub(crate) fn priorities(graph: &CallGraph) -> Vec<Priority> {
    // Each set of indirect targets is a vertex after the functions, which keeps the edges linear in the module's size.
    let first_set = graph.nodes.len();
    let successors = |vertex: usize| -> Vec<usize> {
        match graph.nodes.get(vertex) {
            Some(node) => {
                let sets = node.indirect_calls.iter().map(|&set| first_set + set as usize);
                node.calls.iter().map(|&callee| callee as usize).chain(sets).collect()
            }
            None => graph.targets[vertex - first_set].iter().map(|&target| target as usize).collect(),
        }
    };
    let own = |vertex: usize| graph.nodes.get(vertex).map_or(0, |node| node.dereferences + node.memory_calls);

    let vertices = first_set + graph.targets.len();
    let mut calls = DiGraph::<(), ()>::new();
    for _ in 0..vertices {
        calls.add_node(());
    }
    for vertex in 0..vertices {
        for successor in successors(vertex) {
            calls.add_edge(NodeIndex::new(vertex), NodeIndex::new(successor), ());
        }
    }

    // Components come callees first. Members of the current one still have a total of zero, so calls within it add nothing.
    let mut totals = vec![0u64; vertices];
    for component in kosaraju_scc(&calls) {
        let score = |vertex: usize| {
            let callees = successors(vertex).into_iter().map(|successor| totals[successor]);
            if vertex < first_set { callees.fold(own(vertex), u64::saturating_add) } else { callees.max().unwrap_or(0) }
        };
        let total = component.iter().map(|member| score(member.index())).fold(0, u64::saturating_add);
        for member in component {
            totals[member.index()] = total;
        }
    }

    let priority = |(vertex, node): (usize, &crate::graph::Caller)| Priority {
        dereferences: node.dereferences,
        memory_calls: node.memory_calls,
        from_callees: totals[vertex] - own(vertex),
    };
    graph.nodes.iter().enumerate().map(priority).collect()
}
