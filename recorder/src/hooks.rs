//! What a twin calls. `synth` adds the calls to the client's code, and `interpose.c` makes the rest.
//!
//! The `unsafe` here rests on those two: a text is a C string that lasts, and `words` has one for each letter of its types.

use crate::calls::Site;
use crate::log::{Owner, Storage, TRYOUT_INPUT, UNSET, header, tag};
use crate::sys::{self, Mapping};
use crate::writer::{Record, Writer};
use crate::{Recorder, memory::Memory};
use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, OsStr, c_char};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

/// A signal handler that jumps out of a hook leaves the lock held. Recording then stops, and the test goes on.
const PATIENCE: Duration = Duration::from_secs(5);
/// Filling more of a new block than a snapshot keeps would only make the system find pages for it.
const FILLED_FOR_CLIENT: usize = 512 << 10;
const FILLED_FOR_LIBRARY: usize = 64 << 10;
/// A store this near above the stack pointer is to a variable.
const NEARBY_STACK: usize = 1 << 20;
/// What a hook that takes the lock costs, in bytes copied.
const HOOK_COST: u64 = 256;

struct Shared(UnsafeCell<Option<Recorder>>);

// SAFETY: it is reached only while `LOCK` is held, and no `Rc` in it has a clone outside.
unsafe impl Sync for Shared {}

static RECORDER: Shared = Shared(UnsafeCell::new(None));
static LOCK: AtomicBool = AtomicBool::new(false);
static IS_ON: AtomicBool = AtomicBool::new(false);
/// Where calls are counted once recording has stopped.
static OVER_LIMIT: AtomicPtr<AtomicU64> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// The recorder itself is running, so what the allocator reports is its own.
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
    static THREAD: Cell<Option<usize>> = const { Cell::new(None) };
    /// A copy of `Calls::position`, for hooks that mostly have nothing to do.
    static POSITION: Cell<(bool, usize)> = const { Cell::new((false, 0)) };
    /// The blocks that the client has lately stored to, since the last call. The newest is first.
    static TOUCHED: [Cell<(usize, usize)>; 6] = const { [const { Cell::new((0, 0)) }; 6] };
    /// The variables that `Memory` has yet to hear of, and how many there are. Most are gone before it must.
    static VARIABLES: ([Cell<(usize, usize)>; 24], Cell<usize>) = const { ([const { Cell::new((0, 0)) }; 24], Cell::new(0)) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

fn lock() -> bool {
    let mut since = None;
    while LOCK.swap(true, Acquire) {
        if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            IS_ON.store(false, Relaxed);
            return false;
        }
        std::thread::yield_now();
    }
    true
}

fn locked(work: impl FnOnce(&mut Option<Recorder>)) {
    if IS_BUSY.replace(true) {
        return;
    }
    sys::keeping_errno(|| {
        if lock() {
            // SAFETY: the lock is held.
            work(unsafe { &mut *RECORDER.0.get() });
            LOCK.store(false, Release);
        }
    });
    IS_BUSY.set(false);
}

fn with(work: impl FnOnce(&mut Recorder, usize)) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    locked(|recorder| {
        let Some(recorder) = recorder else { return };
        let thread = THREAD.get().unwrap_or_else(|| recorder.calls.add_thread());
        THREAD.set(Some(thread));
        VARIABLES.with(|(variables, count)| {
            for (start, size) in variables[..count.take()].iter().map(Cell::get) {
                recorder.memory.add(start, Some(size), Owner::Client, Storage::Stack);
            }
        });
        recorder.memory.work += HOOK_COST;
        work(recorder, thread);
        let position = recorder.calls.position(thread);
        if POSITION.replace(position) != position {
            TOUCHED.with(|blocks| blocks.iter().for_each(|block| block.set((0, 0))));
        }
        if recorder.is_spent(thread) {
            OVER_LIMIT.store(std::ptr::from_ref(recorder.log.counter(header::OVER_LIMIT)).cast_mut(), Relaxed);
            IS_ON.store(false, Relaxed);
        }
    });
}

fn text(start: *const c_char) -> &'static [u8] {
    // SAFETY: see the top of the file.
    unsafe { CStr::from_ptr(start) }.to_bytes()
}

fn reader(words: *const u64) -> impl Fn(usize) -> u64 {
    // SAFETY: see the top of the file.
    move |index| unsafe { *words.add(index) }
}

/// An address just below the frame of the function that called the hook.
#[inline(always)]
fn stack_pointer() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local) as usize
}

/// A row of a module's table.
#[repr(C)]
struct Symbol {
    address: usize,
    size: usize,
    name: *const c_char,
    /// `f` for a function, `v` for a variable or `c` for a constant, in capitals if it is the library's. `x` for a function
    /// that is only declared.
    kind: usize,
}

fn learn(memory: &mut Memory, symbol: &Symbol) {
    let kind = symbol.kind as u8;
    let owner = if kind.is_ascii_uppercase() { Owner::Library } else { Owner::Client };
    let name = text(symbol.name);
    match kind.to_ascii_lowercase() {
        _ if symbol.address == 0 => {}
        b'x' => drop(memory.functions.entry(symbol.address).or_insert((Owner::Unknown, name))),
        b'f' => drop(memory.functions.insert(symbol.address, (owner, name))),
        // The linker merges equal literals, and those that the client has count as its own.
        b'c' if owner == Owner::Library && memory.extents.contains_key(&symbol.address) => {}
        b'c' => memory.add(symbol.address, Some(symbol.size), owner, Storage::Constant).symbol = name,
        _ => memory.add(symbol.address, Some(symbol.size), owner, Storage::Global).symbol = name,
    }
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_start(
    folder: *const c_char,
    arguments: *const *const c_char,
    marks: usize,
    marks_size: usize,
    symbols: *const Symbol,
    symbols_size: usize,
    is_harness: bool,
) {
    locked(|recorder| {
        // SAFETY: the marks are an array of whole pages, and the symbols are the linker's section.
        let (marks, symbols) = unsafe {
            (
                Mapping::existing(marks, marks_size),
                std::slice::from_raw_parts(symbols, symbols_size / size_of::<Symbol>()),
            )
        };
        let folder = Path::new(OsStr::from_bytes(text(folder)));
        if let Ok(input) = File::open(folder.join(TRYOUT_INPUT)) {
            sys::dup2(input.as_raw_fd(), 0);
            let Ok(relay) = File::create_new(folder.join("relay")) else { return };
            sys::RELAY.get_or_init(|| relay);
        }
        let Some(mut log) = Writer::new(folder.into(), marks) else { return };
        let mut memory = Memory::default();
        symbols.iter().for_each(|symbol| learn(&mut memory, symbol));
        // SAFETY: the list ends with NULL.
        let listed = (0..).map(|index| unsafe { *arguments.add(index) }).take_while(|word| !word.is_null());
        let arguments: Vec<&[u8]> = listed.map(text).collect();
        let mut record = Record::new(tag::START);
        record.size(is_harness.into()).size(arguments.len());
        for word in arguments {
            record.string(word);
            memory.add(word.as_ptr() as usize, Some(word.len() + 1), Owner::Client, Storage::Constant);
        }
        log.append(&record);
        *recorder = Some(Recorder { log, memory, calls: Default::default(), files: Default::default() });
        sys::pthread_atfork(before_fork, after_fork, in_child);
        IS_ON.store(true, Relaxed);
    });
}

extern "C" fn before_fork() {
    IS_FORKING.set(!IS_BUSY.get() && lock());
    IS_BUSY.set(IS_BUSY.get() || IS_FORKING.get());
}

extern "C" fn after_fork() {
    if IS_FORKING.take() {
        LOCK.store(false, Release);
        IS_BUSY.set(false);
    }
}

extern "C" fn in_child() {
    if !IS_FORKING.get() {
        return IS_ON.store(false, Relaxed);
    }
    after_fork();
    locked(|recorder| recorder.iter_mut().for_each(|recorder| recorder.log.is_inherited = true));
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_call(
    site: *const c_char,
    callee: usize,
    stack: usize,
    frame: usize,
    words: *const u64,
) {
    // SAFETY: the pointer is null, or is into a mapping that lasts.
    if let Some(count) = unsafe { OVER_LIMIT.load(Relaxed).as_ref() } {
        // SAFETY: a text has at least its NUL. That of a call through a pointer starts with a newline.
        let is_direct = unsafe { *site } != b'\n' as c_char;
        return count.store(count.load(Relaxed) + u64::from(is_direct), Relaxed);
    }
    let floor = stack - 1;
    with(|recorder, thread| recorder.call(thread, Site::parse(text(site)), callee, (floor, frame), &reader(words)));
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_returned(frame: usize, words: *const u64) {
    if (1..=frame).contains(&POSITION.get().1) {
        with(|recorder, thread| recorder.finish(thread, false, frame, &reader(words)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_enter(function: *const c_char, frame: usize, words: *const u64) {
    if POSITION.get().0 {
        with(|recorder, thread| recorder.enter(thread, Site::parse(text(function)), frame, &reader(words)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_leave(frame: usize, words: *const u64) {
    if (1..=frame).contains(&POSITION.get().1) {
        with(|recorder, thread| recorder.finish(thread, true, frame, &reader(words)));
    }
}

/// An exception has reached the function with this frame address, or `longjmp` is about to restore this stack pointer.
#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_unwind(stack_pointer: usize) {
    if POSITION.get().1 != 0 {
        with(|recorder, thread| recorder.unwind(thread, stack_pointer));
    }
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_variable(start: usize, size: usize) {
    if !IS_ON.load(Relaxed) || POSITION.get().0 || IS_BUSY.get() {
        return;
    }
    let floor = stack_pointer();
    VARIABLES.with(|(variables, count)| {
        if count.get() == variables.len() {
            with(|_, _| {});
        }
        // One that is below the stack pointer, or in this one's place, has ended.
        let mut live = 0;
        for (other, length) in variables[..count.get()].iter().map(Cell::get) {
            if other > floor && (other >= start + size || other + length <= start) {
                variables[live].set((other, length));
                live += 1;
            }
        }
        if let Some(next) = variables.get(live) {
            next.set((start, size));
            count.set(live + 1);
        }
    });
}

/// The client is about to write here, or to pass this to a function that may.
#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_store(address: usize) {
    let is_inside = |block: &Cell<(usize, usize)>| (block.get().0..block.get().1).contains(&address);
    if !IS_ON.load(Relaxed)
        || address.wrapping_sub(stack_pointer()) < NEARBY_STACK
        || TOUCHED.with(|blocks| blocks.iter().any(is_inside))
    {
        return;
    }
    with(|recorder, _| {
        let block = recorder.touch(address);
        TOUCHED.with(|blocks| blocks.iter().fold((block.start, block.end), |newer, block| block.replace(newer)));
    });
}

/// The client's own copy of a function of the library's is running. The first byte says whether that is known.
#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_copy(symbol: *mut c_char) {
    // SAFETY: this text is a variable, which has that byte before the symbol.
    if unsafe { symbol.replace(0) } != 0 {
        locked(|recorder| {
            let name = text(symbol.wrapping_add(1));
            recorder.iter_mut().for_each(|recorder| recorder.log.append(Record::new(tag::COPY).string(name)));
        });
    }
}

/// `old` is what `realloc` was given, or 0. The bytes from `set` on have no value yet.
#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_allocated(start: *mut u8, size: usize, old: usize, set: usize) {
    with(|recorder, thread| {
        let set = recorder.memory.extents.get(&old).and_then(|old| old.size).unwrap_or(set);
        let end = size.min(if POSITION.get().0 { FILLED_FOR_LIBRARY } else { FILLED_FOR_CLIENT });
        if set < end {
            // SAFETY: the allocator has just returned `size` bytes here.
            unsafe { start.add(set).write_bytes(UNSET, end - set) };
        }
        recorder.allocated(thread, start as usize, size, old);
    });
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_freed(start: usize) {
    with(|recorder, thread| recorder.freed(thread, start));
}

#[unsafe(no_mangle)]
extern "C" fn fuzzwright_record_opened(fd: i32, path: *const c_char) {
    with(|recorder, thread| recorder.opened(thread, fd, text(path)));
}
