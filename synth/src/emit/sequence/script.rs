//! The driver of recorded programs: a sequence driver whose objects are in slots, and whose calls check their results.

use super::*;
use crate::emit::without_notes;
use crate::emit::writer::in_comment;
use fuzzwright_model::script::{Script, slot_of, twin_of, value_of};

const HELPERS: &str = include_str!("script.h");

pub const TITLE: &str = "Runs programs that were recorded from the library's own tests, with other data.";
pub const INPUT: &str = "An input is a list of calls. It runs only if all but its data is as it was recorded, and only for \
                         as long as the results are too. So start from the corpus that comes with this file.";

pub fn write(w: &mut Writer, unit: &Unit, script: &Script) {
    w.append(&if w.silent { without_notes(HELPERS) } else { HELPERS.to_owned() });
    w.blank();
    let pools = Pools::declare(w, unit);
    for id in unit.plan.ids() {
        if unit.plan.is_stage(id) { entry::step_function(w, unit, id) } else { step(w, &pools, id) }
    }
    dispatch(w, unit);
    if let Some(programs) = &script.programs {
        w.line("static const uint64_t outlines[] = {");
        for (outline, program) in programs {
            w.line(format!("    {outline:#018x}u, /* {} */", in_comment(&program.origin)));
        }
        w.line("};");
        w.blank();
    }
    unit.test_one_input(w, "fw_begin_script(data, size);", |w| {
        let run = "while (fw_next_step()) make_call(fw_input.call);".to_owned();
        match &script.programs {
            Some(programs) => w.when(&format!("fw_is_one_of(outlines, {})", programs.len()), &[run]),
            None => w.line(run),
        }
        w.line("fw_release_slots();");
    });
}

fn step(w: &mut Writer, pools: &Pools, id: CallId) {
    let (unit, call) = (pools.unit, pools.unit.plan.call(id));
    let mut scope = Scope::new(call, unit.plan.language, &unit.callbacks, Names::default());
    w.open(format!("static void {}(void)", unit.function(id)));
    let mut slots = Vec::new();
    for (arg, object) in call.objects() {
        let slot = scope.names.fresh(&format!("{}_slot", arg.name));
        w.line(format!("fw_slot *{slot} = fw_held(\"{}\");", arg.name));
        w.line(format!("if (!{slot}) return;"));
        scope.bind(w, arg, &format!("({}){}{slot}->pointer", arg.ty, if object.integer { "(intptr_t)" } else { "" }));
        slots.push((arg, slot));
    }
    scope.build(w, "return;");
    let give_up = |w: &mut Writer, when| {
        for (_, slot) in slots.iter().filter(|(arg, _)| arg.handover() == Some(when)) {
            w.line(format!("{slot}->release = NULL;"));
        }
    };
    give_up(w, Handover::Always);
    let leave = vec!["return;".to_owned()];
    scope.invoke(w, unit.jumps, &Exits { failed: leave.clone(), fatal: leave });
    give_up(w, Handover::OnSuccess);
    // The call may have moved a cursor on.
    for (arg, slot) in slots.iter().filter(|(arg, _)| arg.pass == Pass::Address && arg.handover().is_none()) {
        w.line(format!("{slot}->pointer = (void *)(intptr_t){};", scope.value(&arg.name)));
    }
    for (name, product) in call.made_objects() {
        let (pointer, place, twin) = (untyped(product, scope.value(name)), slot_of(name), twin_of(name));
        let hold = format!("fw_hold(\"{name}\", \"{place}\", \"{twin}\", {pointer})");
        let statements = match (pools.release_body(product), product.context()) {
            (None, _) => vec![format!("{hold};")],
            (Some(body), None) => vec![format!("{hold}->release = {};", pools.releases[&body].0)],
            (Some(body), Some(context)) => {
                let slot = scope.names.fresh("made");
                vec![
                    format!("fw_slot *{slot} = {hold};"),
                    format!("{slot}->release = {};", pools.releases[&body].0),
                    format!("{slot}->context = (void *){};", scope.value(context)),
                ]
            }
        };
        if name == RESULT || product.is_integer() {
            statements.iter().for_each(|statement| w.line(statement));
        } else {
            w.when(&pointer, &statements);
        }
    }
    for (name, is_pointer) in call.answers() {
        let (convert, test) = if is_pointer { ("", " != NULL") } else { ("(int64_t)", "") };
        w.line(format!("fw_expect(\"{}\", {convert}{}{test});", value_of(name), scope.value(name)));
    }
    w.close();
    w.blank();
}
