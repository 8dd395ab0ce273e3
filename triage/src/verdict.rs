//! Gives a finding its verdict. When in doubt, it is a `suspect`.

use crate::gate::Doubt;
use crate::lab::{Failure, Fault, Lab, TIMEOUT, preparations, unusual};
use crate::oracle::Variant;
use crate::rules::{doubts, leaks};
use crate::witness::{self, Conviction};
use crate::{Diagnosis, Hearing, Needs, Outcome, Verdict, injected, recorded};
use anyhow::Result;
use fuzzwright_model::api::Language;
use fuzzwright_model::plan::When;
use fuzzwright_model::trace::Executed;

/// A failed check of a caller lies within so many frames of the public function.
const CHECK_DEPTH: usize = 3;

pub(crate) fn judge(lab: &mut Lab, failure: &Failure, hearing: Hearing) -> Result<Outcome> {
    if let Some(mut lesson) = leaks::unvouched_cleanup(lab, failure).map(|hypothesis| hypothesis.lesson) {
        lesson.kind.clone_from(&failure.report.kind);
        return Ok(Outcome::Misuse(lesson));
    }
    let function = failure.named(lab.plan);
    let source = lab.oracle.reproducer(&failure.trace, &about(lab, failure, &function))?;
    let (mut witness, mut doubted) = (None, None);
    let is_injected = failure.trace.injection().is_some();
    let (verdict, rule, reason) = match failure.fault {
        _ if is_injected && !matches!(injected::aftermath(failure), injected::Aftermath::Corrupt) => {
            doubted = Some(format!("unhandled-failure: {}", failure.report.kind));
            (Verdict::Resource, "unhandled-failure", "it follows an allocation or a transfer that fails".to_owned())
        }
        Fault::Slow => (Verdict::Resource, "slow", format!("one input takes over {} s of CPU time", TIMEOUT.as_secs())),
        Fault::Exhausted => (Verdict::Resource, "exhausted", "one input exhausts the stack or memory".to_owned()),
        Fault::Leak => (Verdict::Resource, "leak", "memory is left over after every object was released".to_owned()),
        _ => match prove(lab, failure, hearing, &function, &source)? {
            Ok(grounds) => {
                witness = Some(grounds.witness);
                (
                    Verdict::Bug,
                    grounds.rule,
                    format!("{}, and its reproducer shows it in a fresh process", grounds.text),
                )
            }
            Err(doubt) => {
                doubted = Some(format!("{}: {}", doubt.rule, doubt.subject));
                (Verdict::Suspect, doubt.rule, doubt.text)
            }
        },
    };
    Ok(Outcome::Finding(Diagnosis {
        cause: failure.cause(lab.plan),
        verdict,
        kind: failure.report.kind.clone(),
        function,
        reason,
        needs: needs(lab, failure),
        input: failure.input.encode(lab.plan.layout()),
        reproducer: Some(source),
        stack: lab.oracle.frames(&failure.report.stack)?,
        report: lab.oracle.render(&failure.report)?,
        rule,
        witness,
        doubted,
    }))
}

/// The grounds for calling it a bug, or the first step that nobody vouches for. The dearest questions come last.
fn prove(
    lab: &mut Lab,
    failure: &Failure,
    hearing: Hearing,
    function: &str,
    source: &str,
) -> Result<Result<Conviction, Doubt>> {
    let weighed = match (hearing.doubts.into_iter().next(), recorded::program(lab, failure)) {
        (Some(doubt), _) => Err(doubt),
        (None, _) if failure.trace.injection().is_some() => injected::weigh(lab, failure)?,
        (None, Some(program)) => recorded::weigh(lab, failure, program),
        (None, None) => match doubts::first(lab, failure) {
            Some(doubt) => Err(doubt),
            None => witness::weigh(lab, failure, hearing.vouched.as_deref())?,
        },
    };
    let grounds = match weighed {
        Ok(grounds) => grounds,
        doubt => return Ok(doubt),
    };
    let shown = lab.oracle.confirm(source, Variant::Plain)?.is_some_and(|(report, frames)| {
        let serious = !["memory-leak", "stack-overflow", "out-of-memory", "timeout"].contains(&report.kind.as_str());
        serious && lab.frames.filter(&frames).first().is_some_and(|frame| frame.function == function)
    });
    if !shown {
        let text = "its reproducer does not fail in the same place".to_owned();
        return Ok(Err(Doubt { rule: "not-reproduced", subject: function.to_owned(), text }));
    }
    // A check that data alone trips, or one deep inside, is about the library's own state and not about its caller.
    let refusal = lab.oracle.confirm(source, Variant::Checked)?.and_then(|(report, frames)| {
        let near = lab.frames.filter(&frames).len() <= CHECK_DEPTH && !failure.trace.objects.is_empty();
        report.assertion.filter(|_| near && failure.fault != Fault::Assertion)
    });
    Ok(refusal.map_or(Ok(grounds), |condition| {
        let text = format!("with its compiled-out checks, the library refuses these calls: `{condition}`");
        Err(Doubt { rule: "refused-by-checks", subject: String::new(), text })
    }))
}

fn needs(lab: &Lab, failure: &Failure) -> Needs {
    if lab.plan.script.is_some() {
        return Needs::Data;
    }
    let given = lab.arguments(failure);
    if failure.trace.injection().is_some() || !given.iter().any(|(_, _, arg)| arg.carries_data()) {
        return Needs::Arguments;
    }
    let numbers = given.iter().any(|(_, executed, arg)| unusual(executed, arg).is_some());
    let planned = |executed: &&Executed| {
        !lab.plan.chains.is_empty() && matches!(executed.step.when, When::Always | When::EachChunk)
    };
    // The call that takes the document may well be followed by the one that fails on it.
    let extra = preparations(lab, failure).into_iter().filter(|executed| !planned(executed));
    let extra: Vec<_> = extra.collect();
    let only_loads = matches!(extra[..], [only] if lab.call(only).document().is_some_and(|arg| only.operands.bytes(arg.key()).is_some_and(|bytes| !bytes.is_empty())));
    let assembled = lab.plan.chains.is_empty() && failure.trace.objects.len() > 1;
    if numbers || assembled || !(extra.is_empty() || only_loads) { Needs::Arguments } else { Needs::Data }
}

/// The reproducer's opening comment.
fn about(lab: &Lab, failure: &Failure, function: &str) -> Vec<String> {
    let place = failure
        .stack
        .iter()
        .find(|frame| frame.function == function)
        .filter(|frame| frame.line > 0)
        .map(|frame| format!(" ({}:{})", frame.file.rsplit('/').next().unwrap_or_default(), frame.line));
    let compiler = if lab.plan.language == Language::C { "clang" } else { "clang++" };
    vec![
        format!("{} in {function}{}.", failure.report.kind, place.unwrap_or_default()),
        String::new(),
        "Build the library with -fsanitize=address too, and then:".to_owned(),
        format!(
            "  {compiler} -g -fsanitize=address -I HEADERS reproducer.{} LIBRARY.a && ./a.out",
            lab.plan.extension()
        ),
    ]
}
