//! Records the programs in `project/`, and reads what they are said to have done.

use fuzzwright_intake::Toolchain;
use fuzzwright_intake::capture::{Request, Source, capture_suite};
use fuzzwright_model::usage::*;
use fuzzwright_usage::{file, record};
use std::path::Path;

const STATIC: &str = "cc -fexceptions -c jar.c && ar rcs libjar.a jar.o";

/// Returns the usage, as read back from its file, and the names of what is then in the project's folder.
fn recorded(files: &[(&str, &str)], build: &str, tests: &str) -> (Usage, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let (root, out) = (folder.path().join("jar"), folder.path().join("out dir/jar.bc"));
    std::fs::create_dir(&root).unwrap();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/record/project").read_dir().unwrap().flatten() {
        std::fs::copy(entry.path(), root.join(entry.file_name())).unwrap();
    }
    files.iter().for_each(|(name, text)| std::fs::write(root.join(name), text).unwrap());

    let toolchain = Toolchain::find().unwrap();
    let words = ["sh", "-ec", &format!("exec >/dev/null; {build}")].map(String::from).into();
    let request = Request { source: Source::Command { words, directory: root.clone() }, out, library: None };
    let (captured, mut suite) = capture_suite(&request, &toolchain, &mut |_| {}, &|| false).unwrap();
    let tests = &format!("exec >/dev/null; {tests}");
    let wanted = record::Request {
        name: &captured.library,
        bitcode: &request.out,
        tests,
        directory: &root,
        sandbox: &|_, _, _, _| None,
    };
    let usage = record::record(&mut suite, &wanted, &toolchain, &mut |_| {}, &|| false).unwrap();
    let names = root.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    (file::decode(&file::encode(&usage).unwrap()).unwrap(), names.collect())
}

fn symbols(run: &Run) -> Vec<&str> {
    run.calls().map(|call| &*call.symbol).collect()
}

fn int(bits: u8, value: i64) -> Value {
    Value::Int { bits, value }
}

fn place(value: &Value) -> Place {
    value.place().unwrap()
}

fn written(snapshot: &Snapshot) -> Vec<(u64, u64)> {
    snapshot.written.iter().map(|range| (range.start, range.end)).collect()
}

#[test]
fn every_kind_of_value_is_recorded() {
    let (usage, names) = recorded(&[], &format!("{STATIC} && cc values.c libjar.a -o values"), "./values");
    assert_eq!((usage.tests.exit, usage.runs[0].exit), (Exit::Status(3), Exit::Status(3)));
    let made: Vec<&String> =
        names.iter().filter(|name| ![".c", ".cc", ".h"].iter().any(|end| name.ends_with(end))).collect();
    assert_eq!(made.len(), 3, "{made:?}");
    let run = &usage.runs[0];
    let calls: Vec<&Call> = run.calls().collect();
    let [open, add, set, fill, load, _, turns, inline, close] = calls[..] else { panic!("{:?}", symbols(run)) };

    let (out, options) = (place(&open.args[0]), open.before(place(&open.args[1]).block).unwrap());
    assert_eq!(written(options), [(0, 4), (8, 16)]);
    let label = place(options.pointer_at(8).unwrap()).block;
    assert_eq!(usage.bytes(open.before(label).unwrap().bytes), b"plums\0");
    let jar = open.after(out.block).unwrap().pointer_at(0).unwrap();
    assert_eq!((jar, open.result(), &*open.site), (&add.args[0], Some(&int(32, 3)), "values.c:15"));

    let text = place(&add.args[1]).block;
    assert_eq!(add.args[1..], [2, 10].map(|offset| Value::Pointer(Place { block: text, offset })));
    let Block { owner, storage, size, .. } = *run.block(text).unwrap();
    assert_eq!((owner, storage, size), (Owner::Client, Storage::Heap, Some(10)));
    assert_eq!(usage.bytes(add.before(text).unwrap().bytes), b"0123456789");
    assert_eq!(run.events[2], Event::Free(text));

    let free = Value::Function { symbol: "free".into(), owner: Owner::Unknown };
    let double = Value::Float { bits: 64, value: 1.5f64.to_bits() };
    assert_eq!(set.args[1..], [int(32, -7), double, int(64, 1 << 40), Value::Wild(1), free]);
    assert_eq!(set.variadic_from, Some(2));

    let [source] = &fill.callbacks[..] else { panic!("{fill:?}") };
    assert_eq!((&*source.symbol, &source.args[0], source.result()), ("source", jar, Some(&int(32, 4))));
    assert_eq!(source.events[0].call().unwrap().symbol, "jar_set");
    let filled = source.after(place(&source.args[1]).block).unwrap();
    assert_eq!((written(filled), &usage.bytes(filled.bytes)[..4]), (vec![(0, 4)], &b"pear"[..]));

    let files: Vec<_> = load.files.iter().map(|used| (&*used.file.path, used.through, used.position)).collect();
    assert_eq!(files, [("jar.h", Through::Stream(place(&load.args[2]).block), 1), ("jar.c", Through::Opened, 0)]);
    assert_eq!(usage.bytes(load.files[1].file.bytes.unwrap()), include_bytes!("project/jar.c"));
    assert_eq!(run.files[0].path, "jar.h");

    let lid = place(&turns.args[0]).block;
    assert_eq!(run.block(lid).unwrap().found_at, jar.place());
    assert_eq!(written(turns.before(lid).unwrap()), [(0, 4)]);
    assert_eq!(inline.symbol, "jar_add_none");
    assert_eq!(close.freed, [lid, place(jar).block]);

    let reached = &usage.coverage.functions;
    assert_eq!(reached["jar_close"], Reached { counters: 1, hit: vec![0], in_copy: false });
    assert_eq!((reached["jar_open"].counters, reached["jar_open"].hit.len()), (3, 2));
    assert!(!reached.contains_key("jar_unused") && usage.library.symbols.contains("jar_unused"));
}

#[test]
fn programs_that_jump_fork_die_loop_throw_or_include_the_source() {
    let build = format!(
        "{STATIC} && cc rough.c libjar.a -o rough && c++ thrower.cc libjar.a -o thrower && cc inside.c -o inside"
    );
    let (usage, _) = recorded(&[], &build, "./rough && ./thrower && ./inside");
    assert_eq!(usage.tests.exit, Exit::Status(0));
    let [child, parent, thrower, inside] = &usage.runs[..] else { panic!("{:?}", usage.runs.len()) };
    let ends = |run: &Run| run.calls().skip(1).take(2).map(|call| call.end.clone()).collect::<Vec<_>>();

    assert_eq!((symbols(child), child.exit), (vec!["jar_open", "jar_fill", "jar_fill"], Exit::Signal(9)));
    assert_eq!(ends(child), [End::Unwound, End::Never]);
    let rounds = parent.calls().filter(|call| call.symbol == "jar_set").count() as u64;
    assert_eq!((rounds, usage.dropped.repeated), (300, 99_700));
    assert_eq!(parent.calls().last().map(|last| (&*last.symbol, last.skipped)), Some(("jar_close", 99_700)));

    assert_eq!(symbols(thrower), ["jar_open", "jar_fill", "jar_close"]);
    assert_eq!(ends(thrower), [End::Unwound, End::Returned(vec![])]);
    assert_eq!(symbols(inside), ["jar_add_none"]);
    assert!(usage.coverage.functions["jar_add"].in_copy);
}

#[test]
fn of_many_objects_a_few_alike_and_the_rare_one_are_kept_whole() {
    let (usage, _) = recorded(&[], &format!("{STATIC} && cc many.c libjar.a -o many"), "./many");
    let expected = [["jar_open", "jar_close"].repeat(5), vec!["jar_open", "jar_top_of", "jar_close"]].concat();
    assert_eq!((symbols(&usage.runs[0]), usage.dropped.similar), (expected, 2 * 194));
}

#[test]
fn a_program_with_no_twin_still_runs() {
    let nested = "#include \"jar.h\"\nint main(void) { int one(void) { return 1; } return jar_set(0, one()) + 4; }\n";
    let (usage, _) = recorded(&[("gnu.c", nested)], STATIC, "gcc gnu.c libjar.a -o gnu && ./gnu");
    assert_eq!((usage.tests.exit, usage.runs.len()), (Exit::Status(5), 0));
    assert!(usage.tests.unrecorded["gnu"].starts_with("clang cannot compile gnu.c"), "{:?}", usage.tests);
}

#[track_caller]
fn check_small(files: &[(&str, &str)], build: &str, tests: &str) {
    let (usage, _) = recorded(files, build, tests);
    assert_eq!((usage.tests.exit, usage.runs.len()), (Exit::Status(0), 1), "{:?}", usage.tests);
    let call = usage.calls().next().unwrap();
    assert_eq!((&*call.symbol, usage.bytes(call.before[0].bytes)), ("jar_set", &b"word\0"[..]));
}

#[test]
fn ctest_with_a_shared_library() {
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(jar C)\nadd_library(jar SHARED jar.c)\nenable_testing()\n\
                 add_executable(small small.c)\ntarget_link_libraries(small jar)\nadd_test(NAME small COMMAND small word)\n";
    check_small(&[("CMakeLists.txt", lists)], "cmake -B build && cmake --build build", "ctest --test-dir build");
}

#[test]
fn a_script_that_builds_moves_and_runs_its_program_with_no_environment() {
    let tests = "cc -c small.c && cc small.o -L. -ljar -o tmp && mv tmp moved && env -i sh -c 'exec ./moved word'";
    check_small(&[], "cc -shared -fPIC jar.c -o libjar.so", tests);
}

#[test]
fn meson_runs_a_test_that_looks_for_itself() {
    let rules = "project('jar', 'c')\ntest('t', executable('t', 'here.c', link_with: library('jar', 'jar.c')))\n";
    let here = "#include \"jar.h\"\n#include <string.h>\n#include <unistd.h>\nint main(void) {\n  char path[999] = \"\";\n\
                readlink(\"/proc/self/exe\", path, 998);\n  return jar_set(0, !strstr(path, \"/jar/out/t\"), \"word\");\n}\n";
    check_small(&[("meson.build", rules), ("here.c", here)], "meson setup out && ninja -C out", "meson test -C out");
}
