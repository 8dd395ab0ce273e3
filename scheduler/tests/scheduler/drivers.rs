//! The choice between drivers, in simulated time.

use std::time::Duration;

use fuzzwright_scheduler::{Block, Drivers, Graph, Method, Random};

use crate::{assert_near, build, ids, sketch};

const METHODS: [Method; 4] = [Method::Uniform, Method::Reach, Method::Importance, Method::Auto];

/// Runs `slices` slices, in which `finds` gives a driver's counters, and returns the driver of each.
fn simulate(
    graph: &Graph,
    drivers: &mut Drivers,
    slices: usize,
    mut finds: impl FnMut(usize) -> Vec<u32>,
) -> Vec<usize> {
    let slice = |_| {
        if drivers.is_stale() {
            drivers.rescore(graph);
        }
        let (driver, length) = drivers.next(|_| true).unwrap();
        drivers.record(graph, driver, length, length.as_micros() as u64 / 100, &finds(driver));
        driver
    };
    (0..slices).map(slice).collect()
}

fn shares(drivers: &Drivers, count: usize) -> Vec<f64> {
    let seconds: Vec<f64> = (0..count).map(|driver| drivers.standing(driver).elapsed.as_secs_f64()).collect();
    seconds.iter().map(|own| own / seconds.iter().sum::<f64>()).collect()
}

/// `count` functions, each a switch with `cases` cases, with a driver for each. Function `f` starts at `f * (cases +
/// 1)`.
fn switches(method: Method, count: u32, cases: u32, lazy: impl Fn(u32) -> bool) -> (Graph, Drivers) {
    let block = |id: u32| {
        let successors = if id.is_multiple_of(cases + 1) { (id + 1..=id + cases).collect() } else { Vec::new() };
        Block { function: Some(0), counted: true, successors, ..Block::default() }
    };
    let graph = build(&(0..count * (cases + 1)).map(block).collect::<Vec<_>>());
    let mut drivers = Drivers::new(method, &graph);
    (0..count).for_each(|function| _ = drivers.add(&graph, vec![function * (cases + 1)], lazy(function)));
    (graph, drivers)
}

#[test]
fn uniform_shares_time_equally() {
    let (graph, mut drivers) = switches(Method::Uniform, 4, 9, |_| false);
    simulate(&graph, &mut drivers, 200, |driver| if driver == 0 { vec![0, 1, 2] } else { Vec::new() });
    assert_near(&shares(&drivers, 4), &[0.25; 4], 0.01);
}

#[test]
fn trials_go_first_to_the_driver_with_most_code_ahead() {
    let graph = sketch("A>B C>DE E>FG H>IJ K>LMNOP");
    let mut drivers = Drivers::new(Method::Auto, &graph);
    "ACHK"
        .split("")
        .filter(|entry| !entry.is_empty())
        .for_each(|entry| _ = drivers.add(&graph, ids(entry), entry == "K"));
    assert_eq!(simulate(&graph, &mut drivers, 4, |_| Vec::new()), [1, 2, 0, 3]);
}

#[test]
fn a_driver_whose_reach_others_have_covered_gives_way() {
    let graph = sketch("A>BC D>EF D:A");
    for method in &METHODS[1..] {
        let mut drivers = Drivers::new(*method, &graph);
        drivers.add(&graph, ids("A"), false);
        drivers.add(&graph, ids("D"), false);
        simulate(&graph, &mut drivers, 300, |driver| ids(["AB", "DACE"][driver]));
        assert_near(&shares(&drivers, 2), &[0.05, 0.95], 0.02);
    }
}

#[test]
fn auto_follows_the_driver_that_keeps_paying() {
    let (graph, mut drivers) = switches(Method::Auto, 10, 2000, |_| false);
    let mut found = 0;
    simulate(&graph, &mut drivers, 300, |driver| {
        found += if driver == 7 { 3 } else { 0 };
        (0..=if driver == 7 { found } else { 200 }).map(|case| driver as u32 * 2001 + case).collect()
    });
    let shares = shares(&drivers, 10);
    assert!(shares[7] > 0.5, "{shares:?}");
}

#[test]
fn lazy_coverage_takes_nothing_from_other_drivers() {
    let (graph, mut drivers) = switches(Method::Auto, 2, 500, |function| function == 1);
    let mut found = 501;
    simulate(&graph, &mut drivers, 300, |driver| {
        found += 1;
        if driver == 1 { (0..found).collect() } else { vec![0] }
    });
    assert_eq!(drivers.standing(0).reach.blocks, 500);
    assert!(shares(&drivers, 2)[0] > 0.8);
}

#[test]
fn no_driver_starves() {
    for (seed, method) in (0..12).zip(METHODS.into_iter().cycle()) {
        let mut random = Random::new(seed);
        let count = 2 + random.below(7);
        let (graph, mut drivers) = switches(method, count as u32, 60, |function| function == 1);
        let order = simulate(&graph, &mut drivers, 600, |driver| {
            let entry = driver as u32 * 61;
            if driver == 0 { vec![entry, random.below(60) as u32] } else { (entry..entry + 61).collect() }
        });
        // Each is due a tenth of an even share. Allow twice the wait that this implies.
        for window in order.chunks_exact(20 * count) {
            assert!((0..count).all(|driver| window.contains(&driver)), "{method} with seed {seed}: {window:?}");
        }
    }
}

#[test]
fn busy_and_retired_drivers_are_passed_over() {
    let (_, mut drivers) = switches(Method::Auto, 2, 3, |_| false);
    assert_eq!(drivers.next(|driver| driver != 0), Some((1, Duration::from_millis(100))));
    drivers.set_active(1, false);
    assert_eq!(drivers.next(|driver| driver != 0), None);
    drivers.set_active(0, false);
    assert_eq!(drivers.next(|_| true), None);
}
