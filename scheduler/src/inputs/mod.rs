//! Chooses which of one driver's inputs to mutate next.
//!
//! A choice is a draw from a table of weights, so it costs a binary search. Working the weights out again is a separate
//! step, [`Inputs::rescore`], which the caller runs as often as it can afford. Until then a new input has the mean
//! weight.

mod by_importance;
mod by_reach;
mod mixed;

use std::collections::HashMap;
use std::time::Duration;

use crate::{Aim, BlockId, Coverage, Graph, Method, SplitMix};

/// The executions that a choice lasts, before any factor. Enough to make the cost of choosing vanish.
const ENERGY: u32 = 32;

/// A time below this is noise, and would give its input all the weight.
const LEAST_COST: Duration = Duration::from_micros(1);

/// An input of the corpus, as it ran.
#[derive(Clone, Copy, Debug)]
pub struct Seed<'c> {
    /// The caller's name for it.
    pub id: usize,
    pub counters: &'c [u32],
    pub cost: Duration,
    pub size: usize,
    /// The hash of its call sequence.
    pub trace: u16,
}

struct ScoredInput {
    id: usize,
    /// Those of its blocks that its scorer still needs.
    blocks: Vec<BlockId>,
    /// In seconds.
    cost: f64,
    size: usize,
    trace: u16,
}

/// What every scorer works from.
struct Scored {
    graph: Graph,
    /// By this driver or any other.
    covered: Coverage,
    inputs: Vec<ScoredInput>,
    /// Whether inputs or coverage have been added since the scorer last cleared this.
    changed: bool,
    aim: Option<Aim>,
}

/// One method of weighing inputs.
trait Scorer {
    /// Input `index` is new, or has been replaced. Gives a newcomer's weight as a multiple of the mean.
    fn added(&mut self, _corpus: &mut Scored, _index: usize) -> f64 {
        1.0
    }

    fn observe(&mut self, _corpus: &mut Scored, _counters: &[u8], _trace: u16) {}

    fn is_stale(&self, corpus: &Scored, _elapsed: Duration) -> bool {
        corpus.changed
    }

    /// Does a step of the work. After the last step, gives the weights of the inputs that there were at the first.
    fn rescore(&mut self, corpus: &mut Scored, elapsed: Duration) -> Option<Vec<f64>>;

    /// The executions to spend on input `index`, which has just been chosen.
    fn energy(&mut self, _corpus: &Scored, _index: usize) -> u32 {
        ENERGY
    }

    /// The part of the choices that ignores the weights.
    fn exploration(&self) -> f64 {
        0.0
    }
}

/// The inputs of one driver, and the choice between them.
pub struct Inputs {
    corpus: Scored,
    scorer: Box<dyn Scorer + Send>,
    indices: HashMap<usize, usize>,
    /// The running total of the inputs' weights.
    totals: Vec<f64>,
    random: SplitMix,
}

impl Inputs {
    /// None for [`Method::Uniform`], which makes no choices.
    pub fn new(method: Method, graph: Graph, seed: u64) -> Option<Inputs> {
        let scorer: Box<dyn Scorer + Send> = match method {
            Method::Uniform => return None,
            Method::Reach => Box::new(by_reach::ByReach::default()),
            Method::Importance => Box::new(by_importance::ByImportance::new(&graph)),
            Method::Auto => Box::new(mixed::Mixed::new(&graph)),
        };
        let corpus = Scored { covered: Coverage::new(&graph), graph, inputs: Vec::new(), changed: false, aim: None };
        Some(Inputs { corpus, scorer, indices: HashMap::new(), totals: Vec::new(), random: SplitMix::new(seed) })
    }

    /// Adds an input, or replaces the one with the same id.
    pub fn add(&mut self, seed: Seed<'_>) {
        let Scored { graph, covered, inputs, changed, .. } = &mut self.corpus;
        let blocks = covered.blocks(graph, seed.counters);
        covered.extend(graph, &blocks);
        *changed = true;
        let cost = seed.cost.max(LEAST_COST).as_secs_f64();
        let input = ScoredInput { id: seed.id, blocks, cost, size: seed.size, trace: seed.trace };
        let index = *self.indices.entry(seed.id).or_insert(inputs.len());
        match inputs.get_mut(index) {
            Some(old) => *old = input,
            None => inputs.push(input),
        }
        let multiple = self.scorer.added(&mut self.corpus, index);
        if index == self.totals.len() {
            self.add_newcomer(multiple);
        }
    }

    /// Takes `counters` off the list of code that is worth reaching.
    pub fn covered_elsewhere(&mut self, counters: &[u32]) {
        self.corpus.changed |= self.corpus.covered.add(&self.corpus.graph, counters) > 0;
    }

    /// Gives this `part` of the time to the inputs that reach the functions with these `entries`, or come nearest. Only
    /// [`Method::Auto`] heeds it.
    pub fn aim(&mut self, entries: &[BlockId], part: f64) {
        (self.corpus.aim, self.corpus.changed) = (Aim::new(&self.corpus.graph, entries, part), true);
    }

    /// Takes note of one execution, given the library's raw counters after it.
    pub fn observe(&mut self, counters: &[u8], trace: u16) {
        self.scorer.observe(&mut self.corpus, counters, trace);
    }

    /// Whether [`Inputs::rescore`] has work to do, after the driver has run for `elapsed` in all.
    pub fn is_stale(&self, elapsed: Duration) -> bool {
        self.scorer.is_stale(&self.corpus, elapsed)
    }

    /// Does one step of bringing the weights up to date.
    pub fn rescore(&mut self, elapsed: Duration) {
        let Some(weights) = self.scorer.rescore(&mut self.corpus, elapsed) else { return };
        self.totals.clear();
        for weight in weights {
            self.totals.push(self.total() + weight);
        }
        while self.totals.len() < self.corpus.inputs.len() {
            self.add_newcomer(1.0);
        }
    }

    /// The id of an input and the executions to spend on it. None only while there are no inputs.
    pub fn pick(&mut self) -> Option<(usize, u32)> {
        let last = self.totals.len().checked_sub(1)?;
        let index = if self.total() <= 0.0 || self.random.fraction() < self.scorer.exploration() {
            // Without weights, an input's chance grows in step with how late it was found.
            (self.random.fraction().sqrt() * self.totals.len() as f64) as usize
        } else {
            let target = self.random.fraction() * self.total();
            self.totals.partition_point(|&total| total <= target)
        }
        .min(last);
        Some((self.corpus.inputs[index].id, self.scorer.energy(&self.corpus, index)))
    }

    fn total(&self) -> f64 {
        self.totals.last().copied().unwrap_or(0.0)
    }

    fn add_newcomer(&mut self, multiple: f64) {
        let mean = if self.totals.is_empty() { 1.0 } else { self.total() / self.totals.len() as f64 };
        self.totals.push(self.total() + mean * multiple);
    }
}
