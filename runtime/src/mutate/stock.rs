//! What the mutator has seen that is worth using again: words, documents, and calls that worked.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::ArgForm;

use crate::compare::Excerpt;

const MAX_WORDS: usize = 1024;
const MAX_SWAPS: usize = 512;
const MAX_DOCUMENTS: usize = 512;
const MAX_STRINGS: usize = 256;
const EXAMPLES_PER_CALL: usize = 8;
const DOCUMENTS_PER_CALL: usize = 32;
/// Longer documents and calls are not kept.
const MAX_KEPT_LEN: usize = 16 << 10;

pub struct Ingredients {
    /// Sorted.
    tokens: Vec<Vec<u8>>,
    /// Values that a failure is known to need.
    pub favoured: Vec<Vec<u8>>,
    /// Values that the library compared part of an input with.
    words: Vec<Excerpt>,
    /// One bit for each hash of a word, so that none is added twice.
    known_words: Vec<u64>,
    /// Bytes that were seen in a comparison, and those that were wanted.
    swaps: Vec<(Excerpt, Excerpt)>,
    documents: Vec<Vec<u8>>,
    /// By shape: documents that a call was given as its own argument. Calls that parse different formats mix badly.
    own_documents: Vec<Vec<Vec<u8>>>,
    /// Bytes that are not documents.
    strings: Vec<Vec<u8>>,
    /// By shape: encoded calls that succeeded.
    examples: Vec<Vec<Vec<u8>>>,
}

impl Ingredients {
    pub fn new(mut tokens: Vec<Vec<u8>>, catalog: &Catalog) -> Self {
        tokens.retain(|token| !token.is_empty());
        tokens.sort_unstable();
        Self {
            tokens,
            favoured: Vec::new(),
            words: Vec::with_capacity(MAX_WORDS),
            known_words: vec![0; 1024],
            swaps: Vec::with_capacity(MAX_SWAPS),
            documents: Vec::new(),
            own_documents: vec![Vec::new(); catalog.calls().len()],
            strings: Vec::new(),
            examples: vec![Vec::new(); catalog.calls().len()],
        }
    }

    /// A token of the dictionary or a compared value.
    pub fn word(&self, random: &mut Random) -> Option<&[u8]> {
        if !self.favoured.is_empty() && random.one_in(4) {
            random.pick(&self.favoured).map(Vec::as_slice)
        } else if !self.words.is_empty() && (self.tokens.is_empty() || random.one_in(2)) {
            random.pick(&self.words).map(|word| &**word)
        } else {
            random.pick(&self.tokens).map(Vec::as_slice)
        }
    }

    pub fn tokens_starting_with(&self, prefix: &[u8]) -> &[Vec<u8>] {
        let rest = &self.tokens[self.tokens.partition_point(|token| token.iter().lt(prefix))..];
        &rest[..rest.partition_point(|token| token.iter().take(prefix.len()).eq(prefix))]
    }

    pub fn swap(&self, random: &mut Random) -> Option<(&[u8], &[u8])> {
        random.pick(&self.swaps).map(|(seen, wanted)| (&**seen, &**wanted))
    }

    pub fn bytes(&self, document: bool, random: &mut Random) -> Option<&[u8]> {
        random.pick(if document { &self.documents } else { &self.strings }).map(Vec::as_slice)
    }

    pub fn own_document(&self, shape: usize, random: &mut Random) -> Option<&[u8]> {
        random.pick(&self.own_documents[shape]).map(Vec::as_slice)
    }

    pub fn example(&self, shape: usize, random: &mut Random) -> Option<&[u8]> {
        random.pick(&self.examples[shape]).map(Vec::as_slice)
    }

    pub fn keep_word(&mut self, word: Excerpt, random: &mut Random) {
        let bit = hash(&word) as usize % (self.known_words.len() * 64);
        if !word.is_empty() && self.known_words[bit / 64] & 1 << (bit % 64) == 0 {
            self.known_words[bit / 64] |= 1 << (bit % 64);
            *slot(&mut self.words, MAX_WORDS, random, || word) = word;
        }
    }

    pub fn keep_swap(&mut self, seen: Excerpt, wanted: Excerpt, random: &mut Random) {
        *slot(&mut self.swaps, MAX_SWAPS, random, || (seen, wanted)) = (seen, wanted);
    }

    /// Keeps the bytes of a new corpus entry, and those of its calls that `succeeded`.
    pub fn keep_parts(
        &mut self,
        catalog: &Catalog,
        draft: &Draft,
        succeeded: impl Fn(usize) -> bool,
        random: &mut Random,
    ) {
        keep(&mut self.documents, MAX_DOCUMENTS, draft.get(Field::Document), random);
        for (step, shape) in draft.steps.iter().map(|step| step.shape).enumerate() {
            let mut len = 0;
            for arg in &catalog.call(shape).args {
                let bytes = draft.get(Field::Arg { step, key: arg.key });
                len += bytes.map_or(0, <[u8]>::len);
                match arg.form {
                    ArgForm::Bytes { document: true, .. } => {
                        keep(&mut self.documents, MAX_DOCUMENTS, bytes, random);
                        keep(&mut self.own_documents[shape], DOCUMENTS_PER_CALL, bytes, random);
                    }
                    ArgForm::Bytes { .. } => keep(&mut self.strings, MAX_STRINGS, bytes, random),
                    _ => {}
                }
            }
            if succeeded(shape) && (1..=MAX_KEPT_LEN).contains(&len) {
                let example = slot(&mut self.examples[shape], EXAMPLES_PER_CALL, random, Vec::new);
                example.clear();
                draft.encode_step(catalog, step, example);
            }
        }
    }
}

fn keep(pool: &mut Vec<Vec<u8>>, capacity: usize, bytes: Option<&[u8]>, random: &mut Random) {
    let Some(bytes) = bytes.filter(|bytes| (1..=MAX_KEPT_LEN).contains(&bytes.len())) else { return };
    if !pool.iter().any(|kept| kept.iter().len() == bytes.len() && kept.iter().eq(bytes)) {
        bytes.clone_into(slot(pool, capacity, random, Vec::new));
    }
}

/// A new place in a pool, or a random one if it is full.
fn slot<'a, T>(pool: &'a mut Vec<T>, capacity: usize, random: &mut Random, new: impl FnOnce() -> T) -> &'a mut T {
    let at = if pool.len() < capacity { pool.len() } else { random.below(capacity) };
    if at == pool.len() {
        pool.push(new());
    }
    &mut pool[at]
}

pub fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(1, |hash, &byte| mix(hash, byte.into()))
}

pub fn mix(hash: u64, value: u64) -> u64 {
    let product = u128::from(hash ^ 0xa076_1d64_78bd_642f) * u128::from(value ^ 0xe703_7ed1_a0b4_28db);
    (product >> 64) as u64 ^ product as u64
}
