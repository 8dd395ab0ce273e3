//! Infers the contracts of small libraries, and compares them with what their headers and code mean.
//!
//! Set `UPDATE_EXPECTED=1` to rewrite the `.expected` files, then read the diff.

mod brief;

use fuzzwright_analyzer::analyze;
use fuzzwright_analyzer::contract::{Contracts, Source};
use fuzzwright_analyzer::library::Library;
use fuzzwright_intake::{Build, Toolchain};
use std::path::{Path, PathBuf};
use std::process::Command;

fn test_libs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../test-libs")
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn infer(source: &Path, header: &Path, optimization: &str, with_header: bool) -> Vec<String> {
    let (library, contracts) = analyzed(source, header, optimization, with_header);
    brief::lines(&library.api, &contracts)
}

/// Compiles `source` and infers its contracts, from `header` or else from debug info.
fn analyzed(source: &Path, header: &Path, optimization: &str, with_header: bool) -> (Library, Contracts) {
    let (toolchain, scratch) = (Toolchain::find().unwrap(), tempfile::tempdir().unwrap());
    let bitcode = scratch.path().join("lib.bc");
    let mut clang = Command::new(toolchain.tool("clang"));
    clang.args(["-w", "-g", optimization, "-fno-inline-functions", "-emit-llvm", "-c", "-I"]);
    assert!(clang.arg(header.parent().unwrap()).arg(source).arg("-o").arg(&bitcode).status().unwrap().success());
    let build = Build { headers: with_header.then(|| header.to_owned()).into_iter().collect(), ..Build::default() };
    let (library, contracts) = analyze(&bitcode, &build, &toolchain).unwrap();
    assert_eq!(fuzzwright_model::verify::against_types(&library.api, &contracts), []);
    (library, contracts)
}

fn check(found: &[String], expected: &Path, what: &str) {
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(expected, found.join("\n") + "\n").unwrap();
    }
    let expected = std::fs::read_to_string(expected).unwrap();
    for (found, expected) in found.iter().zip(expected.lines()) {
        assert_eq!(found, expected, "in {what}");
    }
    assert_eq!(found.len(), expected.lines().count(), "in {what}");
}

fn nameless_libraries() -> Vec<PathBuf> {
    let mut sources = listing(&test_libs().join("contracts"));
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c" || extension == "cc"));
    assert!(sources.len() >= 4);
    sources
}

#[test]
fn known_answer_libraries_get_the_contracts_that_their_headers_describe() {
    let mut found = Vec::new();
    for case in listing(&test_libs().join("cases")).into_iter().filter(|path| path.is_dir()) {
        let source = ["lib.c", "lib.cc"].map(|name| case.join(name)).into_iter().find(|path| path.exists()).unwrap();
        found.extend(infer(&source, &case.join("include/lib.h"), "-O1", true));
    }
    check(&found, &test_libs().join("contracts/cases.expected"), "test-libs/cases");
}

#[test]
fn code_alone_decides_when_names_say_nothing() {
    for source in nameless_libraries() {
        for optimization in ["-O0", "-O1"] {
            let found = infer(&source, &source.with_extension("h"), optimization, true);
            check(&found, &source.with_extension("expected"), &format!("{} at {optimization}", source.display()));
        }
    }
}

#[test]
fn debug_info_stands_in_for_the_header() {
    let source = test_libs().join("contracts/owners.c");
    let found = infer(&source, &source.with_extension("h"), "-O1", false);
    for line in std::fs::read_to_string(source.with_extension("expected")).unwrap().lines() {
        assert!(found.iter().any(|found| found == line), "{line} is not among {found:#?}");
    }
    assert!(found.iter().any(|line| line.starts_with("replace_hooks(") && line.contains("excluded")));
}

#[test]
fn documentation_and_attributes_are_evidence() {
    let folder = test_libs().join("documented");
    let (library, contracts) = analyzed(&folder.join("lib.c"), &folder.join("include/lib.h"), "-O1", true);
    check(&brief::lines(&library.api, &contracts), &folder.join("lib.expected"), "test-libs/documented");
    for (function, sentence) in [
        ("pen_dip", "@param ink Between 0 and 5."),
        ("pen_press", "x must be between 2 and 40."),
        ("pen_unlock", "key must be at least 16 bytes."),
        ("pen_engrave", "text must remain valid until the pen is freed."),
        ("pen_matches", "other must not be NULL."),
        ("pen_describe", "The caller must free the result with pen_drop."),
    ] {
        assert_eq!(contracts.functions[function].quotes(), [sentence]);
    }
    let source =
        |function: &str, param: &str| contracts.functions[function].params[param].role.as_ref().unwrap().source;
    assert_eq!(source("pen_trace", "c"), Source::Header);
    assert_eq!(source("pen_dip_again", "which"), Source::Documentation);
    assert_eq!(source("pen_tilt", "x"), Source::Code);
    assert_eq!(source("pen_resize", "width"), Source::Name);
    assert!(library.api.function("pen_press").unwrap().doc.starts_with("Sets how hard the pen presses."));
}
