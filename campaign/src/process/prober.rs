//! Runs single inputs.
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use fuzzwright_wire::note::Note;

use super::Sandbox;
use crate::crash::SanitizerReport;

#[derive(Clone, Copy, Debug)]
pub struct ProbeOptions {
    pub timeout: Duration,
    /// Whether to look for leaks, which costs far more than the run.
    pub leaks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Crashed,
    TimedOut,
    Exited(i32),
    OutOfMemory,
    Leaked,
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub ending: Ending,
    /// Present for every ending but `Returned`, unless the process was killed outright.
    pub report: Option<SanitizerReport>,
    pub notes: Vec<Note>,
    /// The indices of the counters that were hit.
    pub counters: Vec<u32>,
    pub elapsed: Duration,
}

pub struct Prober {}

impl Prober {
    pub fn start(_sandbox: &Sandbox, _binary: &Path, _scratch: &Path) -> Result<Self> {
        bail!("not built yet")
    }

    pub fn run(&mut self, _input: &[u8], _options: ProbeOptions) -> Result<Probe> {
        bail!("not built yet")
    }
}
