//! Gives types and roles to variadic arguments, from what the call did with them.

use super::Context;
use super::manner::any_number;
use super::miss::Miss;
use super::step::{Identity, seen_fact};
use super::things::Things;
use crate::seen::{Seen, shifted};
use fuzzwright_model::api::{Declaration, Param, Shape, Type};
use fuzzwright_model::contract::{Fact, FunctionContract, Role, Size};
use fuzzwright_model::usage::{Owner, Place, Storage, Value};

/// What a variadic pointer leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    /// One value that the call writes, and whether it is a pointer.
    Out(bool),
    Text,
    Memory,
}

pub fn pointee(seen: Seen, place: Place) -> Pointee {
    let storage = seen.block(place).map(|block| block.storage);
    let is_printable = |text: &&[u8]| text.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let text = seen.string(place, 1).filter(is_printable).filter(|text| str::from_utf8(text).is_ok());
    let is_whole =
        |text: &[u8]| storage == Some(Storage::Constant) && seen.extent(place) == Some(text.len() as u64 + 1);
    if seen.callee_wrote(place, 8) && (place.offset > 0 || !seen.callee_wrote(shifted(place, 8), u64::MAX)) {
        Pointee::Out(seen.left(place, &Type::void().pointer()).place().is_some())
    } else if text.is_some_and(|text| text.len() > 3 || is_whole(text)) && !seen.callee_wrote(place, u64::MAX) {
        Pointee::Text
    } else if storage == Some(Storage::Stack) && seen.extent(place) <= Some(8) && !seen.caller_wrote(place, 8) {
        Pointee::Out(false)
    } else {
        Pointee::Memory
    }
}

pub fn describe(context: &Context, things: &Things, seen: Seen) -> Result<(Vec<Param>, Vec<Fact<Role>>), Miss> {
    let integer = |name, bits, signed| Type::new(name, Shape::Int { bits, signed, character: bits == 8 });
    let has_format = seen.function.format.is_some();
    let one = |(index, value): (usize, &Value)| {
        let (ty, role) = match value {
            Value::Int { bits: 64, .. } => (integer("long", 64, true), any_number()),
            Value::Int { bits: ..64, .. } => (integer("int", 32, true), any_number()),
            Value::Float { bits: 64, .. } => (Type::new("double", Shape::Float { bits: 64 }), any_number()),
            Value::Null | Value::Wild(_) => (Type::void().pointer(), Role::Buffer(Size::Unknown)),
            Value::Function { symbol, owner: Owner::Library } if context.declared.get(symbol).is_some() => {
                (Type::void().pointer(), Role::Buffer(Size::Unknown))
            }
            Value::Pointer(place) => {
                match (things.latest(&Identity::At(*place)).and_then(|id| things.kind(id)), pointee(seen, *place)) {
                    (Some(kind), _) => (Type::void().pointer(), Role::Object(kind)),
                    (_, Pointee::Out(true)) => (Type::void().pointer().pointer(), Role::Out(None)),
                    (_, Pointee::Out(false)) => (integer("uint64_t", 64, false).pointer(), Role::Out(None)),
                    // Beside other arguments, one of those may be its length.
                    (_, Pointee::Text) if seen.extras().len() == 1 && !has_format => {
                        (integer("char", 8, true).pointer(), Role::String)
                    }
                    // Not of bytes, so that it is not taken for data.
                    _ => (integer("uint16_t", 16, false).pointer(), Role::Buffer(Size::Unknown)),
                }
            }
            _ => return Err(Miss::Argument),
        };
        Ok((Param::new(format!("extra{}", index + 1), ty), seen_fact(role)))
    };
    seen.extras().iter().enumerate().map(one).collect()
}

/// Whether a function is excluded only because nothing is known of its variadic arguments.
pub fn are_all_that_is_lacking(function: &Declaration, contract: &FunctionContract) -> bool {
    function.variadic
        && contract.variadic.is_none()
        && contract.exclude.as_ref().is_some_and(|why| why.value.contains("variadic"))
}
