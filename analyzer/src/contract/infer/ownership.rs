//! Finds the destructors of each kind of object, and what they free. Fates and products rest on that.

use super::subject::*;
use super::{Inference, role_of, words};
use crate::api::Form;
use crate::contract::{ALLOCATION, Fact, Fate, FunctionContract, Role, Source};
use crate::effects::{ANY, Path, Root, Store, Use};
use std::collections::{BTreeMap, BTreeSet};

/// A function that ends an object's life, and the path by which it reaches the object.
#[derive(Clone, Copy)]
pub struct Destructor {
    pub function: usize,
    pub position: usize,
    pub object: Path,
}

/// The destructors of every kind.
pub struct Owners<'a, 'b> {
    pub inference: &'b Inference<'a>,
    pub destructors: BTreeMap<String, Vec<Destructor>>,
    /// The functions that free an object whatever references to it there are, beside one that counts them.
    pub uncounted: BTreeSet<usize>,
    /// What any function does with the pointer that it finds in each global, and with what that leads to.
    globals: BTreeMap<(Root, i32), Use>,
}

pub fn kind_of(role: Option<&Role>) -> Option<&str> {
    match role? {
        Role::Object(kind) | Role::Initialized { kind, .. } => Some(kind),
        _ => None,
    }
}

/// The places outside itself where a parameter is left.
pub fn escapes<'s>(subject: &'s Subject, slot: &'s Slot) -> impl Iterator<Item = &'s Store> {
    // Only held for the length of the call.
    let passing = |place: Path| {
        place.is_near()
            && subject.summary.of(place).has(Use::LEFT_EMPTY)
            && !subject.summary.of(place).has(Use::EXPOSED)
    };
    subject.summary.stores.iter().filter(move |store| {
        store.value == slot.path && store.pointer && store.place.root != slot.path.root && !passing(store.place)
    })
}

/// Fixes the flags that decide whether `freed` is freed, so that it always is.
fn settle_flags(subject: &Subject, freed: &Slot, contract: &mut FunctionContract) {
    let guard = freed.now.freed_if;
    for slot in subject.slots.iter().filter(|slot| is_number(slot.ty())) {
        let Root::Arg(index @ 0..16) = slot.path.root else { continue };
        let role = contract.params.get_mut(slot.name()).and_then(|param| param.role.as_mut());
        if let Some(role) =
            role.filter(|role| matches!(role.value, Role::Number(_)) && (guard.zero | guard.nonzero) >> index & 1 == 1)
        {
            *role = Fact::new(super::numbers::exactly((guard.nonzero >> index & 1).into()), Source::Code);
        }
    }
}

impl<'a, 'b> Owners<'a, 'b> {
    pub fn new(inference: &'b Inference<'a>, contracts: &[FunctionContract]) -> Self {
        let mut destructors: BTreeMap<String, Vec<Destructor>> = BTreeMap::new();
        for (function, subject) in inference.subjects.iter().enumerate() {
            for (position, slot) in subject.slots.iter().enumerate() {
                let Some(Role::Object(kind)) = role_of(&contracts[function], slot) else { continue };
                let indirect = target(slot.ty()).is_some_and(is_pointer) && kind != ALLOCATION;
                let object = if indirect { slot.path.at(0) } else { slot.path };
                let site = (function, position);
                let listed =
                    inference.kinds.finalizers.contains(&site) || inference.kinds.handles.released.contains(&site);
                let declared = position == 0 && matches!(subject.declaration.form, Form::Destructor { .. });
                let freed = subject.gives_up(position, object) && is_pointer(slot.ty());
                let constant = target(slot.ty()).is_some_and(|to| to.is_const);
                let simple = subject.slots.len() == 1 && subject.returns_nothing();
                let named = subject.is_named(words::FREES) && simple;
                let unseen = named
                    && (!subject.has_body || slot.now.has(Use::HANDED_BACK | Use::ESCAPES))
                    && is_pointer(slot.ty());
                let handed_over =
                    escapes(subject, slot).next().is_some() && !simple && !subject.is_named(words::DESTROY);
                if listed || declared || unseen || (freed && !handed_over && (!constant || simple)) {
                    destructors.entry(kind.clone()).or_default().push(Destructor { function, position, object });
                }
            }
        }
        for found in destructors.values_mut() {
            // Beside a function that is named as a destructor, one that only may free is failing, or seems to.
            let subject = |destructor: &Destructor| &inference.subjects[destructor.function];
            let doubtful = |destructor: &Destructor| {
                let (subject, uses) = (subject(destructor), subject(destructor).summary.of(destructor.object));
                let plain = destructor.position == 0 && !is_pointer(&subject.declaration.returns);
                plain
                    && uses.has(Use::FREED)
                    && !uses.has(Use::ALONE_FREED)
                    && !subject.is_named(words::DESTROY)
                    && !subject.is_named("remove")
            };
            if found.iter().any(|destructor| subject(destructor).is_named(words::DESTROY)) {
                found.retain(|destructor| !doubtful(destructor));
            }
        }
        let mut uncounted = BTreeSet::new();
        for (kind, found) in &destructors {
            let subject = |destructor: &Destructor| &inference.subjects[destructor.function];
            let counts = |destructor: &Destructor| subject(destructor).is_named(words::UNREFERENCES);
            if found.iter().any(|destructor| counts(destructor) && subject(destructor).slots.len() == 1) {
                let raw = |other: &Destructor| !counts(other) && subject(other).is_named(words::FREES_AT_ONCE);
                // Unless it is the only one that a maker's documentation sends callers to.
                let names = |maker: &Subject, other: &Destructor| maker.prose.names(&subject(other).declaration.name);
                let advised = |other: &Destructor| {
                    let makers = inference.subjects.iter();
                    let mut makers = makers.filter(|maker| record_name(&maker.declaration.returns) == Some(kind));
                    makers.any(|maker| names(maker, other) && !found.iter().any(|one| counts(one) && names(maker, one)))
                };
                let alone =
                    found.iter().filter(|other| raw(other) && subject(other).slots.len() == 1 && !advised(other));
                uncounted.extend(alone.map(|other| other.function));
            }
        }
        let mut globals: BTreeMap<_, Use> = BTreeMap::new();
        for subject in &inference.subjects {
            let found = subject.summary.uses.iter().filter(|(path, uses)| path.depth > 1 || uses.has(Use::EXPOSED));
            let returned = subject.summary.returns.origins.iter().map(|origin| (origin.path, Use::READ));
            for (path, flags) in found.map(|(path, uses)| (*path, uses.flags)).chain(returned) {
                if matches!(path.root, Root::Global(_)) && path.depth > 0 {
                    *globals.entry((path.root, path.first)).or_default() |= flags;
                }
            }
        }
        Self { inference, destructors, uncounted, globals }
    }

    /// Whether anything does one of `flags` through the global that `place` is in.
    pub fn through_global(&self, place: Path, flags: Use) -> bool {
        let members = self.globals.range((place.root, i32::MIN)..=(place.root, i32::MAX));
        members
            .into_iter()
            .any(|(&(_, first), done)| done.has(flags) && (first == place.first || first == ANY || place.first == ANY))
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Destructor> {
        let general = self.inference.kinds.passes_as.get(kind).into_iter().flat_map(|others| &others.value);
        let own = self.destructors.get(kind).into_iter().flatten();
        own.chain(general.flat_map(|kind| self.destructors.get(kind).into_iter().flatten()))
    }

    /// Whether destroying an object of `kind` frees what is at `place` in it.
    pub fn frees(&self, kind: &str, place: Path) -> bool {
        self.of_kind(kind).any(|destructor| {
            let summary = &self.inference.subjects[destructor.function].summary;
            let wanted = place.under(destructor.object);
            let alike = |path: Path| {
                path == wanted
                    || (path.depth > 1 && wanted.depth > 1 && path.first == wanted.first && path.last == wanted.last)
            };
            let in_array = |path: Path| {
                let element = |path: Path| path.last == ANY;
                path.depth == wanted.depth
                    && if path.depth == 1 {
                        element(wanted)
                    } else {
                        path.first == wanted.first && (element(path) || element(wanted))
                    }
            };
            summary
                .parts(destructor.object.root)
                .any(|(path, uses)| uses.has(Use::FREED) && (alike(path) || in_array(path)))
        })
    }

    pub fn complete(&self, index: usize, contract: &mut FunctionContract) {
        let subject = &self.inference.subjects[index];
        let returned = self.returned(index);
        let result_kind = returned.as_ref().and_then(|handed| handed.kind.clone());
        let mut detached = false;
        if let Some(handed) = returned {
            contract.returns = self
                .without_parent(subject, contract, &handed)
                .or_else(|| self.product(subject, contract, &handed, &mut detached));
        }
        for (position, slot) in subject.slots.iter().enumerate() {
            let handed = self.left_in(index, position).filter(|_| role_of(contract, slot) == Some(&Role::Out(None)));
            let product = handed.and_then(|handed| self.product(subject, contract, &handed, &mut detached));
            if let (Some(product), Some(param)) = (product, contract.params.get_mut(slot.name())) {
                param.role = Some(product.map(|product| Role::Out(Some(product))));
            }
        }
        for (position, slot) in subject.slots.iter().enumerate() {
            let seen = self.fate(index, position, contract, result_kind.as_deref(), detached);
            let fate = super::fates::with_lifetime(seen, subject, position, contract);
            if fate.as_ref().is_some_and(|fate| fate.value == Fate::Retained) {
                contract.returns = None;
            }
            if fate.as_ref().is_some_and(|fate| fate.value == Fate::Destroyed) {
                settle_flags(subject, slot, contract);
            }
            contract.params.entry(slot.name().to_owned()).or_default().fate = fate;
        }
    }

    pub fn counts_references(&self, kind: &str, offset: i32) -> bool {
        self.of_kind(kind).any(|destructor| {
            let count = self.inference.subjects[destructor.function].summary.of(destructor.object.at(offset));
            count.has(Use::DECREMENTED) && !count.has(Use::INDEX)
        })
    }
}
