//! Changes one argument, in a way that suits its form.

use std::mem::{discriminant, take};

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::{ArgForm, ArgShape, NO_OBJECT};

use super::balance::Move;
use super::havoc::EDGES;
use super::{EngineMutation, Mutator};

const FLOATS: [f64; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.2,
    1e-5,
    100.0,
    65536.0,
    3e9,
    -3e9,
    1e19,
    1e300,
    f64::MIN_POSITIVE,
    f64::INFINITY,
    f64::NAN,
];

/// Every argument of a draft, with the step that it belongs to.
pub fn arguments<'a>(catalog: &'a Catalog, draft: &'a Draft) -> impl Iterator<Item = (usize, &'a ArgShape)> + Clone {
    let steps = draft.steps.iter().enumerate();
    steps.flat_map(|(at, step)| catalog.call(step.shape).args.iter().map(move |arg| (at, arg)))
}

/// The number that the driver reads when the input gives none.
pub fn default_number(form: &ArgForm) -> i64 {
    match form {
        ArgForm::Number { default, .. } => *default,
        ArgForm::Choice(values) => values.first().copied().unwrap_or(0),
        ArgForm::Flags(_) | ArgForm::Float | ArgForm::Bytes { .. } | ArgForm::Object { .. } => 0,
    }
}

impl Mutator {
    pub(super) fn change_argument(&mut self, engine: EngineMutation) -> bool {
        let entry = self.catalog.layout() == Layout::Entry;
        let Some((step, index)) = self.pick_argument(|form| match form {
            ArgForm::Bytes { document: true, .. } if entry => 0.1,
            ArgForm::Object { .. } | ArgForm::Bytes { .. } => 0.5,
            ArgForm::Number { .. } | ArgForm::Choice(_) | ArgForm::Float => 1.0,
            ArgForm::Flags(_) => 2.0,
        }) else {
            return false;
        };
        self.change_value(step, index, engine);
        true
    }

    /// Changes the bytes of some argument. In an entry input, a document argument gets bytes of its own that way.
    pub(super) fn change_some_bytes(&mut self, choice: Move, engine: EngineMutation) -> bool {
        let sequence = self.catalog.layout() == Layout::Sequence;
        let documents = self.draft.steps.iter().flat_map(|step| self.catalog.call(step.shape).documents()).count();
        let separate = sequence || documents > 1;
        match self.pick_argument(|form| match form {
            ArgForm::Bytes { document: true, .. } if separate => 3.0,
            ArgForm::Bytes { document: false, .. } => 1.0,
            _ => 0.0,
        }) {
            Some((step, index)) => self.change_argument_bytes(choice, step, index, engine),
            None if sequence => return false,
            None => self.change_field(choice, Field::Document, false, true, engine),
        }
        true
    }

    /// Gives a new call arguments: those of a call that once succeeded, or fresh ones.
    pub(super) fn fill(&mut self, step: usize, engine: EngineMutation) {
        let (shape, entry) = (self.draft.steps[step].shape, self.catalog.layout() == Layout::Entry);
        let args = &self.catalog.call(shape).args;
        if let Some(example) = self.stock.example(shape, &mut self.random).filter(|_| self.random.one_in(2)) {
            self.draft.append(&self.catalog, example);
            let source = self.draft.steps.len() - 1;
            for &ArgShape { key, .. } in args.iter().filter(|arg| !matches!(arg.form, ArgForm::Object { .. })) {
                self.draft.copy(Field::Arg { step: source, key }, Field::Arg { step, key });
            }
            self.draft.steps.pop();
            return;
        }
        for index in 0..args.len() {
            match self.catalog.call(shape).args[index].form {
                ArgForm::Object { .. } => {}
                ArgForm::Bytes { document: true, .. } if entry => {}
                ArgForm::Bytes { .. } => self.change_value(step, index, engine),
                _ if self.random.one_in(2) => self.change_value(step, index, engine),
                _ => {}
            }
        }
    }

    /// Picks a step and one of its arguments, by the weight of the form and of the call.
    fn pick_argument(&mut self, weight: impl Fn(&ArgForm) -> f32) -> Option<(usize, usize)> {
        let (mut total, mut picked) = (0.0, None);
        for (at, step) in self.draft.steps.iter().enumerate() {
            // The last call is most often the one that earned the input its place.
            let lateness = if at + 1 == self.draft.steps.len() { 2.0 } else { 1.0 };
            let worth = self.records.worth(step.shape) * lateness;
            for (index, arg) in self.catalog.call(step.shape).args.iter().enumerate() {
                let weight = weight(&arg.form) * worth;
                total += weight;
                if self.random.fraction() * total < weight {
                    picked = Some((at, index));
                }
            }
        }
        picked
    }

    fn change_value(&mut self, step: usize, index: usize, engine: EngineMutation) {
        let arg = &self.catalog.call(self.draft.steps[step].shape).args[index];
        let field = Field::Arg { step, key: arg.key };
        let is_bytes = matches!(arg.form, ArgForm::Bytes { .. });
        // Names, keys and ids must match those of other calls to have any effect.
        if (is_bytes || matches!(arg.form, ArgForm::Number { .. })) && self.random.one_in(if is_bytes { 3 } else { 8 })
        {
            let alike = arguments(&self.catalog, &self.draft)
                .filter(|(_, other)| discriminant(&other.form) == discriminant(&arg.form));
            let sources = alike.map(|(step, other)| Field::Arg { step, key: other.key });
            if let Some(source) =
                self.random.pick_from(sources.filter(|&source| source != field && self.draft.get(source).is_some()))
            {
                return self.draft.copy(source, field);
            }
        }
        let is_set = self.draft.get(field).is_some();
        if is_set && self.random.one_in(12) {
            return self.draft.unset(field);
        }
        let ArgForm::Bytes { document, .. } = arg.form else {
            let old = self.draft.number(field).unwrap_or_else(|| default_number(&arg.form));
            return self.draft.set_number(field, new_number(&arg.form, old, &mut self.random));
        };
        let known = match self.random.below(if is_set { 8 } else { 4 }) {
            0 | 1 => self.stock.bytes(document, &mut self.random),
            2 => self.stock.word(&mut self.random),
            _ => None,
        };
        match known {
            Some(bytes) => self.draft.set(field, bytes),
            None => self.change_argument_bytes(Move::Havoc, step, index, engine),
        }
    }

    fn change_argument_bytes(&mut self, choice: Move, step: usize, index: usize, engine: EngineMutation) {
        let arg = &self.catalog.call(self.draft.steps[step].shape).args[index];
        if let ArgForm::Bytes { text, document } = arg.form {
            self.change_field(choice, Field::Arg { step, key: arg.key }, text, document, engine);
        }
    }

    fn change_field(&mut self, choice: Move, field: Field, text: bool, document: bool, engine: EngineMutation) {
        let mut bytes = take(&mut self.scratch);
        bytes.clear();
        let shared = || self.draft.get(Field::Document).filter(|_| document);
        bytes.extend_from_slice(self.draft.get(field).or_else(shared).unwrap_or_default());
        let limit = if document { self.limit.for_document(bytes.len()) } else { self.limit.for_argument(bytes.len()) };
        let mut kindred = take(&mut self.kindred);
        kindred.clear();
        if let (Field::Arg { step, .. }, true) = (field, document) {
            kindred.extend(self.stock.own_document(self.draft.steps[step].shape, &mut self.random).unwrap_or_default());
        }
        self.change_bytes(choice, &mut bytes, limit.min(self.max_len), text, &kindred, engine);
        self.kindred = kindred;
        self.draft.set(field, &bytes);
        self.scratch = bytes;
    }
}

fn new_number(form: &ArgForm, old: i64, random: &mut Random) -> i64 {
    match form {
        ArgForm::Number { min, max, interesting, .. } => {
            let span = max.wrapping_sub(*min) as u64;
            let value = match random.below(10) {
                0..3 if !interesting.is_empty() => {
                    interesting[random.below(interesting.len())].wrapping_add([0, 0, 0, 0, 1, -1][random.below(6)])
                }
                0 | 3 => random.below(9) as i64,
                1 | 4 => EDGES[random.below(EDGES.len())],
                2 | 5 => old.wrapping_add((1 + random.small(16) as i64) * [1, -1][random.below(2)]),
                6 => old ^ 1 << random.below(span.max(1).ilog2() as usize + 1),
                7 => random.small(1 << 16) as i64,
                8 if random.one_in(2) => [*min, *max][random.below(2)],
                _ => min.wrapping_add((random.word() >> random.below(64)) as i64),
            };
            match span.checked_add(1) {
                Some(count) if !(*min..=*max).contains(&value) => min.wrapping_add((value as u64 % count) as i64),
                _ => value,
            }
        }
        ArgForm::Choice(values) => random.pick(values).copied().unwrap_or(old),
        ArgForm::Flags(values) => {
            let flag = random.pick(values).copied().unwrap_or(0);
            match random.below(12) {
                0 => flag,
                1 => values.iter().filter(|_| random.one_in(4)).fold(0, |flags, flag| flags | flag),
                _ if old & flag == flag => old & !flag,
                _ => old | flag,
            }
        }
        ArgForm::Float => {
            let value = match random.below(5) {
                0 => random.small(1000) as f64,
                1 => f64::from(random.fraction()),
                2 => f64::from_bits(old as u64) * [-1.0, 0.5, 2.0, 10.0][random.below(4)],
                3 => f64::from_bits(old as u64 ^ 1 << random.below(64)),
                _ => FLOATS[random.below(FLOATS.len())],
            };
            value.to_bits() as i64
        }
        ArgForm::Object { nullable: true, .. } if old != NO_OBJECT && random.one_in(5) => NO_OBJECT,
        ArgForm::Object { .. } => match random.small(8) as i64 {
            pick if pick == old => pick + 1,
            pick => pick,
        },
        ArgForm::Bytes { .. } => old,
    }
}
