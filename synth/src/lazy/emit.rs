//! Translates a lazy plan into a module that defines `LLVMFuzzerTestOneInput`.

use super::ir::ModuleWriter;
use super::sites::pointer_flags;
use super::{Argument, Error, LazyCall, LazyPlan, Order, verify};
use fuzzwright_wire::lazy::{Access, Site};
use inkwell::IntPredicate;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Linkage;
use inkwell::targets::TargetMachine;
use inkwell::values::FunctionValue;

/// Room for glibc's `jmp_buf`, in words.
const JUMP_BUFFER: u32 = 32;

/// The driver as textual IR. It links with the output of [`super::hook`] and the runtime.
pub fn emit(plan: &LazyPlan) -> Result<String, Error> {
    let faults = verify(plan);
    if !faults.is_empty() {
        return Err(Error::Plan { name: plan.name.clone(), faults });
    }
    let context = Context::create();
    let module = context.create_module(&plan.name);
    module.set_triple(&TargetMachine::get_default_triple());
    let writer = ModuleWriter::new(&module);
    let steps = plan.calls.iter().map(|call| step(&writer, call)).collect::<Result<Vec<_>, _>>()?;
    test_one_input(&writer, plan.order, &steps)?;
    writer.verify()?;

    let comment: String = plan.to_string().lines().map(|line| format!("; {line}\n")).collect();
    Ok(format!("{comment}\n{}", module.print_to_string().to_string()))
}

fn test_one_input<'c>(writer: &ModuleWriter<'_, 'c>, order: Order, steps: &[FunctionValue<'c>]) -> Result<(), Error> {
    let ModuleWriter { context, builder, .. } = writer;
    let ty = context.i32_type().fn_type(&[writer.pointer_type().into(), context.i64_type().into()], false);
    let function = writer.define("LLVMFuzzerTestOneInput", ty, Linkage::External);
    let input = function.get_params();
    input.iter().zip(["data", "size"]).for_each(|(parameter, name)| parameter.set_name(name));
    writer.call("fuzzwright_lazy_begin", &input)?;
    match order {
        Order::InTurn => steps.iter().try_for_each(|&step| builder.build_call(step, &[], "").map(drop))?,
        Order::Chosen => {
            let pick = writer.ask(
                "fuzzwright_lazy_pick",
                context.i32_type(),
                &[writer.int(steps.len() as u32).into()],
                "pick",
            )?;
            let cases: Vec<_> = (0..steps.len() as u32)
                .map(|index| (writer.int(index), context.append_basic_block(function, "picked")))
                .collect();
            let done = context.append_basic_block(function, "done");
            builder.build_switch(pick.into_int_value(), done, &cases)?;
            for (&(_, block), &step) in cases.iter().zip(steps) {
                builder.position_at_end(block);
                builder.build_call(step, &[], "")?;
                builder.build_unconditional_branch(done)?;
            }
            builder.position_at_end(done);
        }
    }
    writer.call("fuzzwright_lazy_end", &[])?;
    builder.build_return(Some(&writer.int(0)))?;
    Ok(())
}

/// A function that makes one call, and returns whether the call does, throws, or is abandoned by the runtime.
fn step<'c>(writer: &ModuleWriter<'_, 'c>, call: &LazyCall) -> Result<FunctionValue<'c>, Error> {
    let ModuleWriter { module, context, builder, .. } = writer;
    let name = format!("fuzzwright.call.{}", call.symbol);
    let function = writer.define(&name, context.void_type().fn_type(&[], false), Linkage::Internal);
    function.add_attribute(AttributeLoc::Function, writer.attribute("noinline"));
    let [run, returned, threw, failed] =
        ["run", "returned", "threw", "failed"].map(|name| context.append_basic_block(function, name));
    let key = writer.int(call.key()).into();
    let leave = |has_returned: u32| -> Result<(), Error> {
        writer.call("fuzzwright_lazy_leave", &[key, writer.int(has_returned).into()])?;
        Ok(builder.build_return(None).map(drop)?)
    };

    let exit = [builder.build_alloca(context.i64_type().array_type(JUMP_BUFFER), "exit")?.into()];
    let setjmp = writer.declare("_setjmp", Some(context.i32_type().into()), &exit);
    setjmp.add_attribute(AttributeLoc::Function, writer.attribute("returns_twice"));
    let jumped = writer.ask("_setjmp", context.i32_type(), &exit, "jumped")?.into_int_value();
    let abandoned = builder.build_int_compare(IntPredicate::NE, jumped, writer.int(0), "abandoned")?;
    builder.build_conditional_branch(abandoned, failed, run)?;

    builder.position_at_end(run);
    writer.call("fuzzwright_lazy_enter", &[key, exit[0]])?;
    let mut arguments = Vec::new();
    for (number, argument) in (1..).zip(&call.arguments) {
        let label = format!("arg{number}");
        let site = |access, flags| Site::new(access, Site::ARGUMENT | flags);
        arguments.push(match argument {
            Argument::Number { bits, constants } => writer.number(*bits, site(Access::Number, 0), constants, &label)?,
            Argument::Pointer { nullable, related } => {
                writer.pointer(site(Access::Pointer, pointer_flags(*nullable, *related)), &label)?
            }
            Argument::Loaded => writer.pointer(site(Access::Pointer, 0), &label)?,
        });
    }
    builder.build_invoke(writer.declare(&call.entry_symbol(), None, &arguments), &arguments, returned, threw, "")?;

    builder.position_at_end(returned);
    leave(1)?;

    // `catch (...) {}`
    builder.position_at_end(threw);
    let personality = module
        .get_function("__gxx_personality_v0")
        .unwrap_or_else(|| module.add_function("__gxx_personality_v0", context.i32_type().fn_type(&[], true), None));
    let ty = context.struct_type(&[writer.pointer_type().into(), context.i32_type().into()], false);
    let caught =
        builder.build_landing_pad(ty, personality, &[writer.pointer_type().const_null().into()], false, "caught")?;
    let exception = builder.build_extract_value(caught.into_struct_value(), 0, "exception")?;
    writer.ask("__cxa_begin_catch", writer.pointer_type(), &[exception], "")?;
    writer.call("__cxa_end_catch", &[])?;
    builder.build_unconditional_branch(failed)?;

    builder.position_at_end(failed);
    leave(0)?;
    Ok(function)
}
