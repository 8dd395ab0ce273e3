//! The report as one page that needs no other file and no network. It can be read with scripts turned off.
//!
//! All markup is in `templates/`, where every value goes through [`Printable`]. The code here only prepares values.

mod figures;
mod findings;
mod plot;
mod sources;
#[cfg(test)]
mod tests;

use crate::{Driver, Explained, Function, Report};
use askama::Template;
use askama::filters::{Escaper, Html};
use figures::{count, duration, grouped, percent};
use fuzzwright_model::text::{printable, shell_word};
use plot::Plot;
use sources::Sources;
use std::fmt;

const MAX_CALLERS: usize = 3;
const MAX_ENTRIES: usize = 12;

pub fn render(report: &Report) -> String {
    Page { report, sources: Sources::new(report) }.to_string()
}

/// Escapes markup, and spells out characters that would hide or reorder text. `askama.toml` makes it the default.
#[derive(Clone, Copy)]
struct Printable;

impl Escaper for Printable {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(out, &printable(text))
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    sources: Sources<'a>,
}

impl Page<'_> {
    fn open(&self, verdict: &str) -> usize {
        self.report.findings.iter().filter(|finding| finding.verdict == verdict && !finding.fixed).count()
    }

    /// Those that were not reached come first.
    fn public(&self) -> Vec<&Function> {
        let mut public: Vec<_> = self.report.functions.iter().filter(|function| function.public).collect();
        public.sort_by_key(|function| function.covered);
        public
    }

    /// What was explained away, in whose drivers, and whether it is shown unfolded.
    fn explained(&self) -> [(Vec<&Explained>, &str, bool); 2] {
        let (public, lazy) = self.report.explained_by_kind();
        [(public, "entry and sequence", true), (lazy, "lazy", false)]
    }

    fn reached(&self) -> usize {
        self.public().iter().filter(|function| function.covered).count()
    }

    fn kept(&self) -> impl Iterator<Item = &Driver> {
        self.report.drivers.iter().filter(|driver| driver.status == "kept")
    }

    fn executions(&self) -> u64 {
        self.report.drivers.iter().map(|driver| driver.executions).sum()
    }

    fn callers(&self, function: &Function) -> Vec<&Driver> {
        let calls = |driver: &&Driver| driver.kind != "lazy" && driver.entries.contains(&function.name);
        self.kept().filter(calls).take(MAX_CALLERS).collect()
    }
}
