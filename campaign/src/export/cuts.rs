//! What an exported harness leaves out so as to keep clear of a failure, and how that is chosen.

use crate::text::one_line;
use fuzzwright_analyzer::api::Language;
use fuzzwright_synth::plan::{Call, Plan, Value, When};
use fuzzwright_triage::Reduced;
use std::collections::HashMap;

/// Beyond this, a number is suspect whichever call it was given to.
const ORDINARY: std::ops::RangeInclusive<i64> = 0..=4096;
/// A leak is not worth a call that takes part in more than one in so many of the harness's features.
const DEAR: u64 = 4;
/// With these options a huge allocation fails, as it would on a small machine.
pub const MODEST_HEAP: &str = "allocator_may_return_null=1:max_allocation_size_mb=256";

#[derive(Clone, Debug, PartialEq)]
pub enum Cut {
    /// A call, wherever the input decides whether it is made.
    Call(String),
    /// A call, even where it is always made.
    Step(String),
    Value {
        label: String,
        arg: String,
        value: i64,
    },
    /// A recorded program, by its outline.
    Program(u64),
    HugeAllocations,
    LeakChecks,
}

#[derive(Clone, Debug)]
pub struct Omission {
    pub cut: Cut,
    /// The failure that it leads to.
    pub why: String,
}

/// What a harness's calls are worth: by key, how many features belong to the inputs that make each.
#[derive(Default)]
pub struct Worth {
    pub by_call: HashMap<u32, u64>,
    pub total: u64,
}

impl Worth {
    fn of(&self, call: &Call) -> u64 {
        self.by_call.get(&call.key()).copied().unwrap_or(0)
    }
}

impl Cut {
    /// The plan without it.
    pub fn applied(&self, mut plan: Plan) -> Plan {
        match self {
            Cut::Call(label) | Cut::Step(label) => {
                let is_needed = |when| when == When::Always && matches!(self, Cut::Call(_));
                return plan.keeping(|id, step| {
                    plan.call(id).label != *label || plan.is_stage(id) || step.is_some_and(|step| is_needed(step.when))
                });
            }
            Cut::Value { label, arg, value } => {
                let old = plan.calls.iter().find(|call| call.label == *label).and_then(|call| call.arg(arg)?.number());
                let narrower = old.filter(|number| number.allows(*value)).and_then(|number| number.avoiding(*value));
                narrower.iter().for_each(|number| plan.set_number(label, arg, number));
            }
            Cut::Program(outline) => {
                plan.script
                    .iter_mut()
                    .flat_map(|script| &mut script.programs)
                    .for_each(|all| drop(all.remove(outline)));
            }
            Cut::HugeAllocations | Cut::LeakChecks => {}
        }
        plan
    }

    /// The lines that end a harness with this cut.
    pub fn setting(&self, language: Language) -> Option<String> {
        let linkage = if language == Language::Cxx { "extern \"C\" " } else { "" };
        match self {
            Cut::HugeAllocations => {
                Some(format!("{linkage}const char *__asan_default_options(void) {{ return \"{MODEST_HEAP}\"; }}\n"))
            }
            Cut::LeakChecks => Some(format!("{linkage}int __lsan_is_turned_off(void) {{ return 1; }}\n")),
            _ => None,
        }
    }
}

impl Omission {
    /// One line for the harness's opening comment. `plan` is the whole one.
    pub fn describe(&self, plan: &Plan) -> String {
        let what = match &self.cut {
            Cut::Call(label) | Cut::Step(label) => one_line(label, 80),
            Cut::Value { label, arg, .. } => format!("some values of `{arg}` in {}", one_line(label, 80)),
            Cut::Program(outline) => {
                let program = plan.script.as_ref().and_then(|script| script.programs.as_ref()?.get(outline));
                format!("the program from {}", program.map_or("a test", |program| &program.origin))
            }
            Cut::HugeAllocations => "huge allocations, which fail (see the end)".to_owned(),
            Cut::LeakChecks => "leak checks (see the end)".to_owned(),
        };
        format!("{what}: {}", self.why)
    }
}

/// Whether the input decides that the call is made.
pub fn is_optional(plan: &Plan, label: &str) -> bool {
    let mut steps =
        plan.chains.iter().flat_map(|chain| &chain.steps).filter(|step| plan.call(step.call).label == label);
    plan.ids().any(|id| plan.call(id).label == label && !plan.is_stage(id))
        && steps.all(|step| step.when != When::Always)
}

/// The cheapest thing that a failure needs, of those that the input chooses. `None` if data alone shows it.
///
/// Every call and number in `reduced` matters, so leaving out any one would do. The failing call itself, which is often
/// the main parser, goes only once the failure has come back `times` over. The trace is about the plan `built`.
pub fn cheapest(plan: &Plan, built: &Plan, reduced: &Reduced, worth: &Worth, times: u32) -> Option<Cut> {
    let made = reduced.trace.calls.iter().rev().filter_map(|executed| {
        let label = &built.call(executed.step.call).label;
        Some((plan.calls.iter().find(|call| call.label == *label)?, executed))
    });
    let made: Vec<_> = made.collect();
    let numbers = made.iter().enumerate().flat_map(|(age, (call, executed))| {
        call.all_args().into_iter().filter_map(move |arg| {
            let (Value::Number(number), Some(value)) = (&arg.value, executed.operands.number(arg.key())) else {
                return None;
            };
            number.avoiding(value).filter(|_| number.allows(value))?;
            let cut = Cut::Value { label: call.label.clone(), arg: arg.name.clone(), value };
            Some((age == 0 || !ORDINARY.contains(&value), cut))
        })
    });
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_by_key(|(is_likely, _)| !is_likely);
    let optional = made.iter().map(|(call, _)| *call).filter(|call| is_optional(plan, &call.label));
    let is_leak = reduced.kind == "memory-leak";
    let mut optional = optional.filter(|call| !is_leak || worth.of(call) * DEAR <= worth.total);
    let call = if times > 1 { optional.next() } else { optional.min_by_key(|call| worth.of(call)) };
    match (numbers.into_iter().next(), call) {
        (Some((true, number)), _) if times < 2 => Some(number),
        _ if reduced.is_greedy && times < 3 => Some(Cut::HugeAllocations),
        (_, Some(call)) => Some(Cut::Call(call.label.clone())),
        (number, None) => number.map(|(_, cut)| cut),
    }
}

/// The optional call, other than the failing one, that most of the `earlier` programs with this cause made too. Cutting
/// the cheapest would otherwise take its many partners one by one.
pub fn common(plan: &Plan, program: &[String], earlier: &[Vec<String>], worth: &Worth) -> Option<Cut> {
    let calls =
        plan.calls.iter().filter(|call| program.split_last().is_some_and(|(_, rest)| rest.contains(&call.label)));
    let calls = calls.filter(|call| is_optional(plan, &call.label) && worth.of(call) * DEAR <= worth.total);
    let met = calls.map(|call| (earlier.iter().filter(|other| other.contains(&call.label)).count(), call));
    let (times, call) = met.max_by_key(|(times, call)| (*times, std::cmp::Reverse(worth.of(call))))?;
    (times > 0).then(|| Cut::Call(call.label.clone()))
}

/// The optional calls that are variants of this one: they take the same arguments, and one name extends the other.
pub fn siblings<'p>(plan: &'p Plan, label: &str) -> Vec<&'p Call> {
    let Some(own) = plan.calls.iter().find(|call| call.label == label) else { return Vec::new() };
    let is_variant = |other: &&Call| {
        other.label != label
            && (other.label.starts_with(label) || label.starts_with(&other.label))
            && other.args.iter().map(|arg| &arg.name).eq(own.args.iter().map(|arg| &arg.name))
            && is_optional(plan, &other.label)
    };
    plan.calls.iter().filter(is_variant).collect()
}

/// A cut of a call that is always made, unless the harness would have no purpose without it.
pub fn step(plan: &Plan, label: &str) -> Option<Cut> {
    let cut = Cut::Step(label.to_owned());
    let rest = cut.applied(plan.clone());
    let has_purpose = !rest.entries.is_empty() && rest.calls.iter().any(|call| call.document().is_some());
    (has_purpose && rest.calls.len() < plan.calls.len()).then_some(cut)
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_synth::plan::{Callee, DriverKind};

    fn sequence() -> Plan {
        let call = |name: &str| Call::new(name, name, Callee::Function(name.to_owned()));
        Plan {
            name: String::new(),
            kind: DriverKind::Sequence,
            language: Language::C,
            entries: Vec::new(),
            calls: ["list", "array", "sort", "sort_exactly", "add", "put"].map(call).into(),
            init: Vec::new(),
            shutdown: Vec::new(),
            chains: Vec::new(),
            passes_as: Default::default(),
            script: None,
        }
    }

    #[test]
    fn a_variant_is_a_sibling_either_way() {
        let plan = sequence();
        let of = |label| siblings(&plan, label).into_iter().map(|call| call.label.as_str()).collect::<Vec<_>>();
        assert_eq!([of("sort"), of("sort_exactly"), of("add")], [vec!["sort_exactly"], vec!["sort"], vec![]]);
    }

    #[test]
    fn a_failure_that_returns_costs_the_call_that_its_programs_share() {
        let plan = sequence();
        let program = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let cut = |earlier: &[Vec<String>]| common(&plan, &program("array sort put"), earlier, &Worth::default());
        assert_eq!(cut(&[program("list sort add")]), Some(Cut::Call("sort".into())));
        assert_eq!(cut(&[program("list put")]), None);
    }
}
