//! The fork server: runs each input in a copy of a process that has run none, and leaves a full account of it.
//!
//! ASan reports crashes as it always does. Timeouts, exits and running out of memory are reported here, in its format.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{io, process};

use fuzzwright_wire::message::board::{self, Word};
use fuzzwright_wire::message::{Command, PROBE_CLONE_FLAGS, Reply, fd};
use fuzzwright_wire::note::{Note, OUTPUT, OUTSIDE, WITH_BYTES};

use crate::host::{self, readable};
use crate::sys::{self, SignalContext, Timer, call};
use crate::{compare, coverage, link, track};

/// libFuzzer's default, which is what an exported harness will meet.
const MAX_RESIDENT_BYTES: usize = 2048 << 20;
const TICK: Duration = Duration::from_millis(10);
const MAX_FRAMES: usize = 64;
const MAX_NOTE_BYTES: usize = 1 << 20;
/// Notes stop here, which leaves room for the counters.
const MAX_NOTES_SIZE: usize = board::DATA_SIZE / 4 * 3;

/// When the probe times out, in CPU time and, if it is waiting, by the clock. Set only in a probe's own process.
static DEADLINE: OnceLock<(Duration, Instant)> = OnceLock::new();
static NOTING: Mutex<()> = Mutex::new(());

unsafe extern "C" {
    fn malloc(size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn __sanitizer_get_module_and_offset_for_pc(pc: usize, name: *mut c_char, size: usize, offset: &mut usize)
    -> c_int;
}

pub fn serve() -> ! {
    coverage::TRACE_COMPARES.store(false, Relaxed);
    compare::stop();
    // Makes ASan list the process's modules now, once, and not in every report.
    module_and_offset(sys::target_code().start);
    let mut commands = link::Commands::new();
    loop {
        let (input, timeout_micros, leaks) = match commands.receive() {
            Command::Probe { input, timeout_micros, leaks } => (input, timeout_micros, leaks),
            Command::Feed(input) => {
                host::warm_up(&input);
                continue;
            }
            _ => sys::quit(link::BROKEN),
        };
        link::word(Word::Length).store(0, Relaxed);
        let server = process::id();
        // SAFETY: with no stack of its own and no shared memory, this is `fork`. No other thread is in our code.
        let pid = unsafe { sys::syscall(call::CLONE, PROBE_CLONE_FLAGS, 0_usize, 0_usize, 0_usize, 0_usize) };
        assert!(pid >= 0, "cannot fork: {}", io::Error::last_os_error());
        if pid == 0 {
            confine();
            // The server may have died before this process asked to die with it.
            if std::os::unix::process::parent_id() != server {
                sys::quit(link::BROKEN);
            }
            probe(&input, Duration::from_micros(timeout_micros), leaks);
        }
        link::send(&Reply::Forked { pid: pid as u32 });
        let mut status = 0;
        // SAFETY: the call writes one `int`.
        while unsafe { sys::syscall(call::WAIT4, pid, &raw mut status, 0_usize, 0_usize) } < 0 {
            assert!(io::Error::last_os_error().kind() == io::ErrorKind::Interrupted, "lost a probe's process");
        }
        link::send(&Reply::Probed { status });
    }
}

fn probe(input: &[u8], timeout: Duration, leaks: bool) -> ! {
    sys::__sanitizer_set_report_fd(fd::LOG as usize);
    sys::__sanitizer_set_death_callback(record_counters);
    DEADLINE.get_or_init(|| (sys::cpu_time() + timeout, Instant::now() + timeout));
    sys::handle(sys::SIGTICK, on_tick);
    // A CPU timer never interrupts a wait, so the input runs as it would anywhere else until its time is up.
    let timers = [(sys::CLOCK_PROCESS_CPU, TICK), (sys::CLOCK_MONOTONIC, timeout.max(TICK))].map(|(clock, first)| {
        let timer = Timer::new(clock);
        timer.set(first, TICK);
        timer
    });

    // As under libFuzzer, the input is a block of ASan's, so that reading past it is caught.
    coverage::clear();
    if leaks {
        track::set_freeing(false);
        track::begin_input();
    }
    // SAFETY: the block has the input's size, and the driver does not keep it.
    unsafe {
        let copy = malloc(input.len()).cast::<u8>();
        copy.copy_from_nonoverlapping(input.as_ptr(), input.len());
        host::DRIVER(copy, input.len());
        free(copy.cast());
    }
    track::end_input(false);
    timers.iter().for_each(|timer| timer.set(Duration::ZERO, Duration::ZERO));
    record_counters();
    record(&Reply::Returned);
    // The check reads all of the process's data, which is many times slower than most inputs.
    if leaks && track::leaking_call().is_some() {
        scrub_stack();
        sys::__lsan_do_recoverable_leak_check();
    }
    sys::quit(0)
}

/// Takes away what only the server needs: its pipes, forking, and signalling any process but itself.
fn confine() {
    #[repr(C)]
    struct FilterInstruction(u16, u8, u8, u32);
    #[repr(C)]
    struct FilterProgram(u16, *const FilterInstruction);
    const SET_PARENT_DEATH_SIGNAL: c_long = 1;
    const SET_SECCOMP: c_long = 22;
    const FILTER_MODE: c_long = 2;
    let load = |offset| FilterInstruction(0x20, 0, 0, offset);
    let skip = |value, if_equal, otherwise| FilterInstruction(0x15, if_equal, otherwise, value);
    let (number, first_argument) = (0, 16);
    let (deny, allow) = (FilterInstruction(0x06, 0, 0, 0x5_0001), FilterInstruction(0x06, 0, 0, 0x7fff_0000));
    let filter = [
        load(number),
        skip(call::TGKILL as u32, 0, 2),
        load(first_argument),
        skip(process::id(), 4, 3),
        skip(call::CLONE as u32, 0, 3),
        load(first_argument),
        skip(PROBE_CLONE_FLAGS as u32, 0, 1),
        deny,
        allow,
    ];
    // SAFETY: the structs have the layouts of `sock_filter` and `sock_fprog`. Without the sandbox the second call may
    // fail, and then there is nothing to narrow.
    unsafe {
        sys::syscall(call::PRCTL, SET_PARENT_DEATH_SIGNAL, c_long::from(sys::SIGKILL));
        sys::syscall(call::PRCTL, SET_SECCOMP, FILTER_MODE, &FilterProgram(filter.len() as u16, filter.as_ptr()));
    }
    sys::close(fd::COMMANDS);
    sys::close(fd::REPLIES);
}

/// Dead frames hold stale pointers, which would make leaked blocks look reachable once the leak checker stood on them.
#[inline(never)]
fn scrub_stack() {
    std::hint::black_box(&mut [0_u8; 32 << 10]);
}

fn record(reply: &Reply) {
    let mut frame = Vec::new();
    reply.encode(&mut frame);
    link::post(link::word(Word::Length).load(Relaxed) as usize, &frame);
}

extern "C" fn record_counters() {
    record(&Reply::Counters(coverage::hits(coverage::counters()).map(|(index, _)| index).collect()));
}

pub fn note(tag: u32, key: u32, value: u64, address: usize, size: usize) {
    let _turn = NOTING.lock();
    if (link::word(Word::Length).load(Relaxed) as usize) < MAX_NOTES_SIZE {
        let has_bytes = tag & WITH_BYTES != 0 || tag == OUTPUT;
        let bytes = if has_bytes { readable(address, size.min(MAX_NOTE_BYTES)) } else { Vec::new() };
        let (tag, address, size) = (tag & !WITH_BYTES, address as u64, size as u64);
        record(&Reply::Note(Note { tag, key, value, address, size, bytes }));
    }
}

pub fn note_outside(reach: u32, name: &[u8]) {
    let _turn = NOTING.lock();
    if (link::word(Word::Length).load(Relaxed) as usize) < MAX_NOTES_SIZE {
        record(&Reply::Note(Note { tag: OUTSIDE, value: reach.into(), bytes: name.to_vec(), ..Note::default() }));
    }
}

extern "C" fn on_tick(_signal: c_int, _info: *mut c_void, context: &mut SignalContext) {
    // Other threads' CPU time can bring a tick to a thread that is only waiting for them.
    let is_late = |&(cpu, clock): &_| sys::cpu_time() >= cpu || (context.was_blocked() && Instant::now() >= clock);
    let kind = if sys::resident_bytes().is_some_and(|bytes| bytes > MAX_RESIDENT_BYTES) {
        "out-of-memory"
    } else if DEADLINE.get().is_some_and(is_late) {
        "timeout"
    } else {
        return;
    };
    // A crash that ASan is still describing is the better account.
    if !sys::__asan_report_present() {
        report(kind, 1);
    }
}

/// Called before each of libc's ways to exit. Returns unless this is a probe.
pub extern "C" fn on_exit(status: c_int) {
    if DEADLINE.get().is_some() {
        report("exit", status);
    }
}

fn report(kind: &str, status: c_int) -> ! {
    let mut pcs = Vec::new();
    sys::backtrace(&mut |pc| {
        pcs.push(pc);
        pcs.len() < MAX_FRAMES
    });

    let mut text = format!("=={}==ERROR: fuzzwright: {kind}\n", process::id());
    let ours = pcs.iter().position(|pc| sys::target_code().contains(pc)).unwrap_or(0);
    // Like ASan's, each address is inside the call and not after it.
    for (number, pc) in pcs[ours..].iter().filter_map(|pc| pc.checked_sub(1)).enumerate() {
        if let Some((module, offset)) = module_and_offset(pc) {
            writeln!(text, "    #{number} {pc:#x}  ({module}+{offset:#x})").ok();
        }
    }
    link::log(&format!("{text}\nSUMMARY: fuzzwright: {kind}\n"));
    record_counters();
    sys::quit(status)
}

fn module_and_offset(pc: usize) -> Option<(String, usize)> {
    let (mut name, mut offset) = ([0_u8; 4096], 0);
    // SAFETY: the buffer has the stated size.
    let found =
        unsafe { __sanitizer_get_module_and_offset_for_pc(pc, name.as_mut_ptr().cast(), name.len(), &mut offset) };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| found != 0)?;
    Some((name.to_string_lossy().into_owned(), offset))
}
