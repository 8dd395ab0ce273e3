//! What a released version stored opens whole.
//!
//! `test-libs/released/workspace-1.tar.gz` holds a workspace that `542720e` made in 20 s from `test-libs/campaign` and
//! `test-libs/blame`, with hints, samples and an accepted finding, and that version's `report --json` of it. Executables and
//! object files are left out, since a new version compiles them again.

mod common;

use common::{Folder, list, succeed};
use serde_json::Value;
use std::process::Command;

fn unpacked() -> (Folder, Value) {
    let folder = Folder::of("released");
    succeed(Command::new("tar").args(["-xzf", "workspace-1.tar.gz"]).current_dir(folder.path("")));
    let report = serde_json::from_str(&folder.read("report.json")).unwrap();
    (folder, report)
}

/// Fields may be added, but none may go or change. The exceptions tell of files that the archive lacks.
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, value) in old {
                let now = new.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                if !["binary", "source_line"].contains(&name.as_str()) {
                    assert_kept(value, now, &format!("{place}.{name}"));
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, &format!("{place}[]")));
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[test]
fn the_first_releases_workspace_gives_the_report_that_it_gave() {
    let (folder, released) = unpacked();
    assert_eq!(list(&released, "findings").len(), 15);
    assert_kept(&released, &folder.report(), "report");
}

#[test]
fn the_first_releases_campaign_goes_on_with_all_that_it_had() {
    let (folder, released) = unpacked();
    let (inputs, lessons) = (folder.inputs(), folder.read("out/learned.toml"));
    assert!(inputs.len() > 100 && lessons.contains("parcel_destroy"));

    let is_checked = |report: &Value| list(report, "findings").iter().all(|finding| finding["stale"] == false);
    folder.start("fuzz out").until(is_checked).stop().expect(1, "bugs");
    let report = folder.report();
    for old in list(&released, "findings").iter().filter(|finding| finding["verdict"] == "bug") {
        let now = list(&report, "findings").iter().find(|finding| finding["id"] == old["id"]).expect("a bug is gone");
        for field in ["verdict", "kind", "function", "accepted", "fixed"] {
            assert_eq!(old.get(field).expect(field), &now[field], "{field} of {}", old["id"]);
        }
    }
    assert!(inputs.is_subset(&folder.inputs()));
    let learned = folder.read("out/learned.toml");
    // A new failure may correct what was learned of a function, but none can come from one that is excluded.
    let mut lasting = lessons.lines().filter(|line| line.starts_with('[') || line.starts_with("exclude"));
    assert_eq!(lasting.find(|line| !learned.contains(line)), None);
    assert!(folder.read("out/contracts.toml").contains("it only reads a counter"));
    folder.run("repro out df61a1f70e").expect(1, "read_quoted");
}
