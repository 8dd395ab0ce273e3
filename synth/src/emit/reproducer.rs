//! Reproducers: the calls that one input made, with its values folded in as constants.

use super::args::Scope;
use super::call::Exits;
use super::callbacks::Callbacks;
use super::slots::Slots;
use super::writer::{Writer, identifiers, in_comment};
use super::{HEADER, includes};
use crate::plan::*;
use crate::trace::{Executed, Trace};
use fuzzwright_analyzer::api::{Api, Language};
use std::collections::BTreeSet;

/// A program with a `main` that needs only the public headers. `about` is said in its opening comment.
pub fn reproducer(plan: &Plan, trace: &Trace, api: &Api, about: &[String]) -> String {
    let callbacks = Callbacks::of(trace.calls.iter().map(|executed| plan.call(executed.step.call)));
    let jumps = trace.calls.iter().flat_map(|executed| plan.call(executed.step.call).all_args()).any(Arg::jumps);
    let mut w = Writer::default();
    callbacks.write(&mut w, plan.language, false);
    w.open(if plan.language == Language::C { "int main(void)" } else { "int main()" });
    let chain = trace.chain(plan);
    let slots = Slots::declare(&mut w, plan, &chain);
    let frame = Retelling { plan, trace, callbacks: &callbacks, slots: &slots, jumps };
    let (last, first): (Vec<_>, Vec<_>) =
        trace.calls.iter().enumerate().partition(|(_, executed)| plan.shutdown.contains(&executed.step.call));
    let mut ends_early = false;
    for (index, executed) in first {
        // A call that failed when it was traced was meant to, so the program goes on.
        ends_early |= frame.step(&mut w, index, executed, executed.ok != Some(false));
    }
    w.blank();
    if ends_early {
        w.label("done");
    }
    slots.release_all(&mut w);
    for (index, executed) in last {
        frame.step(&mut w, index, executed, false);
    }
    w.line("fw_end();");
    w.line("return 0;");
    w.close();
    let body = w.finish();
    let helpers = helpers(&body);
    let comment: String = about.iter().map(|line| format!("\n * {}", in_comment(line)).trim_end().to_owned()).collect();
    let mut system = vec!["stdint.h", "stdlib.h", "string.h"];
    for (header, words) in [
        ("fcntl.h", &["O_RDWR"][..]),
        ("setjmp.h", &["setjmp"]),
        ("stdio.h", &["snprintf", "SEEK_SET"]),
        ("unistd.h", &["close"]),
    ] {
        system.extend(
            identifiers(&helpers).chain(identifiers(&body)).any(|word| words.contains(&word)).then_some(header),
        );
    }
    system.sort_unstable();
    let system: String = system.iter().map(|header| format!("#include <{header}>\n")).collect();
    format!("/*{comment}\n */\n{}{system}\n{helpers}{body}", includes(plan, api, &body))
}

struct Retelling<'a> {
    plan: &'a Plan,
    trace: &'a Trace,
    callbacks: &'a Callbacks<'a>,
    slots: &'a Slots<'a>,
    jumps: bool,
}

impl Retelling<'_> {
    /// Whether the object that a call has inspected goes on to a call that does more than destroy it.
    fn is_inspected_and_used(&self, index: usize) -> bool {
        let step = &self.trace.calls[index].step;
        let inspection = self.plan.call(step.call).inspection.as_ref();
        let slot = inspection.and_then(|Inspection { of, .. }| step.makes.get(of).or(step.uses.get(of)));
        slot.is_some()
            && self.trace.calls[index + 1..].iter().any(|later| {
                let mut objects = self.plan.call(later.step.call).objects().into_iter();
                objects.any(|(arg, object)| later.step.uses.get(&arg.name) == slot && object.fate != Fate::Destroyed)
            })
    }

    /// Writes one call. `must_succeed` ends the program if it fails. Returns whether it may.
    fn step(&self, w: &mut Writer, index: usize, executed: &Executed, must_succeed: bool) -> bool {
        let used_later = self.is_inspected_and_used(index);
        let (call, step) = (self.plan.call(executed.step.call), &executed.step);
        let mut scope =
            Scope::new(call, self.plan.language, self.callbacks, Some(&executed.operands), self.slots.names.clone());
        let label = if must_succeed { "done".to_owned() } else { format!("after_call_{}", index + 1) };
        let lost = |when: Handover| -> Vec<_> {
            let objects = call.objects().into_iter().filter(|(arg, _)| arg.handover() == Some(when));
            objects.filter_map(|(arg, _)| Some(self.slots.clear(*step.uses.get(&arg.name)?))).collect()
        };
        w.blank();
        w.open("");
        for (arg, _) in call.objects() {
            let passed = self.slots.passed(step.uses.get(&arg.name), arg);
            if arg.handover() == Some(Handover::Always) {
                scope.bind(w, arg, &passed)
            } else {
                scope.define(w, arg, passed)
            }
        }
        let leave = vec![format!("goto {label};")];
        scope.build(w, &leave[0]);
        lost(Handover::Always).iter().for_each(|statement| w.line(statement));
        let result = scope.invoke(w, self.jumps, &Exits { failed: leave.clone(), fatal: leave });
        step.makes
            .iter()
            .for_each(|(name, slot)| w.line(format!("{} = {};", self.slots.name(*slot), scope.value(name))));
        lost(Handover::OnSuccess).iter().for_each(|statement| w.line(statement));
        let rejection = scope.rejection();
        match &rejection {
            Some((rejected, _)) if used_later => w.line(format!("if ({rejected}) goto {label};")),
            // It may have been rejected when it was traced, too.
            Some((rejected, _)) => w.line(format!("(void)({rejected});")),
            None => {}
        }
        let checked = call.fails.is_some() || call.product.as_ref().is_some_and(|product| !product.is_integer());
        if call.result.is_some() && !checked && call.repeats.is_none() {
            w.line(format!("(void){result};"));
        }
        w.close();
        let leaves = scope.failure(&result).is_some()
            || self.jumps
            || scope.asks_first()
            || (rejection.is_some() && used_later)
            || call.jumps_inside.is_some()
            || self.plan.language == Language::Cxx;
        if leaves && !must_succeed {
            w.label(&label);
        }
        leaves && must_succeed
    }
}

/// The paragraphs of the driver header that `body` needs, without their notes to the runtime.
fn helpers(body: &str) -> String {
    let code = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("/*") && !line.contains("FW_NOTE("));
        lines
            .flat_map(identifiers)
            .filter(|word| word.starts_with("fw_") || word.starts_with("FW_"))
            .map(Into::into)
            .collect()
    };
    let start = HEADER.find("/* ---- Memory").unwrap_or(0);
    // Each paragraph declares the first of the header's names to appear in it.
    let mut declared = BTreeSet::new();
    let paragraphs = HEADER[start..].split("\n\n").map(|text| {
        let words = code(text);
        (text, words.iter().find(|word| declared.insert((*word).clone())).cloned(), words)
    });
    let paragraphs: Vec<_> = paragraphs.collect();
    let mut needed: BTreeSet<_> = code(body).into_iter().collect();
    let mut kept = Vec::new();
    for (text, name, words) in paragraphs.into_iter().rev() {
        if name.is_some_and(|name| needed.contains(&name)) {
            needed.extend(words);
            let lines = text.lines().filter(|line| !line.contains("FW_NOTE("));
            kept.push(lines.map(|line| format!("{line}\n")).collect::<String>() + "\n");
        }
    }
    kept.into_iter().rev().collect()
}
