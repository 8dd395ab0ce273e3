//! The log of one process: a header, the library's coverage marks, and then records.
//!
//! A record is its tag and its fields. A number is LEB128, and a string is its length and its bytes. An optional number
//! is one more than itself, or 0. Blocks and byte strings are numbered in the order in which their records come.

use std::ops::Range;

/// The size of the header, and what the size of the marks is a multiple of.
pub const PAGE: usize = 4096;

/// The file beside the logs that has the marks which any process has set.
pub const SEEN: &str = "seen";
/// If this file is there too, the process is a tryout in the sandbox, and takes the file as its standard input.
pub const TRYOUT_INPUT: &str = "tryout-input";

/// The header's 64-bit words.
pub mod header {
    /// How many bytes of whole records there are.
    pub const LENGTH: usize = 0;
    pub const REPEATED: usize = 1;
    pub const OVER_LIMIT: usize = 2;
}

pub mod tag {
    /// Whether it is a fuzz harness, count, arguments.
    pub const START: u64 = 1;
    /// String.
    pub const BYTES: u64 = 2;
    /// Owner, storage, optional size, symbol, optional block and then offset.
    pub const BLOCK: u64 = 3;
    /// Thread, symbol, site, whether indirect, optional first variadic, calls skipped, count, values.
    pub const BEGIN: u64 = 4;
    /// Thread, whether after, block, start, bytes, count, offsets with values, count, starts with ends.
    pub const SNAPSHOT: u64 = 5;
    /// Thread, one of `through`, its block or index, path, optional bytes, whether readable, whether writable, position.
    pub const FILE: u64 = 6;
    /// Thread, block.
    pub const FREE: u64 = 7;
    /// Thread, optional count, values, how many were omitted, new edges.
    pub const END: u64 = 8;
    /// The symbol of a library's function that ran in the client's own copy.
    pub const COPY: u64 = 9;
}

pub mod value {
    /// Bits, value.
    pub const INT: u64 = 0;
    /// Bits, value.
    pub const FLOAT: u64 = 1;
    pub const NULL: u64 = 2;
    /// Block, offset.
    pub const POINTER: u64 = 3;
    /// Owner, symbol.
    pub const FUNCTION: u64 = 4;
    /// Address.
    pub const WILD: u64 = 5;
    pub const OTHER: u64 = 6;
}

pub mod through {
    pub const CLIENT: u64 = 0;
    pub const OPENED: u64 = 1;
    pub const STREAM: u64 = 2;
    pub const DESCRIPTOR: u64 = 3;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Client,
    Library,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Heap,
    Stack,
    Global,
    Constant,
    Stream,
    Unknown,
}

/// What memory that nobody has written is filled with. It is also what clang fills variables with.
pub const UNSET: u8 = 0xAA;

/// Further ranges of written bytes are merged into the last.
const RANGES: usize = 64;

/// Where the flags are set.
pub fn ranges(flags: impl Iterator<Item = bool>) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for (index, _) in flags.enumerate().filter(|(_, is_set)| *is_set) {
        let is_full = ranges.len() == RANGES;
        match ranges.last_mut() {
            Some(last) if last.end == index || is_full => last.end = index + 1,
            _ => ranges.push(index..index + 1),
        }
    }
    ranges
}
