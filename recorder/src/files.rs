//! The files that the client and the library open.

use crate::log::{Storage, tag, through};
use crate::memory::Spot;
use crate::writer::Record;
use crate::{Recorder, sys};
use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

/// A larger file makes a poor sample.
const MAX_BYTES: u64 = 1 << 20;
const MAX_CLIENT_FILES: usize = 32;

/// What is in these describes the machine, and is no input of a test's.
const SYSTEM_FOLDERS: [&str; 4] = ["/proc/", "/sys/", "/etc/", "/dev/"];

/// How glibc marks a `FILE`, where it keeps the descriptor, and how large a block `fopen` makes for one.
const STREAM_MARK: [u8; 2] = [0xad, 0xfb];
const DESCRIPTOR_OFFSET: usize = 112;
const STREAM_SIZES: Range<usize> = 216..1024;

#[derive(Default)]
pub struct Files {
    /// For each descriptor that the client opened, the path that it gave and the file's inode.
    opened: HashMap<i32, (Vec<u8>, u64)>,
    logged: usize,
}

fn link(fd: i32) -> String {
    format!("/proc/self/fd/{fd}")
}

impl Recorder {
    pub fn library_opened(&mut self, thread: usize, fd: i32, path: &[u8]) {
        self.log_file(thread, (through::OPENED, 0), fd, path, 0);
    }

    pub fn client_opened(&mut self, thread: usize, fd: i32, path: &[u8]) {
        let Ok(metadata) = std::fs::metadata(link(fd)) else { return };
        self.files.opened.insert(fd, (path.into(), metadata.ino()));
        if sys::access(fd).0 && metadata.is_file() && self.files.logged < MAX_CLIENT_FILES {
            self.files.logged += 1;
            self.log_file(thread, (through::CLIENT, 0), fd, path, 0);
        }
    }

    /// Logs the file that an argument is the descriptor of, if it is.
    pub fn log_descriptor(&mut self, thread: usize, index: usize, fd: i32) {
        const FROM_HERE: i32 = 1;
        if let Some(path) = self.path_of(fd) {
            let position = sys::lseek(fd, 0, FROM_HERE).max(0) as u64;
            self.log_file(thread, (through::DESCRIPTOR, index), fd, &path, position);
        }
    }

    pub fn is_stream(&mut self, spot: Spot) -> bool {
        let extent = self.memory.at(spot);
        let may_be = extent.storage == Storage::Unknown
            || (extent.storage == Storage::Heap && extent.size.is_some_and(|size| STREAM_SIZES.contains(&size)));
        may_be && self.memory.read(spot.start + 2, 2) == STREAM_MARK
    }

    /// Logs a `FILE`, the first time that it is passed.
    pub fn log_stream(&mut self, thread: usize, spot: Spot) {
        if self.memory.at(spot).shadow.replace((0, [].into())).is_some() {
            return;
        }
        let Ok(fd) = self.memory.read(spot.start + DESCRIPTOR_OFFSET, 4).try_into().map(i32::from_le_bytes) else {
            return;
        };
        let path = self.path_of(fd);
        // SAFETY: it has a stream's mark, and a descriptor that the client has open.
        let position = if path.is_some() { unsafe { sys::position(spot.start) } } else { 0 };
        let block = self.id(spot.start);
        self.log_file(thread, (through::STREAM, block), fd, &path.unwrap_or_default(), position);
    }

    /// The name by which the client opened a descriptor, unless it has closed it since.
    fn path_of(&mut self, fd: i32) -> Option<Vec<u8>> {
        let (path, inode) = self.files.opened.get(&fd)?;
        if std::fs::metadata(link(fd)).is_ok_and(|metadata| metadata.ino() == *inode) {
            return Some(path.clone());
        }
        self.files.opened.remove(&fd);
        None
    }

    fn log_file(&mut self, thread: usize, (through, index): (u64, usize), fd: i32, path: &[u8], position: u64) {
        let (readable, writable) = sys::access(fd);
        let real = std::fs::read_link(link(fd)).unwrap_or_default();
        let is_wanted = readable && !SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder));
        let size = std::fs::metadata(link(fd)).ok().filter(|file| is_wanted && file.is_file()).map(|file| file.len());
        let bytes = size.filter(|&size| size <= MAX_BYTES).and_then(|size| sys::read_file(fd, size as usize));
        self.memory.work += bytes.as_ref().map_or(0, Vec::len) as u64;
        let bytes = bytes.map(|bytes| self.log.intern(&bytes));
        let mut record = Record::new(tag::FILE);
        record.size(thread).number(through).size(index).string(path).optional(bytes);
        self.log.append(record.size(readable.into()).size(writable.into()).number(position));
    }
}
