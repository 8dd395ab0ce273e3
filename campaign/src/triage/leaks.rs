//! Leaks that come from a wrong idea of who owns what.
//!
//! A report gives the address of each leaked block, so the rules know whether it is something that the driver was handed,
//! held or gave away. Any other block is the library's own, and its leak is a finding. A rule never overturns an earlier
//! experiment, or a result that is only sometimes the caller's would change sides for ever.

use super::lab::{Failure, Fault, Lab};
use super::{Evidence, Lesson, arguments, producers};
use crate::crash::Leak;
use anyhow::Result;
use fuzzwright_analyzer::api::Shape;
use fuzzwright_analyzer::contract::{ALLOCATION, Fact, Fate, FunctionContract, Holder, Role, Source};
use fuzzwright_synth::plan::{self, Arg, Call, Product, RESULT, Release, SlotId, Value};
use fuzzwright_synth::trace::Executed;

/// A report lists its largest leaks first. Symbolizing more of them would cost more than meeting them again.
const MAX_LEAKS: usize = 16;

/// All the leaks of one input that need no experiment, as one lesson.
pub fn at_sight(lab: &mut Lab, failure: &Failure) -> Result<Option<Lesson>> {
    let mut lessons = Vec::new();
    for leak in failure.report.leaks.iter().filter(|leak| leak.direct).take(MAX_LEAKS) {
        lessons.extend(match holding(failure, leak).next() {
            None => given_away(lab, failure, leak)
                .or_else(|| left_by_failure(lab, failure, leak))
                .map_or_else(|| data_result(lab, failure, leak, false), |l| Ok(Some(l)))?,
            Some(slot) if is_left_alone(lab, failure, slot) => object_result(lab, failure, slot),
            Some(_) => None,
        });
    }
    Ok(lessons.into_iter().reduce(|mut all, lesson| {
        all.contracts.overlay(&lesson.contracts);
        all
    }))
}

/// The leak of an input in which every call matters.
pub fn explain(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    if failure.fault != Fault::Leak {
        return Ok(None);
    }
    // Objects that point to each other all leak indirectly. The oldest is the likeliest to own the rest.
    let leaks = &failure.report.leaks;
    if let Some(lesson) = leaks.iter().find_map(|leak| left_by_failure(lab, failure, leak)) {
        return Ok(Some(lesson));
    }
    let held = leaks.iter().flat_map(|leak| holding(failure, leak).map(|slot| (!leak.direct, slot)));
    let Some((_, slot)) = held.min() else {
        let Some(leak) = leaks.first() else { return Ok(None) };
        return data_result(lab, failure, leak, true);
    };
    let handle = &failure.trace.objects[slot.0];
    if handle.product.release.is_some() {
        let takes = |executed: &Executed| {
            let mut moved = lab.call(executed).objects().into_iter().filter(|(_, object)| object.fate.consumes());
            moved.any(|(arg, _)| executed.step.uses.get(&arg.name) == Some(&slot))
        };
        if let Some(taker) = failure.trace.calls.iter().rposition(takes)
            && let Some(lesson) = arguments::ignored_number(lab, failure, taker, evidence)?
        {
            return Ok(Some(lesson));
        }
        return Ok(outlived_release(lab, failure, slot));
    }
    if let Some(lesson) = cut_loose(lab, failure, slot) {
        return Ok(Some(lesson));
    }
    // What is added to an object is the object's, even if one sort of object fails to release it.
    let made = &failure.trace.calls[handle.made_by];
    if changes_an_object(lab.call(made), made)
        && let Some(lesson) = producers::wrong_producer(lab, failure, true, evidence)?
    {
        return Ok(Some(lesson));
    }
    Ok(object_result(lab, failure, slot))
}

/// The driver's objects that lie in the leaked blocks, newest first.
fn holding(failure: &Failure, leak: &Leak) -> impl Iterator<Item = SlotId> {
    let objects = failure.trace.objects.iter().enumerate().rev();
    objects.filter(|(_, handle)| leak.holds(handle.address)).map(|(index, _)| SlotId(index))
}

fn is_learned<T>(fact: Option<&Fact<T>>) -> bool {
    fact.is_some_and(|fact| matches!(fact.source, Source::Experiment | Source::User))
}

fn fate_is_learned(lab: &Lab, call: &Call, arg: &Arg) -> bool {
    is_learned(lab.param(call, arg).and_then(|param| param.fate.as_ref()))
}

fn changes_an_object(call: &Call, executed: &Executed) -> bool {
    call.objects().iter().any(|(arg, object)| object.writes && executed.step.uses.contains_key(&arg.name))
}

/// Whether no call since the object was made can have cut it loose from an owner, or given it one.
fn is_left_alone(lab: &Lab, failure: &Failure, slot: SlotId) -> bool {
    let later = &failure.trace.calls[failure.trace.objects[slot.0].made_by..];
    !later.iter().any(|executed| changes_an_object(lab.call(executed), executed))
}

/// Memory that the driver built, and thought that the library would free.
fn given_away(lab: &Lab, failure: &Failure, leak: &Leak) -> Option<Lesson> {
    let (_, executed, arg) = lab.arguments(failure).into_iter().find(|(_, executed, arg)| {
        arg.given_away.is_some()
            && executed.blocks.iter().any(|block| block.key == arg.key() && leak.holds(block.address))
    })?;
    let call = lab.call(executed);
    let teacher = lab.teach(failure, call, format!("`{}` leaks if the caller does not free it", arg.name));
    match lab.param(call, arg).and_then(|param| param.fate.as_ref()) {
        // A driver that has yet to be rebuilt meets the same leak again.
        Some(Fact { value: kept @ Fate::Kept(_), .. }) => teacher.fate(&arg.name, kept.clone()).done(),
        Some(Fact { source: Source::User, .. }) => None,
        fate if is_learned(fate) || arg.name.contains('.') => {
            lab.teach(failure, call, format!("it only sometimes frees `{}`", arg.name)).exclude().done()
        }
        _ => teacher.not_taken(&arg.name).done(),
    }
}

/// A call failed, but had left the leaked block in an out-parameter.
fn left_by_failure(lab: &Lab, failure: &Failure, leak: &Leak) -> Option<Lesson> {
    let (_, executed, arg) = lab
        .arguments(failure)
        .into_iter()
        .find(|(_, executed, arg)| executed.left.get(&arg.key()).is_some_and(|address| leak.holds(*address)))?;
    let call = lab.call(executed);
    let refuted = lab.param(call, arg)?.survives_failure.as_ref().is_some_and(|fact| !fact.value);
    let text = format!("when it fails, `{}` leaks unless the caller releases it", arg.name);
    let mut lesson = lab.teach(failure, call, text).survives_failure(&arg.name, true).done().filter(|_| !refuted)?;
    if arg.value == Value::Out(None) {
        let alike = |other: &Product| other.kind().is_none() && other.ty == arg.ty;
        lesson.contracts.overlay(&must_release(lab, failure, call, &arg.name, alike)?.contracts);
    }
    Some(lesson)
}

/// An object that was taken to be borrowed.
fn object_result(lab: &Lab, failure: &Failure, slot: SlotId) -> Option<Lesson> {
    let handle = Some(&failure.trace.objects[slot.0]).filter(|handle| handle.product.release.is_none())?;
    let call = lab.call(&failure.trace.calls[handle.made_by]);
    must_release(lab, failure, call, &handle.through, |other| other.kind() == handle.product.kind())
}

/// A block that no call takes as an object, from a call whose result is not released. If the call changes an object, the
/// block may be a part of that, unless nothing came after it.
fn data_result(lab: &mut Lab, failure: &Failure, leak: &Leak, minimal: bool) -> Result<Option<Lesson>> {
    let (trace, frames) = (&failure.trace, lab.library_frames(&leak.stack)?);
    let lesson = lab.call_of(trace, &frames, trace.calls.len()).and_then(|index| {
        let (executed, call) = (&trace.calls[index], lab.call(&trace.calls[index]));
        let last = minimal && trace.calls[index + 1..].iter().all(|later| lab.plan.is_stage(later.step.call));
        if executed.ok != Some(true) || (changes_an_object(call, executed) && !last) {
            return None;
        }
        let (through, ty) = unreleased_data(lab, call)?;
        must_release(lab, failure, call, through, |other| other.kind().is_none() && other.ty == ty)
    });
    Ok(lesson)
}

/// The first pointer that the call hands back and the driver neither keeps nor releases, and its type.
fn unreleased_data<'a>(lab: &Lab<'_, 'a>, call: &'a Call) -> Option<(&'a str, &'a str)> {
    let idle =
        |product: &Option<Product>| product.as_ref().is_none_or(|made| made.kind().is_none() && made.release.is_none());
    let returns = &lab.bench.library.api.function(&call.function)?.returns;
    if matches!(returns.shape, Shape::Pointer(_)) {
        return idle(&call.product).then_some((RESULT, &returns.spelling));
    }
    let outs = || call.args.iter().filter(|arg| matches!(arg.value, Value::Out(_)) && arg.ty.ends_with('*'));
    let all_idle = outs().all(|arg| matches!(&arg.value, Value::Out(product) if idle(product)));
    outs().next().filter(|_| all_idle).map(|arg| (arg.name.as_str(), arg.ty.as_str()))
}

/// The kind of object that a function destroys, if that is all that it takes.
fn destroys(known: &FunctionContract) -> Option<&str> {
    let only = known.params.values().next().filter(|_| known.params.len() == 1)?;
    match (&only.role.as_ref()?.value, &only.fate.as_ref()?.value) {
        (Role::Object(kind), Fate::Destroyed) => Some(kind),
        _ => None,
    }
}

/// What releases an object of this kind or, for plain memory, the function that frees such and is named for this call, as
/// `list_free` is for `list_get`. An entry plan may have neither.
fn destructor_for(lab: &Lab, call: &Call, kind: Option<&str>) -> Option<String> {
    let namesake = call.function.rfind('_').map(|end| format!("{}_free", &call.function[..end]));
    let fits = |name: &String, known| match kind {
        Some(_) => destroys(known) == kind,
        None => Some(name) == namesake.as_ref() && destroys(known) == Some(ALLOCATION),
    };
    lab.bench.contracts.functions.iter().find(|(name, known)| fits(name, known)).map(|(name, _)| name.clone())
}

/// Teaches that a product is released as those `alike` are.
fn must_release(
    lab: &Lab,
    failure: &Failure,
    call: &Call,
    through: &str,
    alike: impl Fn(&Product) -> bool,
) -> Option<Lesson> {
    let known = lab.bench.contracts.functions.get(&call.function)?;
    let settled = match through {
        RESULT => is_learned(known.returns.as_ref()),
        _ => is_learned(known.params.get(through)?.role.as_ref()),
    };
    let teacher = lab.teach(failure, call, "its result leaks unless the caller releases it".to_owned());
    if settled {
        // A driver that has yet to be rebuilt meets the same leak again.
        return teacher.releases(through).then(|| teacher.done()).flatten();
    }
    let products = lab.plan.calls.iter().flat_map(Call::products).map(|(_, product)| product);
    let release = match products.filter(|other| alike(other)).find_map(|other| other.release.as_ref()) {
        Some(Release::Call { name, .. }) => name.clone(),
        Some(Release::Delete) => "delete".to_owned(),
        Some(Release::Free) | None => {
            let made = call.products().into_iter().find(|(name, _)| *name == through);
            destructor_for(lab, call, made.and_then(|(_, made)| made.kind())).unwrap_or_else(|| "free".to_owned())
        }
    };
    teacher.released_by(through, Some(release)).done()
}

/// The last call that was given the object and may have changed it, and the argument that it came by.
fn last_change<'a>(lab: &Lab<'_, 'a>, failure: &Failure, slot: SlotId) -> Option<(&'a Call, &'a Arg)> {
    let same = |other: &SlotId| failure.trace.objects[other.0].address == failure.trace.objects[slot.0].address;
    failure.trace.calls.iter().rev().find_map(|executed| {
        let call = lab.call(executed);
        let mut changed = call.objects().into_iter().filter(|(_, object)| object.writes);
        changed.find(|(arg, _)| executed.step.uses.get(&arg.name).is_some_and(same)).map(|(arg, _)| (call, arg))
    })
}

/// A later call took a borrowed object out of its owner. No contract hands it to the caller, so the call gets only objects
/// that the caller owns already.
fn cut_loose(lab: &Lab, failure: &Failure, slot: SlotId) -> Option<Lesson> {
    let (call, arg) = last_change(lab, failure, slot)?;
    let (teacher, kind) = (
        lab.teach(failure, call, format!("it takes `{}` out of its owner, and leaves it to the caller", arg.name)),
        failure.trace.objects[slot.0].product.kind(),
    );
    if call.objects().first().is_none_or(|(first, _)| first.name != arg.name) {
        return teacher.exclude().done();
    }
    let lends =
        |other: &&Call| other.made_objects().iter().any(|(_, made)| made.kind() == kind && made.release.is_none());
    teacher.not_after(lab.plan.calls.iter().filter(lends).map(|lender| lender.function.as_str())).done()
}

/// An object that the driver owned is still there, so some call kept it alive or did not take it over.
fn outlived_release(lab: &Lab, failure: &Failure, slot: SlotId) -> Option<Lesson> {
    let (call, arg) = last_change(lab, failure, slot).filter(|(call, arg)| !fate_is_learned(lab, call, arg))?;
    let teach = |what: &str| lab.teach(failure, call, format!("`{}` leaks {what}", arg.name));
    match arg.object()?.fate {
        plan::Fate::Moved(_) => teach("if the caller does not release it").not_taken(&arg.name).done(),
        plan::Fate::Used | plan::Fate::Disturbed if call.args.len() == 1 && call.made_objects().is_empty() => {
            teach("after it, unless it is released once more").fate(&arg.name, Fate::Retained).done()
        }
        plan::Fate::Destroyed if failure.trace.calls.last()?.ok == Some(false) => {
            teach("when the call fails").fate(&arg.name, Fate::Moved(Holder::Global)).done()
        }
        _ => None,
    }
}
