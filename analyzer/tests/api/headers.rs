//! C headers.

use crate::fixture::*;
use fuzzwright_analyzer::api::{Api, Language, Origin, Shape, Standard};
use fuzzwright_intake::Build;
use std::sync::LazyLock;

static AWKWARD: LazyLock<Api> = LazyLock::new(|| {
    let build = Build { defines: vec!["PKG_WIDTH=8".into()], ..with_headers(&[test_lib("api/awkward/include")]) };
    Fixture::compile(&[test_lib("api/awkward/lib.c")], &["-DPKG_WIDTH=8"]).read(&build)
});

#[test]
fn headers_are_ordered_completed_or_left_out() {
    assert_eq!((AWKWARD.language, AWKWARD.origin), (Language::C, Origin::Headers));
    assert_eq!(AWKWARD.includes, ["<stdint.h>", "<stdio.h>", "<pkg/core.h>", "<pkg/after.h>"]);
    assert_eq!(AWKWARD.left_out.keys().collect::<Vec<_>>(), ["pkg/clashing.h", "pkg/other_system.h"]);
}

#[test]
fn only_what_links_is_listed() {
    let expected = ["pkg_close", "pkg_log", "pkg_open", "pkg_peek", "pkg_rewind", "pkg_skip", "pkg_tell", "pkg_twice"];
    assert_eq!(ids(&AWKWARD), expected);
    assert_eq!(AWKWARD.variables.iter().map(|v| v.ty.declare(&v.name)).collect::<Vec<_>>(), ["const int pkg_table[4]"]);
}

#[test]
fn renamed_functions_keep_their_public_names_and_gain_parameter_names() {
    let open = AWKWARD.function("pkg_open").unwrap();
    assert_eq!((open.symbol.as_str(), open.returns.spelling.as_str()), ("pkg_open_8", "pkg_reader *"));
    assert_eq!(declared_params(open), ["FILE *file", "const pkg_options *options", "pkg_read_fn read"]);
    let Shape::Function { params, .. } = &open.params[2].ty.pointee().unwrap().shape else { panic!() };
    assert_eq!(params[1].ty.declare(&params[1].name), "uint8_t buffer[16]");
}

#[test]
fn comments_and_attributes_are_read() {
    let doc = |id| AWKWARD.function(id).unwrap().doc.as_str();
    assert_eq!([doc("pkg_open"), doc("pkg_close"), doc("pkg_log")], ["", "Frees the reader.", "Writes a message."]);
    assert_eq!(doc("pkg_tell"), "");
    let (log, close) = (AWKWARD.function("pkg_log").unwrap(), AWKWARD.function("pkg_close").unwrap());
    assert!(log.variadic && log.deprecated && log.format == Some(1));
    assert!(close.params[0].nonnull && !close.params[1].nonnull && !log.params[0].nonnull);
}

#[test]
fn records_list_the_fields_that_a_caller_can_write() {
    let fields = &AWKWARD.records["pkg_options"].fields;
    let layout: Vec<_> = fields.iter().map(|field| (field.name.as_str(), field.offset, field.bit_width)).collect();
    let expected =
        [("name", 0, None), ("level", 8, Some(3)), ("whole", 12, None), ("part", 12, None), ("origin", 16, None)];
    assert_eq!(layout, expected);
    assert_eq!(fields[0].doc, "May be NULL.");
    assert_eq!(AWKWARD.records["struct pkg_state"].size, None);
}

#[test]
fn integer_macros_form_families() {
    let family = |f: &fuzzwright_analyzer::api::Family| {
        format!("{} {:?} {}", f.prefix, f.constants.iter().map(|c| c.value).collect::<Vec<_>>(), f.doc)
    };
    let expected = [
        "PKG_MODE_ [1, 2, 3] How to read.",
        "PKG_LEVEL_ [-1, 122] How to read.",
        "PKG_ [0, 1] Results.",
        "PKG_SIDE_ [3, 4] ",
    ];
    assert_eq!(AWKWARD.families.iter().map(family).collect::<Vec<_>>(), expected);
    let body = |name| AWKWARD.macros.iter().find(|m| m.name == name).map(|m| (m.params.clone(), m.body.join(" ")));
    let params = Some(vec!["reader".to_owned(), "count".to_owned()]);
    assert_eq!(body("pkg_close_all"), Some((params, "pkg_close ( ( reader ) , count )".to_owned())));
    assert_eq!(body("PKG_VERSION"), Some((None, "\"1.2\"".to_owned())));
}

#[test]
fn parameters_find_their_ir_arguments_at_any_optimization_level() {
    for level in ["-O0", "-O2"] {
        let fixture = Fixture::compile(&[test_lib("api/abi/lib.c")], &[level]);
        for build in [with_headers(&[test_lib("api/abi/lib.h")]), Build::default()] {
            let api = fixture.read(&build);
            assert_eq!(ir_indices(api.function("by_value").unwrap()), [1, 2, 4, 5, 7].map(Some));
            assert_eq!(ir_indices(api.function("out_of_registers").unwrap()), [0, 1, 2, 3, 4, 5, 6].map(Some));
            let outside = &api.function("outside").unwrap().params;
            assert_eq!(outside[0].ty.pointee().unwrap().shape, Shape::Standard(Standard::File));
            assert_eq!(outside[1].ty.shape, Shape::Standard(Standard::JmpBuf));
            assert_eq!(outside[2].ty.shape, Shape::Standard(Standard::VaList));
            assert_eq!(outside[3].ty.pointee().unwrap().shape, Shape::Int { bits: 32, signed: true, character: true });
            let time = &api.records["struct timeval"];
            assert!(time.system && time.fields.len() == 2 && outside[4].name == "when");
        }
    }
}

#[test]
fn a_package_folder_or_an_umbrella_header_is_enough() {
    let files = [
        ("lib.c", "#include <pkg/all.h>\n/* Counts. */\nint count(const char *text) { return *text; }"),
        ("include/pkg/all.h", "#include <pkg/part.h>\n#include <string.h>"),
        ("include/pkg/part.h", "int count(const char *text);"),
        ("include/pkg/time.h", "#warning use all.h"),
    ];
    let (fixture, tree) = Fixture::from_text(&files, &[]);
    for given in ["include", "include/pkg", "include/pkg/all.h"] {
        let api = fixture.read(&with_headers(&[tree.path().join(given)]));
        assert_eq!(api.includes, ["<pkg/all.h>"], "{given}");
        assert_eq!(api.function("count").unwrap().doc, "Counts.");
    }
}

#[test]
fn headers_that_cannot_serve_are_explained() {
    let files = [
        ("lib.c", "int count(void) { return 0; }"),
        ("broken.h", "#error define WIDTH first\nint count(void);"),
        ("unclosed.h", "struct open {\nint count;"),
        ("foreign.h", "int other(void);"),
        ("empty/readme.txt", ""),
    ];
    let (fixture, tree) = Fixture::from_text(&files, &[]);
    let causes = [
        ("broken.h", "broken.h:1: define WIDTH first"),
        ("unclosed.h", "do not compile"),
        ("foreign.h", "declare no function"),
        ("empty", "holds no headers"),
        ("absent.h", "cannot read"),
    ];
    for (given, cause) in causes {
        let message = fixture.try_read(&with_headers(&[tree.path().join(given)])).unwrap_err().to_string();
        assert!(message.contains(cause), "{given}: {message}");
    }
}

#[test]
fn every_known_answer_library_is_read_alike_with_and_without_headers() {
    let mut count = 0;
    for case in std::fs::read_dir(test_lib("cases")).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(source) = ["lib.c", "lib.cc"].map(|name| case.join(name)).into_iter().find(|source| source.exists())
        else {
            continue;
        };
        let fixture = Fixture::compile(&[source], &[]);
        let (from_headers, from_debug_info) =
            (fixture.read(&with_headers(&[case.join("include")])), fixture.read(&Build::default()));
        for function in &from_debug_info.functions {
            let Some(declared) = from_headers.function(&function.id) else { continue };
            assert_eq!(ir_indices(declared), ir_indices(function), "{}", function.id);
            assert!(ir_indices(function).iter().all(Option::is_some), "{}", function.id);
            count += 1;
        }
    }
    assert!(count > 60, "only {count} functions were compared");
}

#[test]
fn what_is_declared_and_never_defined_is_listed() {
    let undefined = |source: (&str, &str), header: &str| {
        let (fixture, tree) = Fixture::from_text(&[source, ("include/lib.h", header)], &[]);
        fixture.read(&with_headers(&[tree.path().join("include")])).undefined
    };
    let c = "#include <stdlib.h>\nint here(void);\nint gone(int);\nint gone(int n);\nvoid *malloc(size_t);\n\
             static inline int wrapper(void) { return gone(1); }\ninline int plain(void) { return 1; }\n";
    assert_eq!(undefined(("lib.c", "int here(void) { return 1; }"), c), ["gone"]);
    let cxx = "namespace n { struct S { int f(int); int f(char *) const; static int g(); void no() = delete;\n\
               int in() { return g(); } private: void hidden(); };\nstruct I { virtual int pure() = 0; };\n\
               template <class T> T any(T); }\n";
    let source = ("lib.cc", "#include \"lib.h\"\nint n::S::f(int) { return 1; }");
    assert_eq!(undefined(source, cxx), ["n::S::f(char *) const", "n::S::g"]);
}

#[test]
fn a_versioned_function_is_its_default_version() {
    let source = "int old(void) { return 1; }\nint new(void) { return 2; }\n\
                  __asm__(\".symver old, count@V1; .symver new, count@@V2\");\n";
    let (fixture, tree) = Fixture::from_text(&[("lib.c", source), ("include/lib.h", "int count(void);\n")], &[]);
    let api = fixture.read(&with_headers(&[tree.path().join("include")]));
    assert_eq!(api.function("count").unwrap().symbol, "new");
}

#[test]
fn a_caller_uses_the_standard_library_that_is_linked() {
    use fuzzwright_analyzer::api::{Api, Language};
    let build = fuzzwright_intake::Build { libraries: vec!["c++".into()], ..Default::default() };
    let flags = |language| Api { language, ..Api::default() }.compile_flags(&build);
    assert_eq!(flags(Language::Cxx), ["-std=c++17", "-stdlib=libc++"]);
    assert_eq!(flags(Language::C), ["-std=gnu11"]);
}
