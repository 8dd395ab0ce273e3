//! Reads GCC's `access` and `malloc` attributes from the headers' text.
//!
//! Clang ignores them, and headers hide them from it behind conditions. So each declaration is read as written, with any
//! macro that stands for an attribute expanded, whichever branch defines it.

use super::source::LexedFile;
use super::{Api, Attribute, Form};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Macros that are defined in terms of others are followed this far.
const MAX_EXPANSIONS: usize = 3;

/// By name, the tokens that follow it in its `#define`.
type Defines = BTreeMap<String, Vec<String>>;

/// `headers` holds the files that may define macros, beyond those that declare functions.
pub fn read<'p>(api: &mut Api, headers: impl Iterator<Item = &'p Path>) {
    let mut files: BTreeSet<_> = headers.map(Path::to_owned).collect();
    files.extend(api.functions.iter().map(|function| function.file.clone().into()));
    let sources: BTreeMap<_, _> =
        files.iter().filter_map(|file| Some((file.as_path(), LexedFile::open(file).ok()?))).collect();
    let defines = defines(sources.values());
    let is_marked = |word: &str| is_attribute(word) || defines.contains_key(word);
    for (file, source) in sources.iter().filter(|(_, source)| source.identifiers().any(is_marked)) {
        let marked: Vec<_> = source.statements().filter(|tokens| tokens.iter().any(|token| is_marked(token))).collect();
        for function in
            api.functions.iter().filter(|found| found.form == Form::Function && Path::new(&found.file) == *file)
        {
            // A name that follows a parenthesis is the argument of an attribute, and is followed by none of its own.
            let declares =
                |tokens: &&Vec<String>| tokens.windows(2).any(|pair| pair[0] == function.id && pair[1] == "(");
            let Some(written) = marked.iter().find(declares) else { continue };
            let found = attributes(&(0..MAX_EXPANSIONS).fold(written.clone(), |tokens, _| expand(&tokens, &defines)));
            if !found.is_empty() {
                api.attributes.insert(function.id.clone(), found);
            }
        }
    }
}

fn is_attribute(word: &str) -> bool {
    matches!(word.trim_matches('_'), "access" | "malloc")
}

/// The macros that lead to one of the attributes.
fn defines<'s>(sources: impl Iterator<Item = &'s LexedFile>) -> Defines {
    let all: Vec<_> = sources.flat_map(LexedFile::directives).map(|directive| directive.tokens).collect();
    let mut found = Defines::new();
    for tokens in std::iter::repeat_n(&all, MAX_EXPANSIONS).flatten() {
        let [define, name, rest @ ..] = &tokens[..] else { continue };
        let direct = rest.iter().any(|word| word == "__attribute__" || word == "gnu")
            && rest.iter().any(|word| is_attribute(word));
        if define == "define" && (direct || rest.iter().any(|word| found.contains_key(word))) {
            found.entry(name.clone()).or_insert_with(|| rest.to_vec());
        }
    }
    found
}

/// The arguments in the parentheses that `tokens` starts with, and the tokens after them.
fn arguments(tokens: &[String]) -> Option<(Vec<&[String]>, &[String])> {
    let (mut args, mut start, mut depth) = (Vec::new(), 1, 0);
    for (at, token) in tokens.iter().enumerate() {
        match (token.as_str(), depth) {
            ("(", _) => depth += 1,
            (_, 0) => return None,
            ("," | ")", 1) => {
                args.push(&tokens[std::mem::replace(&mut start, at + 1)..at]);
                if token == ")" {
                    return Some((args, &tokens[start..]));
                }
            }
            (")", _) => depth -= 1,
            _ => {}
        }
    }
    None
}

fn expand(mut tokens: &[String], defines: &Defines) -> Vec<String> {
    let mut expanded = Vec::new();
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        let Some(definition) = defines.get(first) else {
            expanded.push(first.clone());
            continue;
        };
        let Some(((params, body), (args, after))) = arguments(definition).zip(arguments(rest)) else {
            expanded.extend_from_slice(definition);
            continue;
        };
        for token in body {
            let position = params.iter().position(|param| param.first() == Some(token));
            match position.and_then(|at| args.get(at)) {
                Some(arg) => expanded.extend_from_slice(arg),
                None if token == "__VA_ARGS__" => {
                    expanded.extend(args.get(params.len() - 1..).unwrap_or_default().join(&",".to_owned()));
                }
                None => expanded.push(token.clone()),
            }
        }
        tokens = after;
    }
    expanded
}

fn attributes(tokens: &[String]) -> Vec<Attribute> {
    let opened = tokens.iter().position(|token| token == "__attribute__" || token == "gnu").unwrap_or(tokens.len());
    let read = |at: usize| {
        let args = arguments(&tokens[at + 1..]).map(|(args, _)| args).unwrap_or_default();
        let word = |index: usize| args.get(index)?.first();
        let position = |index| word(index)?.parse::<usize>().ok()?.checked_sub(1);
        match tokens[at].trim_matches('_') {
            "malloc" => Some(Attribute::Malloc { deallocator: word(0).map(|name| name.replace("__builtin_", "")) }),
            "access" => {
                let mode = word(0)?.trim_matches('_');
                let (pointer, size) = (position(1)?, position(2));
                (mode != "none").then_some(Attribute::Access { pointer, size, reads: mode != "write_only" })
            }
            _ => None,
        }
    };
    (opened..tokens.len()).filter_map(read).collect()
}
