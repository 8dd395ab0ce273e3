//! A recorded call, read with the types of its declaration.

use fuzzwright_model::api::{Api, Declaration, Form, Param, Shape, Type};
use fuzzwright_model::contract::{FunctionContract, Op};
use fuzzwright_model::usage::*;
use std::collections::HashMap;

/// The public functions, by symbol.
pub struct Declared<'a>(HashMap<&'a str, &'a Declaration>);

impl<'a> Declared<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self(api.functions.iter().map(|function| (function.symbol.as_str(), function)).collect())
    }

    /// A run's calls of public functions, if they still go with their declarations.
    pub fn calls(&self, usage: &'a Usage, run: &'a Run) -> impl Iterator<Item = Seen<'a>> {
        let all = run.events.iter().enumerate().filter_map(move |(index, event)| {
            let call = event.call()?;
            Some(Seen { usage, run, call, function: self.get(&call.symbol)?, index })
        });
        all.filter(Seen::matches)
    }

    /// A constructor or a destructor has several symbols, and a declaration names one.
    pub fn get(&self, symbol: &str) -> Option<&'a Declaration> {
        const ALIKE: [(&str, &str); 7] = [
            ("C1E", "C2E"),
            ("C2E", "C1E"),
            ("D0E", "D1E"),
            ("D0E", "D2E"),
            ("D1E", "D2E"),
            ("D2E", "D1E"),
            ("D1E", "D0E"),
        ];
        let others = ALIKE.iter().filter(|_| symbol.starts_with("_ZN")).map(|(from, to)| symbol.replacen(from, to, 1));
        self.0.get(symbol).or_else(|| others.into_iter().find_map(|other| self.0.get(other.as_str()))).copied()
    }
}

#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub usage: &'a Usage,
    pub run: &'a Run,
    pub call: &'a Call,
    pub function: &'a Declaration,
    /// Its place among the run's events.
    pub index: usize,
}

impl<'a> Seen<'a> {
    pub fn arg(&self, param: &Param) -> &'a Value {
        // An inline function has no code in the library from which to tell where its arguments go.
        let Declaration { params, returns, form, .. } = self.function;
        let builds =
            matches!(form, Form::Constructor { .. }) || matches!(returns.shape, Shape::Record(_) | Shape::Standard(_));
        let hidden = self.call.args.len().checked_sub(params.len() + self.extras().len());
        let hidden = hidden.filter(|&it| it <= usize::from(builds) && params.iter().all(|it| it.ir_index.is_none()));
        let position = || Some(hidden? + params.iter().position(|other| other.name == param.name)?);
        let index = param.ir_index.map(|index| index as usize).or_else(position);
        index.and_then(|index| self.call.args.get(index)).unwrap_or(&Value::Other)
    }

    pub fn extras(&self) -> &'a [Value] {
        self.call.variadic_from.and_then(|first| self.call.args.get(first as usize..)).unwrap_or_default()
    }

    /// The result, or the place in which the call built it.
    pub fn result(&self) -> Option<&'a Value> {
        let by_value = matches!(self.function.returns.shape, Shape::Record(_) | Shape::Standard(_));
        let hidden = by_value && matches!(&self.call.end, End::Returned(values) if values.is_empty());
        match self.function.form {
            Form::Constructor { .. } => self.call.args.first(),
            _ if hidden => self.call.args.first(),
            _ => self.call.result(),
        }
    }

    /// Whether the arguments still go with the declaration, which may be that of a newer build.
    pub fn matches(&self) -> bool {
        let fits = |param: &Param| match (&param.ty.shape, self.arg(param)) {
            (Shape::Record(_) | Shape::Standard(_) | Shape::Other, _) => true,
            (Shape::Float { .. }, value) => matches!(value, Value::Float { .. }),
            (Shape::Bool | Shape::Int { .. } | Shape::Enum(_), value) => matches!(value, Value::Int { .. }),
            (_, value) => !matches!(value, Value::Int { .. } | Value::Float { .. } | Value::Other),
        };
        // One parameter can take two places, and a result or an object under construction one.
        let wide = |ty: &Type| usize::from(matches!(ty.shape, Shape::Record(_) | Shape::Standard(_) | Shape::Other));
        let most = self.function.params.iter().map(|param| 1 + wide(&param.ty)).sum::<usize>()
            + usize::from(wide(&self.function.returns) == 1 || self.function.form != Form::Function);
        self.function.params.iter().all(fits)
            && self.function.variadic == self.call.variadic_from.is_some()
            && self.call.args.len() - self.extras().len() <= most
    }

    /// Whether it succeeded, as a driver would judge.
    pub fn succeeded(&self, contract: Option<&FunctionContract>) -> bool {
        let (fails, returns) = (contract.and_then(|known| known.fails.as_ref()), &self.function.returns);
        match (&self.call.end, self.call.result(), fails.map(|fact| fact.value)) {
            (End::Unwound | End::Never, ..) => false,
            (_, Some(Value::Null), Some(test)) if test.accepts(0) => false,
            (_, Some(Value::Null), _) => contract.is_none_or(|known| known.returns.is_none()),
            (_, Some(value @ Value::Int { value: signed, .. }), Some(test)) => {
                let is_sign = test.value < 0 && matches!(test.op, Op::Eq | Op::Ne);
                !test.accepts(if is_sign { *signed } else { number(value, returns).unwrap_or(*signed) })
            }
            _ => true,
        }
    }

    pub fn block(&self, place: Place) -> Option<&'a Block> {
        self.run.block(place.block)
    }

    /// How many bytes there are from a place to the end of its block.
    pub fn extent(&self, place: Place) -> Option<u64> {
        Some(self.block(place)?.size?.saturating_sub(place.offset))
    }

    /// The memory from a place onwards, as the call found it and as far as it was kept.
    pub fn bytes(&self, place: Place) -> &'a [u8] {
        let snapshot = self.call.before(place.block);
        snapshot.and_then(|snapshot| snapshot.bytes_from(self.usage, place.offset)).unwrap_or_default()
    }

    /// The characters of this width before the first zero, if there is one.
    pub fn string(&self, place: Place, width: usize) -> Option<&'a [u8]> {
        let bytes = self.bytes(place);
        let length = bytes.chunks_exact(width).position(|character| character.iter().all(|&byte| byte == 0))?;
        Some(&bytes[..length * width])
    }

    /// The value of this type that the call found at a place.
    pub fn load(&self, place: Place, ty: &Type) -> Value {
        self.read(self.call.before(place.block), place, ty)
    }

    /// The value that it left there.
    pub fn left(&self, place: Place, ty: &Type) -> Value {
        self.read(self.call.after(place.block).or(self.call.before(place.block)), place, ty)
    }

    fn read(&self, snapshot: Option<&Snapshot>, place: Place, ty: &Type) -> Value {
        let Some(snapshot) = snapshot else { return Value::Other };
        let bytes = snapshot.bytes_from(self.usage, place.offset).unwrap_or_default();
        let Some(bytes) = scalar_size(ty).and_then(|size| bytes.get(..size as usize)) else { return Value::Other };
        let (word, bits) = (fuzzwright_wire::input::number(bytes), bytes.len() as u8 * 8);
        match ty.shape {
            Shape::Pointer(_) => match snapshot.pointer_at(place.offset) {
                Some(pointer) => pointer.clone(),
                None if word == 0 => Value::Null,
                None if bytes.iter().all(|&byte| byte == UNSET) => Value::Other,
                None => Value::Wild(word as u64),
            },
            Shape::Float { bits: 32 } => Value::Float { bits, value: f64::from(f32::from_bits(word as u32)).to_bits() },
            Shape::Float { .. } => Value::Float { bits, value: word as u64 },
            _ => Value::Int { bits, value: word << (64 - bits) >> (64 - bits) },
        }
    }

    /// Whether the caller has written to any of these bytes since the library last saw them.
    pub fn caller_wrote(&self, place: Place, size: u64) -> bool {
        overlaps(self.call.before(place.block), place, size)
    }

    pub fn callee_wrote(&self, place: Place, size: u64) -> bool {
        overlaps(self.call.after(place.block), place, size)
    }
}

fn overlaps(snapshot: Option<&Snapshot>, place: Place, size: u64) -> bool {
    let mut ranges = snapshot.into_iter().flat_map(|snapshot| &snapshot.written);
    ranges.any(|range| range.start < place.offset.saturating_add(size) && place.offset < range.end)
}

pub fn shifted(place: Place, by: u64) -> Place {
    Place { offset: place.offset.saturating_add(by), ..place }
}

/// A number as inputs hold it: an integer as its type reads it, or the bits of a `double`.
pub fn number(value: &Value, ty: &Type) -> Option<i64> {
    match *value {
        Value::Int { bits: bits @ 1..64, value }
            if matches!(ty.shape, Shape::Int { signed: false, .. } | Shape::Bool) =>
        {
            Some(value & !(-1 << bits))
        }
        Value::Int { value, .. } => Some(value),
        Value::Float { value, .. } => Some(value as i64),
        _ => None,
    }
}

pub fn is_scalar(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Bool | Shape::Int { .. } | Shape::Float { .. } | Shape::Enum(_))
}

fn scalar_size(ty: &Type) -> Option<u64> {
    match ty.shape {
        Shape::Bool => Some(1),
        Shape::Int { bits: bits @ 8..=64, .. } | Shape::Float { bits: bits @ 32..=64 } => Some(u64::from(bits / 8)),
        Shape::Enum(_) => Some(4),
        Shape::Pointer(_) => Some(8),
        _ => None,
    }
}

/// In bytes, with `void` and anything unknown as 1.
pub fn size_of(ty: &Type, api: &Api) -> u64 {
    let size = match &ty.shape {
        Shape::Array { of, len } => size_of(of, api).checked_mul(len.unwrap_or(1)),
        Shape::Record(name) => api.records.get(name).and_then(|record| record.size),
        _ => scalar_size(ty),
    };
    size.unwrap_or(1).max(1)
}

/// Whether its bytes say all there is to say about a value.
pub fn is_plain(ty: &Type, api: &Api) -> bool {
    match &ty.shape {
        Shape::Array { of, .. } => is_plain(of, api),
        Shape::Record(name) => api.records.get(name).is_some_and(|record| {
            record.size.is_some() && record.is_aggregate && record.fields.iter().all(|field| is_plain(&field.ty, api))
        }),
        _ => ty.shape == Shape::Void || is_scalar(ty),
    }
}
