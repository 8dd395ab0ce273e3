//! Experiments on where an object comes from.

use crate::lab::{Attempt, Failure, Lab, first_maker};
use crate::lesson::Teacher;
use anyhow::Result;
use fuzzwright_model::plan::{Call, DriverKind, Plan, Product};
use fuzzwright_model::trace::Trace;
use fuzzwright_model::words;
use fuzzwright_wire::input;

/// How many other producers are tried in place of the failing object's.
const MAX_PRODUCERS: usize = 24;
/// A function that fails on the objects of this many producers gets only those that it is known to accept.
const MAX_BAD_PRODUCERS: usize = 3;

/// One type can stand for objects with different jobs, such as a reader and a writer. If the same calls pass on an object
/// from another producer, that is a lesson where `decisive`, and otherwise a doubt.
pub fn wrong_producer<'a>(lab: &mut Lab<'_, 'a>, failure: &Failure, decisive: bool) -> Result<Option<Teacher<'a>>> {
    let (plan, trace) = (lab.plan, &failure.trace);
    let Some(user) = trace.calls.iter().rev().find(|executed| !executed.step.uses.is_empty()) else { return Ok(None) };
    let call = lab.call(user);
    let Some(slot) = call.objects().first().and_then(|(arg, _)| user.step.uses.get(&arg.name)) else { return Ok(None) };
    let (handle, made) = (&trace.objects[slot.0], &trace.calls[trace.objects[slot.0].made_by]);
    let producer = lab.call(made);
    // What a parser makes differs by its data, not by its job.
    if lab.plan.kind != DriverKind::Sequence
        || producer.document().is_some_and(|arg| made.operands.bytes(arg.key()).is_some_and(|bytes| !bytes.is_empty()))
    {
        return Ok(None);
    }
    // What is lent by a call with no arguments is a shared stand-in, on which calls pass by doing nothing.
    let is_like = |other: &Call, product: &Product| {
        product.kind() == handle.product.kind()
            && (product.release.is_some() || !other.args.is_empty() || handle.product.release.is_none())
    };
    let makes = |other: &&Call| {
        other.function != producer.function && other.made_objects().iter().any(|(_, product)| is_like(other, product))
    };
    let mut others: Vec<_> = lab.plan.calls.iter().filter(makes).collect();
    others.sort_by_key(|other| other.objects().iter().any(|(_, object)| !object.nullable));
    let (mut good, mut bad) = (Vec::new(), vec![producer.function.as_str()]);
    for other in others.into_iter().take(MAX_PRODUCERS) {
        let mut input = failure.input.clone();
        input.calls.get_mut(made.record).into_iter().for_each(|record| record.key = other.key());
        // A producer that fails leaves the call with NULL, or with some other object.
        let is_used = |passed: &Trace| {
            let users = passed.calls.iter().filter(|again| again.record == user.record);
            users.filter_map(|again| first_maker(plan, passed, again)).any(|maker| maker.record == made.record)
        };
        match lab.attempt(input, failure)? {
            Attempt::Passed { trace: passed, .. } if passed.calls.len() >= trace.calls.len() && is_used(&passed) => {
                good.push(other)
            }
            Attempt::Same(_) => bad.push(&other.function),
            _ => {}
        }
        if !decisive && !good.is_empty() {
            break;
        }
    }
    let Some(other) = good.first() else { return Ok(None) };
    let text = format!("it fails on an object from `{}`, and not on one from `{}`", producer.function, other.function);
    let teacher = lab.propose("wrong-producer", call, text);
    Ok(Some(if !decisive {
        teacher.unsupported()
    } else if bad.len() + call.not_after.len() <= MAX_BAD_PRODUCERS {
        teacher.not_after(bad)
    } else if call.after.is_empty() {
        teacher.after(&call.function, good.iter().map(|other| other.function.clone()).collect())
    } else {
        teacher.exclude()
    }))
}

/// Whether its documentation promises that what a call makes or fills depends on nothing that it was given.
pub fn is_said_to_copy(lab: &Lab, call: &Call) -> bool {
    lab.case.library.api.function(&call.function).is_some_and(|function| words::promises_independence(&function.doc))
}

/// Calls that make the objects, other than those of `kind`, which `call` needs.
pub fn makers_for(plan: &Plan, call: &Call, kind: Option<&str>) -> Vec<input::Call> {
    let missing =
        call.objects().into_iter().filter(|(_, object)| !kind.is_some_and(|kind| plan.fits(kind, &object.kind)));
    let makers = missing.filter_map(|(_, object)| simplest_maker(plan, &object.kind));
    makers.map(|maker| input::Call::new(maker.key())).collect()
}

/// The first call that makes an object of this kind, and needs none itself.
pub fn simplest_maker<'a>(plan: &'a Plan, kind: &str) -> Option<&'a Call> {
    let alone = |maker: &&Call| maker.objects().iter().all(|(_, needed)| needed.nullable && needed.kind != kind);
    plan.calls.iter().filter(alone).find(|maker| maker.made_objects().iter().any(|(_, made)| made.kind() == Some(kind)))
}
