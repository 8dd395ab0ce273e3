//! Lazy drivers and the freeing of leftovers, through the command.
//!
//! Fuzzing is bounded by a number of runs with a fixed seed, or goes on until it has a result, so that
//! the outcome does not depend on the machine's load.

use fuzzwright_campaign::process::Sandbox;
use fuzzwright_intake::Toolchain;
use serde_json::Value;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// A workspace of lazy drivers for one library of `test-libs`.
struct Workspace(TempDir);

impl Workspace {
    fn new(source: &str, compiler_flags: &[&str], entries: &[&str]) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("test-libs").join(source);
        let mut clang = Command::new(Toolchain::find().unwrap().tool("clang"));
        clang.args(["-c", "-emit-llvm"]).args(compiler_flags).arg(source).arg("-o").arg(workspace.path("lib.bc"));
        assert!(clang.status().unwrap().success());
        let entries = entries.iter().flat_map(|&entry| ["--entry", entry]);
        workspace.command(["synth", "lib.bc", "--out", "out", "--kind", "lazy"].into_iter().chain(entries));
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
        let output =
            Command::new(env!("CARGO_BIN_EXE_fuzzwright")).args(args).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&self.command(["report", "out", "--json"])).unwrap()
    }

    /// Resumes a campaign until its report is as wanted, however long that takes on this machine, and gives the report.
    fn fuzz_until(&self, is_done: impl Fn(&Value) -> bool) -> Value {
        for seconds in 1..20 {
            self.command(["fuzz", "out", "--jobs", "1", "--time", &format!("{seconds}s")]);
            let report = self.report();
            if is_done(&report) {
                return report;
            }
        }
        panic!("{}", self.report())
    }

    /// Runs the driver whose name starts so as an ordinary libFuzzer program, and gives what it printed.
    fn run(&self, name: &str, runs: u32) -> String {
        let report = self.report();
        let drivers = report["drivers"].as_array().unwrap();
        let driver = drivers.iter().find(|driver| driver["name"].as_str().unwrap().starts_with(name)).unwrap();
        let binary = self.path("out").join(driver["binary"].as_str().unwrap());
        let flags =
            [&format!("-runs={runs}"), "-seed=1", "-detect_leaks=0", "-print_final_stats=1"].map(OsString::from);
        let scratch = tempfile::tempdir().unwrap();
        let finished = Sandbox::new().unwrap().run(&binary, &flags, scratch.path(), Duration::from_secs(600)).unwrap();
        finished.stderr
    }
}

#[track_caller]
fn assert_finishes(log: &str, runs: u32) {
    assert!(log.contains(&format!("Done {runs} runs")), "{log}");
}

#[test]
fn reaches_a_bug_behind_three_pointers_and_a_constant_with_or_without_debug_info() {
    for flags in [&["-O0", "-g"][..], &["-O2"]] {
        let log = Workspace::new("lazy/deep.c", flags, &["movie_weight"]).run("lazy_movie_weight", 10_000);
        assert!(log.contains("heap-buffer-overflow") && log.contains("0 bytes after 4-byte region"), "{log}");
    }
}

#[test]
fn builds_each_shape_of_argument() {
    let log = Workspace::new("lazy/shapes.c", &["-O1"], &[]).run("lazy__any", 300_000);
    assert_finishes(&log, 300_000);
    for function in ["hidden", "list", "text", "by_value", "written", "callback", "owned", "span", "remember"] {
        assert!(log.contains(&format!("reached {function}\n")), "{function}: {log}");
    }
}

#[test]
fn catches_exceptions_and_stubs_virtual_methods() {
    let log = Workspace::new("lazy/throws.cc", &["-O1"], &["check"]).run("lazy_check", 10_000);
    assert_finishes(&log, 10_000);
    assert!(log.contains("reached check\n"), "{log}");
}

#[test]
fn a_leaking_library_holds_steady() {
    // Left alone it would take 1,200 MiB. ASan's quarantine of freed blocks accounts for most of what is allowed.
    let log = Workspace::new("leftovers/leaky.cc", &["-O1"], &["leak"]).run("lazy_leak", 100_000);
    assert_finishes(&log, 100_000);
    let peak = log.split_once("stat::peak_rss_mb:").and_then(|(_, rest)| rest.split_whitespace().next()).unwrap();
    assert!(peak.parse::<u32>().unwrap() < 600, "{log}");
}

#[test]
fn what_a_library_keeps_between_inputs_is_not_freed() {
    let log = Workspace::new("leftovers/caches.cc", &["-O1"], &["lookup"]).run("lazy_lookup", 100_000);
    assert_finishes(&log, 100_000);
}

#[test]
fn a_lazy_crash_is_a_suspect_with_its_values_shown() {
    let workspace = Workspace::new("lazy/deep.c", &["-O1", "-g"], &["movie_weight"]);
    let report = workspace.fuzz_until(|report| report["findings"][0].is_object());
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&finding["verdict"], &finding["function"]], ["suspect", "codec_weight"]);

    let folder = workspace.path("out/findings").join(finding["id"].as_str().unwrap());
    let text = std::fs::read_to_string(folder.join("report.txt")).unwrap();
    assert!(text.contains("object2+8 = &object3\n  object3+4 = 2050789861 (0x7a3c91e5, i32)"), "{text}");

    // Public drivers will be steered there, with that number to hand.
    let state: Value = serde_json::from_slice(&std::fs::read(workspace.path("out/state.json")).unwrap()).unwrap();
    assert_eq!(state["quarries"][0]["symbol"], "codec_weight");
    let wanted = Value::from(0x7a3c_91e5_u32.to_be_bytes().to_vec());
    assert!(state["quarries"][0]["values"].as_array().unwrap().contains(&wanted), "{state}");
}

#[test]
fn a_state_that_the_library_never_allows_is_no_finding() {
    let workspace = Workspace::new("lazy/state.c", &["-O1", "-g"], &["ring_add", "ring_rows", "ring_name_length"]);
    let report = workspace.fuzz_until(|report| {
        let is_explained = |name| report["explained"].as_array().unwrap().iter().any(|crash| crash["function"] == name);
        report["findings"][0].is_object() || (is_explained("ring_rows") && is_explained("ring_add"))
    });
    assert_eq!(report["findings"].as_array().unwrap().len(), 0, "{report}");
}
