//! A library can print anything, so any log must be safe to search for a report.
#![no_main]

use fuzzwright_model::crash::SanitizerReport;
use std::path::Path;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let log = String::from_utf8_lossy(data);
    if SanitizerReport::parse(&log, Path::new("/out/driver")).is_some() {
        assert!(SanitizerReport::occurs_in(&log));
    }
});
