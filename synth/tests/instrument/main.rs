//! Instruments real bitcode, links it, runs it, and compares what happened with the graph.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fuzzwright_intake::{Toolchain, to_bitcode};
use fuzzwright_scheduler::importance::seeds::sequence_hash;
use fuzzwright_scheduler::{Coverage, Graph, blockers};
use fuzzwright_synth::instrument::{COMPILE_FLAGS, Error, instrument, plain};
use tempfile::TempDir;

const MAGIC: i32 = 0x1234_abcd;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/instrument").join(name)
}

fn tool(folder: &TempDir, name: &str, arguments: &[&str]) -> String {
    let output =
        Command::new(Toolchain::find().unwrap().tool(name)).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{name} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A folder with `lib.bc`, built from a sample with `flags` and no sanitizer.
fn bitcode(sample: &str, flags: &[&str]) -> TempDir {
    let (folder, path) = (TempDir::new().unwrap(), source(sample));
    tool(
        &folder,
        "clang",
        &[flags, &["-DLIBRARY", "-emit-llvm", "-c", "-o", "lib.bc", path.to_str().unwrap()]].concat(),
    );
    folder
}

/// An instrumented sample, linked with the probe.
struct Program {
    folder: TempDir,
    graph: Graph,
}

impl Program {
    fn build(sample: &str, flags: &[&str], entry: &str) -> Program {
        Program::link(bitcode(sample, flags), sample, entry)
    }

    /// Compiles the sample as fuzzwright compiles a library's source.
    fn from_source(sample: &str, entry: &str) -> Program {
        let (folder, flags) = (TempDir::new().unwrap(), ["-DLIBRARY".to_owned()]);
        to_bitcode(&Toolchain::find().unwrap(), &source(sample), &flags, &folder.path().join("lib.bc")).unwrap();
        Program::link(folder, sample, entry)
    }

    fn link(folder: TempDir, sample: &str, entry: &str) -> Program {
        let graph = instrument(&folder.path().join("lib.bc"), &folder.path().join("out.bc")).unwrap();
        tool(&folder, "clang", &[COMPILE_FLAGS, &["-c", "out.bc"]].concat());
        let (probe, path, entry) = (source("probe.c"), source(sample), format!("-DENTRY={entry}"));
        let mut link =
            vec!["-fsanitize=address", "-no-pie", "-fuse-ld=lld", "-Wl,--gc-sections", "-o", "probe", &entry];
        link.extend(["-x", "c", probe.to_str().unwrap(), "-x", "none"]);
        link.extend(sample.ends_with(".cc").then_some(path.to_str().unwrap()));
        link.push("out.o");
        tool(&folder, "clang++", &link);
        Program { folder, graph }
    }

    fn output(&self, argument: i32, gate: u8) -> Output {
        Command::new(self.folder.path().join("probe"))
            .args([argument.to_string(), gate.to_string()])
            .env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0")
            .output()
            .unwrap()
    }

    /// The numbers of each line of the probe's output that starts with `word`.
    fn lines(&self, argument: i32, gate: u8, word: &str) -> Vec<Vec<u64>> {
        let output = self.output(argument, gate);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let numbers = |line: &str| line.split_whitespace().map(|number| number.parse().unwrap()).collect();
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .filter_map(|line| line.strip_prefix(word))
            .map(numbers)
            .collect()
    }

    fn hit(&self, argument: i32) -> Vec<u32> {
        (0..)
            .zip(self.lines(argument, 0, "counter"))
            .filter(|(_, line)| line[0] > 0)
            .map(|(counter, _)| counter)
            .collect()
    }

    /// Checks that the table has every counter in the function that the graph says, by the linker's own symbols.
    fn check_addresses(&self) {
        let symbols = tool(&self.folder, "llvm-nm", &["--defined-only", "--format=posix", "--radix=d", "probe"]);
        let extents: BTreeMap<&str, (u64, u64)> = symbols
            .lines()
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .map(|fields| (fields[0], (fields[2].parse().unwrap(), fields[3].parse().unwrap())))
            .collect();
        assert_eq!(self.lines(0, 0, "tables"), [[self.graph.counters() as u64; 2]]);
        for (counter, line) in (0..).zip(self.lines(0, 0, "counter")) {
            let block = self.graph.block_of(counter).unwrap();
            let function = self.graph.function_of(block).unwrap();
            let (start, size) = extents[function.symbol.as_str()];
            assert!((start..start + size).contains(&line[1]), "counter {counter} is outside {}", function.symbol);
            assert_eq!(line[2] == 1, function.entry == block);
        }
    }

    /// Checks that the blocks of a run are joined to `classify` by the graph's edges, and gives the functions entered.
    fn walk(&self, argument: i32) -> Vec<&str> {
        let graph = &self.graph;
        let mut unexplained = Coverage::new(graph).blocks(graph, &self.hit(argument));
        let mut pending = vec![graph.functions().iter().find(|function| function.symbol == "classify").unwrap().entry];
        let mut entered = Vec::new();
        while let Some(block) = pending.pop() {
            if let Some(position) = unexplained.iter().position(|&other| other == block) {
                unexplained.swap_remove(position);
                entered.extend(graph.function_of(block).filter(|f| f.entry == block).map(|f| f.symbol.as_str()));
            } else if !graph.is_dispatch(block) {
                continue;
            }
            pending.extend(graph.edges(block));
        }
        assert!(unexplained.is_empty(), "no path leads to {unexplained:?}");
        entered.sort_unstable();
        entered
    }
}

#[test]
fn the_graph_matches_the_counters_of_real_runs() {
    for level in ["-O0", "-O2"] {
        let program = Program::build("sample.c", &[level, "-g"], "classify");
        let graph = &program.graph;
        program.check_addresses();
        assert!(graph.counters() + 3 < graph.blocks(), "no block was pruned");
        assert_eq!(program.walk(0), ["classify"]);
        assert_eq!(program.walk(1), ["classify", "on_even"]);
        assert_eq!(program.walk(20), ["classify", "helper", "on_even", "on_odd"]);
        assert_eq!(program.walk(MAGIC), ["classify", "helper"]);

        // With every other way taken, the one branch left is the one marked in the source.
        let mut coverage = Coverage::new(graph);
        (0..=30).for_each(|argument| _ = coverage.add(graph, &program.hit(argument)));
        let found: Vec<_> = blockers(graph, &coverage, 9).iter().filter_map(|b| graph.location(b.branch)).collect();
        let line = include_str!("sample.c").lines().position(|line| line.contains("/* magic */")).unwrap() as u32 + 1;
        assert!(found.iter().any(|at| at.line == line && Path::new(at.file) == source("sample.c")), "{found:?}");

        let expected =
            sequence_hash(["classify", "on_even", "on_odd", "on_even"].map(fuzzwright_wire::input::call_key));
        assert_eq!(program.lines(3, 0, "hash"), [[u64::from(expected)]]);
    }
}

#[test]
fn inline_functions_keep_their_counters_when_the_driver_has_a_copy() {
    let program = Program::build("sample.cc", &["-O0", "-g"], "classify");
    program.check_addresses();
    assert!(program.walk(1).contains(&"_Z7checkedi"));
    assert!(program.walk(-1).contains(&"_Z7checkedi"));
    assert!(program.hit(-1).iter().any(|counter| !program.hit(1).contains(counter)));
}

#[test]
fn comparisons_are_traced_only_while_the_gate_is_open() {
    let program = Program::build("sample.c", &["-O0"], "classify");
    assert!(program.lines(5, 1, "constant").contains(&vec![MAGIC as u64, 5]));
    assert_eq!(program.lines(5, 1, "switch"), [[5, 10, 20, 30]]);
    assert!(program.lines(5, 0, "constant").is_empty() && program.lines(5, 0, "switch").is_empty());
    assert_eq!(program.lines(5, 1, "counter"), program.lines(5, 0, "counter"));
}

#[test]
fn loop_counters_are_not_traced() {
    let program = Program::build("sample.c", &["-O0"], "count_to");
    assert!(program.lines(9, 1, "counter").iter().any(|line| line[0] == 9));
    assert!(program.lines(9, 1, "compare").is_empty());
}

#[test]
fn computed_jumps_still_work() {
    let program = Program::build("sample.c", &["-O1"], "interpret");
    assert!(program.lines(9, 1, "counter").iter().any(|line| line[0] == 7));
}

#[test]
fn a_one_byte_over_read_is_caught_in_bitcode_built_without_a_sanitizer() {
    for level in ["-O0", "-O2"] {
        let report = String::from_utf8(Program::build("sample.c", &[level], "over_read").output(13, 0).stderr).unwrap();
        assert!(report.contains("heap-buffer-overflow") && report.contains("0 bytes after 13-byte region"), "{report}");
    }
}

#[test]
fn a_librarys_own_allocator_does_not_hide_an_over_read() {
    let program = Program::build("allocator.c", &["-O1", "-fno-inline-functions"], "read_at");
    assert!(program.output(7, 0).status.success());
    assert!(String::from_utf8_lossy(&program.output(8, 0).stderr).contains("heap-buffer-overflow"));
}

#[test]
fn a_library_may_opt_out_of_the_sanitizer() {
    let program = Program::from_source("opt_outs.c", "read_past");
    assert_eq!([0, 1, 2].map(|way| program.output(way, 0).status.success()), [true, true, false]);
}

#[test]
fn the_standard_librarys_inline_code_is_checked_and_not_counted() {
    let program = Program::from_source("strings.cc", "length_of");
    assert!(program.output(2, 0).status.success());
    assert!(String::from_utf8_lossy(&program.output(3, 0).stderr).contains("global-buffer-overflow"));
    assert!(!program.graph.functions().iter().any(|function| function.symbol.ends_with("4sizeEv")));
}

#[test]
fn a_word_read_is_checked_only_for_the_bytes_that_are_kept() {
    for level in ["-O0", "-O2"] {
        let program = Program::build("sample.c", &[level], "three_of_four");
        assert!(program.output(3, 0).status.success());
        assert!(String::from_utf8_lossy(&program.output(2, 0).stderr).contains("heap-buffer-overflow"));
    }
}

#[test]
fn both_forms_link_and_run_without_any_runtime() {
    let folder = bitcode("sample.c", &["-O1"]);
    let path = |name| folder.path().join(name);
    instrument(&path("lib.bc"), &path("counted.bc")).unwrap();
    plain(&path("lib.bc"), &path("plain.bc")).unwrap();
    // The library's constructor must still have run, or its own `main` fails.
    let main = "int fuzzwright_library_main(void), classify(int), over_read(int);
                int main(void) { return fuzzwright_library_main() || classify(10) || over_read(5); }";
    std::fs::write(path("main.c"), main).unwrap();
    for module in ["counted.bc", "plain.bc"] {
        tool(&folder, "clang", &[COMPILE_FLAGS, &[module, "main.c", "-o", "program"]].concat());
        let output = Command::new(path("program")).env("ASAN_OPTIONS", "symbolize=0").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("heap-buffer-overflow"), "{module}");
    }
}

#[test]
fn unusable_modules_are_refused() {
    let folder = bitcode("sample.c", &["-O1", "-fsanitize=fuzzer-no-link"]);
    let path = |name| folder.path().join(name);
    assert!(matches!(instrument(&path("lib.bc"), &path("out.bc")), Err(Error::Instrumented(_))));
    assert!(matches!(instrument(&path("missing.bc"), &path("out.bc")), Err(Error::Read { .. })));
    assert!(matches!(plain(&path("lib.bc"), &path("missing/out.bc")), Err(Error::Write(_))));
    tool(&folder, "clang", &["-x", "c", "/dev/null", "-emit-llvm", "-c", "-o", "empty.bc"]);
    assert!(matches!(instrument(&path("empty.bc"), &path("out.bc")), Err(Error::Empty(_))));
}
