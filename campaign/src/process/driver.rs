//! A running driver and the means of talking to it, for both fuzzing and probing.
//!
//! The library shares the process and may scribble on anything in it, so nothing here blocks or trusts a length.

use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::time::Instant;

use anyhow::{Context, Result};
use fuzzwright_wire::message::{Command, MODE_VARIABLE, PROBE, Reply, board, fd};
use tempfile::TempDir;

use super::sandbox::WATCH_INTERVAL;
use super::spawn::Job;
use super::{Sandbox, os};

/// Triage tells whose a leaked block is by its address.
const LEAK_ADDRESSES: (&str, &str) = ("LSAN_OPTIONS", "report_objects=1");
/// How much is read of the sanitizer's log, and of the library's own last words.
const LOG_KEPT: u64 = 1 << 20;
const STDERR_KEPT: u64 = 2048;

pub enum Heard {
    Reply(Reply),
    /// It is time to check on the process. This comes regularly, however much the process says.
    Tick,
    /// The process is dead, or is no longer making sense.
    Gone,
}

pub struct DriverProcess {
    child: Child,
    commands: PipeWriter,
    replies: PipeReader,
    outbox: Buffered,
    inbox: Buffered,
    board: File,
    log: File,
    stderr: File,
    ticked: Instant,
    scratch: TempDir,
}

/// Bytes, of which the first `done` have been dealt with.
#[derive(Default)]
struct Buffered {
    bytes: Vec<u8>,
    done: usize,
}

impl Buffered {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.done..]
    }

    fn advance(&mut self, count: usize) {
        self.done += count;
        if self.done > self.bytes.len() / 2 {
            self.bytes.drain(..self.done);
            self.done = 0;
        }
    }
}

/// The board's words at one moment.
#[derive(Clone, Copy, Default)]
pub struct BoardWords([u64; board::DATA_OFFSET / 8]);

impl BoardWords {
    pub fn get(&self, word: board::Word) -> u64 {
        self.0[word as usize]
    }
}

impl DriverProcess {
    /// Starts `binary` in a new folder of its own inside `scratch`.
    pub fn start(sandbox: &Sandbox, binary: &Path, scratch: &Path, mode: &str, asan_options: &str) -> Result<Self> {
        let scratch = fs::create_dir_all(scratch)
            .and_then(|()| TempDir::with_prefix_in(format!("{mode}-"), scratch))
            .with_context(|| format!("cannot create a folder in {}", scratch.display()))?;
        let (their_commands, commands) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        os::set_flags(&commands, libc::O_NONBLOCK)?;
        os::set_flags(&replies, libc::O_NONBLOCK)?;
        let (board, log, stderr) = (os::memory_file(c"board")?, os::memory_file(c"log")?, os::memory_file(c"stderr")?);
        board.set_len(board::SIZE as u64)?;
        let child = sandbox.spawn(Job {
            program: binary,
            args: &[],
            // Binding every symbol once spares each probe from doing it again.
            env: &[(MODE_VARIABLE, mode), ("ASAN_OPTIONS", asan_options), LEAK_ADDRESSES, ("LD_BIND_NOW", "1")],
            scratch: scratch.path(),
            stderr: stderr.try_clone()?,
            inherit: &[
                (their_commands.as_fd(), fd::COMMANDS),
                (their_replies.as_fd(), fd::REPLIES),
                (board.as_fd(), fd::BOARD),
                (log.as_fd(), fd::LOG),
            ],
            fork_server: mode == PROBE,
        })?;
        let (outbox, inbox) = Default::default();
        Ok(Self { child, commands, replies, outbox, inbox, board, log, stderr, ticked: Instant::now(), scratch })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Queues a command. It is written while listening.
    pub fn send(&mut self, command: &Command) {
        command.encode(&mut self.outbox.bytes);
        self.ticked = Instant::now();
    }

    pub fn listen(&mut self) -> Heard {
        loop {
            let mut rest = self.inbox.rest();
            match Reply::decode(&mut rest) {
                Ok(Some(reply)) => {
                    self.inbox.advance(self.inbox.rest().len() - rest.len());
                    return Heard::Reply(reply);
                }
                Ok(None) => {}
                Err(_) => return Heard::Gone,
            }
            if self.ticked.elapsed() >= WATCH_INTERVAL {
                self.ticked = Instant::now();
                return Heard::Tick;
            }
            if !self.outbox.rest().is_empty() {
                match self.commands.write(self.outbox.rest()) {
                    Ok(count) => self.outbox.advance(count),
                    Err(error) if is_temporary(&error) => {}
                    // The reader is gone. Its last replies are still to be read.
                    Err(_) => self.outbox = Buffered::default(),
                }
            }
            let writable = (!self.outbox.rest().is_empty()).then(|| self.commands.as_fd());
            os::wait(self.replies.as_fd(), writable, WATCH_INTERVAL);
            let mut chunk = [0; 16 << 10];
            match self.replies.read(&mut chunk) {
                Ok(count @ 1..) => self.inbox.bytes.extend_from_slice(&chunk[..count]),
                Err(error) if is_temporary(&error) => {}
                Ok(_) | Err(_) => return Heard::Gone,
            }
        }
    }

    pub fn words(&self) -> Result<BoardWords> {
        let mut bytes = [0; board::DATA_OFFSET];
        self.board.read_exact_at(&mut bytes, 0).context("cannot read the driver's shared memory")?;
        Ok(BoardWords(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]))))
    }

    /// The board's data.
    pub fn data(&self) -> Result<Vec<u8>> {
        let mut data = vec![0; (self.words()?.get(board::Word::Length) as usize).min(board::DATA_SIZE)];
        self.board.read_exact_at(&mut data, board::DATA_OFFSET as u64)?;
        Ok(data)
    }

    /// The end of the process's standard error, then the sanitizer's reports, since this was last called.
    pub fn take_log(&self) -> Result<String> {
        let text = format!("{}\n{}", os::tail(&self.stderr, STDERR_KEPT)?, os::tail(&self.log, LOG_KEPT)?);
        self.stderr.set_len(0)?;
        self.log.set_len(0)?;
        Ok(text)
    }

    /// Kills the process, unless it is already on its way out.
    pub fn stop(&mut self) -> io::Result<ExitStatus> {
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for DriverProcess {
    fn drop(&mut self) {
        self.stop().ok();
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// One line on why a process ended, from its status and its log.
pub fn last_words(status: ExitStatus, log: &str) -> String {
    let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
    match lines().find(|line| line.starts_with("SUMMARY: ")).or_else(|| lines().next_back()) {
        Some(line) => format!("it ended ({status}) after saying: {line}"),
        None => format!("it ended ({status})"),
    }
}
