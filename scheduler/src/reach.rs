//! PrescientFuzz: an input is worth the uncovered code that can be reached from the blocks it covers.
//!
//! Each reachable block counts in inverse proportion to its depth, and is shared between all the inputs that reach it
//! at that depth. Only blocks with counters count, and depth is the number of decisions on the way, so that the result
//! does not depend on how the compiler cut straight-line code into blocks.

use std::collections::HashMap;

use crate::graph::Marks;
use crate::{BlockId, Coverage, Graph};

/// After rescoring for some time, wait this many times as long before rescoring again (section 3.6).
pub const COOLDOWN: u32 = 10;

/// Breadth-first search through uncovered blocks, with its memory kept between searches.
pub struct Search {
    seen: Marks,
    level: Vec<BlockId>,
    deeper: Vec<BlockId>,
    found: Vec<(BlockId, u32)>,
}

impl Search {
    pub fn new(graph: &Graph) -> Search {
        Search { seen: Marks::new(graph), level: Vec::new(), deeper: Vec::new(), found: Vec::new() }
    }

    /// The first `limit` uncovered blocks with counters that can be reached from `sources` without passing through a
    /// covered block, each with its depth, nearest first (section 3.3).
    pub fn run(&mut self, graph: &Graph, covered: &Coverage, sources: &[BlockId], limit: usize) -> &[(BlockId, u32)] {
        self.seen.clear();
        self.found.clear();
        self.level.clear();
        self.deeper.clear();
        self.deeper.extend(sources.iter().flat_map(|&source| graph.edges(source)));
        let mut depth = 0;
        while !self.deeper.is_empty() && self.found.len() < limit {
            depth += 1;
            std::mem::swap(&mut self.level, &mut self.deeper);
            while let Some(block) = self.level.pop().filter(|_| self.found.len() < limit) {
                if covered.contains(block) || !self.seen.insert(block) {
                    continue;
                }
                if graph.counter_of(block).is_some() {
                    self.found.push((block, depth));
                }
                self.level.extend(graph.calls(block));
                match graph.successors(block) {
                    &[only] => self.level.push(only),
                    choices => self.deeper.extend(choices),
                }
            }
        }
        &self.found
    }
}

/// What the code within reach of one input is worth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reach {
    /// The number of reachable blocks.
    pub blocks: usize,
    /// Their sum, weighted by depth and by rarity.
    pub weighted: f64,
}

impl Reach {
    /// The score of an input that takes `cost` to run, in any one unit of time (section 3.6).
    pub fn score(self, cost: f64) -> f64 {
        self.weighted / cost
    }
}

/// `compute_all_scores`, in steps, since on a large library it takes longer than a driver may pause.
pub struct Scoring {
    covered: Coverage,
    search: Search,
    /// The distinct sets of bordering blocks, and how many inputs have each.
    borders: Vec<(Vec<BlockId>, u32)>,
    /// For each input, an index into `borders`.
    border_of: Vec<usize>,
    /// For each block, how many inputs reach it at each depth.
    frequencies: Vec<Vec<(u32, u32)>>,
    /// How many of `borders` are in `frequencies`.
    tallied: usize,
    results: Vec<Reach>,
}

impl Scoring {
    /// Starts to score inputs, each given as the blocks it covers. Blocks that border nothing may be left out.
    pub fn new<'b>(graph: &Graph, covered: &Coverage, inputs: impl IntoIterator<Item = &'b [BlockId]>) -> Scoring {
        let mut borders: Vec<(Vec<BlockId>, u32)> = Vec::new();
        let mut indices = HashMap::new();
        let mut border_of = Vec::new();
        for blocks in inputs {
            let index = *indices.entry(blocks).or_insert_with(|| {
                borders.push((blocks.to_vec(), 0));
                borders.len() - 1
            });
            borders[index].1 += 1;
            border_of.push(index);
        }
        Scoring {
            covered: covered.clone(),
            search: Search::new(graph),
            borders,
            border_of,
            frequencies: vec![Vec::new(); graph.blocks()],
            tallied: 0,
            results: Vec::new(),
        }
    }

    /// Goes on until about `budget` blocks have been visited. Gives each input's result when there is no more to do.
    pub fn advance(&mut self, graph: &Graph, budget: usize) -> Option<Vec<Reach>> {
        let mut visited = 0;
        while self.results.len() < self.borders.len() {
            if visited >= budget {
                return None;
            }
            let tallying = self.tallied < self.borders.len();
            let (border, inputs) = &self.borders[if tallying { self.tallied } else { self.results.len() }];
            let found = self.search.run(graph, &self.covered, border, usize::MAX);
            visited += border.len() + found.len();
            let mut weighted = 0.0;
            for &(block, depth) in found {
                let depths = &mut self.frequencies[block as usize];
                match depths.iter_mut().find(|(at, _)| *at == depth) {
                    Some((_, frequency)) if tallying => *frequency += inputs,
                    Some((_, frequency)) => weighted += 1.0 / (f64::from(depth) * f64::from(*frequency)),
                    None => depths.push((depth, *inputs)),
                }
            }
            if tallying {
                self.tallied += 1;
            } else {
                self.results.push(Reach { blocks: found.len(), weighted });
            }
        }
        Some(self.border_of.iter().map(|&index| self.results[index]).collect())
    }

    /// Does all that is left.
    pub fn finish(mut self, graph: &Graph) -> Vec<Reach> {
        self.advance(graph, usize::MAX).expect("the budget cannot run out")
    }
}
