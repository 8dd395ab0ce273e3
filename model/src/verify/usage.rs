//! The second invariant: what is known to succeed is never forbidden.

use super::Breach;
use crate::contract::{Contracts, Domain, Fact, FunctionContract, Role, Size, Source, Term, Test};
use std::collections::BTreeMap;

/// A call that is known to have succeeded. What was not seen is left out, and is not checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Succeeded {
    pub function: String,
    /// By parameter.
    pub args: BTreeMap<String, Passed>,
    /// The functions that were called before it on its first object.
    pub earlier: Option<Vec<String>>,
    pub result: Option<i64>,
}

/// What an argument was seen to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    Null,
    Number(i64),
    Block { bytes: u64 },
}

/// The facts that forbid one of these calls, each once. The user may forbid anything.
pub fn against_usage(contracts: &Contracts, calls: &[Succeeded]) -> Vec<Breach> {
    let known = calls.iter().filter_map(|call| Some(call.breaches(contracts.functions.get(&call.function)?)));
    let mut breaches: Vec<_> = known.flatten().collect();
    breaches.sort();
    breaches.dedup_by(|a, b| (&a.place, &a.key) == (&b.place, &b.key));
    breaches
}

/// The facts of a lesson that forbid what the facts from [`Source::Usage`] in `known` say has succeeded.
pub fn against_recorded(known: &Contracts, lesson: &Contracts) -> Vec<Breach> {
    let taught = lesson.functions.keys().filter_map(|id| Some(recorded(id, known.functions.get(id)?)));
    against_usage(lesson, &taught.flatten().collect::<Vec<_>>())
}

/// One call for each value that usage vouches for. Of a range, those are its ends.
fn recorded(id: &str, contract: &FunctionContract) -> Vec<Succeeded> {
    let call = |args| Succeeded { function: id.to_owned(), args, ..Succeeded::default() };
    let was_called = contract.grounds().any(|grounds| grounds.rests_on(Source::Usage));
    let mut calls: Vec<_> = was_called.then(|| call(BTreeMap::new())).into_iter().collect();
    for (name, param) in &contract.params {
        let null = param.nullable.as_ref().filter(|fact| fact.value && fact.rests_on(Source::Usage));
        let numbers = match param.role.as_ref().filter(|fact| fact.source == Source::Usage).map(|fact| &fact.value) {
            Some(Role::Fixed(text)) => text.parse().into_iter().collect(),
            Some(Role::Number(values)) => match &values.domain {
                Domain::Range { min, max } => vec![*min, *max],
                Domain::Choice(all) | Domain::Flags(all) => all.iter().map(|constant| constant.value).collect(),
                Domain::Any => vec![values.default],
            },
            _ => Vec::new(),
        };
        let passed = numbers.into_iter().map(Passed::Number).chain(null.map(|_| Passed::Null));
        calls.extend(passed.map(|passed| call([(name.clone(), passed)].into())));
    }
    calls
}

fn forbids<T>(fact: &Option<Fact<T>>, test: impl FnOnce(&T) -> bool) -> bool {
    fact.as_ref().is_some_and(|fact| fact.source != Source::User && test(&fact.value))
}

impl Succeeded {
    fn breaches(&self, contract: &FunctionContract) -> Vec<Breach> {
        let followed =
            |functions: &[String]| self.earlier.as_ref().map(|seen| functions.iter().any(|f| seen.contains(f)));
        let broken = |relation: &crate::contract::Relation| {
            let sides = self.value(&relation.left).zip(self.value(&relation.right));
            sides.is_some_and(|(left, value)| !Test { op: relation.op, value }.accepts(left))
        };
        let rules = [
            ("exclude", forbids(&contract.exclude, |reason| !reason.is_empty())),
            ("after", forbids(&contract.after, |needed| !needed.is_empty() && followed(needed) == Some(false))),
            ("not_after", forbids(&contract.not_after, |barred| followed(barred) == Some(true))),
            ("requires", forbids(&contract.requires, |relations| relations.iter().any(broken))),
            ("fails", forbids(&contract.fails, |test| self.result.is_some_and(|result| test.accepts(result)))),
        ];
        let breach = |(key, _)| Breach::new(&self.function, key, "a call that it rules out succeeded");
        let mut breaches: Vec<_> = rules.into_iter().filter(|rule| rule.1).map(breach).collect();
        for (name, &passed) in &self.args {
            let Some(param) = contract.params.get(name) else { continue };
            let (key, what) = match passed {
                Passed::Null if forbids(&param.nullable, |allowed| !allowed) => ("nullable", "NULL".to_owned()),
                Passed::Number(value) if forbids(&param.role, |role| !admits(role, value)) => {
                    ("role", value.to_string())
                }
                Passed::Block { bytes } if forbids(&param.role, |role| self.needs(role).is_some_and(|n| n > bytes)) => {
                    ("role", format!("a block of {bytes} bytes"))
                }
                _ => continue,
            };
            let why = format!("a call with {what} succeeded");
            breaches.push(Breach::new(&self.function, format!("params.{name}.{key}"), why));
        }
        breaches
    }

    fn value(&self, term: &Term) -> Option<i64> {
        match term {
            Term::Constant(value) => Some(*value),
            Term::Param(name) => match self.args.get(name)? {
                Passed::Number(value) => Some(*value),
                _ => None,
            },
            _ => None,
        }
    }

    /// The bytes that a role asks for in this call.
    fn needs(&self, role: &Role) -> Option<u64> {
        let (Role::Buffer(size) | Role::Output(size)) = role else { return None };
        let factor = |term: &Term| u64::try_from(self.value(term)?).ok();
        match size {
            Size::Length { param, unit } => factor(&Term::Param(param.clone()))?.checked_mul(*unit),
            Size::Product(terms) => terms.iter().try_fold(1u64, |all, term| all.checked_mul(factor(term)?)),
            _ => None,
        }
    }
}

fn admits(role: &Role, value: i64) -> bool {
    match role {
        Role::Fixed(expression) => expression.parse().ok().is_none_or(|fixed: i64| fixed == value),
        Role::Number(values) => match &values.domain {
            Domain::Any => true,
            Domain::Range { min, max } => (*min..=*max).contains(&value),
            Domain::Choice(constants) => constants.iter().any(|constant| constant.value == value),
            Domain::Flags(constants) => constants.iter().fold(value, |rest, constant| rest & !constant.value) == 0,
        },
        _ => true,
    }
}
