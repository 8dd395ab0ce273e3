//! What a driver says about its own progress.
//!
//! Built with `-DFUZZWRIGHT_RUNTIME`, the driver header calls
//! `void fuzzwright_note(uint32_t tag, uint32_t key, uint64_t value, const void *address, size_t size)`. While fuzzing,
//! the runtime acts on the four tags below and ignores the rest. While probing, it records them all.

/// The call with this key is about to be made.
pub const CALL: u32 = 1;
/// The call with this key returned. `value` is 1 if it succeeded, as far as the driver can tell.
pub const RETURN: u32 = 2;
/// The library wrote these bytes, which may make a good document. Pieces with one key are joined in order.
pub const OUTPUT: u32 = 3;
/// The driver has made its calls, and begins to release what they made.
pub const CLEANUP: u32 = 8;
/// Left by the runtime itself: the library gave the name in `bytes` to a call that has the [`NameUse`] in `value`. While
/// fuzzing, it is sent with the whole input in `bytes`.
pub const OUTSIDE: u32 = 12;
/// Added to a tag when the `size` bytes at `address` are to be recorded as well.
pub const WITH_BYTES: u32 = 0x100;

/// What a call of the C library does with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameUse {
    Reads,
    Changes,
    Runs,
    Connects,
}

impl NameUse {
    /// The inverse of `reach as u64`.
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::Reads, Self::Changes, Self::Runs, Self::Connects].get(number as usize).copied()
    }
}

/// One recorded call of `fuzzwright_note`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Note {
    /// Without [`WITH_BYTES`].
    pub tag: u32,
    pub key: u32,
    pub value: u64,
    pub address: u64,
    pub size: u64,
    pub bytes: Vec<u8>,
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::NameUse as Reach;
