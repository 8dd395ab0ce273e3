//! Makes the next input from a parent.
//!
//! There are two sources of inputs. Random [`Move`]s change a parent's bytes, arguments or calls. Follow-ups work
//! through each new corpus entry once: they trace its comparisons and write the wanted values into it, and they try its
//! prefixes. [`Balance`] shares the executions among all these by what each has found lately.
//!
//! Making an input allocates nothing once the buffers are warm. Only [`Mutator::found`] keeps new data.

mod args;
mod balance;
mod calls;
mod checksum;
mod follow;
mod havoc;
mod replace;
mod stock;
#[cfg(test)]
mod tests;

use fuzzwright_wire::builder::CallBuilder;
use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field, close_trailer};
use fuzzwright_wire::input::{self, Layout};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::restriction::Restrictions;
use fuzzwright_wire::schema::Schema;

use crate::compare::{Log, Scope};
use balance::{Balance, LengthLimit, Move};
use calls::CallRecords;
use follow::FollowUps;
use stock::Ingredients;

/// `LLVMFuzzerMutate`: changes the bytes, and keeps them within a length, which is never 0 nor less than theirs.
pub type EngineMutation<'a> = &'a mut dyn FnMut(&mut Vec<u8>, usize);

pub struct Mutator {
    catalog: Catalog,
    builder: CallBuilder,
    random: Random,
    draft: Draft,
    /// A second input, to take calls and bytes from.
    donor: Draft,
    scratch: Vec<u8>,
    /// Other bytes that the call being changed has had, to take pieces from.
    kindred: Vec<u8>,
    stock: Ingredients,
    records: CallRecords,
    restrictions: Restrictions,
    follow_ups: FollowUps,
    balance: Balance,
    limit: LengthLimit,
    /// How many of the changes to bytes go to the input's own document, and not to an argument.
    document_share: f32,
    /// The most bytes that the input being made may have.
    max_len: usize,
}

impl Mutator {
    /// `tokens` are the dictionary: strings and constants that the library looks for.
    pub fn new(schema: Schema, tokens: Vec<Vec<u8>>, seed: u64) -> Self {
        let catalog = Catalog::new(schema);
        let mut random = Random::new(seed);
        Self {
            builder: CallBuilder::new(&catalog, random.word()),
            draft: Draft::default(),
            donor: Draft::default(),
            scratch: Vec::new(),
            kindred: Vec::new(),
            stock: Ingredients::new(tokens, &catalog),
            records: CallRecords::new(&catalog),
            restrictions: Restrictions::default(),
            follow_ups: FollowUps::new(random.word()),
            balance: Balance::new(&catalog),
            limit: LengthLimit::default(),
            document_share: balance::document_share(&catalog),
            max_len: 0,
            catalog,
            random,
        }
    }

    /// Replaces the contents of `out` with the next input, of at most `max_len` bytes. `other` is a second corpus
    /// input. The result is a child of `parent` unless [`Self::followed_up`] says otherwise.
    pub fn mutate(&mut self, parent: &[u8], other: &[u8], max_len: usize, bytes: EngineMutation, out: &mut Vec<u8>) {
        self.max_len = max_len;
        self.limit.tried();
        self.records.next_run(&self.catalog, &mut self.builder.appeal);
        if self.follow_ups.repair(&self.catalog, out) {
            self.balance.continued();
        } else {
            while !self.make(parent, other, bytes, out) {}
        }
        self.restrictions.apply(&self.catalog, &mut self.draft, out);
        if out.len() > max_len {
            self.shrink(out);
        }
        self.follow_ups.about_to_run(out, parent);
    }

    /// Every input that is made from now on obeys these.
    pub fn restrict(&mut self, restrictions: Restrictions) {
        self.records.forbid(self.catalog.calls().iter().map(|call| restrictions.forbids(call.key)));
        self.restrictions = restrictions;
    }

    /// Has these words used more often than any others, in place of earlier ones.
    pub(crate) fn favour(&mut self, words: Vec<Vec<u8>>) {
        self.stock.favoured = words;
    }

    /// Whether the last input came from an earlier find, and not from the parent that was offered.
    pub fn followed_up(&self) -> bool {
        matches!(self.balance.last(), Some(Move::Replace | Move::Prefix))
    }

    /// Which comparisons to log while the last input runs. Hand the log to [`Self::compared`] afterwards.
    pub fn wants_trace(&self) -> Option<Scope> {
        self.follow_ups.tracing()
    }

    pub fn compared(&mut self, log: &Log) {
        self.follow_ups.compared(&self.catalog, log, &mut self.stock);
    }

    /// The call failed, at the cost of that many plain crashes. Allocates nothing.
    pub fn crashed(&mut self, call_key: u32, crashes: u32) {
        if let Some(shape) = self.catalog.shape_of(call_key) {
            self.records.crashed(shape, crashes);
        }
    }

    /// The call returned with success. Allocates nothing.
    pub fn succeeded(&mut self, call_key: u32) {
        if let Some(shape) = self.catalog.shape_of(call_key) {
            self.records.succeeded(shape);
        }
    }

    /// The input that ran last joined the corpus, be it a seed or a mutant.
    pub fn found(&mut self, input: &[u8]) {
        self.balance.reward();
        self.limit.found();
        self.follow_ups.found(input);
        self.donor.load(&self.catalog, input);
        let records = &self.records;
        self.stock.keep_parts(&self.catalog, &self.donor, |shape| records.just_succeeded(shape), &mut self.random);
    }

    /// Chooses a move and makes it. `false` if the move had nothing to offer.
    fn make(&mut self, parent: &[u8], other: &[u8], engine: EngineMutation, out: &mut Vec<u8>) -> bool {
        let choice = self.balance.choose(&mut self.random);
        let made = match choice {
            Move::Replace => self.follow_ups.next_replacement(&self.catalog, parent, out),
            Move::Prefix => self.follow_ups.next_prefix(&self.catalog, out),
            Move::Havoc | Move::Token | Move::Engine if self.random.fraction() < self.document_share => {
                self.change_document(choice, parent, other, engine, out);
                true
            }
            _ => self.change_draft(choice, parent, other, engine, out),
        };
        if made {
            self.balance.made(choice);
        }
        made
    }

    /// The commonest case, which needs no decoding: a new document in front of the same trailer.
    fn change_document(
        &mut self,
        choice: Move,
        parent: &[u8],
        other: &[u8],
        engine: EngineMutation,
        out: &mut Vec<u8>,
    ) {
        let layout = self.catalog.layout();
        let (document, calls) = input::split(layout, parent);
        out.clear();
        out.extend_from_slice(document);
        let room = self.max_len.saturating_sub(parent.len() - document.len());
        let limit = self.limit.for_document(document.len()).min(room);
        self.change_bytes(choice, out, limit, false, input::split(layout, other).0, engine);
        if layout == Layout::Entry {
            let start = out.len();
            out.extend_from_slice(calls);
            close_trailer(out, start);
        }
    }

    fn change_draft(
        &mut self,
        choice: Move,
        parent: &[u8],
        other: &[u8],
        engine: EngineMutation,
        out: &mut Vec<u8>,
    ) -> bool {
        self.draft.load(&self.catalog, parent);
        let before = self.draft.steps.len();
        if !self.edit(choice, other, engine) {
            return false;
        }
        while self.random.one_in(3) {
            let next = self.balance.choose(&mut self.random);
            self.edit(next, other, engine);
        }
        self.drop_excess_calls(before);
        self.draft.encode(&self.catalog, out);
        true
    }

    fn edit(&mut self, choice: Move, other: &[u8], engine: EngineMutation) -> bool {
        match choice {
            Move::Havoc | Move::Token | Move::Engine => self.change_some_bytes(choice, engine),
            Move::Argument => self.change_argument(engine),
            Move::Insert => self.insert_call(engine),
            Move::Delete => self.delete_calls(),
            Move::Reorder => self.reorder_calls(),
            Move::Splice => self.splice_calls(other),
            Move::Replace | Move::Prefix => false,
        }
    }

    /// Cuts an input to `max_len` without breaking its structure: first the document, then the last calls.
    fn shrink(&mut self, out: &mut Vec<u8>) {
        self.draft.load(&self.catalog, out);
        self.draft.encode(&self.catalog, out);
        while out.len() > self.max_len {
            let document = self.draft.get(Field::Document).unwrap_or_default();
            if document.is_empty() {
                self.draft.steps.pop();
            } else {
                self.scratch.clear();
                self.scratch.extend_from_slice(&document[..document.len().saturating_sub(out.len() - self.max_len)]);
                self.draft.set(Field::Document, &self.scratch);
            }
            self.draft.encode(&self.catalog, out);
        }
    }
}
