//! Chooses the entry functions that together reach the most code.
//!
//! A greedy cover, made soft: code that a chosen driver can reach still counts for a little, since a call graph
//! promises more than a fuzzer delivers. A function that reaches just what a chosen one does is a wrapper, and is left
//! to the sequence driver.

use super::chain::Builder;
use super::reach::Functions;
use super::{Catalogue, Request};
use crate::plan::{DriverKind, Extent, Number, Plan, Value};
use fuzzwright_model::syntax::identifier;

/// More drivers than this only divide a short run's time.
const MAX_ENTRIES: usize = 12;
/// What reached code still counts for, by whether the driver's document goes straight to it.
const STILL_WORTH: f64 = 0.15;
const STILL_WORTH_BEHIND_A_GATE: f64 = 0.6;
/// The least that it counts for to a driver on a kind of object that no chosen driver works on.
const STILL_WORTH_BY_ANOTHER_INTERFACE: f64 = 0.2;
/// A driver must promise this share of what the best one does.
const MIN_SHARE: f64 = 0.06;
/// Two functions that share this much of their code are one entry.
const SAME: f64 = 0.93;
/// How many functions are chosen for what they run within so many calls, and the share of all reached code that must be.
const MAX_NEAR_ENTRIES: usize = 2;
const NEAR: usize = 3;
const NEAR_SHARE: f64 = 0.08;
/// How many other tables of functions a call is tried with.
const MAX_TABLES: usize = 8;
/// How many entries the combined driver calls in turn.
const COMBINED: usize = 4;
const COMBINED_NAME: &str = "entries_in_turn";

struct Candidate<'a> {
    name: String,
    index: usize,
    builder: Builder<'a>,
    /// The kind of object that the function works on.
    kind: Option<&'a str>,
    reached: Functions,
    /// What the function itself reaches, in that chain.
    own: Functions,
    fitness: f64,
}

pub fn plans(catalogue: &Catalogue, request: &Request) -> Vec<Plan> {
    let candidates = (0..catalogue.calls.len()).flat_map(|index| candidates(catalogue, request, index));
    let (named, others): (Vec<_>, Vec<_>) = candidates.partition(|(named, _)| *named);
    let mut chosen: Vec<_> = named.into_iter().map(|(_, candidate)| candidate).collect();
    chosen.sort_by_key(|candidate| request.keep.iter().position(|kept| *kept == candidate.name));
    choose(catalogue, &mut chosen, others.into_iter().map(|(_, candidate)| candidate).collect());
    let mut plans: Vec<_> = chosen.iter().map(|one| plan(catalogue, one.name.clone(), &[one])).collect();
    if chosen.len() > 1 {
        plans.push(plan(catalogue, COMBINED_NAME.to_owned(), &chosen.iter().take(COMBINED).collect::<Vec<_>>()));
    }
    plans
}

/// The drivers that a call could have, each with whether it was asked for: one, and one more for each other table.
fn candidates<'a>(catalogue: &'a Catalogue, request: &Request, index: usize) -> Vec<(bool, Candidate<'a>)> {
    let (call, base) = (&catalogue.calls[index], name(catalogue, index));
    let asked = request.entries.contains(&call.function);
    let wanted = asked || request.entries.is_empty() || request.keep.iter().any(|kept| kept.starts_with(&base));
    let Some(usual) = wanted.then(|| Builder::around(catalogue, index, None)).flatten() else { return Vec::new() };
    let variant = |table: usize| {
        let name = format!("{base}_with_{}", identifier(&catalogue.calls[table].label));
        Some((name, Builder::around(catalogue, index, Some(table))?))
    };
    let variants: Vec<_> = usual.other_tables().into_iter().take(MAX_TABLES).filter_map(variant).collect();
    let candidate = |(name, builder): (String, Builder<'a>)| {
        let named = request.keep.contains(&name) || (asked && name == base);
        let unprompted = request.entries.is_empty() && builder.takes_document();
        if !named && !unprompted {
            return None;
        }
        let (reached, own) = (builder.reached(), builder.reached_by_target());
        // A getter that follows a parser is one of the parser's consumers, not an entry.
        let substantial = 5 * catalogue.reach.blocks(&own) >= catalogue.reach.blocks(&reached);
        let kind = call.objects().first().map(|(_, object)| object.kind.as_str());
        let fitness = builder.fitness() * appeal(catalogue, index);
        (named || substantial).then_some((named, Candidate { name, index, builder, kind, reached, own, fitness }))
    };
    [(base.clone(), usual)].into_iter().chain(variants).filter_map(candidate).collect()
}

fn name(catalogue: &Catalogue, index: usize) -> String {
    let label = &catalogue.calls[index].label;
    let base = identifier(label.split('(').next().unwrap_or_default());
    let overload =
        if label.contains('(') { format!("_{:04x}", catalogue.calls[index].key() >> 16) } else { String::new() };
    format!("entry_{}{overload}", &base[..base.len().min(100)])
}

/// Among functions that reach the same code, favours one whose document has a length, one with options to vary, and
/// the simpler one.
fn appeal(catalogue: &Catalogue, index: usize) -> f64 {
    let call = &catalogue.calls[index];
    let document = match call.document().map(|arg| &arg.value) {
        Some(Value::Memory { extent: Extent::Exact { .. }, .. }) => 1.1,
        None if call.repeats.is_some() => 1.2,
        _ => 1.0,
    };
    let options =
        call.args.iter().any(|arg| matches!(arg.value, Value::Number(Number::Flags { .. } | Number::Choice(_))));
    document * if options { 1.15 } else { 1.0 } * 0.98_f64.powi(call.args.len() as i32)
}

fn choose<'a>(catalogue: &Catalogue, chosen: &mut Vec<Candidate<'a>>, mut others: Vec<Candidate<'a>>) {
    let reach = &catalogue.reach;
    let mut worth = vec![1.0; catalogue.library.functions.len()];
    let promise = |worth: &[f64], chosen: &[Candidate], candidate: &Candidate| {
        let new_interface = candidate.kind.is_some() && chosen.iter().all(|other| other.kind != candidate.kind);
        let least = if new_interface { STILL_WORTH_BY_ANOTHER_INTERFACE } else { 0.0 };
        candidate.fitness
            * candidate.reached.iter().map(|f| worth[f].max(least) * f64::from(reach.weight(f))).sum::<f64>()
    };
    let best = others.iter().chain(chosen.iter()).map(|candidate| promise(&worth, &[], candidate)).fold(0.0, f64::max);
    let mut alike = Vec::new();
    for at in 0.. {
        if at == chosen.len() {
            let promises = others.iter().map(|candidate| promise(&worth, chosen, candidate));
            let next = promises.enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((next, _)) = next.filter(|(_, promise)| at < MAX_ENTRIES && *promise >= best * MIN_SHARE) else {
                break;
            };
            chosen.push(others.remove(next));
        }
        let latest = &chosen[at];
        let (own, gated) = (&latest.own, latest.builder.is_gated());
        for function in latest.reached.iter() {
            worth[function] *= if gated && own.contains(function) { STILL_WORTH_BEHIND_A_GATE } else { STILL_WORTH };
        }
        alike.extend(others.extract_if(.., |other| {
            let shared: u32 =
                other.reached.iter().filter(|f| latest.reached.contains(*f)).map(|f| reach.weight(f)).sum();
            let (theirs, ours) = (reach.blocks(&other.reached), reach.blocks(&latest.reached));
            f64::from(shared + 1) >= SAME * f64::from(theirs.max(ours))
        }));
    }
    choose_near(catalogue, chosen, alike);
}

/// Where every call can reach an interpreter by some long way, all look `alike`. This adds those that go straight there.
fn choose_near<'a>(catalogue: &Catalogue, chosen: &mut Vec<Candidate<'a>>, mut alike: Vec<Candidate<'a>>) {
    let (reach, calls) = (&catalogue.reach, &catalogue.calls);
    for _ in 0..MAX_NEAR_ENTRIES.min(MAX_ENTRIES.saturating_sub(chosen.len())) {
        // A wrapper of a chosen function is a call or two nearer to the same code.
        let mut known = Functions::default();
        chosen.iter().for_each(|one| known.add(&reach.near(&calls[one.index], NEAR + 2)));
        let gain = |one: &Candidate| {
            let near = reach.near(&calls[one.index], NEAR);
            let new = f64::from(near.iter().filter(|f| !known.contains(*f)).map(|f| reach.weight(f)).sum::<u32>());
            (new >= NEAR_SHARE * f64::from(reach.blocks(&one.reached))).then_some(new * one.fitness)
        };
        let gains = alike.iter().enumerate().filter_map(|(at, one)| Some((at, gain(one)?)));
        let Some((best, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { return };
        chosen.push(alike.remove(best));
    }
}

fn plan(catalogue: &Catalogue, name: String, entries: &[&Candidate]) -> Plan {
    let (mut calls, alone) = (Vec::new(), entries.len() == 1);
    let chains = entries.iter().map(|entry| {
        let mut builder = entry.builder.clone();
        let alone = alone && !catalogue.is_trusting(&catalogue.calls[entry.index]);
        if alone {
            builder.elaborate();
        }
        builder.finish(&mut calls, alone)
    });
    let chains = chains.collect();
    let entries = entries.iter().map(|entry| catalogue.calls[entry.index].function.clone()).collect();
    Plan { entries, chains, ..catalogue.plan(name, DriverKind::Entry, calls) }
}
