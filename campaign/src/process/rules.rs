//! What a sandboxed process may do: a Landlock ruleset for files, and a seccomp filter for everything else.
//!
//! The filter lists what is allowed, since drivers often run as root and new system calls keep appearing. Anything else
//! fails with `ENOSYS`, which is also what makes libc fall back from `clone3` to the `clone` that can be inspected.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result};
use fuzzwright_wire::message::PROBE_CLONE_FLAGS;
use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

/// Stands for the child's own pid in the filter, until the child exists and can put in the real one.
pub const OWN_PID: u32 = 0x7ff0_0ff1;

/// Reading is allowed everywhere but in `/dev`, since libraries load data files from wherever they were installed.
/// Writing is allowed only beneath `scratch`.
pub fn files(program: &Path, scratch: &Path) -> Result<OwnedFd> {
    let abi = ABI::V6;
    // The filter denies `execve` outright, which also stops the loader from being used to run something else.
    let handled = AccessFs::from_all(abi) & !(AccessFs::Execute | AccessFs::ReadDir);
    let special = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::MakeSock | AccessFs::MakeFifo;
    let readable = fs::read_dir("/")?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path != Path::new("/dev"))
        .chain(["/dev/zero".into(), "/dev/random".into(), "/dev/urandom".into(), program.into()]);
    let ruleset = Ruleset::default()
        .handle_access(handled)?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules([scratch], handled & !special))?;
    Option::from(ruleset).context("the kernel made no Landlock ruleset")
}

/// Calls that touch only the process itself, descriptors that it holds, or paths that Landlock guards.
#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory.
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise, SYS_mincore, SYS_msync, SYS_mlock, SYS_munlock,
    SYS_membarrier, SYS_memfd_create,
    // Descriptors.
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_lseek, SYS_close,
    SYS_dup, SYS_dup2, SYS_dup3, SYS_pipe, SYS_pipe2, SYS_eventfd2, SYS_ftruncate, SYS_flock, SYS_fsync, SYS_fdatasync,
    SYS_fadvise64, SYS_sendfile, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait,
    // Paths.
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_access, SYS_faccessat,
    SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getdents, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir,
    SYS_creat, SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_unlink, SYS_unlinkat, SYS_rename, SYS_renameat, SYS_renameat2,
    SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat,
    // Threads, and signals to the process itself.
    SYS_futex, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq, SYS_arch_prctl, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_getcpu,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_sigaltstack, SYS_restart_syscall, SYS_pause, SYS_wait4, SYS_exit, SYS_exit_group,
    // Time.
    SYS_time, SYS_times, SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_nanosleep, SYS_clock_nanosleep,
    SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Questions.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getpgrp,
    SYS_getresuid, SYS_getresgid, SYS_getpriority, SYS_getrlimit, SYS_getrusage, SYS_getrandom, SYS_sysinfo, SYS_uname,
    // The leak checker stops the process's threads with this. Landlock keeps it from reaching outside.
    SYS_ptrace,
];

/// The filter. It lets through one `execve`, ours, known by `password` in a register that the call does not use.
/// A `fork_server` may start probes, and each of those narrows the filter again for itself.
pub fn system_calls(password: u64, fork_server: bool) -> Result<BpfProgram> {
    let rule = |index, size, op, value| SeccompRule::new(vec![SeccompCondition::new(index, size, op, value)?]);
    let any_of = |index, values: &[u64]| -> Result<Vec<_>, _> {
        values.iter().map(|&value| rule(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)).collect()
    };
    let masked = |index, mask: c_int, value: c_int| {
        rule(index, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(mask as u64), value as u64)
    };
    // Early versions of Landlock let a file be truncated by opening it for reading.
    let opening = |index| -> Result<Vec<_>> {
        Ok(vec![masked(index, O_TRUNC, 0)?, masked(index, O_ACCMODE, O_WRONLY)?, masked(index, O_ACCMODE, O_RDWR)?])
    };
    let numbers = |values: &[c_int]| values.iter().map(|&value| value as u64).collect::<Vec<_>>();

    let leak_checker = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED;
    let mut clones = vec![masked(0, CLONE_THREAD, CLONE_THREAD)?, masked(0, -1, leak_checker)?];
    if fork_server {
        clones.extend(any_of(0, &[PROBE_CLONE_FLAGS])?);
    }
    // Not F_SETOWN, F_SETLEASE or F_NOTIFY, which signal or hold up other processes.
    let fcntls = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW];
    let prctls =
        [PR_SET_NAME, PR_GET_NAME, PR_SET_VMA, PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_SET_PTRACER, PR_SET_SECCOMP];
    let mut prctls = any_of(0, &numbers(&prctls))?;
    prctls.push(SeccompRule::new(vec![
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, PR_SET_PDEATHSIG as u64)?,
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, SIGKILL as u64)?,
    ])?);

    let mut rules: BTreeMap<c_long, Vec<SeccompRule>> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    rules.extend([
        (SYS_execve, vec![rule(3, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, password)?]),
        (SYS_clone, clones),
        (SYS_open, opening(1)?),
        (SYS_openat, opening(2)?),
        (SYS_fcntl, any_of(1, &numbers(&fcntls))?),
        (SYS_ioctl, any_of(1, &[TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIOCLEX])?),
        (SYS_prctl, prctls),
        (SYS_prlimit64, any_of(0, &[0])?),
        (SYS_tgkill, if fork_server { Vec::new() } else { any_of(0, &[OWN_PID.into()])? }),
    ]);
    let denied = SeccompAction::Errno(ENOSYS as u32);
    Ok(SeccompFilter::new(rules, denied, SeccompAction::Allow, TargetArch::x86_64)?.try_into()?)
}
