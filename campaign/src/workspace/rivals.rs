//! Bugs that have a known finding's cause, and wait for the base of a change to say whether they are that finding.

use super::findings::{Evidence, FindingRecord, id_of};
use super::{Workspace, files};
use crate::triage::Diagnosis;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const FOLDER: &str = "rivals";

#[derive(Serialize, Deserialize)]
pub(crate) struct Rival {
    pub record: FindingRecord,
    pub reproducer: String,
    input: Vec<u8>,
    report: String,
}

impl Rival {
    pub fn new(record: FindingRecord, diagnosis: Diagnosis) -> Option<Self> {
        Some(Self { record, reproducer: diagnosis.reproducer?, input: diagnosis.input, report: diagnosis.report })
    }

    /// Those that were found in this build. The others say nothing about it, and are removed.
    pub fn load_all(workspace: &Workspace, library: &str) -> Result<Vec<Self>> {
        let mut rivals = Vec::new();
        for path in files::list(&workspace.path(FOLDER)) {
            match files::read_json::<Self>(&path) {
                Ok(Some(rival)) if rival.record.basis.library == library => rivals.push(rival),
                _ => files::remove(&path)?,
            }
        }
        Ok(rivals)
    }

    fn path(&self, workspace: &Workspace) -> PathBuf {
        workspace.path(FOLDER).join(format!("{}.json", id_of(&self.reproducer)))
    }

    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        files::write(&self.path(workspace), serde_json::to_vec(self)?)
    }

    pub fn remove(&self, workspace: &Workspace) -> Result<()> {
        files::remove(&self.path(workspace))
    }

    /// Whether a finding has its cause, or was a rival with that cause.
    pub fn is_kin(&self, other: &FindingRecord) -> bool {
        other
            .cause
            .strip_prefix(&self.record.cause)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(", number "))
    }

    /// Makes it a finding, with a cause that none of `others` has.
    pub fn promote(&self, workspace: &Workspace, others: &[FindingRecord]) -> Result<FindingRecord> {
        let mut causes = (2..).map(|number| format!("{}, number {number}", self.record.cause));
        let cause = causes.find(|cause| others.iter().all(|other| other.cause != *cause)).unwrap_or_default();
        let record = FindingRecord { id: id_of(&cause), cause, ..self.record.clone() };
        let evidence = Evidence { input: &self.input, reproducer: Some(&self.reproducer), report: &self.report };
        record.save_with(workspace, &evidence)?;
        Ok(record)
    }
}
