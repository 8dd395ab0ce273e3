//! Parses real sanitizer logs. The first line of each file in `reports/` says what should be read from the rest.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fuzzwright_campaign::crash::SanitizerReport;

const BINARY: &str = "/elsewhere/driver";

/// Each file's expectation and log.
fn fixtures() -> Vec<(String, String)> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports")).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    texts.map(|text| text.split_once('\n').map(|(first, log)| (first.into(), log.into())).unwrap()).collect()
}

fn summary(report: &SanitizerReport) -> String {
    let mut text = format!("expect: {}", report.kind);
    if let Some(size) = report.access_size {
        write!(text, ", {} {size}", if report.write { "write" } else { "read" }).unwrap();
    }
    match (report.address, &report.region) {
        (Some(address), Some(region)) => {
            write!(text, ", at {} of {} in {:?}", address - region.start, region.size, region.place).unwrap();
        }
        (Some(address), None) if address < 4096 => write!(text, ", at {address}").unwrap(),
        _ => {}
    }
    for (name, pcs) in [("stack", &report.stack), ("freed", &report.freed_by), ("allocated", &report.allocated_by)] {
        pcs.first().inspect(|pc| write!(text, ", {name} {pc:#x}").unwrap());
    }
    for reason in report.assertion.iter().chain(&report.exception) {
        write!(text, ", because {reason}").unwrap();
    }
    text
}

#[test]
fn each_log_is_read_as_expected_whatever_surrounds_it() {
    let fixtures = fixtures();
    assert!(fixtures.len() >= 15);
    for (expected, log) in &fixtures {
        let noisy = format!("ERROR: parser: no\n  #1 (driver+0x1)\nREAD of size 9\n\n\n\n{log}{}", fixtures[0].1);
        for log in [log, &noisy] {
            let report = SanitizerReport::parse(log, Path::new(BINARY)).unwrap();
            assert_eq!(&summary(&report), expected);
            assert!(!report.text.contains("rax = ") && !report.text.contains("Shadow bytes"), "{}", report.text);
        }
    }
}

#[test]
fn a_log_that_was_cut_short_gives_what_it_can() {
    for (_, log) in fixtures() {
        let whole = SanitizerReport::parse(&log, Path::new(BINARY)).unwrap();
        for end in (0..log.len()).step_by(7) {
            let cut = SanitizerReport::parse(&log[..end], Path::new(BINARY));
            assert_eq!(cut.is_some(), SanitizerReport::occurs_in(&log[..end]));
            assert!(whole.stack.starts_with(&cut.unwrap_or_default().stack));
        }
    }
}

#[test]
fn a_phrase_of_libfuzzer_is_one_kind() {
    for (phrase, kind) in [("fuzz target exited", "exit"), ("deadly signal", "deadly-signal")] {
        let headline = format!("==7== ERROR: libFuzzer: {phrase}\n");
        for log in [format!("{headline}SUMMARY: libFuzzer: {phrase}\n"), headline] {
            assert_eq!(SanitizerReport::parse(&log, Path::new(BINARY)).unwrap().kind, kind);
        }
    }
}

#[test]
fn frames_of_other_modules_are_left_out() {
    for (_, log) in fixtures() {
        assert!(SanitizerReport::parse(&log, Path::new("/out/river")).unwrap().stack.is_empty());
    }
}
