//! Stands between the library and the allocator, even where the library calls that through a pointer.
//!
//! Freeing a built object does nothing, and resizing one leaves it where it is, since it has room to spare. Asking for
//! a huge block ends the call: made-up sizes do that all the time, and a sanitizer's report costs far more than a run.

use super::ir::{ModuleWriter, operands};
use super::{Error, libc};
use fuzzwright_analyzer::value::Value;
use fuzzwright_wire::lazy::{ARENA, OBJECT_SIZE};
use inkwell::IntPredicate;
use inkwell::module::Linkage;
use inkwell::values::{FunctionValue, IntValue, PointerValue};

/// A guess: well above what a short input needs, and below what the sanitizer refuses while fuzzing.
const MAX_ALLOCATION: u64 = 16 << 20;

/// Routes every use of `function`, a declaration, through a shield if it is one of the allocator's.
pub fn shield<'c>(writer: &ModuleWriter<'_, 'c>, function: FunctionValue<'c>) -> Result<(), Error> {
    let name = function.get_name().to_string_lossy().into_owned();
    let parameter = |position: usize| Value::of(writer.module, function).parameter(position as u32);
    let factors = libc::allocation_factors(&name);
    let allocates = !factors.is_empty() && factors.iter().all(|&at| parameter(at).and_then(Value::bits) == Some(64));
    let takes_block = parameter(0).is_some_and(Value::is_pointer);
    let returns_block = function.get_type().get_return_type().is_some_and(|returns| returns.is_pointer_type());
    let resizes = allocates && takes_block && returns_block && name == "realloc";
    let frees = takes_block && libc::is_deallocator(&name);
    if !allocates && !frees {
        return Ok(());
    }

    let builder = &writer.builder;
    let shield = writer.define(&format!("fuzzwright.{name}"), function.get_type(), Linkage::Internal);
    function.replace_all_uses_with(shield);
    let mut arguments = shield.get_params();
    if allocates {
        refuse_huge(writer, shield, factors.iter().map(|&position| arguments[position].into_int_value()))?;
    }
    if resizes {
        resize_in_place(writer, shield, arguments[0].into_pointer_value(), arguments[1].into_int_value())?;
    }
    if resizes || frees {
        let block = arguments[0].into_pointer_value();
        arguments[0] = builder.build_select(writer.is_low(block)?, block.get_type().const_null(), block, "")?;
    }
    let result = builder.build_call(function, &operands(&arguments), "")?.try_as_basic_value().basic();
    builder.build_return(result.as_ref().map(|value| value as _))?;
    Ok(())
}

fn refuse_huge<'c>(
    writer: &ModuleWriter<'_, 'c>,
    shield: FunctionValue<'c>,
    factors: impl Iterator<Item = IntValue<'c>>,
) -> Result<(), Error> {
    let ModuleWriter { context, builder, .. } = writer;
    // Or-ing in the factors catches a product that wraps round.
    let (mut product, mut bits) = (writer.word(1), writer.word(0));
    for factor in factors {
        product = builder.build_int_mul(product, factor, "")?;
        bits = builder.build_or(bits, builder.build_or(factor, product, "")?, "")?;
    }
    let [huge, go] = ["huge", "go"].map(|name| context.append_basic_block(shield, name));
    let is_huge = builder.build_int_compare(IntPredicate::UGE, bits, writer.word(MAX_ALLOCATION), "")?;
    builder.build_conditional_branch(is_huge, huge, go)?;

    builder.position_at_end(huge);
    writer.abandon()?;
    builder.build_unconditional_branch(go)?;
    builder.position_at_end(go);
    Ok(())
}

fn resize_in_place<'c>(
    writer: &ModuleWriter<'_, 'c>,
    shield: FunctionValue<'c>,
    block: PointerValue<'c>,
    size: IntValue<'c>,
) -> Result<(), Error> {
    let ModuleWriter { context, builder, .. } = writer;
    let [stay, go] = ["stay", "go"].map(|name| context.append_basic_block(shield, name));
    let fits = builder.build_int_compare(IntPredicate::ULE, size, writer.word(OBJECT_SIZE as u64 / 2), "")?;
    let address = builder.build_ptr_to_int(block, context.i64_type(), "")?;
    let is_above_null = builder.build_int_compare(IntPredicate::UGE, address, writer.word(ARENA), "")?;
    let is_built = builder.build_and(writer.is_low(block)?, is_above_null, "")?;
    builder.build_conditional_branch(builder.build_and(is_built, fits, "")?, stay, go)?;
    builder.position_at_end(stay);
    builder.build_return(Some(&block))?;
    builder.position_at_end(go);
    Ok(())
}
