//! Writes this process's log.

use crate::log::{PAGE, SEEN, header, tag};
use crate::sys::{self, Mapping};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The room for records. The file is sparse.
const ROOM: usize = 24 << 20;

#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn new(tag: u64) -> Self {
        let mut record = Self(Vec::with_capacity(128));
        record.number(tag);
        record
    }

    pub fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn size(&mut self, size: usize) -> &mut Self {
        self.number(size as u64)
    }

    pub fn optional(&mut self, size: Option<usize>) -> &mut Self {
        self.size(size.map_or(0, |size| size + 1))
    }

    pub fn string(&mut self, bytes: &[u8]) -> &mut Self {
        self.size(bytes.len()).0.extend(bytes);
        self
    }
}

pub struct Writer {
    folder: PathBuf,
    /// The library's, which are set as its code runs.
    marks: Mapping,
    /// Those that any test has hit so far.
    seen: Mapping,
    file: Mapping,
    length: usize,
    /// The file is still the parent's. Most children go on to `exec`, and need none of their own.
    pub is_inherited: bool,
    pub is_full: bool,
    strings: HashMap<u128, usize>,
}

impl Writer {
    pub fn new(folder: PathBuf, marks: Mapping) -> Option<Self> {
        let seen = Mapping::open(&folder.join(SEEN), marks.length())?;
        let file = create(&folder, marks)?;
        let strings = HashMap::new();
        Some(Self { folder, marks, seen, file, length: 0, is_inherited: false, is_full: false, strings })
    }

    pub fn counter(&self, word: usize) -> &'static AtomicU64 {
        &self.file.words()[word]
    }

    pub fn is_half_full(&self) -> bool {
        self.length > ROOM / 2
    }

    pub fn append(&mut self, record: &Record) {
        let start = PAGE + self.marks.length();
        if std::mem::take(&mut self.is_inherited) {
            let history = self.file.copy(start, self.length);
            match create(&self.folder, self.marks) {
                Some(file) => self.file = file,
                None => self.is_full = true,
            }
            if !self.is_full {
                self.file.write(start, &history);
            }
        }
        self.is_full |= self.length + record.0.len() > ROOM;
        if !self.is_full {
            self.file.write(start + self.length, &record.0);
            self.length += record.0.len();
            self.counter(header::LENGTH).store(self.length as u64, Relaxed);
        }
    }

    /// The number of a byte string, which is written if it is new.
    pub fn intern(&mut self, bytes: &[u8]) -> usize {
        let next = self.strings.len();
        let number = *self.strings.entry(fingerprint(bytes)).or_insert(next);
        if number == next {
            self.append(Record::new(tag::BYTES).string(bytes));
        }
        number
    }

    /// How many marks are set that no test had set before.
    pub fn new_edges(&self) -> u32 {
        let unseen = |(own, seen): (&AtomicU64, &AtomicU64)| match own.load(Relaxed) & !seen.load(Relaxed) {
            0 => 0,
            new => (new & !seen.fetch_or(new, Relaxed)).count_ones(),
        };
        self.marks.words().iter().zip(self.seen.words()).map(unseen).sum()
    }
}

/// A new log, which then holds the marks. One process has several if it runs one twin after another.
fn create(folder: &std::path::Path, marks: Mapping) -> Option<Mapping> {
    let mut names = (0..).map(|count| folder.join(format!("{}-{count}.log", std::process::id())));
    let length = PAGE + marks.length() + ROOM;
    let path = names.find(|path| !path.exists()).filter(|_| sys::may_write(length))?;
    let file = std::fs::File::options().read(true).write(true).create_new(true).open(path).ok()?;
    file.set_len(length as u64).ok()?;
    let mapping = Mapping::of(&file, length)?;
    mapping.write(PAGE, &marks.copy(0, marks.length()));
    marks.back_with(&file, PAGE);
    Some(mapping)
}

/// FNV-1a's step on whole words, with a rotation so that high bits count. The standard hasher would be most of a call's cost.
fn fingerprint(bytes: &[u8]) -> u128 {
    const PRIME: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
    let step = |hash: u128, word: u128| (hash ^ word).wrapping_mul(PRIME).rotate_left(61);
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().map(|word| u128::from_le_bytes(*word)).fold(step(1, bytes.len() as u128), step);
    rest.iter().map(|&byte| byte.into()).fold(hash, step)
}
