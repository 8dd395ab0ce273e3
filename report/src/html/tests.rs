use super::render;
use crate::{
    Blocker, Driver, Explained, Finding, Frame, Function, Location, Mark, Report, Sample, SourceFile, Warning, Witness,
};

/// A report in which every string that can come from the library is `text`.
fn report_of(text: &str) -> Report {
    let (text, some) = (|| text.to_owned(), || Some(text.to_owned()));
    let location = || Some(Location { file: text(), line: 2 });
    let finding = Finding {
        id: text(),
        verdict: "bug".to_owned(),
        kind: text(),
        function: text(),
        driver: text(),
        input: text(),
        reproducer: some(),
        reason: text(),
        rule: some(),
        witness: Some(Witness { program: text(), difference: text() }),
        documentation: vec![text()],
        also: vec![crate::FoldedSuspect { id: text(), kind: text(), function: text() }],
        location: location(),
        stack: vec![Frame { function: text(), location: location(), in_library: true }],
        source_line: some(),
        sanitizer_report: text(),
        reproducer_source: some(),
        input_bytes: text().into_bytes(),
        ..Finding::default()
    };
    let function = Function {
        name: text(),
        public: true,
        reason: some(),
        signature: text(),
        location: location(),
        ..Function::default()
    };
    let (entries, source_text) = (vec![text()], text());
    let driver = Driver {
        name: text(),
        kind: text(),
        status: text(),
        reason: text(),
        entries,
        source: text(),
        source_text,
        ..Driver::default()
    };
    let lines = vec![(1, Mark::Covered), (2, Mark::LazyOnly), (9, Mark::Uncovered)];
    let mut report = Report {
        library: text(),
        workspace: text(),
        findings: vec![finding.clone(), Finding { stale: true, ..finding }],
        warnings: vec![Warning { kind: text(), message: text() }],
        unexamined: 1,
        explained: vec![Explained {
            function: text(),
            kind: text(),
            driver: text(),
            evidence: text(),
            rule: Some(text()),
            input: Some(text()),
        }],
        functions: vec![function],
        drivers: vec![driver],
        files: vec![SourceFile {
            path: text(),
            lines,
            text: Some(format!("{0}\r\n{0}\n{0}", text())),
            ..SourceFile::default()
        }],
        blockers: vec![Blocker { function: text(), location: location(), source_line: some(), blocks: 3 }],
        notes: vec![text()],
        learned_contracts: text(),
        contracts: text(),
        ..Report::default()
    };
    report.coverage.timeline = vec![Sample::default(), Sample { seconds: 2.0, covered: 30, lazy_only: 10 }];
    report
}

#[test]
fn text_from_the_library_adds_no_markup() {
    let (plain, odd) = (render(&report_of("plain")), render(&report_of("\"><b onclick=\"x\">&lt;\u{202e}\u{1b}")));
    for sign in ['<', '>', '"'] {
        assert_eq!(odd.matches(sign).count(), plain.matches(sign).count(), "{sign}");
    }
    assert!(odd.contains("&#34;&#62;&#60;b onclick=&#34;x&#34;&#62;&#38;lt;") && !odd.contains(['\u{202e}', '\u{1b}']));
}

#[test]
fn findings_come_first_and_every_link_stays_on_the_page() {
    let page = render(&report_of("plain"));
    assert!(page.split("<section").nth(1).unwrap().contains("id=\"finding-plain\""));
    assert!(!page.contains("src=") && !page.contains("://"));
    let targets: Vec<_> = page.split("href=\"").skip(1).map(|rest| rest.split(['"', ':']).next().unwrap()).collect();
    assert!(targets.contains(&"#file-0") && targets.contains(&"#driver-plain"));
    for target in targets {
        assert!(page.contains(&format!("id=\"{}\"", target.strip_prefix('#').unwrap())), "{target}");
    }
}

#[test]
fn lines_are_marked_and_lazy_coverage_stays_apart() {
    let mut report = report_of("plain");
    (report.coverage.edges, report.coverage.covered, report.coverage.lazy_only) = (100, 30, 10);
    let page = render(&report);
    assert!(page.contains(
        "<span class=\"hit\">    1 + plain\n</span><span class=\"lazy\">    2 L plain\n</span>    3   plain\n"
    ));
    assert!(
        page.contains("Through public calls: 30 edges (30%)") && page.contains("By lazy drivers only: 10 edges (10%)")
    );
    assert_eq!(page.matches("<polyline").count(), 2);
}

#[test]
fn an_empty_report_says_why_each_section_is_empty() {
    let page = render(&Report::default());
    assert_eq!(page.split("</h2>").filter(|rest| rest.trim_start().starts_with("<p")).count(), 8);
    assert!(page.contains("Nothing was found") && !page.contains("NaN"));
}

#[test]
fn a_finding_shows_its_rule_and_its_witness() {
    let mut report = report_of("plain");
    report.findings[0].rule = Some("own-memory".into());
    report.findings[0].witness =
        Some(Witness { program: "make()\nput(3)\n".into(), difference: "`put` gets 4".into() });
    let page = render(&report);
    for part in ["<code>own-memory</code>", "<pre>make()\nput(3)</pre>", "<code>put</code> gets 4"] {
        assert!(page.contains(part), "{part}");
    }
}
