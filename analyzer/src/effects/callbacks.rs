//! The places where the library calls a caller's function, and what it does around them.
//!
//! A stored function pointer is recognized by its offset and its number of arguments alone, so a place may belong to
//! another struct. What is found here only decides between callbacks that their types do not tell apart.

use super::program::{CallSite, Function, Instruction, Value};
use super::{Effects, Path, Root, Use};
use std::collections::BTreeSet;

/// How many callers up a buffer is followed.
const MAX_DEPTH: u32 = 3;

pub struct Sites<'a> {
    effects: &'a Effects,
    /// Each with its function and its index there.
    calls: Vec<(usize, usize, &'a CallSite)>,
}

impl Effects {
    /// The calls, with `arity` arguments, of `pointer` in the function `symbol` or of a member at one of `offsets`.
    pub(crate) fn sites(&self, symbol: &str, pointer: Path, offsets: &[i32], arity: usize) -> Sites<'_> {
        let (mut calls, own) = (Vec::new(), self.symbols.get(symbol));
        for (index, function) in self.program.functions.iter().enumerate() {
            let is_it = |call: &CallSite| match (call.callee, function.definition(call.callee)) {
                (Value::Arg(arg), _) => own == Some(&index) && pointer == Path::arg(arg),
                (_, Some(Instruction::Load(access))) => offsets.contains(&(function.base(access.address).1 as i32)),
                _ => false,
            };
            let found = function.calls().filter(|(_, call)| call.args.len() == arity && is_it(call));
            calls.extend(found.map(|(at, call)| (index, at, call)));
        }
        Sites { effects: self, calls }
    }
}

impl Sites<'_> {
    /// The constants that are passed at this position.
    pub fn constants(&self, position: usize) -> BTreeSet<i64> {
        self.calls.iter().filter_map(|(_, _, call)| call.args[position].constant()).collect()
    }

    /// Whether it is called where an object is freed.
    pub fn is_called_to_end(&self) -> bool {
        let frees = |function: usize| self.effects.summaries[function].of(Path::arg(0)).has(Use::FREED);
        self.calls.iter().any(|(function, ..)| frees(*function))
    }

    /// How many more places look at the buffer afterwards than only prepare it beforehand.
    pub fn fills(&self, position: usize) -> i32 {
        let vote = |&(function, at, call): &(usize, usize, &CallSite)| self.vote(function, at, call.args[position], 0);
        self.calls.iter().map(vote).sum()
    }

    fn vote(&self, index: usize, at: usize, buffer: Value, depth: u32) -> i32 {
        let program = &self.effects.program;
        let function = &program.functions[index];
        let (base, offset) = function.base(buffer);
        if matches!(base, Value::Global(global, _) if program.globals[global as usize].constant) {
            return -1;
        }
        // A buffer inside a struct is told from its neighbours only by where it starts.
        let is_whole = offset == 0 && !matches!(base, Value::Arg(_));
        let is_inside = |address: Value| {
            let (other, start) = function.base(address);
            other == base && (is_whole || start == offset)
        };
        let does = |how: Use, instruction: &Instruction| match instruction {
            Instruction::Load(access) => how == Use::READ && is_inside(access.address),
            Instruction::Store(access, _) => how == Use::WRITE && is_inside(access.address),
            Instruction::Call(CallSite { callee: Value::Function(callee), args, .. }) => {
                let summary = &self.effects.summaries[*callee as usize];
                let mut given = args.iter().zip(0..).filter(|(arg, _)| is_inside(**arg));
                given.any(|(_, arg)| summary.of(Path::new(Root::Arg(arg))).has(how))
            }
            _ => false,
        };
        if following(function, at).any(|instruction| does(Use::READ, instruction)) {
            return 1;
        }
        if function.code[..at].iter().any(|instruction| does(Use::WRITE, instruction)) {
            return -1;
        }
        let (Value::Arg(param), 0, ..MAX_DEPTH) = (base, offset, depth) else { return 0 };
        let callers = program.functions.iter().enumerate().flat_map(|(caller, function)| {
            let calls = function.calls().filter(|(_, call)| call.callee == Value::Function(index as u32));
            calls.filter_map(move |(at, call)| Some((caller, at, *call.args.get(param as usize)?)))
        });
        callers.take(16).map(|(caller, at, buffer)| self.vote(caller, at, buffer, depth + 1)).sum::<i32>().signum()
    }
}

/// The instructions that may run after the one at `at`, short of going round a loop.
fn following(function: &Function, at: usize) -> impl Iterator<Item = &Instruction> {
    let first = function.blocks.partition_point(|block| block.code.end <= at);
    let mut reached = BTreeSet::from([first]);
    for (index, block) in function.blocks.iter().enumerate().skip(first) {
        if reached.contains(&index) {
            reached.extend(block.successors.iter().filter(|next| **next > index));
        }
    }
    let ranges = reached.into_iter().map(|block| function.blocks[block].code.clone());
    ranges.flatten().filter(move |later| *later > at).map(|later| &function.code[later])
}
