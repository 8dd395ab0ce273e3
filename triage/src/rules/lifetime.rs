//! Stale pointers that come from a wrong idea of who owns what.
//!
//! The rules apply only when the freed memory is an object that the driver held, or when the driver's own
//! release freed it. A stale pointer that the library kept for itself is a finding.

use super::{Proposals, producers};
use crate::lab::{Failure, Fault, Lab};
use crate::lesson::Teacher;
use crate::stated;
use fuzzwright_model::api::Shape;
use fuzzwright_model::contract::{Fate, Holder, Product};
use fuzzwright_model::crash::Frame;
use fuzzwright_model::plan::{self, Arg, Call, Callee, DriverKind, FileForm, Made, Release, SlotId, Value};
use fuzzwright_model::trace::{Executed, Trace};

type Proposal<'a> = Option<Teacher<'a>>;

/// Whether the frames lie in a function that the plan uses to release objects.
pub fn in_release(lab: &Lab, frames: &[Frame]) -> bool {
    let mut products = lab.plan.calls.iter().flat_map(Call::products);
    frames.last().is_none_or(|last| last.function.contains("::~") || products.any(|(_, made)| releases(made, frames)))
}

/// Whether these frames are those of a product's release. The C library's `free` has none.
fn releases(product: &plan::Product, frames: &[Frame]) -> bool {
    match (&product.release, frames.last()) {
        (Some(Release::Call { symbol, .. }), Some(frame)) => *symbol == frame.symbol,
        (release, outermost) => release.is_some() && outermost.is_none(),
    }
}

fn borrowed<'a>(lab: &Lab<'_, 'a>, maker: &Executed, through: &str, why: &str) -> Proposal<'a> {
    let text = format!("what it hands back is not the caller's to release: {why}");
    Some(lab.propose("borrowed-result", lab.call(maker), text).released_by(through, None))
}

pub fn at_sight(lab: &mut Lab, failure: &Failure) -> Proposals {
    let in_a_release = failure.in_deallocator || (!failure.stack.is_empty() && in_release(lab, &failure.stack));
    let applies = match failure.fault {
        Fault::OutOfBounds | Fault::Null => in_a_release,
        fault => matches!(fault, Fault::Stale | Fault::BadFree),
    };
    let rules = [released_by_callback, dangling_after_failure, wrongly_released];
    Ok(Teacher::all(rules.into_iter().filter(|_| applies).find_map(|rule| rule(lab, failure))))
}

/// A callback released what it was given, and the library was not done with it.
fn released_by_callback<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let mut releases = lab.arguments(failure).into_iter().flat_map(|(_, _, arg)| match &arg.value {
        Value::Callback(callback) => &callback.releases[..],
        _ => &[],
    });
    let frames = || failure.freed_by.iter().chain(&failure.stack);
    let (_, name) = releases.find(|(_, name)| frames().any(|frame| frame.function.split('(').next() == Some(name)))?;
    let destructor = Call::new(name, "", Callee::Function(name.clone()));
    Some(lab.propose("borrowed-result", &destructor, "what a callback is given is not its to release".into()).exclude())
}

/// The driver released what a failed call had left in an out-parameter, and this time that was gone already.
fn dangling_after_failure<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let call = lab.call(failure.running().filter(|executed| executed.ok == Some(false))?);
    let arg = call.args.iter().find(|arg| arg.survives_failure)?;
    let text = format!("when it fails, it may have released `{}` itself", arg.name);
    Some(lab.propose("left-by-failure", call, text).survives_failure(&arg.name, false))
}

/// The driver's release of a result, at once or at the end, is what failed.
fn wrongly_released<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let is_data = |(_, made): &(&str, &plan::Product)| made.kind().is_none() && made.release.is_some();
    if let Some(executed) = failure.running().filter(|executed| executed.ok == Some(true))
        && failure.stack.last().is_none_or(|frame| frame.symbol != lab.call(executed).symbol)
        && let Some((through, _)) = lab.call(executed).products().into_iter().find(is_data)
    {
        return borrowed(lab, executed, through, "releasing it fails");
    }
    let handle = &failure.trace.objects[failure.trace.released.last()?.0];
    let is_it = failure.fault == Fault::BadFree && failure.report.address == Some(handle.address);
    borrowed(lab, &failure.trace.calls[handle.made_by], &handle.through, "it was not allocated that way")
        .filter(|_| is_it || (failure.in_deallocator && failure.stack.is_empty()))
}

pub fn explain(lab: &mut Lab, failure: &Failure) -> Proposals {
    Ok(Teacher::all(match (failure.fault, &failure.held()[..]) {
        (Fault::Stale, []) => [closed_stream, lent_parts, stale_part].into_iter().find_map(|rule| rule(lab, failure)),
        (Fault::Stale, [slot, older @ ..]) => stale_object(lab, failure, *slot, !older.is_empty()),
        (Fault::BadFree, _) => lent_parts(lab, failure),
        _ => None,
    }))
}

/// A struct that was filled from another object points into memory that was there before, so it is not to be released.
fn lent_parts<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let (trace, freeing) =
        (&failure.trace, if failure.fault == Fault::BadFree { &failure.stack } else { &failure.freed_by });
    let allocating = lab.call_of(trace, &failure.allocated_by, trace.calls.len())?;
    trace
        .objects
        .iter()
        .rev()
        .filter(|handle| allocating < handle.made_by && releases(&handle.product, freeing))
        .find_map(|handle| {
            let made = Some(&trace.calls[handle.made_by]).filter(|made| !made.step.uses.is_empty())?;
            lab.call(made).arg(&handle.through).filter(|arg| matches!(arg.value, Value::Initialized(_)))?;
            borrowed(lab, made, &handle.through, "it points into the object that it came from")
        })
}

/// Each call that got `slot` beside another object, or made one from it, last first: the call, the argument, and the other.
/// One that is said to copy shares nothing.
fn links<'a>(lab: &Lab<'_, 'a>, trace: &Trace, slot: SlotId, before: usize) -> Vec<(&'a Call, &'a Arg, Holder)> {
    let may_hold = |object: &plan::Object| object.writes && !object.fate.consumes();
    let links = trace.calls[..before].iter().rev().filter_map(|executed| {
        let (call, step) =
            (Some(lab.call(executed)).filter(|call| !producers::is_said_to_copy(lab, call))?, &executed.step);
        let (name, _) = step.uses.iter().find(|(_, used)| **used == slot)?;
        let other = step.uses.keys().find(|it| *it != name && call.arg(it).and_then(Arg::object).is_some_and(may_hold));
        let made = step.makes.values().any(|made| trace.objects[made.0].product.release.is_some());
        Some((call, call.arg(name)?, other.cloned().map(Holder::Param).or(made.then_some(Holder::Result))?))
    });
    links.collect()
}

/// Whether an object was made from `ancestor`, in any number of steps.
fn descends(trace: &Trace, slot: SlotId, ancestor: SlotId) -> bool {
    let mut family = vec![ancestor];
    for (index, handle) in trace.objects.iter().enumerate().take(slot.0 + 1) {
        let inherits = trace.calls[handle.made_by].step.uses.values().any(|source| family.contains(source));
        family.extend(inherits.then_some(SlotId(index)));
    }
    slot != ancestor && family.contains(&slot)
}

/// One of the first `count` calls frees or rearranges an object, and was also given a part of it, or its whole.
fn related_objects<'a>(lab: &Lab<'_, 'a>, trace: &Trace, count: usize) -> Proposal<'a> {
    trace.calls[..count].iter().rev().filter(|_| lab.plan.kind == DriverKind::Sequence).find_map(|executed| {
        let (call, uses) = (lab.call(executed), &executed.step.uses);
        let kind = |slot: &SlotId| trace.objects[slot.0].product.kind();
        let changes = |object: &plan::Object| object.fate.consumes() || object.fate == plan::Fate::Disturbed;
        let rearranges = |name: &str| call.arg(name).and_then(Arg::object).is_some_and(changes);
        let pairs = uses.iter().flat_map(|part| uses.iter().map(move |whole| (part, whole)));
        let mut changed = pairs.filter(|((part, _), (whole, _))| rearranges(part) || rearranges(whole));
        let ((part, _), (whole, _)) =
            changed.find(|((_, a), (_, b))| kind(a) == kind(b) && descends(trace, **a, **b))?;
        Some(
            lab.propose("related-objects", call, format!("it fails when `{part}` was made from `{whole}`")).unrelated(),
        )
    })
}

/// An object that the driver held was freed, and then used or freed again.
fn stale_object<'a>(lab: &Lab<'_, 'a>, failure: &Failure, slot: SlotId, aliased: bool) -> Proposal<'a> {
    let (trace, handle) = (&failure.trace, &failure.trace.objects[slot.0]);
    let (maker, owned) = (&trace.calls[handle.made_by], handle.product.release.is_some());
    let is_new = owned && lab.call(maker).arg(&handle.through).is_none_or(|arg| arg.object().is_none());
    if aliased && is_new {
        return borrowed(lab, maker, &handle.through, "the caller had that object already");
    }
    let freeing = lab.call_of(trace, &failure.freed_by, trace.calls.len()).filter(|index| *index > handle.made_by);
    let (freed_by_release, used_by_release) = (in_release(lab, &failure.freed_by), in_release(lab, &failure.stack));
    if let Some(executed) = freeing.filter(|_| !freed_by_release).map(|index| &trace.calls[index]) {
        let (call, same_call) = (lab.call(executed), freeing == trace.running());
        let changed = call.objects().into_iter().find(|(_, object)| object.fate == plan::Fate::Used && object.writes);
        match (call.objects().into_iter().find(|(arg, _)| executed.step.uses.get(&arg.name) == Some(&slot)), changed) {
            // Freeing and using it in one call is the library's own doing.
            (Some(_), _) if same_call && executed.step.uses.len() == 1 => return None,
            (Some((arg, object)), _) if object.fate != plan::Fate::Destroyed && !same_call => {
                let text = format!("it may free `{}`", arg.name);
                return Some(lab.propose("frees-its-argument", call, text).fate(&arg.name, Fate::Destroyed));
            }
            (None, Some((arg, _))) if !owned => {
                let text = format!("it frees what `{}` had lent", lab.call(maker).function);
                return Some(lab.propose("frees-what-was-lent", call, text).fate(&arg.name, Fate::Disturbed));
            }
            _ => {}
        }
    }
    if let Some(related) = related_objects(lab, trace, freeing.map_or(trace.calls.len(), |index| index + 1)) {
        return Some(related);
    }
    // A call that is known to keep a pointer is the likeliest to have shared the memory, whatever came after it.
    let fate = |call: &Call, arg: &Arg| lab.param(call, arg).and_then(|param| param.fate.as_ref());
    let links = links(lab, trace, slot, trace.running().map_or(trace.calls.len(), |running| running + 1)).into_iter();
    if let Some((call, arg, holder)) =
        links.min_by_key(|(call, arg, _)| !fate(call, arg).is_some_and(|it| matches!(it.value, Fate::Kept(_))))
    {
        let teacher =
            lab.propose("shared-memory", call, format!("after it, another object holds on to `{}`", arg.name));
        let only_lent =
            lab.declared(call, arg).is_some_and(|ty| matches!(&ty.shape, Shape::Pointer(to) if to.is_const));
        let points = holder != Holder::Result && freed_by_release && !used_by_release;
        return Some(match arg.object()?.fate {
            plan::Fate::Used | plan::Fate::Disturbed if points => teacher.fate(&arg.name, Fate::Kept(holder)),
            plan::Fate::Used | plan::Fate::Disturbed | plan::Fate::Kept(_) if owned && !only_lent => {
                teacher.fate(&arg.name, Fate::Moved(holder))
            }
            _ if stated::by_user(fate(call, arg)).is_some() => teacher.fate(&arg.name, Fate::Destroyed),
            _ => teacher.exclude(),
        });
    }
    if is_new && !maker.step.uses.is_empty() && freed_by_release && used_by_release {
        return borrowed(lab, maker, &handle.through, "the object that it came from releases it too");
    }
    let teacher = lab.propose("unknown-lifetime", lab.call(maker), "nothing says how long its result lasts".into());
    let unused = Product::Data { length: None, terminated: false, destructor: None };
    Some(if owned { teacher.unsupported() } else { teacher.product(&handle.through, |_| Some(unused)) })
}

/// The driver faulted in closing a stream of its own. The C library's frames hide who closed it first.
fn closed_stream<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let is_stream =
        |arg: &Arg| matches!(arg.value, Value::File { form: FileForm::Stream, .. }) && failure.stack.is_empty();
    let (_, executed, stream) = lab.arguments(failure).into_iter().find(|(_, _, arg)| is_stream(arg))?;
    let teacher = lab.propose("frees-callers-memory", lab.call(executed), format!("it closes `{}`", stream.name));
    Some(teacher.fate(&stream.name, Fate::Destroyed))
}

/// Memory inside some object was freed, and then used.
fn stale_part<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Proposal<'a> {
    let (trace, end) = (&failure.trace, failure.trace.running().unwrap_or(failure.trace.calls.len()));
    let released_data = trace.calls[..end].iter().rev().find_map(|executed| {
        let mut products = lab.call(executed).products().into_iter();
        let (through, _) =
            products.find(|(_, it)| matches!(it.what, Made::Data { .. }) && releases(it, &failure.freed_by))?;
        borrowed(lab, executed, through, "the library goes on using it")
    });
    let taken = trace.calls[..end].iter().filter(|executed| executed.ok == Some(false)).find_map(|executed| {
        let call = lab.call(executed);
        let (arg, _) = call.objects().into_iter().find(|(_, object)| matches!(object.fate, plan::Fate::Moved(_)))?;
        let text = format!("it takes `{}` over even when it fails", arg.name);
        Some(lab.propose("frees-its-argument", call, text).fate(&arg.name, Fate::Destroyed))
    });
    let within_one_call =
        trace.running().is_some() && lab.call_of(trace, &failure.freed_by, trace.calls.len()) == trace.running();
    let slots = (0..trace.objects.len()).rev().filter(|_| !within_one_call && in_release(lab, &failure.freed_by));
    // An object can only have lent what was made for it. Memory that it got from another was moved, and is no loan.
    let allocating = lab.call_of(trace, &failure.allocated_by, end).map(|index| &trace.calls[index].step);
    let is_its_own = |slot: &usize| {
        failure.running().is_none_or(|running| running.step.uses.values().all(|used| used.0 != *slot))
            && allocating.is_none_or(|step| {
                step.uses.is_empty() || step.uses.values().chain(step.makes.values()).any(|it| it.0 == *slot)
            })
    };
    released_data.or(taken).or(slots.filter(is_its_own).find_map(|slot| {
        let (call, arg, holder @ Holder::Param(_)) = links(lab, trace, SlotId(slot), end).into_iter().next()? else {
            return None;
        };
        let text = format!("after it, another object points into `{}`, which the driver then released", arg.name);
        (arg.object()?.fate == plan::Fate::Used)
            .then(|| lab.propose("shared-memory", call, text).fate(&arg.name, Fate::Kept(holder)))
    }))
}
