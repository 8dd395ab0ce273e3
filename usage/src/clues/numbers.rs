//! The numbers that were passed, and the fields that callers set.

use crate::programs::step::{Step, find};
use crate::seen::is_scalar;
use fuzzwright_model::api::{Api, Constant, Shape, Type};
use fuzzwright_model::contract::*;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many of a number's recorded values the mutator is told of.
const REMEMBERED: usize = 16;

pub fn parameters(contract: &mut FunctionContract, steps: &[&Step], api: &Api) {
    for param in &steps[0].seen.function.params {
        let seen = commonest_first(steps.iter().filter_map(|step| find(&step.numbers, &param.name)));
        if let Some(fact) = contract.params.get_mut(&param.name).and_then(|known| known.role.as_mut()) {
            admit(fact, &seen, param.ty.pointee().unwrap_or(&param.ty), api);
        }
    }
}

/// A field that most callers set before a call is set by drivers too, to one of the values that were seen.
pub fn fields(contracts: &mut Contracts, by_function: &BTreeMap<&str, Vec<&Step>>, api: &Api) {
    let mut values: BTreeMap<(&String, &String), (&Type, Vec<&i64>)> = BTreeMap::new();
    let mut usual = Vec::new();
    for (id, steps) in by_function {
        for param in &steps[0].seen.function.params {
            let Shape::Record(record) = &param.ty.pointee().unwrap_or(&param.ty).shape else { continue };
            for field in api
                .records
                .get(record)
                .into_iter()
                .flat_map(|record| &record.fields)
                .filter(|field| is_scalar(&field.ty))
            {
                let path = format!("{}.{}", param.name, field.name);
                let seen: Vec<_> = steps.iter().filter_map(|step| find(&step.numbers, &path)).collect();
                usual.extend((seen.len() * 2 > steps.len()).then_some((*id, &param.name, record, &field.name)));
                values.entry((record, &field.name)).or_insert((&field.ty, Vec::new())).1.extend(seen);
            }
        }
    }
    for ((record, field), (ty, seen)) in values {
        let seen = commonest_first(seen.into_iter());
        let Some(roles) = contracts.records.get_mut(record) else { continue };
        let is_usual = usual.iter().any(|(.., other, name)| (*other, *name) == (record, field));
        match roles.get_mut(field) {
            Some(fact) => admit(fact, &seen, ty, api),
            None if is_usual && !matches!(ty.shape, Shape::Float { .. }) => {
                let domain =
                    Domain::Choice(seen.iter().take(REMEMBERED).map(|value| constant(*value, ty, api)).collect());
                let role = Role::Number(Values { domain, default: seen[0], compared: Vec::new() });
                roles.insert(field.clone(), Fact::because(role, Source::Usage, "the values that callers gave it"));
            }
            None => {}
        }
    }
    for (id, param, record, field) in usual {
        let role = contracts.records.get(record).and_then(|roles| roles.get(field));
        let known = contracts.functions.get_mut(id).and_then(|known| known.params.get_mut(param));
        let Some(known) = known.filter(|_| role.is_some_and(|fact| matches!(fact.value, Role::Number(_)))) else {
            continue;
        };
        if known.role.as_ref().is_some_and(|fact| matches!(fact.value, Role::Object(_) | Role::Initialized { .. })) {
            let sets =
                known.sets.get_or_insert_with(|| Fact::because(Vec::new(), Source::Usage, "most callers set them"));
            sets.value.extend((!sets.value.contains(field)).then(|| field.clone()));
        }
    }
}

fn commonest_first<'v>(values: impl Iterator<Item = &'v i64>) -> Vec<i64> {
    let mut counts: BTreeMap<i64, usize> = BTreeMap::new();
    values.for_each(|value| *counts.entry(*value).or_default() += 1);
    let mut distinct: Vec<_> = counts.keys().copied().collect();
    distinct.sort_by_key(|value| Reverse(counts[value]));
    distinct
}

fn constant(value: i64, ty: &Type, api: &Api) -> Constant {
    let declared = if let Shape::Enum(name) = &ty.shape { api.enums.get(name) } else { None };
    let named = declared.into_iter().flatten().find(|constant| constant.value == value);
    named.cloned().unwrap_or(Constant { name: value.to_string(), value })
}

/// Widens a number's domain to the values that were seen, and starts from the commonest. The fact keeps its source, since the
/// recording vouches for those values and not for all that lie between.
fn admit(fact: &mut Fact<Role>, seen: &[i64], ty: &Type, api: &Api) {
    if seen.is_empty() || matches!(ty.shape, Shape::Float { .. }) || fact.source == Source::User {
        return;
    }
    if let Role::Fixed(text) = &fact.value
        && let Ok(fixed) = text.parse::<i64>()
        && seen != [fixed]
    {
        let domain = Domain::Choice(vec![constant(fixed, ty, api)]);
        fact.value = Role::Number(Values { domain, default: fixed, compared: Vec::new() });
    }
    let Role::Number(values) = &mut fact.value else { return };
    let before = values.domain.clone();
    for &value in seen {
        match &mut values.domain {
            Domain::Range { min, max } => (*min, *max) = (value.min(*min), value.max(*max)),
            Domain::Choice(all) if all.iter().all(|known| known.value != value) => all.push(constant(value, ty, api)),
            Domain::Flags(all) => {
                let rest = all.iter().fold(value, |rest, flag| rest & !flag.value);
                all.extend((rest != 0).then(|| constant(rest, ty, api)));
            }
            Domain::Choice(_) | Domain::Any => {}
        }
    }
    values.default = seen[0];
    if matches!(values.domain, Domain::Any | Domain::Range { .. }) {
        let new: Vec<_> =
            seen.iter().take(REMEMBERED).filter(|value| !values.compared.contains(value)).copied().collect();
        values.compared.extend(new);
    }
    if values.domain != before {
        let said = fact.evidence.take().map(|said| format!("{said}; ")).unwrap_or_default();
        fact.evidence = Some(format!("{said}widened to the values of recorded calls"));
    }
}
