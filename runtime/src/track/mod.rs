//! Frees the memory and closes the descriptors that inputs leave behind, so that a leaking library can be fuzzed.
//!
//! Freeing every leftover, as IntelliGen does, breaks any cache that the library keeps in a global. So leftovers are
//! only counted until they pass a threshold, and then those that no global, thread-local or stack reaches are freed.
//! An input that cleans up costs one hash-table update for each allocation and each free.

mod ledger;
mod reach;
mod system;
mod table;

use ledger::RECORDING;
use reach::Reachability;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use system::Pages;
pub(crate) use system::map_pages;

/// A scan reads all of the process's data, so it waits for this many bytes of leftovers. A guess.
const MIN_GARBAGE: usize = 16 << 20;
/// Looking for leaked descriptors takes a system call, so it is done once in this many inputs.
const DESCRIPTOR_PERIOD: u32 = 16;
/// The lowest descriptors that are opened after start-up are never closed: a log or a device that the library opens
/// once is among them, as are those of the runtime.
const KEPT_DESCRIPTORS: i32 = 32;
/// How many more may pile up before they are closed. Well under what the sandbox allows.
const MAX_LEAKED_DESCRIPTORS: i32 = 256;
/// The usual limit on a process's descriptors.
const DESCRIPTORS: i32 = 1024;

static FREEING: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Copy)]
struct Tracker {
    inputs: u32,
    /// The bytes of leftovers at which to scan next.
    threshold: usize,
    /// How many threads there were before the library ran.
    threads: Option<u64>,
    /// One bit for each descriptor that is never closed.
    kept: [u64; DESCRIPTORS as usize / 64],
    /// The kernel hands out the lowest free number, so once this one is in use, enough have piled up.
    alarm: Option<i32>,
}

thread_local! {
    static TRACKER: Cell<Option<Tracker>> = const { Cell::new(None) };
    static LEAKING_CALL: Cell<Option<u32>> = const { Cell::new(None) };
}

impl Tracker {
    fn start() -> Self {
        ledger::install();
        let mut kept = [0; _];
        let (mut unused, mut alarm) = (0, None);
        for descriptor in 0..DESCRIPTORS {
            let inherited = system::is_open(descriptor);
            unused += i32::from(!inherited);
            if inherited || unused <= KEPT_DESCRIPTORS {
                kept[descriptor as usize / 64] |= 1 << (descriptor % 64);
            } else if unused == KEPT_DESCRIPTORS + MAX_LEAKED_DESCRIPTORS {
                alarm = Some(descriptor);
            }
        }
        Self { inputs: 0, threshold: MIN_GARBAGE, threads: system::thread_count(), kept, alarm }
    }

    fn tidy(&mut self, bytes: usize) {
        self.inputs = self.inputs.wrapping_add(1);
        let piled_up = self.inputs.is_multiple_of(DESCRIPTOR_PERIOD) && self.alarm.is_some_and(system::is_open);
        if bytes < self.threshold && !piled_up {
            return;
        }
        // A thread of the library may hold pointers on its stack, and may be using them now.
        let alone = system::thread_count() <= self.threads;
        // The scan is needed for descriptors only when streams hold some of them.
        let streams = || system::streams().any(|(_, descriptor)| self.may_close(descriptor));
        if alone && (bytes >= self.threshold || streams()) {
            collect();
        }
        if alone && piled_up {
            self.close_descriptors();
        }
        if bytes >= self.threshold {
            self.threshold = MIN_GARBAGE.max(2 * ledger::with(|ledger| ledger.bytes));
        }
    }

    fn may_close(&self, descriptor: i32) -> bool {
        (0..DESCRIPTORS).contains(&descriptor) && self.kept[descriptor as usize / 64] >> (descriptor % 64) & 1 == 0
    }

    fn close_descriptors(&mut self) {
        let open = (0..DESCRIPTORS).filter(|&descriptor| self.may_close(descriptor) && system::is_open(descriptor));
        for descriptor in open.filter(|&descriptor| system::streams().all(|(_, used)| used != descriptor)) {
            // SAFETY: the runtime opens its own descriptors before the first input, or among the kept ones.
            unsafe { system::close_descriptor(descriptor) };
        }
        // If the library still holds that many streams, looking again and again would not help.
        self.alarm = self.alarm.filter(|&alarm| !system::is_open(alarm));
    }
}

/// Closes the streams and frees the blocks that inputs made and nothing reaches.
fn collect() -> Option<()> {
    let mut reach = Reachability::from_roots()?;
    for (stream, descriptor) in system::streams() {
        // Closing a stream in memory writes to a buffer, or calls a function, that may be gone.
        if descriptor >= 0 && !reach.contains(stream) && ledger::with(|ledger| ledger.blocks.contains(stream)) {
            // SAFETY: nothing reaches it.
            unsafe { system::close_stream(stream) };
        }
    }
    reach.add_streams()?;

    let garbage = ledger::with(|ledger| {
        let mut garbage = Pages::zeroed(ledger.blocks.len() + 1)?;
        let unreached = ledger.blocks.entries().filter(|&(block, _)| !reach.contains(block));
        garbage.iter_mut().zip(unreached).for_each(|(slot, entry)| *slot = entry);
        Some(garbage)
    })?;
    for &(block, _) in garbage.iter().take_while(|entry| entry.0 != 0) {
        if system::block_at(block).is_some_and(|live| live.start == block) {
            // SAFETY: it is live, and nothing reaches it.
            unsafe { system::release(block) };
        }
    }
    Some(())
}

/// From now on, this thread's allocations belong to an input.
pub fn begin_input() {
    if TRACKER.get().is_none() {
        TRACKER.set(Some(Tracker::start()));
    }
    ledger::with(ledger::Ledger::next_input);
    RECORDING.set(true);
}

/// From now on, they belong to the call with this key.
pub fn begin_call(key: u32) {
    ledger::with(|ledger| ledger.next_call(key));
}

/// The input is over. `abandoned` says that a signal handler jumped out of it, perhaps from inside `malloc`'s hooks.
pub fn end_input(abandoned: bool) {
    RECORDING.set(false);
    if abandoned {
        ledger::recover();
    }
    let (bytes, call) = ledger::with(|ledger| {
        ledger.watched = None;
        (ledger.bytes, ledger.first_leaking_call())
    });
    LEAKING_CALL.set(call);
    if let Some(mut tracker) = TRACKER.get().filter(|_| FREEING.load(Ordering::Relaxed)) {
        tracker.tidy(bytes);
        TRACKER.set(Some(tracker));
    }
}

/// The key of the first call of the last input that left a block behind. It may be leaked, or kept in a global.
pub fn leaking_call() -> Option<u32> {
    LEAKING_CALL.get()
}

/// Call this before running the last input again, to learn its [`leak_site`].
pub fn watch_oldest_leftover() {
    ledger::with(|ledger| ledger.watched = LEAKING_CALL.get().and_then(|_| ledger.oldest_leftover()));
}

/// A hash of where the watched block was allocated, or 0 if that is not known.
pub fn leak_site() -> u64 {
    ledger::with(|ledger| ledger.site)
}

/// Switches the freeing and closing on or off. LeakSanitizer can report only what is left alone.
pub fn set_freeing(on: bool) {
    FREEING.store(on, Ordering::Relaxed);
}

/// Runs work of the runtime's own in the middle of an input, without counting its allocations as the input's.
pub fn untracked<T>(work: impl FnOnce() -> T) -> T {
    let recording = RECORDING.replace(false);
    let result = work();
    RECORDING.set(recording);
    result
}
