//! Failures that come from calling a function too early or too late.
//!
//! Only a null dereference, an assertion, a division by zero, an exit or a free of garbage can teach an order: they are the
//! signs of state that the caller has not set up. An overflow or a stale pointer is never put down to order.

use super::lab::{Failure, Fault, Lab, Trial};
use super::minimize::DataCure;
use super::producers::{first_maker, makers_for, wrong_producer};
use super::{Evidence, Lesson};
use anyhow::Result;
use fuzzwright_analyzer::contract::{FunctionContract, Role, words};
use fuzzwright_synth::plan::{Arg, Call, CallId, DriverKind, Fate, Object, Value};
use fuzzwright_synth::trace::{Executed, Trace};
use fuzzwright_wire::input;
use std::collections::BTreeSet;

/// How many other calls are tried in front of the failing one.
const MAX_CANDIDATES: usize = 32;
/// Words that say an object is finished with.
const ENDINGS: &str = "*finish finished final finalize finalise *close end stop shutdown done term terminate abort \
                       cleanup fini deinit";

/// The calls before the last one that are there for their effect, rather than to make an object.
pub fn preparations<'f>(lab: &Lab, failure: &'f Failure) -> Vec<&'f Executed> {
    let before = &failure.trace.calls[..failure.trace.running().unwrap_or(failure.trace.calls.len().saturating_sub(1))];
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
    if matches!(failure.fault, Fault::Slow | Fault::Exhausted | Fault::Leak) {
        return Ok(None);
    }
    let unset = matches!(failure.fault, Fault::Null | Fault::Assertion | Fault::Division | Fault::GaveUp);
    if let Some(running) = trace.running().filter(|_| matches!(failure.fault, Fault::Null | Fault::Assertion)) {
        let connections = cures(lab, failure, running, connects)?;
        if !connections.is_empty() {
            return Ok(must_follow(lab, failure, lab.call(&trace.calls[running]), &connections));
        }
    }
    let wild = failure.fault == Fault::BadFree || failure.report.kind == "SEGV";
    if (failure.fault == Fault::Null || !evidence.needs_data(lab, failure)?)
        && let Some(lesson) = wrong_producer(lab, failure, unset || wild, evidence)?
    {
        return Ok(Some(lesson));
    }
    // A wild address with no data behind it is most likely a pointer that nothing has set yet.
    if let Some(running) =
        trace.running().filter(|_| failure.fault == Fault::OutOfBounds && failure.report.kind == "SEGV")
        && preparations(lab, failure).is_empty()
        && !evidence.needs_data(lab, failure)?
    {
        let cures = cures(lab, failure, running, |_| true)?;
        return Ok(must_follow(lab, failure, lab.call(&trace.calls[running]), &cures).filter(|_| !cures.is_empty()));
    }
    let Some(running) = trace.running().filter(|_| unset) else { return Ok(None) };
    let call = lab.call(&trace.calls[running]);
    if let Some(failed) =
        trace.calls[..running].iter().rev().find(|earlier| earlier.ok == Some(false) && !earlier.step.uses.is_empty())
        && !lab.call(failed).fatal
    {
        let text = format!("after it fails, `{}` fails on the same object", call.function);
        return Ok(lab.teach(failure, lab.call(failed), text).fatal().done());
    }
    // That a call survives with no data at all does not show that the data is at fault.
    let data_cure = evidence.data_cure(lab, failure)?;
    let only_emptiness = data_cure == DataCure::Emptiness;
    if data_cure != DataCure::Nothing && (!only_emptiness || preparations(lab, failure).is_empty()) {
        return with_some_data(lab, failure, running, evidence);
    }
    if lab.plan.kind == DriverKind::Entry && lab.plan.chains.iter().any(|chain| chain.steps.len() > 1) {
        // An entry driver's order is fixed, so the experiments are left to the sequence driver, which meets it too.
        let text = "it fails here on every input tried, so some call is missing or out of order";
        return Ok(lab.teach(failure, call, text.to_owned()).done());
    }
    let cures = cures(lab, failure, running, |_| true)?;
    if let Some(last) = preparations(lab, failure).last().map(|earlier| lab.call(earlier)) {
        let ends = last.function == call.function || ends_its_use(&last.function);
        let refused = failure.fault == Fault::GaveUp || (failure.fault == Fault::Assertion && failure.stack.len() <= 2);
        let text = format!("it fails after `{}` on every input tried, and not otherwise", last.function);
        return Ok((ends || refused || !cures.is_empty())
            .then(|| lab.teach(failure, call, text).not_after([last.function.as_str()]).done())
            .flatten());
    }
    // With several objects of one kind, a cure may only have changed how they are related.
    let kinds: BTreeSet<_> = trace.objects.iter().map(|handle| handle.product.kind()).collect();
    if kinds.len() < trace.objects.len()
        && call.objects().len() < 2
        && trace.objects.iter().all(|handle| handle.product.release.is_some())
    {
        return Ok(None);
    }
    if adds_a_part(trace) {
        return Ok(None);
    }
    if !cures.is_empty() {
        return Ok(must_follow(lab, failure, call, &cures));
    }
    let text = format!("it ends in {} on every input tried, whichever call comes first", failure.report.kind);
    Ok(lab.teach(failure, call, text).exclude().done())
}

/// Whether a function's name, apart from its class and its parameters, says that an object is finished with.
fn ends_its_use(id: &str) -> bool {
    id.split('(').next().and_then(|name| name.rsplit("::").next()).is_some_and(|name| words::has(name, ENDINGS))
}

/// A failure that only some data shows may still come from a call that is missing.
fn with_some_data(lab: &mut Lab, failure: &Failure, running: usize, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    let (executed, call) = (&failure.trace.calls[running], lab.call(&failure.trace.calls[running]));
    let condition = failure.report.assertion.as_deref().unwrap_or_default();
    let asserted: Vec<_> = words::identifiers(condition).filter_map(|word| call.arg(word)).collect();
    if failure.stack.len() == 1 && !asserted.is_empty() {
        evidence.doubts.push("the assertion may state a precondition on the arguments".to_owned());
        return Ok(too_short(lab, failure, executed).or_else(|| unstated_index(lab, failure, call, &asserted)));
    }
    if failure.fault == Fault::Division || executed.step.uses.is_empty() {
        return Ok(None);
    }
    // Repeating a call with its defaults would only undo an option.
    let made: Vec<_> = failure.trace.calls.iter().map(|executed| &lab.call(executed).label).collect();
    let cures = cures(lab, failure, running, |other| !made.contains(&&other.label))?;
    let emptiness = evidence.data_cure(lab, failure)? == DataCure::Emptiness;
    if !cures.is_empty() && emptiness && lab.plan.chains.is_empty() && !adds_a_part(&failure.trace) {
        return Ok(must_follow(lab, failure, call, &cures));
    }
    evidence
        .doubts
        .extend(cures.first().map(|cure| format!("calling `{}` first cures it, and may be required", cure.function)));
    let untried = untried_connection(lab, call);
    evidence
        .doubts
        .extend(untried.map(|name| format!("`{name}` may have to come first, which this driver cannot try")));
    Ok(None)
}

/// Whether a call is there for what it adds to an object, since nothing uses what it makes. The failing call passes without
/// it, so it lacks no prerequisite.
fn adds_a_part(trace: &Trace) -> bool {
    let is_used = |slot| trace.calls.iter().any(|executed| executed.step.uses.values().any(|used| used == slot));
    let steps = trace.calls.iter().map(|executed| &executed.step);
    steps.filter(|step| !step.uses.is_empty() && !step.makes.is_empty()).any(|step| !step.makes.values().any(is_used))
}

/// A function outside the plan that gives the call's object a callback or a file.
fn untried_connection<'a>(lab: &Lab<'_, 'a>, call: &Call) -> Option<&'a String> {
    let kind = &call.objects().first()?.1.kind;
    let connects = |contract: &FunctionContract| {
        let roles = || contract.params.values().filter_map(|param| Some(&param.role.as_ref()?.value));
        roles().any(|role| matches!(role, Role::Object(other) if other == kind))
            && roles().any(|role| matches!(role, Role::Callback(_) | Role::Stream(_) | Role::Descriptor(_)))
    };
    let outside =
        lab.bench.contracts.functions.iter().filter(|(id, _)| lab.plan.calls.iter().all(|call| call.function != **id));
    outside.into_iter().find(|(_, contract)| connects(contract)).map(|(id, _)| id)
}

/// Whether the call connects an object to the outside.
fn connects(call: &Call) -> bool {
    call.all_args().iter().any(|arg| matches!(arg.value, Value::Callback(_) | Value::File { .. }))
}

fn must_follow(lab: &Lab, failure: &Failure, call: &Call, cures: &[&Call]) -> Option<Lesson> {
    let mut names: Vec<_> = cures.iter().map(|cure| cure.function.clone()).collect();
    names.dedup();
    let mut teacher = lab.teach(failure, call, format!("it fails unless `{}` comes first", names.join("` or `")));
    // An entry driver has only some of the calls that might cure it, and a partial list would forbid the right one.
    if lab.plan.kind == DriverKind::Entry {
        return teacher.done();
    }
    // One list cannot say "one of these and one of those", so the new prerequisites inherit the old.
    let follows = |cure: &Call| {
        lab.plan.calls.iter().any(|old| call.after.contains(&old.function) && old.after.contains(&cure.function))
    };
    for cure in cures.iter().filter(|cure| {
        !call.after.is_empty() && cure.after.is_empty() && !call.after.contains(&cure.function) && !follows(cure)
    }) {
        teacher = teacher.after(&cure.function, call.after.clone());
    }
    teacher.after(&call.function, names).done()
}

/// An assertion on the arguments failed for an empty buffer.
fn too_short(lab: &Lab, failure: &Failure, executed: &Executed) -> Option<Lesson> {
    let call = lab.call(executed);
    let empty = |block: &str| {
        call.arg(block).is_some_and(|arg| executed.operands.bytes(arg.key()).is_some_and(<[u8]>::is_empty))
    };
    let length = call.args.iter().find(|arg| matches!(&arg.value, Value::LengthOf { block, .. } if empty(block)))?;
    lab.teach(failure, call, format!("it asserts that `{}` is not 0", length.name)).at_least(&length.name, 1).done()
}

/// A function that takes no document asserts that a number fits the state of an object, as an index must.
fn unstated_index(lab: &Lab, failure: &Failure, call: &Call, asserted: &[&Arg]) -> Option<Lesson> {
    let number = asserted.iter().find(|arg| matches!(arg.value, Value::Number(_)))?;
    let object = asserted.iter().find(|arg| arg.object().is_some() && call.document().is_none())?;
    let text =
        format!("it asserts that `{}` fits the state of `{}`, which no contract can say", number.name, object.name);
    lab.teach(failure, call, text).exclude().done()
}

/// The calls that let the failing one be made safely when they come before it.
fn cures<'a>(
    lab: &mut Lab<'_, 'a>,
    failure: &Failure,
    running: usize,
    among: impl Fn(&Call) -> bool,
) -> Result<Vec<&'a Call>> {
    let (plan, trace, executed) = (lab.plan, &failure.trace, &failure.trace.calls[running]);
    let first = lab.call(executed).objects().first().and_then(|(arg, _)| executed.step.uses.get(&arg.name));
    let first = first.and_then(|slot| trace.objects[slot.0].product.kind());
    let prepares = |other: &Call| {
        let changes = |object: &Object, kind| {
            object.writes && !object.fate.consumes() && object.fate != Fate::Spent && plan.fits(kind, &object.kind)
        };
        first.map_or(other.objects().is_empty(), |kind| other.objects().iter().any(|(_, object)| changes(object, kind)))
    };
    let other = |id: &CallId| *id != executed.step.call && !plan.is_stage(*id);
    let mut candidates: Vec<_> =
        plan.ids().filter(|id| other(id) && among(plan.call(*id)) && prepares(plan.call(*id))).collect();
    // Set-up is declared before use, and near it.
    candidates.sort_by_key(|id| (*id > executed.step.call, id.0.abs_diff(executed.step.call.0)));
    let made_at = first_maker(plan, trace, executed).map(|made| made.record);
    let mut cures = Vec::new();
    for id in candidates.into_iter().take(MAX_CANDIDATES) {
        let mut record = input::Call::new(plan.call(id).key());
        for arg in plan.call(id).all_args().into_iter().filter(|arg| arg.carries_data()) {
            record.set(arg.key(), b"1".to_vec());
        }
        // Other objects that the candidate needs are made first, so that the failing call's own stay the newest.
        let mut input = failure.input.clone();
        if plan.kind == DriverKind::Sequence {
            input.calls.insert(executed.record.min(input.calls.len()), record);
            input.calls.splice(0..0, makers_for(plan, plan.call(id), first));
        } else {
            input.calls.push(record);
        }
        // A candidate that makes an object can turn the failing call to another one, which cures nothing.
        let added = input.calls.len() - failure.input.calls.len() - 1;
        let on_same_object = |passed: &Trace, again: &Executed| {
            let before = made_at.map(|record| record + added);
            plan.kind == DriverKind::Entry || first_maker(plan, passed, again).map(|made| made.record) == before
        };
        if let Trial::Passed { trace: passed, .. } = lab.attempt(input, failure)?
            && let Some(inserted) = passed.calls.iter().rposition(|made| made.step.call == id && made.ok == Some(true))
            && passed.calls[inserted..]
                .iter()
                .any(|again| again.step.call == executed.step.call && on_same_object(&passed, again))
        {
            cures.push(plan.call(id));
        }
    }
    Ok(cures)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_whole_word_ends_the_use_of_an_object() {
        for name in ["stream_end", "inflateEnd", "gzclose", "SHA1_Final", "db_finalize", "ns::File::close(int)"] {
            assert!(super::ends_its_use(name), "{name}");
        }
        for name in ["list_append", "render", "send", "determine", "add_definition", "Stop::add", "seek(End)"] {
            assert!(!super::ends_its_use(name), "{name}");
        }
    }
}
