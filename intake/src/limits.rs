//! What can be taken in.

/// The major version of LLVM that fuzzwright links, and so the one whose tools it needs.
pub const LLVM_VERSION: u32 = 22;
/// The most input that is accepted, in bytes. A large library with debug info is a few tens of MiB.
pub const SIZE_LIMIT: u64 = 1 << 30;
