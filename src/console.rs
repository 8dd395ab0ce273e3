//! Results go to standard output and progress to standard error: one live line on a terminal, plain lines otherwise.
//!
//! Any text may hold a library's names, paths or output. So every command prints through here, and it is escaped here.

use anyhow::{Context, Result};
use fuzzwright_campaign::progress::{Progress, Status};
use fuzzwright_campaign::text::{count, misleads, printable};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A log gets a line of status this many times in a run, but at least once a minute and at most once a second.
const LINES_TO_A_RUN: u64 = 12;

/// Prints a result, with terminal controls spelled out.
pub fn print(text: &str) -> Result<()> {
    print_verbatim(printable(text).as_bytes())
}

/// Prints a result as JSON. Terminal controls are written as `\uXXXX`, so a parser gets the same values.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        if misleads(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    print_verbatim(text.as_bytes())
}

/// Prints a document that has done its own escaping. A reader that has gone, such as `head`, has seen enough.
pub fn print_verbatim(document: &[u8]) -> Result<()> {
    match io::stdout().write_all(document).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot print the result"),
        _ => Ok(()),
    }
}

/// Prints a line of progress. A campaign goes on even if nobody is reading.
pub fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// The live line disappears when this is dropped.
pub struct Console {
    bar: ProgressBar,
    /// When the next plain line of status is due, in seconds.
    due: AtomicU64,
}

impl Console {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self { bar: ProgressBar::new_spinner().with_style(style), due: AtomicU64::new(1) }
    }

    fn show(&self, text: &str) {
        self.bar.set_message(printable(text));
        self.bar.enable_steady_tick(Duration::from_millis(125));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Progress for Console {
    fn stage(&self, text: &str) {
        if self.bar.is_hidden() { say(text) } else { self.show(text) }
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| say(text));
    }

    fn status(&self, status: &Status) {
        let (elapsed, total) = (status.elapsed.as_secs(), status.total.as_secs());
        let clock = |seconds: u64| format!("{}:{:02}", seconds / 60, seconds % 60);
        let speed = status.executions as f64 / status.elapsed.as_secs_f64().max(0.001);
        let mut line = format!(
            "{} of {}  {} of {} edges  {speed:.0} inputs/s  {} of {} drivers  {}",
            clock(elapsed),
            clock(total),
            status.covered,
            status.edges,
            status.kept,
            status.drivers,
            count(status.bugs, "bug"),
        );
        line.extend(
            (status.other_findings > 0).then(|| format!(", {}", count(status.other_findings, "other finding"))),
        );
        line.extend((status.queued > 0).then(|| format!(", {} to examine", status.queued)));
        if !self.bar.is_hidden() {
            self.show(&line);
        } else if elapsed >= self.due.load(Ordering::Relaxed) {
            self.due.store(elapsed + (total / LINES_TO_A_RUN).clamp(1, 60), Ordering::Relaxed);
            say(&line);
        }
    }
}
