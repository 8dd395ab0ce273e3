//! Makes a module that was built without sanitizer flags look as if it had been built with them.

use fuzzwright_intake::SANITIZER_AWARE;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{Linkage, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetMachine};
use inkwell::values::FunctionValue;
use inkwell::{GlobalVisibility, OptimizationLevel};

use super::ir::Value;
use super::{Error, ir};

/// What the library's own `main` is renamed to, out of the way of libFuzzer's.
pub const RENAMED_MAIN: &str = "fuzzwright_library_main";

/// Takes unoptimized code out of its stack slots, and drops handlers for exceptions that cannot be thrown, which would
/// look like code to reach. It inlines nothing.
const CLEAN_UP: &str = "function(sroa,early-cse,simplifycfg),cgscc(function-attrs,function(simplifycfg))";

/// The functions whose bodies end up in the object and can take more instructions.
pub fn definitions<'c>(module: &Module<'c>) -> Vec<FunctionValue<'c>> {
    let is_naked = |function: &FunctionValue| has(*function, "naked");
    let is_emitted = |f: &FunctionValue| f.count_basic_blocks() > 0 && f.get_linkage() != Linkage::AvailableExternally;
    module.get_functions().filter(|function| is_emitted(function) && !is_naked(function)).collect()
}

/// Marks for AddressSanitizer every function that has not opted out, and moves aside `main` and the library's own
/// allocator.
pub fn sanitize(module: &Module<'_>) {
    fuzzwright_analyzer::allocator::set_aside(module);
    let context = module.get_context();
    for function in definitions(module).into_iter().chain(copies(module)) {
        if function.get_string_attribute(AttributeLoc::Function, SANITIZER_AWARE).is_none() {
            add(function, "sanitize_address");
        }
        function.add_attribute(AttributeLoc::Function, context.create_string_attribute("frame-pointer", "all"));
        // A tail call would drop its caller from the stack that a finding is blamed by.
        function.add_attribute(AttributeLoc::Function, context.create_string_attribute("disable-tail-calls", "true"));
        if function.get_name() == c"main" {
            function.as_global_value().set_name(RENAMED_MAIN);
        }
    }
}

/// The bodies that headers gave for functions that another library defines, such as `std::string`'s methods.
fn copies<'c>(module: &Module<'c>) -> Vec<FunctionValue<'c>> {
    module.get_functions().filter(|function| function.get_linkage() == Linkage::AvailableExternally).collect()
}

/// Makes calls go to the module's copies, which are checked, and not to the other library's code, which is not. An
/// ordinary build gets that by inlining. This comes last, so that the copies have no counters.
pub fn adopt_copies(module: &Module<'_>) {
    for function in copies(module) {
        function.as_global_value().set_visibility(GlobalVisibility::Default);
        function.set_linkage(Linkage::Internal);
        if !has(function, "optnone") {
            remove(function, "noinline");
        }
    }
}

/// Brings the module to the shape that is counted: cleaned up, with a block of its own on every critical edge.
pub fn normalize(module: &Module<'_>) -> Result<(), Error> {
    let functions = definitions(module);
    let unoptimized = functions.iter().any(|&function| has(function, "optnone"));
    for function in functions {
        remove(function, "optnone");
        // Keeps branches from being turned into selects, which coverage cannot see.
        add(function, "optforfuzzing");
        if !has(function, "alwaysinline") {
            add(function, "noinline");
        }
        pin(function);
        // Pieces share their static functions, and one may have the name of a function that LLVM knows.
        if Value::of(function).is_local() {
            add(function, "nobuiltin");
        }
    }
    keep_only_lines(module)?;
    let mut passes = Vec::new();
    if unoptimized {
        passes.push(CLEAN_UP);
    }
    passes.push("function(unreachableblockelim,break-crit-edges)");
    run_passes(module, &passes.join(","))?;
    for function in definitions(module) {
        // Counters are writes to memory, and side effects.
        remove(function, "memory");
        remove(function, "speculatable");
    }
    Ok(())
}

/// Drops all debug information but lines. In C++ that would drop linkage names too, which are all that tells one inlined
/// method from another.
fn keep_only_lines(module: &Module<'_>) -> Result<(), Error> {
    match definitions(module).iter().any(|function| function.get_name().to_bytes().starts_with(b"_Z")) {
        true => Ok(()),
        false => run_passes(module, "strip-nonlinetable-debuginfo"),
    }
}

/// Makes sure that the linker keeps this copy of an inline function, since the table of addresses points into it.
fn pin(function: FunctionValue<'_>) {
    ir::leave_comdat(function);
    match function.get_linkage() {
        // libFuzzer instantiates the standard library too, and must not run on copies that count.
        Linkage::LinkOnceODR | Linkage::WeakODR if is_standard(function.get_name().to_bytes()) => {
            function.set_linkage(Linkage::Internal);
        }
        // A strong definition wins over the driver's own copy, which has no counters.
        Linkage::LinkOnceODR | Linkage::WeakODR => function.set_linkage(Linkage::External),
        Linkage::LinkOnceAny => function.set_linkage(Linkage::WeakAny),
        _ => {}
    }
}

/// Whether a mangled name belongs to the C++ standard library or its runtime.
fn is_standard(symbol: &[u8]) -> bool {
    let Some(name) = symbol.strip_prefix(b"_Z") else { return symbol.starts_with(b"__clang_") };
    // Past the marks of a local or nested name and its qualifiers, `S` starts an abbreviation for `std`.
    let start = name.iter().position(|byte| !b"ZNVKRO".contains(byte)).unwrap_or(name.len());
    [&b"S"[..], b"9__gnu_cxx", b"nw", b"na", b"dl", b"da"].iter().any(|prefix| name[start..].starts_with(prefix))
}

pub fn run_passes(module: &Module<'_>, passes: &str) -> Result<(), Error> {
    static TARGET: std::sync::Once = std::sync::Once::new();
    TARGET.call_once(|| Target::initialize_x86(&InitializationConfig::default()));
    let triple = TargetMachine::get_default_triple();
    let machine = Target::from_triple(&triple)
        .ok()
        .and_then(|target| {
            target.create_target_machine(&triple, "", "", OptimizationLevel::Less, RelocMode::PIC, CodeModel::Default)
        })
        .ok_or_else(|| Error::Llvm(format!("no code generator for {triple}")))?;
    module.run_passes(passes, &machine, PassBuilderOptions::create()).map_err(|error| Error::Llvm(error.to_string()))
}

pub fn has(function: FunctionValue<'_>, attribute: &str) -> bool {
    function.get_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(attribute)).is_some()
}

fn add(function: FunctionValue<'_>, attribute: &str) {
    let context = function.get_type().get_context();
    let attribute = context.create_enum_attribute(Attribute::get_named_enum_kind_id(attribute), 0);
    function.add_attribute(AttributeLoc::Function, attribute);
}

pub fn remove(function: FunctionValue<'_>, attribute: &str) {
    function.remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(attribute));
}
