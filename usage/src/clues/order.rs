//! Relaxes the rules of order, and drops the preconditions, that a recorded call broke and still succeeded.

use crate::seen::{Declared, Seen, number};
use fuzzwright_model::api::Api;
use fuzzwright_model::contract::{Contracts, Fact, FunctionContract, Role, Source};
use fuzzwright_model::usage::{Place, Usage, Value};
use fuzzwright_model::verify::{Passed, Succeeded, against_usage};
use std::collections::HashMap;

pub fn weigh(contracts: &mut Contracts, usages: &[Usage], api: &Api) {
    let declared = Declared::new(api);
    for (usage, run) in usages.iter().flat_map(|usage| usage.runs.iter().map(move |run| (usage, run))) {
        // The functions that each object has been through, the latest last.
        let mut histories: HashMap<Place, Vec<&String>> = HashMap::new();
        for seen @ Seen { call, function, .. } in declared.calls(usage, run) {
            let known = contracts.functions.get(&function.id);
            let role = |name: &String| Some(&known?.params.get(name)?.role.as_ref()?.value);
            let first = function.params.iter().find(|param| matches!(role(&param.name), Some(Role::Object(_))));
            let history = first.and_then(|param| histories.get(&seen.arg(param).place()?));
            let fresh =
                function.params.iter().filter(|param| matches!(role(&param.name), Some(Role::Initialized { .. })));
            let fresh: Vec<_> = fresh.filter_map(|param| seen.arg(param).place()).collect();
            let undone = known.and_then(|known| known.undoes.clone()).map(|fact| fact.value).unwrap_or_default();
            if seen.succeeded(known) {
                relax(contracts, seen, history.map(Vec::as_slice), api);
            }
            fresh.iter().for_each(|place| drop(histories.remove(place)));
            let left = call.after.iter().flat_map(|snapshot| &snapshot.pointers).map(|(_, value)| value);
            for place in call.args.iter().chain(seen.result()).chain(left).filter_map(Value::place) {
                let history = histories.entry(place).or_default();
                history.retain(|earlier| **earlier != function.id && !undone.contains(earlier));
                history.push(&function.id);
            }
        }
    }
}

fn relax(contracts: &mut Contracts, seen: Seen, history: Option<&[&String]>, api: &Api) {
    let id = &seen.function.id;
    let is_bound = contracts.functions.get(id).is_some_and(|known| known.requires.is_some());
    let breaks_one = is_bound && {
        let numbers = seen
            .function
            .params
            .iter()
            .filter_map(|param| Some((param.name.clone(), Passed::Number(number(seen.arg(param), &param.ty)?))));
        let call = Succeeded { function: id.clone(), args: numbers.collect(), ..Succeeded::default() };
        against_usage(contracts, &[call]).iter().any(|breach| breach.key == "requires")
    };
    let Some(FunctionContract { after, not_after, requires, .. }) = contracts.functions.get_mut(id) else { return };
    requires.take_if(|_| breaks_one);
    let Some(history) = history else { return };
    let is_ours = |fact: &&mut Fact<Vec<String>>| fact.source != Source::User;
    if let Some(barred) = not_after.as_mut().filter(is_ours) {
        barred.value.retain(|function| !history.contains(&function));
    }
    not_after.take_if(|barred| barred.value.is_empty() && barred.source != Source::User);
    // What sets up the whole library takes no object, and is in no history.
    let is_met = |function: &String| {
        history.contains(&function) || api.function(function).is_some_and(|declared| declared.params.is_empty())
    };
    if let Some(needed) = after.as_mut().filter(is_ours).filter(|needed| !needed.value.iter().any(is_met))
        && let Some(latest) = history.iter().rfind(|earlier| **earlier != id)
    {
        needed.value.push((*latest).clone());
    }
}
