//! Lists a module's globals and functions in a section, so that the recorder can tell what a pointer points to.

use crate::instrument::graph::is_address_taken;
use crate::instrument::ir::{self, Value};
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::values::{BasicValueEnum, FunctionValue, GlobalValue, PointerValue};

/// A variable that holds a C string.
pub fn text<'c>(module: &Module<'c>, text: &str) -> PointerValue<'c> {
    let contents = module.get_context().const_string(text.as_bytes(), true);
    let global = module.add_global(contents.get_type(), None, "fuzzwright.text");
    global.set_initializer(&contents);
    global.set_linkage(Linkage::Private);
    global.set_alignment(1);
    global.as_pointer_value()
}

pub fn layout(module: &Module<'_>) -> TargetData {
    TargetData::create(&module.get_data_layout().as_str().to_string_lossy())
}

/// Adds the rows that the recorder reads as `Symbol`s. `is_library` says whose a function is, or with `None` the variables.
pub fn add<'c>(module: &Module<'c>, is_library: &dyn Fn(Option<FunctionValue<'c>>) -> bool) {
    let layout = layout(module);
    let kind = |letter: u8, function| if is_library(function) { letter.to_ascii_uppercase() } else { letter };
    let mut rows: Vec<(GlobalValue, u64, u8)> = Vec::new();
    for global in module.get_globals().filter(|global| is_listed(*global)) {
        let size = global.get_initializer().map_or(0, |contents| layout.get_abi_size(&contents.get_type()));
        rows.push((global, size, kind(if global.is_constant() { b'c' } else { b'v' }, None)));
    }
    for function in module.get_functions() {
        let is_defined = function.count_basic_blocks() > 0 && function.get_linkage() != Linkage::AvailableExternally;
        if is_address_taken(Value::of(function)) || (is_defined && function.get_linkage() == Linkage::External) {
            let kind = if is_defined { kind(b'f', Some(function)) } else { b'x' };
            rows.extend((function.get_intrinsic_id() == 0).then(|| (function.as_global_value(), 0, kind)));
        }
    }
    let context = module.get_context();
    let word = |number: u64| BasicValueEnum::from(context.i64_type().const_int(number, false));
    let row = |(global, size, kind): (GlobalValue<'c>, u64, u8)| {
        let is_named =
            matches!(kind, b'f' | b'F' | b'x') || (is_library(None) && global.get_linkage() != Linkage::Private);
        let name = text(module, &if is_named { Value::of(global).name() } else { String::new() });
        context
            .const_struct(&[global.as_pointer_value().into(), word(size), name.into(), word(kind.into())], false)
            .into()
    };
    let rows: Vec<BasicValueEnum> = rows.into_iter().map(row).collect();
    if !rows.is_empty() {
        let rows = ir::array(&rows);
        let table = module.add_global(rows.get_type(), None, "fuzzwright.symbols");
        table.set_initializer(&rows);
        table.set_linkage(Linkage::Internal);
        table.set_section(Some("fuzzwright_symbols"));
        table.set_alignment(8);
    }
}

/// Whether a variable is defined here, at one address that is sure to be in the program.
fn is_listed(global: GlobalValue<'_>) -> bool {
    let may_be_discarded =
        global.get_comdat().is_some() && matches!(global.get_linkage(), Linkage::Private | Linkage::Internal);
    !global.is_declaration()
        && !global.is_thread_local()
        && !may_be_discarded
        && global.get_linkage() != Linkage::AvailableExternally
        && !global.get_name().to_bytes().starts_with(b"llvm.")
        && global.get_section() != Some(c"llvm.metadata")
}
