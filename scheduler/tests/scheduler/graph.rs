//! Encoding, pruned blocks and blockers.

use fuzzwright_scheduler::{Coverage, DecodeError, Graph, Inputs, Method, Random, Seed, blockers};

use crate::{blocks, build, covering, ids, letters, sketch};

#[test]
fn a_graph_survives_encoding() {
    let mut blocks = blocks("A>BC B>D C>D C:E");
    blocks[1].source = Some((0, 17));
    let graph = Graph::decode(&build(&blocks).encode()).unwrap();
    assert_eq!(graph, build(&blocks));
    assert_eq!(graph.location(1).map(|at| (at.file, at.line)), Some(("f.c", 17)));
    assert_eq!(graph.location(0), None);
}

#[test]
fn damaged_bytes_are_refused_or_harmless() {
    let bytes = sketch("A>BC B>D C>D C:E").encode();
    for length in 0..bytes.len() {
        assert_eq!(Graph::decode(&bytes[..length]), Err(DecodeError));
    }
    let (mut random, mut accepted) = (Random::new(1), 0);
    for _ in 0..2000 {
        let mut damaged = bytes.clone();
        damaged[random.below(bytes.len())] ^= 1 << random.below(8);
        let Ok(graph) = Graph::decode(&damaged) else { continue };
        accepted += 1;
        let mut inputs = Inputs::new(Method::Auto, graph, 0).unwrap();
        inputs.add(Seed { id: 0, counters: &[0, 1, 3, 99], cost: Default::default(), size: 0, trace: 0 });
        inputs.rescore(Default::default());
    }
    assert!((100..1900).contains(&accepted), "{accepted}");
}

#[test]
fn pruned_blocks_follow_from_counters() {
    // B forks and G joins, so neither has a counter. The counters are A C D E F H, in that order.
    let mut blocks = blocks("A>BC B>DE D>G E>G G>H C>F F>H");
    for (block, dominator) in ids("BCDEFGH").into_iter().zip(ids("AABBCBA")) {
        blocks[block as usize].dominator = Some(dominator);
        blocks[block as usize].counted = !ids("BG").contains(&block);
    }
    let graph = build(&blocks);
    let mut coverage = Coverage::new(&graph);
    assert_eq!(letters(&coverage.blocks(&graph, &[0, 2, 5])), "ABDGH");
    assert_eq!(letters(&coverage.blocks(&graph, &[0, 1, 4, 5])), "ACFH");
}

#[test]
fn blockers_do_not_claim_the_same_code_twice() {
    // A and B both guard the function at H, B with more of its own.
    let graph = sketch("A>BC B>DE C:H E>F F>G G:H H>IJ");
    let found = blockers(&graph, &covering(&graph, "ABD"), 10);
    let found: Vec<_> = found.iter().map(|blocker| (letters(&[blocker.branch]), letters(&blocker.guarded))).collect();
    assert_eq!(found, [("B".into(), "EFGHIJ".into()), ("A".into(), "C".into())]);
    assert_eq!(blockers(&graph, &covering(&graph, "ABD"), 1).len(), 1);
}
