//! How long jobs tell their caller what is going on. The library prints nothing itself.

use std::time::Duration;

pub trait Progress: Sync {
    /// A step has begun that may take a while.
    fn stage(&self, _text: &str) {}
    /// Something happened that is worth a line of its own.
    fn note(&self, _text: &str) {}
    /// Called a few times a second while drivers run.
    fn status(&self, _status: &Status) {}
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub elapsed: Duration,
    pub total: Duration,
    /// Through public calls, or by lazy drivers if there are no others.
    pub covered: usize,
    pub edges: usize,
    /// In this run.
    pub executions: u64,
    pub kept: usize,
    pub drivers: usize,
    pub bugs: usize,
    pub other_findings: usize,
    pub queued: usize,
}

/// Says nothing.
pub struct Silent;

impl Progress for Silent {}
