//! The choices that make an entry driver into a minimal harness: which optional calls it makes, and with what values.
//!
//! Such a harness takes a bare document, so that any sample file is a seed. Where it has several values for a call, the
//! document's size picks one.

use crate::plan::{Plan, When};
use crate::trace::Operands;
use fuzzwright_wire::input::{Call, Input, call_key, number_bytes};
use std::collections::BTreeMap;

/// By the label of a call. An optional call that is not here is never made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sketch(pub BTreeMap<String, Stroke>);

/// How one call is made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stroke {
    /// Sets of numbers, by key, one of which is used for each document. They all have the same keys.
    pub rows: Vec<BTreeMap<u16, i64>>,
    /// The arguments that are neither numbers nor the document.
    pub bytes: BTreeMap<u16, Vec<u8>>,
    /// It is made for half of the documents.
    pub sometimes: bool,
    /// The divisors of the dials that pick a row and say whether it is made. They keep calls from varying in step.
    pub divisors: (usize, usize),
}

/// A number below `positions` that follows from the size of a document.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    divisor: usize,
    positions: usize,
}

impl Dial {
    fn read(self, size: usize) -> usize {
        size / self.divisor.max(1) % self.positions.max(1)
    }
}

impl std::fmt::Display for Dial {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.divisor {
            0 | 1 => write!(f, "size % {}", self.positions),
            divisor => write!(f, "size / {divisor} % {}", self.positions),
        }
    }
}

impl Stroke {
    pub fn which(&self) -> Dial {
        Dial { divisor: self.divisors.0, positions: self.rows.len() }
    }

    /// The dial that must not be at zero for the call to be made.
    pub fn when(&self) -> Option<Dial> {
        self.sometimes.then_some(Dial { divisor: self.divisors.1, positions: 2 })
    }

    pub fn operands(&self, row: usize) -> Operands {
        Operands::new(self.rows.get(row).cloned().unwrap_or_default(), self.bytes.clone())
    }

    /// By key, a number's value in each row.
    pub fn columns(&self) -> BTreeMap<u16, Vec<i64>> {
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        self.rows.iter().flatten().for_each(|(key, value)| columns.entry(*key).or_default().push(*value));
        columns
    }
}

impl Sketch {
    pub fn stroke(&self, label: &str) -> Stroke {
        self.0.get(label).cloned().unwrap_or_default()
    }

    /// Gives each dial a divisor of its own.
    pub fn spread(&mut self) {
        let mut divisors = 1..;
        for stroke in self.0.values_mut() {
            let mut next = |wanted: bool| if wanted { divisors.next().unwrap_or(1) } else { 1 };
            stroke.divisors = (next(stroke.rows.len() > 1), next(stroke.sometimes));
        }
    }

    /// Puts back to its default each number that the plan does not allow.
    pub fn fit(&mut self, plan: &Plan) {
        for call in &plan.calls {
            let rows = self.0.get_mut(&call.label).into_iter().flat_map(|stroke| &mut stroke.rows);
            for (key, value) in rows.flatten() {
                let number = call.all_args().into_iter().find(|arg| arg.key() == *key).and_then(|arg| arg.number());
                *value = number.filter(|number| !number.allows(*value)).map_or(*value, |number| number.default_bits());
            }
        }
    }

    /// The plan without the optional calls that are never made.
    pub fn pruned(&self, plan: &Plan) -> Plan {
        let steps = plan.chains.iter().flat_map(|chain| &chain.steps);
        let is_made =
            |label: &String, when| when == When::Always || (when == When::IfAsked && self.0.contains_key(label));
        let made: Vec<_> = steps.filter(|step| is_made(&plan.call(step.call).label, step.when)).collect();
        plan.keeping(|id, step| step.map_or(plan.is_stage(id), |step| made.contains(&step)))
    }

    /// The input on which the entry driver does what the minimal harness does with this document.
    pub fn input(&self, document: &[u8]) -> Input {
        let size = document.len();
        let made = self.0.iter().filter(|(_, stroke)| stroke.when().is_none_or(|dial| dial.read(size) != 0));
        let calls = made.map(|(label, stroke)| {
            let mut call = Call::new(call_key(label));
            let row = stroke.rows.get(stroke.which().read(size)).into_iter().flatten();
            row.for_each(|(key, value)| call.set(*key, number_bytes(*value)));
            stroke.bytes.iter().for_each(|(key, bytes)| call.set(*key, bytes.clone()));
            call
        });
        Input { document: document.to_vec(), calls: calls.collect() }
    }
}
