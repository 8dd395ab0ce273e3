//! A library that changes: what is built again, and what `--base` holds against the change.

mod common;

use common::{Folder, RUN, covers, has_bug, list, succeed, tool};
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;

/// Functions of about 900 instructions each, which share a static function and a table.
fn padding(count: usize) -> String {
    let steps = |first: usize| (first..first + 70).map(|at| format!("if (n % {} == 1) n = mix(n) ^ {at};\n", at + 2));
    let function = |number| {
        format!("static unsigned pad{number}(unsigned n) {{\n{}return n; }}\n", String::from_iter(steps(number)))
    };
    let calls: String = (0..count).map(|number| format!("n = pad{number}(n);")).collect();
    let head =
        "static unsigned table[4] = {3, 5, 7, 9};\nstatic unsigned mix(unsigned n) { return n * table[n % 4]; }\n";
    format!(
        "{head}{}unsigned padded(unsigned n) {{ {calls} return n; }}\n",
        String::from_iter((0..count).map(function))
    )
}

fn pieces(folder: &Folder) -> BTreeSet<OsString> {
    let files = folder.path("out/library/pieces").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().unwrap() == "o").map(|path| path.into_os_string()).collect()
}

/// Each piece has a constructor of its own, which shows that the whole was not compiled in their place.
fn symbols(folder: &Folder) -> String {
    let listed = tool("llvm-nm").arg(folder.path("out/library/library.o")).output().unwrap();
    let symbols = String::from_utf8(listed.stdout).unwrap();
    assert!(symbols.matches("asan.module_ctor").count() > 3, "{symbols}");
    symbols
}

#[test]
fn a_large_library_is_compiled_in_pieces_of_which_an_edit_remakes_few() {
    let folder = Folder::new(&[]);
    let last =
        "int last(int op) { static void *const to[] = {&&a, &&b}; goto *to[op & 1]; a: return 1; b: return 2; }\n";
    let source = format!("{}{}{last}", folder.read("memo.c"), padding(40));
    folder.write("memo.c", &source);
    folder.build("memo.bc", &["-O0"]);
    folder.start(RUN).until(|report| has_bug(report) && covers(report, "read_number")).stop().expect(1, "read_quoted");
    assert!(symbols(&folder).contains(" t mix\n"), "a static function stays local");
    let (before, covered) = (pieces(&folder), folder.report()["coverage"]["covered"].clone());

    folder.write("memo.c", source.replace("b: return 2;", "b: return *\"new\";"));
    folder.build("memo.bc", &["-O0"]);
    folder.run(&RUN.replacen("run", "synth", 1)).expect(0, "1 driver");
    let made = pieces(&folder).difference(&before).count();
    assert!((1..=3).contains(&made) && before.len() > 5, "{made} of {}", before.len());
    assert_eq!(folder.report()["coverage"]["covered"], covered);
    folder.start("fuzz out").until(|report| report["findings"][0]["stale"] == false).stop().expect(1, "read_quoted");
}

#[test]
fn pieces_of_a_cxx_library_share_its_templates_and_run_its_initializers() {
    let folder = Folder::new(&[]);
    folder.write("tag.h", "#include <string>\nint tag_at(const std::string &text);");
    let start = "template <int N> struct Known { static std::string name; };
        template <int N> std::string Known<N>::name(N, 'k');
        int first(const std::string &text) { return text.size() + Known<40>::name[39]; }\n";
    let end = "int tag_at(const std::string &text) {
            return first(text) + (text.size() == 3 && Known<40>::name.size() == 40 ? Known<40>::name.data()[41] : 0);
        }";
    folder.write("tag.cc", format!("#include \"tag.h\"\n{start}{}{end}", padding(40)));
    succeed(
        tool("clang++")
            .args(["-c", "-emit-llvm", "-g", "-O1", "-fno-inline-functions", "tag.cc"])
            .current_dir(folder.path("")),
    );
    let running = folder.start("run tag.bc --headers tag.h --kind entry --out out");
    running.until(has_bug).stop().expect(1, "heap-buffer-overflow in tag_at");
    symbols(&folder);
}

/// Runs for longer and longer until the report is as wanted. Gives it with the last exit status.
fn check(folder: &Folder, base: &str, is_done: impl Fn(&Value) -> bool) -> (Value, String, i32) {
    for seconds in 1..20 {
        let done = folder.run(&format!("{RUN} --base {base} --jobs 1 --time {seconds}s"));
        if is_done(&folder.report()) {
            return (folder.report(), done.stdout, done.status.unwrap());
        }
    }
    panic!("{}", folder.report())
}

#[test]
fn only_a_bug_that_the_base_lacks_fails_a_change() {
    let (folder, _) = Folder::with_bug();
    // The base is another checkout, in which every line has another number.
    folder.write("old/memo.c", format!("\n\n{}", folder.read("memo.c")));
    let flags = ["-c", "-emit-llvm", "-g", "-O1", "-fno-inline-functions", "-I../include", "memo.c"];
    succeed(tool("clang").args(flags).current_dir(folder.path("old")));
    let is_checked = |report: &Value| list(report, "findings").iter().all(|finding| finding["stale"] == false);

    folder.write("memo.c", folder.read("memo.c").replace("return m->total;", "return m->total + 1;"));
    folder.write("memo.c", folder.read("memo.c") + "int memo_unused(void) { return 1; }\n");
    folder.write("memo.c", folder.read("memo.c").replace("size_t used = 1;", "size_t used = 1; m->records++;"));
    folder.build("memo.bc", &[]);
    let is_reached = |report: &Value| report["changed"]["reached"].as_array().unwrap().contains(&json!("read_number"));
    let (report, summary, status) = check(&folder, "old/memo.bc", |report| is_checked(report) && is_reached(report));
    let changed = ["reached", "unreached"].map(|key| report["changed"][key].as_array().unwrap().clone()).concat();
    assert_eq!(
        BTreeSet::from_iter(changed.iter().flat_map(Value::as_str)),
        ["memo_total", "memo_unused", "read_number"].into()
    );
    assert!(summary.contains("in the base too") && summary.contains("NOT reached: "), "{summary}");
    assert_eq!((status, &report["findings"][0]["in_base"]), (0, &json!(true)));

    folder.build("memo.bc", &["-DBROKEN"]);
    let (_, summary, status) =
        check(&folder, "old/memo.bc", |report| list(report, "findings").len() > 1 && is_checked(report));
    let line = summary.lines().find(|line| line.contains("not in the base")).unwrap();
    assert!(status == 1 && line.contains("read_number"), "{summary}");

    folder.run("fuzz out --time 1s --jobs 1").expect(1, "2 bugs");
    assert!(folder.report()["changed"].is_null());
    folder.run("fuzz out --base missing.bc").expect_error(&["as it was before the change"]);
    folder.write("notes.bc", "no bitcode");
    folder.run("fuzz out --base notes.bc").expect_error(&["--base", "notes.bc"]);
}

#[test]
fn a_known_bug_does_not_hide_a_new_one_in_its_function() {
    let (folder, _) = Folder::with_bug();
    folder.build("old.bc", &[]);
    let known = folder.report()["findings"][0]["id"].clone();
    let longer = "if (size > 1 && data[1] == '!') return data[size];\n    m->total += data[1];";
    folder.write("memo.c", folder.read("memo.c").replace("m->total += data[1];", longer));
    folder.build("memo.bc", &[]);
    let (report, _, status) = check(&folder, "old.bc", |report| list(report, "findings").len() > 1);
    let places = list(&report, "findings").iter().map(|it| json!([it["function"], it["id"] == known, it["in_base"]]));
    let wanted = [json!(["read_quoted", true, true]), json!(["read_quoted", false, false])];
    assert_eq!((status, HashSet::from_iter(places)), (1, HashSet::<Value>::from(wanted)));
}

#[test]
fn a_crash_that_one_check_had_no_time_for_is_examined_by_the_next() {
    let (folder, _) = Folder::with_bug();
    folder.build("old.bc", &[]);
    folder.build("memo.bc", &["-DBROKEN"]);
    // Too short for triage.
    for _ in 0..4 {
        folder.run(&format!("{RUN} --base old.bc --jobs 1 --time 240ms"));
    }
    let (_, summary, status) = check(&folder, "old.bc", |report| list(report, "findings").len() > 1);
    assert!(status == 1 && summary.contains("read_number"), "{summary}");
}
