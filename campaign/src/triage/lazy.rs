//! The same for a lazy driver.

pub use fuzzwright_triage::lazy::ThroughCallers;

use super::{Live, Outcome, Verdict};
use crate::crash::Symbolizer;
use crate::process::Prober;
use anyhow::Result;
use fuzzwright_model::lazy::LazyPlan;
use fuzzwright_model::library::Library;
use fuzzwright_triage::lazy::{self, LazyCase, Quarry};
use std::path::Path;
use std::time::Instant;

/// What the examination works with.
pub struct Bench<'a> {
    pub library: &'a Library,
    pub plan: &'a LazyPlan,
    pub binary: &'a Path,
    pub prober: &'a mut Prober,
    pub symbolizer: &'a mut Symbolizer,
    /// The verdict of a cause that has been diagnosed already.
    pub known: &'a dyn Fn(&str) -> Option<Verdict>,
    pub through_callers: &'a mut ThroughCallers<'a>,
    /// A crash that has not been shown to be the library's by then is dismissed.
    pub deadline: Instant,
}

pub fn examine(bench: &mut Bench<'_>, input: &[u8]) -> Result<Outcome> {
    examine_for_quarry(bench, input, &mut None)
}

pub(crate) fn examine_for_quarry(bench: &mut Bench<'_>, input: &[u8], quarry: &mut Option<Quarry>) -> Result<Outcome> {
    let Bench { library, plan, binary, known, deadline, .. } = *bench;
    let (prober, symbolizer) = (&mut *bench.prober, &mut *bench.symbolizer);
    let mut live =
        Live { binary, prober, symbolizer, deadline, program: None, checked: None, tells_lines_apart: false };
    lazy::examine_for_quarry(&LazyCase { library, plan, known }, input, &mut live, bench.through_callers, quarry)
}
