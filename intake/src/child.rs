//! Runs LLVM's tools.

use crate::{Error, Toolchain};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A damaged length field can make LLVM's reader allocate or loop without end. These limits are many times what a sound
/// module needs: it takes about 15 bytes of memory for each byte of bitcode, and a second for every few MiB.
const BASE_MEMORY: u64 = 2 << 30;
const MEMORY_PER_BYTE: u64 = 64;
const BASE_CPU_SECONDS: u64 = 30;
const CPU_SECONDS_PER_MIB: u64 = 5;

/// How much of a tool's complaint is shown.
const COMPLAINT_LINES: usize = 8;
const COMPLAINT_WIDTH: usize = 240;

/// A command for a tool that is to read `size` bytes of untrusted bitcode.
pub fn reader(toolchain: &Toolchain, tool: &str, size: u64) -> Command {
    let mut command = Command::new(toolchain.tool(tool));
    command.env("LLVM_DISABLE_SYMBOLIZATION", "1").env("LLVM_DISABLE_CRASH_REPORT", "1");
    let limits = [
        (libc::RLIMIT_AS, BASE_MEMORY + size * MEMORY_PER_BYTE),
        (libc::RLIMIT_CPU, BASE_CPU_SECONDS + (size >> 20) * CPU_SECONDS_PER_MIB),
        (libc::RLIMIT_CORE, 0),
    ];
    // SAFETY: the closure makes only system calls, which are safe between fork and exec. A call fails only if a stricter
    // limit is in force already.
    unsafe {
        command.pre_exec(move || {
            for (resource, limit) in limits {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit });
            }
            Ok(())
        });
    }
    command
}

/// Runs a tool to its end, or until this process ends.
pub fn run(command: &mut Command) -> Result<Output, Error> {
    // SAFETY: `prctl` is async-signal-safe, and the closure touches no memory.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let output = command.stdin(Stdio::null()).output();
    output.map_err(Error::io("run", Path::new(command.get_program())))
}

/// Why a tool failed, in its own words, cut short.
pub fn complaint(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let clip = |line: &str| line.chars().filter(|c| !c.is_control()).take(COMPLAINT_WIDTH).collect::<String>();
    let lines: Vec<String> = text.lines().take(COMPLAINT_LINES).map(clip).collect();
    if lines.is_empty() { output.status.to_string() } else { lines.join("\n") }
}

/// Applies `work` to each item, on every core, and keeps the order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(usize, &T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let claim = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            items.get(index).map(|item| (index, work(index, item)))
        };
        std::iter::from_fn(claim).collect::<Vec<_>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores.min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
