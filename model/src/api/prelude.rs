//! What a caller must write, and pass to the compiler, before it can use the interface.

use super::{Api, Declaration, Language};
use crate::build::Build;
use std::collections::{BTreeSet, HashMap};

impl Language {
    /// The dialect that is used unless the headers need another.
    pub fn usual_dialect(self) -> &'static str {
        match self {
            Language::C => "gnu11",
            Language::Cxx => "c++17",
        }
    }
}

impl Api {
    pub fn function(&self, id: &str) -> Option<&Declaration> {
        self.functions.iter().find(|function| function.id == id)
    }

    /// The parameters of a function-like macro.
    pub fn macro_params(&self, name: &str) -> Option<&[String]> {
        self.macros.iter().find(|found| found.name == name)?.params.as_deref()
    }

    /// The `-std`, `-stdlib`, `-I` and `-D` flags under which [`Api::prelude`] compiles.
    pub fn compile_flags(&self, build: &Build) -> Vec<String> {
        let dialect = if self.dialect.is_empty() { self.language.usual_dialect() } else { &self.dialect };
        let given = build.include_dirs.iter().map(|dir| dir.display().to_string());
        let mut flags = vec![format!("-std={dialect}")];
        // The two standard libraries have different types, so a caller must use the one that the library links.
        if self.language == Language::Cxx && build.libraries.iter().any(|name| name == "c++") {
            flags.push("-stdlib=libc++".into());
        }
        for flag in given.chain(self.include_dirs.iter().cloned()).map(|dir| format!("-I{dir}")) {
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        flags.extend(build.defines.iter().map(|define| format!("-D{define}")));
        flags
    }

    /// Source text that declares the interface: the `#include` lines or, without headers, as many snippets as
    /// `used_identifiers` need.
    pub fn prelude(&self, used_identifiers: &BTreeSet<String>) -> String {
        let mut text = String::new();
        for include in &self.includes {
            if self.c_includes.contains(include) {
                text += &format!("extern \"C\" {{\n#include {include}\n}}\n");
            } else {
                text += &format!("#include {include}\n");
            }
        }
        let mut previous = "";
        for index in self.needed_snippets(used_identifiers) {
            let snippet = self.snippets[index].text.as_str();
            let ends_includes = previous.starts_with('#') && !snippet.starts_with('#');
            if !previous.is_empty() && (ends_includes || previous.contains('\n') || snippet.contains('\n')) {
                text.push('\n');
            }
            text += snippet;
            text.push('\n');
            previous = snippet;
        }
        text
    }

    fn needed_snippets(&self, used_identifiers: &BTreeSet<String>) -> BTreeSet<usize> {
        let mut declarers: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, snippet) in self.snippets.iter().enumerate() {
            for name in &snippet.declares {
                declarers.entry(name).or_default().push(index);
            }
        }
        let mut needed = BTreeSet::new();
        let mut wanted: Vec<&str> = used_identifiers.iter().map(String::as_str).collect();
        while let Some(name) = wanted.pop() {
            for index in declarers.remove(name).unwrap_or_default() {
                needed.insert(index);
                wanted.extend(self.snippets[index].needs.iter().map(String::as_str));
            }
        }
        needed
    }
}
