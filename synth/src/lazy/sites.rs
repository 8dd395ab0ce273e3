//! What the code shows about a value before it is built: what it is compared with, and who else writes it.

use fuzzwright_analyzer::value::{Opcode, Predicate, Value};
use fuzzwright_wire::lazy::Site;
use std::collections::{BTreeSet, HashMap, HashSet};

/// How many values to follow from one load or parameter. Bounds the time that a large library takes.
const MAX_FOLLOWED: usize = 24;
/// As many as one byte of input can pick from.
const MAX_CONSTANTS: usize = 64;

/// How the code tests one value, here and in the functions that it is passed to.
#[derive(Debug, Default)]
pub struct ValueTests {
    /// Cut to the value's width.
    pub constants: Vec<u64>,
    pub nullable: bool,
    pub related: bool,
}

impl ValueTests {
    pub fn of(root: Value<'_>) -> Self {
        let mut uses = Self::default();
        let mut constants = BTreeSet::new();
        // With each value, whether it is still the root itself and not an offset from it.
        let mut followed = vec![(root, true)];
        let mut next = 0;
        while let Some(&(value, exact)) = followed.get(next) {
            next += 1;
            let mut follow = |value, exact| {
                if followed.len() < MAX_FOLLOWED && !followed.iter().any(|seen| seen.0 == value) {
                    followed.push((value, exact));
                }
            };
            for user in value.users() {
                let other = || user.operands().find(|&operand| operand != value);
                match user.opcode() {
                    Some(Opcode::LLVMICmp) if value.is_pointer() => {
                        let null = other().is_some_and(Value::is_null);
                        uses.nullable |= null && exact;
                        uses.related |= !null && !is_equality(user);
                    }
                    Some(Opcode::LLVMICmp) => {
                        let around = if is_equality(user) { 0..=0 } else { -1..=1 };
                        let constant = other().and_then(Value::integer);
                        constants.extend(
                            constant.into_iter().flat_map(|at| around.clone().map(move |by| at.wrapping_add(by))),
                        );
                    }
                    Some(Opcode::LLVMSwitch) => constants.extend(user.cases()),
                    // Flags are tested by masking.
                    Some(Opcode::LLVMAnd) => {
                        constants.extend(other().and_then(Value::integer).filter(|mask| mask.count_ones() == 1));
                        follow(user, exact);
                    }
                    Some(Opcode::LLVMPtrToInt) => {
                        uses.related |= user.users().any(|user| user.opcode() == Some(Opcode::LLVMSub));
                    }
                    Some(Opcode::LLVMGetElementPtr) if user.operand(0) == Some(value) && is_cursor(user) => {
                        follow(user, false)
                    }
                    Some(
                        Opcode::LLVMZExt | Opcode::LLVMSExt | Opcode::LLVMTrunc | Opcode::LLVMFreeze | Opcode::LLVMPHI,
                    ) => {
                        follow(user, exact);
                    }
                    Some(Opcode::LLVMSelect) if user.operand(0) != Some(value) => follow(user, exact),
                    Some(Opcode::LLVMCall | Opcode::LLVMInvoke) => {
                        let position = user.arguments().position(|argument| argument == value);
                        let callee = user.callee().filter(|callee| callee.is_defined());
                        if let Some(parameter) = position.and_then(|position| callee?.parameter(position as u32)) {
                            follow(parameter, exact);
                        }
                    }
                    _ => {}
                }
            }
        }
        let mask = u64::MAX >> (64 - root.bits().unwrap_or(64).min(64));
        let distinct: BTreeSet<_> = constants.into_iter().map(|constant| constant as u64 & mask).collect();
        uses.constants = distinct.into_iter().take(MAX_CONSTANTS).collect();
        uses
    }

    pub fn flags(&self) -> u32 {
        pointer_flags(self.nullable, self.related)
    }
}

pub fn pointer_flags(nullable: bool, related: bool) -> u32 {
    (if nullable { Site::NULLABLE } else { 0 }) | if related { Site::RELATED } else { 0 }
}

/// Whether an offset from a pointer steps it along. Other offsets are fields.
fn is_cursor(offset: Value<'_>) -> bool {
    offset.users().any(|user| matches!(user.opcode(), Some(Opcode::LLVMICmp | Opcode::LLVMPHI)))
}

fn is_equality(comparison: Value<'_>) -> bool {
    matches!(comparison.predicate(), Some(Predicate::LLVMIntEQ | Predicate::LLVMIntNE))
}

/// A field as far as opaque pointers show one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FieldKey<'m> {
    pub offset: i64,
    pub size: u64,
    /// The access's type-based alias tag, which names the struct and the member. Unoptimized code has none.
    pub tag: Option<Value<'m>>,
}

/// The fields that the library stores to. One that it never stores to can be set only by its callers.
#[derive(Default)]
pub struct Stored<'m>(HashMap<i64, HashSet<FieldKey<'m>>>);

impl<'m> Stored<'m> {
    pub fn add(&mut self, field: FieldKey<'m>) {
        for byte in 0..field.size.min(64) as i64 {
            self.0.entry(field.offset.wrapping_add(byte)).or_default().insert(field);
        }
    }

    /// Errs towards yes. The optimizer merges neighbouring stores into a wider one with another tag.
    pub fn covers(&self, loaded: FieldKey<'m>) -> bool {
        let may_be_same = |stored: &FieldKey<'m>| {
            let same_tag = stored.tag.is_none() || loaded.tag.is_none() || stored.tag == loaded.tag;
            stored.size > loaded.size || (stored.size == loaded.size && same_tag)
        };
        self.0.get(&loaded.offset).is_some_and(|stored| stored.contains(&loaded) || stored.iter().any(may_be_same))
    }
}
