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
