//! Puts checksums right, so that a mutant of checksummed data gets past the check.
//!
//! A site is taken for a checksum's when four bytes of the input were compared with a computed value that looks random
//! and is nowhere in the input. From then on mutants are traced for such comparisons alone, and one that fails runs
//! again with the computed value written in. A site can be mistaken, so repairs that never find anything are thinned
//! out.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::random::Random;

use super::havoc::splice;
use super::replace::{byte_fields, encode, find};
use super::stock::mix;
use crate::compare::{Excerpt, Log, Numbers, Other};

/// How many checksums of one mutant are put right, one run each.
const MAX_REPAIRS: u32 = 6;
/// How many failed comparisons of one run are looked for in the input.
const MAX_SEARCHES: usize = 8;
/// Each find pays for this many repairs at its site. A guess.
const REPAIRS_PER_FIND: usize = 4000;
/// Tracing and repairing are never thinned to less than one time in this many.
const MAX_GAP: usize = 32;

struct ChecksumSite {
    address: usize,
    repairs: usize,
    finds: usize,
}

/// Where a stored checksum is, and what it should be.
struct Repair {
    field: Field,
    at: usize,
    bytes: Excerpt,
}

pub struct Checksums {
    random: Random,
    sites: Vec<ChecksumSite>,
    draft: Draft,
    scratch: Vec<u8>,
    /// The last input that was traced for checksums.
    checked: Vec<u8>,
    pending: Option<Repair>,
    /// How many repairs the current mutant has had, and the site of the last.
    repairs: u32,
    last_site: Option<usize>,
    /// A hash of the current parent, and how many of its children in a row had nothing to repair.
    parent: u64,
    idle: usize,
}

impl Checksums {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Random::new(seed),
            sites: Vec::new(),
            draft: Draft::default(),
            scratch: Vec::new(),
            checked: Vec::new(),
            pending: None,
            repairs: 0,
            last_site: None,
            parent: 0,
            idle: 0,
        }
    }

    /// Looks for new sites in the full trace of a draft.
    pub fn discover(&mut self, catalog: &Catalog, draft: &Draft, log: &Log) {
        for numbers in log.numbers().iter().filter(|numbers| numbers.could_be_checksum()).take(MAX_SEARCHES) {
            if self.sites.iter().all(|site| site.address != numbers.site)
                && let Some((_, computed)) = locate(catalog, draft, numbers, 0.0)
                && computed >> 24 != 0
                && (9..=23).contains(&computed.count_ones())
                && place(catalog, draft, computed, 0.0).is_none()
            {
                self.sites.push(ChecksumSite { address: numbers.site, repairs: 0, finds: 0 });
            }
        }
    }

    /// Makes the next input, if the last one has a checksum to put right.
    pub fn repair(&mut self, catalog: &Catalog, out: &mut Vec<u8>) -> bool {
        let Some(Repair { field, at, bytes }) = self.pending.take() else {
            (self.repairs, self.last_site) = (0, None);
            return false;
        };
        self.repairs += 1;
        self.draft.get(field).unwrap_or_default().clone_into(&mut self.scratch);
        splice(&mut self.scratch, at..at + bytes.len(), &bytes);
        self.draft.set(field, &self.scratch);
        self.draft.encode(catalog, out);
        true
    }

    /// Whether to trace an input for checksums. Most parents never reach one, so their children are soon left alone.
    pub fn wants_trace(&mut self, input: &[u8], parent: Option<&[u8]>) -> bool {
        if self.sites.is_empty() || self.repairs >= MAX_REPAIRS {
            return false;
        }
        if let Some(parent) = parent.filter(|_| self.repairs == 0) {
            let sample = parent.iter().step_by(1 + parent.len() / 64);
            let hash = sample.fold(parent.len() as u64, |hash, &byte| mix(hash, byte.into()));
            if std::mem::replace(&mut self.parent, hash) != hash {
                self.idle = 0;
            }
            if !self.random.one_in((1 + self.idle / 8).min(MAX_GAP)) {
                return false;
            }
            self.idle += 1;
        }
        input.clone_into(&mut self.checked);
        true
    }

    pub fn compared(&mut self, catalog: &Catalog, log: &Log) {
        let mut loaded = false;
        for numbers in log.numbers().iter().filter(|numbers| numbers.could_be_checksum()).take(MAX_SEARCHES) {
            let Some(index) = self.sites.iter().position(|site| site.address == numbers.site) else { continue };
            let site = &mut self.sites[index];
            let gap = (1 + site.repairs / ((site.finds + 1) * REPAIRS_PER_FIND)).min(MAX_GAP);
            if self.repairs == 0 && !self.random.one_in(gap) {
                continue;
            }
            if !std::mem::replace(&mut loaded, true) {
                self.draft.load(catalog, &self.checked);
            }
            if let Some((repair, _)) = locate(catalog, &self.draft, numbers, self.random.fraction()) {
                site.repairs += 1;
                (self.pending, self.idle) = (Some(repair), 0);
                self.last_site = Some(index);
                return;
            }
        }
    }

    /// The last input found something.
    pub fn found(&mut self) {
        if let Some(index) = self.last_site.filter(|_| self.repairs > 0) {
            self.sites[index].finds += 1;
        }
    }
}

/// The repair for a failed comparison, and the computed value. Either operand may be the stored one.
fn locate(catalog: &Catalog, draft: &Draft, numbers: &Numbers, start: f32) -> Option<(Repair, u64)> {
    let Other::Variable(other) = numbers.other else { return None };
    [(numbers.value, other), (other, numbers.value)].into_iter().find_map(|(stored, computed)| {
        let (field, at, big_endian) = place(catalog, draft, stored, start)?;
        Some((Repair { field, at, bytes: encode(computed, 4, big_endian) }, computed))
    })
}

/// Where a value occurs, and whether it is big-endian. A plain value such as zero may occur many times and in either
/// order, so `start`, from 0 to 1, says where to begin and which order to try first.
fn place(catalog: &Catalog, draft: &Draft, value: u64, start: f32) -> Option<(Field, usize, bool)> {
    let first = ((start * 1024.0) as usize).is_multiple_of(2);
    [first, !first].into_iter().find_map(|big_endian| {
        let needle = encode(value, 4, big_endian);
        byte_fields(catalog, draft).find_map(|(field, bytes, _)| {
            let at = find(bytes, &needle, (start * bytes.len() as f32) as usize).or_else(|| find(bytes, &needle, 0))?;
            Some((field, at, big_endian))
        })
    })
}
