//! Judges recorded failures of our own test library again, with no compiler. `campaign/tests/triage.rs` records them.

use fuzzwright_triage::recording::replay;
use std::collections::BTreeSet;

const RECORDING: &[u8] = include_bytes!("blame.recording");

#[test]
fn each_failure_gets_the_verdict_and_the_rule_of_its_label() {
    let mut verdicts = BTreeSet::new();
    for (label, outcome) in replay(RECORDING).unwrap() {
        let outcome = outcome.unwrap_or_else(|error| panic!("{label}: {error}; docs/verdicts.md says how to record"));
        let (verdict, rule) = outcome.ruling().unwrap_or_else(|| panic!("{label}: {outcome:?}"));
        assert!(label.starts_with(&format!("{verdict} {rule}:")), "{label} is now {verdict} {rule}");
        verdicts.insert(verdict);
    }
    assert_eq!(Vec::from_iter(verdicts), ["bug", "misuse", "resource", "suspect"]);
}

#[test]
fn a_recording_that_is_cut_short_is_refused() {
    let error = replay(&RECORDING[..RECORDING.len() - 20]).map(|_| ()).unwrap_err();
    assert!(error.to_string().contains("record it again"), "{error}");
}
