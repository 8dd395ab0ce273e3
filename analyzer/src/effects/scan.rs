//! Walks one function in execution order, and notes what each instruction does to the paths that reach it.

use super::cfg::Cfg;
use super::flow::Flow;
use super::path::{ANY, Map, Origin, Origins, Path, Root};
use super::program::{Arithmetic, Class, Comparison, Instruction, MemoryAccess, Value};
use super::summary::{ArgumentFacts, Assertion, Pair, Store, Trait, Use, Uses, note};
use fuzzwright_model::contract::Op;

/// What is known about how a block is reached.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// It runs on every call that has valid arguments.
    pub certain: bool,
    /// A bit for each integer argument that decides whether it runs.
    pub decided_by: u64,
    pub guard: ArgumentFacts,
}

pub struct Scan<'a> {
    pub flow: &'a Flow<'a>,
    pub cfg: Cfg,
    pub reach: Vec<Arrival>,
    pub block: usize,
    pub uses: Map<Path, Uses>,
    pub pairs: Map<Pair, ()>,
    /// For each number, those that it is compared with.
    pub bounds: Map<Path, Origins>,
    pub stores: Map<Store, ()>,
    pub assertions: Vec<Assertion>,
    pub traits: Trait,
    /// The blocks in which parts of an argument are freed.
    pub freeing: Vec<usize>,
    /// The blocks in which each pointer is compared with NULL.
    tests: Map<Path, Vec<usize>>,
    /// The ranges of each object that were overwritten as a whole.
    cleared: Map<Path, Vec<std::ops::Range<i32>>>,
}

impl<'a> Scan<'a> {
    pub fn new(flow: &'a Flow<'a>) -> Self {
        let function = flow.function;
        let stops = |block: usize| {
            function.blocks[block].code.clone().any(|at| {
                let direct =
                    matches!(&function.code[at], Instruction::Call(call) if matches!(call.callee, Value::Function(_)));
                direct && flow.callees(at).any(|(_, summary)| summary.traits.has(Trait::NEVER_RETURNS))
            })
        };
        let mut scan = Self {
            flow,
            cfg: Cfg::new(function, stops),
            reach: Vec::new(),
            block: 0,
            uses: Map::default(),
            pairs: Map::default(),
            bounds: Map::default(),
            stores: Map::default(),
            assertions: Vec::new(),
            traits: Trait::NONE,
            freeing: Vec::new(),
            tests: Map::default(),
            cleared: Map::default(),
        };
        for (block, found) in function.blocks.iter().enumerate() {
            scan.block = block;
            scan.reach.push(scan.reach_of(block));
            if found.successors.iter().any(|&next| next <= block) {
                scan.traits |= Trait::LOOPS;
            }
            found.code.clone().for_each(|at| scan.instruction(at));
            scan.note_assertions();
        }
        if scan.cfg.doomed[0] {
            scan.traits |= Trait::NEVER_RETURNS;
        }
        scan
    }

    fn reach_of(&self, block: usize) -> Arrival {
        if block == 0 {
            return Arrival { certain: true, decided_by: 0, guard: ArgumentFacts::NONE };
        }
        let parent = self.cfg.parent(block);
        let mut reach = self.reach[parent];
        if self.cfg.follows(block, parent) {
            return reach;
        }
        let function = self.flow.function;
        let (tested, mut validates) = match function.terminator(parent) {
            Instruction::Branch(condition) => {
                let comparisons = function.comparisons(*condition);
                (comparisons.iter().flat_map(|c| [(c.left, c.pointers), (c.right, c.pointers)]).collect(), true)
            }
            Instruction::Switch(value, _) => (vec![(*value, false)], false),
            _ => (Vec::new(), function.blocks[parent].successors.first() == Some(&block)),
        };
        for (value, pointer) in tested {
            let origins = self.flow.of(value);
            validates &= matches!(value, Value::Int(_)) || origins.only().is_some_and(|only| only.path.is_param());
            for origin in origins.iter().filter(|origin| !pointer && origin.path.depth == 0) {
                if let Root::Arg(index @ 0..64) = origin.path.root {
                    reach.decided_by |= 1 << index;
                }
            }
        }
        let only_way_in = self.cfg.predecessors[block].iter().all(|&from| from == parent || from >= block);
        for test in self.edge(parent, block).iter().filter(|test| only_way_in && test.right == Value::Int(0)) {
            if let (Value::Arg(index), Op::Eq | Op::Ne) = (function.uncast(test.left), test.op) {
                reach.guard.learn(index, test.op == Op::Eq);
            }
        }
        reach.certain &= validates && only_way_in && !self.cfg.doomed[block];
        reach
    }

    /// The record of a path, if it is one that anything is kept about.
    pub fn entry(&mut self, path: Path) -> Option<&mut Uses> {
        let kept = match path.root {
            Root::Arg(_) | Root::Field(_) => true,
            Root::Fresh(..) => path.depth <= 1,
            Root::Global(index) => !self.flow.context.program.globals[index as usize].constant,
            _ => false,
        };
        kept.then(|| self.uses.entry(path).or_default())
    }

    pub fn mark(&mut self, origins: &Origins, flags: Use) {
        origins.iter().for_each(|origin| self.mark_path(origin.path, flags));
    }

    pub fn mark_path(&mut self, path: Path, flags: Use) {
        if let Some(uses) = self.entry(path) {
            uses.flags |= flags;
        }
    }

    pub fn note_test(&mut self, path: Path) {
        note(self.tests.entry(path).or_default(), self.block);
    }

    /// Whether a comparison with NULL decides if the current block uses `path`. A value that may also be something
    /// else is taken to have been replaced by that, if it was NULL.
    fn is_protected(&self, path: Path, replaceable: bool) -> bool {
        let protects = |&test: &usize| {
            self.cfg.dominates(test, self.block) && (replaceable || !self.cfg.follows(self.block, test))
        };
        self.tests.get(&path).is_some_and(|tests| tests.iter().any(protects))
    }

    /// Notes that the current block does what `done` says to each of `values`.
    pub fn apply(&mut self, values: &Origins, flags: Use, done: &Uses) {
        let (reach, several) = (self.reach[self.block], values.only().is_none());
        for value in values.iter() {
            let mut flags = flags.without(Use::PLACE);
            if !reach.certain || several || value.loose {
                flags = flags.without(Use::CERTAIN);
            }
            if reach.decided_by != 0 || value.loose {
                flags = flags.without(Use::ALWAYS_STRING);
            }
            if flags.has(Use::UNCHECKED) && self.is_protected(value.path, several) {
                flags = flags.without(Use::UNCHECKED | Use::NEEDED);
            }
            if value.offset > 0 || (value.loose && value.path.depth == 0) {
                flags = flags.without(Use::FREEING);
            }
            if several {
                flags = flags.without(Use::ALONE_FREED);
            }
            if !value.is_exact() {
                flags = flags.without(Use::TESTED | Use::ALWAYS_TESTED | Use::CLEARED | Use::DESCRIPTOR);
            }
            if value.offset == ANY && flags.has(Use::ACCESS) {
                flags |= Use::INDEXED;
            }
            let visible = matches!(value.path.root, Root::Arg(_) | Root::Global(_));
            if visible && flags.has(Use::WRITE | Use::FREED) {
                self.traits |= Trait::CHANGES;
            }
            if flags.has(Use::FREED) && value.path.is_arg() && value.path.depth > 0 {
                note(&mut self.freeing, self.block);
            }
            if flags.has(Use::CLEARED) {
                self.note_cleared(value, done.extent);
            }
            let Some(uses) = self.entry(value.path) else { continue };
            if uses.has(Use::READ) {
                flags = flags.without(Use::CLEARED);
            }
            if flags.has(Use::FREED) {
                uses.freed_if = if uses.has(Use::FREED) { uses.freed_if.or(reach.guard) } else { reach.guard };
            }
            uses.flags |= flags;
            if value.offset >= 0 && done.extent > 0 {
                uses.extent = uses.extent.max(done.extent.saturating_add(value.offset as u32));
            }
            if value.is_exact() && value.path.depth <= 1 {
                uses.merge_details(done);
            } else if value.offset != ANY && value.path.depth <= 1 && !flags.has(Use::ACCESS) {
                let shifted = done.compared.iter().map(|constant| constant.wrapping_sub(value.offset.into()));
                shifted.for_each(|constant| note(&mut uses.compared, constant));
                uses.table = uses.table.or(done.table);
            } else if value.path.depth == 0 {
                uses.table = uses.table.or(done.table);
                if value.scale == 1 {
                    done.masks.iter().for_each(|&mask| note(&mut uses.masks, mask));
                }
            }
        }
    }

    pub fn note_cleared(&mut self, start: Origin, bytes: u32) {
        if start.offset >= 0 {
            self.cleared.entry(start.path).or_default().push(start.offset..start.offset.saturating_add_unsigned(bytes));
        }
    }

    /// Notes what the current block does to the place `step` bytes past each of `holders`.
    pub fn apply_to_place(&mut self, holders: &Origins, step: i32, flags: Use, assigned: &[i64]) {
        for holder in holders.iter().filter(|holder| !matches!(holder.path.root, Root::Field(_))) {
            let place = holder.place(step);
            let covers = |ranges: &Vec<std::ops::Range<i32>>| ranges.iter().any(|range| range.contains(&place.last));
            let cleared = flags.has(Use::EXPOSED) && self.cleared.get(&holder.path).is_some_and(covers);
            let Some(uses) = self.entry(place) else { continue };
            if flags.has(Use::CHANGED) {
                uses.flags = uses.flags.without(Use::LEFT_EMPTY);
            }
            let written = cleared || uses.has(Use::CHANGED);
            uses.flags |= flags.only(Use::PLACE).without(if written { Use::EXPOSED } else { Use::NONE });
            if place.depth == 1 {
                assigned.iter().for_each(|&value| note(&mut uses.assigned, value));
            }
        }
    }

    pub fn note_pairs(&mut self, pointers: &Origins, numbers: &Origins, like: Pair) {
        for pointer in pointers.iter() {
            for number in numbers.iter() {
                if let Root::Global(global) = pointer.path.root
                    && number.path.is_param()
                    && !self.flow.context.program.globals[global as usize].constant
                    && let Some(uses) = self.entry(number.path)
                {
                    uses.table = Some(global);
                }
                let counter = matches!(number.path.root, Root::Counter(_));
                let named = pointer.path.is_near() && (counter || number.path.is_near());
                let stored = pointer.path.is_field() && (counter || number.path.is_field());
                if (named || stored) && pointer.path != number.path {
                    let (unit, factor) = (like.unit.saturating_mul(number.scale), like.factor || number.factor);
                    self.pairs.insert(Pair { pointer: pointer.path, number: number.path, unit, factor, ..like }, ());
                }
            }
        }
    }

    pub fn note_stores(&mut self, values: &Origins, holders: &Origins, step: i32, pointer: bool) {
        for value in values.iter() {
            let followed = match value.path.root {
                Root::Arg(_) => pointer || value.path.depth == 0,
                Root::Fresh(..) | Root::Global(_) => pointer,
                _ => false,
            };
            for holder in holders.iter().filter(|_| followed) {
                if matches!(holder.path.root, Root::Arg(_) | Root::Global(_) | Root::Fresh(..)) {
                    let (place, exact) = (holder.place(step), value.is_exact() && !value.loose);
                    self.stores.insert(Store { value: value.path, place, pointer, exact }, ());
                }
            }
        }
    }

    pub fn relate(&mut self, left: &Origins, right: &Origins) {
        let counts = |origin: &Origin| {
            origin.path.is_near() || origin.path.is_field() || matches!(origin.path.root, Root::Counter(_))
        };
        for (these, those) in [(left, right), (right, left)] {
            for this in these.iter().filter(counts) {
                let alike = |other: Path| {
                    if other.is_field() { !this.path.is_arg() } else { other.is_near() && !this.path.is_field() }
                };
                let others = those.iter().filter(|other| alike(other.path) && other.path != this.path);
                self.bounds.entry(this.path).or_default().add_all(others);
            }
        }
    }

    fn instruction(&mut self, at: usize) {
        let flow = self.flow;
        match &flow.function.code[at] {
            Instruction::Load(access) => self.access(access, Use::READ, Use::EXPOSED, &[]),
            Instruction::Store(access, value) => self.store(access, *value),
            Instruction::Adjust(access, by) => {
                let direction = if *by < 0 { Use::DECREMENTED } else { Use::INCREMENTED };
                self.access(access, Use::ACCESS, Use::EXPOSED | Use::ASSIGNED | direction, &[]);
            }
            Instruction::Address { base, indices, .. } => {
                for &(index, unit) in indices {
                    let numbers = flow.of(index);
                    self.mark(&numbers, Use::INDEX);
                    self.note_pairs(&flow.of(*base), &numbers, Pair::like(unit, false, false));
                }
            }
            Instruction::LowBit(value) => self.mask(*value, 1),
            Instruction::Binary(kind, left, right) => self.arithmetic(*kind, *left, *right),
            Instruction::Compare(comparison) => self.compare(comparison),
            Instruction::Phi(incoming, Class::Pointer) => self.walking_pointer(at, incoming),
            Instruction::Switch(value, cases) => {
                let flags = if cases.contains(&0) { Use::TESTED } else { Use::NONE };
                self.apply(&flow.of(*value), flags, &Uses { compared: cases.clone(), ..Uses::default() });
            }
            Instruction::Call(call) => self.call(at, call),
            _ => {}
        }
    }

    fn access(&mut self, access: &MemoryAccess, through: Use, place: Use, assigned: &[i64]) {
        let holders = self.flow.of(access.address);
        let done = Uses { extent: access.bytes, ..Uses::default() };
        self.apply(&holders, through | Use::UNCHECKED | Use::NEEDED, &done);
        let class = match access.class {
            Class::Pointer => Use::HOLDS_POINTER,
            Class::Float => Use::HOLDS_FLOAT,
            Class::Int if access.bytes == 8 => Use::HOLDS_LONG,
            _ => Use::NONE,
        };
        self.apply_to_place(&holders, 0, place | class, assigned);
        let field = self.flow.field(access);
        if let Some(field) = field {
            self.mark_path(Path::new(Root::Field(field)), place);
        }
        for holder in holders.iter().filter(|holder| holder.offset != ANY && !holder.loose) {
            if let Some(uses) = self.entry(holder.path) {
                uses.record = uses.record.or(access.member.map(|member| member.outer));
            }
            if let Some(field) = field.filter(|_| holder.path.depth == 0 && !matches!(holder.path.root, Root::Field(_)))
                && let Some(uses) = self.entry(holder.place(0))
            {
                note(&mut uses.fields, field);
            }
        }
    }

    fn store(&mut self, access: &MemoryAccess, value: Value) {
        let flow = self.flow;
        let (holders, values) = (flow.of(access.address), flow.of(value));
        let mut place = if value == Value::Int(0) { Use::ZEROED | Use::LEFT_EMPTY } else { Use::ASSIGNED };
        let old = flow.load(&holders, 0);
        let is_old = |value: Value| flow.of(value).iter().any(|new| old.iter().any(|old| old.path == new.path));
        place |= match flow.function.definition(flow.function.uncast(value)) {
            Some(Instruction::Binary(Arithmetic::Add, left, Value::Int(..0))) if is_old(*left) => Use::DECREMENTED,
            Some(Instruction::Binary(Arithmetic::Sub, left, _)) if is_old(*left) => Use::DECREMENTED,
            Some(Instruction::Binary(Arithmetic::Add, a, b)) if is_old(*a) || is_old(*b) => Use::INCREMENTED,
            Some(Instruction::Address { base, .. }) if is_old(*base) => Use::INCREMENTED,
            _ => Use::NONE,
        };
        for origin in values.iter() {
            place |= match origin.path.root {
                Root::Fresh(..) if access.class == Class::Pointer && origin.path.depth == 0 => Use::ALLOCATED,
                Root::Code(index) if flow.context.summaries[index as usize].traits.has(Trait::NEVER_RETURNS) => {
                    Use::FATAL_DEFAULT
                }
                _ => Use::NONE,
            };
        }
        // Saving a member and putting it back gives it no value.
        if values.only().is_some_and(|only| only.is_exact() && only.path.depth == 1) && is_old(value) {
            place = place.without(Use::ASSIGNED);
        }
        let choices = match flow.function.definition(value) {
            Some(Instruction::Select { yes, no, .. }) => vec![*yes, *no],
            Some(Instruction::Phi(incoming, _)) => incoming.iter().map(|&(value, _)| value).collect(),
            _ => vec![value],
        };
        let constants: Vec<_> = choices.iter().filter_map(|value| value.constant()).collect();
        if constants.len() < choices.len() && place.has(Use::ASSIGNED) {
            place |= Use::COMPUTED;
        }
        self.access(access, Use::WRITE, place, &constants);
        self.note_stores(&values, &holders, 0, access.class == Class::Pointer);
        if !place.has(Use::INCREMENTED) {
            self.note_end(value);
        }
        if let Some(field) = flow.field(access) {
            let kept = |origin: &Origin| origin.path.is_near() && origin.scale == 1;
            for origin in values.iter().filter(kept) {
                if origin.is_exact() || (origin.path.depth == 0 && access.class == Class::Int) {
                    self.entry(origin.path).into_iter().for_each(|uses| note(&mut uses.fields, field));
                }
            }
        }
    }

    /// Notes that a pointer plus a number is used as an end, so that the number is a length.
    pub fn note_end(&mut self, end: Value) {
        let function = self.flow.function;
        if let Some(Instruction::Address { base, offset: -8..=0, indices }) = function.definition(function.uncast(end))
            && let [(index, unit)] = indices[..]
        {
            let numbers = self.flow.of(index);
            if numbers.only().is_some_and(|only| only.path.is_near())
                && self.flow.of(*base).iter().all(Origin::is_exact)
            {
                self.note_pairs(&self.flow.of(*base), &numbers, Pair::like(unit, true, false));
            }
        }
    }

    fn mask(&mut self, value: Value, mask: i64) {
        self.apply(&self.flow.of(value), Use::NONE, &Uses { masks: vec![mask], ..Uses::default() });
    }

    fn arithmetic(&mut self, kind: Arithmetic, left: Value, right: Value) {
        let (first, second) = (self.flow.of(left), self.flow.of(right));
        match (kind, right) {
            (Arithmetic::And, Value::Int(0x7fff_ffff | 0xffff_ffff)) => {}
            (Arithmetic::And, Value::Int(mask)) => self.mask(left, mask),
            (_, Value::Int(_)) => {}
            (Arithmetic::Sub, _) => self.relate(&first, &second),
            (Arithmetic::Mul, _) => [first, second].iter().for_each(|factor| self.mark(factor, Use::FACTOR)),
            (Arithmetic::Div | Arithmetic::Remainder, _) => self.mark(&second, Use::DIVISOR),
            (Arithmetic::ShiftLeft | Arithmetic::ShiftRight, _) => self.mark(&second, Use::SHIFT),
            _ => {}
        }
    }

    fn compare(&mut self, comparison: &Comparison) {
        let (left, right) = (self.flow.of(comparison.left), self.flow.of(comparison.right));
        let equality = matches!(comparison.op, Op::Eq | Op::Ne);
        if left.iter().chain(right.iter()).any(|origin| matches!(origin.path.root, Root::Counter(_))) {
            [&left, &right].into_iter().for_each(|side| self.mark(side, Use::LOOP_BOUND));
        }
        let Value::Int(constant) = comparison.right else {
            [&left, &right].into_iter().for_each(|side| self.mark(side, Use::RELATED));
            [comparison.left, comparison.right].into_iter().for_each(|side| self.note_end(side));
            return self.relate(&left, &right);
        };
        let flags = match constant {
            0 if equality => Use::TESTED | Use::ALWAYS_TESTED,
            _ if equality => Use::NONE,
            -1..=1 if !comparison.unsigned => Use::SIGN_TESTED,
            _ => Use::LIMITED,
        };
        let compared = if comparison.pointers { Vec::new() } else { vec![constant] };
        self.apply(&left, flags, &Uses { compared, ..Uses::default() });
        if flags.has(Use::TESTED) {
            left.iter().filter(|origin| origin.is_exact()).for_each(|origin| self.note_test(origin.path));
        }
    }
}
