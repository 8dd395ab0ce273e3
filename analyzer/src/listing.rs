//! Hashes the functions and variables of a module, from the text that LLVM prints for it.
//!
//! The text holds everything about them, which a walk through the C API could fall short of. The numbers by which it refers
//! to attributes, metadata and types change with any edit, so each stands for what it refers to.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

/// The debug information that a stack or a sanitizer's report shows hangs on these fields.
const SHOWN_FIELDS: [&str; 4] = ["scope: ", "inlinedAt: ", "file: ", "var: "];
const SOURCE_ENDINGS: [&str; 8] = [".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Depth {
    /// All that its object code depends on.
    Exact,
    /// What another's object code can depend on.
    Declared,
    /// What it does, wherever its source lies.
    Behaviour,
}

enum Token<'t> {
    Text(&'t str),
    /// With its sigil.
    Name(&'t str),
}

/// All that is needed of a module's text, which is many times larger.
#[derive(Default)]
pub struct Hashes {
    pub whole: u64,
    /// Changes with anything that could change the object code of any function or variable.
    pub settings: u64,
    /// By symbol. Changes with anything else that could change its object code, or its line numbers.
    pub exact: HashMap<String, u64>,
    /// By function. Changes with its instructions and the data that they name, and not with lines or paths.
    pub behaviours: HashMap<String, u64>,
    /// Whether it has assembly at the top level, or functions that the loader chooses.
    pub has_unplaced_code: bool,
}

impl Hashes {
    pub fn of(text: &str) -> Self {
        let (mut listing, mut hashes, mut hasher) = (Listing::new(text), Self::default(), DefaultHasher::new());
        listing.settings.clone().into_iter().for_each(|line| listing.write(&mut hasher, line, Depth::Exact));
        hashes.settings = hasher.finish();
        for name in std::mem::take(&mut listing.globals) {
            let (symbol, exact) = (symbol(&name[1..]), listing.hash(name, Depth::Exact));
            if listing.items[name].starts_with("define ") {
                hashes.behaviours.insert(symbol.clone(), listing.hash(name, Depth::Behaviour));
            }
            hashes.exact.insert(symbol, exact);
        }
        hasher.write(text.as_bytes());
        // Assembly that only mentions a symbol of the standard library can be done without.
        let is_foreign = |line: &str| line.starts_with("module asm") && !line.contains("\".globl _ZSt");
        let is_dispatched = |line: &str| line.starts_with('@') && line.contains(" ifunc ");
        let mut head = text.lines().take_while(|line| !line.starts_with("define "));
        Self { whole: hasher.finish(), has_unplaced_code: head.any(|it| is_foreign(it) || is_dispatched(it)), ..hashes }
    }
}

/// One module's text, indexed.
#[derive(Default)]
struct Listing<'t> {
    /// Each definition by the name that stands for it, such as `@f`, `%struct.s`, `#0` or `!0`.
    items: HashMap<&'t str, &'t str>,
    /// The names of its functions and variables.
    globals: Vec<&'t str>,
    /// The lines that bear on everything.
    settings: Vec<&'t str>,
    known: HashMap<(&'t str, Depth), u64>,
}

impl<'t> Listing<'t> {
    fn new(text: &'t str) -> Self {
        let (mut listing, mut rest) = (Self::default(), text);
        while !rest.is_empty() {
            let ending = if rest.starts_with("define ") { "\n}\n" } else { "\n" };
            let (item, after) = rest.split_once(ending).unwrap_or((rest, ""));
            rest = after;
            let sigil = match item.split(' ').next().unwrap_or_default() {
                "define" | "declare" => '@',
                "attributes" => '#',
                "target" | "module" | "!llvm.module.flags" => {
                    listing.settings.push(item);
                    continue;
                }
                word => word.chars().next().unwrap_or(';'),
            };
            let name = tokens(item).find_map(|token| match token {
                Token::Name(name) if name.starts_with(sigil) => Some(name),
                _ => None,
            });
            let Some(name) = name else { continue };
            // Only a function's name lies inside what defines it.
            let body = if item.starts_with("de") { item } else { item.split_once(name).map_or(item, |it| it.1) };
            // A file's checksum changes with every edit to it, and nothing reads that.
            let checksum = body.starts_with(" = !DIFile(").then(|| body.rsplit_once(", checksumkind:")).flatten();
            listing.items.insert(name, checksum.map_or(body, |(rest, _)| rest));
            listing.globals.extend(name.starts_with('@').then_some(name));
        }
        listing
    }

    fn hash(&mut self, name: &'t str, depth: Depth) -> u64 {
        if let Some(&known) = self.known.get(&(name, depth)) {
            return known;
        }
        // What refers to itself finds this.
        self.known.insert((name, depth), 0);
        let (item, mut hasher) = (self.items.get(name).copied().unwrap_or_default(), DefaultHasher::new());
        match depth {
            Depth::Declared => self.write(&mut hasher, item.lines().next().unwrap_or_default(), depth),
            Depth::Exact => self.write(&mut hasher, item, depth),
            Depth::Behaviour => {
                for line in item.lines().filter(|line| !line.trim_start().starts_with("#dbg_")) {
                    self.write(&mut hasher, without_remarks(line), depth);
                }
            }
        }
        self.known.insert((name, depth), hasher.finish());
        hasher.finish()
    }

    fn write(&mut self, hasher: &mut DefaultHasher, text: &'t str, depth: Depth) {
        let names_source = |token| matches!(token, Token::Name(name) if self.is_source_path(name));
        // Beside `__FILE__` stands `__LINE__`.
        let has_line = depth == Depth::Behaviour && text.contains('@') && tokens(text).any(names_source);
        let (is_debug_info, mut before) = (text.starts_with(" = !DI") || text.starts_with(" = distinct !DI"), "");
        for token in tokens(text) {
            let name = match token {
                Token::Text(text) if has_line => {
                    text.split(|c: char| c.is_ascii_digit()).for_each(|part| hasher.write(part.as_bytes()));
                    continue;
                }
                Token::Text(text) => {
                    hasher.write(text.as_bytes());
                    before = text;
                    continue;
                }
                Token::Name(name) => name,
            };
            let item = self.items.get(name).copied();
            match (name.as_bytes()[0], depth) {
                (b'@', Depth::Behaviour) if self.is_source_path(name) => {}
                (b'@', Depth::Behaviour) => {
                    let is_variable = item.is_some_and(|item| !item.starts_with("de"));
                    hasher.write(
                        if item.is_some_and(|it| it.starts_with(" = private")) { "" } else { stem(name) }.as_bytes(),
                    );
                    hasher.write_u64(if is_variable { self.hash(name, depth) } else { 0 });
                }
                (b'@', _) => {
                    hasher.write(name.as_bytes());
                    hasher.write_u64(if depth == Depth::Exact { self.hash(name, Depth::Declared) } else { 0 });
                }
                (b'%', _) => {
                    // A value can have the same number as a type.
                    let is_numbered = name.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
                    hasher.write(if item.is_none() || is_numbered { name.as_bytes() } else { b"%" });
                    item.iter().for_each(|_| hasher.write_u64(self.hash(name, Depth::Exact)));
                }
                (b'#', Depth::Behaviour) | (b'!', Depth::Behaviour | Depth::Declared) => {}
                (b'!', _) if is_debug_info && !SHOWN_FIELDS.iter().any(|field| before.ends_with(field)) => {}
                _ => hasher.write_u64(self.hash(name, Depth::Exact)),
            }
        }
    }

    fn is_source_path(&self, name: &str) -> bool {
        let line = self.items.get(name).filter(|item| name.starts_with('@') && item.starts_with(" = private"));
        let text = line.and_then(|line| line.split_once(" c\"")?.1.split_once("\\00\"")).map(|(text, _)| text);
        text.is_some_and(|text| !text.contains(' ') || text.starts_with('/'))
            && SOURCE_ENDINGS.iter().any(|ending| text.is_some_and(|text| text.ends_with(ending)))
    }
}

/// A symbol without the number that a linker adds to tell two of one name apart.
pub fn stem(symbol: &str) -> &str {
    match symbol.rsplit_once('.') {
        Some((rest, number)) if !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()) => stem(rest),
        _ => symbol,
    }
}

/// A line without its comment and its metadata.
fn without_remarks(line: &str) -> &str {
    let start = line.rfind('"').unwrap_or(0);
    let end = line[start..].find(['!', ';']).map_or(line.len(), |at| start + at);
    line[..end].trim_end_matches([' ', ',', '{'])
}

fn symbol(printed: &str) -> String {
    let Some(quoted) = printed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return printed.into() };
    let mut parts = quoted.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for (code, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(code, 16).into_iter().chain(rest.bytes()));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let bytes = rest.as_bytes();
        let after_quote = |from: usize| rest[from..].find('"').map_or(rest.len(), |at| from + at + 1);
        let run = |is_part: fn(&u8) -> bool| 1 + bytes[1..].iter().take_while(|byte| is_part(byte)).count();
        let (length, is_name) = match bytes {
            [] => return None,
            [b'"', ..] => (after_quote(1), false),
            [b'@' | b'%', b'"', ..] => (after_quote(2), true),
            [b'@' | b'%', ..] => (run(|byte| byte.is_ascii_alphanumeric() || b"-$._".contains(byte)), true),
            [b'#' | b'!', b'0'..=b'9', ..] => (run(u8::is_ascii_digit), true),
            _ => (run(|byte| !b"\"@%#!".contains(byte)), false),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(if is_name { Token::Name(token) } else { Token::Text(token) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r#"target triple = "x86_64"
%struct.pair = type { i32, i8 }
@.str.1 = private constant [9 x i8] c"/a/lib.c\00"
@limits = internal constant [2 x i32] [i32 1, i32 2]

define i32 @"odd\22name"(ptr %0) #0 !dbg !1 {
  %2 = getelementptr %struct.pair, ptr @limits, i64 1, !dbg !2
  call void @fail(ptr @.str.1, i32 40), !dbg !2
  ret i32 7
}

declare void @fail(ptr, i32) #1

attributes #0 = { nounwind }
attributes #1 = { cold }
!1 = distinct !DISubprogram(name: "f", line: 3, type: !3)
!2 = !DILocation(line: 4, scope: !1)
!3 = !DISubroutineType(types: null)
"#;

    #[test]
    fn each_hash_changes_with_just_what_it_is_about() {
        let hashes = |text: &str| {
            let hashes = Hashes::of(text);
            [hashes.exact["odd\"name"], hashes.behaviours["odd\"name"]]
        };
        for (old, new, changes) in [
            ("ret i32 7", "ret i32 8", [true, true]),
            ("i32, i8 }", "i64, i8 }", [true, true]),
            ("i32 2]", "i32 3]", [true, true]),
            ("line: 4", "line: 5", [true, false]),
            ("i32 40", "i32 41", [true, false]),
            ("/a/lib.c", "/b/lib.c", [true, false]),
            ("@.str.1", "@.str.2", [true, false]),
            ("cold", "noreturn", [true, false]),
            ("!2", "!20", [false, false]),
            ("#1", "#7", [false, false]),
            ("%struct.pair", "%struct.pair.3", [false, false]),
            ("types: null", "types: !1", [false, false]),
        ] {
            let (before, after) = (hashes(MODULE), hashes(&MODULE.replace(old, new)));
            assert_eq!([0, 1].map(|which| before[which] != after[which]), changes, "{old}");
        }
    }
}
