//! Times building and scoring a synthetic library's graph, and one ten times larger. Fails if the time grows by more
//! than fifteen times. Then times each method between inputs on the larger graph.
//!
//! Run it with `cargo run --release -p fuzzwright-scheduler --example scaling [FUNCTIONS]`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use fuzzwright_scheduler::{Block, Function, Graph, Inputs, Method, Random, Seed, Statistics};

/// The blocks of each function: a row of ten `if`s with an `else`, and an exit.
const BLOCKS: u32 = 31;
const INPUTS: usize = 100;
const MANY_INPUTS: usize = 10_000;
const MOST_GROWTH: f64 = 15.0;
const METHODS: [Method; 3] = [Method::Reach, Method::Importance, Method::Auto];

fn library(functions: u32) -> (Vec<Function>, Vec<Block>) {
    let mut random = Random::new(1);
    let block = |id: u32| {
        let (function, position) = (id / BLOCKS, id % BLOCKS);
        let (is_arm, fork) = (position % 3 != 0, id - position % 3);
        let callee = function + 1 + random.below(functions as usize / 4) as u32;
        Block {
            function: Some(function),
            counted: is_arm || position == 0,
            dominator: (position > 0).then(|| if is_arm { fork } else { id - 3 }),
            successors: match is_arm {
                true => vec![fork + 3],
                false if position + 1 < BLOCKS => vec![id + 1, id + 2],
                false => Vec::new(),
            },
            calls: (position % 3 == 2 && callee < functions && random.below(2) == 0)
                .then_some(callee * BLOCKS)
                .into_iter()
                .collect(),
            source: None,
            statistics: Statistics { instructions: 1 + random.below(20) as u32, ..Statistics::default() },
        }
    };
    let entries = (0..functions).map(|function| Function { symbol: format!("f{function}"), entry: function * BLOCKS });
    (entries.collect(), (0..functions * BLOCKS).map(block).collect())
}

/// The counters of a run from the first function that mostly takes the first arm of a branch.
fn run(graph: &Graph, random: &mut Random) -> Vec<u32> {
    let (mut pending, mut counters) = (vec![0], Vec::new());
    while let Some(block) = pending.pop().filter(|_| counters.len() < 1000) {
        counters.extend(graph.counter_of(block));
        pending.extend(graph.calls(block));
        match *graph.successors(block) {
            [first, second] => pending.push(if random.below(3) == 0 { second } else { first }),
            ref others => pending.extend(others),
        }
    }
    counters
}

/// The time to add `count` inputs, and then to score them.
fn score(graph: &Graph, method: Method, count: usize) -> (Duration, Duration) {
    let mut random = Random::new(2);
    let runs: Vec<_> = (0..count).map(|_| run(graph, &mut random)).collect();
    let (graph, start, elapsed) = (graph.clone(), Instant::now(), Duration::from_secs(1));
    let mut inputs = Inputs::new(method, graph, 0).expect("the method makes choices");
    for (id, counters) in runs.iter().enumerate() {
        inputs.add(Seed { id, counters, cost: Duration::from_micros(50), size: 100, trace: id as u16 });
    }
    let adding = start.elapsed();
    while inputs.is_stale(elapsed) {
        inputs.rescore(elapsed);
    }
    (adding, start.elapsed() - adding)
}

/// The least of five times to build the graph and score it by every method.
fn build_and_score(functions: u32) -> (Graph, Duration) {
    let (functions, blocks) = library(functions);
    let attempt = |_| {
        let start = Instant::now();
        let graph = Graph::new(functions.clone(), Vec::new(), &blocks);
        let building = start.elapsed();
        let scoring = METHODS.map(|method| score(&graph, method, INPUTS)).map(|(adding, scoring)| adding + scoring);
        (graph, building + scoring.iter().sum())
    };
    (0..5).map(attempt).min_by_key(|(_, time)| *time).expect("there were attempts")
}

fn main() -> ExitCode {
    let functions = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(323);
    let ((small, short), (large, long)) = (build_and_score(functions), build_and_score(10 * functions));
    let growth = long.as_secs_f64() / short.as_secs_f64();
    println!("| blocks | building and scoring {INPUTS} inputs |\n|---|---|");
    println!("| {} | {short:.1?} |\n| {} | {long:.1?} |", small.blocks(), large.blocks());
    println!("\nGrowth: {growth:.1} times (limit {MOST_GROWTH})\n");

    let (bytes, start) = (large.encode(), Instant::now());
    let large = Graph::decode(&bytes).expect("it was just encoded");
    println!("Loading the larger graph: {:.1?}\n", start.elapsed());
    println!("| method | adding {MANY_INPUTS} inputs | one rescoring |\n|---|---|---|");
    for method in METHODS {
        let (adding, scoring) = score(&large, method, MANY_INPUTS);
        println!("| {method} | {adding:.1?} | {scoring:.1?} |");
    }
    if growth <= MOST_GROWTH { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
