//! Finds what an indirect call may reach, from what is stored in the member or global that it loads.
//!
//! Functions that a caller supplies are not seen, so an allocator hook resolves to the library's default.

use super::path::Map;
use super::program::{CallSite, Function, Instruction, MemoryAccess, Program, Value};

/// A call with more targets than this is a dispatch, whose targets say little about any one call.
const MAX_TARGETS: usize = 24;

/// A place for a function pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PointerHome {
    Global(u32, i32),
    Member(u32, i32),
    /// This offset in a struct whose type is not known.
    Untyped(i32),
    /// This offset in any struct.
    Anywhere(i32),
}

pub struct Targets<'a> {
    program: &'a Program,
    held: Map<PointerHome, Vec<u32>>,
}

fn offset(function: &Function, address: Value) -> i32 {
    match function.definition(address) {
        Some(Instruction::Address { offset, .. }) => *offset as i32,
        _ => 0,
    }
}

/// The slots that an access names, which differ for a load since it also sees stores whose struct is not known.
fn slots(function: &Function, access: &MemoryAccess, load: bool) -> Vec<PointerHome> {
    match (access.address, access.member) {
        // A struct inside a global is often filled by copying a whole table, which no store of a member shows.
        (Value::Global(global, at), member) if load => [PointerHome::Global(global, at)]
            .into_iter()
            .chain(member.filter(|m| m.outer != m.record).map(|m| PointerHome::Untyped(m.offset)))
            .collect(),
        (Value::Global(global, at), member) => [PointerHome::Global(global, at)]
            .into_iter()
            .chain(member.map(|m| PointerHome::Member(m.record, m.offset)))
            .collect(),
        (_, Some(member)) => {
            let other = if load { PointerHome::Untyped(member.offset) } else { PointerHome::Anywhere(member.offset) };
            vec![PointerHome::Member(member.record, member.offset), other]
        }
        (address, None) if load => vec![PointerHome::Anywhere(offset(function, address))],
        (address, None) => {
            vec![PointerHome::Untyped(offset(function, address)), PointerHome::Anywhere(offset(function, address))]
        }
    }
}

/// The functions that `value` may be, and the slots that it may be loaded from.
fn sources(function: &Function, value: Value, depth: u32, found: &mut (Vec<u32>, Vec<PointerHome>)) {
    match (value, function.definition(value)) {
        (Value::Function(target), _) => found.0.push(target),
        _ if depth > 3 => {}
        (_, Some(Instruction::Load(access))) => found.1.extend(slots(function, access, true)),
        (_, Some(Instruction::Select { yes, no, .. })) => {
            [yes, no].into_iter().for_each(|value| sources(function, *value, depth + 1, found));
        }
        (_, Some(Instruction::Phi(incoming, _))) => {
            incoming.iter().take(16).for_each(|(value, _)| sources(function, *value, depth + 1, found));
        }
        _ => {}
    }
}

impl<'a> Targets<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut held: Map<PointerHome, Vec<u32>> = Map::default();
        for (global, index) in program.globals.iter().zip(0..) {
            for entry in &global.entries {
                let typed = entry.records.iter().map(|&record| PointerHome::Member(record, entry.member));
                for slot in typed.chain([
                    PointerHome::Global(index, entry.offset),
                    PointerHome::Untyped(entry.member),
                    PointerHome::Anywhere(entry.member),
                ]) {
                    held.entry(slot).or_default().push(entry.function);
                }
            }
        }
        let mut copies = Vec::new();
        for function in &program.functions {
            for instruction in &function.code {
                let Instruction::Store(access, value) = instruction else { continue };
                if access.class != super::program::Class::Pointer {
                    continue;
                }
                let mut found = Default::default();
                sources(function, *value, 0, &mut found);
                for slot in slots(function, access, false) {
                    if !found.0.is_empty() {
                        held.entry(slot).or_default().extend(&found.0);
                    }
                    if matches!(slot, PointerHome::Global(..) | PointerHome::Member(..)) {
                        let known = found
                            .1
                            .iter()
                            .filter(|from| matches!(from, PointerHome::Global(..) | PointerHome::Member(..)));
                        copies.extend(known.map(|&from| (from, slot)));
                    }
                }
            }
        }
        for _ in 0..2 {
            for (from, to) in &copies {
                let Some(functions) = held.get(from).cloned() else { continue };
                let known = held.entry(*to).or_default();
                known.extend(functions);
                known.sort_unstable();
                known.dedup();
            }
        }
        Self { program, held }
    }

    pub fn of(&self, function: &Function, call: &CallSite) -> Vec<u32> {
        if let Value::Function(target) = call.callee {
            return vec![target];
        }
        let mut found = Default::default();
        sources(function, call.callee, 0, &mut found);
        let (mut targets, slots) = found;
        let fits = |target: &&u32| self.program.functions[**target as usize].signature == call.signature;
        let held = |slot: &PointerHome| self.held.get(slot).into_iter().flatten().filter(fits);
        let (vague, exact): (Vec<_>, Vec<_>) = slots.iter().partition(|slot| matches!(slot, PointerHome::Untyped(_)));
        targets.extend(exact.iter().flat_map(held));
        if targets.is_empty() {
            targets.extend(vague.iter().flat_map(held));
        }
        targets.sort_unstable();
        targets.dedup();
        if targets.len() > MAX_TARGETS { Vec::new() } else { targets }
    }
}
