//! Runs a function on paper, with a known request code and a known `va_list`.

use super::pointee::PointerUses;
use crate::effects::path::Map;
use crate::effects::program::*;
use crate::effects::targets::Targets;
use crate::effects::{Effects, Path, Use};
use fuzzwright_model::contract::{Op, Test};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The fields of an x86-64 `va_list`: where the next integer and the next real are among the saved registers, the
/// arguments on the stack, and the saved registers.
const NEXT_WORD: i64 = 0;
const NEXT_REAL: i64 = 4;
const STACK: i64 = 8;
const REGISTERS: i64 = 16;
const FIRST_REAL: i64 = 48;
/// Bound the work for one code. A walk that runs out has no answer.
const MAX_BLOCKS: usize = 40_000;
const MAX_DEPTH: usize = 8;
/// The size of an element where that is a variable: the largest that is likely.
const WIDEST: u32 = 8;

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum KnownValue {
    Number(i64),
    /// The request code, plus this.
    Code(i64),
    /// The outcome of a test of the code for equality, and whether the two were equal.
    Singled(bool, bool),
    /// So many bytes into the list, or into the saved registers.
    List(i64),
    Registers(i64),
    Stack,
    /// The integer argument at this place, times a constant.
    Integer(i64, u32),
    /// The pointer argument at this place, plus an offset if that is constant.
    Pointer(i64, Option<i64>),
}

/// A load of a variadic argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Read {
    /// Its offset among the saved registers.
    pub place: i64,
    pub class: Class,
    pub bytes: u32,
}

/// What a path has done so far.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct PathState {
    next_word: i64,
    next_real: i64,
    reads: Vec<Read>,
    /// It has told this code from the others.
    singled: bool,
    /// It went beyond what can be followed.
    lost: bool,
}

#[derive(Clone)]
struct WalkFrame {
    values: Map<u32, KnownValue>,
    state: PathState,
    /// The code was compared with, or handed to, something unknown.
    looked_up: bool,
}

pub struct Walk<'a> {
    effects: &'a Effects,
    targets: &'a Targets<'a>,
    /// Without one, every way is taken, to collect `codes`.
    code: Option<i64>,
    pub codes: BTreeSet<i64>,
    /// By place.
    pub uses: BTreeMap<i64, PointerUses>,
    running: Vec<usize>,
    blocks: usize,
}

impl<'a> Walk<'a> {
    pub fn new(effects: &'a Effects, targets: &'a Targets<'a>, code: Option<i64>) -> Self {
        Self { effects, targets, code, codes: BTreeSet::new(), uses: BTreeMap::new(), running: Vec::new(), blocks: 0 }
    }

    /// What each path that singles the code out has read when it returns.
    pub fn start(&mut self, function: usize, code: u32) -> Option<Vec<Vec<Read>>> {
        let args: Vec<_> = (0..=code).map(|index| (index == code).then_some(KnownValue::Code(0))).collect();
        let state = PathState { next_real: FIRST_REAL, ..PathState::default() };
        let ends = self.run(function, &args, state).into_iter().filter(|end| end.singled);
        let paths: Option<_> = ends.map(|end| (!end.lost).then_some(end.reads)).collect();
        paths.filter(|_| self.blocks < MAX_BLOCKS)
    }

    /// The states in which the function may return. Each edge is taken once in each state.
    fn run(&mut self, index: usize, args: &[Option<KnownValue>], state: PathState) -> Vec<PathState> {
        let function = &self.effects.program.functions[index];
        if function.blocks.is_empty() || self.running.len() == MAX_DEPTH {
            return vec![PathState { lost: true, ..state }];
        }
        self.running.push(index);
        let first = WalkFrame { values: self.lists(function), state, looked_up: false };
        let (mut pending, mut seen, mut ends) = (vec![(0, 0, 0, first)], HashSet::new(), Vec::new());
        while let Some((from, block, start, mut frame)) = pending.pop() {
            // To collect codes, one visit is enough.
            if self.code.is_none() {
                frame.state = PathState::default();
            }
            if self.blocks >= MAX_BLOCKS || !seen.insert((from, block, start, frame.state.clone())) {
                continue;
            }
            self.blocks += 1;
            let end = function.blocks[block].code.end;
            let given_list = (start..end).find(|&at| {
                let here = Here { function, args, frame: &frame, from, block };
                if matches!(&function.code[at], Instruction::Call(call) if self.passes_list(&here, call)) {
                    return true;
                }
                self.step(function, args, &mut frame, (from, block), at);
                false
            });
            let here = Here { function, args, frame: &frame, from, block };
            if let Some(at) = given_list {
                let after = self.follow(&here, &function.code[at]).into_iter();
                pending.extend(after.map(|state| (from, block, at + 1, WalkFrame { state, ..frame.clone() })));
                continue;
            }
            if matches!(function.terminator(block), Instruction::Return(_)) && !ends.contains(&frame.state) {
                ends.push(frame.state.clone());
            }
            for (next, singled) in self.ways(&here) {
                let mut frame = frame.clone();
                frame.state.singled |= singled;
                pending.push((block, next, function.blocks[next].code.start, frame));
            }
        }
        self.running.pop();
        ends
    }

    fn intrinsic(&self, call: &CallSite) -> &'a str {
        let Value::Function(callee) = call.callee else { return "" };
        self.effects.program.functions[callee as usize].symbol.strip_prefix("llvm.").unwrap_or_default()
    }

    /// The variables that the function makes into lists. A copy stands for its original.
    fn lists(&self, function: &Function) -> Map<u32, KnownValue> {
        let starts = function
            .calls()
            .filter(|(_, call)| ["va_start", "va_copy"].iter().any(|name| self.intrinsic(call).starts_with(name)));
        let variable = |(_, call): (usize, &CallSite)| match function.base(*call.args.first()?).0 {
            Value::Result(variable) => Some((variable, KnownValue::List(0))),
            _ => None,
        };
        starts.filter_map(variable).collect()
    }

    fn passes_list(&self, here: &Here, call: &CallSite) -> bool {
        self.intrinsic(call).is_empty() && call.args.iter().any(|arg| here.get(*arg) == Some(KnownValue::List(0)))
    }

    /// The states after a call that is given the list.
    fn follow(&mut self, here: &Here, call: &Instruction) -> Vec<PathState> {
        let Instruction::Call(call) = call else { return Vec::new() };
        let program = &self.effects.program;
        let direct = matches!(call.callee, Value::Function(_));
        let entries = program.globals.iter().flat_map(|global| &global.entries);
        let rows: Vec<_> = entries
            .filter(|_| here.frame.looked_up && !direct)
            .filter(|entry| program.functions[entry.function as usize].signature == call.signature)
            .filter_map(|entry| Some((entry.key?, entry.function)))
            .collect();
        self.codes.extend(rows.iter().map(|row| row.0));
        let callees: BTreeSet<_> = match rows.is_empty() {
            true => self.targets.of(here.function, call).into_iter().collect(),
            false => rows.iter().filter(|row| Some(row.0) == self.code).map(|row| row.1).collect(),
        };
        let mut state = here.frame.state.clone();
        if callees.is_empty() {
            return vec![PathState { lost: rows.is_empty(), ..state }];
        }
        state.singled |= !rows.is_empty();
        let args: Vec<_> = call.args.iter().map(|arg| here.get(*arg)).collect();
        // A handler that passes on what it does not know reaches only the handlers that its caller could.
        let chained = |running: &usize| program.functions[*running].signature == call.signature;
        if !direct && !state.singled && self.running.iter().filter(|running| chained(running)).count() > 1 {
            return vec![state];
        }
        let fresh: Vec<_> = callees.into_iter().filter(|callee| !self.running.contains(&(*callee as usize))).collect();
        if fresh.is_empty() {
            return vec![state];
        }
        fresh.into_iter().flat_map(|callee| self.run(callee as usize, &args, state.clone())).collect()
    }

    /// The blocks that may come next, each with whether going there singles the code out.
    fn ways(&mut self, here: &Here) -> Vec<(usize, bool)> {
        let successors = &here.function.blocks[here.block].successors;
        let only = match here.function.terminator(here.block) {
            Instruction::Branch(condition) => match here.get(*condition) {
                Some(KnownValue::Number(truth)) => Some((usize::from(truth == 0), false)),
                Some(KnownValue::Singled(truth, equal)) => Some((usize::from(!truth), equal)),
                _ => None,
            },
            Instruction::Switch(value, cases) => {
                let known = here.get(*value);
                if let Some(KnownValue::Code(plus)) = known {
                    self.codes.extend(cases.iter().map(|case| case.wrapping_sub(plus)));
                }
                self.number(known).map(|value| match cases.iter().position(|case| *case == value) {
                    Some(case) => (case + 1, matches!(known, Some(KnownValue::Code(_)))),
                    None => (0, false),
                })
            }
            _ => None,
        };
        match only {
            Some((way, singled)) => vec![(successors[way], singled)],
            None => successors.iter().map(|next| (*next, false)).collect(),
        }
    }

    fn number(&self, known: Option<KnownValue>) -> Option<i64> {
        match known? {
            KnownValue::Number(number) => Some(number),
            KnownValue::Code(plus) => Some(self.code?.wrapping_add(plus)),
            KnownValue::Singled(truth, _) => Some(truth.into()),
            _ => None,
        }
    }

    fn step(
        &mut self,
        function: &Function,
        args: &[Option<KnownValue>],
        frame: &mut WalkFrame,
        edge: (usize, usize),
        at: usize,
    ) {
        let here = Here { function, args, frame, from: edge.0, block: edge.1 };
        let is_code = |value: &Value| matches!(here.get(*value), Some(KnownValue::Code(_)));
        let known = match &function.code[at] {
            Instruction::Local => return,
            Instruction::Load(access) => match (here.get(access.address), frame.state.singled) {
                (Some(KnownValue::Pointer(place, offset)), true) => self.access(place, offset, access, Use::READ),
                (address, _) => frame.state.load(address, access),
            },
            Instruction::Store(access, value) => {
                match (here.get(access.address), self.number(here.get(*value))) {
                    (Some(KnownValue::List(NEXT_WORD)), Some(next)) => frame.state.next_word = next,
                    (Some(KnownValue::List(NEXT_REAL)), Some(next)) => frame.state.next_real = next,
                    (Some(KnownValue::List(NEXT_WORD | NEXT_REAL)), None) => frame.state.lost = true,
                    (Some(KnownValue::Pointer(place, offset)), _) if frame.state.singled => {
                        self.access(place, offset, access, Use::WRITE);
                    }
                    _ => {}
                }
                None
            }
            Instruction::Call(call) => {
                if frame.state.singled {
                    self.hand_on(&here, call);
                }
                frame.looked_up |= call.args.iter().any(is_code);
                None
            }
            Instruction::Compare(comparison) => {
                let (sides, known) = ([comparison.left, comparison.right], self.compare(&here, comparison));
                frame.looked_up |= sides.iter().any(is_code) && sides.iter().any(|side| here.get(*side).is_none());
                known
            }
            other => self.compute(&here, other),
        };
        match known {
            Some(known) => frame.values.insert(at as u32, known),
            None => frame.values.remove(&(at as u32)),
        };
    }

    fn access(&mut self, place: i64, offset: Option<i64>, access: &MemoryAccess, how: Use) -> Option<KnownValue> {
        let uses = self.uses.entry(place).or_default();
        uses.flags |= how;
        match offset.and_then(|offset| u32::try_from(offset).ok()) {
            Some(offset) => uses.extent = uses.extent.max(offset.saturating_add(access.bytes)),
            None => uses.flags |= Use::INDEXED,
        }
        if how == Use::READ && access.class == Class::Pointer {
            uses.flags |= Use::HOLDS_POINTER;
        }
        None
    }

    /// Notes what a call does with the pointer arguments that it is given.
    fn hand_on(&mut self, here: &Here, call: &CallSite) {
        if let Some(KnownValue::Pointer(place, _)) = here.get(call.callee) {
            self.uses.entry(place).or_default().flags |= Use::CALLED;
        }
        for (arg, index) in call.args.iter().zip(0..) {
            let Some(KnownValue::Pointer(place, offset)) = here.get(*arg) else { continue };
            let (uses, callees) = (self.uses.entry(place).or_default(), self.targets.of(here.function, call));
            if callees.is_empty() || offset != Some(0) {
                uses.flags |= Use::ESCAPES;
            }
            for callee in callees.into_iter().map(|callee| callee as usize) {
                let summary = &self.effects.summaries[callee];
                if index >= self.effects.program.functions[callee].params {
                    uses.flags |= Use::ESCAPES;
                    continue;
                }
                uses.pass(summary, index);
                for pair in summary.pairs.iter().filter(|pair| pair.pointer == Path::arg(index) && pair.limits) {
                    let count = call.args.iter().zip(0..).find(|(_, index)| pair.number == Path::arg(*index));
                    if let Some(KnownValue::Integer(count, scale)) = count.and_then(|(arg, _)| here.get(*arg)) {
                        let unit = if pair.factor { WIDEST } else { pair.unit.saturating_mul(scale) };
                        uses.bound = uses.bound.max(Some((count, unit)));
                    }
                }
            }
        }
    }

    fn compare(&mut self, here: &Here, comparison: &Comparison) -> Option<KnownValue> {
        let (left, right) = (here.get(comparison.left), here.get(comparison.right));
        let singles = match (left, right, comparison.op) {
            (Some(KnownValue::Code(plus)), Some(KnownValue::Number(value)), Op::Eq | Op::Ne) => {
                Some(value.wrapping_sub(plus))
            }
            _ => None,
        };
        self.codes.extend(singles);
        // Flipping the top bit orders unsigned numbers as signed ones.
        let flip = if comparison.unsigned { i64::MIN } else { 0 };
        let truth = Test { op: comparison.op, value: self.number(right)? ^ flip }.accepts(self.number(left)? ^ flip);
        Some(KnownValue::Singled(truth, singles.is_some() && singles == self.code))
    }

    fn compute(&self, here: &Here, instruction: &Instruction) -> Option<KnownValue> {
        // Code that replaces an odd request by another, or a pointer by NULL, is taken not to.
        let given = |value: Value| {
            here.get(value).filter(|known| matches!(known, KnownValue::Code(_) | KnownValue::Pointer(..)))
        };
        match instruction {
            Instruction::Cast { value, .. } => here.get(*value),
            Instruction::LowBit(value) => Some(KnownValue::Number(self.number(here.get(*value))? & 1)),
            Instruction::Address { base, offset, indices } => {
                let step = |sum: i64, (index, stride): &(Value, u32)| {
                    Some(sum.wrapping_add(self.number(here.get(*index))?.wrapping_mul((*stride).into())))
                };
                let moved = |start: i64| indices.iter().try_fold(start.wrapping_add(*offset), step);
                match here.get(*base)? {
                    KnownValue::List(start) => moved(start).map(KnownValue::List),
                    KnownValue::Registers(start) => Some(moved(start).map_or(KnownValue::Stack, KnownValue::Registers)),
                    KnownValue::Pointer(place, start) => Some(KnownValue::Pointer(place, start.and_then(moved))),
                    KnownValue::Stack => Some(KnownValue::Stack),
                    _ => None,
                }
            }
            Instruction::Binary(operation, left, right) => self.binary(*operation, here.get(*left), here.get(*right)),
            Instruction::Select { condition, yes, no } => match self.number(here.get(*condition)) {
                Some(truth) => here.get(if truth == 0 { *no } else { *yes }),
                None => given(*yes).or(given(*no)),
            },
            Instruction::Phi(incoming, _) => {
                // A block is not run again for each constant that may come in, so none can be relied on.
                let along = incoming.iter().find(|(value, from)| *from == here.from && value.constant().is_none());
                let known = along.and_then(|(value, _)| here.get(*value));
                let known = known.or_else(|| incoming.iter().find_map(|(value, _)| given(*value)));
                match (known?, incoming.iter().any(|(_, from)| *from >= here.block)) {
                    (KnownValue::Pointer(place, _), true) => Some(KnownValue::Pointer(place, None)),
                    (KnownValue::Number(_), true) => None,
                    (known, _) => Some(known),
                }
            }
            _ => None,
        }
    }

    fn binary(&self, operation: Arithmetic, left: Option<KnownValue>, right: Option<KnownValue>) -> Option<KnownValue> {
        let scaled =
            |place, scale: u32, by: i64| Some(KnownValue::Integer(place, scale.checked_mul(by.try_into().ok()?)?));
        let equal = [left, right].iter().any(|known| matches!(known, Some(KnownValue::Singled(_, true))));
        let result = match (operation, left, self.number(left), self.number(right)) {
            (Arithmetic::Add, Some(KnownValue::Code(plus)), _, Some(more)) => {
                return Some(KnownValue::Code(plus.wrapping_add(more)));
            }
            (Arithmetic::Mul, Some(KnownValue::Integer(place, scale)), _, Some(by)) => {
                return scaled(place, scale, by);
            }
            (Arithmetic::ShiftLeft, Some(KnownValue::Integer(place, scale)), _, Some(by @ 0..8)) => {
                return scaled(place, scale, 1 << by);
            }
            // A mask only narrows a count.
            (Arithmetic::And, Some(KnownValue::Integer(..)), _, Some(_)) => return left,
            (Arithmetic::Add, _, Some(a), Some(b)) => a.wrapping_add(b),
            (Arithmetic::Sub, _, Some(a), Some(b)) => a.wrapping_sub(b),
            (Arithmetic::And, _, Some(a), Some(b)) => a & b,
            (Arithmetic::Or, _, Some(a), Some(b)) => a | b,
            (Arithmetic::Xor, _, Some(a), Some(b)) => a ^ b,
            (Arithmetic::Div, _, Some(a @ 0..), Some(b @ 1..)) => a / b,
            _ => return None,
        };
        Some(if equal { KnownValue::Singled(result != 0, true) } else { KnownValue::Number(result) })
    }
}

impl PathState {
    fn load(&mut self, address: Option<KnownValue>, access: &MemoryAccess) -> Option<KnownValue> {
        match address? {
            KnownValue::List(NEXT_WORD) => Some(KnownValue::Number(self.next_word)),
            KnownValue::List(NEXT_REAL) => Some(KnownValue::Number(self.next_real)),
            KnownValue::List(STACK) => Some(KnownValue::Stack),
            KnownValue::List(REGISTERS) => Some(KnownValue::Registers(0)),
            KnownValue::Registers(place) => {
                // The optimizer may load a real as an integer, to copy it.
                let class = if place >= FIRST_REAL { Class::Float } else { access.class };
                if self.reads.iter().all(|read| read.place != place) {
                    self.reads.push(Read { place, class, bytes: access.bytes });
                }
                Some(if class == Class::Pointer {
                    KnownValue::Pointer(place, Some(0))
                } else {
                    KnownValue::Integer(place, 1)
                })
            }
            KnownValue::Stack => {
                self.lost = true;
                None
            }
            _ => None,
        }
    }
}

/// A place on a path.
struct Here<'a> {
    function: &'a Function,
    args: &'a [Option<KnownValue>],
    frame: &'a WalkFrame,
    from: usize,
    block: usize,
}

impl Here<'_> {
    fn get(&self, value: Value) -> Option<KnownValue> {
        match value {
            Value::Arg(index) => *self.args.get(index as usize)?,
            Value::Result(index) => self.frame.values.get(&index).copied(),
            Value::Int(number) => Some(KnownValue::Number(number)),
            _ => None,
        }
    }
}
