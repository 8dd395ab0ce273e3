//! What a driver's notes tell a fuzzing session: the current call, the calls that succeeded, and what was written.
//!
//! Notes come from inside an input, perhaps from another thread, so they only leave marks for the session to collect.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use fuzzwright_wire::message::board::Word;
use fuzzwright_wire::note::{CALL, CLEANUP, OUTPUT, RETURN, WITH_BYTES};

use crate::host::readable;
use crate::{link, track};

/// Longer output is cut. It would make a slow seed.
const MAX_DOCUMENT: usize = 64 << 10;
const MAX_DOCUMENTS: usize = 8;

static SUCCEEDED: [AtomicU32; 64] = [const { AtomicU32::new(0) }; 64];
static SUCCESSES: AtomicUsize = AtomicUsize::new(0);
static CLEANING_UP: AtomicBool = AtomicBool::new(false);
static WROTE: AtomicBool = AtomicBool::new(false);
static CAPTURING: AtomicBool = AtomicBool::new(false);
static DOCUMENTS: Mutex<Vec<(u32, Vec<u8>)>> = Mutex::new(Vec::new());

pub fn note(tag: u32, key: u32, value: u64, address: usize, size: usize) {
    match tag & !WITH_BYTES {
        CALL => {
            link::word(Word::CallKey).store(key.into(), Relaxed);
            CLEANING_UP.store(false, Relaxed);
            track::begin_call(key);
        }
        CLEANUP => CLEANING_UP.store(true, Relaxed),
        RETURN if value == 1 => {
            let count = SUCCESSES.load(Relaxed);
            if let Some(slot) = SUCCEEDED.get(count) {
                slot.store(key, Relaxed);
                SUCCESSES.store(count + 1, Relaxed);
            }
        }
        OUTPUT if size > 0 => {
            WROTE.store(true, Relaxed);
            if CAPTURING.load(Relaxed) {
                capture(key, readable(address, size.min(MAX_DOCUMENT)));
            }
        }
        _ => {}
    }
}

fn capture(key: u32, bytes: Vec<u8>) {
    let Ok(mut documents) = DOCUMENTS.try_lock() else { return };
    if let Some((_, document)) = documents.iter_mut().find(|(other, _)| *other == key) {
        document.extend(bytes.iter().take(MAX_DOCUMENT - document.len()));
    } else if documents.len() < MAX_DOCUMENTS {
        documents.push((key, bytes));
    }
}

/// Copying output costs time, so it is done only on a second run of an input that was worth keeping.
pub fn begin_input(capture: bool) {
    link::word(Word::CallKey).store(0, Relaxed);
    SUCCESSES.store(0, Relaxed);
    CLEANING_UP.store(false, Relaxed);
    WROTE.store(false, Relaxed);
    CAPTURING.store(capture, Relaxed);
}

pub fn call_key() -> u32 {
    link::word(Word::CallKey).load(Relaxed) as u32
}

pub fn is_cleaning_up() -> bool {
    CLEANING_UP.load(Relaxed)
}

pub fn succeeded() -> impl Iterator<Item = u32> {
    SUCCEEDED.iter().take(SUCCESSES.load(Relaxed)).map(|key| key.load(Relaxed))
}

pub fn wrote_output() -> bool {
    WROTE.load(Relaxed)
}

pub fn take_documents() -> impl Iterator<Item = Vec<u8>> {
    let documents = DOCUMENTS.try_lock().map(|mut documents| std::mem::take(&mut *documents)).unwrap_or_default();
    documents.into_iter().map(|(_, document)| document).filter(|document| !document.is_empty())
}
