//! `capture --tests`, from the command line.

mod common;

use common::{Done, Folder};
use fuzzwright_model::usage::Exit;

const MAKEFILE: &str = "all: libtally.a tool\nlibtally.a: tally.o\n\tar rcs $@ $^\ntool: tool.o libtally.a\n\
                        check: selftest\n\t./selftest\nselftest: selftest.o libtally.a\n";

fn project() -> Folder {
    let folder = Folder::of("conduct");
    let user = |code: &str| format!("#include <stdio.h>\n#include \"tally.h\"\n{code}\n");
    folder.write("Makefile", MAKEFILE);
    folder.write("tally.h", "int tally(const void *data, unsigned long size);\nint tally_file(const char *path);\n");
    let library = "int tally(const void *data, unsigned long size) { return size; }\n\
                   int tally_file(const char *path) { return !fopen(path, \"r\"); }";
    folder.write("tally.c", user(library));
    folder.write("selftest.c", user("int main(void) { return tally(\"ab\", 2); }"));
    let escape = format!("fopen({:?}, \"w\");", folder.path("escaped"));
    folder.write("tool.c", user(&format!("int main(int n, char **words) {{ {escape} return tally_file(words[1]); }}")));
    let harness = "int LLVMFuzzerTestOneInput(const char *data, size_t size) { return !tally(data, size); }";
    folder.write("fuzz/harness.c", user(harness));
    folder.write("examples/one.tally", "|||");
    folder
}

#[test]
fn tests_are_recorded_and_what_they_leave_out_is_tried_in_the_sandbox() {
    let folder = project();
    let mut command = folder.command("capture --out lib.bc --tests");
    let done = Done::of(command.args(["make check", "--", "make"]).output().unwrap()).expect(0, "Wrote lib.bc.usage");
    assert!(done.stderr.contains("note: the tests failed (exit status 2)"), "{done:#?}");
    assert!(!folder.path("escaped").exists());

    let usage = fuzzwright_usage::file::read(&folder.path("lib.bc.usage")).unwrap();
    let run = |program: &str| usage.runs.iter().find(|run| run.program == program).expect(program);
    let first = |program: &str| run(program).calls().next().unwrap();
    let kinds = ["selftest", "tool", "harness"].map(|name| (run(name).exit, run(name).is_tryout, run(name).is_harness));
    assert_eq!(kinds, [(Exit::Status(2), false, false), (Exit::Status(0), true, false), (Exit::Status(0), true, true)]);
    assert_eq!(usage.bytes(first("tool").files[0].file.bytes.unwrap()), b"|||");
    assert_eq!(usage.bytes(first("harness").before[0].bytes), b"|||");
    assert_eq!(Vec::from_iter(usage.coverage.functions.keys()), ["tally"]);
}

#[test]
fn without_tests_the_likely_command_is_named() {
    let folder = project();
    let done = folder.run("capture --out lib.bc -- make").expect(0, "Wrote lib.bc");
    assert!(done.stderr.contains("capture with --tests 'make check'"), "{done:#?}");
    assert!(!folder.path("lib.bc.usage").exists());
}
