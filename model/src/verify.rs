//! Checks a plan, sharing no code with the planner so that they do not share mistakes.
//!
//! For every call:
//! - no two calls have one key, and no two arguments of a call do;
//! - a length, end or offset names a block of memory, and a holder names another object;
//! - guards and sizes name arguments that exist, and a number's default is one of its values.
//!
//! For every chain:
//! - a step uses only slots that an earlier step made, of a kind that fits, and that have not been moved away;
//! - every object that cannot be NULL is bound, and every product has a slot, made once but for its alternatives;
//! - only a step that always runs takes an object over, and only one that the driver owns;
//! - a step follows one of the calls that it must, with none between that undoes it, and none of those that it must not;
//! - every owned slot is released exactly once, and no borrowed one is.
//!
//! For the contracts that plans are made from:
//! - declared types hold ([`against_types`]);
//! - what is known to succeed is not forbidden ([`against_usage`], [`against_recorded`]);
//! - what lessons leave uncallable is counted ([`cost`]).

mod reach;
#[cfg(test)]
mod tests;
mod types;
mod usage;

pub use reach::{Cost, cost};
pub use types::{against_types, within_types};
pub use usage::{Passed, Succeeded, against_recorded, against_usage};

use crate::plan::*;
use std::collections::BTreeSet;

/// A fact that breaks an invariant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Breach {
    /// The function or the record.
    pub place: String,
    /// As in a hints file: `fails`, `params.size.role`, or a field's name.
    pub key: String,
    pub why: String,
}

impl Breach {
    fn new(place: &str, key: impl Into<String>, why: impl Into<String>) -> Self {
        Self { place: place.to_owned(), key: key.into(), why: why.into() }
    }
}

impl std::fmt::Display for Breach {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "`{}` of `{}`: {}", self.key, self.place, self.why)
    }
}

/// Every fault in the plan, each with its place.
pub fn verify(plan: &Plan) -> Vec<String> {
    let (mut faults, mut keys) = (Vec::new(), BTreeSet::new());
    for call in &plan.calls {
        let clash = (!keys.insert(call.key())).then(|| "its key is taken".to_owned());
        faults.extend(clash.into_iter().chain(call_faults(call)).map(|fault| format!("call {}: {fault}", call.label)));
    }
    let steps = plan.chains.iter().flat_map(|chain| &chain.steps);
    if steps.map(|step| &step.call).chain(&plan.init).chain(&plan.shutdown).any(|id| id.0 >= plan.calls.len()) {
        faults.push("a step names no call".to_owned());
        return faults;
    }
    if plan.chains.is_empty() != (plan.kind == DriverKind::Sequence) {
        faults.push("only entry plans have chains, and they must".to_owned());
    }
    plan.chains.iter().for_each(|chain| check_chain(plan, chain, &mut faults));
    faults
}

pub fn call_faults(call: &Call) -> Vec<String> {
    let (mut faults, mut keys) = (Vec::new(), BTreeSet::new());
    for arg in call.all_args() {
        let mut fault = |text: &str| faults.push(format!("`{}` {text}", arg.name));
        if !keys.insert(arg.key()) {
            fault("has the key of another argument");
        }
        if arg
            .value
            .block()
            .is_some_and(|block| !matches!(call.arg(block), Some(Arg { value: Value::Memory { .. }, .. })))
        {
            fault("follows from something that is not a block of memory");
        }
        match &arg.value {
            Value::Object(Object { fate: Fate::Kept(holder) | Fate::Moved(Some(holder)), .. })
                if *holder == arg.name || call.arg(holder).and_then(Arg::object).is_none() =>
            {
                fault("is held by something that is not another object");
            }
            Value::Commit { object, .. } if call.arg(object).and_then(Arg::object).is_none() => {
                fault("is committed to something that is not an object");
            }
            Value::Number(Number::Range { min, max, default, .. }) if !(min..=max).contains(&default) => {
                fault("has a default outside its range");
            }
            Value::Number(Number::Choice(choices)) if choices.is_empty() => fault("has nothing to choose from"),
            _ => {}
        }
    }
    let named = call
        .terms()
        .into_iter()
        .flat_map(Term::args)
        .chain(call.inspection.iter().map(|inspection| &inspection.of).filter(|of| *of != RESULT))
        .chain(call.jumps_inside.iter().map(|(arg, _)| arg));
    faults.extend(named.filter(|name| call.arg(name).is_none()).map(|name| format!("`{name}` is not an argument")));
    faults
}

fn check_chain(plan: &Plan, chain: &Chain, faults: &mut Vec<String>) {
    let (mut made, mut gone) = (BTreeSet::new(), BTreeSet::new());
    for (index, step) in chain.steps.iter().enumerate() {
        let call = plan.call(step.call);
        let mut fault = |text: String| faults.push(format!("step {} (call {}): {text}", index + 1, call.label));
        for (arg, object) in call.objects() {
            let Some(id) = step.uses.get(&arg.name) else {
                (!object.nullable).then(|| fault(format!("`{}` needs an object", arg.name)));
                continue;
            };
            let Some(slot) = chain.slots.get(id.0).filter(|_| made.contains(id)) else {
                fault(format!("slot{} has not been made", id.0));
                continue;
            };
            if gone.contains(id) {
                fault(format!("slot{} was moved away", id.0));
            }
            if !slot.product.kind().is_some_and(|kind| plan.fits(kind, &object.kind)) {
                fault(format!("slot{} is not a {}", id.0, object.kind));
            }
            if object.fate.consumes()
                && (!gone.insert(*id) || step.when != When::Always || slot.product.release.is_none())
            {
                fault(format!("slot{} cannot be given away here", id.0));
            }
        }
        for (name, _) in call.made_objects() {
            if !step.makes.get(name).is_some_and(|id| {
                id.0 < chain.slots.len()
                    && if step.when == When::Instead { !made.contains(id) } else { made.insert(*id) }
            }) {
                fault(format!("`{name}` has no slot of its own"));
            }
        }
        let earlier = |functions: &[String], surely: bool| {
            chain.steps[..index].iter().enumerate().any(|(at, step)| {
                let function = &plan.call(step.call).function;
                let undone =
                    chain.steps[at + 1..index].iter().any(|next| plan.call(next.call).undoes.contains(function));
                functions.contains(function) && (!surely || (step.when == When::Always && !undone))
            })
        };
        if (!call.after.is_empty() && !earlier(&call.after, true)) || earlier(&call.not_after, false) {
            fault("it is out of order".to_owned());
        }
    }
    for (index, slot) in chain.slots.iter().enumerate() {
        let times = chain.cleanup.iter().filter(|id| id.0 == index).count();
        if times != usize::from(slot.product.release.is_some()) {
            faults.push(format!("slot{index} is released {times} times"));
        }
    }
}
