//! PrescientFuzz's worked examples. The paper's two graphs are rebuilt from the paths and results in its text.

use fuzzwright_scheduler::reach::{Reach, Scoring, Search};
use fuzzwright_scheduler::{Block, Graph};

use crate::{assert_near, blocks, build, covering, ids, letters, sketch};

const FIGURE_3: &str = "A>BCDEF B>P C>P D>P E>P F>GP G>HJKLN H>P J>P K>P N>P";
const FIGURE_4: &str = "A>BC B>DEF D>G E>G F>G G>HJ H>L J>L C>MN M>L N>L";

fn reachable(graph: &Graph, covered: &str, path: &str) -> String {
    let mut found = Search::new(graph).run(graph, &covering(graph, covered), &ids(path), usize::MAX).to_vec();
    found.sort_unstable();
    found.iter().map(|&(block, depth)| format!("{}{depth}", letters(&[block]))).collect::<Vec<_>>().join(" ")
}

fn scoring(graph: &Graph, paths: &[&str]) -> Scoring {
    let inputs: Vec<_> = paths.iter().map(|path| ids(path)).collect();
    Scoring::new(graph, &covering(graph, &paths.concat()), inputs.iter().map(Vec::as_slice))
}

fn weights(graph: &Graph, paths: &[&str]) -> Vec<f64> {
    scoring(graph, paths).finish(graph).iter().map(|reach| reach.weighted).collect()
}

#[test]
fn reachable_blocks_of_section_3_3() {
    assert_eq!(reachable(&sketch(FIGURE_3), "ABCDEFP", "AFP"), "G1 H2 J2 K2 L2 N2");
    assert_eq!(reachable(&sketch(FIGURE_3), "ABCDEFP", "ABP"), "");
}

#[test]
fn rarity_weighting_of_section_3_4() {
    let weights = weights(&sketch(FIGURE_4), &["ABDGHL", "ABEGHL", "ABFGHL", "ACML"]);
    assert_near(&weights, &[1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0, 1.0], 1e-12);
}

#[test]
fn depth_and_time_weighting_of_sections_3_5_and_3_6() {
    // One block at depth 1 and five at depth 2.
    assert_near(&weights(&sketch(FIGURE_3), &["ABP", "ACP", "ADP", "AEP", "AFP"]), &[0.0, 0.0, 0.0, 0.0, 3.5], 1e-12);
    assert_eq!(Reach { blocks: 6, weighted: 3.5 }.score(2.0), 1.75);
}

#[test]
fn a_block_is_shared_only_between_inputs_that_reach_it_at_the_same_depth() {
    // ABF reaches D1 E2, and the two inputs ACF reach E1.
    assert_near(&weights(&sketch("A>BC B>DF D>EF C>EF"), &["ABF", "ACF", "ACF"]), &[1.5, 0.5, 0.5], 1e-12);
}

#[test]
fn depth_counts_decisions_and_not_jumps_or_calls() {
    assert_eq!(reachable(&sketch("A>BC C>D D:E E>FG"), "AB", "AB"), "C1 D1 E1 F2 G2");
}

#[test]
fn pruned_blocks_and_dispatch_nodes_are_passed_through_without_counting() {
    let mut blocks = blocks("A>BC C>DE D:F F>GH");
    blocks[2].counted = false;
    blocks[5] = Block { successors: ids("GH"), ..Block::default() };
    let graph = build(&blocks);
    assert_eq!(reachable(&graph, "ABH", "AB"), "D2 E2 G3");
    assert!(covering(&graph, "ABCDH").borders(&graph, 3));
    assert!(!covering(&graph, "ABCDGH").borders(&graph, 3));
}

#[test]
fn scoring_in_steps_gives_the_same_result() {
    let (graph, paths) = (sketch(FIGURE_4), ["ABDGHL", "ABEGHL", "ABDGHL", "ACML"]);
    let mut stepwise = scoring(&graph, &paths);
    let (steps, result) = (1..100).find_map(|step| Some((step, stepwise.advance(&graph, 1)?))).unwrap();
    assert!(steps > 2);
    assert_eq!(result, scoring(&graph, &paths).finish(&graph));
}
