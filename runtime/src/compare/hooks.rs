//! The functions that the linker puts in place of libFuzzer's comparison hooks.
//!
//! Each logs its operands and then calls the original, so that `LLVMFuzzerMutate` has values to try as well.
//!
//! The linker must be lld. The sanitizer's interceptors call string hooks that their own object defines weakly, and GNU
//! ld does not wrap such a call.

use std::arch::naked_asm;
use std::ffi::c_int;
use std::slice;

use super::log::{Excerpt, Other, could_be_checksum};
use super::{Hooking, mode, with_log};

/// Defines `__wrap_NAME`, which passes its return address to `$handler` as a third argument.
macro_rules! with_site {
    ($name:literal, $handler:ident) => {
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("__wrap_", $name))]
        unsafe extern "C" fn entry() {
            naked_asm!("mov rdx, [rsp]", "jmp {}", sym $handler)
        }
    };
}

/// Declares libFuzzer's own hook as `real`.
macro_rules! real {
    ($name:literal, $($param:ty),*) => {
        unsafe extern "C" {
            #[link_name = concat!("__real_", $name)]
            fn real($(_: $param),*);
        }
    };
}

macro_rules! number_hook {
    ($name:literal, $int:ty, $other:path) => {
        const _: () = {
            real!($name, $int, $int);
            with_site!($name, handle);
            // Of two operands, a constant comes first.
            extern "C" fn handle(other: $int, value: $int, site: usize) {
                let (wide, kind) = (u64::from(value), $other(u64::from(other)));
                let mode = mode();
                if mode == Hooking::LogAll || (mode == Hooking::LogChecksums && could_be_checksum(wide, kind)) {
                    with_log(|log| log.add_numbers(site, size_of::<$int>(), wide, kind));
                }
                if matches!(mode, Hooking::Forward | Hooking::LogAll) {
                    // SAFETY: libFuzzer's hook takes any two integers.
                    unsafe { real(other, value) }
                }
            }
        };
    };
}

number_hook!("__sanitizer_cov_trace_cmp1", u8, Other::Variable);
number_hook!("__sanitizer_cov_trace_cmp2", u16, Other::Variable);
number_hook!("__sanitizer_cov_trace_cmp4", u32, Other::Variable);
number_hook!("__sanitizer_cov_trace_cmp8", u64, Other::Variable);
number_hook!("__sanitizer_cov_trace_const_cmp1", u8, Other::Constant);
number_hook!("__sanitizer_cov_trace_const_cmp2", u16, Other::Constant);
number_hook!("__sanitizer_cov_trace_const_cmp4", u32, Other::Constant);
number_hook!("__sanitizer_cov_trace_const_cmp8", u64, Other::Constant);

const _: () = {
    real!("__sanitizer_cov_trace_switch", u64, *const u64);
    with_site!("__sanitizer_cov_trace_switch", handle);
    unsafe extern "C" fn handle(value: u64, table: *const u64, site: usize) {
        if matches!(mode(), Hooking::Forward | Hooking::LogAll) {
            // SAFETY: the arguments are passed on as they came.
            unsafe { real(value, table) };
        }
        if mode() == Hooking::LogAll {
            // SAFETY: the compiler passes a static table: the number of cases, their width in bits, then the cases.
            let (bits, cases) = unsafe { (*table.add(1), slice::from_raw_parts(table.add(2), *table as usize)) };
            with_log(|log| log.add_numbers(site, (bits as usize).div_ceil(8), value, Other::Cases(cases)));
        }
    }
};

/// Defines a hook of the sanitizer's interceptors. `$operands` gives the two strings, if they differed.
macro_rules! string_hook {
    ($name:literal, |$($arg:ident: $param:ty),*| $operands:expr) => {
        const _: () = {
            real!($name, usize, $($param),*);
            #[unsafe(export_name = concat!("__wrap_", $name))]
            unsafe extern "C" fn handle(site: usize, $($arg: $param),*) {
                if matches!(mode(), Hooking::Forward | Hooking::LogAll) {
                    // SAFETY: the arguments are passed on as they came.
                    unsafe { real(site, $($arg),*) };
                }
                if mode() == Hooking::LogAll {
                    // SAFETY: the interceptor has just made the real call with these pointers and lengths.
                    let operands: Option<(Excerpt, Excerpt)> = unsafe { $operands };
                    if let Some((left, right)) = operands {
                        with_log(|log| log.add_strings(site, left, right));
                    }
                }
            }
        };
    };
}

type Bytes = *const u8;

string_hook!("__sanitizer_weak_hook_memcmp", |a: Bytes, b: Bytes, len: usize, order: c_int| {
    (order != 0).then(|| (memory(a, len), memory(b, len)))
});
string_hook!("__sanitizer_weak_hook_strncmp", |a: Bytes, b: Bytes, len: usize, order: c_int| {
    (order != 0).then(|| (text(a, len), text(b, len)))
});
string_hook!("__sanitizer_weak_hook_strncasecmp", |a: Bytes, b: Bytes, len: usize, order: c_int| {
    (order != 0).then(|| (text(a, len), text(b, len)))
});
string_hook!("__sanitizer_weak_hook_strcmp", |a: Bytes, b: Bytes, order: c_int| {
    (order != 0).then(|| (text(a, usize::MAX), text(b, usize::MAX)))
});
string_hook!("__sanitizer_weak_hook_strcasecmp", |a: Bytes, b: Bytes, order: c_int| {
    (order != 0).then(|| (text(a, usize::MAX), text(b, usize::MAX)))
});
string_hook!("__sanitizer_weak_hook_strstr", |haystack: Bytes, needle: Bytes, found: Bytes| {
    found.is_null().then(|| (text(haystack, usize::MAX), text(needle, usize::MAX)))
});
string_hook!("__sanitizer_weak_hook_strcasestr", |haystack: Bytes, needle: Bytes, found: Bytes| {
    found.is_null().then(|| (text(haystack, usize::MAX), text(needle, usize::MAX)))
});
string_hook!("__sanitizer_weak_hook_memmem", |haystack: Bytes,
                                              room: usize,
                                              needle: Bytes,
                                              len: usize,
                                              found: Bytes| {
    found.is_null().then(|| (memory(haystack, room), memory(needle, len)))
});

/// # Safety
/// `len` bytes at `start` must be readable.
unsafe fn memory(start: Bytes, len: usize) -> Excerpt {
    // SAFETY: the caller's promise.
    (0..len).map(|at| unsafe { *start.add(at) }).collect()
}

/// # Safety
/// The bytes at `start` must be readable up to a zero byte or to `limit`.
unsafe fn text(start: Bytes, limit: usize) -> Excerpt {
    // SAFETY: the caller's promise.
    (0..limit).map(|at| unsafe { *start.add(at) }).take_while(|&byte| byte != 0).collect()
}
