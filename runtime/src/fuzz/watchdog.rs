//! Abandons inputs that take too long, at no cost to those that do not.
//!
//! One timer ticks throughout a slice. An input that is still running at the next tick is charged the CPU time between
//! them, so a busy machine causes no timeouts. A tick also cuts short any sleep, and an input that it finds waiting is
//! charged a whole tick. An input over its limit is abandoned at a moment when it holds none of libc's or ASan's locks:
//! in the library's own code, or waiting.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use fuzzwright_wire::message::FailureKind;
use fuzzwright_wire::message::board::Word;

use super::guard;
use crate::link;
use crate::sys::{self, SignalContext, Timer};

const TICK: Duration = Duration::from_millis(3);
/// The tick while waiting for a safe moment.
const HURRIED_TICK: Duration = Duration::from_micros(100);
/// How long past its limit an input may stay out of the library's code before it is abandoned regardless.
const OVERTIME: Duration = Duration::from_millis(500);

static TIMER: OnceLock<Timer> = OnceLock::new();
static LIMIT_NANOS: AtomicU64 = AtomicU64::new(0);
static HURRYING: AtomicBool = AtomicBool::new(false);
static FORCED: AtomicBool = AtomicBool::new(false);
/// The execution that the last tick saw, the CPU time when it was first seen, and how long it has waited.
static EXECUTION: AtomicU64 = AtomicU64::new(u64::MAX);
static SINCE_NANOS: AtomicU64 = AtomicU64::new(0);
static WAITED_NANOS: AtomicU64 = AtomicU64::new(0);

pub fn start() {
    // The library may have taken the signal over in the last slice.
    sys::handle(sys::SIGTICK, on_tick);
    TIMER.get_or_init(|| Timer::new(sys::CLOCK_MONOTONIC)).set(TICK, TICK);
}

pub fn stop() {
    tick_every(Duration::ZERO);
}

/// Sets the limit for the inputs to come.
pub fn allow(limit: Duration) {
    LIMIT_NANOS.store(limit.as_nanos() as u64, Relaxed);
}

/// Whether an input was abandoned at an unsafe moment, so that the process should not go on.
pub fn was_forced() -> bool {
    FORCED.load(Relaxed)
}

fn tick_every(period: Duration) {
    if let Some(timer) = TIMER.get() {
        timer.set(period, period);
    }
}

extern "C" fn on_tick(_signal: c_int, _info: *mut c_void, context: &mut SignalContext) {
    let overtime = if guard::is_armed() { overtime(context) } else { None };
    let is_safe = || sys::target_code().contains(&context.rip) || context.was_blocked();
    let hurry = overtime.is_some_and(|overtime| overtime < OVERTIME && !is_safe());
    if overtime.is_some() && !hurry {
        FORCED.fetch_or(!is_safe(), Relaxed);
        guard::abandon_after_signal(FailureKind::Timeout, context);
    }
    if HURRYING.swap(hurry, Relaxed) != hurry {
        tick_every(if hurry { HURRIED_TICK } else { TICK });
    }
}

/// Charges the running input for this tick, and says how far past its limit it is.
fn overtime(context: &SignalContext) -> Option<Duration> {
    let now = sys::cpu_time().as_nanos() as u64;
    let execution = link::word(Word::Executions).load(Relaxed);
    if EXECUTION.swap(execution, Relaxed) != execution {
        SINCE_NANOS.store(now, Relaxed);
        WAITED_NANOS.store(0, Relaxed);
    }
    if context.was_blocked() {
        WAITED_NANOS.fetch_add(TICK.as_nanos() as u64, Relaxed);
    }
    let charged = now - SINCE_NANOS.load(Relaxed) + WAITED_NANOS.load(Relaxed);
    charged.checked_sub(LIMIT_NANOS.load(Relaxed)).map(Duration::from_nanos)
}
