//! How many jobs and processes this machine can carry.

use crate::process::allow_most_descriptors;
use anyhow::{Result, bail};
use std::num::NonZeroUsize;

/// A guess at what a driver's process holds.
const PROCESS_KIB: usize = 256 << 10;
const MAX_PARKED: usize = 64;
/// The descriptors that we hold for each process that runs a driver.
const PER_PROCESS: usize = 5;
/// For each job: the symbolizer, the compiler, and a process that is being started.
const PER_JOB: usize = 20;
/// Starting a process takes descriptors with numbers up to this.
const LEAST_DESCRIPTORS: usize = 1024;

/// One job for each core, as far as the memory and the limit on descriptors allow.
pub fn default_jobs() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let (by_memory, allowed) = (free_kib().map_or(cores, |free| free / (2 * PROCESS_KIB)), allowed_descriptors());
    (1..=cores.min(by_memory)).rfind(|&jobs| descriptors(jobs) <= allowed).unwrap_or(1)
}

/// Refuses a number of jobs that would run out of descriptors.
pub fn check_jobs(jobs: usize) -> Result<()> {
    let (needed, allowed) = (descriptors(jobs), allowed_descriptors());
    if needed > allowed {
        bail!(
            "--jobs {jobs} needs {needed} file descriptors, and only {allowed} are allowed; give fewer --jobs, or raise \
             the hard limit with `ulimit -n {needed}`"
        );
    }
    Ok(())
}

fn allowed_descriptors() -> usize {
    allow_most_descriptors().map_or(LEAST_DESCRIPTORS, |allowed| allowed as usize)
}

fn descriptors(jobs: usize) -> usize {
    let processes = MAX_PARKED.max(2 * jobs) + jobs * (1 + max_probers(jobs));
    LEAST_DESCRIPTORS.max(processes * PER_PROCESS + jobs * PER_JOB)
}

/// How many probers a job keeps. Drivers take turns at triage, and starting a prober costs several times what most
/// failures do.
pub(super) fn max_probers(jobs: usize) -> usize {
    (96 / jobs).clamp(2, 12)
}

/// How many processes may be parked, going by half of the free memory.
pub(super) fn max_parked(jobs: usize) -> usize {
    (free_kib().unwrap_or(0) / 2 / PROCESS_KIB).clamp(4, MAX_PARKED).max(2 * jobs)
}

fn free_kib() -> Option<usize> {
    let info = std::fs::read_to_string("/proc/meminfo").ok()?;
    info.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse().ok())
}
