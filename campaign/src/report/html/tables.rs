//! The sections that are lists: the public API, the ranking, drivers, contracts and blocking branches.

use super::page::{Page, grouped};
use super::plot::duration;
use super::sources::Sources;
use crate::report::{Driver, Report};
use crate::text::count;

pub fn api(page: &mut Page, report: &Report, sources: &Sources) {
    let mut public: Vec<_> = report.functions.iter().filter(|function| function.public).collect();
    if public.is_empty() {
        page.note("No public function is known. Name the library's headers with `--headers`.");
        return;
    }
    public.sort_by_key(|function| function.covered);
    page.note("Functions that were not reached come first. A hints file can correct a wrong contract.");
    page.table(&["Function", "Reached", "Why", "Covered"], public, |page, function| {
        page.cell(|page| {
            page.element("code", &[("title", &function.signature)], |page| _ = page.text(&function.name));
            sources.place(page.markup("<br>"), &function.location);
        });
        let (class, state) = match (function.covered, function.covered_lazily) {
            (true, _) => ("badge good", "yes"),
            (false, true) => ("badge lazy", "lazily"),
            (false, false) => ("badge suspect", "no"),
        };
        page.cell(|page| _ = page.leaf("span", class, state));
        let callers = report.drivers.iter().filter(|driver| driver.status == "kept" && driver.kind != "lazy");
        let mut callers = callers.filter(|driver| driver.entries.contains(&function.name)).take(3).peekable();
        page.element("td", &[("class", "why")], |page| match function.reason.as_ref().or(function.skipped.as_ref()) {
            Some(reason) if !function.covered => _ = page.prose(reason),
            Some(reason) => _ = page.prose(&format!("run by other functions; no driver calls it: {reason}")),
            None if !function.covered => {}
            None if callers.peek().is_none() => _ = page.text("run in the course of a driver's calls"),
            None => {
                for (index, driver) in callers.enumerate() {
                    page.text(if index == 0 { "called by " } else { ", " })
                        .link(&format!("driver-{}", driver.name), &driver.name);
                }
            }
        });
        page.cell(|page| _ = page.bar(function.blocks_covered, function.blocks_lazy_only, function.blocks));
    });
}

pub fn ranking(page: &mut Page, report: &Report, sources: &Sources) {
    page.note("Priority counts the pointer dereferences and memory calls in a function and in what it calls.");
    page.table(
        &["#", "Function", "#Priority", "Covered", "Where"],
        (1..).zip(&report.functions),
        |page, (rank, function)| {
            page.number_cell(rank).cell(|page| {
                page.leaf("code", "", &function.name);
                if function.public {
                    page.text(" ").leaf("span", "badge", "public");
                }
            });
            page.number_cell(function.priority);
            page.cell(|page| _ = page.bar(function.blocks_covered, function.blocks_lazy_only, function.blocks));
            page.cell(|page| sources.place(page, &function.location));
        },
    );
}

pub fn drivers(page: &mut Page, report: &Report, _: &Sources) {
    if report.drivers.is_empty() {
        page.note("There are no drivers.");
    }
    for driver in &report.drivers {
        page.element("details", &[("class", "row"), ("id", &format!("driver-{}", driver.name))], |page| {
            page.element("summary", &[], |page| {
                page.leaf("code", "name", &driver.name);
                page.leaf(
                    "span",
                    "aside",
                    &format!("{} edges, {} runs", grouped(driver.edges as u64), grouped(driver.executions)),
                );
                page.leaf("span", if driver.kind == "lazy" { "badge lazy" } else { "badge" }, &driver.kind);
                page.leaf("span", if driver.status == "kept" { "badge good" } else { "badge suspect" }, &driver.status);
            });
            page.element("dl", &[], |page| driver_facts(page, driver));
            page.listing(&driver.source, &driver.source_text, true);
        })
        .markup("\n");
    }
}

fn driver_facts(page: &mut Page, driver: &Driver) {
    const MAX_ENTRIES: usize = 12;
    let mut entries: Vec<_> = driver.entries.iter().take(MAX_ENTRIES).map(|entry| format!("`{entry}`")).collect();
    entries.extend(
        (driver.entries.len() > MAX_ENTRIES).then(|| format!("and {} more", driver.entries.len() - MAX_ENTRIES)),
    );
    let time =
        format!("{}, {:.0}% of the total. {}", duration(driver.cpu_seconds), driver.share * 100.0, driver.share_reason);
    let (inputs, unique) = (count(driver.inputs, "input"), count(driver.unique_edges, "edge"));
    let results = format!("{inputs}, {unique} of its own, {}", count(driver.failures as usize, "failure"));
    let facts =
        [("Status", driver.reason.clone()), ("Calls", entries.join(", ")), ("Time", time), ("Results", results)];
    for (name, text) in facts.iter().filter(|(_, text)| !text.is_empty()) {
        page.leaf("dt", "", name).element("dd", &[], |page| _ = page.prose(text));
    }
}

pub fn contracts(page: &mut Page, report: &Report, _: &Sources) {
    if report.explained.is_empty() {
        page.note("No failure was put down to a driver's misuse of the library.");
    } else {
        page.note("These failures were a driver's misuse of the library, so they are not findings.");
        page.table(&["Function", "Failure", "Evidence"], &report.explained, |page, explained| {
            page.leaf("td", "name", &explained.function).leaf("td", "", &explained.kind);
            page.element("td", &[("class", "why")], |page| _ = page.prose(&explained.evidence));
        });
    }
    for (title, text, open) in
        [("Learned by experiment", &report.learned_contracts, true), ("All contracts", &report.contracts, false)]
    {
        if !text.trim().is_empty() {
            page.listing(title, text, open);
        }
    }
}

pub fn blockers(page: &mut Page, report: &Report, sources: &Sources) {
    if report.blockers.is_empty() {
        page.note("No untaken branch of the code that ran leads to uncovered code.");
        return;
    }
    page.note(
        "Public calls reached these branches and never took one side. A sample given with `--seeds` often opens them.",
    );
    page.table(&["#Blocks behind", "Function", "Branch"], &report.blockers, |page, blocker| {
        page.number_cell(blocker.blocks as u64);
        page.cell(|page| sources.place(page.leaf("code", "", &blocker.function).markup("<br>"), &blocker.location));
        page.leaf("td", "name why", blocker.source_line.as_deref().unwrap_or_default().trim());
    });
}
