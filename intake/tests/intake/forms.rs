//! Every ordinary form of input gives the same library.

use crate::project::Project;
use fuzzwright_intake::{Build, Gathered};

const TINY: [&str; 2] = ["tiny_a", "tiny_b"];

/// Runs `prepare`, and checks that `inputs` give the whole library and nothing else.
#[track_caller]
fn check(project: &Project, prepare: &str, inputs: &[&str]) -> Gathered {
    project.sh(prepare);
    let gathered = project.gather(inputs).unwrap_or_else(|error| panic!("{prepare}: {error}"));
    assert_eq!(project.functions(&gathered.bitcode), TINY, "{prepare}");
    gathered
}

#[test]
fn one_bitcode_file_is_used_where_it_lies() {
    let project = Project::new();
    let gathered = check(&project, "cat a.c b.c | clang -g -c -emit-llvm -x c - -o lib.bc", &["lib.bc"]);
    assert_eq!(gathered.bitcode, project.path("lib.bc"));
}

#[test]
fn several_bitcode_files_with_mixed_levels_of_optimization_and_debug_info() {
    let project = Project::new();
    check(&project, "clang -O0 -g -c -emit-llvm a.c; clang -O3 -c -emit-llvm b.c", &["a.bc", "b.bc"]);
    check(&project, "clang -O2 -gline-tables-only -fvisibility=hidden -c -emit-llvm b.c", &["a.bc", "b.bc", "a.bc"]);
}

#[test]
fn textual_ir() {
    check(&Project::new(), "clang -g -S -emit-llvm a.c b.c", &["a.ll", "b.ll"]);
}

#[test]
fn bitcode_with_typed_pointers() {
    let project = Project::new();
    project.write("old.bc", include_bytes!("../fixtures/llvm14.bc"));
    project.write("old.ll", include_bytes!("../fixtures/llvm14.ll"));
    check(&project, "clang -c -emit-llvm b.c", &["old.bc", "b.bc"]);
    check(&project, "true", &["old.ll", "b.bc"]);
}

#[test]
fn archives_whose_members_have_long_or_equal_names() {
    let project = Project::new();
    project.sh("mkdir x y; clang -c -emit-llvm a.c -o x/a-rather-long-name.o; clang -c -emit-llvm b.c -o y/a-rather-long-name.o");
    check(&project, "llvm-ar qc gnu.a x/*.o y/*.o", &["gnu.a"]);
    check(&project, "llvm-ar qc --format=bsd bsd.a x/*.o y/*.o", &["bsd.a"]);
    check(&project, "mkdir z; llvm-ar qc --thin z/thin.a x/*.o y/*.o", &["z/thin.a"]);
}

#[test]
fn native_members_of_a_bitcode_archive_are_linked() {
    let project = Project::new();
    project.sh("clang -c -emit-llvm a.c; clang -c b.c; llvm-ar qc libmixed.a a.bc b.o");
    let gathered = project.gather(&["libmixed.a"]).unwrap();
    assert_eq!(project.functions(&gathered.bitcode), ["tiny_a"]);
    project.run_with(&gathered, "return tiny_a(\"x\") != 3;");
}

#[test]
fn lto_objects() {
    let project = Project::new();
    for flags in ["-flto", "-flto=thin", "-flto -ffat-lto-objects"] {
        check(&project, &format!("clang -O1 {flags} -c a.c b.c"), &["a.o", "b.o"]);
    }
}

#[test]
fn thin_lto_object_with_a_split_unit() {
    let project = Project::new();
    project
        .write("v.cc", "struct S { virtual int f(); };\nint S::f() { return 1; }\nint call(S *s) { return s->f(); }");
    project.sh("clang++ -O1 -flto=thin -fwhole-program-vtables -fsplit-lto-unit -fvisibility=hidden -c v.cc");
    assert_eq!(project.functions(&project.gather(&["v.o"]).unwrap().bitcode), ["_Z4callP1S", "_ZN1S1fEv"]);
}

#[test]
fn embedded_bitcode_in_objects_and_shared_libraries() {
    let project = Project::new();
    check(&project, "clang -fPIC -fembed-bitcode -c a.c b.c", &["a.o", "b.o"]);
    check(&project, "clang -shared a.o b.o -o libtiny.so", &["libtiny.so"]);
}

#[test]
fn sources_bring_their_public_header() {
    let project = Project::new();
    assert_eq!(check(&project, "true", &["a.c", "b.c"]).build.headers, [project.path("tiny.h")]);

    let chosen = Build { headers: vec![project.path("helper.h")], ..Build::default() };
    assert_eq!(project.gather_with(&["a.c"], &chosen).unwrap().build.headers, chosen.headers);
}

#[test]
fn the_same_sources_give_the_same_bytes() {
    let project = Project::new();
    let bytes = || std::fs::read(project.gather(&["a.c", "b.c"]).unwrap().bitcode).unwrap();
    assert!(bytes() == bytes());
}

#[test]
fn a_folder_without_its_tests_tools_and_other_platforms() {
    let project = Project::new();
    project.write("tests/support.c", "int support(void) { return 0; }");
    project.write("src/tool.c", "int main(void) { return 0; }");
    project.write("src/win32.c", "#include <windows.h>");
    let gathered = check(&project, "mkdir include; mv tiny.h include; mv a.c b.c helper.h src", &["."]);
    assert_eq!(gathered.build.headers, [project.path("include/tiny.h")]);
    assert!(["tool.c", "win32.c"].iter().all(|file| gathered.notes.concat().contains(file)), "{:?}", gathered.notes);
}

#[test]
fn a_folder_of_bitcode() {
    check(&Project::new(), "mkdir out; cd out; clang -c -emit-llvm ../a.c ../b.c", &["out"]);
}

#[test]
fn programs_that_each_define_main_are_left_out() {
    let project = Project::new();
    project.write("one.c", "int usage(void) { return 1; } int main(void) { return 1; }");
    project.write("two.c", "int usage(void) { return 2; } int main(void) { return 2; }");
    check(&project, "true", &["one.c", "a.c", "two.c", "b.c"]);
}

#[test]
fn the_first_definition_in_an_archive_counts() {
    let project = Project::new();
    project.write("c.c", "int tiny_b(int n) { return 100; } int extra;");
    let gathered = check(&project, "clang -c -emit-llvm a.c b.c c.c; llvm-ar qc lib.a a.bc b.bc a.bc c.bc", &["lib.a"]);
    project.run_with(&gathered, "return tiny_b(0) != 3;");
}

#[test]
fn coverage_instrumentation_is_removed_and_the_code_still_works() {
    let project = Project::new();
    for flags in [
        "-O0 -fsanitize=fuzzer-no-link",
        "-O2 -g -fsanitize=fuzzer-no-link",
        "-O1 -fsanitize-coverage=trace-pc-guard",
        "-O2 -g -fprofile-instr-generate -fcoverage-mapping",
    ] {
        let gathered = check(&project, &format!("clang {flags} -c -emit-llvm a.c b.c"), &["a.bc", "b.bc"]);
        let symbols = project.sh(&format!("llvm-nm '{}'", gathered.bitcode.display()));
        assert!(!symbols.contains("cov") && !symbols.contains("prof"), "{flags}: {symbols}");
        project.run_with(&gathered, "return tiny_a(\"xyx\") != 9;");
    }
}

#[test]
fn profile_counters_are_removed_from_code_with_exceptions() {
    let project = Project::new();
    project.write(
        "x.cc",
        "void risky(); void (*hook)();\nextern \"C\" int guarded() { try { hook(); risky(); } catch (...) { return 1; } return 0; }",
    );
    project.sh("clang++ -g -O2 -fprofile-generate -c -emit-llvm x.cc");
    let gathered = project.gather(&["x.bc"]).unwrap();
    assert_eq!(project.functions(&gathered.bitcode), ["guarded"]);
    assert!(!project.sh(&format!("llvm-nm '{}'", gathered.bitcode.display())).contains("prof"));
}

#[test]
fn a_header_that_holds_its_code_gives_it_to_the_library_alone() {
    let project = Project::new();
    let check = |switch: &str, input: &str, defines: &[&str]| {
        let code = format!("int one(void);\n#ifdef {switch}\nint one(void) {{ return WIDTH; }}\n#endif\n");
        project.write("single/one.h", code);
        let build = Build { defines: defines.iter().map(|define| define.to_string()).collect(), ..Build::default() };
        let gathered = project.gather_with(&[input], &build).unwrap();
        assert_eq!(project.functions(&gathered.bitcode), ["one"]);
        assert_eq!(gathered.build.headers, [project.path("single/one.h")]);
        assert_eq!(gathered.build.defines, ["WIDTH=2"]);
    };
    check("ONE_CODE", "single/one.h", &["ONE_CODE", "WIDTH=2"]);
    check("ONE_IMPLEMENTATION", "single", &["WIDTH=2"]);
    project.write("single/one.c", "#include \"one.h\"\n");
    check("ONE_IMPLEMENTATION", "single/one.c", &["ONE_IMPLEMENTATION", "WIDTH=2"]);
}

#[test]
fn harnesses_in_a_folder_are_passed_over() {
    let project = Project::new();
    let entry = "int LLVMFuzzerTestOneInput(const char *data, long size) { return 0; }\n";
    project.write("kept/first.c", entry);
    project.write("kept/second.cc", format!("#include <gone.h>\nextern \"C\" {entry}"));
    project.write("c.c", format!("int tiny_c(void) {{ return 0; }}\n#ifdef FUZZ\n{entry}#endif\n"));
    let gathered = project.gather(&["."]).unwrap();
    assert_eq!(project.functions(&gathered.bitcode), ["tiny_a", "tiny_b", "tiny_c"]);
    assert!(!gathered.notes.concat().contains("left out"), "{:?}", gathered.notes);
}
