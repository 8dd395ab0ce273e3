//! Which block each address lies in.
//!
//! The allocator reports heap blocks, hooks report the client's variables, and each module has a table of its globals and
//! functions. Nothing reports the end of a variable: it goes when its addresses are used again, or the stack is seen to
//! have shrunk.

use crate::log::{Owner, Storage, UNSET, tag, value};
use crate::writer::Record;
use crate::{Recorder, sys};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

/// Below this there is no memory, and above the other there is none of the program's.
const ADDRESSES: Range<usize> = 0x1_0000..1 << 47;
/// A word in a block that is smaller than this, and is in no known block, is taken for a number.
const LEAST_STRANGE_POINTER: usize = 1 << 44;

/// The search for the field that leads to a block: how many known blocks it starts from, how many it reads, and how much
/// of each.
const RECENT_BLOCKS: usize = 24;
const SEARCHED_BLOCKS: usize = 96;
const SEARCHED_BYTES: usize = 256;

/// What a system call costs, in bytes copied.
const READ_COST: u64 = 4096;

pub struct Extent {
    pub size: Option<usize>,
    pub owner: Owner,
    pub storage: Storage,
    pub symbol: &'static [u8],
    /// Tells it from every other block that has had its address.
    pub serial: u64,
    /// Its number in the log, once it is there.
    pub id: Option<usize>,
    /// A call that was dropped allocated it.
    pub is_orphan: bool,
    pub holds_pointers: bool,
    /// The client has written to it since the last call.
    pub is_touched: bool,
    /// Calls on it that were dropped since the last that was kept.
    pub skipped: u64,
    pub large_snapshots: u8,
    /// What it held when it was last seen, from an offset on.
    pub shadow: Option<(usize, Rc<[u8]>)>,
}

/// An address as the start of its block and an offset.
#[derive(Clone, Copy, PartialEq)]
pub struct Spot {
    pub start: usize,
    pub offset: usize,
}

#[derive(Clone, Copy)]
pub enum Target {
    Null,
    Block(Spot),
    Code(Owner, &'static [u8]),
    Wild(usize),
}

#[derive(Default)]
pub struct Memory {
    pub extents: BTreeMap<usize, Extent>,
    pub functions: HashMap<usize, (Owner, &'static [u8])>,
    pub serial: u64,
    /// The blocks for which `is_touched` is set.
    pub touched: Vec<usize>,
    /// How much reading has been done, in bytes.
    pub work: u64,
    blocks: usize,
    /// The library's blocks that the client has lately held.
    recent: VecDeque<usize>,
}

impl Memory {
    /// Adds a block in place of any that it overlaps.
    pub fn add(&mut self, start: usize, size: Option<usize>, owner: Owner, storage: Storage) -> &mut Extent {
        let end = start + size.unwrap_or(0).max(1);
        while let Some((&other, extent)) = self.extents.range(..end).next_back()
            && other + extent.size.unwrap_or(0).max(1) > start
        {
            self.extents.remove(&other);
        }
        self.serial += 1;
        self.extents.entry(start).or_insert(Extent {
            size,
            owner,
            storage,
            symbol: b"",
            serial: self.serial,
            id: None,
            is_orphan: false,
            holds_pointers: false,
            is_touched: false,
            skipped: 0,
            large_snapshots: 0,
            shadow: None,
        })
    }

    /// Forgets the variables that lie just below an address on the stack, down to `floor`.
    pub fn shrink_stack(&mut self, floor: usize, top: usize) {
        while let Some((&start, extent)) = self.extents.range(floor.min(top)..top).next_back()
            && extent.storage == Storage::Stack
        {
            self.extents.remove(&start);
        }
    }

    /// The block that an address is in, or is at the end of.
    pub fn find(&self, address: usize) -> Option<Spot> {
        let (&start, extent) = self.extents.range(..=address).next_back()?;
        (address - start <= extent.size.unwrap_or(0)).then_some(Spot { start, offset: address - start })
    }

    pub fn at(&mut self, spot: Spot) -> &mut Extent {
        self.extents.get_mut(&spot.start).expect("a spot is used only in the hook that found it")
    }

    pub fn read(&mut self, address: usize, length: usize) -> Vec<u8> {
        self.work += READ_COST + length as u64;
        sys::read(address, length)
    }

    /// What a value that is known to be a pointer points to. `stack` is where the library's own frames are.
    pub fn target(&mut self, address: usize, stack: &Range<usize>) -> Target {
        if address == 0 {
            return Target::Null;
        }
        if let Some(target) = self.known(address) {
            return target;
        }
        if !ADDRESSES.contains(&address) || self.read(address, 1).is_empty() {
            return Target::Wild(address);
        }
        match stack.contains(&address) {
            true => self.add(address, None, Owner::Library, Storage::Stack),
            false => self.add(address, None, Owner::Unknown, Storage::Unknown),
        };
        Target::Block(Spot { start: address, offset: 0 })
    }

    /// What a word in a block points to, if it seems to be a pointer.
    pub fn target_of_word(&mut self, word: usize) -> Option<Target> {
        match word {
            _ if !ADDRESSES.contains(&word) => None,
            ..LEAST_STRANGE_POINTER => self.known(word),
            _ => Some(self.target(word, &(0..0))).filter(|target| !matches!(target, Target::Wild(_))),
        }
    }

    fn known(&self, address: usize) -> Option<Target> {
        let code = self.functions.get(&address).map(|&(owner, symbol)| Target::Code(owner, symbol));
        code.or_else(|| self.find(address).map(Target::Block))
    }

    pub fn has_pointer(&self, bytes: &[u8], address: usize) -> bool {
        words(bytes, address).any(|(_, word)| ADDRESSES.contains(&word) && self.known(word).is_some())
    }

    /// Whether nothing has been stored here yet, as in what an allocator returns.
    pub fn is_blank(&mut self, spot: Spot) -> bool {
        let length = (self.at(spot).size.unwrap_or(0) - spot.offset).min(8);
        let bytes = self.read(spot.start + spot.offset, length);
        bytes.iter().all(|&byte| byte == UNSET) || bytes.iter().all(|&byte| byte == 0)
    }

    /// The fields that lead from a block that the client holds to this one, each with the block that it points into.
    fn path_to(&mut self, goal: usize) -> Vec<(Spot, usize)> {
        let roots = self.recent.iter().filter(|start| self.extents.get(start).is_some_and(|root| root.id.is_some()));
        let mut queue: Vec<(usize, Option<(usize, usize)>)> = roots.map(|&start| (start, None)).collect();
        for index in 0..SEARCHED_BLOCKS {
            let Some(&(start, _)) = queue.get(index) else { break };
            let bytes = self.read(start, self.extents[&start].size.unwrap_or(0).min(SEARCHED_BYTES));
            for (offset, word) in words(&bytes, start) {
                let Some(next) = self.find(word).filter(|next| self.extents[&next.start].id.is_none()) else {
                    continue;
                };
                if queue.iter().all(|&(other, _)| other != next.start) {
                    queue.push((next.start, Some((index, offset))));
                }
                if next.start == goal {
                    let chain = std::iter::successors(queue.last(), |(_, from)| Some(&queue[from.as_ref()?.0]));
                    let field = |&(to, from): &(usize, Option<(usize, usize)>)| {
                        from.map(|(index, offset)| (Spot { start: queue[index].0, offset }, to))
                    };
                    return chain.filter_map(field).collect();
                }
            }
        }
        Vec::new()
    }
}

/// The aligned words among bytes that were read from `address`, each with its offset in them.
pub fn words(bytes: &[u8], address: usize) -> impl Iterator<Item = (usize, usize)> {
    let skipped = address.wrapping_neg() % 8;
    let (words, _) = bytes.get(skipped..).unwrap_or_default().as_chunks();
    words.iter().enumerate().map(move |(index, word)| (skipped + 8 * index, usize::from_le_bytes(*word)))
}

impl Recorder {
    /// A block's number in the log, to which it is added if need be.
    pub fn id(&mut self, start: usize) -> usize {
        self.id_found_at(start, None)
    }

    fn id_found_at(&mut self, start: usize, field: Option<Spot>) -> usize {
        let spot = Spot { start, offset: 0 };
        if let Some(id) = self.memory.at(spot).id {
            return id;
        }
        let field = field.map(|field| (self.id(field.start), field.offset));
        if self.is_stream(spot) {
            self.memory.at(spot).storage = Storage::Stream;
        }
        let id = self.memory.blocks;
        self.memory.blocks += 1;
        let extent = self.memory.at(spot);
        extent.id = Some(id);
        let mut record = Record::new(tag::BLOCK);
        record.number(extent.owner as u64).number(extent.storage as u64).optional(extent.size).string(extent.symbol);
        self.log.append(record.optional(field.map(|field| field.0)).size(field.map_or(0, |field| field.1)));
        id
    }

    /// Notes that the client holds a pointer into this block. If no call handed it out, looks for where it was read from.
    pub fn hold(&mut self, spot: Spot, was_handed_out: bool) {
        let extent = self.memory.at(spot);
        if extent.owner != Owner::Library || extent.storage != Storage::Heap {
            return;
        }
        if extent.id.is_none() && !was_handed_out {
            for (field, start) in self.memory.path_to(spot.start).into_iter().rev() {
                self.id_found_at(start, Some(field));
            }
        }
        self.memory.recent.retain(|&start| start != spot.start);
        self.memory.recent.push_front(spot.start);
        self.memory.recent.truncate(RECENT_BLOCKS);
    }

    pub fn write_target(&mut self, record: &mut Record, target: Target) {
        match target {
            Target::Null => record.number(value::NULL),
            Target::Block(spot) => record.number(value::POINTER).size(self.id(spot.start)).size(spot.offset),
            Target::Code(owner, symbol) => record.number(value::FUNCTION).number(owner as u64).string(symbol),
            Target::Wild(address) => record.number(value::WILD).size(address),
        };
    }
}
