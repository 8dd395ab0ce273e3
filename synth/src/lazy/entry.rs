//! Makes any function of the library callable from a driver.
//!
//! A static function has no symbol, and optimization may have given it a private calling convention. So the hooked
//! library gains one exported function for each call, which takes only `i64` and `ptr` and makes the real call.

use super::ir::{ModuleWriter, operands};
use super::{Argument, Error, LazyCall};
use inkwell::attributes::AttributeLoc;
use inkwell::module::Linkage;
use inkwell::types::{BasicMetadataTypeEnum, BasicTypeEnum};

/// The attributes that change how an argument is passed.
const PASSING: [&str; 5] = ["byval", "sret", "signext", "zeroext", "inreg"];

pub fn add(writer: &ModuleWriter<'_, '_>, call: &LazyCall) -> Result<(), Error> {
    let ModuleWriter { module, context, builder, .. } = writer;
    if module.get_function(&call.entry_symbol()).is_some() {
        return Ok(());
    }
    let stale = |fault: &str| Error::Plan { name: call.symbol.clone(), faults: vec![fault.to_owned()] };
    let target = module.get_function(&call.symbol).ok_or_else(|| stale("the library no longer defines it"))?;
    if target.count_params() as usize != call.arguments.len() {
        return Err(stale("its number of parameters has changed"));
    }

    let carrier = |argument: &Argument| -> BasicMetadataTypeEnum {
        match argument {
            Argument::Number { .. } => context.i64_type().into(),
            Argument::Pointer { .. } | Argument::Loaded => writer.pointer_type().into(),
        }
    };
    let ty = context.void_type().fn_type(&call.arguments.iter().map(carrier).collect::<Vec<_>>(), false);
    let entry = writer.define(&call.entry_symbol(), ty, Linkage::External);
    let mut values = Vec::new();
    for ((argument, given), wanted) in call.arguments.iter().zip(entry.get_param_iter()).zip(target.get_param_iter()) {
        values.push(match (argument, wanted.get_type()) {
            (Argument::Number { .. }, BasicTypeEnum::IntType(ty)) if ty.get_bit_width() <= 64 => {
                builder.build_int_truncate_or_bit_cast(given.into_int_value(), ty, "")?.into()
            }
            (Argument::Pointer { .. }, ty) if ty == given.get_type() => given,
            (Argument::Loaded, ty) => builder.build_load(ty, given.into_pointer_value(), "")?,
            (Argument::Number { .. } | Argument::Pointer { .. }, _) => {
                return Err(stale("a parameter's type has changed"));
            }
        });
    }

    let made = builder.build_call(target, &operands(&values), "")?;
    made.set_call_convention(target.get_call_conventions());
    made.add_attribute(AttributeLoc::Function, writer.attribute("noinline"));
    for place in (0..target.count_params()).map(AttributeLoc::Param) {
        for name in PASSING.into_iter().chain(["align"]) {
            let kind = inkwell::attributes::Attribute::get_named_enum_kind_id(name);
            target.get_enum_attribute(place, kind).into_iter().for_each(|found| made.add_attribute(place, found));
        }
    }
    builder.build_return(None)?;
    Ok(())
}
