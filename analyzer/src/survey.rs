//! Describes each function that a module defines.

use crate::api::{Api, Declaration, Form, Origin};
use crate::library::{Code, Function, Library, Location};
use crate::symbol::{demangle, is_foreign};
use crate::value::Value;
use crate::{allocator, graph, rank};
use inkwell::GlobalVisibility;
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;
use std::collections::{BTreeSet, HashMap};

/// Reads a module that came from [`crate::bitcode::load`].
pub struct Survey;

impl Code<Survey> for Module<'_> {
    fn describe(&self, api: Api) -> Library {
        let module = self;
        // An `available_externally` body is a copy for inlining, and is never linked.
        let defined: Vec<_> = module
            .get_functions()
            .filter(|function| {
                function.count_basic_blocks() > 0 && function.get_linkage() != Linkage::AvailableExternally
            })
            .collect();
        let values: Vec<_> = defined.iter().map(|&function| Value::of(module, function)).collect();
        let graph = graph::scan(module, &values);
        let priorities = rank::priorities(&graph);
        let declarations = declarations(module, &api);
        let all_hidden = !defined.iter().any(|&function| is_linkable(function) && !is_hidden(function));

        let mut functions = Vec::with_capacity(defined.len());
        for (index, &function) in defined.iter().enumerate() {
            let (value, node) = (values[index], &graph.nodes[index]);
            let symbol = value.name();
            let name = demangle(&symbol);
            let declaration = declarations.get(&name);
            let location = value.source().map(|(file, line)| Location { file, line });
            let foreign = is_foreign(&symbol) || location.as_ref().is_some_and(|at| is_system_header(&at.file));
            // A static library built with `-fvisibility=hidden` hides everything, and can still be linked.
            let exported = is_linkable(function) && (all_hidden || !is_hidden(function));
            let offered = if api.origin == Origin::Headers { declaration.is_some() } else { exported };
            let indirect = node.indirect_calls.iter().collect::<BTreeSet<_>>();
            functions.push(Function {
                signature: declaration.map_or_else(|| ir_signature(function, &name), |found| source_signature(found)),
                public: offered && !foreign && symbol != "main",
                symbol,
                name,
                location,
                foreign,
                priority: priorities[index],
                blocks: function.count_basic_blocks(),
                callees: distinct(&node.calls),
                indirect_callees: distinct(indirect.into_iter().flat_map(|&set| &graph.targets[set as usize])),
                references: node.references.clone(),
            });
        }
        Library {
            functions,
            api,
            tokens: Vec::new(),
            siblings: Vec::new(),
            checks_allocations: allocator::is_checked(module),
            replaced_allocator: allocator::replaced(module),
        }
    }
}

/// By the demangled name of the body, which the variants of a constructor or destructor share.
fn declarations<'a>(module: &Module<'_>, api: &'a Api) -> HashMap<String, &'a Declaration> {
    let bodies: HashMap<_, _> = Value::aliases(module).map(|alias| (alias.name(), alias.unaliased().name())).collect();
    let mut found = HashMap::new();
    for declaration in &api.functions {
        found.insert(demangle(&declaration.symbol), declaration);
        if let Some(body) = bodies.get(&declaration.symbol) {
            found.entry(demangle(body)).or_insert(declaration);
        }
    }
    found
}

fn distinct<'a>(indices: impl IntoIterator<Item = &'a u32>) -> Vec<u32> {
    let mut indices: Vec<u32> = indices.into_iter().copied().collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}

fn is_linkable(function: FunctionValue<'_>) -> bool {
    !matches!(function.get_linkage(), Linkage::Internal | Linkage::Private)
}

fn is_hidden(function: FunctionValue<'_>) -> bool {
    function.as_global_value().get_visibility() == GlobalVisibility::Hidden
}

/// Where the inline functions of the standard libraries and of the compiler live.
fn is_system_header(file: &str) -> bool {
    ["/include/c++/", "-linux-gnu/bits/", "/usr/include/bits/", "/lib/clang/"]
        .iter()
        .any(|folder| file.contains(folder))
}

fn source_signature(declaration: &Declaration) -> String {
    let has_this = matches!(declaration.form, Form::Method { .. } | Form::Destructor { .. });
    let params = declaration.params.iter().skip(usize::from(has_this)).map(|param| param.ty.declare(&param.name));
    let list = params.chain(declaration.variadic.then(|| "...".to_owned())).collect::<Vec<_>>().join(", ");
    let name = &declaration.name;
    match &declaration.form {
        Form::Function => declaration.returns.declare(&format!("{name}({list})")),
        Form::Method { class, .. } => declaration.returns.declare(&format!("{class}::{name}({list})")),
        Form::Constructor { class } => format!("{class}({list})"),
        Form::Destructor { class } => format!("{class}::~{}()", class.rsplit("::").next().unwrap_or(class)),
    }
}

fn ir_signature(function: FunctionValue<'_>, name: &str) -> String {
    // A demangled C++ name already lists its parameters in source types.
    if name.contains('(') {
        return name.to_owned();
    }
    let ty = function.get_type().print_to_string().to_string();
    ty.replacen(" (", &format!(" {name}("), 1)
}
