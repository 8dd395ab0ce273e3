//! What the runtime uses of glibc and of the sanitizers, on x86-64 Linux. It cannot use the `libc` crate, because it is
//! compiled without cargo.

use std::arch::asm;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

pub const SIGILL: c_int = 4;
pub const SIGTRAP: c_int = 5;
pub const SIGABRT: c_int = 6;
pub const SIGBUS: c_int = 7;
pub const SIGFPE: c_int = 8;
pub const SIGKILL: c_int = 9;
pub const SIGSEGV: c_int = 11;
/// A real-time signal from the middle of the range, which a library is unlikely to want.
pub const SIGTICK: c_int = 47;

pub const CLOCK_MONOTONIC: c_int = 1;
pub const CLOCK_PROCESS_CPU: c_int = 2;
/// Unlike the process's clock, this stays exact while a CPU timer is running.
const CLOCK_THREAD_CPU: c_int = 3;

/// System call numbers.
pub mod call {
    use std::ffi::c_long;
    pub const CLOSE: c_long = 3;
    pub const MMAP: c_long = 9;
    pub const MADVISE: c_long = 28;
    pub const DUP2: c_long = 33;
    pub const CLONE: c_long = 56;
    pub const WAIT4: c_long = 61;
    pub const PRCTL: c_long = 157;
    pub const GETTID: c_long = 186;
    pub const TIMER_CREATE: c_long = 222;
    pub const TIMER_SETTIME: c_long = 223;
    pub const CLOCK_GETTIME: c_long = 228;
    pub const EXIT_GROUP: c_long = 231;
    pub const TGKILL: c_long = 234;
}

unsafe extern "C" {
    pub fn syscall(number: c_long, ...) -> c_long;
    fn sigaction(signal: c_int, action: *const SigAction, old: *mut SigAction) -> c_int;
    fn sigaltstack(stack: *const [usize; 3], old: *mut [usize; 3]) -> c_int;
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn setvbuf(stream: *mut c_void, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    static stderr: *mut c_void;

    pub safe fn __asan_region_is_poisoned(start: usize, size: usize) -> usize;
    pub fn __asan_unpoison_memory_region(start: usize, size: usize);
    pub safe fn __sanitizer_set_report_fd(fd: usize);
    pub safe fn __sanitizer_set_death_callback(callback: extern "C" fn());
    pub safe fn __lsan_do_recoverable_leak_check() -> c_int;
    pub fn __lsan_disable();
    pub fn __lsan_enable();
    pub safe fn __asan_report_present() -> bool;

    // Defined by the linker script.
    safe static fuzzwright_code_start: [u8; 0];
    safe static fuzzwright_driver_start: [u8; 0];
    safe static fuzzwright_code_end: [u8; 0];
}

/// The code of the library and the driver, without that of libc, the sanitizers, libFuzzer or the runtime.
pub fn target_code() -> Range<usize> {
    fuzzwright_code_start.as_ptr().addr()..fuzzwright_code_end.as_ptr().addr()
}

/// Gives each return address on the stack, innermost first, for as long as `visit` asks for more.
pub fn backtrace(mut visit: &mut dyn FnMut(usize) -> bool) {
    extern "C" fn each(frame: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes one of its frames, and the pointer that it was given.
        let (pc, visit) = unsafe { (_Unwind_GetIP(frame), &mut *visit.cast::<&mut dyn FnMut(usize) -> bool>()) };
        c_int::from(!visit(pc))
    }
    // SAFETY: `each` expects this type of pointer, which outlives the walk.
    unsafe { _Unwind_Backtrace(each, (&raw mut visit).cast()) };
}

/// Adds a frame in [`target_code`] to the hash of a stack. The driver's frames are all alike, and its code comes last,
/// so the hash is the same after a rebuild.
pub fn mix_frame(hash: u64, pc: usize) -> u64 {
    let offset = if pc < fuzzwright_driver_start.as_ptr().addr() { pc - target_code().start } else { usize::MAX };
    (hash.rotate_left(23) ^ offset as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The byte by which ASan says why an address may not be used, or 0.
pub fn poison_at(address: usize) -> u8 {
    const SHADOW_START: usize = 0x7fff_8000;
    const HIGH_MEMORY: Range<usize> = 0x1000_7fff_8000..0x7fff_ffff_f000;
    if !HIGH_MEMORY.contains(&address) {
        return 0;
    }
    // SAFETY: the shadow of this range is always mapped.
    let shadow = unsafe { ptr::with_exposed_provenance::<[u8; 2]>(SHADOW_START + address / 8).read() };
    // A small value stands for the last bytes of an object, and the reason follows it.
    shadow.into_iter().find(|&byte| byte >= 0x80).unwrap_or(0)
}

/// Ends the process with no clean-up, and past every wrapper of `exit`.
pub fn quit(status: c_int) -> ! {
    loop {
        // SAFETY: the call takes an integer.
        unsafe { syscall(call::EXIT_GROUP, c_long::from(status)) };
    }
}

/// Closes one of the descriptors that the campaign passed, which nothing in this process owns.
pub fn close(fd: c_int) {
    // SAFETY: the call takes an integer.
    unsafe { syscall(call::CLOSE, c_long::from(fd)) };
}

/// Tells the calling thread from others.
pub fn thread() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at `fs:0`.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The CPU time of the calling thread.
pub fn cpu_time() -> Duration {
    let mut time = [0_u64; 2];
    // SAFETY: the array has the layout of a `timespec`.
    unsafe { syscall(call::CLOCK_GETTIME, c_long::from(CLOCK_THREAD_CPU), time.as_mut_ptr()) };
    Duration::new(time[0], time[1] as u32)
}

/// Allocates nothing, so a signal handler may call it. Fails if the library has used up the descriptors.
pub fn resident_bytes() -> Option<usize> {
    let mut text = [0; 128];
    let length = File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
    Some(str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse::<usize>().ok()? * 4096)
}

/// Sends standard error where standard output goes, which is nowhere, and buffers it.
pub fn silence_stderr() {
    const FULLY_BUFFERED: c_int = 0;
    let buffer = vec![0; 8192].leak();
    // SAFETY: the buffer is never freed, and the stream is libc's own.
    unsafe {
        syscall(call::DUP2, 1_usize, 2_usize);
        setvbuf(stderr, buffer.as_mut_ptr(), FULLY_BUFFERED, buffer.len());
    }
}

/// Readable and writable memory that is never unmapped: shared with the file's other users, or else private.
pub fn map(size: usize, file: Option<c_int>) -> *mut u8 {
    const READ_WRITE: c_long = 3;
    const SHARED: c_long = 1;
    const PRIVATE_ANONYMOUS: c_long = 0x22;
    let (flags, fd) = file.map_or((PRIVATE_ANONYMOUS, -1), |fd| (SHARED, c_long::from(fd)));
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let address = unsafe { syscall(call::MMAP, 0_usize, size, READ_WRITE, flags, fd, 0_usize) };
    assert!(address != -1, "cannot map memory");
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Asks for a block to be backed by huge pages, if the kernel has any.
pub fn prefer_huge_pages(start: usize, size: usize) {
    const HUGE_PAGES: c_long = 14;
    // SAFETY: this advice changes no contents.
    unsafe { syscall(call::MADVISE, start & !4095, size, HUGE_PAGES) };
}

/// The start of a `ucontext_t`: the registers of the code that a signal interrupted.
#[repr(C)]
pub struct SignalContext {
    _before: [usize; 15],
    pub rbp: usize,
    _rbx_rdx: [usize; 2],
    rax: isize,
    _rcx: usize,
    pub rsp: usize,
    pub rip: usize,
}

impl SignalContext {
    /// Whether the signal cut short a system call that was waiting.
    pub fn was_blocked(&self) -> bool {
        const EINTR: isize = 4;
        const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
        // SAFETY: the two bytes are on the page that is being executed.
        let last_instruction = || unsafe { ptr::with_exposed_provenance::<[u8; 2]>(self.rip - 2).read() };
        self.rax == -EINTR && self.rip % 4096 >= 2 && last_instruction() == SYSCALL_INSTRUCTION
    }
}

pub type Handler = extern "C" fn(signal: c_int, info: *mut c_void, context: &mut SignalContext);

#[repr(C)]
struct SigAction {
    handler: Handler,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

/// The handler runs on the alternate stack with other signals held. Interrupted system calls are not restarted.
pub fn handle(signal: c_int, handler: Handler) {
    const SIGINFO_ONSTACK: c_int = 0x0800_0004;
    let action = SigAction { handler, mask: [u64::MAX; 16], flags: SIGINFO_ONSTACK, restorer: 0 };
    // SAFETY: the struct has glibc's layout, and the handler has the signature that SA_SIGINFO asks for.
    unsafe { sigaction(signal, &action, ptr::null_mut()) };
}

/// Lets this thread's signal handlers run even when its stack has overflowed.
pub fn use_alternate_stack() {
    const SIZE: usize = 256 << 10;
    // SAFETY: the array has the layout of a `stack_t`, and the memory is never unmapped.
    unsafe { sigaltstack(&[map(SIZE, None).addr(), 0, SIZE], ptr::null_mut()) };
}

/// A timer that sends [`SIGTICK`] to the thread that made it.
#[derive(Clone, Copy)]
pub struct Timer(c_int);

impl Timer {
    pub fn new(clock: c_int) -> Self {
        const TO_THREAD: c_int = 4;
        let mut id = 0;
        // SAFETY: the array has the layout of a `sigevent`, and `id` is the kernel's `timer_t`.
        let result = unsafe {
            let mut event = [0; 16];
            event[2..5].copy_from_slice(&[SIGTICK, TO_THREAD, syscall(call::GETTID) as c_int]);
            syscall(call::TIMER_CREATE, c_long::from(clock), event.as_ptr(), &raw mut id)
        };
        assert!(result == 0, "cannot create a timer");
        Self(id)
    }

    /// A `first` of zero stops the timer.
    pub fn set(self, first: Duration, period: Duration) {
        let times = [period, first].map(|time| [time.as_secs(), time.subsec_nanos().into()]);
        // SAFETY: the array has the layout of an `itimerspec`.
        unsafe { syscall(call::TIMER_SETTIME, c_long::from(self.0), 0_usize, times.as_ptr(), 0_usize) };
    }
}
