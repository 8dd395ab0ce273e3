use std::fs;
use std::time::Duration;

use fuzzwright_campaign::crash::{Place, Symbolizer};
use fuzzwright_campaign::process::{Ending, ProbeOptions, Prober, Sandbox};
use tempfile::TempDir;

use crate::{Probing, TOOLCHAIN, UNRULY};

fn symbolizer() -> Symbolizer {
    Symbolizer::new(&TOOLCHAIN.tool("llvm-symbolizer"))
}

fn functions(symbolizer: &mut Symbolizer, pcs: &[u64]) -> Vec<String> {
    symbolizer.frames(&UNRULY, pcs).unwrap().into_iter().map(|frame| frame.function).collect()
}

#[test]
fn each_failure_has_its_ending_kind_stack_notes_and_counters() {
    let (mut probing, mut symbolizer) = (Probing::new(&UNRULY), symbolizer());
    for (word, ending, kind, function) in [
        ("overflow", Ending::Crashed, "heap-buffer-overflow", "read_block"),
        ("memcpy", Ending::Crashed, "heap-buffer-overflow", "LLVMFuzzerTestOneInput"),
        ("use-after-free", Ending::Crashed, "heap-use-after-free", "read_block"),
        ("double-free", Ending::Crashed, "double-free", "drop_block"),
        ("bad-free", Ending::Crashed, "bad-free", "drop_block"),
        ("stack", Ending::Crashed, "stack-buffer-overflow", "use_stack"),
        ("global", Ending::Crashed, "global-buffer-overflow", "read_block"),
        ("null", Ending::Crashed, "SEGV", "read_block"),
        ("strlen", Ending::Crashed, "SEGV", "LLVMFuzzerTestOneInput"),
        ("divide", Ending::Crashed, "FPE", "LLVMFuzzerTestOneInput"),
        ("trap", Ending::Crashed, "ILL", "LLVMFuzzerTestOneInput"),
        ("recurse", Ending::Crashed, "stack-overflow", "recurse"),
        ("assert", Ending::Crashed, "ABRT", "LLVMFuzzerTestOneInput"),
        ("abort", Ending::Crashed, "ABRT", "LLVMFuzzerTestOneInput"),
        ("throw", Ending::Crashed, "ABRT", "LLVMFuzzerTestOneInput"),
        ("crash-thread", Ending::Crashed, "heap-buffer-overflow", "read_block"),
        ("exit", Ending::Exited(3), "exit", "give_up"),
        ("huge", Ending::OutOfMemory, "allocation-size-too-big", "LLVMFuzzerTestOneInput"),
    ] {
        let probe = probing.run(&format!("<{word}>"));
        let report = probe.report.as_ref().unwrap_or_else(|| panic!("{word}: {probe:?}"));
        assert_eq!((probe.ending, report.kind.as_str()), (ending, kind), "{word}: {}", report.text);
        assert!(functions(&mut symbolizer, &report.stack).contains(&function.into()), "{word}: {}", report.text);
        assert_eq!(Vec::from_iter(probe.notes.iter().map(|note| note.key)), [7], "{word}");
        assert!(!probe.counters.is_empty(), "{word}");
        assert_eq!(report.assertion.as_deref(), (word == "assert").then_some("zero == 1 && \"it's on purpose\""));
        assert_eq!(report.exception.as_deref(), (word == "throw").then_some("std::out_of_range"));
    }
}

#[test]
fn a_use_after_free_is_described_in_full() {
    let mut symbolizer = symbolizer();
    let report = Probing::new(&UNRULY).run("<use-after-free>").report.unwrap();
    let region = report.region.clone().unwrap();
    assert_eq!((region.size, region.place, report.address), (10, Place::Heap, Some(region.start + 3)));
    assert_eq!(functions(&mut symbolizer, &report.freed_by)[1], "drop_block");
    assert_eq!(functions(&mut symbolizer, &report.allocated_by)[1], "make_block");

    let frames = symbolizer.frames(&UNRULY, &report.stack).unwrap();
    assert!(frames[0].function.starts_with("peek") && frames[0].inlined && !frames[1].inlined, "{frames:?}");
    let source = fs::read_to_string(&frames[0].file).unwrap();
    assert!(source.lines().nth(frames[0].line as usize - 1).unwrap().contains("return block[index]"));
    let text = symbolizer.render(&UNRULY, &report).unwrap();
    assert!(text.contains(&format!("    #1 read_block {}:{}\n", frames[1].file, frames[1].line)), "{text}");
}

#[test]
fn every_probe_starts_afresh_and_keeps_its_notes() {
    let mut probing = Probing::new(&UNRULY);
    assert_eq!([probing.result("<runs>"), probing.result("<runs>")], [1, 1]);
    let probe = probing.run("<noise>");
    assert_eq!((probe.ending, probe.report), (Ending::Returned, None));
    assert_eq!((probe.notes[1].tag, probe.notes[1].bytes.as_slice()), (9, b"noise".as_slice()));
    assert!(probing.run("").counters.len() < probe.counters.len());
}

#[test]
fn spinning_and_blocking_time_out_with_a_stack() {
    let (mut probing, mut symbolizer) = (Probing::new(&UNRULY), symbolizer());
    for (input, function) in [("<spin>", "spin"), ("<block>", "LLVMFuzzerTestOneInput")] {
        let options = ProbeOptions { timeout: Duration::from_millis(50), leaks: false };
        let probe = probing.prober.run(input.as_bytes(), options).unwrap();
        assert_eq!(probe.ending, Ending::TimedOut);
        assert!(functions(&mut symbolizer, &probe.report.unwrap().stack).contains(&function.into()));
    }
}

#[test]
fn leaks_are_found_only_when_asked_for_and_present() {
    let mut probing = Probing::new(&UNRULY);
    assert_eq!(probing.run("<leak>").ending, Ending::Returned);
    let options = ProbeOptions { timeout: Duration::from_secs(20), leaks: true };
    assert_eq!(probing.prober.run(b"<runs>", options).unwrap().ending, Ending::Returned);
    let probe = probing.prober.run(b"<leak>", options).unwrap();
    assert_eq!(probe.ending, Ending::Leaked);
    assert_eq!(functions(&mut symbolizer(), &probe.report.unwrap().allocated_by)[1], "make_block");
}

#[test]
fn a_program_that_is_no_driver_is_an_error() {
    let (sandbox, scratch) = (Sandbox::new().unwrap(), TempDir::new().unwrap());
    let missing = Prober::start(&sandbox, &scratch.path().join("missing"), scratch.path()).err().unwrap();
    assert!(format!("{missing:#}").contains("cannot start"), "{missing:#}");
    let mut prober = Prober::start(&sandbox, "/bin/false".as_ref(), scratch.path()).unwrap();
    let error = prober.run(b"", ProbeOptions { timeout: Duration::from_secs(1), leaks: false }).unwrap_err();
    assert!(error.to_string().contains("does not start: it ended (exit status: 1)"), "{error}");
}
