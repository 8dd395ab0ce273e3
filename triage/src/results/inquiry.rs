//! Works out which properties a library has, a little at a time, and tries each on the documents that fuzzing finds.

use super::conversion::Answer;
use super::{Conversion, Evidence, Property, Runner};
use crate::Diagnosis;
use anyhow::Result;
use fuzzwright_model::plan::Plan;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// These count as samples, for functions that take any text. They tell an encoder from a decoder.
const ORDINARY: [&[u8]; 3] = [
    b"One <b>line</b> of \"plain\" text, & 100% of it: aaaaaaaaaaaaaaaa\\ zz?\n..",
    b"name=a+b/c; path = 'x y' # {1, 2, 3}\r\n\tand on & on & on <on>..",
    b"{\"id\": [10, 2000000], \"to\": \"<me> & you\"}  ",
];
const MAX_CONVERSIONS: usize = 32;
const MAX_DOCUMENT: usize = 8 << 10;
/// A breach is reported if the property held for this many documents, and for more than break it. Unless it held for
/// some samples, it must be for several times as many. Mutants inherit what breaks it, so the odds say little.
const LEAST_HELD: usize = 12;
const LEAST_SAMPLES: usize = 2;
const ODDS: usize = 4;
/// With this many breaches and worse odds, it is no property.
const HOPELESS: usize = 12;
/// The most documents that one property gets before the next has its turn.
const TURN: usize = 64;

/// What an inquiry works with.
pub struct Subject<'a> {
    pub plans: &'a [&'a Plan],
    /// The documents that are known to be ordinary.
    pub samples: &'a [Vec<u8>],
    /// The documents in the named driver's corpus.
    pub documents: &'a mut dyn FnMut(&str) -> Vec<Vec<u8>>,
    pub run: &'a mut Runner<'a>,
    pub has_time: &'a dyn Fn() -> bool,
}

struct Candidate {
    property: Property,
    /// The hashes of the documents that it has been given.
    tried: HashSet<u64>,
    held: usize,
    samples_held: usize,
    /// The longest document for which it held.
    witness: Vec<u8>,
    breaches: Vec<Vec<u8>>,
    /// It has been refuted, or reported.
    is_closed: bool,
}

#[derive(Default)]
pub struct Inquiry {
    candidates: Vec<Candidate>,
    /// The names of the conversions whose properties have been proposed, and of the pairs that have been tried.
    known: HashSet<String>,
    next: usize,
}

impl Inquiry {
    /// Goes on until the time or the documents run out, or it has something to report.
    pub fn advance(&mut self, subject: &mut Subject) -> Result<Option<(Property, Diagnosis)>> {
        self.propose(subject)?;
        let mut idle = 0;
        while idle < self.candidates.len() && (subject.has_time)() {
            self.next = (self.next + 1) % self.candidates.len();
            let candidate = &mut self.candidates[self.next];
            let is_done = candidate.is_closed || candidate.take_turn(subject)?;
            idle = if is_done { idle + 1 } else { 0 };
            // Fuzzing finds documents without end, so a verdict waits only for a turn's worth.
            if (is_done || candidate.held >= TURN)
                && let Some(diagnosis) = candidate.verdict(subject.run)?
            {
                return Ok(Some((candidate.property.clone(), diagnosis)));
            }
        }
        Ok(None)
    }

    fn propose(&mut self, subject: &mut Subject) -> Result<()> {
        let mut all: Vec<_> = subject.plans.iter().flat_map(|plan| Conversion::all(plan)).collect();
        let mut names = HashSet::new();
        all.retain(|it| (it.writes || it.chunks.is_some()) && names.insert(it.name()));
        all.sort_by_key(|it| Reverse(it.reach));
        // A library has many ways to parse and print, and they would crowd out the rest.
        let (mut printing, mut direct): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.printer.is_some());
        let mut counted = Vec::new();
        printing.retain(|it| {
            counted.push(it.printer.clone());
            counted.iter().filter(|other| **other == it.printer).count() <= 2
        });
        printing.truncate(MAX_CONVERSIONS / 2);
        direct.truncate(MAX_CONVERSIONS);
        let all = [direct, printing].concat();
        for first in &all {
            if self.known.insert(first.name()) {
                self.add(first.printer.is_some().then(|| Property::Reprint(first.clone())));
                self.add(first.chunks.map(|_| Property::Chunks(first.clone())));
            }
            let pair = |second: &Conversion| format!("{}, {}", first.name(), second.name());
            let untried =
                |second: &&Conversion| second.writes && *second != first && !self.known.contains(&pair(second));
            let seconds: Vec<_> = all.iter().filter(untried).collect();
            if seconds.is_empty() || !(subject.has_time)() {
                continue;
            }
            let encoded = match first.apply(ORDINARY[0], None, subject.run)? {
                Answer::Gave(bytes) if !bytes.is_empty() && bytes != ORDINARY[0] => Some(bytes),
                _ => None,
            };
            for second in seconds {
                self.known.insert(pair(second));
                let Some(encoded) = &encoded else { continue };
                if second.apply(encoded, None, subject.run)? == Answer::Gave(ORDINARY[0].to_vec()) {
                    self.add(Some(Property::RoundTrip(first.clone(), second.clone())));
                    break;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, property: Option<Property>) {
        let (tried, held, samples_held, witness, breaches, is_closed) = Default::default();
        let candidate = |property| Candidate { property, tried, held, samples_held, witness, breaches, is_closed };
        self.candidates.extend(property.map(candidate));
    }
}

impl Candidate {
    /// Tries new documents, samples first. Says whether none is left.
    fn take_turn(&mut self, subject: &mut Subject) -> Result<bool> {
        let samples =
            ORDINARY.into_iter().chain(subject.samples.iter().map(Vec::as_slice)).map(|document| (document, true));
        let found = (subject.documents)(&self.property.first().driver);
        let mut left = TURN;
        for (document, is_sample) in samples.chain(found.iter().map(|document| (&document[..], false))) {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(document);
            if !(1..=MAX_DOCUMENT).contains(&document.len()) || self.tried.contains(&hash) {
                continue;
            }
            if left == 0 || !(subject.has_time)() {
                return Ok(false);
            }
            left -= 1;
            self.tried.insert(hash);
            match self.property.check(document, subject.run)? {
                Evidence::Refused | Evidence::Silent => {}
                Evidence::Holds => {
                    self.held += 1;
                    if document.len() > self.witness.len() {
                        self.witness = document.to_vec();
                    }
                    self.samples_held += usize::from(is_sample);
                }
                Evidence::Breach(_) => {
                    self.breaches.push(document.to_vec());
                    self.is_closed = is_sample || (self.breaches.len() >= HOPELESS && !self.is_likely());
                }
            }
            if self.is_closed {
                break;
            }
        }
        Ok(true)
    }

    fn is_likely(&self) -> bool {
        let odds = if self.samples_held >= LEAST_SAMPLES { 1 } else { ODDS };
        self.held >= LEAST_HELD.max(odds * self.breaches.len() + 1)
    }

    fn verdict(&mut self, run: &mut Runner) -> Result<Option<Diagnosis>> {
        let shortest = self.breaches.iter().min_by_key(|document| document.len());
        let Some(document) = shortest.filter(|_| !self.is_closed && self.is_likely()).cloned() else { return Ok(None) };
        self.is_closed = true;
        // A lesson may have changed the driver since, and with it what the calls do.
        if self.property.check(&self.witness, run)? != Evidence::Holds {
            return Ok(None);
        }
        self.property.diagnose(document, self.held, run)
    }
}
