//! Safe forms of the few system calls that `std` lacks.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

/// Turns a system call's result into an error if it is negative.
pub fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A nameless file in memory, to which every write appends.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is terminated, and the new descriptor has no other owner.
    let file = unsafe { File::from_raw_fd(check(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC))? as i32) };
    set_flags(&file, libc::O_APPEND)?;
    Ok(file)
}

/// A nameless file in memory that nobody can change.
pub fn sealed_file(name: &CStr, contents: &[u8]) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is terminated, and the new descriptor has no other owner.
    let mut file = unsafe { File::from_raw_fd(check(libc::memfd_create(name.as_ptr(), flags))? as i32) };
    file.write_all(contents)?;
    let seals = libc::F_SEAL_WRITE | libc::F_SEAL_GROW | libc::F_SEAL_SHRINK;
    // SAFETY: F_ADD_SEALS takes an integer.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;
    Ok(file)
}

/// Raises this process's limit on descriptors as far as it may go, and returns it.
pub fn allow_most_descriptors() -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to a live `rlimit`.
    unsafe {
        check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit))?;
        limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(1 << 16));
        check(libc::setrlimit(libc::RLIMIT_NOFILE, &limit))?;
    }
    Ok(limit.rlim_cur)
}

pub fn set_flags(file: &impl AsRawFd, flags: i32) -> io::Result<()> {
    // SAFETY: F_SETFL takes an integer.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, flags) }).map(drop)
}

/// The last `limit` bytes of a file, as text.
pub fn tail(file: &File, limit: u64) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(limit) as usize];
    let count = file.read_at(&mut bytes, length.saturating_sub(limit))?;
    Ok(String::from_utf8_lossy(&bytes[..count]).into_owned())
}

/// Waits until `readable` can be read, `writable` can be written, a signal arrives or the time is up.
pub fn wait(readable: BorrowedFd, writable: Option<BorrowedFd>, timeout: Duration) {
    let mut fds = [
        libc::pollfd { fd: readable.as_raw_fd(), events: libc::POLLIN, revents: 0 },
        libc::pollfd { fd: writable.map_or(-1, |fd| fd.as_raw_fd()), events: libc::POLLOUT, revents: 0 },
    ];
    // SAFETY: the array has the stated length.
    unsafe { libc::poll(fds.as_mut_ptr(), 2, timeout.as_millis() as i32) };
}

/// The CPU time of a process that has not been reaped.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both calls write only to the variable that they are given.
    let read =
        unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// What a process is using.
pub struct Consumption {
    pub resident_bytes: u64,
    pub threads: u64,
}

pub fn usage(pid: u32) -> Option<Consumption> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name in parentheses is field 2, and may hold anything.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Consumption { threads: field(20)?, resident_bytes: field(24)? * 4096 })
}
