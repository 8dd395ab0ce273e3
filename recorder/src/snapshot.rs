//! What memory held before a call, and what the call changed.

use crate::Recorder;
use crate::log::{Owner, Storage, UNSET, ranges, tag};
use crate::memory::{Extent, Spot, Target, words};
use crate::writer::Record;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::ops::Range;
use std::rc::Rc;

/// How much of a block is kept: at first sight, when it may be a whole input; afterwards; and once it has been kept
/// `LARGE_SNAPSHOTS` times, as when each row of an image is passed in turn.
const FIRST_WINDOW: usize = 512 << 10;
const WINDOW: usize = 64 << 10;
const SMALL_WINDOW: usize = 4 << 10;
const LARGE_SNAPSHOTS: u8 = 8;

/// How far pointers are followed from an argument, and to how many blocks. A callback's data is the client's own affair.
const DEPTH: u32 = 3;
const CALLBACK_DEPTH: u32 = 1;
const BLOCKS: usize = 40;
const CALLBACK_BLOCKS: usize = 8;
const HANDED_OUT: usize = 8;

/// Part of a block, as a call found it.
pub struct Watch {
    spot: Spot,
    serial: u64,
    bytes: Rc<[u8]>,
    /// It is the library's own state, which is of interest only where a callback writes to it.
    is_private: bool,
}

impl Recorder {
    /// Logs the memory that a call's arguments lead to. `stack_top` is set for a callback, to where the library's frames end.
    pub fn look_before(&mut self, thread: usize, arguments: &[Spot], stack_top: Option<usize>) -> Vec<Watch> {
        let (depth, most) = if stack_top.is_some() { (CALLBACK_DEPTH, CALLBACK_BLOCKS) } else { (DEPTH, BLOCKS) };
        let mut queue: VecDeque<(Spot, u32)> = arguments.iter().map(|&spot| (spot, depth)).collect();
        if stack_top.is_none() {
            let mut touched = std::mem::take(&mut self.memory.touched);
            touched.retain(|start| self.memory.extents.get(start).is_some_and(|extent| extent.is_touched));
            queue.extend(touched.into_iter().map(|start| (Spot { start, offset: 0 }, depth)));
        }
        let mut watches: Vec<Watch> = Vec::new();
        while let Some((spot, depth)) = queue.pop_front() {
            let Some(extent) = self.memory.extents.get_mut(&spot.start) else { continue };
            let is_touched = std::mem::take(&mut extent.is_touched);
            if watches.len() >= most || watches.iter().any(|watch| watch.spot.start == spot.start) {
                continue;
            }
            let Some(watch) = self.watch(thread, spot, is_touched, stack_top) else { continue };
            if !watch.is_private {
                let written = self.written_by_caller(&watch, is_touched);
                for (next, is_new) in self.log_snapshot(thread, false, &watch, &written) {
                    let is_wanted = is_new || self.memory.at(next).owner == Owner::Client;
                    queue.extend((depth > 0 && is_wanted).then(|| (next, depth - 1)));
                }
            }
            watches.push(watch);
        }
        watches
    }

    /// Logs what a call has changed or handed out, and says whether there was any change. Where a callback has written to
    /// the library's memory, at least the `asked` bytes are kept.
    pub fn look_after(
        &mut self,
        thread: usize,
        watches: Vec<Watch>,
        results: &[Spot],
        is_leaf: bool,
        asked: usize,
    ) -> bool {
        let mut handed_out = results.to_vec();
        let mut has_changed = false;
        for old in &watches {
            let is_same = |extent: &&Extent| extent.serial == old.serial;
            let Some(extent) = self.memory.extents.get(&old.spot.start).filter(is_same) else { continue };
            // What changed in the library's own object was done by the calls that the callback made.
            let is_own_doing = old.is_private && !is_leaf && extent.storage == Storage::Heap && !extent.is_touched;
            if is_own_doing || extent.storage == Storage::Constant {
                continue;
            }
            let mut bytes = self.memory.read(old.spot.start + old.spot.offset, old.bytes.len());
            if *bytes == *old.bytes {
                continue;
            }
            let written = ranges(bytes.iter().zip(&*old.bytes).map(|(new, old)| new != old));
            if old.is_private {
                bytes.truncate(written.last().map_or(0, |last| last.end.next_multiple_of(8)).max(asked));
            }
            let new = Watch { bytes: bytes.into(), ..*old };
            for (next, _) in self.log_snapshot(thread, true, &new, &written).into_iter().filter(|(_, is_new)| *is_new) {
                handed_out.extend(self.memory.at(next).shadow.is_none().then_some(next));
            }
            has_changed = true;
        }
        for spot in handed_out.into_iter().take(HANDED_OUT) {
            if self.memory.extents.contains_key(&spot.start)
                && watches.iter().all(|watch| watch.spot.start != spot.start)
                && let Some(watch) = self.watch(thread, spot, false, None)
            {
                self.log_snapshot(thread, true, &watch, &[]);
            }
        }
        has_changed
    }

    /// Keeps what a block of the library's holds, before the client writes to it. Returns the addresses that need no more.
    pub fn touch(&mut self, address: usize) -> Range<usize> {
        let Some(spot) = self.memory.find(address) else { return address..address + 1 };
        let extent = self.memory.at(spot);
        let size = extent.size.unwrap_or(0);
        if extent.owner == Owner::Library && extent.storage == Storage::Heap && !extent.is_touched && !extent.is_orphan
        {
            extent.is_touched = true;
            let offset = if size > WINDOW { spot.offset } else { 0 };
            let bytes = self.memory.read(spot.start + offset, (size - offset).min(WINDOW));
            self.memory.at(spot).shadow = Some((offset, bytes.into()));
            self.memory.touched.push(spot.start);
            self.hold(spot, false);
        }
        spot.start..spot.start + size
    }

    /// Reads the part of a block that matters for a pointer to `spot`.
    fn watch(&mut self, thread: usize, spot: Spot, is_touched: bool, stack_top: Option<usize>) -> Option<Watch> {
        self.id(spot.start);
        let is_tight = self.log.is_half_full();
        let extent = self.memory.at(spot);
        let (serial, is_library) = (extent.serial, extent.owner == Owner::Library);
        if extent.storage == Storage::Stream {
            self.log_stream(thread, spot);
            return None;
        }
        let Some(size) = extent.size else { return self.watch_unbounded(spot, stack_top) };
        if is_touched && let Some((offset, old)) = extent.shadow.clone() {
            let bytes = self.memory.read(spot.start + offset, old.len());
            if *bytes != *old {
                return Some(Watch { spot: Spot { offset, ..spot }, serial, bytes: bytes.into(), is_private: false });
            }
        }
        let extent = self.memory.at(spot);
        if is_library && extent.holds_pointers && stack_top.is_none() {
            return None;
        }
        let window = match extent.large_snapshots {
            _ if is_tight => SMALL_WINDOW,
            0 if !is_library => FIRST_WINDOW,
            0..LARGE_SNAPSHOTS => WINDOW,
            _ => SMALL_WINDOW,
        };
        let offset = if size > window || (is_library && stack_top.is_some()) { spot.offset } else { 0 };
        let window = if is_library && stack_top.is_some() { WINDOW } else { window };
        let mut bytes = self.memory.read(spot.start + offset, (size - offset).min(window));
        let is_private = is_library && (stack_top.is_some() || self.memory.has_pointer(&bytes, spot.start + offset));
        if is_private && stack_top.is_none() {
            self.memory.at(spot).holds_pointers = true;
            return None;
        }
        if is_library && !is_private && bytes.len() > SMALL_WINDOW {
            let used = bytes.iter().rposition(|&byte| byte != UNSET).map_or(0, |last| last + 1);
            bytes.truncate(used.max(SMALL_WINDOW));
        }
        Some(Watch { spot: Spot { offset, ..spot }, serial, bytes: bytes.into(), is_private })
    }

    /// Memory of unknown extent. What follows a string there may be anything, such as the environment.
    fn watch_unbounded(&mut self, spot: Spot, stack_top: Option<usize>) -> Option<Watch> {
        let extent = self.memory.at(spot);
        let (serial, is_private) = (extent.serial, extent.storage == Storage::Stack);
        let length = if is_private { stack_top?.saturating_sub(spot.start).min(WINDOW) } else { SMALL_WINDOW };
        let mut bytes = self.memory.read(spot.start, length);
        if !is_private {
            let text = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
            bytes.truncate(text.len() + 1);
        }
        Some(Watch { spot, serial, bytes: bytes.into(), is_private })
    }

    fn written_by_caller(&mut self, watch: &Watch, is_touched: bool) -> Vec<Range<usize>> {
        let extent = self.memory.at(watch.spot);
        if extent.owner == Owner::Library && !is_touched {
            return Vec::new();
        }
        let (start, old) = extent.shadow.as_ref().map_or((0, &[][..]), |(start, old)| (*start, old));
        if start == watch.spot.offset && old.starts_with(&watch.bytes) {
            return Vec::new();
        }
        let was = |offset: usize| offset.checked_sub(start).and_then(|index| old.get(index)).unwrap_or(&UNSET);
        ranges((watch.spot.offset..).zip(&*watch.bytes).map(|(offset, byte)| byte != was(offset)))
    }

    /// Returns the blocks that it points to, each with whether that pointer is among the bytes `written`.
    fn log_snapshot(
        &mut self,
        thread: usize,
        is_after: bool,
        watch: &Watch,
        written: &[Range<usize>],
    ) -> Vec<(Spot, bool)> {
        let Spot { start, offset } = watch.spot;
        let target = |(index, word)| Some((index, self.memory.target_of_word(word)?));
        let pointers: Vec<(usize, Target)> = words(&watch.bytes, start + offset).filter_map(target).collect();
        let mut bytes = watch.bytes.to_vec();
        pointers.iter().for_each(|&(index, _)| bytes[index..index + 8].fill(0));

        let mut record = Record::new(tag::SNAPSHOT);
        record.size(thread).size(is_after.into()).size(self.id(start)).size(offset).size(self.log.intern(&bytes));
        record.size(pointers.len());
        for &(index, target) in &pointers {
            self.write_target(record.size(offset + index), target);
        }
        record.size(written.len());
        for range in written {
            record.size(offset + range.start).size(offset + range.end);
        }
        self.log.append(&record);

        let extent = self.memory.at(watch.spot);
        if bytes.len() > SMALL_WINDOW && (!written.is_empty() || extent.owner == Owner::Library) {
            extent.large_snapshots = extent.large_snapshots.saturating_add(1);
        }
        extent.shadow = Some((offset, watch.bytes.clone()));
        // A callback's own writes are in its snapshots already.
        extent.is_touched &= !is_after;
        let is_written = |index: usize| written.iter().any(|range| range.start < index + 8 && index < range.end);
        let block =
            |(index, target)| if let Target::Block(spot) = target { Some((spot, is_written(index))) } else { None };
        pointers.into_iter().filter_map(block).collect()
    }
}
