//! Chooses each input, and acts on how it went.
//!
//! libFuzzer calls [`FuzzLoop::next_input`] in place of a mutation and then [`FuzzLoop::execute`] in place of the driver.
//! Second runs come first, then inputs from the campaign, then checks, then mutants of the parent that the picker chose.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fuzzwright_scheduler::{Graph, Method, Policy};
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::message::board::Word;
use fuzzwright_wire::message::{Command, FailureKind, MAX_INPUT, Reply, Setup};
use fuzzwright_wire::note::{Note, OUTSIDE};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::Schema;

use super::failures::{self, Failures, Health, Soundness};
use super::guard::{self, CaughtFailure};
use super::queue::Queue;
use super::time_limit::TimeLimit;
use super::{notes, outside, watchdog};
use crate::compare::{self, Scope};
use crate::coverage::{self, Seen, TRACE_COMPARES, TRACE_HASH};
use crate::mutate::Mutator;
use crate::pick::Picker;
use crate::{host, link, sys, track};

/// A parent with slow children loses the rest of its turn after this long.
const MAX_TURN: Duration = Duration::from_millis(30);
/// The mutator keeps most inputs far shorter. Only a seed can be longer.
const MAX_MUTANT: usize = 64 << 10;
/// How many executions libFuzzer chooses for when the picker leaves it the choice.
const LIBFUZZER_TURN: u32 = 32;
/// Many drivers may be parked at once, so each is restarted well before libFuzzer's own limit.
const MAX_GROWTH_BYTES: usize = 512 << 20;
const MEMORY_CHECK: Duration = Duration::from_millis(50);
/// A guess at what starting a process costs, besides running the corpus.
const START_COST: Duration = Duration::from_millis(50);
/// A process that still works in part is replaced only once it has run this many times as long as a restart takes.
const RESTART_RATIO: u32 = 10;

/// Why an input is run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// libFuzzer runs a few inputs of its own before it asks for any.
    Unasked,
    Fed,
    /// A mutant of an entry of the queue, or else of libFuzzer's choice.
    Mutant(Option<usize>),
    /// The last input, to copy what it makes the library write, and to see whether it leaves blocks behind again.
    Again,
    /// To see whether an entry still passes.
    Check,
}

/// The executions that are given to one parent.
struct Turn {
    parent: Option<usize>,
    left: u32,
    ends: Instant,
}

pub struct FuzzLoop {
    commands: link::Commands,
    input: Vec<u8>,
    purpose: Purpose,
    fed: VecDeque<Vec<u8>>,
    /// Whether the last input is to run [`Purpose::Again`].
    repeat: bool,
    /// An entry to run as a [`Purpose::Check`].
    witness: Option<usize>,
    /// The calls that have been seen to leave blocks behind.
    leaking_calls: BTreeSet<u32>,
    turn: Turn,

    seen: Seen,
    queue: Queue,
    picker: Picker,
    /// Whether the picker leaves every choice of parent to libFuzzer.
    libfuzzer_chooses: bool,
    mutator: Mutator,
    random: Random,
    time_limit: TimeLimit,
    failures: Failures,
    health: Health,
    reported_names: outside::Reported,
    /// A lazy driver frees nothing, so its leftovers say nothing about the library.
    cleans_up: bool,

    /// When the last input ended.
    now: Instant,
    slice_ends: Instant,
    next_memory_check: Instant,
    max_resident_bytes: usize,
    /// The time spent in inputs, and the part of it that a new process would have to spend again.
    run_time: Duration,
    reload_time: Duration,
}

impl FuzzLoop {
    pub fn new(setup: Setup, commands: link::Commands) -> Self {
        let schema = Schema::decode(&setup.schema).expect("the campaign sends a valid schema");
        let policy: Policy = setup.policy.parse().expect("the campaign names a known policy");
        let counters = coverage::counters().len();
        let graph = Graph::decode(&setup.graph).ok().filter(|graph| graph.counters() == counters);
        let now = Instant::now();
        Self {
            commands,
            input: Vec::new(),
            purpose: Purpose::Unasked,
            fed: VecDeque::new(),
            repeat: false,
            witness: None,
            leaking_calls: BTreeSet::new(),
            turn: Turn { parent: None, left: 0, ends: now },
            seen: Seen::new(counters),
            queue: Queue::default(),
            libfuzzer_chooses: graph.is_none() || policy.inputs == Method::Uniform,
            picker: Picker::new(policy, graph, setup.seed),
            cleans_up: schema.layout != Layout::Raw,
            mutator: Mutator::new(schema, setup.tokens, setup.seed),
            random: Random::new(!setup.seed),
            time_limit: TimeLimit::new(),
            failures: Failures::default(),
            health: Health::default(),
            reported_names: outside::Reported::default(),
            now,
            slice_ends: now,
            next_memory_check: now,
            max_resident_bytes: sys::resident_bytes().unwrap_or(0) + MAX_GROWTH_BYTES,
            run_time: Duration::ZERO,
            reload_time: START_COST,
        }
    }

    /// Takes commands until one starts a slice.
    pub fn await_slice(&mut self) {
        let micros = loop {
            match self.commands.receive() {
                Command::Feed(mut input) => {
                    input.truncate(MAX_INPUT);
                    self.fed.push_back(input);
                }
                Command::Covered(counters) => self.picker.covered_elsewhere(&counters),
                Command::Restrict(restrictions) => {
                    self.mutator.restrict(restrictions);
                    // What still fails in an old place now does so for another reason.
                    self.failures = Failures::default();
                }
                Command::Aim(targets) => {
                    self.picker.aim(&targets.entries, f64::from(targets.percent) / 100.0);
                    self.mutator.favour(targets.words);
                }
                Command::Run { micros } => break micros,
                Command::Setup(_) | Command::Probe { .. } => sys::quit(link::BROKEN),
            }
        };
        link::word(Word::PendingInputs).store(self.fed.len() as u64, Relaxed);
        self.now = Instant::now();
        self.slice_ends = self.now + Duration::from_micros(micros);
        watchdog::start();
    }

    /// The input to run next. Between slices, this is where the process waits.
    pub fn next_input(&mut self, libfuzzers_choice: &[u8]) -> &[u8] {
        if self.now >= self.next_memory_check {
            self.next_memory_check = self.now + MEMORY_CHECK;
            if sys::resident_bytes().is_some_and(|bytes| bytes > self.max_resident_bytes) {
                self.retire(&format!("its memory grew by more than {} MB", MAX_GROWTH_BYTES >> 20));
            }
        }
        if self.now >= self.slice_ends {
            self.end_slice(&Reply::Parked);
            self.await_slice();
        }
        if std::mem::take(&mut self.repeat) {
            self.purpose = Purpose::Again;
            track::watch_oldest_leftover();
            return &self.input;
        }
        if let Some(input) = self.fed.pop_front() {
            link::word(Word::PendingInputs).store(self.fed.len() as u64, Relaxed);
            (self.purpose, self.input) = (Purpose::Fed, input);
            return &self.input;
        }
        if let Some(id) = self.witness.take() {
            self.purpose = Purpose::Check;
            self.queue.input(id).clone_into(&mut self.input);
            return &self.input;
        }
        if self.turn.left == 0 || self.now >= self.turn.ends {
            let pick = self.picker.pick(self.now);
            let left = pick.map_or(LIBFUZZER_TURN, |(_, executions)| executions.max(1));
            self.turn = Turn { parent: pick.map(|(id, _)| id), left, ends: self.now + MAX_TURN };
        }
        let parent = self.turn.parent.map_or(libfuzzers_choice, |id| self.queue.input(id));
        let other = self.queue.any(self.random.word()).map_or(parent, |id| self.queue.input(id));
        let max_length = MAX_MUTANT.max(parent.len());
        self.mutator.mutate(parent, other, max_length, &mut host::mutate_bytes, &mut self.input);
        self.turn.left -= u32::from(!self.mutator.followed_up());
        self.purpose = Purpose::Mutant(self.turn.parent);
        &self.input
    }

    /// Runs the input, which libFuzzer has copied. Returns whether libFuzzer should look at its coverage too, which is
    /// wasted time unless libFuzzer is the one choosing: its bookkeeping for a new input grows with its corpus.
    pub fn execute(&mut self, copy: &[u8]) -> bool {
        let purpose = std::mem::replace(&mut self.purpose, Purpose::Unasked);
        let input = if purpose != Purpose::Unasked && self.input.is_empty() { &copy[..0] } else { copy };
        let (outcome, cost) = self.run(purpose, input);
        if self.reported_names.is_news(input) {
            link::send(&Reply::Note(Note { tag: OUTSIDE, bytes: input.to_vec(), ..Note::default() }));
        }
        let timed_out = outcome.is_err_and(|failure| failure.kind == FailureKind::Timeout);
        self.time_limit.executed(cost, timed_out, || self.queue.typical_cost());
        match (purpose, outcome) {
            (Purpose::Check, _) => self.checked(outcome.is_ok()),
            (Purpose::Again, _) => self.ran_again(input, outcome.is_ok()),
            (_, Ok(())) => {
                self.returned(purpose, input, cost);
                return self.libfuzzer_chooses;
            }
            (_, Err(failure)) => self.failed(purpose, input, failure, cost),
        }
        if watchdog::was_forced() {
            self.retire("an input had to be stopped inside the C library");
        }
        false
    }

    fn run(&mut self, purpose: Purpose, input: &[u8]) -> (Result<(), CaughtFailure>, Duration) {
        let is_mutant = matches!(purpose, Purpose::Mutant(_));
        let trace = self.mutator.wants_trace().filter(|_| is_mutant);
        watchdog::allow(self.time_limit.get(!is_mutant || trace == Some(Scope::All)));
        link::post(0, input);
        link::count(Word::Executions, 1);
        link::word(Word::Running).store(1, Relaxed);
        notes::begin_input(purpose == Purpose::Again);
        TRACE_HASH.store(1, Relaxed);
        TRACE_COMPARES.store(trace.is_some(), Relaxed);
        trace.map_or_else(compare::stop, compare::start);
        track::begin_input();

        let started = Instant::now();
        let outcome = guard::run(host::DRIVER, input);
        self.now = Instant::now();

        compare::stop();
        track::end_input(outcome.is_err());
        if trace.is_some() {
            compare::read(|log| self.mutator.compared(log));
        }
        link::word(Word::Running).store(0, Relaxed);
        let cost = self.now - started;
        self.run_time += cost;
        (outcome, cost)
    }

    fn returned(&mut self, purpose: Purpose, input: &[u8], cost: Duration) {
        self.health.returned();
        notes::succeeded().for_each(|key| self.mutator.succeeded(key));
        let counters = coverage::counters();
        self.picker.observe(counters, TRACE_HASH.load(Relaxed));
        if self.seen.lacks_any(counters) {
            let features = coverage::features(counters);
            let id = self.queue.add(input, self.seen.add(&features), cost);
            let micros = cost.as_micros().try_into().unwrap_or(u32::MAX);
            link::send(&Reply::Found { input: input.to_vec(), features, fed: purpose == Purpose::Fed, micros });
            self.tell_picker(id, cost);
            self.mutator.found(input);
            self.repeat = notes::wrote_output() || self.leaking_call().is_some();
            self.reload_time += cost;
        } else if let Purpose::Mutant(Some(parent)) = purpose
            && self.queue.shrink(parent, input, counters, cost)
        {
            self.tell_picker(parent, cost);
        }
        self.repeat |= self.leaking_call().is_some_and(|call| self.leaking_calls.insert(call));
        self.repeat &= purpose != Purpose::Unasked;
    }

    /// Gives the picker an entry that has just run.
    fn tell_picker(&mut self, id: usize, cost: Duration) {
        let hit: Vec<u32> = coverage::hits(coverage::counters()).map(|(index, _)| index).collect();
        self.picker.add(id, &hit, cost.as_nanos() as u64, self.queue.input(id).len(), TRACE_HASH.load(Relaxed));
    }

    fn failed(&mut self, purpose: Purpose, input: &[u8], failure: CaughtFailure, cost: Duration) {
        link::count(Word::Failures, 1);
        link::count(Word::LostNanos, cost.as_nanos() as u64);
        let call_key = notes::call_key();
        self.mutator.crashed(call_key, failures::weight(failure.kind));
        // Which call came last says nothing about a failure in releasing the objects.
        self.report(input, failure, if notes::is_cleaning_up() { 0 } else { call_key });
        if failure.kind == FailureKind::Timeout {
            self.turn.left /= 2;
        }
        if self.health.failed(failure.kind) && self.witness.is_none() {
            self.witness = match purpose {
                Purpose::Mutant(Some(parent)) => Some(parent),
                _ => self.queue.any(self.random.word()),
            };
        }
    }

    fn report(&mut self, input: &[u8], failure: CaughtFailure, call_key: u32) {
        if let Some(signature) = self.failures.count(failure, call_key, input.len()) {
            link::send(&Reply::Failed { input: input.to_vec(), signature, kind: failure.kind, call_key });
        }
    }

    fn leaking_call(&self) -> Option<u32> {
        track::leaking_call().filter(|_| self.cleans_up)
    }

    fn ran_again(&mut self, input: &[u8], returned: bool) {
        notes::take_documents().filter(|_| returned).for_each(|document| link::send(&Reply::Output(document)));
        // A cache is filled once, but a leak is repeated.
        if returned && let Some(call_key) = self.leaking_call() {
            self.report(input, CaughtFailure { kind: FailureKind::Leak, place: track::leak_site() }, call_key);
        }
    }

    fn checked(&mut self, passed: bool) {
        match self.health.checked(passed) {
            Soundness::Sound => {}
            Soundness::Impaired if self.run_time < self.reload_time * RESTART_RATIO => {}
            Soundness::Impaired | Soundness::Spoilt => self.retire("inputs that used to pass began to fail"),
        }
    }

    fn end_slice(&self, reply: &Reply) {
        watchdog::stop();
        link::word(Word::SchedulingNanos).store(self.picker.spent().as_nanos() as u64, Relaxed);
        link::send(reply);
    }

    fn retire(&self, reason: &str) -> ! {
        self.end_slice(&Reply::Retired(reason.to_owned()));
        sys::quit(0)
    }
}
