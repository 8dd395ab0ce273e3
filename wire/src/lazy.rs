//! What the hooks, the runtime and triage agree on about lazily built memory.
//!
//! A lazy input is a stream from which values are taken in the order in which the library first reads them. Past its
//! end it reads as zeros. Corpora are stored in this format.
//!
//! ```text
//! bytes   = byte*                  as many as were read
//! text    = byte* 00
//! number  = 00..7f                 itself
//!         | 80..bf                 one of the constants that the code compares it with, else -1 to -64
//!         | c0..df byte byte       little-endian
//!         | e0..ff byte*           as wide as the number
//! pointer =                        a new object; takes nothing unless the code tests the pointer
//!         | 00 | 01..ff            if tested against NULL: NULL, or a new object
//!         | 00..7f | 80..ff        if compared with other pointers: near the last such pointer, or a new object
//! word    = 00..7f number | 80..ff pointer      eight bytes of a copied struct, whose type is unknown
//! ```

use crate::note::Note;

/// Where the arena starts. A position-independent program has nothing else this low, so one comparison with
/// [`ARENA_END`] finds both lazily built memory and the NULL pointers that made-up state leads to.
pub const ARENA: u64 = 1 << 20;
pub const ARENA_END: u64 = ARENA + (OBJECTS * STRIDE) as u64;
/// How many objects one input can build. After that, pointers are NULL.
pub const OBJECTS: usize = 512;
/// The type behind a pointer is unknown, so each object must hold a large struct. Untouched pages cost nothing.
pub const OBJECT_SIZE: usize = 64 << 10;
/// From one object to the next, red zone included. Not a power of two, so that objects do not share cache sets.
pub const STRIDE: usize = OBJECT_SIZE + 4096 + 192;
/// How far into its object a new pointer points, to leave room for a header before it.
pub const HEADROOM: usize = 128;

/// The tag of a note that records one [`Taken`] value.
pub const BUILT: u32 = 0x40;

pub fn in_arena(address: u64) -> bool {
    (ARENA..ARENA_END).contains(&address)
}

/// The object that holds an address, and the offset from where its pointer points.
pub fn locate(address: u64) -> Option<(usize, i64)> {
    let offset = in_arena(address).then(|| (address - ARENA) as usize)?;
    Some((offset / STRIDE, (offset % STRIDE) as i64 - HEADROOM as i64))
}

/// What the library is about to do with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read raw data.
    Bytes,
    Number,
    /// Read one or more pointers.
    Pointer,
    /// Copy a struct, which may hold both numbers and pointers.
    Words,
    /// Read a terminated string of at most the given size.
    Text,
    Write,
    /// Code without hooks has just written a terminated string there.
    WroteText,
    /// Pass it to code without hooks, which sees zeros and may write.
    Escape,
    /// Pass it to code that needs an object which only the C library can make.
    Opaque,
}

impl Access {
    const ALL: [Self; 9] = [
        Self::Bytes,
        Self::Number,
        Self::Pointer,
        Self::Words,
        Self::Text,
        Self::Write,
        Self::WroteText,
        Self::Escape,
        Self::Opaque,
    ];
}

/// An [`Access`] and what is known about the place in the code that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Site(pub u32);

impl Site {
    /// The library stores to such a field itself, so it may hold only some values.
    pub const MAINTAINED: u32 = 1 << 4;
    /// Set by the runtime: the number is one that the code compares it with.
    pub const CONSTANT: u32 = 1 << 5;
    /// An argument of the entry function.
    pub const ARGUMENT: u32 = 1 << 6;
    /// The result of a function pointer's stub.
    pub const RESULT: u32 = 1 << 7;
    /// The code tests the pointer against NULL.
    pub const NULLABLE: u32 = 1 << 8;
    /// The code compares the pointer with another, or subtracts them.
    pub const RELATED: u32 = 1 << 9;

    pub fn new(access: Access, flags: u32) -> Self {
        Self(access as u32 | flags)
    }

    pub fn access(self) -> Access {
        Access::ALL.get(self.0 as usize & 0xf).copied().unwrap_or(Access::Escape)
    }

    pub fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    pub fn with_access(self, access: Access) -> Self {
        Self::new(access, self.0 & !0xf)
    }
}

/// One value that the runtime took from the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taken {
    /// Its access is `Bytes`, `Text`, `Number` or `Pointer`.
    pub site: Site,
    /// Where its encoding starts in the input.
    pub position: usize,
    /// A number or pointer. Bytes are in the input.
    pub value: u64,
    /// Zero for an argument or a result.
    pub address: u64,
    pub size: usize,
}

impl Taken {
    /// The note's key. The other fields have places of their own in it.
    pub fn key(&self) -> u32 {
        (self.position as u32) << 8 | self.site.0 & 0xff
    }

    pub fn from_note(note: &Note) -> Option<Self> {
        (note.tag == BUILT).then_some(Self {
            site: Site(note.key & 0xff),
            position: (note.key >> 8) as usize,
            value: note.value,
            address: note.address,
            size: note.size as usize,
        })
    }
}

/// Reads values from an input.
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a> {
    input: &'a [u8],
    /// May be past the end.
    pub position: usize,
}

impl<'a> Stream<'a> {
    pub const fn new(input: &'a [u8]) -> Self {
        Self { input, position: 0 }
    }

    pub fn is_spent(&self) -> bool {
        self.position >= self.input.len()
    }

    pub fn byte(&mut self) -> u8 {
        self.position += 1;
        self.input.get(self.position - 1).copied().unwrap_or(0)
    }

    /// A number of `size` bytes, at most eight, cut to that width.
    pub fn number(&mut self, size: usize, constants: &[u64]) -> u64 {
        let selector = self.byte();
        let mut raw = |length: usize| (0..length).fold(0, |value, index| value | u64::from(self.byte()) << (8 * index));
        let value = match selector {
            0x00..=0x7f => u64::from(selector),
            0x80..=0xbf if constants.is_empty() => !u64::from(selector - 0x80),
            0x80..=0xbf => constants[usize::from(selector - 0x80) % constants.len()],
            0xc0..=0xdf => raw(2),
            0xe0..=0xff => raw(size),
        };
        truncate(value, size)
    }
}

/// The low `size` bytes of a value.
pub fn truncate(value: u64, size: usize) -> u64 {
    if size >= 8 { value } else { value & ((1 << (8 * size)) - 1) }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Taken as Built;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_decode_as_documented() {
        let mut stream = Stream::new(&[5, 0x81, 0x80, 0xc0, 0x34, 0x12, 0xff, 1, 2, 3]);
        assert_eq!(stream.number(4, &[]), 5);
        assert_eq!(stream.number(4, &[7, 0xfeed]), 0xfeed);
        assert_eq!(stream.number(2, &[]), 0xffff);
        assert_eq!(stream.number(8, &[]), 0x1234);
        assert_eq!(stream.number(4, &[]), 0x03_0201);
        assert!(stream.is_spent());
        assert_eq!(stream.number(4, &[9]), 0);
    }

    #[test]
    fn a_built_value_survives_its_note() {
        let site = Site::new(Access::Number, Site::MAINTAINED);
        let built = Taken { site, position: 300, value: 9, address: ARENA + (STRIDE + HEADROOM + 8) as u64, size: 4 };
        let note = Note { tag: BUILT, key: built.key(), value: 9, address: built.address, size: 4, bytes: Vec::new() };
        assert_eq!(Taken::from_note(&note), Some(built));
        assert_eq!(locate(built.address), Some((1, 8)));
    }
}
