//! Works out what a user of the library needs: its public headers, and the macros that they depend on.

use crate::build::{file_name, macro_name};
use crate::headers;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Build files lie near the top of a tree.
const SEARCH_DEPTH: usize = 4;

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

/// The headers among `used` that the build would install. Where no build file under `folders` says, a guess.
pub fn public_headers(used: &[PathBuf], sources: &[PathBuf], library_name: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let installed: BTreeSet<PathBuf> = folders.iter().flat_map(|folder| installed_under(folder)).collect();
    let is_installed = |header: &&PathBuf| {
        installed.iter().any(|entry| match entry.is_absolute() {
            true => header.starts_with(entry),
            false => header.ends_with(entry),
        })
    };
    let mut found: Vec<PathBuf> =
        used.iter().filter(|file| headers::is_header(file)).filter(is_installed).cloned().collect();
    // The header named after the library is the one meant to be included, and the others may rely on coming after it.
    found.sort_by_key(|header| headers::plain_stem(header) != headers::plain_name(library_name));
    if found.is_empty() { headers::likely_public(used, sources, library_name) } else { found }
}

/// What the install rules name: absolute paths of files or folders, or the ends of paths.
fn installed_under(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).max_depth(SEARCH_DEPTH).into_iter();
    let visible = walk.filter_entry(|entry| entry.depth() == 0 || !file_name(entry.path()).starts_with('.'));
    let read = |entry: walkdir::DirEntry| {
        let parse = match entry.file_name().to_str()? {
            "cmake_install.cmake" => from_cmake,
            "intro-installed.json" => from_meson,
            "Makefile" | "makefile" | "GNUmakefile" => from_make,
            _ => return None,
        };
        Some(parse(&String::from_utf8_lossy(&std::fs::read(entry.path()).ok()?)))
    };
    visible.flatten().filter_map(read).flatten().collect()
}

fn from_cmake(script: &str) -> Vec<PathBuf> {
    let rules = script.split("file(INSTALL ").skip(1).filter_map(|rule| rule.split_once(" FILES"));
    let lists = rules.filter(|(head, _)| head.contains("include")).filter_map(|(_, rest)| rest.split(")\n").next());
    lists
        .flat_map(|list| list.split('"').skip(1).step_by(2))
        .filter(|path| path.starts_with('/'))
        .map(PathBuf::from)
        .collect()
}

fn from_meson(json: &str) -> Vec<PathBuf> {
    let installed: std::collections::BTreeMap<PathBuf, String> = serde_json::from_str(json).unwrap_or_default();
    installed.into_iter().filter(|(_, to)| to.contains("include")).map(|(from, _)| from).collect()
}

/// The headers on lines that speak of installing to an include folder, directly or through one variable.
fn from_make(makefile: &str) -> Vec<PathBuf> {
    let text = makefile.replace("\\\n", " ");
    let assignments: Vec<(&str, &str)> = (text.lines().filter(|line| !line.starts_with(['\t', '#'])))
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.trim_end_matches([':', '+', '?']).trim(), value))
        .collect();
    let lists_public = |name: &str| {
        let name = name.to_lowercase();
        (name.contains("include") && name.ends_with("_headers"))
            || name.starts_with("install_h")
            || name.starts_with("public_h")
    };
    let copies_to_include = |line: &&str| {
        let line = line.to_lowercase();
        line.starts_with('\t')
            && !line.contains(" -i")
            && ["install", "cp "].iter().any(|verb| line.contains(verb))
            && ["includedir", "incdir", "/include"].iter().any(|place| line.contains(place))
    };
    let lists = assignments.iter().filter(|(name, _)| lists_public(name)).map(|(_, value)| *value);
    let direct: Vec<&str> = lists.chain(text.lines().filter(copies_to_include)).collect();
    let is_mentioned = |name: &str| direct.iter().any(|line| line.contains(&format!("$({name})")));
    let indirect = assignments.iter().filter(|(name, _)| is_mentioned(name)).map(|(_, value)| *value);
    let words = direct.iter().copied().chain(indirect).flat_map(|line| line.split([' ', '\t', ';', '"', '\'']));
    // Of `$(srcdir)/../api/a.h`, only `api/a.h` is certain.
    let tail = |word: &str| word.rsplit([')', '}']).next().unwrap_or(word).trim_start_matches(['.', '/']).into();
    words.map(tail).filter(|path: &PathBuf| headers::is_header(path)).collect()
}

/// Those of `defines` that the public headers, or the headers they include, could be testing.
pub fn relevant_defines(defines: Vec<String>, public: &[PathBuf], used: &[PathBuf]) -> Vec<String> {
    let mut reached: Vec<&PathBuf> = public.iter().collect();
    let mut words = BTreeSet::new();
    let mut next = 0;
    while let Some(header) = reached.get(next) {
        next += 1;
        let text = String::from_utf8_lossy(&std::fs::read(header).unwrap_or_default()).into_owned();
        words.extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from));
        let includes: Vec<&str> = text.lines().filter(|line| line.contains('#') && line.contains("include")).collect();
        let is_included = |other: &&PathBuf| includes.iter().any(|line| line.contains(&*file_name(other)));
        crate::build::extend_unique(&mut reached, used.iter().filter(is_included));
    }
    let matters = |define: &String| {
        let name = macro_name(define);
        SYSTEM_MACROS.contains(&name) || (words.contains(name) && !BUILDER_MARKS.iter().any(|mark| name.contains(mark)))
    };
    defines.into_iter().filter(matters).collect()
}
