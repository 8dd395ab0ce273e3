//! Cuts a failure down without judging it, for a caller that only wants to keep clear of it.

use crate::failure::Fault;
use crate::lab::{self, Lab};
use crate::oracle::Oracle;
use crate::{Case, minimize};
use anyhow::Result;
use fuzzwright_model::trace::Trace;

/// A failing program in which every call and argument matters, as far as there was time to tell.
pub struct Reduced {
    pub trace: Trace,
    /// As a finding would have them.
    pub cause: String,
    pub kind: String,
    pub function: String,
    /// A single allocation was too large.
    pub is_greedy: bool,
}

/// `None` if the input does not fail.
pub fn reduce(case: &Case, input: &[u8], oracle: &mut dyn Oracle) -> Result<Option<Reduced>> {
    let lab = &mut Lab::new(*case, oracle);
    let Some(mut failure) = lab.first_run(input)? else { return Ok(None) };
    if lab.plan.script.is_none() {
        match minimize::calls_and_arguments(lab, failure.clone()) {
            Ok(smaller) => failure = smaller,
            Err(error) if error.is::<lab::OutOfTime>() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Some(Reduced {
        cause: failure.cause(lab.plan),
        function: failure.named(lab.plan),
        is_greedy: failure.fault == Fault::Exhausted && failure.report.kind != "stack-overflow",
        kind: failure.report.kind,
        trace: failure.trace,
    }))
}
