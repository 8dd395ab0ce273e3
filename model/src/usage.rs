//! How a library's own tests, tools and examples called it: the plain data of a usage file.
//!
//! A recording is made at the level of machine calls, and knows no source types. Whoever reads it applies those of an
//! [`Api`](crate::api::Api): [`Call::symbol`] is a declaration's `symbol`, and a parameter's `ir_index` is its place in
//! [`Call::args`]. So a recording stays good for as long as the interface does.
//!
//! No address is kept. A pointer is a [`Place`] in a [`Block`], and a block is one allocation, variable or file handle for
//! one lifetime. A result feeds an argument if they are the same place. An out-parameter does if the place is among the
//! [`Snapshot::pointers`] that the call left in [`Call::after`].
//!
//! Nothing here says whether a call succeeded, since that takes a contract. Tests make bad calls on purpose.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The version of the file's format. A field that has a default can be added without raising it.
pub const VERSION: u32 = 1;

/// What a client's variables and `malloc`ed memory are filled with until someone writes to them. A floating-point
/// variable has all its bits set instead.
pub const UNSET: u8 = 0xAA;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub library: Identity,
    pub tests: Tests,
    pub runs: Vec<Run>,
    /// Calls that were made and are in no run.
    pub dropped: Dropped,
    pub coverage: Coverage,
    /// Small data files that lay among the tests and examples, whether or not they were read.
    pub samples: Vec<File>,
    /// Indexed by [`BytesId`]. Equal contents are kept once. The file holds them apart from the rest.
    #[serde(skip)]
    pub bytes: Vec<Vec<u8>>,
}

/// The library that was recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: String,
    /// The SHA-1 of its bitcode, in hexadecimal.
    pub digest: String,
    /// The functions that it defines for others to link to.
    pub symbols: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tests {
    pub command: String,
    pub exit: Exit,
    /// Programs that use the library and ran unrecorded, each with the reason.
    pub unrecorded: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(i32),
    Signal(i32),
    #[default]
    Unknown,
}

/// Counts of outermost calls, by why they were not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dropped {
    /// The later rounds of a long loop. [`Call::skipped`] says where they were.
    pub repeated: u64,
    /// Made after a process had used up its allowance. This count includes calls from callbacks.
    pub over_limit: u64,
    /// Left out with every other call on the same objects, because kept calls do much the same or the file was full.
    pub similar: u64,
}

/// What the tests reached in the library, in all their calls, kept or not. Tryouts do not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// By symbol. A function that is absent was not reached.
    pub functions: BTreeMap<String, Reached>,
}

/// A function's coverage counters, which are those that drivers have if they were built from the same bitcode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reached {
    /// How many counters the function has.
    pub counters: u32,
    /// Those that were hit, counted from the function's first, in order.
    pub hit: Vec<u32>,
    /// A test compiled its own copy of the function and ran that. What it reached there is missing from `hit`.
    pub in_copy: bool,
}

/// One process. That of a `fork` starts with the calls that its parent had made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The program's file name.
    pub program: String,
    pub arguments: Vec<String>,
    /// It is a fuzz harness of the project's, so its data is arbitrary by design.
    pub is_harness: bool,
    /// The tests did not run the program, so fuzzwright did, on one of the project's sample files, which may not have suited it.
    pub is_tryout: bool,
    pub exit: Exit,
    /// Indexed by [`BlockId`].
    pub blocks: Vec<Block>,
    /// In the order in which they began.
    pub events: Vec<Event>,
    /// The files that the client itself opened to read.
    pub files: Vec<File>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BytesId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub owner: Owner,
    pub storage: Storage,
    /// `None` if its extent is not known. It then starts at the pointer that was seen.
    pub size: Option<u64>,
    /// The symbol of a global variable of the library's.
    pub symbol: Option<String>,
    /// For a block of the library's that no call handed out: a field that pointed to it when the client first passed it.
    pub found_at: Option<Place>,
}

/// Whose code allocated or defined a block. What a client's allocator callback returns is the library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owner {
    Client,
    Library,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    Heap,
    Stack,
    Global,
    /// A literal or another global that cannot be written.
    Constant,
    /// A `FILE`. It has no snapshots, and is described in [`Call::files`].
    Stream,
    Unknown,
}

/// Where a pointer points. The offset may be the block's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub block: BlockId,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// Sign-extended from `bits`, except that one bit gives 0 or 1.
    Int {
        bits: u8,
        value: i64,
    },
    /// `value` is the [`f64::to_bits`] of the number, whatever its width.
    Float {
        bits: u8,
        value: u64,
    },
    Null,
    Pointer(Place),
    /// A pointer to code. The symbol is empty if it is not known. `Owner::Unknown` is another library, such as C's.
    Function {
        symbol: String,
        owner: Owner,
    },
    /// A pointer to no memory, such as `(void *)1`.
    Wild(u64),
    /// A vector, or something else that was not recorded.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Call(Box<Call>),
    /// The client itself gave the block to `free`, `realloc`, `delete` or `fclose`.
    Free(BlockId),
}

/// A call from the client into the library or, in [`Call::callbacks`], from the library into the client.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The function that was called. It need not be public: tests reach inside.
    pub symbol: String,
    /// The client called it through a pointer, such as a virtual method or a field.
    pub indirect: bool,
    /// `file:line` of the call, with no folder. Empty for a callback.
    pub site: String,
    /// Counted from 0 in each run.
    pub thread: u32,
    /// As LLVM passes them: a hidden result pointer or `this` comes first, and a small struct may be split in two. A
    /// struct that is passed in memory is a pointer to it.
    pub args: Vec<Value>,
    /// For a variadic function, the index of the first argument that has no parameter. The kinds of those that follow
    /// are their types after promotion.
    pub variadic_from: Option<u32>,
    /// Memory as the call found it: the blocks that arguments point to, the client's blocks that those lead to, and any
    /// other known block that the caller has written to since the last call. Of the library's own blocks, only those
    /// that hold no pointer or that the caller wrote to.
    pub before: Vec<Snapshot>,
    /// Those of the same blocks that the call changed, and pointer-free blocks that it handed out.
    pub after: Vec<Snapshot>,
    pub end: End,
    /// Known blocks that were freed while it ran.
    pub freed: Vec<BlockId>,
    pub files: Vec<FileUse>,
    /// The client's functions that the library called, in order. Only the first of a long series are kept.
    pub callbacks: Vec<Call>,
    /// For a callback, what it did with the library.
    pub events: Vec<Event>,
    /// How many callbacks, or for a callback how many events, are left out.
    pub omitted: u64,
    /// How many calls on the same first object were dropped since the last one that was kept.
    pub skipped: u64,
    /// How many of the library's coverage counters it was the first to hit, in all the tests.
    pub new_edges: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum End {
    /// No value for `void`, and two for a struct that comes back in two registers.
    Returned(Vec<Value>),
    /// Left by `longjmp` or an exception.
    Unwound,
    /// The process ended, or the recording did.
    #[default]
    Never,
}

/// The contents of a block at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub block: BlockId,
    /// Where `bytes` starts in the block. It is 0 unless the block is too large to keep whole.
    pub start: u64,
    /// May end before the block does. Zero where `pointers` has an entry.
    pub bytes: BytesId,
    /// The aligned words that point to memory or code, by their offset in the block.
    pub pointers: Vec<(u64, Value)>,
    /// Offsets in the block. In [`Call::before`], what the caller has written since the block was last seen, or all that
    /// is not [`UNSET`] if it is new. In [`Call::after`], what the callee wrote. Found by comparing, so a byte that was
    /// given the value it had is missed: widen each range to the fields that it touches.
    pub written: Vec<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// As it was opened. Empty if that is not known.
    pub path: String,
    /// What it held when it was opened. `None` if it is too large, is only written, or is not a regular file.
    pub bytes: Option<BytesId>,
    pub readable: bool,
    pub writable: bool,
}

/// A file that a call was given or opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileUse {
    pub file: File,
    pub through: Through,
    /// The offset that an open file had reached.
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Through {
    /// The library opened it by name during the call.
    Opened,
    /// An argument points to this `FILE`, or to a struct that does. Given the first time that the block is seen.
    Stream(BlockId),
    /// The argument with this index equals a descriptor that the client has open, which may be chance.
    Descriptor(u32),
}

impl Usage {
    /// Empty for an id that is out of range.
    pub fn bytes(&self, id: BytesId) -> &[u8] {
        self.bytes.get(id.0 as usize).map_or(&[], Vec::as_slice)
    }

    /// The outermost calls of every run.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.runs.iter().flat_map(Run::calls)
    }
}

impl Dropped {
    pub fn total(self) -> u64 {
        self.repeated.saturating_add(self.over_limit).saturating_add(self.similar)
    }
}

impl Run {
    pub fn block(&self, id: BlockId) -> Option<&Block> {
        self.blocks.get(id.0 as usize)
    }

    /// The outermost calls.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.events.iter().filter_map(Event::call)
    }
}

impl Event {
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            Self::Free(_) => None,
        }
    }
}

impl Value {
    pub fn place(&self) -> Option<Place> {
        match self {
            Self::Pointer(place) => Some(*place),
            _ => None,
        }
    }
}

impl Call {
    /// The result, if it is a single value.
    pub fn result(&self) -> Option<&Value> {
        match &self.end {
            End::Returned(values) if values.len() == 1 => values.first(),
            _ => None,
        }
    }

    pub fn before(&self, block: BlockId) -> Option<&Snapshot> {
        self.before.iter().find(|snapshot| snapshot.block == block)
    }

    pub fn after(&self, block: BlockId) -> Option<&Snapshot> {
        self.after.iter().find(|snapshot| snapshot.block == block)
    }
}

impl Snapshot {
    /// Whether its pointers and ranges lie in its bytes, if there are this many.
    pub fn fits(&self, length: usize) -> bool {
        let Some(end) = self.start.checked_add(length as u64) else { return false };
        let is_inside = |from: u64, to: u64| self.start <= from && from <= to && to <= end;
        self.pointers.iter().all(|(at, _)| at.checked_add(8).is_some_and(|to| is_inside(*at, to)))
            && self.written.iter().all(|range| is_inside(range.start, range.end))
    }

    /// The bytes from an offset in the block onwards.
    pub fn bytes_from<'a>(&self, usage: &'a Usage, offset: u64) -> Option<&'a [u8]> {
        usage.bytes(self.bytes).get(usize::try_from(offset.checked_sub(self.start)?).ok()?..)
    }

    /// The pointer that is stored at an offset in the block. `None` for NULL too.
    pub fn pointer_at(&self, offset: u64) -> Option<&Value> {
        self.pointers.iter().find(|(at, _)| *at == offset).map(|(_, value)| value)
    }
}
