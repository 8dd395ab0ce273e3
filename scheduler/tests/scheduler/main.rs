//! The scheduler on graphs small enough to work out on paper.

mod aim;
mod drivers;
mod graph;
mod importance;
mod inputs;
mod reach;

use fuzzwright_scheduler::{Block, BlockId, Coverage, Function, Graph, Statistics};

/// A graph whose blocks are letters, `A` being block 0. `A>BC` gives A two successors and `A:F` makes it call F.
/// Every block has a counter, so counters are letters too.
fn sketch(text: &str) -> Graph {
    build(&blocks(text))
}

fn blocks(text: &str) -> Vec<Block> {
    let count = text.bytes().filter(u8::is_ascii_uppercase).max().unwrap() - b'A' + 1;
    let statistics = Statistics { instructions: 1, ..Statistics::default() };
    let mut blocks = vec![Block { function: Some(0), counted: true, statistics, ..Block::default() }; count.into()];
    for item in text.split_whitespace() {
        let block = &mut blocks[ids(&item[..1])[0] as usize];
        *if &item[1..2] == ">" { &mut block.successors } else { &mut block.calls } = ids(&item[2..]);
    }
    blocks
}

fn build(blocks: &[Block]) -> Graph {
    Graph::new(vec![Function { symbol: "f".into(), entry: 0 }], vec!["f.c".into()], blocks)
}

fn ids(letters: &str) -> Vec<BlockId> {
    letters.bytes().map(|letter| BlockId::from(letter - b'A')).collect()
}

fn letters(blocks: &[BlockId]) -> String {
    let mut letters: Vec<char> = blocks.iter().map(|&block| char::from(b'A' + block as u8)).collect();
    letters.sort_unstable();
    letters.into_iter().collect()
}

fn covering(graph: &Graph, letters: &str) -> Coverage {
    let mut coverage = Coverage::new(graph);
    coverage.extend(graph, &ids(letters));
    coverage
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_near =
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= tolerance);
    assert!(is_near, "{actual:?} is not within {tolerance} of {expected:?}");
}
