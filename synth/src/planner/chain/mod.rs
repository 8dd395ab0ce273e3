//! One function in its natural setting: producers, options, the call, consumers of its results, destructors.

mod optional;

use super::calls::{each_arg, set_content};
use super::reach::Functions;
use super::{Catalogue, changes_ownership};
use crate::plan::*;
use fuzzwright_model::words;
use std::collections::{BTreeMap, BTreeSet};

/// Bounds a driver's size. Beyond it, the sequence driver covers the rest.
const MAX_REQUIRED: usize = 10;

/// A chain under construction. Until [`Builder::finish`], a step's call is an index into the catalogue.
#[derive(Clone)]
pub struct Builder<'a> {
    catalogue: &'a Catalogue<'a>,
    target: usize,
    chain: Chain,
    /// Slots whose objects have been moved into others.
    gone: BTreeSet<SlotId>,
    /// The steps' calls that get the input's document.
    carriers: BTreeSet<usize>,
    /// The table of functions to use, where there is a choice.
    table: Option<usize>,
}

impl<'a> Builder<'a> {
    /// The steps without which `target` cannot be called, and the call itself.
    pub fn around(catalogue: &'a Catalogue<'a>, target: usize, table: Option<usize>) -> Option<Self> {
        let chain = Chain { entry: catalogue.calls[target].label.clone(), ..Chain::default() };
        let mut builder = Self { catalogue, target, chain, gone: BTreeSet::new(), carriers: BTreeSet::new(), table };
        builder.require(target, &BTreeMap::new(), 0)?;
        builder.choose_carriers();
        if !builder.carriers.iter().any(|carrier| is_whole(&catalogue.calls[*carrier])) {
            builder.add_source();
        }
        Some(builder)
    }

    pub fn takes_document(&self) -> bool {
        // A block that a call frees, with no object to come of it, is only resized or released.
        let only_frees = |call: &Call| {
            call.document().is_some_and(|arg| arg.given_away == Some(Handover::Always))
                && call.objects().is_empty()
                && call.made_objects().is_empty()
        };
        self.carriers.iter().any(|carrier| !only_frees(&self.catalogue.calls[*carrier]))
    }

    /// How likely the fuzzer is to get as far as the target, and quickly.
    pub fn fitness(&self) -> f64 {
        let steps: f64 = self.chain.steps.iter().map(|step| self.catalogue.fitness[step.call.0] * 0.98).product();
        let has_mode = |gate: usize| {
            let mut args = self.catalogue.calls[gate].args.iter();
            args.any(|arg| matches!(arg.value, Value::Memory { extent: Extent::Mode(_), .. }))
        };
        // The document is opened for reading, so a call that writes to it is refused.
        let refused =
            words::has(&self.catalogue.calls[self.target].function, words::WRITES) && self.gates().any(has_mode);
        steps * if refused { 0.1 } else { 1.0 } * 0.7_f64.powi(self.carriers.len() as i32 - 1)
    }

    /// Whether another step must accept the document before the target sees it.
    pub fn is_gated(&self) -> bool {
        self.gates().next().is_some()
    }

    fn gates(&self) -> impl Iterator<Item = usize> {
        let parses =
            |carrier: &usize| *carrier != self.target && !self.catalogue.calls[*carrier].made_objects().is_empty();
        self.carriers.iter().copied().filter(parses)
    }

    /// What the chain can run. A call through a pointer leads only to functions that one of its own steps points to.
    pub fn reached(&self) -> Functions {
        self.catalogue.reach.within(self.chain.steps.iter().map(|step| self.call(step)), self.mentions())
    }

    /// The part of that which the target can run.
    pub fn reached_by_target(&self) -> Functions {
        self.catalogue.reach.within([&self.catalogue.calls[self.target]], self.mentions())
    }

    fn mentions(&self) -> Functions {
        let mut all = self.catalogue.set_up.clone();
        self.chain.steps.iter().for_each(|step| all.add(&self.catalogue.mentions[step.call.0]));
        all
    }

    /// The tables that could stand in for one that the chain uses.
    pub fn other_tables(&self) -> Vec<usize> {
        let others = |step: &Step| {
            let tables: Vec<_> = self.catalogue.tables(self.call(step).product.as_ref()?.kind()?).collect();
            tables.contains(&step.call.0).then_some(tables)
        };
        let mut tables = self.chain.steps.iter().find_map(others).unwrap_or_default();
        tables.retain(|table| !self.has(*table));
        tables
    }

    fn call(&self, step: &Step) -> &'a Call {
        &self.catalogue.calls[step.call.0]
    }

    fn has(&self, index: usize) -> bool {
        self.chain.steps.iter().any(|step| step.call.0 == index)
    }

    /// The newest slot, made by one of the first `before` steps, that can be passed as `object`.
    fn slot_for(&self, object: &Object, before: usize, taken: &BTreeMap<String, SlotId>) -> Option<SlotId> {
        let made = self.chain.steps[..before]
            .iter()
            .filter(|step| step.when != When::Instead)
            .flat_map(|step| step.makes.values().copied());
        made.rev().find(|slot| {
            !self.gone.contains(slot)
                && !taken.values().any(|other| other == slot)
                && self.serves(&self.chain.slots[slot.0].product, object)
        })
    }

    fn serves(&self, product: &Product, object: &Object) -> bool {
        product.kind().is_some_and(|kind| self.catalogue.fits(kind, &object.kind))
            && !(object.writes && product.is_read_only())
            && !(object.fate.consumes() && product.release.is_none())
    }

    /// Appends a call after all that it needs. `given` are slots that it should use where they fit.
    fn require(&mut self, index: usize, given: &BTreeMap<String, SlotId>, depth: usize) -> Option<()> {
        let catalogue = self.catalogue;
        let call = &catalogue.calls[index];
        let ends = |(_, object): &(&Arg, &Object)| {
            !matches!(object.fate, Fate::Used | Fate::Disturbed | Fate::Kept(_) | Fate::Moved(_))
        };
        if depth > MAX_REQUIRED || self.chain.steps.len() >= MAX_REQUIRED || call.objects().iter().any(ends) {
            return None;
        }
        let mut uses = BTreeMap::new();
        // Given NULL for its first parameter, a function has nothing to work on, unless it makes something of a document.
        // Given NULL for a table of functions, it has nothing to work with.
        let makes_own = call.document().is_some() && !call.made_objects().is_empty();
        let central = |arg: &Arg, object: &Object| {
            (!makes_own && call.args[0].name == arg.name) || catalogue.tables(&object.kind).next().is_some()
        };
        for (arg, object) in call.objects().into_iter().filter(|(arg, object)| !object.nullable || central(arg, object))
        {
            let preferred = given.values().find(|slot| self.serves(&self.chain.slots[slot.0].product, object));
            let preferred = preferred.copied().filter(|slot| !uses.values().any(|other| other == slot));
            let mut slot = preferred.or_else(|| self.slot_for(object, self.chain.steps.len(), &uses));
            if slot.is_none() {
                let wants_document = call.document().is_none() || depth == 0;
                let suits = |maker: &usize| {
                    let serves =
                        catalogue.calls[*maker].made_objects().iter().any(|(_, made)| self.serves(made, object));
                    serves && catalogue.level[*maker] < catalogue.level[index] + 2 && *maker != index
                };
                let makers: Vec<_> = catalogue.makers(&object.kind).filter(suits).collect();
                let score = |builder: &Self, maker| builder.maker_score(maker, wants_document);
                self.require_best(makers.into_iter(), score, &BTreeMap::new(), depth);
                slot = self.slot_for(object, self.chain.steps.len(), &uses);
            }
            match slot {
                Some(slot) => drop(uses.insert(arg.name.clone(), slot)),
                None if object.nullable => {}
                None => return None,
            }
        }
        if depth == 0 {
            self.require_companions(call, &mut uses);
        }
        if !self.in_order(call, self.chain.steps.len(), true, false) {
            let earlier =
                catalogue.prerequisites(call).filter(|earlier| catalogue.level[*earlier] < catalogue.level[index]);
            // Headers tend to list functions in the order of their use.
            let score =
                |builder: &Self, earlier| builder.source_score(earlier) * if earlier < index { 2.0 } else { 1.0 };
            self.require_best(earlier, score, &uses, depth)?;
        }
        if !self.in_order(call, self.chain.steps.len(), false, true) {
            return None;
        }
        let consumed = call.objects().into_iter().filter(|(_, object)| object.fate.consumes());
        self.gone.extend(consumed.filter_map(|(arg, _)| uses.get(&arg.name)));
        self.insert(self.chain.steps.len(), index, When::Always, uses);
        Some(())
    }

    /// A library that accepts NULL for an object often just returns an error. So where the object is made from those at hand,
    /// as a place for results is, the call gets one.
    fn require_companions(&mut self, call: &Call, uses: &mut BTreeMap<String, SlotId>) {
        let catalogue = self.catalogue;
        for (arg, object) in
            call.objects().into_iter().filter(|(_, object)| object.nullable && object.writes && !object.fate.consumes())
        {
            let end = self.chain.steps.len();
            let derived = |maker: &usize| {
                let made = catalogue.calls[*maker]
                    .product
                    .as_ref()
                    .is_some_and(|made| made.release.is_some() && self.serves(made, object));
                let others = |given: BTreeMap<String, SlotId>| {
                    !given.is_empty()
                        && given.values().all(|slot| !self.serves(&self.chain.slots[slot.0].product, object))
                };
                made && catalogue.calls[*maker].document().is_none() && self.bind(*maker, end).is_some_and(others)
            };
            let makers: Vec<_> = catalogue.makers(&object.kind).filter(derived).collect();
            self.require_best(makers.into_iter(), |builder, maker| builder.maker_score(maker, false), uses, 1);
            uses.extend(self.slot_for(object, self.chain.steps.len(), uses).map(|slot| (arg.name.clone(), slot)));
        }
    }

    /// Appends the best of these calls that can be made.
    fn require_best(
        &mut self,
        candidates: impl Iterator<Item = usize>,
        score: impl Fn(&Self, usize) -> f64,
        given: &BTreeMap<String, SlotId>,
        depth: usize,
    ) -> Option<()> {
        let mut scored: Vec<_> = candidates.map(|index| (score(self, index), index)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Trying more than a few at each depth would take exponential time.
        *self = scored.into_iter().take(if depth < 2 { 3 } else { 1 }).find_map(|(_, index)| {
            let mut attempt = self.clone();
            attempt.require(index, given, depth + 1).map(|()| attempt)
        })?;
        Some(())
    }

    /// Prefers a producer that is owned, uses the objects at hand, needs no others, and parses a document if one is wanted.
    fn maker_score(&self, index: usize, wants_document: bool) -> f64 {
        let call = &self.catalogue.calls[index];
        let mut score = self.catalogue.fitness[index] * 0.97_f64.powi(call.args.len() as i32);
        for (_, object) in call.objects() {
            let at_hand = self.slot_for(object, self.chain.steps.len(), &BTreeMap::new()).is_some();
            let copies = call.products().iter().any(|(_, product)| product.kind() == Some(&object.kind));
            score *= match (copies, object.nullable, at_hand) {
                (true, ..) => 0.1,
                (.., false) if wants_document && call.document().is_none() && self.wraps_document(object) => 1.5,
                (_, true, _) => 1.0,
                (.., true) => 1.25,
                _ => 0.4,
            };
        }
        if call.made_objects().iter().all(|(_, product)| product.release.is_none()) {
            score *= 0.3;
        }
        if wants_document && call.document().is_some() && self.parses(index) {
            // Only a document with no terminator shows a parser that reads past the end.
            let exact = call
                .document()
                .is_some_and(|arg| matches!(arg.value, Value::Memory { extent: Extent::Exact { .. }, .. }));
            score *= f64::from(call.reach).ln().max(1.0) * if exact { 1.3 } else { 1.0 };
        }
        if !self.catalogue.calls[self.target].after.is_empty()
            && self.catalogue.calls[self.target].after.contains(&call.function)
        {
            score *= 4.0;
        }
        if self.table == Some(index) {
            score *= 100.0;
        }
        score * self.affinity(index)
    }

    /// Whether such an object does no more than hold bytes that it was made from, for another call to read.
    fn wraps_document(&self, object: &Object) -> bool {
        let (calls, reach) = (&self.catalogue.calls, &self.catalogue.reach);
        self.catalogue.makers(&object.kind).map(|maker| &calls[maker]).any(|maker| {
            takes_bytes(maker)
                && maker.objects().is_empty()
                && 10 * reach.blocks(&reach.direct(maker)) <= calls[self.target].reach
        })
    }

    /// Where one type has several producers, as for reading and for writing, the names tend to say which goes with the target.
    fn affinity(&self, index: usize) -> f64 {
        let name = |index: usize| self.catalogue.calls[index].function.split('(').next().unwrap_or_default();
        1.0 + 0.005 * f64::from(words::likeness(name(self.target), name(index)))
    }

    /// Prefers a call that hands the library a document in memory, and then one that needs little else.
    fn source_score(&self, index: usize) -> f64 {
        let call = &self.catalogue.calls[index];
        let carries = match call.document().map(|arg| &arg.value) {
            Some(Value::Callback(_)) => 4.5,
            Some(Value::Memory { extent: Extent::Exact { .. }, .. }) => 3.0,
            Some(Value::File { .. }) => 2.5,
            Some(_) => 1.1,
            None => 1.0,
        };
        carries
            * self.affinity(index)
            * self.catalogue.fitness[index]
            * 0.97_f64.powi(call.args.len() as i32)
            * 0.8_f64.powi(self.catalogue.level[index] as i32)
    }

    /// Whether a call does enough with its document to be worth giving the real one, rather than being a name or a label.
    fn parses(&self, index: usize) -> bool {
        let (call, reach) = (&self.catalogue.calls[index], &self.catalogue.reach);
        match call.document().map(|arg| &arg.value) {
            None => false,
            Some(Value::Memory { or_null: true, .. }) => {
                4 * reach.blocks(&reach.direct(call)) >= self.catalogue.calls[self.target].reach
            }
            Some(_) => true,
        }
    }

    fn choose_carriers(&mut self) {
        let carries = |index: &usize| {
            if *index == self.target { self.catalogue.calls[*index].document().is_some() } else { self.parses(*index) }
        };
        self.carriers = self.chain.steps.iter().map(|step| step.call.0).filter(carries).collect();
        // Beside a call that takes the document whole, memory of some other size is only room to work in.
        let whole = |index: &usize| is_whole(&self.catalogue.calls[*index]);
        if self.carriers.iter().any(whole) {
            self.carriers.retain(whole);
        }
        // Beside a call that makes something of bytes in memory, a file is only the place that its object works in.
        let calls = &self.catalogue.calls;
        let parses = |index: &usize| takes_bytes(&calls[*index]) && !calls[*index].made_objects().is_empty();
        if self.carriers.iter().any(parses) {
            self.carriers
                .retain(|index| !matches!(calls[*index].document().map(|arg| &arg.value), Some(Value::File { .. })));
        }
    }

    /// The target reads what another call gave its object: finds that call, and makes it as early as it can be.
    fn add_source(&mut self) {
        let catalogue = self.catalogue;
        let Some(first) = catalogue.calls[self.target].objects().first().map(|(_, object)| &object.kind) else {
            return;
        };
        // A call that only stores the document reaches far less than those that read it.
        let (reach, all) = (&catalogue.reach, catalogue.reach.blocks(&self.reached()));
        let stores = |index: &usize| 4 * reach.blocks(&reach.direct(&catalogue.calls[*index])) <= all;
        // With bytes of its own to work on, the target can only be missing a stream.
        let streams = |index: &usize| {
            self.carriers.is_empty()
                || catalogue.calls[*index].document().is_some_and(|arg| !matches!(arg.value, Value::Memory { .. }))
        };
        let sources = catalogue.sources.get(first).into_iter().flatten().copied().filter(streams).filter(stores);
        let placed = sources
            .filter_map(|index| (1..self.chain.steps.len()).find_map(|at| Some((index, at, self.bind(index, at)?))));
        if let Some((index, at, uses)) =
            placed.rev().max_by(|a, b| self.source_score(a.0).total_cmp(&self.source_score(b.0)))
        {
            self.insert(at, index, When::Always, uses);
            self.carriers = BTreeSet::from([index]);
        }
    }

    /// Whether a call placed at `at` would keep the rules of order: `after`, `not_after`, or both.
    fn in_order(&self, call: &Call, at: usize, after: bool, not_after: bool) -> bool {
        let (earlier, later) = self.chain.steps.split_at(at);
        let stands = |(at, step): (usize, &Step)| {
            let function = &self.call(step).function;
            let undone = earlier[at + 1..].iter().any(|next| self.call(next).undoes.contains(function));
            step.when == When::Always && call.after.contains(function) && !undone
        };
        let follows = call.after.is_empty() || earlier.iter().enumerate().any(stands);
        // A chain's objects are made from one another, so a call on unrelated ones is left to the sequence driver.
        let forbidden = call.unrelated
            || earlier.iter().any(|step| call.not_after.contains(&self.call(step).function))
            || later.iter().any(|step| self.call(step).after.iter().any(|needed| call.undoes.contains(needed)))
            || later.iter().any(|step| self.call(step).not_after.contains(&call.function));
        (follows || !after) && !(forbidden && not_after)
    }

    /// The slots for a call placed at `at`, if it needs no others and leaves them as they are.
    fn bind(&self, index: usize, at: usize) -> Option<BTreeMap<String, SlotId>> {
        let call = &self.catalogue.calls[index];
        // Only a sequence driver knows which object holds which.
        if self.has(index) || call.acyclic || changes_ownership(call) || !self.in_order(call, at, true, true) {
            return None;
        }
        let borrowed = |step: &Step| step.makes.values().any(|slot| self.chain.slots[slot.0].product.release.is_none());
        let mut uses = BTreeMap::new();
        for (arg, object) in call.objects() {
            if object.fate == Fate::Disturbed && self.chain.steps[..at].iter().any(borrowed) {
                return None;
            }
            match self.slot_for(object, at, &uses) {
                Some(slot) => drop(uses.insert(arg.name.clone(), slot)),
                None if object.nullable => {}
                None => return None,
            }
        }
        Some(uses)
    }

    fn insert(&mut self, at: usize, index: usize, when: When, uses: BTreeMap<String, SlotId>) {
        let mut makes = BTreeMap::new();
        for (name, product) in self.catalogue.calls[index].made_objects() {
            makes.insert(name.to_owned(), SlotId(self.chain.slots.len()));
            let context = product.context().and_then(|arg| uses.get(arg).copied());
            self.chain.slots.push(Slot { name: String::new(), product: product.clone(), context });
        }
        self.chain.steps.insert(at, Step { call: CallId(index), when, uses, makes });
    }

    fn position(&self, index: usize) -> usize {
        self.chain.steps.iter().rposition(|step| step.call.0 == index).unwrap_or(0)
    }

    /// The chain, with its calls added to `calls`. With `chunks`, a target that can be fed piece by piece may be.
    pub fn finish(mut self, calls: &mut Vec<Call>, chunks: bool) -> Chain {
        let target = self.position(self.target);
        let chunked = chunks && self.accepts_chunks(&self.chain.steps[target]);
        if chunked {
            self.chain.steps.insert(target, Step { when: When::EachChunk, ..self.chain.steps[target].clone() });
        }
        for step in &mut self.chain.steps {
            let (mut call, carries) = (self.catalogue.calls[step.call.0].clone(), self.carriers.contains(&step.call.0));
            each_arg(&mut call.args, &mut |arg| match (arg.content(), &mut arg.value) {
                (Some(Content::Document), Value::Memory { or_null, .. }) if carries => *or_null = false,
                (Some(Content::Document), _) if !carries => set_content(arg, Content::Argument),
                _ => {}
            });
            if step.when == When::EachChunk {
                call.label += "[chunk]";
            }
            let existing = calls.iter().position(|other| other.label == call.label);
            step.call = CallId(existing.unwrap_or(calls.len()));
            calls.extend(existing.is_none().then_some(call));
        }
        self.chain.slots.iter_mut().for_each(|slot| slot.name = slot_name(&self.catalogue.calls, &slot.product));
        self.chain.order_cleanup(calls);
        self.chain
    }

    /// Whether the step adds bytes to an object's state, rather than making something of them.
    fn accepts_chunks(&self, step: &Step) -> bool {
        let call = self.call(step);
        let bytes = takes_bytes(call) || matches!(call.document().map(|arg| &arg.value), Some(Value::Commit { .. }));
        let stateful =
            call.objects().first().is_some_and(|(arg, object)| object.writes && step.uses.contains_key(&arg.name));
        // A call that is also given a name for its bytes, or answers with data, starts afresh each time.
        let is_piece = call.args.iter().filter(|arg| arg.carries_data()).count() <= 1 && call.product.is_none();
        bytes
            && stateful
            && is_piece
            && step.makes.is_empty()
            && call.inspection.is_none()
            && call.undoes.is_empty()
            && !changes_ownership(call)
            && !call.not_after.contains(&call.function)
            && self.carriers.len() == 1
    }
}

/// Whether the call's document is bytes in memory, with a length.
fn takes_bytes(call: &Call) -> bool {
    matches!(
        call.document().map(|arg| &arg.value),
        Some(Value::Memory { extent: Extent::Exact { element: 1, .. }, .. })
    )
}

/// Whether the call takes a document as it is, rather than to fill an array of structs or memory of some other size.
pub fn is_whole(call: &Call) -> bool {
    let filler = |arg: &Arg| match &arg.value {
        Value::Memory { extent: Extent::Exact { element, .. }, .. } => *element > 8,
        other => matches!(other, Value::Memory { extent: Extent::Product(_) | Extent::Ample | Extent::Rows, .. }),
    };
    call.document().is_some_and(|arg| !filler(arg))
}
