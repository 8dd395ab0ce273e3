//! Finds the macros that turn a library's checks on, by reading its conditional sections.
//!
//! A section is taken for a check if it holds nothing but assertions, or if it makes a macro stop the program where
//! another definition of that macro does not. Its condition then names the switch. A wrong guess costs little: a switch
//! that does not compile is dropped, and one that only logs refuses no program.

use crate::build::macro_name;
use crate::headers::words;
use std::collections::{BTreeMap, BTreeSet};

/// A function with one of these in its name is taken not to return when a check fails.
const STOPPERS: [&str; 5] = ["assert", "abort", "trap", "panic", "fatal"];
/// How many macros deep a stopper is looked for.
const MAX_DEPTH: usize = 4;
/// A macro that is compared with more than this is a version or a size, and no level of checking.
const MAX_LEVEL: u32 = 9;

/// Whether some code stops the program when a check fails.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stops {
    Never,
    /// It goes through a macro that has several definitions.
    InSomeBuilds,
    Always,
}

/// The lines from one conditional directive to the next of its group.
#[derive(Default)]
struct Section {
    parent: Option<usize>,
    /// The macros of its condition, each with the value that leads here, or `None` for undefined.
    wants: Vec<(String, Option<u32>)>,
    /// Its own lines, without directives.
    code: String,
}

struct MacroBody {
    params: Vec<String>,
    body: String,
    section: Option<usize>,
}

#[derive(Default)]
struct Directives {
    sections: Vec<Section>,
    macros: BTreeMap<String, Vec<MacroBody>>,
    /// The sections in which the library defines `NDEBUG` itself.
    silencers: Vec<usize>,
}

/// The flags that turn on the checks in these sources and headers, given the build's own `-D` values.
pub fn find<'a>(texts: &[String], defines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let defines: BTreeSet<&str> = defines.collect();
    let mut reading = Directives::default();
    texts.iter().for_each(|text| reading.read(text));
    let flag = |(name, value): &(String, Option<u32>)| match value {
        None => defines.iter().any(|define| macro_name(define) == name).then(|| format!("-U{name}")),
        Some(value) => is_settable(name).then(|| format!("-D{name}={value}")),
    };
    let switch_of = |section: &usize| reading.sections[*section].wants.iter().find_map(flag);

    let mut switches = BTreeSet::new();
    for definitions in reading.macros.values().filter(|definitions| definitions.len() > 1) {
        let stops: Vec<Stops> = definitions.iter().map(|definition| reading.stops(definition, 0)).collect();
        for (loud, level) in definitions.iter().zip(&stops) {
            let Some((quiet, _)) = definitions.iter().zip(&stops).find(|(_, other)| *other < level) else { continue };
            let shared = reading.path(quiet.section);
            let parting = reading.path(loud.section).into_iter().filter(|section| !shared.contains(section));
            switches.extend(parting.filter_map(|section| switch_of(&section)).take(1));
        }
    }
    switches.extend((0..reading.sections.len()).filter(|&at| reading.only_checks(at)).filter_map(|at| switch_of(&at)));
    if texts.iter().any(|text| words(text).any(|word| word == "assert")) {
        switches.extend(flag(&("NDEBUG".into(), None)));
        let escapes = reading.silencers.iter().flat_map(|&section| opposite(&reading.sections[section].wants));
        // An include guard is no way out.
        switches.extend(escapes.filter(|(name, _)| !reading.macros.contains_key(name)).filter_map(|want| flag(&want)));
    }
    for define in &defines {
        switches.remove(&format!("-D{define}{}", if define.contains('=') { "" } else { "=1" }));
    }
    switches.into_iter().collect()
}

impl Directives {
    fn read(&mut self, text: &str) {
        let mut current: Option<usize> = None;
        for line in without_comments(&text.replace("\\\r\n", " ").replace("\\\n", " ")).lines() {
            let Some(directive) = line.trim_start().strip_prefix('#').map(str::trim_start) else {
                current.into_iter().for_each(|at| self.sections[at].code.extend([line, " "]));
                continue;
            };
            let (keyword, rest) = split_word(directive);
            let outer = current.and_then(|at| self.sections[at].parent);
            let (parent, wants) = match keyword {
                "if" | "ifdef" => (current, wants(rest)),
                "ifndef" => (current, opposite(&wants(rest))),
                "elif" => (outer, wants(rest)),
                "else" => (outer, current.map(|at| opposite(&self.sections[at].wants)).unwrap_or_default()),
                "endif" => {
                    current = outer;
                    continue;
                }
                "define" => {
                    self.define(rest.trim_start(), current);
                    continue;
                }
                _ => continue,
            };
            current = Some(self.sections.len());
            self.sections.push(Section { parent, wants, code: String::new() });
        }
    }

    fn define(&mut self, text: &str, section: Option<usize>) {
        let (name, rest) = split_word(text);
        let (params, body) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("", rest));
        self.silencers.extend(section.filter(|_| name == "NDEBUG"));
        let definition = MacroBody { params: words(params).map(String::from).collect(), body: body.into(), section };
        self.macros.entry(name.into()).or_default().push(definition);
    }

    /// A section and those around it, outermost first.
    fn path(&self, section: Option<usize>) -> Vec<usize> {
        let mut path: Vec<_> = std::iter::successors(section, |&at| self.sections[at].parent).collect();
        path.reverse();
        path
    }

    fn stops(&self, definition: &MacroBody, depth: usize) -> Stops {
        let body: String = definition.body.split_whitespace().collect();
        let is_tested = |param: &String| {
            ["if(!(_))", "if(!_)", "(_)?", "(_)||"].iter().any(|form| body.contains(&form.replace('_', param)))
        };
        let reports = called(&definition.body).any(|name| !self.macros.contains_key(name));
        if reports && definition.params.iter().any(is_tested) {
            return Stops::Always;
        }
        // `#define CHECK assert` passes its arguments on.
        self.code_stops(&format!("{}(", definition.body), depth)
    }

    fn code_stops(&self, code: &str, depth: usize) -> Stops {
        let of_callee = |name: &str| match self.macros.get(name).filter(|_| name != "assert") {
            Some(_) if depth == MAX_DEPTH => Stops::Never,
            Some(definitions) => {
                let levels = definitions.iter().map(|definition| self.stops(definition, depth + 1));
                levels.reduce(|a, b| if a == b { a } else { Stops::InSomeBuilds }).unwrap_or(Stops::Never)
            }
            None if is_stopper(name) => Stops::Always,
            None => Stops::Never,
        };
        called(code).map(of_callee).max().unwrap_or(Stops::Never)
    }

    fn only_checks(&self, section: usize) -> bool {
        let statements = self.sections[section].code.split(';');
        let mut statements = statements.filter(|text| words(text).next().is_some()).peekable();
        // A declaration of a stopper starts with its type.
        let is_check = |text: &str| words(text).next() == called(text).next() || words(text).next() == Some("if");
        statements.peek().is_some() && statements.all(|text| is_check(text) && self.code_stops(text, 0) > Stops::Never)
    }
}

/// What makes a condition true, supposing that it joins its tests with `&&` or `||`.
fn wants(condition: &str) -> Vec<(String, Option<u32>)> {
    let want = |test: &str| {
        let name = words(test).find(|word| *word != "defined")?;
        let number = words(test).filter_map(|word| word.parse::<u32>().ok()).last();
        let value = match number {
            _ if test.trim_start_matches([' ', '\t', '(']).starts_with('!') || test.contains('<') => 0,
            Some(number) if test.contains(">=") || test.contains("==") => number,
            Some(number) => number.saturating_add(1),
            None => 1,
        };
        (value <= MAX_LEVEL).then(|| (name.to_owned(), Some(value).filter(|&value| value > 0)))
    };
    condition.split(['&', '|']).filter_map(want).collect()
}

fn opposite(wants: &[(String, Option<u32>)]) -> Vec<(String, Option<u32>)> {
    wants.iter().map(|(name, value)| (name.clone(), value.xor(Some(1)))).collect()
}

/// Whether a macro is the user's to define, and does not describe the compiler or the system.
fn is_settable(name: &str) -> bool {
    let describes = name.starts_with(|c: char| c == '_' || c.is_ascii_digit()) || name.contains("HAVE_");
    name == "_DEBUG" || !(describes || name == "NDEBUG" || name.starts_with("WIN"))
}

fn is_stopper(name: &str) -> bool {
    let name = name.to_lowercase();
    !name.contains("static") && STOPPERS.iter().any(|word| name.contains(word))
}

/// The names that some code calls.
fn called(code: &str) -> impl Iterator<Item = &str> {
    let before = code.split_inclusive('(').filter_map(|piece| piece.strip_suffix('(')).map(str::trim_end);
    let names = before.filter_map(|piece| piece.rsplit(|c| !is_word_part(c)).next());
    names.filter(|name| !["", "if", "while", "sizeof", "return", "__builtin_expect"].contains(name))
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word_part(c)).unwrap_or(text.len()))
}

/// Also without what is inside quotes.
fn without_comments(text: &str) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['/', '"', '\'']) {
        out += &rest[..at];
        rest = &rest[at..];
        let line = rest.find('\n').unwrap_or(rest.len());
        let length = match rest.as_bytes() {
            [b'/', b'*', ..] => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            [b'/', b'/', ..] => line,
            [b'/', ..] => 1,
            bytes => {
                let mut escaped = false;
                let closes = |&byte: &u8| {
                    let ends = byte == bytes[0] && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    ends
                };
                bytes[1..line].iter().position(closes).map_or(1, |end| end + 2)
            }
        };
        out.push(' ');
        rest = &rest[length..];
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, defines: &[&str], expected: &[&str]) {
        let guarded = format!("#ifndef LIB_H\n#define LIB_H\n{}\n#endif\n", text.replace(" | ", "\n"));
        assert_eq!(find(&[guarded], defines.iter().copied()), expected, "{text}");
    }

    #[test]
    fn a_macro_that_makes_a_check_stop_the_program_is_a_switch() {
        let pair = |condition: &str, loud: &str| {
            format!("{condition} | #define NEED(c) {loud} | #else | #define NEED(c) | #endif")
        };
        check(&pair("#ifdef CAREFUL", "assert(c)"), &[], &["-DCAREFUL=1"]);
        check(&pair("#if LEVEL > 1 /* slow */", "do { \\\r\n if (!(c)) die(#c); } while (0)"), &[], &["-DLEVEL=2"]);
        check(&pair("#if defined(__GNUC__) && CAREFUL", "((c) ? 0 : abort())"), &["CAREFUL=0"], &["-DCAREFUL=1"]);
        check(&pair("#ifndef FAST", "assert(c)"), &["FAST"], &["-UFAST"]);
        check("#if !defined CAREFUL | #define NEED(c) | #else | #define NEED assert | #endif", &[], &["-DCAREFUL=1"]);
        check("#ifdef CAREFUL | if (i < 0) { abort(); } | assert(p); | #endif", &[], &["-DCAREFUL=1"]);
        check(
            "#ifdef ARGS | #define NEED(c) assert(c) | #endif | #ifdef ALL | #define SURE(c) assert(c) | #else | \
             #define SURE(c) ((void)0) | #endif | #ifndef NEED | #define NEED(c) SURE(c) | #endif",
            &[],
            &["-DALL=1", "-DARGS=1"],
        );
    }

    #[test]
    fn ndebug_is_undone_whoever_defines_it() {
        check("void f(int i) { assert(i); }", &["NDEBUG"], &["-UNDEBUG"]);
        check("#ifndef CAREFUL | #define NDEBUG | #endif | void f(int i) { assert(i); }", &[], &["-DCAREFUL=1"]);
        check("#define NDEBUG | void f(int i) { assert(i); }", &[], &[]);
    }

    #[test]
    fn other_conditions_are_left_alone() {
        check("void f(int i) { assert(i); }", &[], &[]);
        check("void f(int i) {}", &["NDEBUG"], &[]);
        check("#ifdef ON | #define NEED(c) assert(c) | #else | #define NEED(c) | #endif", &["ON"], &[]);
        check("#ifdef OWN | #define NEED(c) my_assert(c) | #else | #define NEED(c) assert(c) | #endif", &[], &[]);
        check("#ifdef _MSC_VER | #define NEED(c) assert(c) | #else | #define NEED(c) | #endif", &[], &[]);
        check(
            "#ifdef LOUD | #define LOG(s) puts(\"abort()\") // assert(s) | #else | #define LOG(s) | #endif",
            &[],
            &[],
        );
        check(
            "#ifdef THREADS | lock(m); assert(held); | #endif | #ifdef HOOK | void on_abort(void); | #endif",
            &[],
            &[],
        );
    }
}
