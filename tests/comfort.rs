//! A library that behaves badly is either fuzzed all the same, or the run says that it was not.

mod common;

use common::{Done, Folder, covers, has_bug, list, succeed, tool};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const RUN: &str = "run moody.c --headers moody.h --out out --kind entry";

fn warns(report: &Value, kind: &str) -> bool {
    list(report, "warnings").iter().any(|warning| warning["kind"] == kind)
}

#[test]
fn a_library_that_never_starts_gives_status_2() {
    let folder = Folder::of("conduct");
    folder.run(&format!("{RUN} -DHANGS --time 1s --jobs 1")).expect_error(&["does not start", "still loading"]);
    assert!(warns(&folder.report(), "nothing-fuzzed"));
    folder.run("report out --html page.html").expect(0, "");
    assert!(folder.read("page.html").contains("Warning: </strong>nothing was fuzzed"));
}

#[test]
fn a_process_that_dies_on_its_second_input_is_the_first_thing_said() {
    let folder = Folder::of("conduct");
    let done = folder.start(&format!("{RUN} -DONCE")).until(|report| warns(report, "dies-early")).stop();
    assert!(done.stdout.starts_with("Warning: entry_moody_parse dies within its first inputs"), "{done:#?}");
}

#[test]
fn a_library_that_cannot_be_set_up_twice_is_set_up_once() {
    let folder = Folder::of("conduct");
    let executions = |report: &Value| list(report, "drivers").iter().filter_map(|it| it["executions"].as_u64()).max();
    folder.start(&format!("{RUN} -DSTARTS")).until(|report| executions(report) > Some(5000)).stop();
    assert!(folder.read("out/learned.toml").contains("[functions.moody_init]\nonce = { is = true"));
}

#[test]
fn a_bug_is_proved_despite_a_slow_start_or_closed_streams() {
    for mood in ["SLOW_START=400", "SLOW_START=1300", "CLOSES"] {
        let folder = Folder::of("conduct");
        folder.write("seeds/overrun", "Bx");
        let run = format!("{RUN} -DOVERRUN -D{mood} --seeds seeds");
        let done = folder.start(&run).until(has_bug).stop().expect(1, "Found: 1 bug\n");
        assert!(done.stdout.contains("heap-buffer-overflow in moody_parse"), "{mood}: {done:#?}");
    }
}

#[test]
fn a_passing_trouble_and_damaged_files_are_got_over() {
    let folder = Folder::of("conduct");
    folder.write("deps/helper.c", "int helper(int x) { return x; }");
    succeed(
        tool("clang").args(["-shared", "-fPIC", "helper.c", "-o", "libhelper.so"]).current_dir(folder.path("deps")),
    );
    let works = |command: &str| {
        let executions = |report: &Value| report["drivers"][0]["executions"].as_u64();
        let before = if folder.path("out").exists() { folder.read("before").parse().ok() } else { Some(0) };
        let ran = |report: &Value| covers(report, "moody_parse") && executions(report) > before.map(|n: u64| n + 99);
        folder.start(command).until(ran).stop().expect(0, "1 of 1 driver kept");
        folder.write("before", executions(&folder.report()).unwrap().to_string());
    };
    works(&format!("{RUN} -DHELPED -lhelper -Ldeps"));

    std::fs::rename(folder.path("deps"), folder.path("away")).unwrap();
    folder.run("fuzz out --time 1h --jobs 1").expect_error(&["does not start", "libhelper.so"]);
    std::fs::rename(folder.path("away"), folder.path("deps")).unwrap();
    works("fuzz out");

    let binary = folder.path("out/drivers/entry_moody_parse/fuzzer");
    std::fs::set_permissions(&binary, PermissionsExt::from_mode(0o644)).unwrap();
    for file in ["library/library.o", "library/graph.bin", "library/inferred.toml", "drivers/public.json"] {
        folder.write(&format!("out/{file}"), "damaged");
    }
    works("fuzz out");
}

#[test]
fn too_many_samples_or_jobs_are_refused_at_once() {
    let folder = Folder::of("conduct");
    for index in 0..129 {
        folder.write(&format!("seeds/{index}"), "");
        std::fs::File::create(folder.path(&format!("seeds/{index}"))).unwrap().set_len(1 << 20).unwrap();
    }
    folder.run(&format!("{RUN} --seeds seeds")).expect_error(&["--seeds", "128 MiB"]);

    let script = format!("ulimit -n 1024; exec \"$0\" {RUN} --jobs 200");
    let mut limited = Command::new("sh");
    limited.args(["-c", &script, env!("CARGO_BIN_EXE_fuzzwright")]).current_dir(folder.path(""));
    Done::of(limited.output().unwrap()).expect_error(&["--jobs 200", "ulimit -n"]);
    assert!(!folder.path("out").exists());
}
