//! What the planner needs to know about a source type.

use fuzzwright_analyzer::api::{Api, Shape, Type};
use fuzzwright_model::syntax::pointer_to;

/// The type of a variable that can hold a value of `ty`: not const, and with arrays and functions as pointers.
pub fn holder(ty: &Type) -> String {
    match &ty.shape {
        Shape::Array { of, .. } if ty.is_const && !of.is_const => pointer_to(&format!("const {}", of.spelling)),
        Shape::Array { of, .. } => match of.spelling.find('[') {
            Some(at) => format!("{}(*){}", &of.spelling[..at], &of.spelling[at..]),
            None => pointer_to(&of.spelling),
        },
        Shape::Function { .. } if ty.typedefs.is_empty() => ty.spelling.replacen('(', "(*)(", 1),
        Shape::Function { .. } => pointer_to(&ty.spelling),
        _ => ty.unqualified().spelling,
    }
}

/// What a pointer, reference or array leads to.
pub fn target(ty: &Type) -> Option<&Type> {
    match &ty.shape {
        Shape::Pointer(to) | Shape::Reference { to, .. } | Shape::Array { of: to, .. } => Some(to),
        _ => None,
    }
}

pub fn is_pointer(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Pointer(_) | Shape::Array { .. })
}

pub fn is_reference(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Reference { .. })
}

pub fn is_scalar(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Bool | Shape::Int { .. } | Shape::Float { .. } | Shape::Enum(_))
}

pub fn is_unsigned(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Bool | Shape::Int { signed: false, .. } | Shape::Pointer(_))
}

/// How many pointers lead to something that is not one.
pub fn depth(ty: &Type) -> usize {
    target(ty).filter(|_| is_pointer(ty)).map_or(0, |to| 1 + depth(to))
}

/// In bytes, with `void` and anything unknown as 1.
pub fn size_of(ty: &Type, api: &Api) -> u64 {
    let size = match &ty.shape {
        Shape::Int { bits, .. } | Shape::Float { bits } => u64::from(*bits / 8),
        Shape::Enum(_) => 4,
        Shape::Pointer(_) => 8,
        Shape::Array { of, len } => size_of(of, api).saturating_mul(len.unwrap_or(1)),
        Shape::Record(name) => api.records.get(name).and_then(|record| record.size).unwrap_or(1),
        _ => 1,
    };
    size.max(1)
}

/// Whether any bytes at all make a valid value.
pub fn is_plain_data(ty: &Type, api: &Api) -> bool {
    match &ty.shape {
        Shape::Void | Shape::Int { .. } | Shape::Float { .. } | Shape::Enum(_) | Shape::Bool => true,
        Shape::Array { of, .. } => is_plain_data(of, api),
        Shape::Record(name) => api.records.get(name).is_some_and(|record| {
            record.size.is_some() && record.is_aggregate && record.fields.iter().all(|f| is_plain_data(&f.ty, api))
        }),
        _ => false,
    }
}

/// The least and greatest values of an integer type, as far as an `i64` goes.
pub fn limits(ty: &Type, bit_width: Option<u32>) -> (i64, i64) {
    let (bits, signed) = match ty.shape {
        Shape::Bool => (1, false),
        Shape::Int { bits, signed, .. } => (bit_width.unwrap_or(bits), signed),
        _ => (32, true),
    };
    let spare = 64 - bits.clamp(1, 64);
    if signed { (i64::MIN >> spare, i64::MAX >> spare) } else { (0, (u64::MAX >> spare.max(1)) as i64) }
}
