//! The live blocks that inputs have allocated, kept by hooks on ASan's allocator.

use super::table::AddressTable;
use crate::sys;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

unsafe extern "C" {
    fn __sanitizer_install_malloc_and_free_hooks(
        allocated: extern "C" fn(*const c_void, usize),
        freed: extern "C" fn(*const c_void),
    ) -> i32;
}

/// Roughly what ASan adds to each block.
const OVERHEAD: usize = 64;
/// Later calls of an input count as the last of these.
const MAX_CALLS: usize = 256;
/// Enough to see past a library's own wrappers of `malloc`.
const SITE_FRAMES: usize = 5;
/// Only this many of an input's allocations can be picked out again.
const MAX_ORDINALS: usize = 4096;

pub struct Ledger {
    /// Each block's input and call in the high half, and its cost in the low half.
    pub blocks: AddressTable,
    /// The memory that `blocks` take.
    pub bytes: usize,
    /// Counts inputs, in steps of `MAX_CALLS`.
    input: u32,
    /// For each call of the latest input, up to `call`: its key, and how many of `blocks` it allocated.
    calls: [(u32, u32); MAX_CALLS],
    call: usize,
    /// How many blocks there were before the latest input.
    before: usize,
    /// The latest input's blocks in order, inverted so that no scan takes them for pointers, and how many there were.
    recent: [usize; MAX_ORDINALS],
    allocations: usize,
    /// Which of an input's allocations to find the site of, and a hash of that site.
    pub watched: Option<usize>,
    pub site: u64,
}

impl Ledger {
    const fn new() -> Self {
        Self {
            blocks: AddressTable::new(),
            bytes: 0,
            input: 0,
            calls: [(0, 0); _],
            call: 0,
            before: 0,
            recent: [0; _],
            allocations: 0,
            watched: None,
            site: 0,
        }
    }

    pub fn next_input(&mut self) {
        self.input = self.input.wrapping_add(MAX_CALLS as u32);
        (self.calls[0], self.call, self.before) = ((0, 0), 0, self.blocks.len());
        (self.allocations, self.site) = (0, 0);
    }

    pub fn next_call(&mut self, key: u32) {
        if self.call + 1 < MAX_CALLS {
            self.call += 1;
            self.calls[self.call] = (key, 0);
        }
    }

    /// If the latest input left more blocks than it found, the key of its first call with one left.
    pub fn first_leaking_call(&self) -> Option<u32> {
        let calls = if self.blocks.len() > self.before { &self.calls[..=self.call] } else { &[] };
        calls.iter().find(|(_, left)| *left > 0).map(|(key, _)| *key)
    }

    /// Which of the latest input's allocations is the first that was not freed.
    pub fn oldest_leftover(&self) -> Option<usize> {
        self.recent.iter().take(self.allocations).position(|block| self.blocks.contains(!block))
    }

    /// Says whether this is the watched allocation.
    fn add(&mut self, block: usize, size: usize) -> bool {
        let cost = u32::try_from(size + OVERHEAD).unwrap_or(u32::MAX);
        if self.blocks.insert(block, u64::from(self.input + self.call as u32) << 32 | u64::from(cost)) == Some(true) {
            self.bytes += cost as usize;
            self.calls[self.call].1 += 1;
        }
        let ordinal = self.allocations;
        self.recent.get_mut(ordinal).into_iter().for_each(|slot| *slot = !block);
        self.allocations += 1;
        self.watched == Some(ordinal)
    }

    fn remove(&mut self, block: usize) {
        if let Some(entry) = self.blocks.remove(block) {
            self.bytes -= entry as u32 as usize;
            if let Some((_, left)) = self.calls.get_mut(((entry >> 32) as u32).wrapping_sub(self.input) as usize) {
                *left = left.saturating_sub(1);
            }
        }
    }
}

/// A spin lock, because any thread may free a block, and a crash may abandon the holder.
struct SpinLocked {
    locked: AtomicBool,
    /// A change was missed or cut short, so the ledger cannot be trusted.
    damaged: AtomicBool,
    ledger: UnsafeCell<Ledger>,
}

// SAFETY: `ledger` is reached only while `locked` is held.
unsafe impl Sync for SpinLocked {}

static SHARED: SpinLocked = SpinLocked {
    locked: AtomicBool::new(false),
    damaged: AtomicBool::new(false),
    ledger: UnsafeCell::new(Ledger::new()),
};

thread_local! {
    /// Whether this thread's allocations belong to an input.
    pub static RECORDING: Cell<bool> = const { Cell::new(false) };
    static HOLDING: Cell<bool> = const { Cell::new(false) };
}

pub fn install() {
    // SAFETY: the hooks do not allocate, and may run on any thread.
    unsafe { __sanitizer_install_malloc_and_free_hooks(allocated, freed) };
}

extern "C" fn allocated(block: *const c_void, size: usize) {
    if RECORDING.get() && with(|ledger| ledger.add(block as usize, size)) {
        let site = super::untracked(allocation_site);
        with(|ledger| ledger.site = site);
    }
}

/// Hashes the innermost frames of the library and the driver. ASan's allocator keeps no frame pointers to follow.
fn allocation_site() -> u64 {
    let (code, mut hash, mut frames) = (sys::target_code(), 0, 0);
    sys::backtrace(&mut |pc| {
        if code.contains(&pc) {
            (hash, frames) = (sys::mix_frame(hash, pc), frames + 1);
        }
        frames < SITE_FRAMES
    });
    hash
}

extern "C" fn freed(block: *const c_void) {
    with(|ledger| ledger.remove(block as usize));
}

/// Runs `work`, which must not allocate or free. Does nothing in a signal handler that interrupted other work.
pub fn with<T: Default>(work: impl FnOnce(&mut Ledger) -> T) -> T {
    if HOLDING.replace(true) {
        SHARED.damaged.store(true, Ordering::Relaxed);
        return T::default();
    }
    while SHARED.locked.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
    // SAFETY: the lock is held.
    let ledger = unsafe { &mut *SHARED.ledger.get() };
    if SHARED.damaged.load(Ordering::Relaxed) {
        SHARED.damaged.store(false, Ordering::Relaxed);
        // Forgetting blocks only leaks them, and the table may be halfway through growing, so it is not dropped.
        std::mem::forget(std::mem::replace(ledger, Ledger::new()));
    }
    let result = work(ledger);
    SHARED.locked.store(false, Ordering::Release);
    HOLDING.set(false);
    result
}

/// Takes the lock back from a hook that a signal jumped out of.
pub fn recover() {
    if HOLDING.replace(false) {
        SHARED.damaged.store(true, Ordering::Relaxed);
        SHARED.locked.store(false, Ordering::Release);
    }
}
