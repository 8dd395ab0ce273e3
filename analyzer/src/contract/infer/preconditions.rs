//! Turns the checks and assertions in a function into relations that a caller can test before the call.

use super::order::Users;
use super::subject::*;
use super::{Inference, role_of, words};
use crate::contract::{Domain, Fact, Fate, FunctionContract, Op, Relation, Role, Source, Term};
use crate::effects::{Operand, Path, Trait, Use};
use std::collections::BTreeMap;

impl Inference<'_> {
    /// A way for a caller to work out a value that the function reads.
    fn term(
        &self,
        index: usize,
        path: Path,
        contracts: &[FunctionContract],
        kinds: &BTreeMap<String, Users>,
    ) -> Option<Term> {
        let subject = &self.subjects[index];
        let slot = &subject.slots[subject.position(path.root)?];
        let param = slot.name().to_owned();
        if path.depth == 0 {
            return Some(Term::Param(param));
        }
        let getters = match role_of(&contracts[index], slot)? {
            Role::Object(kind) => kinds.get(kind).map_or(&[][..], |users| &users.takers),
            _ => &[],
        };
        if let Some(&(getter, _)) =
            getters.iter().find(|(getter, _)| self.subjects[*getter].getter_of() == Some(path.under(Path::arg(0))))
        {
            return Some(Term::Call { function: self.subjects[getter].id().to_owned(), params: vec![param] });
        }
        let record = self.api.records.get(record_name(slot.ty()).filter(|_| target(slot.ty()).is_some())?)?;
        let field = record
            .fields
            .iter()
            .find(|field| path.depth == 1 && field.offset == path.first as u64 && is_number(&field.ty))?;
        Some(Term::Field { param, field: field.name.clone() })
    }

    pub fn requirements(&self, index: usize, contracts: &mut [FunctionContract], kinds: &BTreeMap<String, Users>) {
        let subject = &self.subjects[index];
        let mut found = Vec::new();
        for assertion in subject.summary.assertions.iter().filter(|assertion| assertion.aborts) {
            let term = |operand| match operand {
                Operand::Constant(constant) => Some(Term::Constant(constant)),
                Operand::Value(path, 0) => self.term(index, path, contracts, kinds),
                Operand::Value(..) => None,
            };
            let Some((left, right)) = term(assertion.left).zip(term(assertion.right)) else { continue };
            // A number's domain, and a pointer's not being NULL, are said elsewhere.
            let said =
                |name: &String| !matches!(contracts[index].params[name].role, Some(Fact { value: Role::Length, .. }));
            let alternative = assertion.op == Op::Eq
                && subject
                    .summary
                    .assertions
                    .iter()
                    .any(|other| other != assertion && other.left == assertion.left && other.op == Op::Eq);
            if !matches!((&left, &right), (Term::Param(name), Term::Constant(_)) if said(name)) && !alternative {
                found.push(Relation { left, op: assertion.op, right });
            }
        }
        for slot in &subject.slots {
            let bounded = found
                .iter()
                .any(|relation| [&relation.left, &relation.right].contains(&&Term::Param(slot.name().to_owned())));
            let open = matches!(
                contracts[index].params[slot.name()].role,
                Some(Fact { value: Role::Number(_), source: Source::Guess, .. })
            );
            if let Some(right) = self.bound(index, slot, contracts, kinds).filter(|_| open && !bounded) {
                found.push(Relation { left: Term::Param(slot.name().to_owned()), op: Op::Lt, right });
            } else if !(open && bounded) {
                continue;
            }
            if let Some(Fact { value: Role::Number(values), source, .. }) =
                contracts[index].params.get_mut(slot.name()).and_then(|param| param.role.as_mut())
            {
                (values.domain, *source) = (Domain::Range { min: 0, max: 80 }, Source::Code);
            }
        }
        found.extend(self.membership(subject, &contracts[index]));
        if !found.is_empty() {
            contracts[index].requires.get_or_insert(Fact::new(Vec::new(), Source::Code)).value.extend(found);
        }
    }

    /// A function that unlinks one node from another trusts that it is that node's child. Callers can be sure of that
    /// only for the child that a public member points to.
    fn membership(&self, subject: &Subject, contract: &FunctionContract) -> Option<Relation> {
        let [parent, child, ..] = &subject.slots[..] else { return None };
        let fate = contract.params.get(child.name())?.fate.as_ref().map(|fate| &fate.value);
        let both = matches!(role_of(contract, parent), Some(Role::Object(_)))
            && role_of(contract, parent) == role_of(contract, child);
        if !both || matches!(fate, Some(Fate::Moved(_) | Fate::Kept(_))) {
            return None;
        }
        let fields = &self.api.records.get(record_name(parent.ty())?)?.fields;
        let first = fields.iter().find(|field| {
            let link = parent.path.at(field.offset as i32);
            let uses = subject.summary.of(link);
            is_pointer(&field.ty)
                && subject.summary.relates(link, child.path)
                && uses.has(Use::UNCHECKED)
                && uses.has(Use::CHANGED)
        })?;
        let left = Term::Field { param: parent.name().to_owned(), field: first.name.clone() };
        Some(Relation { left, op: Op::Eq, right: Term::Param(child.name().to_owned()) })
    }

    /// The count that an unchecked index into an object must stay below.
    fn bound(
        &self,
        index: usize,
        slot: &Slot,
        contracts: &[FunctionContract],
        kinds: &BTreeMap<String, Users>,
    ) -> Option<Term> {
        let subject = &self.subjects[index];
        let array = subject.summary.pairs.iter().find(|pair| pair.number == slot.path && !pair.limits)?.pointer;
        let holder = &subject.slots[subject.position(array.root)?];
        let Role::Object(kind) = role_of(&contracts[index], holder)? else { return None };
        let takers = &kinds.get(kind)?.takers;
        let merit = |&(getter, _): &(usize, Path)| {
            let getter = &self.subjects[getter];
            let pure = !getter.summary.traits.has(Trait::CHANGES)
                && getter.slots.len() == 1
                && is_integer(&getter.declaration.returns);
            let measures = getter.getter_of().is_some_and(|count| {
                takers.iter().any(|&(other, object)| {
                    let mut pairs = self.subjects[other].summary.pairs.iter();
                    pairs.any(|pair| pair.pointer == array.under(object) && pair.number == count.under(object))
                })
            });
            let documented = words::identifiers(&subject.declaration.doc).any(|word| word == getter.declaration.name);
            let merit = (
                documented,
                measures,
                getter.is_named(words::MEASURE)
                    && !slot.is_named(words::LENGTH)
                    && words::likeness(subject.id(), getter.id()) >= 50,
            );
            (pure && merit != (false, false, false)).then_some((merit, getter.id()))
        };
        let (_, getter) = takers.iter().filter_map(merit).max()?;
        Some(Term::Call { function: getter.to_owned(), params: vec![holder.name().to_owned()] })
    }
}
