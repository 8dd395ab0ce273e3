//! Watches a command and everything it starts, with ptrace.
//!
//! Watching changes nothing in the build: it uses its own compilers, wherever they were configured, and no wrapper's path
//! can end up in its files. Processes stop only when they fork, exec or exit, so the cost is small.

use super::Stop;
use super::divert::divert;
use crate::Error;
use libc::{c_int, pid_t};
use std::collections::{HashMap, HashSet};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How often to ask whether to stop.
const POLL: Duration = Duration::from_millis(10);
/// How long a build that is told to stop has to remove its half-written files.
const GRACE: Duration = Duration::from_secs(2);

const OPTIONS: c_int = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

/// Is told of programs while they are stopped, so the files that they use cannot change.
pub trait Observer: Send {
    type Job;

    /// A program is about to run. Returning a job follows it to its end, and hides the programs that it starts.
    fn started(&mut self, arguments: Vec<String>, environment: &[String], directory: &Path) -> Option<Self::Job>;

    /// The program is exiting with status 0.
    fn succeeded(&mut self, job: Self::Job);

    /// A program to run in place of the one that this process has just loaded, with the same arguments.
    fn stand_in(&mut self, _pid: pid_t) -> Option<PathBuf> {
        None
    }

    /// A process or thread is gone.
    fn ended(&mut self, _pid: pid_t, _status: ExitStatus) {}
}

/// The processes and threads that are being watched.
#[derive(Default)]
struct Tracees(Mutex<HashSet<pid_t>>);

impl Tracees {
    fn lock(&self) -> std::sync::MutexGuard<'_, HashSet<pid_t>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn signal(&self, signal: c_int) {
        for &pid in self.lock().iter() {
            // SAFETY: this takes no pointers.
            unsafe { libc::kill(pid, signal) };
        }
    }
}

/// Runs a command to its end, with its output on our stderr. Once `stop` is true, all that it started is ended.
pub fn watch(
    command: &[String],
    directory: &Path,
    observer: &mut impl Observer,
    stop: Stop,
) -> Result<ExitStatus, Error> {
    let attached = Tracees::default();
    // A tracer is a thread. When it ends, the kernel releases any daemon that the build left running.
    let status = std::thread::scope(|scope| {
        let tracer =
            scope.spawn(|| follow(spawn(command, directory)?, observer, &attached, stop).map_err(Error::CannotTrace));
        let mut asked: Option<Instant> = None;
        while !tracer.is_finished() {
            if asked.is_none() && stop() {
                asked = Some(Instant::now());
                attached.signal(libc::SIGTERM);
            } else if asked.is_some_and(|asked| asked.elapsed() > GRACE) {
                attached.signal(libc::SIGKILL);
            }
            std::thread::sleep(POLL);
        }
        tracer.join().expect("the tracer panicked")
    });
    if stop() { Err(Error::Interrupted) } else { status }
}

fn spawn(words: &[String], directory: &Path) -> Result<pid_t, Error> {
    let (program, arguments) = words.split_first().ok_or(Error::NoCommand(String::new()))?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(directory).stdout(std::io::stderr());
    // LeakSanitizer needs ptrace for itself, so it would fail any sanitized program that the build runs.
    command.env("LSAN_OPTIONS", "detect_leaks=0");
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| match libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        });
    }
    command.spawn().map(|child| child.id() as pid_t).map_err(|cause| match cause.raw_os_error() {
        Some(libc::EPERM | libc::ENOSYS) => Error::CannotTrace(cause),
        Some(libc::ENOENT) => Error::NoCommand(program.clone()),
        _ => Error::io("run", Path::new(program))(cause),
    })
}

fn follow<O: Observer>(root: pid_t, observer: &mut O, attached: &Tracees, stop: Stop) -> std::io::Result<ExitStatus> {
    let mut jobs: HashMap<pid_t, O::Job> = HashMap::new();
    // Those whose next program is a stand-in or, if that cannot be started, their own again.
    let mut diverted = HashSet::new();
    loop {
        // After a request to stop, this goes on until there is nothing left to wait for, which is an error.
        let (pid, status) = wait()?;
        if !libc::WIFSTOPPED(status) {
            attached.lock().remove(&pid);
            diverted.remove(&pid);
            observer.ended(pid, ExitStatus::from_raw(status));
            if pid == root && !stop() {
                return Ok(ExitStatus::from_raw(status));
            }
            jobs.remove(&pid);
            continue;
        }
        let mut event = status >> 16;
        let mut signal = if event == 0 { libc::WSTOPSIG(status) } else { 0 };
        // A process's first stop comes from being attached, and is no signal of the build's. The root's is its exec.
        if event == 0 && attached.lock().insert(pid) {
            signal = 0;
            if pid == root {
                set_options(pid);
                event = libc::PTRACE_EVENT_EXEC;
            }
        }
        if event == libc::PTRACE_EVENT_EXEC
            && !diverted.remove(&pid)
            && observer.stand_in(pid).is_some_and(|program| divert(pid, &program).is_some())
        {
            diverted.insert(pid);
        } else if event == libc::PTRACE_EVENT_EXEC
            && (jobs.is_empty() || !lineage(pid, root).any(|id| jobs.contains_key(&id)))
        {
            jobs.extend(announce(pid, observer).map(|job| (pid, job)));
        } else if event == libc::PTRACE_EVENT_EXIT
            && let Some(job) = jobs.remove(&pid)
            && exit_status(pid) == 0
        {
            observer.succeeded(job);
        }
        resume(pid, signal);
    }
}

fn announce<O: Observer>(pid: pid_t, observer: &mut O) -> Option<O::Job> {
    let list = |name: &str| {
        let bytes = std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect::<Vec<_>>()
    };
    observer.started(list("cmdline"), &list("environ"), &std::fs::read_link(format!("/proc/{pid}/cwd")).ok()?)
}

/// A process and its ancestors, up to the root.
fn lineage(pid: pid_t, root: pid_t) -> impl Iterator<Item = pid_t> {
    std::iter::successors(Some(pid), move |&pid| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok().filter(|_| pid != root)?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    })
}

/// The next stop or exit among this thread's tracees.
fn wait() -> std::io::Result<(pid_t, c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is valid for the write.
        let pid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        if pid > 0 {
            return Ok((pid, status));
        }
        let error = std::io::Error::last_os_error();
        if error.kind() != std::io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

// The requests below fail only if the tracee has been killed, which `wait` reports next.

fn set_options(pid: pid_t) {
    // SAFETY: this request takes no pointers.
    unsafe { libc::ptrace(libc::PTRACE_SETOPTIONS, pid, 0usize, OPTIONS as usize) };
}

fn resume(pid: pid_t, signal: c_int) {
    // SAFETY: this request takes no pointers.
    unsafe { libc::ptrace(libc::PTRACE_CONT, pid, 0usize, signal as usize) };
}

fn exit_status(pid: pid_t) -> libc::c_ulong {
    let mut status = libc::c_ulong::MAX;
    // SAFETY: this request writes one unsigned long, and `status` is valid for that.
    unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, pid, 0usize, &raw mut status) };
    status
}
