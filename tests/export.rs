//! Exported harnesses must last under plain libFuzzer, and say what they do without.

mod common;

use common::*;
use fuzzwright_campaign::process::Sandbox;
use std::time::Duration;

/// Builds an exported harness as a user would, and says whether it lasts through so many inputs.
fn lasts(folder: &Folder, harness: &str, library: &str) -> bool {
    let flags = ["-Wall", "-Wextra", "-Werror", "-O1", "-fsanitize=address,fuzzer", "-I.", "-Iinclude", "-o", "fuzzer"];
    succeed(tool("clang").args(flags).args([&format!("{harness}.c"), library]).current_dir(folder.path("")));
    folder.write("scratch/new/empty", "");
    let (corpus, dictionary) = (folder.path(&format!("{harness}.corpus")), folder.path(&format!("{harness}.dict")));
    let args = [
        "-runs=30000".into(),
        "-seed=1".into(),
        format!("-dict={}", dictionary.display()).into(),
        "new".into(),
        corpus.into(),
    ];
    let run =
        Sandbox::new().unwrap().run(&folder.path("fuzzer"), &args, &folder.path("scratch"), Duration::from_secs(300));
    run.unwrap().status.success()
}

#[test]
fn a_call_that_leads_to_a_finding_is_left_out_and_the_main_path_stays() {
    let folder = Folder::of("export");
    folder.write("seeds/tune", "T:abc");
    let run = "run tune.c --headers . --seeds seeds --out out --entry tune_load --kind entry";
    folder.start(run).until(|report| has_bug(report) && covers(report, "tune_beats")).stop();
    let id = folder.report()["findings"][0]["id"].as_str().unwrap().to_owned();

    folder
        .run("export out --to fuzz --soak 2s")
        .expect(0, &format!("lasted 2 s, without tune_reverse: heap-buffer-overflow in tune_reverse (bug {id})"));
    let (source, header) = (folder.read("fuzz/entry_tune_load.c"), folder.read("fuzz/fuzzwright.h"));
    assert!(
        source.contains("fw_asked(CALL_tune_beats)") && source.contains(&id) && source.contains("export --all"),
        "{source}"
    );
    assert!(!source.contains("tune_reverse(") && !source.contains("0x") && !header.contains("fw_pool"), "{source}");
    assert!(lasts(&folder, "fuzz/entry_tune_load", "tune.c"));

    folder.run("export out --to whole --all").expect(0, "entry_tune_load.c");
    assert!(folder.read("whole/entry_tune_load.c").contains("tune_reverse("));

    folder.run("export out --to short --minimal --soak 2s").expect(0, "lasted 2 s");
    let source = folder.read("short/entry_tune_load.c");
    assert!(source.contains("tune_load(t, data, size)") && source.contains("tune_beats(t)"), "{source}");
    assert!(
        source.lines().count() <= 30 && !source.contains("fw_") && !folder.path("short/fuzzwright.h").exists(),
        "{source}"
    );
    assert!(lasts(&folder, "short/entry_tune_load", "tune.c"));

    folder.run("export out --to project --minimal --soak 0 --layout clusterfuzzlite").expect(0, "build.sh");
    assert!(
        folder.path("project/entry_tune_load_seed_corpus.zip").exists()
            && !folder.path("project/fuzzwright.h").exists()
    );
}

#[test]
fn a_bug_that_the_soak_finds_on_the_main_path_is_reported_and_flagged() {
    let folder = Folder::new(&[]);
    folder.run("synth memo.bc --headers include --out out --entry memo_load --kind entry").expect(0, "1 driver");
    folder.write("near/input", "M:#1 'a");
    folder.run("import out near --driver entry_memo_load").expect(0, "1 new");
    let flag = "FLAGGED: data alone can lead it to heap-buffer-overflow in read_quoted (bug ";
    folder.run("export out --to fuzz --soak 1h").expect(0, flag);
    assert!(has_bug(&folder.report()) && folder.read("fuzz/entry_memo_load.c").contains("memo_load(m, "));
    assert!(!lasts(&folder, "fuzz/entry_memo_load", "memo.c"));
}

#[test]
fn a_hang_that_the_workspace_knows_is_tried_although_no_soak_would_find_it() {
    let folder = Folder::of("export");
    folder.write(
        "spin.c",
        "#include <stddef.h>
        int spin(const unsigned char *data, size_t size) {
            unsigned long long sum = 0;
            for (size_t at = 0; at < size; at++) sum = sum * 1000003 + data[at];
            for (volatile int stuck = sum == 97 * 1000003ull * 1000003 + 98 * 1000003ull + 99; stuck;) {}
            return sum & 1;
        }",
    );
    folder.write("seeds/stuck", "abc");
    let is_known = |report: &serde_json::Value| list(report, "findings").iter().any(|found| found["kind"] == "timeout");
    folder.start("run spin.c --seeds seeds --out out --kind entry").until(is_known).stop();
    let written = folder.run("export out --to fuzz --soak 2s").expect(0, "timeout in spin").stdout;
    assert!(!written.contains("lasted"), "{written}");
}

#[test]
fn a_hang_does_not_cost_a_harness_an_entry_that_also_takes_chunks() {
    let folder = Folder::of("export");
    folder.write(
        "feed.c",
        "#include <stdlib.h>
        struct feed { unsigned long long sum; };
        struct feed *feed_new(void) { return calloc(1, sizeof(struct feed)); }
        void feed_free(struct feed *f) { free(f); }
        int feed_data(struct feed *f, const unsigned char *data, size_t size) {
            for (size_t at = 0; at < size; at++) f->sum = f->sum * 1000003 + data[at];
            for (volatile int stuck = f->sum == 97 * 1000003ull * 1000003 + 98 * 1000003ull + 99; stuck;) {}
            return 0;
        }",
    );
    folder.write("seeds/stuck", "abc");
    let is_known = |report: &serde_json::Value| list(report, "findings").iter().any(|found| found["kind"] == "timeout");
    folder.start("run feed.c --seeds seeds --out out --kind entry --entry feed_data").until(is_known).stop();
    folder.run("export out --to fuzz --soak 2s").expect(0, "FLAGGED: data alone can lead it to timeout");
    assert!(folder.read("fuzz/entry_feed_data.c").contains("Fuzzes feed_data"));
}

#[test]
fn an_entry_is_exported_although_a_sequence_covers_all_that_it_does() {
    let folder = Folder::of("export");
    let first = "int first(const unsigned char *data, unsigned long size) { return size && *data; }\n";
    folder.write("two.c", format!("{first}int second(int number) {{ return number + 1; }}"));
    let is_whole = |report: &serde_json::Value| {
        let covers_all =
            |it: &serde_json::Value| it["kind"] == "sequence" && it["edges"] == report["coverage"]["edges"];
        list(report, "drivers").iter().any(covers_all) && list(report, "drivers").iter().all(|it| it["edges"] != 0)
    };
    folder.start("run two.c --out out --kind entry --kind sequence").until(is_whole).stop();
    folder.run("export out --to fuzz --no-check").expect(0, "sequence.c").expect(0, "entry_first.c");
}
