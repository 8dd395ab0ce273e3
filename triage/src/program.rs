//! Writes the calls of a trace for people to read, one a line.

use fuzzwright_model::plan::{Arg, Number, Plan, SlotId, Value};
use fuzzwright_model::trace::Executed;

const MAX_SHOWN_BYTES: usize = 48;

pub fn text(plan: &Plan, calls: &[Executed]) -> String {
    lines(plan, calls, true)
}

/// The calls without their data, or how they ended.
pub fn outline(plan: &Plan, calls: &[Executed]) -> String {
    lines(plan, calls, false)
}

fn lines(plan: &Plan, calls: &[Executed], as_run: bool) -> String {
    let object = |slot: &SlotId| format!("object{}", slot.0 + 1);
    let line = |executed: &Executed| {
        let call = plan.call(executed.step.call);
        let shown = |arg: &Arg| {
            let value = match (executed.operands.bytes(arg.key()), executed.operands.number(arg.key())) {
                _ if arg.object().is_some() => executed.step.uses.get(&arg.name).map_or("NULL".into(), object),
                (Some(content), _) if arg.carries_data() => {
                    if as_run {
                        bytes(content)
                    } else {
                        "as recorded".into()
                    }
                }
                (_, Some(value)) if matches!(arg.value, Value::Number(_)) => number(arg, value),
                _ => return None,
            };
            Some(format!("{} = {value}", arg.name))
        };
        let made: String = executed.step.makes.values().map(|slot| format!("{} = ", object(slot))).collect();
        let args: Vec<_> = call.all_args().into_iter().filter_map(shown).collect();
        let name = call.function.split('(').next().unwrap_or_default();
        format!(
            "{made}{name}({}){}\n",
            args.join(", "),
            if as_run && executed.ok == Some(false) { ", which fails" } else { "" }
        )
    };
    calls.iter().map(line).collect()
}

pub fn bytes(content: &[u8]) -> String {
    match content.split_at_checked(MAX_SHOWN_BYTES).filter(|(_, rest)| !rest.is_empty()) {
        Some((start, _)) => format!("\"{}\"... ({} bytes)", start.escape_ascii(), content.len()),
        None => format!("\"{}\"", content.escape_ascii()),
    }
}

pub fn number(arg: &Arg, value: i64) -> String {
    match &arg.value {
        Value::Number(Number::Choice(all)) => all.iter().find(|it| it.value == value).map(|it| it.name.clone()),
        Value::Number(Number::Real { .. }) => Some(f64::from_bits(value as u64).to_string()),
        _ => None,
    }
    .unwrap_or_else(|| value.to_string())
}
