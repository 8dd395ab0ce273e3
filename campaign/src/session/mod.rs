//! Runs drivers for a bounded time: trials, fuzzing, triage and repair, on several jobs.
//!
//! Each job is a thread that takes a task from the shared [`board`], does it without the lock, and reports back. Inputs,
//! failures, lessons and findings are saved as they arrive, so stopping at any moment loses only some bookkeeping.

mod amend;
mod board;
mod budget;
mod dispatch;
mod errands;
mod examine;
mod limits;
mod once;
mod plain;
mod rehearse;
mod repair;
mod results;
mod samples;
mod shared;
mod slice;
mod slot;
mod targets;
mod undefined;

pub(crate) use amend::Amendment;
pub use limits::{check_jobs, default_jobs};

use crate::compile::Compiler;
use crate::interrupt;
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{Prepared, Project, sources};
use crate::workspace::files;
use anyhow::Result;
use board::Board;
use dispatch::Task;
use examine::Kit;
use fuzzwright_intake::Toolchain;
use fuzzwright_scheduler::Policy;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(250);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Stop once every driver has been kept or rejected, and its failures examined.
    Trial,
    Fuzz,
}

/// A build to fuzz beside the one with AddressSanitizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sanitizer {
    Undefined,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub mode: Mode,
    pub time: Duration,
    pub jobs: usize,
    pub seed: u64,
    pub policy: Policy,
    pub sandbox: Sandbox,
}

struct Session<'a> {
    project: &'a Project,
    toolchain: &'a Toolchain,
    options: &'a Options,
    sanitizers: &'a [Sanitizer],
    progress: &'a dyn Progress,
    scratch: &'a Path,
    /// The user's sample documents, and their digest.
    seeds: Vec<Vec<u8>>,
    seeds_key: String,
    max_parked: usize,
    started: Instant,
    deadline: Instant,
    board: Mutex<Board>,
    /// Signalled when a task ends.
    changed: Condvar,
}

/// Runs a session, and gives back the project for reporting on. Ctrl-C ends it early, and in good order.
pub fn run(prepared: Prepared, toolchain: &Toolchain, options: &Options, progress: &dyn Progress) -> Result<Project> {
    run_under(&[], prepared, toolchain, options, progress)
}

/// The same, with other builds of the library as well.
pub fn run_under(
    sanitizers: &[Sanitizer],
    mut prepared: Prepared,
    toolchain: &Toolchain,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Project> {
    if sanitizers.contains(&Sanitizer::Undefined) {
        undefined::prepare(&prepared.project, toolchain, progress)?;
    }
    rehearse::rehearse(&mut prepared, toolchain, options, progress)?;
    let Prepared { project, knowledge, roster, lazy, state } = prepared;
    let mut board = Board::new(&project, options, knowledge, roster, state)?;
    if let Some(lazy) = lazy {
        board.add_lazy(&project, lazy)?;
    }
    board.sample();
    let (scratch, seeds) = (project.workspace.scratch()?, sources::seeds(&project.workspace)?);
    interrupt::catch();
    let started = Instant::now();
    Session {
        project: &project,
        toolchain,
        options,
        sanitizers,
        progress,
        scratch: scratch.path(),
        seeds_key: files::digest(&seeds),
        seeds,
        max_parked: limits::max_parked(options.jobs),
        started,
        deadline: started + options.time,
        board: Mutex::new(board),
        changed: Condvar::new(),
    }
    .run()?;
    Ok(project)
}

impl Session<'_> {
    fn run(self) -> Result<()> {
        std::thread::scope(|scope| {
            let jobs: Vec<_> = (0..self.options.jobs).map(|_| scope.spawn(|| self.work())).collect();
            let (mut shown, mut saved) = (self.started, self.started);
            let mut board = self.board();
            while !board.finished {
                board = self.wait(board);
                // A job ends before the session only by panicking, and the scope will pass that on.
                board.finished |= jobs.iter().any(|job| job.is_finished());
                if shown.elapsed() >= TICK {
                    shown = Instant::now();
                    board.sample();
                    self.progress.status(&board.status(self.project, self.options.time));
                }
                if saved.elapsed() >= SAVE_INTERVAL {
                    saved = Instant::now();
                    let result = board.snapshot().save(&self.project.workspace);
                    board.error = board.error.take().or(result.err());
                }
            }
        });
        self.close()
    }

    /// One job. A driver dies with the thread that started it, so no job returns until all are done.
    fn work(&self) {
        let mut kit = Kit::default();
        let mut board = self.board();
        while !board.finished {
            let task = if self.is_over() || board.error.is_some() { None } else { board.dispatch(self) };
            let Some(task) = task else {
                board.finished = board.running == 0;
                if !board.finished {
                    board = self.wait(board);
                }
                continue;
            };
            board.running += 1;
            drop(board);
            let (result, used) = match task {
                Task::Replan => (self.replan(), None),
                Task::Build(index) => (self.build(index), None),
                Task::Recheck(cause, index) => (self.recheck(&mut kit, &cause, index), index),
                Task::Examine(index, failure) => (self.examine(&mut kit, index, failure), Some(index)),
                Task::Errand(index, errand) => (self.errand(&mut kit, index, errand), Some(index)),
                Task::Plain(index) => (self.run_plain(index), Some(index)),
                Task::Undefined(index) => (self.run_undefined(&mut kit, index), Some(index)),
                Task::Results(inquiry, slots) => (self.check_results(&mut kit, inquiry, &slots), None),
                Task::AddLazy => (self.add_lazy(), None),
                Task::Slice(index, duration) => (self.slice(index, duration), Some(index)),
            };
            board = self.board();
            board.running -= 1;
            used.into_iter().for_each(|index| board.slots[index].users -= 1);
            // A terminal sends Ctrl-C to helpers such as the symbolizer too, and their dying of it is no error.
            board.error = board.error.take().or(result.err().filter(|_| !interrupt::requested()));
            self.changed.notify_all();
        }
        self.changed.notify_all();
    }

    /// Ends the drivers, plans in the last lessons, and saves the state.
    fn close(self) -> Result<()> {
        let (error, unplanned) = {
            let mut board = self.board();
            board.slots.iter_mut().for_each(|slot| slot.parked.clear());
            (board.error.take(), board.unplanned_since.is_some())
        };
        let planned = if unplanned && error.is_none() { self.replan() } else { Ok(()) };
        let mut board = self.board();
        if board.lazy_pending && board.state.notes.is_empty() {
            board.state.notes.push("lazy drivers were left out: the time ran out before they were built".into());
        }
        board.sample();
        let saved = board.snapshot().save(&self.project.workspace);
        error.map_or(planned.and(saved), Err)
    }

    /// The board, with its clock up to date.
    fn board(&self) -> MutexGuard<'_, Board> {
        let mut board = lock(&self.board);
        board.budget.elapsed = self.started.elapsed().as_secs_f64();
        board
    }

    fn wait<'b>(&self, board: MutexGuard<'b, Board>) -> MutexGuard<'b, Board> {
        let (mut board, _) = self.changed.wait_timeout(board, TICK).unwrap_or_else(PoisonError::into_inner);
        board.budget.elapsed = self.started.elapsed().as_secs_f64();
        board
    }

    fn is_over(&self) -> bool {
        interrupt::requested() || Instant::now() >= self.deadline
    }

    fn compiler(&self) -> Compiler<'_> {
        Compiler { deadline: Some(self.deadline), ..Compiler::new(self.project, self.toolchain) }
    }
}

/// Takes a lock. If its last holder panicked, the session is ending anyway, and what it guards can still be saved.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
