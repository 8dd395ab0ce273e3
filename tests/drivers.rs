//! From a library to drivers that run, and the report that scripts read.

mod common;

use common::{Done, Folder, covers, list, succeed, tool};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

/// Makes an LLVM folder whose `clang` writes each of its command lines to `commands`.
fn spy_on_clang(folder: &Folder) {
    let clang = tool("clang");
    let clang = Path::new(clang.get_program());
    let bin = clang.parent().unwrap();
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> '{}'\nexec '{}' \"$@\"\n",
        folder.path("commands").display(),
        clang.display()
    );
    folder.write("llvm/bin/clang", script);
    std::fs::set_permissions(folder.path("llvm/bin/clang"), PermissionsExt::from_mode(0o755)).unwrap();
    for tool in std::fs::read_dir(bin).unwrap().flatten().filter(|tool| tool.file_name() != "clang") {
        symlink(tool.path(), folder.path("llvm/bin").join(tool.file_name())).unwrap();
    }
    symlink(bin.with_file_name("lib"), folder.path("llvm/lib")).unwrap();
}

#[test]
fn every_kind_of_driver_is_tried_on_two_compiles_of_the_library() {
    let folder = Folder::new(&["-DFIXED"]);
    spy_on_clang(&folder);
    for command in ["synth memo.bc --headers include --out out", "trial out --time 1h --jobs 2"] {
        Done::of(folder.command(command).env("FUZZWRIGHT_LLVM", folder.path("llvm")).output().unwrap())
            .expect(0, "sequence");
    }
    assert_eq!(folder.read("commands").lines().filter(|line| line.contains(".bc ")).count(), 2);

    let report = folder.report();
    for kind in ["entry", "sequence", "lazy"] {
        let driver = list(&report, "drivers")
            .iter()
            .find(|driver| driver["kind"] == kind && driver["status"] == "kept")
            .unwrap();
        assert!(
            driver["executions"].as_u64().unwrap() > 0
                && driver["cpu_seconds"].is_f64()
                && driver["entries"].is_array()
        );
        assert!(folder.path("out").join(driver["binary"].as_str().unwrap()).is_file());
    }
    assert!(covers(&report, "memo_load") && !common::has_bug(&report));
    let internal = list(&report, "functions").iter().find(|function| function["name"] == "read_quoted").unwrap();
    assert_eq!(internal["public"], false);
}

#[test]
fn a_call_that_does_not_compile_costs_only_its_own_function() {
    let folder = Folder::new(&["-DFIXED", "-DUNCALLABLE"]);
    folder
        .run("synth memo.bc --headers include -D UNCALLABLE --kind sequence --out out")
        .expect(0, "1 public function skipped");
    let report = folder.report();
    assert_eq!(report["drivers"][0]["status"], "kept");
    let function = list(&report, "functions").iter().find(|function| function["name"] == "memo_checksum").unwrap();
    assert!(function["skipped"].as_str().unwrap().contains("this build has no checksums"), "{function:#}");
}

#[test]
fn what_cannot_be_linked_costs_only_the_functions_that_need_it() {
    let folder = Folder::new(&[]);
    let header = "struct Sink { virtual ~Sink() = 0; virtual void Put(int) = 0; };
                  int Pour(const char *text, Sink &sink); int Unpack(const char *text);
                  int First(const char *text); int Empty(const char *text);";
    let source = "#include \"jar.h\"
                  int Elsewhere(int); static int Inflate(const char *text) { return Elsewhere(*text); }
                  int (*methods[])(const char *) = {First, Inflate};
                  int Unpack(const char *text) { return methods[*text & 1](text); }
                  int Pour(const char *text, Sink &sink) { sink.Put(*text); return 0; }
                  int First(const char *text) { return *text; } int Empty(const char *text) { return !*text; }";
    folder.write("jar/jar.h", header);
    folder.write("jar/jar.cc", source);
    let done = folder.run("synth jar --kind sequence --kind lazy --out out").expect(0, "sequence");
    assert!(done.stderr.contains("left out 2 functions") && !done.stdout.contains("rejected"), "{done:#?}");
    let report = folder.report();
    let skipped = |name: &str| {
        let row = list(&report, "functions").iter().find(|row| row["name"].as_str().unwrap().starts_with(name));
        row.unwrap()["skipped"].as_str().unwrap_or_default()
    };
    assert!(skipped("Unpack").contains("`Elsewhere(int)`") && skipped("Pour").contains("Sink::~Sink"), "{report:#}");
    assert_eq!([skipped("First"), skipped("Empty")], ["", ""]);

    folder.write("rest.cc", "#include \"jar/jar.h\"\nSink::~Sink() {} int Elsewhere(int n) { return n; }");
    succeed(tool("clang").args(["-c", "-fPIC", "rest.cc"]).current_dir(folder.path("")));
    folder.run("synth jar --kind sequence --out out -L . -l :rest.o").expect(0, "0 public functions skipped");
}

#[test]
fn a_path_may_have_a_percent_sign() {
    let folder = Folder::new(&[]);
    folder.write("feature%2Ffix/native.s", ".globl native\nnative: ret\n");
    folder.write("build.sh", "cc -Iinclude -c memo.c feature%2Ffix/native.s && ar rcs libmemo.a memo.o native.o");
    folder.run("capture --out feature%2Ffix/lib.bc -- sh build.sh").expect(0, "lib.bc.native.a");
    let done = folder.run("synth feature%2Ffix/lib.bc --top 1 --kind entry --out feature%2Ffix/out");
    assert!(!done.expect(0, "1 driver").stdout.contains("rejected"));
}

#[test]
fn bitcode_with_no_types_gets_lazy_drivers_whose_coverage_is_kept_apart() {
    let folder = Folder::new(&["-DFIXED", "-g0"]);
    let reached = |report: &serde_json::Value| report["coverage"]["lazy_only"].as_u64() > Some(0);
    folder.start("run memo.bc --out out --top 1").until(reached).stop().expect(0, "by lazy drivers alone");
    assert!(!covers(&folder.report(), "memo_load"));
    folder.run("export out --to harnesses").expect_error(&["no entry or sequence driver"]);
}

#[test]
fn a_campaign_ends_by_itself() {
    Folder::new(&["-DFIXED"]).run("run memo.bc --top 1 --kind entry --time 1s").expect(0, "Found: no bug");
}

#[test]
fn completions_name_the_commands() {
    Folder::new(&[]).run("completions bash").expect(0, "replay");
}

#[test]
fn without_headers_a_function_that_other_files_call_may_be_internal() {
    let folder = Folder::new(&[]);
    folder.write(
        "peek.c",
        "int peek(const char *data, unsigned long size) { return size && *data == '!' ? data[size] : 0; }",
    );
    folder.write(
        "scan.c",
        "int peek(const char *, unsigned long);\nint scan(const char *data, unsigned long size) { return size ? peek(data, size - 1) : 0; }",
    );
    succeed(tool("clang").current_dir(folder.path("")).args(["-g", "-O0", "-emit-llvm", "-c", "peek.c", "scan.c"]));
    let found = |report: &serde_json::Value| !list(report, "findings").is_empty();
    folder
        .start("run peek.bc scan.bc --entry peek --kind entry --out out")
        .until(found)
        .stop()
        .expect(0, "may be internal");
}
