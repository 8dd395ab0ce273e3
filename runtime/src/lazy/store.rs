//! Fills memory on first read (IntelliGen, Algorithm 3).
//!
//! The driver cannot know which fields a function uses, so every pointer it makes leads to a blank object, and a load
//! from bytes that nothing has assigned takes them from the input. Writes by code without hooks are seen only by their
//! effect: a byte that is not zero counts as assigned.

use fuzzwright_wire::lazy::{
    ARENA, Access, HEADROOM, OBJECT_SIZE, OBJECTS, STRIDE, Site, Stream, Taken, in_arena, truncate,
};
use std::ops::Range;

/// Ends pointer chains that the code walks without testing for NULL where we can see it. A guess.
const MAX_DEPTH: u8 = 12;
/// How many values may be made up after the input has ended. A loop over a made-up count stops here.
const MAX_PADDING: u32 = 1024;
/// How many accesses one input may make. A loop that made-up state never lets end stops here.
const MAX_ACCESSES: u32 = 1 << 17;
/// How much code without hooks is taken to write through one pointer. That much is cleared afterwards.
const ESCAPE_SIZE: usize = 1024;

/// The input cannot go on, through no fault of the library.
#[derive(Debug, PartialEq, Eq)]
pub struct Abandon;

#[derive(Clone, Copy, Default)]
struct LazyObject {
    depth: u8,
    escaped: bool,
    /// Everything from this offset on is blank.
    used: u32,
}

/// The arena and what one input has built in it.
pub struct Arena<'a> {
    /// The bytes at [`ARENA`].
    memory: &'a mut [u8],
    /// One for each byte of `memory`.
    assigned: &'a mut [u8],
    objects: [LazyObject; OBJECTS],
    live: usize,
    /// The last pointer made for code that compares pointers.
    related: Option<u64>,
    stream: Stream<'a>,
    padding: u32,
    accesses: u32,
    record: fn(Taken),
}

impl<'a> Arena<'a> {
    pub const SIZE: usize = OBJECTS * STRIDE;

    /// Both slices hold [`Self::SIZE`] zeros. `record` hears of each value that is built.
    pub fn new(memory: &'a mut [u8], assigned: &'a mut [u8], record: fn(Taken)) -> Self {
        let (objects, stream) = ([LazyObject::default(); OBJECTS], Stream::new(&[]));
        Self { memory, assigned, objects, live: 0, related: None, stream, padding: 0, accesses: 0, record }
    }

    /// Forgets every object, and builds from `input` from now on.
    pub fn reset(&mut self, input: &'a [u8]) {
        for (index, object) in self.objects[..self.live].iter().enumerate() {
            let used = index * STRIDE..index * STRIDE + object.used as usize;
            self.memory[used.clone()].fill(0);
            self.assigned[used].fill(0);
        }
        (self.live, self.related, self.stream, self.padding, self.accesses) = (0, None, Stream::new(input), 0, 0);
    }

    /// Makes `size` bytes at a low address ready for an access. One outside every live object is given up on.
    pub fn touch(&mut self, address: u64, size: usize, site: Site, constants: &[u64]) -> Result<(), Abandon> {
        let harmless = match site.access() {
            Access::Escape | Access::Opaque => !in_arena(address),
            Access::Text => address == 0 && site.has(Site::NULLABLE),
            _ => false,
        };
        if size == 0 || harmless {
            return Ok(());
        }
        let start = address.wrapping_sub(ARENA) as usize;
        let (index, offset) = (start / STRIDE, start % STRIDE);
        let room = OBJECT_SIZE.saturating_sub(offset);
        self.accesses += 1;
        if index >= self.live || room == 0 || self.accesses > MAX_ACCESSES {
            return Err(Abandon);
        }

        let size = match site.access() {
            Access::Text => self.text(start..start + size.min(room), site)?,
            Access::WroteText => {
                self.memory[start..start + room].iter().position(|&byte| byte == 0).map_or(room, |end| end + 1)
            }
            Access::Escape => {
                self.objects[index].escaped = true;
                ESCAPE_SIZE.min(room)
            }
            Access::Opaque if self.objects[index].escaped => 0,
            Access::Opaque => return Err(Abandon),
            _ if size > room => return Err(Abandon),
            _ => size,
        };
        let object = &mut self.objects[index];
        object.used = object.used.max((offset + size) as u32);

        let (range, depth) = (start..start + size, object.depth + 1);
        match site.access() {
            Access::Text | Access::Escape | Access::Opaque => {}
            Access::Write | Access::WroteText => self.assigned[range].fill(1),
            _ if self.assigned[range.clone()].iter().all(|&assigned| assigned != 0) => {}
            Access::Bytes => self.bytes(range, site)?,
            Access::Number | Access::Pointer | Access::Words => {
                for start in range.clone().step_by(8) {
                    self.field(start..range.end.min(start + 8), depth, site, constants)?;
                }
            }
        }
        Ok(())
    }

    /// A byte for the driver's own use.
    pub fn byte(&mut self) -> u8 {
        self.stream.byte()
    }

    /// A number that is not in memory: an argument or a result.
    pub fn number(&mut self, size: usize, site: Site, constants: &[u64]) -> Result<u64, Abandon> {
        self.take_number(0, size.min(8), site, constants)
    }

    /// A pointer that is not in memory.
    pub fn pointer(&mut self, site: Site) -> Result<u64, Abandon> {
        self.take_pointer(0, 0, site)
    }

    fn is_blank(&self, index: usize) -> bool {
        self.assigned[index] == 0 && self.memory[index] == 0
    }

    fn spend(&mut self) -> Result<usize, Abandon> {
        self.padding += u32::from(self.stream.is_spent());
        if self.padding > MAX_PADDING { Err(Abandon) } else { Ok(self.stream.position) }
    }

    fn bytes(&mut self, range: Range<usize>, site: Site) -> Result<(), Abandon> {
        let site = site.with_access(Access::Bytes);
        let mut next = range.start;
        while let Some(start) = (next..range.end).find(|&index| self.is_blank(index)) {
            let position = self.spend()?;
            next = (start..range.end).find(|&index| !self.is_blank(index)).unwrap_or(range.end);
            self.memory[start..next].fill_with(|| self.stream.byte());
            (self.record)(Taken { site, position, value: 0, address: ARENA + start as u64, size: next - start });
        }
        self.assigned[range].fill(1);
        Ok(())
    }

    /// Completes a string, and gives its size with the terminator.
    fn text(&mut self, range: Range<usize>, site: Site) -> Result<usize, Abandon> {
        let position = self.spend()?;
        let mut first = None;
        let mut end = range.end;
        for index in range.clone() {
            if self.is_blank(index) {
                first.get_or_insert(index);
                self.memory[index] = self.stream.byte();
                self.assigned[index] = 1;
            }
            if self.memory[index] == 0 {
                end = index + 1;
                break;
            }
        }
        match first {
            Some(first) => {
                let size = self.stream.position - position;
                (self.record)(Taken { site, position, value: 0, address: ARENA + first as u64, size });
            }
            // Reading a finished string again makes nothing up.
            None => self.padding -= u32::from(self.stream.is_spent()),
        }
        Ok(end - range.start)
    }

    /// Fills up to eight bytes with one value.
    fn field(&mut self, range: Range<usize>, depth: u8, site: Site, constants: &[u64]) -> Result<(), Abandon> {
        let blank = range.clone().filter(|&index| self.is_blank(index)).count();
        if blank < range.len() {
            // Zeros beside bytes that code without hooks wrote are most likely the rest of the same value.
            let written = range.clone().any(|index| self.assigned[index] == 0 && self.memory[index] != 0);
            if written {
                self.assigned[range.clone()].fill(1);
            }
            return self.bytes(range, site);
        }
        let is_pointer = match site.access() {
            Access::Words => range.len() == 8 && self.stream.byte() >= 0x80,
            access => access == Access::Pointer,
        };
        let address = ARENA + range.start as u64;
        let value = if is_pointer {
            self.take_pointer(address, depth, site)?
        } else {
            self.take_number(address, range.len(), site, constants)?
        };
        self.memory[range.clone()].copy_from_slice(&value.to_le_bytes()[..range.len()]);
        self.assigned[range].fill(1);
        Ok(())
    }

    fn take_number(&mut self, address: u64, size: usize, site: Site, constants: &[u64]) -> Result<u64, Abandon> {
        let position = self.spend()?;
        let value = self.stream.number(size, constants);
        let compared = constants.iter().any(|&constant| truncate(constant, size) == value);
        let site = Site(site.with_access(Access::Number).0 | if compared { Site::CONSTANT } else { 0 });
        (self.record)(Taken { site, position, value, address, size });
        Ok(value)
    }

    fn take_pointer(&mut self, address: u64, depth: u8, site: Site) -> Result<u64, Abandon> {
        let position = self.spend()?;
        let related = self.related.filter(|_| site.has(Site::RELATED));
        let selector = if site.has(Site::NULLABLE) || related.is_some() { self.stream.byte() } else { 0xff };
        let value = match (selector, related) {
            (0, _) if site.has(Site::NULLABLE) => 0,
            // Either of a cursor and its limit may be read first, so odd selectors go forwards and even ones back.
            (0..0x80, Some(near)) if selector % 2 == 1 => near + u64::from(selector / 2),
            (0..0x80, Some(near)) => near - u64::from(selector / 2),
            _ => {
                let value = self.new_object(depth);
                if site.has(Site::RELATED) && in_arena(value) {
                    self.related = Some(value);
                }
                value
            }
        };
        (self.record)(Taken { site: site.with_access(Access::Pointer), position, value, address, size: 8 });
        Ok(value)
    }

    fn new_object(&mut self, depth: u8) -> u64 {
        if depth > MAX_DEPTH || self.live == OBJECTS {
            return 0;
        }
        self.objects[self.live] = LazyObject { depth, ..LazyObject::default() };
        self.live += 1;
        ARENA + ((self.live - 1) * STRIDE + HEADROOM) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `test` on a store that reads `input`, with a pointer to one object.
    fn check(input: &'static [u8], test: impl FnOnce(&mut Arena<'_>, u64)) {
        let (mut memory, mut assigned) = (vec![0; Arena::SIZE], vec![0; Arena::SIZE]);
        let mut store = Arena::new(&mut memory, &mut assigned, |_| {});
        store.reset(input);
        let object = store.pointer(Site::new(Access::Pointer, 0)).unwrap();
        test(&mut store, object);
    }

    fn load(store: &mut Arena<'_>, address: u64, size: usize, access: Access, flags: u32) -> Result<u64, Abandon> {
        store.touch(address, size, Site::new(access, flags), &[0xc0ffee])?;
        let bytes = &store.memory[(address - ARENA) as usize..][..size];
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[test]
    fn a_value_is_taken_once_and_a_store_prevents_it() {
        check(&[0x80, 7], |store, object| {
            assert_eq!(load(store, object, 4, Access::Number, 0), Ok(0xc0ffee));
            assert_eq!(load(store, object, 4, Access::Number, 0), Ok(0xc0ffee));
            assert_eq!(load(store, object + 4, 4, Access::Write, 0), Ok(0));
            assert_eq!(load(store, object + 4, 4, Access::Number, 0), Ok(0));
            assert_eq!(load(store, object + 8, 1, Access::Bytes, 0), Ok(7));
        });
    }

    #[test]
    fn pointer_chains_end() {
        for (flags, expected) in [(0, usize::from(MAX_DEPTH)), (Site::NULLABLE, 2)] {
            check(&[1, 1], |store, object| {
                let next = |&node: &u64| load(store, node, 8, Access::Pointer, flags).ok().filter(|&next| next != 0);
                assert_eq!(std::iter::successors(Some(object), next).count() - 1, expected);
            });
        }
    }

    #[test]
    fn compared_pointers_share_an_object() {
        check(&[19], |store, object| {
            let cursor = load(store, object, 8, Access::Pointer, Site::RELATED).unwrap();
            assert_eq!(load(store, object + 8, 8, Access::Pointer, Site::RELATED), Ok(cursor + 9));
        });
    }

    #[test]
    fn a_string_is_completed_after_the_bytes_already_read() {
        check(b"abc\0d", |store, object| {
            load(store, object, 1, Access::Bytes, 0).unwrap();
            store.touch(object, usize::MAX, Site::new(Access::Text, 0), &[]).unwrap();
            assert_eq!(load(store, object, 5, Access::Bytes, 0), Ok(u64::from_le_bytes(*b"abc\0d\0\0\0")));
        });
    }

    #[test]
    fn null_running_off_an_object_or_far_past_the_input_abandons_it() {
        check(&[], |store, object| {
            assert_eq!(load(store, object + OBJECT_SIZE as u64, 1, Access::Bytes, 0), Err(Abandon));
            assert_eq!(load(store, 8, 1, Access::Bytes, 0), Err(Abandon));
            assert_eq!(load(store, object + STRIDE as u64, 1, Access::Bytes, 0), Err(Abandon));
            assert!((0..2000).any(|offset| load(store, object + offset, 1, Access::Bytes, 0).is_err()));
        });
    }

    #[test]
    fn nothing_survives_a_reset() {
        check(b"xyz", |store, object| {
            load(store, object + 500, 3, Access::Bytes, 0).unwrap();
            store.reset(&[1]);
            assert_eq!(store.pointer(Site::new(Access::Pointer, 0)), Ok(object));
            assert_eq!(load(store, object + 500, 3, Access::Bytes, 0), Ok(1));
        });
    }
}
