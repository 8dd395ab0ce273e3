//! Logs the operands of the library's comparisons during one run.
//!
//! A value that the library compares often comes straight from the input, so writing the other operand in its place
//! flips the branch. That gets past magic numbers, tags and checksums without guessing. Tracing is off for most runs:
//! the hooks log only between [`start`] and [`stop`], and the library calls them only while its own gate is open.

mod hooks;
mod log;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use log::{Excerpt, Log, Numbers, Other, Scope, Strings};

/// What the hooks do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hooking {
    /// Only call libFuzzer's hooks, as in an ordinary libFuzzer program.
    Forward,
    Idle,
    LogAll,
    LogChecksums,
}

static MODE: AtomicU8 = AtomicU8::new(Hooking::Forward as u8);

/// Only ever tried, never waited for: when threads of the library collide, one comparison goes unlogged.
static LOG: Mutex<Option<Log>> = Mutex::new(None);

/// Empties the log and starts to fill it. The first call allocates; the hooks never do.
pub fn start(scope: Scope) {
    if let Ok(mut log) = LOG.try_lock() {
        log.get_or_insert_with(Log::new).clear();
        MODE.store(if scope == Scope::All { Hooking::LogAll } else { Hooking::LogChecksums } as u8, Relaxed);
    }
}

/// From now on the hooks do nothing at all, which makes `memcmp` cheaper than it is under plain libFuzzer.
pub fn stop() {
    MODE.store(Hooking::Idle as u8, Relaxed);
}

/// Stops tracing, and hands over what was logged since [`start`].
pub fn read(reader: impl FnOnce(&Log)) {
    stop();
    with_log(|log| reader(log));
}

fn mode() -> Hooking {
    [Hooking::Forward, Hooking::Idle, Hooking::LogAll, Hooking::LogChecksums][usize::from(MODE.load(Relaxed) % 4)]
}

fn with_log(action: impl FnOnce(&mut Log)) {
    if let Ok(mut guard) = LOG.try_lock()
        && let Some(log) = guard.as_mut()
    {
        action(log);
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Excerpt as Operand;
