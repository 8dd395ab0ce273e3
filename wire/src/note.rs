//! What a driver says about its own progress.
//!
//! Built with `-DFUZZWRIGHT_RUNTIME`, the driver header calls
//! `void fuzzwright_note(uint32_t tag, uint32_t key, uint64_t value, const void *address, size_t size)`. While fuzzing,
//! the runtime acts on the three tags below and ignores the rest. While probing, it records them all.

/// The call with this key is about to be made.
pub const CALL: u32 = 1;
/// The call with this key returned. `value` is 1 if it succeeded, as far as the driver can tell.
pub const RETURN: u32 = 2;
/// The library wrote these bytes, which may make a good document. Pieces with one key are joined in order.
pub const OUTPUT: u32 = 3;
/// Added to a tag when the `size` bytes at `address` are to be recorded as well.
pub const WITH_BYTES: u32 = 0x100;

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
