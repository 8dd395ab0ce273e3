//! Steering towards a function.

use std::time::Duration;

use fuzzwright_scheduler::{Drivers, Function, Graph, Inputs, Method, Seed};

use crate::{blocks, ids};

/// Two like halves, which call J and K from behind a branch. Those are functions of their own.
fn graph() -> Graph {
    let mut blocks = blocks("A>BC B>DE C>FG E>H G>I H:J I:K");
    (blocks[9].function, blocks[10].function) = (Some(1), Some(2));
    let functions = [("f", 0), ("j", 9), ("k", 10)].map(|(symbol, entry)| Function { symbol: symbol.into(), entry });
    Graph::new(functions.into(), Vec::new(), &blocks)
}

/// The part of the choices that the first of two inputs gets.
fn first_part(paths: [&str; 2], aimed: &str) -> f64 {
    let mut inputs = Inputs::new(Method::Auto, graph(), 1).unwrap();
    for (id, path) in paths.into_iter().enumerate() {
        inputs.add(Seed { id, counters: &ids(path), cost: Duration::from_micros(10), size: 8, trace: 0 });
    }
    inputs.aim(&ids(aimed), 0.8);
    inputs.rescore(Duration::ZERO);
    (0..10_000).filter(|_| inputs.pick().unwrap().0 == 0).count() as f64 / 10_000.0
}

#[test]
fn inputs_that_reach_the_function_or_come_nearest_get_most_choices() {
    for paths in [["ABD", "ACF"], ["ABEHJ", "ACGIK"]] {
        let [none, own, other] = ["", "J", "K"].map(|aimed| first_part(paths, aimed));
        assert!((0.4..0.5).contains(&none) && own > 0.7 && other < 0.2, "{paths:?}: {none} {own} {other}");
    }
}

#[test]
fn so_does_the_driver_that_comes_nearest() {
    let (graph, second) = (graph(), Duration::from_secs(1));
    let mut drivers = Drivers::new(Method::Auto, &graph);
    for path in ["BD", "CF"] {
        let driver = drivers.add(&graph, ids(&path[..1]), false);
        drivers.record(&graph, driver, second, 1000, &ids(path));
    }
    drivers.aim(&graph, &ids("K"), 0.8);
    drivers.rescore(&graph);
    crate::assert_near(&[0, 1].map(|driver| drivers.standing(driver).share), &[0.14, 0.86], 0.001);
}
