//! The choice between one driver's inputs.

use std::time::Duration;

use fuzzwright_scheduler::{Inputs, Method, Seed};

use crate::{assert_near, ids, sketch};

/// Two ways through, of which only the one by C borders anything.
const FORK: &str = "A>BC B>D C>DE E>FGH";

fn add(inputs: &mut Inputs, id: usize, path: &str, micros: u64) {
    inputs.add(Seed { id, counters: &ids(path), cost: Duration::from_micros(micros), size: 8, trace: id as u16 });
}

fn scored(method: Method, graph: &str, paths: &[(&str, u64)]) -> Inputs {
    let mut inputs = Inputs::new(method, sketch(graph), 1).unwrap();
    paths.iter().enumerate().for_each(|(id, (path, micros))| add(&mut inputs, id, path, *micros));
    settle(&mut inputs);
    inputs
}

fn settle(inputs: &mut Inputs) {
    while inputs.is_stale(Duration::ZERO) {
        inputs.rescore(Duration::ZERO);
    }
}

/// The part of the choices that goes to each of the first `count` ids.
fn frequencies(inputs: &mut Inputs, count: usize) -> Vec<f64> {
    let picks: Vec<usize> = (0..20_000).filter_map(|_| Some(inputs.pick()?.0)).collect();
    (0..count).map(|id| picks.iter().filter(|&&pick| pick == id).count() as f64 / picks.len() as f64).collect()
}

#[test]
fn uniform_and_an_empty_corpus_leave_the_choice_to_libfuzzer() {
    assert!(Inputs::new(Method::Uniform, sketch(FORK), 1).is_none());
    for method in [Method::Reach, Method::Importance, Method::Auto] {
        assert_eq!(scored(method, FORK, &[]).pick(), None);
    }
}

#[test]
fn reach_picks_bordering_inputs_by_their_speed() {
    let mut inputs = scored(Method::Reach, FORK, &[("ABD", 10), ("ACD", 10), ("ACD", 30)]);
    assert_near(&frequencies(&mut inputs, 3), &[0.0, 0.75, 0.25], 0.02);
}

#[test]
fn a_newcomer_has_the_mean_score_until_the_next_rescoring() {
    let mut inputs = scored(Method::Reach, FORK, &[("ABD", 10), ("ACD", 10)]);
    add(&mut inputs, 2, "ABD", 10);
    assert_near(&frequencies(&mut inputs, 3), &[0.0, 2.0 / 3.0, 1.0 / 3.0], 0.02);
    settle(&mut inputs);
    assert_near(&frequencies(&mut inputs, 3), &[0.0, 1.0, 0.0], 0.0);
}

#[test]
fn code_covered_elsewhere_is_no_longer_worth_reaching() {
    let mut inputs = scored(Method::Reach, FORK, &[("ABD", 10), ("ACD", 10)]);
    inputs.covered_elsewhere(&ids("E"));
    assert_near(&frequencies(&mut inputs, 2), &[0.0, 1.0], 0.0);
    // With nothing within reach, only the order of discovery counts.
    settle(&mut inputs);
    assert_near(&frequencies(&mut inputs, 2), &[0.25, 0.75], 0.02);
}

#[test]
fn adding_an_id_again_replaces_the_input() {
    let mut inputs = scored(Method::Reach, FORK, &[("ACD", 10), ("ACD", 90)]);
    add(&mut inputs, 1, "ACD", 10);
    settle(&mut inputs);
    assert_near(&frequencies(&mut inputs, 2), &[0.5, 0.5], 0.02);
}

#[test]
fn importance_favours_the_cheapest_input_for_each_counter() {
    let mut inputs = scored(Method::Importance, FORK, &[("ACD", 30), ("ACD", 10)]);
    assert_near(&frequencies(&mut inputs, 2), &[0.05 / 1.05, 1.0 / 1.05], 0.01);
}

#[test]
fn importance_gives_a_rare_call_sequence_more_energy() {
    let mut inputs = scored(Method::Importance, "A>BC B>D C>D", &[("ABD", 10), ("ACD", 10)]);
    (0..1000).for_each(|run| inputs.observe(&[1, 1, 0, 1], u16::from(run == 0)));
    let mut picks: Vec<_> = (0..100).filter_map(|_| inputs.pick()).collect();
    picks.sort_unstable();
    picks.dedup();
    // Of a mean of 500 hits, 999 earn 32 * 0.85 and 1 earns 32 * 1.7.
    assert_eq!(picks, [(0, 27), (1, 54)]);
}

#[test]
fn auto_prefers_inputs_that_border_code_or_are_fast_or_rare() {
    let bordering = frequencies(&mut scored(Method::Auto, FORK, &[("ABD", 10), ("ACD", 10)]), 2);
    assert!(bordering[1] > 1.5 * bordering[0] && bordering[0] > 0.1, "{bordering:?}");
    let fast = frequencies(&mut scored(Method::Auto, FORK, &[("ACD", 20), ("ACD", 200)]), 2);
    assert!(fast[0] > 2.5 * fast[1], "{fast:?}");
    let rare = frequencies(&mut scored(Method::Auto, "A>BC", &[("AC", 10), ("AB", 10), ("AB", 10), ("AB", 10)]), 4);
    assert!(rare[0] > 1.3 * rare[3], "{rare:?}");
}

#[test]
fn auto_turns_from_a_branch_that_has_had_its_time_to_a_new_input() {
    let mut inputs = scored(Method::Auto, FORK, &[("ACD", 10)]);
    frequencies(&mut inputs, 1);
    add(&mut inputs, 1, "ABD", 10);
    settle(&mut inputs);
    assert!(frequencies(&mut inputs, 2)[1] > 0.9);
}
