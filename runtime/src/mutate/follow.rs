//! The work that each new corpus entry gets once.
//!
//! - **Replacement.** The entry runs once more with its comparisons traced, and then once for each edit that suggests.
//!   Edits that found something are then tried together: where a header's fields are all checked before any is acted
//!   on, getting a second one right shows nothing new.
//! - **Prefixes.** An over-read at the end of a document needs a document that ends at just that point, so each prefix
//!   that was not tried before is run.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::random::Random;

use super::checksum::Checksums;
use super::replace::{Edit, Replacer, byte_fields};
use super::stock::{Ingredients, mix};
use crate::compare::{Log, Scope};

/// How many entries may wait for each kind of work. A new one then takes the place of a random one.
const MAX_WAITING: usize = 2048;
const MAX_PREFIXES: usize = 32;
const PREFIX_BITS: usize = 1 << 22;
/// With no entry waiting, a parent is traced one time in this many, for the edits that were passed over at first.
const RETRACE: usize = 16;
/// A shorter run of one byte may well be a small number in a wide field.
const LONG_RUN: usize = 8;
/// How many mixtures of an input's successful edits are tried.
const MIXTURES: usize = 6;

/// What the input that is about to run is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum FollowUp {
    #[default]
    Mutant,
    Trace,
    Replacement,
    Prefix,
}

pub struct FollowUps {
    random: Random,
    draft: Draft,
    scratch: Vec<u8>,
    purpose: FollowUp,
    tracing: Option<Scope>,

    untraced: Vec<Vec<u8>>,
    traced: Vec<u8>,
    replacer: Replacer,
    /// The edit of the traced input that is being tried, and those that found something.
    edit: Option<Edit>,
    successes: Vec<Edit>,
    mixtures_left: usize,

    uncut: Vec<Vec<u8>>,
    cutting: Vec<u8>,
    cuts: Vec<(Field, usize)>,
    /// One bit for each hash of a prefix.
    tried_prefixes: Vec<u64>,

    checksums: Checksums,
}

impl FollowUps {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        Self {
            replacer: Replacer::new(random.word()),
            checksums: Checksums::new(random.word()),
            random,
            draft: Draft::default(),
            scratch: Vec::new(),
            purpose: FollowUp::Mutant,
            tracing: None,
            untraced: Vec::new(),
            traced: Vec::new(),
            edit: None,
            successes: Vec::new(),
            mixtures_left: 0,
            uncut: Vec::new(),
            cutting: Vec::new(),
            cuts: Vec::new(),
            tried_prefixes: vec![0; PREFIX_BITS / 64],
        }
    }

    pub fn found(&mut self, input: &[u8]) {
        self.checksums.found();
        self.successes.extend(self.edit.take().filter(Edit::moves_nothing));
        enqueue(&mut self.untraced, input, &mut self.random);
        if self.purpose != FollowUp::Prefix {
            enqueue(&mut self.uncut, input, &mut self.random);
        }
    }

    /// Starts on the next input, and makes it if the last one has a checksum to put right.
    pub fn repair(&mut self, catalog: &Catalog, out: &mut Vec<u8>) -> bool {
        let repaired = self.checksums.repair(catalog, out);
        if !repaired {
            (self.purpose, self.edit) = (FollowUp::Mutant, None);
        }
        repaired
    }

    pub fn next_replacement(&mut self, catalog: &Catalog, parent: &[u8], out: &mut Vec<u8>) -> bool {
        self.edit = self.replacer.edits.pop();
        if self.edit.is_some() || (self.successes.len() > 1 && self.mixtures_left > 0) {
            self.draft.load(catalog, &self.traced);
            match self.edit {
                Some(edit) => edit.apply(&mut self.draft, &mut self.scratch, &mut self.random),
                None => self.apply_mixture(),
            }
            self.draft.encode(catalog, out);
            self.purpose = FollowUp::Replacement;
            return true;
        }
        match dequeue(&mut self.untraced, &mut self.random) {
            Some(input) => input.clone_into(out),
            None if !self.random.one_in(RETRACE) => return false,
            None if self.random.one_in(2) => self.without_runs(catalog, parent, out),
            None => parent.clone_into(out),
        }
        self.purpose = FollowUp::Trace;
        true
    }

    pub fn next_prefix(&mut self, catalog: &Catalog, out: &mut Vec<u8>) -> bool {
        if self.cuts.is_empty() {
            let Some(input) = dequeue(&mut self.uncut, &mut self.random) else { return false };
            self.cutting = input;
            self.plan_cuts(catalog);
        }
        let Some((field, len)) = self.cuts.pop() else { return false };
        self.draft.load(catalog, &self.cutting);
        self.draft.get(field).unwrap_or_default()[..len].clone_into(&mut self.scratch);
        self.draft.set(field, &self.scratch);
        self.draft.encode(catalog, out);
        self.purpose = FollowUp::Prefix;
        true
    }

    /// Decides whether to trace the finished input.
    pub fn about_to_run(&mut self, input: &[u8], parent: &[u8]) {
        self.tracing = match self.purpose {
            FollowUp::Trace => {
                input.clone_into(&mut self.traced);
                self.successes.clear();
                Some(Scope::All)
            }
            FollowUp::Mutant => self.checksums.wants_trace(input, Some(parent)).then_some(Scope::Checksums),
            FollowUp::Replacement => self.checksums.wants_trace(input, None).then_some(Scope::Checksums),
            FollowUp::Prefix => None,
        };
    }

    pub fn tracing(&self) -> Option<Scope> {
        self.tracing
    }

    pub fn compared(&mut self, catalog: &Catalog, log: &Log, stock: &mut Ingredients) {
        match self.tracing.take() {
            Some(Scope::All) => {
                self.draft.load(catalog, &self.traced);
                self.replacer.plan(catalog, &self.draft, log, stock);
                self.mixtures_left = MIXTURES;
                self.checksums.discover(catalog, &self.draft, log);
            }
            Some(Scope::Checksums) => self.checksums.compared(catalog, log),
            None => {}
        }
    }

    /// Writes noise over the long runs of one byte in some field. A value that is read from such a run could have come
    /// from anywhere in it.
    fn without_runs(&mut self, catalog: &Catalog, parent: &[u8], out: &mut Vec<u8>) {
        self.draft.load(catalog, parent);
        let chosen = self.random.below(byte_fields(catalog, &self.draft).count());
        let field = byte_fields(catalog, &self.draft).nth(chosen).map(|(field, ..)| field);
        if let Some(field) = field {
            self.draft.get(field).unwrap_or_default().clone_into(&mut self.scratch);
            for run in self.scratch.chunk_by_mut(|a, b| a == b).filter(|run| run.len() >= LONG_RUN) {
                run.fill_with(|| self.random.word() as u8);
            }
            self.draft.set(field, &self.scratch);
        }
        self.draft.encode(catalog, out);
    }

    /// Applies the successful edits in a random order, since they may overlap: at first all, and later most.
    fn apply_mixture(&mut self) {
        let all = self.mixtures_left + 2 > MIXTURES;
        self.mixtures_left -= 1;
        for left in (1..=self.successes.len()).rev() {
            self.successes.swap(self.random.below(left), left - 1);
            if all || !self.random.one_in(3) {
                self.successes[left - 1].apply(&mut self.draft, &mut self.scratch, &mut self.random);
            }
        }
    }

    /// Chooses a fair sample of the prefixes that have not been tried.
    fn plan_cuts(&mut self, catalog: &Catalog) {
        self.draft.load(catalog, &self.cutting);
        let mut count = 0;
        for (field, bytes, _) in byte_fields(catalog, &self.draft) {
            // The same prefix is new again when it goes to another call.
            let mut hash = match field {
                Field::Document => 0,
                Field::Arg { step, key } => mix(self.draft.steps[step].shape as u64, key.into()),
            };
            for (len, &byte) in (1..bytes.len()).zip(bytes) {
                hash = mix(hash, byte.into());
                let (word, bit) = (&mut self.tried_prefixes[hash as usize % PREFIX_BITS / 64], 1 << (hash % 64));
                // Once the table is full of chance hits, it lets a few through all the same.
                if *word & bit != 0 && (*word != u64::MAX || !self.random.one_in(16)) {
                    continue;
                }
                *word |= bit;
                count += 1;
                if count <= MAX_PREFIXES {
                    self.cuts.push((field, len));
                } else if let Some(cut) = self.cuts.get_mut(self.random.below(count)) {
                    *cut = (field, len);
                }
            }
        }
    }
}

fn enqueue(queue: &mut Vec<Vec<u8>>, input: &[u8], random: &mut Random) {
    if queue.len() == MAX_WAITING {
        queue.swap_remove(random.below(MAX_WAITING));
    }
    queue.push(input.to_vec());
}

/// Mostly one of the newest, which stand at the frontier.
fn dequeue(queue: &mut Vec<Vec<u8>>, random: &mut Random) -> Option<Vec<u8>> {
    let newest = queue.len().checked_sub(1)?;
    Some(queue.swap_remove(newest - random.small(queue.len())))
}
