//! Fuzzing for a campaign. libFuzzer runs the loop; the [`FuzzLoop`] supplies each input and judges each run.

mod failures;
mod guard;
mod notes;
pub mod outside;
mod queue;
mod session;
mod time_limit;
mod traps;
mod watchdog;

use std::cell::UnsafeCell;
use std::ffi::CString;

use fuzzwright_wire::message::{Command, MAX_INPUT};

pub use notes::note;
use session::FuzzLoop;

use crate::{host, link, sys};

/// The session does its own timing, crash handling, memory checks and reporting.
const FLAGS: &str = "-verbosity=0 -len_control=0 -timeout=0 -rss_limit_mb=0 -detect_leaks=0 -reload=0 -print_funcs=0 \
    -purge_allocator_interval=-1 -report_slow_units=100000 -handle_segv=0 -handle_bus=0 -handle_abrt=0 -handle_ill=0 \
    -handle_fpe=0 -handle_trap=0 -handle_xfsz=0 -handle_int=0 -handle_term=0 -handle_usr1=0 -handle_usr2=0";

struct MainThreadOnly(UnsafeCell<Option<FuzzLoop>>);

// SAFETY: only `start` and `session` touch it, on the main thread.
unsafe impl Sync for MainThreadOnly {}

static SESSION: MainThreadOnly = MainThreadOnly(UnsafeCell::new(None));

/// Sets up the session and waits for the first slice. Returns the flags for libFuzzer, which has yet to start.
pub fn start() -> Vec<CString> {
    let mut commands = link::Commands::new();
    let setup = loop {
        match commands.receive() {
            Command::Setup(setup) => break setup,
            Command::Feed(input) => host::warm_up(&input),
            _ => sys::quit(link::BROKEN),
        }
    };
    // To libFuzzer, a seed of 0 means the time of day.
    let flags = format!("{FLAGS} -max_len={MAX_INPUT} -seed={}", setup.seed % 0x7fff_ffff + 1);
    sys::silence_stderr();
    guard::install();
    let mut session = FuzzLoop::new(setup, commands);
    session.await_slice();
    // SAFETY: nothing has called `session` yet.
    unsafe { *SESSION.0.get() = Some(session) };
    flags.split(' ').filter_map(|flag| CString::new(flag).ok()).collect()
}

/// # Safety
/// Call this only on the main thread, and not while an earlier result is in use.
pub unsafe fn session() -> &'static mut FuzzLoop {
    // SAFETY: the caller promises that no other reference exists.
    unsafe { &mut *SESSION.0.get() }.as_mut().expect("the session starts before libFuzzer")
}
