//! The report as one page that needs no other file and no network. It can be read with scripts turned off.

mod findings;
mod page;
mod plot;
mod sources;
mod tables;
#[cfg(test)]
mod tests;

use super::Report;
use crate::text::count;
use page::{Page, grouped, percent};
use sources::Sources;

/// The policy forbids every request, in case text were ever to get through as markup.
const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" ",
    "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-report'\">\n",
    "<style>\n",
    include_str!("page.css"),
    "</style>\n"
);
const TAIL: &str =
    concat!("</main>\n<script nonce=\"report\">\n", include_str!("page.js"), "</script>\n</body>\n</html>\n");

type Section = fn(&mut Page, &Report, &Sources);

/// Each section's anchor, title and writer, in order.
const SECTIONS: [(&str, &str, Section); 8] = [
    ("findings", "Findings", findings::section),
    ("coverage", "Coverage", plot::section),
    ("files", "Files", sources::section),
    ("api", "Public API", tables::api),
    ("ranking", "Ranking", tables::ranking),
    ("drivers", "Drivers", tables::drivers),
    ("contracts", "Contracts", tables::contracts),
    ("blockers", "Blocking branches", tables::blockers),
];

pub fn render(report: &Report) -> String {
    let (mut page, sources) = (Page::default(), Sources::new(report));
    page.markup(HEAD).leaf("title", "", &format!("{}: fuzzwright report", report.library));
    page.markup("\n</head>\n<body>\n").element("header", &[], |page| overview(page, report));
    page.element("nav", &[], |page| SECTIONS.iter().for_each(|(anchor, title, _)| _ = page.link(anchor, title)));
    page.markup("\n<main>\n");
    for (anchor, title, write) in SECTIONS {
        page.element("section", &[("id", anchor)], |page| write(page.leaf("h2", "", title), report, &sources))
            .markup("\n");
    }
    page.markup(TAIL);
    page.finish()
}

fn overview(page: &mut Page, report: &Report) {
    let open = |verdict| report.findings.iter().filter(|finding| finding.verdict == verdict && !finding.fixed).count();
    let public = || report.functions.iter().filter(|function| function.public);
    let (reached, coverage) = (public().filter(|function| function.covered).count(), &report.coverage);
    let kept = report.drivers.iter().filter(|driver| driver.status == "kept").count();
    let executions = report.drivers.iter().map(|driver| driver.executions).sum();
    let tiles = [
        ("findings", count(open("bug"), "bug"), format!("{} suspect, {} resource", open("suspect"), open("resource"))),
        (
            "coverage",
            percent(coverage.covered as u64, coverage.edges as u64),
            format!("of {} edges, through public calls", grouped(coverage.edges as u64)),
        ),
        ("api", format!("{reached} of {}", public().count()), "public functions reached".to_owned()),
        (
            "drivers",
            count(kept, "driver"),
            format!("{} runs in {}", grouped(executions), plot::duration(report.time.total())),
        ),
    ];
    page.leaf("p", "eyebrow", "fuzzwright report").leaf("h1", "", &report.library);
    for warning in &report.warnings {
        page.element("p", &[("class", "warning")], |page| {
            _ = page.leaf("strong", "", "Warning: ").prose(&warning.message)
        });
    }
    page.element("div", &[("class", "tiles")], |page| {
        for (anchor, figure, label) in tiles {
            let class = if anchor == "findings" && open("bug") > 0 { "alarm" } else { "" };
            page.element("a", &[("href", &format!("#{anchor}")), ("class", class)], |page| {
                page.leaf("strong", "", &figure).leaf("span", "", &label);
            });
        }
    });
    report.notes.iter().for_each(|note| _ = page.note(note));
}
