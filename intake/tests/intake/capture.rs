//! One test for each thing that makes a real build hard to capture.

use crate::project::Project;
use fuzzwright_intake::capture::{Captured, Request, Source, capture, capture_until};
use fuzzwright_intake::{Error, Gathered};

const TINY: [&str; 2] = ["tiny_a", "tiny_b"];
const PROGRAM: &str = "#include \"tiny.h\"\nint main(void) { return tiny_a(\"\"); }\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.13)\nproject(tiny C)\nadd_library(core SHARED a.c b.c)\n\
                     add_executable(tool tool.c)\ntarget_link_libraries(tool core)\n\
                     install(FILES helper.h DESTINATION include)\n";

fn request(project: &Project, source: Source, library: Option<&str>) -> Result<Captured, Error> {
    let request = Request { source, out: project.path("lib.bc"), library: library.map(String::from) };
    capture(&request, &project.toolchain, &mut |_| {})
}

fn shell(project: &Project, script: &str) -> Source {
    let words = ["sh", "-ec", &format!("exec >/dev/null; {script}")].map(String::from).into();
    Source::Command { words, directory: project.root.clone() }
}

/// Checks that the capture holds exactly these functions, and returns it as `run` would see it.
#[track_caller]
fn check_source(project: &Project, source: Source, functions: &[&str]) -> (Captured, Gathered) {
    let captured = request(project, source, None).unwrap_or_else(|error| panic!("{error}"));
    let gathered = project.gather(&["lib.bc"]).unwrap();
    assert_eq!(project.functions(&gathered.bitcode), functions, "{captured:?}");
    (captured, gathered)
}

#[track_caller]
fn check(project: &Project, script: &str) -> (Captured, Gathered) {
    check_source(project, shell(project, script), &TINY)
}

#[test]
fn parallel_make_with_static_shared_and_programs() {
    let project = Project::new();
    project.write("tool.c", PROGRAM);
    project.write("check.c", PROGRAM);
    project.write(
        "Makefile",
        "API = helper.h\nall: libtiny.a libtiny.so tool check\n%.lo: %.c\n\t$(CC) -fPIC -c $< -o $@\n\
         libtiny.a: a.o b.o\n\tar rcs $@ $^\nlibtiny.so: a.lo b.lo\n\t$(CC) -shared $^ -o $@ -lm\n\
         tool check: %: %.o libtiny.a\n\t$(CC) $^ -o $@\ninstall:\n\tcp $(API) $(PREFIX)/include\n",
    );
    let (captured, gathered) = check(&project, "make -j4");
    assert_eq!((captured.sources, captured.others.len()), (2, 0));
    assert_eq!(gathered.build.headers, [project.path("helper.h")]);
    assert_eq!(gathered.build.libraries, ["m"]);
    let recorded = gathered.build_command.unwrap();
    assert_eq!(recorded.libraries, [project.path("libtiny.so"), project.path("libtiny.a")]);
    assert_eq!((recorded.source_dir, &*recorded.command[0]), (project.root.clone(), "sh"));
    project.sh("./tool; make -q libtiny.a; rm a.o; make; ./check");
}

#[test]
fn cmake_configured_beforehand_and_its_database() {
    let project = Project::new();
    project.write("tool.c", format!("{PROGRAM}/* {} */", "Larger than the library. ".repeat(50)));
    project.write("CMakeLists.txt", CMAKE);
    project.sh("cmake -B ../out -DCMAKE_EXPORT_COMPILE_COMMANDS=ON");
    let (captured, gathered) = check_source(&project, Source::Database(project.path("../out")), &TINY);
    assert_eq!((&*captured.library, captured.others.len()), ("core", 0));
    assert_eq!(gathered.build.headers, [project.path("helper.h")]);

    assert_eq!(check(&project, "make -C ../out").1.build.headers, [project.path("helper.h")]);
    project.sh("../out/tool");
}

#[test]
fn meson_with_its_configure_step() {
    let project = Project::new();
    project.write(
        "meson.build",
        "project('tiny', 'c')\nboth_libraries('tiny', 'a.c', 'b.c')\ninstall_headers('helper.h')\n",
    );
    let (captured, gathered) = check(&project, "meson setup out; ninja -C out");
    assert_eq!((&*captured.library, captured.others.len()), ("tiny", 0));
    assert_eq!(gathered.build.headers, [project.path("helper.h")]);
}

#[test]
fn configure_probes_are_ignored() {
    let probes = "echo 'int probe(void) { return 0; }' > t1.c; cc -shared -fPIC t1.c -o libt1.so; rm t1.c libt1.so; \
                  echo broken > conftest.c; cc -c conftest.c 2>&1 || true; cc -E a.c; cc --version";
    let (captured, _) = check(&Project::new(), &format!("{probes}; cc -c a.c b.c; ar rc libx.a a.o b.o"));
    assert!(captured.others.is_empty(), "{captured:?}");
}

#[test]
fn ccache_hits() {
    let project = Project::new();
    let build = "export CCACHE_DIR=$PWD/cache; mkdir -p bin; ln -sf \"$(command -v ccache)\" bin/gcc; \
                 ccache gcc -c a.c; bin/gcc -c b.c; ar rc libx.a a.o b.o";
    project.sh(&format!("{build}; rm a.o b.o libx.a"));
    assert_eq!(check(&project, build).0.sources, 2);
}

#[test]
fn lto_werror_sanitizers_and_flags_that_only_gcc_knows() {
    let flags =
        "-flto -Werror -Wlogical-op -fno-tree-vrp -fconserve-stack -maccumulate-outgoing-args -fsanitize=address";
    check(&Project::new(), &format!("gcc {flags} -c a.c b.c; gcc-ar rc libx.a a.o b.o"));
}

#[test]
fn old_c_that_clang_would_reject() {
    let project = Project::new();
    project.write("a.c", "tiny_a(text) char *text; { return tiny_b(text); }");
    check(&project, "gcc -std=gnu17 -w -fpermissive -c a.c b.c; ar rc libx.a a.o b.o");
}

#[test]
fn response_files_that_are_deleted_afterwards() {
    let script = "echo '-c a.c b.c' > args; cc @args; echo 'a.o b.o' > args; ar rc libx.a @args; rm args";
    check(&Project::new(), script);
}

#[test]
fn objects_that_are_moved_stripped_or_joined() {
    let script = "cc -c a.c -o t.o; mv t.o first.lo; cc -g -c b.c -o t.o; strip -g t.o; ld -r first.lo t.o -o all.o; \
                  ar rc libx.a all.o; rm *.o *.lo";
    check(&Project::new(), script);
}

#[test]
fn a_generated_source_that_is_deleted_afterwards() {
    check(&Project::new(), "cp b.c made.c; cc -c a.c made.c; rm made.c; ar rc libx.a a.o made.o");
}

#[test]
fn assembly_is_linked_natively() {
    let project = Project::new();
    project.write("table.S", ".data\n.globl table\ntable: .long 7\n.section .note.GNU-stack,\"\",%progbits\n");
    let (captured, gathered) = check(&project, "cc -c a.c b.c table.S; ar rc libx.a a.o b.o table.o");
    assert!(captured.notes.concat().contains("not C or C++, so linked but not fuzzed: table.o"), "{captured:?}");
    project.run_with(&gathered, "extern int table; return tiny_b(table) != 10;");
}

#[test]
fn a_source_that_only_gcc_compiles_is_linked_natively() {
    let project = Project::new();
    project.write("nested.c", "int outer(void) { int inner(void) { return 5; } return inner(); }");
    let (captured, gathered) = check(&project, "gcc -c a.c b.c nested.c; ar rc libx.a a.o b.o nested.o");
    assert!(captured.notes.concat().contains("clang cannot compile nested.c"), "{captured:?}");
    project.run_with(&gathered, "int outer(void); return outer() != 5;");
}

#[test]
fn a_partial_rebuild_is_pointed_out() {
    let project = Project::new();
    project.sh("cc -c b.c");
    let (captured, _) = check_source(&project, shell(&project, "cc -c a.c; ar rc libx.a a.o b.o"), &["tiny_a"]);
    assert!(captured.notes.concat().contains("b.o. Clean the build"), "{captured:?}");
}

#[test]
fn a_build_that_makes_only_a_program() {
    let project = Project::new();
    project.write("tool.c", PROGRAM);
    assert_eq!(check(&project, "cc tool.c a.c b.c -o tool -lm").1.build.libraries, ["m"]);
}

#[test]
fn one_of_several_libraries_is_chosen_and_brings_what_it_calls() {
    let project = Project::new();
    project.write("extra.c", "int extra(void) { return 0; }");
    project.write("tests/frame.c", format!("int frame(void) {{ return 0; }} /* {} */", "The largest. ".repeat(50)));
    let script = "cc -c a.c b.c extra.c tests/frame.c; for x in a b extra frame; do ar rc lib$x.a $x.o; done";
    let (captured, _) = check(&project, script);
    assert_eq!((captured.library, captured.others), ("a".into(), vec!["b".to_string(), "extra".into()]));

    request(&project, Source::Saved, Some("libextra.a")).unwrap();
    assert_eq!(project.functions(&project.path("lib.bc")), ["extra"]);
    let message = request(&project, Source::Saved, Some("other")).unwrap_err().to_string();
    assert!(message.contains("one of: a, b, extra, frame"), "{message}");
}

#[test]
fn a_library_that_only_serves_others_gives_way_to_them() {
    let project = Project::new();
    project.write("base.c", format!("int shared(void) {{ return 0; }} /* {} */", "The largest. ".repeat(50)));
    for name in ["pack", "unpack"] {
        project.write(&format!("include/{name}.h"), format!("int {name}(void);"));
        let source = format!("#include \"{name}.h\"\nint shared(void); int {name}(void) {{ return shared(); }}");
        project.write(&format!("{name}.c"), source);
    }
    let script = "for x in base pack unpack; do cc -Iinclude -c $x.c; ar rc lib$x.a $x.o; done";
    let (captured, _) = check_source(&project, shell(&project, script), &["pack", "shared", "unpack"]);
    assert_eq!(captured.build.headers.len(), 2);
}

#[test]
fn include_paths_and_the_defines_that_headers_need_are_remembered() {
    let project = Project::new();
    project.sh("mkdir include; (echo '#if WIDTH != 8 || !tiny_EXPORTS\n#error\n#endif'; cat tiny.h) > include/tiny.h; rm tiny.h");
    let (_, gathered) = check(&project, "cc -Iinclude -DWIDTH=8 -DOWN -Dtiny_EXPORTS -fPIC -shared a.c b.c -o libx.so");
    assert_eq!(gathered.build.headers, [project.path("include/tiny.h")]);
    assert_eq!(gathered.build.include_dirs, [project.path("include")]);
    assert_eq!(gathered.build.defines, ["WIDTH=8"]);
}

#[test]
fn a_database_written_by_hand() {
    let project = Project::new();
    project.write("tool.c", PROGRAM);
    let entries = r#"[{"directory": ".", "file": "a.c", "command": "ccache cc -DX=\"a b\" -c a.c"},
        {"directory": ".", "file": "a.c", "command": "cc -fPIC -c a.c -o a.lo"},
        {"directory": ".", "file": "b.c", "arguments": ["odd-compiler", "-c", "b.c"]},
        {"directory": ".", "file": "tool.c", "arguments": ["cc", "-c", "tool.c"]}]"#;
    project.write("compile_commands.json", format!("\u{feff}{entries}"));
    check_source(&project, Source::Database(project.path("compile_commands.json")), &TINY);
}

#[test]
fn a_source_compiled_twice_in_a_database_keeps_both_functions() {
    let project = Project::new();
    project.write("twice.h", "int narrow(void);\nint wide(void);\n");
    project.write("twice.c", "#include \"twice.h\"\nint NAME(void) { return 1; }");
    for object in ["$.o", "CMakeFiles/$.dir/twice.o"] {
        let entry = |name: &str| {
            format!(r#"{{"file": "twice.c", "command": "cc -DNAME=$ -c twice.c -o {object}"}}"#).replace('$', name)
        };
        project.write("db.json", format!("[{}, {}]", entry("narrow"), entry("wide")));
        check_source(&project, Source::Database(project.path("db.json")), &["narrow", "wide"]);
    }
}

#[test]
fn precompiled_headers_are_read_as_text() {
    let project = Project::new();
    project.write("b.c", "int tiny_b(int n) { return n + STEP; }");
    for compile in [
        "gcc -x c-header helper.h; gcc -include helper.h",
        "mkdir -p pch/all.gch; gcc -x c-header -c helper.h -o pch/all.gch/c; gcc -include pch/all",
        "$CLANG -x c-header helper.h -o made.pch; $CLANG -include-pch made.pch",
    ] {
        let clang = project.toolchain.tool("clang");
        let script = format!("CLANG='{}'; {compile} -c a.c b.c; ar rc libx.a a.o b.o", clang.display());
        assert_eq!(check(&project, &script).0.notes, [""; 0]);
    }
}

#[test]
fn folders_from_the_environment() {
    let project = Project::new();
    project.sh("mkdir api more; mv tiny.h api; mv helper.h more");
    let (_, gathered) =
        check(&project, "CPATH=api C_INCLUDE_PATH=more CPLUS_INCLUDE_PATH=. cc -c a.c b.c; ar rc libx.a *.o");
    assert_eq!(gathered.build.include_dirs, [project.path("api"), project.path("more")]);
}

#[test]
fn a_symbol_version_from_an_attribute_that_only_gcc_knows() {
    let project = Project::new();
    project.write("b.c", r#"__attribute__((symver("tiny_b@@V2"))) int newer(int n) { return n + 2; }"#);
    request(&project, shell(&project, "gcc -c a.c b.c; ar rc libx.a a.o b.o"), None).unwrap();
    project.run_with(&project.gather(&["lib.bc"]).unwrap(), "return tiny_b(1) != 3;");
}

#[test]
fn link_flags_come_from_programs_and_pc_files_as_far_as_they_are_needed() {
    let project = Project::new();
    project.write("b.c", "int outer(void);\nint tiny_b(int n) { return n + outer(); }");
    project.write("tool.c", PROGRAM);
    project.write("../dep/outer.c", "int inner(void);\nint outer(void) { return inner(); }");
    project.write("../dep/inner.c", "int inner(void) { return 4; }");
    project.write("../dep/spare.c", "int spare(void) { return 0; }");
    project.sh("cd ../dep; for x in outer inner spare; do cc -fPIC -c $x.c; ar rc lib$x.a $x.o; done");
    let flags = "-L../dep -lspare -Wl,-louter -linner";
    let check_links = |script: &str| {
        let (_, gathered) = check(&project, script);
        assert_eq!(gathered.build.libraries, ["outer", "inner"]);
        project.run_with(&gathered, "return tiny_b(1) != 5;");
    };
    check_links(&format!("cc -shared -fPIC a.c b.c -o libtiny.so; cc tool.c ./libtiny.so {flags} -o tool"));
    let head = "Name: x\nDescription: x\nVersion: 1\n";
    project.write("tiny.pc", format!("{head}Libs: -ltiny\nLibs.private: -lnot-installed\nRequires.private: deps\n"));
    project.write("deps.pc", format!("{head}Libs: {flags}\n"));
    check_links("cc -c a.c b.c; ar rc libfull.a a.o b.o; cp libfull.a libtiny.a");
}

#[test]
fn without_install_rules_programs_show_which_headers_are_public() {
    let project = Project::new();
    project.write("aux.h", "int tiny_b(int n);\n");
    project.write("inside.h", "int tiny_b(int n);\n");
    project.write(
        "b.c",
        "#include \"aux.h\"\n#include \"inside.h\"\n#include \"helper.h\"\nint tiny_b(int n) { return n; }",
    );
    project.write("tool.c", format!("#include \"aux.h\"\n#include \"helper.h\"\n{PROGRAM}"));
    project.write("unit_test.c", format!("#include \"inside.h\"\n{PROGRAM}"));
    let script = "cc -c a.c b.c; ar rc libtiny.a a.o b.o; for x in tool unit_test; do cc $x.c libtiny.a -o $x; done";
    assert_eq!(check(&project, script).1.build.headers, [project.path("tiny.h"), project.path("aux.h")]);
}

#[test]
fn an_installed_header_that_no_source_includes_counts_if_it_adds_a_function() {
    let project = Project::new();
    project.write("tiny.h", "int tiny_a(const char *text);\n");
    project.write("a.c", "#include \"tiny.h\"\nint tiny_a(const char *text) { return 0; }");
    project.write("more.h", "int tiny_b(int n);\n");
    project.write("sibling.h", "/* Unlike tiny_b(). */\nint other(void);\n");
    project.write("rules.mk", "INSTALL_HDRS = tiny.h more.h sibling.h\n");
    let (_, gathered) = check(&project, "cc -c a.c b.c; ar rc libtiny.a a.o b.o");
    assert_eq!(gathered.build.headers, [project.path("tiny.h"), project.path("more.h")]);
}

#[test]
fn stopping_ends_all_that_the_build_started() {
    let project = Project::new();
    let source = shell(&project, "sh -c 'echo $$ > new; mv new pid; exec sleep 600' & wait");
    let request = Request { source, out: project.path("lib.bc"), library: None };
    let pid = project.path("pid");
    let result = capture_until(&request, &project.toolchain, &mut |_| {}, &|| pid.exists());
    assert!(matches!(result, Err(Error::Interrupted)), "{result:?}");
    let process = format!("/proc/{}/cmdline", String::from_utf8_lossy(&project.read("pid")).trim());
    assert_eq!(std::fs::read(process).unwrap_or_default(), b"");
}

#[test]
fn failures_name_the_cause_and_the_cure() {
    let project = Project::new();
    let fails = |source, expected: &str| {
        let message = request(&project, source, None).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    fails(shell(&project, "exit 3"), "the build failed (exit status: 3)");
    fails(shell(&project, "kill $$"), "the build failed (signal: 15");
    fails(shell(&project, "true"), "make clean");
    fails(Source::Command { words: vec!["no-such-builder".into()], directory: project.root.clone() }, "was not found");
    fails(Source::Saved, "no earlier build");
    for (text, expected) in [
        ("[{", "line 1"),
        ("[]", "compiles no C or C++"),
        (r#"[{"file": "a.c"}]"#, "entry 1 has neither"),
        (r#"[{"file": "a.c", "command": "cc -c"}]"#, "does not name its file"),
        (r#"[{"file": "gone.c", "command": "cc -c gone.c"}]"#, "gone.c, do not exist"),
    ] {
        project.write("db.json", text);
        fails(Source::Database(project.path("db.json")), expected);
    }
    project.write("lib.bc", "notes");
    fails(shell(&project, "true"), "would overwrite");
}
