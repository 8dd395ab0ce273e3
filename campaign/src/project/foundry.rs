//! Turns a workspace's bitcode into its graph and its object. None of that needs the analysis, so the two can go on at once.

use super::counters_key;
use crate::clang::pieces::{Effort, Works};
use crate::workspace::Workspace;
use crate::workspace::corpus::{Corpus, Move};
use crate::workspace::files::{self, Artifact};
use anyhow::Result;
use fuzzwright_analyzer::listing::stem;
use fuzzwright_scheduler::Graph;
use fuzzwright_synth::instrument::{Division, instrument_in_pieces};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};

/// `library/division.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Casting {
    pub bitcode_key: String,
    pub division: Division,
}

impl Casting {
    fn artifact(workspace: &Workspace) -> Artifact {
        Artifact { path: workspace.path("library/division.json") }
    }

    pub fn saved(workspace: &Workspace) -> Option<Self> {
        let artifact = Self::artifact(workspace);
        artifact.key().and_then(|_| files::read_json(&artifact.path).ok()?)
    }
}

/// The hashes of what the functions of the build before this one do, which is often the base of a change.
pub(crate) fn earlier_behaviours(workspace: &Workspace) -> Artifact {
    Artifact { path: workspace.path("library/earlier.json") }
}

/// The functions that do something that none of their name did before.
pub(crate) fn changed<'a>(before: &BTreeMap<String, u64>, now: &'a BTreeMap<String, u64>) -> Vec<&'a str> {
    let known: HashSet<_> = before.iter().map(|(symbol, hash)| (stem(symbol), hash)).collect();
    now.iter().filter(|(symbol, hash)| !known.contains(&(stem(symbol), *hash))).map(|it| it.0.as_str()).collect()
}

pub(super) struct Foundry<'a> {
    pub works: Works<'a>,
    pub bitcode_key: &'a str,
}

impl Foundry<'_> {
    /// The key of the instrumented module, and of the object made from it.
    pub fn key(&self) -> String {
        files::digest([self.bitcode_key, self.works.tools])
    }

    fn parts(&self) -> [Artifact; 3] {
        let workspace = self.works.workspace;
        [workspace.instrumented(), Artifact { path: workspace.graph() }, Casting::artifact(workspace)]
    }

    fn saved_graph(&self) -> Option<Graph> {
        Graph::decode(&std::fs::read(self.works.workspace.graph()).ok()?).ok()
    }

    pub fn current_graph(&self) -> Option<Graph> {
        self.parts().iter().all(|part| part.is_current(&self.key())).then(|| self.saved_graph()).flatten()
    }

    pub fn instrument(&self) -> Result<Graph> {
        let ([module, encoded, casting], workspace, key) = (self.parts(), self.works.workspace, self.key());
        let is_old = |old: &Casting| old.bitcode_key != self.bitcode_key && encoded.key() == casting.key();
        let old = Casting::saved(workspace).filter(is_old).zip(self.saved_graph());
        let scratch = workspace.scratch()?;
        let out = scratch.path().join("instrumented.bc");
        let (graph, division) = instrument_in_pieces(&workspace.bitcode().path, &out)?;
        let new = Casting { bitcode_key: self.bitcode_key.to_owned(), division };
        if let Some((old, old_graph)) = &old {
            carry_coverage(workspace, (old, old_graph), (&new, &graph))?;
            let (behaviours, key) = (serde_json::to_vec(&old.division.behaviours)?, casting.key().unwrap_or_default());
            earlier_behaviours(workspace).remake(&key, |path| files::write(path, behaviours))?;
        }
        module.remake(&key, |path| {
            encoded.remake(&key, |path| files::write(path, graph.encode()))?;
            casting.remake(&key, |path| files::write(path, serde_json::to_vec(&new)?))?;
            files::rename(&out, path)
        })?;
        Ok(graph)
    }

    /// Makes the object. `None` if that was cut short.
    pub fn compile(&self) -> Result<Option<Effort>> {
        let (workspace, scratch) = (self.works.workspace, self.works.workspace.scratch()?);
        let division = Casting::saved(workspace).map(|casting| casting.division).unwrap_or_default();
        let out = scratch.path().join("library.o");
        let Some(effort) = self.works.compile(&workspace.instrumented().path, &division, &out)? else {
            return Ok(None);
        };
        workspace.object().remake(&self.key(), |path| files::rename(&out, path))?;
        self.works.prune(&division)?;
        Ok(Some(effort))
    }
}

/// By symbol, the first of each function's counters and how many it has.
fn counter_runs(graph: &Graph) -> HashMap<&str, (u32, u32)> {
    let mut runs = HashMap::new();
    for counter in 0..graph.counters() as u32 {
        runs.entry(graph.symbol_of_counter(counter).unwrap_or_default()).or_insert((counter, 0)).1 += 1;
    }
    runs
}

/// Tells each corpus where its counters are now. Those of a function that has changed are nowhere.
fn carry_coverage(workspace: &Workspace, old: (&Casting, &Graph), new: (&Casting, &Graph)) -> Result<()> {
    let (before, now) = (&old.0.division.behaviours, &new.0.division.behaviours);
    let identity = |symbol: &'_ str, count, all: &BTreeMap<String, u64>| {
        (stem(symbol).to_owned(), count, all.get(symbol).copied())
    };
    let places = counter_runs(new.1).into_iter().map(|(symbol, (first, count))| (identity(symbol, count, now), first));
    let (places, mut counters): (HashMap<_, _>, _) = (places.collect(), vec![None; old.1.counters()]);
    for (symbol, (first, count)) in counter_runs(old.1) {
        let Some(place) = places.get(&identity(symbol, count, before)) else { continue };
        (0..count).for_each(|offset| counters[(first + offset) as usize] = Some(place + offset));
    }
    let [from, to] = [old, new].map(|(casting, graph)| counters_key(&casting.bitcode_key, &graph.encode()));
    for folder in files::list(&workspace.path("drivers")).into_iter().filter(|path| path.is_dir()) {
        let path = workspace.corpus(&folder.file_name().unwrap_or_default().to_string_lossy());
        Corpus::load(&path, old.1.counters())?.carry(&Move { from, to, counters: &counters })?;
    }
    Ok(())
}
