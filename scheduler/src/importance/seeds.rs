//! Which inputs FunAFL favours, and the energy it gives them (sections 3.4 to 3.6).

/// Algorithm 2's `k`: a sequence this many times more common than the favourite's cannot replace it. Not in the paper.
const RARITY_MARGIN: f64 = 2.0;
/// Algorithm 2's `c`: the part of the favourite's score that a challenger needs. Not in the paper.
const SCORE_MARGIN: f64 = 0.95;
/// Algorithm 2's `trace_cond` holds when the most common sequence has this many times the mean. Not in the paper.
const SKEW: f64 = 8.0;

/// Algorithm 1. Instrumented functions do the same on entry, in 32 bits, whose low 16 are this.
pub fn sequence_hash(functions: impl IntoIterator<Item = u32>) -> u16 {
    functions.into_iter().fold(1, |hash: u16, function| hash.wrapping_mul(31).wrapping_add(function as u16))
}

/// How many runs have had each hash of their call sequence: the paper's `fttc`.
pub struct Traces {
    hits: Vec<u32>,
    distinct: u32,
    total: u64,
    most: u32,
}

impl Default for Traces {
    fn default() -> Traces {
        Traces { hits: vec![0; 1 << 16], distinct: 0, total: 0, most: 0 }
    }
}

impl Traces {
    pub fn record(&mut self, hash: u16) {
        let hits = &mut self.hits[usize::from(hash)];
        self.distinct += u32::from(*hits == 0);
        *hits = hits.saturating_add(1);
        self.most = self.most.max(*hits);
        self.total += 1;
    }

    pub fn hits(&self, hash: u16) -> f64 {
        f64::from(self.hits[usize::from(hash)])
    }

    /// The mean hits of the sequences that have been seen.
    pub fn mean(&self) -> f64 {
        self.total as f64 / f64::from(self.distinct.max(1))
    }

    /// Whether runs are crowding on to a few sequences.
    pub fn is_skewed(&self) -> bool {
        f64::from(self.most) >= SKEW * self.mean()
    }
}

/// What Algorithm 2 knows of an input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contender {
    /// Execution time multiplied by length.
    pub cost: f64,
    pub score: f64,
    /// The hits of its call sequence.
    pub hits: f64,
}

impl Contender {
    /// Algorithm 2: whether this input takes a counter over from its `favourite`.
    pub fn replaces(&self, favourite: &Contender, skewed: bool) -> bool {
        let is_too_common = skewed && self.hits > RARITY_MARGIN * favourite.hits;
        !is_too_common && self.score >= SCORE_MARGIN * favourite.score && self.cost <= favourite.cost
    }
}

/// Algorithm 3: the factor for an input whose call sequence has `hits`, when the mean is `mean`.
///
/// As printed it has no last case, which would give the most common sequences of all their full energy back.
pub fn rarity_factor(hits: f64, mean: f64) -> f64 {
    const STEPS: [(f64, f64); 5] = [(3.0, 1.7), (2.0, 1.6), (1.5, 1.5), (0.75, 0.95), (0.5, 0.85)];
    STEPS.into_iter().find(|(multiple, _)| hits * multiple < mean).map_or(0.75, |(_, factor)| factor)
}

/// Equation 13: the factor for an input with the unadjusted `score`, when the mean is `mean`.
pub fn score_factor(score: f64, mean: f64) -> f64 {
    if mean > 0.0 { score / mean } else { 1.0 }
}
