//! Works out how far a driver that is built can be made to act as a later plan of it would, by restricting its inputs.
//!
//! An exclusion or a narrower number is kept exactly. A rule of order is kept roughly, as an input does not say which
//! calls will succeed. A call that has changed in any other way is held back until the driver is rebuilt, unless other
//! calls need what it makes.

use fuzzwright_synth::plan::{Arg, Call, CallId, DriverKind, Number, Plan, Value, When};
use fuzzwright_wire::restriction::{Restriction, Restrictions};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendment {
    /// What the later plan rules out.
    pub restrictions: Restrictions,
    /// The functions that the binary still calls in a way that the later plan does not.
    pub differing: BTreeSet<String>,
    /// Those of them that differ only in when they may be called.
    pub reordered: BTreeSet<String>,
    /// Whether the restrictions are all that the later plan adds, so that building it would gain nothing.
    pub is_complete: bool,
}

impl Amendment {
    pub fn between(built: &Plan, later: &Plan) -> Self {
        let (mut amendment, mut restrictions) = (Self::default(), Vec::new());
        let is_sequence = built.kind == DriverKind::Sequence;
        for (id, call) in built.ids().zip(&built.calls) {
            let Some(wanted) = later.calls.iter().find(|other| other.label == call.label) else {
                let droppable = is_droppable(built, id);
                restrictions.extend(droppable.then(|| (call.key(), Restriction::Never)));
                amendment.differing.extend((!droppable).then(|| call.function.clone()));
                continue;
            };
            let (mut amended, mut added) = (call.clone(), Vec::new());
            if !built.is_stage(id) {
                narrow(&mut amended.args, &wanted.args, &mut added);
            }
            // Triage leaves numbers out, and the binary would give them its own default.
            if amended != *wanted || added.iter().any(|added| matches!(added, Restriction::Default { .. })) {
                amendment.differing.insert(call.function.clone());
                (amended.after, amended.not_after) = (wanted.after.clone(), wanted.not_after.clone());
                amendment.reordered.extend((is_sequence && amended == *wanted).then(|| call.function.clone()));
            }
            let keys = |functions: &[String]| {
                built.calls.iter().filter(|other| functions.contains(&other.function)).map(Call::key).collect()
            };
            if is_sequence && wanted.after != call.after && !wanted.after.is_empty() {
                added.push(Restriction::After(keys(&wanted.after)));
            }
            let banned: Vec<_> = wanted.not_after.iter().filter(|f| !call.not_after.contains(f)).cloned().collect();
            added.extend((is_sequence && !banned.is_empty()).then(|| Restriction::NotAfter(keys(&banned))));
            restrictions.extend(added.into_iter().map(|restriction| (call.key(), restriction)));
        }
        let has = |call: &Call| built.calls.iter().any(|other| other.label == call.label);
        let stages = |plan: &Plan| {
            [&plan.init, &plan.shutdown].map(|ids| ids.iter().map(|&id| plan.call(id).key()).collect::<Vec<_>>())
        };
        let passes = |a: &&str| later.kinds().iter().all(|b| built.fits(a, b) == later.fits(a, b));
        amendment.is_complete = amendment.differing.is_empty()
            && later.calls.iter().all(has)
            && stages(built) == stages(later)
            && built.chains == later.chains
            && later.kinds().iter().all(passes);
        Self { restrictions: restrictions.into_iter().collect(), ..amendment }
    }

    /// The restrictions, with those of the `outdated` functions held back that nothing else depends on.
    pub fn holding_back(&self, built: &Plan, outdated: &BTreeSet<String>) -> Restrictions {
        let is_held = |id: &CallId| {
            let call = built.call(*id);
            outdated.contains(&call.function)
                && !self.reordered.contains(&call.function)
                && call.made_objects().is_empty()
                && is_droppable(built, *id)
        };
        let held = built.ids().filter(is_held).map(|id| (built.call(id).key(), Restriction::Never));
        self.restrictions.all().iter().cloned().chain(held).collect()
    }
}

/// Whether the call is made only if the input asks for it.
fn is_droppable(plan: &Plan, id: CallId) -> bool {
    let mut steps = plan.chains.iter().flat_map(|chain| &chain.steps).filter(|step| step.call == id);
    plan.script.is_none() && !plan.is_stage(id) && steps.all(|step| step.when != When::Always)
}

/// Gives each number the values that are `wanted` for it, if it could have them all, and notes what that takes.
fn narrow(args: &mut [Arg], wanted: &[Arg], restrictions: &mut Vec<Restriction>) {
    for (arg, wanted) in args.iter_mut().zip(wanted).filter(|(arg, wanted)| arg.name == wanted.name) {
        narrow(&mut arg.fields, &wanted.fields, restrictions);
        let (Value::Number(old), Value::Number(new)) = (&arg.value, &wanted.value) else { continue };
        let key = arg.key();
        restrictions.push(match new {
            _ if new == old => continue,
            &Number::Range { min, max, .. } if min <= max && allows(old, min, max) => {
                Restriction::Range { arg: key, min, max }
            }
            Number::Choice(choices) if choices.iter().all(|choice| allows(old, choice.value, choice.value)) => {
                Restriction::Choice { arg: key, values: choices.iter().map(|choice| choice.value).collect() }
            }
            _ => continue,
        });
        let value = new.default_bits();
        restrictions.extend((value != old.default_bits()).then_some(Restriction::Default { arg: key, value }));
        (arg.value, arg.guessed) = (wanted.value.clone(), wanted.guessed);
    }
}

/// Whether the driver takes every value from `low` to `high` as it is.
fn allows(number: &Number, low: i64, high: i64) -> bool {
    match number {
        Number::Any { .. } => true,
        Number::Range { min, max, .. } => *min <= low && high <= *max,
        Number::Choice(choices) => (low..=high).all(|value| choices.iter().any(|choice| choice.value == value)),
        Number::Flags { .. } | Number::Real { .. } => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_synth::plan::{Callee, Pass};
    use fuzzwright_wire::input::{arg_key, call_key};
    use serde_json::json;

    fn range(min: i64, max: i64, default: i64) -> Value {
        Value::Number(Number::Range { min, max, default, interesting: Vec::new() })
    }

    /// A sequence driver of `get(index)` and `load(index)`, before and after a change.
    fn amend(change: impl FnOnce(&mut Vec<Call>)) -> (Plan, Amendment) {
        let index = json!({
            "name": "index", "ty": "int", "pass": Pass::Value, "value": range(0, 100, 0), "fields": [],
            "guessed": false, "given_away": null, "survives_failure": false,
        });
        let call = |name: &str| Call {
            args: vec![serde_json::from_value(index.clone()).unwrap()],
            ..Call::new(name, name, Callee::Function(name.into()))
        };
        let built = json!({
            "name": "sequence", "kind": "sequence", "language": fuzzwright_analyzer::api::Language::C, "entries": [],
            "calls": [call("get"), call("load")], "init": [], "shutdown": [], "chains": [], "passes_as": {},
        });
        let built: Plan = serde_json::from_value(built).unwrap();
        let mut later = built.clone();
        change(&mut later.calls);
        let amendment = Amendment::between(&built, &later);
        (built, amendment)
    }

    #[test]
    fn an_exclusion_and_a_narrower_range_need_no_rebuild() {
        let (_, amendment) = amend(|calls| {
            calls.pop();
            calls[0].args[0].value = range(0, 7, 0);
        });
        let narrowed = Restriction::Range { arg: arg_key("index"), min: 0, max: 7 };
        let expected = [(call_key("get"), narrowed), (call_key("load"), Restriction::Never)];
        assert_eq!(amendment.restrictions, expected.into_iter().collect());
        assert!(amendment.is_complete);
    }

    #[test]
    fn a_rule_of_order_is_kept_while_its_call_goes_on() {
        let (built, amendment) = amend(|calls| calls[0].after = vec!["load".into()]);
        let restrictions = amendment.holding_back(&built, &amendment.differing);
        assert_eq!(restrictions.all(), [(call_key("get"), Restriction::After(vec![call_key("load")]))]);
        assert!(!amendment.is_complete);
    }

    #[test]
    fn a_call_that_no_input_can_put_right_is_held_back() {
        for value in [range(-1, 7, 0), Value::Fixed("0".into())] {
            let (built, amendment) = amend(|calls| calls[0].args[0].value = value);
            assert!(amendment.restrictions.all().is_empty() && !amendment.is_complete);
            let restrictions = amendment.holding_back(&built, &amendment.differing);
            assert_eq!(restrictions.all(), [(call_key("get"), Restriction::Never)]);
        }
    }

    #[test]
    fn a_new_call_needs_a_rebuild() {
        assert!(!amend(|calls| calls[1].label = "other".into()).1.is_complete);
    }
}
