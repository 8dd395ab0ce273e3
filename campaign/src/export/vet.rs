//! Builds a harness just as a user will, and drops the inputs that fail in it.

use super::confine;
use super::cuts::Cut;
use super::draft::Outgoing;
use super::mend::Shop;
use crate::check::batch;
use crate::compile::{Built, Compiler};
use crate::text::count;
use crate::workspace::Kind;
use anyhow::Result;
use fuzzwright_synth::emit::KeyNames;
use std::path::Path;
use std::time::{Duration, Instant};

/// Looking for leaks input by input is slow. If more inputs leak than this, or it takes longer, the fault is not in a
/// few inputs, and dropping them all would throw the coverage away.
const MAX_LEAKING: usize = 24;
const LEAK_SEARCH: Duration = Duration::from_millis(1500);

/// An entry harness whose inputs have all run before is taken to be sound if this many of them pass.
const SAMPLE: usize = 1000;

/// Only whether an input fails matters here, and most of a short run's time would go on stacks and fresh pages.
const QUICK: &str = "malloc_context_size=2:quarantine_size_mb=2:detect_stack_use_after_return=0";
/// New heap blocks hold zeros, as they often do without a sanitizer.
const ZEROED: &str = "malloc_context_size=2:quarantine_size_mb=2:detect_stack_use_after_return=0:malloc_fill_byte=0";

pub fn build(compiler: &Compiler, harness: &Outgoing, binary: &Path) -> Result<Built> {
    let mut keys = KeyNames::default();
    let source = harness.source(compiler.project, &mut keys);
    compiler.harness(&source, &(keys.header(&source) + &confine::block(&compiler.project.library)), binary)
}

/// Runs the corpus through the `binary` that [`build`] made. Leaks are looked for only if it `may_leak`.
pub fn vet(shop: &Shop, harness: &mut Outgoing, binary: &Path, may_leak: bool) -> Result<()> {
    let (name, corpus, kind) = (harness.name(), &harness.from.corpus, harness.from.driver.kind);
    let (scratch, may_leak) = (binary.parent().unwrap_or(binary), may_leak && !harness.has(&Cut::LeakChecks));
    let run = |inputs: &[Vec<u8>], options| {
        batch::run(shop.sandbox, binary, &inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), scratch, options)
    };
    let discard = |inputs: &mut Vec<Vec<u8>>, outcome: &batch::Outcome, why: &str| {
        outcome.failures.iter().rev().for_each(|(index, _)| drop(inputs.remove(*index)));
        if !outcome.failures.is_empty() {
            shop.progress.note(&format!("{name}: left out {} for {why}", count(outcome.failures.len(), "input")));
        }
    };
    // An input may read an object that no call has filled yet, and pass only because of what ASan put there. Those
    // that this very program has run need no second try with ASan's own filling.
    let is_changed = !harness.omissions.is_empty() || harness.whole != *harness.from.plan || harness.sketch.is_some();
    let unproven = may_leak && (!corpus.is_measured() || corpus.counters().is_empty() || is_changed);
    let inputs = &mut harness.inputs;
    if !unproven && kind == Kind::Entry && inputs.len() > SAMPLE {
        let sample: Vec<_> = inputs.iter().step_by(inputs.len().div_ceil(SAMPLE)).cloned().collect();
        let outcome = run(&sample, batch::Options { leaks: false, asan: ZEROED, max_failures: 1, deadline: None })?;
        if outcome.failures.is_empty() && !outcome.leaked {
            return Ok(());
        }
    }
    let fillings = [unproven.then_some(QUICK), (!unproven || kind == Kind::Sequence).then_some(ZEROED)];
    let (mut leaked, mut failed) = (false, false);
    for asan in fillings.into_iter().flatten() {
        let outcome = run(inputs, batch::Options { leaks: false, asan, max_failures: usize::MAX, deadline: None })?;
        discard(inputs, &outcome, "failing");
        (leaked, failed) = (leaked || outcome.leaked, failed || !outcome.failures.is_empty());
    }
    // A process that crashed never got to say whether it had leaked.
    if may_leak && (leaked || failed) {
        let deadline = Some(Instant::now() + LEAK_SEARCH);
        let second = run(inputs, batch::Options { leaks: true, asan: QUICK, max_failures: MAX_LEAKING, deadline })?;
        if second.complete {
            discard(inputs, &second, "leaking");
        }
        if second.leaked || (!second.complete && leaked) {
            shop.progress.note(&format!("{name} leaks memory; run it with ASAN_OPTIONS=detect_leaks=0"));
        }
    }
    Ok(())
}
