//! Adds to each declaration what the library's manual pages say of it.
//!
//! Pages are looked for where a source tree or an installation keeps them, near the headers and the sources. Only one
//! that is named after a function or a header is read, so a folder that is shared with other packages does no harm.

use super::Api;
use super::metadata::Subprogram;
use fuzzwright_model::words;
use inkwell::module::Module;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The folders that hold pages, under the folder of a header or a source file, or one of those above it.
const FOLDERS: [&str; 6] = ["man", "man3", "doc", "docs", "manpages", "share/man/man3"];
const LEVELS_UP: usize = 4;
const LEVELS_DOWN: usize = 3;
const MAX_PAGE_BYTES: u64 = 1 << 20;
/// More than this about one function is a tutorial, in which stock phrases may be about anything.
const MAX_TEXT_BYTES: usize = 6000;
const SKIPPED_SECTIONS: &str = "name synopsis library example* see author* copyright history availability diagnostics";

pub fn read(api: &mut Api, module: &Module) {
    let names: BTreeSet<_> = api.functions.iter().map(|function| function.name.clone()).collect();
    let headers: BTreeSet<_> = api.functions.iter().map(|function| PathBuf::from(&function.file)).collect();
    let defined = api.functions.iter().filter_map(|function| Subprogram::of(module.get_function(&function.symbol)?));
    let sources = defined.filter_map(|subprogram| subprogram.node.file()).collect();
    let mut texts = BTreeMap::new();
    for (stem, path) in pages(&headers, &sources, &names) {
        let Ok(page) = load(&path) else { continue };
        for (name, text) in describe(&paragraphs(&page), &stem, &names) {
            // A function's own page is better than a mention on another.
            if name == stem || !texts.contains_key(&name) {
                texts.insert(name, text);
            }
        }
    }
    for function in &mut api.functions {
        if let Some(text) = texts.get(&function.id) {
            function.doc = format!("{}\n\n{text}", function.doc).trim().to_owned();
        }
    }
}

/// By the name that it is filed under, one page for each.
fn pages(
    headers: &BTreeSet<PathBuf>,
    sources: &BTreeSet<PathBuf>,
    functions: &BTreeSet<String>,
) -> BTreeMap<String, PathBuf> {
    let stems: BTreeSet<_> = headers.iter().filter_map(|header| header.file_stem()?.to_str()).collect();
    let files = headers.union(sources).filter(|file| file.is_absolute());
    let above = files.flat_map(|file| file.ancestors().skip(1).take(LEVELS_UP));
    let mut found = BTreeMap::new();
    // The deepest folders, which are the nearest, come first.
    for root in above.collect::<BTreeSet<_>>().into_iter().rev() {
        let folders = FOLDERS.iter().map(|folder| (root.join(folder), LEVELS_DOWN)).chain([(root.to_owned(), 1)]);
        let entries =
            folders.flat_map(|(folder, depth)| walkdir::WalkDir::new(folder).max_depth(depth).sort_by_file_name());
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy();
            let Some((stem, kind)) = name.trim_end_matches(".gz").trim_end_matches(".in").rsplit_once('.') else {
                continue;
            };
            let is_roff = kind.starts_with('3') && !["3pm", "3perl"].contains(&kind);
            let is_own = functions.contains(stem) && (is_roff || kind == "rst" || kind == "md");
            if (is_own || is_roff && stems.contains(stem.trim_start_matches("lib"))) && entry.path().is_file() {
                found.entry(stem.to_owned()).or_insert_with(|| entry.path().to_owned());
            }
        }
    }
    found
}

fn load(path: &Path) -> std::io::Result<String> {
    let file = std::fs::File::open(path)?;
    let reader: Box<dyn Read> = match path.extension() {
        Some(extension) if extension == "gz" => Box::new(flate2::read::GzDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_PAGE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The paragraphs of a page in `man`, `mdoc`, reStructuredText or Markdown. An empty one stands for a heading.
fn paragraphs(page: &str) -> Vec<String> {
    let is_roff = page.lines().any(|line| line.starts_with(".SH") || line.starts_with(".Sh"));
    let (mut found, mut text, mut skipping, mut is_tag) = (Vec::new(), String::new(), false, false);
    let mut lines = page.lines().peekable();
    while let Some(line) = lines.next() {
        let underlined = |next: &&str| next.len() > 2 && next.trim_end().chars().all(|mark| "-=~".contains(mark));
        let (request, rest) = match line.strip_prefix(['.', '\'']).filter(|_| is_roff) {
            Some(request) => request.split_once(' ').unwrap_or((request, "")),
            None if line.trim().is_empty() => ("PP", ""),
            None if !is_roff && (line.starts_with('#') || lines.next_if(underlined).is_some()) => ("SH", line),
            None => ("", line),
        };
        let rest = if is_roff { unescape(rest) } else { unmark(rest) };
        match request {
            "SH" | "Sh" | "SS" | "Ss" | "PP" | "Pp" | "LP" | "P" | "TP" | "IP" | "It" | "sp" => {
                let ended = std::mem::take(&mut text);
                found.extend((!skipping && !ended.is_empty()).then(|| ended.trim().to_owned()));
                is_tag = request == "TP";
                if request.starts_with('S') {
                    skipping = words::split(&rest).first().is_some_and(|first| words::is(first, SKIPPED_SECTIONS));
                    found.push(String::new());
                } else if matches!(request, "IP" | "It") {
                    let mut tag = words::identifiers(&rest).filter(|word| !["Fa", "Ar"].contains(word));
                    text.extend(tag.next().map(|tag| format!("{tag}:")));
                }
            }
            "" | "B" | "I" | "BR" | "IR" | "BI" | "IB" | "RB" | "RI" | "Fn" | "Fa" | "Ar" | "Dv" | "Va" | "Xr"
            | "Em" | "Li" => {
                let rest = if request.is_empty() { rest } else { rest.replace('"', "") };
                text = format!("{text} {}{}", rest.trim(), if std::mem::take(&mut is_tag) { ":" } else { "" });
            }
            _ => {}
        }
    }
    found.extend((!skipping && !text.is_empty()).then(|| text.trim().to_owned()));
    found
}

/// A line of roff without its changes of font and other escapes.
fn unescape(line: &str) -> String {
    let (mut text, mut letters) = (String::new(), line.chars());
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            text.push(letter);
            continue;
        }
        let kind = letters.next();
        match if matches!(kind, Some('f' | '*')) { letters.next().filter(|open| "([".contains(*open)) } else { kind } {
            Some('"') => break,
            Some('(') => _ = letters.nth(1),
            Some('[') => _ = letters.find(|&end| end == ']'),
            Some(kept @ ('-' | ' ' | '.')) => text.push(kept),
            _ => {}
        }
    }
    text
}

/// A line without the roles and quotes of reStructuredText or Markdown.
fn unmark(line: &str) -> String {
    let mut parts: Vec<_> = line.split('`').collect();
    for part in parts.iter_mut().rev().skip(1).filter(|part| part.ends_with(':')) {
        *part = part.trim_end_matches(|letter: char| letter == ':' || letter.is_ascii_lowercase());
    }
    parts.concat().replace("**", "")
}

/// What a page says of each function. A paragraph is about those that its opening words name, or else about the same as the
/// one before. After a heading, that is the function that the page is named after, if it describes no other.
fn describe(paragraphs: &[String], stem: &str, functions: &BTreeSet<String>) -> BTreeMap<String, String> {
    const OPENING: usize = 4;
    let named = |paragraph: &str| -> Vec<String> {
        let mut words = words::identifiers(paragraph).filter(|word| !["and", "or"].contains(word));
        let opening: Vec<_> = words.by_ref().take(OPENING).collect();
        let Some(first) = opening.iter().position(|word| functions.contains(*word)) else { return Vec::new() };
        let list = opening[first..].iter().copied().chain(words).take_while(|word| functions.contains(*word));
        list.map(str::to_owned).collect()
    };
    let alone = paragraphs.iter().flat_map(|paragraph| named(paragraph)).all(|name| name == stem);
    let usual: Vec<_> = functions.get(stem).filter(|_| alone).cloned().into_iter().collect();
    let (mut texts, mut current) = (BTreeMap::<String, String>::new(), usual.clone());
    for paragraph in paragraphs {
        match named(paragraph) {
            _ if paragraph.is_empty() => current.clone_from(&usual),
            names if names.is_empty() => {}
            names => current = names,
        }
        for name in current.iter().filter(|_| !paragraph.is_empty()) {
            let text = texts.entry(name.clone()).or_default();
            if text.len() + paragraph.len() < MAX_TEXT_BYTES {
                *text = format!("{text}\n\n{paragraph}").trim().to_owned();
            }
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(page: &str, expected: &[(&str, &str)]) {
        let functions = ["pen_new", "pen_free"].map(str::to_owned).into();
        let found = describe(&paragraphs(page), "pen_new", &functions);
        assert_eq!(found.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_page_of_one_function_is_all_about_it() {
        let page = ".TH X 3\n.SH SYNOPSIS\npen_free(p);\n.SH DESCRIPTION\nMakes a \\fIpen\\fP.\n.\\\" No.\n.TP\n.I width\n1\\-9.\n\
                    .SH \"SEE ALSO\"\npen_free(3)";
        check(page, &[("pen_new", "Makes a pen.\n\nwidth: 1-9.")]);
    }

    #[test]
    fn a_shared_page_is_divided_by_paragraph() {
        let expected = [("pen_free", "pen_free ends one."), ("pen_new", "pen_new makes one.\n\nIt is blue.")];
        check(
            ".Sh DESCRIPTION\n.Fn pen_new\nmakes one.\n.Pp\nIt is blue.\n.Pp\n.Fn pen_free\nends one.\n.Sh NOTES\nNone.",
            &expected,
        );
        check(
            "Description\n---\n\n:c:func:`pen_new` makes one.\n\nIt is ``blue``.\n\n:c:func:`pen_free` ends one.\n",
            &expected,
        );
    }
}
