//! What a run makes of the calls that a library's own test was recorded to make.

mod common;

use common::{Done, Folder, covers, has_bug, list, tool};
use serde_json::Value;

const RUN: &str = "run lib.bc --headers include --out out --kind entry --kind sequence";

/// One of `test-libs/usage`, captured as `lib.bc` with its test.
fn recorded(name: &str) -> Folder {
    let (folder, clang) = (Folder::of(&format!("usage/{name}")), tool("clang"));
    let cc = format!("{} -w -Iinclude", clang.get_program().display());
    let build = format!("{cc} -c lib.c && ar rcs liblib.a lib.o && {cc} test.c liblib.a -o test");
    Done::of(folder.command("capture --out lib.bc --tests ./test -- sh -c").arg(build).output().unwrap()).expect(0, "");
    folder
}

fn is_all_replayed(report: &Value) -> bool {
    report["usage"]["recorded"].as_u64() > Some(0) && report["usage"]["recorded"] == report["usage"]["replayed"]
}

#[test]
fn a_recorded_program_with_other_data_proves_a_bug() {
    let folder = recorded("codec");
    let run = "run lib.bc --headers include --out out --kind sequence";
    folder.start(run).until(has_bug).stop().expect(1, " recorded calls (100%)");
    let report = folder.report();
    let finding = &report["findings"][0];
    assert_eq!(finding["function"], "paint_changes", "{report:#}");
    assert!(finding["driver"] != "recorded" || (finding["rule"] == "recorded" && finding["needs"] == "data"));
    assert!(report["usage"]["tests_edges"].as_u64() > Some(30), "{report:#}");

    // The workspace has its own copy.
    std::fs::remove_file(folder.path("lib.bc.usage")).unwrap();
    folder.start("fuzz out").until(is_all_replayed).stop();
    assert!(list(&folder.report(), "drivers").iter().any(|driver| driver["name"] == "recorded"));
}

#[test]
fn requests_and_sizes_become_contracts_and_a_program_an_entry_driver() {
    let folder = recorded("fields");
    folder.start(RUN).until(|report| is_all_replayed(report) && covers(report, "move_list")).stop();
    let contracts = folder.read("out/contracts.toml");
    for fact in [r#"takes = ["count", "ints"]"#, r#"takes = ["double"]"#, r#""loom_row_size(l)""#] {
        assert!(contracts.contains(fact), "{fact} is missing from {contracts}");
    }
    let source = folder.read("out/drivers/recorded_1_loom_write_row/recorded_1_loom_write_row.c");
    assert!(source.contains("loom_set_field(l, LOOM_THREADS, "), "{source}");
}

#[test]
fn a_false_length_a_long_loop_and_an_object_in_a_field_are_replayed() {
    let folder = recorded("rows");
    folder.start(RUN).until(|report| report["usage"].is_object()).stop();
    assert!(is_all_replayed(&folder.report()), "{:#}", folder.report()["usage"]);
    assert!(folder.read("out/contracts.toml").contains(r#""sheet_row_bytes(s)""#));
    let contracts = folder.read("out/contracts.toml");
    let role = contracts.lines().find(|line| line.starts_with("params.o.role")).unwrap();
    assert!(!role.contains("job"), "a struct's first member is not that struct: {role}");
}

#[test]
fn an_api_that_trusts_its_callers_is_called_only_as_recorded() {
    let folder = recorded("stack");
    folder.start(RUN).until(|report| is_all_replayed(report) && covers(report, "apply")).stop().expect(0, "no bug");
    assert!(folder.read("out/drivers/recorded/recorded.c").contains("ab_pop("));
    assert!(!folder.read("out/drivers/sequence/sequence.c").contains("ab_pop("));
}

#[test]
fn usage_that_is_missing_or_for_another_library_is_refused() {
    let (folder, other) = (Folder::new(&[]), recorded("codec"));
    let synth = |usage: &str| folder.run(&format!("synth memo.bc --headers include --out out --usage {usage}"));
    synth("absent.usage").expect_error(&["no usage file", "absent.usage"]);
    synth(&other.path("lib.bc.usage").display().to_string()).expect_error(&["another library", "--usage"]);
}
