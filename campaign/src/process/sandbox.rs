//! The sandbox that every driver and reproducer runs in, and the limits that are enforced by watching.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, ptr, thread};

use anyhow::{Result, bail};
use fuzzwright_wire::message::fd;
use walkdir::WalkDir;

use super::os;
use super::spawn::{Job, spawn};

/// How often a running process is checked against the limits below.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// A little over libFuzzer's default, which probes apply themselves so that they can say where it was reached.
const MAX_RESIDENT_BYTES: u64 = 2560 << 20;
/// `RLIMIT_NPROC` counts by user and spares root, so threads are counted from outside.
const MAX_THREADS: u64 = 256;
const MAX_SCRATCH_BYTES: u64 = 256 << 20;
const MAX_SCRATCH_FILES: usize = 256;
/// How much is kept of the end of a program's standard error.
const STDERR_KEPT: usize = 256 << 10;

/// For runs whose report will be read. The symbolizer cannot be started from inside, so that is done afterwards.
pub(super) const REPORTING_OPTIONS: &str = "symbolize=0:handle_abort=1:handle_sigill=1:handle_sigtrap=1:\
    detect_odr_violation=0:print_legend=0:max_allocation_size_mb=2048";

/// Runs programs with no network, no other programs, no signals to other processes, and no writing outside one folder.
#[derive(Clone, Debug)]
pub struct Sandbox {
    confine: bool,
}

/// How a program run by [`Sandbox::run`] ended.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stderr: String,
    pub timed_out: bool,
}

impl Sandbox {
    /// Fails, naming the cure, if the kernel cannot confine a process.
    pub fn new() -> Result<Self> {
        const CURE: &str = "or, inside a machine or container that you can afford to lose, pass --no-sandbox";
        const ASK_FOR_VERSION: u32 = 1;
        // SAFETY: with this flag the call reads no memory and changes nothing.
        let landlock =
            unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0_usize, ASK_FOR_VERSION) };
        if let Err(error) = os::check(landlock) {
            bail!(
                "drivers cannot be sandboxed, because Landlock is not available: {error}. Use Linux 5.13 or later with \
                 `landlock` in its `lsm=` list, and let a container make the landlock system calls; {CURE}"
            );
        }
        // SAFETY: this only asks a question.
        if let Err(error) = os::check(unsafe { libc::prctl(libc::PR_GET_SECCOMP) }) {
            bail!(
                "drivers cannot be sandboxed, because seccomp is not available: {error}. Use a kernel built with \
                 CONFIG_SECCOMP_FILTER; {CURE}"
            );
        }
        Ok(Self { confine: true })
    }

    /// For `--no-sandbox`: resource limits only.
    pub fn disabled() -> Self {
        Self { confine: false }
    }

    pub(super) fn spawn(&self, job: Job) -> Result<Child> {
        spawn(job, self.confine)
    }

    /// Runs a program to its end in `scratch`, killing it after `timeout` or if it uses too much. Its standard output is
    /// discarded, and a sanitizer's report is left unsymbolized.
    pub fn run(&self, program: &Path, args: &[OsString], scratch: &Path, timeout: Duration) -> Result<Finished> {
        self.run_with("", program, args, scratch, timeout)
    }

    /// The same, with more of ASan's options.
    pub fn run_with(
        &self,
        options: &str,
        program: &Path,
        args: &[OsString],
        scratch: &Path,
        timeout: Duration,
    ) -> Result<Finished> {
        let (mut pipe, stderr) = io::pipe()?;
        os::set_flags(&pipe, libc::O_NONBLOCK)?;
        let options = format!("{REPORTING_OPTIONS}:{options}");
        let env = &[("ASAN_OPTIONS", options.as_str())];
        // Reports take a descriptor of their own, which the library can neither close nor redirect.
        let log = OwnedFd::from(stderr);
        let (stderr, inherit) = (log.try_clone()?.into(), &[(log.as_fd(), fd::LOG)]);
        let mut child = self.spawn(Job { program, args, env, scratch, stderr, inherit, fork_server: false })?;
        drop(log);

        let started = Instant::now();
        let mut watched = started;
        let mut stderr = Vec::new();
        let mut timed_out = false;
        let mut chunk = vec![0; 64 << 10];
        let status = loop {
            // Asked before reading, so that nothing written by a process that has ended is missed.
            let status = child.try_wait()?;
            match (pipe.read(&mut chunk), status) {
                (Ok(count @ 1..), _) => stderr.extend_from_slice(&chunk[..count]),
                (_, Some(status)) => break status,
                (Err(error), None) if error.kind() == ErrorKind::WouldBlock => {
                    os::wait(pipe.as_fd(), None, WATCH_INTERVAL);
                }
                (_, None) => thread::sleep(Duration::from_millis(1)),
            }
            if stderr.len() > 2 * STDERR_KEPT {
                stderr.drain(..stderr.len() - STDERR_KEPT);
            }
            if status.is_none() && watched.elapsed() >= WATCH_INTERVAL {
                watched = Instant::now();
                timed_out = started.elapsed() >= timeout;
                if timed_out || excess(child.id()).is_some() || overfull(scratch, 16 * MAX_SCRATCH_FILES) {
                    child.kill()?;
                }
            }
        };
        Ok(Finished { status, stderr: String::from_utf8_lossy(&stderr).into_owned(), timed_out })
    }
}

/// Says what a process has too much of, if anything.
pub(super) fn excess(pid: u32) -> Option<String> {
    let usage = os::usage(pid)?;
    if usage.resident_bytes > MAX_RESIDENT_BYTES {
        return Some(format!("it used more than {} MB of memory", MAX_RESIDENT_BYTES >> 20));
    }
    (usage.threads > MAX_THREADS).then(|| format!("it started more than {MAX_THREADS} threads"))
}

/// Empties a driver's folder if it holds too much.
pub(super) fn trim(scratch: &Path) {
    if overfull(scratch, MAX_SCRATCH_FILES) {
        empty(scratch);
    }
}

fn overfull(scratch: &Path, max_files: usize) -> bool {
    let mut bytes = 0;
    WalkDir::new(scratch).min_depth(1).into_iter().flatten().enumerate().any(|(index, entry)| {
        bytes += entry.metadata().map_or(0, |metadata| metadata.len());
        index >= max_files || bytes > MAX_SCRATCH_BYTES
    })
}

/// Removes what it can from a driver's folder, following no links. The driver may be adding to it meanwhile.
pub(super) fn empty(scratch: &Path) {
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overfull_folder_is_emptied_without_following_links() {
        let (scratch, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("kept"), "").unwrap();
        std::os::unix::fs::symlink(outside.path(), scratch.path().join("link")).unwrap();
        fs::create_dir(scratch.path().join("folder")).unwrap();
        let entries = |folder: &Path| fs::read_dir(folder).unwrap().count();
        trim(scratch.path());
        assert_eq!(entries(scratch.path()), 2);

        fs::File::create(scratch.path().join("folder/big")).unwrap().set_len(MAX_SCRATCH_BYTES + 1).unwrap();
        trim(scratch.path());
        assert_eq!((entries(scratch.path()), entries(outside.path())), (0, 1));
    }
}
