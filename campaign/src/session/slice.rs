//! One slice of fuzzing: bring a process up to date, run it, and share what it found. A driver's first slices are its
//! trial.

use super::board::Board;
use super::errands::Errand;
use super::slot::{Edition, LiveDriver, SharedCorpus};
use super::{Session, budget, lock};
use crate::process::{Event, FailureKind, Fuzzer, Launch, SLOW_START, Slice};
use crate::project::Design;
use crate::text::{count, one_line};
use crate::workspace::files::checksum;
use crate::workspace::state::Standing;
use crate::workspace::{Kind, queue};
use anyhow::Result;
use fuzzwright_wire::message::Targets;
use fuzzwright_wire::restriction::Restrictions;
use fuzzwright_wire::seed::{self, Seeder};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A driver is rejected after this many slices in a row that achieve nothing.
const MAX_BARREN: u32 = 3;
/// In how many ways a sample document is offered to a sequence driver.
const SEED_VARIANTS: u64 = 8;
/// A sample that is longer than this is offered in two.
const LONG_SEED: usize = 64 << 10;
/// Samples are given to a driver in batches of about this size, so that neither side holds them all.
const SEED_BATCH: usize = 1 << 20;
/// A driver that keeps a slice waiting this long, and never starts, gets no second chance in the session.
const HUNG: Duration = Duration::from_secs(3);
/// Other drivers' documents may take this part of a slice, going by the driver's usual speed.
const SHARING: f64 = 0.25;
const LEAST_SHARED: usize = 32;
const INHERITED: usize = 200;
/// A driver that loses time to failures rests for this many times as long, if the session is losing too much.
const REST_FACTOR: f64 = 12.0;

/// A fuzzing process, and how much it has been told.
pub struct Process {
    fuzzer: Fuzzer,
    number: u64,
    /// Its cursors into the shared counters and its driver's journal.
    counters: usize,
    journal: usize,
    restrictions: Restrictions,
    targets: Arc<Targets>,
    /// Inputs that it was fed and may not have run, other than the corpus.
    pub unrun: Vec<Vec<u8>>,
    /// It has not yet run all that it started with.
    loading: Option<Start>,
}

/// Why a process had to load its corpus, which says whose time that is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Scheduled,
    AfterFailure,
    AfterRepair,
}

pub struct Failed {
    pub input: Vec<u8>,
    pub signature: u64,
    pub kind: FailureKind,
    /// The key of the call that it failed in, or 0.
    pub call: u32,
}

/// What a slice takes from the board.
struct Brief {
    edition: Arc<Edition>,
    stock: Arc<Mutex<SharedCorpus>>,
    process: Option<Process>,
    number: u64,
    seed: u64,
    start: Start,
    /// `None` if the edition has not had its starting inputs.
    backlog: Option<Vec<Vec<u8>>>,
    /// The samples that it is to run now.
    samples: Range<usize>,
    warm_up: Option<Arc<[u8]>>,
    documents: Vec<Arc<[u8]>>,
    counters: (Vec<u32>, usize),
    /// What fed inputs must obey, and what mutants must. Only mutants lose calls that are held back for a while, since a
    /// stored input gets no second run.
    for_fed: Restrictions,
    for_mutants: Restrictions,
    targets: Arc<Targets>,
}

#[derive(Default)]
struct Harvest {
    /// Inputs with counters that are new to their driver: each one's number, and the counters.
    found: Vec<(u32, Vec<u32>)>,
    failed: Vec<Failed>,
    outputs: Vec<Vec<u8>>,
    /// The time that fed inputs took, as far as it is known.
    fed_seconds: f64,
    /// How many of those counters came with a sample.
    sample_edges: usize,
    /// The first input that was slow enough to have done the library's start-up work.
    slow: Option<Vec<u8>>,
}

impl Session<'_> {
    pub(super) fn slice(&self, index: usize, duration: Duration) -> Result<()> {
        let started = Instant::now();
        let mut brief = self.board().brief(self, index, duration);
        let mut process = self.ready(&mut brief)?;
        let setup = started.elapsed().as_secs_f64();
        let (mut harvest, mut saved) = (Harvest::default(), Ok(()));
        let slice = process.fuzzer.run_slice(duration, |event| {
            if saved.is_ok() {
                saved = harvest.take(event, &mut lock(&brief.stock), process.number);
            }
        })?;
        saved?;
        process.unrun.drain(..process.unrun.len().saturating_sub(slice.pending_inputs));
        let loading = process.loading;
        let loaded = slice.pending_inputs == 0 && slice.died.is_none() && process.loading.take().is_some();
        if loaded {
            lock(&brief.stock).corpus.mark_measured()?;
        }

        let mut board = self.board();
        let seconds = started.elapsed().as_secs_f64();
        let reload = loading.map(|start| (start, if loaded { setup + harvest.fed_seconds } else { seconds }));
        board.account(index, &slice, (seconds, setup), reload);
        board.share(index, &slice, &harvest, started.elapsed());
        let slot = &mut board.slots[index];
        harvest.failed.iter().try_for_each(|failure| slot.enqueue(self.project, failure))?;
        slot.state.sample_edges.iter_mut().for_each(|edges| *edges += harvest.sample_edges);
        if slice.pending_inputs == 0 && slice.died.is_none() {
            slot.samples_run = slot.samples_run.max(brief.samples.end);
            if slot.samples_run == self.seeds.len() && slot.state.seeds != self.seeds_key {
                slot.state.seeds.clone_from(&self.seeds_key);
            }
        }
        harvest.slow.iter().for_each(|input| slot.errands.offer_warm_up(input));
        let reaching = process.fuzzer.take_reaching().into_iter().filter(|_| slot.kind() != Kind::Lazy);
        slot.errands.waiting.extend(reaching.map(Errand::Watch).collect::<Vec<_>>());
        match &slice.died {
            Some(_) => slot.backlog.get_or_insert_default().append(&mut process.unrun),
            None => slot.parked.push(process),
        }
        board.judge(index, &slice, &harvest, started.elapsed());
        board.evict(self.max_parked);
        self.set_up_once(&mut board, index)
    }

    /// A process that has been told everything in the brief.
    fn ready(&self, brief: &mut Brief) -> Result<Process> {
        let (edition, schema) = (&brief.edition, &brief.edition.schema);
        let mut stock = lock(&brief.stock);
        let obeying = |mut input: Vec<u8>| {
            edition.obey(&brief.for_fed, &mut input);
            input
        };
        let mut process = match brief.process.take() {
            Some(process) => process,
            None => {
                let launch = Launch {
                    binary: &self.project.workspace.binary(&edition.driver.name).path,
                    scratch: self.scratch,
                    schema,
                    graph: &self.project.encoded_graph,
                    tokens: &edition.driver.dictionary(&self.project.library.tokens),
                    seed: brief.seed,
                    policy: &self.options.policy.to_string(),
                };
                let mut fuzzer =
                    Fuzzer::start_by(&self.options.sandbox, &launch, brief.warm_up.as_deref(), self.deadline)?;
                fuzzer.feed(stock.corpus.in_order_to_run().map(<[u8]>::to_vec).map(obeying));
                let (number, journal) = (brief.number, stock.journal.len());
                let ((restrictions, targets), loading) = (Default::default(), Some(brief.start));
                Process { fuzzer, number, counters: 0, journal, restrictions, targets, unrun: Vec::new(), loading }
            }
        };
        if process.restrictions != brief.for_mutants {
            process.restrictions.clone_from(&brief.for_mutants);
            process.fuzzer.restrict(brief.for_mutants.clone());
        }
        if process.targets != brief.targets && edition.driver.kind != Kind::Lazy {
            process.targets = brief.targets.clone();
            process.fuzzer.aim(Targets::clone(&brief.targets));
        }
        let variants = |most| if edition.driver.kind == Kind::Sequence { most } else { 1 };
        let mut seeder = None;
        let mut wrap = |text: &[u8], way| seeder.get_or_insert_with(|| Seeder::new(schema)).with_document(text, way);
        let mut inputs = brief.backlog.take().unwrap_or_else(|| match &edition.driver.design {
            Design::Calls(_) => seed::starting_inputs(schema),
            Design::Lazy(plan) => plan.starting_inputs(),
        });
        for text in &self.seeds[brief.samples.clone()] {
            let ways = 0..variants(if text.len() > LONG_SEED { 2 } else { SEED_VARIANTS });
            for input in ways.map(|way| wrap(text, way)).filter(|input| !input.is_empty()).map(obeying) {
                stock.samples.insert(checksum(&input));
                inputs.push(input);
            }
        }
        for text in &brief.documents {
            let ways = [0, checksum(text) | 1].into_iter().take(variants(2) as usize);
            inputs.extend(ways.map(|way| wrap(text, way)).filter(|input| !input.is_empty()));
        }
        for number in brief.samples.clone().filter(|_| edition.driver.kind == Kind::Entry) {
            let seeder = seeder.get_or_insert_with(|| Seeder::new(schema));
            for input in super::samples::other_ways(seeder, &self.seeds, number).into_iter().map(obeying) {
                stock.samples.insert(checksum(&input));
                inputs.push(input);
            }
        }
        let news = &stock.journal[std::mem::replace(&mut process.journal, stock.journal.len())..];
        let of_siblings = news.iter().filter(|(_, finder)| *finder != process.number);
        inputs.extend(of_siblings.map(|(number, _)| stock.corpus.input(*number).to_vec()));
        let inputs: Vec<_> =
            inputs.into_iter().map(obeying).filter(|input| !stock.failed.contains(&checksum(input))).collect();
        process.unrun.extend(inputs.iter().cloned());
        process.fuzzer.feed(inputs);
        process.fuzzer.covered_elsewhere(&brief.counters.0);
        process.counters = brief.counters.1;
        Ok(process)
    }
}

impl Harvest {
    fn take(&mut self, event: Event, stock: &mut SharedCorpus, finder: u64) -> Result<()> {
        match event {
            Event::Found { input, features, fed, micros } => {
                if fed {
                    self.fed_seconds += f64::from(micros) / 1e6;
                }
                if u128::from(micros) >= SLOW_START.as_micros() {
                    self.slow.get_or_insert_with(|| input.clone());
                }
                if let Some((number, counters)) = stock.corpus.offer(&input, &features)? {
                    if fed && stock.samples.contains(&checksum(&input)) {
                        self.sample_edges += counters.len();
                    }
                    stock.journal.push((number, finder));
                    self.found.extend((!counters.is_empty()).then_some((number, counters)));
                }
            }
            Event::Failed { input, signature, kind, call_key } => {
                // A process's first input is the empty one, which gives the library no other reason to be slow.
                if kind == FailureKind::Timeout && input.is_empty() {
                    self.slow = Some(Vec::new());
                }
                stock.corpus.mark_failed(&input)?;
                stock.failed.insert(checksum(&input));
                self.failed.push(Failed { input, signature, kind, call: call_key });
            }
            Event::Output(document) => self.outputs.push(document),
        }
        Ok(())
    }
}

impl Board {
    fn brief(&mut self, session: &Session, index: usize, duration: Duration) -> Brief {
        self.processes += 1;
        self.inherit(index);
        let slot = &mut self.slots[index];
        let process = slot.parked.pop();
        let mut cursor = process.as_ref().map_or(0, |process| process.counters);
        let counters = if slot.kind() == Kind::Lazy { &self.any } else { &self.public }.since(&mut cursor);
        let speed = slot.state.executions as f64 / slot.state.cpu_seconds.max(0.01);
        let limit = LEAST_SHARED.max((speed * duration.as_secs_f64() * SHARING) as usize);
        let idle = process.as_ref().is_none_or(|process| process.unrun.is_empty());
        let caught_up = idle && slot.kind() != Kind::Lazy;
        let first = slot.samples_given;
        if idle && slot.state.seeds != session.seeds_key {
            slot.samples_given += batch(&session.seeds[first..]);
        }
        if slot.samples_given > first && slot.kind() != Kind::Lazy && !slot.injects {
            slot.state.sample_edges.get_or_insert(0);
        }
        let numbers = [session.options.seed, self.state.runs, self.processes].map(u64::to_le_bytes);
        Brief {
            edition: slot.edition.clone(),
            stock: slot.stock.clone(),
            number: self.processes,
            seed: checksum(numbers.as_flattened()),
            start: match (&slot.died, &slot.backlog) {
                (Some(_), _) => Start::AfterFailure,
                (None, None) if slot.reload_seconds > 0.0 => Start::AfterRepair,
                _ => Start::Scheduled,
            },
            backlog: slot.backlog.replace(Vec::new()),
            samples: first..slot.samples_given,
            warm_up: slot.errands.warm_up.clone(),
            documents: self.documents.since(&mut slot.documents, index, if caught_up { limit } else { 0 }),
            counters: (counters, cursor),
            for_fed: slot.amendment.restrictions.clone(),
            for_mutants: slot.restrictions(),
            targets: self.targets.clone(),
            process,
        }
    }

    /// A driver that injects failures starts from the best inputs of the one that it is the twin of.
    fn inherit(&mut self, index: usize) {
        let slot = &self.slots[index];
        let twin = slot.name().strip_prefix("failing_").filter(|_| slot.injects && slot.backlog.is_none());
        let Some(twin) = twin.and_then(|name| self.index(name)).map(|twin| self.slots[twin].stock.clone()) else {
            return;
        };
        let mut inputs = seed::starting_inputs(&slot.edition.schema);
        inputs.extend(lock(&twin).corpus.ranked().iter().take(INHERITED).map(|(input, _)| input.to_vec()));
        self.slots[index].backlog = Some(inputs);
    }

    /// Books a slice's time. `reload` is the part that went on loading a corpus, and why.
    fn account(&mut self, index: usize, slice: &Slice, (seconds, setup): (f64, f64), reload: Option<(Start, f64)>) {
        let slot = &mut self.slots[index];
        slot.state.executions += slice.executions;
        slot.state.failures += slice.failures;
        slot.state.cpu_seconds += slice.cpu_seconds;
        self.executions += slice.executions;

        let mut left = seconds;
        let mut take = |part: f64| {
            let part = part.min(left);
            left -= part;
            part
        };
        let (mut lost, mut scheduling) = (take(slice.lost_seconds), take(slice.scheduling_seconds));
        match reload {
            Some((Start::AfterFailure, part)) => lost += take(part),
            Some((Start::AfterRepair, part)) => {
                let part = take(part);
                self.state.time.compiling += part;
                self.spent.repair += part;
            }
            Some((Start::Scheduled, _)) | None => scheduling += take(setup),
        }
        self.state.time.failures += lost;
        self.state.time.scheduling += scheduling;
        self.state.time.fuzzing += left;
        self.spent.failures += lost;
        let effort = self.state.last_run.get_or_insert_default().drivers.entry(slot.name().to_owned()).or_default();
        effort.passed += slice.executions.saturating_sub(slice.failures + u64::from(slice.died.is_some()));
        effort.lost_seconds += lost;
        if let Some(words) = &slice.died {
            (effort.deaths, effort.last_words) = (effort.deaths + 1, words.clone());
        }

        // Loading a corpus again costs about what running each of its inputs does.
        let inputs = lock(&slot.stock).corpus.minimized().count() as f64;
        slot.reload_seconds = f64::EPSILON + inputs * slot.state.cpu_seconds / slot.state.executions.max(1) as f64;
        if slice.failures > 0 || slice.died.is_some() {
            *slot.lost.get_or_insert_default() += lost;
        }
        if !self.budget.allows(budget::FAILURES, self.spent.failures) {
            slot.rest_until = self.budget.elapsed + lost * REST_FACTOR;
        }
        if slot.kind() == Kind::Lazy {
            self.spent.lazy += seconds;
        } else if slot.injects {
            self.spent.injecting += seconds;
        }
    }

    /// Passes on new coverage, and the documents that reached it.
    fn share(&mut self, index: usize, slice: &Slice, harvest: &Harvest, elapsed: Duration) {
        let (edition, stock) = (self.slots[index].edition.clone(), self.slots[index].stock.clone());
        let (stock, lazy) = (lock(&stock), edition.driver.kind == Kind::Lazy);
        for (number, counters) in &harvest.found {
            if self.cover(lazy, counters) {
                let documents = seed::documents(&edition.schema, stock.corpus.input(*number));
                documents.iter().for_each(|document| self.documents.add(Some(index), document));
            }
        }
        harvest.outputs.iter().for_each(|document| self.documents.add(None, document));
        let counters: Vec<u32> = harvest.found.iter().flat_map(|(_, counters)| counters).copied().collect();
        self.slots[index].edges += counters.len();
        self.chooser.record(&edition.driver.name, elapsed, slice.executions, &counters);
        self.budget.observe(elapsed.as_secs_f64(), self.covered());
    }

    /// Keeps a driver once it covers something, and rejects one that keeps getting nowhere.
    fn judge(&mut self, index: usize, slice: &Slice, harvest: &Harvest, elapsed: Duration) {
        let slot = &mut self.slots[index];
        slot.died.clone_from(&slice.died);
        let stillborn = slice.died.is_some() && slice.executions == 0 && harvest.failed.is_empty();
        let fruitless = slot.edges == 0 && slice.pending_inputs == 0;
        slot.barren = if stillborn || fruitless { slot.barren + 1 } else { 0 };
        if slot.barren >= MAX_BARREN || (stillborn && elapsed > HUNG) {
            let reason = why_barren(slot, stillborn);
            self.reject(index, reason);
        } else if slot.state.standing == Standing::Untried && slot.edges > 0 && !stillborn {
            slot.state.standing = Standing::Kept;
            slot.state.reason = format!("it covered {} in its trial", count(slot.edges, "edge"));
        }
    }

    /// Ends parked processes beyond the limit, first those that are cheapest to start again.
    fn evict(&mut self, limit: usize) {
        while self.slots.iter().map(|slot| slot.parked.len()).sum::<usize>() > limit {
            let cost = |slot: &LiveDriver| {
                if slot.parked.len() > 1 || slot.kind() == Kind::Lazy { 0.0 } else { slot.reload_seconds }
            };
            let parked = self.slots.iter_mut().filter(|slot| !slot.parked.is_empty());
            let Some(slot) = parked.min_by(|a, b| cost(a).total_cmp(&cost(b))) else { return };
            slot.unpark();
        }
    }
}

/// How many of these samples make the next batch.
fn batch(samples: &[Vec<u8>]) -> usize {
    let mut bytes = 0;
    let fills = samples.iter().position(|text| {
        bytes += text.len();
        bytes >= SEED_BATCH
    });
    fills.map_or(samples.len(), |last| last + 1)
}

fn why_barren(slot: &LiveDriver, stillborn: bool) -> String {
    if let Some(words) = slot.died.as_ref().filter(|_| stillborn) {
        return format!("it does not start: {}; check -l and -L, and the library's constructors", one_line(words, 200));
    }
    if slot.lost.is_none() {
        return "it never reaches the library's own code; check that LIB is the library that the headers declare"
            .into();
    }
    let how = slot.queue.first().map(|failure| format!(" ({})", queue::word(failure.kind))).unwrap_or_default();
    format!("every input fails{how}; see the findings, or give --hints with the call or the argument that it lacks")
}
