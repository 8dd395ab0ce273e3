//! Where a declaration lies: in whose file, in which namespace, and whether a caller may name it.

use super::files::{Header, Headers};
use super::libclang::{ClangType, Cursor, Position, Unit};
use clang_sys::{CXCursor_EnumDecl, CXCursor_Namespace, CXCursor_TranslationUnit};
use std::collections::HashMap;
use std::path::PathBuf;

/// The library's headers, by the paths that one parse knows them by.
pub struct Files<'h>(HashMap<PathBuf, &'h Header>);

impl<'h> Files<'h> {
    pub fn new(unit: &Unit, headers: &'h Headers) -> Self {
        let own = unit.inclusions().into_iter().filter_map(|(path, _)| {
            let canonical = path.canonicalize().ok()?;
            Some((path, headers.files.iter().find(|header| header.path == canonical)?))
        });
        Files(own.collect())
    }

    pub fn header(&self, place: &Position) -> Option<&'h Header> {
        self.0.get(&place.file).copied()
    }

    pub fn owns(&self, cursor: Cursor) -> bool {
        self.header(&cursor.place()).is_some()
    }

    pub fn describe(&self, cursor: Cursor) -> String {
        let start = cursor.start();
        self.header(&start).map(|header| header.source.describe(start.offset)).unwrap_or_default()
    }

    pub fn describe_parameter(&self, cursor: Cursor) -> String {
        let source = self.header(&cursor.place()).map(|header| &header.source);
        let written = source.filter(|source| source.token_at(cursor.written_offset()) == Some(cursor.name()));
        written.map(|source| source.describe_parameter(cursor.written_offset())).unwrap_or_default()
    }
}

/// What encloses `cursor`, innermost first.
pub fn enclosing<'u>(cursor: Cursor<'u>) -> impl Iterator<Item = Cursor<'u>> {
    std::iter::successors(cursor.parent(), |outer| outer.parent())
        .take_while(|outer| outer.kind() != CXCursor_TranslationUnit)
}

/// The name with its namespaces and classes, as a caller at file scope writes it.
pub fn qualified_name(cursor: Cursor) -> String {
    let mut name = cursor.name();
    for outer in enclosing(cursor) {
        if outer.is_class() && outer.template().is_some() {
            return format!("{}::{name}", type_name(outer.ty()));
        }
        let is_scope = outer.is_class()
            || outer.kind() == CXCursor_Namespace && !outer.is_inline_namespace()
            || outer.kind() == CXCursor_EnumDecl && outer.is_scoped();
        if is_scope && !outer.is_unnamed() {
            name = format!("{}::{name}", outer.name());
        }
    }
    name
}

/// The canonical name of a type. clang prints an explicit specialization's arguments as they were written, unqualified.
pub fn type_name(ty: ClangType) -> String {
    let ty = ty.canonical();
    let instance =
        ty.declaration().filter(|&class| class.template().is_some() && !is_standard(class) && !ty.is_const());
    let arguments: Option<Vec<String>> =
        ty.template_arguments().into_iter().map(|argument| argument.map(type_name)).collect();
    match (instance, arguments) {
        (Some(class), Some(arguments)) if !arguments.is_empty() => {
            format!("{}<{}>", qualified_name(class), arguments.join(", "))
        }
        _ => ty.spelling(),
    }
}

pub fn is_accessible(cursor: Cursor) -> bool {
    cursor.is_public() && enclosing(cursor).all(Cursor::is_public)
}

/// Whether it belongs to the C++ library or its implementation.
pub fn is_standard(cursor: Cursor) -> bool {
    let outermost = enclosing(cursor).filter(|outer| outer.kind() == CXCursor_Namespace).last();
    outermost.is_some_and(|namespace| matches!(namespace.name().as_str(), "std" | "__gnu_cxx"))
}
