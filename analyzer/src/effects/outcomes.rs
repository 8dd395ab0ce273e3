//! How a function ends: the constants that it returns, and the conditions on which it ends the process.

use super::path::{ANY, Origin, Root};
use super::program::{Comparison, Instruction, Value};
use super::scan::Scan;
use super::summary::{Assertion, Operand, Returns, Trait, Use, note};
use fuzzwright_model::contract::Op;

/// How many merges and selections are looked through for a returned constant.
const MAX_NESTING: u32 = 6;

impl Operand {
    pub fn of(origin: Origin) -> Option<Self> {
        (origin.path.is_arg() && origin.path.depth <= 2 && origin.path.last >= 0 && origin.offset != ANY)
            .then_some(Operand::Value(origin.path, origin.offset))
    }
}

/// The circumstances in which a value is returned.
#[derive(Clone, Copy)]
struct Way {
    failed: bool,
    freed: bool,
    nesting: u32,
}

/// The constants that are returned, apart from those in [`Returns`].
#[derive(Default)]
struct Returned {
    returns: Returns,
    without_freeing: Vec<i64>,
    visited: Vec<Value>,
}

impl Scan<'_> {
    fn operand(&self, value: Value) -> Option<Operand> {
        match value {
            Value::Int(constant) => Some(Operand::Constant(constant)),
            _ => Operand::of(self.flow.of(value).only()?),
        }
    }

    /// Whether `block` ends the process, as opposed to reporting an error by a jump or an exception.
    pub fn aborts(&self, block: usize) -> bool {
        let code = self.flow.function.blocks[block].code.clone();
        let traits = code.flat_map(|at| self.flow.callees(at)).map(|(_, summary)| summary.traits);
        let mut endings = traits.filter(|traits| traits.has(Trait::NEVER_RETURNS));
        endings.next().is_some_and(|traits| !traits.has(Trait::JUMPS | Trait::THROWS))
    }

    /// Whether going from the current block to `next` reports an error: by a jump, or by returning at once with NULL,
    /// zero or a negative constant.
    fn rejects(&self, next: usize) -> bool {
        let function = self.flow.function;
        let (mut from, mut block) = (self.block, next);
        let stops = |at| self.flow.callees(at).any(|(_, summary)| summary.traits.has(Trait::NEVER_RETURNS));
        if self.cfg.doomed[next]
            || (self.cfg.predecessors[next].len() == 1 && function.blocks[next].code.clone().any(stops))
        {
            return true;
        }
        if let (&[after], [_]) = (&function.blocks[block].successors[..], &self.cfg.predecessors[block][..]) {
            (from, block) = (block, after);
        }
        let Instruction::Return(value) = function.terminator(block) else { return false };
        let Some(Instruction::Phi(incoming, _)) = function.definition(*value) else { return false };
        let constants = || incoming.iter().filter_map(|&(value, _)| value.constant());
        let negative = constants().any(|constant| constant < 0);
        incoming.iter().any(|&(value, source)| {
            source == from && matches!(value, Value::Int(constant) if constant < 0 || (constant == 0 && !negative))
        })
    }

    /// Notes what must hold for the current block not to branch to an abort or an error.
    pub fn note_assertions(&mut self) {
        let function = self.flow.function;
        let successors = &function.blocks[self.block].successors;
        let mut required = Vec::new();
        let aborts = successors.iter().any(|&next| self.aborts(next));
        let bad = |next| if aborts { self.aborts(next) } else { self.rejects(next) };
        match (function.terminator(self.block), successors.as_slice()) {
            (Instruction::Branch(condition), &[yes, no]) if bad(yes) != bad(no) => {
                required = function.implied(*condition, bad(no));
            }
            (Instruction::Switch(left, cases), &[default, ..]) if bad(default) => {
                let equal = |&case| Comparison {
                    op: Op::Eq,
                    unsigned: false,
                    pointers: false,
                    left: *left,
                    right: Value::Int(case),
                };
                required = cases.iter().map(equal).collect();
            }
            _ => {}
        }
        // Unoptimized, `a == 1 || a == 2` is a chain of branches of which only the last leads to the abort.
        let mut block = self.block;
        while let ([Comparison { op: Op::Eq, left, .. }, ..], &[from]) =
            (&required[..], &self.cfg.predecessors[block][..])
        {
            let passed = self.edge(from, block).into_iter().find(|test| test.op == Op::Ne && test.left == *left);
            let Some(passed) = passed.filter(|_| from < block) else { break };
            required.push(Comparison { op: Op::Eq, ..passed });
            block = from;
        }
        for test in required {
            if let (Some(left), Some(right)) = (self.operand(test.left), self.operand(test.right)) {
                note(&mut self.assertions, Assertion { left, op: test.op, unsigned: test.unsigned, right, aborts });
            }
        }
    }

    /// What is known to hold on the way from one block to another.
    pub fn edge(&self, from: usize, to: usize) -> Vec<Comparison> {
        let function = self.flow.function;
        match function.terminator(from) {
            Instruction::Branch(condition) => function.implied(*condition, function.blocks[from].successors[0] == to),
            _ => Vec::new(),
        }
    }

    /// Whether `condition` being `truth` may mean that an argument is NULL or that an allocation failed.
    fn means_failure(&self, condition: Value, truth: bool) -> bool {
        self.flow.function.implied(condition, !truth).iter().any(|test| {
            let is_object = |origin: Origin| {
                let allocated =
                    self.uses.get(&origin.path).is_some_and(|uses| uses.has(Use::ALLOCATED) && !uses.has(Use::EXPOSED));
                allocated || (origin.path.depth == 0 && matches!(origin.path.root, Root::Arg(_) | Root::Fresh(..)))
            };
            let null = test.pointers && test.op == Op::Ne && test.right == Value::Int(0);
            null && self
                .flow
                .of(test.left)
                .iter()
                .all(|origin| is_object(origin) || matches!(origin.path.root, Root::Field(_)))
                && self.flow.of(test.left).iter().any(is_object)
        })
    }

    /// Adds what is known on the edge from `from` to `to`, and on the straight run of blocks that leads to it.
    fn arriving(&self, mut from: usize, mut to: usize, mut way: Way) -> Way {
        let function = self.flow.function;
        loop {
            if let Instruction::Branch(condition) = function.terminator(from) {
                way.failed |= self.means_failure(*condition, function.blocks[from].successors[0] == to);
                return way;
            }
            way.freed |= self.freeing.contains(&from);
            match self.cfg.predecessors[from][..] {
                [earlier] if earlier < from => (from, to) = (earlier, from),
                _ => return way,
            }
        }
    }

    pub fn returns(&self) -> Returns {
        let mut found = Returned::default();
        for block in 0..self.flow.function.blocks.len() {
            if let Instruction::Return(value) = self.flow.function.terminator(block) {
                found.returns.origins.add_all(self.flow.of(*value).iter());
                let freed = block == 0 && self.freeing.contains(&0);
                self.constants(*value, Way { failed: false, freed, nesting: 0 }, &mut found);
            }
        }
        found.returns.after_freeing.retain(|constant| !found.without_freeing.contains(constant));
        found.returns
    }

    fn constants(&self, value: Value, way: Way, found: &mut Returned) {
        let function = self.flow.function;
        let way = Way { nesting: way.nesting + 1, ..way };
        let mut choice = |condition, yes, no| {
            for (value, truth) in [(yes, true), (no, false)] {
                self.constants(value, Way { failed: way.failed || self.means_failure(condition, truth), ..way }, found);
            }
        };
        let is_test = |value| matches!(function.definition(value), Some(Instruction::Compare(_)));
        match (value, function.definition(value)) {
            (Value::Int(constant), _) => {
                note(&mut found.returns.constants, constant);
                note(if way.freed { &mut found.returns.after_freeing } else { &mut found.without_freeing }, constant);
                if way.failed {
                    note(&mut found.returns.failures, constant);
                }
            }
            _ if way.nesting > MAX_NESTING => found.returns.varies = true,
            (_, Some(Instruction::Select { condition, yes, no })) => choice(*condition, *yes, *no),
            (_, Some(Instruction::Compare(_))) => choice(value, Value::Int(1), Value::Int(0)),
            (_, Some(&Instruction::Cast { value, sign_extends: true })) if is_test(value) => {
                choice(value, Value::Int(-1), Value::Int(0));
            }
            (_, Some(Instruction::Cast { value, .. })) => self.constants(*value, way, found),
            (_, Some(Instruction::Phi(..))) if found.visited.contains(&value) => {}
            (Value::Result(at), Some(Instruction::Phi(incoming, _))) => {
                found.visited.push(value);
                let block = function.blocks.partition_point(|block| block.code.end <= at as usize);
                incoming
                    .iter()
                    .for_each(|&(value, from)| self.constants(value, self.arriving(from, block, way), found));
            }
            (Value::Result(at), Some(Instruction::Call(_))) => {
                found.returns.varies |= self.flow.targets(at as usize).is_empty();
                for (callee, summary) in self.flow.callees(at as usize) {
                    found.returns.varies |= summary.returns.varies || callee.blocks.is_empty();
                    for &constant in &summary.returns.constants {
                        let failed = way.failed || summary.returns.failures.contains(&constant);
                        let freed = summary.returns.after_freeing.contains(&constant);
                        self.constants(Value::Int(constant), Way { failed, freed, ..way }, found);
                    }
                }
            }
            _ => found.returns.varies = true,
        }
    }
}
