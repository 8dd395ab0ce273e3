//! Adds a call to a draft, together with the calls that it needs.
//!
//! The builder follows a sequence as the driver would if every call succeeded, to know which objects are live. That is
//! only a guess, and a wrong one is harmless: the driver skips a call whose objects are missing.

use crate::catalog::Catalog;
use crate::draft::{Draft, Field, Step};
use crate::random::Random;
use crate::schema::{NO_OBJECT, ObjectArg};

/// From this depth on, a chain takes only the cheapest producers, so that it ends.
const FREE_DEPTH: u32 = 2;
/// One insertion stops adding producers after this many calls.
const MAX_CHAIN: usize = 24;

/// How to choose among producers and objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// The shortest chain, and the newest objects.
    Plain,
    Varied,
}

#[derive(Clone, Debug)]
pub struct CallBuilder {
    /// By shape: how much a varied chain likes each producer.
    pub appeal: Vec<f32>,
    random: Random,
    /// The shapes of the calls that made the live objects, oldest first.
    live: Vec<usize>,
    /// Where the next call goes.
    cursor: usize,
    chain_end: usize,
}

impl CallBuilder {
    pub fn new(catalog: &Catalog, seed: u64) -> Self {
        let appeal = vec![1.0; catalog.calls().len()];
        Self { appeal, random: Random::new(seed), live: Vec::new(), cursor: 0, chain_end: 0 }
    }

    /// Moves to just before a step of a sequence.
    pub fn seek(&mut self, catalog: &Catalog, draft: &Draft, step: usize) {
        self.live.clear();
        self.cursor = 0;
        while self.cursor < step {
            self.advance(catalog, draft);
        }
    }

    /// The shapes of the calls that made the objects that are live at the cursor, oldest first.
    pub fn live(&self) -> &[usize] {
        &self.live
    }

    /// Inserts a call into a sequence at the cursor, after whatever it needs, and returns its step. Arguments other
    /// than objects keep their defaults.
    pub fn insert(&mut self, catalog: &Catalog, draft: &mut Draft, shape: usize, style: Style) -> usize {
        self.chain_end = self.cursor + MAX_CHAIN;
        self.insert_at_depth(catalog, draft, shape, if style == Style::Plain { FREE_DEPTH } else { 0 });
        self.cursor - 1
    }

    /// Has an entry driver make a call, and the earlier optional calls that it needs. Returns its step.
    pub fn enable(&mut self, catalog: &Catalog, draft: &mut Draft, shape: usize) -> usize {
        if let Some(step) = draft.find(shape) {
            return step;
        }
        for arg in catalog.call(shape).objects().filter(|arg| !arg.nullable) {
            self.enable_one(catalog, draft, catalog.makers(arg).filter(|&maker| maker < shape));
        }
        self.enable_one(catalog, draft, catalog.predecessors(shape).filter(|&earlier| earlier < shape));
        draft.steps.push(Step::new(shape));
        draft.steps.len() - 1
    }

    fn enable_one(&mut self, catalog: &Catalog, draft: &mut Draft, shapes: impl Iterator<Item = usize> + Clone) {
        if shapes.clone().all(|shape| draft.find(shape).is_none())
            && let Some(shape) = self.random.pick_from(shapes)
        {
            self.enable(catalog, draft, shape);
        }
    }

    fn insert_at_depth(&mut self, catalog: &Catalog, draft: &mut Draft, shape: usize, depth: u32) {
        let call = catalog.call(shape);
        let varied = depth < FREE_DEPTH;
        // How many arguments before this one draw on the same pool. Each should get an object of its own.
        let rank = |arg: ObjectArg| {
            call.objects().take_while(|other| other.key != arg.key).filter(|other| other.kind == arg.kind).count()
        };
        for arg in call.objects() {
            let lacking = self.pool(catalog, arg).count() <= rank(arg)
                || (arg.consumed && !self.pool(catalog, arg).any(|at| catalog.call(self.live[at]).makes_owned));
            let wanted = match (lacking, arg.nullable) {
                (true, false) => true,
                (true, true) => depth <= FREE_DEPTH && !(varied && self.random.one_in(3)),
                (false, _) => varied && self.random.one_in(8),
            };
            if wanted && let Some(maker) = self.choose(catalog, catalog.makers(arg), shape, varied) {
                self.insert_at_depth(catalog, draft, maker, depth + 1);
            }
        }
        let prepared = |earlier| draft.steps[..self.cursor].iter().any(|step| step.shape == earlier);
        if !catalog.predecessors(shape).any(prepared) {
            let cheapest = catalog.predecessors(shape).min_by_key(|&earlier| catalog.cost(earlier));
            let choices = cheapest.into_iter().chain(catalog.predecessors(shape));
            if let Some(earlier) = self.choose(catalog, choices, shape, varied) {
                // It must act on the same object as this call, so both take the newest.
                self.insert_at_depth(catalog, draft, earlier, depth.max(FREE_DEPTH) + 1);
            }
        }

        draft.steps.insert(self.cursor, Step::new(shape));
        for arg in call.objects() {
            let pick = if !varied || !call.after.is_empty() || !self.random.one_in(3) {
                // An object is usually made after the one that will take it over.
                let sharing = call.objects().filter(|other| other.kind == arg.kind);
                let reversed = call.after.is_empty() && sharing.clone().skip(1).any(|other| other.consumed);
                (if reversed { sharing.count().saturating_sub(rank(arg) + 1) } else { rank(arg) }) as i64
            } else if arg.nullable && self.random.one_in(4) {
                NO_OBJECT
            } else {
                self.random.below(self.pool(catalog, arg).count()) as i64
            };
            if pick != 0 {
                draft.set_number(Field::Arg { step: self.cursor, key: arg.key }, pick);
            }
        }
        self.advance(catalog, draft);
    }

    /// Chooses a call to go before `user`, from a list whose first is the cheapest.
    fn choose(
        &mut self,
        catalog: &Catalog,
        shapes: impl Iterator<Item = usize> + Clone,
        user: usize,
        varied: bool,
    ) -> Option<usize> {
        if self.cursor >= self.chain_end {
            return None;
        }
        let mut shapes = shapes.filter(|&shape| shape != user && catalog.is_reachable(shape));
        if !varied {
            return shapes.next();
        }
        let (one, other) = (self.random.pick_from(shapes.clone())?, self.random.pick_from(shapes)?);
        let weight = |shape: usize| self.appeal[shape] / catalog.cost(shape) as f32;
        let share = weight(one) / (weight(one) + weight(other));
        Some(if self.random.fraction() < share { one } else { other })
    }

    /// The places in `live` of the objects of this argument's kind, newest first.
    fn pool(&self, catalog: &Catalog, arg: ObjectArg) -> impl Iterator<Item = usize> + Clone {
        (0..self.live.len()).rev().filter(move |&at| catalog.call(self.live[at]).makes.contains(&arg.kind))
    }

    fn advance(&mut self, catalog: &Catalog, draft: &Draft) {
        let (step, shape) = (self.cursor, draft.steps[self.cursor].shape);
        let call = catalog.call(shape);
        self.cursor += 1;
        if call.objects().any(|arg| !arg.nullable && self.pool(catalog, arg).next().is_none()) {
            return;
        }
        for arg in call.objects().filter(|arg| arg.consumed) {
            let pick = draft.number(Field::Arg { step, key: arg.key }).unwrap_or(0);
            let count = self.pool(catalog, arg).count().max(1);
            let picked = self.pool(catalog, arg).nth(pick as usize % count);
            if let Some(at) = picked.filter(|_| !(arg.nullable && pick == NO_OBJECT)) {
                self.live.remove(at);
            }
        }
        if !call.makes.is_empty() {
            self.live.push(shape);
        }
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::CallBuilder as Builder;
