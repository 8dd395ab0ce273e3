//! Which of the library's set-up and shutdown runs around every input, which runs once, and which never does.

use super::calls::{each_arg, set_content};
use crate::plan::{Call, Content, Number, Value};
use std::collections::BTreeMap;

pub fn settle(init: &mut [Call], shutdown: &mut Vec<Call>, skipped: &mut BTreeMap<String, String>) {
    let (is_final, restarts) = (shutdown.iter().any(|call| call.once), init.iter().any(|call| !call.once));
    for call in shutdown.extract_if(.., |call| call.once || !restarts) {
        let why = if call.once { "nothing may follow it" } else { "nothing is known to start it again" };
        skipped.insert(call.symbol, format!("it shuts the library down, and {why}"));
    }
    // What is never shut down is not set up again.
    init.iter_mut().for_each(|call| call.once |= is_final && shutdown.is_empty());
    init.sort_by_key(|call| (!call.after.is_empty(), !call.once));
    // Or else the first input would decide what every later one does.
    for call in init.iter_mut().filter(|call| call.once) {
        each_arg(&mut call.args, &mut |arg| {
            set_content(arg, Content::Blank);
            if let Value::Number(number) = &mut arg.value {
                *number = match *number {
                    Number::Real { default, .. } => Number::Real { range: Some((default, default)), default },
                    _ => {
                        let default = number.default_bits();
                        Number::Range { min: default, max: default, default, interesting: Vec::new() }
                    }
                };
            }
        });
    }
}
