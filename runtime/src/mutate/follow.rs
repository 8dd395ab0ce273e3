//! The work that each new corpus entry gets once, and the repair of checksums.
//!
//! - **Replacement.** The entry runs once more with its comparisons traced, and then once for each edit that suggests.
//! - **Prefixes.** An over-read at the end of a document needs a document that ends at just that point, so each prefix
//!   that was not tried before is run.
//! - **Repair.** Once a replacement has got past a comparison that looks like a checksum, later mutants are traced for
//!   that comparison alone. One that fails it runs again with the checksum put right.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::random::Random;

use super::replace::{Edit, Replacer, byte_fields};
use super::stock::{Stock, mix};
use crate::compare::{Log, Scope};

/// How many entries may wait for each kind of work. A new one then takes the place of a random one.
const MAX_WAITING: usize = 2048;
const MAX_PREFIXES: usize = 32;
const PREFIX_BITS: usize = 1 << 22;
/// How many checksums of one mutant are put right, one run each.
const MAX_REPAIRS: u32 = 6;
/// With no entry waiting, a parent is traced one time in this many, for the edits that were passed over at first.
const RETRACE: usize = 16;
/// Tracing for checksums thins out, down to one input in this many, while it finds none to repair.
const MAX_REPAIR_GAP: usize = 64;

/// What the input that is about to run is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Purpose {
    #[default]
    Mutant,
    Trace,
    /// A replacement at a site that may be a checksum's.
    Checksum(usize),
    Prefix,
}

pub struct FollowUps {
    random: Random,
    draft: Draft,
    scratch: Vec<u8>,
    purpose: Purpose,
    tracing: Option<Scope>,

    untraced: Vec<Vec<u8>>,
    traced: Vec<u8>,
    replacer: Replacer,

    uncut: Vec<Vec<u8>>,
    cutting: Vec<u8>,
    cuts: Vec<(Field, usize)>,
    /// One bit for each hash of a prefix.
    tried_prefixes: Vec<u64>,

    checksum_sites: Vec<usize>,
    /// The last input that was traced for checksums.
    checked: Vec<u8>,
    pending_repair: Option<Edit>,
    repairs: u32,
    /// How many traces in a row found no checksum to repair.
    idle_checks: usize,
}

impl FollowUps {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        Self {
            replacer: Replacer::new(random.word()),
            random,
            draft: Draft::default(),
            scratch: Vec::new(),
            purpose: Purpose::Mutant,
            tracing: None,
            untraced: Vec::new(),
            traced: Vec::new(),
            uncut: Vec::new(),
            cutting: Vec::new(),
            cuts: Vec::new(),
            tried_prefixes: vec![0; PREFIX_BITS / 64],
            checksum_sites: Vec::new(),
            checked: Vec::new(),
            pending_repair: None,
            repairs: 0,
            idle_checks: 0,
        }
    }

    pub fn found(&mut self, input: &[u8]) {
        if let Purpose::Checksum(site) = self.purpose
            && !self.checksum_sites.contains(&site)
        {
            self.checksum_sites.push(site);
        }
        enqueue(&mut self.untraced, input, &mut self.random);
        if self.purpose != Purpose::Prefix {
            enqueue(&mut self.uncut, input, &mut self.random);
        }
    }

    /// Starts on the next input, and makes it if the last one has a checksum to put right.
    pub fn repair(&mut self, catalog: &Catalog, out: &mut Vec<u8>) -> bool {
        self.purpose = Purpose::Mutant;
        let Some(edit) = self.pending_repair.take() else {
            self.repairs = 0;
            return false;
        };
        self.repairs += 1;
        self.draft.load(catalog, &self.checked);
        edit.apply(&mut self.draft, &mut self.scratch, &mut self.random);
        self.draft.encode(catalog, out);
        true
    }

    pub fn next_replacement(&mut self, catalog: &Catalog, parent: &[u8], out: &mut Vec<u8>) -> bool {
        if let Some(edit) = self.replacer.edits.pop() {
            self.draft.load(catalog, &self.traced);
            edit.apply(&mut self.draft, &mut self.scratch, &mut self.random);
            self.draft.encode(catalog, out);
            self.purpose = edit.checksum.map_or(Purpose::Mutant, Purpose::Checksum);
            return true;
        }
        match dequeue(&mut self.untraced, &mut self.random) {
            Some(input) => input.clone_into(out),
            None if self.random.one_in(RETRACE) => parent.clone_into(out),
            None => return false,
        }
        self.purpose = Purpose::Trace;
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
        self.purpose = Purpose::Prefix;
        true
    }

    /// Decides whether to trace the finished input.
    pub fn about_to_run(&mut self, input: &[u8]) {
        self.tracing = if self.purpose == Purpose::Trace {
            input.clone_into(&mut self.traced);
            Some(Scope::All)
        } else if self.checks_next() {
            input.clone_into(&mut self.checked);
            Some(Scope::Checksums)
        } else {
            None
        };
    }

    pub fn tracing(&self) -> Option<Scope> {
        self.tracing
    }

    pub fn compared(&mut self, catalog: &Catalog, log: &Log, stock: &mut Stock) {
        match self.tracing.take() {
            Some(Scope::All) => {
                self.draft.load(catalog, &self.traced);
                self.replacer.plan(catalog, &self.draft, log, stock);
            }
            Some(Scope::Checksums) => {
                let failed = log
                    .numbers()
                    .iter()
                    .filter(|numbers| numbers.could_be_checksum() && self.checksum_sites.contains(&numbers.site));
                if failed.clone().next().is_some() {
                    self.draft.load(catalog, &self.checked);
                    self.pending_repair = self.replacer.repair(catalog, &self.draft, failed);
                }
                self.idle_checks = if self.pending_repair.is_some() { 0 } else { self.idle_checks + 1 };
            }
            None => {}
        }
    }

    fn checks_next(&mut self) -> bool {
        match self.repairs {
            _ if self.checksum_sites.is_empty() || self.purpose == Purpose::Prefix => false,
            0 => self.random.one_in((1 + self.idle_checks / 32).min(MAX_REPAIR_GAP)),
            repairs => repairs < MAX_REPAIRS,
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
