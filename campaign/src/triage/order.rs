//! Failures that come from calling a function too early or too late.
//!
//! These rules apply only to a null dereference, an assertion, a division by zero or an exit that no change of data cures:
//! the signs of state that the caller has not set up. An overflow or a stale pointer is never put down to order.

use super::lab::{Failure, Fault, Lab, Trial};
use super::{Evidence, Lesson};
use anyhow::Result;
use fuzzwright_synth::plan::{Call, Content, DriverKind, Fate};
use fuzzwright_synth::trace::Executed;
use fuzzwright_wire::input;

/// How many other calls are tried in front of the failing one.
const MAX_CANDIDATES: usize = 32;
/// A function that fails on the objects of this many producers is left out.
const MAX_BAD_PRODUCERS: usize = 4;
/// Words that say an object is finished with.
const ENDINGS: [&str; 12] =
    ["finish", "final", "close", "end", "stop", "shutdown", "done", "term", "abort", "cleanup", "fini", "deinit"];

/// The calls before the failing one that are there for their effect, rather than to make an object.
pub fn preparations<'f>(lab: &Lab, failure: &'f Failure) -> Vec<&'f Executed> {
    let before = &failure.trace.calls[..failure.trace.running().unwrap_or(failure.trace.calls.len())];
    let required = |executed: &Executed| {
        failure.trace.calls.iter().any(|later| lab.call(later).after.contains(&lab.call(executed).function))
    };
    before
        .iter()
        .filter(|executed| {
            executed.step.makes.is_empty() && !lab.plan.is_stage(executed.step.call) && !required(executed)
        })
        .collect()
}

pub fn explain(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    let trace = &failure.trace;
    if !matches!(failure.fault, Fault::Null | Fault::Assertion | Fault::Division | Fault::GaveUp) {
        return Ok(None);
    }
    let Some(running) = trace.running() else { return Ok(None) };
    let (executed, call) = (&trace.calls[running], lab.call(&trace.calls[running]));
    if let Some(failed) =
        trace.calls[..running].iter().rev().find(|earlier| earlier.ok == Some(false) && !earlier.step.uses.is_empty())
        && !lab.call(failed).fatal
    {
        let text = format!("after it fails, `{}` fails on the same object", call.function);
        return Ok(lab.teach(failure, lab.call(failed), text).fatal().done());
    }
    let names_parameter = |condition: &String| {
        call.args
            .iter()
            .any(|arg| condition.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == arg.name))
    };
    let precondition = failure.stack.len() == 1 && failure.report.assertion.as_ref().is_some_and(names_parameter);
    if evidence.needs_data(lab, failure)? {
        evidence
            .doubts
            .extend(precondition.then(|| "the assertion may state a precondition on the arguments".to_owned()));
        return Ok(precondition.then(|| too_short(lab, failure, executed)).flatten());
    }
    if lab.plan.kind == DriverKind::Entry && lab.plan.chains.iter().any(|chain| chain.steps.len() > 1) {
        // An entry driver's order is fixed, so the experiments are left to the sequence driver, which meets it too.
        return Ok(lab
            .teach(
                failure,
                call,
                "it fails here on every input tried, so some call is missing or out of order".to_owned(),
            )
            .done());
    }
    let (cures, earlier) = (cures(lab, failure, running)?, preparations(lab, failure));
    if let Some(last) = earlier.last().map(|earlier| lab.call(earlier)) {
        let name = last.function.to_lowercase();
        let ends = last.function == call.function || ENDINGS.iter().any(|word| name.contains(word));
        if ends
            || failure.fault == Fault::GaveUp
            || (failure.fault == Fault::Assertion && failure.stack.len() <= 2)
            || !cures.is_empty()
        {
            let text = format!("it fails after `{}` on every input tried, and not otherwise", last.function);
            return Ok(lab.teach(failure, call, text).not_after(&last.function).done());
        }
        return Ok(None);
    }
    if !cures.is_empty() {
        let text = format!("it fails on every input tried unless `{}` comes first", cures.join("` or `"));
        // One list cannot say "one of these and one of those". The later need stands, and inherits the earlier.
        return Ok(lab.teach(failure, call, text).after(cures).done());
    }
    let first = call.objects().first().and_then(|(arg, _)| executed.step.uses.get(&arg.name).copied());
    let producer = first.map(|slot| &lab.call(&trace.calls[trace.objects[slot.0].made_by]).function);
    let kind = first.and_then(|slot| trace.objects[slot.0].product.kind());
    let makers = lab
        .plan
        .calls
        .iter()
        .filter(|other| other.made_objects().iter().any(|(_, product)| product.kind() == kind))
        .count();
    Ok(match producer {
        Some(producer)
            if makers > 1
                && call.not_after.len() < MAX_BAD_PRODUCERS.min(makers - 1)
                && !call.not_after.contains(producer) =>
        {
            lab.teach(failure, call, format!("it fails on every input tried with an object from `{producer}`"))
                .not_after(producer)
                .done()
        }
        _ => lab
            .teach(
                failure,
                call,
                format!("it ends in {} on every input tried, whichever call comes first", failure.report.kind),
            )
            .exclude()
            .done(),
    })
}

/// An assertion on the arguments failed for an empty buffer.
fn too_short(lab: &Lab, failure: &Failure, executed: &Executed) -> Option<Lesson> {
    let call = lab.call(executed);
    let empty = |block: &str| {
        call.arg(block).is_some_and(|arg| executed.operands.bytes(arg.key()).is_some_and(<[u8]>::is_empty))
    };
    let length = call
        .args
        .iter()
        .find(|arg| matches!(&arg.value, fuzzwright_synth::plan::Value::LengthOf { block, .. } if empty(block)))?;
    lab.teach(failure, call, format!("it asserts that `{}` is not 0", length.name)).at_least(&length.name, 1).done()
}

/// The functions that let the failing call be made safely when they come just before it.
fn cures(lab: &mut Lab, failure: &Failure, running: usize) -> Result<Vec<String>> {
    let executed = &failure.trace.calls[running];
    let call = lab.call(executed);
    let first = call
        .objects()
        .first()
        .and_then(|(arg, _)| executed.step.uses.get(&arg.name))
        .and_then(|slot| failure.trace.objects[slot.0].product.kind());
    let prepares = |other: &&Call| match (other.objects().first(), first) {
        (Some((_, object)), Some(kind)) => {
            object.writes && !object.fate.consumes() && object.fate != Fate::Spent && lab.plan.fits(kind, &object.kind)
        }
        (None, None) => true,
        _ => false,
    };
    let mut candidates: Vec<_> =
        lab.plan.calls.iter().filter(prepares).filter(|other| other.function != call.function).collect();
    // Set-up is declared before use, and near it.
    let place = |other: &Call| lab.plan.calls.iter().position(|any| any.label == other.label).unwrap_or(0);
    candidates.sort_by_cached_key(|other| (place(other) > place(call), place(other).abs_diff(place(call))));
    let mut cures = Vec::new();
    for other in candidates
        .into_iter()
        .take(MAX_CANDIDATES)
        .filter(|_| lab.plan.kind == DriverKind::Sequence)
        .collect::<Vec<_>>()
    {
        let mut record = input::Call::new(other.key());
        for arg in
            other.all_args().into_iter().filter(|arg| arg.content().is_some_and(|content| content != Content::Blank))
        {
            record.set(arg.key(), b"1".to_vec());
        }
        let mut input = failure.input.clone();
        input.calls.insert(executed.record.min(input.calls.len()), record);
        if let Trial::Passed { trace, .. } = lab.attempt(input, failure)?
            && trace.calls.get(running).is_some_and(|inserted| inserted.ok == Some(true))
            && trace
                .calls
                .get(running + 1)
                .is_some_and(|again| again.step.call == executed.step.call && again.step.uses == executed.step.uses)
        {
            cures.push(other.function.clone());
        }
    }
    cures.dedup();
    Ok(cures)
}
