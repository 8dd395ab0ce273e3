//! The calls of a plan that turn a document into bytes.

use super::Runner;
use crate::oracle::Ending;
use anyhow::Result;
use fuzzwright_model::plan::*;
use fuzzwright_wire::input::{self, Input, Layout, arg_key, number_bytes};
use fuzzwright_wire::note;
use serde::{Deserialize, Serialize};

/// The driver's header makes no more chunks than this, and none longer.
const MAX_CHUNKS: usize = 64;
const MAX_CHUNK: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversion {
    pub driver: String,
    /// The function that is given the document.
    pub reader: String,
    /// The function that prints what that made, if it is another.
    pub(super) printer: Option<String>,
    /// Whether any of its calls can be seen to write.
    pub(super) writes: bool,
    pub(super) reach: u32,
    /// The key of each call that must succeed, with the room that it gets for each output.
    calls: Vec<(u32, Vec<(u16, i64)>)>,
    /// In a sequence driver, the first call's argument for the document.
    argument: Option<u16>,
    /// The call that takes all chunks but the last.
    pub(super) chunks: Option<u32>,
    /// The document is passed as a string, or else in elements of so many bytes.
    unit: Option<u64>,
    /// The least room that an output has. One that comes near it may have been cut.
    room: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Gave(Vec<u8>),
    Refused,
    /// The document cannot be passed as it is, or the run failed.
    Unknown,
}

/// Whether the driver sees bytes that the call writes.
fn writes(call: &Call) -> bool {
    let is_output = |arg: &&Arg| match &arg.value {
        Value::Memory { extent: Extent::Capacity { element: 1, .. }, .. } => true,
        Value::File { content, .. } => *content == Content::Blank,
        Value::Callback(callback) => matches!(callback.does, Action::Write { .. } | Action::Store { .. }),
        _ => false,
    };
    let is_data = |product: &Product| product.kind().is_none() && product.release.is_some();
    call.all_args().iter().any(is_output) || call.products().iter().any(|(_, product)| is_data(product))
}

fn rooms(call: &Call) -> Vec<(u16, i64)> {
    let room = |arg: &Arg| match arg.value {
        Value::Memory { extent: Extent::Capacity { most, .. }, .. } => Some((arg.key(), most as i64)),
        _ => None,
    };
    call.all_args().into_iter().filter_map(room).collect()
}

impl Conversion {
    /// Every conversion that the plan may hold.
    pub(super) fn all(plan: &Plan) -> Vec<Self> {
        match &plan.chains[..] {
            _ if plan.injects() || plan.script.is_some() => Vec::new(),
            [] => Self::of_sequence(plan),
            [chain] => Self::of_chain(plan, chain),
            _ => Vec::new(),
        }
    }

    fn new(plan: &Plan, reader: &Call, others: &[&Call], printer: Option<&Call>) -> Option<Self> {
        let document = reader.document().filter(|arg| !arg.guessed)?;
        let calls: Vec<_> = [reader].into_iter().chain(others.iter().copied()).chain(printer).collect();
        let all_rooms = calls.iter().flat_map(|call| rooms(call));
        Some(Self {
            driver: plan.name.clone(),
            reader: reader.function.clone(),
            printer: printer.map(|call| call.function.clone()),
            writes: calls.iter().any(|call| writes(call)),
            reach: calls.iter().map(|call| call.reach).sum(),
            room: all_rooms.map(|(_, room)| room as u64).min().unwrap_or(64 << 10),
            calls: calls.iter().map(|call| (call.key(), rooms(call))).collect(),
            argument: (plan.kind == DriverKind::Sequence).then(|| document.key()),
            chunks: None,
            unit: match document.value {
                Value::Memory { extent: Extent::Terminated { width: 1 }, .. } => None,
                Value::Memory { extent: Extent::Exact { element, .. }, .. } => Some(element),
                Value::Memory { .. } | Value::Array { .. } => return None,
                _ => Some(1),
            },
        })
    }

    fn of_chain(plan: &Plan, chain: &Chain) -> Vec<Self> {
        let calls = |when| chain.steps.iter().filter(move |step| step.when == when).map(|step| plan.call(step.call));
        let (readers, others): (Vec<_>, Vec<_>) = calls(When::Always).partition(|call| call.document().is_some());
        let [reader] = readers[..] else { return Vec::new() };
        let after = chain.steps.iter().skip_while(|step| plan.call(step.call).key() != reader.key());
        let printers = after.filter(|step| step.when == When::IfAsked).map(|step| plan.call(step.call));
        let printers = printers.filter(|call| writes(call) && !call.all_args().iter().any(|arg| arg.carries_data()));
        let all = [None].into_iter().chain(printers.map(Some));
        let chunks = calls(When::EachChunk).next().map(Call::key);
        all.filter_map(|printer| Some(Self { chunks, ..Self::new(plan, reader, &others, printer)? })).collect()
    }

    /// A call that needs no object, alone or with one that prints what it made.
    fn of_sequence(plan: &Plan) -> Vec<Self> {
        let needs = |call| Call::objects(call).into_iter().filter(|(_, it)| !it.nullable).map(|(_, it)| it).collect();
        let mut all = Vec::new();
        for reader in plan.calls.iter().filter(|call| Vec::is_empty(&needs(call))) {
            all.extend(Self::new(plan, reader, &[], None).filter(|it| it.writes));
            let Some(made) = reader.made_objects().first().and_then(|(_, made)| made.kind()) else { continue };
            let prints = |call: &&Call| {
                let takes = call.objects().into_iter().any(|(_, object)| plan.fits(made, &object.kind));
                takes
                    && call.objects().len() == 1
                    && writes(call)
                    && !call.all_args().iter().any(|it| it.carries_data())
            };
            all.extend(plan.calls.iter().filter(prints).filter_map(|call| Self::new(plan, reader, &[], Some(call))));
        }
        all
    }

    pub(super) fn name(&self) -> String {
        self.printer
            .as_ref()
            .map_or_else(|| self.reader.clone(), |printer| format!("{} and then {printer}", self.reader))
    }

    pub(super) fn apply(&self, document: &[u8], chunk: Option<usize>, run: &mut Runner) -> Result<Answer> {
        if self.unit.map_or(document.contains(&0), |unit| !(document.len() as u64).is_multiple_of(unit.max(1))) {
            return Ok(Answer::Unknown);
        }
        let mut input = Input::default();
        for (key, rooms) in &self.calls {
            let call = input.calls.push_mut(input::Call::new(*key));
            rooms.iter().for_each(|(arg, room)| call.set(*arg, number_bytes(*room)));
        }
        if let Some((key, size)) = self.chunks.zip(chunk) {
            let call = input.calls.push_mut(input::Call::new(key));
            call.set(arg_key(CHUNK_SIZE), number_bytes(size as i64 - 1));
            self.calls[0].1.iter().for_each(|(arg, room)| call.set(*arg, number_bytes(*room)));
        }
        match self.argument {
            Some(key) => input.calls[0].set(key, document.to_vec()),
            None => input.document = document.to_vec(),
        }
        let layout = if self.argument.is_some() { Layout::Sequence } else { Layout::Entry };
        let Some(probe) = run(&self.driver, &input.encode(layout))?.filter(|probe| probe.ending == Ending::Returned)
        else {
            return Ok(Answer::Unknown);
        };
        let outcome = |key: u32| probe.notes.iter().rfind(|it| it.tag == note::RETURN && it.key == key);
        let written = probe.notes.iter().filter(|it| it.tag == note::OUTPUT);
        let output: Vec<u8> = written.flat_map(|it| it.bytes.iter().copied()).collect();
        Ok(match self.calls.iter().all(|(key, _)| outcome(*key).is_some_and(|it| it.value == 1)) {
            _ if 2 * output.len().max(document.len()) as u64 > self.room => Answer::Unknown,
            true => Answer::Gave(output),
            false => Answer::Refused,
        })
    }
}

/// The smallest chunks that split the whole document, and a few other sizes.
pub(super) fn chunk_sizes(length: usize) -> Vec<usize> {
    let mut sizes = vec![length.div_ceil(MAX_CHUNKS), length.div_ceil(MAX_CHUNKS) + 2, length / 2];
    sizes.retain(|size| (1..length.min(MAX_CHUNK)).contains(size));
    sizes.dedup();
    sizes
}
