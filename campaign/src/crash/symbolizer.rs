//! Symbolizes.
use std::path::Path;

use anyhow::{Result, bail};
use fuzzwright_intake as _;
use serde::{Deserialize, Serialize};

use super::SanitizerReport;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled.
    pub function: String,
    pub symbol: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
    /// Whether the function was inlined into the next frame's.
    pub inlined: bool,
}

pub struct Symbolizer {}

impl Symbolizer {
    /// `program` is `llvm-symbolizer`. It starts on first use.
    pub fn new(_program: &Path) -> Self {
        Self {}
    }

    pub fn frames(&mut self, _binary: &Path, _pcs: &[u64]) -> Result<Vec<Frame>> {
        bail!("not built yet")
    }

    /// The report's text, with functions and source lines in place of addresses.
    pub fn render(&mut self, _binary: &Path, _report: &SanitizerReport) -> Result<String> {
        bail!("not built yet")
    }
}
