//! Turns covered counters into coverage by function, by file and by line.

use super::{Mark, SourceFile};
use fuzzwright_scheduler::{Coverage, Graph};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub blocks: u32,
    pub public: u32,
    pub lazy_only: u32,
    /// By a lazy driver, whether or not by others too.
    pub lazy: u32,
}

impl Tally {
    fn add(&mut self, public: bool, lazy: bool) {
        self.blocks += 1;
        self.public += u32::from(public);
        self.lazy += u32::from(lazy);
        self.lazy_only += u32::from(lazy && !public);
    }

    fn mark(self) -> Mark {
        match self.public {
            0 if self.lazy_only > 0 => Mark::LazyOnly,
            0 => Mark::Uncovered,
            covered if covered < self.blocks => Mark::Partly,
            _ => Mark::Covered,
        }
    }
}

pub struct Tallies<'g> {
    /// By symbol.
    pub functions: HashMap<&'g str, Tally>,
    lines: BTreeMap<&'g str, BTreeMap<u32, Tally>>,
}

impl<'g> Tallies<'g> {
    /// Files and lines count only the functions that `is_own`, which leaves out the standard library's templates.
    pub fn new(graph: &'g Graph, public: &[u32], lazy: &[u32], is_own: impl Fn(&str) -> bool) -> Self {
        let [public, lazy] = [public, lazy].map(|counters| {
            let mut coverage = Coverage::new(graph);
            coverage.add(graph, counters);
            coverage
        });
        let mut tallies = Self { functions: HashMap::new(), lines: BTreeMap::new() };
        for block in 0..graph.blocks() as u32 {
            let Some(function) = graph.function_of(block) else { continue };
            let (public, lazy) = (public.contains(block), lazy.contains(block));
            tallies.functions.entry(&function.symbol).or_default().add(public, lazy);
            if let Some(at) = graph.location(block).filter(|at| at.line > 0 && is_own(&function.symbol)) {
                tallies.lines.entry(at.file).or_default().entry(at.line).or_default().add(public, lazy);
            }
        }
        tallies
    }

    /// Without their text.
    pub fn files(&self) -> Vec<SourceFile> {
        let file = |(path, lines): (&&str, &BTreeMap<u32, Tally>)| SourceFile {
            path: path.to_string(),
            blocks: lines.values().map(|tally| tally.blocks).sum(),
            blocks_covered: lines.values().map(|tally| tally.public).sum(),
            blocks_lazy_only: lines.values().map(|tally| tally.lazy_only).sum(),
            lines: lines.iter().map(|(line, tally)| (*line, tally.mark())).collect(),
            text: None,
        };
        self.lines.iter().map(file).collect()
    }
}
