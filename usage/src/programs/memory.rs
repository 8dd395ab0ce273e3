//! Arguments that a driver builds from bytes: buffers, strings and files.

use super::manner::{Member, Reader};
use super::miss::Miss;
use crate::seen::{Seen, is_plain, is_scalar, number, size_of};
use fuzzwright_model::api::{Shape, Type};
use fuzzwright_model::contract::{Direction, Role, Size};
use fuzzwright_model::usage::{Event, FileUse, Place, Through, UNSET, Value};
use std::borrow::Cow;

/// The most that one argument may bring to an input, which holds 1 MiB in all.
const MAX_CONTENT: u64 = 768 << 10;
const MAX_ROOM: u64 = 4 << 20;
/// An ample block holds 1 MiB, and content fills at most half.
const AMPLE: u64 = 1 << 20;
/// How much is taken of memory whose size is not known, from the start of a block and from its middle. A pointer into the
/// middle is usually one of many, to the rows of an image.
const UNMEASURED: (usize, usize) = (256 << 10, 2 << 10);
/// The most strings that a driver puts in an array.
const MAX_STRINGS: usize = 8;

impl<'a> Reader<'a, '_> {
    pub(super) fn memory(&mut self, name: String, member: &Member, place: Place, all: &[Member]) -> Result<Role, Miss> {
        let (api, known) = (self.context.api, member.known.map(|fact| &fact.value));
        let mut element = member.param.ty.pointee().ok_or(Miss::Argument)?;
        let mut place = place;
        if let Shape::Pointer(inner) = &element.shape {
            match (known, self.seen.load(place, element)) {
                (Some(role @ Role::Strings(_)), _) => return self.strings(name, element, place).map(|()| role.clone()),
                (Some(role @ Role::Rows(_)), first) => {
                    let row = first.place().filter(|row| !self.seen.callee_wrote(*row, u64::MAX));
                    self.unmeasured(name, row.map_or(&[], |row| self.seen.bytes(row)), UNMEASURED.1, true);
                    return Ok(role.clone());
                }
                (Some(Role::Buffer(Size::Length { unit: 8, .. })), _) => return Err(Miss::ArrayOfStructs),
                (Some(Role::Buffer(_) | Role::Output(_) | Role::String), Value::Pointer(cursor)) => {
                    (element, place) = (inner, cursor)
                }
                (Some(role @ Role::Output(_)), _) => return Ok(role.clone()),
                _ => return Err(Miss::ArrayOfStructs),
            }
        }
        if !is_plain(element, api) {
            return Err(Miss::Argument);
        }
        let width = size_of(element, api);
        let text = self.seen.string(place, width.min(4) as usize).filter(|_| is_scalar(element));
        let opened = text.and_then(|text| {
            let mut files = self.seen.call.files.iter();
            files.find(|used| used.through == Through::Opened && used.file.path.as_bytes() == text)
        });
        self.effects.lends.push((name.clone(), place.block));
        match (known, text) {
            _ if opened.is_some() => self.file(name, opened).map(Role::Path),
            // It is opened by a later call, or not at all.
            (Some(Role::Path(direction)), _) => match self.context.opened(self.seen, text.unwrap_or_default()) {
                None if self.step.ok => Ok(Role::Path(*direction)),
                None => Err(Miss::File),
                later => self.file(name, later).map(Role::Path),
            },
            (Some(Role::String | Role::Format), Some(text)) => {
                self.content(name, text.into(), known == Some(&Role::String))?;
                Ok(Role::String)
            }
            (Some(role @ Role::Inside(block)), _) => {
                let start = all.iter().find(|other| other.param.name == *block).and_then(|other| other.value.place());
                let start = start.filter(|start| start.block == place.block).ok_or(Miss::Argument)?;
                self.step.numbers.push((name, place.offset.checked_sub(start.offset).ok_or(Miss::Argument)? as i64));
                Ok(role.clone())
            }
            (Some(Role::Buffer(_) | Role::Output(_)), _) => self.block(name, member, place, all, width == 1),
            // A role of the contract's that says how to build it, such as a mode.
            (Some(role), Some(text))
                if width == 1 && !matches!(role, Role::Out(_) | Role::Object(_) | Role::Fixed(_)) =>
            {
                self.content(name, text.into(), false)?;
                Ok(Role::String)
            }
            _ => self.block(name, member, place, all, false),
        }
    }

    /// How many bytes the member's length says there are.
    pub(super) fn counted(&self, member: &Member, all: &[Member]) -> Option<u64> {
        let (Role::Buffer(size) | Role::Output(size)) = &member.known?.value else { return None };
        let sibling = |name: &String| all.iter().find(|other| other.param.name == *name);
        match size {
            Size::Length { param, unit } => {
                let Member { param, value, .. } = sibling(param)?;
                let count = match (value, param.ty.pointee()) {
                    (Value::Pointer(place), Some(to)) => number(&self.seen.load(*place, to), to),
                    _ => number(value, &param.ty),
                };
                u64::try_from(count?).ok()?.checked_mul((*unit).max(1))
            }
            Size::End(end) => {
                let (start, end) = (member.value.place()?, sibling(end)?.value.place()?);
                end.offset.checked_sub(start.offset).filter(|_| start.block == end.block)
            }
            _ => None,
        }
    }

    fn block(
        &mut self,
        name: String,
        member: &Member,
        place: Place,
        all: &[Member],
        is_data: bool,
    ) -> Result<Role, Miss> {
        let (seen, extent) = (self.seen, self.seen.extent(place));
        let counted = self.counted(member, all).filter(|bytes| extent.is_none_or(|extent| *bytes <= extent));
        let span = counted.or(extent).unwrap_or(u64::MAX);
        let bytes = &seen.bytes(place)[..seen.bytes(place).len().min(span as usize)];
        let (brought, written) = (seen.caller_wrote(place, span), seen.callee_wrote(place, span));
        let is_blank = bytes.iter().all(|&byte| byte == UNSET);
        let (is_output, size) = match member.known.map(|fact| (&fact.value, fact.is_firm())) {
            Some((Role::Output(size), firm)) => {
                (!brought || written || bytes.iter().all(|&byte| byte == 0), Some((size, firm)))
            }
            Some((Role::Buffer(size), firm)) => (written && (!brought || is_blank), Some((size, firm))),
            _ => (written && (!brought || is_blank), None),
        };
        let size = match (size, counted) {
            (Some((size, _)), Some(_)) => size.clone(),
            (Some((size @ Size::Product(_), true)), _) if self.step.ok => size.clone(),
            _ if written && span > AMPLE && span <= MAX_ROOM => {
                Size::Product(vec![fuzzwright_model::contract::Term::Constant(span as i64)])
            }
            _ => Size::Unknown,
        };
        if is_output {
            self.step.rooms.extend(counted.map(|bytes| (name, bytes)));
            return if counted > Some(MAX_ROOM) { Err(Miss::TooLarge) } else { Ok(Role::Output(size)) };
        }
        match counted {
            Some(length) if length > MAX_CONTENT => return Err(Miss::TooLarge),
            Some(length) if bytes.len() as u64 == length => self.content(name, bytes.into(), is_data)?,
            Some(length) => {
                let padded = bytes.iter().copied().chain(std::iter::repeat(0)).take(length as usize);
                self.content(name, padded.collect(), is_data)?;
            }
            None => {
                // With no length that follows the data, a length that was too long on purpose would stay so.
                self.frozen |= self.counted(member, all).is_some();
                self.unmeasured(name, bytes, if place.offset == 0 { UNMEASURED.0 } else { UNMEASURED.1 }, is_data);
            }
        }
        Ok(Role::Buffer(size))
    }

    fn content(&mut self, name: String, bytes: Cow<'a, [u8]>, is_data: bool) -> Result<(), Miss> {
        if bytes.len() as u64 > MAX_CONTENT {
            return Err(Miss::TooLarge);
        }
        self.step.data.extend(is_data.then(|| name.clone()));
        self.step.blocks.push((name, bytes));
        Ok(())
    }

    /// What the caller has put in room that the library lent it.
    pub(super) fn committed(&mut self, name: String, length: usize) -> Result<(), Miss> {
        let Seen { usage, run, call, index, .. } = self.seen;
        let lent =
            run.events[..index].iter().rev().filter_map(Event::call).take(4).filter_map(|call| call.result()?.place());
        let mut rooms = lent.filter_map(|room| call.before(room.block)?.bytes_from(usage, room.offset)?.get(..length));
        let bytes = rooms.next().or((length == 0).then_some(&[][..])).ok_or(Miss::Argument)?;
        self.content(name, bytes.into(), true)
    }

    fn unmeasured(&mut self, name: String, bytes: &'a [u8], most: usize, is_data: bool) {
        let bytes = &bytes[..bytes.len().min(most)];
        let used = bytes.iter().rposition(|&byte| byte != UNSET).map_or(0, |last| last + 1);
        self.step.data.extend(is_data.then(|| name.clone()));
        self.step.blocks.push((name, bytes[..used].into()));
    }

    fn strings(&mut self, name: String, element: &Type, place: Place) -> Result<(), Miss> {
        let pointers = (0..).map(|index| self.seen.load(crate::seen::shifted(place, index * 8), element).place());
        let lines: Vec<_> = pointers.map_while(|line| self.seen.string(line?, 1)).take(MAX_STRINGS + 1).collect();
        if lines.len() > MAX_STRINGS || lines.iter().any(|line| line.contains(&b'\n')) {
            return Err(Miss::ArrayOfStructs);
        }
        self.content(name, lines.join(&b'\n').into(), false)
    }

    /// A file that was not recorded is one of the standard streams, or the like.
    pub(super) fn file(&mut self, name: String, used: Option<&FileUse>) -> Result<Direction, Miss> {
        let Some(FileUse { file, position, .. }) = used else { return Ok(Direction::Write) };
        match file.bytes.map(|id| self.seen.usage.bytes(id)) {
            Some(bytes) if file.readable && !(bytes.is_empty() && file.writable) => {
                self.content(name, bytes.get(*position as usize..).unwrap_or_default().into(), true)?;
                Ok(Direction::Read)
            }
            _ if file.writable => Ok(Direction::Write),
            _ => Err(Miss::File),
        }
    }
}
