//! Changes which calls an input makes, and keeps a record of how each call has fared.

use fuzzwright_wire::builder::Style;
use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::input::{self, Layout};
use fuzzwright_wire::random::Random;

use super::{EngineMutation, Mutator};

/// Longer sequences run slowly, and a change to one of their calls seldom matters.
pub const MAX_CALLS: usize = 40;
/// A crash wastes its input and must be recovered from, which costs about as much as this many calls. A guess.
const CRASH_COST: f32 = 64.0;
/// However often a call crashes, it keeps this share of its weight: the crash may be a known bug, with others beside it.
const LEAST_TRUST: f32 = 1.0 / 32.0;
/// Weights are worked out again after this many inputs.
const PERIOD: u64 = 512;

#[derive(Clone, Copy, Default)]
struct CallRecord {
    successes: u64,
    crashes: u64,
    forbidden: bool,
    /// How often the call was inserted.
    insertions: u64,
    /// The run in which it last succeeded.
    last_success: Option<u64>,
    /// How much it is worth changing the call's arguments.
    worth: f32,
    /// How much it is worth inserting.
    weight: f32,
    /// The sum of the weights up to and including this one's.
    bound: f32,
}

/// How each call has fared, by shape.
pub struct CallRecords {
    records: Vec<CallRecord>,
    run: u64,
    stale: bool,
}

impl CallRecords {
    pub fn new(catalog: &Catalog) -> Self {
        Self { records: vec![CallRecord::default(); catalog.calls().len()], run: 0, stale: true }
    }

    pub fn succeeded(&mut self, shape: usize) {
        self.records[shape].successes += 1;
        self.records[shape].last_success = Some(self.run);
    }

    pub fn crashed(&mut self, shape: usize, crashes: u32) {
        self.records[shape].crashes += u64::from(crashes);
        self.stale = true;
    }

    /// Says for each call whether it would only be dropped again.
    pub fn forbid(&mut self, forbidden: impl Iterator<Item = bool>) {
        self.records.iter_mut().zip(forbidden).for_each(|(record, forbidden)| record.forbidden = forbidden);
        self.stale = true;
    }

    pub fn just_succeeded(&self, shape: usize) -> bool {
        self.records[shape].last_success == Some(self.run)
    }

    pub fn worth(&self, shape: usize) -> f32 {
        self.records[shape].worth
    }

    /// Moves on to the next input. `appeal` gets each call's merit as a producer.
    pub fn next_run(&mut self, catalog: &Catalog, appeal: &mut [f32]) {
        self.run += 1;
        if !std::mem::take(&mut self.stale) && !self.run.is_multiple_of(PERIOD) {
            return;
        }
        let mean = self.records.iter().map(|record| record.successes as f32).sum::<f32>() / self.records.len() as f32;
        let mut bound = 0.0;
        for (shape, record) in self.records.iter_mut().enumerate() {
            let (call, successes) = (catalog.call(shape), record.successes as f32);
            let good = successes + CRASH_COST;
            let trust = (good / (good + CRASH_COST * record.crashes as f32)).max(LEAST_TRUST);
            let rarity = ((mean + 1.0) / (successes + 1.0)).sqrt().clamp(0.5, 2.0);
            let size = (call.reach as f32 + 4.0).cbrt();
            let insertable = match catalog.layout() {
                Layout::Sequence => catalog.is_reachable(shape),
                Layout::Entry | Layout::Raw => call.optional,
            };
            record.worth = if record.forbidden { f32::EPSILON } else { size * trust };
            record.weight = if insertable { record.worth * rarity } else { 0.0 };
            bound += record.weight;
            record.bound = bound;
            appeal[shape] = record.worth * ((successes + 8.0) / (record.insertions as f32 + 8.0)).clamp(0.02, 1.0);
        }
    }

    fn pick(&self, random: &mut Random) -> Option<usize> {
        let point = random.fraction() * self.records.last()?.bound;
        Some(self.records.partition_point(|record| record.bound <= point)).filter(|&shape| shape < self.records.len())
    }

    /// Picks by weight from a sample, since the list may hold every call of a large library.
    fn pick_among(&self, shapes: &[usize], random: &mut Random) -> Option<usize> {
        let (mut total, mut picked) = (0.0, None);
        for _ in 0..6 {
            let shape = *random.pick(shapes)?;
            total += self.records[shape].weight;
            if random.fraction() * total < self.records[shape].weight {
                picked = Some(shape);
            }
        }
        picked
    }
}

impl Mutator {
    pub(super) fn insert_call(&mut self, engine: EngineMutation) -> bool {
        let len = self.draft.steps.len();
        let added = if self.catalog.layout() == Layout::Sequence {
            let at = if self.random.one_in(2) { len } else { self.random.below(len + 1) };
            self.builder.seek(&self.catalog, &self.draft, at);
            let Some(shape) = self.pick_user().or_else(|| self.records.pick(&mut self.random)) else { return false };
            at..self.builder.insert(&self.catalog, &mut self.draft, shape, Style::Varied) + 1
        } else {
            let Some(shape) = self.records.pick(&mut self.random) else { return false };
            len..self.builder.enable(&self.catalog, &mut self.draft, shape) + 1
        };
        for step in added.clone() {
            self.records.records[self.draft.steps[step].shape].insertions += 1;
            self.fill(step, engine);
        }
        !added.is_empty()
    }

    /// Most of the time, a call that takes one of the live objects, the newer the likelier.
    fn pick_user(&mut self) -> Option<usize> {
        let live = self.builder.live();
        let maker = live.iter().rev().nth(self.random.small(live.len())).filter(|_| !self.random.one_in(4))?;
        let kind = self.random.pick(&self.catalog.call(*maker).makes)?;
        self.records.pick_among(self.catalog.users(*kind), &mut self.random)
    }

    pub(super) fn delete_calls(&mut self) -> bool {
        let (steps, random) = (&mut self.draft.steps, &mut self.random);
        if self.catalog.layout() == Layout::Entry {
            let optional = (0..steps.len()).filter(|&at| self.catalog.call(steps[at].shape).optional);
            return random.pick_from(optional).map(|at| steps.remove(at)).is_some();
        }
        if steps.len() < 2 {
            return false;
        }
        let count = 1 + random.small(steps.len() - 1);
        let start = random.below(steps.len() - count + 1);
        steps.drain(start..start + count);
        true
    }

    /// Moves a call, swaps two, or repeats a few.
    pub(super) fn reorder_calls(&mut self) -> bool {
        let (steps, random) = (&mut self.draft.steps, &mut self.random);
        if steps.is_empty() {
            return false;
        }
        let (one, other) = (random.below(steps.len()), random.below(steps.len()));
        match random.below(5) {
            0 if one != other => steps.swap(one, other),
            1 if one != other => {
                let step = steps.remove(one);
                steps.insert(other, step);
            }
            2 => steps.insert(other + 1, steps[one]),
            _ => {
                let (start, len) = (one.saturating_sub(random.below(3)), steps.len());
                for _ in 0..1 + random.small(MAX_CALLS.saturating_sub(len) / (one + 1 - start)) {
                    steps.extend_from_within(start..=one);
                }
                let copies = steps.len() - len;
                steps[one + 1..].rotate_right(copies);
            }
        }
        true
    }

    pub(super) fn splice_calls(&mut self, other: &[u8]) -> bool {
        let (layout, own) = (self.catalog.layout(), self.draft.steps.len());
        self.draft.append(&self.catalog, input::split(layout, other).1);
        let (steps, random) = (&mut self.draft.steps, &mut self.random);
        let theirs = steps.len() - own;
        if theirs == 0 {
            return false;
        }
        if layout == Layout::Entry {
            // Each of the other trailer's calls either replaces ours or is dropped.
            let all = random.one_in(2);
            for at in (own..own + theirs).rev() {
                let step = steps.remove(at);
                if all || random.one_in(2) {
                    match steps[..own].iter().position(|ours| ours.shape == step.shape) {
                        Some(ours) => steps[ours] = step,
                        None => steps.push(step),
                    }
                }
            }
            return true;
        }
        // Their first calls make objects for ours to use, and their last calls use ours.
        let (start, end) = match random.below(3) {
            0 => (0, 1 + random.below(theirs)),
            1 => (random.below(theirs), theirs),
            _ => (0, theirs),
        };
        steps.truncate(own + end);
        steps.drain(own..own + start);
        let at = if start > 0 && random.one_in(2) { own } else { random.below(own + 1) };
        steps[at..].rotate_right(end - start);
        true
    }

    /// A seed that had more calls `before` keeps as many.
    pub(super) fn drop_excess_calls(&mut self, before: usize) {
        while self.catalog.layout() == Layout::Sequence && self.draft.steps.len() > MAX_CALLS.max(before) {
            self.draft.steps.remove(self.random.below(self.draft.steps.len()));
        }
    }
}
