//! Which calls must come before a call on the same object, and which must not.

use super::{Inference, role_of};
use crate::contract::{Fact, Fate, FunctionContract, Op, Product, Role, Source};
use crate::effects::{Operand, Path, Trait, Use, Uses};
use std::collections::BTreeMap;

/// A member that more functions than this set is general state, not a step that must be taken.
pub const MAX_STEPS: usize = 8;

/// The functions that make or take one kind of object, each with the object's path in its summary.
#[derive(Default)]
pub struct Users {
    pub makers: Vec<(usize, Path)>,
    pub takers: Vec<(usize, Path)>,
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
        Some(Fact::because(value, Source::Code, evidence))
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
        (1..=MAX_STEPS).contains(&value.len()).then_some(Fact { evidence, ..Fact::new(value, Source::Code) })
    }
}
