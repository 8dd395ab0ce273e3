//! A workspace's recorded usage: the copies of the user's files, the contracts that they correct, and what a replay found.

use super::knowledge::INFERRED;
use super::{Project, sources};
use crate::progress::Progress;
use crate::text::count;
use crate::workspace::files::{self, Artifact};
use crate::workspace::{Manifest, Workspace};
use anyhow::{Result, bail};
use fuzzwright_model::contract::Contracts;
use fuzzwright_model::library::Library;
use fuzzwright_model::plan::Plan;
use fuzzwright_model::script::Lead;
use fuzzwright_model::usage::Usage;
use fuzzwright_usage::{clues, file};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// What became of the recorded programs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rehearsal {
    /// The driver that runs them, if any is worth running.
    pub plan: Option<Plan>,
    pub lead: Lead,
    pub figures: fuzzwright_report::Usage,
    /// The counters that the tests themselves hit, as far as that is known.
    pub tests_counters: Vec<u32>,
}

fn copy(workspace: &Workspace, index: usize) -> PathBuf {
    workspace.path(format!("usage/{}.usage", index + 1))
}

/// The inferred contracts with the recordings' clues weighed in. Its key starts with that of the analysis.
fn corrected(workspace: &Workspace) -> Artifact {
    Artifact { path: workspace.path("usage/contracts.toml") }
}

/// The files that were named, or else those that `capture` left beside the inputs.
pub(super) fn find(named: &[PathBuf], inputs: &[PathBuf]) -> Vec<PathBuf> {
    let beside = inputs.iter().map(|input| file::beside(input)).filter(|path| path.is_file());
    if named.is_empty() { beside.collect() } else { named.to_vec() }
}

/// Copies the manifest's usage into the workspace, and takes clues and samples from it.
pub(super) fn absorb(
    workspace: &Workspace,
    manifest: &Manifest,
    (library, analysis_key): (&Library, &str),
    resuming: bool,
    progress: &dyn Progress,
) -> Result<()> {
    if manifest.usage.is_empty() {
        return files::remove(&corrected(workspace).path);
    }
    let paths = manifest.usage.iter().enumerate();
    let paths: Vec<_> = paths
        .map(|(index, path)| if resuming && !path.exists() { copy(workspace, index) } else { path.clone() })
        .collect();
    if let Some(missing) = paths.iter().find(|path| !path.is_file()) {
        bail!("there is no usage file {}; `fuzzwright capture --tests` writes one", missing.display());
    }
    let contents = paths.iter().map(|path| files::read(path)).collect::<Result<Vec<_>>>()?;
    let key = format!("{analysis_key} {}", files::digest(&contents));
    if !corrected(workspace).is_current(&key) {
        progress.stage("learning from the recorded usage");
        let usages = paths.iter().map(|path| read_for(path, library)).collect::<Result<Vec<_>>>()?;
        let inferred = Contracts::from_stored_toml(&files::read_text(&workspace.path(INFERRED))?, &library.api)?;
        let (contracts, samples) = clues::learn(&usages, &library.api, inferred);
        sources::add_seeds(workspace, &samples)?;
        corrected(workspace).remake(&key, |path| files::write(path, contracts.to_toml()))?;
    }
    contents.iter().enumerate().try_for_each(|(index, bytes)| files::write_if_changed(&copy(workspace, index), bytes))
}

fn read_for(path: &Path, library: &Library) -> Result<Usage> {
    let usage = file::read(path)?;
    let defined: HashSet<_> =
        library.functions.iter().filter(|function| !function.foreign).map(|function| &function.symbol).collect();
    if !usage
        .library
        .symbols
        .iter()
        .chain(usage.calls().map(|call| &call.symbol))
        .any(|symbol| defined.contains(symbol) && symbol != "main")
    {
        bail!(
            "{} was recorded from another library: `{}`, none of whose {} this one defines; give --usage the file that \
             `capture --tests` wrote for this library",
            path.display(),
            crate::text::one_line(&usage.library.name, 60),
            count(usage.library.symbols.len(), "function")
        );
    }
    Ok(usage)
}

impl Project {
    /// The file with the contracts that usage has corrected, and its key, if there is usage.
    pub(super) fn corrected_contracts(&self) -> Option<(PathBuf, String)> {
        let artifact = corrected(&self.workspace);
        let key =
            artifact.key().filter(|key| key.starts_with(&self.analysis_key) && !self.manifest.usage.is_empty())?;
        Some((artifact.path, key))
    }

    pub(crate) fn usages(&self) -> Result<Vec<Usage>> {
        (0..self.manifest.usage.len()).map(|index| Ok(file::read(&copy(&self.workspace, index))?)).collect()
    }

    /// Where a replay's result is kept, and the key that a current one has. `None` without usage.
    fn rehearsal_file(&self) -> Option<(Artifact, String)> {
        let key = files::digest([&self.corrected_contracts()?.1, &self.hints, &self.object_key, &self.link_flags()]);
        Some((Artifact { path: self.workspace.path("usage/replay.json") }, key))
    }

    /// The key of the replay's result, if it is current.
    pub(super) fn rehearsal_key(&self) -> Option<String> {
        self.rehearsal_file().filter(|(artifact, key)| artifact.is_current(key)).map(|(_, key)| key)
    }

    /// Whether there is usage that has not been replayed on this library, under these hints.
    pub(crate) fn needs_rehearsal(&self) -> bool {
        self.rehearsal_file().is_some() && self.rehearsal_key().is_none()
    }

    pub(crate) fn rehearsal(&self) -> Option<Rehearsal> {
        let (artifact, key) = self.rehearsal_file()?;
        serde_json::from_slice(&std::fs::read(&artifact.path).ok().filter(|_| artifact.is_current(&key))?).ok()
    }

    pub(crate) fn save_rehearsal(&self, rehearsal: &Rehearsal) -> Result<()> {
        let Some((artifact, key)) = self.rehearsal_file() else { return Ok(()) };
        artifact.remake(&key, |path| files::write(path, serde_json::to_vec(rehearsal)?))
    }
}
