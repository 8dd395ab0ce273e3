//! What a function's result says: whether it failed, whether the object survives that, and whether to call again.

use super::subject::*;
use super::words::phrases;
use super::{Inference, role_of, words};
use crate::api::{Constant, Shape};
use crate::contract::{Fact, Fate, FunctionContract, Op, Product, Role, Source, Test};
use crate::effects::{Trait, Use};

fn test(op: Op, value: i64) -> Test {
    Test { op, value }
}

/// Whether the library's functions mostly report failure as 0 and success as 1.
pub fn one_means_success(subjects: &[Subject]) -> bool {
    let statuses = subjects
        .iter()
        .filter(|subject| is_integer(&subject.declaration.returns) && subject.summary.traits.has(Trait::CHANGES));
    let vote = |subject: &Subject| match &subject.summary.returns {
        returns if returns.failures == [0] && returns.constants.contains(&1) => 1,
        returns if returns.constants.contains(&0) && returns.failures.iter().any(|&failure| failure != 0) => -1,
        _ => 0,
    };
    statuses.map(vote).sum::<i32>() > 0
}

/// Whether errors come back as sizes too large to be real, which a function such as `is_error` tells apart.
pub fn sizes_carry_errors(subjects: &[Subject]) -> bool {
    subjects.iter().any(|subject| {
        matches!(&subject.slots[..], [code] if matches!(code.ty().shape, Shape::Int { bits: 64, signed: false, .. }))
            && subject.is_named("is")
            && subject.is_named(words::ERROR)
    })
}

impl Inference<'_> {
    pub fn status(&self, index: usize, contract: &mut FunctionContract) {
        let subject = &self.subjects[index];
        contract.fails = self.fails(subject, contract);
        contract.fatal = self.fatal(subject, contract);
        contract.repeats = self.repeats(index, contract);
    }

    /// The names of the values that a function returns.
    fn statuses(&self, subject: &Subject) -> &[Constant] {
        if let Shape::Enum(name) = &subject.declaration.returns.shape {
            return self.api.enums.get(name).map_or(&[], Vec::as_slice);
        }
        let returned = &subject.summary.returns.constants;
        let covers = |constants: &&[Constant]| {
            let named = |list| constants.iter().any(|constant| words::has(&constant.name, list));
            returned.len() > 1
                && named(words::GOOD)
                && named(words::BAD)
                && returned.iter().all(|value| constants.iter().any(|constant| constant.value == *value))
        };
        self.api.families.iter().map(|family| family.constants.as_slice()).find(covers).unwrap_or_default()
    }

    fn fails(&self, subject: &Subject, contract: &FunctionContract) -> Option<Fact<Test>> {
        let (ty, returns) = (&subject.declaration.returns, &subject.summary.returns);
        if !matches!(ty.shape, Shape::Int { .. } | Shape::Bool | Shape::Enum(_)) {
            return None;
        }
        let signed = !matches!(ty.shape, Shape::Int { signed: false, .. } | Shape::Bool);
        let is_handle = matches!(contract.returns, Some(Fact { value: Product::Object { .. }, .. }));
        let acts = subject.summary.traits.has(Trait::CHANGES) || !subject.has_body;
        if acts && self.sizes_carry_errors && matches!(ty.shape, Shape::Int { bits: 64, signed: false, .. }) {
            return Some(Fact::new(test(Op::Lt, 0), Source::Name));
        }
        let statuses = self.statuses(subject);
        let bad: Vec<_> = statuses
            .iter()
            .filter(|constant| words::has(&constant.name, words::BAD) && !words::has(&constant.name, words::DENIAL))
            .collect();
        if let Some(good) = statuses.iter().find(|constant| words::has(&constant.name, words::GOOD)).filter(|_| acts) {
            let found = match bad[..] {
                [_, ..] if bad.iter().all(|constant| constant.value < 0) && good.value >= 0 => test(Op::Lt, 0),
                [only] if statuses.len() <= 3 => test(Op::Eq, only.value),
                _ => test(Op::Ne, good.value),
            };
            if !bad.is_empty() || returns.failures.iter().any(|failure| *failure != good.value) {
                return Some(Fact::new(found, Source::Name));
            }
        }
        let negative = returns.constants.iter().any(|&constant| constant < 0);
        let positive = returns.varies || returns.constants.iter().any(|&constant| constant > 0);
        let stated = |found, sentence| Some(Fact::because(found, Source::Documentation, sentence));
        let zero =
            subject.prose.quote(phrases::ZERO_SUCCEEDS).filter(|_| !words::says(&subject.doc, phrases::COUNT_SUCCEEDS));
        let one = subject.prose.quote(phrases::ONE_SUCCEEDS).filter(|_| !negative);
        let (found, source) = match () {
            () if !acts => return None,
            () if zero.is_some() => {
                return stated(test(if negative && positive && signed { Op::Lt } else { Op::Ne }, 0), zero?);
            }
            () if one.is_some() => return stated(test(Op::Eq, 0), one?),
            () if negative && signed && is_handle && returns.failures.contains(&0) => (test(Op::Le, 0), Source::Code),
            () if negative && signed => (test(Op::Lt, 0), Source::Code),
            () if returns.constants.contains(&-1) && ty.shape != Shape::Bool => (test(Op::Eq, -1), Source::Code),
            () if returns.failures == [0] || (is_handle && returns.constants == [0]) => (test(Op::Eq, 0), Source::Code),
            () if !returns.failures.is_empty() && !returns.failures.contains(&0) && returns.constants.contains(&0) => {
                (test(Op::Ne, 0), Source::Code)
            }
            () if ty.shape == Shape::Bool || ty.typedefs.iter().any(|name| words::has(name, words::BOOLEAN)) => {
                (test(Op::Eq, 0), Source::Name)
            }
            () if returns.varies
                || returns.constants.len() < 2
                || !returns.constants.contains(&0)
                || matches!(ty.shape, Shape::Enum(_)) =>
            {
                return None;
            }
            () if self.one_means_success && returns.constants.len() == 2 => (test(Op::Eq, 0), Source::Guess),
            () => return None,
        };
        Some(Fact::new(found, source))
    }

    fn fatal(&self, subject: &Subject, contract: &FunctionContract) -> Option<Fact<bool>> {
        let first = subject.slots.first().filter(|slot| matches!(role_of(contract, slot), Some(Role::Object(_))))?;
        let fails = contract.fails.as_ref()?.value;
        if let Some(sentence) = subject.prose.quote(phrases::UNUSABLE) {
            return Some(Fact::because(true, Source::Documentation, sentence));
        }
        let torn_down = subject.summary.returns.after_freeing.iter().any(|&result| fails.accepts(result));
        let relied_on = subject.summary.members(first.path.root).any(|(_, uses)| {
            uses.has(Use::FREED)
                && uses.has(Use::ZEROED)
                && !uses.has(Use::ALLOCATED)
                && self.effects.later(uses).has(Use::UNCHECKED) | uses.has(Use::UNCHECKED)
        });
        (torn_down && relied_on).then(|| Fact::new(true, Source::Code))
    }

    fn repeats(&self, index: usize, contract: &FunctionContract) -> Option<Fact<Test>> {
        let subject = &self.subjects[index];
        let first = subject.slots.first().and_then(|slot| contract.params.get(slot.name()))?;
        let roles = || subject.slots.iter().filter_map(|slot| role_of(contract, slot));
        let lives = matches!(first.role.as_ref()?.value, Role::Object(_))
            && first.fate.as_ref().is_none_or(|fate| fate.value != Fate::Destroyed);
        let fed = roles().any(|role| {
            matches!(role, Role::Buffer(_) | Role::String | Role::Path(_) | Role::Stream(_) | Role::Callback(_))
        });
        let advances = subject.summary.members(subject.slots[0].path.root).any(|(_, uses)| uses.has(Use::CHANGED))
            || !subject.has_body;
        if !lives || fed || !advances || subject.returns_nothing() {
            return None;
        }
        let statuses = self.statuses(subject);
        let ends = statuses.iter().any(|constant| {
            words::has(&constant.name, words::FINISHED) && subject.summary.returns.constants.contains(&constant.value)
        });
        let streams = subject
            .summary
            .members(subject.slots[0].path.root)
            .any(|(_, uses)| uses.has(Use::INCREMENTED) && uses.has(Use::HOLDS_POINTER));
        let yields = roles()
            .any(|role| matches!(role, Role::Out(_) | Role::Output(_) | Role::Rows(_) | Role::Initialized { .. }));
        let named = subject.is_named(words::ADVANCES)
            || (yields || subject.slots.len() == 1) && self.kinds.is_named(index, subject, words::CONSUMES);
        let pulls =
            subject.summary.parts(subject.slots[0].path.root).any(|(_, uses)| uses.has(Use::CALLED | Use::INPUT));
        let documented = (yields || subject.slots.len() == 1) && words::says(&subject.doc, phrases::REPEATS);
        if !(ends
            || named
            || documented
            || (streams && first.sets.is_some() && subject.slots.len() <= 2)
            || (yields && (pulls || streams)))
            || subject.is_named(words::CONFIGURES)
            || (is_pointer(&subject.declaration.returns) && !subject.is_named(words::PULLS) && !yields && !documented)
        {
            return None;
        }
        let good = statuses.iter().find(|constant| words::has(&constant.name, words::GOOD));
        let returns = &subject.summary.returns;
        let more = match (good, &contract.fails) {
            (Some(good), _) if ends => test(Op::Eq, good.value),
            (_, Some(fails))
                if returns.varies
                    && fails.value == test(Op::Lt, 0)
                    && roles().any(|role| matches!(role, Role::Output(_))) =>
            {
                test(Op::Gt, 0)
            }
            (_, Some(fails)) => test(fails.value.op.negated(), fails.value.value),
            _ => test(Op::Ne, 0),
        };
        let seen = ends || (streams && first.sets.is_some()) || (yields && (pulls || streams));
        Some(Fact::new(more, if seen { Source::Code } else { Source::Name }))
    }
}
