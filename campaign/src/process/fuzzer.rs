//! A driver that fuzzes in slices, and waits at no cost in between.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fuzzwright_wire::message::board::Word;
use fuzzwright_wire::message::{Command, FUZZ, FailureKind, Reply, Setup, Targets};
use fuzzwright_wire::restriction::Restrictions;
use fuzzwright_wire::schema::Schema;

use super::driver::{BoardWords, DriverProcess, Heard, last_words};
use super::{Sandbox, os, sandbox};
use crate::crash::SanitizerReport;
use crate::interrupt;

/// Speed before detail, since a probe gets the detail later: no allocation stacks, no fake stack frames, and a
/// quarantine that outlasts most inputs and no more. The runtime handles signals itself. A large allocation
/// fails the input, and does not return NULL, because what follows a NULL would not happen in an exported harness.
const ASAN_OPTIONS: &str = "symbolize=0:malloc_context_size=0:detect_stack_use_after_return=0:detect_leaks=0:\
    quarantine_size_mb=8:thread_local_quarantine_size_kb=256:allocator_release_to_os_interval_ms=-1:\
    max_allocation_size_mb=64:detect_odr_violation=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0";

/// A process that finishes no input in this much CPU time, or this much real time, has lost its own timer.
const STUCK_CPU: Duration = Duration::from_secs(4);
const STUCK_WALL: Duration = Duration::from_secs(20);
/// A process gets this long to start, however little is left of the session.
const LEAST_LOADING: Duration = Duration::from_secs(4);

/// What a fuzzing process starts with.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub binary: &'a Path,
    /// The driver gets a folder of its own in here, which is the only place that it may write.
    pub scratch: &'a Path,
    pub schema: &'a Schema,
    /// The library's graph, encoded.
    pub graph: &'a [u8],
    pub tokens: &'a [Vec<u8>],
    pub seed: u64,
    /// The scheduling policy's name.
    pub policy: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An input with a feature that this process had not seen. `features` holds all of the input's features, each
    /// `counter * 8 + bucket`. `fed` is set if the campaign supplied the input.
    Found { input: Vec<u8>, features: Vec<u32>, fed: bool, micros: u32 },
    /// An input that seems to fail. Only a probe can tell for sure. Equal signatures are probably one failure.
    Failed { input: Vec<u8>, signature: u64, kind: FailureKind, call_key: u32 },
    /// Bytes that the library wrote, which may make a good document.
    Output(Vec<u8>),
}

/// What one slice cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slice {
    pub executions: u64,
    /// How many of the executions failed, reported or not.
    pub failures: u64,
    pub cpu_seconds: f64,
    /// Time in inputs that crashed or timed out.
    pub lost_seconds: f64,
    pub scheduling_seconds: f64,
    /// Inputs that were fed and have not run yet.
    pub pending_inputs: usize,
    /// Why the process is gone, if it is. Start another, and feed it the corpus. An input that killed the process was
    /// reported as [`Event::Failed`].
    pub died: Option<String>,
}

/// One fuzzing process. Dropping it kills the process.
pub struct Fuzzer {
    driver: DriverProcess,
    /// The totals at the end of the last slice.
    words: BoardWords,
    cpu: Duration,
    died: Option<String>,
    /// When to stop waiting for it to start.
    patience: Instant,
    /// Inputs with which the library named a file, a command or a host.
    reaching: Vec<Vec<u8>>,
}

/// Why a slice ended.
enum SliceEnd {
    Parked,
    Retired(String),
    Killed(FailureKind, String),
    Died,
}

impl Fuzzer {
    /// Starts the driver. It runs no input until its first slice.
    pub fn start(sandbox: &Sandbox, launch: &Launch) -> Result<Self> {
        Self::start_by(sandbox, launch, None, Instant::now() + STUCK_WALL)
    }

    /// The same, for a session that ends at `deadline`. The process first runs `warm_up`, with no limit of its own.
    pub(crate) fn start_by(
        sandbox: &Sandbox,
        launch: &Launch,
        warm_up: Option<&[u8]>,
        deadline: Instant,
    ) -> Result<Self> {
        let mut driver = DriverProcess::start(sandbox, launch.binary, launch.scratch, FUZZ, ASAN_OPTIONS)?;
        warm_up.into_iter().for_each(|input| driver.send(&Command::Feed(input.to_vec())));
        driver.send(&Command::Setup(Setup {
            schema: launch.schema.encode(),
            graph: launch.graph.to_vec(),
            tokens: launch.tokens.to_vec(),
            seed: launch.seed,
            policy: launch.policy.to_owned(),
        }));
        let patience = deadline.clamp(Instant::now() + LEAST_LOADING, Instant::now() + STUCK_WALL);
        Ok(Self {
            driver,
            words: BoardWords::default(),
            cpu: Duration::ZERO,
            died: None,
            patience,
            reaching: Vec::new(),
        })
    }

    /// The inputs, since this was last called, with which the library named a file, a command or a host.
    pub(crate) fn take_reaching(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.reaching)
    }

    /// Queues inputs, which run in order ahead of any mutation.
    pub fn feed(&mut self, inputs: impl IntoIterator<Item = Vec<u8>>) {
        inputs.into_iter().for_each(|input| self.driver.send(&Command::Feed(input)));
    }

    /// Has every mutant obey these, in place of any earlier ones. Inputs that are fed run as they are.
    pub fn restrict(&mut self, restrictions: Restrictions) {
        self.driver.send(&Command::Restrict(restrictions));
    }

    pub(crate) fn aim(&mut self, targets: Targets) {
        self.driver.send(&Command::Aim(targets));
    }

    /// Tells the driver of counters that other drivers have hit. Calls add up.
    pub fn covered_elsewhere(&mut self, counters: &[u32]) {
        if !counters.is_empty() {
            self.driver.send(&Command::Covered(counters.to_vec()));
        }
    }

    /// Fuzzes for about `duration`, and for at least one input, then parks the process.
    pub fn run_slice(&mut self, duration: Duration, mut on_event: impl FnMut(Event)) -> Result<Slice> {
        if self.died.is_some() {
            return Ok(Slice { died: self.died.clone(), ..Slice::default() });
        }
        self.driver.send(&Command::Run { micros: duration.as_micros() as u64 });
        let stop = self.attend(&mut on_event)?;
        let cpu = self.cpu_time();
        self.died = match stop {
            SliceEnd::Parked => None,
            SliceEnd::Retired(reason) => self.driver.stop().map(|_| Some(reason))?,
            SliceEnd::Killed(kind, reason) => Some(self.inquest(Some((kind, reason)), &mut on_event)?),
            SliceEnd::Died => Some(self.inquest(None, &mut on_event)?),
        };
        self.driver.take_log()?;
        sandbox::trim(self.driver.scratch());

        let words = self.driver.words()?;
        let gain = |word| words.get(word).saturating_sub(self.words.get(word));
        let slice = Slice {
            executions: gain(Word::Executions),
            failures: gain(Word::Failures),
            cpu_seconds: cpu.saturating_sub(self.cpu).as_secs_f64(),
            lost_seconds: gain(Word::LostNanos) as f64 / 1e9,
            scheduling_seconds: gain(Word::SchedulingNanos) as f64 / 1e9,
            pending_inputs: words.get(Word::PendingInputs) as usize,
            died: self.died.clone(),
        };
        (self.words, self.cpu) = (words, cpu);
        Ok(slice)
    }

    fn cpu_time(&self) -> Duration {
        os::cpu_time(self.driver.pid()).unwrap_or(self.cpu)
    }

    /// Passes on events, and watches the process, until the slice ends.
    fn attend(&mut self, on_event: &mut impl FnMut(Event)) -> Result<SliceEnd> {
        let mut progress = (self.words.get(Word::Executions), self.cpu, Instant::now());
        loop {
            match self.driver.listen() {
                Heard::Reply(Reply::Found { input, features, fed, micros }) => {
                    on_event(Event::Found { input, features, fed, micros });
                }
                Heard::Reply(Reply::Failed { input, signature, kind, call_key }) => {
                    on_event(Event::Failed { input, signature, kind, call_key });
                }
                Heard::Reply(Reply::Output(document)) => on_event(Event::Output(document)),
                Heard::Reply(Reply::Note(note)) => self.reaching.push(note.bytes),
                Heard::Reply(Reply::Parked) => return Ok(SliceEnd::Parked),
                Heard::Reply(Reply::Retired(reason)) => return Ok(SliceEnd::Retired(reason)),
                Heard::Reply(_) | Heard::Gone => return Ok(SliceEnd::Died),
                Heard::Tick => {
                    if let Some(reason) = sandbox::excess(self.driver.pid()) {
                        return Ok(SliceEnd::Killed(FailureKind::Memory, reason));
                    }
                    sandbox::trim(self.driver.scratch());
                    let (executions, cpu) = (self.driver.words()?.get(Word::Executions), self.cpu_time());
                    if executions == 0 {
                        if Instant::now() > self.patience || interrupt::requested() {
                            let seconds = progress.2.elapsed().as_secs();
                            let reason = format!("it was still loading after {seconds} s");
                            return Ok(SliceEnd::Killed(FailureKind::Timeout, reason));
                        }
                    } else if executions != progress.0 {
                        progress = (executions, cpu, Instant::now());
                    } else if cpu.saturating_sub(progress.1) > STUCK_CPU || progress.2.elapsed() > STUCK_WALL {
                        return Ok(SliceEnd::Killed(FailureKind::Timeout, "it stopped responding".into()));
                    }
                }
            }
        }
    }

    /// Ends the process, reports the input that it was running if any, and says why it is gone.
    fn inquest(&mut self, killed: Option<(FailureKind, String)>, on_event: &mut impl FnMut(Event)) -> Result<String> {
        let status = self.driver.stop()?;
        let log = self.driver.take_log()?;
        let (kind, reason) = killed.unwrap_or_else(|| {
            let exited = status.code().is_some() && !SanitizerReport::occurs_in(&log);
            (if exited { FailureKind::Exit } else { FailureKind::Crash }, last_words(status, &log))
        });
        let words = self.driver.words()?;
        if words.get(Word::Running) != 0 {
            let call_key = words.get(Word::CallKey) as u32;
            let mut hasher = DefaultHasher::new();
            (kind, call_key, log.lines().find(|line| line.starts_with("SUMMARY: "))).hash(&mut hasher);
            on_event(Event::Failed { input: self.driver.data()?, signature: hasher.finish(), kind, call_key });
        }
        Ok(reason)
    }
}
