//! Follows each thread into the library and back, and decides which calls are kept.
//!
//! A thread's frames alternate between calls and callbacks. Each knows its place on the stack, so one that `longjmp` or an
//! exception has left is noticed at the next hook.

use crate::Recorder;
use crate::log::{Owner, Storage, header, tag, value};
use crate::memory::{Spot, Target};
use crate::snapshot::Watch;
use crate::writer::Record;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// How often one place in the client is kept: on one object, which is enough for the rows of a small image, and in all.
const ROUNDS_ON_OBJECT: u32 = 300;
const ROUNDS: u32 = 3000;
/// How many callbacks of a call, or calls of a callback, are kept. An allocator or a logger has shown all in a few.
const NESTED: u32 = 300;
const IDLE_CALLBACKS: u32 = 6;
const NESTING: usize = 8;

/// A process's allowance, which comes to a few seconds: calls and callbacks that are kept, bytes read,
/// and blocks that are known at once.
const MAX_KEPT: u64 = 60_000;
const MAX_WORK: u64 = 4 << 30;
const MAX_EXTENTS: usize = 500_000;

/// No stack is taken to be deeper than this below a frame.
const STACK_REACH: usize = 1 << 20;

/// A call site or a function, from the text that its hook is given: four parts, with a newline after each but the last.
///
/// The types of arguments and results are a letter each: `1`, `b`, `h`, `i` and `l` for integers of 1 to 64 bits, `f`,
/// `d`, `p` for a pointer, and `?`. A `.` comes before the variadic ones.
#[derive(Clone, Copy)]
pub struct Site {
    /// Empty for a call through a pointer.
    symbol: &'static [u8],
    place: &'static [u8],
    arguments: &'static [u8],
    results: &'static [u8],
}

impl Site {
    pub fn parse(text: &'static [u8]) -> Self {
        let mut parts = text.rsplitn(4, |&byte| byte == b'\n');
        let [results, arguments, place, symbol] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        Self { symbol, place, arguments, results }
    }

    fn key(self) -> usize {
        self.arguments.as_ptr() as usize
    }

    fn kinds(self) -> impl Iterator<Item = u8> + Clone {
        self.arguments.iter().copied().filter(|&kind| kind != b'.')
    }
}

/// Reads the word that a hook was given for the argument or result with this index.
pub type Words<'a> = &'a dyn Fn(usize) -> u64;

struct Frame {
    site: Site,
    is_callback: bool,
    /// The frame address of the client's function that makes the call, or is the callback.
    owner: usize,
    /// The frame has ended once the stack pointer is above this.
    floor: usize,
    /// That of the last block that was made before it began.
    serial: u64,
    kept: Option<Kept>,
}

#[derive(Default)]
struct Kept {
    watches: Vec<Watch>,
    nested: u32,
    omitted: u64,
    /// The largest of its integer arguments, which for a callback may be how much it is to write.
    asked: usize,
    /// For each callback, how often it has done nothing that we can see.
    idle: HashMap<usize, u32>,
}

#[derive(Default)]
pub struct Calls {
    threads: Vec<Vec<Frame>>,
    /// By site and by the serial number of an object, or 0.
    rounds: HashMap<(usize, u64), u32>,
    kept: u64,
}

impl Calls {
    pub fn add_thread(&mut self) -> usize {
        self.threads.push(Vec::new());
        self.threads.len() - 1
    }

    /// Whether the thread is in the library, and the frame address of the innermost callback or caller.
    pub fn position(&self, thread: usize) -> (bool, usize) {
        self.threads[thread].last().map_or((false, 0), |top| (!top.is_callback, top.owner))
    }

    fn top(&mut self, thread: usize) -> Option<&mut Frame> {
        self.threads[thread].last_mut()
    }
}

impl Recorder {
    pub fn is_spent(&self, thread: usize) -> bool {
        // An outermost call is given the time to end.
        let slack = if self.calls.threads[thread].is_empty() { 1 } else { 2 };
        self.log.is_full
            || self.calls.kept > MAX_KEPT * slack
            || self.memory.work > MAX_WORK * slack
            || self.memory.extents.len() > MAX_EXTENTS
    }

    /// The client, whose stack reaches down to `floor`, is about to call `callee`.
    pub fn call(&mut self, thread: usize, mut site: Site, callee: usize, (floor, owner): (usize, usize), words: Words) {
        self.unwind(thread, owner);
        let is_indirect = site.symbol.is_empty();
        if is_indirect {
            let Some(&(Owner::Library, symbol)) = self.memory.functions.get(&callee) else { return };
            site.symbol = symbol;
        }
        if self.calls.position(thread).0 {
            return;
        }
        self.memory.shrink_stack(floor.saturating_sub(STACK_REACH), floor);
        let pointers = site.kinds().enumerate().filter(|&(_, kind)| kind == b'p');
        let mut blocks = pointers.filter_map(|(index, _)| self.memory.find(words(index) as usize));
        let subject = blocks.find(|spot| self.memory.extents[&spot.start].storage != Storage::Constant);
        let is_kept = self.admit(thread, |recorder| recorder.is_fresh(site, subject));
        let mut skipped = 0;
        if let Some(extent) = subject.map(|spot| self.memory.at(spot)) {
            skipped = extent.skipped;
            extent.skipped = if is_kept { 0 } else { skipped + 1 };
        }
        let serial = self.memory.serial;
        let kept = is_kept.then(|| self.begin(thread, site, (is_indirect, skipped), words, None));
        self.calls.threads[thread].push(Frame { site, is_callback: false, owner, floor, serial, kept });
    }

    /// A function of the client's has been entered while the thread is in the library.
    pub fn enter(&mut self, thread: usize, site: Site, owner: usize, words: Words) {
        self.unwind(thread, owner + 1);
        let Some(call) = self.calls.top(thread).filter(|top| !top.is_callback) else { return };
        let idle = call.kept.as_ref().and_then(|kept| kept.idle.get(&site.key()).copied()).unwrap_or(0);
        let stack = owner..call.floor;
        self.memory.shrink_stack(owner.saturating_sub(STACK_REACH), stack.end);
        let serial = self.memory.serial;
        let is_kept = self.admit(thread, |_| idle < IDLE_CALLBACKS);
        let kept = is_kept.then(|| self.begin(thread, site, (false, 0), words, Some(stack)));
        self.calls.threads[thread].push(Frame { site, is_callback: true, owner, floor: owner, serial, kept });
    }

    /// The call that the function at `owner` made has returned, or that function is returning.
    pub fn finish(&mut self, thread: usize, is_callback: bool, owner: usize, words: Words) {
        while let Some(frame) = self.calls.threads[thread].pop_if(|top| top.owner < owner) {
            self.end(thread, frame, None);
        }
        let is_it = |top: &mut Frame| top.owner == owner && top.is_callback == is_callback;
        let Some(frame) = self.calls.threads[thread].pop_if(is_it) else { return };
        if is_callback && frame.site.results == b"p" {
            self.adopt(words(0) as usize, frame.serial);
        }
        self.end(thread, frame, Some(words));
    }

    /// Ends the frames that the stack pointer has risen above.
    pub fn unwind(&mut self, thread: usize, stack_pointer: usize) {
        while let Some(frame) = self.calls.threads[thread].pop_if(|top| top.floor < stack_pointer) {
            self.end(thread, frame, None);
        }
    }

    /// `old` is the block that `realloc` was given, or 0.
    pub fn allocated(&mut self, thread: usize, start: usize, size: usize, old: usize) {
        let is_inside = self.calls.position(thread).0;
        let was = self.memory.extents.get_mut(&old);
        let is_library = is_inside || was.as_ref().is_some_and(|old| old.owner == Owner::Library && old.id.is_none());
        if let Some(extent) = was.filter(|_| old == start && is_library) {
            extent.size = Some(size);
            return;
        }
        self.freed(thread, old);
        let is_orphan = self.calls.threads[thread].first().is_some_and(|outermost| outermost.kept.is_none());
        let owner = if is_library { Owner::Library } else { Owner::Client };
        self.memory.add(start, Some(size), owner, Storage::Heap).is_orphan = is_orphan && is_library;
    }

    pub fn freed(&mut self, thread: usize, start: usize) {
        if let Some(id) = self.memory.extents.remove(&start).and_then(|extent| extent.id)
            && self.calls.threads[thread].first().is_none_or(|outermost| outermost.kept.is_some())
        {
            self.log.append(Record::new(tag::FREE).size(thread).size(id));
        }
    }

    pub fn opened(&mut self, thread: usize, fd: i32, path: &[u8]) {
        match self.calls.top(thread) {
            Some(Frame { is_callback: false, kept: Some(_), .. }) => self.library_opened(thread, fd, path),
            Some(Frame { is_callback: false, .. }) => {}
            _ => self.client_opened(thread, fd, path),
        }
    }

    /// A blank block that a callback has just allocated and returned is for the library's own use.
    fn adopt(&mut self, address: usize, serial: u64) {
        let Some(spot) = self.memory.find(address) else { return };
        let extent = self.memory.at(spot);
        if extent.serial > serial && extent.storage == Storage::Heap && self.memory.is_blank(spot) {
            self.memory.at(spot).owner = Owner::Library;
        }
    }

    /// Whether a new frame is kept. If not, it is counted.
    fn admit(&mut self, thread: usize, is_wanted: impl FnOnce(&mut Self) -> bool) -> bool {
        let has_room = self.calls.threads[thread].len() < NESTING
            && self.calls.top(thread).is_none_or(|top| top.kept.as_ref().is_some_and(|kept| kept.nested < NESTED));
        let is_kept = has_room && is_wanted(self);
        match self.calls.top(thread).map(|top| &mut top.kept) {
            Some(Some(outer)) if is_kept => outer.nested += 1,
            Some(Some(outer)) => outer.omitted += 1,
            None if !is_kept => drop(self.log.counter(header::REPEATED).fetch_add(1, Relaxed)),
            _ => {}
        }
        self.calls.kept += u64::from(is_kept);
        is_kept
    }

    /// Counts a round at this site, unless there have been enough.
    fn is_fresh(&mut self, site: Site, subject: Option<Spot>) -> bool {
        let object = subject.map(|spot| &self.memory.extents[&spot.start]);
        let rounds = |serial| self.calls.rounds.get(&(site.key(), serial)).copied().unwrap_or(0);
        let is_fresh = match object {
            // An object whose making was kept is worth following to its end.
            Some(object) if object.id.is_some() && object.owner == Owner::Library && rounds(object.serial) == 0 => true,
            Some(object) if object.is_orphan || rounds(object.serial) >= ROUNDS_ON_OBJECT => false,
            _ => rounds(0) < ROUNDS,
        };
        for serial in object.map(|object| object.serial).into_iter().chain([0]).filter(|_| is_fresh) {
            *self.calls.rounds.entry((site.key(), serial)).or_default() += 1;
        }
        is_fresh
    }

    /// `stack` is set for a callback, to where the library's frames are.
    fn begin(
        &mut self,
        thread: usize,
        site: Site,
        how: (bool, u64),
        words: Words,
        stack: Option<Range<usize>>,
    ) -> Kept {
        let (is_indirect, skipped) = how;
        let mut record = Record::new(tag::BEGIN);
        record.size(thread).string(site.symbol).string(site.place).size(is_indirect.into());
        record.optional(site.arguments.iter().position(|&kind| kind == b'.')).number(skipped);
        record.size(site.kinds().count());
        let spots = self.write_values(&mut record, site.kinds(), words, stack.clone());
        self.log.append(&record);
        for (index, _) in site.kinds().enumerate().filter(|&(_, kind)| kind == b'i' && stack.is_none()) {
            self.log_descriptor(thread, index, words(index) as i32);
        }
        let sizes = site.kinds().enumerate().filter(|(_, kind)| matches!(kind, b'i' | b'l'));
        let asked = sizes.filter_map(|(index, _)| u16::try_from(words(index)).ok()).max().unwrap_or(0).into();
        Kept { watches: self.look_before(thread, &spots, stack.map(|stack| stack.end)), asked, ..Kept::default() }
    }

    fn end(&mut self, thread: usize, frame: Frame, words: Option<Words>) {
        let Some(kept) = frame.kept else { return };
        let mut record = Record::new(tag::END);
        record.size(thread).optional(words.map(|_| frame.site.results.len()));
        let kinds = frame.site.results.iter().copied();
        let mut results =
            words.map(|words| self.write_values(&mut record, kinds, words, Some(0..0))).unwrap_or_default();
        // A call that returns the client's own data hands out nothing.
        results.retain(|&spot| frame.is_callback || self.memory.at(spot).owner != Owner::Client);
        let has_changed = self.look_after(thread, kept.watches, &results, kept.nested == 0, kept.asked);
        let is_outermost = self.calls.threads[thread].is_empty();
        let new_edges = if is_outermost { self.log.new_edges() } else { 0 };
        self.log.append(record.number(kept.omitted).number(new_edges.into()));
        if frame.is_callback
            && !has_changed
            && kept.nested == 0
            && let Some(call) = self.calls.top(thread).and_then(|top| top.kept.as_mut())
        {
            *call.idle.entry(frame.site.key()).or_default() += 1;
        }
    }

    /// Returns the blocks that the values point to. `from_library` is set if the library may have supplied them, to where
    /// its frames are.
    fn write_values(
        &mut self,
        record: &mut Record,
        kinds: impl Iterator<Item = u8>,
        words: Words,
        from_library: Option<Range<usize>>,
    ) -> Vec<Spot> {
        let mut spots = Vec::new();
        for (index, kind) in kinds.enumerate() {
            let (tag, bits) = match kind {
                b'1' => (value::INT, 1),
                b'b' => (value::INT, 8),
                b'h' => (value::INT, 16),
                b'i' => (value::INT, 32),
                b'l' => (value::INT, 64),
                b'f' => (value::FLOAT, 32),
                b'd' => (value::FLOAT, 64),
                b'p' => {
                    let target = self.memory.target(words(index) as usize, &from_library.clone().unwrap_or(0..0));
                    if let Target::Block(spot) = target {
                        self.hold(spot, from_library.is_some());
                        spots.push(spot);
                    }
                    self.write_target(record, target);
                    continue;
                }
                _ => {
                    record.number(value::OTHER);
                    continue;
                }
            };
            record.number(tag).number(bits).number(words(index));
        }
        spots
    }
}
