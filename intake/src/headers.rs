//! Guesses which of a project's headers are public, from their names and places.

use crate::build::file_name;
use crate::compile::has_extension;
use std::path::{Path, PathBuf};

const PRIVATE_WORDS: &[&str] = &["internal", "internals", "private", "priv", "impl", "detail", "details"];

/// Words that mark a folder or target as something other than the library.
const ANCILLARY_WORDS: &[&str] = &[
    "test",
    "tests",
    "testing",
    "testsuite",
    "unittest",
    "unittests",
    "gtest",
    "gmock",
    "googletest",
    "example",
    "examples",
    "sample",
    "samples",
    "demo",
    "demos",
    "bench",
    "benchmark",
    "benchmarks",
    "fuzz",
    "fuzzer",
    "fuzzers",
    "fuzzing",
    "doc",
    "docs",
    "contrib",
];

pub fn is_header(path: &Path) -> bool {
    has_extension(path, &["h", "hh", "hpp", "hxx", "h++", "H"])
}

/// Whether this path, which is relative to the project, belongs to its tests, examples or the like.
pub fn is_ancillary(path: &Path) -> bool {
    has_word(path, ANCILLARY_WORDS)
}

/// A file's contents, or nothing if it cannot be read.
pub fn text(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).trim_start_matches('\u{feff}').into()
}

/// The identifiers and numbers in some source text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn has_word(path: &Path, words: &[&str]) -> bool {
    path.to_string_lossy().to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
}

/// The deepest folder that holds all of these files.
pub fn common_folder<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> PathBuf {
    let mut folders = files.into_iter().filter_map(|file| file.parent());
    let first = folders.next().unwrap_or(Path::new("/"));
    let common = folders.fold(first, |common, folder| {
        common.ancestors().find(|ancestor| folder.starts_with(ancestor)).unwrap_or(Path::new("/"))
    });
    common.to_path_buf()
}

/// A name without case, punctuation or a leading `lib`, so that `libFoo-2` matches `foo2`.
pub fn plain_name(name: &str) -> String {
    let name: String = name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    name.strip_prefix("lib").filter(|rest| !rest.is_empty()).unwrap_or(&name).to_string()
}

pub fn plain_stem(file: &Path) -> String {
    plain_name(&file.file_stem().unwrap_or_default().to_string_lossy())
}

/// The likely public ones among the headers that `sources` include. Those with a private name never are. Of the rest,
/// the first of these that exist: those in an `include` folder; those named after the library, with those that
/// `programs_include`; all.
pub fn likely_public(
    used: &[PathBuf],
    sources: &[PathBuf],
    library_name: &str,
    programs_include: &[PathBuf],
) -> Vec<PathBuf> {
    let top = common_folder(used.iter().chain(sources));
    let inside = |header: &'_ PathBuf| header.strip_prefix(&top).unwrap_or(header).to_path_buf();
    let open: Vec<&PathBuf> = used
        .iter()
        .filter(|header| is_header(header) && file_name(header) != "config.h")
        .filter(|header| !has_word(&inside(header), PRIVATE_WORDS))
        .collect();
    let in_include =
        |header: &PathBuf| inside(header).iter().any(|part| part == "include" || part == "inc" || part == "public");
    let name = plain_name(library_name);
    let has_namesake = open.iter().any(|header| plain_stem(header) == name);
    let named =
        |header: &PathBuf| (has_namesake && plain_stem(header).starts_with(&name)) || programs_include.contains(header);
    let rules: [&dyn Fn(&PathBuf) -> bool; 3] = [&in_include, &named, &|_| true];
    let apply = |rule: &dyn Fn(&PathBuf) -> bool| open.iter().copied().filter(|header| rule(header)).cloned().collect();
    rules.into_iter().map(apply).find(|chosen: &Vec<PathBuf>| !chosen.is_empty()).unwrap_or_default()
}

/// Where sources given without their build probably look for headers: among the headers that the user named, in the
/// folders given, and in an `include` folder beside or just above them.
pub fn include_dirs(headers: &[PathBuf], folders: &[PathBuf], sources: &[PathBuf]) -> Vec<PathBuf> {
    let given = headers.iter().filter_map(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() });
    let mut dirs: Vec<PathBuf> = given.map(Path::to_path_buf).collect();
    let common = common_folder(sources);
    for top in folders.iter().chain([&common]) {
        dirs.extend([top.join("include"), top.join("inc"), top.clone(), top.join("src")]);
        if matches!(&*file_name(top), "src" | "source" | "lib") && !top.ends_with("usr/src") {
            dirs.extend([top.with_file_name("include"), top.with_file_name("inc")]);
        }
    }
    dirs.retain(|dir| dir.is_dir());
    dirs
}
