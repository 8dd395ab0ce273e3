//! Reads which headers a build would install, from the files of CMake, Meson and make.
//!
//! Makefiles are read and never run: even `make -n install` carries out some of its recipes.

use crate::build::file_name;
use crate::headers;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Build files lie near the top of a tree.
const SEARCH_DEPTH: usize = 4;

/// Variables may be defined by each other, or by themselves. These bound the work for one line.
const MAX_EXPANSIONS: usize = 4;
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// The files near the top of these folders, outside hidden ones.
pub fn build_files(folders: &[PathBuf]) -> Vec<PathBuf> {
    let visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !file_name(entry.path()).starts_with('.');
    let walk = |folder| walkdir::WalkDir::new(folder).max_depth(SEARCH_DEPTH).into_iter().filter_entry(visible);
    let mut files: Vec<PathBuf> = folders.iter().flat_map(walk).flatten().map(|entry| entry.into_path()).collect();
    files.retain(|file| file.is_file());
    files.sort();
    files.dedup();
    files
}

/// What the install rules among `build_files` name: absolute paths of files or folders, or the ends of paths.
pub fn headers(build_files: &[PathBuf]) -> Vec<PathBuf> {
    let read = |file: &PathBuf| {
        let parse = match &*file_name(file) {
            "cmake_install.cmake" => from_cmake,
            "intro-installed.json" => from_meson,
            "Makefile" | "makefile" | "GNUmakefile" => from_make,
            name if name.ends_with(".mk") || name.ends_with(".mak") => from_make,
            _ => return None,
        };
        Some(parse(&headers::text(file)))
    };
    build_files.iter().filter_map(read).flatten().collect()
}

fn from_cmake(script: &str) -> Vec<PathBuf> {
    let rules = script.split("file(INSTALL ").skip(1).filter_map(|rule| rule.split_once(" FILES"));
    let lists = rules.filter(|(head, _)| head.contains("include")).filter_map(|(_, rest)| rest.split(")\n").next());
    lists.flat_map(cmake_list).collect()
}

/// The files and folders of one rule. A folder from which some names are excluded gives its other files.
fn cmake_list(list: &str) -> Vec<PathBuf> {
    let mut parts = list.split(" REGEX \"");
    let paths = parts.next().unwrap_or_default().split('"').skip(1).step_by(2).filter(|path| path.starts_with('/'));
    let excluded = parts.filter_map(|part| part.strip_prefix('/')?.split_once("$\" EXCLUDE"));
    let excluded: Vec<_> = excluded.map(|(name, _)| name.replace('\\', "")).collect();
    if excluded.is_empty() {
        return paths.map(PathBuf::from).collect();
    }
    let is_kept = |entry: &walkdir::DirEntry| !excluded.iter().any(|name| entry.path().ends_with(name));
    let entries = paths.flat_map(|path| walkdir::WalkDir::new(path).into_iter().filter_entry(is_kept)).flatten();
    entries.map(|entry| entry.into_path()).filter(|path| path.is_file()).collect()
}

fn from_meson(json: &str) -> Vec<PathBuf> {
    let installed: BTreeMap<PathBuf, String> = serde_json::from_str(json).unwrap_or_default();
    installed.into_iter().filter(|(_, to)| to.contains("include")).map(|(from, _)| from).collect()
}

/// The headers in recipes that copy to an include folder, and in variables that list what is to be installed.
fn from_make(makefile: &str) -> Vec<PathBuf> {
    let text = makefile.replace('\r', "").replace("\\\n", " ");
    let mut variables: BTreeMap<&str, String> = BTreeMap::new();
    let statements = text.lines().filter(|line| !line.starts_with('\t')).filter_map(|line| line.split('#').next());
    for (name, value) in statements.filter_map(|line| line.split_once('=')) {
        // Conditions are not evaluated, so a variable has every value that it is ever given.
        let values = variables.entry(name.trim_end_matches([':', '+', '?']).trim()).or_default();
        *values = format!("{values} {}", value.trim()).trim_start().into();
    }

    let mut found = Vec::new();
    for (name, value) in &variables {
        let name = name.to_lowercase();
        let has = |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
        let is_for_users = has(&["install", "installed", "inst", "public", "pub"]);
        if (name.contains("include") && name.ends_with("_headers"))
            || (is_for_users && has(&["h", "hdr", "hdrs", "header", "headers", "hfiles", "inc", "incs", "includes"]))
        {
            found.extend(headers_in(&expand(value, &variables)));
        } else if is_for_users {
            // A list of destinations. The sources need not be in a folder called `include`.
            let listed = headers_in(&expand(value, &variables));
            found.extend(listed.iter().filter_map(|path| path.strip_prefix("include").ok()).map(Path::to_path_buf));
        }
    }
    for recipe in text.lines().filter(|line| line.starts_with('\t') && !line.contains(" -I")) {
        let expanded = expand(recipe, &variables);
        let says = |line: &str, words: &[&str]| words.iter().any(|word| line.to_lowercase().contains(word));
        let places = ["includedir", "incdir", "/include"];
        let goes_there = says(recipe, &places) || (says(&expanded, &places) && !expanded.contains(" -I"));
        if says(recipe, &["install", "cp ", "$(cp)"]) && goes_there {
            found.extend(headers_in(&expanded));
        }
    }
    found
}

/// Replaces each `$(NAME)` and `${NAME}` that is among `variables`.
fn expand(line: &str, variables: &BTreeMap<&str, String>) -> String {
    let mut line = line.to_string();
    for _ in 0..MAX_EXPANSIONS {
        let mut pieces = line.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let reference = piece.strip_prefix(['(', '{']).and_then(|rest| rest.split_once([')', '}']));
            match reference.and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
                // The bracket marks where a folder that may be relative to anywhere ends.
                Some((value, rest)) if rest.starts_with('/') => expanded.extend([value, ")", rest]),
                Some((value, rest)) => expanded.extend([value, rest]),
                None => expanded.extend(["$", piece]),
            }
            if expanded.len() > MAX_EXPANDED_BYTES {
                return line;
            }
        }
        line = expanded;
    }
    line
}

/// Of `$(srcdir)/../api/a.h`, only `api/a.h` is certain.
fn headers_in(line: &str) -> Vec<PathBuf> {
    let tail = |word: &str| {
        let word = word.trim_end_matches(')');
        PathBuf::from(word.rsplit([')', '}']).next().unwrap_or(word).trim_start_matches(['.', '/']))
    };
    line.split([' ', '\t', ';', ',', '"', '\'']).map(tail).filter(|path| headers::is_header(path)).collect()
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(makefile: &str, expected: &[&str]) {
        let found = super::from_make(makefile);
        assert_eq!(found.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn recipes_are_read_through_their_variables() {
        let head =
            "TOP = /usr\r\nTO = $(TOP)/include\r\nMAIN = a.h # not c.h\r\nALL = ${MAIN} \\\r\n $(TOP)/../api/b.h\r\n";
        check(&format!("{head}install:\r\n\tcd src && $(INSTALL) $(ALL) $(TO)\r\n"), &["a.h", "api/b.h"]);
        check(&format!("{head}dist:\n\tcp $(ALL) release\n\t$(CC) -I$(TO) install.c $(MAIN)\n"), &[]);
    }

    #[test]
    fn lists_are_known_by_their_names() {
        check("pkginclude_HEADERS = a.h\nnoinst_HEADERS = b.h\nPUBLIC_HDRS := $(addprefix x/,c.h)\n", &["c.h", "a.h"]);
        check("INSTALL-$(ON) += include/x/a.h lib/libx.a\nINSTALL-SOURCES += x/b.h\n", &["x/a.h"]);
    }

    #[test]
    fn what_cmake_excludes_from_a_folder_is_not_installed() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["x/a.h", "x/own.h", "x/inner/b.h"].map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let excluded = r#"REGEX "/inner$" EXCLUDE REGEX "/own\\.h$" EXCLUDE"#;
        let rule = format!("file(INSTALL DESTINATION include TYPE DIRECTORY FILES {:?} {excluded})\n", folder.path());
        assert_eq!(super::from_cmake(&rule), [folder.path().join("x/a.h")]);
    }

    #[test]
    fn a_variable_that_holds_itself_ends() {
        check(&format!("PUBLIC_H = {}\n", "$(PUBLIC_H) ".repeat(200)), &[]);
    }
}
