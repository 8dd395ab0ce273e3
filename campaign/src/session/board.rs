//! The state that a session's jobs share, behind one lock. A job takes a task from it, works unlocked, and reports back.

use super::budget::Budget;
use super::shared::{Counters, Documents};
use super::slot::{Edition, LiveDriver};
use super::{Mode, Options, lock};
use crate::choose::Chooser;
use crate::progress::Status;
use crate::project::{Knowledge, Project, Roster};
use crate::triage::Verdict;
use crate::workspace::findings::{self, Disposition, FindingRecord};
use crate::workspace::state::{Run, Standing, State};
use crate::workspace::{Kind, queue};
use anyhow::Result;
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_report::{Accounts, Sample};
use fuzzwright_triage::results::Inquiry;
use fuzzwright_wire::message::Targets;
use fuzzwright_wire::seed;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

/// How many of a resumed driver's newest inputs give their documents to the others.
const DOCUMENTS_ON_RESUMING: usize = 16;

/// The seconds that this session has spent on each sort of work that has a budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub triage: f64,
    pub repair: f64,
    pub first_builds: f64,
    pub failures: f64,
    pub lazy: f64,
    /// Inputs that were tried as a warm-up, in vain.
    pub long_shots: f64,
    /// Names that were looked into, in vain.
    pub watching: f64,
    pub plain: f64,
    pub undefined: f64,
    pub injecting: f64,
    pub results: f64,
    /// The part of `triage` that went on timeouts and huge allocations.
    pub slow_failures: f64,
}

pub struct Board {
    pub budget: Budget,
    pub chooser: Chooser,
    pub slots: Vec<LiveDriver>,
    pub knowledge: Knowledge,
    /// All of `knowledge` laid together, which may be ahead of the plans.
    pub contracts: Arc<Contracts>,
    pub roster: Arc<Roster>,
    /// When the oldest lesson that no plan reflects was learned.
    pub unplanned_since: Option<f64>,
    pub replanning: bool,
    /// When the last planning ended, and how long it took.
    pub last_replan: (f64, f64),
    /// Lazy drivers are wanted, and have not been planned.
    pub lazy_pending: bool,
    /// By cause.
    pub findings: BTreeMap<String, FindingRecord>,
    /// By cause, how many times it has been diagnosed in this session.
    pub diagnoses: HashMap<String, u32>,
    /// The causes of findings that must be checked against a changed library, hint or driver.
    pub rechecks: BTreeSet<String>,
    /// Counters hit through public calls, and by any driver.
    pub public: Counters,
    pub any: Counters,
    pub documents: Documents,
    pub targets: Arc<Targets>,
    /// Absent while a job works on it.
    pub inquiry: Option<Box<Inquiry>>,
    /// The drivers in it are those with no slot: each slot holds its own.
    pub state: State,
    pub spent: Spent,
    pub executions: u64,
    pub processes: u64,
    /// How many tasks are under way.
    pub running: usize,
    pub finished: bool,
    pub error: Option<anyhow::Error>,
    /// Where the timeline stood when the session began.
    epoch: f64,
}

impl Board {
    pub fn new(
        project: &Project,
        options: &Options,
        knowledge: Knowledge,
        roster: Roster,
        mut state: State,
    ) -> Result<Self> {
        state.runs += 1;
        state.last_run = Some(Run { fuzzing: options.mode == Mode::Fuzz, time_before: state.time, ..Run::default() });
        let mut board = Self {
            budget: Budget::new(options.time, options.jobs),
            chooser: Chooser::new(options.policy, project.graph.clone()),
            slots: Vec::new(),
            contracts: Arc::new(knowledge.contracts()),
            knowledge,
            roster: Arc::new(roster),
            unplanned_since: None,
            replanning: false,
            last_replan: (0.0, 0.0),
            lazy_pending: project.selection.lazy && (project.change.is_none() || project.selection.lazy_demanded),
            findings: findings::load(&project.workspace)?
                .into_iter()
                .map(|record| (record.cause.clone(), record))
                .collect(),
            diagnoses: HashMap::new(),
            rechecks: BTreeSet::new(),
            public: Counters::new(project.graph.counters()),
            any: Counters::new(project.graph.counters()),
            documents: Documents::default(),
            targets: Arc::default(),
            inquiry: Some(Box::default()),
            epoch: state.timeline.last().map_or(0.0, |sample| sample.seconds),
            state,
            spent: Spent::default(),
            executions: 0,
            processes: 0,
            running: 0,
            finished: false,
            error: None,
        };
        for driver in board.roster.clone().drivers.iter().cloned() {
            board.add(project, Edition::new(driver))?;
        }
        board.note_stale_findings(project);
        board.aim(project);
        Ok(board)
    }

    /// Gives a driver a slot, with whatever it achieved in earlier sessions.
    pub fn add(&mut self, project: &Project, edition: Arc<Edition>) -> Result<()> {
        let state = self.state.drivers.get(&edition.driver.name).cloned().unwrap_or_default();
        let mut slot = LiveDriver::open(project, edition, state)?;
        let (index, lazy) = (self.slots.len(), slot.kind() == Kind::Lazy);
        // Failures from before a change are no part of checking it. They stay on disk for a later run.
        slot.queue.retain(|_| project.change.is_none());
        let stock = slot.stock.clone();
        let corpus = &lock(&stock).corpus;
        let counters = corpus.counters();
        slot.edges = counters.len();
        self.chooser.add_driver(slot.name(), &slot.edition.driver.symbols(), lazy || slot.injects);
        self.chooser.record(slot.name(), Duration::ZERO, 0, &counters);
        if !slot.is_active() {
            self.chooser.retire(slot.name());
        }
        self.cover(lazy, &counters);
        let inputs: Vec<_> = corpus.minimized().filter(|_| !lazy).collect();
        for input in inputs.iter().rev().take(DOCUMENTS_ON_RESUMING) {
            seed::documents(&slot.edition.schema, input).iter().for_each(|text| self.documents.add(Some(index), text));
        }
        self.slots.push(slot);
        Ok(())
    }

    pub fn add_lazy(&mut self, project: &Project, roster: Roster) -> Result<()> {
        self.lazy_pending = false;
        roster.drivers.into_iter().try_for_each(|driver| self.add(project, Edition::new(driver)))
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        self.slots.iter().position(|slot| slot.name() == name)
    }

    /// Records counters. Says whether any is new to public calls.
    pub fn cover(&mut self, lazy: bool, counters: &[u32]) -> bool {
        self.any.add(counters);
        !lazy && self.public.add(counters)
    }

    /// Whether any entry or sequence driver still gets slices.
    pub fn has_public_drivers(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_active() && slot.kind() != Kind::Lazy)
    }

    /// The coverage that the session is after.
    pub fn covered(&self) -> usize {
        if self.has_public_drivers() { self.public.count() } else { self.any.count() }
    }

    /// Notes that `knowledge` has grown.
    pub fn learned(&mut self) {
        self.contracts = Arc::new(self.knowledge.contracts());
        self.unplanned_since.get_or_insert(self.budget.elapsed);
    }

    pub fn reject(&mut self, index: usize, reason: String) {
        let slot = &mut self.slots[index];
        slot.state.reject(reason);
        slot.parked.clear();
        self.chooser.retire(slot.name());
    }

    /// Lists the findings that rest on something that has changed. A proven bug does not rest on its driver.
    pub fn note_stale_findings(&mut self, project: &Project) {
        let matters = |record: &&FindingRecord| project.change.is_none() || record.verdict == Verdict::Bug;
        for record in self.findings.values().filter(|record| !record.needs_ubsan()).filter(matters) {
            let driver = self.index(&record.driver).map(|index| self.slots[index].edition.checksum);
            let now = project.basis(driver.unwrap_or(record.basis.driver));
            let repaired =
                now.driver != record.basis.driver && record.fate == Disposition::Open && record.verdict != Verdict::Bug;
            if repaired || now.library != record.basis.library || now.hints != record.basis.hints {
                self.rechecks.insert(record.cause.clone());
            }
        }
    }

    pub fn accounts(&mut self) -> &mut Accounts {
        &mut self.state.time
    }

    pub fn sample(&mut self) {
        let (covered, seconds) = (self.public.count(), self.epoch + self.budget.elapsed);
        self.state.sample(Sample { seconds, covered, lazy_only: self.any.count() - covered });
    }

    /// The state as it should be saved.
    pub fn snapshot(&self) -> State {
        let mut state = self.state.clone();
        state.time.scheduling += self.chooser.spent().as_secs_f64();
        for slot in &self.slots {
            let mut saved = slot.state.clone();
            if slot.backlog.is_some() || saved.share_reason.is_empty() {
                saved.share_reason = self.chooser.explain(slot.name());
            }
            state.drivers.insert(slot.name().to_owned(), saved);
        }
        state
    }

    pub fn status(&self, project: &Project, total: Duration) -> Status {
        let open = || self.findings.values().filter(|record| record.fate == Disposition::Open);
        let bugs = open().filter(|record| record.verdict == Verdict::Bug).count();
        let slots = || self.slots.iter().filter(|slot| !slot.dropped);
        Status {
            elapsed: Duration::from_secs_f64(self.budget.elapsed).min(total),
            total,
            covered: self.covered(),
            edges: project.graph.counters(),
            executions: self.executions,
            kept: slots().filter(|slot| slot.state.standing == Standing::Kept).count(),
            drivers: slots().count(),
            bugs,
            other_findings: open().count() - bugs,
            queued: slots().map(|slot| queue::distinct(&slot.queue)).sum(),
        }
    }
}
