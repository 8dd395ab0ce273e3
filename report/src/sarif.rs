//! The findings as SARIF 2.1.0, for code scanning services and editors.
//!
//! GitHub reads only a part of the format. For it, the id is also the `primaryLocationLineHash`, the stack is also a code
//! flow, and every result has a region.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Finding, Location, Report};
use fuzzwright_model::text::{printable, shell_word};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const ROOT: &str = "SRCROOT";
/// Changes if a finding's id ever comes to mean something else.
const FINGERPRINT: &str = "fuzzwrightFinding/v1";

/// Paths are made relative to the repository that holds the library's source, or else to the current folder.
pub fn render(report: &Report) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let files = report
        .findings
        .iter()
        .filter_map(|finding| finding.location.as_ref())
        .map(|location| Path::new(&location.file));
    let repository =
        files.filter(|file| file.is_absolute()).flat_map(Path::ancestors).find(|folder| folder.join(".git").exists());
    format!(
        "{:#}\n",
        SarifLog { report, root: repository.unwrap_or(&here), workspace: here.join(&report.workspace) }.to_json()
    )
}

struct SarifLog<'a> {
    report: &'a Report,
    root: &'a Path,
    workspace: PathBuf,
}

impl SarifLog<'_> {
    fn to_json(&self) -> Value {
        // A service closes an alert when its result is gone.
        let findings: Vec<_> = self.report.findings.iter().filter(|finding| !finding.fixed).collect();
        let mut kinds: Vec<_> = findings.iter().map(|finding| finding.kind.as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let results: Vec<_> = findings.iter().map(|finding| self.result(finding, &kinds)).collect();
        let rules: Vec<_> = kinds.into_iter().map(rule).collect();
        json!({
            "$schema": SCHEMA,
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": { "name": "fuzzwright", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules } },
                "automationDetails": { "id": format!("fuzzwright/{}/", self.report.library) },
                "originalUriBaseIds": { ROOT: { "uri": format!("file://{}/", uri(self.root).trim_end_matches('/')) } },
                "results": results,
            }],
        })
    }

    fn result(&self, finding: &Finding, kinds: &[&str]) -> Value {
        let Finding { id, verdict, kind, function, reason, needs, .. } = finding;
        let input = self.artifact(&self.workspace.join(&finding.input));
        // Services refuse a result with no file, so without debug info the input stands in.
        let mut physical = finding
            .location
            .as_ref()
            .map_or_else(|| json!({ "artifactLocation": input }), |location| self.physical(location));
        physical["region"] = json!({ "startLine": finding.location.as_ref().map_or(1, |place| place.line.max(1)) });
        let command = format!("fuzzwright repro {} {}", shell_word(&self.report.workspace), shell_word(id));
        let mut attachments = vec![json!({ "artifactLocation": input, "description": message("The input") })];
        attachments.extend(finding.reproducer.iter().map(|path| {
            json!({ "artifactLocation": self.artifact(&self.workspace.join(path)), "description": message("The reproducer") })
        }));
        let suppressions =
            Vec::from_iter(finding.accepted.then(|| json!({ "kind": "external", "status": "accepted" })));
        let mut result = json!({
            "ruleId": kind,
            "ruleIndex": kinds.iter().position(|other| other == kind),
            "level": match verdict.as_str() {
                "bug" if !finding.stale => "error",
                "bug" | "suspect" => "warning",
                _ => "note",
            },
            "message": message(&format!("{kind} in {function} ({verdict}): {}. To see it, run: {command}", reason.trim_end_matches('.'))),
            "locations": [{ "physicalLocation": physical, "logicalLocations": logical(function) }],
            "fingerprints": { FINGERPRINT: id },
            "partialFingerprints": { FINGERPRINT: id, "primaryLocationLineHash": format!("{id}:1") },
            "attachments": attachments,
            "suppressions": suppressions,
            "properties": { "verdict": verdict, "needs": needs, "driver": finding.driver, "stale": finding.stale },
        });
        let frames = finding.stack.iter().map(|frame| {
            let mut location =
                json!({ "message": message(&frame.function), "logicalLocations": logical(&frame.function) });
            if let Some(place) = &frame.location {
                location["physicalLocation"] = self.physical(place);
            }
            json!({ "location": location })
        });
        let frames: Vec<_> = frames.collect();
        // A flow runs from the outermost call to the failure, through lines that are in the repository.
        let can_be_shown = |frame: &&Value| {
            let place = &frame["location"]["physicalLocation"];
            place["region"].is_object() && place["artifactLocation"]["uriBaseId"] == ROOT
        };
        let steps: Vec<_> = frames.iter().rev().filter(can_be_shown).collect();
        if !steps.is_empty() {
            result["codeFlows"] = json!([{ "threadFlows": [{ "locations": steps }] }]);
        }
        if !frames.is_empty() {
            result["stacks"] = json!([{ "frames": frames }]);
        }
        result
    }

    fn physical(&self, location: &Location) -> Value {
        let mut physical = json!({ "artifactLocation": self.artifact(Path::new(&location.file)) });
        // The compiler gives line 0 to code that it merged from several lines.
        if location.line > 0 {
            physical["region"] = json!({ "startLine": location.line });
        }
        physical
    }

    fn artifact(&self, path: &Path) -> Value {
        match path.strip_prefix(self.root).unwrap_or(path) {
            outside if outside.is_absolute() => json!({ "uri": format!("file://{}", uri(outside)) }),
            inside => json!({ "uri": uri(inside.strip_prefix(".").unwrap_or(inside)), "uriBaseId": ROOT }),
        }
    }
}

fn rule(kind: &str) -> Value {
    let help = "An input made the library fail in this way. An error is a bug that a standalone reproducer shows \
                through public calls. A warning is in doubt, and its message says why. A note is a timeout, a leak or \
                exhausted memory.";
    json!({
        "id": kind,
        "shortDescription": message(kind),
        "fullDescription": message(&format!("Fuzzing found a failure of the kind {kind}.")),
        "help": message(help),
        "properties": { "tags": ["fuzzing"] },
    })
}

fn logical(function: &str) -> Value {
    json!([{ "fullyQualifiedName": function, "kind": "function" }])
}

/// In a SARIF message, braces mark a placeholder and `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({ "text": printable(text).replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}

fn uri(path: &Path) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    let encode = |&byte: &u8| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
    path.as_os_str().as_encoded_bytes().iter().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Frame;

    fn finding(id: &str, verdict: &str, kind: &str, file: Option<&str>) -> Finding {
        let location = file.map(|file| Location { file: file.to_owned(), line: 12 });
        let frame = Frame { function: "f".to_owned(), location: location.clone(), in_library: true };
        let (id, verdict, kind) = (id.to_owned(), verdict.to_owned(), kind.to_owned());
        let (function, input) = ("f::{lambda}[x](y)".to_owned(), "findings/input".to_owned());
        Finding { id, verdict, kind, function, input, location, stack: vec![frame], ..Finding::default() }
    }

    fn run(findings: Vec<Finding>, root: &str) -> Value {
        let report = Report { findings, ..Report::default() };
        SarifLog { report: &report, root: Path::new(root), workspace: Path::new(root).join("out") }.to_json()["runs"][0]
            .take()
    }

    #[test]
    fn a_finding_looks_the_same_from_any_checkout() {
        let [one, other] = ["/home/a", "/ci/b"]
            .map(|root| run(vec![finding("id1", "bug", "SEGV", Some(&format!("{root}/src/a b.c")))], root));
        assert_eq!(one["results"], other["results"]);
        let result = &one["results"][0];
        let place =
            json!({ "artifactLocation": { "uri": "src/a%20b.c", "uriBaseId": ROOT }, "region": { "startLine": 12 } });
        assert_eq!(result["locations"][0]["physicalLocation"], place);
        assert_eq!((&result["level"], &result["partialFingerprints"][FINGERPRINT]), (&json!("error"), &json!("id1")));
        assert!(result["message"]["text"].as_str().unwrap().starts_with("SEGV in f::{{lambda}}[x] (y) (bug)"));
    }

    #[test]
    fn github_gets_a_region_a_line_hash_and_the_stack_as_a_flow() {
        let frame = |function: &str, file: &str, line| Frame {
            function: function.to_owned(),
            location: Some(Location { file: file.to_owned(), line }),
            in_library: true,
        };
        let stack = vec![
            frame("memcpy", "/usr/string.h", 3),
            frame("inner", "/repo/a.c", 12),
            frame("merged", "/repo/a.c", 0),
            frame("outer", "/repo/a.c", 40),
        ];
        let merged = Finding { location: stack[2].location.clone(), stack, ..finding("a", "bug", "SEGV", None) };
        let run = run(vec![merged, finding("b", "bug", "SEGV", None)], "/repo");
        for (result, hash) in run["results"].as_array().unwrap().iter().zip(["a:1", "b:1"]) {
            assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 1);
            assert_eq!(result["partialFingerprints"]["primaryLocationLineHash"], hash);
        }
        let steps = run["results"][0]["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap();
        assert_eq!(Vec::from_iter(steps.iter().map(|step| &step["location"]["message"]["text"])), ["outer", "inner"]);
        assert!(run["results"][1].get("codeFlows").is_none());
    }

    #[test]
    fn accepted_findings_are_suppressed_and_fixed_ones_are_gone() {
        let findings = vec![
            Finding { accepted: true, ..finding("a", "suspect", "timeout", None) },
            Finding { fixed: true, ..finding("b", "bug", "FPE", None) },
            finding("c", "resource", "leak", Some("/elsewhere/x.c")),
        ];
        let run = run(findings, "/repo");
        let [accepted, open] = run["results"].as_array().unwrap().as_slice() else { panic!("{run}") };
        assert_eq!(
            (accepted["suppressions"][0]["status"].as_str(), &open["suppressions"]),
            (Some("accepted"), &json!([]))
        );
        for (result, uri) in [(accepted, "out/findings/input"), (open, "file:///elsewhere/x.c")] {
            assert_eq!(
                run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
                result["ruleId"]
            );
            assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], uri);
        }
    }
}
