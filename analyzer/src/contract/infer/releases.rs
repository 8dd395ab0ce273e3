//! Chooses, among a library's destructors and deallocators, the one that releases a product.

use super::ownership::{Destructor, Owners};
use super::products::Handed;
use super::subject::*;
use super::words;
use crate::api::{Attribute, Form, Type};
use crate::contract::ALLOCATION;
use crate::effects::{Path, Use};
use std::collections::BTreeSet;

/// The strongest kind of mention.
const DECLARED: u8 = 3;

impl Owners<'_, '_> {
    /// How strongly a function is named as the one that releases what `subject` hands back: by an attribute, in a sentence
    /// about releasing, anywhere in its documentation, or not at all.
    fn mention(&self, subject: &Subject, name: &str) -> u8 {
        let declared = Attribute::Malloc { deallocator: Some(name.to_owned()) };
        let sentences = subject.prose.sentences.iter().filter(|sentence| sentence.words().any(|word| word == name));
        let strength = |sentence: &words::Sentence| {
            1 + u8::from(sentence.has(words::phrases::RELEASES) && !sentence.has(words::phrases::DENIALS))
        };
        if self.inference.attributes(subject).contains(&declared) {
            DECLARED
        } else {
            sentences.map(strength).max().unwrap_or(0)
        }
    }

    pub fn destructor(&self, subject: &Subject, kind: &str, handed: &Handed) -> Option<String> {
        let allocated: Vec<_> = subject
            .summary
            .parts(handed.path.root)
            .filter(|(path, uses)| *path == handed.path.at(path.last) && uses.has(Use::ALLOCATED))
            .map(|(path, _)| path.last)
            .collect();
        let freed = |destructor: &Destructor| -> BTreeSet<i32> {
            let parts = self.inference.subjects[destructor.function].summary.parts(destructor.object.root);
            parts
                .filter(|(path, uses)| *path == destructor.object.at(path.last) && uses.has(Use::FREED))
                .map(|(path, _)| path.last)
                .collect()
        };
        // One that leaves what another frees is for when the caller has taken that out.
        let outdone = |destructor: &Destructor| {
            let (own, arity) =
                (freed(destructor), |found: &Destructor| self.inference.subjects[found.function].slots.len());
            self.of_kind(kind).any(|other| {
                let (theirs, subject) = (freed(other), &self.inference.subjects[other.function]);
                arity(other) == arity(destructor)
                    && subject.is_named(words::DESTROY)
                    && own.len() < theirs.len()
                    && own.is_subset(&theirs)
                    && !subject.is_named(words::OF_MANY)
            })
        };
        let merit = |destructor: &&Destructor| {
            let other = &self.inference.subjects[destructor.function];
            let whole = other.summary.of(destructor.object).has(Use::FREED) || is_integer(handed.ty) || !other.has_body;
            let covered = allocated
                .iter()
                .filter(|&&offset| other.summary.of(destructor.object.at(offset)).has(Use::FREED))
                .count();
            let plain = target(&other.declaration.returns).is_none();
            let needless =
                other.slots.iter().filter(|slot| !subject.slots.iter().any(|own| own.ty() == slot.ty())).count();
            let exact = self
                .destructors
                .get(kind)
                .is_some_and(|own| own.iter().any(|found| found.function == destructor.function));
            // One that frees it along with another object may do nothing if it is given no other.
            let frees_another =
                |found: &Destructor| found.function == destructor.function && found.position != destructor.position;
            let alone = !self.destructors.values().flatten().any(frees_another);
            // So it takes more than a passing mention to prefer it.
            let documented = Some(self.mention(subject, &other.declaration.name))
                .filter(|strength| alone || *strength > 1)
                .unwrap_or(0);
            // A passing mention is often of another pair of functions.
            let is_twin = are_twins(subject, other) && (covered == allocated.len() || !outdone(destructor));
            let documented = if documented <= 1 && is_twin { 3 } else { 2 * documented };
            (
                (
                    whole,
                    plain,
                    exact,
                    documented,
                    other.is_named(words::DESTROY),
                    alone,
                    !outdone(destructor),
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
                let other = &self.inference.subjects[found.function];
                // One that takes two such objects frees one as part of another job.
                let alike = other.slots.iter().filter(|slot| innermost_record(slot.ty()) == Some(kind)).count();
                !matches!(other.declaration.form, Form::Destructor { .. })
                    && !self.uncounted.contains(&found.function)
                    && alike < 2
            })
            .max_by_key(merit);
        let record = self.inference.api.records.get(kind);
        match best.filter(|best| {
            merit(best).0.1
                && (merit(best).0.0
                    || handed.fresh && merit(best).0.3 > 0 && merit(best).0.4
                    || !self.inference.kinds.finalizers.contains(&(best.function, best.position)))
        }) {
            Some(best) => Some(self.inference.subjects[best.function].id().to_owned()),
            None if record
                .is_some_and(|record| !record.is_aggregate && record.size.is_some() && record.destructible) =>
            {
                Some("delete".to_owned())
            }
            None if words::says(&subject.doc, words::phrases::PLAIN_FREE) => Some("free".to_owned()),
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

    /// The function that frees plain memory from this library.
    pub fn deallocator(&self, subject: &Subject, handed: &Handed) -> Option<String> {
        let mentioned = |name: &str| self.mention(subject, name) > 0;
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
            _ if self.mention(subject, "free") == DECLARED => Some("free".to_owned()),
            (_, Some(hook)) => Some(hook.name.clone()),
            _ if words::says(&subject.doc, words::phrases::PLAIN_FREE) => Some("free".to_owned()),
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

/// Whether the names of a maker and a destructor differ in their verbs alone.
fn are_twins(maker: &Subject, destructor: &Subject) -> bool {
    let (first, second) = (words::split(maker.id()), words::split(destructor.id()));
    let mut different = first.iter().zip(&second).filter(|(a, b)| a != b);
    let verbs = different.next().is_some_and(|(a, b)| words::is(a, words::CREATE) && words::is(b, words::DESTROY));
    verbs && first.len() == second.len() && different.next().is_none()
}

fn innermost_record(ty: &Type) -> Option<&str> {
    record_name(ty).or_else(|| record_name(target(ty)?))
}
