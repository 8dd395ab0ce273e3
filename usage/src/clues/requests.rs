//! The arguments that go with each request code of a variadic function.

use crate::programs::extras::{self, Pointee, pointee};
use crate::programs::step::{Step, find};
use fuzzwright_model::api::{Api, Constant, Shape};
use fuzzwright_model::contract::*;
use fuzzwright_model::usage::Value;
use std::collections::BTreeMap;

pub fn weigh(contract: &mut FunctionContract, steps: &[&Step], api: &Api) {
    let function = steps[0].seen.function;
    let is_format = |known: &ParamContract| known.role.as_ref().is_some_and(|role| role.value == Role::Format);
    let last = function.params.last().filter(|param| matches!(param.ty.shape, Shape::Int { .. } | Shape::Enum(_)));
    let (code, mut requests) = match (contract.variadic.as_ref(), last) {
        _ if !function.variadic || contract.params.values().any(is_format) => return,
        (Some(Fact { value: Variadic::Requests { code, requests }, .. }), _) => (code.clone(), requests.clone()),
        (Some(Fact { value: Variadic::Counted { .. }, .. }), _) | (_, None) => return,
        (_, Some(last)) => (last.name.clone(), Vec::new()),
    };
    let mut by_code: BTreeMap<i64, Vec<&Step>> = BTreeMap::new();
    steps.iter().for_each(|step| {
        find(&step.numbers, &code).into_iter().for_each(|code| by_code.entry(*code).or_default().push(step))
    });
    // Of the runs of constants that have a value, the one that names the most codes is the function's own.
    let lists = api.families.iter().map(|family| &family.constants).chain(api.enums.values());
    let mut lists: Vec<_> = lists.collect();
    lists.sort_by_cached_key(|list| {
        std::cmp::Reverse(list.iter().filter(|constant| by_code.contains_key(&constant.value)).count())
    });
    let before = requests.clone();
    for (&value, steps) in by_code.iter().rev() {
        let Some(takes) = takes(steps) else { continue };
        // The recorded ones come first, since a driver may have room for only some.
        let known = requests.iter().position(|(known, _)| known.value == value).map(|at| requests.remove(at));
        let named = lists.iter().flat_map(|list| *list).find(|constant| constant.value == value).cloned();
        requests.insert(
            0,
            match known {
                Some((constant, known)) if known.len() == takes.len() => (constant, known),
                Some((constant, _)) => (constant, takes),
                None if named.is_none() && before.is_empty() && contract.variadic.is_some() => return,
                None => (named.unwrap_or(Constant { name: value.to_string(), value }), takes),
            },
        );
    }
    if requests != before {
        if extras::are_all_that_is_lacking(function, contract) {
            contract.exclude = None;
        }
        let evidence = format!("callers made {} of the requests", by_code.len());
        Fact::offer(
            &mut contract.variadic,
            Clue::because(Variadic::Requests { code, requests }, Source::Usage, evidence),
        );
    }
}

/// What all the calls with one code passed, if they agree on how many arguments there are.
fn takes(steps: &[&Step]) -> Option<Vec<Extra>> {
    let count = steps[0].seen.extras().len();
    let steps: Vec<_> = steps.iter().filter(|step| step.seen.extras().len() == count).collect();
    let mut takes = Vec::new();
    for at in 0..count {
        let kinds: Vec<_> = steps.iter().map(|step| kind(step, at)).collect::<Option<_>>()?;
        let mut given = kinds.iter().filter(|kind| **kind != Extra::Null);
        let first = given.next().copied().unwrap_or(Extra::Null);
        let is_pointer = |kind: &Extra| matches!(kind, Extra::String | Extra::Out | Extra::Elements(_));
        takes.push(match given.find(|kind| **kind != first) {
            None => first,
            Some(other) if is_pointer(other) && is_pointer(&first) => Extra::Elements(1),
            Some(_) if is_pointer(&first) => return None,
            Some(_) => first,
        });
    }
    for (array, counter) in (0..count).flat_map(|array| (0..count).map(move |counter| (array, counter))) {
        let fills = |unit: &u8| {
            steps.iter().all(|step| match (&step.seen.extras()[array], &step.seen.extras()[counter]) {
                (Value::Pointer(place), Value::Int { value, .. }) => {
                    step.seen.extent(*place) == (*value as u64).checked_mul((*unit).into())
                }
                _ => false,
            })
        };
        if takes[array] == Extra::Elements(1)
            && array.abs_diff(counter) == 1
            && let Some(unit) = [1, 2, 4, 8].into_iter().find(fills)
        {
            takes[counter] = if takes[counter] == Extra::Long { Extra::LongCount } else { Extra::Count };
            takes[array] = Extra::Elements(unit);
        }
    }
    Some(takes)
}

fn kind(step: &Step, at: usize) -> Option<Extra> {
    let name = &step.manner.extras[at].name;
    Some(match step.seen.extras()[at] {
        _ if find(&step.uses, name).is_some() => return None,
        Value::Int { bits: 64, .. } => Extra::Long,
        Value::Int { .. } => Extra::Int,
        Value::Float { .. } => Extra::Double,
        Value::Null => Extra::Null,
        Value::Pointer(place) => match pointee(step.seen, place) {
            Pointee::Out(_) => Extra::Out,
            _ if step
                .seen
                .call
                .before(place.block)
                .is_none_or(|memory| memory.pointers.iter().any(|(at, _)| *at >= place.offset)) =>
            {
                return None;
            }
            Pointee::Text if step.manner.extras.len() == 1 => Extra::String,
            Pointee::Text | Pointee::Memory => Extra::Elements(1),
        },
        _ => return None,
    })
}
