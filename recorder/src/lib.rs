//! Linked into the recording twin of a test program, where it writes the program's calls into the library to a log.
//!
//! The twin runs in the test's place, so nothing here may change what the test does. The log is a mapped file, which
//! needs no open descriptor and survives a crash. The program's memory is read through the kernel, so that a bad pointer
//! is a value to record and not a fault. A process that has used up its allowance runs on unrecorded.

mod calls;
mod files;
mod hooks;
pub mod log;
mod memory;
mod snapshot;
mod sys;
mod writer;

/// The C that takes the place of the allocator and a few other functions of the C library, and starts the recorder. It
/// needs `FOLDER` defined as a string, where the logs go, and `MARKS` as the size of the library's coverage marks.
pub const INTERPOSER: &str = include_str!("interpose.c");

/// The C of a `main` for a fuzz harness.
pub const HARNESS_MAIN: &str = include_str!("harness.c");

/// All that a process knows. One lock guards it.
struct Recorder {
    log: writer::Writer,
    memory: memory::Memory,
    calls: calls::Calls,
    files: files::Files,
}
