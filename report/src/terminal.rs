//! A report as text for a terminal: the closing summary, which fits one screen, and the whole report.

use super::{Changed, Driver, Finding, Location, Report, Usage};
use fuzzwright_model::text::{count, one_line, printable, shell_word};

const WIDTH: usize = 118;
/// How much of each list the summary shows.
const SUMMARY_FINDINGS: usize = 5;
const SUMMARY_WARNINGS: usize = 3;
const SUMMARY_MISSED: usize = 3;
const SUMMARY_CHANGED: usize = 8;
/// How many failures that were misuse the whole report shows, and how many functions that were missed for one cause.
const REPORT_EXPLAINED: usize = 12;
const REPORT_NAMES: usize = 6;

/// Lines that are cut to fit, and safe to print.
#[derive(Default)]
struct Screen(String);

impl Screen {
    fn line(&mut self, text: impl AsRef<str>) {
        self.0 += &printable(text.as_ref()).replace('\n', " ");
        self.0.push('\n');
    }

    fn short(&mut self, indent: usize, text: impl AsRef<str>) {
        self.line(" ".repeat(indent) + &one_line(text.as_ref(), WIDTH - indent));
    }

    fn heading(&mut self, text: impl AsRef<str>) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        self.line(text);
    }
}

/// What was found, whether it is real, what was not reached, and how to go on.
pub fn summary(report: &Report) -> String {
    let mut page = Screen::default();
    warnings(&mut page, report, SUMMARY_WARNINGS);
    headline(&mut page, report);
    page.heading(format!("Found: {}", tally(report)));
    let mut open: Vec<_> = report.findings.iter().filter(|finding| !finding.fixed).collect();
    open.sort_by_key(|finding| finding.in_base != Some(false));
    for finding in open.iter().take(SUMMARY_FINDINGS) {
        page.line(title(finding));
        match finding.reproducer.as_ref().filter(|_| finding.verdict == "bug") {
            Some(file) => page.line(format!("{:11}proved by {}/{file}", "", report.workspace.trim_end_matches('/'))),
            None => page.short(11, &finding.reason),
        }
    }
    if open.len() > SUMMARY_FINDINGS {
        page.line(format!("  and {} more", open.len() - SUMMARY_FINDINGS));
    }
    set_aside(&mut page, report);
    changed(&mut page, report, SUMMARY_CHANGED);

    reach(&mut page, report);
    for (reason, names) in report.missed().iter().take(SUMMARY_MISSED) {
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        page.short(2, format!("missed {}{others}: {reason}", one_line(names[0], 50)));
    }
    if let Some(blocker) = report.blockers.first() {
        let (function, at) = (one_line(&blocker.function, 50), place(&blocker.location));
        page.short(
            2,
            format!("the most code, {}, is behind a branch in {function}{at}", count(blocker.blocks, "edge")),
        );
    }
    next(&mut page, report);
    page.0
}

pub fn full(report: &Report) -> String {
    let mut page = Screen::default();
    warnings(&mut page, report, usize::MAX);
    headline(&mut page, report);
    page.heading(format!("Found: {}", tally(report)));
    for finding in &report.findings {
        page.line(title(finding));
        let indented = |text: &str| format!("{:11}{text}", "");
        finding.source_line.iter().for_each(|line| page.short(11, format!("> {line}")));
        finding.reason.lines().for_each(|line| page.line(indented(line)));
        finding.rule.iter().for_each(|rule| page.line(indented(&format!("decided by the rule {rule}"))));
        finding.documentation.iter().for_each(|said| page.line(indented(&format!("documented: \"{said}\""))));
        if let Some(witness) = &finding.witness {
            page.line(indented("this passes:"));
            witness.program.lines().for_each(|call| page.line(indented(&format!("  {call}"))));
            page.line(indented(&format!("the difference: {}", witness.difference)));
        }
        for other in &finding.also {
            page.line(indented(&format!("on the same doubt, {}: {} in {}", other.id, other.kind, other.function)));
        }
        page.line(indented(&format!("driver {}, input {}", finding.driver, finding.input)));
        finding.reproducer.iter().for_each(|file| page.line(indented(&format!("reproducer {file}"))));
    }
    set_aside(&mut page, report);
    explained(&mut page, report);
    changed(&mut page, report, usize::MAX);
    reach(&mut page, report);
    for (reason, names) in report.missed() {
        let others = names.len().checked_sub(REPORT_NAMES + 1).map(|more| format!(" and {} more", more + 1));
        let shown: Vec<_> = names.iter().take(REPORT_NAMES).map(|name| one_line(name, 50)).collect();
        page.line(format!("  missed {}{}: {reason}", shown.join(", "), others.unwrap_or_default()));
    }
    if let Some(usage) = report.usage.as_ref().filter(|usage| !usage.unreplayed.is_empty()) {
        page.heading("Recorded calls that were not replayed:");
        for missed in &usage.unreplayed {
            let text = format!("{}: {}", missed.reason, missed.functions.join(", "));
            page.line(format!("  {:>6}  {}", missed.calls, one_line(&text, 2 * WIDTH)));
        }
    }
    if !report.blockers.is_empty() {
        page.heading("Branches that guard the most uncovered code:");
        for blocker in &report.blockers {
            let line = blocker.source_line.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
            let text = format!("{}{}{line}", one_line(&blocker.function, 50), place(&blocker.location));
            page.line(format!("  {:>6}  {}", blocker.blocks, one_line(&text, WIDTH - 10)));
        }
    }
    page.heading("Drivers:");
    let (lazy, public): (Vec<_>, Vec<_>) = report.drivers.iter().partition(|driver| driver.kind == "lazy");
    if public.is_empty() || lazy.len() < 2 {
        page.0 += &drivers(report);
    } else {
        page.0 += &table(&public);
        let share = 100.0 * lazy.iter().map(|driver| driver.share).sum::<f64>();
        page.line(format!("  and {}, with {share:.0}% of the time", count(lazy.len(), "lazy driver")));
    }
    let total = report.time.total();
    if total > 0.0 {
        page.heading("Time:");
        for (name, seconds) in report.time.rows() {
            page.line(format!("  {seconds:>8.1} s {:>4.0}%  {name}", 100.0 * seconds / total));
        }
    }
    next(&mut page, report);
    page.0
}

fn explained(page: &mut Screen, report: &Report) {
    let (public, lazy) = report.explained_by_kind();
    if !report.explained.is_empty() {
        page.heading("Explained away as a driver's misuse:");
    }
    for explained in public.iter().take(REPORT_EXPLAINED) {
        page.line(format!("  {} in {}: {}", explained.kind, explained.function, explained.evidence));
        if let (Some(rule), Some(input)) = (&explained.rule, &explained.input) {
            page.line(format!("    rule {rule}, driver {}, input {input}", explained.driver));
        }
    }
    if let more @ 1.. = public.len().saturating_sub(REPORT_EXPLAINED) {
        page.line(format!("  and {more} more, which --html and --json list"));
    }
    if !lazy.is_empty() {
        page.line(format!("  {} of lazy drivers, which make up their arguments", count(lazy.len(), "failure")));
    }
}

/// A table of the drivers: each one's share of the time and why, or why it has none.
pub fn drivers(report: &Report) -> String {
    table(&report.drivers.iter().collect::<Vec<_>>())
}

fn table(drivers: &[&Driver]) -> String {
    let mut page = Screen::default();
    let width = drivers.iter().map(|driver| driver.name.len()).max().unwrap_or(0).clamp(4, 56);
    page.line(format!(
        "  {:width$}  {:8}  {:8}  {:>4}  {:>10}  {:>6}  why",
        "name", "kind", "status", "time", "executions", "edges"
    ));
    for driver in drivers {
        let ran = driver.status == "kept" && driver.executions > 0 && !driver.share_reason.is_empty();
        let why = if ran { &driver.share_reason } else { &driver.reason };
        let (name, kind, status, share) = (&driver.name, &driver.kind, &driver.status, driver.share * 100.0);
        let (executions, edges) = (driver.executions, driver.edges);
        page.line(format!("  {name:width$}  {kind:8}  {status:8}  {share:>3.0}%  {executions:>10}  {edges:>6}  {why}"));
    }
    page.0
}

fn warnings(page: &mut Screen, report: &Report, most: usize) {
    let (shown, rest) = report.warnings.split_at(most.min(report.warnings.len()));
    shown.iter().for_each(|warning| page.line(format!("Warning: {}", warning.message)));
    if !rest.is_empty() {
        let kinds: Vec<_> = rest.iter().map(|warning| warning.kind.as_str()).collect();
        page.line(format!("Warning: `fuzzwright report` has more: {}", kinds.join(", ")));
    }
}

fn headline(page: &mut Screen, report: &Report) {
    let kept = report.drivers.iter().filter(|driver| driver.status == "kept").count();
    let executions: u64 = report.drivers.iter().map(|driver| driver.executions).sum();
    let (drivers, seconds) = (count(report.drivers.len(), "driver"), report.time.total());
    page.heading(format!("{}: {kept} of {drivers} kept, {executions} executions in {seconds:.0} s", report.library));
    report.notes.iter().for_each(|note| page.line(format!("  {note}")));
}

fn tally(report: &Report) -> String {
    let of =
        |verdict: &str| report.findings.iter().filter(|finding| finding.verdict == verdict && !finding.fixed).count();
    let mut parts = vec![if of("bug") == 0 { "no bug".into() } else { count(of("bug"), "bug") }];
    parts.extend((of("suspect") > 0).then(|| count(of("suspect"), "suspect")));
    parts.extend((of("resource") > 0).then(|| count(of("resource"), "resource problem")));
    let fixed = report.findings.iter().filter(|finding| finding.fixed).count();
    parts.extend((fixed > 0).then(|| format!("{fixed} fixed")));
    parts.join(", ")
}

fn title(finding: &Finding) -> String {
    let needs = match finding.needs.as_str() {
        _ if finding.injected => "needs a failed allocation or transfer",
        "data" => "odd data is enough",
        _ => "needs odd arguments or calls",
    };
    let marks = [
        (finding.fixed, ", fixed"),
        (finding.accepted, ", accepted"),
        (finding.stale, ", not checked since a change"),
        (finding.in_base == Some(true), ", in the base too"),
        (finding.in_base == Some(false), ", not in the base"),
    ];
    let marks: String = marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark).collect();
    let (function, at) = (one_line(&finding.function, 70), place(&finding.location));
    format!("  {:8} {}  {} in {function}{at}: {needs}{marks}", finding.verdict, finding.id, finding.kind)
}

fn place(location: &Option<Location>) -> String {
    location
        .as_ref()
        .map(|at| format!(" ({}:{})", at.file.rsplit('/').next().unwrap_or_default(), at.line))
        .unwrap_or_default()
}

fn set_aside(page: &mut Screen, report: &Report) {
    if !report.explained.is_empty() {
        page.line(format!("  explained away as misuse: {}", count(report.explained.len(), "failure")));
    }
    if report.unexamined > 0 {
        page.line(format!("  saved for the next `fuzz` to examine: {}", count(report.unexamined, "failure")));
    }
}

fn changed(page: &mut Screen, report: &Report, most: usize) {
    let Some(Changed { reached, unreached }) = &report.changed else { return };
    page.heading(format!("Changed since the base: {}", count(reached.len() + unreached.len(), "function")));
    for (title, names) in [("reached", reached), ("NOT reached", unreached)].into_iter().filter(|it| !it.1.is_empty()) {
        let shown: Vec<_> = names.iter().take(most).map(|name| one_line(name, 50)).collect();
        let others = if names.len() > most { format!(" and {} more", names.len() - most) } else { String::new() };
        page.line(format!("  {title}: {}{others}", shown.join(", ")));
    }
}

fn reach(page: &mut Screen, report: &Report) {
    let coverage = &report.coverage;
    let public = || report.functions.iter().filter(|function| function.public);
    let functions =
        format!("{} of {}", public().filter(|f| f.covered).count(), count(public().count(), "public function"));
    let percent = 100 * coverage.covered / coverage.edges.max(1);
    let lazy = if coverage.lazy_only > 0 {
        format!("; {} more by lazy drivers alone", coverage.lazy_only)
    } else {
        String::new()
    };
    page.heading(format!("Reached: {functions}, {} of {} edges ({percent}%){lazy}", coverage.covered, coverage.edges));
    report.usage.iter().flat_map(Usage::sentences).for_each(|sentence| page.line(format!("  {sentence}")));
}

fn next(page: &mut Screen, report: &Report) {
    let workspace = shell_word(&report.workspace);
    let open = report.findings.iter().filter(|finding| !finding.fixed && !finding.accepted);
    let open = open.min_by_key(|finding| finding.in_base != Some(false));
    let exportable = report.drivers.iter().any(|driver| driver.kind != "lazy" && driver.status == "kept");
    let commands = [
        open.map(|finding| (format!("repro {workspace} {}", finding.id), "see it happen")),
        Some((format!("report {workspace} --html report.html"), "read everything")),
        Some((format!("fuzz {workspace} --time 10m"), "go on")),
        exportable.then(|| (format!("export {workspace} --to harnesses"), "keep the harnesses")),
    ];
    let width = commands.iter().flatten().map(|(command, _)| command.chars().count()).max().unwrap_or(0);
    page.heading("Next:");
    commands
        .iter()
        .flatten()
        .for_each(|(command, purpose)| page.line(format!("  fuzzwright {command:width$}  # {purpose}")));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Blocker, Explained, Function, Witness};

    /// Fifty of everything, with a terminal escape and a line break in every string.
    fn hostile() -> Report {
        let text = || "a\x1b[2J\nb".to_owned();
        let location = Some(Location { file: text(), line: 1 });
        let finding = Finding {
            verdict: "bug".into(),
            function: text(),
            kind: text(),
            reason: text(),
            rule: Some(text()),
            witness: Some(Witness { program: text(), difference: text() }),
            documentation: vec![text()],
            location,
            ..Finding::default()
        };
        Report {
            library: text(),
            findings: vec![finding; 50],
            unexamined: 2,
            explained: vec![Explained { function: text(), evidence: text(), ..Explained::default() }; 50],
            functions: vec![Function { name: text(), public: true, reason: Some(text()), ..Function::default() }; 50],
            drivers: vec![Driver { status: "kept".into(), reason: text(), ..Driver::default() }; 50],
            blockers: vec![Blocker { function: text(), source_line: Some(text()), ..Blocker::default() }; 50],
            ..Report::default()
        }
    }

    #[test]
    fn the_summary_fits_a_screen_and_answers_all_four_questions() {
        let text = summary(&hostile());
        assert!(text.lines().count() <= 30, "{text}");
        for answer in ["50 bugs", "and 45 more", "0 of 50 public functions", "fuzzwright repro", "fuzzwright export"] {
            assert!(text.contains(answer), "{answer} is missing from {text}");
        }
    }

    #[test]
    fn the_full_report_shows_the_rule_and_the_witness() {
        let witness = Witness { program: "a = make()\nput(a, 3)\n".into(), difference: "`put` is given 4".into() };
        let documentation = vec!["n is 0 to 7.".into()];
        let finding =
            Finding { rule: Some("own-memory".into()), witness: Some(witness), documentation, ..Finding::default() };
        let text = full(&Report { findings: vec![finding], ..Report::default() });
        let lines: Vec<_> = text.lines().map(str::trim).skip_while(|line| !line.starts_with("decided")).collect();
        let expected = [
            "decided by the rule own-memory",
            "documented: \"n is 0 to 7.\"",
            "this passes:",
            "a = make()",
            "put(a, 3)",
            "the difference: `put` is given 4",
        ];
        assert_eq!(lines[..6], expected);
    }

    #[test]
    fn the_full_report_folds_what_has_one_cause() {
        let mut report = Report { findings: Vec::new(), blockers: Vec::new(), ..hostile() };
        report.functions[7].reason = Some("another cause".into());
        for driver in &mut report.drivers[1..] {
            (driver.kind, driver.name) = ("lazy".into(), "lazy_one".into());
        }
        report.explained[2..].iter_mut().for_each(|explained| explained.driver = "lazy_one".into());
        let text = full(&report);
        for folded in [" and 43 more: ", ": another cause", "48 failures of lazy drivers", "and 49 lazy drivers"] {
            assert!(text.contains(folded) && text.lines().count() < 40, "{folded} is missing from {text}");
        }
    }

    #[test]
    fn the_librarys_text_cannot_control_the_terminal() {
        assert!(!summary(&hostile()).contains('\x1b') && !full(&hostile()).contains('\x1b'));
    }
}
