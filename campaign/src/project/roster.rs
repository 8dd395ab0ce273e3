//! The drivers that a workspace has, planned again whenever what they were planned from changes.
//!
//! There are two rosters, because lazy drivers are planned apart and often later. A driver that leaves a roster keeps
//! its folder, so its inputs are there if it comes back.

use super::knowledge::CONTRACTS;
use super::{Design, Driver, Knowledge, Project};
use crate::clang::{self, Built};
use crate::workspace::files;
use anyhow::Result;
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_intake::Toolchain;
use fuzzwright_synth::plan::{DriverKind, Plan};
use fuzzwright_synth::planner::{self, Request};
use fuzzwright_synth::{lazy, verify};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Instant;

const PUBLIC: &str = "drivers/public.json";
const LAZY: &str = "drivers/lazy.json";

#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub drivers: Vec<Driver>,
    /// By symbol, why no driver calls a function.
    pub skipped: BTreeMap<String, String>,
    /// The digest of what it was planned from. Empty if its files are not as they were written.
    key: String,
    /// The digest of the user's selection.
    selection: String,
}

/// A roster's file.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    key: String,
    selection: String,
    /// Each driver's name, and the digest of its files.
    drivers: Vec<(String, String)>,
    skipped: BTreeMap<String, String>,
}

impl Roster {
    /// The entry and sequence drivers as they were last saved.
    pub fn saved(project: &Project) -> Result<Self> {
        Self::load(project, PUBLIC)
    }

    /// The entry and sequence drivers with every saved lesson applied, even if the run that learned it was killed.
    pub fn latest(project: &Project) -> Result<Self> {
        let (saved, knowledge) = (Self::saved(project)?, Knowledge::load(project)?);
        if saved.is_current(project, &knowledge) {
            return Ok(saved);
        }
        Ok(saved.replanned(project, &knowledge, &knowledge.contracts()))
    }

    /// The lazy drivers, if they have been built for this library and this selection.
    pub fn saved_lazy(project: &Project) -> Result<Option<Self>> {
        let key = lazy_key(project);
        if !project.selection.lazy {
            return Ok(None);
        }
        let built = |roster: &Self| roster.drivers.is_empty() || project.workspace.lazy_object().is_current(&key);
        Ok(Some(Self::load(project, LAZY)?).filter(|roster| roster.key == key && built(roster)))
    }

    fn load(project: &Project, file: &str) -> Result<Self> {
        // A damaged index is as good as none: the drivers are planned again, and find their folders.
        let json = files::read_optional(&project.workspace.path(file))?.unwrap_or_default();
        let index: Index = serde_json::from_slice(&json).unwrap_or_default();
        let mut roster =
            Self { drivers: Vec::new(), skipped: index.skipped, key: index.key, selection: index.selection };
        for (name, digest) in &index.drivers {
            let loaded = Driver::load(&project.workspace, name);
            if loaded.as_ref().is_none_or(|(_, actual)| actual != digest) {
                roster.key.clear();
            }
            roster.drivers.extend(loaded.map(|(driver, _)| driver));
        }
        Ok(roster)
    }

    fn save(&self, project: &Project, file: &str) -> Result<()> {
        let saved = self.drivers.iter().map(|driver| Ok((driver.name.clone(), driver.save(&project.workspace)?)));
        let index = Index {
            key: self.key.clone(),
            selection: self.selection.clone(),
            drivers: saved.collect::<Result<_>>()?,
            skipped: self.skipped.clone(),
        };
        files::write(&project.workspace.path(file), files::to_json(&index)?)
    }

    pub fn is_current(&self, project: &Project, knowledge: &Knowledge) -> bool {
        self.key == knowledge.key(project) && self.selection == selection_key(project)
    }

    /// Plans entry and sequence drivers afresh, keeping those of this roster unless the selection has changed.
    pub fn replanned(&self, project: &Project, knowledge: &Knowledge, contracts: &Contracts) -> Self {
        let (chosen, selection) = (&project.selection, selection_key(project));
        let mut roster = Self { key: knowledge.key(project), selection, ..Self::default() };
        if !chosen.entry && !chosen.sequence {
            return roster;
        }
        let kept = self.drivers.iter().filter_map(Driver::plan).filter(|_| self.selection == roster.selection);
        let keep = kept.map(|plan| plan.name.clone()).collect();
        let request = Request { entries: chosen.entries.clone(), entry: chosen.entry, sequence: chosen.sequence, keep };
        let rehearsal = project.rehearsal().unwrap_or_default();
        let planned = planner::plan_following(&project.linkable(), contracts, &request, &rehearsal.lead);
        roster.skipped = planned.skipped.into_iter().chain(project.unlinkable.reasons()).collect();
        // The best entry driver and the first sequence driver get a twin, unless the user has narrowed the run.
        let injects =
            project.library.checks_allocations && chosen.entry && chosen.sequence && chosen.entries.is_empty();
        let first = |kind| planned.plans.iter().find(|plan| plan.kind == kind).filter(|_| injects);
        let failing: Vec<_> =
            [DriverKind::Entry, DriverKind::Sequence].into_iter().filter_map(first).map(Plan::with_failures).collect();
        for plan in rehearsal.plan.filter(|_| chosen.sequence).into_iter().chain(planned.plans).chain(failing) {
            match verify::verify(&plan).first() {
                None => roster.drivers.push(Driver::emit(plan, &project.library.api)),
                Some(fault) => {
                    let reason = format!("the plan of {} is not valid: {fault}", plan.name);
                    roster.skipped.extend(plan.symbols().into_iter().map(|symbol| (symbol, reason.clone())));
                }
            }
        }
        for symbol in roster.drivers.iter().flat_map(Driver::symbols) {
            roster.skipped.remove(&symbol);
        }
        roster
    }

    /// Saves entry and sequence drivers with the contracts that they were planned from.
    pub fn save_with(&self, project: &Project, contracts: &Contracts) -> Result<()> {
        files::write_if_changed(&project.workspace.path(CONTRACTS), contracts.to_toml())?;
        self.save(project, PUBLIC)
    }

    /// Plans lazy drivers, and compiles the library with their hooks. `None` if that was cut short.
    pub fn build_lazy(project: &Project, toolchain: &Toolchain, deadline: Option<Instant>) -> Result<Option<Self>> {
        let workspace = &project.workspace;
        let library = project.unlinkable.remove_from(&project.library);
        let (plans, mut skipped) = lazy::plan(&workspace.bitcode().path, &library, &project.selection.lazy_entries)?;
        skipped.extend(project.unlinkable.reasons());
        let (key, object, scratch) = (lazy_key(project), workspace.lazy_object(), workspace.scratch()?);
        if !plans.is_empty() && !object.is_current(&key) {
            let hooked = scratch.path().join("hooked.bc");
            lazy::hook(&workspace.instrumented().path, &plans, &hooked)?;
            if clang::library_into(workspace, toolchain, &hooked, (&object, &key), deadline)? != Built::Done {
                return Ok(None);
            }
        }
        let mut roster = Self { skipped: skipped.into_iter().collect(), key, ..Self::default() };
        for plan in plans {
            let source = lazy::emit(&plan)?;
            roster.drivers.push(Driver::new(Design::Lazy(plan), source));
        }
        roster.save(project, LAZY)?;
        Ok(Some(roster))
    }
}

fn selection_key(project: &Project) -> String {
    let chosen = &project.selection;
    files::digest([format!("{} {}", chosen.entry, chosen.sequence)].iter().chain(&chosen.entries))
}

pub(super) fn lazy_key(project: &Project) -> String {
    let names = project.selection.lazy_entries.iter().chain(&project.unlinkable.undefined);
    files::digest([&project.object_key, &project.analysis_key].into_iter().chain(names))
}
