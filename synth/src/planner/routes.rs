//! Plans an entry driver that follows a recorded program.
//!
//! It makes the calls that every other driver does, under the same contracts and lessons. Its numbers and names are the
//! recorded ones, and only a choice or a set of flags is left to the input. A call that no longer fits is left out.

use super::Catalogue;
use super::calls::{each_arg, set_content};
use crate::plan::*;
use crate::verify::verify;
use fuzzwright_model::script::{Leg, Route};
use fuzzwright_model::syntax::identifier;
use std::collections::BTreeMap;

/// A shorter chain is one that the planner would have found by itself.
const MIN_STEPS: usize = 3;

pub fn plans(catalogue: &Catalogue, routes: &[Route]) -> Vec<Plan> {
    let mut plans: Vec<Plan> = Vec::new();
    for (index, route) in routes.iter().enumerate() {
        let Some(mut plan) = plan(catalogue, route) else { continue };
        let entry = identifier(plan.chains[0].entry.split('(').next().unwrap_or_default());
        plan.name = format!("recorded_{}_{}", index + 1, &entry[..entry.len().min(100)]);
        plans.push(plan);
    }
    plans
}

fn plan(catalogue: &Catalogue, route: &Route) -> Option<Plan> {
    let assembled = |calls: &[Call], chain: &Chain| {
        let mut chain = chain.clone();
        chain.order_cleanup(calls);
        Plan { chains: vec![chain], ..catalogue.plan(String::new(), DriverKind::Entry, calls.to_vec()) }
    };
    let (mut calls, mut chain, mut slots) = (Vec::<Call>::new(), Chain::default(), BTreeMap::new());
    for leg in &route.legs {
        let Some(known) = catalogue.calls.iter().find(|call| call.label == leg.label) else { continue };
        // Its loops are folded, so it is not the program that was recorded.
        if catalogue.is_trusting(known) {
            return None;
        }
        let (mut call, mut longer) = (as_recorded(known, leg), chain.clone());
        if let earlier @ 1.. = calls.iter().filter(|other| other.label.split('#').next() == Some(&call.label)).count() {
            call.label += &format!("#{}", earlier + 1);
        }
        let objects = call.objects().into_iter().filter_map(|(arg, _)| Some((&arg.name, leg.uses.get(&arg.name)?)));
        let uses =
            objects.map(|(name, thing)| Some((name.clone(), *slots.get(thing)?))).collect::<Option<BTreeMap<_, _>>>();
        // The chain releases its objects by itself.
        let only_releases =
            call.args.len() == 1 && call.objects().iter().any(|(_, object)| object.fate == Fate::Destroyed);
        let Some(uses) = uses.filter(|_| !only_releases && !call.unrelated) else { continue };
        let mut makes = BTreeMap::new();
        for (name, product) in call.made_objects() {
            makes.insert(name.to_owned(), SlotId(longer.slots.len()));
            let context = product.context().and_then(|arg| uses.get(arg).copied());
            longer.slots.push(ChainSlot {
                name: slot_name(&catalogue.calls, product),
                product: product.clone(),
                context,
            });
        }
        longer.steps.push(Step { call: CallId(calls.len()), when: When::Always, uses, makes: makes.clone() });
        calls.push(call);
        if verify(&assembled(&calls, &longer)).is_empty() {
            slots.extend(leg.makes.iter().filter_map(|(name, thing)| Some((*thing, *makes.get(name)?))));
            chain = longer;
        } else {
            calls.pop();
        }
    }
    let first = calls.iter().position(|call| call.document().is_some()).filter(|_| calls.len() >= MIN_STEPS)?;
    chain.entry = calls[first..].iter().max_by_key(|call| call.reach)?.function.clone();
    Some(Plan { entries: vec![chain.entry.clone()], ..assembled(&calls, &chain) })
}

fn as_recorded(known: &Call, leg: &Leg) -> Call {
    let mut call = known.clone();
    let measured: Vec<_> = known.all_args().into_iter().filter_map(|arg| arg.value.block()).collect();
    each_arg(&mut call.args, &mut |arg| {
        let takes_one = arg.content() == Some(Content::Document);
        let is_document = leg.takes_document && takes_one;
        let is_free =
            !is_document && !measured.contains(&arg.name.as_str()) && arg.given_away.is_none() && arg.room.is_none();
        match (&mut arg.value, leg.numbers.get(&arg.name), leg.texts.get(&arg.name)) {
            (Value::Number(Number::Choice(choices)), Some(value), _) => {
                choices.sort_by_key(|choice| choice.value != *value)
            }
            (Value::Number(Number::Flags { default, .. }), Some(value), _) => *default = *value,
            (Value::Number(Number::Real { .. }), Some(bits), _) if f64::from_bits(*bits as u64).is_finite() => {
                arg.value = Value::Fixed(format!("{:?}", f64::from_bits(*bits as u64)));
            }
            (Value::Number(number @ (Number::Any { .. } | Number::Range { .. })), Some(&value), _) => {
                *number = Number::Range { min: value, max: value, default: value, interesting: Vec::new() };
            }
            (Value::Memory { .. }, _, Some(text)) if is_free && arg.ty.starts_with("const ") => {
                arg.value = Value::Fixed(format!("({})\"{text}\"", arg.ty));
            }
            (Value::Memory { .. } | Value::Out(None), ..)
                if is_free && leg.nulls.contains(&arg.name) && arg.pass != Pass::Variadic =>
            {
                (arg.value, arg.pass, arg.guessed) = (Value::Fixed("NULL".to_owned()), Pass::Value, false);
            }
            _ if takes_one && !is_document => set_content(arg, Content::Argument),
            _ => {}
        }
    });
    // The test went on whatever such a call answered.
    let only_asks =
        call.args.iter().any(|arg| matches!(arg.value, Value::Out(None))) && !call.fatal && !leg.takes_document;
    if only_asks && call.products().is_empty() && call.repeats.is_none() {
        (call.fails, call.result) = (None, None);
    }
    if let Some(result) = leg.repeats.filter(|_| call.repeats.is_none() && call.product.is_none()) {
        call.result.get_or_insert_with(|| "int64_t".to_owned());
        call.repeats = Some(Test { op: Op::Eq, value: result.to_string() });
    }
    call
}
