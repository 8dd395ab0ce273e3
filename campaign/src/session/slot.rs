//! One driver as a session sees it.

use super::budget::Budget;
use super::errands::Errands;
use super::slice::Process;
use crate::project::{Driver, Project};
use crate::workspace::corpus::Corpus;
use crate::workspace::queue::{self, Failure};
use crate::workspace::state::{DriverState, Standing};
use crate::workspace::{Kind, files};
use anyhow::Result;
use fuzzwright_wire::schema::Schema;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

/// How many inputs of one signature are examined before it is left as it is.
const MAX_ATTEMPTS: u8 = 3;
/// A driver with more failures waiting than this needs repair. A new one can then only take the place of a repeat.
const MAX_QUEUED: usize = 300;

/// One version of a driver. A repair makes another.
pub struct Edition {
    pub driver: Driver,
    pub schema: Schema,
    pub checksum: u64,
}

impl Edition {
    pub fn new(driver: Driver) -> Arc<Self> {
        Arc::new(Self { schema: driver.schema(), checksum: driver.checksum(), driver })
    }
}

/// What the processes of one driver share.
pub struct Stock {
    pub corpus: Corpus,
    /// The inputs found in this session: each one's number, and its finder's.
    pub journal: Vec<(u32, u64)>,
    /// The checksums of inputs that failed on this edition. They are not fed again.
    pub failed: HashSet<u64>,
    /// The checksums of the inputs that were made from samples.
    pub samples: HashSet<u64>,
}

pub struct Slot {
    /// The edition that the binary is, or will be, built from.
    pub edition: Arc<Edition>,
    /// A repaired edition that waits to be built.
    pub next: Option<Arc<Edition>>,
    pub built: bool,
    pub building: bool,
    /// It is no longer planned.
    pub dropped: bool,
    pub state: DriverState,
    pub stock: Arc<Mutex<Stock>>,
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
    pub queue: Vec<Failure>,
    /// The functions of which something has been learned that this edition does not know.
    pub outdated: BTreeSet<String>,
    /// The signatures of queued failures that involve those functions, and so wait for the next edition.
    pub postponed: HashSet<u64>,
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
    /// What building it and reloading its corpus last took.
    pub build_seconds: f64,
    pub reload_seconds: f64,
    /// Moments in the session, in seconds.
    pub built_at: f64,
    pub rest_until: f64,
}

impl Slot {
    pub fn open(project: &Project, edition: Arc<Edition>, mut state: DriverState) -> Result<Self> {
        let (driver, workspace) = (&edition.driver, &project.workspace);
        state.rebase(&project.binary_key(driver));
        let mut corpus = Corpus::load(&workspace.corpus(&driver.name), project.graph.counters())?;
        corpus.rebase(project.stamp(driver))?;
        let queue = queue::load(workspace, &driver.name);
        Ok(Self {
            next: None,
            built: project.has_binary(driver),
            building: false,
            dropped: false,
            state,
            stock: Arc::new(Mutex::new(Stock {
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
            edges: 0,
            barren: 0,
            died: None,
            lost: None,
            triage_seconds: 0.0,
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
        self.catch_up();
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
    }

    /// Saves a failing input for triage, unless enough like it have been.
    pub fn enqueue(&mut self, project: &Project, failure: &super::slice::Failed) -> Result<()> {
        let attempts = self.attempts.entry(failure.signature).or_default();
        if self.state.settled.contains(&failure.signature) || *attempts >= MAX_ATTEMPTS {
            return Ok(());
        }
        let queued =
            Failure::new(&project.workspace, &self.edition.driver.name, failure.kind, failure.signature, *attempts);
        if !queued.path.exists() {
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
        self.queue
            .extract_if(.., |failure| failure.signature == signature)
            .try_for_each(|failure| files::remove(&failure.path))
    }
}
