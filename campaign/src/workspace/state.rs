//! What a campaign has done so far: each driver's standing, the time spent, and what was explained away.

use super::{Workspace, files};
use anyhow::Result;
use fuzzwright_report::{Accounts, Explained, Sample};
use fuzzwright_triage::lazy::Quarry;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The timeline is thinned when it grows past this, so that a long campaign's state stays small.
const MAX_SAMPLES: usize = 512;
/// A driver dies early if it has lost this many processes, and they passed fewer inputs than this each.
const EARLY_DEATHS: u64 = 3;
const SHORT_LIFE: u64 = 20;

/// `state.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The build of the library that the timeline is about.
    pub library: String,
    pub drivers: BTreeMap<String, DriverState>,
    pub time: Accounts,
    pub timeline: Vec<Sample>,
    pub explained: Vec<Explained>,
    pub notes: Vec<String>,
    /// How many times drivers have been run, so that a resumed run with the same seed does not repeat itself.
    pub runs: u64,
    /// Absent until drivers have been run.
    pub last_run: Option<Run>,
    /// The crashes of lazy drivers that the others are steered towards, newest first.
    pub quarries: Vec<Quarry>,
}

/// How well one session went, for its warnings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Whether it was to fuzz, and not only to try drivers.
    pub fuzzing: bool,
    /// Where [`State::time`] stood when it began.
    pub time_before: Accounts,
    /// The drivers that got a slice.
    pub drivers: BTreeMap<String, Effort>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Effort {
    /// Inputs that ran to their end.
    pub passed: u64,
    /// Processes that ended without being asked to, and why the last one did.
    pub deaths: u64,
    pub last_words: String,
    pub lost_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    #[default]
    Untried,
    Kept,
    Rejected,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DriverState {
    /// The build of the driver that `standing` and `settled` are about.
    pub build: String,
    pub standing: Standing,
    pub reason: String,
    pub executions: u64,
    pub failures: u64,
    pub cpu_seconds: f64,
    pub share_reason: String,
    /// The digest of the sample documents that it has run.
    pub seeds: String,
    /// The signatures of failures that need no more examining.
    pub settled: BTreeSet<u64>,
    /// How many edges it first covered with a sample document. Absent until it has run one.
    pub sample_edges: Option<usize>,
    /// What shows that its inputs name files, commands or hosts in a way that no role describes.
    pub names_outside: Option<String>,
    /// An input has made the library ask for a very large block.
    pub is_greedy: bool,
}

impl Effort {
    pub(crate) fn dies_early(&self) -> bool {
        self.deaths >= EARLY_DEATHS && self.passed < self.deaths * SHORT_LIFE
    }
}

impl DriverState {
    /// Forgets what was known about another build. A driver that was kept stays so until it shows otherwise.
    pub fn rebase(&mut self, build: &str) {
        if self.build != build {
            self.build = build.to_owned();
            self.settled.clear();
            self.pardon();
        }
    }

    /// Gives a rejected driver another trial.
    pub(crate) fn pardon(&mut self) {
        if self.standing == Standing::Rejected {
            (self.standing, self.reason) = (Standing::Untried, String::new());
        }
    }

    pub fn reject(&mut self, reason: String) {
        (self.standing, self.reason) = (Standing::Rejected, reason);
    }
}

impl State {
    pub fn load(workspace: &Workspace) -> Result<Self> {
        Ok(files::read_json(&workspace.path("state.json"))?.unwrap_or_default())
    }

    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        files::write(&workspace.path("state.json"), files::to_json(self)?)
    }

    /// Adds a point to the timeline. A flat stretch keeps only its ends.
    pub fn sample(&mut self, sample: Sample) {
        let level = |other: &Sample| (other.covered, other.lazy_only) == (sample.covered, sample.lazy_only);
        if self.timeline.last_chunk::<2>().is_some_and(|last| last.iter().all(level)) {
            self.timeline.pop();
        }
        if self.timeline.len() >= MAX_SAMPLES {
            let step = sample.seconds / (MAX_SAMPLES / 2) as f64;
            self.timeline.dedup_by(|later, earlier| later.seconds - earlier.seconds < step);
        }
        self.timeline.push(sample);
    }

    /// Lists a failure as explained, unless the same explanation is there already.
    pub fn explain(&mut self, new: Explained) {
        if !self.explains(&new) {
            self.explained.push(new);
        }
    }

    pub(crate) fn explains(&self, new: &Explained) -> bool {
        self.explained.iter().any(|old| (&old.function, &old.evidence) == (&new.function, &new.evidence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_stays_small_and_keeps_its_ends() {
        let mut state = State::default();
        for second in 0..10_000 {
            state.sample(Sample { seconds: second as f64, covered: second.min(9_000), lazy_only: 0 });
        }
        assert!((MAX_SAMPLES / 4..=MAX_SAMPLES).contains(&state.timeline.len()));
        assert_eq!((state.timeline[0].seconds, state.timeline.last().unwrap().seconds), (0.0, 9_999.0));
    }
}
