//! Failures that come from calling a function too early or too late.
//!
//! Only a null dereference, an assertion, a division by zero, an exit or a wild pointer can teach an order: they are the
//! signs of state that the caller has not set up. An overflow or a stale pointer is never put down to order.

use super::Proposals;
use super::producers::{makers_for, wrong_producer};
use crate::gate::Prediction;
use crate::lab::{Attempt, Failure, Fault, Lab, first_maker, preparations};
use crate::lesson::Teacher;
use crate::witness::{DataCure, other_data};
use anyhow::Result;
use fuzzwright_model::contract::{FunctionContract, Relation, Role, Term};
use fuzzwright_model::plan::{Arg, Call, CallId, DriverKind, Fate, Object, Value};
use fuzzwright_model::trace::{Executed, Trace};
use fuzzwright_model::words;
use fuzzwright_wire::input::{self, Input};
use std::collections::BTreeSet;

/// How many other calls are tried in front of the failing one.
const MAX_CANDIDATES: usize = 32;

pub fn explain(lab: &mut Lab, failure: &Failure) -> Proposals {
    if matches!(failure.fault, Fault::Slow | Fault::Exhausted | Fault::Leak) {
        return Ok(Vec::new());
    }
    if let Some(test) = asserted_test(lab, failure) {
        return Ok(vec![test.done()]);
    }
    let connects =
        |call: &Call| call.all_args().iter().any(|arg| matches!(arg.value, Value::Callback(_) | Value::File { .. }));
    if matches!(failure.fault, Fault::Null | Fault::Assertion)
        && let Some(connection) = must_follow(lab, failure, connects)?
    {
        return Ok(vec![connection.done()]);
    }
    let (unset, wild) =
        (failure.fault.is_unset_state(), failure.fault == Fault::BadFree || failure.report.kind == "SEGV");
    let data = other_data(lab, failure)?.cure;
    let own = lab.overran_its_own(failure) || (failure.fault == Fault::Stale && lab.is_own_memory(failure));
    let asks = (failure.fault == Fault::Null || data == DataCure::Nothing) && !own;
    let producer = if asks { wrong_producer(lab, failure, unset || wild)? } else { None };
    // A wild address with no data behind it is most likely a pointer that nothing has set yet.
    let unprepared = preparations(lab, failure).is_empty();
    let is_order = unset || (failure.report.kind == "SEGV" && unprepared && data == DataCure::Nothing);
    Ok(Teacher::all(match failure.running().filter(|_| is_order && producer.is_none()) {
        None => Vec::from_iter(producer),
        Some(running) => match after_refusal(lab, failure, running) {
            Some(fatal) => vec![fatal],
            // That a call survives with no data at all does not show that the data is at fault.
            None if data > DataCure::Emptiness || (data == DataCure::Emptiness && unprepared) => {
                with_some_data(lab, failure, running, data)?
            }
            None => Vec::from_iter(with_any_data(lab, failure, lab.call(running))?),
        },
    }))
}

/// The public function asserts the result of a public test, which its caller can make too.
fn asserted_test<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Option<Teacher<'a>> {
    let (api, call) = (&lab.case.library.api, lab.call(failure.running()?));
    let condition = failure.report.assertion.as_deref().filter(|_| failure.stack.len() == 1)?;
    let function = api.function(&call.function).filter(|_| !condition.contains("||"))?;
    let relations = condition.split("&&").filter_map(|part| Relation::of_condition(part, api, function));
    let tests: Vec<_> =
        relations.filter(|it| [&it.left, &it.right].iter().any(|term| matches!(term, Term::Call { .. }))).collect();
    // A test that the driver makes already is not what failed.
    let known = lab.case.contracts.functions.get(&call.function)?.requires.as_ref();
    let is_kept = |test: &&Relation| tests.len() > 1 && known.is_some_and(|known| known.value.contains(test));
    let teacher = lab.propose("asserted-precondition", call, format!("it asserts `{condition}` of its arguments"));
    Some(teacher.requires(tests.iter().find(|test| !is_kept(test))?.clone()))
}

fn after_refusal<'a>(lab: &Lab<'_, 'a>, failure: &Failure, running: &Executed) -> Option<Teacher<'a>> {
    let earlier = &failure.trace.calls[..failure.trace.running()?];
    let failed = lab.call(earlier.iter().rfind(|earlier| earlier.ok == Some(false) && !earlier.step.uses.is_empty())?);
    let text = format!("after it fails, `{}` fails on the same object", lab.call(running).function);
    (!failed.fatal).then(|| lab.propose("fatal-failure", failed, text).fatal())
}

fn with_any_data<'a>(lab: &mut Lab<'_, 'a>, failure: &Failure, call: &Call) -> Result<Option<Teacher<'a>>> {
    if lab.plan.kind == DriverKind::Entry && lab.plan.chains.iter().any(|chain| chain.steps.len() > 1) {
        // An entry driver's order is fixed, so the experiments are left to the sequence driver, which meets it too.
        let text = "it fails here on every input tried, so some call is missing or out of order";
        return Ok(Some(lab.propose("always-fails", call, text.to_owned())));
    }
    let (trace, missing) = (&failure.trace, must_follow(lab, failure, |_| true)?);
    if let Some(last) = preparations(lab, failure).last().map(|earlier| &lab.call(earlier).function) {
        let refused = failure.fault == Fault::GaveUp || (failure.fault == Fault::Assertion && failure.stack.len() <= 2);
        let text = format!("it fails after `{last}` on every input tried, and not otherwise");
        let supported = *last == call.function || ends_its_use(last) || refused || missing.is_some();
        return Ok(supported.then(|| lab.propose("too-late", call, text).not_after([last.as_str()])));
    }
    // With several objects of one kind, a cure may only have changed how they are related.
    let kinds: BTreeSet<_> = trace.objects.iter().map(|handle| handle.product.kind()).collect();
    let all_owned = trace.objects.iter().all(|handle| handle.product.release.is_some());
    let related = kinds.len() < trace.objects.len() && call.objects().len() < 2 && all_owned;
    let text = format!("it ends in {} on every input tried, whichever call comes first", failure.report.kind);
    Ok((!related && !adds_a_part(trace)).then(|| missing.unwrap_or(lab.propose("always-fails", call, text).exclude())))
}

/// Whether a function's name, apart from its class and its parameters, says that an object is finished with.
fn ends_its_use(id: &str) -> bool {
    id.split('(').next().and_then(|name| name.rsplit("::").next()).is_some_and(|name| words::has(name, words::ENDINGS))
}

/// A failure that only some data shows may still come from a precondition, or from a call that is missing.
fn with_some_data<'a>(
    lab: &mut Lab<'_, 'a>,
    failure: &Failure,
    running: &Executed,
    data: DataCure,
) -> Result<Vec<Teacher<'a>>> {
    let (call, condition) = (lab.call(running), failure.report.assertion.as_deref().unwrap_or_default());
    let asserted: Vec<_> = words::identifiers(condition).filter_map(|word| call.arg(word)).collect();
    if failure.stack.len() == 1 && !asserted.is_empty() {
        let teacher = lab.propose("asserted-precondition", call, format!("it asserts `{condition}` of its arguments"));
        let is_empty = |block: &str| call.arg(block).and_then(|arg| running.operands.bytes(arg.key())) == Some(b"");
        let fits_state = call.document().is_none() && asserted.iter().any(|arg| matches!(arg.value, Value::Number(_)));
        return Ok(vec![match call
            .args
            .iter()
            .find(|arg| matches!(&arg.value, Value::LengthOf { block, .. } if is_empty(block)))
        {
            Some(length) => teacher.at_least(&length.name, 1),
            None if fits_state => teacher.exclude(),
            None => teacher.unsupported(),
        }]);
    }
    if failure.fault == Fault::Division || running.step.uses.is_empty() {
        return Ok(Vec::new());
    }
    // Repeating a call with its defaults would only undo an option.
    let made: Vec<_> = failure.trace.calls.iter().map(|executed| &lab.call(executed).label).collect();
    let supported = data == DataCure::Emptiness && lab.plan.chains.is_empty() && !adds_a_part(&failure.trace);
    let missing = must_follow(lab, failure, |other| !made.contains(&&other.label))?;
    let untried = untried_connection(lab, call).map(|name| {
        lab.propose("too-early", call, format!("`{name}` may have to come first, which this driver cannot try"))
            .unsupported()
    });
    Ok(missing.map(|it| if supported { it } else { it.unsupported() }).into_iter().chain(untried).collect())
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
    let is_outside = |role: &Role| matches!(role, Role::Callback(_) | Role::Stream(_) | Role::Descriptor(_));
    let connects =
        |it: &FunctionContract| it.params.values().flat_map(|param| &param.role).any(|role| is_outside(&role.value));
    let mut others = lab.functions_on(&call.objects().first()?.1.kind);
    others.find(|(id, it)| connects(it) && lab.plan.calls.iter().all(|call| call.function != **id)).map(|(id, _)| id)
}

/// That the failing call must follow one of the calls that cure it, if any does.
fn must_follow<'a>(
    lab: &mut Lab<'_, 'a>,
    failure: &Failure,
    among: impl Fn(&Call) -> bool,
) -> Result<Option<Teacher<'a>>> {
    let Some(running) = failure.running() else { return Ok(None) };
    let (call, cures) = (lab.call(running), cures(lab, failure, running, among)?);
    let Some((_, cured)) = cures.first() else { return Ok(None) };
    let mut names: Vec<_> = cures.iter().map(|(cure, _)| cure.function.clone()).collect();
    names.dedup();
    let teacher = lab.propose("too-early", call, format!("it fails unless `{}` comes first", names.join("` or `")));
    let mut teacher = teacher.predicts(cured.clone(), Prediction::Cures);
    // An entry driver has only some of the calls that might cure it, and a partial list would forbid the right one.
    if lab.plan.kind == DriverKind::Entry {
        return Ok(Some(teacher));
    }
    // One list cannot say "one of these and one of those", so the new prerequisites inherit the old.
    let old = || lab.plan.calls.iter().filter(|old| call.after.contains(&old.function));
    let is_new = |cure: &Call| {
        cure.after.is_empty() && old().all(|old| old.function != cure.function && !old.after.contains(&cure.function))
    };
    for (cure, _) in cures.iter().filter(|(cure, _)| !call.after.is_empty() && is_new(cure)) {
        teacher = teacher.after(&cure.function, call.after.clone());
    }
    Ok(Some(teacher.after(&call.function, names)))
}

/// The calls that let the failing one be made safely when they come before it, each with the input that shows so.
fn cures<'a>(
    lab: &mut Lab<'_, 'a>,
    failure: &Failure,
    executed: &Executed,
    among: impl Fn(&Call) -> bool,
) -> Result<Vec<(&'a Call, Input)>> {
    let (plan, trace) = (lab.plan, &failure.trace);
    let first = lab.call(executed).objects().first().and_then(|(arg, _)| executed.step.uses.get(&arg.name));
    let first = first.and_then(|slot| trace.objects[slot.0].product.kind());
    let changes = |object: &Object, kind| {
        object.writes && !object.fate.consumes() && object.fate != Fate::Spent && plan.fits(kind, &object.kind)
    };
    let prepares = |other: &Call| {
        first.map_or(other.objects().is_empty(), |kind| other.objects().iter().any(|(_, it)| changes(it, kind)))
    };
    let other = |id: &CallId| *id != executed.step.call && !plan.is_stage(*id);
    let mut candidates: Vec<_> =
        plan.ids().filter(|id| other(id) && among(plan.call(*id)) && prepares(plan.call(*id))).collect();
    // Set-up is declared before use, and near it.
    candidates.sort_by_key(|id| (*id > executed.step.call, id.0.abs_diff(executed.step.call.0)));
    let (made_at, mut cures) = (first_maker(plan, trace, executed).map(|made| made.record), Vec::new());
    for id in candidates.into_iter().take(MAX_CANDIDATES) {
        let (mut input, mut record) = (failure.input.clone(), input::Call::new(plan.call(id).key()));
        let holders: Vec<&Arg> = plan.call(id).all_args().into_iter().filter(|arg| arg.carries_data()).collect();
        holders.iter().for_each(|arg| record.set(arg.key(), b"1".to_vec()));
        // Other objects that the candidate needs are made first, so that the failing call's own stay the newest.
        if plan.kind == DriverKind::Sequence {
            input.calls.insert(executed.record.min(input.calls.len()), record);
            input.calls.splice(0..0, makers_for(plan, plan.call(id), first));
        } else {
            input.calls.push(record);
        }
        // A candidate that makes an object can turn the failing call to another one, which cures nothing.
        let before = made_at.map(|record| record + input.calls.len() - failure.input.calls.len() - 1);
        let is_again = |passed: &Trace, again: &Executed| {
            let same_object =
                plan.kind == DriverKind::Entry || first_maker(plan, passed, again).map(|it| it.record) == before;
            again.step.call == executed.step.call && same_object
        };
        if let Attempt::Passed { trace: passed, .. } = lab.attempt(input.clone(), failure)?
            && let Some(inserted) = passed.calls.iter().rposition(|made| made.step.call == id && made.ok == Some(true))
            && passed.calls[inserted..].iter().any(|again| is_again(&passed, again))
        {
            cures.push((plan.call(id), input));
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
