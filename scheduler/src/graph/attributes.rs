//! The static importance of each block: seven attributes, ranked and then normalized (sections 3.1 and 3.2).

use super::structure::{betweenness, offspring};
use crate::{Block, BlockId, Graph};

/// The part of a block's rank that comes from its predecessors (Table 2).
const PAGERANK: f64 = 0.1;

/// The attributes of `blocks`, which `graph` was built from, rounded to whole numbers from 0 to 100.
pub(crate) fn of(graph: &Graph, blocks: &[Block]) -> Vec<[u8; 7]> {
    let statistic = |of: fn(&Block) -> u32| blocks.iter().map(|block| f64::from(of(block))).collect::<Vec<_>>();
    let columns = [
        statistic(|block| block.successors.len() as u32),
        statistic(|block| block.statistics.strings),
        statistic(|block| block.statistics.numbers),
        statistic(|block| block.statistics.instructions),
        statistic(|block| block.statistics.memory_accesses),
        betweenness(graph),
        offspring(graph),
    ]
    .map(|column| normalize(rank(graph, &column)));
    (0..blocks.len()).map(|block| std::array::from_fn(|attribute| columns[attribute][block].round() as u8)).collect()
}

/// Equation 2, applied once to one attribute: a block inherits from its predecessors, and less the more it has.
pub fn rank(graph: &Graph, values: &[f64]) -> Vec<f64> {
    let mut incoming = vec![(0.0, 0.0); values.len()];
    for (from, value) in values.iter().enumerate() {
        let edges = graph.edges(from as BlockId);
        for &to in edges {
            let (inherited, degree) = &mut incoming[to as usize];
            *inherited += value / edges.len() as f64;
            *degree += 1.0;
        }
    }
    let ranked = |(own, (inherited, degree)): (&f64, (f64, f64))| {
        PAGERANK * inherited / degree.max(1.0).powi(2) + (1.0 - PAGERANK) * own
    };
    values.iter().zip(incoming).map(ranked).collect()
}

/// Equations 3, 4, 5 and 4 again.
pub fn normalize(values: Vec<f64>) -> Vec<f64> {
    stretch(compress(stretch(standardize(values))))
}

/// Equation 3: to a mean of 0 and a standard deviation of 1.
pub fn standardize(values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt();
    values.into_iter().map(|value| if deviation > 0.0 { (value - mean) / deviation } else { 0.0 }).collect()
}

/// Equation 4: to the range from 0 to 100. An attribute that is the same everywhere becomes 0.
pub fn stretch(values: Vec<f64>) -> Vec<f64> {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let range = values.iter().copied().fold(f64::NEG_INFINITY, f64::max) - least;
    values.into_iter().map(|value| if range > 0.0 { (value - least) / range * 100.0 } else { 0.0 }).collect()
}

/// Equation 5: a logarithm, which takes the least value above 0 to 1 and leaves 0 as it is.
///
/// The paper takes that least value as the base, which fails when it is 1 and reverses the order when it is below 1.
pub fn compress(values: Vec<f64>) -> Vec<f64> {
    /// Anything less is the rounding error of equations 2 to 4.
    const ZERO: f64 = 1e-12;
    let least = values.iter().copied().filter(|&value| value > ZERO).fold(f64::INFINITY, f64::min);
    values.into_iter().map(|value| if value > ZERO { 1.0 + (value / least).ln() } else { 0.0 }).collect()
}
