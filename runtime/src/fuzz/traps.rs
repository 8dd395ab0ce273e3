//! Stands in front of the functions that would end the process, and abandons the input instead.
//!
//! Outside a guarded input, each trap jumps to the real function and leaves no frame of its own in any report. A probe
//! hears of an exit first.
//!
//! ASan's reporting functions are internal to it, but they are the one place that its inline checks, its interceptors
//! and its allocator all pass through, before any lock is taken or any byte is copied. If one is renamed, its trap is
//! never linked in, and that kind of error costs a restart.

use std::arch::naked_asm;

use fuzzwright_wire::message::FailureKind;

use super::guard::{LANDING, THREAD, abandon};

macro_rules! traps {
    ($($kind:ident $name:ident = $symbol:literal $(with address in $address:literal)?;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("__wrap_", $symbol))]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "cmp qword ptr [rip + {landing}], 0; je 2f",
                "mov rax, fs:0; cmp rax, [rip + {thread}]; jne 2f",
                concat!("xor r8d, r8d", $("; mov r8, ", $address)?),
                "mov edi, {kind}; mov rsi, [rsp]; mov rdx, rsp; mov rcx, rbp; jmp {abandon}",
                "2:",
                ".if {kind} == {exit}",
                "push rdi; .cfi_adjust_cfa_offset 8; call {on_exit}; pop rdi; .cfi_adjust_cfa_offset -8",
                ".endif",
                concat!(".weak __real_", $symbol),
                concat!("jmp __real_", $symbol, "@PLT"),
                ".cfi_endproc",
                landing = sym LANDING,
                thread = sym THREAD,
                kind = const FailureKind::$kind as u32,
                abandon = sym abandon,
                exit = const FailureKind::Exit as u32,
                on_exit = sym crate::probe::on_exit,
            )
        }
    )*};
}

traps! {
    Crash bad_access = "_ZN6__asan18ReportGenericErrorEmmmmbmjb" with address in "rcx";
    Crash double_free = "_ZN6__asan16ReportDoubleFreeEmPN11__sanitizer18BufferedStackTraceE";
    Crash bad_free = "_ZN6__asan21ReportFreeNotMallocedEmPN11__sanitizer18BufferedStackTraceE";
    Crash wrong_deallocator = "_ZN6__asan23ReportAllocTypeMismatchEmPN11__sanitizer18BufferedStackTraceENS_9AllocTypeES3_";
    Crash wrong_delete = "_ZN6__asan27ReportNewDeleteTypeMismatchEmmmPN11__sanitizer18BufferedStackTraceE";
    Crash negative_size = "_ZN6__asan32ReportStringFunctionSizeOverflowEmmPN11__sanitizer18BufferedStackTraceE";
    Crash overlap = "_ZN6__asan39ReportStringFunctionMemoryRangesOverlapEPKcS1_mS1_mPN11__sanitizer18BufferedStackTraceE";
    Crash bad_alignment = "_ZN6__asan32ReportInvalidAllocationAlignmentEmPN11__sanitizer18BufferedStackTraceE";
    Crash bad_aligned_alloc = "_ZN6__asan34ReportInvalidAlignedAllocAlignmentEmmPN11__sanitizer18BufferedStackTraceE";
    Crash bad_memalign = "_ZN6__asan35ReportInvalidPosixMemalignAlignmentEmPN11__sanitizer18BufferedStackTraceE";
    Memory too_big = "_ZN6__asan26ReportAllocationSizeTooBigEmmmPN11__sanitizer18BufferedStackTraceE";
    Memory calloc_overflow = "_ZN6__asan20ReportCallocOverflowEmmPN11__sanitizer18BufferedStackTraceE";
    Memory reallocarray_overflow = "_ZN6__asan26ReportReallocArrayOverflowEmmPN11__sanitizer18BufferedStackTraceE";
    Crash abort = "abort";
    Crash failed_assertion = "__assert_fail";
    Exit exit = "exit";
    Exit posix_exit = "_exit";
    Exit c_exit = "_Exit";
    Exit quick_exit = "quick_exit";
}
