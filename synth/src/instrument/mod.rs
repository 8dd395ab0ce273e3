//! Turns the library's bitcode into a module with coverage counters, and the graph that those counters belong to.
//!
//! LINK: the object needs only `-fsanitize=address`. It defines, weakly, `uint8_t fuzzwright_trace_compares` (1 at
//! first; comparisons are traced while it is not 0) and `uint32_t fuzzwright_trace_hash` (updated on entry to every
//! function; clear it before a run). Its counters are one array, alone in the section `__sancov_cntrs`.

use std::path::Path;

use fuzzwright_scheduler::Graph;

/// What clang needs, besides `-c`, to turn the output of [`instrument`] or [`plain`] into an object.
pub const COMPILE_FLAGS: &[&str] = &["-O1", "-fsanitize=address"];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub fn instrument(_bitcode: &Path, _out: &Path) -> Result<Graph, Error> {
    Err(Error("not yet".into()))
}

pub fn plain(_bitcode: &Path, _out: &Path) -> Result<(), Error> {
    Err(Error("not yet".into()))
}
