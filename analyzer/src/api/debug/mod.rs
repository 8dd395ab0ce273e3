//! Reads the interface from debug info, and writes the declarations that a header would have given.
//!
//! Every exported function counts as public. Of C++, only free functions are listed: debug info does not hold the
//! inline members that a class needs in order to be used.

mod layout;
mod names;
mod records;
mod snippets;
mod types;

use super::headers::SystemNames;
use super::metadata::{Node, Subprogram};
use super::source::is_identifier;
use super::spelling::{name_uniquely, parameter_list};
use super::symbols::Symbols;
use super::{Api, Declaration, Form, Param, TypeOrigin};
use fuzzwright_intake::Toolchain;
use inkwell::GlobalVisibility;
use inkwell::module::{Linkage, Module};
use inkwell::values::GlobalValue;
use names::{Space, TypeNames};
use records::RecordIndex;
use std::collections::HashMap;
use types::Types;

/// A function that other programs can call.
struct Export<'m> {
    /// The name that a caller links against.
    link_name: String,
    /// The function with the body. It differs from `link_name` for an alias.
    symbol: String,
    subprogram: Subprogram<'m>,
    ty: Node<'m>,
    is_hidden: bool,
}

pub fn read(module: &Module, symbols: &Symbols, toolchain: &Toolchain) -> Api {
    let exports = exports(module, symbols);
    if exports.is_empty() {
        return Api::default();
    }
    let names = TypeNames::new(symbols.language, SystemNames::read(toolchain));
    let mut types =
        Types::new(symbols.language, names, RecordIndex::new(exports.iter().map(|export| export.ty).collect()));
    // Functions choose their names first, since those are the ones that people know.
    let named: Vec<_> = exports.iter().filter_map(|export| Some((export, name(export, &mut types.names)?))).collect();
    let mut functions: Vec<Declaration> =
        named.iter().filter_map(|(export, (scope, name))| declare(export, scope, name, &mut types)).collect();
    shorten_ids(&mut functions);
    let variables = module.get_globals().filter_map(|global| declare_variable(global, symbols, &mut types)).collect();
    // An `int` parameter may take the values of an enum that no signature mentions.
    let mut units: Vec<Node> = exports.iter().filter_map(|export| export.subprogram.unit()).collect();
    units.dedup();
    for enumeration in units.into_iter().flat_map(Node::enumerations).filter(|&node| !types::is_system(node)) {
        types.convert(Some(enumeration), "");
    }
    types.read_records();
    Api { origin: TypeOrigin::DebugInfo, functions, variables, snippets: types.snippets.finish(), ..types.api }
}

/// The exported functions that have types, in source order.
fn exports<'m>(module: &Module<'m>, symbols: &Symbols) -> Vec<Export<'m>> {
    let export = |(link_name, symbol): (&str, &str)| {
        let function = module.get_function(symbol)?;
        let is_inline =
            matches!(function.get_linkage(), Linkage::LinkOnceAny | Linkage::LinkOnceODR | Linkage::WeakODR);
        let is_program = link_name == "main" || link_name.starts_with("LLVMFuzzer");
        let subprogram = Subprogram::of(function).filter(|_| !is_inline && !is_program)?;
        let is_hidden = function.as_global_value().get_visibility() == GlobalVisibility::Hidden && link_name == symbol;
        Some(Export { link_name: link_name.into(), symbol: symbol.into(), ty: subprogram.ty()?, subprogram, is_hidden })
    };
    let mut exports: Vec<Export> = symbols.functions().filter_map(export).collect();
    // A static library may be built with everything hidden. Visibility then says nothing.
    if exports.iter().any(|export| !export.is_hidden) {
        exports.retain(|export| !export.is_hidden);
    }
    exports.sort_by_cached_key(|export| (export.subprogram.node.file(), export.subprogram.line()));
    exports
}

/// The namespace and the name under which to declare a function.
fn name(export: &Export, names: &mut TypeNames) -> Option<(String, String)> {
    let (scope, wanted) = if export.link_name.starts_with("_Z") {
        (types::namespace(export.subprogram.node)?, export.subprogram.node.name())
    } else {
        (String::new(), export.link_name.clone())
    };
    let name = is_identifier(&wanted).then(|| names.claim(Space::Ordinary, &scope, &wanted, "function").0)?;
    Some((scope, name))
}

fn declare<'m>(export: &Export<'m>, scope: &str, name: &str, types: &mut Types<'m>) -> Option<Declaration> {
    let (result, nodes, variadic) = types::split_signature(export.ty);
    let returns = types.passed(result, &format!("{name}_result"))?.unqualified();
    let mut param_names = export.subprogram.parameter_names();
    let mut params = Vec::new();
    for (position, node) in nodes.into_iter().enumerate() {
        let param_name = types.names.local(&param_names.remove(&position).unwrap_or_default());
        params.push(Param::new(param_name, types.passed(Some(node), &format!("{name}_argument"))?));
    }
    name_uniquely(&mut params);
    let mut spellings: Vec<String> = params.iter().map(|param| param.ty.spelling.clone()).collect();
    // A parameter with the name of a type would hide that type from the parameters after it.
    let hides = |name: &str| {
        spellings.iter().any(|ty| ty.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name))
    };
    let written = params.iter().map(|param| param.ty.declare(if hides(&param.name) { "" } else { &param.name }));
    let prototype = returns.declare(&format!("{name}{}", parameter_list(written, variadic)));

    let is_mangled = export.link_name.starts_with("_Z");
    let linkage = if types.is_c() || is_mangled { "" } else { "extern \"C\" " };
    // Our names for the types may differ from the library's, so a mangled name cannot be left to the compiler.
    let label = if export.link_name == name { String::new() } else { format!(" __asm__(\"{}\")", export.link_name) };
    let known_as = if is_mangled { export.subprogram.node.name() } else { export.link_name.clone() };
    let id = format!("{scope}{known_as}({})", spellings.join(", "));
    spellings.push(returns.spelling.clone());
    types.snippets.define(scope, vec![name.to_owned()], &spellings, format!("{linkage}{prototype}{label};"));
    Some(Declaration {
        id,
        name: format!("{scope}{name}"),
        symbol: export.symbol.clone(),
        form: Form::Function,
        params,
        returns,
        variadic,
        format: None,
        deprecated: false,
        doc: String::new(),
        file: export.subprogram.node.file().unwrap_or_default().display().to_string(),
    })
}

/// Drops the parameter types from the id of each function that is not overloaded.
fn shorten_ids(functions: &mut [Declaration]) {
    let base = |function: &Declaration| function.id.split('(').next().unwrap_or_default().to_owned();
    let mut counts: HashMap<String, usize> = HashMap::new();
    functions.iter().for_each(|function| *counts.entry(base(function)).or_default() += 1);
    for function in functions.iter_mut().filter(|function| counts[&base(function)] == 1) {
        function.id = base(function);
    }
}

fn declare_variable<'m>(global: GlobalValue<'m>, symbols: &Symbols, types: &mut Types<'m>) -> Option<Param> {
    let name = global.get_name().to_str().ok()?;
    let is_plain = is_identifier(name) && !name.starts_with("_Z") && !global.is_thread_local();
    if !is_plain || !symbols.has_variable(name) || global.get_visibility() == GlobalVisibility::Hidden {
        return None;
    }
    let ty = types.convert(Some(Node::type_of_global(global)?), &format!("{name}_type"))?;
    if types.names.claim(Space::Ordinary, "", name, "variable").0 != name {
        return None;
    }
    let text = format!("extern {}{};", if types.is_c() { "" } else { "\"C\" " }, ty.declare(name));
    types.snippets.define("", vec![name.to_owned()], std::slice::from_ref(&ty.spelling), text);
    Some(Param::new(name, ty))
}
