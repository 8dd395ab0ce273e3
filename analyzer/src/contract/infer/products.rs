//! What a call hands back, and whether the caller owns it.

use super::documented::{clue, plainly};
use super::ownership::{Owners, kind_of};
use super::subject::*;
use super::words::phrases::{self, GIVES, LENDS};
use super::{role_of, words};
use crate::api::{Attribute, Form, Shape, Type};
use crate::contract::{Clue, Fact, FunctionContract, Op, ParamContract, Product, Role, Source};
use crate::effects::{ANY, Operand, Path, Root, Store, Trait, Use};

fn may_be_null(param: &ParamContract) -> bool {
    param.nullable.as_ref().is_some_and(|fact| fact.value)
}

/// What a function hands back in one place.
pub struct Handed<'a> {
    pub ty: &'a Type,
    pub kind: Option<String>,
    /// Where the function's summary describes it.
    pub path: Path,
    pub fresh: bool,
    /// What else it may be.
    others: Vec<Path>,
}

impl<'a> Owners<'a, '_> {
    pub fn returned(&self, index: usize) -> Option<Handed<'a>> {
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

    pub fn left_in(&self, index: usize, position: usize) -> Option<Handed<'a>> {
        let subject = &self.inference.subjects[index];
        let slot = &subject.slots[position];
        let allocated = |path: &Path| subject.summary.of(*path).has(Use::ALLOCATED);
        let path = [0, ANY].map(|at| slot.path.at(at)).into_iter().find(allocated).unwrap_or(slot.path.at(0));
        let ty = target(slot.ty())?;
        let kind = self.inference.kinds.of_param((index, position), ty).filter(|_| is_pointer(ty) || is_integer(ty));
        let fresh = allocated(&path) || is_integer(ty);
        let stored = subject
            .summary
            .stores
            .iter()
            .filter(|store| store.place == path && store.pointer && (store.exact || !fresh));
        let others =
            stored.map(|store| store.value).filter(|value| !matches!(value.root, Root::Fresh(..) | Root::Result));
        (kind.is_some() || is_pointer(ty)).then(|| Handed { ty, kind, path, fresh, others: others.collect() })
    }

    pub fn product(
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
            let destructor = (!self.returns_view(subject, contract, &kind)).then(|| "delete".to_owned());
            return Some(Fact::new(Product::Object { kind, destructor }, self.inference.declared));
        }
        let takes_part = self.detaches(subject, contract, handed);
        *detached |= takes_part;
        let unknown = !handed.fresh && handed.others.is_empty();
        let seen = match () {
            () if matches!(handed.ty.shape, Shape::Reference { .. }) => Clue::new(false, self.inference.declared),
            // Kept for the thread or the process, in a way that the code does not show.
            () if subject.slots.is_empty() && handed.kind.is_some() && subject.is_named("get") => {
                Clue::new(false, Source::Name)
            }
            () if unknown && subject.has_body && !subject.summary.returns.varies && handed.path == Path::RESULT => {
                Clue::new(false, Source::Code)
            }
            () if unknown => Clue::new(
                handed.kind.is_some() && subject.is_named(words::CREATE) && !subject.is_named("get"),
                Source::Name,
            ),
            () => Clue::new(
                takes_part || self.is_new(subject, contract, handed) || self.is_shared(subject, handed),
                Source::Code,
            ),
        };
        let stated = self.stated_owner(subject, handed, seen.claim);
        let owned = Fact::resolve(stated.into_iter().chain([seen]))?;
        let product = |owned: bool| match &handed.kind {
            Some(kind) => Some(Product::Object {
                kind: kind.clone(),
                destructor: self.destructor(subject, kind, handed).filter(|_| owned),
            }),
            None => self.data(subject, contract, handed, owned),
        };
        let (value, other) = (product(owned.value)?, product(!owned.value));
        let mut fact =
            owned.clone().map(|claim| other.clone().filter(|_| claim != owned.value).unwrap_or(value.clone()));
        fact.against.retain(|clue| clue.claim != value);
        Some(fact)
    }

    /// What attributes and documentation say of whether the caller owns it. A sentence that is not plainly about it counts
    /// only where it does not contradict the code, which found `seen`.
    fn stated_owner(&self, subject: &Subject, handed: &Handed, seen: bool) -> Vec<Clue<bool>> {
        let place = subject.position(handed.path.root).filter(|_| handed.path != Path::RESULT);
        let name = place.map_or(words::RESULT, |at| subject.slots[at].name());
        let is_malloc = |attribute: &Attribute| matches!(attribute, Attribute::Malloc { .. });
        let declared =
            (place.is_none() && self.inference.attributes(subject).iter().any(is_malloc) && (seen || !handed.fresh))
                .then(|| Clue::because(true, Source::Header, "it has the `malloc` attribute"));
        let plain = |patterns, claim| plainly(&subject.prose, patterns, name).next().map(|said| clue(claim, &said));
        let loose = |phrases, claim| Some(Clue::because(claim, Source::Documentation, subject.prose.quote(phrases)?));
        let unknown = !handed.fresh && handed.others.is_empty();
        let lent =
            plain(phrases::LENT, false).or_else(|| loose(phrases::LENDS, false).filter(|_| !handed.fresh || !seen));
        let released = subject.prose.find(phrases::CALLER_RELEASES).into_iter().find(|said| {
            let is_vague = said.subjects.is_empty() && (seen || unknown);
            // Freeing what is only lent would look like a bug of the library's, so that needs new memory as well.
            !said.denied
                && (is_vague
                    || said.is_about(name)
                        && (seen || unknown || handed.fresh && handed.others.is_empty() && !said.sentence.is_hedged()))
        });
        let given = released.map(|said| clue(true, &said)).or_else(|| loose(phrases::GIVES, true).filter(|_| unknown));
        [declared, lent, given].into_iter().flatten().collect()
    }

    /// Whether an object that is returned by value only points into those that were passed: it is a pointer or two in
    /// size, and has no destructor with which to own anything.
    fn returns_view(&self, subject: &Subject, contract: &FunctionContract, class: &str) -> bool {
        let api = self.inference.api;
        let destroys = |form: &Form| matches!(form, Form::Destructor { class: own } if own == class);
        matches!(subject.declaration.returns.shape, Shape::Record(_))
            && !matches!(subject.declaration.form, Form::Constructor { .. })
            && api.records.get(class).is_some_and(|record| record.copyable && matches!(record.size, Some(8 | 16)))
            && !api.functions.iter().any(|function| destroys(&function.form))
            && subject.slots.iter().any(|slot| kind_of(role_of(contract, slot)).is_some())
    }

    /// A function that adds to a tree and returns it, or starts a new one if given NULL, is always given NULL. Who owns
    /// the result would otherwise depend on the argument.
    pub fn without_parent(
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
        let param = contract.params.get_mut(parent.name()).filter(|param| may_be_null(param))?;
        (param.role, param.nullable) = (Some(Fact::new(Role::Fixed("0".to_owned()), Source::Code)), None);
        Some(Fact::new(Product::Object { kind: kind.clone(), destructor: Some(destructor) }, Source::Code))
    }

    fn is_new(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed) -> bool {
        let summary = &subject.summary;
        let emptied = |place: Path| summary.of(place).has(Use::LEFT_EMPTY) && handed.others.contains(&place);
        let kept = summary
            .stores
            .iter()
            .filter(|store| {
                store.value == handed.path && (store.exact || handed.kind.is_none()) && !emptied(store.place)
            })
            .any(|store| {
                let holder = subject.position(store.place.root).and_then(|at| role_of(contract, &subject.slots[at]));
                let owning = kind_of(holder).is_some_and(|kind| {
                    let same = handed.kind.as_deref() == Some(kind);
                    let standalone = handed.kind.iter().any(|own| self.of_kind(own).next().is_some())
                        && subject.is_named(words::BUILDS);
                    if standalone && !same && self.of_kind(kind).next().is_some() {
                        return self.frees(kind, store.place) && store.place.depth == 1;
                    }
                    handed.kind.is_none()
                        || self.of_kind(kind).next().is_none()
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
        let cached =
            handed.others.iter().any(|other| other.root == place.root && other.depth > 0 && other.first == place.first);
        let has_destructor = handed.kind.iter().any(|kind| self.of_kind(kind).next().is_some());
        matches!(place.root, Root::Global(_))
            && (cached || (!has_destructor && self.through_global(place, Use::FREED)))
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
        let optional = contract.params.get(parent.name()).is_some_and(may_be_null) && !refused;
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
        let says_so = subject.is_named(words::DETACHES) || words::says(&subject.doc, GIVES);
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

    fn data(&self, subject: &Subject, contract: &FunctionContract, handed: &Handed, owned: bool) -> Option<Product> {
        let element = target(handed.ty)?;
        let is_length = |slot: &&Slot| {
            let counts = target(slot.ty()).is_some_and(|to| {
                is_size(to) || (is_integer(to) && (slot.is_named(words::LENGTH) || slot.is_named(words::SIZES)))
            });
            counts && role_of(contract, slot) == Some(&Role::Out(None))
        };
        // Beside text, a length may be that of what was consumed, unless its name ties it to the text.
        let is_own = |slot: &Slot| {
            let name = subject.position(handed.path.root).map_or("out", |at| subject.slots[at].name());
            !is_text(element)
                || slot.name().starts_with(name)
                || words::split(slot.name()).iter().all(|word| words::is(word, words::LENGTH_FILLER))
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
                && (slot.is_named(words::SIZES)
                    || target(slot.ty()).is_some_and(is_size) && !slot.is_named(words::PROGRESS))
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
            && !subject.is_named(words::GIVES_ROOM)
            && (handed.path == Path::RESULT || handed.fresh);
        let destructor = self
            .deallocator(subject, handed)
            .filter(|_| owned && (!element.is_const || words::says(&subject.doc, GIVES)));
        let length = length.map(|slot| slot.name().to_owned());
        (terminated || length.is_some() || destructor.is_some()).then_some(Product::Data {
            length,
            terminated,
            destructor,
        })
    }
}
