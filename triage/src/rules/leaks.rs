//! Leaks that come from a wrong idea of who owns what.
//!
//! A report gives the address of each leaked block, so the rules know whether it is something that the driver was handed,
//! held or gave away. Any other block is the library's own, and its leak is a finding. A rule never overturns an earlier
//! experiment, or a result that is only sometimes the caller's would change sides for ever.

use super::{Proposals, doubts, numbers, producers};
use crate::gate::Hypothesis;
use crate::lab::{Failure, Fault, Lab, unusual};
use crate::lesson::Teacher;
use anyhow::Result;
use fuzzwright_model::api::Shape;
use fuzzwright_model::contract::{ALLOCATION, Fact, Fate, FunctionContract, Holder, Role, Source};
use fuzzwright_model::crash::Leak;
use fuzzwright_model::plan::{self, Arg, Call, Number, Product, RESULT, Release, SlotId, Value};
use fuzzwright_model::trace::Executed;

/// A report lists its largest leaks first. Symbolizing more of them would cost more than meeting them again.
const MAX_LEAKS: usize = 16;

/// All the leaks of one input that need no experiment, as one hypothesis.
pub fn at_sight(lab: &mut Lab, failure: &Failure) -> Proposals {
    let mut all = Vec::new();
    for leak in failure.report.leaks.iter().filter(|leak| leak.direct).take(MAX_LEAKS) {
        let is_left_alone = |slot: SlotId| {
            !failure.trace.calls[failure.trace.objects[slot.0].made_by..]
                .iter()
                .any(|later| changes_an_object(lab, later))
        };
        all.extend(match holding(failure, leak).next() {
            Some(slot) => object_result(lab, failure, slot).filter(|_| is_left_alone(slot)),
            None => match given_away(lab, failure, leak).or_else(|| left_by_failure(lab, failure, leak)) {
                None => data_result(lab, failure, leak, false)?,
                found => found,
            },
        });
    }
    Ok(Vec::from_iter(all.into_iter().reduce(merged)))
}

fn merged(mut all: Hypothesis, other: Hypothesis) -> Hypothesis {
    all.lesson.contracts.overlay(&other.lesson.contracts);
    all
}

pub fn explain(lab: &mut Lab, failure: &Failure) -> Proposals {
    let (leaks, trace) = (&failure.report.leaks, &failure.trace);
    if let Some(left) = leaks.iter().find_map(|leak| left_by_failure(lab, failure, leak)) {
        return Ok(vec![left]);
    }
    // Objects that point to each other all leak indirectly. The oldest is the likeliest to own the rest.
    let held = leaks.iter().flat_map(|leak| holding(failure, leak).map(|slot| (!leak.direct, slot))).min();
    Ok(Vec::from_iter(match (held.map(|(_, slot)| slot), leaks.first()) {
        (None, None) => None,
        (None, Some(leak)) => data_result(lab, failure, leak, true)?,
        (Some(slot), _) if trace.objects[slot.0].product.release.is_some() => match ignored_number(lab, failure, slot)?
        {
            None => outlived_release(lab, failure, slot).map(Teacher::done),
            found => found,
        },
        (Some(slot), _) => {
            // What is added to an object is the object's, even if one sort of object fails to release it.
            let added = changes_an_object(lab, &trace.calls[trace.objects[slot.0].made_by]);
            let teacher = match cut_loose(lab, failure, slot) {
                None if added => producers::wrong_producer(lab, failure, true)?,
                found => found,
            };
            teacher.map(Teacher::done).or_else(|| object_result(lab, failure, slot))
        }
    }))
}

/// A leak is the library's only if nothing is in doubt about how the driver cleaned up.
pub fn unvouched_cleanup(lab: &Lab, failure: &Failure) -> Option<Hypothesis> {
    let (trace, leaks) = (&failure.trace, &failure.report.leaks);
    let held = leaks.iter().flat_map(|leak| holding(failure, leak)).min().map(|slot| &trace.objects[slot.0]);
    let ambiguous =
        trace.objects.iter().find(|it| doubts::destructors(lab, it.product.kind()).len() > 1 && trace.calls.len() > 1);
    let handle = held.or(ambiguous).filter(|_| failure.fault == Fault::Leak)?;
    let text = "nothing shows that the driver's way of releasing its result is the right one after these calls";
    Some(lab.propose("unvouched-cleanup", lab.call(&trace.calls[handle.made_by]), text.to_owned()).done())
}

/// The driver's objects that lie in the leaked blocks, newest first.
fn holding(failure: &Failure, leak: &Leak) -> impl Iterator<Item = SlotId> {
    let objects = failure.trace.objects.iter().enumerate().rev();
    objects.filter(|(_, handle)| leak.holds(handle.address)).map(|(index, _)| SlotId(index))
}

fn is_learned<T>(fact: Option<&Fact<T>>) -> bool {
    fact.is_some_and(|fact| matches!(fact.source, Source::Experiment | Source::User))
}

fn changes_an_object(lab: &Lab, executed: &Executed) -> bool {
    lab.call(executed).objects().iter().any(|(arg, object)| object.writes && executed.step.uses.contains_key(&arg.name))
}

/// A call takes the object over, except for some number that it neither knows nor turns away.
fn ignored_number(lab: &mut Lab, failure: &Failure, slot: SlotId) -> Result<Option<Hypothesis>> {
    let takes = |it: &Executed| {
        lab.call(it)
            .objects()
            .iter()
            .any(|(arg, object)| object.fate.consumes() && it.step.uses.get(&arg.name) == Some(&slot))
    };
    let mut numbers = lab
        .arguments(failure)
        .into_iter()
        .filter(|(_, it, arg)| matches!(arg.value, Value::Number(Number::Any { .. })) && takes(it));
    let odd = numbers.find_map(|(index, executed, arg)| Some((index, arg, unusual(executed, arg)?)));
    odd.map_or(Ok(None), |(index, arg, value)| numbers::range(lab, failure, index, arg, value))
}

/// Memory that the driver built, and thought that the library would free.
fn given_away(lab: &Lab, failure: &Failure, leak: &Leak) -> Option<Hypothesis> {
    let leaks =
        |it: &Executed, arg: &Arg| it.blocks.iter().any(|block| block.key == arg.key() && leak.holds(block.address));
    let (_, executed, arg) =
        lab.arguments(failure).into_iter().find(|(_, it, arg)| arg.given_away.is_some() && leaks(it, arg))?;
    let call = lab.call(executed);
    let teacher =
        lab.propose("not-taken-over", call, format!("`{}` can leak if the caller does not free it", arg.name));
    let teacher = match lab.param(call, arg).and_then(|param| param.fate.as_ref()) {
        // A driver that has yet to be rebuilt meets the same leak again.
        Some(Fact { value: kept @ Fate::Kept(_), .. }) => teacher.fate(&arg.name, kept.clone()),
        Some(Fact { source: Source::User, .. }) => return None,
        fate if is_learned(fate) || arg.name.contains('.') => teacher.exclude(),
        _ => teacher.not_taken(&arg.name),
    };
    Some(teacher.done())
}

/// A call failed, but had left the leaked block in an out-parameter.
fn left_by_failure(lab: &Lab, failure: &Failure, leak: &Leak) -> Option<Hypothesis> {
    let leaks = |it: &Executed, arg: &Arg| it.left.get(&arg.key()).is_some_and(|address| leak.holds(*address));
    let (_, executed, arg) = lab.arguments(failure).into_iter().find(|(_, executed, arg)| leaks(executed, arg))?;
    let call = lab.call(executed);
    lab.param(call, arg).filter(|param| param.survives_failure.as_ref().is_none_or(|fact| fact.value))?;
    let text = format!("when it fails, `{}` leaks unless the caller releases it", arg.name);
    let survives = lab.propose("left-by-failure", call, text).survives_failure(&arg.name, true).done();
    let alike = |other: &Product| other.kind().is_none() && other.ty == arg.ty;
    Some(if arg.value == Value::Out(None) {
        merged(survives, must_release(lab, call, &arg.name, alike)?)
    } else {
        survives
    })
}

/// An object that was taken to be borrowed.
fn object_result(lab: &Lab, failure: &Failure, slot: SlotId) -> Option<Hypothesis> {
    let handle = Some(&failure.trace.objects[slot.0]).filter(|handle| handle.product.release.is_none())?;
    let call = lab.call(&failure.trace.calls[handle.made_by]);
    must_release(lab, call, &handle.through, |other| other.kind() == handle.product.kind())
}

/// A block that no call takes as an object, from a call whose result is not released. If the call changes an object, the
/// block may be a part of that, unless nothing came after it.
fn data_result(lab: &mut Lab, failure: &Failure, leak: &Leak, minimal: bool) -> Result<Option<Hypothesis>> {
    let (trace, frames) = (&failure.trace, lab.library_frames(&leak.stack)?);
    Ok(lab.call_of(trace, &frames, trace.calls.len()).and_then(|index| {
        let last = minimal && trace.calls[index + 1..].iter().all(|later| lab.plan.is_stage(later.step.call));
        let executed =
            Some(&trace.calls[index]).filter(|it| it.ok == Some(true) && (last || !changes_an_object(lab, it)))?;
        let (through, ty) = unreleased_data(lab, lab.call(executed))?;
        must_release(lab, lab.call(executed), through, |other| other.kind().is_none() && other.ty == ty)
    }))
}

/// The first pointer that the call hands back and the driver neither keeps nor releases, and its type.
fn unreleased_data<'a>(lab: &Lab<'_, 'a>, call: &'a Call) -> Option<(&'a str, &'a str)> {
    let idle =
        |made: &Option<Product>| made.as_ref().is_none_or(|made| made.kind().is_none() && made.release.is_none());
    let returns = &lab.case.library.api.function(&call.function)?.returns;
    if matches!(returns.shape, Shape::Pointer(_)) {
        return idle(&call.product).then_some((RESULT, &returns.spelling));
    }
    let outs = || call.args.iter().filter(|arg| matches!(arg.value, Value::Out(_)) && arg.ty.ends_with('*'));
    let all_idle = outs().all(|arg| matches!(&arg.value, Value::Out(product) if idle(product)));
    outs().next().filter(|_| all_idle).map(|arg| (arg.name.as_str(), arg.ty.as_str()))
}

/// What releases an object of this kind or, for plain memory, the function that frees such and is named for this call, as
/// `list_free` is for `list_get`. An entry plan may have neither.
fn destructor_for(lab: &Lab, call: &Call, kind: Option<&str>) -> Option<String> {
    let namesake = call.function.rfind('_').map(|end| format!("{}_free", &call.function[..end]));
    let destroys = |known: &FunctionContract| {
        let only = known.params.values().next().filter(|_| known.params.len() == 1);
        only.is_some_and(|only| {
            matches!(
                (&only.role, &only.fate),
                (Some(Fact { value: Role::Object(_), .. }), Some(Fact { value: Fate::Destroyed, .. }))
            )
        })
    };
    let mut takers = lab.functions_on(kind.unwrap_or(ALLOCATION));
    takers
        .find(|(name, known)| destroys(known) && (kind.is_some() || Some(*name) == namesake.as_ref()))
        .map(|(name, _)| name.clone())
}

/// That a product is released as those `alike` are.
fn must_release(lab: &Lab, call: &Call, through: &str, alike: impl Fn(&Product) -> bool) -> Option<Hypothesis> {
    let known = lab.case.contracts.functions.get(&call.function)?;
    let teacher = lab.propose("unreleased-result", call, "its result leaks unless the caller releases it".to_owned());
    if if through == RESULT {
        is_learned(known.returns.as_ref())
    } else {
        is_learned(known.params.get(through)?.role.as_ref())
    } {
        // A driver that has yet to be rebuilt meets the same leak again.
        return teacher.releases(through).then(|| teacher.done());
    }
    let products = lab.plan.calls.iter().flat_map(Call::products).map(|(_, product)| product);
    let kind = call.products().into_iter().find(|(name, _)| *name == through).and_then(|(_, made)| made.kind());
    let release = match products.filter(|other| alike(other)).find_map(|other| other.release.as_ref()) {
        Some(Release::Call { name, .. }) => name.clone(),
        Some(Release::Delete) => "delete".to_owned(),
        Some(Release::Free) | None => destructor_for(lab, call, kind).unwrap_or_else(|| "free".to_owned()),
    };
    Some(teacher.released_by(through, Some(release)).done())
}

/// The last call that was given the object and may have changed it, and the argument that it came by.
fn last_change<'a>(lab: &Lab<'_, 'a>, failure: &Failure, slot: SlotId) -> Option<(&'a Call, &'a Arg)> {
    let same = |other: &SlotId| failure.trace.objects[other.0].address == failure.trace.objects[slot.0].address;
    let changes = |it: &Executed, arg: &Arg| {
        arg.object().is_some_and(|object| object.writes) && it.step.uses.get(&arg.name).is_some_and(same)
    };
    lab.arguments(failure).into_iter().find(|(_, it, arg)| changes(it, arg)).map(|(_, it, arg)| (lab.call(it), arg))
}

/// A later call took a borrowed object out of its owner. No contract hands it to the caller, so the call gets only objects
/// that the caller owns already.
fn cut_loose<'a>(lab: &Lab<'_, 'a>, failure: &Failure, slot: SlotId) -> Option<Teacher<'a>> {
    let ((call, arg), kind) = (last_change(lab, failure, slot)?, failure.trace.objects[slot.0].product.kind());
    let teacher = lab.propose(
        "cut-loose",
        call,
        format!("it takes `{}` out of its owner, and leaves it to the caller", arg.name),
    );
    let lends =
        |other: &&Call| other.made_objects().iter().any(|(_, made)| made.kind() == kind && made.release.is_none());
    let lenders = lab.plan.calls.iter().filter(lends).map(|lender| lender.function.as_str());
    Some(if call.objects().first()?.0.name == arg.name { teacher.not_after(lenders) } else { teacher.exclude() })
}

/// An object that the driver owned is still there, so some call kept it alive or did not take it over.
fn outlived_release<'a>(lab: &Lab<'_, 'a>, failure: &Failure, slot: SlotId) -> Option<Teacher<'a>> {
    let (call, arg) = last_change(lab, failure, slot)?;
    let leaks = |what: &str| lab.propose("outlived-release", call, format!("`{}` leaks {what}", arg.name));
    let is_alone = call.args.len() == 1 && call.made_objects().is_empty();
    Some(match arg.object()?.fate {
        _ if is_learned(lab.param(call, arg).and_then(|param| param.fate.as_ref())) => return None,
        plan::Fate::Moved(_) => leaks("if the caller does not release it").not_taken(&arg.name),
        plan::Fate::Used | plan::Fate::Disturbed if is_alone => {
            leaks("unless it is released once more").fate(&arg.name, Fate::Retained)
        }
        plan::Fate::Destroyed if failure.trace.calls.last()?.ok == Some(false) => {
            leaks("when the call fails").fate(&arg.name, Fate::Moved(Holder::Global))
        }
        _ => return None,
    })
}
