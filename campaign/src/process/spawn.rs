//! Starts a confined process that cannot outlive this one.
//!
//! Between `fork` and `exec` only system calls are safe, so everything is prepared beforehand as a [`Confinement`].

use std::ffi::{CString, OsStr, OsString, c_char};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::{env, io, iter, ptr, thread};

use anyhow::{Context, Result};
use fuzzwright_wire::message::fd;
use seccompiler::BpfProgram;

use super::os::{self, check};
use super::{embed, rules};

/// A write past this fails. It also bounds what a driver's logs can hold.
const MAX_FILE_SIZE: u64 = 64 << 20;
/// Below the numbers of the descriptors that a driver inherits from us, so that `dup2` cannot replace those.
const MAX_DESCRIPTORS: u64 = 512;
/// The usual size, so that a stack overflow seen here is seen by whoever runs the reproducer.
const STACK_SIZE: u64 = 8 << 20;
/// Above the numbers of the inherited descriptors.
const SPARE_DESCRIPTORS: RawFd = 800;

pub struct Job<'a> {
    pub program: &'a Path,
    pub args: &'a [OsString],
    pub env: &'a [(&'a str, &'a str)],
    pub scratch: &'a Path,
    pub stderr: File,
    /// Descriptors to inherit, each with the number that it takes in the child. One must be the log.
    pub inherit: &'a [(BorrowedFd<'a>, RawFd)],
    pub fork_server: bool,
}

/// Without `confine`, only the resource limits and the death with the parent apply.
pub fn spawn(job: Job, confine: bool) -> Result<Child> {
    let program = path::absolute(job.program)?;
    fs::create_dir_all(job.scratch).with_context(|| format!("cannot create {}", job.scratch.display()))?;
    let scratch = path::absolute(job.scratch)?;

    let variable = |name: &str, value: &OsStr| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat());
    let loader_path = env::var_os("LD_LIBRARY_PATH");
    let (preload, preload_path) =
        (os::sealed_file(c"preload", embed::PRELOAD)?, format!("/proc/self/fd/{}", fd::PRELOAD));
    let inherit = [job.inherit, &[(preload.as_fd(), fd::PRELOAD)]].concat();
    let variables = (job.env.iter().map(|&(name, value)| (name, OsStr::new(value))))
        .chain([("HOME", scratch.as_os_str()), ("TMPDIR", scratch.as_os_str()), ("LD_PRELOAD", preload_path.as_ref())])
        // LLVM's OpenMP runtime aborts when it may not pin its threads to cores.
        .chain([("KMP_AFFINITY", OsStr::new("disabled"))])
        .chain(loader_path.as_deref().map(|value| ("LD_LIBRARY_PATH", value)));
    let args = iter::once(program.as_os_str()).chain(job.args.iter().map(OsString::as_os_str));
    let password = RandomState::new().hash_one(0);
    let mut confinement = Confinement {
        parent: std::process::id(),
        args: CStrings::new(args.map(|arg| CString::new(arg.as_bytes())).collect::<Result<_, _>>()?),
        env: CStrings::new(variables.map(|(name, value)| variable(name, value)).collect::<Result<_, _>>()?),
        inherit: inherit.iter().map(|&(fd, number)| Ok((spare(fd)?, number))).collect::<Result<_>>()?,
        rules: match confine {
            true => Some((
                spare(rules::files(&program, &scratch)?.as_fd())?,
                rules::system_calls(password, job.fork_server)?,
            )),
            false => None,
        },
        password,
    };

    let mut command = Command::new(&program);
    command.current_dir(&scratch).stdin(Stdio::null()).stdout(Stdio::null()).stderr(job.stderr);
    // SAFETY: `enter` makes system calls and nothing else: it takes no lock and allocates nothing.
    unsafe { command.pre_exec(move || confinement.enter()) };
    spawn_from_lasting_thread(command).with_context(|| format!("cannot start {}", program.display()))
}

/// A copy of a descriptor, out of the way of the numbers that the child's copies take.
fn spare(fd: BorrowedFd) -> Result<OwnedFd> {
    // SAFETY: F_DUPFD_CLOEXEC takes an integer.
    let copy = check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD_CLOEXEC, SPARE_DESCRIPTORS) })
        .context("too few file descriptors are allowed; raise the limit with `ulimit -n 4096`")?;
    // SAFETY: the descriptor is new, and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(copy as RawFd) })
}

/// The kernel kills a child when the *thread* that started it ends, so one thread that never ends starts them all.
fn spawn_from_lasting_thread(command: Command) -> Result<Child> {
    type Request = (Command, Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, answer) in requests {
                let child = command.spawn();
                drop(command);
                answer.send(child).ok();
            }
        });
        sender
    });
    let (answer, child) = mpsc::channel();
    SPAWNER.send((command, answer)).ok();
    Ok(child.recv()??)
}

/// A null-terminated array of C strings.
struct CStrings {
    _owners: Vec<CString>,
    addresses: Vec<usize>,
}

impl CStrings {
    fn new(strings: Vec<CString>) -> Self {
        let addresses = strings.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]).collect();
        Self { _owners: strings, addresses }
    }
}

struct Confinement {
    parent: u32,
    args: CStrings,
    env: CStrings,
    inherit: Vec<(OwnedFd, RawFd)>,
    rules: Option<(OwnedFd, BpfProgram)>,
    password: u64,
}

impl Confinement {
    /// Runs in the child. Returns only if something failed.
    fn enter(&mut self) -> io::Result<()> {
        // SAFETY: these calls take only integers, and affect only this process.
        unsafe {
            check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            if libc::getppid() as u32 != self.parent {
                libc::_exit(1);
            }
            // Away from the terminal and its Ctrl-C: the campaign decides when a driver stops.
            check(libc::setsid())?;
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            // Fixed addresses make crashes repeat, and spare ASan from re-executing itself. Containers may refuse.
            libc::personality(libc::ADDR_NO_RANDOMIZE as _);
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            for (fd, number) in &self.inherit {
                check(libc::dup2(fd.as_raw_fd(), *number))?;
            }
        }
        limit(libc::RLIMIT_CORE, 0)?;
        limit(libc::RLIMIT_FSIZE, MAX_FILE_SIZE)?;
        limit(libc::RLIMIT_STACK, STACK_SIZE)?;
        limit(libc::RLIMIT_NOFILE, MAX_DESCRIPTORS)?;
        if let Some((files, filter)) = &mut self.rules {
            drop_capabilities()?;
            // SAFETY: these calls take only integers.
            unsafe {
                check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
                check(libc::syscall(libc::SYS_landlock_restrict_self, files.as_raw_fd(), 0))?;
            }
            for instruction in filter.iter_mut().filter(|instruction| instruction.k == rules::OWN_PID) {
                instruction.k = std::process::id();
            }
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
        }
        let program: *const c_char = ptr::with_exposed_provenance(self.args.addresses[0]);
        let (args, env) = (self.args.addresses.as_ptr(), self.env.addresses.as_ptr());
        // SAFETY: both arrays are null-terminated, and `self` keeps their strings alive.
        check(unsafe { libc::syscall(libc::SYS_execve, program, args, env, self.password) }).map(drop)
    }
}

/// Sets a limit for good, or keeps the present one if that is lower.
fn limit(resource: libc::__rlimit_resource_t, value: u64) -> io::Result<()> {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to live `rlimit`s.
    unsafe {
        check(libc::getrlimit(resource, &mut old))?;
        let value = value.min(old.rlim_max);
        check(libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, rlim_max: value })).map(drop)
    }
}

/// Gives up all of root's powers but that of reading, without which a workspace in another user's home is out of reach.
/// Docker grants only the wider power that includes it. Landlock keeps that one from writing.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_DAC_OVERRIDE: u64 = 1;
    const CAP_DAC_READ_SEARCH: u64 = 2;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the low and then the high 32 capabilities.
    let mut sets = [0_u32; 6];
    // SAFETY: the arrays have the layouts that version 3 of these calls expects.
    unsafe {
        check(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        let reading = if sets[1] & (1 << CAP_DAC_READ_SEARCH) != 0 { CAP_DAC_READ_SEARCH } else { CAP_DAC_OVERRIDE };
        // Otherwise root's `exec` counts as an attempt to regain them, which turns random addresses back on.
        for capability in (0..64).filter(|&capability| capability != reading) {
            libc::prctl(libc::PR_CAPBSET_DROP, capability);
        }
        let kept = sets[1] & (1 << reading);
        check(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), [kept, kept, 0, 0, 0, 0].as_ptr())).map(drop)
    }
}
