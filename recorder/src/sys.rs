//! The C library, behind safe functions.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

#[repr(C)]
struct Span(usize, usize);

unsafe extern "C" {
    fn process_vm_readv(pid: c_int, to: *const Span, _: usize, from: *const Span, _: usize, flags: usize) -> isize;
    fn mmap(at: usize, length: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    fn pread(fd: c_int, to: *mut u8, length: usize, offset: i64) -> isize;
    fn pwrite(fd: c_int, from: usize, length: usize, offset: i64) -> isize;
    fn getrlimit(resource: c_int, limits: &mut [usize; 2]) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn ftell(stream: usize) -> i64;
    pub safe fn dup2(from: c_int, to: c_int) -> c_int;
    pub safe fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64;
    pub safe fn pthread_atfork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

/// A file through which memory is copied, in the sandbox. There the quicker way is not allowed, and no test counts descriptors.
pub static RELAY: OnceLock<std::fs::File> = OnceLock::new();

/// Whether a file may grow to this size. If not, trying would end the process.
pub fn may_write(size: usize) -> bool {
    const FILE_SIZE: c_int = 1;
    let mut limits = [0; 2];
    // SAFETY: the call writes two words.
    unsafe { getrlimit(FILE_SIZE, &mut limits) == 0 && limits[0] >= size }
}

/// As many of these bytes of our own memory as can be read.
pub fn read(address: usize, length: usize) -> Vec<u8> {
    if let Some(relay) = RELAY.get() {
        // SAFETY: the kernel checks the address.
        let count = unsafe { pwrite(relay.as_raw_fd(), address, length, 0) };
        return read_file(relay.as_raw_fd(), count.max(0) as usize).unwrap_or_default();
    }
    let mut bytes = vec![0; length];
    let (to, from) = (Span(bytes.as_mut_ptr() as usize, length), Span(address, length));
    // SAFETY: `to` is valid for the write, and the kernel checks `from`.
    let count = unsafe { process_vm_readv(std::process::id() as c_int, &to, 1, &from, 1, 0) };
    bytes.truncate(count.max(0) as usize);
    bytes
}

/// The start of an open file. Opening it again would drop the program's locks on it.
pub fn read_file(fd: c_int, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    // SAFETY: `bytes` is valid for the write.
    (unsafe { pread(fd, bytes.as_mut_ptr(), length, 0) } == length as isize).then_some(bytes)
}

/// Whether a descriptor can be read, and whether it can be written.
pub fn access(fd: c_int) -> (bool, bool) {
    const GET_FLAGS: c_int = 3;
    // SAFETY: this command takes no argument.
    let mode = unsafe { fcntl(fd, GET_FLAGS) } & 3;
    (mode == 0 || mode == 2, mode == 1 || mode == 2)
}

/// # Safety
/// `stream` must be an open `FILE`.
pub unsafe fn position(stream: usize) -> u64 {
    // SAFETY: the caller's.
    unsafe { ftell(stream) }.max(0) as u64
}

pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the location is this thread's, and lasts as long as it does.
    let saved = unsafe { *__errno_location() };
    work();
    // SAFETY: as above.
    unsafe { *__errno_location() = saved };
}

/// Part of a file, mapped for the rest of the process's life.
#[derive(Clone, Copy)]
pub struct Mapping {
    start: usize,
    length: usize,
}

impl Mapping {
    const READ_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    const FIXED: c_int = 0x10;

    pub fn open(path: &Path, length: usize) -> Option<Self> {
        Self::of(&std::fs::File::options().read(true).write(true).open(path).ok()?, length)
    }

    pub fn of(file: &std::fs::File, length: usize) -> Option<Self> {
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(0, length, Self::READ_WRITE, Self::SHARED, file.as_raw_fd(), 0) } as isize;
        (start != -1).then_some(Self { start: start as usize, length })
    }

    /// # Safety
    /// The memory must be whole pages that last, and that only ever hold plain bytes.
    pub unsafe fn existing(start: usize, length: usize) -> Self {
        Self { start, length }
    }

    /// Puts a file behind this memory.
    pub fn back_with(self, file: &std::fs::File, offset: usize) {
        let flags = Self::SHARED | Self::FIXED;
        // SAFETY: the pages hold plain bytes, and stay readable and writable.
        unsafe { mmap(self.start, self.length, Self::READ_WRITE, flags, file.as_raw_fd(), offset as i64) };
    }

    pub fn length(self) -> usize {
        self.length
    }

    /// Other threads and processes may be writing to these.
    pub fn words(self) -> &'static [AtomicU64] {
        // SAFETY: the memory is aligned to a page and is never unmapped.
        unsafe { std::slice::from_raw_parts(self.start as *const AtomicU64, self.length / 8) }
    }

    pub fn write(self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.length);
        // SAFETY: the range is inside the mapping, which `bytes` is no part of.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), (self.start + offset) as *mut u8, bytes.len()) };
    }

    pub fn copy(self, offset: usize, length: usize) -> Vec<u8> {
        read(self.start + offset, length.min(self.length - offset))
    }
}
