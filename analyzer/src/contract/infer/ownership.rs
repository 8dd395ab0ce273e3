//! Who owns what after a call: the fate of each argument, and what the results are.

use super::params::ALLOCATION;
use super::subject::*;
use super::{Inference, role_of, words};
use crate::api::{Form, Shape, Standard, Type};
use crate::contract::{Fact, Fate, FunctionContract, Holder, Op, Product, Role, Source};
use crate::effects::{ANY, Operand, Path, Root, Store, Trait, Use};
use std::collections::BTreeMap;

/// A function that ends an object's life, and the path by which it reaches the object.
#[derive(Clone, Copy)]
struct Destructor {
    function: usize,
    position: usize,
    object: Path,
}

/// The destructors of every kind.
pub struct Owners<'a, 'b> {
    inference: &'b Inference<'a>,
    destructors: BTreeMap<String, Vec<Destructor>>,
    /// What any function does with the pointer that it finds in each global, and with what that leads to.
    globals: BTreeMap<(Root, i32), Use>,
}

/// What a function hands back in one place.
struct Handed<'a> {
    ty: &'a Type,
    kind: Option<String>,
    /// Where the function's summary describes it.
    path: Path,
    fresh: bool,
    /// What else it may be.
    others: Vec<Path>,
}

const TAKES: &str =
    "takes ownership|take ownership|takes over|ownership is transferred|ownership passes|owns it from|then belongs to";
const GIVES: &str = "caller must free|caller frees|caller owns|caller is responsible|must be freed|to the caller|must be released|freed by the caller";
const LENDS: &str = "still owned|must not be freed|do not free|not be freed|don't free|borrowed";

fn kind_of(role: Option<&Role>) -> Option<&str> {
    match role? {
        Role::Object(kind) | Role::Initialized { kind, .. } => Some(kind),
        _ => None,
    }
}

/// The places outside itself where a parameter is left.
fn escapes<'s>(subject: &'s Subject, slot: &'s Slot) -> impl Iterator<Item = &'s Store> {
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
                let named = subject.is_named("*free *destroy *delete release unref dispose") && simple;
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
        Self { inference, destructors, globals }
    }

    /// Whether anything does one of `flags` through the global that `place` is in.
    fn through_global(&self, place: Path, flags: Use) -> bool {
        let members = self.globals.range((place.root, i32::MIN)..=(place.root, i32::MAX));
        members
            .into_iter()
            .any(|(&(_, first), done)| done.has(flags) && (first == place.first || first == ANY || place.first == ANY))
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Destructor> {
        let general = self.inference.kinds.passes_as.get(kind).into_iter().flat_map(|others| &others.value);
        let own = self.destructors.get(kind).into_iter().flatten();
        own.chain(general.flat_map(|kind| self.destructors.get(kind).into_iter().flatten()))
    }

    /// Whether destroying an object of `kind` frees what is at `place` in it.
    fn frees(&self, kind: &str, place: Path) -> bool {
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
                param.role = Some(Fact::new(Role::Out(Some(product.value)), product.source));
            }
        }
        for (position, slot) in subject.slots.iter().enumerate() {
            let fate = self.fate(index, position, contract, result_kind.as_deref(), detached);
            if fate.as_ref().is_some_and(|fate| fate.value == Fate::Retained) {
                contract.returns = None;
            }
            contract.params.entry(slot.name().to_owned()).or_default().fate = fate;
        }
    }

    fn fate(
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
            return code(Fate::Destroyed);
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
        if kind.is_some_and(|kind| self.retains(subject, slot, kind)) {
            return code(Fate::Retained);
        }
        if let Role::Stream(_) | Role::Descriptor(_) = role {
            return self.file_fate(subject, slot, contract, result);
        }
        let borrowed_result =
            matches!(&contract.returns, Some(Fact { value: Product::Object { destructor: None, .. }, .. }));
        let holders =
            escapes(subject, slot).filter_map(|store| Some((self.holder(subject, contract, store, result)?, store)));
        let mut holders: Vec<_> = holders
            .filter(|((holder, _), store)| {
                !self.is_back_pointer(subject, position, store)
                    && !(*holder == Holder::Result && borrowed_result && position == 0 && kind.is_some())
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
            let documented = kind.is_some() && !constant && position > 0 && words::says(&subject.doc, TAKES);
            let moved = owned(holder_kind, store)
                || documented
                || unique
                || ((subject.gives_up(position, slot.path) || swallowed(store)) && kind.is_some());
            // Being pointed to by a later argument matters less than losing parts to it.
            if moved || position > 0 || !subject.frees_parts(slot) || kind.is_none() || *holder == Holder::Result {
                return code(if moved { Fate::Moved(holder.clone()) } else { Fate::Kept(holder.clone()) });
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
        let loses = !constant && (subject.frees_parts(slot) || detached || (!subject.has_body && position == 0));
        (matches!(role, Role::Object(_)) && loses).then(|| Fact::new(Fate::Disturbed, Source::Code))
    }

    /// What the header says where the code shows no store: views that a constructor may keep, and documented moves.
    fn unseen_fate(&self, subject: &Subject, position: usize, contract: &FunctionContract) -> Option<Fact<Fate>> {
        let slot = &subject.slots[position];
        let first = subject.slots.first().filter(|first| position > 0 && kind_of(role_of(contract, first)).is_some());
        let holder = first.map_or(Holder::Result, |first| Holder::Param(first.name().to_owned()));
        let is_object = matches!(role_of(contract, slot), Some(Role::Object(_)))
            && target(slot.ty()).is_some_and(|to| !to.is_const);
        if is_object && first.is_some() && is_pointer(slot.ty()) && words::says(&subject.doc, TAKES) {
            return Some(Fact::new(Fate::Moved(holder), Source::Header));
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
        let stays_open =
            words::says(&subject.doc, "not close|not be closed|never close|left open|leaves|stays open|remains open");
        let flagged = opens && !words::says(&subject.doc, "close|takes ownership");
        let fate = if closed && !stays_open && !flagged { Fate::Moved(holder) } else { Fate::Kept(holder) };
        Some(Fact::new(fate, Source::Code))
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
            let used = !store.pointer
                || self.through_global(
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

    fn counts_references(&self, kind: &str, offset: i32) -> bool {
        self.of_kind(kind).any(|destructor| {
            let count = self.inference.subjects[destructor.function].summary.of(destructor.object.at(offset));
            count.has(Use::DECREMENTED) && !count.has(Use::INDEX)
        })
    }

    fn retains(&self, subject: &Subject, slot: &Slot, kind: &str) -> bool {
        let mut changed = subject.summary.members(slot.path.root).filter(|(_, uses)| uses.has(Use::CHANGED));
        let only_counts = changed.next().is_some_and(|(offset, uses)| {
            uses.has(Use::INCREMENTED) && !uses.has(Use::DECREMENTED) && self.counts_references(kind, offset)
        });
        only_counts && changed.next().is_none() && subject.slots.len() == 1
    }

    fn returned(&self, index: usize) -> Option<Handed<'a>> {
        let (subject, kinds) = (&self.inference.subjects[index], &self.inference.kinds);
        let ty = &subject.declaration.returns;
        let kind = match &subject.declaration.form {
            Form::Constructor { class } => Some(class.clone()),
            _ => kinds.handles.results.get(&index).cloned().or_else(|| kinds.of_type(ty)),
        };
        let origins = &subject.summary.returns.origins;
        let fresh = origins.iter().any(|origin| origin.path == Path::RESULT) || is_integer(ty);
        let others =
            origins.iter().filter(|origin| origin.path != Path::RESULT && !(fresh && origin.loose) && !is_integer(ty));
        let others = others.map(|origin| origin.path).filter(|path| {
            !path.is_param() || subject.position(path.root).is_some_and(|at| target(subject.slots[at].ty()).is_some())
        });
        (kind.is_some() || is_pointer(ty)).then(|| Handed {
            ty,
            kind,
            path: Path::RESULT,
            fresh,
            others: others.collect(),
        })
    }

    fn left_in(&self, index: usize, position: usize) -> Option<Handed<'a>> {
        let subject = &self.inference.subjects[index];
        let slot = &subject.slots[position];
        let (ty, path) = (target(slot.ty())?, slot.path.at(0));
        let kind = self.inference.kinds.of_param((index, position), ty).filter(|_| is_pointer(ty) || is_integer(ty));
        let fresh = subject.summary.of(path).has(Use::ALLOCATED) || is_integer(ty);
        let stored = subject
            .summary
            .stores
            .iter()
            .filter(|store| store.place == path && store.pointer && (store.exact || !fresh));
        let others =
            stored.map(|store| store.value).filter(|value| !matches!(value.root, Root::Fresh(..) | Root::Result));
        (kind.is_some() || is_pointer(ty)).then(|| Handed { ty, kind, path, fresh, others: others.collect() })
    }

    fn product(
        &self,
        subject: &Subject,
        contract: &FunctionContract,
        handed: &Handed,
        detached: &mut bool,
    ) -> Option<Fact<Product>> {
        if function_type(handed.ty).is_some()
            || target(handed.ty).is_some_and(|to| matches!(to.shape, Shape::Standard(_)))
        {
            return None;
        }
        let by_value = matches!(handed.ty.shape, Shape::Record(_) | Shape::Standard(_))
            || matches!(subject.declaration.form, Form::Constructor { .. });
        if let Some(kind) = handed.kind.clone().filter(|_| by_value) {
            return Some(Fact::new(
                Product::Object { kind, destructor: Some("delete".to_owned()) },
                self.inference.declared,
            ));
        }
        let takes_part = self.detaches(subject, contract, handed);
        *detached |= takes_part;
        let unknown = !handed.fresh && handed.others.is_empty();
        let (owned, source) = match () {
            () if words::says(&subject.doc, LENDS) && !handed.fresh
                || matches!(handed.ty.shape, Shape::Reference { .. }) =>
            {
                (false, Source::Header)
            }
            () if unknown && words::says(&subject.doc, GIVES) => (true, Source::Header),
            () if unknown && subject.has_body && !subject.summary.returns.varies && handed.path == Path::RESULT => {
                (false, Source::Code)
            }
            () if unknown => {
                (handed.kind.is_some() && subject.is_named(words::CREATE) && !subject.is_named("get"), Source::Name)
            }
            () => {
                (takes_part || self.is_new(subject, contract, handed) || self.is_shared(subject, handed), Source::Code)
            }
        };
        let product = match &handed.kind {
            Some(kind) => Product::Object {
                kind: kind.clone(),
                destructor: self.destructor(subject, kind, handed).filter(|_| owned),
            },
            None => self.data(subject, contract, handed, owned)?,
        };
        Some(Fact::new(product, source))
    }

    /// A function that adds to a tree and returns it, or starts a new one if given NULL, is always given NULL. Who owns
    /// the result would otherwise depend on the argument.
    fn without_parent(
        &self,
        subject: &Subject,
        contract: &mut FunctionContract,
        handed: &Handed,
    ) -> Option<Fact<Product>> {
        let kind = handed.kind.as_ref().filter(|_| handed.fresh)?;
        let mut objects = subject.slots.iter().filter(|slot| kind_of(role_of(contract, slot)).is_some());
        let parent =
            objects.next().filter(|parent| objects.next().is_none() && handed.others.contains(&parent.path))?;
        let adds = subject
            .summary
            .stores
            .iter()
            .any(|store| store.value == Path::RESULT && store.place.root == parent.path.root);
        let refused = subject
            .summary
            .assertions
            .iter()
            .any(|check| check.left == Operand::Value(parent.path, 0) && check.op == Op::Ne);
        let destructor =
            self.destructor(subject, kind, handed).filter(|_| adds && !refused && !parent.now.has(Use::ALONE_FREED))?;
        let param = contract.params.get_mut(parent.name()).filter(|param| param.nullable.is_some())?;
        (param.role, param.nullable) = (Some(Fact::new(Role::Fixed("0".to_owned()), Source::Code)), None);
        Some(Fact::new(Product::Object { kind: kind.clone(), destructor: Some(destructor) }, Source::Code))
    }

    fn is_new(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed) -> bool {
        let summary = &subject.summary;
        let emptied = |place: Path| summary.of(place).has(Use::LEFT_EMPTY) && handed.others.contains(&place);
        let kept =
            summary.stores.iter().filter(|store| store.value == handed.path && !emptied(store.place)).any(|store| {
                let holder = subject.position(store.place.root).and_then(|at| role_of(contract, &subject.slots[at]));
                let owning = kind_of(holder).is_some_and(|kind| {
                    let same = handed.kind.as_deref() == Some(kind);
                    self.of_kind(kind).next().is_none()
                        || store.place.depth == 2
                        || (store.place.depth > 2 && !same)
                        || self.frees(kind, store.place) && store.place.depth == 1
                });
                (owning || self.is_global_owner(handed, store.place)) && !self.unlinks(subject, contract, handed, store)
            });
        let lends = |path: &Path| match path.root {
            Root::Arg(_)
                if path.depth == 0
                    && summary
                        .stores
                        .iter()
                        .any(|store| store.value == *path && store.place.root != path.root && store.place.is_arg()) =>
            {
                true
            }
            // A resized block comes back as itself or as a new one.
            Root::Arg(_) => {
                !summary.of(*path).has(Use::FREED) && !emptied(*path) && (path.depth < 2 || handed.kind.is_none())
            }
            _ => path.depth == 0 && handed.kind.is_none(),
        };
        handed.fresh && !kept && !handed.others.iter().any(lends)
    }

    /// Whether a global owns a new object that is put in it. One that the object's destructor edits only lists objects.
    fn is_global_owner(&self, handed: &Handed, place: Path) -> bool {
        let cached = handed.others.iter().any(|other| other.root == place.root);
        matches!(place.root, Root::Global(_))
            && (cached || self.through_global(place, Use::FREED))
            && !handed.kind.iter().flat_map(|kind| self.of_kind(kind)).any(|destructor| {
                self.inference.subjects[destructor.function]
                    .summary
                    .parts(place.root)
                    .any(|(_, uses)| uses.has(Use::CHANGED))
            })
    }

    /// Whether a new object may also stand alone, so that its destructor must take it out of any parent.
    fn unlinks(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed, store: &Store) -> bool {
        let Some(parent) = subject.position(store.place.root).map(|at| &subject.slots[at]) else { return false };
        let refused = subject.summary.assertions.iter().any(|check| check.left == Operand::Value(parent.path, 0));
        let optional = contract.params.get(parent.name()).is_some_and(|param| param.nullable.is_some()) && !refused;
        let links =
            subject.summary.stores.iter().filter(|link| link.value == parent.path && link.place.root == Root::Result);
        optional
            && links.into_iter().any(|link| {
                handed.kind.iter().flat_map(|kind| self.of_kind(kind)).any(|destructor| {
                    let summary = &self.inference.subjects[destructor.function].summary;
                    summary.of(destructor.object.at(link.place.first).at(store.place.first)).has(Use::CHANGED)
                })
            })
    }

    /// Whether the result is a part of an argument to which the caller is given a reference of its own.
    fn is_shared(&self, subject: &Subject, handed: &Handed) -> bool {
        let Some(kind) = &handed.kind else { return false };
        handed.others.iter().any(|path| {
            let parts = subject.summary.parts(path.root);
            parts.into_iter().any(|(part, uses)| {
                part == path.at(part.last) && uses.has(Use::INCREMENTED) && self.counts_references(kind, part.last)
            })
        })
    }

    /// Whether the result is taken out of an argument that would otherwise have freed it.
    fn detaches(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed) -> bool {
        let summary = &subject.summary;
        if !summary.traits.has(Trait::CHANGES)
            || target(handed.ty).is_none_or(|to| to.is_const)
            || words::says(&subject.doc, LENDS)
        {
            return false;
        }
        let says_so = subject.is_named("detach* take steal pop remove* unlink extract release shift dequeue")
            || words::says(&subject.doc, GIVES);
        if handed.others.iter().any(|path| path.is_param()) && !says_so {
            return false;
        }
        handed.others.iter().filter(|path| path.depth > 0).any(|&path| {
            let holder = subject.position(path.root).and_then(|at| kind_of(role_of(contract, &subject.slots[at])));
            let place = summary.of(path);
            let shrinks =
                summary.members(path.root).any(|(_, uses)| uses.has(Use::DECREMENTED) && !uses.has(Use::INCREMENTED));
            let replaced = place.has(Use::CHANGED) && !place.has(Use::ALLOCATED) && !handed.fresh;
            let taken = place.has(Use::LEFT_EMPTY) && (handed.kind.is_some() || !place.has(Use::FREED));
            let owning = holder.is_some_and(|kind| self.frees(kind, path));
            let reorders = summary.stores.iter().any(|store| store.value == path && store.place.root == path.root);
            (owning || says_so || taken)
                && (taken
                    || (replaced && !reorders && !place.has(Use::INCREMENTED))
                    || (shrinks && path.last == ANY && !place.has(Use::FREED)))
        })
    }

    fn destructor(&self, subject: &Subject, kind: &str, handed: &Handed) -> Option<String> {
        let allocated: Vec<_> = subject
            .summary
            .parts(handed.path.root)
            .filter(|(path, uses)| *path == handed.path.at(path.last) && uses.has(Use::ALLOCATED))
            .map(|(path, _)| path.last)
            .collect();
        let merit = |destructor: &&Destructor| {
            let other = &self.inference.subjects[destructor.function];
            let whole = other.summary.of(destructor.object).has(Use::FREED) || is_integer(handed.ty) || !other.has_body;
            let covered = allocated
                .iter()
                .filter(|&&offset| other.summary.of(destructor.object.at(offset)).has(Use::FREED))
                .count();
            let documented = words::identifiers(&subject.declaration.doc).any(|word| word == other.declaration.name);
            let plain = target(&other.declaration.returns).is_none();
            let needless =
                other.slots.iter().filter(|slot| !subject.slots.iter().any(|own| own.ty() == slot.ty())).count();
            let exact = self
                .destructors
                .get(kind)
                .is_some_and(|own| own.iter().any(|found| found.function == destructor.function));
            (
                (
                    whole,
                    plain,
                    exact,
                    documented,
                    covered > 0 || allocated.is_empty(),
                    other.is_named(words::DESTROY),
                    destructor.position == 0 || other.slots.len() == 2,
                ),
                (
                    words::likeness(subject.id(), other.id()),
                    covered,
                    std::cmp::Reverse(needless),
                    std::cmp::Reverse(other.id().len()),
                ),
            )
        };
        let best = self
            .of_kind(kind)
            .filter(|found| {
                !matches!(self.inference.subjects[found.function].declaration.form, Form::Destructor { .. })
            })
            .max_by_key(merit);
        let record = self.inference.api.records.get(kind);
        match best.filter(|best| merit(best).0.1) {
            Some(best) => Some(self.inference.subjects[best.function].id().to_owned()),
            None if record
                .is_some_and(|record| !record.is_aggregate && record.size.is_some() && record.destructible) =>
            {
                Some("delete".to_owned())
            }
            None if words::says(&subject.doc, "free()|free(3)") => Some("free".to_owned()),
            None => {
                self.deallocator(subject, handed).filter(|found| {
                    handed.fresh
                        && (allocated.is_empty()
                            || self.inference.subjects.iter().any(|other| {
                                other.id() == found && other.slots.iter().any(|slot| other.frees_parts(slot))
                            }))
                })
            }
        }
    }

    fn data(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed, owned: bool) -> Option<Product> {
        let element = target(handed.ty)?;
        let is_length = |slot: &&Slot| {
            let counts =
                target(slot.ty()).is_some_and(|to| is_size(to) || (is_integer(to) && slot.is_named(words::LENGTH)));
            counts && role_of(contract, slot) == Some(&Role::Out(None))
        };
        // Beside text, a length may be that of what was consumed, unless its name ties it to the text.
        let is_own = |slot: &Slot| {
            let name = subject.position(handed.path.root).map_or("out", |at| subject.slots[at].name());
            !is_text(element)
                || slot.name().starts_with(name)
                || words::split(slot.name()).iter().all(|word| words::is(word, "len length size n out outlen p"))
        };
        let beside = |slot: &&Slot| {
            subject
                .position(handed.path.root)
                .is_none_or(|at| subject.position(slot.path.root).is_some_and(|other| other.abs_diff(at) == 1))
        };
        let mut lengths = subject.slots.iter().filter(is_length).filter(beside);
        let length = lengths.next().filter(|slot| {
            is_byte(element)
                && lengths.next().is_none()
                && (slot.is_named("*len *length *size *bytes n")
                    || target(slot.ty()).is_some_and(is_size) && !slot.is_named("*offset pos consumed used read"))
                && is_own(slot)
        });
        let measured = subject.slots.iter().any(|slot| {
            is_length(&slot)
                || role_of(contract, slot) == Some(&Role::Length) && handed.others.iter().any(|path| path.is_param())
        });
        let counted = handed.path != Path::RESULT && is_size(&subject.declaration.returns);
        let terminated = is_text(element)
            && !measured
            && !counted
            && !subject.is_named("*alloc *buffer buf")
            && (handed.path == Path::RESULT || handed.fresh);
        let destructor = self
            .deallocator(subject, handed)
            .filter(|_| owned && !(element.is_const && !words::says(&subject.doc, GIVES) && !handed.others.is_empty()));
        let length = length.map(|slot| slot.name().to_owned());
        (terminated || length.is_some() || destructor.is_some()).then_some(Product::Data {
            length,
            terminated,
            destructor,
        })
    }

    /// The function that frees plain memory from this library.
    fn deallocator(&self, subject: &Subject, handed: &Handed) -> Option<String> {
        let mentioned = |name: &str| words::identifiers(&subject.declaration.doc).any(|word| word == name);
        let merit = |destructor: &Destructor| {
            let other = &self.inference.subjects[destructor.function];
            let ty = other.slots[destructor.position].ty();
            let same = target(ty).map(|to| &to.shape) == target(handed.ty).map(|to| &to.shape);
            let callable = other.slots.iter().all(|slot| {
                std::ptr::eq(slot.ty(), ty)
                    || subject
                        .slots
                        .iter()
                        .any(|own| record_name(own.ty()).is_some() && record_name(own.ty()) == record_name(slot.ty()))
            });
            let fits = (same || is_void_pointer(ty)) && callable && target(&other.declaration.returns).is_none();
            fits.then(|| {
                (
                    (
                        mentioned(&other.declaration.name),
                        same && !is_void_pointer(ty),
                        (other.slots.len() == 1 && other.frees_parts(&other.slots[0])) == handed.kind.is_some(),
                        words::likeness(subject.id(), other.id()),
                    ),
                    other.id(),
                )
            })
        };
        let best = self.destructors.get(ALLOCATION).into_iter().flatten().filter_map(merit).max();
        let hook =
            self.inference.api.variables.iter().find(|variable| self.inference.effects.is_free_hook(&variable.name));
        let inside = match handed.path {
            Path::RESULT => {
                subject.summary.returns.origins.iter().any(|origin| origin.path == Path::RESULT && origin.offset > 0)
            }
            place => {
                !subject.summary.stores.iter().any(|store| store.place == place && store.exact && !store.value.is_arg())
            }
        };
        match (best, hook) {
            (Some(((true, ..), id)), _) => Some(id.to_owned()),
            (_, Some(hook)) => Some(hook.name.clone()),
            _ if words::says(&subject.doc, " free()| free(3)") => Some("free".to_owned()),
            (Some((_, id)), None) => Some(id.to_owned()),
            (None, None)
                if inside || subject.declaration.symbol.starts_with("_Z") && !words::says(&subject.doc, "free") =>
            {
                None
            }
            (None, None) => Some("free".to_owned()),
        }
    }
}
