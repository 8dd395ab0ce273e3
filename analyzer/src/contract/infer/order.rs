//! What must come before a call: other calls, the library's own set-up, and relations between arguments.

use super::subject::*;
use super::{Inference, role_of, words};
use crate::contract::{Domain, Fact, Fate, FunctionContract, Op, Product, Relation, Role, Source, Stage, Term};
use crate::effects::{Operand, Path, Root, Trait, Use, Uses};
use std::collections::{BTreeMap, BTreeSet};

/// A member that more functions than this set is general state, not a step that must be taken.
const MAX_STEPS: usize = 8;

/// The functions that make or take one kind of object, each with the object's path in its summary.
#[derive(Default)]
struct Users {
    makers: Vec<(usize, Path)>,
    takers: Vec<(usize, Path)>,
}

impl Inference<'_> {
    pub fn order(&self, contracts: &mut [FunctionContract]) {
        let mut kinds: BTreeMap<String, Users> = BTreeMap::new();
        for (index, (subject, contract)) in self.subjects.iter().zip(&*contracts).enumerate() {
            if let Some(Fact { value: Product::Object { kind, .. }, .. }) = &contract.returns {
                kinds.entry(kind.clone()).or_default().makers.push((index, Path::new(subject.result)));
            }
            let mut first = true;
            for slot in &subject.slots {
                match role_of(contract, slot) {
                    Some(Role::Initialized { kind, .. }) => {
                        kinds.entry(kind.clone()).or_default().makers.push((index, slot.path))
                    }
                    Some(Role::Out(Some(Product::Object { kind, .. }))) => {
                        kinds.entry(kind.clone()).or_default().makers.push((index, slot.path.at(0)))
                    }
                    Some(Role::Object(kind)) if std::mem::take(&mut first) => {
                        kinds.entry(kind.clone()).or_default().takers.push((index, slot.path))
                    }
                    _ => {}
                }
            }
        }
        for users in kinds.values() {
            for &(index, object) in &users.takers {
                let ends = contracts[index]
                    .params
                    .values()
                    .any(|param| matches!(param.fate, Some(Fact { value: Fate::Destroyed, .. })));
                if !ends {
                    contracts[index].after = self.after(index, object, users, &contracts[index]);
                    contracts[index].not_after = self.not_after(index, object, users);
                }
            }
        }
        self.break_cycles(contracts);
        for index in 0..contracts.len() {
            self.requirements(index, contracts, &kinds);
        }
        self.stages(contracts);
    }

    /// Calls that could only follow each other are alternatives: each sets up what it then uses.
    fn break_cycles(&self, contracts: &mut [FunctionContract]) {
        let lists: BTreeMap<_, _> = self
            .subjects
            .iter()
            .zip(&*contracts)
            .filter_map(|(subject, contract)| Some((subject.id(), contract.after.clone()?.value)))
            .collect();
        for (subject, contract) in self.subjects.iter().zip(contracts) {
            let waits_for_it =
                |other: &String| lists.get(other.as_str()).is_some_and(|list| list.iter().all(|id| id == subject.id()));
            contract.after.take_if(|after| after.value.iter().all(waits_for_it));
        }
    }

    fn member(&self, (index, object): (usize, Path), offset: i32) -> &Uses {
        self.subjects[index].summary.of(object.at(offset))
    }

    fn ids(&self, users: impl Iterator<Item = (usize, Path)>) -> Vec<String> {
        users.map(|(index, _)| self.subjects[index].id().to_owned()).collect()
    }

    fn after(
        &self,
        index: usize,
        object: Path,
        users: &Users,
        contract: &FunctionContract,
    ) -> Option<Fact<Vec<String>>> {
        let subject = &self.subjects[index];
        let others = || users.takers.iter().copied().filter(|&(other, _)| other != index);
        // What a maker does is only known if it is seen to build the object itself.
        let opaque = |&(maker, path): &(usize, Path)| {
            let maker = &self.subjects[maker].summary;
            let made = path != Path::RESULT || maker.returns.origins.iter().any(|origin| origin.path == path);
            made && maker.of(path).extent > 64 && maker.parts(path.root).next().is_none()
        };
        if users.makers.is_empty() || users.makers.iter().any(opaque) {
            return None;
        }
        let mut needs = Vec::new();
        let set_by_caller = contract.params.values().any(|param| param.sets.is_some());
        for (offset, uses) in
            subject.summary.members(object.root).filter(|(offset, uses)| *offset >= 0 && uses.has(Use::EXPOSED))
        {
            let sets = |user: &(usize, Path)| {
                let member = self.member(*user, offset);
                member.has(Use::ASSIGNED) && (!member.has(Use::NEEDED) || member.has(Use::ALLOCATED))
            };
            let made_without = users.makers.iter().all(|maker| !self.member(*maker, offset).has(Use::ASSIGNED));
            if uses.has(Use::NEEDED)
                && made_without
                && !subject.summary.traits.has(Trait::THROWS)
                && !(set_by_caller && uses.has(Use::INCREMENTED))
            {
                needs.push((
                    1,
                    self.ids(others().filter(sets)),
                    format!("uses the pointer at offset {offset} unchecked"),
                ));
            } else if made_without
                && uses.has(Use::UNCHECKED)
                && !uses.has(Use::TESTED | Use::INDEXED | Use::ASSIGNED)
                && uses.record.is_some()
            {
                // Some other state may guard the use, so this counts only if the setters exist just to provide it.
                let provides = |user: &(usize, Path)| {
                    sets(user)
                        && self.member(*user, offset).has(Use::ALLOCATED)
                        && (2..=4).contains(&self.subjects[user.0].slots.len())
                };
                if others().filter(sets).all(|user| provides(&user)) {
                    needs.push((
                        2,
                        self.ids(others().filter(sets)),
                        format!("may use the pointer at offset {offset} unchecked"),
                    ));
                }
            }
            let wanted: Vec<_> = subject
                .summary
                .assertions
                .iter()
                .filter(|check| check.left == Operand::Value(object.at(offset), 0))
                .collect();
            // A function that moves the state on may get to a check from any state that it tests for.
            let passes = |value: i64| {
                (uses.has(Use::ASSIGNED) && value > 1 && uses.compared.contains(&value))
                    || wanted.iter().any(|check| match check.right {
                        Operand::Constant(constant) => {
                            (check.op == Op::Eq && value == constant)
                                || (check.op == Op::Ne && constant == 0 && value != 0)
                        }
                        _ => false,
                    })
            };
            let starts_so = passes(0)
                || users.makers.iter().any(|maker| {
                    let member = self.member(*maker, offset);
                    member.assigned.iter().any(|&value| passes(value)) || member.has(Use::COMPUTED)
                });
            let aborts = wanted.iter().any(|check| check.aborts);
            if !starts_so
                && (aborts || wanted.iter().any(|check| check.op == Op::Eq))
                && wanted.iter().all(|check| matches!(check.op, Op::Eq | Op::Ne))
            {
                let enters = |user: &(usize, Path)| {
                    let member = self.member(*user, offset);
                    member.assigned.iter().any(|&value| passes(value)) || member.has(Use::COMPUTED)
                };
                needs.push((0, self.ids(others().filter(enters)), format!("checks the state at offset {offset}")));
            }
        }
        let (_, value, evidence) = needs
            .into_iter()
            .filter(|(_, steps, _)| (1..=MAX_STEPS).contains(&steps.len()))
            .min_by_key(|(doubt, steps, _)| (*doubt, steps.len()))?;
        Some(Fact { value, source: Source::Code, evidence: Some(evidence) })
    }

    /// A call that allocates into a member without looking at what is there leaks when it is repeated.
    fn not_after(&self, index: usize, object: Path, users: &Users) -> Option<Fact<Vec<String>>> {
        let subject = &self.subjects[index];
        let overwrites =
            |uses: &Uses| uses.has(Use::ALLOCATED) && !uses.has(Use::EXPOSED | Use::FREED | Use::LEFT_EMPTY);
        let must_be_clear = |offset: i32| {
            let clear = |check: &crate::effects::Assertion| {
                check.left == Operand::Value(object.at(offset), 0)
                    && check.op == Op::Eq
                    && check.right == Operand::Constant(0)
            };
            let mut checks =
                subject.summary.assertions.iter().filter(|check| check.left == Operand::Value(object.at(offset), 0));
            checks.clone().next().is_some() && checks.all(|check| check.aborts && clear(check))
        };
        let owned = |offset: i32| users.takers.iter().any(|user| self.member(*user, offset).has(Use::FREED));
        let guarded =
            subject.summary.assertions.iter().any(
                |check| matches!(check.left, Operand::Value(path, _) if path.root == object.root && path.depth == 1),
            );
        let members = subject.summary.members(object.root).filter(|(offset, _)| *offset >= 0);
        let (offset, _) = members
            .into_iter()
            .find(|&(offset, uses)| (overwrites(uses) && owned(offset) && !guarded) || must_be_clear(offset))?;
        let setters = users.takers.iter().copied().filter(|user| self.member(*user, offset).has(Use::ASSIGNED));
        let value = self.ids(setters);
        let evidence = Some(format!("expects the member at offset {offset} to be empty"));
        (1..=MAX_STEPS).contains(&value.len()).then_some(Fact { value, source: Source::Code, evidence })
    }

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

    fn requirements(&self, index: usize, contracts: &mut [FunctionContract], kinds: &BTreeMap<String, Users>) {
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
                getter.is_named("count size len length num*")
                    && !slot.is_named(words::LENGTH)
                    && words::likeness(subject.id(), getter.id()) >= 50,
            );
            (pure && merit != (false, false, false)).then_some((merit, getter.id()))
        };
        let (_, getter) = takers.iter().filter_map(merit).max()?;
        Some(Term::Call { function: getter.to_owned(), params: vec![holder.name().to_owned()] })
    }

    fn stages(&self, contracts: &mut [FunctionContract]) {
        let globals = |subject: &'_ Subject, wanted: &dyn Fn(&Uses) -> bool| -> BTreeSet<Path> {
            let starts_empty = |path: &Path| {
                let Root::Global(global) = path.root else { return false };
                path.depth == 1 && path.first >= 0 && !self.effects.is_initialized(global)
            };
            subject
                .summary
                .uses
                .iter()
                .filter(|(path, uses)| starts_empty(path) && wanted(uses))
                .map(|entry| entry.0)
                .collect()
        };
        let relied_on = |flags: Use| -> BTreeSet<Path> {
            self.subjects
                .iter()
                .flat_map(|subject| globals(subject, &|uses| uses.has(flags) && !uses.has(Use::ASSIGNED)))
                .collect()
        };
        let (trusted, checked) = (relied_on(Use::UNCHECKED), relied_on(Use::ALWAYS_TESTED));
        let standalone = |index: usize, contracts: &[FunctionContract]| {
            let takes_object = contracts[index].params.values().any(|param| {
                matches!(param.role, Some(Fact { value: Role::Object(_) | Role::Initialized { .. }, .. }))
            });
            !takes_object && contracts[index].returns.is_none() && contracts[index].exclude.is_none()
        };
        // A global that many functions set is set up on first use.
        let setters =
            |path: &Path| self.subjects.iter().filter(|subject| subject.summary.of(*path).has(Use::ASSIGNED)).count();
        let [trusted, checked] = [trusted, checked]
            .map(|paths| paths.into_iter().filter(|path| setters(path) <= MAX_STEPS).collect::<BTreeSet<_>>());
        // A flag is a reason to initialize only if a good part of the library refuses to work without it.
        let testers =
            |path: &Path| self.subjects.iter().filter(|subject| subject.summary.of(*path).has(Use::TESTED)).count();
        let checked: BTreeSet<_> =
            checked.into_iter().filter(|path| 8 * testers(path) >= self.subjects.len()).collect();
        let mut prepared = BTreeSet::new();
        for (index, subject) in self.subjects.iter().enumerate() {
            let set = globals(subject, &|uses| {
                uses.has(Use::ASSIGNED)
                    && !uses.has(Use::NEEDED)
                    && !uses.has(Use::LEFT_EMPTY) | uses.has(Use::ALLOCATED)
            });
            let named = subject.is_named("init* setup startup start");
            let documented = words::says(
                &subject.doc,
                "before anything else|before any other|before using|call first|called first\
                 |call this first|called once before",
            );
            let plain = subject.slots.iter().all(|slot| is_number(slot.ty()));
            let needed = !set.is_disjoint(&trusted) && (plain || named)
                || !set.is_disjoint(&checked) && (subject.slots.is_empty() || named && plain);
            if standalone(index, contracts)
                && !subject.is_named(words::DESTROY)
                && !subject.is_named("get is")
                && (needed || (documented && plain && subject.summary.traits.has(Trait::CHANGES)))
            {
                let covered = !set.is_empty() && set.is_subset(&prepared) && !documented;
                if !covered {
                    contracts[index].stage =
                        Some(Fact::new(Stage::Init, if needed { Source::Code } else { Source::Header }));
                    prepared.extend(set);
                }
            }
        }
        let needed: BTreeSet<_> =
            prepared.iter().filter(|path| trusted.contains(path) || checked.contains(path)).copied().collect();
        for (index, subject) in self.subjects.iter().enumerate() {
            let undone = globals(subject, &|uses| {
                uses.has(Use::FREED | Use::ZEROED | Use::DECREMENTED) && !uses.has(Use::ALLOCATED)
            });
            let ends =
                !undone.is_disjoint(&needed) || (!undone.is_disjoint(&prepared) && subject.is_named(words::DESTROY));
            if subject.slots.is_empty() && standalone(index, contracts) && contracts[index].stage.is_none() && ends {
                contracts[index].stage = Some(Fact::new(Stage::Shutdown, Source::Code));
            }
        }
    }
}
