//! Programs as inputs of the sequence drivers, which vary their arguments and calls, and their data as samples.

use super::step::{Step, ThingId, find};
use super::{Program, Programs};
use fuzzwright_model::api::Api;
use fuzzwright_model::contract::Role;
use fuzzwright_model::plan::{self, Plan, Value};
use fuzzwright_model::usage::Usage;
use fuzzwright_wire::input::{Input, number_bytes};
use fuzzwright_wire::schema::NO_OBJECT;
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// A sequence driver makes 64 calls, and a seed leaves room for a few more.
const MAX_CALLS: usize = 56;
/// Every driver runs every sample, so they are held to this many and this size, and to so many bytes in all. Guesses.
const MAX_SAMPLES: usize = 500;
const MAX_SAMPLE: usize = 256 << 10;
const MAX_SAMPLE_BYTES: usize = 3 << 20;
/// How many samples come from one function's buffers. Most of a long series are rows or chunks of one document.
const SAMPLES_FROM_A_FUNCTION: usize = 100;

impl Step<'_> {
    /// The call of a plan that makes this step: of a variadic function's, the one for the same request.
    pub(super) fn call_in<'p>(
        &self,
        calls: impl IntoIterator<Item = &'p plan::Call>,
        api: &Api,
    ) -> Option<&'p plan::Call> {
        let names = LazyCell::new(|| {
            let constants =
                api.families.iter().flat_map(|family| &family.constants).chain(api.enums.values().flatten());
            Vec::from_iter(constants.filter(|constant| self.numbers.iter().any(|(_, value)| *value == constant.value)))
        });
        let is_request = |arg: &plan::Arg| match (&arg.value, find(&self.numbers, &arg.name)) {
            (Value::Fixed(name), Some(&value)) => {
                name.parse() == Ok(value)
                    || names.iter().any(|constant| constant.value == value && constant.name == *name)
            }
            _ => false,
        };
        let mut calls = calls.into_iter().filter(|call| call.function == self.function() && self.is_call());
        calls.find(|call| call.label == call.function || call.args.iter().any(is_request))
    }
}

impl Program<'_> {
    /// Its first `steps` as an input of a sequence driver, with loops folded to fit. `None` if the driver lacks most of it.
    pub fn seed(&self, steps: usize, plan: &Plan, api: &Api) -> Option<Input> {
        let made = self.steps[..steps].iter().filter(|step| step.ok || step.nulls.is_empty());
        let made: Vec<_> = made.filter_map(|step| Some((step, step.call_in(&plan.calls, api)?))).collect();
        if made.len() * 2 <= steps {
            return None;
        }
        let folded = [usize::MAX, 8, 3, 2]
            .into_iter()
            .map(|rounds| fold(&made, rounds))
            .find(|folded| folded.len() <= MAX_CALLS);
        let mut folded = folded.unwrap_or_else(|| fold(&made, 1));
        // What only reads is the least likely to be needed by what follows.
        while let Some(at) =
            folded.iter().rposition(|(step, call)| is_idle(step, call)).filter(|_| folded.len() > MAX_CALLS)
        {
            folded.remove(at);
        }
        let mut live: Vec<(ThingId, &str)> = Vec::new();
        let records = folded.into_iter().take(MAX_CALLS).map(|(step, call)| {
            let mut record = step.record(call);
            let mut passed = Vec::new();
            for (arg, object) in call.objects() {
                let id = find(&step.uses, &arg.name);
                let mut fitting =
                    live.iter().rev().filter(|(other, kind)| plan.fits(kind, &object.kind) && !passed.contains(other));
                let pick =
                    id.map_or(Some(NO_OBJECT), |id| fitting.position(|(other, _)| other == id).map(|at| at as i64));
                pick.filter(|pick| *pick != 0).into_iter().for_each(|pick| record.set(arg.key(), number_bytes(pick)));
                passed.extend(id.filter(|_| object.writes));
                live.retain(|(other, _)| !object.fate.consumes() || Some(other) != id);
            }
            for (name, product) in call.made_objects() {
                let is_held = find(&step.twins, name).is_some_and(|twin| live.iter().any(|(id, _)| id == twin));
                live.extend(find(&step.makes, name).copied().zip(product.kind()).filter(|_| !is_held));
            }
            record
        });
        Some(Input { document: Vec::new(), calls: records.collect() })
    }
}

fn is_idle(step: &Step, call: &plan::Call) -> bool {
    step.seen.call.new_edges == 0
        && step.blocks.is_empty()
        && call.made_objects().is_empty()
        && !step.answers.is_empty()
        && step.manner.contract.params.keys().any(|name| matches!(step.role(name), Some(Role::Out(_))))
}

/// Keeps the first `rounds` of each call, unless it needs what a later one made.
fn fold<'s, 'a, 'p>(steps: &[(&'s Step<'a>, &'p plan::Call)], rounds: usize) -> Vec<(&'s Step<'a>, &'p plan::Call)> {
    let (mut times, mut dropped): (HashMap<&str, usize>, HashSet<ThingId>) = Default::default();
    let kept = steps.iter().filter(|(step, call)| {
        let is_possible = !step.uses.iter().any(|(_, id)| dropped.contains(id));
        let times = times.entry(&call.label).or_default();
        *times += usize::from(is_possible);
        let is_kept = is_possible && *times <= rounds;
        dropped.extend(step.makes.iter().map(|(_, id)| *id).filter(|_| !is_kept));
        is_kept
    });
    kept.copied().collect()
}

impl Programs<'_> {
    /// The files that the tests read and the buffers that they passed: first those that reached new code, then short ones.
    pub fn samples(&self, usages: &[Usage]) -> Vec<Vec<u8>> {
        let mut found: Vec<(bool, bool, &[u8])> = Vec::new();
        for usage in usages {
            let own = usage.runs.iter().flat_map(|run| &run.files).map(|file| (file, true));
            let own = own.chain(usage.samples.iter().map(|file| (file, false)));
            let opened = usage.calls().flat_map(|call| call.files.iter().map(|used| (&used.file, call.new_edges > 0)));
            found.extend(own.chain(opened).filter_map(|(file, is_new)| Some((true, is_new, usage.bytes(file.bytes?)))));
        }
        let mut steps: Vec<_> = self.all.iter().flat_map(|program| &program.steps).collect();
        steps.sort_by_key(|step| Reverse(step.seen.call.new_edges));
        let mut taken: HashMap<&str, HashSet<&[u8]>> = HashMap::new();
        for step in steps {
            let is_whole = |name: &String| {
                !matches!(
                    step.role(name),
                    Some(Role::Rows(_) | Role::Buffer(fuzzwright_model::contract::Size::Unknown))
                )
            };
            let blocks = step.blocks.iter().filter(|(name, _)| step.data.contains(name) && is_whole(name));
            for bytes in blocks.map(|(_, bytes)| bytes).chain(&step.stream).filter(|bytes| bytes.len() > 1) {
                let taken = taken.entry(step.function()).or_default();
                if taken.len() < SAMPLES_FROM_A_FUNCTION && taken.insert(bytes) {
                    found.push((false, step.seen.call.new_edges > 0, bytes));
                }
            }
        }
        found.sort_by_key(|(is_file, is_new, bytes)| (Reverse(u8::from(*is_file) + u8::from(*is_new)), bytes.len()));
        let (mut distinct, mut total) = (HashSet::new(), 0);
        let fitting = found.into_iter().map(|(.., bytes)| bytes).filter(|bytes| {
            let fits = (1..=MAX_SAMPLE).contains(&bytes.len())
                && total + bytes.len() <= MAX_SAMPLE_BYTES
                && distinct.insert(*bytes);
            total += if fits { bytes.len() } else { 0 };
            fits
        });
        fitting.take(MAX_SAMPLES).map(<[u8]>::to_vec).collect()
    }
}
