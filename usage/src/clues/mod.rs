//! From recordings to clues.
//!
//! Only calls that succeeded are heard. A clue either permits what the contracts forbade, or replaces a fact that most of
//! the calls contradict. What was merely always seen becomes a default, and restricts nothing. The exception is a block of
//! unknown size, which gets the size that the tests always gave it, if that varied with a number that a driver can know.

mod numbers;
mod order;
mod requests;
mod sizes;

use crate::programs::Programs;
use crate::programs::step::{Step, find};
use fuzzwright_model::api::Api;
use fuzzwright_model::contract::*;
use fuzzwright_model::plan::RESULT;
use fuzzwright_model::usage::Usage;
use std::collections::BTreeMap;

/// The contracts with what the recordings show weighed in, and the samples among their data.
pub fn learn(usages: &[Usage], api: &Api, mut known: Contracts) -> (Contracts, Vec<Vec<u8>>) {
    sizes::refute(&mut known, usages, api);
    let programs = Programs::of(usages, api, &known);
    (weigh(usages, &programs, api, &known), programs.samples(usages))
}

fn weigh(usages: &[Usage], programs: &Programs, api: &Api, known: &Contracts) -> Contracts {
    let mut contracts = known.clone();
    let mut by_function: BTreeMap<&str, Vec<&Step>> = BTreeMap::new();
    for step in programs.all.iter().flat_map(|program| &program.steps).filter(|step| step.ok && step.counts > 0) {
        by_function.entry(step.function()).or_default().push(step);
    }
    for (id, steps) in &by_function {
        let contract = contracts.functions.entry((*id).to_owned()).or_default();
        for param in &steps[0].seen.function.params {
            parameter(contract.params.entry(param.name.clone()).or_default(), &param.name, steps);
        }
        let made = steps.iter().filter(|step| step.makes.iter().any(|(name, _)| name == RESULT));
        offer(&mut contract.returns, made.map(|step| (step.product(RESULT), *step)));
        numbers::parameters(contract, steps, api);
        requests::weigh(contract, steps, api);
    }
    numbers::fields(&mut contracts, &by_function, api);
    sizes::weigh(&mut contracts, programs, api);
    order::weigh(&mut contracts, usages, api);
    contracts
}

fn parameter(known: &mut ParamContract, name: &str, steps: &[&Step]) {
    let (null, given): (Vec<&Step>, Vec<&Step>) =
        steps.iter().partition(|step| step.nulls.iter().any(|null| null == name));
    // Where no failure can be told, a call that was turned away looks like any other.
    let can_tell = |step: &&&Step| {
        step.manner.contract.fails.is_some()
            || step.manner.contract.returns.is_some()
            || step.seen.call.result().is_none()
    };
    if let Some(step) = null.iter().find(can_tell) {
        Fact::offer(&mut known.nullable, Clue::because(true, Source::Usage, evidence(step)));
    }
    if let Some(Fact { value: Role::Mode(modes), .. }) = known.role.as_mut().filter(|fact| fact.source != Source::User)
    {
        let passed = given.iter().filter_map(|step| str::from_utf8(find(&step.blocks, name)?).ok());
        for mode in passed.filter(|mode| !mode.is_empty() && mode.bytes().all(|byte| byte.is_ascii_graphic())) {
            modes.extend((!modes.iter().any(|other| mode.starts_with(other))).then(|| mode.to_owned()));
        }
    }
    let before = known.role.as_ref().map(|fact| fact.value.clone());
    let roles = given.iter().map(|step| {
        let shown = step.role(name).filter(|role| match (role, &before) {
            (Role::Object(_) | Role::Initialized { .. }, Some(Role::Object(_))) => false,
            (Role::Callback(Callback::Notify { .. }), Some(_)) | (Role::Path(_), Some(Role::Path(_))) => false,
            (
                Role::Object(_) | Role::Initialized { .. } | Role::Out(Some(_)) | Role::Path(_) | Role::Callback(_),
                _,
            ) => true,
            (Role::Fixed(_), _) => false,
            (_, before) => before.is_none(),
        });
        (shown.or(before.as_ref()).cloned(), *step)
    });
    offer(&mut known.role, roles);
    let is_disturbed = known.fate.as_ref().is_some_and(|fate| fate.value == Fate::Disturbed);
    if !is_disturbed {
        offer(&mut known.fate, given.iter().map(|step| (step.fate(name).cloned(), *step)));
    }
}

/// Offers what more than half of the steps show, if that is not the fact already.
fn offer<'s, 'a: 's, T: PartialEq>(fact: &mut Option<Fact<T>>, shown: impl Iterator<Item = (Option<T>, &'s Step<'a>)>) {
    let (mut votes, mut all) = (Vec::<(Option<T>, &Step, usize)>::new(), 0);
    for (claim, step) in shown {
        all += 1;
        match votes.iter_mut().find(|(other, ..)| *other == claim) {
            Some((.., count)) => *count += 1,
            None => votes.push((claim, step, 1)),
        }
    }
    match votes.into_iter().find(|(.., count)| count * 2 > all) {
        Some((claim, ..)) if claim.as_ref() == fact.as_ref().map(|fact| &fact.value) => {}
        Some((Some(claim), step, _)) => Fact::offer(fact, Clue::because(claim, Source::Usage, evidence(step))),
        Some((None, ..)) => drop(fact.take_if(|fact| fact.source != Source::User)),
        None => {}
    }
}

fn evidence(step: &Step) -> String {
    format!("as {} calls it at {}", step.seen.run.program, step.seen.call.site)
}
