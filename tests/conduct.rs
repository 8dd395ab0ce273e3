//! Faults that no single call shows: results that do not agree, and objects that are used again.

mod common;

use common::{Folder, has_bug, list};
use serde_json::Value;

const RUN: &str = "run pack.c --headers pack.h --out out";

fn rules(report: &Value) -> Vec<&str> {
    let mut rules: Vec<_> = list(report, "findings").iter().map(|it| it["rule"].as_str().unwrap()).collect();
    rules.sort_unstable();
    rules
}

#[test]
fn each_sort_of_wrong_result_is_a_suspect_until_a_build_cures_it() {
    let folder = Folder::of("results");
    // Without samples, the mutants that inherit a breach can outnumber the rest of so small a corpus.
    (0..48).for_each(|number| folder.write(&format!("samples/{number}"), format!("sample,{number},aaa")));
    let running = folder.start(&format!("{RUN} --kind entry --seeds samples"));
    running.until(|report| rules(report).len() >= 3).stop().expect(0, "3 suspects");
    let report = folder.report();
    assert_eq!(rules(&report), ["chunks", "reprint", "round-trip"]);

    let finding = list(&report, "findings").iter().find(|it| it["rule"] == "round-trip").unwrap();
    let id = finding["id"].as_str().unwrap();
    assert_eq!(folder.read(&format!("out/findings/{id}/input")), "PK#1");
    assert!(folder.read(&format!("out/findings/{id}/report.txt")).contains("\"PPK#1\""));
    folder.run(&format!("repro out {id}")).expect(0, "its outputs still differ");
    for finding in list(&report, "findings") {
        folder.run(&format!("repro out {} pack.c -D FIXED", finding["id"].as_str().unwrap())).expect(0, "is gone");
    }
}

#[test]
fn an_entry_driver_uses_its_object_again_after_a_reset() {
    let folder = Folder::of("results");
    folder.start(&format!("{RUN} --kind entry -D FIXED -D STALE")).until(has_bug).stop().expect(1, "1 bug");
    let report = folder.report();
    assert_eq!(report["findings"][0]["driver"], "reuse_pack_scanner_feed");
    let reproducer = folder.read(&format!("out/{}", report["findings"][0]["reproducer"].as_str().unwrap()));
    assert!(reproducer.find("pack_scanner_feed(") < reproducer.find("pack_scanner_reset("), "{reproducer}");
}
