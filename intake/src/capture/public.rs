//! Works out what a user of the library needs: its public headers, and the macros that they depend on.

use super::catalog::{Catalog, Kind, Unit};
use super::installed;
use crate::build::{absolute, extend_unique, file_name, macro_name};
use crate::headers;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Macros that tell a header that the library itself is being built.
const BUILDER_MARKS: &[&str] =
    &["_EXPORTS", "BUILDING", "_COMPILATION", "_IMPLEMENTATION", "_INTERNAL", "HAVE_CONFIG_H"];

/// Macros that change the system's types or declarations.
const SYSTEM_MACROS: &[&str] = &[
    "_GNU_SOURCE",
    "_FILE_OFFSET_BITS",
    "_TIME_BITS",
    "_LARGEFILE64_SOURCE",
    "_GLIBCXX_USE_CXX11_ABI",
    "_GLIBCXX_DEBUG",
];

/// What is known of the library whose headers are sought.
pub struct Sought<'a> {
    pub name: &'a str,
    pub sources: &'a [PathBuf],
    /// The project's headers that the sources include.
    pub used: &'a [PathBuf],
    pub symbols: &'a BTreeSet<String>,
}

/// The library's headers that the build would install. Where none of `build_files` says, a guess.
pub fn public_headers(library: &Sought, catalog: &Catalog, build_files: &[PathBuf]) -> Vec<PathBuf> {
    let installed = installed::headers(build_files);
    let is_installed = |header: &&PathBuf| {
        let names =
            |entry: &PathBuf| if entry.is_absolute() { header.starts_with(entry) } else { header.ends_with(entry) };
        headers::is_header(header) && installed.iter().any(names)
    };
    let mut found: Vec<PathBuf> = library.used.iter().filter(is_installed).cloned().collect();
    let mut undeclared = source_names(library.symbols);
    if found.is_empty() {
        let mut included = included_by_programs(catalog, library.sources);
        included.retain(|header| mentions(header, &undeclared));
        return headers::likely_public(library.used, library.sources, library.name, &included);
    }
    // A header that the library does not include is its own only if it has something to add. It may be a sibling's.
    for header in &found {
        headers::words(&headers::text(header)).for_each(|word| _ = undeclared.remove(word));
    }
    let is_copy = |header: &PathBuf| found.iter().any(|other| other.file_name() == header.file_name());
    let others =
        build_files.iter().filter(is_installed).filter(|header| !is_copy(header) && declares(header, &undeclared));
    found.extend(others.cloned().collect::<Vec<_>>());
    // The header named after the library is the one meant to be included, and the others may rely on coming after it.
    found.sort_by_key(|header| headers::plain_stem(header) != headers::plain_name(library.name));
    found
}

/// The identifiers by which source text knows these symbols: a plain name, or the last of those that start a mangled one.
pub fn source_names(symbols: &BTreeSet<String>) -> BTreeSet<&str> {
    let names = symbols.iter().filter_map(|symbol| {
        let Some(mangled) = symbol.strip_prefix("_Z") else { return symbol.split('@').next() };
        let (mut rest, mut last) = (mangled.trim_start_matches(['N', 'K']), None);
        loop {
            let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            let length = rest[..rest.len() - tail.len()].parse().ok();
            let Some((name, tail)) = length.and_then(|length| tail.split_at_checked(length)) else { return last };
            (rest, last) = (tail, Some(name));
            if !mangled.starts_with('N') {
                return last;
            }
        }
    });
    names.filter(|name| *name != "main").collect()
}

pub fn mentions(header: &Path, names: &BTreeSet<&str>) -> bool {
    headers::words(&headers::text(header)).any(|word| names.contains(word))
}

/// Whether one of `names` comes before a bracket, outside what looks like a comment.
fn declares(header: &Path, names: &BTreeSet<&str>) -> bool {
    let text = headers::text(header);
    let code = text.lines().filter(|line| !line.trim_start().starts_with(['/', '*']));
    let mut called = code.filter_map(|line| line.rsplit_once('(')).flat_map(|(head, _)| headers::words(head));
    called.any(|word| names.contains(word))
}

/// The headers that the build's tools and examples include themselves. Tests often reach inside, so they do not count.
fn included_by_programs(catalog: &Catalog, library_sources: &[PathBuf]) -> Vec<PathBuf> {
    let top = catalog.top();
    let of_programs: BTreeSet<&PathBuf> =
        catalog.targets.iter().filter(|target| target.kind == Kind::Program).flat_map(|t| catalog.sources(t)).collect();
    let of_libraries: BTreeSet<&PathBuf> =
        catalog.targets.iter().filter(|target| target.kind != Kind::Program).flat_map(|t| catalog.sources(t)).collect();
    let mut found = Vec::new();
    for unit in catalog.units.iter().filter(|unit| unit.is_lasting()) {
        let inside = unit.source.strip_prefix(&top).unwrap_or(&unit.source);
        if inside.to_string_lossy().to_lowercase().contains("test") || library_sources.contains(&unit.source) {
            continue;
        }
        let text = headers::text(&unit.source);
        let has_main = text.lines().any(|line| line.starts_with("int main") || line.starts_with("main("));
        if has_main || (of_programs.contains(&unit.source) && !of_libraries.contains(&unit.source)) {
            extend_unique(&mut found, text.lines().filter_map(|line| included_on(line, unit)));
        }
    }
    found
}

fn included_on(line: &str, unit: &Unit) -> Option<PathBuf> {
    let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    let name = operand.split(['"', '<', '>']).nth(1)?;
    let folders = unit.source.parent().into_iter().chain(unit.include_dirs.iter().map(PathBuf::as_path));
    folders.map(|folder| absolute(&folder.join(name))).find(|file| file.is_file())
}

/// Those of `defines` that the public headers, or the headers they include, could be testing.
pub fn relevant_defines(defines: Vec<String>, public: &[PathBuf], used: &[PathBuf]) -> Vec<String> {
    let mut reached: Vec<&PathBuf> = public.iter().collect();
    let mut words = BTreeSet::new();
    let mut next = 0;
    while let Some(header) = reached.get(next) {
        next += 1;
        let text = headers::text(header);
        words.extend(headers::words(&text).map(String::from));
        let includes: Vec<&str> = text.lines().filter(|line| line.contains('#') && line.contains("include")).collect();
        let is_included = |other: &&PathBuf| includes.iter().any(|line| line.contains(&*file_name(other)));
        extend_unique(&mut reached, used.iter().filter(is_included));
    }
    let matters = |define: &String| {
        let name = macro_name(define);
        SYSTEM_MACROS.contains(&name) || (words.contains(name) && !BUILDER_MARKS.iter().any(|mark| name.contains(mark)))
    };
    defines.into_iter().filter(matters).collect()
}
