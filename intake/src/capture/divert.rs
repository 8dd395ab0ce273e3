//! Makes a traced process that has just loaded one program load another.
//!
//! The process has run nothing yet, so its registers are free and its arguments and environment are on top of its stack.
//! Its first instructions are replaced with a call of `execve`. The program's file is not touched, so it does not matter
//! how a test runner, a script or a libtool wrapper found it.

use libc::pid_t;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `execve(rdi, rsi, rdx)`, and if that fails `execve(r12, rsi, rdx)`, and if that does `_exit(127)`.
const CODE: [&[u8]; 4] = [
    b"\xb8\x3b\x00\x00\x00\x0f\x05",
    b"\x4c\x89\xe7",
    b"\xb8\x3b\x00\x00\x00\x0f\x05",
    b"\xbf\x7f\x00\x00\x00\xb8\xe7\x00\x00\x00\x0f\x05",
];

/// `pid` must be stopped at its `exec`. If `program` cannot be started, it loads its own again. With `None`, it goes on as
/// it was.
pub fn divert(pid: pid_t, program: &Path) -> Option<()> {
    let own = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    // SAFETY: the struct is plain numbers.
    let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    request(libc::PTRACE_GETREGS, pid, 0, &raw mut registers as u64)?;
    let count = request(libc::PTRACE_PEEKDATA, pid, registers.rsp, 0)?;
    let mut top = registers.rsp;
    let mut push = |path: &Path| {
        let text = [path.as_os_str().as_bytes(), b"\0"].concat();
        top -= text.len().next_multiple_of(8) as u64;
        poke(pid, top, &text).map(|()| top)
    };
    (registers.rdi, registers.r12) = (push(program)?, push(&own)?);
    registers.rsi = registers.rsp + 8;
    registers.rdx = registers.rsi + 8 * (count + 1);
    poke(pid, registers.rip, &CODE.concat())?;
    request(libc::PTRACE_SETREGS, pid, 0, &raw const registers as u64).map(drop)
}

fn poke(pid: pid_t, address: u64, bytes: &[u8]) -> Option<()> {
    (address..).step_by(8).zip(bytes.chunks(8)).try_for_each(|(address, chunk)| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        request(libc::PTRACE_POKEDATA, pid, address, u64::from_le_bytes(word)).map(drop)
    })
}

/// No word that is read here can be -1.
fn request(what: libc::c_uint, pid: pid_t, address: u64, data: u64) -> Option<u64> {
    // SAFETY: the address is the tracee's. Where `data` is a pointer, it is to the registers that the request takes.
    u64::try_from(unsafe { libc::ptrace(what, pid, address, data) }).ok()
}
