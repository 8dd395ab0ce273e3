//! A driver's inputs, and what each is good for.
//!
//! A corpus is one append-only file, so saving an input costs one `write`. Each feature (a counter and a bucket of its
//! count) belongs to the shortest input that has it. The inputs that own a feature are the minimized corpus. The others
//! stay in the file.
//!
//! ```text
//! record = length:u32 checksum:u32 tag:u8 body
//! 1 input     byte*                      inputs are numbered in order
//! 2 wins      input:u32 feature:u32*     the input now owns these
//! 3 build     library:u64 source:u64     what follows was measured on this build
//! 4 measured                             every input so far has run on this build
//! 5 failed    input:u32                  the input fails on this build
//! 6 moved     library:u64 count:u32 input:u32* feature:u32*
//!                                        the library has changed: `count` inputs reached what did, and these features remain
//! ```
//!
//! Features mean something for one build only. When the build changes, inputs become *pending* until they have run
//! again. Until then the old coverage stands in, but for that of functions which have changed.

use super::files::{self, checksum};
use anyhow::Result;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Features to a counter.
pub const BUCKETS: u32 = 8;

const INPUT: u8 = 1;
const WINS: u8 = 2;
const BUILD: u8 = 3;
const MEASURED: u8 = 4;
const FAILED: u8 = 5;
const MOVED: u8 = 6;

/// Says which build of a driver some features were measured on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub library: u64,
    pub source: u64,
}

/// How the counters of one build of the library become those of the next.
pub(crate) struct Move<'a> {
    pub from: u64,
    pub to: u64,
    /// By old counter, the new one, unless its function has changed.
    pub counters: &'a [Option<u32>],
}

#[derive(Debug)]
struct StoredInput {
    bytes: Vec<u8>,
    owned: u32,
    pending: bool,
    failed: bool,
}

#[derive(Debug)]
pub struct Corpus {
    path: PathBuf,
    /// Opened by the first write.
    file: Option<File>,
    /// Where the last whole record ends.
    length: u64,
    stamp: Stamp,
    entries: Vec<StoredInput>,
    by_checksum: HashMap<u64, u32>,
    /// By feature, one more than the number of the input that owns it, or 0.
    owners: Vec<u32>,
    /// The features of the driver's previous build, until this one has been measured.
    carried: Vec<u32>,
    /// The inputs that reached the functions which last changed.
    foremost: Vec<u32>,
}

impl Corpus {
    /// Reads a corpus, up to any torn record, for a library with this many counters. A missing file is empty.
    pub fn load(path: &Path, counters: usize) -> Result<Self> {
        let mut corpus = Self {
            path: path.to_owned(),
            file: None,
            length: 0,
            stamp: Stamp::default(),
            entries: Vec::new(),
            by_checksum: HashMap::new(),
            owners: vec![0; counters * BUCKETS as usize],
            carried: Vec::new(),
            foremost: Vec::new(),
        };
        let bytes = files::read_optional(path)?.unwrap_or_default();
        corpus.length = corpus.apply_all(&bytes) as u64;
        Ok(corpus)
    }

    /// Moves on to another build, and records that.
    pub fn rebase(&mut self, stamp: Stamp) -> Result<()> {
        if stamp == self.stamp {
            return Ok(());
        }
        self.append(&record(BUILD, &[stamp.library, stamp.source].map(u64::to_le_bytes).concat()))
    }

    /// Moves on to another build of the library, if it was measured on the one before. It must be loaded again then.
    pub(crate) fn carry(mut self, change: &Move) -> Result<()> {
        if self.stamp.library != change.from {
            return Ok(());
        }
        let moved =
            |feature: u32| Some((*change.counters.get((feature / BUCKETS) as usize)?)? * BUCKETS + feature % BUCKETS);
        let owned = || (0..).zip(&self.owners).filter(|(_, owner)| **owner != 0);
        let foremost: BTreeSet<u32> = owned().filter(|it| moved(it.0).is_none()).map(|(_, owner)| owner - 1).collect();
        let features = owned().map(|(feature, _)| feature).chain(self.carried.iter().copied());
        let features: BTreeSet<u32> = features.filter_map(moved).collect();
        let words = [foremost.len() as u32].into_iter().chain(foremost).chain(features).flat_map(u32::to_le_bytes);
        self.append(&record(MOVED, &change.to.to_le_bytes().into_iter().chain(words).collect::<Vec<_>>()))
    }

    /// Moves on to another build in memory alone, for a reader.
    pub fn view_as(mut self, stamp: Stamp) -> Self {
        self.change_build(stamp);
        self
    }

    /// Saves an input if it is the first or the shortest with one of its features. Returns its number, and the counters
    /// that are new to this build's corpus.
    pub fn offer(&mut self, input: &[u8], features: &[u32]) -> Result<Option<(u32, Vec<u32>)>> {
        let wins = |feature: &u32| match self.owners.get(*feature as usize) {
            Some(&owner) => owner == 0 || self.entries[owner as usize - 1].bytes.len() > input.len(),
            None => false,
        };
        let won: Vec<u32> = features.iter().copied().filter(wins).collect();
        if won.is_empty() {
            return Ok(None);
        }
        let counters = won.iter().map(|feature| feature / BUCKETS).filter(|&counter| !self.covers(counter)).collect();
        let (number, mut records) = match self.find(input) {
            Some(number) => (number, Vec::new()),
            None => (self.entries.len() as u32, record(INPUT, input)),
        };
        let body: Vec<u8> = [number].iter().chain(&won).flat_map(|word| word.to_le_bytes()).collect();
        records.extend(record(WINS, &body));
        self.append(&records)?;
        Ok(Some((number, counters)))
    }

    /// Saves an input that has not run yet. Says whether it is new.
    pub fn import(&mut self, input: &[u8]) -> Result<bool> {
        let new = self.find(input).is_none();
        if new {
            self.append(&record(INPUT, input))?;
        }
        Ok(new)
    }

    /// Takes an input that fails out of use, if it is in the corpus.
    pub fn mark_failed(&mut self, input: &[u8]) -> Result<()> {
        match self.find(input).filter(|&number| !self.entries[number as usize].failed) {
            Some(number) => self.append(&record(FAILED, &number.to_le_bytes())),
            None => Ok(()),
        }
    }

    /// Records that every pending input has run.
    pub fn mark_measured(&mut self) -> Result<()> {
        if self.is_measured() { Ok(()) } else { self.append(&record(MEASURED, &[])) }
    }

    pub fn is_measured(&self) -> bool {
        self.carried.is_empty() && !self.entries.iter().any(|entry| entry.pending)
    }

    pub fn input(&self, number: u32) -> &[u8] {
        &self.entries[number as usize].bytes
    }

    /// Every input ever saved, oldest first.
    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| entry.bytes.as_slice())
    }

    /// The inputs that own a feature or have yet to run, oldest first.
    pub fn minimized(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().filter(|entry| entry.owned > 0 || entry.pending).map(|entry| entry.bytes.as_slice())
    }

    /// The same, but first those that reached what has changed in the library.
    pub(crate) fn in_order_to_run(&self) -> impl Iterator<Item = &[u8]> {
        let foremost = self.foremost.iter().filter_map(|&number| self.entries.get(number as usize));
        let others = (0..).zip(&self.entries).filter(|(number, _)| self.foremost.binary_search(number).is_err());
        let all = foremost.chain(others.map(|(_, entry)| entry));
        all.filter(|entry| entry.owned > 0 || entry.pending).map(|entry| entry.bytes.as_slice())
    }

    /// The same, each with how many features it owns, and those that own most first.
    pub(crate) fn ranked(&self) -> Vec<(&[u8], u32)> {
        let kept = self.entries.iter().filter(|entry| entry.owned > 0 || entry.pending);
        let mut ranked: Vec<_> = kept.map(|entry| (entry.bytes.as_slice(), entry.owned.max(1))).collect();
        ranked.sort_by_key(|(_, owned)| std::cmp::Reverse(*owned));
        ranked
    }

    /// Fewer of them: one for each edge, and one for each feature that is not in `elsewhere`, which gains these.
    pub fn minimized_beside(&self, elsewhere: &mut HashSet<u32>) -> impl Iterator<Item = &[u8]> + use<'_> {
        let mut wanted = vec![false; self.entries.len()];
        for (first, owners) in (0..).step_by(BUCKETS as usize).zip(self.owners.chunks(BUCKETS as usize)) {
            let owned = (first..).zip(owners).filter(|(_, owner)| **owner != 0);
            for (rank, (feature, owner)) in owned.enumerate() {
                wanted[*owner as usize - 1] |= elsewhere.insert(feature) || rank == 0;
            }
        }
        self.entries
            .iter()
            .zip(wanted)
            .filter(|(entry, wanted)| *wanted || entry.pending)
            .map(|(entry, _)| entry.bytes.as_slice())
    }

    /// The covered counters, in order.
    pub fn counters(&self) -> Vec<u32> {
        let own = (0..self.owners.len() as u32 / BUCKETS).filter(|&counter| self.covers(counter));
        let mut counters: Vec<u32> = own.chain(self.carried.iter().map(|feature| feature / BUCKETS)).collect();
        counters.sort_unstable();
        counters.dedup();
        counters
    }

    /// Whether an input has hit the counter on this very build.
    pub(crate) fn covers(&self, counter: u32) -> bool {
        self.owners[(counter * BUCKETS) as usize..][..BUCKETS as usize].iter().any(|&owner| owner != 0)
    }

    fn find(&self, input: &[u8]) -> Option<u32> {
        self.by_checksum.get(&checksum(input)).copied().filter(|&number| self.input(number) == input)
    }

    /// Writes records, and only then acts on them, so that memory is never ahead of the file.
    fn append(&mut self, records: &[u8]) -> Result<()> {
        let write = |file: &mut Option<File>| {
            let file = match file {
                Some(file) => file,
                None => {
                    self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                    let opened = File::options().create(true).write(true).truncate(false).open(&self.path)?;
                    opened.set_len(self.length)?;
                    file.insert(opened)
                }
            };
            file.write_all_at(records, self.length)
        };
        if let Err(error) = write(&mut self.file) {
            self.file = None;
            return Err(files::write_error(&self.path, error));
        }
        self.length += self.apply_all(records) as u64;
        Ok(())
    }

    /// Returns how many of the bytes were whole records.
    fn apply_all(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while let Some((tag, body, after)) = split_record(rest) {
            self.apply(tag, body);
            rest = after;
        }
        bytes.len() - rest.len()
    }

    fn apply(&mut self, tag: u8, body: &[u8]) {
        let mut words = body.as_chunks::<4>().0.iter().map(|word| u32::from_le_bytes(*word));
        let number = words.next().filter(|&number| (number as usize) < self.entries.len());
        match (tag, number, body.as_chunks::<8>().0) {
            (INPUT, ..) => {
                self.by_checksum.insert(checksum(body), self.entries.len() as u32);
                self.entries.push(StoredInput { bytes: body.to_vec(), owned: 0, pending: true, failed: false });
            }
            (WINS, Some(number), _) => {
                let entry = &mut self.entries[number as usize];
                (entry.pending, entry.failed) = (false, false);
                words.for_each(|feature| self.give(feature, number));
            }
            (BUILD, _, &[library, source]) => {
                self.change_build(Stamp { library: u64::from_le_bytes(library), source: u64::from_le_bytes(source) })
            }
            (MOVED, _, &[library, ..]) => {
                let words: Vec<u32> = words.skip(1).collect();
                let Some((foremost, features)) =
                    words.split_first().and_then(|(n, rest)| rest.split_at_checked(*n as usize))
                else {
                    return;
                };
                self.forget_features(false);
                self.stamp.library = u64::from_le_bytes(library);
                self.foremost = foremost.to_vec();
                self.carried = features.iter().copied().filter(|&it| (it as usize) < self.owners.len()).collect();
            }
            (MEASURED, ..) => {
                self.carried.clear();
                self.entries.iter_mut().for_each(|entry| entry.pending = false);
            }
            (FAILED, Some(number), _) => {
                self.owners.iter_mut().filter(|owner| **owner == number + 1).for_each(|owner| *owner = 0);
                let entry = &mut self.entries[number as usize];
                (entry.owned, entry.pending, entry.failed) = (0, false, true);
            }
            _ => {}
        }
    }

    fn give(&mut self, feature: u32, number: u32) {
        let Some(owner) = self.owners.get_mut(feature as usize) else {
            // It is of an earlier and larger build, on which this input was in use all the same.
            return self.entries[number as usize].pending = true;
        };
        if let Some(previous) = std::mem::replace(owner, number + 1).checked_sub(1) {
            self.entries[previous as usize].owned -= 1;
        }
        self.entries[number as usize].owned += 1;
    }

    fn change_build(&mut self, stamp: Stamp) {
        if stamp == self.stamp {
            return;
        }
        let same_library = stamp.library == self.stamp.library;
        if same_library {
            self.carried.extend((0..).zip(&self.owners).filter(|(_, owner)| **owner != 0).map(|(feature, _)| feature));
        } else {
            self.carried.clear();
        }
        self.forget_features(!same_library);
        self.stamp = stamp;
    }

    /// Has the inputs in use run again, or `all` that were ever saved.
    fn forget_features(&mut self, all: bool) {
        for entry in &mut self.entries {
            entry.pending |= entry.owned > 0 || entry.failed || all;
            (entry.owned, entry.failed) = (0, false);
        }
        self.owners = vec![0; self.owners.len()];
    }
}

fn record(tag: u8, body: &[u8]) -> Vec<u8> {
    let payload = [&[tag], body].concat();
    [&(payload.len() as u32).to_le_bytes()[..], &(checksum(&payload) as u32).to_le_bytes(), &payload].concat()
}

fn split_record(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let (sum, rest) = rest.split_first_chunk::<4>()?;
    let (payload, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (tag, body) = payload.split_first()?;
    (checksum(payload) as u32 == u32::from_le_bytes(*sum)).then_some((*tag, body, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Stamp = Stamp { library: 1, source: 1 };

    /// Holds `long` for counter 1, and `s` for counters 0 and 2. `middle` has lost its feature to `s`.
    fn sample(path: &Path) -> Corpus {
        let mut corpus = Corpus::load(path, 4).unwrap();
        corpus.rebase(FIRST).unwrap();
        assert_eq!(corpus.offer(b"long input", &[0, 8]).unwrap(), Some((0, vec![0, 1])));
        assert_eq!(corpus.offer(b"middle", &[0]).unwrap(), Some((1, vec![])));
        assert_eq!(corpus.offer(b"s", &[0, 17]).unwrap(), Some((2, vec![2])));
        assert_eq!(corpus.offer(b"no better", &[0, 17, 9999]).unwrap(), None);
        corpus
    }

    fn minimized(corpus: &Corpus) -> Vec<String> {
        corpus.minimized().map(|input| String::from_utf8_lossy(input).into_owned()).collect()
    }

    #[test]
    fn each_feature_belongs_to_its_shortest_input() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for corpus in [sample(file.path()), Corpus::load(file.path(), 4).unwrap()] {
            assert_eq!(minimized(&corpus), ["long input", "s"]);
            assert_eq!((corpus.counters(), corpus.all().count()), (vec![0, 1, 2], 3));
        }
    }

    #[test]
    fn a_file_cut_anywhere_keeps_its_whole_records_and_takes_more() {
        let file = tempfile::NamedTempFile::new().unwrap();
        sample(file.path());
        let bytes = std::fs::read(file.path()).unwrap();
        let mut counts = Vec::new();
        for cut in 0..=bytes.len() {
            std::fs::write(file.path(), &bytes[..cut]).unwrap();
            let mut corpus = Corpus::load(file.path(), 4).unwrap();
            let before = corpus.all().count();
            corpus.offer(b"later", &[24]).unwrap();
            assert_eq!(Corpus::load(file.path(), 4).unwrap().all().nth(before), Some(&b"later"[..]));
            counts.push(before);
        }
        counts.dedup();
        assert_eq!(counts, [0, 1, 2, 3]);
    }

    #[test]
    fn a_new_driver_carries_its_coverage_until_it_is_measured() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut corpus = sample(file.path());
        corpus.rebase(Stamp { source: 2, ..FIRST }).unwrap();
        assert_eq!((corpus.counters(), corpus.is_measured()), (vec![0, 1, 2], false));
        corpus.offer(b"s", &[0]).unwrap();
        corpus.mark_measured().unwrap();
        assert_eq!((corpus.counters(), minimized(&corpus), corpus.all().count()), (vec![0], vec!["s".into()], 3));
    }

    #[test]
    fn a_new_library_voids_coverage_and_tries_every_input_again() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let corpus = sample(file.path()).view_as(Stamp { library: 2, ..FIRST });
        assert_eq!((corpus.counters(), minimized(&corpus).len()), (vec![], 3));
    }

    #[test]
    fn an_input_that_fails_gives_up_its_features_until_the_next_build() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut corpus = sample(file.path());
        corpus.mark_failed(b"s").unwrap();
        assert_eq!((corpus.counters(), minimized(&corpus)), (vec![1], vec!["long input".into()]));
        corpus.rebase(Stamp { source: 2, ..FIRST }).unwrap();
        assert_eq!(minimized(&corpus), ["long input", "s"]);
    }
}
