//! Random changes to a string of bytes.

use std::ops::Range;

use fuzzwright_wire::random::Random;

use super::balance::Move;
use super::replace::{decimal, encode, find};
use super::stock::Ingredients;
use super::{EngineMutation, Mutator};
use crate::compare::Excerpt;

/// Values at which sizes, signs and tables tend to change.
pub const EDGES: [i64; 30] = [
    0,
    1,
    2,
    3,
    4,
    7,
    8,
    15,
    16,
    31,
    32,
    63,
    64,
    100,
    127,
    128,
    255,
    256,
    512,
    1000,
    1024,
    4096,
    0x7fff,
    0x8000,
    0xffff,
    0x1_0000,
    0x7fff_ffff,
    -0x8000_0000,
    -2,
    -1,
];
const PUNCTUATION: &[u8] = b" \t\r\n!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~01";

type ByteChange = fn(&mut Havoc);

/// A change that is listed twice is twice as likely.
const BYTE_CHANGES: &[ByteChange] = &[
    flip_bit,
    flip_bit,
    set_byte,
    set_byte,
    set_byte,
    insert_byte,
    insert_byte,
    insert_byte,
    add_to_integer,
    add_to_integer,
    set_integer,
    set_integer,
    set_length,
    set_small_fields,
    set_small_fields,
    erase,
    erase,
    erase,
    insert_noise,
    insert_run,
    copy_piece,
    copy_piece,
    repeat_piece,
    swap_pieces,
    truncate,
    cross_piece,
    insert_word,
    apply_swap,
];
const WORD_CHANGES: &[ByteChange] = &[
    insert_word,
    insert_word,
    insert_word,
    insert_word,
    overwrite_word,
    replace_word,
    replace_word,
    apply_swap,
    apply_swap,
    cross_piece,
    cross_piece,
    cross_piece,
    cross_tail,
    copy_piece,
    repeat_piece,
    change_decimal,
    insert_punctuation,
    insert_punctuation,
    erase,
];

impl Mutator {
    /// Changes `bytes` by one of the three moves that work on bytes. They grow to `limit` at most.
    pub(super) fn change_bytes(
        &mut self,
        choice: Move,
        bytes: &mut Vec<u8>,
        limit: usize,
        text: bool,
        other: &[u8],
        engine: EngineMutation,
    ) {
        let limit = limit.max(bytes.len()).max(1);
        // One change keeps most of a short input's meaning. A long input can bear more.
        let count = 1 + self.random.small((bytes.len() / 8).clamp(2, 8));
        if choice == Move::Engine {
            (0..count.min(3)).for_each(|_| engine(bytes, limit));
            return;
        }
        let random = &mut self.random;
        let other =
            if other.is_empty() || random.one_in(2) { self.stock.bytes(true, random).unwrap_or(other) } else { other };
        let text = text || (!bytes.is_empty() && (0..4).all(|_| random.pick(bytes).is_some_and(is_text)));
        let mut havoc = Havoc { bytes, limit, text, other, stock: &self.stock, random, last: None };
        let changes = if choice == Move::Token { WORD_CHANGES } else { BYTE_CHANGES };
        for _ in 0..count {
            changes[havoc.random.below(changes.len())](&mut havoc);
        }
        if bytes.is_empty() {
            bytes.push(self.random.word() as u8);
        }
    }
}

fn is_text(byte: &u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// Puts `with` in place of a range, without allocating unless the vector must grow.
pub fn splice(bytes: &mut Vec<u8>, range: Range<usize>, with: &[u8]) {
    resize_range(bytes, range.clone(), with.len());
    bytes[range.start..range.start + with.len()].copy_from_slice(with);
}

/// Makes a range `len` long, leaving whatever was there in it.
fn resize_range(bytes: &mut Vec<u8>, range: Range<usize>, len: usize) {
    if len != range.len() {
        let (old, new) = (bytes.len(), bytes.len() - range.len() + len);
        bytes.resize(old.max(new), 0);
        bytes.copy_within(range.end..old, range.start + len);
        bytes.truncate(new);
    }
}

struct Havoc<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
    text: bool,
    other: &'a [u8],
    stock: &'a Ingredients,
    random: &'a mut Random,
    /// Where the last change ended. Changes that belong together, such as two tokens in a row, are often adjacent.
    last: Option<usize>,
}

impl Havoc<'_> {
    /// A place between bytes, or at either end.
    fn gap(&mut self) -> usize {
        let len = self.bytes.len();
        match (self.random.below(8), self.last) {
            (0..3, Some(last)) => last.min(len),
            (3, _) => len,
            _ => self.random.below(len + 1),
        }
    }

    /// The start of `width` existing bytes. Long inputs have their headers changed more often than the rest.
    fn place(&mut self, width: usize) -> Option<usize> {
        let places = (self.bytes.len() + 1).checked_sub(width).filter(|&places| places > 0)?;
        Some(if places > 256 && self.random.one_in(3) { self.random.small(places) } else { self.random.below(places) })
    }

    fn piece_of(&mut self, len: usize) -> Range<usize> {
        let size = (1 + self.random.small(len)).min(len);
        let start = self.random.below(len - size + 1);
        start..start + size
    }

    /// A run of letters and digits, which may be empty.
    fn word(&mut self) -> Range<usize> {
        let at = self.random.below(self.bytes.len() + 1);
        let inside = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        at - self.bytes[..at].iter().rev().take_while(inside).count()
            ..at + self.bytes[at..].iter().take_while(inside).count()
    }

    fn byte(&mut self) -> u8 {
        match self.random.below(8) {
            0..3 if self.text => PUNCTUATION[self.random.below(PUNCTUATION.len())],
            3..6 if self.text => b' ' + self.random.below(95) as u8,
            0 => self.random.below(17) as u8,
            1 => [0, 0x7f, 0x80, 0xff][self.random.below(4)],
            _ => self.random.word() as u8,
        }
    }

    /// Replaces a range by as much of `with` as the limit allows.
    fn put(&mut self, range: Range<usize>, with: &[u8]) {
        let len = with.len().min(self.limit - self.bytes.len() + range.len());
        self.last = Some(range.start + len);
        splice(self.bytes, range, &with[..len]);
    }

    fn insert(&mut self, with: &[u8]) {
        let at = self.gap();
        self.put(at..at, with);
    }

    fn overwrite(&mut self, with: &[u8]) {
        let at = self.gap();
        self.put(at..self.bytes.len().min(at + with.len()), with);
    }

    /// Opens up to `len` bytes, and returns where they are.
    fn open(&mut self, at: usize, len: usize) -> Range<usize> {
        let len = len.min(self.limit - self.bytes.len());
        resize_range(self.bytes, at..at, len);
        self.last = Some(at + len);
        at..at + len
    }

    /// Rewrites an integer of some width and byte order, given its value and how many bytes follow it.
    fn integer(&mut self, change: fn(&mut Random, u64, usize) -> u64) {
        let (width, big_endian) = ([1, 1, 2, 2, 4, 4, 4, 8][self.random.below(8)], self.random.one_in(2));
        let Some(at) = self.place(width) else { return insert_noise(self) };
        let field = &self.bytes[at..at + width];
        let value = field.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let value = if big_endian { value } else { value.swap_bytes() >> (64 - 8 * width) };
        let value = change(self.random, value, self.bytes.len() - at - width);
        self.put(at..at + width, &encode(value, width, big_endian));
    }
}

fn flip_bit(havoc: &mut Havoc) {
    if let Some(at) = havoc.place(1) {
        havoc.bytes[at] ^= 1 << havoc.random.below(8);
    }
}

fn set_byte(havoc: &mut Havoc) {
    if let Some(at) = havoc.place(1) {
        havoc.bytes[at] = havoc.byte();
        havoc.last = Some(at + 1);
    }
}

fn insert_byte(havoc: &mut Havoc) {
    let byte = havoc.byte();
    havoc.insert(&[byte]);
}

fn insert_punctuation(havoc: &mut Havoc) {
    let byte = PUNCTUATION[havoc.random.below(PUNCTUATION.len())];
    havoc.insert(&[byte]);
}

fn add_to_integer(havoc: &mut Havoc) {
    havoc.integer(|random, value, _| {
        let step = 1 + random.small(32) as u64;
        if random.one_in(2) { value.wrapping_add(step) } else { value.wrapping_sub(step) }
    });
}

fn set_integer(havoc: &mut Havoc) {
    havoc.integer(
        |random, _, _| {
            if random.one_in(2) { random.small(256) as u64 } else { EDGES[random.below(EDGES.len())] as u64 }
        },
    );
}

/// Writes what a length field might hold.
fn set_length(havoc: &mut Havoc) {
    havoc.integer(|random, _, rest| {
        (if random.one_in(2) { rest + random.below(9) } else { rest - random.small(rest) }) as u64
    });
}

/// A binary header is mostly zeros and small numbers, and often all of its fields must be legal at once.
fn set_small_fields(havoc: &mut Havoc) {
    let Some(start) = havoc.place(1).filter(|_| !havoc.text) else { return set_byte(havoc) };
    let len = 2 + havoc.random.below(15);
    for byte in havoc.bytes[start..].iter_mut().take(len) {
        *byte = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 8][havoc.random.below(16)];
    }
}

fn erase(havoc: &mut Havoc) {
    let piece = havoc.piece_of(havoc.bytes.len());
    havoc.put(piece, &[]);
}

fn truncate(havoc: &mut Havoc) {
    let len = havoc.bytes.len();
    havoc.bytes.truncate(len.saturating_sub(1 + havoc.random.small(len)));
}

/// Random bytes make a compared value easy to find in the input.
fn insert_noise(havoc: &mut Havoc) {
    let (at, len) = (havoc.gap(), 2 + havoc.random.small(64));
    for at in havoc.open(at, len) {
        havoc.bytes[at] = havoc.byte();
    }
}

fn insert_run(havoc: &mut Havoc) {
    let byte = if havoc.random.one_in(3) { 0 } else { havoc.byte() };
    let (at, len) = (havoc.gap(), 2 + havoc.random.small(havoc.limit));
    let run = havoc.open(at, len);
    havoc.bytes[run].fill(byte);
}

fn copy_piece(havoc: &mut Havoc) {
    let (piece, to) = (havoc.piece_of(havoc.bytes.len()), havoc.gap());
    if havoc.random.one_in(3) {
        let len = piece.len().min(havoc.bytes.len() - to);
        havoc.bytes.copy_within(piece.start..piece.start + len, to);
    } else {
        let opened = havoc.open(to, piece.len());
        // The part of the piece that lay after the gap has moved.
        let before = to.saturating_sub(piece.start).min(opened.len());
        havoc.bytes.copy_within(piece.start..piece.start + before, to);
        let moved = piece.start + opened.len();
        havoc.bytes.copy_within(moved + before..moved + opened.len(), to + before);
    }
}

/// Reaches nesting limits, and tables and buffers that have to grow.
fn repeat_piece(havoc: &mut Havoc) {
    let piece = havoc.piece_of(havoc.bytes.len());
    let fitting = (havoc.limit - havoc.bytes.len()) / piece.len().max(1);
    let times = (1 + havoc.random.small(fitting)).min(fitting);
    for at in havoc.open(piece.end, piece.len() * times) {
        havoc.bytes[at] = havoc.bytes[at - piece.len()];
    }
}

fn swap_pieces(havoc: &mut Havoc) {
    let piece = havoc.piece_of(havoc.bytes.len());
    let middle = havoc.random.below(piece.len());
    havoc.bytes[piece].rotate_left(middle);
}

fn cross_piece(havoc: &mut Havoc) {
    let other = havoc.other;
    let piece = if havoc.random.one_in(4) { 0..other.len() } else { havoc.piece_of(other.len()) };
    match havoc.random.below(4) {
        0 => havoc.overwrite(&other[piece]),
        // Files of one format keep their fields at the same offsets.
        1 if piece.end <= havoc.bytes.len() => havoc.put(piece.clone(), &other[piece]),
        _ => havoc.insert(&other[piece]),
    }
}

/// Goes on as the other document does, from a byte that both have.
fn cross_tail(havoc: &mut Havoc) {
    let (other, at) = (havoc.other, havoc.gap());
    let start = havoc.random.below(other.len());
    let from = havoc.bytes.get(at..=at).and_then(|byte| find(other, byte, start)).unwrap_or(start);
    havoc.put(at..havoc.bytes.len(), &other[from..]);
}

fn insert_word(havoc: &mut Havoc) {
    match havoc.stock.word(havoc.random) {
        Some(word) => havoc.insert(word),
        None => insert_byte(havoc),
    }
}

fn overwrite_word(havoc: &mut Havoc) {
    if let Some(word) = havoc.stock.word(havoc.random) {
        havoc.overwrite(word);
    }
}

/// Puts a token in place of a word, or another word of the input, so that names come to match.
fn replace_word(havoc: &mut Havoc) {
    let (target, source) = (havoc.word(), havoc.word());
    match havoc.stock.word(havoc.random) {
        Some(word) if source.is_empty() || source == target || !havoc.random.one_in(3) => havoc.put(target, word),
        _ => havoc.put(target, &Excerpt::new(&havoc.bytes[source])),
    }
}

/// Repeats a replacement that was worked out for another input.
fn apply_swap(havoc: &mut Havoc) {
    let Some((seen, wanted)) = havoc.stock.swap(havoc.random) else { return set_byte(havoc) };
    let start = havoc.random.below(havoc.bytes.len());
    match find(havoc.bytes, seen, start).or_else(|| find(&havoc.bytes[..start], seen, 0)) {
        Some(at) => havoc.put(at..at + seen.len(), wanted),
        None => havoc.insert(wanted),
    }
}

fn change_decimal(havoc: &mut Havoc) {
    let from = havoc.random.below(havoc.bytes.len());
    let start = havoc.bytes[from..].iter().position(u8::is_ascii_digit).map_or(from, |skipped| from + skipped);
    let len = havoc.bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let value = match havoc.random.below(4) {
        0 => havoc.random.word() as i64 >> havoc.random.below(64),
        1 => havoc.random.small(1000) as i64,
        _ => EDGES[havoc.random.below(EDGES.len())] + havoc.random.below(2) as i64,
    };
    havoc.put(start..start + len, &decimal(value));
}
