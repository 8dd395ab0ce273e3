//! Checks a lazy plan on its own. The rules:
//!
//! 1. Its name is an identifier, since files are named after it.
//! 2. It has at least one call, and one entry name for each.
//! 3. One byte can pick any of its calls, if the input chooses.
//! 4. No two calls have one key, or triage could not tell them apart.
//! 5. A number is 1 to 64 bits wide, and its constants fit it.

use super::{Argument, LazyPlan, Order};
use std::collections::HashSet;

/// Every fault in the plan.
pub fn verify(plan: &LazyPlan) -> Vec<String> {
    let mut faults = Vec::new();
    if plan.name.is_empty() || !plan.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        faults.push(format!("the name {:?} is not an identifier", plan.name));
    }
    if plan.calls.is_empty() || plan.calls.len() != plan.entries.len() {
        faults.push(format!("it has {} calls for {} entries", plan.calls.len(), plan.entries.len()));
    }
    if plan.order == Order::Chosen && plan.calls.len() > 256 {
        faults.push(format!("one byte cannot pick among {} calls", plan.calls.len()));
    }
    let mut keys = HashSet::new();
    for (step, call) in (1..).zip(&plan.calls) {
        let mut fault = |what: String| faults.push(format!("call {step} ({}): {what}", call.symbol));
        if !keys.insert(call.key()) {
            fault("an earlier call has the same key".to_owned());
        }
        for (number, argument) in (1..).zip(&call.arguments) {
            match argument {
                Argument::Number { bits, .. } if !(1..=64).contains(bits) => {
                    fault(format!("arg{number} is {bits} bits wide"));
                }
                Argument::Number { bits, constants } if constants.iter().any(|value| value >> (bits - 1) > 1) => {
                    fault(format!("arg{number} has a constant wider than {bits} bits"));
                }
                Argument::Number { .. } | Argument::Pointer { .. } | Argument::Loaded => {}
            }
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lazy::LazyCall;

    fn check(damage: impl FnOnce(&mut LazyPlan), expected: &str) {
        let call = LazyCall { symbol: "f".into(), arguments: vec![Argument::Number { bits: 8, constants: vec![255] }] };
        let mut plan =
            LazyPlan { name: "lazy_f".into(), entries: vec!["f".into()], order: Order::Chosen, calls: vec![call] };
        assert_eq!(verify(&plan), [""; 0]);
        damage(&mut plan);
        let faults = verify(&plan);
        assert!(faults.iter().any(|fault| fault.contains(expected)), "{faults:?}");
    }

    #[test]
    fn each_rule_catches_its_fault() {
        let number = |bits, constant| Argument::Number { bits, constants: vec![constant] };
        check(|plan| plan.name = "../f".into(), "not an identifier");
        check(|plan| plan.calls.clear(), "0 calls for 1 entries");
        check(|plan| plan.calls = vec![plan.calls[0].clone(); 257], "cannot pick among 257");
        check(|plan| plan.calls.push(plan.calls[0].clone()), "call 2 (f): an earlier call");
        check(|plan| plan.calls[0].arguments[0] = number(128, 0), "arg1 is 128 bits wide");
        check(|plan| plan.calls[0].arguments[0] = number(8, 256), "wider than 8 bits");
    }
}
