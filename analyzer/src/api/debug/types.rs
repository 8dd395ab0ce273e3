//! Converts debug info types to ours, and declares each typedef and enum as it is first met.

use super::names::{Space, TypeNames};
use super::records::RecordIndex;
use super::snippets::Snippets;
use crate::api::metadata::{Node, tag};
use crate::api::spelling::name_uniquely;
use crate::api::{Api, Constant, Family, Language, Param, Shape, Standard, Type, common_prefix, system};
use inkwell::llvm_sys::debuginfo::{LLVMDIFlagEnumClass, LLVMDIFlagVector};
use std::collections::HashMap;

/// Far deeper than any real declarator. It ends the cycles that malformed metadata can hold.
const MAX_DEPTH: u32 = 64;

pub struct Types<'m> {
    /// Holds the language, and collects the records, enums and families.
    pub api: Api,
    pub names: TypeNames,
    pub snippets: Snippets,
    pub catalog: RecordIndex<'m>,
    converted: HashMap<Node<'m>, Option<Type>>,
    depth: u32,
}

impl<'m> Types<'m> {
    pub fn new(language: Language, names: TypeNames, catalog: RecordIndex<'m>) -> Self {
        let api = Api { language, ..Api::default() };
        Types { api, names, snippets: Snippets::default(), catalog, converted: HashMap::new(), depth: 0 }
    }

    /// `None` if a driver cannot declare the type. A record or enum without a name is given `hint`.
    pub fn convert(&mut self, node: Option<Node<'m>>, hint: &str) -> Option<Type> {
        let Some(node) = node else { return Some(Type::void()) };
        if let Some(known) = self.converted.get(&node) {
            return known.clone();
        }
        if self.depth > MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let ty = self.convert_new(node, hint);
        self.depth -= 1;
        self.converted.insert(node, ty.clone());
        ty
    }

    /// A parameter or result. An object that is passed by value must be defined, even if it is meant to be opaque.
    pub fn passed(&mut self, node: Option<Node<'m>>, hint: &str) -> Option<Type> {
        let ty = self.convert(node, hint)?;
        self.require_complete(&ty).then_some(ty)
    }

    fn convert_new(&mut self, node: Node<'m>, hint: &str) -> Option<Type> {
        match node.tag() {
            tag::BASE => self.basic(&node.name()),
            tag::CONST => self.convert(node.base(), hint).map(Type::constant),
            tag::VOLATILE => self.convert(node.base(), hint).map(|ty| ty.qualified("volatile")),
            tag::RESTRICT | tag::ATOMIC => self.convert(node.base(), hint),
            // Debug info has these array parameters only as the pointers that they decay to.
            tag::POINTER => match node.base().filter(|base| base.tag() == tag::STRUCTURE).map(Node::name).as_deref() {
                Some("__va_list_tag") => self.standard_typedef("va_list"),
                Some("__jmp_buf_tag") => self.standard_typedef("jmp_buf"),
                _ => self.convert(node.base(), hint).map(|ty| ty.pointer()),
            },
            tag::REFERENCE => self.convert(node.base(), hint).map(|ty| ty.reference(false)),
            tag::RVALUE_REFERENCE => self.convert(node.base(), hint).map(|ty| ty.reference(true)),
            tag::ARRAY if !node.has_flag(LLVMDIFlagVector) => {
                let element = self.passed(node.base(), hint)?;
                Some(node.elements().iter().rev().fold(element, |ty, dimension| ty.array(dimension.count())))
            }
            tag::SUBROUTINE => self.function(node, hint),
            tag::TYPEDEF => self.typedef(node),
            tag::ENUMERATION => self.enumeration(node, hint),
            tag::STRUCTURE | tag::CLASS | tag::UNION if is_standard(node) => self.standard_class(&node.name()),
            tag::STRUCTURE if node.name() == "_IO_FILE" => self.standard_typedef("FILE"),
            tag::STRUCTURE | tag::CLASS | tag::UNION => self.record(node, hint),
            _ => None,
        }
    }

    fn basic(&self, name: &str) -> Option<Type> {
        let widths = [("long double", 128), ("__int128", 128), ("long", 64), ("double", 64), ("short", 16), ("16", 16)];
        let narrow = if name.ends_with("char") { 8 } else { 32 };
        let bits = widths.iter().find(|(word, _)| name.contains(word)).map_or(narrow, |(_, bits)| *bits);
        let integer = |signed, character| Shape::Int { bits, signed, character };
        let is_builtin = |word| ["unsigned", "signed", "short", "int", "long", "__int128"].contains(&word);
        let shape = match name {
            "_Bool" | "bool" => return Some(Type::new(if self.is_c() { "_Bool" } else { "bool" }, Shape::Bool)),
            "float" | "double" | "long double" => Shape::Float { bits },
            "char" | "signed char" | "wchar_t" => integer(true, true),
            "unsigned char" | "char16_t" | "char32_t" => integer(false, true),
            _ if name.split(' ').all(is_builtin) => integer(!name.contains("unsigned"), false),
            _ => return None,
        };
        Some(Type::new(name, shape))
    }

    pub fn is_c(&self) -> bool {
        self.api.language == Language::C
    }

    fn function(&mut self, node: Node<'m>, hint: &str) -> Option<Type> {
        let (returns, nodes, variadic) = split_signature(node);
        let convert = |node| Some(Param::new("", self.convert(Some(node), hint)?));
        let mut params: Vec<Param> = nodes.into_iter().map(convert).collect::<Option<_>>()?;
        name_uniquely(&mut params);
        Some(self.convert(returns, hint)?.unqualified().function(params, variadic))
    }

    fn standard_typedef(&mut self, name: &str) -> Option<Type> {
        let shape = Shape::Standard(Standard::for_typedef(name)?);
        self.snippets.include(&system::c_header_for(name)?, name);
        Some(Type::new("", shape).aliased(name, name))
    }

    fn typedef(&mut self, node: Node<'m>) -> Option<Type> {
        let name = node.name();
        if let Some(standard) = Standard::for_typedef(&name).filter(|_| is_system(node) || name.starts_with("__")) {
            return self.standard_typedef(if standard == Standard::VaList { "va_list" } else { &name });
        }
        let header = system::c_header_for(&name).filter(|_| is_system(node));
        let mut ty = match (&header, node.base()) {
            (Some(header), Some(base)) if is_record(base) && base.name().is_empty() => {
                self.system_record(base, header, &name, &name)
            }
            (_, base) => self.convert(base, &name)?,
        };
        if let Shape::Int { character, .. } = &mut ty.shape {
            *character |= matches!(name.as_str(), "wchar_t" | "char16_t" | "char32_t");
        }
        if let Some(header) = header {
            self.snippets.include(&header, &name);
            return Some(ty.aliased(&name, &name));
        }
        // Where the name cannot be declared, the type is spelled without it.
        let scope = namespace(node).filter(|scope| format!("{scope}{name}") != ty.spelling);
        let Some(scope) = scope.filter(|_| !is_system(node) && !self.names.is_system(&name)) else {
            let spelling = ty.spelling.clone();
            return Some(ty.aliased(&name, &spelling));
        };
        let (declared, is_new) = self.names.claim(Space::Ordinary, &scope, &name, &format!("typedef {}", ty.spelling));
        if is_new {
            let text = format!("typedef {}{};", ty.declare(&declared), aligned(node.align_bits()));
            self.snippets.define(&scope, vec![declared.clone()], &[ty.spelling.clone()], text);
        }
        Some(ty.aliased(&name, &format!("{scope}{declared}")))
    }

    fn enumeration(&mut self, node: Node<'m>, hint: &str) -> Option<Type> {
        let enumerators: Vec<(String, i128)> = node.elements().into_iter().filter_map(Node::enumerator).collect();
        let integer = self.convert(node.base(), "").filter(|ty| ty.shape != Shape::Void);
        let Some(scope) = namespace(node).filter(|_| !enumerators.is_empty()) else { return integer };
        let wanted = [node.name(), hint.to_owned()].into_iter().find(|name| !name.is_empty());
        let meaning = format!("enum {enumerators:?}");
        let (tag, is_new) = self.names.claim(Space::Tag, &scope, wanted.as_deref().unwrap_or("constants"), &meaning);
        let name = if self.is_c() { format!("enum {tag}") } else { format!("{scope}{tag}") };
        if is_new {
            let is_scoped = node.has_flag(LLVMDIFlagEnumClass);
            let inner = if is_scoped { format!("{name}::") } else { scope.clone() };
            let (mut constants, mut declares, mut lines) = (Vec::new(), vec![tag.clone()], String::new());
            for (enumerator, value) in enumerators {
                let (declared, _) = self.names.claim(Space::Ordinary, &inner, &enumerator, &name);
                lines += &format!("    {declared} = {},\n", literal(value));
                constants.push(Constant { name: format!("{inner}{declared}"), value: value as i64 });
                declares.push(declared);
            }
            let base = integer.filter(|_| node.size_bits() != 32 || !self.is_c()).map(|integer| integer.spelling);
            let (class, colon) = (if is_scoped { " class" } else { "" }, if base.is_some() { " : " } else { "" });
            let text = format!("enum{class} {tag}{colon}{} {{\n{lines}}};", base.as_deref().unwrap_or_default());
            self.snippets.define(&scope, declares, base.as_slice(), text);
            if wanted.is_none() {
                let prefix = common_prefix(&constants);
                self.api.families.push(Family { prefix, constants: constants.clone(), doc: String::new() });
            }
            self.api.enums.insert(name.clone(), constants);
        }
        Some(Type::new(name.clone(), Shape::Enum(name)))
    }

    /// The type that a template's argument list calls `name`. A class that the library never constructs is described by
    /// its name alone, so the arguments cannot be followed as nodes.
    fn named(&mut self, name: &str) -> Option<Type> {
        if let Some(class) = name.strip_prefix("std::") {
            return self.standard_class(class.trim_start_matches("__cxx11::").trim_start_matches("__1::"));
        }
        self.basic(name).or_else(|| self.passed(Some(self.catalog.definition(name)?), ""))
    }

    fn standard_class(&mut self, name: &str) -> Option<Type> {
        let (template, arguments) = name.split_once('<')?;
        let (class, standard) = match template {
            "basic_string" if arguments.starts_with("char,") => ("string", Standard::String),
            "basic_string_view" if arguments.starts_with("char,") => ("string_view", Standard::StringView),
            "basic_istream" if arguments.starts_with("char,") => ("istream", Standard::InputStream),
            "basic_ostream" if arguments.starts_with("char,") => ("ostream", Standard::OutputStream),
            "vector" if arguments[first_argument(arguments).len()..].starts_with(", std::allocator<") => {
                ("vector", Standard::Vector(Box::new(self.named(first_argument(arguments))?)))
            }
            _ => return None,
        };
        self.snippets.include(&system::cxx_header_for(class)?, class);
        let spelling = match &standard {
            Standard::Vector(element) => format!("std::vector<{}>", element.spelling),
            _ => format!("std::{class}"),
        };
        Some(Type::new(spelling, Shape::Standard(standard)))
    }
}

/// The first of a template's `arguments`, which may have arguments of its own.
fn first_argument(arguments: &str) -> &str {
    let mut depth = 0;
    let ends = |c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == ',' && depth == 0
    };
    arguments.split(ends).next().unwrap_or_default()
}

/// The result, the parameters, and whether more may follow. `int f()` in C counts as taking none.
pub fn split_signature(subroutine: Node) -> (Option<Node>, Vec<Node>, bool) {
    let signature = subroutine.signature();
    let params: Vec<Node> = signature.iter().skip(1).flatten().copied().collect();
    let variadic = !params.is_empty() && signature.last() == Some(&None);
    (signature.first().copied().flatten(), params, variadic)
}

/// The namespaces around `node`, each followed by `::`. `None` within a class, which we do not declare members of.
pub fn namespace(node: Node) -> Option<String> {
    let mut scope = String::new();
    for outer in scopes(node) {
        if outer.tag() != tag::NAMESPACE {
            return None;
        }
        if !outer.name().is_empty() {
            scope = format!("{}::{scope}", outer.name());
        }
    }
    Some(scope).filter(|_| !is_standard(node))
}

fn scopes(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.scope(), |outer| outer.scope()).take(MAX_DEPTH as usize)
}

fn is_standard(node: Node) -> bool {
    scopes(node).last().is_some_and(|outermost| matches!(outermost.name().as_str(), "std" | "__gnu_cxx"))
}

pub fn is_record(node: Node) -> bool {
    [tag::STRUCTURE, tag::CLASS, tag::UNION].contains(&node.tag())
}

/// Whether a header of the system or the compiler declares it.
pub fn is_system(node: Node) -> bool {
    let path = node.file().unwrap_or_default().display().to_string();
    ["/usr/include/", "/lib/clang/", "/lib/gcc/", "/include/c++/"].iter().any(|folder| path.contains(folder))
}

pub fn aligned(bits: u64) -> String {
    if bits == 0 { String::new() } else { format!(" __attribute__((aligned({})))", bits / 8) }
}

fn literal(value: i128) -> String {
    match i64::try_from(value) {
        Ok(i64::MIN) => format!("{} - 1", i64::MIN + 1),
        Ok(value) => value.to_string(),
        Err(_) => format!("{value}u"),
    }
}
