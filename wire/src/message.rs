//! The messages between a driver and its campaign.

/// How an input failed while fuzzing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FailureKind {
    Crash,
    Timeout,
    Exit,
    Memory,
    Leak,
}
