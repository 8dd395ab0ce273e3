//! Each of FunAFL's equations, against values worked out from the paper's definitions.

use std::time::Duration;

use fuzzwright_scheduler::importance::attributes::{compress, normalize, rank, standardize, stretch};
use fuzzwright_scheduler::importance::seeds::{Contender, Traces, rarity_factor, score_factor, sequence_hash};
use fuzzwright_scheduler::importance::structure::{betweenness, offspring};
use fuzzwright_scheduler::importance::{Importance, decay, propagate, rounds, score, unadjusted_score};
use fuzzwright_scheduler::{Block, Graph};

use crate::{assert_near, blocks, build, ids, sketch};

const DIAMOND: &str = "A>BC B>D C>D D>E";

fn chain(length: u32) -> Graph {
    let link = |block| Block { successors: (block + 1..length).take(1).collect(), ..Block::default() };
    build(&(0..length).map(link).collect::<Vec<_>>())
}

#[test]
fn betweenness_of_definition_3_2() {
    // B carries half of A-D and of A-E. D carries A-E, B-E and C-E.
    assert_near(&betweenness(&sketch(DIAMOND)), &[0.0, 1.0, 1.0, 3.0, 0.0], 1e-12);
}

#[test]
fn offspring_follow_calls_and_loops() {
    assert_near(&offspring(&sketch(DIAMOND)), &[4.0, 2.0, 2.0, 1.0, 0.0], 0.0);
    assert_near(&offspring(&sketch("A>B B>C C>B C:D")), &[3.0, 2.0, 2.0, 0.0], 0.0);
}

#[test]
fn estimates_on_a_large_graph_are_close() {
    // Block b of a chain of n reaches n - 1 - b others, and lies between b * (n - 1 - b) pairs.
    let graph = chain(3001);
    let (offspring, betweenness) = (offspring(&graph), betweenness(&graph));
    for block in [1000, 1500, 2500, 2950] {
        let after = 3000.0 - block as f64;
        assert_near(&[offspring[block] / after], &[1.0], 0.6);
        assert_near(&[betweenness[block] / (block as f64 * after)], &[1.0], 0.15);
    }
}

#[test]
fn pagerank_of_equation_2() {
    // B: 0.1 * 10/2 + 0.9 * 20. D: 0.1 * (20 + 30)/(2 * 2) + 0.9 * 40. E: 0.1 * 40 + 0.9 * 50.
    assert_near(&rank(&sketch(DIAMOND), &[10.0, 20.0, 30.0, 40.0, 50.0]), &[9.0, 18.5, 27.5, 37.25, 49.0], 1e-12);
}

#[test]
fn normalization_of_equations_3_to_5() {
    // The mean is 5 and the standard deviation 2.
    let values = vec![2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0];
    assert_near(&standardize(values), &[-1.5, -0.5, -0.5, -0.5, 0.0, 0.0, 1.0, 2.0], 1e-12);
    assert_near(&stretch(vec![-1.0, 0.0, 3.0]), &[0.0, 25.0, 100.0], 1e-12);
    // ln 10 = 2.302585. The paper's base, 0.5, would put these in the opposite order.
    assert_near(&compress(vec![0.0, 0.5, 5.0, 50.0]), &[0.0, 1.0, 3.302585, 5.605170], 1e-6);
    // Stretched: 0, 1, 10, 100. Compressed as above, then divided by 5.605170.
    assert_near(&normalize(vec![7.0, 8.0, 17.0, 107.0]), &[0.0, 17.8407, 58.9203, 100.0], 1e-3);
    assert_near(&normalize(vec![3.0, 3.0]), &[0.0, 0.0], 0.0);
}

#[test]
fn each_attribute_has_its_own_column() {
    let mut blocks = blocks(DIAMOND);
    blocks[1].statistics.strings = 9;
    blocks[2].statistics.numbers = 9;
    blocks[4].statistics.instructions = 9;
    blocks[2].statistics.memory_accesses = 9;
    let graph = build(&blocks);
    let highest =
        |column: usize| graph.attributes().iter().position(|attributes| attributes[column] == 100).unwrap() as u32;
    assert_eq!((0..7).map(highest).collect::<Vec<_>>(), ids("ABCECDA"));
}

#[test]
fn decay_of_equation_6() {
    // The square root of 0.99 is 0.994987.
    assert_near(&[0, 500, 1000].map(|hits| decay(hits, 1000).into()), &[1.0, 0.994987, 0.99], 1e-6);
    assert_eq!(decay(0, 0), 1.0);
}

#[test]
fn propagation_of_equations_7_and_8() {
    // A: 10/2 + (20 + 30)/4. B: 20/2 + (10 + 40)/4. D: 40/2 + (20 + 30 + 70)/6. E: 70/2 + 40/2.
    let mut vectors = [10.0, 20.0, 30.0, 40.0, 70.0].map(|value| [value; 7]);
    propagate(&sketch(DIAMOND), &mut vectors);
    assert_eq!(vectors, [17.5, 22.5, 27.5, 40.0, 55.0].map(|value| [value; 7]));
    assert_eq!([5, 2400, 6100, 1_000_000].map(rounds), [1, 2, 5, 8]);
}

#[test]
fn seed_score_of_equation_9() {
    // Lengths of 5, 13 and 700^0.5.
    let vectors = [[3.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 5.0, 12.0], [10.0; 7]];
    assert_eq!(score(&[0, 1], |block| vectors[block]), 9.0);
    assert_eq!(score(&[], |block| vectors[block]), 0.0);
}

#[test]
fn hits_lower_a_score_at_doubling_intervals() {
    let graph = sketch(DIAMOND);
    let (mut idle, mut busy) = (Importance::new(&graph), Importance::new(&graph));
    assert_eq!(busy.score(&ids("ABDE")), unadjusted_score(&graph, &ids("ABDE")));
    busy.hit(&ids("ABCDE"), 1000);
    let mut times = Vec::new();
    for now in (0..2000).map(Duration::from_millis) {
        if busy.is_due(now) {
            busy.adjust(&graph, now);
            idle.adjust(&graph, now);
            times.push(now.as_millis());
        }
    }
    assert_eq!(times, [111, 333, 777, 1665]);
    // 0.99 to the fourth power.
    assert_near(&[busy.score(&ids("ABDE")) / idle.score(&ids("ABDE"))], &[0.960596], 1e-5);
}

#[test]
fn hash_of_algorithm_1() {
    // 32, 994, 30817, 955331; and 955331 - 14 * 65536 = 37827.
    assert_eq!(sequence_hash([1, 2, 3, 4]), 37827);
    assert_eq!(sequence_hash([1, 2, 4]), 30818);
    assert_eq!(sequence_hash([1, 3, 2, 4]), 38757);
}

#[test]
fn filtering_of_algorithm_2() {
    let favourite = Contender { cost: 100.0, score: 50.0, hits: 10.0 };
    let faster = Contender { cost: 90.0, ..favourite };
    assert!(faster.replaces(&favourite, true));
    assert!(!Contender { cost: 101.0, ..faster }.replaces(&favourite, false));
    assert!(!Contender { score: 40.0, ..faster }.replaces(&favourite, false));
    assert!(!Contender { hits: 30.0, ..faster }.replaces(&favourite, true));
    assert!(Contender { hits: 30.0, ..faster }.replaces(&favourite, false));

    let mut traces = Traces::default();
    (0..20).for_each(|hash| traces.record(hash));
    assert!(!traces.is_skewed());
    (0..80).for_each(|_| traces.record(7));
    assert_eq!((traces.hits(7), traces.mean(), traces.is_skewed()), (81.0, 5.0, true));
}

#[test]
fn energy_of_algorithm_3_and_equation_13() {
    let factors = [10.0, 25.0, 35.0, 60.0, 100.0, 200.0, 6000.0].map(|hits| rarity_factor(hits, 60.0));
    assert_eq!(factors, [1.7, 1.6, 1.5, 0.95, 0.85, 0.75, 0.75]);
    assert_eq!((score_factor(30.0, 20.0), score_factor(0.0, 0.0)), (1.5, 1.0));
}
