//! What one function, with everything that it calls, may do to its arguments and to globals.

use super::path::{Origins, Path, Root};
use fuzzwright_model::contract::Op;

macro_rules! flags {
    ($(#[$doc:meta])* $name:ident { $($(#[$flag_doc:meta])* $flag:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name(u64);

        const _: () = {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "only numbers the constants")]
            enum Bit { $($flag,)* }
            impl $name {
                $($(#[$flag_doc])* pub const $flag: Self = Self(1 << Bit::$flag as u64);)*
            }
        };

        impl $name {
            pub const NONE: Self = Self(0);

            /// Whether any of `flags` is set.
            pub fn has(self, flags: Self) -> bool {
                self.0 & flags.0 != 0
            }

            pub const fn with(self, flags: Self) -> Self {
                Self(self.0 | flags.0)
            }

            pub const fn without(self, flags: Self) -> Self {
                Self(self.0 & !flags.0)
            }

            pub fn only(self, flags: Self) -> Self {
                Self(self.0 & flags.0)
            }
        }

        impl std::ops::BitOr for $name {
            type Output = Self;
            fn bitor(self, flags: Self) -> Self {
                self.with(flags)
            }
        }

        impl std::ops::BitOrAssign for $name {
            fn bitor_assign(&mut self, flags: Self) {
                self.0 |= flags.0;
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                let all = [$((Self::$flag, stringify!($flag)),)*];
                let set: Vec<_> = all.iter().filter(|flag| self.has(flag.0)).map(|flag| flag.1).collect();
                f.write_str(&set.join("|"))
            }
        }
    };
}

flags! {
    /// What may be done with a value, or to the place that holds it.
    Use {
        READ,
        WRITE,
        /// Read or written at an offset that is not constant.
        INDEXED,
        /// Its start is overwritten as a whole, as by `memset`, before anything reads it.
        CLEARED,
        /// Given to a function that needs a terminator.
        STRING,
        /// As `STRING`, and no number among the arguments decides that.
        ALWAYS_STRING,
        FORMAT,
        FREED,
        /// Freed on every call that has valid arguments.
        ALWAYS_FREED,
        /// Freed by code that can have been given nothing else.
        ALONE_FREED,
        /// Compared with zero or NULL.
        TESTED,
        /// Dereferenced or called where no test protects it.
        UNCHECKED,
        /// As `UNCHECKED`, on every call that has valid arguments.
        NEEDED,
        /// Tested on every call that has valid arguments.
        ALWAYS_TESTED,
        CALLED,
        /// Called where the function can no longer return.
        CALLED_LAST,
        /// Handed to a function that the caller supplied.
        HANDED_BACK,
        /// Handed to a function that is neither defined nor modelled.
        ESCAPES,
        PATH,
        DESCRIPTOR,
        /// As a path, stream or descriptor, it is read from.
        INPUT,
        OUTPUT,
        CLOSED,
        JUMP_BUFFER,
        ALLOCATION_SIZE,
        /// The count for a call such as `memcpy`.
        COUNT,
        INDEX,
        LOOP_BOUND,
        /// Multiplied by a variable.
        FACTOR,
        DIVISOR,
        SHIFT,
        /// Compared for order with a constant.
        LIMITED,
        /// Compared with a variable.
        RELATED,
        /// Compared for order with zero or -1, as a signed number.
        SIGN_TESTED,
        /// The place is read before it is written.
        EXPOSED,
        /// The place is given a value other than zero.
        ASSIGNED,
        /// The place is given a value that is not a constant.
        COMPUTED,
        ZEROED,
        /// The last thing that is stored in the place is zero.
        LEFT_EMPTY,
        /// The place is given newly allocated memory.
        ALLOCATED,
        /// The place is given the address of a function that never returns.
        FATAL_DEFAULT,
        /// The place is given its old value plus something.
        INCREMENTED,
        DECREMENTED,
        HOLDS_POINTER,
        HOLDS_FLOAT,
        HOLDS_LONG,
    }
}

impl Use {
    pub const ACCESS: Use = Use::READ.with(Use::WRITE);
    pub const FREEING: Use = Use::FREED.with(Use::ALWAYS_FREED).with(Use::ALONE_FREED);
    pub const CHANGED: Use = Use::ASSIGNED.with(Use::ZEROED);
    pub const SIZE: Use = Use::ALLOCATION_SIZE.with(Use::COUNT).with(Use::LOOP_BOUND).with(Use::INDEX);
    /// What is said of a place, as opposed to the value in it.
    pub const PLACE: Use = Use(!(Use::EXPOSED.0 - 1));
    /// What is only true if the code that does it is sure to run.
    pub const CERTAIN: Use = Use::NEEDED.with(Use::ALWAYS_FREED).with(Use::ALWAYS_TESTED);
}

flags! {
    /// What a call may do, whatever its arguments.
    Trait {
        /// Leaves by `longjmp`, or calls a handler that must not return.
        JUMPS,
        THROWS,
        /// Sleeps, waits for the outside world, or starts a process, on every call.
        BLOCKS,
        /// Writes memory that outlives the call, or does input or output.
        CHANGES,
        NEVER_RETURNS,
        /// Holds a loop, or calls something that does.
        LOOPS,
    }
}

/// What is known about the arguments, with a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    pub zero: u16,
    pub nonzero: u16,
}

impl Guard {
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
    pub freed_if: Guard,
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
        freed_if: Guard::NONE,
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
