//! Traces comparisons and switches for libFuzzer, behind a gate.
//!
//! A call for every comparison roughly halves a parser's speed, and most runs learn nothing from them. So a block's
//! callbacks sit together in a cold block before its terminator, entered only while `fuzzwright_trace_compares` is set.

use inkwell::IntPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::llvm_sys::LLVMOpcode;
use inkwell::module::{Linkage, Module};
use inkwell::types::BasicMetadataTypeEnum;
use inkwell::values::{BasicValueEnum, IntValue, PointerValue};

use super::counters::{load, switchboard};
use super::flow::ControlFlow;
use super::ir::{self, Value};
use super::pieces::Divider;

/// Tells the code generator to move callbacks out of line and to spill registers there. SanitizerCoverage's figure.
const ODDS_AGAINST_TRACING: u64 = 100_000;

enum CompareSite<'c> {
    /// A constant operand, if there is one, comes first.
    Compare(IntValue<'c>, IntValue<'c>),
    Switch(IntValue<'c>, Vec<u64>),
}

pub fn add<'c>(module: &Module<'c>, flows: &[ControlFlow<'c>], divider: &mut Divider) -> Result<(), BuilderError> {
    let context = module.get_context();
    let gate = switchboard(module, "fuzzwright_trace_compares", context.i8_type().const_int(1, false));
    for flow in flows {
        let function = Value::of(flow.function).name();
        let mut tracer = Tracer { module, builder: context.create_builder(), gate, function, tables: Vec::new() };
        for &block in &flow.blocks {
            let sites: Vec<_> = ir::instructions(block).filter_map(|at| Some((at, site(at)?))).collect();
            if !sites.is_empty() && ir::can_move_terminator(block) {
                tracer.trace(block, sites)?;
            }
        }
        tracer.tables.into_iter().for_each(|table| divider.add(&tracer.function, table));
    }
    Ok(())
}

fn site(instruction: Value<'_>) -> Option<CompareSite<'_>> {
    let mut operands = instruction.operands();
    match instruction.opcode()? {
        LLVMOpcode::LLVMICmp => {
            let (mut first, mut second) = (operands.next()?, operands.next()?);
            if second.is_integer_constant() {
                (first, second) = (second, first);
            }
            let is_wanted = matches!(first.as_integer()?.get_type().get_bit_width(), 8 | 16 | 32 | 64)
                && !second.is_integer_constant()
                && !is_loop_counter(first)
                && !is_loop_counter(second);
            is_wanted.then_some(CompareSite::Compare(first.as_integer()?, second.as_integer()?))
        }
        LLVMOpcode::LLVMSwitch => {
            let subject = operands.next()?.as_integer().filter(|value| value.get_type().get_bit_width() <= 64)?;
            let cases = instruction.cases();
            (!cases.is_empty() && !subject.is_const()).then_some(CompareSite::Switch(subject, cases))
        }
        _ => None,
    }
}

/// Whether `value` starts at a constant and goes up or down by a constant each time round a loop. Such a number is
/// nowhere in the input, so libFuzzer could do nothing with it.
fn is_loop_counter(value: Value<'_>) -> bool {
    fn stepped_from(step: Value<'_>) -> Option<Value<'_>> {
        let mut operands = step.operands();
        let is_step = step.is(LLVMOpcode::LLVMAdd) || step.is(LLVMOpcode::LLVMSub);
        let (from, by) = (operands.next()?, operands.next()?);
        (is_step && by.is_integer_constant()).then_some(from)
    }
    let phi = stepped_from(value).unwrap_or(value);
    phi.is(LLVMOpcode::LLVMPHI)
        && phi.operands().any(|incoming| stepped_from(incoming) == Some(phi))
        && phi.operands().all(|incoming| incoming.is_integer_constant() || stepped_from(incoming) == Some(phi))
}

struct Tracer<'m, 'c> {
    module: &'m Module<'c>,
    builder: Builder<'c>,
    gate: PointerValue<'c>,
    function: String,
    /// The names of the variables that have been added.
    tables: Vec<String>,
}

impl<'c> Tracer<'_, 'c> {
    fn trace(&mut self, block: BasicBlock<'c>, sites: Vec<(Value<'c>, CompareSite<'c>)>) -> Result<(), BuilderError> {
        let (context, builder) = (self.module.get_context(), &self.module.get_context().create_builder());
        let callbacks = context.insert_basic_block_after(block, "");
        let tail = context.insert_basic_block_after(callbacks, "");
        ir::move_terminator(builder, block, tail);

        builder.position_at_end(block);
        let closed = context.i8_type().const_zero();
        let is_open = builder.build_int_compare(IntPredicate::NE, load(builder, self.gate, closed)?, closed, "")?;
        let weight = |weight| context.i32_type().const_int(weight, false).into();
        let odds = [context.metadata_string("branch_weights").into(), weight(1), weight(ODDS_AGAINST_TRACING)];
        builder
            .build_conditional_branch(is_open, callbacks, tail)?
            .set_metadata(context.metadata_node(&odds), context.get_kind_id("prof"))
            .expect("it is a node");

        self.builder.position_at_end(callbacks);
        for (instruction, site) in sites {
            instruction.lend_location(&self.builder);
            match site {
                CompareSite::Compare(first, second) => self.trace_compare(first, second)?,
                CompareSite::Switch(subject, cases) => self.trace_switch(subject, cases)?,
            }
        }
        self.builder.build_unconditional_branch(tail).map(drop)
    }

    fn trace_compare(&self, first: IntValue<'c>, second: IntValue<'c>) -> Result<(), BuilderError> {
        let kind = if first.is_constant_int() { "const_cmp" } else { "cmp" };
        let bytes = first.get_type().get_bit_width() / 8;
        self.call(&format!("__sanitizer_cov_trace_{kind}{bytes}"), [first.into(), second.into()])
    }

    fn trace_switch(&mut self, subject: IntValue<'c>, mut cases: Vec<u64>) -> Result<(), BuilderError> {
        let wide = self.module.get_context().i64_type();
        cases.sort_unstable();
        let header = [cases.len() as u64, subject.get_type().get_bit_width().into()];
        let words: Vec<_> = header.into_iter().chain(cases).map(|word| wide.const_int(word, false)).collect();
        let words = wide.const_array(&words);
        let name = format!("__sancov_gen_cov_switch_values.{}_{}", self.function, self.tables.len());
        let table = self.module.add_global(words.get_type(), None, &name);
        self.tables.push(Value::of(table).name());
        table.set_initializer(&words);
        table.set_linkage(Linkage::Private);
        let subject = self.builder.build_int_z_extend_or_bit_cast(subject, wide, "")?;
        self.call("__sanitizer_cov_trace_switch", [subject.into(), table.as_pointer_value().into()])
    }

    fn call(&self, name: &str, arguments: [BasicValueEnum<'c>; 2]) -> Result<(), BuilderError> {
        let context = self.module.get_context();
        let attribute = |name| context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
        let callback = self.module.get_function(name).unwrap_or_else(|| {
            let parameters = arguments.map(|argument| BasicMetadataTypeEnum::from(argument.get_type()));
            let callback = self.module.add_function(name, context.void_type().fn_type(&parameters, false), None);
            callback.add_attribute(AttributeLoc::Function, attribute("nounwind"));
            // libFuzzer tells comparisons apart by the address that the callback returns to.
            callback.add_attribute(AttributeLoc::Function, attribute("nomerge"));
            for (index, _) in (0..).zip(parameters).filter(|(_, parameter)| parameter.is_int_type()) {
                callback.add_attribute(AttributeLoc::Param(index), attribute("zeroext"));
            }
            callback
        });
        self.builder.build_call(callback, &arguments.map(Into::into), "").map(drop)
    }
}
