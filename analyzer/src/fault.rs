//! Ends the process in good order when LLVM fails inside it.
//!
//! LLVM's verifier does not check everything, so a damaged module can pass it and still crash the code that walks it, or
//! make LLVM exit with status 1. Neither can be recovered from, but the user can be told the likely cause.

use std::ffi::{c_char, c_int};

const MESSAGE: &str = "error: LLVM failed while working on the library, so its bitcode is probably damaged; build or \
    capture it again. If that does not help, this is a fault in fuzzwright\n";

/// From now on, a fatal error in LLVM or a crash prints one message and exits with status 2.
pub fn exit_cleanly() {
    extern "C" fn on_signal(_: c_int) {
        // SAFETY: both calls are async-signal-safe, and the message is static.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(2);
        }
    }
    extern "C" fn on_fatal_error(_: *const c_char) {
        on_signal(0);
    }
    // SAFETY: zeros are a valid `sigaction`, and neither handler returns or touches the process's state.
    unsafe {
        inkwell::support::error_handling::install_fatal_error_handler(on_fatal_error);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as libc::sighandler_t;
        // Cyclic metadata overflows the stack. Rust gives each thread a spare one.
        action.sa_flags = libc::SA_ONSTACK;
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
