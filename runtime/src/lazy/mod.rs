//! The functions that lazy drivers and the library's hooks call. [`store`] does the work.
//!
//! Nothing here allocates, so that an input can be abandoned at any point. Only the thread that runs the input builds
//! memory: any other sees the arena as it stands.

mod store;

use fuzzwright_wire::lazy::{ARENA, BUILT, OBJECT_SIZE, OBJECTS, STRIDE, Site, Taken, in_arena};
use fuzzwright_wire::note;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use store::{Abandon, Arena};

unsafe extern "C" {
    fn fuzzwright_note(tag: u32, key: u32, value: u64, address: *const c_void, size: usize);
    fn __asan_poison_memory_region(address: *const c_void, size: usize);
    fn __asan_address_is_poisoned(address: *const c_void) -> i32;
    fn _longjmp(buffer: *mut c_void, value: i32) -> !;
}

/// How many global variables one input can point into the arena and have restored.
const MAX_PUBLISHED: usize = 256;

/// How much stack one call may use. Made-up state can make a recursion endless.
const MAX_STACK: usize = 1 << 20;

/// Where ASan's heap can lie.
const HIGH_MEMORY: std::ops::Range<u64> = 0x1000_7fff_8000..1 << 47;

struct LazyRun {
    store: Arena<'static>,
    /// The `jmp_buf` of the call in progress.
    exit: *mut c_void,
    /// Global variables that were given an address in the arena, and what they held before.
    published: [(*mut u64, u64); MAX_PUBLISHED],
    published_count: usize,
}

thread_local! {
    static STATE: Cell<*mut LazyRun> = const { Cell::new(null_mut()) };
}

impl LazyRun {
    fn create() -> *mut Self {
        let (Some(memory), Some(assigned), Some(state)) = (
            crate::track::map_pages(ARENA as usize, Arena::SIZE),
            crate::track::map_pages(0, Arena::SIZE),
            crate::track::map_pages(0, size_of::<Self>()),
        ) else {
            eprintln!("fuzzwright: cannot map the arena of a lazy driver at {ARENA:#x}; link it with -pie");
            std::process::abort();
        };
        let state = state.cast::<Self>();
        // SAFETY: the three mappings are new, zeroed, of the sizes used here, and never unmapped. The library reads
        // and writes `memory` too, but only between the calls into this module.
        unsafe {
            for object in 0..OBJECTS {
                __asan_poison_memory_region(memory.add(object * STRIDE + OBJECT_SIZE).cast(), STRIDE - OBJECT_SIZE);
            }
            let slice = |start| std::slice::from_raw_parts_mut(start, Arena::SIZE);
            let store = Arena::new(slice(memory), slice(assigned), record);
            state.write(Self {
                store,
                exit: null_mut(),
                published: [(null_mut(), 0); MAX_PUBLISHED],
                published_count: 0,
            });
        }
        state
    }

    /// Leaves no global variable pointing at objects that are about to mean something else.
    fn unpublish(&mut self) {
        for &(variable, previous) in self.published[..self.published_count].iter().rev() {
            // SAFETY: the library has stored a pointer to `variable`, which is static or belongs to this thread. ASan
            // is asked only about addresses in the range that its heap can occupy.
            unsafe {
                if in_arena(variable.read_unaligned()) {
                    let freed = HIGH_MEMORY.contains(&previous) && __asan_address_is_poisoned(previous as _) != 0;
                    variable.write_unaligned(if freed { 0 } else { previous });
                }
            }
        }
        self.published_count = 0;
    }
}

fn record(built: Taken) {
    // SAFETY: without `WITH_BYTES` the address is not read.
    unsafe { fuzzwright_note(BUILT, built.key(), built.value, built.address as _, built.size) }
}

/// Runs `work` on this thread's state, if it has one, and leaves the current call if `work` gives up.
fn with_state<T: Default>(work: impl FnOnce(&mut LazyRun) -> Result<T, Abandon>) -> T {
    // SAFETY: the state belongs to this thread, and `work` never calls the library, so this is the only reference.
    let Some(state) = (unsafe { STATE.get().as_mut() }) else { return T::default() };
    match work(state) {
        Ok(value) => value,
        Err(Abandon) if state.exit.is_null() => T::default(),
        // SAFETY: the driver's frame that filled the buffer is live between `enter` and `leave`, and no Rust frame on
        // the way there has anything to drop.
        Err(Abandon) => unsafe { _longjmp(state.exit, 1) },
    }
}

/// # Safety
/// `table` is null, or a count followed by that many values.
unsafe fn constants(table: *const u64) -> &'static [u64] {
    // SAFETY: as the caller promises.
    if table.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(table.add(1), *table as usize) } }
}

/// Starts building from an input.
///
/// # Safety
/// The `size` bytes at `data` stay valid until [`fuzzwright_lazy_end`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuzzwright_lazy_begin(data: *const u8, size: usize) {
    if STATE.get().is_null() {
        STATE.set(LazyRun::create());
    }
    // SAFETY: as the caller promises.
    let input = if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, size) } };
    restart(input);
}

#[unsafe(no_mangle)]
pub extern "C" fn fuzzwright_lazy_end() {
    restart(&[]);
}

/// Also runs before each input, since one that crashed never reached its end.
fn restart(input: &'static [u8]) {
    with_state(|state| {
        state.exit = null_mut();
        state.unpublish();
        state.store.reset(input);
        Ok(())
    });
}

/// Which of `count` calls to make.
#[unsafe(no_mangle)]
pub extern "C" fn fuzzwright_lazy_pick(count: u32) -> u32 {
    with_state(|state| Ok(u32::from(state.store.byte()) % count.max(1)))
}

/// The call with this key is about to be made. If it has to be abandoned, control goes to the `jmp_buf` at `exit`.
///
/// # Safety
/// `exit` was filled by `_setjmp` in a frame that lives until [`fuzzwright_lazy_leave`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuzzwright_lazy_enter(key: u32, exit: *mut c_void) {
    set_exit(exit);
    // SAFETY: the note has no bytes.
    unsafe { fuzzwright_note(note::CALL, key, 0, null_mut(), 0) }
}

/// The call is over. `returned` is 0 if it was abandoned or threw an exception.
#[unsafe(no_mangle)]
pub extern "C" fn fuzzwright_lazy_leave(key: u32, returned: u32) {
    set_exit(null_mut());
    // SAFETY: the note has no bytes.
    unsafe { fuzzwright_note(note::RETURN, key, returned.into(), null_mut(), 0) }
}

fn set_exit(exit: *mut c_void) {
    with_state(|state| {
        state.exit = exit;
        Ok(())
    });
}

/// The slow path of every hook: the library is about to access an address in or below the arena.
///
/// # Safety
/// See [`constants`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuzzwright_lazy_touch(address: *const c_void, size: usize, site: Site, table: *const u64) {
    // SAFETY: as the caller promises.
    let constants = unsafe { constants(table) };
    with_state(|state| {
        if (state.exit as usize).saturating_sub(&raw const size as usize) > MAX_STACK {
            return Err(Abandon);
        }
        state.store.touch(address as u64, size, site, constants)
    });
}

/// # Safety
/// See [`constants`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuzzwright_lazy_number(size: usize, site: Site, table: *const u64) -> u64 {
    // SAFETY: as the caller promises.
    with_state(|state| state.store.number(size, site, unsafe { constants(table) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn fuzzwright_lazy_pointer(site: Site) -> *mut c_void {
    with_state(|state| state.store.pointer(site)) as _
}

/// The library is about to store NULL or an address of the arena in a global variable.
///
/// # Safety
/// `variable` is a pointer in static or thread-local storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuzzwright_lazy_publish(variable: *mut u64) {
    with_state(|state| {
        // SAFETY: as the caller promises.
        let previous = unsafe { variable.read_unaligned() };
        if !in_arena(previous) {
            let known = state.published[..state.published_count].iter().position(|entry| entry.0 == variable);
            let index = known.unwrap_or(state.published_count);
            *state.published.get_mut(index).ok_or(Abandon)? = (variable, previous);
            state.published_count = state.published_count.max(index + 1);
        }
        Ok(())
    });
}
