//! Programs as routes, from which entry drivers are planned.

use super::Program;
use super::step::{Step, find};
use crate::seen::is_scalar;
use fuzzwright_model::api::Api;
use fuzzwright_model::plan::{self, Extent, RESULT, Value};
use fuzzwright_model::script::{Leg, Route};
use std::collections::HashMap;

/// An entry driver is meant to be read, so it has no more calls than this, and no more than two rounds of a loop.
const MAX_LEGS: usize = 48;
const ROUNDS: usize = 2;
/// A string that is longer than this is data, and not a name or a mode.
const MAX_TEXT: usize = 64;

impl Program<'_> {
    /// Its first `steps` in terms of these calls, and its document. `None` if it has none.
    pub fn route(&self, steps: usize, calls: &[&plan::Call], api: &Api) -> Option<(Route, Vec<u8>)> {
        let made = self.steps[..steps].iter().filter(|step| step.ok && step.counts > 0);
        let made: Vec<_> = made.filter_map(|step| Some((step, step.call_in(calls.iter().copied(), api)?))).collect();
        let documents = made.iter().filter_map(|(step, call)| {
            let arg = step.data_of(call).find(|arg| Some(*arg) == call.document())?;
            Some((step.function(), step.bytes_for(arg)?))
        });
        let (entry, document) = documents.rev().max_by_key(|(_, bytes)| bytes.len())?;
        let (mut legs, mut times) = (Vec::<Leg>::new(), HashMap::<&str, usize>::new());
        for (at, (step, call)) in made.iter().enumerate() {
            let times = times.entry(&call.label).or_default();
            *times += 1;
            let is_same = |(other, its): &(&Step, &plan::Call)| {
                its.label == call.label && other.uses == step.uses && other.numbers == step.numbers
            };
            if at > 0
                && is_same(&made[at - 1])
                && (call.repeats.is_some() || legs.last().is_some_and(|leg| leg.repeats.is_some()))
            {
                continue;
            }
            let rounds = made[at..].iter().take_while(|other| is_same(other)).count();
            let takes_document = step.function() == entry && step.data_of(call).next().is_some();
            let repeats = find(&step.answers, RESULT).filter(|_| {
                is_scalar(&step.seen.function.returns) && rounds > ROUNDS && !takes_document && step.makes.is_empty()
            });
            let is_new = *times <= ROUNDS || step.seen.call.new_edges > 0;
            let parses_again = takes_document && !step.makes.is_empty() && legs.iter().any(|leg| leg.takes_document);
            if is_new && !parses_again && legs.len() < MAX_LEGS {
                legs.push(Leg { takes_document, repeats: repeats.copied(), ..leg(step, call) });
            }
        }
        Some((Route { legs }, document.to_vec()))
    }
}

fn leg(step: &Step, call: &plan::Call) -> Leg {
    let is_text = |arg: &&plan::Arg| {
        matches!(arg.value, Value::Memory { extent: Extent::Terminated { width: 1 } | Extent::Mode(_), .. })
    };
    let texts = call.all_args().into_iter().filter(is_text).filter_map(|arg| {
        let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"\\?".contains(byte);
        let text = step.bytes_for(arg).filter(|text| text.len() <= MAX_TEXT && text.iter().all(is_plain))?;
        Some((arg.name.clone(), String::from_utf8_lossy(text).into_owned()))
    });
    Leg {
        label: call.label.clone(),
        uses: step.uses.iter().cloned().collect(),
        makes: step.makes.iter().cloned().collect(),
        numbers: step.numbers.iter().cloned().collect(),
        nulls: step.nulls.clone(),
        texts: texts.collect(),
        ..Leg::default()
    }
}
