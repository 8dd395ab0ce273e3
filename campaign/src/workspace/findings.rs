//! Findings on disk: one folder for each cause, which is rewritten by a better diagnosis and never removed.

use super::{Workspace, files};
use crate::report::Frame;
use crate::triage::{Needs, Verdict};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const RECORD: &str = "finding.json";
const ACCEPTED: &str = "accepted.txt";
const ID_LENGTH: usize = 10;

/// What became of a finding when it was last checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Open,
    /// A later build of the library does not show it.
    Fixed,
    /// Its input does not fail once the driver keeps a contract that was learned or hinted later.
    Withdrawn,
}

/// What a finding was last checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub library: String,
    pub hints: String,
    pub driver: u64,
}

/// `finding.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub cause: String,
    pub verdict: Verdict,
    pub kind: String,
    pub function: String,
    pub reason: String,
    pub needs: Needs,
    pub driver: String,
    pub lazy: bool,
    /// The reproducer's file name.
    pub reproducer: Option<String>,
    pub stack: Vec<Frame>,
    pub fate: Fate,
    pub basis: Basis,
}

/// The files that go with a record.
pub struct Evidence<'a> {
    pub input: &'a [u8],
    pub reproducer: Option<&'a str>,
    pub report: &'a str,
}

/// The id of the finding with this cause.
pub fn id_of(cause: &str) -> String {
    files::digest([cause])[..ID_LENGTH].to_owned()
}

impl Record {
    /// Lower is better: the order of a report, and which of two diagnoses of one cause is kept.
    pub fn rank(&self) -> (bool, u8, bool, bool) {
        let verdict = match self.verdict {
            Verdict::Bug => 0,
            Verdict::Suspect => 1,
            Verdict::Resource => 2,
        };
        (self.fate != Fate::Open, verdict, self.lazy, self.needs != Needs::Data)
    }

    pub fn verdict_word(&self) -> &'static str {
        match self.verdict {
            Verdict::Bug => "bug",
            Verdict::Suspect => "suspect",
            Verdict::Resource => "resource",
        }
    }

    fn file(&self, workspace: &Workspace, name: &str) -> PathBuf {
        workspace.path("findings").join(&self.id).join(name)
    }

    pub fn input_path(&self, workspace: &Workspace) -> PathBuf {
        self.file(workspace, "input")
    }

    pub fn report_path(&self, workspace: &Workspace) -> PathBuf {
        self.file(workspace, "report.txt")
    }

    pub fn reproducer_path(&self, workspace: &Workspace) -> Option<PathBuf> {
        self.reproducer.as_ref().map(|name| self.file(workspace, name))
    }

    /// Writes the record last, so that a finding is never listed without its files.
    pub fn save_with(&self, workspace: &Workspace, evidence: &Evidence) -> Result<()> {
        files::write_durably(&self.input_path(workspace), evidence.input)?;
        files::write(&self.report_path(workspace), crate::text::printable(evidence.report))?;
        if let (Some(path), Some(source)) = (self.reproducer_path(workspace), evidence.reproducer) {
            files::write_durably(&path, source)?;
        }
        self.save(workspace)
    }

    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        files::write_durably(&self.file(workspace, RECORD), files::to_json(self)?)
    }
}

/// Every finding, best first.
pub fn load(workspace: &Workspace) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for folder in files::list(&workspace.path("findings")).into_iter().filter(|path| path.is_dir()) {
        records.extend(files::read_json::<Record>(&folder.join(RECORD))?);
    }
    records.sort_by_key(Record::rank);
    Ok(records)
}

/// The one finding whose id starts with `prefix`.
pub fn find(workspace: &Workspace, prefix: &str) -> Result<Record> {
    let mut records = load(workspace)?;
    records.retain(|record| !prefix.is_empty() && record.id.starts_with(prefix));
    let name = crate::text::shell_word(workspace.name());
    match records.len() {
        0 => bail!("there is no finding `{prefix}` in {name}; `fuzzwright report {name}` lists their ids"),
        1 => Ok(records.remove(0)),
        several => bail!("{several} findings have ids that start with `{prefix}`; give more of the id"),
    }
}

/// The ids in the workspace's list of accepted findings, and in the user's own list if there is one.
pub fn accepted(workspace: &Workspace, list: Option<&Path>) -> Result<BTreeSet<String>> {
    let mut ids = parse_list(&files::read_text(&workspace.path(ACCEPTED))?);
    if let Some(list) = list {
        let missing = || format!("cannot read {}; `fuzzwright accept --file` makes such a list", list.display());
        ids.extend(parse_list(&std::fs::read_to_string(list).with_context(missing)?));
    }
    Ok(ids)
}

/// Adds a finding to a list of accepted ones, by default the workspace's. Returns the list's path.
pub fn accept(workspace: &Workspace, record: &Record, list: Option<&Path>) -> Result<PathBuf> {
    let path = list.map_or_else(|| workspace.path(ACCEPTED), Path::to_owned);
    let mut text = files::read_text(&path)?;
    if !parse_list(&text).contains(&record.id) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let about = crate::text::one_line(&format!("{} in {}", record.kind, record.function), 100);
        files::write_durably(&path, format!("{text}{}  # {about}\n", record.id))?;
    }
    Ok(path)
}

fn parse_list(text: &str) -> BTreeSet<String> {
    text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_ids_may_have_comments_and_blank_lines() {
        let ids = super::parse_list("# known\n\n 12ab  # a crash\n34cd#another\r\n");
        assert_eq!(Vec::from_iter(ids), ["12ab", "34cd"]);
    }
}
