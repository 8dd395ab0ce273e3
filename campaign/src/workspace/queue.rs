//! Failing inputs that wait for triage. Each is one file, whose name says all else that is known about it.

use super::{Workspace, files};
use crate::process::FailureKind;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const KINDS: [(FailureKind, &str); 5] = [
    (FailureKind::Crash, "crash"),
    (FailureKind::Timeout, "timeout"),
    (FailureKind::Exit, "exit"),
    (FailureKind::Memory, "memory"),
    (FailureKind::Leak, "leak"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueuedFailure {
    pub kind: FailureKind,
    /// Equal signatures in one driver are probably one failure.
    pub signature: u64,
    /// How many inputs with this signature came before.
    pub attempt: u8,
    pub path: PathBuf,
}

pub fn word(kind: FailureKind) -> &'static str {
    KINDS.iter().find(|(other, _)| *other == kind).map_or("crash", |(_, word)| word)
}

/// The kind of failure that a sanitizer's word stands for.
pub(crate) fn kind_of(word: &str) -> FailureKind {
    match word {
        "memory-leak" => FailureKind::Leak,
        "timeout" => FailureKind::Timeout,
        "exit" => FailureKind::Exit,
        "out-of-memory" | "allocation-size-too-big" | "calloc-overflow" => FailureKind::Memory,
        _ => FailureKind::Crash,
    }
}

impl QueuedFailure {
    pub fn new(workspace: &Workspace, driver: &str, kind: FailureKind, signature: u64, attempt: u8) -> Self {
        let path = folder(workspace, driver).join(format!("{}-{signature:016x}-{attempt}", word(kind)));
        Self { kind, signature, attempt, path }
    }

    fn parse(path: &Path) -> Option<Self> {
        let mut parts = path.file_name()?.to_str()?.split('-');
        let (kind, signature, attempt) = (parts.next()?, parts.next()?, parts.next()?);
        Some(Self {
            kind: KINDS.iter().find(|(_, word)| *word == kind)?.0,
            signature: u64::from_str_radix(signature, 16).ok()?,
            attempt: attempt.parse().ok()?,
            path: path.to_owned(),
        })
    }

    pub fn save(&self, input: &[u8]) -> Result<()> {
        files::write(&self.path, input)
    }
}

fn folder(workspace: &Workspace, driver: &str) -> PathBuf {
    workspace.driver_file(driver, "queue")
}

pub fn load(workspace: &Workspace, driver: &str) -> Vec<QueuedFailure> {
    files::list(&folder(workspace, driver)).iter().filter_map(|path| QueuedFailure::parse(path)).collect()
}

/// How many distinct failures there are among these.
pub fn distinct(failures: &[QueuedFailure]) -> usize {
    failures.iter().map(|failure| failure.signature).collect::<std::collections::BTreeSet<_>>().len()
}

/// Which entry of a full queue gives way to an input that `attempt` others like it came before: the oldest of the most
/// repeated, if that is more of a repeat. The only input of a signature never does.
pub fn to_displace(queue: &[QueuedFailure], attempt: u8) -> Option<usize> {
    let mut inputs: HashMap<u64, usize> = HashMap::new();
    queue.iter().for_each(|failure| *inputs.entry(failure.signature).or_default() += 1);
    let has_twin = |failure: &QueuedFailure| inputs[&failure.signature] > 1;
    let repeats = queue.iter().enumerate().filter(|(_, failure)| failure.attempt > attempt && has_twin(failure));
    repeats.rev().max_by_key(|(_, failure)| failure.attempt).map(|(index, _)| index)
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::QueuedFailure as Failure;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_cannot_keep_a_new_failure_out() {
        let queue = |entries: [(u64, u8); 4]| {
            entries.map(|(signature, attempt)| QueuedFailure {
                kind: FailureKind::Crash,
                signature,
                attempt,
                path: PathBuf::new(),
            })
        };
        assert_eq!(to_displace(&queue([(1, 1), (1, 2), (2, 0), (2, 2)]), 0), Some(1));
        assert_eq!(to_displace(&queue([(1, 0), (1, 1), (2, 0), (2, 1)]), 1), None);
        assert_eq!(to_displace(&queue([(1, 2), (2, 2), (3, 1), (4, 0)]), 0), None);
    }
}
