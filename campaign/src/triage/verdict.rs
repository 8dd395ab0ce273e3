//! Gives a finding its verdict. When in doubt, it is a `suspect`.

use super::lab::{Failure, Fault, Lab, TIMEOUT};
use super::{Diagnosis, Evidence, Needs, Verdict, arguments, doubts, order};
use crate::crash::SanitizerReport;
use anyhow::Result;
use fuzzwright_analyzer::api::Language;
use fuzzwright_synth::emit::reproducer;
use fuzzwright_synth::plan::When;
use fuzzwright_synth::trace::Executed;

pub fn judge(lab: &mut Lab, failure: &Failure, mut evidence: Evidence) -> Result<Diagnosis> {
    let running = failure.running().map(|executed| lab.call(executed));
    let function = match failure.blamed() {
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
            doubts::gather(lab, failure, &mut evidence)?;
            if evidence.doubts.is_empty() {
                let shown = (lab.bench.confirm)(&source)?;
                let there = |(report, frames): &(SanitizerReport, Vec<_>)| {
                    let serious =
                        !["memory-leak", "stack-overflow", "out-of-memory", "timeout"].contains(&report.kind.as_str());
                    serious && lab.frames.filter(frames).first().is_some_and(|frame| frame.function == function)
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
    let given = lab.arguments(failure);
    if !given.iter().any(|(_, _, arg)| arg.carries_data()) {
        return Needs::Arguments;
    }
    let numbers = given.iter().any(|(_, executed, arg)| arguments::unusual(executed, arg).is_some());
    let planned = |executed: &&Executed| {
        !lab.plan.chains.is_empty() && matches!(executed.step.when, When::Always | When::EachChunk)
    };
    // The call that takes the document may well be followed by the one that fails on it.
    let extra = order::preparations(lab, failure).into_iter().filter(|executed| !planned(executed));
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
