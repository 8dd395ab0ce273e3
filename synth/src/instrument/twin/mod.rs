//! Instruments the two halves of a recording twin: a test program that logs its calls into the library.
//!
//! The library gets a mark wherever a driver's copy has a counter, so the tests' coverage can be set beside ours. The
//! client gets hooks. Each half lists its globals and functions for the recorder.

mod client;
mod table;

use super::counters::position_at_start;
use super::{Error, counted_flows, ir, prepare, read, shape, write};
use inkwell::context::Context;
use inkwell::module::Linkage;
use std::collections::BTreeSet;
use std::path::Path;

pub use client::hook_client;

/// The recorder maps a file over the marks, so they are whole pages.
const PAGE: usize = 4096;

/// What a twin's library holds.
pub struct Marked {
    /// Each function's symbol and how many marks it has, in the order of the marks.
    pub functions: Vec<(String, u32)>,
    /// The functions that a client can link to.
    pub exported: BTreeSet<String>,
    /// The size in bytes of the array `fuzzwright_marks`.
    pub size: usize,
}

/// Writes to `out` the module in `bitcode`, with code that sets a byte to 1 for each edge that runs.
pub fn mark_library(bitcode: &Path, out: &Path) -> Result<Marked, Error> {
    let context = Context::create();
    let module = read(&context, bitcode)?;
    shape(&module, bitcode)?;
    let flows = counted_flows(&module);
    table::add(&module, &|_| true);
    let counted =
        |flow: &super::ControlFlow| (0..flow.blocks.len()).filter(|&block| flow.needs_counter(block)).count() as u32;
    let functions: Vec<_> = flows.iter().map(|flow| (ir::Value::of(flow.function).name(), counted(flow))).collect();
    let size = (functions.iter().map(|(_, count)| *count as usize).sum::<usize>()).next_multiple_of(PAGE);

    let (builder, byte) = (context.create_builder(), context.i8_type());
    let marks = module.add_global(byte.array_type(size as u32), None, "fuzzwright_marks");
    marks.set_initializer(&byte.array_type(size as u32).const_zero());
    marks.set_alignment(PAGE as u32);
    marks.set_visibility(inkwell::GlobalVisibility::Hidden);
    let blocks = flows.iter().flat_map(|flow| {
        flow.blocks.iter().enumerate().filter(|&(position, _)| flow.needs_counter(position)).map(|(_, &block)| block)
    });
    for (index, block) in (0..).zip(blocks) {
        position_at_start(&builder, block);
        builder.build_store(ir::offset(marks.as_pointer_value(), index), byte.const_int(1, false))?;
    }

    let is_exported = |linkage| !matches!(linkage, Linkage::Internal | Linkage::Private);
    let exported = flows.iter().filter(|flow| is_exported(flow.function.get_linkage())).flat_map(|flow| {
        let function = ir::Value::of(flow.function);
        let is_alias = |user: &ir::Value| user.kind() == inkwell::llvm_sys::LLVMValueKind::LLVMGlobalAliasValueKind;
        function.users().filter(is_alias).chain([function]).map(ir::Value::name)
    });
    let exported = exported.collect();
    prepare::adopt_copies(&module);
    module.strip_debug_info();
    write(&module, out)?;
    Ok(Marked { functions, exported, size })
}
