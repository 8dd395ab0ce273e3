//! Reads macros: their values, their bodies, and the functions and types that they rename.
//!
//! The compiler does the evaluating. For each macro that the headers' text defines, two constants follow the includes
//! in the same parse: one is initialized with the macro, and the other with its full expansion as a string.

use super::families::{self, Definition};
use super::files::Headers;
use super::libclang::{Cursor, Evaluated};
use super::scope::Files;
use crate::api::source::is_identifier;
use crate::api::{Constant, Family, Macro};
use clang_sys::{CXCursor_MacroDefinition, CXCursor_VarDecl};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

const VALUE: &str = "fuzzwright_value_";
const TEXT: &str = "fuzzwright_text_";

/// Source text that makes the compiler evaluate each macro of `headers`.
pub fn probes(headers: &Headers) -> String {
    let mut bodies: BTreeMap<String, Vec<Vec<String>>> = BTreeMap::new();
    for line in headers.files.iter().flat_map(|header| header.source.directives()) {
        if let [word, name, body @ ..] = line.tokens.as_slice()
            && word == "define"
            && is_identifier(name)
        {
            bodies.entry(name.clone()).or_default().push(body.to_vec());
        }
    }
    let statements = statement_macros(&bodies);
    let mut text = "#define FUZZWRIGHT_QUOTE(...) #__VA_ARGS__\n".to_owned();
    text += "#define FUZZWRIGHT_EXPAND(...) FUZZWRIGHT_QUOTE(__VA_ARGS__)\n";
    for (name, bodies) in &bodies {
        let balanced = bodies.iter().all(|body| is_balanced(body));
        let expansion = if balanced { format!("FUZZWRIGHT_EXPAND({name})") } else { "\"\"".to_owned() };
        let _ = writeln!(text, "#ifdef {name}\nstatic const char *const {TEXT}{name} = {expansion};");
        if balanced && !statements.contains(name.as_str()) && bodies.iter().any(|body| !body.is_empty()) {
            let _ = writeln!(text, "static const __auto_type {VALUE}{name} = ({name});");
        }
        text += "#endif\n";
    }
    text
}

/// The macros that may expand to more than an expression. A probe of one could derail the probes after it.
fn statement_macros(bodies: &BTreeMap<String, Vec<Vec<String>>>) -> HashSet<&str> {
    let mut found = HashSet::new();
    loop {
        let derails = |token: &String| {
            matches!(token.as_str(), "{" | "}" | ";" | "extern" | "namespace" | "_Pragma" | "__attribute__")
                || token.starts_with("__") && token.ends_with("_DECLS")
                || found.contains(token.as_str())
        };
        let is_new = |(name, bodies): &(&String, &Vec<Vec<String>>)| {
            !found.contains(name.as_str()) && bodies.iter().any(|body| !is_balanced(body) || body.iter().any(derails))
        };
        let new: Vec<&str> = bodies.iter().filter(is_new).map(|(name, _)| name.as_str()).collect();
        if new.is_empty() {
            return found;
        }
        found.extend(new);
    }
}

fn is_balanced(body: &[String]) -> bool {
    let depth = body.iter().try_fold(0u32, |depth, token| match token.as_str() {
        "(" | "[" => Some(depth + 1),
        ")" | "]" => depth.checked_sub(1),
        "\"" | "'" => None,
        _ => Some(depth),
    });
    depth == Some(0)
}

/// The library's macros, as they stand after the last include.
#[derive(Default)]
pub struct Macros {
    pub families: Vec<Family>,
    pub listed: Vec<Macro>,
    /// For an identifier, the macros that expand to just it.
    aliases: HashMap<String, Vec<String>>,
    /// The object-like macros that expand to something other than their own name.
    replaced: HashSet<String>,
}

impl Macros {
    pub fn read(top_level: &[Cursor], files: &Files) -> Macros {
        let (mut values, mut expansions) = (HashMap::new(), HashMap::new());
        for probe in top_level.iter().filter(|cursor| cursor.kind() == CXCursor_VarDecl) {
            let name = probe.name();
            match (name.strip_prefix(VALUE), name.strip_prefix(TEXT), probe.value()) {
                (Some(name), _, Some(Evaluated::Integer(value))) => drop(values.insert(name.to_owned(), value)),
                (_, Some(name), Some(Evaluated::Text(text))) => drop(expansions.insert(name.to_owned(), text)),
                _ => {}
            }
        }
        let mut macros = Macros::default();
        let mut definitions = Vec::new();
        // Backwards, so that the last definition of each name is the one that takes its expansion.
        for cursor in top_level.iter().rev().filter(|cursor| cursor.kind() == CXCursor_MacroDefinition) {
            let name = cursor.name();
            let Some(expansion) = expansions.remove(&name) else { continue };
            if expansion != name {
                macros.replaced.insert(name.clone());
            }
            let place = cursor.place();
            let Some(header) = files.header(&place) else { continue };
            let line = header.source.directive_at(place.offset);
            let body = line.tokens.get(2..).unwrap_or_default();
            if cursor.is_function_like() {
                let close = body.iter().position(|token| token == ")").unwrap_or(0);
                let params = body[..close].iter().filter(|token| !matches!(token.as_str(), "(" | ",")).cloned();
                let body = body.get(close + 1..).unwrap_or_default().to_vec();
                macros.listed.push(Macro { name, params: Some(params.collect()), body });
            } else if let Some(&value) = values.get(&name).filter(|_| !is_list(body)) {
                definitions.push(Definition { header, span: line.span, constant: Constant { name, value } });
            } else if expansion.starts_with('"') && expansion.ends_with('"') {
                macros.listed.push(Macro { name, params: None, body: vec![expansion] });
            } else if is_identifier(&expansion) && expansion != name {
                macros.aliases.entry(expansion).or_default().push(name);
            }
        }
        macros.listed.reverse();
        definitions.reverse();
        macros.families = families::group(definitions);
        macros
    }

    /// Whether a macro keeps callers from writing `name`.
    pub fn hides(&self, name: &str) -> bool {
        self.replaced.contains(name)
    }

    /// The name by which callers know a function or typedef. A macro that merely keeps an old name working is not it.
    pub fn public_name(&self, declaration: Cursor, files: &Files) -> String {
        let name = declaration.name();
        let Some(aliases) = self.aliases.get(&name) else { return name };
        let written = files.header(&declaration.place()).and_then(|h| h.source.token_at(declaration.written_offset()));
        let by_affix = |alias: &&String| {
            let suffix =
                name.strip_prefix(alias.as_str()).filter(|suffix| suffix.contains(|c: char| c.is_ascii_digit()));
            suffix.is_some() || name.contains(alias.as_str()) && written.as_ref() != Some(&name)
        };
        let as_written = aliases.iter().find(|alias| written.as_ref() == Some(alias));
        as_written.or_else(|| aliases.iter().find(by_affix)).cloned().unwrap_or_else(|| name.clone())
    }
}

/// Whether `body` has a comma outside parentheses, which its probe would take for an operator.
fn is_list(body: &[String]) -> bool {
    body.iter().enumerate().any(|(at, token)| token == "," && is_balanced(&body[..at]))
}
