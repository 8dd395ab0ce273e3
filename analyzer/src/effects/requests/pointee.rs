//! What a pointer among the variadic arguments must lead to, from what is done with it.

use crate::effects::{Path, Summary, Use};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointee {
    /// It is at most tested, stored, or handed to code that is not seen.
    Unused,
    /// Room for one value, which is written.
    Value,
    String,
    /// Plain data of a fixed size.
    Plain,
    /// Plain elements of `unit` bytes, as many as the argument at position `count` says.
    Array {
        count: usize,
        unit: u32,
    },
    /// An object, a function, or memory of a size that the arguments do not give.
    Unknown,
}

#[derive(Default)]
pub struct PointerUses {
    pub flags: Use,
    /// The end of the furthest access at a constant offset.
    pub extent: u32,
    /// The place of the argument that bounds the accesses, and the bytes for each step of it.
    pub bound: Option<(i64, u32)>,
}

impl PointerUses {
    /// Adds what a function does with the pointer as its argument `index`.
    pub fn pass(&mut self, summary: &Summary, index: u32) {
        let (path, opaque) = (Path::arg(index), Use::ACCESS | Use::CALLED | Use::FREED);
        let uses = summary.of(path);
        self.flags |= uses.flags;
        self.extent = self.extent.max(uses.extent);
        if summary.members(path.root).any(|(_, member)| member.has(opaque)) {
            self.flags |= Use::HOLDS_POINTER;
        }
        // A call such as `memcpy` goes as far as its count says.
        if summary.pairs.iter().any(|pair| pair.pointer == path) {
            self.flags |= Use::INDEXED;
        }
    }

    /// `position` finds an argument by its place.
    pub fn pointee(&self, position: impl Fn(i64) -> Option<usize>) -> Pointee {
        let has = |flags| self.flags.has(flags);
        let array = self.bound.and_then(|(place, unit)| Some(Pointee::Array { count: position(place)?, unit }));
        match array {
            _ if has(Use::CALLED | Use::CALLED_LAST | Use::FREED | Use::HOLDS_POINTER | Use::FORMAT | Use::PATH) => {
                Pointee::Unknown
            }
            _ if has(Use::STRING) && !has(Use::WRITE) && array.is_none() => Pointee::String,
            Some(array) if !has(Use::STRING) => array,
            _ if has(Use::INDEXED | Use::STRING) => Pointee::Unknown,
            _ if has(Use::ESCAPES) || !has(Use::ACCESS) => Pointee::Unused,
            _ if has(Use::WRITE) && (1..=8).contains(&self.extent) => Pointee::Value,
            _ => Pointee::Plain,
        }
    }
}
