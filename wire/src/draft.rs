//! An input that is being edited.
//!
//! A mutator edits 100,000 inputs a second under a slow `malloc`, so a draft allocates nothing once it is warm. Bytes
//! and argument lists live in two arenas that only grow until the next [`Draft::load`]. An edit writes a new copy, so
//! steps can be copied and moved freely.

use crate::catalog::Catalog;
use crate::input::{self, Layout, TRAILER_MARK, put_varint, take_record, varint_len};

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The calls, in order.
    pub steps: Vec<Step>,
    document: DraftSpan,
    bytes: Vec<u8>,
    args: Vec<(u16, DraftSpan)>,
}

/// One call. It means something only in the draft that it came from.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The call's position in the schema.
    pub shape: usize,
    args: DraftSpan,
}

/// A place that holds bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Document,
    Arg { step: usize, key: u16 },
}

#[derive(Clone, Copy, Debug, Default)]
struct DraftSpan {
    start: usize,
    len: usize,
}

impl DraftSpan {
    fn of<T>(self, arena: &[T]) -> &[T] {
        &arena[self.start..self.start + self.len]
    }
}

impl Step {
    /// A call with default arguments.
    pub fn new(shape: usize) -> Self {
        Self { shape, args: DraftSpan::default() }
    }
}

impl Draft {
    /// Starts again from an input, without the calls that the driver would ignore. An entry draft also gets a step
    /// for each call that the driver makes regardless.
    pub fn load(&mut self, catalog: &Catalog, input: &[u8]) {
        let (document, calls) = input::split(catalog.layout(), input);
        self.steps.clear();
        self.bytes.clear();
        self.args.clear();
        self.document = self.store(document);
        self.append(catalog, calls);
        if catalog.layout() == Layout::Entry {
            let mut step = 0;
            while step < self.steps.len() {
                if self.find(self.steps[step].shape) == Some(step) {
                    step += 1;
                } else {
                    self.steps.remove(step);
                }
            }
            for (shape, call) in catalog.calls().iter().enumerate() {
                if !call.optional && self.find(shape).is_none() {
                    self.steps.push(Step::new(shape));
                }
            }
        }
    }

    /// Adds the known calls among these encoded ones to the end.
    pub fn append(&mut self, catalog: &Catalog, mut calls: &[u8]) {
        // The arena gets one copy of all the calls, and each argument is a span of that copy.
        let base = self.store(calls).start.wrapping_sub(calls.as_ptr().addr());
        while let Some((key, mut body)) = take_record::<4>(&mut calls) {
            let Some(shape) = catalog.shape_of(u32::from_le_bytes(key)) else { continue };
            let start = self.args.len();
            while let Some((key, bytes)) = take_record::<2>(&mut body) {
                let span = DraftSpan { start: base.wrapping_add(bytes.as_ptr().addr()), len: bytes.len() };
                self.args.push((u16::from_le_bytes(key), span));
            }
            self.steps.push(Step { shape, args: DraftSpan { start, len: self.args.len() - start } });
        }
    }

    /// The first step that makes this call.
    pub fn find(&self, shape: usize) -> Option<usize> {
        self.steps.iter().position(|step| step.shape == shape)
    }

    /// `None` for an argument that is left to its default.
    pub fn get(&self, field: Field) -> Option<&[u8]> {
        self.span(field).map(|span| span.of(&self.bytes))
    }

    pub fn number(&self, field: Field) -> Option<i64> {
        self.get(field).map(|bytes| bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | i64::from(byte)))
    }

    pub fn set(&mut self, field: Field, bytes: &[u8]) {
        let span = self.store(bytes);
        self.point(field, Some(span));
    }

    pub fn set_number(&mut self, field: Field, value: i64) {
        let span = DraftSpan { start: self.bytes.len(), len: (8 - value.leading_zeros() as usize / 8).max(1) };
        self.bytes.extend_from_slice(&value.to_le_bytes());
        self.point(field, Some(span));
    }

    /// Returns an argument to its default, or empties the document.
    pub fn unset(&mut self, field: Field) {
        self.point(field, None);
    }

    pub fn copy(&mut self, from: Field, to: Field) {
        self.point(to, self.span(from));
    }

    /// Replaces the contents of `out`.
    pub fn encode(&self, catalog: &Catalog, out: &mut Vec<u8>) {
        let layout = catalog.layout();
        out.clear();
        if layout != Layout::Sequence {
            out.extend_from_slice(self.document.of(&self.bytes));
        }
        let start = out.len();
        for (at, step) in self.steps.iter().enumerate() {
            if layout == Layout::Sequence || step.args.len > 0 || catalog.call(step.shape).optional {
                self.encode_step(catalog, at, out);
            }
        }
        if layout == Layout::Entry {
            close_trailer(out, start);
        }
    }

    /// Adds one call's record to `out`.
    pub fn encode_step(&self, catalog: &Catalog, step: usize, out: &mut Vec<u8>) {
        let Step { shape, args } = self.steps[step];
        out.extend_from_slice(&catalog.call(shape).key.to_le_bytes());
        put_varint(out, args.of(&self.args).iter().map(|(_, span)| 2 + varint_len(span.len) + span.len).sum());
        for (key, span) in args.of(&self.args) {
            out.extend_from_slice(&key.to_le_bytes());
            put_varint(out, span.len);
            match span.of(&self.bytes) {
                // Most arguments are one byte, and the sanitizer makes `memcpy` slow.
                &[byte] => out.push(byte),
                bytes => out.extend_from_slice(bytes),
            }
        }
    }

    fn span(&self, field: Field) -> Option<DraftSpan> {
        match field {
            Field::Document => Some(self.document),
            Field::Arg { step, key } => {
                self.steps[step].args.of(&self.args).iter().find(|arg| arg.0 == key).map(|arg| arg.1)
            }
        }
    }

    fn store(&mut self, bytes: &[u8]) -> DraftSpan {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        DraftSpan { start, len: bytes.len() }
    }

    fn point(&mut self, field: Field, span: Option<DraftSpan>) {
        let Field::Arg { step, key } = field else {
            self.document = span.unwrap_or_default();
            return;
        };
        let (old, start) = (self.steps[step].args, self.args.len());
        for at in old.start..old.start + old.len {
            if self.args[at].0 != key {
                self.args.push(self.args[at]);
            }
        }
        self.args.extend(span.map(|span| (key, span)));
        self.steps[step].args = DraftSpan { start, len: self.args.len() - start };
    }
}

/// Ends an entry input whose calls, if it has any, begin at `start`.
pub fn close_trailer(input: &mut Vec<u8>, start: usize) {
    if input.len() > start || input.last_chunk() == Some(TRAILER_MARK) {
        input.extend_from_slice(&((input.len() - start) as u32).to_le_bytes());
        input.extend_from_slice(TRAILER_MARK);
    }
}
