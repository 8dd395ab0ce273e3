//! Finds the numbers that several public functions pass, unchanged and unchecked, to the same code.

use super::program::{Program, Value};
use super::{Effects, Path, Use};
use crate::api::{Api, Declaration, Param, Shape};
use crate::library::Sibling;
use fuzzwright_model::words;
use std::collections::{BTreeMap, BTreeSet};

/// A function's index and one of its arguments.
type Argument = (usize, u32);

impl Effects {
    /// The groups of parameters whose legal values are decided in one place.
    pub fn siblings(&self, api: &Api) -> Vec<Vec<Sibling>> {
        let mut groups: BTreeMap<(Argument, &str), Vec<Sibling>> = BTreeMap::new();
        // One that promises to cope with any value is held to that.
        for function in
            api.functions.iter().filter(|found| !words::says(&words::flatten(&found.doc), words::phrases::COPES))
        {
            let numbers = function.params.iter().filter(|param| matches!(param.ty.shape, Shape::Int { .. }));
            for param in numbers {
                for place in self.reached(function, param).into_iter().filter(|&place| self.is_choosy(place)) {
                    let sibling = Sibling { function: function.id.clone(), param: param.name.clone() };
                    groups.entry((place, &param.ty.spelling)).or_default().push(sibling);
                }
            }
        }
        groups.into_values().filter(|group| group.len() > 1).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn reached(&self, function: &Declaration, param: &Param) -> BTreeSet<Argument> {
        let mut pending: Vec<_> = self.symbols.get(&function.symbol).copied().zip(param.ir_index).into_iter().collect();
        let mut seen: BTreeSet<_> = pending.iter().copied().collect();
        while let Some(argument) = pending.pop() {
            pending.extend(passed_on(&self.program, argument).into_iter().filter(|&next| seen.insert(next)));
        }
        seen
    }

    /// Whether only some values will do there. Any count will do for code that allocates or copies.
    fn is_choosy(&self, (function, index): Argument) -> bool {
        let uses = self.summaries[function].of(Path::arg(index));
        uses.has(Use::INDEX | Use::SHIFT | Use::DIVISOR)
            && !uses.has(Use::ALLOCATION_SIZE | Use::COUNT | Use::LOOP_BOUND)
    }
}

/// The library's functions that an argument is passed to, unless it is also compared: it may then have been checked.
fn passed_on(program: &Program, (function, index): Argument) -> Vec<Argument> {
    use super::program::Instruction::{Compare, Switch};
    let function = &program.functions[function];
    let is_it = |value: Value| function.uncast(value) == Value::Arg(index);
    let compared = function.code.iter().any(|instruction| match instruction {
        Compare(comparison) => is_it(comparison.left) || is_it(comparison.right),
        Switch(value, _) => is_it(*value),
        _ => false,
    });
    let mut found = Vec::new();
    for (_, call) in function.calls().filter(|_| !compared) {
        if let Value::Function(callee) = call.callee
            && !program.functions[callee as usize].blocks.is_empty()
        {
            found.extend((0..).zip(&call.args).filter(|(_, arg)| is_it(**arg)).map(|(at, _)| (callee as usize, at)));
        }
    }
    found
}
