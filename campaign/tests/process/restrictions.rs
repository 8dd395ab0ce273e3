//! A sequence driver is told of rules while it runs.

use std::collections::BTreeSet;
use std::time::Duration;

use fuzzwright_campaign::compile::{Built, Compiler};
use fuzzwright_campaign::process::{Event, Fuzzer, Launch, Sandbox};
use fuzzwright_campaign::progress::Silent;
use fuzzwright_campaign::project::{Prepared, Warmup, prepare};
use fuzzwright_campaign::workspace::{Kind, Settings};
use fuzzwright_wire::input::{arg_key, call_key};
use fuzzwright_wire::restriction::Restriction;

use crate::TOOLCHAIN;

const HEADER: &str = "int pick(int place);\nint spoil(void);\n";
const SOURCE: &str = r#"#include "lib.h"
int shelf[4] = {1, 2, 3, 4};
int *volatile nowhere, *volatile places[2] = {shelf, 0};
int pick(int place) { return *places[place * place > 9]; }
int spoil(void) { return *nowhere; }
"#;

/// Runs a slice, adds the keys of the calls that fail, and says how many inputs ran.
fn fuzz(fuzzer: &mut Fuzzer, failed: &mut BTreeSet<u32>) -> u64 {
    let on_event = |event| {
        if let Event::Failed { call_key, .. } = event {
            failed.insert(call_key);
        }
    };
    let slice = fuzzer.run_slice(Duration::from_millis(20), on_event).unwrap();
    assert_eq!(slice.died, None);
    slice.executions
}

#[test]
fn a_running_driver_obeys_restrictions_until_they_are_lifted() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("lib.h"), HEADER).unwrap();
    std::fs::write(folder.path().join("lib.c"), SOURCE).unwrap();
    let inputs = vec![folder.path().join("lib.c")];
    let settings = Settings { inputs, kinds: vec![Kind::Sequence], ..Settings::default() };
    let Prepared { project, roster, .. } =
        prepare(&folder.path().join("out"), settings, &TOOLCHAIN, Warmup::Quick, &Silent).unwrap();
    let driver = &roster.drivers[0];
    assert_eq!(Compiler::new(&project, &TOOLCHAIN).install(driver).unwrap(), Built::Done);
    let (binary, schema) = (&project.workspace.binary(&driver.name).path, &driver.schema());
    let scratch = tempfile::tempdir().unwrap();
    let launch = Launch { binary, scratch: scratch.path(), schema, graph: &[], tokens: &[], seed: 1, policy: "auto" };
    let mut fuzzer = Fuzzer::start(&Sandbox::new().unwrap(), &launch).unwrap();

    let (pick, spoil) = (call_key("pick"), call_key("spoil"));
    let range = Restriction::Range { arg: arg_key("place"), min: 0, max: 3 };
    fuzzer.restrict([(pick, range), (spoil, Restriction::Never)].into_iter().collect());
    let (mut failed, mut executions) = (BTreeSet::new(), 0);
    while executions < 10_000 {
        executions += fuzz(&mut fuzzer, &mut failed);
    }
    assert_eq!(failed, BTreeSet::new());

    fuzzer.restrict(Default::default());
    while failed != BTreeSet::from([pick, spoil]) {
        executions += fuzz(&mut fuzzer, &mut failed);
        assert!(executions < 20_000_000, "{failed:?}");
    }
}
