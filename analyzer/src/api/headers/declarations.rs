//! Walks the parsed headers and lists what a caller can call, and will be able to link.

#![allow(non_upper_case_globals)]

use super::libclang::{ClangType, Cursor, Evaluated};
use super::types::{self, Types};
use super::{classes, families, scope};
use crate::api::symbols::Symbols;
use crate::api::{Constant, Declaration, Family, Form, Language, Param, Shape, Type};
use clang_sys::*;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

pub struct Walker<'u> {
    pub types: Types<'u>,
    symbols: &'u Symbols,
    pub functions: Vec<Declaration>,
    /// Declared for callers, but defined neither in the headers nor in the bitcode.
    pub undefined: Vec<String>,
    pub variables: Vec<Param>,
    pub families: Vec<Family>,
    /// Files whose functions would link if they were declared `extern "C"`.
    pub c_files: BTreeSet<PathBuf>,
    /// Typedefs of the library's templates that nothing has instantiated, so that their members cannot be seen.
    pub uninstantiated: Vec<String>,
    pub callback_docs: BTreeMap<String, String>,
    /// Each function's place in `functions`, by its identity.
    listed: HashMap<String, usize>,
    classes: HashSet<String>,
    links: HashMap<String, bool>,
    /// How many functions have each qualified name, including those that are not listed.
    overloads: HashMap<String, HashSet<String>>,
}

impl<'u> Walker<'u> {
    pub fn new(types: Types<'u>, symbols: &'u Symbols) -> Self {
        Walker {
            types,
            symbols,
            functions: Vec::new(),
            undefined: Vec::new(),
            variables: Vec::new(),
            families: Vec::new(),
            c_files: BTreeSet::new(),
            uninstantiated: Vec::new(),
            callback_docs: BTreeMap::new(),
            listed: HashMap::new(),
            classes: HashSet::new(),
            links: HashMap::new(),
            overloads: HashMap::new(),
        }
    }

    pub fn walk_unit(&mut self, top_level: &[Cursor<'u>]) {
        self.walk(top_level);
        self.types.read_records();
        for id in self.functions.iter_mut().map(|function| &mut function.id).chain(&mut self.undefined) {
            let base = id.split('(').next().unwrap_or_default();
            if self.overloads.get(base).is_none_or(|overloads| overloads.len() < 2) {
                *id = base.to_owned();
            }
        }
    }

    fn walk(&mut self, cursors: &[Cursor<'u>]) {
        for &cursor in cursors.iter().filter(|cursor| cursor.kind() < CXCursor_PreprocessingDirective) {
            let is_block = matches!(cursor.kind(), CXCursor_LinkageSpec | CXCursor_UnexposedDecl);
            if !is_block && !self.types.files.owns(cursor) {
                continue;
            }
            match cursor.kind() {
                _ if is_block => self.walk(&cursor.children()),
                CXCursor_Namespace if cursor.name() != "std" => self.walk(&cursor.children()),
                CXCursor_FunctionDecl => self.add_function(cursor, None),
                _ if !cursor.is_public() => {}
                CXCursor_VarDecl => self.add_variable(cursor),
                CXCursor_EnumDecl => self.add_enum(cursor),
                CXCursor_TypedefDecl | CXCursor_TypeAliasDecl => self.add_typedef(cursor),
                _ if cursor.is_class() => self.add_class(cursor.ty().canonical()),
                _ => {}
            }
        }
    }

    fn add_variable(&mut self, cursor: Cursor<'u>) {
        let name = scope::qualified_name(cursor);
        if cursor.ty().is_const()
            && cursor.ty().canonical().kind() != CXType_Enum
            && let Some(Evaluated::Integer(value)) = cursor.value()
        {
            return self.add_constant(Constant { name, value }, cursor);
        }
        if self.symbols.has_variable(&cursor.symbol()) && self.variables.iter().all(|known| known.name != name) {
            let variable = Param { name, doc: self.types.files.describe(cursor), ..self.types.declared(cursor) };
            self.variables.push(variable);
        }
    }

    /// `const` integers are what C++ writes for `#define`.
    fn add_constant(&mut self, constant: Constant, cursor: Cursor<'u>) {
        let constants = vec![constant];
        let prefix = families::common_prefix(&constants);
        match self.families.last_mut().filter(|last| last.prefix == prefix) {
            Some(last) => last.constants.extend(constants),
            None => self.families.push(Family { prefix, constants, doc: self.types.files.describe(cursor) }),
        }
    }

    fn add_enum(&mut self, cursor: Cursor<'u>) {
        if cursor.is_unnamed() {
            let constants = types::enumerators(cursor, self.types.language);
            let start = cursor.start();
            let doc = self.types.files.header(&start).map(|header| header.source.heading(start.offset));
            self.families.push(Family {
                prefix: families::common_prefix(&constants),
                constants,
                doc: doc.unwrap_or_default(),
            });
        } else {
            // Even one that no signature mentions may hold the values of an `int` parameter.
            self.types.convert(cursor.ty());
        }
    }

    fn add_typedef(&mut self, cursor: Cursor<'u>) {
        let ty = cursor.aliased_type().canonical();
        if [ty, ty.pointee().canonical()].iter().any(|ty| ty.kind() == CXType_FunctionProto) {
            self.callback_docs.insert(cursor.name(), self.types.files.describe(cursor));
        }
        let template = ty.declaration().and_then(Cursor::template);
        if ty.kind() == CXType_Record && template.is_some_and(|template| self.types.files.owns(template)) {
            if ty.size().is_none() {
                self.uninstantiated.push(scope::qualified_name(cursor));
            }
            self.add_class(ty.unqualified());
        }
    }

    fn add_class(&mut self, class: ClangType<'u>) {
        let Some(declaration) = class.declaration().and_then(Cursor::definition) else { return };
        if scope::is_standard(declaration) || !self.classes.insert(class.spelling()) {
            return;
        }
        let this = self.types.convert(class);
        if self.types.language == Language::Cxx && matches!(this.shape, Shape::Record(_)) {
            let makes = !declaration.is_abstract() && classes::is_allocatable(class);
            if makes
                && !classes::declares_constructor(class)
                && !classes::is_aggregate(class)
                && classes::is_default_constructible(class)
            {
                self.add_implicit_constructor(declaration, &this);
            }
            for method in class.methods().into_iter().filter(|&method| !classes::is_implicit(method)) {
                if makes || method.kind() != CXCursor_Constructor {
                    self.add_function(method, Some(&this));
                }
            }
        }
        if this.shape != Shape::Other || self.types.language == Language::C {
            self.walk(&declaration.children());
        }
    }

    fn add_implicit_constructor(&mut self, class: Cursor<'u>, this: &Type) {
        let id = format!("{}::{}", this.spelling, class.name());
        self.functions.push(Declaration {
            // No code need exist for it, so it has no symbol that the bitcode could share.
            symbol: id.clone(),
            id,
            name: this.spelling.clone(),
            form: Form::Constructor { class: this.spelling.clone() },
            params: Vec::new(),
            returns: this.clone(),
            variadic: false,
            format: None,
            deprecated: class.is_deprecated(),
            doc: self.types.files.describe(class),
            file: class.place().file.display().to_string(),
        });
    }

    fn add_function(&mut self, cursor: Cursor<'u>, class: Option<&Type>) {
        let name =
            if class.is_some() { cursor.name() } else { self.types.macros.public_name(cursor, self.types.files) };
        let qualified = match class {
            Some(class) => format!("{}::{}", class.spelling, name.split('<').next().unwrap_or_default()),
            None => format!("{}{name}", scope::qualified_name(cursor).strip_suffix(&cursor.name()).unwrap_or_default()),
        };
        let identity = cursor.identity();
        let is_new = self.overloads.entry(qualified.clone()).or_default().insert(identity.clone());
        if let Some(&index) = self.listed.get(&identity) {
            return self.merge(index, cursor);
        }
        let is_operator = name
            .strip_prefix("operator")
            .is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
        let is_operator = is_operator && self.types.language == Language::Cxx;
        let is_usable = cursor.is_function()
            && cursor.is_public()
            && !cursor.is_unavailable()
            && !cursor.ty().needs_rvalue_this()
            && types::is_nameable(cursor.ty());
        // A move leaves its source in a state that no other call may be given.
        let is_usable = is_usable && !cursor.is_move_constructor();
        if is_operator || !is_usable || class.is_none() && cursor.template().is_some() {
            return;
        }
        if !self.links(cursor) {
            if is_new && self.is_left_to_library(cursor) {
                let types: Vec<String> = cursor.parameters().iter().map(|param| param.ty().spelling()).collect();
                self.undefined.push(overload_id(&qualified, &types.join(", "), cursor));
            }
            return;
        }
        let mut function = self.declaration(cursor, qualified);
        if let Some(class) = class.filter(|_| !cursor.is_static_method()) {
            make_member(&mut function, cursor, class);
        }
        self.listed.insert(identity, self.functions.len());
        self.functions.push(function);
    }

    /// The declaration as that of a free function. Its `id` has the parameter types, until they prove to be needless.
    fn declaration(&mut self, cursor: Cursor<'u>, name: String) -> Declaration {
        let mut params: Vec<Param> = cursor.parameters().into_iter().map(|param| self.parameter(param)).collect();
        let returns = self.types.convert(cursor.ty().result());
        let printed = cursor.printed();
        let implicit = usize::from(cursor.kind() == CXCursor_CXXMethod && !cursor.is_static_method());
        for list in attribute_arguments(&printed, "nonnull") {
            let positions: Vec<usize> = list.split(',').filter_map(|position| position.trim().parse().ok()).collect();
            for (index, param) in params.iter_mut().enumerate() {
                let is_pointer = matches!(param.ty.shape, Shape::Pointer(_) | Shape::Array { .. });
                param.nonnull |= positions.contains(&(index + 1 + implicit))
                    || positions.is_empty() && is_pointer && !names_parameter(&printed, cursor);
            }
        }
        let format = attribute_arguments(&printed, "format").find(|list| list.contains("printf"));
        let format = format.and_then(|list| list.split(',').nth(1)?.trim().parse::<usize>().ok()?.checked_sub(1));
        let types: Vec<&str> = params.iter().map(|param| param.ty.spelling.as_str()).collect();
        Declaration {
            id: overload_id(&name, &types.join(", "), cursor),
            name,
            symbol: self.symbols.resolve(&cursor.symbol()).map_or_else(|| cursor.symbol(), str::to_owned),
            form: Form::Function,
            params,
            returns,
            variadic: cursor.ty().canonical().kind() == CXType_FunctionProto && cursor.ty().has_ellipsis(),
            format,
            deprecated: cursor.is_deprecated(),
            doc: self.describe(cursor),
            file: cursor.place().file.display().to_string(),
        }
    }

    /// One macro may declare many functions, and the comment above it describes none of them.
    fn describe(&self, cursor: Cursor<'u>) -> String {
        let source = self.types.files.header(&cursor.place()).map(|header| &header.source);
        let written = source.and_then(|source| source.token_at(cursor.written_offset())).unwrap_or_default();
        let is_named = cursor.kind() == CXCursor_Destructor
            || cursor.name().contains(&written)
            || written == self.types.macros.public_name(cursor, self.types.files);
        if is_named { self.types.files.describe(cursor) } else { String::new() }
    }

    fn parameter(&mut self, cursor: Cursor<'u>) -> Param {
        let printed = cursor.printed();
        Param {
            has_default: classes::has_initializer(cursor),
            nonnull: printed.contains("nonnull") || printed.contains("_Nonnull") || printed.contains("[static "),
            doc: self.types.files.describe_parameter(cursor),
            ..self.types.declared(cursor)
        }
    }

    /// Takes from a repeated declaration what the first one lacked.
    fn merge(&mut self, index: usize, cursor: Cursor<'u>) {
        let doc = self.describe(cursor);
        let function = &mut self.functions[index];
        if function.doc.is_empty() {
            function.doc = doc;
        }
        for (param, again) in function.params.iter_mut().zip(cursor.parameters()) {
            if param.name.is_empty() {
                param.name = again.name();
            }
        }
    }

    /// Whether the headers promise that the library has this function's code. One that a system header declares first
    /// is the system's.
    fn is_left_to_library(&self, function: Cursor<'u>) -> bool {
        let first = function.first_declaration().unwrap_or(function);
        let is_local = first.kind() == CXCursor_FunctionDecl && first.is_static();
        self.types.files.owns(first)
            && function.definition().is_none()
            && function.template().is_none()
            && !(is_local || function.is_inline())
    }

    /// Whether a call would link: the bitcode has the function, or the header has a body whose own calls link.
    fn links(&mut self, function: Cursor<'u>) -> bool {
        let symbol = function.symbol();
        if self.symbols.resolve(&symbol).is_some() || function.is_pure() || function.is_defaulted() {
            return true;
        }
        let definition = function.definition().or_else(|| function.template().and_then(Cursor::definition));
        let Some(definition) = definition else {
            let is_global = scope::qualified_name(function) == function.name();
            if symbol.starts_with("_Z") && is_global && self.symbols.resolve(&function.name()).is_some() {
                self.c_files.insert(function.place().file);
            }
            return false;
        };
        let is_static = function.first_declaration().unwrap_or(function).is_static();
        if self.types.language == Language::C && definition.is_inline() && !is_static {
            // C leaves the code of a plain `inline` function to some other file.
            return false;
        }
        if let Some(&known) = self.links.get(&symbol) {
            return known;
        }
        self.links.insert(symbol.clone(), true);
        let uses = definition
            .descendants()
            .into_iter()
            .filter(|cursor| matches!(cursor.kind(), CXCursor_DeclRefExpr | CXCursor_CallExpr));
        let callees: Vec<Cursor> = uses
            .filter_map(Cursor::referenced)
            .filter(|callee| callee.is_function() && self.types.files.owns(*callee))
            .collect();
        let is_dependent = function.template().is_some();
        let links = is_dependent
            || callees
                .into_iter()
                .all(|callee| callee.is_virtual() || callee.name().starts_with("__builtin") || self.links(callee));
        self.links.insert(symbol, links);
        links
    }
}

fn overload_id(name: &str, parameter_types: &str, function: Cursor) -> String {
    format!("{name}({parameter_types}){}", if function.is_const_method() { " const" } else { "" })
}

fn make_member(function: &mut Declaration, cursor: Cursor, class: &Type) {
    let name = class.spelling.clone();
    if cursor.kind() == CXCursor_Constructor {
        (function.name, function.returns) = (name.clone(), class.clone());
        function.form = Form::Constructor { class: name };
        return;
    }
    let object = if cursor.is_const_method() { class.clone().constant() } else { class.clone() };
    function.params.insert(0, Param { nonnull: true, ..Param::new("this", object.pointer()) });
    function.name = cursor.name().split('<').next().unwrap_or_default().to_owned();
    function.form = match cursor.kind() {
        CXCursor_Destructor => Form::Destructor { class: name },
        _ => Form::Method { class: name, is_virtual: cursor.is_virtual() },
    };
}

/// The argument list, empty if there is none, of each use of `attribute` in a printed declaration.
fn attribute_arguments<'p>(printed: &'p str, attribute: &str) -> impl Iterator<Item = &'p str> {
    let openings = [format!("__attribute__(({attribute}"), format!("[[gnu::{attribute}")];
    let tails = openings.into_iter().flat_map(|opening| printed.split(&opening).skip(1).collect::<Vec<_>>());
    tails.filter_map(|tail| match tail.strip_prefix('(') {
        Some(list) => list.split(')').next(),
        None => tail.starts_with([')', ']']).then_some(""),
    })
}

/// Whether a bare `nonnull` in `printed` is that of one parameter, rather than of the function.
fn names_parameter(printed: &str, function: Cursor) -> bool {
    let own = function.parameters().into_iter().filter(|param| param.printed().contains("nonnull")).count();
    own >= printed.matches("nonnull").count()
}
