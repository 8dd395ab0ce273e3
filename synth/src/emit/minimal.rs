//! Minimal harnesses: an entry driver's chain as one plain function, whose input is just a document.

use super::callbacks::Callbacks;
use super::plain::{Program, Stakes, Told};
use super::slots::Slots;
use super::writer::opening_comment;
use crate::plan::*;
use fuzzwright_analyzer::api::{Api, Language};
use fuzzwright_model::sketch::Sketch;
use std::collections::BTreeSet;

/// The first chain of `plan`, with the optional calls and the values that `sketch` gives. `about` opens the file.
pub fn minimal(plan: &Plan, sketch: &Sketch, api: &Api, about: &[String]) -> String {
    let plan = &sketch.pruned(plan);
    let stage = |call: &CallId| Step { call: *call, when: When::Always, uses: [].into(), makes: [].into() };
    let [init, shutdown] = [&plan.init, &plan.shutdown].map(|calls| calls.iter().map(stage).collect::<Vec<_>>());
    let (chain, calls) = (&plan.chains[0], plan.calls.iter().collect::<Vec<_>>());
    let (callbacks, mut slots) = (Callbacks::of(&plan.calls), Slots::new(plan, chain));
    slots.is_brief = plan.language == Language::C;
    let mut program = Program::new(plan, &calls, &callbacks, &slots, true);
    let mut certain = BTreeSet::new();
    for step in init.iter().chain(&chain.steps).chain(&shutdown) {
        let (call, is_usual) = (plan.call(step.call), step.when == When::Always);
        let (stroke, shuts_down) = (sketch.stroke(&call.label), plan.shutdown.contains(&step.call));
        let mut conditions = Vec::from_iter(stroke.when().map(|dial| format!("{dial} != 0")));
        let required = call.objects().into_iter().filter(|(_, object)| !object.nullable);
        for slot in required.filter_map(|(arg, _)| step.uses.get(&arg.name)) {
            match is_usual {
                true if certain.insert(*slot) => program.require(*slot),
                false if !certain.contains(slot) => conditions.push(slots.filled(*slot)),
                _ => {}
            }
        }
        if call.once {
            conditions.push(format!("!{}++", program.flag("started")));
        }
        let told = Told {
            call,
            step,
            operands: stroke.operands(0),
            varied: stroke.columns(),
            choice: stroke.which().to_string(),
            conditions,
            stakes: match (shuts_down, is_usual) {
                (true, _) => Stakes::None,
                (_, true) => Stakes::Ends,
                _ => Stakes::Optional,
            },
            heeds_inspection: true,
            is_last: chain.steps.last().is_some_and(|last| std::ptr::eq(last, step)),
        };
        if shuts_down {
            program.add_last(&told)
        } else {
            program.add(&told)
        }
        let sure = step.makes.iter().filter(|(name, _)| is_usual && call.always_makes(name));
        certain.extend(sure.map(|(_, slot)| *slot));
    }
    let linkage = if plan.language == Language::Cxx { "extern \"C\" " } else { "" };
    let head = format!("{linkage}int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)");
    opening_comment(about) + &program.finish(plan, api, &head, &["if (size > 1 << 20) return 0;".to_owned()])
}
