//! One folder for a command's temporary files, which is removed however the command ends.
//!
//! A signal handler cannot remove a tree, so a child process does it, as soon as a pipe from this one closes. On a signal
//! the handler closes the pipe, waits for the child, and lets the signal take its course. The command therefore stops at
//! once, and never reports on work that was cut short.

use anyhow::{Context, Result};
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};

/// The second try is for a file that a compiler or a driver made during the first.
const SWEEP: &str = r#"read -r _; rm -rf -- "$0" || rm -rf -- "$0""#;

static PIPE: AtomicI32 = AtomicI32::new(-1);
static SWEEPER: AtomicI32 = AtomicI32::new(-1);

/// While this lives, `tempfile` makes everything in the folder. A process can have only one.
pub struct Temporary(());

impl Temporary {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("fuzzwright-").tempdir();
        let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SWEEP]).arg(folder.path()).env("PATH", "/usr/bin:/bin");
        // In a group of its own, Ctrl-C does not reach it.
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        SWEEPER.store(command.spawn().context("cannot run /bin/sh")?.id() as i32, Ordering::SeqCst);
        PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
        tempfile::env::override_temp_dir(&folder.keep()).ok();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler is async-signal-safe. A signal that was ignored, as under `nohup`, stays so.
            unsafe {
                if libc::signal(signal, on_signal as *const () as libc::sighandler_t) == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
        Ok(Self(()))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        sweep();
    }
}

extern "C" fn on_signal(signal: libc::c_int) {
    sweep();
    // SAFETY: both calls are async-signal-safe, and the default action is always valid.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn sweep() {
    // SAFETY: both calls are async-signal-safe. The swap means that the pipe is closed only once.
    unsafe {
        libc::close(PIPE.swap(-1, Ordering::SeqCst));
        libc::waitpid(SWEEPER.load(Ordering::SeqCst), std::ptr::null_mut(), 0);
    }
}
