use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use fuzzwright_campaign::process::{
    Event, FailureKind, Fuzzer, Launch, ProbeOptions, Prober, Sandbox, Slice, link_runtime,
};
use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::schema::Schema;
use tempfile::TempDir;

use crate::{TOOLCHAIN, UNRULY};

struct Fuzzing {
    fuzzer: Fuzzer,
    events: Vec<Event>,
    _scratch: TempDir,
}

impl Fuzzing {
    fn new() -> Self {
        let policy = "auto";
        let scratch = TempDir::new().unwrap();
        let schema = &Schema { layout: Layout::Entry, calls: Vec::new() };
        let launch =
            Launch { binary: &UNRULY, scratch: scratch.path(), schema, graph: &[], tokens: &[], seed: 1, policy };
        // The thread that starts a process may end long before it.
        let start = || Fuzzer::start(&Sandbox::new().unwrap(), &launch).unwrap();
        let fuzzer = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        Self { fuzzer, events: Vec::new(), _scratch: scratch }
    }

    /// Runs exactly one input, whatever the machine's speed, or in the first slice only libFuzzer's own.
    fn step(&mut self) -> Slice {
        self.fuzzer.run_slice(Duration::ZERO, |event| self.events.push(event)).unwrap()
    }

    /// Runs these inputs and no mutants. Returns the last slice.
    fn feed(&mut self, inputs: &[&str]) -> Slice {
        self.fuzzer.feed(inputs.iter().map(|input| input.as_bytes().to_vec()));
        loop {
            let slice = self.step();
            if slice.pending_inputs == 0 || slice.died.is_some() {
                return slice;
            }
        }
    }

    fn failures(&self, of: &str) -> Vec<(FailureKind, u64, u32)> {
        let failures = self.events.iter().filter_map(|event| match event {
            Event::Failed { input, signature, kind, call_key } if input == of.as_bytes() => {
                Some((*kind, *signature, *call_key))
            }
            _ => None,
        });
        failures.collect()
    }

    fn found(&self, wanted: &str) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Found { input, .. } if input == wanted.as_bytes()))
    }
}

#[test]
fn one_process_survives_every_kind_of_failure_again_and_again() {
    let crashes = "overflow memcpy use-after-free double-free bad-free stack global null strlen divide trap recurse \
        assert abort throw";
    let others = [("exit", FailureKind::Exit), ("huge", FailureKind::Memory)];
    let mut fuzzing = Fuzzing::new();
    let mut signatures = BTreeSet::new();
    for (word, kind) in crashes.split(' ').map(|word| (word, FailureKind::Crash)).chain(others) {
        let input = format!("<{word}>");
        let slice = fuzzing.feed(&[input.as_str(); 8]);
        assert_eq!((slice.died, slice.failures), (None, 1), "{word}");
        assert!(slice.lost_seconds > 0.0 && slice.cpu_seconds > 0.0);
        // The C++ library aborts from another place after its first uncaught exception.
        let reports = fuzzing.failures(&input);
        assert!(reports.len() == 1 || word == "throw", "{word}: {reports:?}");
        assert_eq!((reports[0].0, reports[0].2), (kind, 7), "{word}");
        assert!(signatures.insert(reports[0].1), "{word} has another failure's signature");
        assert!(!fuzzing.found(&input));
        assert_eq!(fuzzing.feed(&["<runs>"]).failures, 0, "{word} left damage behind");
    }
}

#[test]
fn spinning_and_blocking_inputs_are_abandoned() {
    for input in ["<spin>", "<block>"] {
        let mut fuzzing = Fuzzing::new();
        assert_eq!(fuzzing.feed(&[input, "<runs>"]).died, None);
        assert_eq!(fuzzing.failures(input)[0].0, FailureKind::Timeout);
        assert!(fuzzing.found("<runs>"));
    }
}

#[test]
fn an_input_that_kills_the_process_is_still_reported() {
    let mut fuzzing = Fuzzing::new();
    let reason = fuzzing.feed(&["<crash-thread>"]).died.unwrap();
    assert!(reason.contains("heap-buffer-overflow"), "{reason}");
    assert_eq!(fuzzing.failures("<crash-thread>")[0].0, FailureKind::Crash);
    assert_eq!(fuzzing.step().died, Some(reason));
}

#[test]
fn a_lock_left_held_retires_the_process() {
    let mut fuzzing = Fuzzing::new();
    fuzzing.feed(&["<runs>", "<crash-locked>"]);
    let reason = (0..30).find_map(|_| fuzzing.step().died).unwrap();
    assert!(reason.contains("used to pass"), "{reason}");
}

#[test]
fn a_process_that_keeps_growing_retires() {
    let reason = Fuzzing::new().feed(&["<hoard>"; 2000]).died.unwrap();
    assert!(reason.contains("memory grew"), "{reason}");
}

#[test]
fn new_inputs_bring_their_features_output_and_leaks() {
    let mut fuzzing = Fuzzing::new();
    fuzzing.feed(&["<output>", "<output>again", "<leak>", "<noise>"]);
    assert!(fuzzing.found("<output>") && fuzzing.found("<noise>") && !fuzzing.found("<output>again"));
    let Some(Event::Found { features, fed: true, .. }) = fuzzing.events.last() else { panic!("{:?}", fuzzing.events) };
    assert!(features.is_sorted() && features.iter().any(|feature| feature % 8 > 0));
    (0..4).for_each(|_| assert_eq!(fuzzing.step().executions, 1));
    assert!(fuzzing.events.contains(&Event::Output(b"document".to_vec())));
    assert_eq!(fuzzing.failures("<leak>")[0].0, FailureKind::Leak);
    assert_eq!(fuzzing.failures("<noise>"), []);
}

#[test]
fn two_leaks_in_one_call_are_told_apart() {
    let mut fuzzing = Fuzzing::new();
    fuzzing.feed(&["<runs>", "<leak>", "<leak-elsewhere>", "<runs>"]);
    assert_ne!(fuzzing.failures("<leak>")[0].1, fuzzing.failures("<leak-elsewhere>")[0].1);
}

#[test]
fn a_corpus_larger_than_the_pipe_is_run_whole() {
    let mut fuzzing = Fuzzing::new();
    let (large, last) = ("x".repeat(300_000), format!("<runs>{}", "y".repeat(200_000)));
    assert_eq!(fuzzing.feed(&[&large, "", &large, &last]).died, None);
    assert!(fuzzing.found(&last));
}

#[test]
fn mutation_finds_a_word_that_the_library_compares() {
    let mut fuzzing = Fuzzing::new();
    fuzzing.feed(&["<qqqq>"]);
    let (mut executions, mut failed) = (0, false);
    while !failed {
        let on_event = |event| failed |= matches!(event, Event::Failed { call_key: 7, .. });
        let slice = fuzzing.fuzzer.run_slice(Duration::from_millis(20), on_event).unwrap();
        executions += slice.executions;
        assert!(failed || (slice.died.is_none() && executions < 2_000_000), "{slice:?}");
    }
}

#[test]
fn an_instrumented_library_is_covered_whoever_chooses_the_inputs() {
    let folder = TempDir::new().unwrap();
    let clang = |args: &[&str], more: &[OsString]| {
        let mut command = Command::new(TOOLCHAIN.tool("clang"));
        assert!(command.current_dir(&folder).args(args).args(more).status().unwrap().success());
    };
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../test-libs/engine/speed");
    let [headers, source, driver] = ["include", "settings.c", "plain.c"].map(|name| format!("{library}/{name}"));
    clang(&["-O1", "-c", "-emit-llvm", "-I", &headers, &source], &[]);
    let graph = instrument(&folder.path().join("settings.bc"), &folder.path().join("counted.bc")).unwrap().encode();
    clang(COMPILE_FLAGS, &["-c".into(), "counted.bc".into()]);
    clang(&["-c", "-I", &headers, &driver], &[]);
    let link = ["-fuse-ld=lld", "-fsanitize=address,fuzzer", "plain.o", "counted.o", "-o", "driver"];
    clang(&link, &link_runtime(folder.path()).unwrap());

    let (sandbox, binary) = (Sandbox::new().unwrap(), &folder.path().join("driver"));
    let options = ProbeOptions { timeout: Duration::from_secs(20), leaks: false };
    let wanted = Prober::start(&sandbox, binary, folder.path()).unwrap().run(b"a=1\nb=2", options).unwrap().counters;
    for policy in ["uniform", "reach", "importance", "auto"] {
        let schema = &Schema { layout: Layout::Entry, calls: Vec::new() };
        let launch = Launch { binary, scratch: folder.path(), schema, graph: &graph, tokens: &[], seed: 1, policy };
        let mut fuzzer = Fuzzer::start(&sandbox, &launch).unwrap();
        let mut missing = BTreeSet::from_iter(wanted.iter().copied());
        let mut executions = 0;
        while !missing.is_empty() {
            let on_event = |event| match event {
                Event::Found { features, .. } => features.iter().for_each(|feature| _ = missing.remove(&(feature / 8))),
                other => panic!("{policy}: {other:?}"),
            };
            let slice = fuzzer.run_slice(Duration::from_millis(20), on_event).unwrap();
            executions += slice.executions;
            assert!(slice.died.is_none() && executions < 2_000_000, "{policy}: {slice:?}");
        }
    }
}

#[test]
fn without_a_campaign_a_driver_is_an_ordinary_libfuzzer_program() {
    let (sandbox, scratch) = (Sandbox::new().unwrap(), TempDir::new().unwrap());
    let run = |arg: &str| sandbox.run(&UNRULY, &[arg.into()], scratch.path(), Duration::from_secs(60)).unwrap();
    let fuzzed = run("-runs=20");
    assert!(fuzzed.status.success() && fuzzed.stderr.contains("Done 20 runs"), "{}", fuzzed.stderr);
    std::fs::write(scratch.path().join("input"), "<overflow>").unwrap();
    let crashed = run("input");
    assert!(!crashed.status.success() && crashed.stderr.contains("heap-buffer-overflow"), "{}", crashed.stderr);
}
