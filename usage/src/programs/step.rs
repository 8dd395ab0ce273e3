//! One recorded call, as a driver would make it.

use crate::seen::Seen;
use fuzzwright_model::contract::{Fact, Fate, Product, Role, Source};
use fuzzwright_model::plan::{self, Content, Extent, RESULT};
use fuzzwright_model::script::Manner;
use fuzzwright_model::usage::Place;
use fuzzwright_wire::input::{self, number_bytes};
use std::borrow::Cow;

/// What tells one object of a run from the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    At(Place),
    /// An integer handle of this kind.
    Handle(String, i64),
}

/// An index into the things that a run's calls have made.
pub type ThingId = usize;

/// Arguments go by the names that plans give them.
#[derive(Clone)]
pub struct Step<'a> {
    pub seen: Seen<'a>,
    pub ok: bool,
    /// How many recorded calls that succeeded it answers for: itself, and those that a driver makes along with it.
    pub counts: u64,
    pub manner: Manner,
    /// An earlier call on one of its objects, or something that a callback did with the library, is not replayed.
    pub follows_a_gap: bool,
    pub numbers: Vec<(String, i64)>,
    pub blocks: Vec<(String, Cow<'a, [u8]>)>,
    /// The size of each output block, in bytes.
    pub rooms: Vec<(String, u64)>,
    /// The blocks that a program's meaning does not rest on.
    pub data: Vec<String>,
    /// What the library went on to read through the callbacks that it is given here.
    pub stream: Option<Cow<'a, [u8]>>,
    pub nulls: Vec<String>,
    pub uses: Vec<(String, ThingId)>,
    pub makes: Vec<(String, ThingId)>,
    /// The products that the program had already.
    pub twins: Vec<(String, ThingId)>,
    /// The numbers that it gave back. Of a pointer, whether there was one.
    pub answers: Vec<(String, i64)>,
}

pub fn find<'v, T>(pairs: &'v [(String, T)], name: &str) -> Option<&'v T> {
    pairs.iter().find(|(other, _)| other == name).map(|(_, value)| value)
}

pub fn seen_fact<T>(value: T) -> Fact<T> {
    Fact::new(value, Source::Usage)
}

impl<'a> Step<'a> {
    pub fn new(seen: Seen<'a>, ok: bool, manner: Manner) -> Self {
        let (numbers, blocks, rooms, data, stream, nulls, uses, makes, twins, answers) = Default::default();
        let follows_a_gap =
            seen.call.skipped > 0 || seen.call.callbacks.iter().any(|callback| !callback.events.is_empty());
        Self {
            seen,
            ok,
            counts: ok.into(),
            manner,
            follows_a_gap,
            numbers,
            blocks,
            rooms,
            data,
            stream,
            nulls,
            uses,
            makes,
            twins,
            answers,
        }
    }

    pub fn function(&self) -> &'a str {
        &self.seen.function.id
    }

    /// Whether it is the recorded call itself, and not the reading of a field for it.
    pub fn is_call(&self) -> bool {
        self.manner.field.is_none()
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        Some(&self.manner.contract.params.get(name)?.role.as_ref()?.value)
    }

    pub fn fate(&self, name: &str) -> Option<&Fate> {
        Some(&self.manner.contract.params.get(name)?.fate.as_ref()?.value)
    }

    pub fn set_fate(&mut self, name: &str, fate: Option<Fate>) {
        if let Some(param) = self.manner.contract.params.get_mut(name) {
            param.fate = fate.map(seen_fact);
        }
    }

    /// What it hands back through an argument or as its result.
    pub fn product(&self, name: &str) -> Option<Product> {
        match self.role(name) {
            _ if name == RESULT => self.manner.contract.returns.as_ref().map(|fact| fact.value.clone()),
            Some(Role::Out(product)) => product.clone(),
            Some(Role::Initialized { kind, destructor }) => {
                Some(Product::Object { kind: kind.clone(), destructor: destructor.clone() })
            }
            _ => None,
        }
    }

    pub fn set_product(&mut self, name: &str, product: Product) {
        let mut params = self.seen.function.params.iter().chain(&self.manner.extras);
        let written = params.find(|param| param.name == name).and_then(|param| param.ty.pointee());
        let in_place = written.is_some_and(|ty| matches!(ty.shape, fuzzwright_model::api::Shape::Record(_)));
        let contract = &mut self.manner.contract;
        match (contract.params.get_mut(name), product) {
            (None, product) => contract.returns = Some(seen_fact(product)),
            (Some(param), Product::Object { kind, destructor }) if in_place => {
                param.role = Some(seen_fact(Role::Initialized { kind, destructor }));
            }
            (Some(param), product) => param.role = Some(seen_fact(Role::Out(Some(product)))),
        }
    }

    pub fn destructor(&self, name: &str) -> Option<String> {
        let (Product::Object { destructor, .. } | Product::Data { destructor, .. }) = self.product(name)?;
        destructor
    }

    pub fn set_destructor(&mut self, name: &str, to: Option<&str>) {
        let mut product =
            self.product(name).unwrap_or(Product::Data { length: None, terminated: false, destructor: None });
        let (Product::Object { destructor, .. } | Product::Data { destructor, .. }) = &mut product;
        *destructor = to.map(str::to_owned);
        self.set_product(name, product);
    }

    /// The bytes that it gives an argument of a call.
    pub fn bytes_for(&self, arg: &plan::Arg) -> Option<&[u8]> {
        let streamed = self.stream.as_ref().filter(|_| arg.content() == Some(Content::Document));
        find(&self.blocks, &arg.name).or(streamed).filter(|_| arg.carries_data()).map(|bytes| &bytes[..])
    }

    /// Its record for a call of the same function, without the objects.
    pub fn record(&self, call: &plan::Call) -> input::Call {
        let mut record = input::Call::new(call.key());
        for arg in call.all_args() {
            let number = match arg.value {
                plan::Value::Memory { extent: Extent::Capacity { element, .. }, .. } => {
                    find(&self.rooms, &arg.name).map(|bytes| (bytes / element.max(1)) as i64)
                }
                _ => find(&self.numbers, &arg.name).copied().filter(|_| arg.number().is_some()),
            };
            if let Some(bytes) = number.map(number_bytes).or_else(|| self.bytes_for(arg).map(<[u8]>::to_vec)) {
                record.set(arg.key(), bytes);
            }
        }
        record
    }
}
