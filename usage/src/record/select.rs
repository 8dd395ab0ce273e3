//! Chooses which of the recorded calls to keep, so that the file stays small however many there are.
//!
//! Calls that share a block of the library's, or one that the library writes to, form a piece. It is kept or dropped whole,
//! so that each object keeps its history. A piece is kept if it reached new code or has a step that few others have. When
//! there is too much, those that reached least for their size go. Calls that have no block, such as a library's start-up,
//! stay for as long as anything in their run does.

use super::renumber::{Id, Store, each_id};
use fuzzwright_model::usage::*;
use fuzzwright_recorder::log::ranges;
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

/// A size is bytes of contents, and `ID_SIZE` for each call and each id. Ids pack to far less than that, and contents to no
/// more than they are, so the budget bounds the file. It also keeps the file quick to read.
const BUDGET: usize = 16 << 20;
const ID_SIZE: usize = 24;
const CALL_SIZE: usize = 120;
/// A longer piece is cut short, as is the one that has no block.
const PIECE_BUDGET: usize = 3 << 20;
const AMBIENT_BUDGET: usize = 1 << 20;
/// How many pieces are kept for one step. It takes a few to tell what a size is equal to.
const EXAMPLES: u32 = 5;

#[derive(Default)]
pub struct Selection {
    store: Store,
    dropped: Dropped,
    size: usize,
    /// By its hash, how many pieces have each step.
    steps: HashMap<u64, u32>,
    hasher: RandomState,
}

#[derive(Default)]
struct Piece {
    /// Indices into the run's events.
    events: Vec<usize>,
    is_ambient: bool,
    size: usize,
    new_edges: u64,
    bytes: HashSet<BytesId>,
}

impl Selection {
    /// `bytes` is the table that the run's ids are for.
    pub fn add(&mut self, mut run: Run, bytes: &[Vec<u8>], dropped: Dropped) {
        self.dropped.repeated = self.dropped.repeated.saturating_add(dropped.repeated);
        self.dropped.over_limit = self.dropped.over_limit.saturating_add(dropped.over_limit);
        let pieces = pieces(&mut run, bytes);
        let is_kept: Vec<bool> =
            pieces.iter().map(|piece| self.has_rare_step(&run, piece) || piece.new_edges > 0).collect();
        self.keep(run, bytes, &pieces, &is_kept);
        if self.size > 2 * BUDGET {
            self.shrink();
        }
    }

    pub fn finish(mut self) -> Usage {
        if self.size > BUDGET {
            self.shrink();
        }
        Usage { runs: self.store.runs, bytes: self.store.bytes, dropped: self.dropped, ..Usage::default() }
    }

    /// A step is a place in the client, what it called, the place before it, and the kinds of what went in and came out.
    fn has_rare_step(&mut self, run: &Run, piece: &Piece) -> bool {
        let mut own = HashSet::new();
        let mut previous = "";
        for call in piece.events.iter().filter_map(|&event| run.events[event].call()) {
            let nulls: Vec<bool> = call.args.iter().map(|arg| *arg == Value::Null).collect();
            let result = match call.result() {
                Some(Value::Int { value, .. }) => value.signum(),
                Some(Value::Null) => 0,
                _ => 2 + i64::from(call.end == End::Unwound),
            };
            own.insert(self.hasher.hash_one((previous, &call.site, &call.symbol, nulls, result)));
            previous = &call.site;
        }
        let count = |step| *self.steps.entry(step).and_modify(|count| *count += 1).or_insert(1);
        own.into_iter().map(count).min().is_some_and(|least| least <= EXAMPLES)
    }

    fn keep(&mut self, mut run: Run, bytes: &[Vec<u8>], pieces: &[Piece], is_kept: &[bool]) {
        let mut stays = vec![false; run.events.len()];
        let any = is_kept.contains(&true);
        for (piece, _) in pieces.iter().zip(is_kept).filter(|(piece, is_kept)| **is_kept || (piece.is_ambient && any)) {
            piece.events.iter().for_each(|&event| stays[event] = true);
            self.size += piece.size;
        }
        let (before, mut stays) = (run.calls().count(), stays.into_iter());
        run.events.retain(|_| stays.next() == Some(true));
        self.dropped.similar += (before - run.calls().count()) as u64;
        if any {
            restate_first_writes(&mut run, bytes);
            self.store.add(run, bytes);
        }
    }

    fn shrink(&mut self) {
        let Store { mut runs, bytes, .. } = std::mem::take(&mut self.store);
        let pieces: Vec<Vec<Piece>> = runs.iter_mut().map(|run| pieces(run, &bytes)).collect();
        let mut order: Vec<(usize, usize)> =
            pieces.iter().enumerate().flat_map(|(run, own)| (0..own.len()).map(move |piece| (run, piece))).collect();
        let worth = |&(run, piece): &(usize, usize)| {
            let piece: &Piece = &pieces[run][piece];
            (1 + piece.new_edges) as f64 / piece.size.max(1) as f64
        };
        order.sort_by(|a, b| worth(b).total_cmp(&worth(a)));

        let mut is_kept: Vec<Vec<bool>> = pieces.iter().map(|own| vec![false; own.len()]).collect();
        let (mut size, mut held) = (0, HashSet::new());
        for (run, piece) in order {
            // The first piece of a run brings the ambient one with it, which is first in the list.
            let wanted = if piece == 0 || is_kept[run][0] { vec![piece] } else { vec![0, piece] };
            let wanted = || wanted.iter().filter(|&&piece| !is_kept[run][piece]).map(|&piece| &pieces[run][piece]);
            let shared =
                wanted().flat_map(|piece| piece.bytes.intersection(&held)).map(|id| bytes[id.0 as usize].len());
            let cost = wanted().map(|piece| piece.size).sum::<usize>() - shared.sum::<usize>();
            if size + cost <= BUDGET && wanted().any(|piece| !piece.events.is_empty()) {
                size += cost;
                let ids: Vec<BytesId> = wanted().flat_map(|piece| piece.bytes.iter().copied()).collect();
                held.extend(ids);
                (is_kept[run][0], is_kept[run][piece]) = (true, true);
            }
        }
        for ((run, pieces), is_kept) in runs.into_iter().zip(&pieces).zip(&is_kept) {
            self.keep(run, &bytes, pieces, is_kept);
        }
        self.size = size;
    }
}

/// The call that first showed a block of the client's may have been dropped. The first that is left then has to say all that
/// the client had written.
fn restate_first_writes(run: &mut Run, bytes: &[Vec<u8>]) {
    let mut is_unseen: Vec<bool> = run.blocks.iter().map(|block| block.owner == Owner::Client).collect();
    for event in &mut run.events {
        let Event::Call(call) = event else { continue };
        for snapshot in call.before.iter_mut().filter(|snapshot| is_unseen[snapshot.block.0 as usize]) {
            snapshot.written = ranges(bytes[snapshot.bytes.0 as usize].iter().map(|&byte| byte != UNSET))
                .into_iter()
                .map(|range| snapshot.start + range.start as u64..snapshot.start + range.end as u64)
                .collect();
        }
        call.before.iter().chain(&call.after).for_each(|snapshot| is_unseen[snapshot.block.0 as usize] = false);
    }
}

/// The ambient piece, with the run's files, and then the others in the order in which they start. Files that do not fit are
/// taken out of the run.
fn pieces(run: &mut Run, bytes: &[Vec<u8>]) -> Vec<Piece> {
    let is_shared = |block: &Block| match block.storage {
        Storage::Constant | Storage::Unknown => true,
        Storage::Stream => block.owner == Owner::Unknown,
        _ => false,
    };
    let mut sets = UnionFind::new(run.blocks.len());
    for (index, block) in run.blocks.iter().enumerate() {
        if let Some(place) = block.found_at {
            sets.union(index, place.block.0 as usize);
        }
    }
    let mut binds: Vec<bool> = run.blocks.iter().map(|block| block.owner != Owner::Client).collect();
    for snapshot in
        run.calls().filter(|call| call.callbacks.is_empty() && call.omitted == 0).flat_map(|call| &call.after)
    {
        binds[snapshot.block.0 as usize] |= !snapshot.written.is_empty();
    }
    // For each block, one that binds and that it was last used with. A `Free` goes with that.
    let mut company: Vec<usize> = (0..run.blocks.len()).collect();
    let mut uses = Vec::new();
    for event in &mut run.events {
        let (mut blocks, mut contents) = (Vec::new(), Vec::new());
        each_id(event, &mut |id| match id {
            Id::Block(id) => blocks.push(id.0 as usize),
            Id::Bytes(id) => contents.push(*id),
        });
        let size = (blocks.len() + contents.len()) * ID_SIZE + event.call().map_or(0, size_of_calls);
        blocks.retain(|&block| !is_shared(&run.blocks[block]));
        let first = blocks.iter().copied().find(|&block| binds[block]).or(blocks.first().map(|&block| company[block]));
        for (block, first) in blocks.into_iter().filter_map(|block| Some((block, first?))) {
            if binds[block] {
                sets.union(first, block);
            }
            company[block] = first;
        }
        uses.push((first, size, contents));
    }

    let mut pieces = vec![Piece { is_ambient: true, ..Piece::default() }];
    run.files.retain(|file| pieces[0].take(CALL_SIZE, file.bytes.as_slice(), bytes));
    let (mut by_root, mut full) = (BTreeMap::new(), HashSet::new());
    for (event, (first, size, contents)) in uses.into_iter().enumerate() {
        let index = first.map_or(0, |block| {
            *by_root.entry(sets.find_mut(block)).or_insert_with(|| {
                pieces.push(Piece::default());
                pieces.len() - 1
            })
        });
        if full.contains(&index) || !pieces[index].take(size, &contents, bytes) {
            full.insert(index);
            continue;
        }
        pieces[index].events.push(event);
        pieces[index].new_edges += run.events[event].call().map_or(0, |call| u64::from(call.new_edges));
    }
    pieces
}

impl Piece {
    /// Adds to the size, if there is room.
    fn take(&mut self, size: usize, contents: &[BytesId], bytes: &[Vec<u8>]) -> bool {
        let new: HashSet<BytesId> = contents.iter().copied().filter(|id| !self.bytes.contains(id)).collect();
        let size = self.size + size + new.iter().map(|id| bytes[id.0 as usize].len()).sum::<usize>();
        let fits = size <= if self.is_ambient { AMBIENT_BUDGET } else { PIECE_BUDGET };
        if fits {
            self.size = size;
            self.bytes.extend(new);
        }
        fits
    }
}

fn size_of_calls(call: &Call) -> usize {
    let nested = call.callbacks.iter().chain(call.events.iter().filter_map(Event::call));
    let ranges: usize = call.before.iter().chain(&call.after).map(|snapshot| snapshot.written.len()).sum();
    CALL_SIZE + 4 * ranges + nested.map(size_of_calls).sum::<usize>()
}
