//! The part of a library that needs symbols which nothing defines. Drivers are planned and linked without it.

use super::{Driver, Prepared, Project, Roster};
use crate::clang::Undefined;
use crate::text::count;
use crate::workspace::files::{self, Artifact};
use anyhow::Result;
use fuzzwright_analyzer::library::Library;
use fuzzwright_analyzer::{demangle, dependents};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Unlinkable {
    pub undefined: Vec<String>,
    /// By symbol, each function or variable that leads to one of those, and which.
    pub dependents: BTreeMap<String, String>,
}

impl Unlinkable {
    /// What was found for this library and these link flags. If the file is lost, the next link finds it again.
    pub(super) fn saved(project: &Project) -> Self {
        let (file, key) = record(project);
        file.is_current(&key).then(|| files::read_json(&file.path).ok()?).flatten().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.undefined.is_empty()
    }

    /// The library as planners are to see it, with none of these functions to call.
    pub(super) fn remove_from<'a>(&self, library: &'a Library) -> Cow<'a, Library> {
        if self.is_empty() {
            return Cow::Borrowed(library);
        }
        let mut library = library.clone();
        library.api.functions.retain(|function| !self.dependents.contains_key(&function.symbol));
        for function in &mut library.functions {
            function.foreign |= self.dependents.contains_key(&function.symbol);
        }
        Cow::Owned(library)
    }

    /// By symbol, why no driver calls a function.
    pub(super) fn reasons(&self) -> impl Iterator<Item = (String, String)> {
        let reason =
            |needed| format!("it needs `{}`, which nothing defines; link its library with -l", demangle(needed));
        self.dependents.iter().map(move |(symbol, needed)| (symbol.clone(), reason(needed)))
    }

    /// What to tell the user, if anything is left out.
    pub(super) fn note(&self, library: &Library) -> Option<String> {
        let lost = library.functions.iter().filter(|f| self.dependents.contains_key(&f.symbol)).count();
        let (lost, why) = (count(lost, "function"), Undefined(self.undefined.clone()));
        (!self.is_empty()).then(|| format!("left out {lost}, since {why}"))
    }
}

/// Has the project go on without what needs the symbols in a link's `error`. Its rosters are then out of date.
///
/// Any other error is passed on. So is this one if drivers would lose most of the functions that they call, since then a
/// `-l` has been forgotten, and fuzzing the rest would be of little use.
pub(super) fn leave_out(prepared: &mut Prepared, error: anyhow::Error) -> Result<()> {
    let Prepared { project, knowledge, roster, lazy, .. } = prepared;
    let Undefined(mut undefined) = error.downcast()?;
    let repeated = undefined.iter().any(|symbol| project.unlinkable.undefined.contains(symbol));
    undefined.extend(project.unlinkable.undefined.iter().cloned());
    let Some(dependents) = dependents(&project.workspace.bitcode().path, &undefined)?.filter(|_| !repeated) else {
        return Err(Undefined(undefined).into());
    };
    project.unlinkable = Unlinkable { undefined, dependents };

    let called = |roster: &Roster| roster.drivers.iter().flat_map(Driver::symbols).collect::<BTreeSet<_>>();
    let (before, mut after) = match lazy {
        Some(lazy) if roster.drivers.is_empty() => (called(lazy), called(lazy)),
        _ => (called(roster), called(&roster.replanned(project, knowledge, &knowledge.contracts()))),
    };
    after.retain(|symbol| !project.unlinkable.dependents.contains_key(symbol));
    if after.len() * 2 < before.len() {
        return Err(Undefined(project.unlinkable.undefined.clone()).into());
    }
    *lazy = None;
    let (file, key) = record(project);
    file.remake(&key, |path| files::write(path, files::to_json(&project.unlinkable)?))
}

/// The file that holds an [`Unlinkable`], and the digest of what it depends on.
fn record(project: &Project) -> (Artifact, String) {
    let key = files::digest([&project.object_key, &project.link_flags()]);
    (Artifact { path: project.workspace.path("library/unlinkable.json") }, key)
}
