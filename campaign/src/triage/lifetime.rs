//! Stale pointers that come from a wrong idea of who owns what.
//!
//! The rules apply only when the freed memory is an object that the driver held, or when the driver's own
//! release freed it. A stale pointer that the library kept for itself is a finding.

use super::lab::{Failure, Fault, Lab};
use super::{Evidence, Lesson, hints};
use anyhow::Result;
use fuzzwright_analyzer::api::Shape;
use fuzzwright_analyzer::contract::{Fate, Holder, Product};
use fuzzwright_synth::plan::{self, Call, Callee, DriverKind, FileForm, Made, Release, SlotId, Value};
use fuzzwright_synth::trace::{Handle, Trace};

/// The held objects that lie in the memory at fault, newest first.
pub fn held(failure: &Failure) -> Vec<SlotId> {
    let Some(region) = &failure.report.region else { return Vec::new() };
    let inside = |handle: &Handle| (region.start..region.start + region.size.max(1)).contains(&handle.address);
    (0..failure.trace.objects.len()).rev().filter(|index| inside(&failure.trace.objects[*index])).map(SlotId).collect()
}

fn producer<'a>(lab: &Lab<'_, 'a>, trace: &Trace, slot: SlotId) -> &'a Call {
    lab.call(&trace.calls[trace.objects[slot.0].made_by])
}

/// Whether the frames lie in a function that the plan uses to release objects.
fn in_release(lab: &Lab, frames: &[crate::crash::Frame]) -> bool {
    let Some(outermost) = frames.last() else { return true };
    let mut products = lab.plan.calls.iter().flat_map(Call::products);
    outermost.function.contains("::~")
        || products.any(|(_, product)| matches!(&product.release, Some(Release::Call { symbol, .. }) if *symbol == outermost.symbol))
}

fn is_borrowed_result(lab: &Lab, failure: &Failure, call: &Call, through: &str, why: &str) -> Option<Lesson> {
    lab.teach(failure, call, format!("what it hands back is not the caller's to release: {why}"))
        .released_by(through, None)
        .done()
}

/// The faults that need no experiment.
pub fn at_sight(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let trace = &failure.trace;
    let about_release = match failure.fault {
        Fault::Stale | Fault::BadFree => true,
        Fault::OutOfBounds | Fault::Null => {
            failure.in_deallocator || (!failure.stack.is_empty() && in_release(lab, &failure.stack))
        }
        _ => false,
    };
    if !about_release {
        return None;
    }
    if let Some(lesson) = released_by_callback(lab, failure).or_else(|| dangling_after_failure(lab, failure)) {
        return Some(lesson);
    }
    // A result that the driver releases at once.
    if let Some(executed) = failure.running().filter(|executed| executed.ok == Some(true))
        && let call = lab.call(executed)
        && failure.stack.last().is_none_or(|frame| frame.symbol != call.symbol)
        && let Some((through, _)) =
            call.products().into_iter().find(|(_, made)| made.kind().is_none() && made.release.is_some())
    {
        return is_borrowed_result(lab, failure, call, through, "releasing it fails");
    }
    let handle = trace.released.last().map(|slot| (*slot, &trace.objects[slot.0]));
    let (slot, handle) = handle.filter(|(_, handle)| {
        (failure.fault == Fault::BadFree && failure.report.address == Some(handle.address))
            || (failure.in_deallocator && failure.stack.is_empty())
    })?;
    is_borrowed_result(lab, failure, producer(lab, trace, slot), &handle.through, "it was not allocated that way")
}

/// The driver released what a failed call had left in an out-parameter, and this time that was gone already.
fn dangling_after_failure(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let call = lab.call(failure.running().filter(|executed| executed.ok == Some(false))?);
    let arg = call.args.iter().find(|arg| arg.survives_failure)?;
    let text = format!("when it fails, it may have released `{}` itself", arg.name);
    lab.teach(failure, call, text).survives_failure(&arg.name, false).done()
}

/// A struct that was filled from another object points into memory that was there before, so it is not to be released.
fn lent_parts(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let trace = &failure.trace;
    let freeing = if failure.fault == Fault::BadFree { &failure.stack } else { &failure.freed_by };
    let allocating = lab.call_of(trace, &failure.allocated_by, trace.calls.len())?;
    let handle = trace.objects.iter().rev().find(|handle| {
        let made = &trace.calls[handle.made_by];
        let filled = lab.call(made).arg(&handle.through).is_some_and(|arg| matches!(arg.value, Value::Initialized(_)));
        let released = matches!((&handle.product.release, freeing.last()), (Some(Release::Call { symbol, .. }), Some(frame)) if *symbol == frame.symbol);
        filled && released && !made.step.uses.is_empty() && allocating < handle.made_by
    })?;
    let why = "it points into the object that it came from";
    is_borrowed_result(lab, failure, lab.call(&trace.calls[handle.made_by]), &handle.through, why)
}

/// A callback released what it was given, and the library was not done with it.
fn released_by_callback(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let callbacks = lab.arguments(failure).into_iter().filter_map(|(_, _, arg)| match &arg.value {
        Value::Callback(callback) => Some(callback),
        _ => None,
    });
    let frames = || failure.freed_by.iter().chain(&failure.stack);
    let mut releases = callbacks.flat_map(|callback| &callback.releases);
    let (_, release) =
        releases.find(|(_, release)| frames().any(|frame| frame.function.split('(').next() == Some(release)))?;
    let destructor = Call::new(release, "", Callee::Function(release.clone()));
    lab.teach(failure, &destructor, "what a callback is given is not its to release".to_owned()).exclude().done()
}

pub fn explain(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    Ok(match failure.fault {
        Fault::Stale => match held(failure)[..] {
            [] => closed_stream(lab, failure)
                .or_else(|| lent_parts(lab, failure))
                .or_else(|| stale_part(lab, failure, evidence)),
            [slot, ref older @ ..] => stale_object(lab, failure, slot, !older.is_empty(), evidence),
        },
        Fault::BadFree => lent_parts(lab, failure),
        _ => None,
    })
}

/// Each call that got `slot` beside another object, or made one from it, last first: the call, the argument, and the other.
fn links<'a>(lab: &Lab<'_, 'a>, trace: &Trace, slot: SlotId, before: usize) -> Vec<(&'a Call, &'a plan::Arg, Holder)> {
    let may_hold = |object: &plan::Object| object.writes && !object.fate.consumes();
    let links = trace.calls[..before].iter().rev().filter_map(|executed| {
        let (call, step) = (lab.call(executed), &executed.step);
        let (name, _) = step.uses.iter().find(|(_, used)| **used == slot)?;
        let other = step
            .uses
            .keys()
            .find(|other| *other != name && call.arg(other).and_then(plan::Arg::object).is_some_and(may_hold));
        let made = step.makes.values().any(|made| trace.objects[made.0].product.release.is_some());
        Some((
            call,
            call.arg(name)?,
            other.map(|other| Holder::Param(other.clone())).or(made.then_some(Holder::Result))?,
        ))
    });
    links.collect()
}

/// Whether an object was made from `ancestor`, in any number of steps.
fn descends(trace: &Trace, slot: SlotId, ancestor: SlotId) -> bool {
    let mut family = vec![ancestor];
    for (index, handle) in trace.objects.iter().enumerate().take(slot.0 + 1) {
        if trace.calls[handle.made_by].step.uses.values().any(|source| family.contains(source)) {
            family.push(SlotId(index));
        }
    }
    slot != ancestor && family.contains(&slot)
}

/// A call that frees or rearranges one object was also given a part of it, or the whole that it is a part of.
/// Only the first `count` calls can have caused the failure.
fn related_objects(lab: &Lab, failure: &Failure, count: usize) -> Option<Lesson> {
    let trace = Some(&failure.trace).filter(|_| lab.plan.kind == DriverKind::Sequence)?;
    trace.calls[..count].iter().rev().find_map(|executed| {
        let (call, uses) = (lab.call(executed), &executed.step.uses);
        let kind = |slot: &SlotId| trace.objects[slot.0].product.kind();
        let rearranges = |name: &str| {
            let object = call.arg(name).and_then(plan::Arg::object);
            object.is_some_and(|object| object.fate.consumes() || object.fate == plan::Fate::Disturbed)
        };
        let pairs = uses.iter().flat_map(|part| uses.iter().map(move |whole| (part, whole)));
        let mut changed = pairs.filter(|((part, _), (whole, _))| rearranges(part) || rearranges(whole));
        let ((part, _), (whole, _)) =
            changed.find(|((_, part), (_, whole))| kind(part) == kind(whole) && descends(trace, **part, **whole))?;
        lab.teach(failure, call, format!("it fails when `{part}` was made from `{whole}`")).unrelated().done()
    })
}

/// An object that the driver held was freed, and then used or freed again.
fn stale_object(lab: &Lab, failure: &Failure, slot: SlotId, aliased: bool, evidence: &mut Evidence) -> Option<Lesson> {
    let trace = &failure.trace;
    let (handle, made_by) = (&trace.objects[slot.0], producer(lab, trace, slot));
    let (end, owned) = (trace.running().unwrap_or(trace.calls.len()), handle.product.release.is_some());
    let is_reference = made_by.arg(&handle.through).is_some_and(|arg| arg.object().is_some());
    if aliased && owned && !is_reference {
        return is_borrowed_result(lab, failure, made_by, &handle.through, "the caller had that object already");
    }
    let freeing = lab.call_of(trace, &failure.freed_by, trace.calls.len()).filter(|index| *index > handle.made_by);
    if let Some(executed) = freeing.filter(|_| !in_release(lab, &failure.freed_by)).map(|index| &trace.calls[index]) {
        let call = lab.call(executed);
        let passed = call.objects().into_iter().find(|(arg, _)| executed.step.uses.get(&arg.name) == Some(&slot));
        let same_call = freeing == trace.running();
        match passed {
            // Freeing and using it in one call is the library's own doing.
            Some(_) if same_call && executed.step.uses.len() == 1 => return None,
            Some((arg, object)) if object.fate != plan::Fate::Destroyed && !same_call => {
                return lab
                    .teach(failure, call, format!("it may free `{}`", arg.name))
                    .fate(&arg.name, Fate::Destroyed)
                    .done();
            }
            None if !owned => {
                let teacher = lab.teach(failure, call, format!("it frees what `{}` had lent", made_by.function));
                if let Some((arg, _)) =
                    call.objects().into_iter().find(|(_, object)| object.fate == plan::Fate::Used && object.writes)
                {
                    return teacher.fate(&arg.name, Fate::Disturbed).done();
                }
            }
            _ => {}
        }
    }
    if let Some(lesson) = related_objects(lab, failure, freeing.map_or(trace.calls.len(), |index| index + 1)) {
        return Some(lesson);
    }
    // A call that is known to keep a pointer is the likeliest to have shared the memory, whatever came after it.
    let is_kept = |call: &Call, arg: &plan::Arg| {
        let fate = lab.param(call, arg).and_then(|param| param.fate.as_ref());
        fate.is_some_and(|fate| matches!(fate.value, Fate::Kept(_)))
    };
    let links = links(lab, trace, slot, trace.calls.len().min(end + 1));
    if let Some((call, arg, holder)) = links.into_iter().min_by_key(|(call, arg, _)| !is_kept(call, arg)) {
        let teach = |what: &str| lab.teach(failure, call, format!("after it, another object {what} `{}`", arg.name));
        let only_lent =
            lab.declared(call, arg).is_some_and(|ty| matches!(&ty.shape, Shape::Pointer(to) if to.is_const));
        return match arg.object().map(|object| &object.fate) {
            Some(plan::Fate::Used | plan::Fate::Disturbed)
                if holder != Holder::Result
                    && in_release(lab, &failure.freed_by)
                    && !in_release(lab, &failure.stack) =>
            {
                teach("points to").fate(&arg.name, Fate::Kept(holder)).done()
            }
            Some(plan::Fate::Used | plan::Fate::Disturbed | plan::Fate::Kept(_)) if owned && !only_lent => {
                teach("frees").fate(&arg.name, Fate::Moved(holder)).done()
            }
            _ if hints::stated(lab.param(call, arg).and_then(|param| param.fate.as_ref())).is_some() => {
                teach("shares the memory of").fate(&arg.name, Fate::Destroyed).done()
            }
            _ => teach("shares the memory of").exclude().done(),
        };
    }
    let from_others = !trace.calls[handle.made_by].step.uses.is_empty();
    if owned && from_others && !is_reference && in_release(lab, &failure.freed_by) && in_release(lab, &failure.stack) {
        return is_borrowed_result(
            lab,
            failure,
            made_by,
            &handle.through,
            "the object that it came from releases it too",
        );
    }
    if !owned {
        let unused = Product::Data { length: None, terminated: false, destructor: None };
        let teacher =
            lab.teach(failure, made_by, "nothing says how long its result lasts, so it is not used".to_owned());
        return teacher.product(&handle.through, |_| Some(unused)).done();
    }
    evidence.doubts.push("the freed memory is an object that the caller held".to_owned());
    None
}

/// The driver faulted in closing a stream of its own. The C library's frames hide who closed it first.
fn closed_stream(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let is_stream = |arg: &plan::Arg| matches!(arg.value, Value::File { form: FileForm::Stream, .. });
    let (_, executed, stream) =
        lab.arguments(failure).into_iter().find(|(_, _, arg)| is_stream(arg) && failure.stack.is_empty())?;
    lab.teach(failure, lab.call(executed), format!("it closes `{}`", stream.name))
        .fate(&stream.name, Fate::Destroyed)
        .done()
}

/// Memory inside some object was freed, and then used.
fn stale_part(lab: &Lab, failure: &Failure, evidence: &mut Evidence) -> Option<Lesson> {
    let trace = &failure.trace;
    let end = trace.running().unwrap_or(trace.calls.len());
    let released_data = |call: &Call| {
        let freed_with = |release: &Release| match (release, failure.freed_by.last()) {
            (Release::Call { symbol, .. }, Some(frame)) => *symbol == frame.symbol,
            (_, outermost) => outermost.is_none(),
        };
        let data = call
            .products()
            .into_iter()
            .find(|(_, made)| matches!(made.what, Made::Data { .. }) && made.release.as_ref().is_some_and(freed_with));
        data.map(|(through, _)| through.to_owned())
    };
    if let Some((call, through)) = trace.calls[..end]
        .iter()
        .rev()
        .find_map(|executed| Some((lab.call(executed), released_data(lab.call(executed))?)))
    {
        return is_borrowed_result(lab, failure, call, &through, "the library goes on using it");
    }
    for executed in trace.calls[..end].iter().filter(|executed| executed.ok == Some(false)) {
        let call = lab.call(executed);
        if let Some((arg, _)) =
            call.objects().into_iter().find(|(_, object)| matches!(object.fate, plan::Fate::Moved(_)))
        {
            let evidence = format!("it takes `{}` over even when it fails", arg.name);
            return lab.teach(failure, call, evidence).fate(&arg.name, Fate::Destroyed).done();
        }
    }
    let within_one_call =
        trace.running().is_some() && lab.call_of(trace, &failure.freed_by, trace.calls.len()) == trace.running();
    if trace.objects.len() < 2 || within_one_call {
        return None;
    }
    if in_release(lab, &failure.freed_by) {
        for slot in (0..trace.objects.len()).rev().map(SlotId) {
            if let Some((call, arg, holder @ Holder::Param(_))) = links(lab, trace, slot, end).into_iter().next()
                && arg.object().is_some_and(|object| object.fate == plan::Fate::Used)
            {
                let evidence =
                    format!("after it, another object points into `{}`, which the driver then released", arg.name);
                return lab.teach(failure, call, evidence).fate(&arg.name, Fate::Kept(holder)).done();
            }
        }
    }
    evidence.doubts.push("it takes several objects, and one may have had to outlive another".to_owned());
    None
}
