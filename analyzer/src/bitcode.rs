//! Loading a module in the form that the analyses expect.

use inkwell::OptimizationLevel;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetTriple};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {reason}; rebuild it with `clang -c -emit-llvm`", path.display())]
    Unreadable { path: PathBuf, reason: String },
    #[error("LLVM could not run `{passes}`: {reason}; `fuzzwright doctor` checks the installation")]
    Passes { passes: String, reason: String },
}

/// Reads bitcode or textual IR as it is. LLVM's reader can crash on damaged files, so `path` must have been verified.
pub fn parse<'ctx>(context: &'ctx Context, path: &Path) -> Result<Module<'ctx>, Error> {
    let unreadable = |reason: String| Error::Unreadable { path: path.to_owned(), reason: reason.trim().to_owned() };
    let buffer = MemoryBuffer::create_from_file(path).map_err(|error| unreadable(error.to_string()))?;
    context.create_module_from_ir(buffer).map_err(|error| unreadable(error.to_string()))
}

/// Reads a module and moves its locals into registers, so that `-O0` code looks like optimized code. Nothing is inlined,
/// and copies of other libraries' functions become declarations.
pub fn load<'ctx>(context: &'ctx Context, path: &Path) -> Result<Module<'ctx>, Error> {
    let module = parse(context, path)?;
    normalize(&module)?;
    Ok(module)
}

/// The second half of [`load`], for a module that is already in memory.
pub fn normalize(module: &Module<'_>) -> Result<(), Error> {
    const PASSES: &str = "elim-avail-extern,function(sroa)";
    crate::allocator::set_aside(module);
    let optnone = Attribute::get_named_enum_kind_id("optnone");
    for function in module.get_functions() {
        function.remove_enum_attribute(AttributeLoc::Function, optnone);
    }

    let failed = |reason: String| Error::Passes { passes: PASSES.to_owned(), reason };
    Target::initialize_x86(&InitializationConfig::default());
    let triple = TargetTriple::create("x86_64-unknown-linux-gnu");
    let machine = Target::from_triple(&triple)
        .map_err(|error| failed(error.to_string()))?
        .create_target_machine(&triple, "", "", OptimizationLevel::None, RelocMode::PIC, CodeModel::Default)
        .ok_or_else(|| failed("it has no x86-64 back end".to_owned()))?;
    module.run_passes(PASSES, &machine, PassBuilderOptions::create()).map_err(|error| failed(error.to_string()))
}

/// Gives the heap's free pages back to the system. LLVM frees a module in small pieces, which glibc would keep.
pub fn trim_heap() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}
