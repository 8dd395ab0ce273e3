//! A workspace loses nothing, whatever ends its campaign, and notices what changes.

mod common;

use common::{Done, Folder, RUN, covers, has_bug, list, wait_for};
use std::os::unix::process::CommandExt;

#[test]
fn a_campaign_that_is_killed_at_any_stage_resumes_with_everything() {
    let folder = Folder::new(&[]);
    let mut inputs = folder.inputs();
    let mut check = || {
        wait_for("its children to die", || folder.processes() == 0);
        let before = std::mem::replace(&mut inputs, folder.inputs());
        assert!(before.is_subset(&inputs));
    };
    drop(folder.start(RUN).until_it_says("reading the library"));
    check();
    drop(folder.start("fuzz out").until(has_bug));
    check();
    let finding = folder.report()["findings"][0].clone();
    for (number, stage) in ["analysing", "compiling the library", "compiling drivers", "inputs/s"].iter().enumerate() {
        // A changed library sends the campaign through every stage again.
        folder.build("memo.bc", &[&format!("-fdebug-compilation-dir=/build/{number}")]);
        drop(folder.start("fuzz out").until_it_says(stage));
        check();
    }
    let checked = |report: &serde_json::Value| report["findings"][0]["stale"] == false && covers(report, "read_number");
    folder.start("fuzz out").until(checked).stop().expect(1, "1 bug");
    check();
    assert!(!inputs.is_empty());
    assert_eq!(folder.report()["findings"][0]["id"], finding["id"]);
}

#[test]
fn a_second_writer_is_refused_while_readers_work() {
    let folder = Folder::new(&[]);
    let running = folder.start(RUN).until(has_bug);
    for writer in [RUN, "fuzz out", "import out seeds"] {
        folder.run(writer).expect_error(&["another fuzzwright command"]);
    }
    folder.run("report out").expect(0, "read_quoted");
    folder.run("export out --to harnesses --soak 0").expect(0, "entry_memo_load.c");
    running.stop().expect(1, "1 bug");
}

#[test]
fn nothing_is_redone_until_the_library_or_the_hints_change() {
    let (folder, id) = Folder::with_bug();
    let inputs = folder.inputs();
    let again = folder.start(RUN).until(has_bug).stop().expect(1, &id);
    assert!(
        !["reading", "analysing", "planning", "compiling"].iter().any(|stage| again.stderr.contains(stage)),
        "{again:#?}"
    );

    folder.build("memo.bc", &["-DFIXED"]);
    folder.run(&RUN.replacen("run", "synth", 1)).expect(0, "entry_memo_load");
    let report = folder.report();
    assert!(report["findings"][0]["stale"] == true, "{report:#}");
    assert!(
        covers(&report, "read_number") && !covers(&report, "read_quoted"),
        "only what has changed loses its coverage"
    );
    let fixed = |report: &serde_json::Value| report["findings"][0]["fixed"] == true && covers(report, "read_quoted");
    folder.start("fuzz out").until(fixed).stop().expect(0, "1 fixed");

    let driver = "out/drivers/entry_memo_load/entry_memo_load.c";
    assert!(folder.read(driver).contains("memo_total("));
    folder.write("hints.toml", "[functions.memo_total]\nexclude = \"it is too slow\"\n");
    folder.start(&format!("{RUN} --hints hints.toml")).until(fixed).stop().expect(0, "it is too slow");
    assert!(!folder.read(driver).contains("memo_total("));
    assert!(inputs.is_subset(&folder.inputs()));
}

#[test]
fn a_bug_outlives_its_driver() {
    let (folder, id) = Folder::with_bug();
    folder.write("hints.toml", "[functions.memo_total]\nfatal = true\n");
    let elsewhere = RUN.replace("memo_load", "memo_total") + " --hints hints.toml";
    let ran = |report: &serde_json::Value| covers(report, "memo_total") && report["findings"][0]["stale"] != true;
    folder.start(&elsewhere).until(ran).stop().expect(1, &id);
}

#[test]
fn a_workspace_works_after_it_has_moved_and_the_library_is_gone() {
    let (old, id) = Folder::with_bug();
    let folder = Folder::new(&[]);
    std::fs::rename(old.path("out"), folder.path("out")).unwrap();
    drop(old);
    folder.run(&format!("repro out {id}")).expect(1, "still happens");
    let done = folder.start("fuzz out").until(has_bug).stop().expect(1, &id);
    assert!(done.stderr.contains("the workspace's copy is used"), "{done:#?}");
    assert!(list(&folder.report(), "drivers").iter().all(|driver| driver["status"] == "kept"));
}

#[test]
fn running_out_of_room_stops_a_campaign_and_harms_nothing() {
    let (folder, id) = Folder::with_bug();
    let inputs = folder.inputs();
    folder.build("memo.bc", &["-fdebug-compilation-dir=/elsewhere"]);
    for bytes in [100, 1 << 20] {
        let mut command = folder.command("fuzz out");
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: `setrlimit` is async-signal-safe, and only reads `limit`.
        unsafe {
            command.pre_exec(move || match libc::setrlimit(libc::RLIMIT_FSIZE, &limit) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            });
        }
        Done::of(command.output().unwrap()).expect_error(&["make room"]);
    }
    folder.start("fuzz out").until(|report| report["findings"][0]["stale"] == false).stop().expect(1, &id);
    assert!(inputs.is_subset(&folder.inputs()));
}

#[test]
fn a_lesson_that_no_plan_reflects_yet_reaches_the_export_and_the_next_run() {
    let (folder, id) = Folder::with_bug();
    folder.write("out/learned.toml", "[functions.memo_total]\nexclude = \"an experiment showed it to be unsafe\"\n");
    folder.run("export out --to harnesses --soak 0").expect(0, "entry_memo_load.c");
    let exported = folder.read("harnesses/entry_memo_load.c");
    assert!(exported.contains("memo_load(") && !exported.contains("memo_total("));
    folder.start("fuzz out").until(has_bug).stop().expect(1, &id);
    assert!(!folder.read("out/drivers/entry_memo_load/entry_memo_load.c").contains("memo_total("));
}

#[test]
fn a_failure_that_was_left_in_the_queue_is_counted_and_then_examined() {
    let folder = Folder::new(&[]);
    folder.run("synth memo.bc --headers include --out out --entry memo_load --kind entry").expect(0, "1 driver");
    folder.write("out/drivers/entry_memo_load/queue/crash-0000000000000001-0", folder.read("seeds/cut"));
    assert_eq!(folder.report()["unexamined"], 1);
    let warns = || folder.run("export out --to fuzz --no-check").stderr.contains("has yet to examine 1 failure");
    assert!(warns());
    folder.run("trial out --time 1h").expect(0, "1 bug");
    assert_eq!(folder.report()["unexamined"], 0);
    assert!(!warns());
}
