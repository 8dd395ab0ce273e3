//! What the bitcode offers to a linker.

use super::Language;
use inkwell::llvm_sys::core::{
    LLVMAliasGetAliasee, LLVMGetFirstGlobalAlias, LLVMGetModuleInlineAsm, LLVMGetNextGlobalAlias,
};
use inkwell::module::{Linkage, Module};
use inkwell::values::{GlobalValue, PointerValue};
use std::collections::{BTreeMap, HashSet};

pub struct Symbols {
    /// C++ if any function that the library itself defines has a mangled name.
    pub language: Language,
    /// For each name that can be called, the name of the function with the body. They differ for an alias or a version.
    functions: BTreeMap<String, String>,
    variables: HashSet<String>,
    /// The identifiers in the functions' names.
    words: HashSet<String>,
}

impl Symbols {
    pub fn of(module: &Module) -> Symbols {
        let own_name = |function: GlobalValue| (name(function), name(function));
        let defined: Vec<GlobalValue> =
            module.get_functions().map(|f| f.as_global_value()).filter(is_linkable).collect();
        let mut functions: BTreeMap<String, String> = defined.iter().copied().map(own_name).collect();
        functions.extend(aliases(module).into_iter().filter(|(_, target)| module.get_function(target).is_some()));
        let versions = default_versions(module).into_iter().filter_map(|(name, target)| {
            let body = functions.get(&target).cloned()?;
            Some((name, body))
        });
        functions.extend(versions.collect::<Vec<_>>());
        let is_mangled = |function: &GlobalValue| name(*function).starts_with("_Z");
        Symbols {
            language: if defined.iter().any(is_mangled) { Language::Cxx } else { Language::C },
            words: functions.keys().flat_map(|symbol| identifiers(symbol)).map(str::to_owned).collect(),
            variables: module.get_globals().filter(is_linkable).map(name).collect(),
            functions,
        }
    }

    /// The function that a call to `symbol` runs, if the bitcode has it.
    pub fn resolve(&self, symbol: &str) -> Option<&str> {
        self.functions.get(symbol.trim_start_matches('\u{1}')).map(String::as_str)
    }

    /// Every callable name, with the function that it runs.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.functions.iter().map(|(name, target)| (name.as_str(), target.as_str()))
    }

    pub fn has_variable(&self, symbol: &str) -> bool {
        self.variables.contains(symbol)
    }

    /// Whether `identifier` is a function's name or, in C++, the last part of one.
    pub fn mentions(&self, identifier: &str) -> bool {
        self.words.contains(identifier)
    }
}

fn name(value: GlobalValue) -> String {
    value.get_name().to_string_lossy().into_owned()
}

fn is_linkable(value: &GlobalValue) -> bool {
    !value.is_declaration()
        && !matches!(value.get_linkage(), Linkage::Internal | Linkage::Private | Linkage::AvailableExternally)
}

fn aliases(module: &Module) -> Vec<(String, String)> {
    let mut found = Vec::new();
    // SAFETY: the list is walked to its null end within a live module. An alias is a global, and its target a pointer.
    unsafe {
        let mut alias = LLVMGetFirstGlobalAlias(module.as_mut_ptr());
        while !alias.is_null() {
            let (value, target) = (GlobalValue::new(alias), PointerValue::new(LLVMAliasGetAliasee(alias)));
            if is_linkable(&value) {
                found.push((name(value), target.get_name().to_string_lossy().into_owned()));
            }
            alias = LLVMGetNextGlobalAlias(alias);
        }
    }
    found
}

/// The name and target of each `.symver target, name@@VERSION`. A new program's call to the name links to that version.
fn default_versions(module: &Module) -> Vec<(String, String)> {
    let mut length = 0;
    // SAFETY: LLVM returns the module's own string, which is never null, and writes its length.
    let assembly = unsafe {
        let start = LLVMGetModuleInlineAsm(module.as_mut_ptr(), &mut length);
        String::from_utf8_lossy(std::slice::from_raw_parts(start.cast(), length))
    };
    let version = |statement: &str| {
        let (target, versioned) = statement.trim().strip_prefix(".symver")?.split_once(',')?;
        let bare = |name: &str| name.trim().trim_matches('"').to_owned();
        Some((bare(versioned.split_once("@@")?.0), bare(target)))
    };
    assembly.split(['\n', ';']).filter_map(version).collect()
}

/// A plain name itself, or the length-prefixed names that start a mangled one.
fn identifiers(symbol: &str) -> Vec<&str> {
    let Some(rest) = symbol.strip_prefix("_Z") else { return vec![symbol] };
    let mut rest = rest.trim_start_matches(['N', 'K']);
    let mut found = Vec::new();
    loop {
        let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let length = rest[..rest.len() - tail.len()].parse().ok();
        let Some((identifier, tail)) = length.and_then(|length| tail.split_at_checked(length)) else { break };
        found.push(identifier);
        rest = tail;
    }
    found.split_off(found.len().saturating_sub(1))
}
