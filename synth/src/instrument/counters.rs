//! Adds the counters, the table of their addresses, the call-sequence hash, and the constructor that tells libFuzzer.

use fuzzwright_wire::input::call_key;
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::llvm_sys::LLVMOpcode;
use inkwell::module::{Linkage, Module};
use inkwell::values::{BasicValue, BasicValueEnum, FunctionValue, GlobalValue, IntValue, PointerValue};
use inkwell::{AddressSpace, GlobalVisibility};

use super::flow::ControlFlow;
use super::ir::{self, Value};
use super::pieces::Divider;

/// SanitizerCoverage's priority: after AddressSanitizer's constructor, before the library's own.
const CONSTRUCTOR_PRIORITY: u64 = 2;

/// The multiplier of FunAFL's Algorithm 1.
const HASH_MULTIPLIER: u64 = 31;

/// Gives counter `n` to the `n`th block of `flows` that needs one, as the graph does.
///
/// Each piece has its own counters and addresses, so that its code is the same whatever comes before it. They follow one
/// another in their sections.
pub fn add<'c>(module: &Module<'c>, flows: &[ControlFlow<'c>], divider: &mut Divider) -> Result<(), BuilderError> {
    let context = module.get_context();
    let builder = context.create_builder();
    let (byte, word, size) = (context.i8_type(), context.i32_type(), context.i64_type());
    let hash = switchboard(module, "fuzzwright_trace_hash", word.const_zero());
    let counted =
        |flow: &ControlFlow<'c>| -> Vec<_> { (0..flow.blocks.len()).filter(|&it| flow.needs_counter(it)).collect() };

    let mut bounds: Vec<[PointerValue; 4]> = Vec::new();
    for group in divider.groups.clone().into_iter().map(|group| &flows[group]) {
        let (first, count) = (Value::of(group[0].function).name(), group.iter().flat_map(counted).count());
        let zeros = byte.array_type(count as u32).const_zero().into();
        let counters = table(module, &format!("counters.{first}"), "__sancov_cntrs", zeros);
        let mut addresses: Vec<BasicValueEnum> = Vec::with_capacity(2 * count);
        for (flow, position) in group.iter().flat_map(|flow| counted(flow).into_iter().map(move |it| (flow, it))) {
            position_at_start(&builder, flow.blocks[position]);
            let counter = ir::offset(counters.as_pointer_value(), addresses.len() as u64 / 2);
            let hits = load(&builder, counter, byte.const_zero())?;
            store(&builder, counter, builder.build_int_add(hits, byte.const_int(1, false), "")?)?;

            let is_entry = position == 0;
            if is_entry {
                let number = word.const_int(call_key(&Value::of(flow.function).name()).into(), false);
                let before = load(&builder, hash, word.const_zero())?;
                let shifted = builder.build_int_mul(before, word.const_int(HASH_MULTIPLIER, false), "")?;
                store(&builder, hash, builder.build_int_add(shifted, number, "")?)?;
            }
            // libFuzzer only prints these. The address of the block itself would make LLVM read every function to get at one.
            let address = flow.function.as_global_value().as_pointer_value();
            let flags = size.const_int(is_entry.into(), false).const_to_pointer(address.get_type());
            addresses.extend([address.as_basic_value_enum(), flags.as_basic_value_enum()]);
        }
        let addresses = table(module, &format!("addresses.{first}"), "__sancov_pcs", ir::array(&addresses));
        addresses.set_alignment(8);
        [counters, addresses].into_iter().for_each(|table| divider.add(&first, Value::of(table).name()));
        let [counters, addresses] = [counters, addresses].map(GlobalValue::as_pointer_value);
        bounds.push([
            counters,
            ir::offset(counters, count as u64),
            addresses,
            ir::offset(addresses, 16 * count as u64),
        ]);
    }
    let (Some(first), Some(last)) = (bounds.first(), bounds.last()) else { return Ok(()) };
    register(
        module,
        [("__sanitizer_cov_8bit_counters_init", first[0], last[1]), ("__sanitizer_cov_pcs_init", first[2], last[3])],
    )
}

/// A variable shared with the runtime. It is weak, so that the object links with the runtime or without it.
pub fn switchboard<'c>(module: &Module<'c>, name: &str, initial: IntValue<'c>) -> PointerValue<'c> {
    let global = module.add_global(initial.get_type(), None, name);
    global.set_initializer(&initial);
    global.set_linkage(Linkage::WeakAny);
    global.set_visibility(GlobalVisibility::Hidden);
    global.as_pointer_value()
}

/// Loads an integer of the type of `like`, unseen by AddressSanitizer.
pub fn load<'c>(
    builder: &Builder<'c>,
    from: PointerValue<'c>,
    like: IntValue<'c>,
) -> Result<IntValue<'c>, BuilderError> {
    let value = builder.build_load(like.get_type(), from, "")?.into_int_value();
    exempt(Value::of(value), like);
    Ok(value)
}

fn store<'c>(builder: &Builder<'c>, to: PointerValue<'c>, value: IntValue<'c>) -> Result<(), BuilderError> {
    exempt(Value::of(builder.build_store(to, value)?), value);
    Ok(())
}

fn exempt<'c>(access: Value<'c>, value: IntValue<'c>) {
    let context = value.get_type().get_context();
    if let Some(access) = access.as_instruction() {
        access.set_metadata(context.metadata_node(&[]), context.get_kind_id("nosanitize")).expect("it is a node");
    }
}

/// AddressSanitizer puts no red zones round globals with this prefix, so the section holds the table and nothing else.
fn table<'c>(module: &Module<'c>, name: &str, section: &str, contents: BasicValueEnum<'c>) -> GlobalValue<'c> {
    let global = module.add_global(contents.get_type(), None, &format!("__sancov_gen_{name}"));
    global.set_initializer(&contents);
    // Nothing takes the address of most, and the optimizer would drop a private one.
    global.set_visibility(GlobalVisibility::Hidden);
    global.set_section(Some(section));
    global.set_alignment(1);
    global
}

pub fn position_at_start<'c>(builder: &Builder<'c>, block: BasicBlock<'c>) {
    use LLVMOpcode::{LLVMAlloca, LLVMLandingPad, LLVMPHI};
    let first = ir::instructions(block).find(|i| !matches!(i.opcode(), Some(LLVMPHI | LLVMLandingPad | LLVMAlloca)));
    let first = first.expect("a verified block has a terminator");
    builder.position_before(&first.as_instruction().expect("it is in a block"));
    first.lend_location(builder);
}

/// Adds a constructor that passes the bounds of each table to the function named.
fn register<'c>(
    module: &Module<'c>,
    tables: [(&str, PointerValue<'c>, PointerValue<'c>); 2],
) -> Result<(), BuilderError> {
    let context = module.get_context();
    let builder = context.create_builder();
    let (void, pointer) = (context.void_type(), context.ptr_type(AddressSpace::default()));
    let constructor = module.add_function("sancov.module_ctor", void.fn_type(&[], false), Some(Linkage::Internal));
    builder.position_at_end(context.append_basic_block(constructor, ""));
    for (name, start, end) in tables {
        let signature = void.fn_type(&[pointer.into(), pointer.into()], false);
        let callee = module.get_function(name).unwrap_or_else(|| module.add_function(name, signature, None));
        builder.build_call(callee, &[start.into(), end.into()], "")?;
    }
    builder.build_return(None)?;
    run_at_start(module, constructor);
    Ok(())
}

fn run_at_start<'c>(module: &Module<'c>, constructor: FunctionValue<'c>) {
    const LIST: &str = "llvm.global_ctors";
    let context = module.get_context();
    let mut entries = Vec::new();
    if let Some(old) = module.get_global(LIST) {
        entries.extend(old.get_initializer().into_iter().flat_map(ir::elements));
        ir::delete(old);
    }
    let address = constructor.as_global_value().as_pointer_value();
    let priority = context.i32_type().const_int(CONSTRUCTOR_PRIORITY, false);
    entries.push(
        context.const_struct(&[priority.into(), address.into(), address.get_type().const_null().into()], false).into(),
    );
    let entries = ir::array(&entries);
    let list = module.add_global(entries.get_type(), None, LIST);
    list.set_initializer(&entries);
    list.set_linkage(Linkage::Appending);
}
