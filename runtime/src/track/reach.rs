//! Finds the heap blocks that the program can still reach.
//!
//! Like any conservative collector, it takes each aligned word that points into a block for a pointer. It misses
//! pointers that are disguised, or that are kept only in memory which the library mapped for itself.

use super::system::{self, Pages};
use super::table::AddressTable;
use std::ops::Range;

/// Only the pages that are used cost anything.
const MAX_PENDING: usize = 1 << 24;
/// Where the heap can lie. Leaves out small numbers and most text without asking the allocator.
const HEAP: Range<usize> = 1 << 40..1 << 47;

pub struct Reachability {
    reached: AddressTable,
    /// Streams that are not looked into, because each links to the one opened before it.
    sealed: AddressTable,
    pending: Pages<(usize, usize)>,
    pending_count: usize,
}

impl Reachability {
    /// Gives `None`, here and below, if memory ran out and the result would be incomplete.
    pub fn from_roots() -> Option<Self> {
        let mut reach = Self {
            reached: AddressTable::new(),
            sealed: AddressTable::new(),
            pending: Pages::zeroed(MAX_PENDING)?,
            pending_count: 0,
        };
        for (stream, _) in system::streams() {
            reach.sealed.insert(stream, 0)?;
        }
        let mut complete = Some(());
        system::for_each_root(&mut |root| complete = complete.and_then(|()| reach.follow(root)));
        complete.map(|()| reach)
    }

    pub fn contains(&self, block: usize) -> bool {
        self.reached.contains(block)
    }

    /// Adds the streams that are still open, and their buffers.
    pub fn add_streams(&mut self) -> Option<()> {
        for block in system::streams().filter_map(|(stream, _)| system::block_at(stream)) {
            self.reached.insert(block.start, 0)?;
            self.follow(block)?;
        }
        Some(())
    }

    fn follow(&mut self, mut range: Range<usize>) -> Option<()> {
        const WORD: usize = size_of::<usize>();
        let stream_list = system::stream_list();
        loop {
            for place in (range.start.next_multiple_of(WORD)..range.end / WORD * WORD).step_by(WORD) {
                // SAFETY: the range is a root or a live block, so it is mapped.
                let word = unsafe { (place as *const usize).read_volatile() };
                if !HEAP.contains(&word) || place == stream_list {
                    continue;
                }
                let Some(block) = system::block_at(word) else { continue };
                if self.reached.insert(block.start, 0)? && !self.sealed.contains(block.start) {
                    *self.pending.get_mut(self.pending_count)? = (block.start, block.end);
                    self.pending_count += 1;
                }
            }
            let Some(last) = self.pending_count.checked_sub(1) else { return Some(()) };
            self.pending_count = last;
            range = self.pending[last].0..self.pending[last].1;
        }
    }
}
