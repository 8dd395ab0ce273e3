//! Runs an input so that a crash ends the input and not the process.
//!
//! [`run`] leaves a landing place on the stack. Whatever finds fault with the input records where it was, and jumps
//! there, dropping the frames between. ASan's checks come before the access that they guard, so memory is usually
//! still sound. The library's own state may not be, which is why the session keeps checking it, and why every failure
//! is run again in a fresh process before anything is believed.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use fuzzwright_wire::message::FailureKind;

use crate::host::TestOneInput;
use crate::link;
use crate::sys::{self, SignalContext};

/// The stack pointer to go back to, or 0 outside [`run`].
pub(super) static LANDING: AtomicUsize = AtomicUsize::new(0);
/// The only thread that can go back.
pub(super) static THREAD: AtomicUsize = AtomicUsize::new(0);

static KIND: AtomicU64 = AtomicU64::new(0);
static PLACE: AtomicU64 = AtomicU64::new(0);
/// The part of the stack that was abandoned.
static ABANDONED: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// How many frames of the library and driver tell one failure from another.
const FRAMES: usize = 3;
/// How many stack words are searched for a return address when there is no chain of frames.
const SEARCHED_WORDS: usize = 1024;
/// The campaign sets this limit.
const STACK_SIZE: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaughtFailure {
    pub kind: FailureKind,
    /// A hash of where it happened.
    pub place: u64,
}

/// Lets inputs that this thread runs be abandoned.
pub fn install() {
    THREAD.store(sys::thread(), Relaxed);
    sys::use_alternate_stack();
    for signal in [sys::SIGSEGV, sys::SIGBUS, sys::SIGFPE, sys::SIGILL, sys::SIGTRAP, sys::SIGABRT] {
        sys::handle(signal, on_deadly_signal);
    }
}

/// Whether the calling thread is inside [`run`].
pub fn is_armed() -> bool {
    LANDING.load(Relaxed) != 0 && THREAD.load(Relaxed) == sys::thread()
}

pub fn run(driver: TestOneInput, input: &[u8]) -> Result<(), CaughtFailure> {
    // SAFETY: the driver takes any bytes. The only Rust frames that an escape drops are those of the runtime's hooks.
    if unsafe { enter(input.as_ptr(), input.len(), driver) } {
        return Ok(());
    }
    let [low, high] = [0, 1].map(|end| ABANDONED[end].load(Relaxed));
    // SAFETY: those frames are dead, and never had the chance to remove their own red zones.
    unsafe { sys::__asan_unpoison_memory_region(low, high - low) };
    let kind = FailureKind::from_number(KIND.load(Relaxed)).unwrap_or(FailureKind::Crash);
    Err(CaughtFailure { kind, place: PLACE.load(Relaxed) })
}

/// Calls the driver, and returns true. [`escape`] makes it return false.
#[unsafe(naked)]
unsafe extern "C" fn enter(data: *const u8, size: usize, driver: TestOneInput) -> bool {
    naked_asm!(
        "push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15; push rax",
        "mov [rip + {landing}], rsp",
        "call rdx",
        "mov eax, 1",
        "jmp {leave}",
        landing = sym LANDING,
        leave = sym leave,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn escape() -> ! {
    naked_asm!("mov rsp, [rip + {landing}]; cld; xor eax, eax; jmp {leave}", landing = sym LANDING, leave = sym leave)
}

#[unsafe(naked)]
unsafe extern "C" fn leave() -> ! {
    naked_asm!(
        "mov qword ptr [rip + {landing}], 0",
        "pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
        landing = sym LANDING,
    )
}

/// Abandons the input, given the registers of a function that was just called, and the bad address or 0.
///
/// # Safety
/// [`is_armed`] must hold.
pub(super) unsafe extern "C" fn abandon(kind: u64, pc: usize, rsp: usize, rbp: usize, address: usize) -> ! {
    record(kind, pc, rsp, rbp);
    // One line can both overflow a block and use a freed one, and those are different bugs.
    PLACE.fetch_xor(sys::poison_at(address).into(), Relaxed);
    // SAFETY: `enter` is on this thread's stack.
    unsafe { escape() }
}

/// Abandons the input as soon as the signal handler returns. [`is_armed`] must hold.
pub(super) fn abandon_after_signal(kind: FailureKind, context: &mut SignalContext) {
    record(kind as u64, context.rip, context.rsp, context.rbp);
    context.rip = (escape as *const ()).expose_provenance();
}

extern "C" fn on_deadly_signal(signal: c_int, _info: *mut c_void, context: &mut SignalContext) {
    if !is_armed() {
        link::log("a deadly signal arrived outside an input, or in another thread\n");
        sys::quit(128 + signal);
    }
    abandon_after_signal(FailureKind::Crash, context);
}

fn record(kind: u64, pc: usize, rsp: usize, rbp: usize) {
    let high = LANDING.load(Relaxed);
    let floor = high - STACK_SIZE;
    // Outside the stack, the pointer has overflowed it or belongs to a coroutine. Where is then a matter of chance.
    let on_stack = (floor + (64 << 10)..=high).contains(&rsp);
    ABANDONED[0].store(if on_stack { (rsp - 256) & !7 } else { floor }, Relaxed);
    ABANDONED[1].store(high, Relaxed);
    KIND.store(kind, Relaxed);
    PLACE.store(if on_stack { place(pc, rsp, rbp, high) } else { 0 }, Relaxed);
}

/// Hashes the innermost frames of the library and the driver. `rsp..high` must be live stack.
fn place(pc: usize, rsp: usize, rbp: usize, high: usize) -> u64 {
    let code = sys::target_code();
    // SAFETY: every address that is read lies in `rsp..high`.
    let word = |address: usize| unsafe { ptr::with_exposed_provenance::<usize>(address).read_unaligned() };
    let is_frame = |frame: &usize| (rsp..high - 15).contains(frame);
    let chain = std::iter::successors(Some(rbp).filter(is_frame), |&frame| {
        Some(word(frame)).filter(|&next| next > frame).filter(is_frame)
    });
    let mut pcs = [pc].into_iter().chain(chain.map(|frame| word(frame + 8))).filter(|pc| code.contains(pc));
    // libc keeps no frame pointers.
    let searched = || (rsp..high - 7).step_by(8).take(SEARCHED_WORDS).map(word).find(|pc| code.contains(pc));
    let innermost = pcs.next().or_else(searched);
    innermost.into_iter().chain(pcs.take(FRAMES - 1)).fold(1, sys::mix_frame)
}
