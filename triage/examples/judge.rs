//! Judges the failures of a recording again, and prints a line of JSON for each. `ci/benchmark rules` runs it.

use anyhow::{Context, Result};
use fuzzwright_triage::{Outcome, recording};
use serde_json::json;

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: judge RECORDING")?;
    for (_, outcome) in recording::replay(std::fs::File::open(path)?)? {
        let (verdict, rule) = outcome.as_ref().ok().and_then(Outcome::ruling).unwrap_or(("none", "not-recorded"));
        let (function, kind, why, program) = match outcome {
            Ok(Outcome::Misuse(it)) => (it.function, it.kind, it.evidence, None),
            Ok(Outcome::Finding(it)) => (it.function, it.kind, it.reason, it.witness),
            _ => Default::default(),
        };
        let line = json!({
            "verdict": verdict, "rule": rule, "function": function, "kind": kind, "why": why, "witness": program
        });
        println!("{line}");
    }
    Ok(())
}
