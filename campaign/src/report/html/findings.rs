//! Each finding, with all that a maintainer needs to judge it.

use super::page::{Page, grouped};
use super::sources::Sources;
use crate::report::{Finding, Report};
use crate::text::{count, shell_word};

/// Runaway recursion gives hundreds of frames.
const MAX_FRAMES: usize = 16;
const MAX_DUMPED: usize = 1024;

pub fn section(page: &mut Page, report: &Report, sources: &Sources) {
    if report.findings.is_empty() {
        page.note("Nothing was found. The sections below show how much of the library was tried.");
    }
    if report.unexamined > 0 {
        let (failures, workspace) = (count(report.unexamined, "failure"), shell_word(&report.workspace));
        page.note(&format!("Not yet examined: {failures}. Run `fuzzwright fuzz {workspace}` to go on."));
    }
    for finding in &report.findings {
        let open = if finding.verdict == "bug" && !finding.fixed && !finding.accepted { "open" } else { "" };
        let anchor = format!("finding-{}", finding.id);
        page.element("details", &[("class", "finding"), ("id", &anchor), ("open", open)], |page| {
            page.element("summary", &[], |page| title(page, finding));
            body(page, finding, report, sources);
        })
        .markup("\n");
    }
}

fn title(page: &mut Page, finding: &Finding) {
    page.leaf("span", &format!("badge {}", finding.verdict), &finding.verdict).text(" ");
    page.leaf("strong", "", &finding.kind).text(" in ").leaf("code", "", &finding.function);
    let states = [("accepted", finding.accepted), ("fixed", finding.fixed), ("from an earlier build", finding.stale)];
    for (state, _) in states.into_iter().filter(|&(_, holds)| holds) {
        page.text(" ").leaf("span", "badge", state);
    }
}

fn body(page: &mut Page, finding: &Finding, report: &Report, sources: &Sources) {
    let needs =
        if finding.needs == "data" { "Odd data is enough." } else { "Odd arguments, or an odd order of calls." };
    let command = format!("fuzzwright repro {} {}", shell_word(&report.workspace), shell_word(&finding.id));
    page.element("dl", &[], |page| {
        page.leaf("dt", "", "Verdict").element("dd", &[], |page| _ = page.prose(&finding.reason));
        page.leaf("dt", "", "It takes").leaf("dd", "", needs);
        if finding.location.is_some() {
            page.leaf("dt", "", "Where").element("dd", &[], |page| sources.place(page, &finding.location));
        }
        page.leaf("dt", "", "Driver")
            .element("dd", &[], |page| _ = page.link(&format!("driver-{}", finding.driver), &finding.driver));
        page.leaf("dt", "", "See it").element("dd", &[], |page| _ = page.leaf("code", "command", &command));
    });
    if let Some(location) = &finding.location {
        // The file may have changed since an older finding was made.
        let current = !finding.stale && !finding.fixed;
        if !(current && sources.excerpt(page, location))
            && let Some(line) = &finding.source_line
        {
            page.leaf("pre", "", &format!("{}  {}", location.line, line.trim()));
        }
    }
    // The frames beyond the driver are the fuzzer's own.
    let driver = finding.stack.iter().position(|frame| frame.function == "LLVMFuzzerTestOneInput");
    let stack = &finding.stack[..driver.map_or(finding.stack.len(), |driver| driver + 1)];
    if !stack.is_empty() {
        page.leaf("h3", "", "Stack").element("ol", &[("class", "stack"), ("start", "0")], |page| {
            for frame in stack.iter().take(MAX_FRAMES) {
                page.element("li", &[("class", if frame.in_library { "" } else { "outside" })], |page| {
                    sources.place(page.leaf("code", "", &frame.function).text(" "), &frame.location);
                });
            }
        });
        if stack.len() > MAX_FRAMES {
            page.note(&format!("And {} more.", stack.len() - MAX_FRAMES));
        }
    }
    if let (Some(path), Some(source)) = (&finding.reproducer, &finding.reproducer_source) {
        page.listing(&format!("Reproducer: {path}"), source, true);
    }
    let title = format!("Input: {} ({})", finding.input, count(finding.input_bytes.len(), "byte"));
    page.listing(&title, &dump(&finding.input_bytes), false);
    if !finding.sanitizer_report.is_empty() {
        page.listing("The sanitizer's report", &finding.sanitizer_report, false);
    }
}

fn dump(bytes: &[u8]) -> String {
    let row = |(index, row): (usize, &[u8])| {
        let hex: String = row.iter().map(|byte| format!("{byte:02x} ")).collect();
        let text: String =
            row.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' }).collect();
        format!("{:04x}  {hex:48} {text}\n", index * 16)
    };
    let (shown, rest) = bytes.split_at(bytes.len().min(MAX_DUMPED));
    let more = (!rest.is_empty()).then(|| format!("and {} more", grouped(rest.len() as u64)));
    shown.chunks(16).enumerate().map(row).chain(more).collect()
}
