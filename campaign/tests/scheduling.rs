//! Shows, on a real driver with the real runtime, that the policy decides which inputs are mutated.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use fuzzwright_campaign::choose::{Chooser, blockers};
use fuzzwright_campaign::process::{Fuzzer, Launch, Sandbox, link_runtime};
use fuzzwright_intake::Toolchain;
use fuzzwright_scheduler::{Graph, Policy};
use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::schema::Schema;
use tempfile::TempDir;
use walkdir::WalkDir;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../test-libs/scheduling");

fn clang(folder: &Path, arguments: impl FnOnce(&mut Command) -> &mut Command) {
    let mut command = Command::new(Toolchain::find().unwrap().tool("clang"));
    assert!(arguments(command.current_dir(folder)).status().unwrap().success());
}

/// Instruments the library, to `counted.bc`.
fn library(folder: &Path) -> Graph {
    clang(folder, |c| c.args(["-g", "-c", "-emit-llvm", &format!("{SOURCES}/lib.c")]));
    instrument(&folder.join("lib.bc"), &folder.join("counted.bc")).unwrap()
}

fn counters_of(graph: &Graph, symbol: &str) -> Vec<u32> {
    (0..graph.counters() as u32).filter(|&counter| graph.symbol_of_counter(counter) == Some(symbol)).collect()
}

/// The part of the mutants that came from the seed of A's, while other drivers have covered the function `finished`.
fn share_of_a(binary: &Path, graph: &Graph, policy: &str, finished: &str) -> f64 {
    let (scratch, schema) = (TempDir::new().unwrap(), &Schema { layout: Layout::Entry, calls: Vec::new() });
    let launch =
        Launch { binary, scratch: scratch.path(), schema, graph: &graph.encode(), tokens: &[], seed: 1, policy };
    let mut fuzzer = Fuzzer::start(&Sandbox::new().unwrap(), &launch).unwrap();
    fuzzer.feed([vec![b'A'; 200], vec![b'B'; 200]]);
    fuzzer.covered_elsewhere(&counters_of(graph, finished));
    let (mut executions, mut scheduling) = (0, 0.0);
    while executions < 5000 {
        let slice = fuzzer.run_slice(Duration::from_millis(20), drop).unwrap();
        assert_eq!(slice.died, None);
        executions += slice.executions;
        scheduling += slice.scheduling_seconds;
    }
    assert!(scheduling > 0.0);
    let log = WalkDir::new(&scratch).into_iter().flatten().find(|entry| entry.file_name() == "letters").unwrap();
    let letters = fs::read_to_string(log.path()).unwrap();
    letters.matches('A').count() as f64 / letters.matches(['A', 'B']).count() as f64
}

#[test]
fn reach_mutates_the_input_that_borders_uncovered_code() {
    let scratch = TempDir::new().unwrap();
    let (folder, graph) = (scratch.path(), library(scratch.path()));
    clang(folder, |c| c.args(COMPILE_FLAGS).args(["-c", "counted.bc", &format!("{SOURCES}/driver.c")]));
    clang(folder, |c| {
        c.args([
            "--driver-mode=g++",
            "-fsanitize=address,fuzzer",
            "-fuse-ld=lld",
            "counted.o",
            "driver.o",
            "-o",
            "driver",
        ])
        .args(link_runtime(folder).unwrap())
    });
    let share = |policy, finished| share_of_a(&folder.join("driver"), &graph, policy, finished);
    let shares = [share("reach", "route_a"), share("uniform", "route_a"), share("uniform/reach", "route_b")];
    assert!(shares[0] < 0.15 && (0.2..0.8).contains(&shares[1]) && shares[2] > 0.85, "{shares:?}");
}

#[test]
fn shares_and_blockers_are_explained_by_name_and_line() {
    let folder = TempDir::new().unwrap();
    let graph = std::sync::Arc::new(library(folder.path()));
    let (a, b) = (counters_of(&graph, "route_a"), counters_of(&graph, "route_b"));
    let mut chooser = Chooser::new(Policy::default(), graph.clone());
    chooser.add_driver("a", &["route_a".into()], false);
    chooser.add_driver("b", &["route_b".into(), "not_in_the_library".into()], false);
    assert_eq!(chooser.explain("a"), "never ran");
    chooser.record("a", Duration::from_secs(1), 100, &a);
    chooser.record("b", Duration::from_secs(1), 100, &b[..1]);
    assert_eq!(chooser.next(&["b"]).unwrap().0, "a");
    assert_eq!(chooser.explain("a"), "gives way: no uncovered code within reach; first to 3 edges");
    assert!(chooser.explain("b").ends_with("2 within reach"), "{}", chooser.explain("b"));
    chooser.retire("a");
    assert_eq!(chooser.next(&["b"]), None);

    let [blocker] = &blockers(&graph, &[&a, &b[..1]].concat(), 5)[..] else { panic!("one branch is left") };
    assert_eq!((blocker.symbol.as_str(), blocker.line, blocker.guarded), ("route_b", Some(9), 2));
}
