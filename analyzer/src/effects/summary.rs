//! What one function, with everything that it calls, may do to its arguments and to globals.

use super::path::{Origins, Path, Root};
use bitflags::bitflags;
use fuzzwright_model::contract::Op;

bitflags! {
    /// What may be done with a value, or to the place that holds it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Use: u64 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
        /// Read or written at an offset that is not constant.
        const INDEXED = 1 << 2;
        /// Its start is overwritten as a whole, as by `memset`, before anything reads it.
        const CLEARED = 1 << 3;
        /// Given to a function that needs a terminator.
        const STRING = 1 << 4;
        /// As `STRING`, and no number among the arguments decides that.
        const ALWAYS_STRING = 1 << 5;
        const FORMAT = 1 << 6;
        const FREED = 1 << 7;
        /// Freed on every call that has valid arguments.
        const ALWAYS_FREED = 1 << 8;
        /// Freed by code that can have been given nothing else.
        const ALONE_FREED = 1 << 9;
        /// Compared with zero or NULL.
        const TESTED = 1 << 10;
        /// Dereferenced or called where no test protects it.
        const UNCHECKED = 1 << 11;
        /// As `UNCHECKED`, on every call that has valid arguments.
        const NEEDED = 1 << 12;
        /// Tested on every call that has valid arguments.
        const ALWAYS_TESTED = 1 << 13;
        const CALLED = 1 << 14;
        /// Called where the function can no longer return.
        const CALLED_LAST = 1 << 15;
        /// Handed to a function that the caller supplied.
        const HANDED_BACK = 1 << 16;
        /// Handed to a function that is neither defined nor modelled.
        const ESCAPES = 1 << 17;
        const PATH = 1 << 18;
        const DESCRIPTOR = 1 << 19;
        /// As a path, stream or descriptor, it is read from.
        const INPUT = 1 << 20;
        const OUTPUT = 1 << 21;
        const CLOSED = 1 << 22;
        const JUMP_BUFFER = 1 << 23;
        const ALLOCATION_SIZE = 1 << 24;
        /// The count for a call such as `memcpy`.
        const COUNT = 1 << 25;
        const INDEX = 1 << 26;
        const LOOP_BOUND = 1 << 27;
        /// Multiplied by a variable.
        const FACTOR = 1 << 28;
        const DIVISOR = 1 << 29;
        const SHIFT = 1 << 30;
        /// Compared for order with a constant.
        const LIMITED = 1 << 31;
        /// Compared with a variable.
        const RELATED = 1 << 32;
        /// Compared for order with zero or -1, as a signed number.
        const SIGN_TESTED = 1 << 33;
        /// The place is read before it is written.
        const EXPOSED = 1 << 34;
        /// The place is given a value other than zero.
        const ASSIGNED = 1 << 35;
        /// The place is given a value that is not a constant.
        const COMPUTED = 1 << 36;
        const ZEROED = 1 << 37;
        /// The last thing that is stored in the place is zero.
        const LEFT_EMPTY = 1 << 38;
        /// The place is given newly allocated memory.
        const ALLOCATED = 1 << 39;
        /// The place is given the address of a function that never returns.
        const FATAL_DEFAULT = 1 << 40;
        /// The place is given its old value plus something.
        const INCREMENTED = 1 << 41;
        const DECREMENTED = 1 << 42;
        const HOLDS_POINTER = 1 << 43;
        const HOLDS_FLOAT = 1 << 44;
        const HOLDS_LONG = 1 << 45;
    }
}

impl Use {
    pub const ACCESS: Use = Use::READ.with(Use::WRITE);
    pub const FREEING: Use = Use::FREED.with(Use::ALWAYS_FREED).with(Use::ALONE_FREED);
    pub const CHANGED: Use = Use::ASSIGNED.with(Use::ZEROED);
    pub const SIZE: Use = Use::ALLOCATION_SIZE.with(Use::COUNT).with(Use::LOOP_BOUND).with(Use::INDEX);
    /// What is said of a place, as opposed to the value in it.
    pub const PLACE: Use = Use::from_bits_truncate(!(Use::EXPOSED.bits() - 1));
    /// What is only true if the code that does it is sure to run.
    pub const CERTAIN: Use = Use::NEEDED.with(Use::ALWAYS_FREED).with(Use::ALWAYS_TESTED);
    pub const NONE: Self = Self::empty();

    /// Whether any of `flags` is set.
    pub fn has(self, flags: Self) -> bool {
        self.intersects(flags)
    }

    pub const fn with(self, flags: Self) -> Self {
        self.union(flags)
    }

    pub const fn without(self, flags: Self) -> Self {
        self.difference(flags)
    }

    pub fn only(self, flags: Self) -> Self {
        self & flags
    }
}

bitflags! {
    /// What a call may do, whatever its arguments.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Trait: u64 {
        /// Leaves by `longjmp`, or calls a handler that must not return.
        const JUMPS = 1 << 0;
        const THROWS = 1 << 1;
        /// Sleeps, waits for the outside world, or starts a process, on every call.
        const BLOCKS = 1 << 2;
        /// Writes memory that outlives the call, or does input or output.
        const CHANGES = 1 << 3;
        const NEVER_RETURNS = 1 << 4;
        /// Holds a loop, or calls something that does.
        const LOOPS = 1 << 5;
    }
}

impl Trait {
    pub const NONE: Self = Self::empty();

    /// Whether any of `flags` is set.
    pub fn has(self, flags: Self) -> bool {
        self.intersects(flags)
    }

    pub const fn with(self, flags: Self) -> Self {
        self.union(flags)
    }

    pub const fn without(self, flags: Self) -> Self {
        self.difference(flags)
    }

    pub fn only(self, flags: Self) -> Self {
        self & flags
    }
}

/// What is known about the arguments, with a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArgumentFacts {
    pub zero: u16,
    pub nonzero: u16,
}

impl ArgumentFacts {
    pub const NONE: Self = Self { zero: 0, nonzero: 0 };

    pub fn learn(&mut self, arg: u32, zero: bool) {
        *(if zero { &mut self.zero } else { &mut self.nonzero }) |= 1u16.checked_shl(arg).unwrap_or(0);
    }

    /// What is known if either holds.
    pub fn or(self, other: Self) -> Self {
        Self { zero: self.zero & other.zero, nonzero: self.nonzero & other.nonzero }
    }
}

/// How many constants or fields are remembered for one value.
const MAX_LISTED: usize = 48;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uses {
    pub flags: Use,
    /// The end of the furthest access at a constant offset.
    pub extent: u32,
    /// What holds whenever it is freed, so that a helper with a "keep it" flag does not free for every caller.
    pub freed_if: ArgumentFacts,
    /// The struct type that it is accessed as.
    pub record: Option<u32>,
    /// The mutable global that it is an index into.
    pub table: Option<u32>,
    pub compared: Vec<i64>,
    pub masks: Vec<i64>,
    /// The constants that are stored in the place.
    pub assigned: Vec<i64>,
    /// The [`Root::Field`]s that it is stored in or was loaded from.
    pub fields: Vec<u32>,
}

/// Adds to a list that has a bounded size and no repeats.
pub fn note<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.len() < MAX_LISTED && !list.contains(&item) {
        list.push(item);
    }
}

impl Uses {
    pub const NONE: &'static Uses = &Uses {
        flags: Use::NONE,
        extent: 0,
        freed_if: ArgumentFacts::NONE,
        record: None,
        table: None,
        compared: Vec::new(),
        masks: Vec::new(),
        assigned: Vec::new(),
        fields: Vec::new(),
    };

    pub fn has(&self, flags: Use) -> bool {
        self.flags.has(flags)
    }

    pub fn merge(&mut self, other: &Uses) {
        if other.has(Use::FREED) {
            self.freed_if = if self.has(Use::FREED) { self.freed_if.or(other.freed_if) } else { other.freed_if };
        }
        self.flags |= other.flags;
        self.extent = self.extent.max(other.extent);
        other.assigned.iter().for_each(|&value| note(&mut self.assigned, value));
        self.merge_details(other);
    }

    /// Takes what is known of a value that is the same as this one.
    pub fn merge_details(&mut self, other: &Uses) {
        self.record = self.record.or(other.record);
        self.table = self.table.or(other.table);
        other.compared.iter().for_each(|&value| note(&mut self.compared, value));
        other.masks.iter().for_each(|&value| note(&mut self.masks, value));
        other.fields.iter().for_each(|&field| note(&mut self.fields, field));
    }
}

/// A number that takes part in addressing through a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair {
    pub pointer: Path,
    pub number: Path,
    /// Bytes for each step of the number.
    pub unit: u32,
    /// The number bounds the accesses. Otherwise it is added to the pointer.
    pub limits: bool,
    /// It is multiplied by another variable first.
    pub factor: bool,
}

impl Pair {
    /// A pattern for pairs whose pointer and number are still to be filled in.
    pub fn like(unit: u32, limits: bool, factor: bool) -> Self {
        Self { pointer: Path::RESULT, number: Path::RESULT, unit, limits, factor }
    }
}

/// A value that is left in memory which outlives the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Store {
    pub value: Path,
    pub place: Path,
    pub pointer: bool,
    /// The value itself, not one computed from it.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Constant(i64),
    /// A value plus a constant.
    Value(Path, i32),
}

/// A comparison that must hold for the function to do its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assertion {
    pub left: Operand,
    pub op: Op,
    pub unsigned: bool,
    pub right: Operand,
    /// Otherwise the process is ended, where a mere check reports an error.
    pub aborts: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Returns {
    /// New memory is [`Root::Result`].
    pub origins: Origins,
    pub constants: Vec<i64>,
    /// The constants that are returned when an allocation fails or an argument is NULL.
    pub failures: Vec<i64>,
    /// The constants that are returned just after parts of an argument are freed, and not otherwise.
    pub after_freeing: Vec<i64>,
    /// Something other than `constants` may be returned.
    pub varies: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Sorted by path.
    pub uses: Vec<(Path, Uses)>,
    pub pairs: Vec<Pair>,
    /// Values that are compared with, or subtracted from, each other.
    pub related: Vec<(Path, Path)>,
    pub stores: Vec<Store>,
    pub assertions: Vec<Assertion>,
    pub returns: Returns,
    pub traits: Trait,
}

impl Summary {
    pub fn of(&self, path: Path) -> &Uses {
        self.uses.binary_search_by_key(&path, |entry| entry.0).map_or(Uses::NONE, |index| &self.uses[index].1)
    }

    /// Everything that is reached by loading from `root`.
    pub fn parts(&self, root: Root) -> impl Iterator<Item = (Path, &Uses)> {
        let start = self.uses.partition_point(|(path, _)| (path.root, path.depth) < (root, 1));
        self.uses[start..].iter().take_while(move |(path, _)| path.root == root).map(|(path, uses)| (*path, uses))
    }

    /// The members of what `root` points to, by offset.
    pub fn members(&self, root: Root) -> impl Iterator<Item = (i32, &Uses)> {
        self.parts(root).take_while(|(path, _)| path.depth == 1).map(|(path, uses)| (path.first, uses))
    }

    pub fn relates(&self, a: Path, b: Path) -> bool {
        self.related.contains(&(a.min(b), a.max(b)))
    }
}
