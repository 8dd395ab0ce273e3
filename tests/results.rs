//! What a user does with a finished campaign: reproduce, accept, replay, export and import.

mod common;

use common::{Folder, has_bug, list, succeed, tool, wait_for};
use fuzzwright_campaign::process::Sandbox;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

#[test]
fn repro_shows_a_bug_until_a_build_fixes_it() {
    let (folder, id) = Folder::with_bug();
    let finding = folder.report()["findings"][0].clone();
    assert_eq!((&finding["kind"], &finding["function"]), (&"heap-buffer-overflow".into(), &"read_quoted".into()));
    for file in ["input", "reproducer"] {
        assert!(folder.path("out").join(finding[file].as_str().unwrap()).is_file());
    }
    folder.run(&format!("repro out {}", &id[..4])).expect(1, "#0 read_quoted");
    folder.run(&format!("repro out {id} memo.c -D FIXED")).expect(0, "is gone from the new build");
    folder.run("repro out zzz").expect_error(&["no finding `zzz`"]);
}

#[test]
fn replay_fails_only_for_what_has_not_been_accepted() {
    let (folder, id) = Folder::with_bug();
    folder.run("replay out").expect(1, "read_quoted still happens");
    folder.run(&format!("accept out {id} --file known.txt")).expect(0, &id);
    folder.run("replay out --accepted known.txt").expect(0, "(accepted)");
    let sarif = |flags| folder.run(&format!("report out --sarif - --accepted known.txt{flags}")).stdout;
    assert!(sarif("").contains(&id) && !sarif(" --omit-accepted").contains(&id));
    folder.start("fuzz out --accepted known.txt").until(has_bug).stop().expect(0, "accepted");

    let broken = folder
        .run("replay out memo.c -D FIXED -D BROKEN --save failing")
        .expect(1, "heap-buffer-overflow in read_number");
    assert!(broken.stdout.contains("read_quoted is gone") && folder.path("failing").read_dir().unwrap().count() == 1);
    folder.run("replay out memo.c -D FIXED -D OVERFLOWS --ubsan").expect(1, "signed integer overflow");
    folder.run("replay out --ubsan").expect_error(&["-fsanitize=undefined"]);
}

#[test]
fn replay_takes_the_headers_of_another_checkout_and_leaves_nothing_when_stopped() {
    let (folder, id) = Folder::with_bug();
    folder.write("next/memo.c", format!("#include \"memo.h\"\n{}", folder.read("memo.c")));
    folder.write("next/include/memo.h", format!("#define FIXED\n{}", folder.read("include/memo.h")));
    folder.run(&format!("repro out {id} next/memo.c")).expect(0, "is gone");
    folder.write("alone/memo.c", folder.read("memo.c"));
    std::fs::remove_dir_all(folder.path("include")).unwrap();
    folder.run(&format!("repro out {id} alone/memo.c")).expect(1, "still happens");

    // The compiler waits for ever to read this header.
    succeed(Command::new("mkfifo").arg(folder.path("alone/memo.h")));
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let mut replay = folder.command("replay out alone/memo.c").env("TMPDIR", folder.path("tmp")).spawn().unwrap();
    let _reached = std::fs::File::create(folder.path("alone/memo.h")).unwrap();
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(replay.id() as libc::pid_t, libc::SIGTERM) };
    assert_eq!(replay.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(folder.path("tmp").read_dir().unwrap().count(), 0);
    wait_for("the compiler to end", || folder.processes() == 0);
}

#[test]
fn an_export_runs_on_an_untouched_library_and_its_corpus_comes_back() {
    let (folder, _) = Folder::with_bug();
    folder.write("harnesses/mine.c", "mine");
    folder.run("export out --to harnesses --soak 0").expect(0, "entry_memo_load.c");
    let flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,fuzzer", "-Iinclude", "-o", "fuzzer"];
    succeed(tool("clang").args(flags).args(["harnesses/entry_memo_load.c", "memo.c"]).current_dir(folder.path("")));
    let corpus = folder.path("harnesses/entry_memo_load.corpus");
    let inputs: Vec<_> = corpus.read_dir().unwrap().map(|entry| entry.unwrap().path().into_os_string()).collect();
    let run = Sandbox::new()
        .unwrap()
        .run(&folder.path("fuzzer"), &inputs, &folder.path("scratch"), Duration::from_secs(300))
        .unwrap();
    assert!(inputs.len() > 2 && run.status.success(), "{}", run.stderr);

    folder.write("harnesses/entry_memo_load.corpus/new", "M:#1 from elsewhere");
    folder.run("import out harnesses").expect(0, "entry_memo_load: 1 new");
    assert!(folder.inputs().iter().any(|(_, input)| input == b"M:#1 from elsewhere"));
    folder.run("import out seeds").expect_error(&["--driver", "entry_memo_load"]);

    folder.write("harnesses/entry_memo_load.c", "edited");
    folder.run("export out --to harnesses --no-check").expect_error(&["entry_memo_load.c", "in the way"]);
    assert_eq!([folder.read("harnesses/mine.c"), folder.read("harnesses/entry_memo_load.c")], ["mine", "edited"]);
}

#[test]
fn undefined_behaviour_is_found_on_request_and_an_index_comes_first() {
    let folder = Folder::of("export");
    let running = folder.start("run scale.c --out out --kind sequence --sanitizer undefined");
    running.until(|report| list(report, "findings").len() == 2).stop().expect(0, "2 suspects");
    let report = folder.report();
    let found = list(&report, "findings").iter().map(|it| format!("{} {} {}", it["kind"], it["function"], it["rule"]));
    let expected = [
        "signed-integer-overflow scale_lookup undefined-size-or-index",
        "invalid-shift scale_shift undefined-behaviour",
    ];
    assert_eq!(found.map(|text| text.replace('"', "")).collect::<Vec<_>>(), expected);
    folder.run("replay out").expect(0, "was not checked: only UBSan shows it");

    succeed(tool("clang").args(["-g", "-c", "-emit-llvm", "scale.c"]).current_dir(folder.path("")));
    folder.run("run scale.bc --out bare --kind sequence --sanitizer undefined").expect_error(&["sources", "capture"]);
}

#[test]
fn a_bug_behind_a_failed_allocation_is_marked_and_its_driver_is_not_exported() {
    let folder = Folder::of("cases/27-failed-allocation");
    folder.start("run lib.c --headers include --out out").until(has_bug).stop().expect(1, "needs a failed allocation");
    let bug = &folder.report()["findings"][0];
    assert_eq!([&bug["function"], &bug["injected"]], [&serde_json::json!("trail_free"), &true.into()]);
    let written = folder.run("export out --to fuzz --soak 0").expect(0, ".c with").stdout;
    assert!(!written.contains("failing_"), "{written}");
}

#[test]
fn a_callback_calls_what_its_documentation_allows() {
    let folder = Folder::of("cases/28-reentrant-callback");
    folder
        .start("run lib.c --headers include --out out --kind sequence")
        .until(has_bug)
        .stop()
        .expect(1, "in ring_timer");
}

#[test]
fn a_setter_is_given_its_own_getters_result() {
    let folder = Folder::of("export");
    folder
        .start("run label.c --headers label.h --out out --kind sequence")
        .until(has_bug)
        .stop()
        .expect(1, "in label_set_name");
    assert_eq!(folder.report()["findings"][0]["rule"], "own-value");
}
