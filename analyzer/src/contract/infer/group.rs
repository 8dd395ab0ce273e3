//! Gives a role to each of a function's parameters, or of a struct's fields.

use super::subject::*;
use super::{Inference, words};
use crate::api::{Api, Attribute, Shape, Standard};
use crate::contract::{Direction, Fact, Relation, Role, Source};
use crate::effects::{Summary, Use};
use std::collections::{BTreeMap, BTreeSet};

/// Values that are given to the library together.
pub struct Group<'a, 'b> {
    pub inference: &'b Inference<'a>,
    pub api: &'a Api,
    pub slots: &'b [Slot<'a>],
    pub summary: &'b Summary,
    /// The name of the function or record.
    pub name: &'b str,
    /// As written.
    pub doc: &'b str,
    pub prose: &'b words::Prose,
    pub attributes: &'b [Attribute],
    /// The source of facts that follow from types.
    pub declared: Source,
    pub is_record: bool,
    pub has_body: bool,
    pub variadic: bool,
    /// The name suggests that the function fills the caller's buffer.
    pub reads_into: bool,
    pub reads_files: bool,
    pub writes_out: bool,
    pub roles: Vec<Option<Fact<Role>>>,
    pub requires: Vec<Relation>,
    /// Numbers that are factors of a buffer's size, or the width of its rows.
    pub dimensions: BTreeSet<usize>,
    /// For each stride, the width that it must hold, and the bytes for each unit of that.
    pub strides: BTreeMap<usize, (usize, i64)>,
}

impl<'a, 'b> Group<'a, 'b> {
    pub fn new(
        inference: &'b Inference<'a>,
        name: &'b str,
        slots: &'b [Slot<'a>],
        summary: &'b Summary,
        prose: &'b words::Prose,
    ) -> Self {
        Self {
            inference,
            api: inference.api,
            slots,
            summary,
            name,
            doc: "",
            prose,
            attributes: &[],
            declared: inference.declared,
            is_record: false,
            has_body: true,
            variadic: false,
            reads_into: words::has(name, words::FILLS),
            reads_files: words::has(name, words::OPENS_FILE),
            writes_out: words::has(name, words::WRITES_OUT),
            roles: vec![None; slots.len()],
            requires: Vec::new(),
            dimensions: BTreeSet::new(),
            strides: BTreeMap::new(),
        }
    }

    /// Gives roles to everything that is still without one, except pointers to a single value.
    pub fn assign(&mut self) {
        for at in 0..self.slots.len() {
            if self.roles[at].is_none() {
                self.roles[at] = self.by_type(at);
            }
        }
        self.assign_allocated_outputs();
        self.assign_memory();
        for at in 0..self.slots.len() {
            if self.roles[at].is_none() && is_number(self.slots[at].ty()) {
                self.roles[at] = Some(self.number(at));
            }
        }
        self.limit_struct_arrays();
        self.assign_streams();
    }

    fn direction(&self, slot: &Slot) -> Direction {
        let decided = [&slot.now, &slot.ever].into_iter().find(|uses| uses.has(Use::INPUT) != uses.has(Use::OUTPUT));
        let writes = decided.map_or(self.writes_out || slot.is_named(words::OUTPUT), |uses| uses.has(Use::OUTPUT));
        if writes { Direction::Write } else { Direction::Read }
    }

    fn by_type(&self, at: usize) -> Option<Fact<Role>> {
        let slot = &self.slots[at];
        let declared = |role| Some(Fact::new(role, self.declared));
        if function_type(slot.ty()).is_some() {
            return Some(self.callback(at));
        }
        match &target(slot.ty()).filter(|_| !matches!(slot.ty().shape, Shape::Standard(_))).unwrap_or(slot.ty()).shape {
            Shape::Standard(Standard::File) => declared(Role::Stream(self.direction(slot))),
            Shape::Standard(Standard::JmpBuf) => declared(Role::JumpBuffer),
            Shape::Standard(_) => declared(Role::Standard),
            Shape::Int { bits: 32, signed: true, .. } if target(slot.ty()).is_none() => {
                let used =
                    slot.ever.has(Use::DESCRIPTOR) && (slot.now.has(Use::DESCRIPTOR) || !slot.ever.has(Use::SIZE));
                let source = if used { Source::Code } else { Source::Name };
                (used || slot.is_named(words::DESCRIPTOR))
                    .then(|| Fact::new(Role::Descriptor(self.direction(slot)), source))
            }
            Shape::Void if slot.now.has(Use::JUMP_BUFFER) => Some(Fact::new(Role::JumpBuffer, Source::Code)),
            Shape::Void if self.is_user_data(at) => {
                let seen = self.has_body && !slot.ever.has(Use::ACCESS) && slot.ever.has(Use::HANDED_BACK);
                Some(Fact::new(Role::UserData, if seen { Source::Code } else { Source::Name }))
            }
            _ => None,
        }
    }

    fn is_user_data(&self, at: usize) -> bool {
        let slot = &self.slots[at];
        let beside = |other: Option<usize>| other.and_then(|other| self.slots.get(other));
        let measured = beside(Some(at + 1))
            .is_some_and(|next| is_size(next.ty()) || (is_integer(next.ty()) && next.is_named(words::LENGTH)));
        let callbacks = self.slots.iter().filter_map(|slot| function_type(slot.ty()));
        let handed_to = callbacks.flat_map(|(_, params)| params).any(|param| is_void_pointer(&param.ty));
        let named = slot.is_named(words::USER_DATA);
        let paired = self.summary.pairs.iter().any(|pair| pair.pointer == slot.path);
        // A stored pointer shares its member with those that the library's own callbacks use.
        let untouched = !slot.ever.has(Use::ACCESS)
            || (handed_to && !slot.now.has(Use::ACCESS))
            || (named && (handed_to || !slot.now.has(Use::ACCESS)));
        let accompanies = self.slots.iter().any(|slot| function_type(slot.ty()).is_some())
            && !slot.now.has(Use::ACCESS)
            && !self.is_record;
        !paired
            && ((accompanies && !measured)
                || (untouched
                    && (named
                        || (!measured
                            && (handed_to || slot.ever.has(Use::HANDED_BACK) && !slot.is_named(words::BUFFER))))))
    }

    /// Drivers build one struct where the library takes an array of structs that hold pointers.
    fn limit_struct_arrays(&mut self) {
        use crate::contract::Size;
        for at in 0..self.slots.len() {
            // An array that runs up to an end pointer is left empty.
            let ends =
                self.roles.get(at + 1).is_some_and(|role| role.as_ref().is_some_and(|role| role.value == Role::Length))
                    && self.slots[at + 1].ty().shape == self.slots[at].ty().shape;
            if let Some(role) = self.roles[at].as_mut().filter(|role| role.value == Role::Struct && ends) {
                role.value = Role::Fixed("0".to_owned());
            }
            let name = self.slots[at].name();
            let is_null = |other: Option<usize>| {
                other
                    .and_then(|other| self.roles.get(other)?.as_ref())
                    .is_some_and(|role| role.value == Role::Fixed("0".to_owned()))
            };
            let count = i64::from(!is_null(at.checked_sub(1)) && !is_null(Some(at + 1)));
            let measures = self.roles.iter().flatten().any(|role| match &role.value {
                Role::Buffer(size) | Role::Output(size) => {
                    matches!(size, Size::Length { param, .. } | Size::End(param) if param == name)
                }
                Role::Strings(count) | Role::Rows(count) => count.as_deref() == Some(name),
                _ => false,
            });
            if let Some(role) = self.roles[at].as_mut().filter(|role| role.value == Role::Length && !measures) {
                role.value = if is_pointer(self.slots[at].ty()) && !target(self.slots[at].ty()).is_some_and(is_integer)
                {
                    Role::Fixed("0".to_owned())
                } else {
                    super::numbers::exactly(count)
                };
            }
        }
    }
}
