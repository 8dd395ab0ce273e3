//! Matches source parameters to the IR arguments that carry them, under the x86-64 ABI.
//!
//! A scalar takes one argument. An object takes none, one or two, by rules that depend on private members which we may
//! not see. So the IR decides: of the ways to share out its arguments, take the likeliest in which every scalar lands
//! on an argument of its own kind.

use super::{Declaration, Form, Record, Shape, Standard, Type};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::values::FunctionValue;
use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Copy, PartialEq)]
enum AbiClass {
    Pointer,
    Integer,
    Float,
    Object { size: Option<u64>, is_empty: bool },
}

struct AbiArgument {
    kind: AbiClass,
    /// Points at the object. A piece of an object that is passed in a register is never `noundef`.
    is_indirect: bool,
}

/// Sets each parameter's `ir_index`. Returns false if the declaration cannot be that of `function`.
pub fn assign(declaration: &mut Declaration, function: FunctionValue, records: &BTreeMap<String, Record>) -> bool {
    let has = |index, name| {
        function.get_enum_attribute(AttributeLoc::Param(index), Attribute::get_named_enum_kind_id(name)).is_some()
    };
    let arguments: Vec<AbiArgument> = (0..)
        .zip(function.get_param_iter())
        .map(|(index, value)| AbiArgument {
            kind: match () {
                () if value.is_pointer_value() => AbiClass::Pointer,
                () if value.is_int_value() => AbiClass::Integer,
                () => AbiClass::Float,
            },
            is_indirect: value.is_pointer_value() && (has(index, "byval") || has(index, "noundef")),
        })
        .collect();
    let hidden = usize::from(!arguments.is_empty() && has(0, "sret"))
        + usize::from(matches!(declaration.form, Form::Constructor { .. }));
    let kinds: Vec<AbiClass> = declaration.params.iter().map(|param| kind(&param.ty, records)).collect();
    let Some(widths) = arguments.get(hidden..).and_then(|rest| share(&kinds, rest, &mut HashSet::new())) else {
        return false;
    };
    let mut next = hidden as u32;
    for (param, width) in declaration.params.iter_mut().zip(widths.into_iter().rev()) {
        param.ir_index = (width > 0).then_some(next);
        next += width as u32;
    }
    true
}

fn kind(ty: &Type, records: &BTreeMap<String, Record>) -> AbiClass {
    match &ty.shape {
        Shape::Pointer(_) | Shape::Reference { .. } | Shape::Array { .. } | Shape::Function { .. } => AbiClass::Pointer,
        Shape::Standard(Standard::JmpBuf | Standard::VaList) => AbiClass::Pointer,
        Shape::Bool | Shape::Enum(_) | Shape::Int { bits: ..=64, .. } => AbiClass::Integer,
        Shape::Float { .. } => AbiClass::Float,
        Shape::Record(name) => {
            let record = records.get(name);
            let size = record.and_then(|record| record.size);
            AbiClass::Object {
                size,
                is_empty: size <= Some(1) && record.is_some_and(|record| record.fields.is_empty()),
            }
        }
        _ => AbiClass::Object { size: None, is_empty: false },
    }
}

/// How many arguments each parameter takes, last parameter first. `dead_ends` keeps the search polynomial.
fn share(
    params: &[AbiClass],
    arguments: &[AbiArgument],
    dead_ends: &mut HashSet<(usize, usize)>,
) -> Option<Vec<usize>> {
    let Some((&kind, rest)) = params.split_first() else { return arguments.is_empty().then(Vec::new) };
    if !dead_ends.insert((params.len(), arguments.len())) {
        return None;
    }
    let widths: &[usize] = match (kind, arguments.first()) {
        (AbiClass::Object { is_empty: true, .. }, _) => &[0, 1],
        (AbiClass::Object { size: Some(..=8 | 17..), .. }, _) => &[1, 0],
        (AbiClass::Object { .. }, Some(first)) if first.is_indirect => &[1, 2, 0],
        (AbiClass::Object { .. }, _) => &[2, 1, 0],
        (scalar, Some(first)) if first.kind == scalar => &[1],
        _ => &[],
    };
    widths.iter().find_map(|&width| {
        let mut shares = share(rest, arguments.get(width..)?, dead_ends)?;
        shares.push(width);
        Some(shares)
    })
}
