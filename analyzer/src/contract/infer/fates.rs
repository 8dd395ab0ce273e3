//! What becomes of each argument: kept, moved, destroyed, retained or disturbed.

use super::documented::{clue, lifetime};
use super::ownership::{Destructor, Owners, escapes, kind_of};
use super::subject::*;
use super::words::phrases::{STAYS_OPEN, TAKES};
use super::{role_of, words};
use crate::api::{Form, Shape, Standard};
use crate::contract::{Clue, Fact, Fate, FunctionContract, Holder, Product, Role, Source};
use crate::effects::{ANY, Path, Root, Store, Use, Uses};

/// Weighs what the documentation says of an argument's lifetime against the fate that was `seen`.
pub fn with_lifetime(
    seen: Option<Fact<Fate>>,
    subject: &Subject,
    position: usize,
    contract: &FunctionContract,
) -> Option<Fact<Fate>> {
    let slot = &subject.slots[position];
    let role = role_of(contract, slot)?;
    let is_data = matches!(role, Role::Buffer(_) | Role::String);
    let must_last = lifetime(subject, slot, true);
    match seen {
        Some(mut fact @ Fact { value: Fate::Kept(_), .. }) => match must_last {
            Some(said) => {
                fact.weigh(clue(fact.value.clone(), &said));
                Some(fact)
            }
            // If a copy that is said to stand alone points into its source, that is the library's fault.
            None if fact.value == Fate::Kept(Holder::Result)
                && words::promises_independence(&subject.declaration.doc) =>
            {
                None
            }
            None => Some(fact).filter(|_| !is_data || lifetime(subject, slot, false).is_none()),
        },
        None if must_last.is_some()
            && (is_data || matches!(role, Role::Object(_) | Role::Struct | Role::Output(_))) =>
        {
            let made = matches!(contract.returns, Some(Fact { value: Product::Object { .. }, .. }));
            let first =
                subject.slots.first().filter(|first| position > 0 && kind_of(role_of(contract, first)).is_some());
            let holder = made.then_some(Holder::Result).or(first.map(|first| Holder::Param(first.name().to_owned())))?;
            Some(clue(Fate::Kept(holder), &must_last?).into())
        }
        other => other,
    }
}

/// The clue of a sentence that holds one of the phrases.
fn quoted(fate: &Fate, subject: &Subject, phrases: &str) -> Option<Clue<Fate>> {
    Some(Clue::because(fate.clone(), Source::Documentation, subject.prose.quote(phrases)?))
}

/// The fate of an object that is given to its destructor.
fn destroyed(subject: &Subject, slot: &Slot, declared: Source) -> Option<Fact<Fate>> {
    let frees = |uses: &Uses| uses.has(Use::FREED | Use::CLOSED);
    let seen = frees(&slot.now)
        || slot.now.table.is_some()
        || subject.summary.parts(slot.path.root).any(|(_, uses)| frees(uses));
    let source = match subject.declaration.form {
        Form::Destructor { .. } => declared,
        _ if seen => Source::Code,
        _ => Source::Name,
    };
    let stated = subject
        .prose
        .sentences
        .first()
        .filter(|first| first.has(words::phrases::RELEASES) && !first.has(words::phrases::DENIALS));
    let stated = stated.map(|first| Clue::because(Fate::Destroyed, Source::Documentation, &first.text));
    Fact::resolve(stated.into_iter().chain([Clue::new(Fate::Destroyed, source)]))
}

impl Owners<'_, '_> {
    pub fn fate(
        &self,
        index: usize,
        position: usize,
        contract: &FunctionContract,
        result: Option<&str>,
        detached: bool,
    ) -> Option<Fact<Fate>> {
        let subject = &self.inference.subjects[index];
        let slot = &subject.slots[position];
        let role = role_of(contract, slot)?;
        let code = |fate| Some(Fact::new(fate, Source::Code));
        let kind = kind_of(Some(role));
        if kind
            .is_some_and(|kind| self.of_kind(kind).any(|found| (found.function, found.position) == (index, position)))
        {
            return destroyed(subject, slot, self.inference.declared);
        }
        if matches!(
            role,
            Role::Number(_)
                | Role::Length
                | Role::Fixed(_)
                | Role::Callback(_)
                | Role::UserData
                | Role::Out(_)
                | Role::Offset(_)
        ) {
            return None;
        }
        if *role == Role::Struct && target(slot.ty()).is_none() {
            return None;
        }
        // A new object that takes a reference for itself gives the caller none.
        if kind.is_some_and(|kind| result.is_none_or(|made| made == kind) && self.retains(subject, slot, kind)) {
            return code(Fate::Retained);
        }
        if let Role::Stream(_) | Role::Descriptor(_) = role {
            return self.file_fate(subject, slot, contract, result);
        }
        let borrowed_result =
            matches!(&contract.returns, Some(Fact { value: Product::Object { destructor: None, .. }, .. }));
        let lends_result = borrowed_result && position == 0 && kind.is_some();
        let holders =
            escapes(subject, slot).filter_map(|store| Some((self.holder(subject, contract, store, result)?, store)));
        let mut holders: Vec<_> = holders
            .filter(|((holder, _), store)| {
                !self.is_back_pointer(subject, position, store) && (*holder != Holder::Result || !lends_result)
            })
            .collect();
        let constant = target(slot.ty()).is_some_and(|to| to.is_const);
        let counted = subject.summary.members(slot.path.root).any(|(offset, uses)| {
            uses.has(Use::INCREMENTED) && kind.is_some_and(|kind| self.counts_references(kind, offset))
        });
        let owned = |holder_kind: &Option<(String, Path)>, store: &Store| {
            let by_destructor = holder_kind.as_ref().is_some_and(|(kind, place)| self.frees(kind, *place));
            let unseen = (store.place.depth > 1 && kind.is_some())
                || holder_kind.as_ref().is_none_or(|(kind, _)| self.of_kind(kind).next().is_none());
            let by_destructor = by_destructor
                && (slot.now.fields.is_empty()
                    || slot.ever.has(Use::FREED)
                    || store.place.last == ANY
                    || store.place.last == 0);
            let abandoned =
                matches!(store.place.root, Root::Global(_)) && !self.through_global(store.place, Use::FREED);
            let mutual = subject
                .summary
                .stores
                .iter()
                .any(|other| other.value == Path::RESULT && other.place.root == slot.path.root);
            if abandoned || (mutual && store.place.root == Root::Result) || matches!(role, Role::Initialized { .. }) {
                return false;
            }
            let by_member = unseen && slot.ever.has(Use::FREED) && (store.place.depth < 3 || kind.is_some());
            store.exact && !constant && !counted && (by_destructor || by_member)
        };
        holders
            .sort_by_key(|((holder, kind), store)| (!owned(kind, store), *holder == Holder::Global, store.place.depth));
        // A struct that is copied into the holder, parts and all, and cleaned up from there.
        let swallowed = |store: &Store| {
            !store.exact
                && store.place.last == ANY
                && position > 0
                && !constant
                && subject.frees_parts(slot)
                && matches!(role, Role::Object(_))
                && self.inference.kinds.is_callers(slot.ty())
        };
        let unique = matches!(slot.ty().shape, Shape::Standard(Standard::UniquePtr(_)));
        if let Some(((holder, holder_kind), store)) = holders.first() {
            let (taken, kept) = (Fate::Moved(holder.clone()), Fate::Kept(holder.clone()));
            let documented = quoted(&taken, subject, TAKES).filter(|_| kind.is_some() && !constant && position > 0);
            let declared = unique.then(|| Clue::new(taken.clone(), self.inference.declared));
            let moved = owned(holder_kind, store)
                || ((subject.gives_up(position, slot.path) || swallowed(store)) && kind.is_some());
            // Being pointed to by a later argument matters less than losing parts to it.
            if moved
                || unique
                || position > 0
                || !subject.frees_parts(slot)
                || kind.is_none()
                || *holder == Holder::Result
            {
                let seen = Clue::new(if moved { taken } else { kept }, Source::Code);
                return Fact::resolve([declared, documented, Some(seen)].into_iter().flatten());
            }
        }
        if unique || (slot.now.has(Use::ALONE_FREED) && !constant && is_pointer(slot.ty()) && kind.is_none()) {
            return code(Fate::Destroyed);
        }
        if let Some(fate) = self.unseen_fate(subject, position, contract) {
            return Some(fate);
        }
        let shares = subject.summary.stores.iter().find(|store| {
            store.value.root == slot.path.root
                && store.value.depth > 0
                && store.pointer
                && store.place.root == subject.result
        });
        let owned_result =
            matches!(&contract.returns, Some(Fact { value: Product::Object { destructor: Some(_), .. }, .. }));
        if kind.is_some() && shares.is_some() && owned_result && !detached {
            return code(Fate::Kept(Holder::Result));
        }
        // Parts that go back to a pool of the library's own are not seen to be freed.
        let unseen = position == 0 && (!subject.has_body || subject.is_named(words::EMPTIES));
        let seen = subject.frees_parts(slot) || detached;
        (matches!(role, Role::Object(_)) && !constant && (seen || unseen))
            .then(|| Fact::new(Fate::Disturbed, if seen { Source::Code } else { Source::Name }))
    }

    /// What the header says where the code shows no store: views that a constructor may keep, and documented moves.
    fn unseen_fate(&self, subject: &Subject, position: usize, contract: &FunctionContract) -> Option<Fact<Fate>> {
        let slot = &subject.slots[position];
        let first = subject.slots.first().filter(|first| position > 0 && kind_of(role_of(contract, first)).is_some());
        let holder = first.map_or(Holder::Result, |first| Holder::Param(first.name().to_owned()));
        let is_object = matches!(role_of(contract, slot), Some(Role::Object(_)))
            && target(slot.ty()).is_some_and(|to| !to.is_const);
        if is_object
            && first.is_some()
            && is_pointer(slot.ty())
            && let Some(clue) = quoted(&Fate::Moved(holder), subject, TAKES)
        {
            return Some(clue.into());
        }
        let constructs = matches!(subject.declaration.form, Form::Constructor { .. });
        let lends =
            target(slot.ty()).is_some() || matches!(role_of(contract, slot), Some(Role::Buffer(_) | Role::Standard));
        (constructs && lends).then(|| Fact::new(Fate::Kept(Holder::Result), Source::Guess))
    }

    /// A stream or descriptor that is stored must stay open, and is the holder's to close if anything closes it.
    fn file_fate(
        &self,
        subject: &Subject,
        slot: &Slot,
        contract: &FunctionContract,
        result: Option<&str>,
    ) -> Option<Fact<Fate>> {
        let mut stores = subject.summary.stores.iter().filter(|store| store.value == slot.path);
        let held = stores.find_map(|store| self.holder(subject, contract, store, result));
        let unplaced = result.filter(|_| !slot.now.fields.is_empty() && slot.ever.has(Use::CLOSED));
        let Some((holder, kind)) = held
            .map(|(holder, at)| (holder, at.map(|at| at.0)))
            .or(unplaced.map(|kind| (Holder::Result, Some(kind.to_owned()))))
        else {
            return slot.now.has(Use::CLOSED).then(|| Fact::new(Fate::Destroyed, Source::Code));
        };
        let closes = |destructor: &Destructor| {
            let mut parts = self.inference.subjects[destructor.function].summary.parts(destructor.object.root);
            parts.any(|(_, uses)| uses.has(Use::CLOSED))
        };
        let closed = kind.as_deref().map_or(slot.ever.has(Use::CLOSED), |kind| self.of_kind(kind).any(closes));
        // A holder that can also open a file by name may close only the files that it opened.
        let opens = self.inference.subjects.iter().any(|other| {
            let mut records = other.slots.iter().map(Slot::ty).chain([&other.declaration.returns]).map(record_name);
            other.slots.iter().any(|slot| slot.now.has(Use::PATH))
                && records.any(|record| record.is_some() && record == kind.as_deref())
        });
        let flagged = opens && !words::says(&subject.doc, words::phrases::CLOSES);
        let stays_open = quoted(&Fate::Kept(holder.clone()), subject, STAYS_OPEN);
        let fate = if closed && !flagged { Fate::Moved(holder) } else { Fate::Kept(holder) };
        let seen = Clue::new(fate, if closed && flagged { Source::Guess } else { Source::Code });
        Fact::resolve(stays_open.into_iter().chain([seen]))
    }

    /// Who holds a stored value, with the holder's kind and the place within it.
    fn holder(
        &self,
        subject: &Subject,
        contract: &FunctionContract,
        store: &Store,
        result: Option<&str>,
    ) -> Option<(Holder, Option<(String, Path)>)> {
        let place = store.place;
        if place.root == subject.result {
            return Some((Holder::Result, result.map(|kind| (kind.to_owned(), place))));
        }
        let Some(position) = subject.position(place.root) else {
            // A static object that stands in for allocated ones, such as a shared empty node, holds nothing.
            let is_object =
                self.inference.kinds.of_type(subject.slots[subject.position(store.value.root)?].ty()).is_some();
            let is_static = matches!(place.root, Root::Global(global) if self.inference.effects.is_initialized(global));
            let stand_in = is_object && is_static && place.depth > 1;
            let used = !store.pointer
                || !stand_in
                    && self.through_global(
                        place,
                        Use::ACCESS | Use::FREED | Use::JUMP_BUFFER | Use::INPUT | Use::OUTPUT | Use::HANDED_BACK,
                    );
            return (matches!(place.root, Root::Global(_)) && used).then_some((Holder::Global, None));
        };
        let slot = &subject.slots[position];
        match role_of(contract, slot)? {
            Role::Out(Some(Product::Object { kind, .. })) if place.depth > 1 => {
                let inside = Path::RESULT.at(place.last);
                Some((
                    Holder::Result,
                    Some((kind.clone(), if place.depth == 2 { inside } else { Path::RESULT.at(ANY).at(place.last) })),
                ))
            }
            role => {
                kind_of(Some(role)).map(|kind| (Holder::Param(slot.name().to_owned()), Some((kind.to_owned(), place))))
            }
        }
    }

    /// Whether a store only lets a later argument point back at the earlier one that now holds it.
    fn is_back_pointer(&self, subject: &Subject, position: usize, store: &Store) -> bool {
        let Some(holder) = subject.position(store.place.root).filter(|&holder| holder > position) else { return false };
        escapes(subject, &subject.slots[holder]).any(|other| other.place.root == store.value.root)
    }

    fn retains(&self, subject: &Subject, slot: &Slot, kind: &str) -> bool {
        let mut changed = subject.summary.members(slot.path.root).filter(|(_, uses)| uses.has(Use::CHANGED));
        let only_counts = changed.next().is_some_and(|(offset, uses)| {
            uses.has(Use::INCREMENTED) && !uses.has(Use::DECREMENTED) && self.counts_references(kind, offset)
        });
        // A destructor that ignores the count would free the object once for each reference.
        let ignores_count = |destructor: &Destructor| {
            let mut parts = self.inference.subjects[destructor.function].summary.parts(destructor.object.root);
            !parts.any(|(_, uses)| uses.has(Use::DECREMENTED)) && !self.uncounted.contains(&destructor.function)
        };
        only_counts && changed.next().is_none() && subject.slots.len() == 1 && !self.of_kind(kind).any(ignores_count)
    }
}
