//! Every source of contracts, and the order in which they override each other.

use super::{Driver, HINTS, Project};
use crate::clang::faulty_functions;
use crate::workspace::files::{self, Artifact};
use anyhow::{Result, anyhow};
use fuzzwright_analyzer::api::Api;
use fuzzwright_analyzer::contract::{Contracts, Fact, Source};
use fuzzwright_analyzer::library::Sibling;
use fuzzwright_synth::{emit, verify};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(super) const INFERRED: &str = "library/inferred.toml";
pub const LEARNED: &str = "learned.toml";
pub const CONTRACTS: &str = "contracts.toml";

#[derive(Clone)]
pub struct Knowledge {
    inferred: Arc<Contracts>,
    learned: Contracts,
    /// By function, why a call to it does not compile. Forgotten when the library, its headers or -l change.
    uncompilable: BTreeMap<String, String>,
    hints: Arc<Contracts>,
    siblings: Arc<[Vec<Sibling>]>,
}

impl Knowledge {
    pub fn load(project: &Project) -> Result<Self> {
        let api = &project.library.api;
        let stored = |path: std::path::PathBuf| {
            Contracts::from_stored_toml(&files::read_text(&path)?, api)
                .map_err(|error| anyhow!("{}: {error}; correct the file, or delete it", path.display()))
        };
        let list = uncompilable_list(project);
        // Older workspaces keyed the list by the analysis alone.
        let current = list.is_current(&uncompilable_key(project)) || list.is_current(&project.analysis_key);
        let uncompilable = if current { files::read_json(&list.path)? } else { None };
        Ok(Self {
            inferred: Arc::new(stored(
                project.corrected_contracts().map_or(project.workspace.path(INFERRED), |(path, _)| path),
            )?),
            learned: stored(project.workspace.path(LEARNED))?,
            uncompilable: uncompilable.unwrap_or_default(),
            hints: Arc::new(Self::parse_hints(&project.hints, &project.workspace.path(HINTS), api)?),
            siblings: project.library.siblings.as_slice().into(),
        })
    }

    pub(super) fn parse_hints(text: &str, path: &Path, api: &Api) -> Result<Contracts> {
        Contracts::from_toml(text, api).map_err(|error| anyhow!("bad hint in {}: {error}", path.display()))
    }

    /// What drivers are planned from.
    pub fn contracts(&self) -> Contracts {
        self.with_lessons(&self.learned)
    }

    /// What drivers could test before anything was learned, and no longer can.
    pub fn cost_of_lessons(&self, project: &Project) -> verify::Cost {
        verify::cost(&project.library, &self.without_lessons(), &self.contracts())
    }

    pub(crate) fn without_lessons(&self) -> Contracts {
        self.with_lessons(&Contracts::default())
    }

    fn with_lessons(&self, learned: &Contracts) -> Contracts {
        let mut contracts = Contracts::clone(&self.inferred);
        contracts.overlay(learned);
        contracts.share_ranges(&self.siblings, Source::Experiment);
        for (function, message) in &self.uncompilable {
            let reason = format!("a call to it does not compile: {message}");
            contracts.functions.entry(function.clone()).or_default().exclude =
                Some(Fact::new(reason, Source::Experiment));
        }
        contracts.overlay(&self.hints);
        contracts
    }

    /// Changes whenever [`Knowledge::contracts`] may have.
    pub fn key(&self, project: &Project) -> String {
        let uncompilable = self.uncompilable.keys().cloned().collect::<Vec<_>>().join("\n");
        let sources = [&project.analysis_key, &self.learned.to_toml(), &uncompilable, &project.hints];
        let usage = [project.corrected_contracts().map(|(_, key)| key), project.rehearsal_key()];
        files::digest(sources.into_iter().chain(&project.unlinkable.undefined).chain(usage.iter().flatten()))
    }

    /// Saves what an experiment showed, unless that forbids a recorded call. Says whether it was news.
    pub fn learn(&mut self, project: &Project, lesson: &Contracts) -> Result<bool> {
        let news = self.suppose(lesson);
        if news {
            files::write_durably(&project.workspace.path(LEARNED), self.learned.to_toml())?;
        }
        Ok(news)
    }

    /// The same, in memory alone.
    pub(crate) fn suppose(&mut self, lesson: &Contracts) -> bool {
        let before = self.learned.clone();
        if verify::against_recorded(&self.without_lessons(), lesson).is_empty() {
            self.learned.overlay(lesson);
        }
        self.learned != before
    }

    /// Excludes the functions whose calls the compiler's `log` faults in a driver. Says whether there were any.
    pub fn exclude_uncompilable(&mut self, project: &Project, driver: &Driver, log: &str) -> Result<bool> {
        let Some(plan) = driver.plan() else { return Ok(false) };
        let faults = faulty_functions(log, &driver.file_name(), &driver.source);
        let mut blamed = false;
        for (call, name) in plan.calls.iter().zip(emit::function_names(plan)) {
            if let Some(message) = faults.get(&name) {
                self.uncompilable.entry(call.function.clone()).or_insert_with(|| message.clone());
                blamed = true;
            }
        }
        if blamed {
            let json = files::to_json(&self.uncompilable)?;
            uncompilable_list(project).remake(&uncompilable_key(project), |path| files::write(path, json))?;
        }
        Ok(blamed)
    }
}

fn uncompilable_list(project: &Project) -> Artifact {
    Artifact { path: project.workspace.path("library/uncompilable.json") }
}

fn uncompilable_key(project: &Project) -> String {
    files::digest([&project.analysis_key, &project.link_flags()])
}
