//! Turns the comparisons of a traced run into edits of its input.
//!
//! Each comparison gives a wish: the library saw one value and wanted another. Where the seen value occurs in the
//! input, in either byte order, at any width or in decimal, the wanted one is written over it. Nothing tracks where a
//! value really came from, so most edits miss, and a child repeats nearly all of its parent's comparisons. A table
//! therefore counts how often each wish was tried or granted, and the executions go to the new ones.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::input::{Layout, TRAILER_MARK};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::ArgForm;

use super::args::{arguments, default_number};
use super::havoc::splice;
use super::stock::{Ingredients, hash, mix};
use crate::compare::{Excerpt, Log, Numbers, Other};

/// How many of a trace's wishes are looked for in the input, and how many edits one input gets.
const MAX_WISHES: usize = 384;
const MAX_EDITS: usize = 192;
/// The search through one input stops after about this many bytes.
const MAX_SEARCHED: usize = 1 << 20;
/// At how many places a new wish is tried. An old one gets two.
const PLACES: usize = 8;
/// How many tokens one wanted letter may be completed to.
const MAX_COMPLETIONS: usize = 8;
/// A wish that the library has seen granted counts as tried this often.
const GRANTED: u8 = 12;
/// The most that a document is padded to because its length was compared.
const MAX_PADDED_LEN: u64 = 1 << 16;
const TABLE_LEN: usize = 1 << 18;

#[derive(Clone, Copy, Debug)]
enum Wish {
    /// `exact` if the comparison is surely for equality, so that the neighbours of `wanted` are of no use.
    Number { width: usize, seen: u64, wanted: u64, exact: bool, constant: bool },
    /// One of the traced string comparisons, in one direction.
    Bytes { index: usize, reversed: bool },
}

#[derive(Clone, Copy, Debug)]
struct Ranked {
    /// Lower goes first.
    rank: u32,
    /// The wish's place in the table of tries.
    slot: usize,
    wish: Wish,
    /// A checksum's value is of no use in any other input.
    checksum: bool,
}

#[derive(Clone, Copy, Debug)]
enum Replacement {
    Bytes { at: usize, remove: usize, insert: Excerpt },
    Number(i64),
    Resize(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Edit {
    field: Field,
    change: Replacement,
}

impl Edit {
    /// Whether other edits of the same input still apply after this one.
    pub fn moves_nothing(&self) -> bool {
        match self.change {
            Replacement::Bytes { remove, insert, .. } => remove == insert.len(),
            Replacement::Number(_) => true,
            Replacement::Resize(_) => false,
        }
    }

    pub fn apply(&self, draft: &mut Draft, scratch: &mut Vec<u8>, random: &mut Random) {
        scratch.clear();
        scratch.extend_from_slice(draft.get(self.field).unwrap_or_default());
        match self.change {
            Replacement::Number(value) => return draft.set_number(self.field, value),
            Replacement::Bytes { at, remove, insert } => splice(scratch, at..scratch.len().min(at + remove), &insert),
            Replacement::Resize(len) => {
                let mask = if random.one_in(4) { 0 } else { 0xff };
                scratch.resize_with(len, || random.word() as u8 & mask);
            }
        }
        draft.set(self.field, scratch);
    }
}

/// The places in a draft that hold bytes, each with whether it is a document.
pub fn byte_fields<'a>(catalog: &'a Catalog, draft: &'a Draft) -> impl Iterator<Item = (Field, &'a [u8], bool)> {
    let sequence = catalog.layout() == Layout::Sequence;
    let args = arguments(catalog, draft).filter_map(move |(step, arg)| {
        let ArgForm::Bytes { document, .. } = arg.form else { return None };
        let field = Field::Arg { step, key: arg.key };
        let bytes = draft.get(field).or((sequence || !document).then_some(&[]))?;
        Some((field, bytes, document))
    });
    let document = draft.get(Field::Document).filter(|_| !sequence);
    document.map(|bytes| (Field::Document, bytes, true)).into_iter().chain(args)
}

pub struct Replacer {
    /// By a hash of the site and the wanted value: how often that was tried.
    tries: Vec<u8>,
    wishes: Vec<Ranked>,
    /// Edits of the traced input. The most promising is last.
    pub edits: Vec<Edit>,
    random: Random,
}

impl Replacer {
    pub fn new(seed: u64) -> Self {
        Self { tries: vec![0; TABLE_LEN], wishes: Vec::new(), edits: Vec::new(), random: Random::new(seed) }
    }

    /// Works out the edits for a draft whose run gave this log.
    pub fn plan(&mut self, catalog: &Catalog, draft: &Draft, log: &Log, stock: &mut Ingredients) {
        self.gather(log);
        self.edits.clear();
        let mut search = ValueSearch::new(catalog, draft, &mut self.edits, &mut self.random);
        for &Ranked { slot, wish, checksum, .. } in self.wishes.iter().take(MAX_WISHES) {
            let before = search.edits.len();
            if before >= MAX_EDITS || search.searched >= MAX_SEARCHED {
                break;
            }
            search.places = if self.tries[slot] == 0 { PLACES } else { 2 };
            let matched = match wish {
                Wish::Number { width, seen, wanted, exact, constant } => {
                    search.number(width, seen, wanted, exact, constant)
                }
                Wish::Bytes { index, reversed } => {
                    let strings = &log.strings()[index];
                    let (seen, wanted) =
                        if reversed { (strings.right, strings.left) } else { (strings.left, strings.right) };
                    search.bytes(seen, wanted)
                }
            };
            if let Wish::Number { wanted, .. } = wish
                && u8::try_from(wanted).is_ok_and(|letter| letter.is_ascii_alphabetic())
            {
                search.complete_keywords(before, wanted as u8, stock);
            }
            // A new wish is left to the edits alone, since only their successes are tried together.
            if let Some((seen, wanted)) = matched.filter(|_| !checksum && (1..4).contains(&self.tries[slot])) {
                stock.keep_word(wanted, search.random);
                stock.keep_swap(seen, wanted, search.random);
            }
            self.tries[slot] = self.tries[slot].saturating_add(1);
        }
        self.edits.reverse();
    }

    /// Lists the wishes that are worth trying, best first.
    fn gather(&mut self, log: &Log) {
        self.wishes.clear();
        for numbers in log.numbers() {
            let &Numbers { site, width, value, other } = numbers;
            let number = |seen, wanted, exact, constant| Wish::Number { width, seen, wanted, exact, constant };
            match other {
                Other::Cases(cases) => {
                    cases.iter().for_each(|&case| self.consider(site, case, number(value, case, true, true), 0, false))
                }
                Other::Constant(constant) => {
                    self.consider(site, constant, number(value, constant, false, true), 0, false)
                }
                Other::Variable(other) if numbers.could_be_checksum() => {
                    self.consider(site, other, number(value, other, true, false), 0, true);
                    self.consider(site, value, number(other, value, true, false), 0, true);
                }
                // Two addresses.
                Other::Variable(other) if [value, other].iter().all(|value| (1 << 40..1 << 47).contains(value)) => {}
                // Mostly counters and bounds, whose values are new each time, so all large ones count as one wish.
                Other::Variable(other) => {
                    self.consider(site, other.min(256), number(value, other, false, false), 2, false);
                    self.consider(site, value.min(256), number(other, value, false, false), 2, false);
                }
            }
        }
        for (index, strings) in log.strings().iter().enumerate() {
            self.consider(strings.site, hash(&strings.right), Wish::Bytes { index, reversed: false }, 0, false);
            self.consider(strings.site, hash(&strings.left), Wish::Bytes { index, reversed: true }, 0, false);
        }
        self.wishes.sort_unstable_by_key(|wish| wish.rank);
    }

    /// `doubt` counts against a wish as that many tries would.
    fn consider(&mut self, site: usize, identity: u64, wish: Wish, doubt: usize, checksum: bool) {
        let slot = mix(site as u64, identity) as usize % TABLE_LEN;
        if matches!(wish, Wish::Number { seen, wanted, .. } if seen == wanted) {
            self.tries[slot] = self.tries[slot].max(GRANTED);
            return;
        }
        let tries = usize::from(self.tries[slot]) + doubt;
        if self.random.one_in(1 + tries * tries / 8) {
            let rank = (tries as u32) << 16 | self.random.word() as u32 >> 16;
            self.wishes.push(Ranked { rank, slot, wish, checksum });
        }
    }
}

/// Looks for seen values in one draft.
struct ValueSearch<'a> {
    catalog: &'a Catalog,
    draft: &'a Draft,
    edits: &'a mut Vec<Edit>,
    random: &'a mut Random,
    /// Which byte values occur in the draft at all.
    present: [bool; 256],
    searched: usize,
    places: usize,
}

impl<'a> ValueSearch<'a> {
    fn new(catalog: &'a Catalog, draft: &'a Draft, edits: &'a mut Vec<Edit>, random: &'a mut Random) -> Self {
        let mut present = [false; 256];
        byte_fields(catalog, draft).flat_map(|(_, bytes, _)| bytes).for_each(|&byte| present[usize::from(byte)] = true);
        Self { catalog, draft, edits, random, present, searched: 0, places: 0 }
    }

    fn push(&mut self, field: Field, change: Replacement) {
        self.edits.push(Edit { field, change });
    }

    /// Returns the seen and wanted bytes, if a constant was wanted in place of bytes of the input.
    fn number(
        &mut self,
        width: usize,
        seen: u64,
        wanted: u64,
        exact: bool,
        constant: bool,
    ) -> Option<(Excerpt, Excerpt)> {
        let steps: &[i64] = if exact { &[0] } else { &[0, 1, -1] };
        let (seen, wanted) = (sign_extend(seen, width), sign_extend(wanted, width));
        self.number_arguments(width, seen, wanted, steps);
        self.lengths(seen, wanted, exact);

        let mut matched = None;
        // The widest match is the least likely to be chance, and narrower ones would only find it again.
        for width in
            [8, 4, 3, 2, 1].into_iter().filter(|&narrow| narrow <= width && fits(seen, narrow) && fits(wanted, narrow))
        {
            for big_endian in [true, false].into_iter().take(width) {
                let (needle, with) = (encode(seen as u64, width, big_endian), |step| {
                    encode(wanted.wrapping_add(step) as u64, width, big_endian)
                });
                let first = self.edits.len();
                if self.overwrite(&needle, needle.len(), with(0)) {
                    matched = Some((needle, with(0)));
                    let Edit { field, change: Replacement::Bytes { at, remove, .. }, .. } = self.edits[first] else {
                        continue;
                    };
                    steps[1..]
                        .iter()
                        .for_each(|&step| self.push(field, Replacement::Bytes { at, remove, insert: with(step) }));
                }
            }
            // A zero matches at every width, which says nothing.
            if matched.is_some() && seen != 0 {
                break;
            }
        }
        if constant && seen == 0 && (1..256).contains(&wanted) {
            // The parser may have read the terminator.
            self.append(Excerpt::new(&[wanted as u8]));
        }
        if constant && width >= 4 && (seen > 9 || wanted > 9) && matched.is_none() {
            let needle = decimal(seen);
            self.places = 1;
            for &step in steps {
                self.overwrite(&needle, needle.len(), decimal(wanted.wrapping_add(step)));
            }
        }
        matched.filter(|_| constant)
    }

    fn number_arguments(&mut self, width: usize, seen: i64, wanted: i64, steps: &[i64]) {
        let (catalog, draft) = (self.catalog, self.draft);
        let holders = arguments(catalog, draft).filter_map(|(step, arg)| {
            let field = Field::Arg { step, key: arg.key };
            let unsigned = wanted & (u64::MAX >> (64 - 8 * width)) as i64;
            let legal = match &arg.form {
                ArgForm::Number { min, max, .. } => {
                    [wanted, unsigned].into_iter().find(|value| (min..=max).contains(&value))?
                }
                ArgForm::Choice(values) => [wanted, unsigned].into_iter().find(|value| values.contains(value))?,
                _ => return None,
            };
            let value = draft.number(field).unwrap_or_else(|| default_number(&arg.form));
            (sign_extend(value as u64, width) == seen).then_some((field, legal))
        });
        if let Some((field, value)) = self.random.pick_from(holders) {
            steps.iter().for_each(|&step| self.push(field, Replacement::Number(value.wrapping_add(step))));
        }
    }

    /// A value that is the length of some bytes, or nearly so, may be how many of them are left to read.
    fn lengths(&mut self, seen: i64, wanted: i64, exact: bool) {
        if !(1..=MAX_PADDED_LEN as i64).contains(&wanted) {
            return;
        }
        for (field, bytes, document) in byte_fields(self.catalog, self.draft) {
            let len = bytes.len() as i64;
            if seen == len && (document || self.random.one_in(2)) {
                let beyond = !exact && self.random.one_in(3);
                self.push(field, Replacement::Resize(wanted as usize + usize::from(beyond)));
            } else if document
                && !exact
                && (0..len.min(wanted)).contains(&seen)
                && wanted - seen <= 256
                && self.random.one_in(8)
            {
                self.push(field, Replacement::Resize((len + wanted - seen) as usize));
            }
        }
    }

    fn bytes(&mut self, seen: Excerpt, wanted: Excerpt) -> Option<(Excerpt, Excerpt)> {
        // The driver itself looks for the trailer's mark.
        if wanted.is_empty() || *wanted == *TRAILER_MARK {
            return None;
        }
        if self.overwrite(&seen, seen.len(), wanted) {
            // A string that runs on to the end of the input may be only a keyword's worth too long.
            if seen.len() > wanted.len() {
                self.places = 1;
                self.overwrite(&seen, 0, wanted);
            }
            return Some((seen, wanted));
        }
        // The comparison may have run off the end of the input.
        let before = self.edits.len();
        for (field, bytes, _) in byte_fields(self.catalog, self.draft) {
            let ends_with = |len: &usize| bytes.iter().rev().zip(seen[..*len].iter().rev()).all(|(a, b)| a == b);
            let overlap = (1..seen.len().min(bytes.len() + 1)).rev().find(ends_with);
            if let Some(len) = overlap.filter(|&len| len > 1 || seen[1] == 0) {
                self.push(field, Replacement::Bytes { at: bytes.len() - len, remove: len, insert: wanted });
            }
        }
        if seen.iter().all(|&byte| byte == 0) {
            self.append(wanted);
        }
        (self.edits.len() > before).then_some((seen, wanted))
    }

    /// A library that matches a keyword one letter at a time shows no new coverage for most letters. So where the edits
    /// from `first` on write `letter`, the whole word is also replaced by tokens that go on in that way.
    fn complete_keywords(&mut self, first: usize, letter: u8, stock: &Ingredients) {
        let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric();
        let mut left = MAX_COMPLETIONS;
        for index in first..self.edits.len() {
            let Edit { field, change: Replacement::Bytes { at, insert, .. } } = self.edits[index] else { continue };
            if !matches!(*insert, [byte] if byte == letter) {
                continue;
            }
            let (before, after) = self.draft.get(field).unwrap_or_default().split_at(at);
            let start = at - before.iter().rev().take_while(is_letter).count();
            let remove = at - start + after.iter().take_while(is_letter).count();
            let tokens =
                stock.tokens_starting_with(&before[start..].iter().copied().chain([letter]).collect::<Excerpt>());
            let offset = self.random.below(tokens.len());
            for token in tokens.iter().cycle().skip(offset).take(tokens.len().min(left).min(MAX_COMPLETIONS / 2)) {
                self.push(field, Replacement::Bytes { at: start, remove, insert: Excerpt::new(token) });
                left -= 1;
            }
        }
    }

    /// Adds to the end of one field.
    fn append(&mut self, insert: Excerpt) {
        let count = byte_fields(self.catalog, self.draft).count();
        if let Some((field, bytes, _)) = byte_fields(self.catalog, self.draft).nth(self.random.small(count)) {
            self.push(field, Replacement::Bytes { at: bytes.len(), remove: 0, insert });
        }
    }

    /// Edits a fair sample of the places where `needle` occurs.
    fn overwrite(&mut self, needle: &[u8], remove: usize, insert: Excerpt) -> bool {
        if needle.is_empty() || !needle.iter().all(|&byte| self.present[usize::from(byte)]) {
            return false;
        }
        let (first, mut count) = (self.edits.len(), 0);
        for (field, bytes, _) in byte_fields(self.catalog, self.draft) {
            self.searched += bytes.len();
            let mut from = 0;
            while let Some(at) = find(bytes, needle, from) {
                let edit = Edit { field, change: Replacement::Bytes { at, remove, insert } };
                count += 1;
                if count <= self.places {
                    self.edits.push(edit);
                } else if let Some(kept) = self.edits.get_mut(first + self.random.below(count)) {
                    *kept = edit;
                }
                from = at + 1;
            }
        }
        count > 0
    }
}

fn sign_extend(value: u64, width: usize) -> i64 {
    (value << (64 - 8 * width)) as i64 >> (64 - 8 * width)
}

/// Whether this many bytes can hold the value, signed or unsigned.
fn fits(value: i64, width: usize) -> bool {
    width == 8 || (-1 << (8 * width - 1)..1 << (8 * width)).contains(&value)
}

pub fn encode(value: u64, width: usize, big_endian: bool) -> Excerpt {
    (0..width).map(|at| (value >> (8 * if big_endian { width - 1 - at } else { at })) as u8).collect()
}

pub fn decimal(value: i64) -> Excerpt {
    let size = value.unsigned_abs();
    let digits = (0..=size.max(1).ilog10()).rev().map(|place| b'0' + (size / 10u64.pow(place) % 10) as u8);
    (value < 0).then_some(b'-').into_iter().chain(digits).collect()
}

/// The first place from `from` on where `needle` occurs. It avoids `memcmp`, which the sanitizer makes slow.
pub fn find(bytes: &[u8], needle: &[u8], from: usize) -> Option<usize> {
    let (&first, rest) = needle.split_first()?;
    let last = bytes.len().checked_sub(needle.len())?;
    (from..=last).find(|&at| bytes[at] == first && rest.iter().zip(&bytes[at + 1..]).all(|(a, b)| a == b))
}
