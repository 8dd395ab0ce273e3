//! A driver that fuzzes in slices.
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use fuzzwright_wire::message::FailureKind;
use fuzzwright_wire::schema::Schema;

use super::Sandbox;

/// What a fuzzing process starts with.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub binary: &'a Path,
    /// The only folder that the driver may write in. It is created if missing, and emptied now and then.
    pub scratch: &'a Path,
    pub schema: &'a Schema,
    /// The library's graph, encoded.
    pub graph: &'a [u8],
    pub tokens: &'a [Vec<u8>],
    pub seed: u64,
    /// The scheduling policy's name.
    pub policy: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An input with a feature that this process had not seen. `features` holds all of the input's features, each
    /// `counter * 8 + bucket`. `fed` is set if the campaign supplied the input.
    Found { input: Vec<u8>, features: Vec<u32>, fed: bool, micros: u32 },
    /// An input that seems to fail. Only a probe can tell for sure. Equal signatures are probably one failure.
    Failed { input: Vec<u8>, signature: u64, kind: FailureKind, call_key: u32 },
    /// Bytes that the library wrote, which may make a good document.
    Output(Vec<u8>),
}

/// What one slice cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slice {
    pub executions: u64,
    /// How many of the executions failed, reported or not.
    pub failures: u64,
    pub cpu_seconds: f64,
    /// Time in inputs that crashed or timed out.
    pub lost_seconds: f64,
    pub scheduling_seconds: f64,
    /// Inputs that were fed and have not run yet.
    pub pending_inputs: usize,
    /// Why the process is gone, if it is. Start another, and feed it the corpus.
    pub died: Option<String>,
}

pub struct Fuzzer {}

impl Fuzzer {
    /// Starts the driver. It uses next to no CPU until its first slice.
    pub fn start(_sandbox: &Sandbox, _launch: &Launch) -> Result<Self> {
        bail!("not built yet")
    }

    /// Queues inputs, which run in order ahead of any mutation.
    pub fn feed(&mut self, _inputs: impl IntoIterator<Item = Vec<u8>>) {}

    /// Tells the driver of counters that other drivers have hit. Calls add up.
    pub fn covered_elsewhere(&mut self, _counters: &[u32]) {}

    /// Fuzzes for about `duration`, then parks the process.
    pub fn run_slice(&mut self, _duration: Duration, _on_event: impl FnMut(Event)) -> Result<Slice> {
        bail!("not built yet")
    }
}
