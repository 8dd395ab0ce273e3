//! Which move to make next, and how long an input may grow.
//!
//! The numbers in this file are guesses, except where a comment says otherwise.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Our own stacked changes to bytes.
    Havoc,
    /// The same, with only the changes that write words: tokens, compared values and pieces of other documents.
    Token,
    /// `LLVMFuzzerMutate`.
    Engine,
    Argument,
    /// Adds a call. In an entry input, an optional one.
    Insert,
    Delete,
    Reorder,
    /// Takes calls from another input.
    Splice,
    /// A follow-up: one operand of a comparison, in place of the other.
    Replace,
    /// A follow-up: a document cut short.
    Prefix,
}

/// Each move's starting weight for raw, entry and sequence inputs. Recorded programs are changed as raw inputs are.
const PRIORS: [(Move, [f32; 3]); 10] = [
    (Move::Havoc, [30.0, 28.0, 12.0]),
    (Move::Token, [12.0, 18.0, 8.0]),
    (Move::Engine, [18.0, 14.0, 5.0]),
    (Move::Argument, [0.0, 8.0, 18.0]),
    (Move::Insert, [0.0, 4.0, 26.0]),
    (Move::Delete, [0.0, 2.0, 6.0]),
    (Move::Reorder, [0.0, 0.0, 4.0]),
    (Move::Splice, [0.0, 2.0, 7.0]),
    (Move::Replace, [30.0, 26.0, 16.0]),
    (Move::Prefix, [3.0, 6.0, 3.0]),
];
/// Success or failure moves a weight by at most this factor, so that no move starves.
const MAX_SHIFT: f32 = 4.0;
/// Weights are worked out again after this many inputs.
const PERIOD: u32 = 1024;
/// The counts fade once they hold more finds than this, so the past lasts longer as finds get rarer.
const REMEMBERED_FINDS: f32 = 150.0;
/// Each move starts with this many finds at the average rate.
const IMAGINED_FINDS: f32 = 2.0;

#[derive(Clone, Copy, Debug)]
struct Arm {
    choice: Move,
    prior: f32,
    tries: f32,
    finds: f32,
    /// The sum of the weights up to and including this one's.
    bound: f32,
}

/// Shares executions among the moves, in proportion to each one's prior weight and its recent rate of finds.
pub struct Balance {
    arms: [Arm; PRIORS.len()],
    last: Option<Move>,
    since_update: u32,
}

impl Balance {
    pub fn new(catalog: &Catalog) -> Self {
        let column = match catalog.layout() {
            Layout::Raw => 0,
            Layout::Sequence if catalog.is_scripted() => 0,
            Layout::Entry => 1,
            Layout::Sequence => 2,
        };
        let arms =
            PRIORS.map(|(choice, priors)| Arm { choice, prior: priors[column], tries: 0.0, finds: 0.0, bound: 0.0 });
        let mut balance = Self { arms, last: None, since_update: 0 };
        balance.update();
        balance
    }

    pub fn choose(&self, random: &mut Random) -> Move {
        let point = random.fraction() * self.arms[self.arms.len() - 1].bound;
        self.arms.iter().find(|arm| point < arm.bound).map_or(Move::Havoc, |arm| arm.choice)
    }

    pub fn last(&self) -> Option<Move> {
        self.last
    }

    pub fn made(&mut self, choice: Move) {
        self.last = Some(choice);
        self.continued();
    }

    /// The last move took one more execution.
    pub fn continued(&mut self) {
        if let Some(last) = self.last {
            self.arms[last as usize].tries += 1.0;
        }
        self.since_update += 1;
        if self.since_update >= PERIOD {
            self.update();
        }
    }

    /// The last move found something.
    pub fn reward(&mut self) {
        if let Some(last) = self.last {
            self.arms[last as usize].finds += 1.0;
        }
    }

    fn update(&mut self) {
        let (tries, finds) =
            self.arms.iter().fold((1.0, 0.0), |(tries, finds), arm| (tries + arm.tries, finds + arm.finds));
        // The second bound keeps the counts small enough for an `f32` to add one to.
        let fade = (REMEMBERED_FINDS / finds).min(1e6 / tries).min(1.0);
        let mut bound = 0.0;
        for arm in &mut self.arms {
            let expected = arm.tries * finds / tries;
            let merit = (arm.finds + IMAGINED_FINDS) / (expected + IMAGINED_FINDS);
            bound += arm.prior * merit.clamp(1.0 / MAX_SHIFT, MAX_SHIFT);
            *arm = Arm { tries: arm.tries * fade, finds: arm.finds * fade, bound, ..*arm };
        }
        self.since_update = 0;
    }
}

/// How many of the changes to bytes go to the input's own document.
pub fn document_share(catalog: &Catalog) -> f32 {
    let documents = catalog.calls().iter().flat_map(|call| call.documents()).count();
    match (catalog.layout(), documents) {
        (Layout::Raw, _) => 1.0,
        (Layout::Sequence, _) | (Layout::Entry, 0) => 0.0,
        (Layout::Entry, 1) => 0.92,
        // Such as a pattern and its subject, which need bytes of their own.
        (Layout::Entry, _) => 0.8,
    }
}

/// Stands in for `-len_control`, which libFuzzer turns off for a custom mutator. Short inputs run faster and each
/// change to them counts for more, so the limit starts low and rises only while nothing is found.
pub struct LengthLimit {
    limit: usize,
    fruitless: usize,
}

impl Default for LengthLimit {
    fn default() -> Self {
        Self { limit: 48, fruitless: 0 }
    }
}

impl LengthLimit {
    /// How many fruitless inputs it takes to raise the limit, for each byte of it.
    const PATIENCE: usize = 4;
    /// An input that is already over the limit may still grow by this much.
    const SLACK: usize = 24;

    pub fn tried(&mut self) {
        self.fruitless += 1;
        if self.fruitless > self.limit * Self::PATIENCE {
            self.limit += self.limit / 8;
            self.fruitless = 0;
        }
    }

    pub fn found(&mut self) {
        self.fruitless = 0;
    }

    pub fn for_document(&self, len: usize) -> usize {
        self.limit.max(len + Self::SLACK)
    }

    /// For a name, a key or other bytes that are not a document.
    pub fn for_argument(&self, len: usize) -> usize {
        (self.limit / 2).max(len + Self::SLACK)
    }
}
