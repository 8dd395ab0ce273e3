//! Follows what a run's calls make, and who owns it.
//!
//! A program may stop at any call, and the driver must then release just what the program owns. The contracts say what
//! that is, and the recording shows when each block was freed and by whom. Where the two disagree, the manner of the earlier
//! call is corrected: the one that made the thing, or last passed it beside another.

use super::step::{Identity, Step, ThingId};
use fuzzwright_model::api::{Form, Shape, Type};
use fuzzwright_model::contract::{Fate, Holder, Product};
use fuzzwright_model::usage::{BlockId, Owner, Place, Storage};
use std::collections::{HashMap, HashSet};

/// A step, and one of its arguments or its result.
type Spot = (usize, String);

/// Anything that a call handed out or filled in. It is an object once its product says so.
pub struct Thing {
    pub born: Spot,
    owned: bool,
    /// Where it was last passed beside another object, and that object's argument.
    met: Option<(Spot, Holder)>,
    /// Where the contracts say that the program gave it away.
    moved: Option<Spot>,
    /// How many steps there were when it was released.
    pub ended: Option<usize>,
}

#[derive(Default)]
pub struct Things<'a> {
    pub steps: Vec<Step<'a>>,
    pub all: Vec<Thing>,
    /// The references to each, latest last. `None` for what a call made that is not replayed.
    known: HashMap<Identity, Option<Vec<ThingId>>>,
    /// Where each block of memory was last passed by value.
    lent: HashMap<BlockId, Spot>,
    /// What was passed to a call that is not replayed.
    pub touched: HashSet<Identity>,
}

/// What a call does with things, beyond what its step says.
#[derive(Default)]
pub struct Effects {
    pub takes: Vec<(String, Identity, String)>,
    pub gives: Vec<(String, Identity)>,
    pub lends: Vec<(String, BlockId)>,
    /// A cursor that was passed by address, and where the call left it.
    pub advances: Vec<(Identity, Identity)>,
}

impl<'a> Things<'a> {
    pub fn latest(&self, identity: &Identity) -> Option<ThingId> {
        self.known.get(identity)?.as_ref()?.last().copied()
    }

    pub fn is_lost(&self, identity: &Identity) -> bool {
        matches!(self.known.get(identity), Some(None))
    }

    pub fn lose(&mut self, place: Place) {
        self.known.entry(Identity::At(place)).or_insert(None);
    }

    /// The type of the caller's struct in which a call left a thing.
    pub fn room(&self, id: ThingId) -> Option<&'a Type> {
        let (step, name) = &self.all[id].born;
        let param = self.steps[*step].seen.function.params.iter().find(|param| param.name == *name)?;
        param.ty.pointee().filter(|to| matches!(to.shape, Shape::Record(_)))
    }

    /// The kind of a thing that is an object.
    pub fn kind(&self, id: ThingId) -> Option<String> {
        let (step, name) = &self.all[id].born;
        match self.steps[*step].product(name)? {
            Product::Object { kind, .. } => Some(kind),
            Product::Data { .. } => None,
        }
    }

    pub fn add(&mut self, mut step: Step<'a>, effects: Effects, counts_references: bool) {
        let subject = effects.takes.first().and_then(|(_, identity, _)| self.latest(identity));
        if let (Some(object), skipped @ 1..) = (subject.filter(|_| step.is_call()), step.seen.call.skipped) {
            self.steps.extend(super::loops::continued(&self.steps, object, skipped).unwrap_or_default());
        }
        let at = self.steps.len();
        for (name, identity, kind) in &effects.takes {
            let Some(id) = self.latest(identity) else { continue };
            if self.kind(id).is_none() {
                let (born, through) = self.all[id].born.clone();
                let destructor = self.steps[born].destructor(&through);
                self.steps[born].set_product(&through, Product::Object { kind: kind.clone(), destructor });
            }
            step.uses.push((name.clone(), id));
            step.follows_a_gap |= self.touched.contains(identity);
        }
        self.lent.extend(effects.lends.into_iter().map(|(name, block)| (block, (at, name))));
        self.steps.push(step);
        effects.takes.iter().for_each(|(name, identity, _)| self.pass(at, name, identity, !effects.gives.is_empty()));
        for (from, to) in effects.advances {
            let references = self.known.get(&from).cloned().flatten();
            self.known.insert(to, references);
        }
        effects.gives.into_iter().for_each(|(name, identity)| self.make(at, name, identity, counts_references));
        let freed = if self.steps[at].is_call() { &self.steps[at].seen.call.freed[..] } else { &[] };
        freed.iter().for_each(|block| self.freed_by_library(*block, Some(at)));
    }

    /// Applies the fate that the contract gives an object.
    fn pass(&mut self, at: usize, name: &str, identity: &Identity, makes: bool) {
        let Some(id) = self.latest(identity) else { return };
        let (step, spot) = (&self.steps[at], (at, name.to_owned()));
        let makes = makes && step.is_call();
        let other = step.uses.iter().find(|(other, used)| *used != id && !other.contains('.'));
        let holder = other.map(|(other, _)| Holder::Param(other.clone())).or(makes.then_some(Holder::Result));
        if let Some(holder) = holder.filter(|_| step.ok && !name.contains('.')) {
            // A container usually comes first, so it is taken to have moved only if nothing else explains its end.
            if step.uses[0].1 != id || holder == Holder::Result || self.all[id].met.is_none() {
                self.all[id].met = Some((spot.clone(), holder));
            }
        }
        let survives =
            step.manner.contract.params.get(name).and_then(|param| Some(param.survives_failure.as_ref()?.value));
        match step.fate(name) {
            Some(Fate::Retained) if step.ok => {
                self.all.push(Thing { born: spot, owned: true, met: None, moved: None, ended: None });
                self.steps[at].makes.push((name.to_owned(), self.all.len() - 1));
                self.known.entry(identity.clone()).or_default().get_or_insert_default().push(self.all.len() - 1);
                return;
            }
            Some(Fate::Moved(_)) if step.ok || survives == Some(false) => self.all[id].moved = Some(spot),
            Some(Fate::Destroyed) if step.ok || survives != Some(true) => {
                let function = step.seen.function;
                let is_freed = matches!(identity, Identity::At(place) if step.seen.call.freed.contains(&place.block));
                if is_freed && !self.all[id].owned {
                    self.reclaim(id, &function.id);
                }
                self.all[id].ended = Some(at);
            }
            _ => return,
        }
        self.all[id].owned = false;
        if let Some(Some(references)) = self.known.get_mut(identity).filter(|all| all.iter().flatten().count() > 1) {
            references.pop();
        }
    }

    /// The program releases a thing that the contracts did not take to be its own.
    fn reclaim(&mut self, id: ThingId, destructor: &str) {
        match self.all[id].moved.take() {
            Some((at, name)) => {
                let kept = match self.steps[at].fate(&name) {
                    Some(Fate::Moved(holder)) if *holder != Holder::Global => Some(Fate::Kept(holder.clone())),
                    _ => None,
                };
                self.steps[at].set_fate(&name, kept);
            }
            None if self.all[id].ended.is_none() && self.steps[self.all[id].born.0].is_call() => {
                let (born, name) = &self.all[id].born;
                self.steps[*born].set_destructor(name, Some(destructor));
            }
            None => {}
        }
    }

    fn make(&mut self, at: usize, name: String, identity: Identity, counts_references: bool) {
        let step = &self.steps[at];
        // A struct of the caller's may be used again, and a global is handed out to programs that have nothing in common.
        let is_unique = matches!(&identity, Identity::At(place) if step.seen.block(*place).is_some_and(|block| {
            block.storage == Storage::Heap && block.owner != Owner::Client
        }));
        // Plain memory that comes back a second time is no more the program's than it was.
        if is_unique && step.product(&name).is_none() && self.latest(&identity).is_some() {
            return;
        }
        let is_argument = |id: &ThingId| step.uses.iter().any(|(_, used)| used == id);
        let twin = self.latest(&identity).filter(|id| (is_unique || is_argument(id)) && self.kind(*id).is_some());
        let mut owned = step.destructor(&name).is_some();
        if let Some(twin) = twin.filter(|twin| !step.uses.is_empty() || self.all[*twin].owned) {
            self.steps[at].twins.push((name.clone(), twin));
            if owned && self.all[twin].owned && !counts_references {
                self.steps[at].set_destructor(&name, None);
                owned = false;
            }
        }
        let id = self.all.len();
        self.all.push(Thing { born: (at, name.clone()), owned, met: None, moved: None, ended: None });
        self.steps[at].makes.push((name, id));
        let references = self.known.entry(identity).or_default().get_or_insert_default();
        match twin.filter(|twin| self.all[*twin].owned) {
            Some(_) if owned => references.push(id),
            Some(_) => {}
            None => *references = vec![id],
        }
    }

    fn starting(&self, block: BlockId) -> Option<ThingId> {
        self.latest(&Identity::At(Place { block, offset: 0 }))
    }

    /// `during` is the step that freed it, if that call is one.
    pub fn freed_by_library(&mut self, block: BlockId, during: Option<usize>) {
        let thing = self.starting(block);
        let Some(id) = thing.filter(|id| self.kind(*id).is_some()) else {
            if let Some((at, name)) = self.lent.remove(&block) {
                // It was the library's all along, or the program has passed it since to whatever frees it.
                let is_owned =
                    |step: &Step| step.seen.run.block(block).is_some_and(|block| block.owner == Owner::Client);
                let was_ours = is_owned(&self.steps[at]) || thing.is_some_and(|id| self.all[id].owned);
                if was_ours && during.is_some() && !self.touched.contains(&Identity::At(Place { block, offset: 0 })) {
                    let fate = if during == Some(at) { Fate::Destroyed } else { Fate::Moved(Holder::Result) };
                    self.steps[at].set_fate(&name, Some(fate));
                }
            } else if let Some((born, name)) =
                thing.filter(|id| self.all[*id].owned && during.is_some()).map(|id| self.all[id].born.clone())
            {
                self.steps[born].set_destructor(&name, None);
            }
            return;
        };
        let passed =
            during.and_then(|at| Some((at, self.steps[at].uses.iter().find(|(_, used)| *used == id)?.0.clone())));
        match (passed, self.all[id].owned, self.all[id].met.take()) {
            (Some((at, name)), owned, _) if !name.contains('.') && self.all[id].ended.is_none() => {
                let step = &mut self.steps[at];
                if !matches!(step.fate(&name), Some(Fate::Moved(_))) {
                    step.set_fate(&name, Some(Fate::Destroyed));
                    step.manner.contract.params.entry(name).or_default().survives_failure = None;
                }
                if !owned && step.uses.len() == 1 {
                    let function = step.function();
                    self.reclaim(id, function);
                }
            }
            // What a call that is not replayed releases is left to the driver.
            (_, false, _) | (Some(_), ..) => {}
            (None, true, _) if during.is_none() || self.touched.contains(&Identity::At(Place { block, offset: 0 })) => {
                return;
            }
            (None, true, Some(((at, name), holder))) => self.steps[at].set_fate(&name, Some(Fate::Moved(holder))),
            (None, true, None) => {
                let (born, name) = &self.all[id].born;
                self.steps[*born].set_destructor(name, None);
            }
        }
        self.all[id].owned = false;
        self.all[id].ended.get_or_insert(self.steps.len());
    }

    /// The program frees a block in a way that a driver takes care of by itself. Says which step made it, if one did.
    pub fn released(&mut self, block: BlockId, destructor: &str) -> Option<usize> {
        if let Some((at, name)) = self.lent.remove(&block)
            && matches!(self.steps[at].fate(&name), Some(Fate::Moved(_) | Fate::Destroyed))
        {
            self.steps[at].set_fate(&name, None);
        }
        let id = self.starting(block)?;
        let (born, name) = &self.all[id].born;
        let step = &self.steps[*born];
        let is_the_librarys = step.seen.run.block(block)?.owner != Owner::Client;
        let is_built_there = matches!(step.seen.function.form, Form::Constructor { .. });
        let born = *born;
        if !self.all[id].owned && is_the_librarys && !is_built_there && (name == "return" || step.role(name).is_some())
        {
            self.reclaim(id, destructor);
        }
        self.all[id].ended.get_or_insert(self.steps.len());
        Some(born)
    }

    /// A C++ object's destructor has run. The driver deletes the object when the program ends.
    pub fn destructed(&mut self, place: Place) -> Option<usize> {
        let id = self.latest(&Identity::At(place))?;
        self.all[id].ended.get_or_insert(self.steps.len());
        self.known.remove(&Identity::At(place));
        Some(self.all[id].born.0)
    }
}
