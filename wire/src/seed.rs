//! Inputs to start from, and documents carried from one driver to another.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::builder::{CallBuilder, Style};
use crate::catalog::Catalog;
use crate::draft::{Draft, Field};
use crate::input::{Input, Layout};
use crate::random::Random;
use crate::schema::{ArgForm, Schema};

/// The first contents of text and bytes. No four bytes in a row repeat, so a compared value shows where it came from.
const SHORT: &[u8] = b"1";
const LONG: &[u8] = b"abcdefghijklmnopqrstuvwxyz012345";
/// How many calls follow the one that takes a document.
const CONSUMERS: usize = 3;

/// A corpus that reaches each call, after the calls that it needs. Equal schemas give equal inputs.
pub fn starting_inputs(schema: &Schema) -> Vec<Vec<u8>> {
    if schema.is_scripted() {
        return Vec::new();
    }
    let mut seeder = Seeder::new(schema);
    let mut inputs = Vec::new();
    if schema.layout != Layout::Sequence {
        inputs.extend([b"", SHORT, LONG].map(<[u8]>::to_vec));
    }
    for (shape, call) in schema.calls.iter().enumerate() {
        match schema.layout {
            Layout::Entry if call.optional => inputs.push(seeder.entry(LONG, [shape])),
            Layout::Sequence if seeder.catalog.is_reachable(shape) => {
                for (style, bytes) in [(Style::Plain, &b""[..]), (Style::Plain, SHORT), (Style::Varied, LONG)] {
                    seeder.start_sequence(shape, style);
                    seeder.fill(bytes);
                    inputs.push(seeder.finish());
                }
            }
            Layout::Entry | Layout::Sequence | Layout::Raw => {}
        }
    }
    distinct(inputs)
}

/// [`Seeder::with_document`], for a single document.
pub fn with_document(schema: &Schema, document: &[u8], variant: u64) -> Vec<u8> {
    Seeder::new(schema).with_document(document, variant)
}

/// The distinct documents in an input, without empty ones.
pub fn documents(schema: &Schema, input: &[u8]) -> Vec<Vec<u8>> {
    let Input { document, calls } = Input::decode(schema.layout, input);
    let mut found = vec![document];
    for call in &calls {
        let keys = schema.calls.iter().filter(|shape| shape.key == call.key).flat_map(|shape| shape.documents());
        found.extend(keys.filter_map(|key| call.arg(key)).map(<[u8]>::to_vec));
    }
    found.retain(|document| !document.is_empty());
    distinct(found)
}

fn distinct(mut items: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

/// Makes inputs for one driver. Indexing a large schema costs far more than making an input.
pub struct Seeder {
    catalog: Catalog,
    /// The calls that take a document, each with that argument's key, and those that reach the most code first.
    takers: Vec<(usize, u16)>,
    builder: CallBuilder,
    draft: Draft,
}

impl Seeder {
    pub fn new(schema: &Schema) -> Self {
        let catalog = Catalog::new(schema.clone());
        let mut takers: Vec<_> = (0..schema.calls.len())
            .filter(|&shape| catalog.is_reachable(shape))
            .flat_map(|shape| schema.calls[shape].documents().map(move |key| (shape, key)))
            .collect();
        takers.sort_by_key(|&(shape, _)| (Reverse(schema.calls[shape].reach), catalog.cost(shape)));
        Self { builder: CallBuilder::new(&catalog, 0), catalog, takers, draft: Draft::default() }
    }

    /// An input that hands `document` to a call that takes one, and goes on to use the result.
    ///
    /// Variant 0 is the plainest: the document alone for an entry driver, and for a sequence driver the call that
    /// reaches the most code. Other variants try other calls. The input is empty if a sequence driver takes no document.
    pub fn with_document(&mut self, document: &[u8], variant: u64) -> Vec<u8> {
        let (layout, mut random) = (self.catalog.layout(), Random::new(variant));
        if layout == Layout::Raw || (layout == Layout::Entry && variant == 0) {
            return Input { document: document.to_vec(), calls: Vec::new() }.encode(layout);
        }
        self.builder = CallBuilder::new(&self.catalog, variant);
        if layout == Layout::Entry {
            return self.entry(document, (0..self.catalog.calls().len()).filter(|_| random.one_in(3)));
        }
        if self.takers.is_empty() || self.catalog.is_scripted() {
            return Vec::new();
        }
        let (shape, key) = self.takers[(variant % self.takers.len() as u64) as usize];
        let step = self.start_sequence(shape, Style::Plain);
        self.draft.set(Field::Arg { step, key }, document);
        self.add_consumers(shape, (variant != 0).then_some(&mut random));
        self.fill(SHORT);
        self.finish()
    }

    /// For an entry driver: `document` with one optional call each time, such as another producer or a consumer. Documents
    /// can share the calls out, each taking every `parts`th from its own `part`.
    pub fn with_each_option(&mut self, document: &[u8], part: usize, parts: usize) -> Vec<Vec<u8>> {
        if self.catalog.layout() != Layout::Entry {
            return Vec::new();
        }
        let optional = (0..self.catalog.calls().len()).filter(|&shape| self.catalog.call(shape).optional);
        let shapes: Vec<_> = optional.skip(part % parts.max(1)).step_by(parts.max(1)).collect();
        shapes.into_iter().map(|shape| self.entry(document, [shape])).collect()
    }

    fn entry(&mut self, document: &[u8], shapes: impl IntoIterator<Item = usize>) -> Vec<u8> {
        self.draft.load(&self.catalog, &[]);
        self.draft.set(Field::Document, document);
        for shape in shapes {
            self.builder.enable(&self.catalog, &mut self.draft, shape);
        }
        self.finish()
    }

    fn start_sequence(&mut self, shape: usize, style: Style) -> usize {
        self.draft.load(&self.catalog, &[]);
        self.builder.seek(&self.catalog, &self.draft, 0);
        self.builder.insert(&self.catalog, &mut self.draft, shape, style)
    }

    /// Adds calls on what `shape` makes, or else on its first object: those that reach the most code, or any.
    fn add_consumers(&mut self, shape: usize, mut random: Option<&mut Random>) {
        let (catalog, call) = (&self.catalog, self.catalog.call(shape));
        let subject = call.objects().take(usize::from(call.makes.is_empty())).map(|arg| arg.kind);
        let kinds = call.makes.iter().copied().chain(subject);
        let mut users: Vec<usize> = kinds.flat_map(|kind| catalog.users(kind)).copied().collect();
        users.retain(|&user| user != shape && catalog.is_reachable(user));
        users.retain(|&user| catalog.call(user).objects().all(|arg| !arg.consumed));
        users.sort_by_key(|&user| (Reverse(catalog.call(user).reach), user));
        users.dedup();
        for _ in 0..CONSUMERS.min(users.len()) {
            let user = users.remove(random.as_mut().map_or(0, |random| random.small(users.len())));
            self.builder.insert(catalog, &mut self.draft, user, Style::Plain);
        }
    }

    /// Gives these bytes to every argument that takes bytes and has none.
    fn fill(&mut self, bytes: &[u8]) {
        for step in 0..self.draft.steps.len() {
            for arg in &self.catalog.call(self.draft.steps[step].shape).args {
                let field = Field::Arg { step, key: arg.key };
                if matches!(arg.form, ArgForm::Bytes { .. }) && !bytes.is_empty() && self.draft.get(field).is_none() {
                    self.draft.set(field, bytes);
                }
            }
        }
    }

    fn finish(&self) -> Vec<u8> {
        let mut input = Vec::new();
        self.draft.encode(&self.catalog, &mut input);
        input
    }
}
