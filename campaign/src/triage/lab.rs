//! Runs one input in a fresh process, and says what happened in the plan's terms.

use super::Bench;
use crate::crash::{Frame, SanitizerReport};
use crate::process::{Ending, ProbeOptions};
use anyhow::Result;
use fuzzwright_analyzer::library::Library;
use fuzzwright_synth::plan::{Arg, Call, DriverKind, Plan};
use fuzzwright_synth::trace::{Executed, Trace};
use fuzzwright_wire::input::{self, Input};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// An input that takes this much CPU time is a finding. Experiments on it ask only whether it is still slow.
pub const TIMEOUT: Duration = Duration::from_secs(1);
const STILL_SLOW: Duration = Duration::from_millis(40);
/// How long experiments may go on past the deadline, rather than have their work thrown away.
const GRACE: Duration = Duration::from_secs(1);
/// An access below this address went through a null pointer.
const NULL_PAGE: u64 = 1 << 16;

/// Half a set of experiments proves nothing, so running out of time ends them all.
#[derive(Debug, thiserror::Error)]
#[error("the time for triage ran out")]
pub struct OutOfTime;

/// The broad class of a failure, which decides the rules that apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    OutOfBounds,
    /// A use after free, or a second free.
    Stale,
    /// A free of something that was never allocated that way.
    BadFree,
    Null,
    Division,
    Assertion,
    /// `exit`, or an `abort` that is not an assertion.
    GaveUp,
    Slow,
    Exhausted,
    Leak,
}

#[derive(Clone)]
pub struct Failure {
    pub input: Input,
    pub fault: Fault,
    pub report: SanitizerReport,
    pub trace: Trace,
    pub counters: Vec<u32>,
    /// The library's frames, innermost first, of the access, the free and the allocation.
    pub stack: Vec<Frame>,
    pub freed_by: Vec<Frame>,
    pub allocated_by: Vec<Frame>,
    /// `free` itself faulted, as it does on memory that is not from the heap.
    pub in_deallocator: bool,
}

/// What an experiment gave.
pub enum Trial {
    Passed { trace: Trace, counters: Vec<u32> },
    Same(Box<Failure>),
    Different,
}

pub struct Lab<'b, 'a> {
    pub bench: &'b mut Bench<'a>,
    pub plan: &'a Plan,
    pub frames: LibraryFrames<'a>,
}

/// Tells the library's frames from those of the driver, the sanitizer and the standard libraries.
pub struct LibraryFrames<'a>(HashSet<&'a str>);

impl<'a> LibraryFrames<'a> {
    pub fn new(library: &'a Library) -> Self {
        // Linking gives static functions with one name a numeric suffix, which debug info does not have.
        Self(
            library
                .functions
                .iter()
                .flat_map(|f| [&f.symbol[..], f.symbol.split('.').next().unwrap_or_default()])
                .collect(),
        )
    }

    pub fn filter(&self, frames: &[Frame]) -> Vec<Frame> {
        let mut physical = "";
        let mut own = Vec::new();
        for frame in frames.iter().rev() {
            if !frame.inlined {
                physical = &frame.symbol;
            }
            let standard = ["_ZNSt", "_ZNKSt", "_ZSt", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx", "__clang_"];
            let standard =
                standard.iter().any(|prefix| frame.symbol.starts_with(prefix)) || frame.file.contains("/include/c++/");
            if self.0.contains(physical) && !standard && !(frame.inlined && frame.file.starts_with("/usr/include/")) {
                own.push(frame.clone());
            }
        }
        own.reverse();
        own
    }
}

impl<'b, 'a> Lab<'b, 'a> {
    pub fn new(bench: &'b mut Bench<'a>) -> Self {
        Self { plan: bench.plan, frames: LibraryFrames::new(bench.library), bench }
    }

    pub fn first_run(&mut self, bytes: &[u8]) -> Result<Option<Failure>> {
        let input = Input::decode(self.plan.layout(), bytes);
        Ok(self.run(input, ProbeOptions { timeout: TIMEOUT, leaks: self.bench.leaked })?.ok())
    }

    /// Runs a changed input, and gives its failure, of whatever sort.
    pub fn run_any(&mut self, input: Input) -> Result<Option<Failure>> {
        Ok(self.run(input, ProbeOptions { timeout: TIMEOUT / 4, leaks: false })?.ok())
    }

    /// Runs a changed input, and compares what happens with `original`.
    pub fn attempt(&mut self, input: Input, original: &Failure) -> Result<Trial> {
        if Instant::now() > self.bench.deadline + GRACE {
            return Err(OutOfTime.into());
        }
        let timeout = if original.fault == Fault::Slow { STILL_SLOW } else { TIMEOUT / 4 };
        Ok(match self.run(input, ProbeOptions { timeout, leaks: original.fault == Fault::Leak })? {
            Ok(failure) if failure.is_like(original) => Trial::Same(Box::new(failure)),
            Ok(_) => Trial::Different,
            Err(other) => other,
        })
    }

    fn run(&mut self, input: Input, options: ProbeOptions) -> Result<Result<Failure, Trial>> {
        let probe = self.bench.prober.run(&input.encode(self.plan.layout()), options)?;
        let (trace, counters) = (Trace::read(self.plan, &probe.notes), probe.counters);
        let report = match (probe.ending, probe.report) {
            (Ending::Returned, _) => return Ok(Err(Trial::Passed { trace, counters })),
            (_, Some(report)) => report,
            (Ending::OutOfMemory, None) => {
                SanitizerReport { kind: "out-of-memory".to_owned(), ..SanitizerReport::default() }
            }
            (Ending::TimedOut, None) => SanitizerReport { kind: "timeout".to_owned(), ..SanitizerReport::default() },
            (_, None) => return Ok(Err(Trial::Different)),
        };
        let frames = self.bench.symbolizer.frames(self.bench.binary, &report.stack)?;
        let in_deallocator = frames.first().is_some_and(|frame| frame.function.contains("Allocator::Deallocate"));
        let stack = self.frames.filter(&frames);
        let (freed_by, allocated_by) =
            (self.library_frames(&report.freed_by)?, self.library_frames(&report.allocated_by)?);
        let fault = classify(probe.ending, &report);
        Ok(Ok(Failure { input, fault, report, trace, counters, stack, freed_by, allocated_by, in_deallocator }))
    }

    pub fn library_frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>> {
        Ok(self.frames.filter(&self.bench.symbolizer.frames(self.bench.binary, addresses)?))
    }

    /// The cause under which this failure is already a finding.
    pub fn known_cause(&self, failure: &Failure) -> Option<String> {
        // An index that is far out of bounds can land in freed memory.
        let in_function = (failure.fault == Fault::Stale).then(|| format!("memory error in {}", failure.function()));
        in_function.into_iter().chain([failure.cause(self.plan)]).find(|cause| (self.bench.known)(cause).is_some())
    }

    pub fn call(&self, executed: &Executed) -> &'a Call {
        self.plan.call(executed.step.call)
    }

    pub fn is_outdated(&self, executed: &Executed) -> bool {
        self.bench.outdated.contains(&self.call(executed).function)
    }

    /// The last traced call, before `limit`, of the public function in which these frames lie.
    pub fn call_of(&self, trace: &Trace, frames: &[Frame], limit: usize) -> Option<usize> {
        let outermost = &frames.last()?.symbol;
        trace.calls[..limit.min(trace.calls.len())]
            .iter()
            .rposition(|executed| self.call(executed).symbol == *outermost)
    }

    /// Whether the call that was running overran heap memory that it had allocated itself.
    pub fn overran_its_own(&self, failure: &Failure) -> bool {
        let (trace, running) = (&failure.trace, failure.trace.running());
        let allocating = self.call_of(trace, &failure.allocated_by, trace.calls.len());
        failure.fault == Fault::OutOfBounds && running.is_some() && allocating == running
    }

    /// The input with one argument of one traced call changed, or put back to its default.
    pub fn changed(&self, failure: &Failure, call: usize, arg: u16, bytes: Option<Vec<u8>>) -> Input {
        let mut changed = failure.input.clone();
        self.change(&mut changed, &failure.trace.calls[call], arg, bytes);
        changed
    }

    pub fn change(&self, changed: &mut Input, executed: &Executed, arg: u16, bytes: Option<Vec<u8>>) {
        let key = self.call(executed).key();
        let at = match self.plan.kind {
            DriverKind::Sequence => executed.record,
            DriverKind::Entry => changed.calls.iter().position(|record| record.key == key).unwrap_or_else(|| {
                changed.calls.push(input::Call::new(key));
                changed.calls.len() - 1
            }),
        };
        if let Some(record) = changed.calls.get_mut(at).filter(|record| record.key == key) {
            record.args.retain(|other| other.key != arg);
            record.args.extend(bytes.map(|bytes| input::Arg { key: arg, bytes }));
        }
    }

    /// Each argument of each traced call, last call first.
    pub fn arguments<'f>(&self, failure: &'f Failure) -> Vec<(usize, &'f Executed, &'a Arg)> {
        let calls = failure.trace.calls.iter().enumerate().rev();
        calls
            .flat_map(|(index, executed)| {
                self.call(executed).all_args().into_iter().map(move |arg| (index, executed, arg))
            })
            .collect()
    }
}

impl Failure {
    /// The first frame in the library.
    pub fn function(&self) -> &str {
        self.stack.first().map_or("", |frame| &frame.function)
    }

    /// The function that a finding is named for. Every leak would otherwise be the allocator's.
    pub fn blamed(&self) -> &str {
        match self.fault {
            Fault::Leak => first_but(&self.stack, &["alloc", "dup"]).map_or("", String::as_str),
            _ => self.function(),
        }
    }

    /// The call that was running.
    pub fn running(&self) -> Option<&Executed> {
        self.trace.running().map(|index| &self.trace.calls[index])
    }

    /// The public function that was running.
    fn entry(&self) -> &str {
        self.stack.last().map_or("", |frame| &frame.function)
    }

    fn is_like(&self, other: &Self) -> bool {
        match self.fault {
            // Where these are noticed is chance.
            Fault::Slow => other.fault == Fault::Slow && self.entry() == other.entry(),
            Fault::Exhausted => other.fault == Fault::Exhausted,
            _ => self.fault == other.fault && self.function() == other.function(),
        }
    }

    /// One fault can show on several lines of a function, and a stale pointer in several functions, so neither is part of
    /// the cause.
    pub fn cause(&self, plan: &Plan) -> String {
        let running = self.running().map_or("", |executed| &plan.call(executed.step.call).function);
        let or_running = |name: &str| if name.is_empty() { running } else { name }.to_owned();
        let function = or_running(self.function());
        match self.fault {
            Fault::Stale if !self.freed_by.is_empty() => {
                let wrappers = ["free", "alloc", "destroy", "delete", "release", "unref", "~"];
                format!(
                    "stale pointer to memory freed in {}",
                    first_but(&self.freed_by, &wrappers).unwrap_or(&function)
                )
            }
            Fault::OutOfBounds | Fault::Stale | Fault::BadFree | Fault::Null => format!("memory error in {function}"),
            Fault::Division => format!("division by zero in {function}"),
            Fault::Assertion => {
                format!("assertion `{}` in {function}", self.report.assertion.as_deref().unwrap_or_default())
            }
            Fault::GaveUp => format!("{} in {function}", self.report.kind),
            Fault::Slow => format!("timeout in {}", or_running(self.entry())),
            Fault::Exhausted => {
                // The frame that comes first by name among the innermost few is the same wherever a recursion stops.
                let recurring = self
                    .stack
                    .iter()
                    .take(40)
                    .skip(if self.stack.len() > 16 { 8 } else { 0 })
                    .map(|f| &f.function)
                    .min();
                format!("{} in {}", self.report.kind, recurring.unwrap_or(&function))
            }
            Fault::Leak => format!("leak of memory allocated in {}", or_running(self.blamed())),
        }
    }
}

/// The innermost function with none of these words in its name, or else the outermost. Many causes share a wrapper.
fn first_but<'f>(frames: &'f [Frame], words: &[&str]) -> Option<&'f String> {
    let wraps = |frame: &&Frame| words.iter().any(|word| frame.function.to_lowercase().contains(word));
    frames.iter().find(|frame| !wraps(frame)).or(frames.last()).map(|frame| &frame.function)
}

fn classify(ending: Ending, report: &SanitizerReport) -> Fault {
    match (ending, report.kind.as_str()) {
        (Ending::TimedOut, _) => Fault::Slow,
        (Ending::Leaked, _) => Fault::Leak,
        (Ending::Exited(_), _) => Fault::GaveUp,
        (Ending::OutOfMemory, _)
        | (_, "stack-overflow" | "out-of-memory" | "allocation-size-too-big" | "calloc-overflow") => Fault::Exhausted,
        _ if report.assertion.is_some() => Fault::Assertion,
        (_, "ABRT" | "ILL" | "TRAP") => Fault::GaveUp,
        (_, "FPE") => Fault::Division,
        (_, "heap-use-after-free" | "double-free") => Fault::Stale,
        (_, "bad-free" | "alloc-dealloc-mismatch" | "new-delete-type-mismatch") => Fault::BadFree,
        (_, "SEGV")
            if report.address.is_some_and(|address| address < NULL_PAGE)
                && !report.text.contains("high value address") =>
        {
            Fault::Null
        }
        _ => Fault::OutOfBounds,
    }
}
