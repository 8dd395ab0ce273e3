//! Runs a compiler so that it can be stopped, and never outlives this process.

use crate::interrupt;
use anyhow::{Context, Result, bail};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);
const OUT_OF_ROOM: [&str; 4] =
    ["No space left on device", "Disk quota exceeded", "File too large", "File size limit exceeded"];

/// How a compile went.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Built {
    Done,
    /// The code is at fault. Holds the compiler's messages.
    Refused(String),
    /// The time ran out, or the user asked to stop.
    Cancelled,
}

impl Built {
    /// Goes on to the next step if this one succeeded.
    pub fn and_then(self, next: impl FnOnce() -> Result<Built>) -> Result<Built> {
        if self == Built::Done { next() } else { Ok(self) }
    }
}

/// Runs `command` with its temporary files in `scratch`. A fault of the machine, not of the code, is an error.
pub fn run(command: &mut Command, scratch: &Path, deadline: Option<Instant>) -> Result<Built> {
    command.env("TMPDIR", scratch).env("LC_ALL", "C").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: `prctl` is async-signal-safe, and the closure touches no memory.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    let program = Path::new(command.get_program()).display().to_string();
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let mut stderr = child.stderr.take().context("the compiler has no standard error")?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut log = Vec::new();
        sender.send(stderr.read_to_end(&mut log).map(|_| log))
    });
    let log = loop {
        match receiver.recv_timeout(POLL) {
            Ok(log) => break log.unwrap_or_default(),
            Err(RecvTimeoutError::Disconnected) => break Vec::new(),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if interrupt::requested() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            // SAFETY: the child has not been waited for, so its id still names its own process group.
            unsafe { libc::kill(-(child.id() as libc::pid_t), libc::SIGKILL) };
            child.wait()?;
            return Ok(Built::Cancelled);
        }
    };
    let (status, log) = (child.wait()?, String::from_utf8_lossy(&log).into_owned());
    if status.success() {
        return Ok(Built::Done);
    }
    // A linker that maps its output dies of SIGBUS on a full disk, and says nothing of the cause.
    let bus_error = log.contains("Bus error").then_some(&"the linker could not write its output");
    if let Some(cause) = OUT_OF_ROOM.iter().find(|cause| log.contains(*cause)).or(bus_error) {
        bail!("cannot compile in {}: {cause}; make room and run the command again", scratch.display());
    }
    if status.code().is_none() {
        bail!("{program} ended with {status}; check that the machine has memory and disk to spare");
    }
    Ok(Built::Refused(log))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, deadline: Option<Instant>) -> Result<Built> {
        run(Command::new("sh").args(["-c", script]), &std::env::temp_dir(), deadline)
    }

    #[test]
    fn faults_of_the_code_and_of_the_machine_are_told_apart() {
        assert_eq!(shell("true", None).unwrap(), Built::Done);
        assert_eq!(shell("echo bad >&2; exit 1", None).unwrap(), Built::Refused("bad\n".into()));
        let full = shell("echo 'error: No space left on device' >&2; exit 1", None).unwrap_err();
        assert!(full.to_string().contains("make room"));
    }

    #[test]
    fn a_compile_stops_at_its_deadline() {
        assert_eq!(shell("sleep 600", Some(Instant::now())).unwrap(), Built::Cancelled);
    }
}
