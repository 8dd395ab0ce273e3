//! Converts clang's types to ours, and collects the records and enums that they reach.

#![allow(non_upper_case_globals)]

use super::classes;
use super::libclang::{ClangType, Cursor};
use super::macros::Macros;
use super::scope::{self, Files};
use crate::api::source::is_identifier;
use crate::api::spelling::name_uniquely;
use crate::api::{Constant, Language, Param, Record, Shape, Standard, Type, system};
use clang_sys::*;
use std::collections::{BTreeMap, HashMap};

/// What the declaration that has a type knows about it, and the type itself does not.
#[derive(Clone, Default)]
struct Declarator<'u> {
    /// Its children name the parameters of a function type.
    owner: Option<Cursor<'u>>,
    /// An expression of the type, by which to name a record or enum that has no name.
    lvalue: Option<String>,
}

impl Declarator<'_> {
    fn element(&self) -> Self {
        Declarator { owner: self.owner, lvalue: self.lvalue.as_ref().map(|lvalue| format!("{lvalue}[0]")) }
    }
}

pub struct Types<'u> {
    pub language: Language,
    pub files: &'u Files<'u>,
    pub macros: &'u Macros,
    pub records: BTreeMap<String, Record>,
    pub enums: BTreeMap<String, Vec<Constant>>,
    /// Records that have been named but not read. A list, since recursion would go as deep as the types are linked.
    unread: Vec<(String, ClangType<'u>)>,
    /// The names given to nameless records and enums, by clang's description of them.
    invented: HashMap<String, String>,
}

impl<'u> Types<'u> {
    pub fn new(language: Language, files: &'u Files<'u>, macros: &'u Macros) -> Self {
        let (records, enums) = (BTreeMap::new(), BTreeMap::new());
        Types { language, files, macros, records, enums, unread: Vec::new(), invented: HashMap::new() }
    }

    pub fn convert(&mut self, ty: ClangType<'u>) -> Type {
        self.convert_in(ty, &Declarator::default())
    }

    /// The parameter or variable that `cursor` declares.
    pub fn declared(&mut self, cursor: Cursor<'u>) -> Param {
        Param::new(cursor.name(), self.convert_in(cursor.ty(), &Declarator { owner: Some(cursor), lvalue: None }))
    }

    /// Reads every record that has been reached, and those that they reach.
    pub fn read_records(&mut self) {
        while let Some((name, ty)) = self.unread.pop() {
            let record = self.read_record(&name, ty);
            self.records.insert(name, record);
        }
    }

    fn convert_in(&mut self, ty: ClangType<'u>, context: &Declarator<'u>) -> Type {
        let mut converted = self.convert_unqualified(ty, context);
        if ty.is_volatile() {
            converted = converted.qualified("volatile");
        }
        if ty.is_const() { converted.constant() } else { converted }
    }

    fn convert_unqualified(&mut self, ty: ClangType<'u>, context: &Declarator<'u>) -> Type {
        let bits = || ty.size().unwrap_or(0) as u32 * 8;
        let plain = |shape| Type::new(ty.unqualified().spelling(), shape);
        let integer = |signed, character| plain(Shape::Int { bits: bits(), signed, character });
        match ty.kind() {
            CXType_Void => Type::void(),
            CXType_Bool => plain(Shape::Bool),
            CXType_Char_S | CXType_SChar | CXType_WChar => integer(true, true),
            CXType_Char_U | CXType_UChar | CXType_Char16 | CXType_Char32 => integer(false, true),
            CXType_Short | CXType_Int | CXType_Long | CXType_LongLong | CXType_Int128 => integer(true, false),
            CXType_UShort | CXType_UInt | CXType_ULong | CXType_ULongLong | CXType_UInt128 => integer(false, false),
            CXType_Float | CXType_Double | CXType_LongDouble => plain(Shape::Float { bits: bits() }),
            CXType_Pointer => self.convert_in(ty.pointee(), &context.element()).pointer(),
            CXType_LValueReference => self.convert_in(ty.pointee(), context).reference(false),
            CXType_RValueReference => self.convert_in(ty.pointee(), context).reference(true),
            CXType_ConstantArray | CXType_IncompleteArray | CXType_VariableArray => {
                self.convert_in(ty.element(), &context.element()).array(ty.length())
            }
            CXType_FunctionProto | CXType_FunctionNoProto => self.function(ty, context),
            CXType_Typedef => ty.declaration().map_or_else(|| plain(Shape::Other), |typedef| self.typedef(typedef)),
            CXType_Record | CXType_Enum => self.tagged(ty, context),
            _ if ty.canonical().kind() == ty.kind() => Type::new(ty.canonical().unqualified().spelling(), Shape::Other),
            _ => self.sugared(ty, context),
        }
    }

    fn function(&mut self, ty: ClangType<'u>, context: &Declarator<'u>) -> Type {
        let types = ty.parameters();
        let mut cursors = context.owner.map(Cursor::children).unwrap_or_default();
        cursors.retain(|child| child.kind() == CXCursor_ParmDecl);
        // Those of a function type that is returned come first.
        let mut params: Vec<Param> = match cursors.len().checked_sub(types.len()) {
            Some(skipped) => cursors[skipped..].iter().map(|&cursor| self.declared(cursor)).collect(),
            None => types.into_iter().map(|ty| Param::new("", self.convert(ty))).collect(),
        };
        name_uniquely(&mut params);
        self.convert(ty.result()).function(params, ty.kind() == CXType_FunctionProto && ty.has_ellipsis())
    }

    fn typedef(&mut self, typedef: Cursor<'u>) -> Type {
        let name = self.macros.public_name(typedef, self.files);
        let qualified = scope::qualified_name(typedef);
        let spelling = format!("{}{name}", qualified.strip_suffix(&typedef.name()).unwrap_or_default());
        if let Some(standard) = Standard::for_typedef(&name) {
            return Type::new("", Shape::Standard(standard)).aliased(&name, &spelling);
        }
        let context = Declarator { owner: Some(typedef), lvalue: Some(format!("(({spelling} *)0)[0]")) };
        let mut ty = self.convert_in(typedef.aliased_type(), &context);
        if let Shape::Int { character, .. } = &mut ty.shape {
            *character |= matches!(name.as_str(), "wchar_t" | "char16_t" | "char32_t");
        }
        let in_template = scope::enclosing(typedef).any(|outer| {
            [CXCursor_ClassTemplate, CXCursor_ClassTemplatePartialSpecialization].contains(&outer.kind())
                || outer.template().is_some() && scope::is_standard(outer)
        });
        let spelling = if in_template || !scope::is_accessible(typedef) { ty.spelling.clone() } else { spelling };
        ty.aliased(&name, &spelling)
    }

    /// A type that libclang shows only in its canonical form: a template-id, a `decltype`, a name brought in by `using`.
    fn sugared(&mut self, ty: ClangType<'u>, context: &Declarator<'u>) -> Type {
        let mut converted = self.convert_in(ty.canonical(), context);
        let written = ty.unqualified().spelling();
        let bare = written.strip_prefix("std::").unwrap_or(&written);
        let instance = ty.canonical().declaration().filter(|class| class.template().is_some());
        let arguments: Option<Vec<ClangType>> = ty.template_arguments().into_iter().collect();
        let spelling = match (instance, arguments) {
            (Some(class), Some(arguments))
                if written.contains(&format!("{}<", class.name())) && written.ends_with('>') =>
            {
                let arguments: Vec<Type> = arguments.into_iter().map(|argument| self.convert(argument)).collect();
                if let (
                    Shape::Standard(Standard::Vector(of) | Standard::UniquePtr(of) | Standard::SharedPtr(of)),
                    Some(first),
                ) = (&mut converted.shape, arguments.first())
                {
                    **of = first.clone();
                }
                let arguments: Vec<String> = arguments.into_iter().map(|argument| argument.spelling).collect();
                format!("{}<{}>", scope::qualified_name(class), arguments.join(", "))
            }
            _ if system::c_header_for(bare).is_some() => {
                converted.typedefs.insert(0, bare.to_owned());
                if let Some(standard) = Standard::for_typedef(bare) {
                    converted.shape = Shape::Standard(standard);
                }
                bare.to_owned()
            }
            _ => return converted,
        };
        Type { spelling: if converted.is_const { format!("const {spelling}") } else { spelling }, ..converted }
    }

    fn tagged(&mut self, ty: ClangType<'u>, context: &Declarator<'u>) -> Type {
        let ty = ty.canonical().unqualified();
        let mut name = scope::type_name(ty);
        let Some(declaration) = ty.declaration() else { return Type::new(name, Shape::Other) };
        if declaration.is_unnamed() {
            let invented = context.lvalue.as_ref().map(|lvalue| format!("__typeof__({lvalue})"));
            let Some(invented) = self.invented.get(&name).cloned().or(invented) else {
                return Type::new(name, Shape::Other);
            };
            self.invented.insert(name, invented.clone());
            name = invented;
        }
        let shape = if !scope::is_accessible(declaration) || is_local_to_a_prototype(declaration, self.language) {
            Shape::Other
        } else if declaration.name() == "_IO_FILE" {
            Shape::Standard(Standard::File)
        } else if declaration.name() == "__va_list_tag" {
            Shape::Other
        } else if scope::is_standard(declaration) {
            self.standard(ty, declaration).map_or(Shape::Other, Shape::Standard)
        } else if ty.kind() == CXType_Enum {
            self.enums.entry(name.clone()).or_insert_with(|| enumerators(declaration, self.language));
            Shape::Enum(name.clone())
        } else {
            if !self.records.contains_key(&name) {
                self.records.insert(name.clone(), Record::default());
                self.unread.push((name.clone(), ty));
            }
            Shape::Record(name.clone())
        };
        // In C++ a function hides a class of the same name, as `stat` does, unless the keyword is written.
        let hidden = self.language == Language::Cxx && matches!(name.as_str(), "stat" | "sigaction" | "timezone");
        Type::new(if hidden { format!("struct {name}") } else { name }, shape)
    }

    fn standard(&mut self, ty: ClangType<'u>, declaration: Cursor<'u>) -> Option<Standard> {
        let arguments = ty.template_arguments();
        let first = arguments.first().copied().flatten();
        let is_narrow = first.is_some_and(|first| matches!(first.kind(), CXType_Char_S | CXType_Char_U));
        let deleter = arguments.get(1).copied().flatten().and_then(ClangType::declaration).map(Cursor::name);
        let mut element = || first.map(|first| Box::new(self.convert(first)));
        match declaration.name().as_str() {
            "basic_string" if is_narrow => Some(Standard::String),
            "basic_string_view" if is_narrow => Some(Standard::StringView),
            "basic_istream" if is_narrow => Some(Standard::InputStream),
            "basic_ostream" if is_narrow => Some(Standard::OutputStream),
            "vector" => element().map(Standard::Vector),
            "unique_ptr" if deleter.as_deref() == Some("default_delete") => element().map(Standard::UniquePtr),
            "shared_ptr" => element().map(Standard::SharedPtr),
            "basic_string" | "basic_string_view" | "map" | "multimap" | "set" | "multiset" | "unordered_map"
            | "unordered_multimap" | "unordered_set" | "unordered_multiset" | "list" | "forward_list" | "deque"
            | "queue" | "stack" | "optional" | "weak_ptr" | "error_code" | "span" => Some(Standard::Container),
            "pair" | "tuple" | "array" if classes::is_default_constructible(ty) => Some(Standard::Container),
            _ => None,
        }
    }

    fn read_record(&mut self, name: &str, ty: ClangType<'u>) -> Record {
        let Some(declaration) = ty.declaration() else { return Record::default() };
        let is_union = declaration.kind() == CXCursor_UnionDecl;
        let system = !self.files.owns(declaration);
        if ty.size().is_none() {
            return Record { is_union, system, ..Record::default() };
        }
        let mut fields = Vec::new();
        self.read_fields(name, ty, 0, &mut fields);
        let bases = ty.bases().into_iter().filter(|base| base.is_public());
        let bases = bases.filter_map(|base| match self.convert(base.ty()).shape {
            Shape::Record(name) => Some(name),
            _ => None,
        });
        let bases = bases.collect();
        let is_c = self.language == Language::C;
        Record {
            size: ty.size(),
            is_union,
            fields,
            bases,
            is_abstract: declaration.is_abstract(),
            is_aggregate: is_c || classes::is_aggregate(ty),
            copyable: is_c || classes::is_copyable(ty),
            destructible: is_c || classes::is_destructible(ty),
            system,
        }
    }

    fn read_fields(&mut self, record: &str, ty: ClangType<'u>, base_bits: u64, fields: &mut Vec<Param>) {
        for field in ty.fields().into_iter().filter(|field| field.is_public()) {
            let (name, bits) = (field.name(), base_bits + field.bit_offset());
            if field.ty().declaration().is_some_and(Cursor::is_anonymous_member) {
                self.read_fields(record, field.ty(), bits, fields);
            } else if is_identifier(&name) && !self.macros.hides(&name) && is_nameable(field.ty()) {
                let context = Declarator { owner: Some(field), lvalue: Some(format!("(({record} *)0)->{name}")) };
                let param = Param::new(name, self.convert_in(field.ty(), &context));
                let (doc, has_default) = (self.files.describe(field), classes::has_initializer(field));
                fields.push(Param { offset: bits / 8, bit_width: field.bit_width(), doc, has_default, ..param });
            }
        }
    }
}

/// Whether a caller can write the type. A public member may have one that is private.
pub fn is_nameable(ty: ClangType) -> bool {
    let ty = ty.canonical();
    match ty.kind() {
        CXType_Pointer | CXType_LValueReference | CXType_RValueReference => is_nameable(ty.pointee()),
        CXType_ConstantArray | CXType_IncompleteArray => is_nameable(ty.element()),
        CXType_FunctionProto => is_nameable(ty.result()) && ty.parameters().into_iter().all(is_nameable),
        _ => {
            ty.declaration().is_none_or(scope::is_accessible)
                && ty.template_arguments().into_iter().flatten().all(is_nameable)
        }
    }
}

/// In C, a tag that a parameter list is the first to mention is a new type that no caller can name.
fn is_local_to_a_prototype(declaration: Cursor, language: Language) -> bool {
    language == Language::C && declaration.parent().is_some_and(Cursor::is_function)
}

pub fn enumerators(declaration: Cursor, language: Language) -> Vec<Constant> {
    let definition = declaration.definition().unwrap_or(declaration);
    let unsigned = (CXType_Bool..=CXType_UInt128).contains(&definition.integer_type().canonical().kind());
    let constants = definition.children().into_iter().filter(|child| child.kind() == CXCursor_EnumConstantDecl);
    let constant = |cursor: Cursor| Constant {
        name: if language == Language::C { cursor.name() } else { scope::qualified_name(cursor) },
        value: if unsigned { cursor.unsigned_value() as i64 } else { cursor.signed_value() },
    };
    constants.filter(|cursor| !cursor.is_unavailable()).map(constant).collect()
}
