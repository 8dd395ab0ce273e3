//! Judges a failure of a recorded program that was given other data.
//!
//! Its witness is the program as it was recorded, which passed when it was replayed. The driver has kept every call, number
//! and result the same, so the rules about those have nothing to propose. What is left to doubt is what the driver adds: the
//! room that it guessed at, and its clean-up after a program that stopped early.

use crate::gate::Doubt;
use crate::lab::{Failure, Fault, Lab};
use crate::rules::doubts;
use crate::witness::Conviction;
use crate::{Witness, program};
use fuzzwright_model::plan::{Extent, Value};
use fuzzwright_model::script::{Recorded, outline};

/// A witness shows the last calls of a long program.
const SHOWN_CALLS: usize = 40;

pub fn program<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Option<&'a Recorded> {
    lab.plan.script.as_ref()?.programs.as_ref()?.get(&outline(&failure.input))
}

pub fn weigh(lab: &Lab, failure: &Failure, recorded: &Recorded) -> Result<Conviction, Doubt> {
    let subject = failure.running().map_or(failure.function(), |executed| &lab.call(executed).function);
    let doubt = |rule, text: String| Err(Doubt { rule, subject: subject.to_owned(), text });
    if let Some(doubt) = doubts::about_the_failing_call(lab, failure) {
        return Err(doubt);
    }
    let is_own = lab.is_own_memory(failure);
    if let Some(culprit) = lab.culprit(failure) {
        let is_measured = matches!(
            culprit.arg.value,
            Value::Memory { extent: Extent::Exact { .. } | Extent::Terminated { .. } | Extent::Capacity { .. }, .. }
        );
        if culprit.arg.guessed || !is_measured {
            let text =
                format!("the size of `{}` for `{}` may depend on the data", culprit.arg.name, culprit.call.function);
            return doubt("recorded-size", text);
        }
    } else if !is_own
        && failure.fault == Fault::OutOfBounds
        && failure.report.region.is_some()
        && failure.allocated_by.is_empty()
    {
        return doubt("recorded-size", "it runs past room of the driver's own, which may depend on the data".into());
    } else if !is_own && failure.running().is_none() {
        return doubt(
            "unrecorded-clean-up",
            "the program stopped early, and its clean-up is not a recorded one".into(),
        );
    } else if !is_own && !recorded.is_whole && failure.trace.calls.len() > 1 {
        return doubt(
            "partly-replayed",
            "the recorded program did more than the driver can, and that may matter".into(),
        );
    }
    let calls = &failure.trace.calls;
    let shown = &calls[calls.len().saturating_sub(SHOWN_CALLS)..];
    let earlier = if shown.len() < calls.len() {
        format!("({} earlier calls)\n", calls.len() - shown.len())
    } else {
        String::new()
    };
    let witness = Witness {
        program: earlier + &program::outline(lab.plan, shown),
        difference: format!("its data is not what was recorded in {}", recorded.origin),
    };
    Ok(Conviction { rule: "recorded", text: "a recorded program passes, and only its data differs", witness })
}
