//! The one place that decides whether a hypothesis explains a failure.
//!
//! Rules only propose. The gate runs a hypothesis's experiments, holds its patch against what the user and the
//! documentation state, and asks for support. A cure is no support, since padding also cures a real over-read.

use super::lab::{Attempt, Failure, Lab};
use super::{Lesson, stated};
use anyhow::Result;
use fuzzwright_model::trace::Trace;
use fuzzwright_wire::input::Input;

pub const CONTRADICTS: &str = "contradicts-a-statement";

/// A way in which a failure may be the driver's fault.
pub struct Hypothesis {
    /// Its rule, its support in words, and the patch to the contracts.
    pub lesson: Lesson,
    /// Whether anything but a cure speaks for it.
    pub supported: bool,
    pub predictions: Vec<(Input, Prediction)>,
}

/// What an edit of the failing input does, if a hypothesis is right.
#[derive(Clone)]
pub enum Prediction {
    /// The failing call is made again, and nothing goes wrong that went right before.
    Cures,
    /// The same, and that call does not give up either.
    Mends,
    /// It fails in the same way.
    Stays,
    /// It passes, or fails in another way.
    Changes,
    /// It runs past this argument, in whichever function.
    Overruns(String),
    /// It does not.
    Spares(String),
}

pub enum Ruling {
    Misuse(Lesson),
    Doubt(Doubt),
    /// The hypothesis is wrong, and what refutes it vouches for the failing call. Holds what that is.
    Vouched(String),
    Rejected,
}

/// A step of the failing program that nobody vouches for.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub rule: &'static str,
    /// What it is about. Suspects with the same rule and subject have one cause.
    pub subject: String,
    pub text: String,
}

pub fn accept(lab: &mut Lab, failure: &Failure, hypothesis: Hypothesis) -> Result<Ruling> {
    let Hypothesis { mut lesson, supported, predictions } = hypothesis;
    for (input, prediction) in predictions {
        if !holds(lab, failure, input, &prediction)? {
            return Ok(Ruling::Rejected);
        }
    }
    lesson.kind.clone_from(&failure.report.kind);
    let Lesson { rule, function, evidence, .. } = lesson.clone();
    Ok(match stated::against(lab, failure, &lesson) {
        Some(statement) if statement.firm => Ruling::Vouched(statement.text),
        Some(statement) => {
            let text = format!("{}, but it may be misuse of `{function}`: {evidence}", statement.text);
            Ruling::Doubt(Doubt { rule: CONTRADICTS, subject: function, text })
        }
        None if supported => Ruling::Misuse(lesson),
        None => Ruling::Doubt(Doubt { rule, subject: function, text: evidence }),
    })
}

/// Rules that search for an edit use this too. Runs are remembered, so the gate's second look costs nothing.
pub fn holds(lab: &mut Lab, failure: &Failure, input: Input, prediction: &Prediction) -> Result<bool> {
    Ok(match prediction {
        Prediction::Cures | Prediction::Mends => match lab.attempt(input, failure)? {
            Attempt::Passed { trace, .. } => {
                goes_as_far(&failure.trace, &trace, matches!(prediction, Prediction::Mends))
            }
            _ => false,
        },
        Prediction::Stays => matches!(lab.attempt(input, failure)?, Attempt::Same(_)),
        Prediction::Changes => !matches!(lab.attempt(input, failure)?, Attempt::Same(_)),
        Prediction::Overruns(arg) | Prediction::Spares(arg) => {
            let overrun = lab.run_any(input)?.and_then(|other| lab.culprit(&other));
            overrun.is_some_and(|culprit| culprit.arg.name == *arg) == matches!(prediction, Prediction::Overruns(_))
        }
    })
}

/// A made-up value can have a call give up before the place where the failure was.
fn goes_as_far(failing: &Trace, passing: &Trace, to_success: bool) -> bool {
    let refusals = |trace: &Trace, end| trace.calls[..end].iter().filter(|made| made.ok == Some(false)).count();
    let Some((last, earlier)) = failing.calls.split_last() else { return true };
    passing.calls.iter().enumerate().any(|(index, again)| {
        again.step.call == last.step.call
            && index >= earlier.len()
            && refusals(passing, index) <= refusals(failing, earlier.len())
            && !(to_success && again.ok == Some(false))
    })
}
