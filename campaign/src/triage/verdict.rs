//! Gives a finding its verdict. When in doubt, it is a `suspect`.

use super::lab::{Failure, Fault, Lab, TIMEOUT};
use super::{Diagnosis, Evidence, Needs, Verdict, arguments, lifetime, memory, order};
use anyhow::Result;
use fuzzwright_analyzer::api::Language;
use fuzzwright_synth::emit::reproducer;
use fuzzwright_synth::plan::{Action, Callback, Value, When};

pub fn judge(lab: &mut Lab, failure: &Failure, mut evidence: Evidence) -> Result<Diagnosis> {
    let running = failure.trace.running().map(|index| lab.call(&failure.trace.calls[index]));
    let function = match failure.function() {
        "" => running.map_or_else(String::new, |call| call.function.clone()),
        function => function.to_owned(),
    };
    let needs = needs(lab, failure);
    let source = reproducer(lab.plan, &failure.trace, &lab.bench.library.api, &about(lab, failure, &function));
    let (verdict, reason) = match failure.fault {
        Fault::Slow => (Verdict::Resource, format!("one input takes over {} s of CPU time", TIMEOUT.as_secs())),
        Fault::Exhausted => (Verdict::Resource, "one input exhausts the stack or memory".to_owned()),
        Fault::Leak => (Verdict::Resource, "memory is left over after every object was released".to_owned()),
        _ => {
            doubt(lab, failure, needs, &mut evidence)?;
            if evidence.doubts.is_empty() {
                let shown = (lab.bench.confirm)(&source)?;
                let there = |(_, frames): &(_, Vec<_>)| {
                    lab.frames.filter(frames).first().is_some_and(|frame| frame.function == function)
                };
                if !shown.as_ref().is_some_and(there) {
                    evidence.doubts.push("its reproducer does not fail in the same place".to_owned());
                }
            }
            match (evidence.doubts.is_empty(), needs) {
                (true, Needs::Data) => {
                    (Verdict::Bug, "data alone causes it, and its reproducer shows it in a fresh process".to_owned())
                }
                (true, Needs::Arguments) => (
                    Verdict::Bug,
                    "calls that keep every known contract cause it, and its reproducer shows it in a fresh process"
                        .to_owned(),
                ),
                (false, _) => (Verdict::Suspect, evidence.doubts.join("; ")),
            }
        }
    };
    let bench = &mut *lab.bench;
    Ok(Diagnosis {
        cause: failure.cause(lab.plan),
        verdict,
        kind: failure.report.kind.clone(),
        function,
        reason,
        needs,
        input: failure.input.encode(lab.plan.layout()),
        reproducer: Some(source),
        stack: bench.symbolizer.frames(bench.binary, &failure.report.stack)?,
        report: bench.symbolizer.render(bench.binary, &failure.report)?,
    })
}

fn needs(lab: &Lab, failure: &Failure) -> Needs {
    let numbers =
        lab.arguments(failure).into_iter().any(|(_, executed, arg)| arguments::unusual(executed, arg).is_some());
    let planned = |executed: &&fuzzwright_synth::trace::Executed| {
        !lab.plan.chains.is_empty() && matches!(executed.step.when, When::Always | When::EachChunk)
    };
    // The call that takes the document may well be followed by the one that fails on it.
    let extra = order::preparations(lab, failure).into_iter().filter(|executed| !planned(executed));
    let extra: Vec<_> = extra.collect();
    let only_loads = matches!(extra[..], [only] if lab.call(only).document().is_some_and(|arg| only.operands.bytes(arg.key()).is_some_and(|bytes| !bytes.is_empty())));
    let assembled = lab.plan.chains.is_empty() && failure.trace.objects.len() > 1;
    if numbers || assembled || !(extra.is_empty() || only_loads) { Needs::Arguments } else { Needs::Data }
}

/// Adds the doubts that do not come from any one rule.
fn doubt(lab: &mut Lab, failure: &Failure, needs: Needs, evidence: &mut Evidence) -> Result<()> {
    let trace = &failure.trace;
    let mut doubts = Vec::new();
    let in_true_buffer = memory::culprit(lab, failure).is_some();
    for (_, executed, arg) in lab.arguments(failure) {
        let function = &lab.call(executed).function;
        doubts.extend(match &arg.value {
            _ if arg.guessed => Some(format!("the way to build `{}` for `{function}` is a guess", arg.name)),
            Value::Struct
                if arg.fields.iter().any(|field| !matches!(field.value, Value::Number(_) | Value::Array { .. }))
                    && failure.fault == Fault::Null =>
            {
                Some(format!("the driver filled the struct `{}` for `{function}` itself", arg.name))
            }
            Value::Callback(Callback { does: Action::Answer(answers), returns: Some(_), .. }) if answers.is_empty() => {
                Some(format!("the callback `{}` for `{function}` does nothing", arg.name))
            }
            _ => None,
        });
    }
    let sized_in_this_call =
        trace.running().is_some() && lab.call_of(trace, &failure.allocated_by, trace.calls.len()) == trace.running();
    let borrowed = trace
        .calls
        .iter()
        .flat_map(|executed| executed.step.uses.values())
        .any(|slot| trace.objects[slot.0].product.release.is_none());
    let prepared = order::preparations(lab, failure).len();
    let (simple, held) = (trace.objects.len() <= 1, !lifetime::held(failure).is_empty());
    doubts.extend(
        match failure.fault {
            _ if failure.stack.is_empty() => Some("no frame of the library is on the stack"),
            Fault::GaveUp if failure.report.exception.is_some() => {
                Some("an exception escapes where the caller cannot catch it")
            }
            Fault::GaveUp => Some("the library ends the process on purpose, which may be how it reports errors"),
            Fault::OutOfBounds if sized_in_this_call && !borrowed => None,
            Fault::OutOfBounds if held && !(simple && evidence.needs_data(lab, failure)?) => Some(
                "the overrun memory is an object that the caller held, which may be of the wrong sort for this call",
            ),
            Fault::OutOfBounds if in_true_buffer && (needs == Needs::Data || evidence.needs_data(lab, failure)?) => {
                None
            }
            Fault::OutOfBounds if failure.report.region.is_some() && simple && prepared > 0 => None,
            Fault::Stale if simple => None,
            _ if !evidence.needs_data(lab, failure)? => {
                Some("no change of data cures it, so the calls themselves may be wrong")
            }
            Fault::Null | Fault::Assertion if trace.calls.iter().any(|executed| executed.ok == Some(false)) => {
                Some("it follows a call that failed")
            }
            _ if (prepared > 1 && !simple) || (borrowed && prepared > 0) => {
                Some("it takes several calls on several objects, which may not be meant to go together")
            }
            Fault::Null | Fault::Assertion if prepared > 1 || trace.objects.len() > 2 => {
                Some("it takes several calls, which may not be meant to go in this order")
            }
            _ => None,
        }
        .map(str::to_owned),
    );
    evidence.doubts.extend(doubts);
    evidence.doubts.dedup();
    Ok(())
}

/// The reproducer's opening comment.
fn about(lab: &Lab, failure: &Failure, function: &str) -> Vec<String> {
    let place = failure
        .stack
        .first()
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
