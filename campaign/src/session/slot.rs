//! One driver as a session sees it.

use super::amend::Amendment;
use super::budget::Budget;
use super::errands::Errands;
use super::slice::Process;
use crate::project::{Driver, Project};
use crate::workspace::corpus::Corpus;
use crate::workspace::queue::{self, QueuedFailure};
use crate::workspace::state::{DriverState, Standing};
use crate::workspace::{Kind, files};
use anyhow::Result;
use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::Draft;
use fuzzwright_wire::restriction::{Restriction, Restrictions};
use fuzzwright_wire::schema::Schema;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

/// How many inputs of one signature are examined before it is left as it is.
const MAX_ATTEMPTS: u8 = 3;
/// A driver with more failures waiting than this needs repair. A new one can then only take the place of a repeat.
const MAX_QUEUED: usize = 300;

/// One version of a driver. A repair makes another.
pub struct Edition {
    pub driver: Driver,
    pub schema: Schema,
    pub checksum: u64,
    catalog: OnceLock<Catalog>,
}

impl Edition {
    pub fn new(driver: Driver) -> Arc<Self> {
        Arc::new(Self { schema: driver.schema(), checksum: driver.checksum(), driver, catalog: OnceLock::new() })
    }

    /// Makes an input obey some restrictions, and says whether that changed it.
    pub fn obey(&self, restrictions: &Restrictions, input: &mut Vec<u8>) -> bool {
        let catalog = || self.catalog.get_or_init(|| Catalog::new(self.schema.clone()));
        !restrictions.all().is_empty() && restrictions.apply(catalog(), &mut Draft::default(), input)
    }
}

/// What the processes of one driver share.
pub struct SharedCorpus {
    pub corpus: Corpus,
    /// The inputs found in this session: each one's number, and its finder's.
    pub journal: Vec<(u32, u64)>,
    /// The checksums of inputs that failed on this edition. They are not fed again.
    pub failed: HashSet<u64>,
    /// The checksums of the inputs that were made from samples.
    pub samples: HashSet<u64>,
}

pub struct LiveDriver {
    /// The edition that the binary is, or will be, built from.
    pub edition: Arc<Edition>,
    /// A repaired edition that waits to be built.
    pub next: Option<Arc<Edition>>,
    /// How the binary is made to act like that edition meanwhile.
    pub amendment: Amendment,
    /// Its inputs can make allocations fail.
    pub injects: bool,
    pub built: bool,
    pub building: bool,
    /// It is no longer planned.
    pub dropped: bool,
    pub state: DriverState,
    pub stock: Arc<Mutex<SharedCorpus>>,
    pub parked: Vec<Process>,
    /// How many jobs are using the binary.
    pub users: usize,
    /// Inputs that the next process must run, once this edition's starting inputs have been added.
    pub backlog: Option<Vec<Vec<u8>>>,
    /// Its cursor into the shared documents.
    pub documents: usize,
    /// How many of the samples it has run, and how many it has been given.
    pub samples_run: usize,
    pub samples_given: usize,
    pub errands: Errands,
    pub queue: Vec<QueuedFailure>,
    /// The functions of which something has been learned that neither this edition nor its amendment makes up for.
    pub outdated: BTreeSet<String>,
    /// The signatures of queued failures that involve those functions, and so wait for the next edition.
    pub postponed: HashSet<u64>,
    /// The signatures of queued failures that a lesson has probably cured, which one probe will show.
    pub likely_cured: HashSet<u64>,
    /// The signatures that were settled while something was outdated. They may fail for a new reason once it is not.
    excused: HashSet<u64>,
    /// By signature, the key of the call that failed.
    calls: HashMap<u64, u32>,
    /// By signature, how many inputs have been queued.
    attempts: HashMap<u64, u8>,
    /// The edges that its inputs cover.
    pub edges: usize,
    /// Slices in a row that achieved nothing.
    pub barren: u32,
    /// Why its last process ended, if it was not asked to.
    pub died: Option<String>,
    /// Time lost to failures on this edition, and whether there have been any.
    pub lost: Option<f64>,
    pub triage_seconds: f64,
    /// How many times it has been run without the runtime.
    pub plain_runs: u64,
    pub undefined_runs: u64,
    /// What building it and reloading its corpus last took.
    pub build_seconds: f64,
    pub reload_seconds: f64,
    /// Moments in the session, in seconds.
    pub built_at: f64,
    pub rest_until: f64,
}

impl LiveDriver {
    pub fn open(project: &Project, edition: Arc<Edition>, mut state: DriverState) -> Result<Self> {
        let (driver, workspace) = (&edition.driver, &project.workspace);
        state.rebase(&project.binary_key(driver));
        let mut corpus = Corpus::load(&workspace.corpus(&driver.name), project.graph.counters())?;
        corpus.rebase(project.stamp(driver))?;
        let queue = queue::load(workspace, &driver.name);
        Ok(Self {
            next: None,
            amendment: Amendment::default(),
            injects: driver.injects(),
            built: project.has_binary(driver),
            building: false,
            dropped: false,
            state,
            stock: Arc::new(Mutex::new(SharedCorpus {
                corpus,
                journal: Vec::new(),
                failed: HashSet::new(),
                samples: HashSet::new(),
            })),
            parked: Vec::new(),
            users: 0,
            backlog: None,
            documents: 0,
            samples_run: 0,
            samples_given: 0,
            errands: Errands::default(),
            attempts: queue.iter().map(|failure| (failure.signature, failure.attempt.saturating_add(1))).collect(),
            queue,
            outdated: BTreeSet::new(),
            postponed: HashSet::new(),
            likely_cured: HashSet::new(),
            excused: HashSet::new(),
            calls: HashMap::new(),
            edges: 0,
            barren: 0,
            died: None,
            lost: None,
            triage_seconds: 0.0,
            plain_runs: 0,
            undefined_runs: 0,
            build_seconds: 0.0,
            reload_seconds: 0.0,
            built_at: 0.0,
            rest_until: 0.0,
            edition,
        })
    }

    pub fn name(&self) -> &str {
        &self.edition.driver.name
    }

    pub fn kind(&self) -> Kind {
        self.edition.driver.kind
    }

    /// Whether it still gets slices.
    pub fn is_active(&self) -> bool {
        !self.dropped && self.state.standing != Standing::Rejected
    }

    /// Whether its failures may wait for a rebuild. Near the end there may be none.
    pub fn may_wait(&self, budget: &Budget) -> bool {
        self.is_active() && !budget.closing()
    }

    /// Whether its binary may be run.
    pub fn is_ready(&self) -> bool {
        self.built && !self.building && !self.dropped
    }

    /// Moves on to an edition, and forgets what was true only of the last. Nothing may be using the binary.
    pub fn adopt(&mut self, project: &Project, edition: Arc<Edition>) -> Result<()> {
        self.likely_cured.extend(self.waiting_for_rebuild());
        self.catch_up();
        self.excused.clear();
        let mut stock = super::lock(&self.stock);
        stock.corpus.rebase(project.stamp(&edition.driver))?;
        stock.failed.clear();
        self.state.rebase(&project.binary_key(&edition.driver));
        self.attempts.clear();
        self.samples_given = self.samples_run;
        self.parked.clear();
        (self.edition, self.backlog, self.barren, self.died, self.lost) = (edition, None, 0, None, None);
        Ok(())
    }

    /// Ends a parked process. The next one runs what it had not.
    pub fn unpark(&mut self) {
        let mut process = self.parked.remove(0);
        self.backlog.get_or_insert_default().append(&mut process.unrun);
    }

    pub fn unpark_all(&mut self) {
        while !self.parked.is_empty() {
            self.unpark();
        }
    }

    /// Notes that the edition reflects every lesson that has been planned in.
    pub fn catch_up(&mut self) {
        self.outdated.clear();
        self.postponed.clear();
        self.amendment = Amendment::default();
    }

    /// Has the binary act as much like the next edition as it can, and clears the queue of what that rules out. Unless
    /// every lesson is `planned_in`, a function that the two editions call alike may still be outdated.
    pub fn amend(&mut self, planned_in: bool) -> Result<()> {
        let next = self.next.as_ref().and_then(|next| next.driver.plan());
        let Some((built, later)) = self.edition.driver.plan().zip(next) else { return Ok(()) };
        let earlier = std::mem::replace(&mut self.amendment, Amendment::between(built, later));
        let waiting = self.waiting_for_rebuild();
        self.outdated.retain(|function| !planned_in || self.amendment.differing.contains(function));
        if self.outdated.is_empty() {
            self.postponed.clear();
            self.likely_cured.extend(waiting);
            for signature in self.excused.drain() {
                self.state.settled.remove(&signature);
                self.attempts.remove(&signature);
            }
        }
        if self.amendment.restrictions != earlier.restrictions {
            self.lost = None;
            for failure in std::mem::take(&mut self.queue) {
                self.sift(failure)?;
            }
        }
        Ok(())
    }

    /// Drops a failure if its call is never made now. Otherwise it goes back in the queue, obeying the restrictions.
    fn sift(&mut self, failure: QueuedFailure) -> Result<()> {
        // A ban on order drops calls that the next edition would make, and one of those may be what fails.
        let exact =
            self.amendment.restrictions.all().iter().filter(|(_, rule)| !matches!(rule, Restriction::NotAfter(_)));
        let restrictions = &exact.cloned().collect::<Restrictions>();
        if self.calls.get(&failure.signature).is_some_and(|&call| restrictions.forbids(call)) {
            return files::remove(&failure.path);
        }
        let Some(mut input) = files::read_optional(&failure.path)? else { return Ok(()) };
        if self.edition.obey(restrictions, &mut input) {
            failure.save(&input)?;
            self.likely_cured.insert(failure.signature);
        }
        self.queue.push(failure);
        Ok(())
    }

    /// What its mutants must obey.
    pub fn restrictions(&self) -> Restrictions {
        let plan = self.edition.driver.plan();
        plan.map(|plan| self.amendment.holding_back(plan, &self.outdated)).unwrap_or_default()
    }

    /// The signatures of queued failures that involve an outdated function, as far as is known.
    pub fn waiting_for_rebuild(&self) -> HashSet<u64> {
        let calls = self.edition.driver.plan().filter(|_| !self.outdated.is_empty()).into_iter().flat_map(|p| &p.calls);
        let keys: Vec<u32> = calls.filter(|call| self.outdated.contains(&call.function)).map(|c| c.key()).collect();
        let waits = |signature: &u64| {
            self.postponed.contains(signature) || self.calls.get(signature).is_some_and(|call| keys.contains(call))
        };
        self.queue.iter().map(|failure| failure.signature).filter(waits).collect()
    }

    /// Saves a failing input for triage, unless enough like it have been.
    pub fn enqueue(&mut self, project: &Project, failure: &super::slice::Failed) -> Result<()> {
        // A process may have been in the middle of a slice when it was restricted.
        if self.amendment.restrictions.forbids(failure.call) {
            return Ok(());
        }
        self.calls.insert(failure.signature, failure.call);
        self.state.is_greedy |= failure.kind == crate::process::FailureKind::Memory;
        let attempts = self.attempts.entry(failure.signature).or_default();
        if self.state.settled.contains(&failure.signature) || *attempts >= MAX_ATTEMPTS {
            return Ok(());
        }
        let queued = QueuedFailure::new(
            &project.workspace,
            &self.edition.driver.name,
            failure.kind,
            failure.signature,
            *attempts,
        );
        // One that was set aside on disk, as being from before a change, has now been seen since.
        if !self.queue.contains(&queued) && (!queued.path.exists() || project.change.is_some()) {
            if self.queue.len() >= MAX_QUEUED {
                let Some(repeat) = queue::to_displace(&self.queue, *attempts) else { return Ok(()) };
                files::remove(&self.queue.remove(repeat).path)?;
            }
            queued.save(&failure.input)?;
            self.queue.push(queued);
        }
        *attempts += 1;
        Ok(())
    }

    /// Drops the other inputs with a signature, and takes no more.
    pub fn settle(&mut self, signature: u64) -> Result<()> {
        self.state.settled.insert(signature);
        self.excused.extend((!self.outdated.is_empty()).then_some(signature));
        self.queue
            .extract_if(.., |failure| failure.signature == signature)
            .try_for_each(|failure| files::remove(&failure.path))
    }
}
