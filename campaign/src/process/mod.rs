//! Runs drivers: always in a child process, always inside the [`Sandbox`].
//!
//! A [`Fuzzer`] is one long-lived process that fuzzes in slices and survives most crashes. A [`Prober`] runs one input
//! at a time, each in a fresh process, and says exactly what happened.

mod driver;
mod embed;
mod fuzzer;
mod os;
mod prober;
mod rules;
mod sandbox;
mod spawn;

pub(crate) use embed::OUTSIDE_CALLS;
pub use embed::link_runtime;
pub use fuzzer::{Event, Fuzzer, Launch, Slice};
pub use fuzzwright_analyzer::bitcode::trim_heap;
pub use fuzzwright_triage::oracle::{Ending, Probe, ProbeOptions};
pub use fuzzwright_wire::message::FailureKind;
pub(crate) use os::allow_most_descriptors;

pub use prober::Prober;
pub(crate) use prober::SLOW_START;
pub use sandbox::{Finished, Sandbox};
