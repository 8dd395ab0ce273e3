//! Calls into what the runtime is linked with: the driver, libFuzzer's mutator and ASan.

use std::ffi::c_int;
use std::{ptr, slice};

use crate::sys;

pub type TestOneInput = unsafe extern "C" fn(data: *const u8, size: usize) -> c_int;

unsafe extern "C" {
    fn __real_LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
    pub fn LLVMFuzzerMutate(data: *mut u8, size: usize, max_size: usize) -> usize;
}

pub const DRIVER: TestOneInput = __real_LLVMFuzzerTestOneInput;

/// Applies one of libFuzzer's own mutations, keeping the bytes within `max_length`.
pub fn mutate_bytes(bytes: &mut Vec<u8>, max_length: usize) {
    bytes.truncate(max_length);
    if max_length > 0 {
        bytes.reserve(max_length - bytes.len());
        // SAFETY: the capacity is as stated, and libFuzzer writes every byte up to the length that it returns.
        unsafe {
            let length = LLVMFuzzerMutate(bytes.as_mut_ptr(), bytes.len(), max_length);
            bytes.set_len(length.min(max_length));
        }
    }
}

/// Runs an input for what it leaves behind: the tables that a library builds on its first call.
pub fn warm_up(input: &[u8]) {
    // SAFETY: the driver takes any bytes. What the library keeps from now on is no later input's leak.
    unsafe {
        sys::__lsan_disable();
        DRIVER(input.as_ptr(), input.len());
        sys::__lsan_enable();
    }
}

/// A copy of the bytes that a note points at, as far as ASan says that they may be read. The library may have given the
/// driver a wrong size, and taking a note must not be what crashes.
pub fn readable(address: usize, size: usize) -> Vec<u8> {
    const FIRST_PAGES: usize = 64 << 10;
    if address < FIRST_PAGES || address.checked_add(size).is_none() {
        return Vec::new();
    }
    let size = match sys::__asan_region_is_poisoned(address, size) {
        0 => size,
        poisoned => poisoned.saturating_sub(address).min(size),
    };
    // SAFETY: ASan vouches for the range.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), size) }.to_vec()
}
