//! The names that the system's headers take, which a driver's own declarations must avoid.

#![allow(non_upper_case_globals)]

use super::libclang::{self, Cursor, Unit};
use crate::api::system;
use clang_sys::{CXCursor_EnumDecl, CXCursor_InclusionDirective, CXCursor_MacroDefinition, CXCursor_MacroExpansion};
use fuzzwright_intake::Toolchain;
use std::collections::HashSet;

#[derive(Default)]
pub struct SystemNames {
    /// Functions, variables, typedefs, enumerators and function-like macros.
    pub ordinary: HashSet<String>,
    pub tags: HashSet<String>,
    /// Object-like macros.
    pub macros: HashSet<String>,
}

impl SystemNames {
    /// Empty without libclang, and a clash then fails to compile in the drivers that it touches.
    pub fn read(toolchain: &Toolchain) -> SystemNames {
        let source: String = system::c_headers().map(|header| format!("#include <{header}>\n")).collect();
        let resources = format!("-resource-dir={}", toolchain.resource_dir().display());
        let arguments = ["-xc".to_owned(), "-std=gnu11".to_owned(), "-D_GNU_SOURCE".to_owned(), resources];
        let unit = libclang::load(&toolchain.libclang_dir()).ok().and_then(|()| Unit::parse(&source, &arguments));
        let mut names = SystemNames::default();
        for cursor in unit.iter().flat_map(|unit| unit.root().children()) {
            let set = match cursor.kind() {
                CXCursor_MacroExpansion | CXCursor_InclusionDirective => continue,
                CXCursor_MacroDefinition if !cursor.is_function_like() => &mut names.macros,
                CXCursor_EnumDecl => {
                    names.ordinary.extend(cursor.children().into_iter().map(Cursor::name));
                    &mut names.tags
                }
                _ if cursor.is_class() => &mut names.tags,
                _ => &mut names.ordinary,
            };
            set.insert(cursor.name());
        }
        names
    }
}
