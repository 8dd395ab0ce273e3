//! Finds the numbers that measure pointers to plain memory.
//!
//! Every pointer is scored against every number beside it, on what the code does first and on names and positions
//! second. Parameters of a function and fields of a struct are treated alike.

use super::blocks::{array_of, length_of};
use super::group::Group;
use super::subject::*;
use super::words;
use crate::api::{Shape, Type};
use crate::contract::{Clue, Fact, Op, Relation, Role, Size, Source, Term};
use crate::effects::{Pair, Path, Use};

/// The score at which a number is taken for a pointer's length.
const ENOUGH: i32 = 5;
/// Allowed for where a count is multiplied by a number that the caller cannot see. A guess.
const MAX_CHANNELS: u64 = 8;

/// A pointer whose role is still open.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub at: usize,
    /// For a cursor, the pointer that the parameter points to.
    pub path: Path,
    pub element: &'a Type,
}

impl<'a> Group<'a, '_> {
    pub fn assign_memory(&mut self) {
        let pointers: Vec<_> = (0..self.slots.len()).filter_map(|at| self.pointer(at)).collect();
        let mut sizes: Vec<Option<Fact<Size>>> = vec![None; self.slots.len()];
        for pair in pointers.windows(2) {
            self.inside(&pair[0], &pair[1]);
        }
        for pointer in &pointers {
            if self.roles[pointer.at].is_none() {
                sizes[pointer.at] =
                    self.declared_size(pointer).or_else(|| self.area(pointer)).or_else(|| self.end(pointer, &pointers));
            }
        }
        for range in pointers.iter().filter(|range| matches!(sizes[range.at], Some(Fact { value: Size::End(_), .. }))) {
            pointers.iter().filter(|other| sizes[other.at].is_none()).for_each(|other| self.within(other, range));
        }
        let open: Vec<_> = pointers.iter().filter(|p| sizes[p.at].is_none() && self.roles[p.at].is_none()).collect();
        let mut scored = Vec::new();
        for pointer in open {
            let numbers = (0..self.slots.len()).filter(|&at| at != pointer.at && self.roles[at].is_none());
            scored.extend(numbers.filter_map(|number| Some((self.score(pointer, number)?, pointer, number))));
        }
        scored.sort_by_key(|&(score, pointer, number)| (-score, pointer.at.abs_diff(number)));
        // A length is shared only by a pointer that finds none of its own.
        for shared in [false, true] {
            for &(score, pointer, number) in &scored {
                let taken = self.roles[number].is_some();
                let terminated = is_text(pointer.element) && self.slots[pointer.at].is_scanned(self.summary);
                let proved = !terminated && self.pairs(pointer, number).any(|pair| pair.limits);
                let usable = if shared {
                    taken && (proved || self.is_parallel(pointer, number))
                } else {
                    !taken && score >= ENOUGH
                };
                if usable && sizes[pointer.at].is_none() && self.roles[pointer.at].is_none() && sizes[number].is_none()
                {
                    sizes[pointer.at] = Some(self.measure(pointer, number, shared));
                }
            }
        }
        let counted = pointers.iter().filter_map(|pointer| match &sizes[pointer.at].as_ref()?.value {
            Size::Length { param, .. } => Some((pointer, param.clone())),
            _ => None,
        });
        let counts: Vec<_> = counted.collect();
        for pointer in &pointers {
            if self.roles[pointer.at].is_none() {
                self.roles[pointer.at] = match sizes[pointer.at].take() {
                    Some(size) => Some(self.sized(pointer, size, &pointers)),
                    None => self.unsized_role(pointer),
                };
                self.positions(pointer);
            }
        }
        // An array of objects is passed empty, which it cannot be if other memory sets its count.
        for (pointer, count) in counts {
            let sets_count = |role: &Fact<Role>| length_of(&role.value) == Some(&count);
            if matches!(self.roles[pointer.at], Some(Fact { value: Role::Fixed(_), .. }))
                && self.roles.iter().flatten().any(sets_count)
            {
                self.roles[pointer.at] = Some(Fact::new(array_of(pointer.element), Source::Guess));
            }
        }
    }

    fn pointer(&self, at: usize) -> Option<Pointer<'a>> {
        let slot = &self.slots[at];
        let element = target(slot.ty()).filter(|_| self.roles[at].is_none())?;
        if matches!(slot.ty().shape, Shape::Reference { .. }) && !is_pointer(element)
            || (self.is_record && !is_pointer(slot.ty()))
        {
            return None;
        }
        let held = self.summary.of(slot.path.at(0));
        let is_cursor = held.has(Use::EXPOSED)
            && held.has(Use::ACCESS)
            && !held.has(Use::ALLOCATED)
            && !slot.ever.has(Use::INDEXED);
        match target(element).filter(|_| is_pointer(element)) {
            Some(inner) if is_cursor && is_byte(inner) => Some(Pointer { at, path: slot.path.at(0), element: inner }),
            _ => Some(Pointer { at, path: slot.path, element }),
        }
    }

    pub fn uses(&self, pointer: &Pointer) -> Use {
        let slot = &self.slots[pointer.at];
        if pointer.path == slot.path { slot.ever.flags } else { self.summary.of(pointer.path).flags }
    }

    /// The path of the number that a slot holds or points to.
    pub fn number_path(&self, at: usize) -> Option<Path> {
        let slot = &self.slots[at];
        match target(slot.ty()) {
            Some(to) => (is_integer(to) && !slot.ever.has(Use::INDEXED) && !self.is_record).then(|| slot.path.at(0)),
            None => matches!(slot.ty().shape, Shape::Int { character: false, .. } | Shape::Int { signed: false, .. })
                .then_some(slot.path),
        }
    }

    pub fn pairs(&self, pointer: &Pointer, number: usize) -> impl Iterator<Item = &Pair> {
        let (path, number) = (pointer.path, self.number_path(number));
        // Smaller steps index an array inside one struct.
        let step =
            if matches!(pointer.element.shape, Shape::Record(_)) { size_of(self.api, pointer.element) } else { 1 };
        let pairs = self.summary.pairs.iter().filter(move |pair| u64::from(pair.unit) % step == 0);
        pairs.filter(move |pair| pair.pointer == path && Some(pair.number) == number)
    }

    fn declared_size(&self, pointer: &Pointer) -> Option<Fact<Size>> {
        let ty = self.slots[pointer.at].ty();
        let Shape::Array { len: Some(1..), .. } = ty.shape else { return None };
        Some(Fact::new(Size::Product(vec![Term::Constant(size_of(self.api, ty) as i64)]), self.declared))
    }

    /// The size of a pointer that is indexed by a product, such as rows times a stride.
    fn area(&mut self, pointer: &Pointer) -> Option<Fact<Size>> {
        if !(is_number(pointer.element) || is_byte(pointer.element)) || self.slots[pointer.at].is_named(words::STRIDES)
        {
            return None;
        }
        let plain = |at: &usize| is_integer(self.slots[*at].ty()) && self.roles[*at].is_none() && !self.is_place(*at);
        let numbers: Vec<_> = (0..self.slots.len()).filter(plain).collect();
        let mut factors: Vec<_> =
            numbers.iter().copied().filter(|&at| self.pairs(pointer, at).any(|pair| pair.factor)).collect();
        let is_length = |at: &usize| self.slots[*at].is_named(words::TOTAL);
        if numbers.iter().any(|at| *at == pointer.at + 1 && is_length(at))
            && is_byte(pointer.element)
            && !factors.contains(&(pointer.at + 2))
            || numbers.iter().any(|at| *at == pointer.at + 1 && self.slots[*at].is_named(words::CAPACITY))
        {
            return None;
        }
        factors.retain(|at| !is_length(at) || *at == pointer.at + 1);
        // One pointer that walks through nested loops covers the product of their bounds.
        let inner: Vec<_> = numbers
            .iter()
            .copied()
            .filter(|at| !factors.contains(at) && self.pairs(pointer, *at).any(|pair| pair.limits))
            .collect();
        let nested = match (&factors[..], &inner[..]) {
            (&[rows], &[columns]) => {
                self.slots[rows].ty() == self.slots[columns].ty()
                    && !self.slots[columns].is_named(words::SIZE)
                    && self.pairs(pointer, rows).all(|pair| pair.limits)
            }
            _ => false,
        };
        if nested {
            factors.extend(inner);
        }
        let named = |list| {
            let likeness = |at: &usize| {
                (
                    words::likeness(self.slots[*at].name(), self.slots[pointer.at].name()),
                    -(at.abs_diff(pointer.at) as i32),
                )
            };
            numbers.iter().copied().filter(|&at| self.slots[at].is_named(list)).max_by_key(likeness)
        };
        let units = factors
            .iter()
            .flat_map(|&at| self.pairs(pointer, at))
            .filter(|pair| pair.factor || nested)
            .map(|pair| pair.unit);
        let (mut unit, mut source) = (units.max().map_or(1, u64::from), Source::Code);
        // Where a stride of zero stands for a full row, the width seems to be a factor too.
        let row = [words::WIDTH, words::STRIDE].map(|list| factors.iter().any(|&at| self.slots[at].is_named(list)));
        if factors.len() == 3 && unit > size_of(self.api, pointer.element) {
            source = Source::Guess;
        }
        if !(2..=3).contains(&factors.len()) || row == [true, true] {
            let uses = self.uses(pointer);
            let measured = numbers.iter().any(|&at| at == pointer.at + 1 && self.slots[at].is_named(words::SIZE));
            let pixels = !is_text(pointer.element) && (is_number(pointer.element) || is_byte(pointer.element));
            if measured
                || !pixels
                || uses.has(Use::STRING)
                || !(uses.has(Use::INDEXED) || (is_byte(pointer.element) && !self.has_body))
            {
                return None;
            }
            let (width, height, stride) = (named(words::WIDTH)?, named(words::HEIGHT)?, named(words::STRIDE));
            factors = vec![stride.unwrap_or(width), height];
            // Without a stride, allow for four channels.
            (unit, source) = (size_of(self.api, pointer.element) * if stride.is_some() { 1 } else { 4 }, Source::Guess);
            self.dimensions.insert(width);
            self.strides.extend(stride.map(|stride| (stride, (width, 4))));
        }
        for &width in numbers.iter().filter(|at| !factors.contains(at)) {
            let Some(row_unit) = self.pairs(pointer, width).filter(|pair| pair.limits).map(|pair| pair.unit).max()
            else {
                continue;
            };
            self.dimensions.insert(width);
            let stride = factors.iter().copied().find(|&at| self.pairs(pointer, at).any(|pair| !pair.limits));
            self.strides.extend(stride.map(|stride| (stride, (width, i64::from(row_unit)))));
        }
        self.dimensions.extend(&factors);
        let terms = factors.iter().map(|&at| Term::Param(self.slots[at].name().to_owned()));
        Some(Fact::new(Size::Product(terms.chain((unit > 1).then_some(Term::Constant(unit as i64))).collect()), source))
    }

    /// Finds a pointer that is compared with the bounds of the buffer after it, as in `(position, buffer, length)`.
    fn inside(&mut self, position: &Pointer, buffer: &Pointer) {
        let follows =
            buffer.at == position.at + 1 && buffer.at + 1 < self.slots.len() && position.element == buffer.element;
        if follows
            && position.element.is_const
            && position.path == self.slots[position.at].path
            && self.summary.relates(position.path, buffer.path)
            && self.pairs(buffer, buffer.at + 1).any(|pair| !pair.limits)
            && self.uses(position).has(Use::READ)
        {
            self.roles[position.at] =
                Some(Fact::new(Role::Inside(self.slots[buffer.at].name().to_owned()), Source::Code));
        }
    }

    /// Finds a place in a range that earlier parameters give, as in `(text, end, start)`.
    fn within(&mut self, position: &Pointer, range: &Pointer) {
        let slot = &self.slots[position.at];
        let related = self.summary.relates(position.path, range.path);
        if self.roles[position.at].is_none()
            && position.at > range.at
            && position.element == range.element
            && position.path == slot.path
            && !slot.now.has(Use::STRING)
            && (related || slot.is_named(words::CURSOR))
        {
            let source = if related { Source::Code } else { Source::Name };
            self.roles[position.at] = Some(Fact::new(Role::Inside(self.slots[range.at].name().to_owned()), source));
        }
    }

    fn end(&mut self, pointer: &Pointer, pointers: &[Pointer]) -> Option<Fact<Size>> {
        let (end, source) = pointers.iter().find_map(|other| {
            let slot = &self.slots[other.at];
            let alike =
                other.at != pointer.at && other.element.shape == pointer.element.shape && other.path == slot.path;
            let compared = self.summary.relates(pointer.path, other.path);
            let named = slot.is_named(words::END_POINTER) && other.at > pointer.at && !slot.now.has(Use::STRING);
            let unread = !slot.now.has(Use::ACCESS) && self.uses(pointer).has(Use::ACCESS);
            // A cursor that may come to equal the end makes the end look read as well.
            let bounds = other.at == pointer.at + 1
                && !slot.now.has(Use::STRING)
                && !self.uses(pointer).has(Use::STRING)
                && self
                    .summary
                    .pairs
                    .iter()
                    .any(|pair| pair.limits && pair.pointer == pointer.path && pair.number == other.path);
            let source = if compared { Source::Code } else { Source::Name };
            let is_output = pointer.element.is_const && !other.element.is_const && !named;
            (alike
                && !is_output
                && self.roles[other.at].is_none()
                && ((compared && (unread || bounds)) || (named && (compared || other.at == pointer.at + 1))))
                .then_some((other.at, source))
        })?;
        self.roles[end] = Some(Fact::new(Role::Length, source));
        Some(Fact::new(Size::End(self.slots[end].name().to_owned()), source))
    }

    /// How likely `number` is to be the length of `pointer`, if it can be at all.
    fn score(&self, pointer: &Pointer, number: usize) -> Option<i32> {
        let (slot, count, path) = (&self.slots[pointer.at], &self.slots[number], self.number_path(number)?);
        let uses = self.uses(pointer);
        let (limits, indexes) =
            (self.pairs(pointer, number).any(|pair| pair.limits), self.pairs(pointer, number).next().is_some());
        let by_address = path != count.path;
        let unread = by_address && self.has_body && !self.summary.of(path).has(Use::EXPOSED);
        let stem = |name| {
            words::split(name)
                .into_iter()
                .filter(|word| !words::is(word, words::LENGTH_FILLER))
                .collect::<Vec<_>>()
                .concat()
        };
        let (own, other) = (stem(slot.name()), stem(count.name()));
        let sized = count.is_named(words::LENGTH);
        let stemmed = sized
            && !own.is_empty()
            && !other.is_empty()
            && (other.starts_with(&own) || own.starts_with(&other) || other == format!("n{own}"));
        let scanned = uses.has(Use::STRING) || (is_text(pointer.element) && slot.is_scanned(self.summary));
        let single = !is_byte(pointer.element)
            && self.has_body
            && !uses.has(Use::INDEXED | Use::ESCAPES | Use::HANDED_BACK)
            && !indexes;
        let announced = stemmed || (sized && number == pointer.at + 1);
        let one_record = matches!(pointer.element.shape, Shape::Record(_)) && !indexes && !announced;
        let written_through = is_pointer(pointer.element) && !uses.has(Use::INDEXED) && self.has_body;
        let terminated = uses.has(Use::ALWAYS_STRING) && !uses.has(Use::WRITE) && !(limits && stemmed);
        // A few bytes at fixed places, beside a number that is used but never checked.
        let fixed = slot.now.extent > 0
            && !uses.has(Use::INDEXED | Use::ESCAPES | Use::HANDED_BACK)
            && slot.now.fields.is_empty();
        let unrelated = fixed
            && !stemmed
            && count.now.compared.is_empty()
            && count.now != *crate::effects::Uses::NONE
            && !by_address
            && !count.now.has(Use::RELATED);
        let spacing = count.is_named(words::STRIDE) || (count.ever.has(Use::SHIFT) && count.is_named(words::EXPONENT));
        let stated = self.stated_length(pointer.at, number).map(|clue| clue.source);
        if stated == Some(Source::Header) {
            return Some(i32::from(i16::MAX));
        }
        if unread
            || spacing
            || unrelated
            || one_record
            || written_through
            || terminated
            || (single && (!stemmed || uses.has(Use::WRITE)))
            || self.dimensions.contains(&number)
            || self.is_place(number)
        {
            return None;
        }
        let ty = target(count.ty()).unwrap_or(count.ty());
        let moves_together =
            self.summary.of(pointer.path).has(Use::INCREMENTED) && self.summary.of(path).has(Use::DECREMENTED);
        let used_as_size = count.ever.has(Use::COUNT | Use::LOOP_BOUND | Use::ALLOCATION_SIZE);
        let twin = (0..self.slots.len()).any(|at| {
            at != number
                && self.summary.relates(self.slots[at].path, count.path)
                && self.pairs(pointer, at).any(|pair| pair.limits)
        });
        let clues = [
            (limits, 6),
            (stated.is_some(), 6),
            (indexes && !limits, 2),
            (twin && !indexes, 4),
            (moves_together, 3),
            (stemmed, 5),
            (sized, 2),
            (
                sized
                    && !other.is_empty()
                    && !stemmed
                    && self.slots.iter().any(|slot| {
                        stem(slot.name()) == other && target(slot.ty()).is_some() && slot.path != count.path
                    }),
                -4,
            ),
            (is_size(ty), 2),
            (
                !is_text(pointer.element)
                    && !scanned
                    && !indexes
                    && !slot.now.has(Use::ACCESS)
                    && !count.now.fields.is_empty(),
                2,
            ),
            (number == pointer.at + 1, 3),
            (number + 1 == pointer.at, 1),
            (number.abs_diff(pointer.at) > 2 && self.is_record && !stemmed, -4),
            (used_as_size && !scanned && !limits, 2),
            (count.is_named(words::NOT_LENGTH) && !sized, if limits { -2 } else { -5 }),
            (scanned && !limits && !announced, -4),
            (matches!(ty.shape, Shape::Int { bits: 8, .. }) && !limits, -3),
        ];
        Some(clues.iter().filter(|clue| clue.0).map(|clue| clue.1).sum())
    }

    /// Whether a pointer is one of a run of arrays that the same count follows.
    fn is_parallel(&self, pointer: &Pointer, number: usize) -> bool {
        let between = pointer.at.min(number) + 1..pointer.at.max(number);
        let arrays = between.into_iter().all(|at| target(self.slots[at].ty()).is_some());
        arrays && is_number(pointer.element) && !is_byte(pointer.element) && self.uses(pointer).has(Use::INDEXED)
    }

    fn measure(&mut self, pointer: &Pointer, number: usize, shared: bool) -> Fact<Size> {
        let element = size_of(self.api, pointer.element);
        let limits = || self.pairs(pointer, number).filter(|pair| pair.limits).map(|pair| u64::from(pair.unit));
        let unit = match (limits().min(), limits().max()) {
            (Some(least), Some(most)) if element == 1 => {
                if shared {
                    most
                } else {
                    least
                }
            }
            (Some(1), Some(1)) if self.slots[number].is_named(words::IN_BYTES) => 1,
            (None, _) if self.is_system(pointer.element) && self.slots[number].is_named(words::SIZE) => 1,
            (Some(least), _) => least.max(element),
            _ => element,
        };
        // Samples are also multiplied by something that the object knows, such as its number of channels.
        let interleaved =
            element > 1 && is_number(pointer.element) && self.pairs(pointer, number).any(|pair| pair.factor);
        // In `(from, to, count)` with no code to see, the count may be of anything.
        let is_untyped = |at: usize| {
            is_void_pointer(self.slots[at].ty()) && !self.slots[at].ever.has(Use::ACCESS) && self.roles[at].is_none()
        };
        let interleaved =
            interleaved || (pointer.at > 0 && self.has_body && is_untyped(pointer.at) && is_untyped(pointer.at - 1));
        let unit = if interleaved { unit.max(4) * MAX_CHANNELS } else { unit };
        let count = &self.slots[number];
        let proved = self.pairs(pointer, number).next().is_some();
        let typed = is_size(target(count.ty()).unwrap_or(count.ty()));
        let source = match () {
            () if interleaved => Source::Guess,
            () if proved => Source::Code,
            () if typed || count.is_named(words::LENGTH) => Source::Name,
            () => Source::Guess,
        };
        let (name, uses) = (count.name().to_owned(), self.uses(pointer));
        // Where a length of zero means "look for a terminator", a true length of zero cannot be passed.
        if self.slots[pointer.at].now.has(Use::STRING)
            && count.now.has(Use::TESTED | Use::SIGN_TESTED)
            && !count.now.compared.contains(&-1)
            && !self.is_record
        {
            self.requires.push(Relation { left: Term::Param(name.clone()), op: Op::Gt, right: Term::Constant(0) });
        }
        let mut size = Fact::new(Size::Length { param: name.clone(), unit }, source);
        // A size type just after a pointer is how C declares an array.
        if typed && number == pointer.at + 1 && !interleaved && (proved || unit == element) {
            size.weigh(Clue::new(size.value.clone(), self.declared));
        }
        // Documentation is loose about units, so only an attribute overrules the code's.
        if let Some(Clue { claim, source, evidence }) = self.stated_length(pointer.at, number)
            && (source == Source::Header || !interleaved && claim.unwrap_or(element) == unit)
        {
            size.weigh(Clue { claim: Size::Length { param: name, unit: claim.unwrap_or(unit) }, source, evidence });
        }
        self.roles[number].get_or_insert(Fact::new(Role::Length, size.source));
        if shared && is_text(pointer.element) && uses.has(Use::WRITE) {
            // Text that is made from other data usually has a terminator, and may grow.
            return Fact::new(Size::Unknown, Source::Guess);
        }
        size
    }

    fn is_system(&self, ty: &Type) -> bool {
        record_name(ty).and_then(|name| self.api.records.get(name)).is_some_and(|record| record.system)
    }
}
