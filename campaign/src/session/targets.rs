//! The functions that drivers and inputs are steered towards: those that a change touched, or else those where a lazy driver crashed.

use super::board::Board;
use crate::project::Project;
use crate::workspace::findings::{Disposition, FindingRecord};
use fuzzwright_triage::lazy::Quarry;
use fuzzwright_wire::message::Targets;
use std::collections::HashSet;
use std::sync::Arc;

/// Most lazy crashes need a state that no caller can build, so they get little.
const QUARRY_PERCENT: u32 = 15;
const CHANGE_PERCENT: u32 = 85;
const MAX_QUARRIES: usize = 16;

impl Board {
    /// Has the public drivers try for a crash that only a lazy one has shown.
    pub fn follow(&mut self, project: &Project, quarry: Quarry) {
        if !self.state.quarries.iter().any(|known| known.symbol == quarry.symbol) {
            self.state.quarries.insert(0, quarry);
            self.state.quarries.truncate(MAX_QUARRIES);
            self.aim(project);
        }
    }

    /// Works the targets out again. A function in which a public driver has crashed needs no more steering.
    pub fn aim(&mut self, project: &Project) {
        let is_shown = |quarry: &&Quarry| {
            let name = fuzzwright_analyzer::demangle(&quarry.symbol);
            let shows = |it: &FindingRecord| !it.lazy && it.fate == Disposition::Open && it.function == name;
            self.findings.values().any(shows)
        };
        let quarries: Vec<_> = self.state.quarries.iter().filter(|quarry| !is_shown(quarry)).collect();
        let (symbols, percent): (HashSet<_>, _) = match project.change.as_ref().filter(|it| !it.functions.is_empty()) {
            Some(change) => (change.functions.iter().collect(), CHANGE_PERCENT),
            None => (quarries.iter().map(|quarry| &quarry.symbol).collect(), QUARRY_PERCENT),
        };
        let functions = project.graph.functions().iter().filter(|function| symbols.contains(&function.symbol));
        let entries: Vec<_> = functions.map(|function| function.entry).collect();
        let targets = Targets {
            percent: if entries.is_empty() { 0 } else { percent },
            entries,
            words: quarries.iter().flat_map(|quarry| quarry.values.iter().cloned()).collect(),
        };
        if *self.targets != targets {
            self.chooser.aim(&targets.entries, targets.percent);
            self.targets = Arc::new(targets);
        }
    }
}
