//! Containers that are walked from `begin` to `end`.
//!
//! What `end` returns is no element, and what `find` or `erase` returns may be the end, so drivers use none of them. What
//! `begin` returns is an element only if the container is not empty, so it is used only where a caller can test that. A
//! position that a container takes must be one of its own, which a caller can be sure of only for the first.

use super::Inference;
use super::subject::*;
use super::words;
use crate::api::{Declaration, Shape, Type};
use crate::contract::*;

/// The record of a function's first parameter.
fn container(function: &Declaration) -> Option<&str> {
    record_name(&function.params.first()?.ty)
}

fn is_iterator(ty: &Type) -> bool {
    let class = if let Shape::Record(name) = &ty.shape { Some(name) } else { None };
    ty.typedefs.iter().chain(class).any(|name| words::has(name.split('<').next().unwrap_or(name), words::ITERATOR))
}

/// What a position leads to, whether or not it may change that.
fn element(ty: &Type) -> &Shape {
    &target(ty).unwrap_or(ty).shape
}

fn call(function: &Subject, holder: &Slot) -> Term {
    Term::Call { function: function.id().to_owned(), params: vec![holder.name().to_owned()] }
}

impl Inference<'_> {
    pub fn ranges(&self, contracts: &mut [FunctionContract], passes_as: &mut Vec<(String, Fact<Vec<String>>)>) {
        let ends: Vec<_> = self.api.functions.iter().filter(|function| self.api.ends_range(function)).collect();
        for (subject, contract) in self.subjects.iter().zip(contracts) {
            let Some(class) = container(subject.declaration) else { continue };
            let of_range = |ty: &Type| {
                ends.iter().any(|end| container(end) == Some(class) && element(&end.returns) == element(ty))
            };
            let (holder, returns) = (&subject.slots[0], &subject.declaration.returns);
            let kind = format!("position in {class}");
            let mut relations = Vec::new();
            if of_range(returns) && subject.slots.len() == 1 && subject.is_named(words::BEGIN) {
                match (self.not_empty(class, holder), &contract.returns) {
                    (None, _) => contract.returns = None,
                    (Some(relation), known) => {
                        relations.push(relation);
                        if is_pointer(returns) && record_name(returns).is_some() {
                            if let Some(Fact { value: Product::Object { kind: general, .. }, .. }) = known {
                                passes_as.push((kind.clone(), Fact::new(vec![general.clone()], self.declared)));
                            }
                            contract.returns =
                                Some(Fact::new(Product::Object { kind: kind.clone(), destructor: None }, Source::Name));
                        }
                    }
                }
            } else if of_range(returns) && self.may_be_end(subject) {
                contract.returns = None;
            }
            for slot in subject.slots.iter().skip(1).filter(|slot| of_range(slot.ty())) {
                let by_type = is_iterator(slot.ty()) || target(slot.ty()).is_some_and(is_iterator);
                if !(by_type
                    || is_pointer(slot.ty()) && slot.is_named(words::POSITION) && record_name(slot.ty()).is_some())
                {
                    continue;
                }
                let first = self.accessor(class, |other| {
                    other.is_named("begin") && element(&other.declaration.returns) == element(slot.ty())
                });
                let Some(first) = first.filter(|_| is_pointer(slot.ty()) && record_name(slot.ty()).is_some()) else {
                    let reason = format!("`{}` must be a position in this very container", slot.name());
                    contract.exclude.get_or_insert(Fact::new(reason, Source::Name));
                    continue;
                };
                relations.extend(self.not_empty(class, holder));
                relations.push(Relation {
                    left: call(first, holder),
                    op: Op::Eq,
                    right: Term::Param(slot.name().to_owned()),
                });
                let role =
                    Some(Fact::new(Role::Object(kind.clone()), if by_type { self.declared } else { Source::Name }));
                contract.params.insert(slot.name().to_owned(), ParamContract { role, ..ParamContract::default() });
            }
            // Any change may move the elements, or end the life of one in place.
            let changes = target(holder.ty()).is_some_and(|to| !to.is_const)
                && subject.summary.members(holder.path.root).any(|(_, uses)| uses.has(crate::effects::Use::CHANGED));
            let is_range = ends.iter().any(|end| container(end) == Some(class));
            if let Some(param) = contract.params.get_mut(holder.name()).filter(|_| changes && is_range)
                && matches!(param.role, Some(Fact { value: Role::Object(_), .. }))
            {
                param.fate.get_or_insert(Fact::new(Fate::Disturbed, Source::Name));
            }
            if !relations.is_empty() {
                let requires = contract.requires.get_or_insert(Fact::new(Vec::new(), Source::Name));
                requires.source = requires.source.weaker(Source::Name);
                requires.value.extend(relations);
            }
        }
    }

    /// A function that takes only the container.
    fn accessor(&self, class: &str, wanted: impl Fn(&Subject) -> bool) -> Option<&Subject<'_>> {
        self.subjects
            .iter()
            .find(|other| other.slots.len() == 1 && container(other.declaration) == Some(class) && wanted(other))
    }

    fn not_empty(&self, class: &str, holder: &Slot) -> Option<Relation> {
        let last_word = |other: &Subject, list| {
            is_number(&other.declaration.returns)
                && words::split(&other.declaration.name).last().is_some_and(|word| words::is(word, list))
        };
        let empty = self.accessor(class, |other| last_word(other, "empty")).map(|test| (test, Op::Eq));
        let is_count = |other: &Subject| last_word(other, words::MEASURE) && !other.is_named("max");
        let (test, op) = empty.or_else(|| Some((self.accessor(class, is_count)?, Op::Gt)))?;
        Some(Relation { left: call(test, holder), op, right: Term::Constant(0) })
    }

    fn may_be_end(&self, subject: &Subject) -> bool {
        let returns = &subject.declaration.returns;
        self.api.ends_range(subject.declaration)
            || is_iterator(returns)
            || is_pointer(returns) && (subject.is_named(words::SEEKS) || subject.prose.quote("end(").is_some())
    }
}
