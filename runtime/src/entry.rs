//! Where the linker, libFuzzer and the driver enter the runtime.
//!
//! The driver's source knows nothing of us. `main` and `LLVMFuzzerTestOneInput` are wrapped when it is linked, and an
//! environment variable chooses between fuzzing for a campaign, probing for one, and being an ordinary libFuzzer program.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, slice};

use fuzzwright_wire::message::board::Word;
use fuzzwright_wire::message::{FUZZ, MODE_VARIABLE, PROBE};

use crate::host::{DRIVER, LLVMFuzzerMutate};
use crate::{fuzz, link, probe, sys, track};

unsafe extern "C" {
    fn __real_main(argc: c_int, argv: *const *const c_char) -> c_int;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Ordinary,
    Fuzz,
    Probe,
}

static MODE: OnceLock<Duty> = OnceLock::new();

fn mode() -> Duty {
    MODE.get().copied().unwrap_or(Duty::Ordinary)
}

/// libFuzzer turns its length control off when there is a custom mutator. A flag of the user's comes later, and wins.
const ORDINARY_FLAG: &CStr = c"-len_control=100";

/// # Safety
/// Only the C start-up code calls this.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_main(argc: c_int, argv: *const *const c_char) -> c_int {
    let mode = *MODE.get_or_init(|| match env::var(MODE_VARIABLE).as_deref() {
        Ok(FUZZ) => Duty::Fuzz,
        Ok(PROBE) => Duty::Probe,
        _ => Duty::Ordinary,
    });
    let flags = match mode {
        Duty::Ordinary => vec![ORDINARY_FLAG.to_owned()],
        Duty::Fuzz => {
            link::open();
            fuzz::start()
        }
        Duty::Probe => {
            link::open();
            probe::serve()
        }
    };
    // SAFETY: `argv` holds `argc` strings and then a null.
    let mut args = unsafe { slice::from_raw_parts(argv, argc as usize + 1) }.to_vec();
    args.splice(1..1, flags.iter().map(|flag| flag.as_ptr()));
    // SAFETY: the arguments have the same form as before, and outlive the call.
    unsafe { __real_main(args.len() as c_int - 1, args.as_ptr()) }
}

/// # Safety
/// Only libFuzzer calls this, with `size` readable bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int {
    if mode() == Duty::Fuzz {
        // SAFETY: libFuzzer's block is never null, and it calls us from the main thread, one call at a time.
        let keep = unsafe { fuzz::session().execute(slice::from_raw_parts(data, size)) };
        return if keep { 0 } else { -1 };
    }
    track::begin_input();
    // SAFETY: the arguments are passed on as they came.
    let result = unsafe { DRIVER(data, size) };
    track::end_input(false);
    result
}

/// # Safety
/// Only libFuzzer calls this, with `max_size` writable bytes of which `size` hold its choice of input.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(data: *mut u8, size: usize, max_size: usize, _seed: u32) -> usize {
    // SAFETY: the buffer is as described, and libFuzzer calls us from the main thread, one call at a time.
    unsafe {
        if mode() != Duty::Fuzz {
            return LLVMFuzzerMutate(data, size, max_size);
        }
        let next = fuzz::session().next_input(slice::from_raw_parts(data, size));
        let length = next.len().min(max_size);
        data.copy_from_nonoverlapping(next.as_ptr(), length);
        // libFuzzer takes 0 for failure. The session knows that it asked for an empty input.
        length.max(1)
    }
}

/// ASan calls this after every allocation. libFuzzer begins by clearing some 20 MB of tables, and in small pages that
/// takes half of the time that a driver needs to start.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_malloc_hook(block: *const u8, size: usize) {
    if size >= 16 << 20 && mode() == Duty::Fuzz && link::word(Word::Executions).load(Relaxed) == 0 {
        sys::prefer_huge_pages(block.addr(), size);
    }
}

/// See [`fuzzwright_wire::note`].
#[unsafe(no_mangle)]
extern "C" fn fuzzwright_note(tag: u32, key: u32, value: u64, address: *const u8, size: usize) {
    match mode() {
        Duty::Ordinary => {}
        Duty::Fuzz => fuzz::note(tag, key, value, address.expose_provenance(), size),
        Duty::Probe => probe::note(tag, key, value, address.expose_provenance(), size),
    }
}

/// The sandbox's preloaded object calls this with each name that the library gives to a call that reaches outside.
///
/// # Safety
/// `name` has `length` readable bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn fuzzwright_outside(reach: u32, name: *const u8, length: usize) {
    // SAFETY: as the caller promises.
    let name = unsafe { slice::from_raw_parts(name, length) };
    match mode() {
        Duty::Ordinary => {}
        Duty::Fuzz => fuzz::outside::note(reach, name),
        Duty::Probe => probe::note_outside(reach, name),
    }
}
