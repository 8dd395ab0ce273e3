//! Reading compilers' and archivers' command lines.

use crate::project::Project;
use fuzzwright_intake::capture::arguments::{Invocation, Product, Tool, archive_written, expand_response_files};
use std::path::Path;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

fn parse(line: &str) -> Invocation {
    Invocation::parse(&words(line), Path::new("/project/build"), false)
}

#[test]
fn only_flags_that_change_the_meaning_are_kept() {
    let invocation = parse(
        "-O3 -Wall -Werror -flto=auto -fsanitize=address -fno-tree-vrp --param max-inline=3 -MD -MF a.d -MT a.o -m32 \
         -I ../include -isystem/opt/x -D A=1 -Wp,-DB,-MD,a.d -UC -std=c99 -fno-strict-aliasing -msse4.2 -c ../a.c -oa.o",
    );
    let kept = "-I /project/include -isystem /opt/x -DA=1 -DB -UC -std=c99 -fno-strict-aliasing -msse4.2";
    assert_eq!(invocation.flags, words(kept));
    assert_eq!(invocation.product, Product::Objects);
    assert_eq!(invocation.sources[0].path, Path::new("/project/a.c"));
    assert_eq!(invocation.output.unwrap(), Path::new("/project/build/a.o"));
    assert!(invocation.other_inputs.is_empty());
}

#[test]
fn the_language_comes_from_x_or_the_driver() {
    let invocation = parse("-c -x c++ a.inc -x none b.c -x assembler c.c");
    let languages: Vec<_> = invocation.sources.iter().map(|source| source.language.as_deref()).collect();
    assert_eq!(languages, [Some("c++"), None]);
    assert_eq!(Invocation::parse(&words("-c a.c"), Path::new("/"), true).sources[0].language.as_deref(), Some("c++"));
}

#[test]
fn tools_are_known_under_any_prefix_or_version() {
    assert_eq!(Tool::named("/usr/bin/x86_64-linux-gnu-gcc-12"), Some(Tool::Compiler { cxx: false }));
    assert_eq!(Tool::named("clang++-22.1"), Some(Tool::Compiler { cxx: true }));
    assert_eq!(Tool::named("gcc-ar-12"), Some(Tool::Archiver));
    assert!(["clang-tidy", "gcc-ranlib", "cc1", "tar", "ldd", ""].iter().all(|name| Tool::named(name).is_none()));
}

#[test]
fn the_archive_is_found_among_the_options() {
    for line in ["rcs l.a a.o", "-r -c l.a a.o", "--plugin lto.so qc l.a a.o", "--thin csrD l.a"] {
        assert_eq!(archive_written(&words(line), Path::new("/b")).unwrap(), Path::new("/b/l.a"), "{line}");
    }
    assert_eq!(archive_written(&words("x l.a"), Path::new("/b")), None);
}

#[test]
fn response_files_nest_and_a_loop_ends() {
    let project = Project::new();
    project.write("outer", "-DA='1 2'\r\n@inner -c");
    project.write("inner", "-DB");
    project.write("loop", "@loop @loop");
    assert_eq!(expand_response_files(&words("@outer a.c"), &project.root), ["-DA=1 2", "-DB", "-c", "a.c"]);
    assert!(expand_response_files(&words("@loop"), &project.root).iter().all(|word| word == "@loop"));
}

#[test]
fn an_instruction_set_after_x_is_no_language() {
    for flag in ["-xHost", "-xCORE-AVX2", "-xcore-avx2", "-xsse4.2"] {
        assert_eq!(parse(&format!("{flag} -c a.c")).sources, parse("-c a.c").sources, "{flag}");
    }
}

#[test]
fn the_standard_library_and_openmp_are_kept_under_any_spelling() {
    for line in ["-stdlib=libc++ -fopenmp", "--stdlib libc++ -fopenmp=libomp", "--stdlib=libc++ -qopenmp"] {
        assert_eq!(parse(line).flags, words("-stdlib=libc++ -fopenmp"), "{line}");
    }
}
