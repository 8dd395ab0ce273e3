//! Reproducers: the calls that one input made, with its values folded in as constants.

use super::callbacks::Callbacks;
use super::plain::{Program, Stakes, Told};
use super::slots::Slots;
use super::writer::opening_comment;
use crate::plan::*;
use crate::trace::Trace;
use fuzzwright_analyzer::api::{Api, Language};

/// A program with a `main` that needs only the public headers. `about` is said in its opening comment.
pub fn reproducer(plan: &Plan, trace: &Trace, api: &Api, about: &[String]) -> String {
    let calls: Vec<_> = trace.calls.iter().map(|executed| plan.call(executed.step.call)).collect();
    let (mut callbacks, chain) = (Callbacks::of(calls.iter().copied()), trace.chain(plan));
    callbacks.fallible = trace.injection().is_some();
    let slots = Slots::new(plan, &chain);
    let mut program = Program::new(plan, &calls, &callbacks, &slots, false);
    let shuts_down = |step: &Step| plan.shutdown.contains(&step.call);
    let last = chain.steps.iter().rposition(|step| !shuts_down(step));
    for (index, executed) in trace.calls.iter().enumerate() {
        // A call that failed when it was traced was meant to, so the program goes on.
        let goes_on = executed.ok == Some(false) || shuts_down(&executed.step);
        let told = Told {
            call: calls[index],
            step: &executed.step,
            operands: executed.operands.clone(),
            varied: Default::default(),
            choice: String::new(),
            conditions: Vec::new(),
            stakes: if goes_on { Stakes::None } else { Stakes::Ends },
            // It may have been rejected when it was traced, too.
            heeds_inspection: !goes_on && is_inspected_and_used(plan, trace, index),
            is_last: Some(index) == last,
        };
        if shuts_down(&executed.step) { program.add_last(&told) } else { program.add(&told) }
    }
    let head = if plan.language == Language::C { "int main(void)" } else { "int main()" };
    opening_comment(about) + &program.finish(plan, api, head, &[])
}

/// Whether the object that a call has inspected goes on to a call that does more than destroy it.
fn is_inspected_and_used(plan: &Plan, trace: &Trace, index: usize) -> bool {
    let step = &trace.calls[index].step;
    let inspection = plan.call(step.call).inspection.as_ref();
    let slot = inspection.and_then(|Inspection { of, .. }| step.makes.get(of).or(step.uses.get(of)));
    slot.is_some()
        && trace.calls[index + 1..].iter().any(|later| {
            let mut objects = plan.call(later.step.call).objects().into_iter();
            objects.any(|(arg, object)| later.step.uses.get(&arg.name) == slot && object.fate != Fate::Destroyed)
        })
}
