//! Says what a block of plain memory is for, once its size is known or known to be missing.

use super::group::Group;
use super::memory::Pointer;
use super::subject::*;
use super::words;
use crate::api::{Shape, Type};
use crate::contract::{Clue, Direction, Domain, Fact, Role, Size, Source, Term, Values};
use crate::effects::{ANY, Use};

/// Whether a pointer leads to a struct, or is a `void *` with a name of its own.
fn is_handle(pointer: &Type) -> bool {
    let named = pointer.typedefs.last().is_some_and(|name| !words::has(name, words::ANY_POINTER));
    record_name(pointer).is_some() || (is_void_pointer(pointer) && named)
}

impl Group<'_, '_> {
    /// Finds a `T **` in which a function that converts data leaves a new block, and the size that follows it. Both may be
    /// stored in an object meanwhile, or be arrays of one, which would otherwise make them look like the caller's memory.
    pub fn assign_allocated_outputs(&mut self) {
        let inputs = self.slots.iter().filter_map(|slot| target(slot.ty()));
        // The data may come as rows.
        let converts = inputs.map(|to| target(to).unwrap_or(to)).any(|to| to.is_const && is_byte(to));
        for (at, pair) in self.slots.windows(2).enumerate().filter(|_| converts && !self.is_record) {
            let (block, size) = (&pair[0], &pair[1]);
            let bytes = target(block.ty()).filter(|to| is_pointer(to)).and_then(target).is_some_and(is_byte);
            let allocated = [0, ANY].iter().any(|&at| self.summary.of(block.path.at(at)).has(Use::ALLOCATED));
            let kept = self.summary.stores.iter().any(|store| store.value == block.path && store.place.is_arg());
            let measures =
                target(size.ty()).is_some_and(|to| is_integer(to) && !to.is_const) && size.is_named(words::SIZES);
            if !(bytes && allocated && kept && measures) || self.roles[at].is_some() {
                continue;
            }
            self.roles[at..at + 2].fill(Some(Fact::new(Role::Out(None), Source::Code)));
            for (other, slot) in self.slots.iter().enumerate() {
                if self.summary.pairs.iter().any(|pair| pair.pointer == block.path && pair.number == slot.path) {
                    self.roles[other] = Some(Fact::new(super::numbers::exactly(1), Source::Code));
                }
            }
        }
    }

    fn is_output(&self, pointer: &Pointer, pointers: &[Pointer]) -> bool {
        let (slot, uses) = (&self.slots[pointer.at], self.uses(pointer));
        // A function that converts has one input, but all that a setter takes may be input.
        let other_input = pointers.iter().any(|other| other.at != pointer.at && other.element.is_const)
            && !words::has(self.name, "set");
        match (uses.has(Use::READ), uses.has(Use::WRITE)) {
            _ if pointer.element.is_const => false,
            (false, true) => true,
            (true, true) => {
                slot.is_named(words::OUTPUT)
                    || (other_input && !slot.is_named(words::INPUT))
                    || ((self.reads_into || self.writes_out) && is_byte(pointer.element))
            }
            (true, false) => slot.is_named(words::SURE_OUTPUT) && !self.has_body,
            (false, false) => slot.is_named(words::OUTPUT) || self.reads_into,
        }
    }

    pub fn sized(&self, pointer: &Pointer, size: Fact<Size>, pointers: &[Pointer]) -> Fact<Role> {
        let count = if let Size::Length { param, .. } = &size.value { Some(param.clone()) } else { None };
        let held = self.summary.of(pointer.path.at(ANY));
        let fills = self.is_output(pointer, pointers) && !held.has(Use::ACCESS);
        let holds_pointers = record_name(pointer.element)
            .and_then(|name| self.api.records.get(name))
            .is_some_and(|record| self.api.holds_pointers(record));
        size.map(|size| match target(pointer.element).filter(|_| is_pointer(pointer.element)) {
            _ if fills => Role::Output(size),
            Some(inner) if is_text(inner) => Role::Strings(count.clone()),
            // Drivers build no arrays of objects, but can pass an empty one.
            Some(_) if is_handle(pointer.element) && count.is_some() => Role::Fixed("0".to_owned()),
            Some(_) if is_handle(pointer.element) => array_of(pointer.element),
            Some(_) => Role::Rows(count.clone()),
            None if holds_pointers => Role::Struct,
            None => Role::Buffer(size),
        })
    }

    /// The role of a pointer that nothing measures, unless it leads to a single value.
    pub fn unsized_role(&self, pointer: &Pointer) -> Option<Fact<Role>> {
        let (slot, uses, element) = (&self.slots[pointer.at], self.uses(pointer), pointer.element);
        let fact = |role, source| Some(Fact::new(role, source));
        let only_written =
            uses.has(Use::WRITE) && !element.is_const && (!uses.has(Use::READ) || slot.is_named(words::OUTPUT));
        let fixed = !uses.has(Use::INDEXED)
            && u64::from(slot.ever.extent) + u64::from(element.is_const && is_byte(element))
                > size_of(self.api, element)
            && pointer.path == slot.path;
        if let Some(inner) = target(element).filter(|_| is_pointer(element)) {
            let listed = uses.has(Use::INDEXED)
                || element.is_const
                || slot.is_named("argv")
                || (self.has_body && !uses.has(Use::WRITE) && !slot.now.fields.is_empty());
            return match () {
                () if !listed || function_type(element).is_some() => None,
                () if only_written => fact(Role::Output(Size::Unknown), Source::Guess),
                () if is_text(inner) => {
                    fact(Role::Strings(None), if uses.has(Use::INDEXED) { Source::Code } else { Source::Name })
                }
                () if is_handle(element) => fact(array_of(element), Source::Code),
                () => fact(Role::Rows(None), Source::Guess),
            };
        }
        let character = matches!(element.shape, Shape::Int { bits: 8, .. }) || is_text(element);
        // A struct that starts with an array of characters is passed to `strlen` too.
        let scanned = (uses.has(Use::STRING) && (is_number(element) || is_byte(element)))
            || (matches!(element.shape, Shape::Int { .. })
                && (character || element.is_const)
                && slot.is_scanned(self.summary));
        if scanned && !only_written {
            let mut text = self.text(slot, Source::Code);
            if is_text(element) && element.is_const && text.value == Role::String {
                text.weigh(Clue::new(Role::String, self.declared));
            }
            return Some(text);
        }
        if fixed && !(is_text(element) && element.is_const) && record_name(element).is_none() {
            let size = Size::Product(vec![Term::Constant(slot.ever.extent.into())]);
            let sure = !uses.has(Use::ESCAPES | Use::HANDED_BACK);
            return fact(
                if only_written { Role::Output(size) } else { Role::Buffer(size) },
                if sure { Source::Code } else { Source::Guess },
            );
        }
        let writes = only_written || (!element.is_const && !uses.has(Use::READ) && slot.is_named(words::OUTPUT));
        if is_text(element) && !writes {
            // The type says that it is a string only if nothing beside it could be a length.
            let measurable = self
                .slots
                .iter()
                .any(|other| is_size(other.ty()) || is_integer(other.ty()) && other.is_named(words::LENGTH));
            let source = if measurable { Source::Name } else { self.declared };
            return Some(self.text(slot, if element.is_const { source } else { Source::Guess }));
        }
        let one = slot.ever.extent > 0 && !uses.has(Use::INDEXED | Use::ESCAPES) && element.shape != Shape::Void;
        let unseen = element.is_const && self.has_body && !one;
        let many = unseen
            || uses.has(Use::INDEXED)
            || (is_byte(element) && !one)
            || matches!(element.shape, Shape::Array { .. });
        let has_pointers = record_name(element).and_then(|name| self.api.records.get(name)).is_some();
        match () {
            () if !many || has_pointers => None,
            () if element.shape == Shape::Void && !uses.has(Use::READ) && !element.is_const => {
                fact(Role::Output(Size::Unknown), Source::Guess)
            }
            () if element.shape == Shape::Void && !writes && self.is_followed(slot) => {
                fact(Role::Object(slot.ty().spelling.clone()), Source::Code)
            }
            () if writes => fact(Role::Output(Size::Unknown), Source::Guess),
            () => fact(Role::Buffer(Size::Unknown), Source::Guess),
        }
    }

    /// Whether the code takes it for a struct, and follows a pointer that it finds there.
    fn is_followed(&self, slot: &Slot) -> bool {
        let mut members = self.summary.members(slot.path.root).filter(|_| slot.path.depth == 0);
        slot.now.record.is_some()
            && members.any(|(_, uses)| uses.has(Use::EXPOSED) && uses.has(Use::ACCESS | Use::CALLED))
    }

    fn text(&self, slot: &Slot, source: Source) -> Fact<Role> {
        let uses = &slot.ever;
        let names_file = slot.is_named(words::FILE_NAME) || (slot.is_named(words::PATH) && self.reads_files);
        if slot.now.has(Use::FORMAT) && self.variadic {
            Fact::new(Role::Format, Source::Code)
        } else if slot.now.has(Use::PATH) || (uses.has(Use::PATH) && slot.is_named(words::PATH)) || names_file {
            let writes =
                if uses.has(Use::INPUT) != uses.has(Use::OUTPUT) { uses.has(Use::OUTPUT) } else { self.writes_out };
            let source = if uses.has(Use::PATH) { Source::Code } else { Source::Name };
            Fact::new(Role::Path(if writes { Direction::Write } else { Direction::Read }), source)
        } else {
            Fact::new(Role::String, source)
        }
    }

    /// Finds the numbers that are positions in a buffer or string.
    pub fn positions(&mut self, pointer: &Pointer) {
        let length = match self.roles[pointer.at].as_ref().map(|role| &role.value) {
            Some(Role::Buffer(Size::Length { param, .. }) | Role::Output(Size::Length { param, .. })) => {
                self.slots.iter().find(|slot| slot.name() == param).map(|slot| slot.path)
            }
            Some(Role::String) => None,
            _ => return,
        };
        for at in 0..self.slots.len() {
            let slot = &self.slots[at];
            let indexes = self.pairs(pointer, at).any(|pair| !pair.limits && !pair.factor);
            let checked =
                length.is_some_and(|length| self.summary.relates(length, self.number_path(at).unwrap_or(slot.path)));
            let named = slot.is_named(words::START) && checked;
            let unread = target(slot.ty()).is_some() && !self.summary.of(slot.path.at(0)).has(Use::EXPOSED);
            if self.roles[at].is_some() || unread || !(indexes || named) {
                continue;
            }
            let name = self.slots[pointer.at].name().to_owned();
            let role = match () {
                () if checked || length.is_none() || !indexes => Role::Offset(name),
                // A count that the code compares with -1 takes that for "the rest".
                () if slot.is_named(words::LENGTH) && slot.now.compared.contains(&-1) => Role::Number(Values {
                    domain: Domain::Range { min: -1, max: 0 },
                    default: -1,
                    compared: Vec::new(),
                }),
                () => super::numbers::exactly(0),
            };
            self.roles[at] = Some(Fact::new(role, if indexes { Source::Code } else { Source::Name }));
        }
    }
}

/// The parameter that says where a block ends.
pub fn length_of(role: &Role) -> Option<&str> {
    match role {
        Role::Buffer(Size::Length { param, .. } | Size::End(param))
        | Role::Output(Size::Length { param, .. } | Size::End(param)) => Some(param),
        _ => None,
    }
}

/// An array of objects, as an object of its own kind, so that a driver passes only one that the library made.
pub fn array_of(element: &Type) -> Role {
    Role::Object(format!("array of {}", element.spelling))
}
