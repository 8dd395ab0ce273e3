//! Narrows a load whose upper bytes are masked off at once.
//!
//! Hash functions read the last few bytes of a key as one aligned word, and drop the rest. That cannot fault, and such
//! libraries switch it off when they are compiled for AddressSanitizer. Bitcode that was not still has it, and every short
//! key would be reported as an over-read that no maintainer can reproduce.

use inkwell::builder::BuilderError;
use inkwell::llvm_sys::LLVMOpcode;
use inkwell::module::Module;
use inkwell::values::{BasicValue, IntValue};
use std::num::NonZero;

use super::ir::{self, Value};
use super::prepare::definitions;

pub fn narrow(module: &Module<'_>) -> Result<(), BuilderError> {
    let (context, builder) = (module.get_context(), module.get_context().create_builder());
    let blocks = definitions(module).into_iter().flat_map(|function| function.get_basic_blocks());
    let loads: Vec<_> = blocks.flat_map(ir::instructions).filter_map(|load| Some((load, kept_bits(load)?))).collect();
    for (load, (word, bits)) in loads {
        let (Some(old), Ok(narrow)) = (load.as_instruction(), context.custom_width_int_type(bits)) else { continue };
        let Some(address) = old.get_operand(0).and_then(|operand| operand.value()) else { continue };
        builder.position_before(&old);
        load.lend_location(&builder);
        let low = builder.build_load(narrow, address.into_pointer_value(), "")?;
        // Alignment would let the code generator widen it again.
        _ = low.as_instruction_value().map(|low| low.set_alignment(1));
        word.replace_all_uses_with(builder.build_int_z_extend(low.into_int_value(), word.get_type(), "")?);
    }
    Ok(())
}

/// A naturally aligned load of which only the lower bytes are used, and how many bits those are.
fn kept_bits(load: Value<'_>) -> Option<(IntValue<'_>, NonZero<u32>)> {
    let word = load.as_integer().filter(|_| load.is(LLVMOpcode::LLVMLoad))?;
    let (width, mut users) = (word.get_type().get_bit_width(), load.users());
    let and = users.next().filter(|user| user.is(LLVMOpcode::LLVMAnd) && users.next().is_none())?;
    let mask =
        and.operands().find(|operand| operand.is_integer_constant())?.as_integer()?.get_zero_extended_constant()?;
    let bits =
        Some(mask.trailing_ones()).filter(|bits| bits % 8 == 0 && *bits < width && mask.count_ones() == *bits)?;
    let instruction = load.as_instruction()?;
    let plain = !instruction.get_volatile().ok()?
        && instruction.get_atomic_ordering().ok()? == inkwell::AtomicOrdering::NotAtomic;
    (plain && instruction.get_alignment().ok()? * 8 >= width).then_some((word, NonZero::new(bits)?))
}
