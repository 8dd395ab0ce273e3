//! Entry drivers: a function for each call, and a body that makes them in order.

use super::Unit;
use super::args::Scope;
use super::call::{Exits, untyped};
use super::slots::Slots;
use super::writer::{Names, Writer, declare, identifier, pointer_to};
use crate::plan::*;
use std::collections::BTreeSet;

pub fn write(w: &mut Writer, unit: &Unit) {
    let plan = unit.plan;
    plan.ids().for_each(|id| step_function(w, unit, id));
    let mut names = Names::default();
    let chains: Vec<_> =
        plan.chains.iter().map(|chain| names.fresh(&format!("fuzz_{}", identifier(&chain.entry)))).collect();
    for (chain, name) in plan.chains.iter().zip(&chains) {
        w.open(format!("static void {name}(void)"));
        body(w, unit, chain);
        w.close();
        w.blank();
    }
    unit.test_one_input(w, "fw_begin_entry(data, size);", |w| {
        chains.iter().for_each(|name| w.line(format!("{name}();")));
    });
}

/// A function that takes the call's objects, and the places for those that it makes.
pub fn step_function(w: &mut Writer, unit: &Unit, id: CallId) {
    let call = unit.plan.call(id);
    let mut scope = Scope::new(call, unit.plan.language, &unit.callbacks, Names::default());
    let mut params = Vec::new();
    for (arg, _) in call.objects() {
        let name = scope.names.fresh(&arg.name);
        params.push(declare(&arg.ty, &name));
        scope.values.insert(&arg.name, name);
    }
    let mut outputs = Vec::new();
    for (name, product) in call.made_objects() {
        let output = scope.names.fresh(&if name == RESULT { "made".to_owned() } else { format!("made_{name}") });
        params.push(declare(&pointer_to(&product.ty), &output));
        outputs.push((name, product, output));
    }
    let params = if params.is_empty() { "void".to_owned() } else { params.join(", ") };
    w.open(format!("static fw_status {}({params})", unit.function(id)));
    w.line(format!("fw_begin_call({});", unit.key(call)));
    let exits = Exits { failed: vec!["return FW_FAILED;".to_owned()], fatal: vec!["return FW_FATAL;".to_owned()] };
    let outcome = scope.names.fresh("outcome");
    if call.once {
        w.comment("Once in a process.");
        w.line(format!("static int {outcome};"));
        w.line(format!("if ({outcome}) return fw_failed({outcome} < 0) ? FW_FAILED : FW_OK;"));
        w.line(format!("{outcome} = -1;"));
    }
    scope.build(w, &exits.failed[0]);
    scope.invoke(w, unit.jumps, &exits);
    for (name, product, output) in outputs {
        w.line(format!("*{output} = {};", scope.value(name)));
        w.note(format!("fw_made(\"{name}\", {});", untyped(product, scope.value(name))));
    }
    if let Some((rejected, _)) = scope.rejection() {
        w.line(format!("if ({rejected}) return FW_FATAL;"));
    }
    if call.once {
        w.line(format!("{outcome} = 1;"));
    }
    w.line("return FW_OK;");
    w.close();
    w.blank();
}

fn body(w: &mut Writer, unit: &Unit, chain: &Chain) {
    let slots = Slots::new(unit.plan, chain);
    slots.declare_all(w);
    w.blank();
    let (mut certain, mut replaced) = (BTreeSet::new(), BTreeSet::new());
    for step in &chain.steps {
        let call = unit.plan.call(step.call);
        let objects = call.objects();
        let used = objects.iter().map(|(arg, _)| slots.passed(step.uses.get(&arg.name), arg));
        let made = call.made_objects().into_iter().map(|(name, _)| format!("&{}", slots.name(step.makes[name])));
        let invoke = format!("{}({})", unit.function(step.call), used.chain(made).collect::<Vec<_>>().join(", "));
        let required =
            objects.iter().filter(|(_, object)| !object.nullable).filter_map(|(arg, _)| step.uses.get(&arg.name));
        let unsure: Vec<_> = required.filter(|slot| !certain.contains(*slot)).collect();
        let mut checks: Vec<_> = unsure.iter().map(|slot| slots.filled(**slot)).collect();
        let key = unit.key(call);
        match step.when {
            When::Always => {
                unsure.iter().for_each(|slot| w.line(format!("if ({}) goto done;", slots.empty(**slot))));
                let made_instead = step.makes.values().find(|slot| replaced.contains(*slot));
                let unless = made_instead.map_or_else(String::new, |slot| format!("{} && ", slots.empty(*slot)));
                let lost: Vec<_> =
                    objects.iter().filter_map(|(arg, _)| Some((arg.handover()?, *step.uses.get(&arg.name)?))).collect();
                if lost.iter().any(|(when, _)| *when == Handover::Always || call.inspection.is_some()) {
                    w.open(made_instead.map_or_else(String::new, |slot| format!("if ({})", slots.empty(*slot))));
                    w.line(format!("fw_status fw_step = {invoke};"));
                    for (when, slot) in lost {
                        let ended = if when == Handover::Always { "!= 0" } else { "> 0" };
                        w.line(format!("if (fw_input.outcome {ended}) {}", slots.clear(slot)));
                    }
                    w.line("if (fw_step != FW_OK) goto done;");
                    w.close();
                } else {
                    w.line(format!("if ({unless}{invoke} != FW_OK) goto done;"));
                    lost.iter().for_each(|(_, slot)| w.line(slots.clear(*slot)));
                }
                certain.extend(step.makes.iter().filter(|(name, _)| call.always_makes(name)).map(|(_, slot)| *slot));
            }
            When::IfAsked => {
                checks.insert(0, format!("fw_asked({key})"));
                if call.fatal || call.inspection.is_some() || unit.jumps || call.jumps_inside.is_some() {
                    w.line(format!("if ({} && {invoke} == FW_FATAL) goto done;", checks.join(" && ")));
                } else {
                    w.line(format!("if ({}) {invoke};", checks.join(" && ")));
                }
            }
            When::Instead => {
                checks
                    .extend(step.makes.values().filter(|slot| !replaced.insert(**slot)).map(|slot| slots.empty(*slot)));
                checks.push(format!("fw_asked({key})"));
                w.line(format!("if ({} && {invoke} != FW_OK) goto done;", checks.join(" && ")));
            }
            When::EachChunk => {
                checks.push(format!("fw_next_chunk({key})"));
                w.open(format!("while ({})", checks.join(" && ")));
                w.line(format!("if ({invoke} != FW_OK) goto done;"));
                w.close();
            }
        }
    }
    w.blank();
    w.label("done");
    if w.silent && chain.cleanup.is_empty() {
        w.line("return;");
    }
    w.note("fw_cleanup();");
    slots.release_owned(w);
}
