//! The live blocks that inputs have allocated, kept by hooks on ASan's allocator.

use super::table::Table;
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

pub struct Ledger {
    /// Each block's input in the high half, and its cost in the low half.
    pub blocks: Table,
    /// The memory that `blocks` take.
    pub bytes: usize,
    /// Counts inputs.
    input: u32,
    /// How many of `blocks` the latest input allocated.
    pub recent: usize,
}

impl Ledger {
    const fn new() -> Self {
        Self { blocks: Table::new(), bytes: 0, input: 0, recent: 0 }
    }

    pub fn next_input(&mut self) {
        (self.input, self.recent) = (self.input.wrapping_add(1), 0);
    }

    fn add(&mut self, block: usize, size: usize) {
        let cost = u32::try_from(size + OVERHEAD).unwrap_or(u32::MAX);
        if self.blocks.insert(block, u64::from(self.input) << 32 | u64::from(cost)) == Some(true) {
            self.bytes += cost as usize;
            self.recent += 1;
        }
    }

    fn remove(&mut self, block: usize) {
        if let Some(entry) = self.blocks.remove(block) {
            self.bytes -= entry as u32 as usize;
            self.recent -= usize::from((entry >> 32) as u32 == self.input && self.recent > 0);
        }
    }
}

/// A spin lock, because any thread may free a block, and a crash may abandon the holder.
struct Shared {
    locked: AtomicBool,
    /// A change was missed or cut short, so the ledger cannot be trusted.
    damaged: AtomicBool,
    ledger: UnsafeCell<Ledger>,
}

// SAFETY: `ledger` is reached only while `locked` is held.
unsafe impl Sync for Shared {}

static SHARED: Shared =
    Shared { locked: AtomicBool::new(false), damaged: AtomicBool::new(false), ledger: UnsafeCell::new(Ledger::new()) };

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
    if RECORDING.get() {
        with(|ledger| ledger.add(block as usize, size));
    }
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
