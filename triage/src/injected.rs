//! Judges a failure that needs an allocation or a transfer to fail first.
//!
//! That is legal, so the same program without it is the witness. Nothing is learned about the contracts: the driver that
//! does not inject would have shown it.

use crate::gate::Doubt;
use crate::lab::{Attempt, Failure, Fault, Lab};
use crate::rules::doubts;
use crate::witness::Conviction;
use crate::{Witness, program};
use anyhow::Result;
use fuzzwright_model::contract::{ALLOCATION, Role};
use fuzzwright_model::plan::{FAILING, Fate, Release};
use fuzzwright_wire::input::{Input, arg_key};

/// Whether the failure is the library's choice, or only a sign that it does not check.
pub enum Aftermath {
    Deliberate,
    Unchecked,
    Corrupt,
}

pub fn aftermath(failure: &Failure) -> Aftermath {
    match failure.fault {
        Fault::GaveUp | Fault::Assertion => Aftermath::Deliberate,
        Fault::OutOfBounds | Fault::Stale | Fault::BadFree if failure.report.kind != "SEGV" => Aftermath::Corrupt,
        _ => Aftermath::Unchecked,
    }
}

fn uninjected(failure: &Failure) -> Input {
    let mut input = failure.input.clone();
    input.calls.iter_mut().for_each(|call| call.args.retain(|arg| arg.key != arg_key(FAILING)));
    input
}

/// The failure that is left when nothing is made to fail, if there is one, and otherwise this one.
pub fn needed(lab: &mut Lab, failure: Failure) -> Result<Failure> {
    if failure.trace.injection().is_none() {
        return Ok(failure);
    }
    Ok(match lab.attempt(uninjected(&failure), &failure)? {
        Attempt::Same(plain) => *plain,
        _ => failure,
    })
}

/// The kind of the object whose release failed, if the driver used the library's general deallocator for that.
fn released_as_plain_memory<'f>(lab: &Lab, failure: &'f Failure) -> Option<&'f str> {
    let slot = failure.trace.released.last().filter(|_| failure.running().is_none())?;
    let product = &failure.trace.objects[slot.0].product;
    let Some(Release::Call { name, .. }) = &product.release else { return None };
    let param = lab.case.contracts.functions.get(name)?.params.values().find_map(|param| param.role.as_ref())?;
    product.kind().filter(|kind| *kind != ALLOCATION && param.value == Role::Object(ALLOCATION.to_owned()))
}

/// The call that freed the stale block, if it was to destroy an object and failed. It may be meant to free that either way.
fn failed_to_destroy<'f>(lab: &'f Lab, failure: &Failure) -> Option<&'f str> {
    let trace = &failure.trace;
    let freeing = &trace.calls[lab.call_of(trace, &failure.freed_by, trace.calls.len())?];
    let destroys = lab.call(freeing).objects().iter().any(|(_, object)| object.fate == Fate::Destroyed);
    (destroys && freeing.ok == Some(false)).then(|| lab.call(freeing).function.as_str())
}

pub fn weigh(lab: &mut Lab, failure: &Failure) -> Result<Result<Conviction, Doubt>> {
    if let Some(doubt) = doubts::first(lab, failure) {
        return Ok(Err(doubt));
    }
    if let Some(kind) = released_as_plain_memory(lab, failure) {
        let text = format!("it fails when a `{kind}` is released by a function that is not made for one");
        return Ok(Err(Doubt { rule: "unvouched-cleanup", subject: kind.to_owned(), text }));
    }
    if let Some(function) = failed_to_destroy(lab, failure) {
        let text = format!("`{function}` may be meant to free its object even when it fails");
        return Ok(Err(Doubt { rule: "unvouched-cleanup", subject: function.to_owned(), text }));
    }
    let (Attempt::Passed { trace, .. }, Some((call, count))) =
        (lab.attempt(uninjected(failure), failure)?, failure.trace.injection())
    else {
        let text = "it fails in another way if no allocation does".to_owned();
        return Ok(Err(Doubt { rule: "no-witness", subject: failure.function().to_owned(), text }));
    };
    let (function, later) = (&lab.call(call).function, if count < 0 { ", and so do all later ones" } else { "" });
    let difference = format!("allocation or transfer {} in `{function}` fails{later}", count.abs());
    let witness = Witness { program: program::text(lab.plan, &trace.calls), difference };
    Ok(Ok(Conviction {
        rule: "injected-failure",
        text: "it corrupts memory after an allocation or a transfer fails",
        witness,
    }))
}
