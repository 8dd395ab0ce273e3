//! Looks for a legal program beside the failing one, and weighs the difference.
//!
//! A library can have rules that neither its header nor its code shows, so the absence of a known rule proves little. The
//! failing program is walked back, one edit at a time, to one that makes the same call and passes. The failure is the
//! library's if only data differs, if evidence vouches for the number that differs, or if the library loses track of its
//! own memory among valid objects.

use crate::gate::{Doubt, Prediction, holds};
use crate::lab::{Attempt, Failure, Fault, Lab, first_maker, preparations, unusual};
use crate::{Witness, program};
use anyhow::Result;
use fuzzwright_model::contract::{FunctionContract, Source};
use fuzzwright_model::crash::{Place, SanitizerReport};
use fuzzwright_model::plan::{Arg, DriverKind, ECHOES, Number, SlotId, Value};
use fuzzwright_model::trace::Trace;
use fuzzwright_model::words;
use fuzzwright_wire::input::{self, Input};

/// An API trusts its callers if so many of the ordinary calls on one kind of object fail, and this part of them.
const TRUSTING: (usize, f64) = (5, 0.2);
/// How many of those calls are tried.
const ORDINARY_CALLS: usize = 32;
/// The library answers for a size that it allocates by, up to this.
const MODEST: i64 = 4096;

/// Which other bytes let the same calls, all of them still made, pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DataCure {
    /// None, or only bytes that make an earlier call fail: the failing call may fail whenever it is reached.
    Nothing,
    /// No bytes at all, which may only mean that the call then does nothing.
    Emptiness,
    /// Other bytes for an earlier call.
    Earlier,
    /// Other bytes for the failing call itself.
    Own,
}

/// The best passing program that differs in data alone.
pub struct OtherData {
    pub cure: DataCure,
    /// The failing call does its work there, or turns away data of the very same length. So it is no call that fails
    /// whenever it gets far enough.
    telling: bool,
    witness: Option<Witness>,
}

pub fn needs_data(lab: &mut Lab, failure: &Failure) -> Result<bool> {
    Ok(other_data(lab, failure)?.cure != DataCure::Nothing)
}

pub fn other_data(lab: &mut Lab, failure: &Failure) -> Result<OtherData> {
    let mut best = OtherData { cure: DataCure::Nothing, telling: false, witness: None };
    let Some(last) = failure.trace.calls.last() else { return Ok(best) };
    let holders = lab.arguments(failure).into_iter().filter(|(_, _, arg)| arg.carries_data());
    for (call, executed, arg) in holders.take(4) {
        let old = executed.operands.bytes(arg.key()).unwrap_or_default();
        let altered: Vec<_> = old.split_last().map(|(end, start)| [start, &[end ^ 1]].concat()).unwrap_or_default();
        let (shorter, same_length) = (&old[..old.len().saturating_sub(1)], vec![b'1'; old.len()]);
        for variant in [&altered, shorter, &old[..old.len() / 2], b"a", &same_length, &[b'1'; 64], &[]] {
            let cure = match variant {
                [] => DataCure::Emptiness,
                _ if call + 1 == failure.trace.calls.len() => DataCure::Own,
                _ => DataCure::Earlier,
            };
            if (cure, true) <= (best.cure, best.telling) || variant == old {
                continue;
            }
            let input = lab.changed(failure, call, arg.key(), Some(variant.to_vec()));
            let Attempt::Passed { trace, .. } = lab.attempt(input, failure)? else { continue };
            let Some(again) = trace.calls.iter().rfind(|made| made.step.call == last.step.call) else { continue };
            let telling = !variant.is_empty() && (again.ok != Some(false) || variant.len() == old.len());
            if (cure, telling) > (best.cure, best.telling) {
                let difference =
                    format!("`{}` of `{}` is {}", arg.name, lab.call(executed).function, program::bytes(old));
                best = OtherData { cure, telling, witness: Some(witness(lab, &trace, difference)) };
            }
        }
    }
    Ok(best)
}

fn witness(lab: &Lab, passing: &Trace, difference: String) -> Witness {
    Witness { program: program::text(lab.plan, &passing.calls), difference }
}

/// The program that an edit gives, if it passes and still makes the failing call.
fn neighbour(lab: &mut Lab, failure: &Failure, input: Input, difference: String) -> Result<Option<Witness>> {
    let Attempt::Passed { trace, .. } = lab.attempt(input, failure)? else { return Ok(None) };
    let makes_it =
        failure.running().is_none_or(|running| trace.calls.iter().any(|made| made.step.call == running.step.call));
    Ok(makes_it.then(|| witness(lab, &trace, difference)))
}

/// The passing program with one number at its default, and whether the failing value is one that is declared.
fn other_number(lab: &mut Lab, failure: &Failure) -> Result<Option<(Witness, bool)>> {
    for (index, executed, arg) in lab.arguments(failure) {
        let (Some(value), call) = (unusual(executed, arg), lab.call(executed)) else { continue };
        let difference = format!("`{}` of `{}` is {}", arg.name, call.function, program::number(arg, value));
        if let Some(witness) = neighbour(lab, failure, lab.changed(failure, index, arg.key(), None), difference)? {
            return Ok(Some((witness, lab.is_declared_value(call, arg))));
        }
    }
    Ok(None)
}

/// The passing program with one call fewer.
fn fewer_calls(lab: &mut Lab, failure: &Failure) -> Result<Option<Witness>> {
    let earlier = &failure.trace.calls[..failure.trace.running().unwrap_or(failure.trace.calls.len())];
    for (index, executed) in earlier.iter().enumerate().rev() {
        let difference = format!("it also calls `{}`, as call {}", lab.call(executed).function, index + 1);
        let Some(input) = lab.without(failure, executed) else { continue };
        if let Some(witness) = neighbour(lab, failure, input, difference)? {
            return Ok(Some(witness));
        }
    }
    Ok(None)
}

/// Whether the library shows that it answers for a number: it turns larger ones away, sizes a block by it in the same
/// call, or only asks whether it is zero.
pub fn answers_for(
    lab: &mut Lab,
    failure: &Failure,
    index: usize,
    arg: &Arg,
    value: i64,
    (default, max): (i64, i64),
) -> Result<bool> {
    let place = |report: &SanitizerReport| {
        report.region.as_ref().map(|at| (report.address.map(|to| to.wrapping_sub(at.start)), at.size))
    };
    let with = |lab: &mut Lab, value| lab.attempt(lab.with_number(failure, index, arg, value), failure);
    if lab.overran_its_own(failure) {
        let (own, mut places) = (place(&failure.report), Vec::new());
        for other in [value.clamp(0, MODEST) + 8, 1, 1000] {
            places.push(if let Attempt::Same(again) = with(lab, other)? { place(&again.report) } else { None });
        }
        let only_tested =
            matches!(&arg.value, Value::Number(Number::Any { default: 0, interesting }) if *interesting == [0]);
        let resized = places[0].zip(own).is_some_and(|(other, own)| other.1 > own.1) && (1..=MODEST).contains(&value);
        if resized || (only_tested && places.iter().all(|other| *other == own)) {
            lab.answered = true;
            return Ok(true);
        }
    }
    let deep_assertion = failure.fault == Fault::Assertion && failure.stack.len() > 2;
    let mut checked = value > default && value < max;
    checked &= deep_assertion || matches!(failure.fault, Fault::OutOfBounds | Fault::Null | Fault::Division);
    for larger in [value.saturating_mul(2).saturating_add(16).min(max), max] {
        // A wild access can land in valid memory, so passing is not enough. The failing call must have taken another path,
        // and an earlier call must have said no.
        checked = checked
            && match with(lab, larger)? {
                Attempt::Passed { counters, .. } if failure.trace.running() == Some(index) => {
                    !failure.counters.iter().all(|hit| counters.contains(hit))
                }
                Attempt::Passed { trace, .. } => {
                    trace.calls.get(index).is_some_and(|executed| executed.ok == Some(false))
                }
                _ => false,
            };
    }
    lab.answered |= checked;
    Ok(checked)
}

/// Why a failure is the library's.
pub struct Conviction {
    pub rule: &'static str,
    pub text: &'static str,
    pub witness: Witness,
}

/// `stated` is what the user or the documentation says that allows the failing call.
pub fn weigh(lab: &mut Lab, failure: &Failure, stated: Option<&str>) -> Result<Result<Conviction, Doubt>> {
    let (trace, running) = (&failure.trace, failure.running());
    let subject = running.map_or_else(|| failure.function().to_owned(), |executed| lab.call(executed).function.clone());
    let doubt = |rule, text: &str| Ok(Err(Doubt { rule, subject: subject.clone(), text: text.to_owned() }));
    if let Some(statement) = stated {
        let before = &trace.calls[..trace.running().unwrap_or(trace.calls.len())];
        let difference = format!("it goes on to call `{subject}`, and {statement}");
        let witness = Witness { program: program::text(lab.plan, before), difference };
        return Ok(Ok(Conviction { rule: "stated-value", text: "it fails on what is stated to be legal", witness }));
    }
    if let Some((index, echo)) = trace.running().and_then(|at| Some((at, lab.call(&trace.calls[at]).echo.as_ref()?)))
        && trace.calls[index].operands.echoes()
        && failure.fault == Fault::Stale
    {
        let difference = format!("`{}` of `{subject}` is what `{}` gave for that object", echo.arg, echo.getter);
        let input = lab.changed(failure, index, input::arg_key(ECHOES), None);
        if let Some(witness) = neighbour(lab, failure, input, difference)? {
            return Ok(Ok(Conviction {
                rule: "own-value",
                text: "a setter frees the value that it is being given",
                witness,
            }));
        }
    }
    let data = other_data(lab, failure)?;
    let (prepared, one_object) = (preparations(lab, failure), trace.objects.len() <= 1);
    let extra = prepared.iter().filter(|executed| !lab.is_planned(executed)).count();
    let borrowed =
        trace.calls.iter().flat_map(|executed| executed.step.uses.values()).any(|slot| lab.is_lent(trace, *slot));
    let (own, sized_here) = (lab.is_own_memory(failure), lab.overran_its_own(failure));
    let number = other_number(lab, failure)?;
    let data_alone = data.cure == DataCure::Own && number.is_none() && extra == 0;

    let is_plain = sized_here || (data_alone && data.telling);
    if !is_plain && failure.fault != Fault::Stale {
        let along_a_chain = data.telling && number.is_none() && extra == 0 && !lab.plan.chains.is_empty();
        if let Some(kind) = trusting_api(lab, failure)?.filter(|_| !along_a_chain) {
            let text = format!(
                "many ordinary calls on a `{kind}` fail, so it trusts its callers, and this takes more than data"
            );
            return Ok(Err(Doubt { rule: "trusting-api", subject: kind, text }));
        }
        if failure.fault == Fault::OutOfBounds && !lab.answered && needs_bare_length(lab, failure)? {
            return doubt(
                "bare-length",
                "it needs a length that comes with no data, and may have to fit room that was asked for before",
            );
        }
    }
    if !one_object && !failure.report.write && !failure.held().is_empty() {
        return doubt(
            "wrong-sort",
            "the memory at fault is an object that the caller held, which may be of the wrong sort for this call",
        );
    }
    // A call that only reads an object, or releases it, must cope with any that a parser can make.
    let only_reads = running.is_none_or(|executed| {
        !executed.step.makes.is_empty() || lab.call(executed).objects().iter().all(|(_, object)| !object.writes)
    });
    let unset = matches!(failure.fault, Fault::Null | Fault::Assertion) || failure.report.kind == "SEGV";
    let several = (prepared.len() > 1 && !one_object)
        || (borrowed && !prepared.is_empty())
        || (unset && (extra > 1 || trace.objects.len() > 2));
    let by_data = match data.cure {
        DataCure::Nothing => Err(("no-witness", "no change of data cures it, so the calls themselves may be wrong")),
        _ if !data.telling && looks_before_an_argument(failure) => Err((
            "no-witness",
            "it looks in front of an argument whenever it does its work, so that may have to come from the library",
        )),
        _ if trace.objects.is_empty() || (own && !borrowed) => Ok(()),
        _ if !data.telling && (unset || data.cure == DataCure::Emptiness) => {
            Err(("no-witness", "any data that it works on causes it, so the calls themselves may be wrong"))
        }
        DataCure::Earlier if !only_reads && trace.calls.iter().any(|executed| !lab.is_planned(executed)) => {
            Err(("unvouched-state", "the failing call may not be meant for an object in this state"))
        }
        _ if several && !(sized_here && data.telling) => {
            Err(("unvouched-calls", "it takes several calls, which may not be meant to go together"))
        }
        _ => Ok(()),
    };
    let refusal = match (by_data, data.witness) {
        (Ok(()), Some(witness)) => {
            return Ok(Ok(Conviction { rule: "only-data", text: "the same calls pass with other data", witness }));
        }
        (Err(refusal), _) => refusal,
        (Ok(()), None) => ("no-witness", "no program near it passes"),
    };
    let vouched = number.as_ref().is_some_and(|(_, declared)| lab.answered || (*declared && extra == 0));
    if let Some((witness, _)) = number.clone().filter(|_| vouched && one_object && !unset) {
        return Ok(Ok(Conviction {
            rule: "vouched-number",
            text: "it takes a number that the library declares, checks or allocates by",
            witness,
        }));
    }
    if own && !borrowed && !passed_twice(trace) {
        let witness = if let Some((witness, _)) = number { Some(witness) } else { fewer_calls(lab, failure)? };
        if let Some(witness) = witness {
            return Ok(Ok(Conviction {
                rule: "own-memory",
                text: "the library loses track of its own memory among valid objects",
                witness,
            }));
        }
    }
    doubt(refusal.0, refusal.1)
}

fn looks_before_an_argument(failure: &Failure) -> bool {
    failure.report.address.zip(in_callers_heap(failure)).is_some_and(|(address, start)| address < start)
}

/// The start of the block at fault, if the driver allocated it.
fn in_callers_heap(failure: &Failure) -> Option<u64> {
    let region = failure.report.region.as_ref()?;
    (region.place == Place::Heap && failure.allocated_by.is_empty()).then_some(region.start)
}

/// Few functions say whether one object may stand for two of their arguments.
fn passed_twice(trace: &Trace) -> bool {
    trace.calls.iter().any(|executed| {
        let slots: Vec<&SlotId> = executed.step.uses.values().collect();
        (1..slots.len()).any(|at| slots[..at].contains(&slots[at]))
    })
}

/// Whether an overrun needs a length that came with no data, in the failing call or in one that is known not to check it,
/// or in any call if the memory is the caller's.
/// Such a number may count what the caller has put into room that it asked the object for.
fn needs_bare_length(lab: &mut Lab, failure: &Failure) -> Result<bool> {
    let is_callers = lab.culprit(failure).is_some() || in_callers_heap(failure).is_some();
    for (index, executed, arg) in lab.arguments(failure) {
        let call = lab.call(executed);
        let unchecked = lab.role(call, arg).is_some_and(|role| role.source == Source::Experiment);
        if matches!(arg.value, Value::Number(Number::Any { .. } | Number::Range { .. }))
            && words::has(&arg.name, words::LENGTH)
            && call.args.iter().all(|other| other.content().is_none())
            && !executed.step.uses.is_empty()
            && (Some(index) == failure.trace.running() || unchecked || is_callers)
            && holds(lab, failure, lab.with_number(failure, index, arg, 0), &Prediction::Cures)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The kind of one of the failing call's objects, if many functions fail on a fresh one or have had to be restricted.
fn trusting_api(lab: &mut Lab, failure: &Failure) -> Result<Option<String>> {
    let (plan, trace) = (lab.plan, &failure.trace);
    let user = trace.calls.iter().rfind(|executed| !executed.step.uses.is_empty());
    let Some((user, maker)) = user.and_then(|user| Some((user, first_maker(plan, trace, user)?))) else {
        return Ok(None);
    };
    let kind = &lab.call(user).objects()[0].1.kind;
    let is_many = |failing: usize, all: usize| failing >= TRUSTING.0 && failing as f64 >= all as f64 * TRUSTING.1;
    let restricted = |contract: &FunctionContract| {
        let orders = [&contract.after, &contract.not_after].into_iter().flatten().map(|fact| fact.source);
        let roles = contract.params.values().filter_map(|param| Some(param.role.as_ref()?.source));
        orders
            .chain(roles)
            .chain(contract.exclude.as_ref().map(|fact| fact.source))
            .any(|source| source == Source::Experiment)
    };
    let learned = lab.functions_on(kind).filter(|(_, contract)| restricted(contract)).count();
    if is_many(learned, lab.functions_on(kind).count()) {
        return Ok(Some(kind.clone()));
    }
    let takes_it_alone =
        |call: &&fuzzwright_model::plan::Call| matches!(call.objects()[..], [(_, only)] if only.kind == *kind);
    let calls: Vec<_> =
        plan.calls.iter().filter(takes_it_alone).filter(|_| plan.kind == DriverKind::Sequence).collect();
    let (mut failing, sample) = (0, calls.iter().step_by(calls.len().div_ceil(ORDINARY_CALLS).max(1)));
    for call in sample.clone().filter(|_| calls.len() >= TRUSTING.0) {
        let mut input = failure.input.clone();
        input.calls.truncate(maker.record + 1);
        input.calls.push(input::Call::new(call.key()));
        failing += usize::from(lab.run_any(input)?.is_some_and(|other| other.function() != failure.function()));
    }
    Ok(is_many(failing, sample.count()).then(|| kind.clone()))
}
