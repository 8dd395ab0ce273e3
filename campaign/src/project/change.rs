//! What the library's build differs in from the base that it was last compared with.

use super::Project;
use crate::workspace::files;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FILE: &str = "base.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    /// The build that this is about.
    pub library: String,
    /// The symbols of the functions that are new or do something else.
    pub functions: Vec<String>,
    /// By id, whether the base has a bug as well.
    pub in_base: BTreeMap<String, bool>,
}

impl Change {
    pub(super) fn saved(project: &Project) -> Option<Self> {
        let change: Self = files::read_json(&project.workspace.path(FILE)).ok()??;
        (change.library == project.bitcode_key).then_some(change)
    }
}

impl Project {
    pub(crate) fn set_change(&mut self, change: Option<Change>) -> Result<()> {
        let path = self.workspace.path(FILE);
        change.as_ref().map_or_else(|| files::remove(&path), |change| files::write(&path, files::to_json(change)?))?;
        self.change = change;
        Ok(())
    }
}
