//! The driver's end of the pipes and of the board. When the campaign is gone, so is the driver.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use fuzzwright_wire::message::board::{self, Word};
use fuzzwright_wire::message::{Command, HEADER, Reply, fd, frame_length};

use crate::sys;

/// The status with which the runtime gives up.
pub const BROKEN: i32 = 70;

static BOARD: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// Must come before anything else in this module.
pub fn open() {
    std::panic::set_hook(Box::new(|panic| {
        log(&format!("fuzzwright's runtime {}\n", panic.to_string().replace('\n', " ")));
        sys::quit(BROKEN);
    }));
    BOARD.store(sys::map(board::SIZE, Some(fd::BOARD)), Relaxed);
    sys::close(fd::BOARD);
    sys::__sanitizer_set_report_fd(fd::LOG as usize);
}

fn inherited(fd: i32) -> ManuallyDrop<File> {
    // SAFETY: the campaign passed this descriptor, and it is not closed here.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd) })
}

/// The campaign's commands. There is one of these, since it reads ahead.
pub struct Commands(BufReader<&'static File>);

impl Commands {
    pub fn new() -> Self {
        Self(BufReader::with_capacity(64 << 10, Box::leak(Box::new(inherited(fd::COMMANDS)))))
    }

    /// Waits for the next one.
    pub fn receive(&mut self) -> Command {
        let mut read = || {
            let mut header = [0; HEADER];
            self.0.read_exact(&mut header).ok()?;
            let mut frame = vec![0; frame_length(&header).ok()?];
            frame[..HEADER].copy_from_slice(&header);
            self.0.read_exact(&mut frame[HEADER..]).ok()?;
            Command::decode(&mut frame.as_slice()).ok()?
        };
        read().unwrap_or_else(|| sys::quit(BROKEN))
    }
}

pub fn send(reply: &Reply) {
    let mut frame = Vec::new();
    reply.encode(&mut frame);
    if inherited(fd::REPLIES).write_all(&frame).is_err() {
        sys::quit(BROKEN);
    }
}

/// Writes where the sanitizer's reports go.
pub fn log(text: &str) {
    inherited(fd::LOG).write_all(text.as_bytes()).ok();
}

pub fn word(word: Word) -> &'static AtomicU64 {
    // SAFETY: `open` mapped the board for good, and it starts with the words.
    unsafe { AtomicU64::from_ptr(BOARD.load(Relaxed).cast::<u64>().add(word as usize)) }
}

/// Only one thread counts, so this spares the cost of an atomic addition.
pub fn count(counter: Word, amount: u64) {
    word(counter).store(word(counter).load(Relaxed).wrapping_add(amount), Relaxed);
}

/// Makes the board's data end with `bytes`, at `offset`. Does nothing if they do not fit.
pub fn post(offset: usize, bytes: &[u8]) {
    if let Some(end) = offset.checked_add(bytes.len()).filter(|&end| end <= board::DATA_SIZE) {
        // SAFETY: the range is within the mapping, to which no reference exists.
        unsafe { BOARD.load(Relaxed).add(board::DATA_OFFSET + offset).copy_from(bytes.as_ptr(), bytes.len()) };
        word(Word::Length).store(end as u64, Relaxed);
    }
}
