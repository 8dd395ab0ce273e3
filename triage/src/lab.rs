//! Runs one input in a fresh process, and says what happened in the plan's terms.

pub use crate::failure::{Failure, Fault};

use crate::Case;
use crate::failure::{LibraryFrames, classify};
use crate::oracle::{Ending, Oracle, Probe, ProbeOptions, TimeLeft};
use anyhow::Result;
use fuzzwright_model::crash::{Frame, Place, SanitizerReport};
use fuzzwright_model::plan::{Arg, Call, DriverKind, Pass, Plan, RESULT, SlotId, Value, When};
use fuzzwright_model::trace::{Executed, Trace};
use fuzzwright_wire::input::{self, Input, number_bytes};
use std::collections::HashMap;
use std::time::Duration;

/// An input that takes this much CPU time is a finding. Experiments on it ask only whether it is still slow.
pub const TIMEOUT: Duration = Duration::from_secs(1);
const STILL_SLOW: Duration = Duration::from_millis(40);

/// Half a set of experiments proves nothing, so running out of time ends them all.
#[derive(Debug, thiserror::Error)]
#[error("the time for triage ran out")]
pub struct OutOfTime;

/// What an experiment gave.
pub enum Attempt {
    Passed { trace: Trace, counters: Vec<u32> },
    Same(Box<Failure>),
    Different,
}

pub struct Lab<'b, 'a> {
    pub case: Case<'a>,
    pub oracle: &'b mut dyn Oracle,
    pub plan: &'a Plan,
    pub frames: LibraryFrames<'a>,
    /// The library has shown that it answers for a number that the failure needs.
    pub answered: bool,
    /// Every run so far, so that no experiment is made twice.
    probes: HashMap<(Vec<u8>, ProbeOptions), Probe>,
}

/// The argument whose memory the fault lies in.
#[derive(Clone, Copy)]
pub struct Culprit<'a> {
    pub index: usize,
    pub call: &'a Call,
    pub arg: &'a Arg,
    pub size: u64,
}

impl<'b, 'a> Lab<'b, 'a> {
    pub fn new(case: Case<'a>, oracle: &'b mut dyn Oracle) -> Self {
        let (plan, frames) = (case.plan, LibraryFrames::new(case.library));
        Self { case, oracle, plan, frames, answered: false, probes: HashMap::new() }
    }

    pub fn first_run(&mut self, bytes: &[u8]) -> Result<Option<Failure>> {
        let input = Input::decode(self.plan.layout(), bytes);
        Ok(self.run(input, ProbeOptions { timeout: TIMEOUT, leaks: self.case.leaked })?.ok())
    }

    /// Runs a changed input, and gives its failure, of whatever sort.
    pub fn run_any(&mut self, input: Input) -> Result<Option<Failure>> {
        Ok(self.run(input, ProbeOptions { timeout: TIMEOUT / 4, leaks: false })?.ok())
    }

    /// Runs a changed input, and compares what happens with `original`.
    pub fn attempt(&mut self, input: Input, original: &Failure) -> Result<Attempt> {
        if self.oracle.time_left() == TimeLeft::None {
            return Err(OutOfTime.into());
        }
        let timeout = if original.fault == Fault::Slow { STILL_SLOW } else { TIMEOUT / 4 };
        Ok(match self.run(input, ProbeOptions { timeout, leaks: original.fault == Fault::Leak })? {
            Ok(failure) if failure.is_like(original) => Attempt::Same(Box::new(failure)),
            Ok(_) => Attempt::Different,
            Err(other) => other,
        })
    }

    fn run(&mut self, input: Input, options: ProbeOptions) -> Result<Result<Failure, Attempt>> {
        let question = (input.encode(self.plan.layout()), options);
        let probe = match self.probes.get(&question) {
            Some(probe) => probe.clone(),
            None => self.oracle.run(&question.0, options)?,
        };
        self.probes.entry(question).or_insert_with(|| probe.clone());
        let (trace, counters) = (Trace::read(self.plan, &probe.notes), probe.counters);
        let report = match (probe.ending, probe.report) {
            (Ending::Returned, _) => return Ok(Err(Attempt::Passed { trace, counters })),
            (_, Some(report)) => report,
            (Ending::OutOfMemory, None) => {
                SanitizerReport { kind: "out-of-memory".to_owned(), ..SanitizerReport::default() }
            }
            (Ending::TimedOut, None) => SanitizerReport { kind: "timeout".to_owned(), ..SanitizerReport::default() },
            (_, None) => return Ok(Err(Attempt::Different)),
        };
        let frames = self.oracle.frames(&report.stack)?;
        let in_deallocator = frames.first().is_some_and(|frame| frame.function.contains("Allocator::Deallocate"));
        let stack = self.frames.filter(&frames);
        let (freed_by, allocated_by) =
            (self.library_frames(&report.freed_by)?, self.library_frames(&report.allocated_by)?);
        let fault = classify(probe.ending, &report);
        Ok(Ok(Failure { input, fault, report, trace, counters, stack, freed_by, allocated_by, in_deallocator }))
    }

    pub fn library_frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>> {
        Ok(self.frames.filter(&self.oracle.frames(addresses)?))
    }

    /// The cause under which this failure is already a finding.
    pub fn known_cause(&self, failure: &Failure) -> Option<String> {
        // An index that is far out of bounds can land in freed memory.
        let in_function = (failure.fault == Fault::Stale).then(|| format!("memory error in {}", failure.function()));
        in_function.into_iter().chain([failure.cause(self.plan)]).find(|cause| (self.case.known)(cause).is_some())
    }

    pub fn call(&self, executed: &Executed) -> &'a Call {
        self.plan.call(executed.step.call)
    }

    pub fn is_outdated(&self, executed: &Executed) -> bool {
        self.case.outdated.contains(&self.call(executed).function)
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

    /// Whether the fault lies in memory that the library made and kept for itself.
    pub fn is_own_memory(&self, failure: &Failure) -> bool {
        let Some(region) = failure.report.region.as_ref().filter(|_| self.culprit(failure).is_none()) else {
            return false;
        };
        match (failure.fault, &region.place) {
            (Fault::Stale, _) => !failure.allocated_by.is_empty() && failure.held().is_empty(),
            (Fault::OutOfBounds, Place::Heap) => !failure.allocated_by.is_empty(),
            (Fault::OutOfBounds, Place::Global(name)) => !name.contains("fw_"),
            _ => false,
        }
    }

    /// Whether an entry driver makes this call whatever its input says.
    pub fn is_planned(&self, executed: &Executed) -> bool {
        !self.plan.chains.is_empty() && executed.step.when != When::IfAsked
    }

    /// Whether an object is only borrowed from another.
    pub fn is_lent(&self, trace: &Trace, slot: SlotId) -> bool {
        let handle = &trace.objects[slot.0];
        handle.product.release.is_none()
            && handle.through == RESULT
            && !trace.calls[handle.made_by].step.uses.is_empty()
    }

    pub fn culprit(&self, failure: &Failure) -> Option<Culprit<'a>> {
        let region = failure.report.region.as_ref()?;
        let running = failure.trace.running();
        self.arguments(failure).into_iter().find_map(|(index, executed, arg)| {
            let owns = match (&region.place, &arg.value) {
                (Place::Heap, _) => {
                    executed.blocks.iter().any(|block| block.key == arg.key() && block.address == region.start)
                }
                (Place::Global(name), value) => *value == Value::UserData && name.contains("fw_user_data"),
                (Place::Stack, Value::Out(_) | Value::Number(_) | Value::LengthOf { .. } | Value::Memory { .. }) => {
                    let named = |line: &str| line.contains("<== Memory access") && names_variable(line, &arg.name);
                    let in_driver = failure.report.text.lines().any(named) && failure.allocated_by.is_empty();
                    Some(index) == running && in_driver && arg.pass == Pass::Address
                }
                (Place::Stack, _) => false,
            };
            owns.then(|| Culprit { index, call: self.call(executed), arg, size: region.size })
        })
    }

    /// The input without one traced call, if it can be left out.
    pub fn without(&self, failure: &Failure, executed: &Executed) -> Option<Input> {
        let (mut input, key) = (failure.input.clone(), self.call(executed).key());
        let is_it = |(at, record): &(usize, &input::Call)| {
            record.key == key && (self.plan.kind == DriverKind::Entry || *at == executed.record)
        };
        let (at, _) = input.calls.iter().enumerate().find(is_it).filter(|_| !self.is_planned(executed))?;
        input.calls.remove(at);
        Some(input)
    }

    pub fn with_number(&self, failure: &Failure, call: usize, arg: &Arg, value: i64) -> Input {
        self.changed(failure, call, arg.key(), Some(number_bytes(value)))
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

/// The calls before the last one that are there for their effect, rather than to make an object.
pub fn preparations<'f>(lab: &Lab, failure: &'f Failure) -> Vec<&'f Executed> {
    let calls = &failure.trace.calls;
    let required = |it: &Executed| calls.iter().any(|later| lab.call(later).after.contains(&lab.call(it).function));
    let before = calls[..failure.trace.running().unwrap_or(calls.len().saturating_sub(1))].iter();
    before.filter(|it| it.step.makes.is_empty() && !lab.plan.is_stage(it.step.call) && !required(it)).collect()
}

/// The call that made this one's first object.
pub fn first_maker<'t>(plan: &Plan, trace: &'t Trace, executed: &Executed) -> Option<&'t Executed> {
    let objects = plan.call(executed.step.call).objects();
    let slot = executed.step.uses.get(&objects.first()?.0.name)?;
    Some(&trace.calls[trace.objects[slot.0].made_by])
}

/// The number that the call got for this argument, if it is not the default.
pub fn unusual(executed: &Executed, arg: &Arg) -> Option<i64> {
    executed
        .operands
        .number(arg.key())
        .filter(|value| arg.number().is_some_and(|number| number.default_bits() != *value))
}

/// Whether a line of a frame's listing is about the driver's variable for this argument. A number after the name keeps it
/// apart from others, and inlining adds a suffix after a dot.
fn names_variable(line: &str, arg: &str) -> bool {
    let variable = line.split('\'').nth(1).and_then(|name| name.split('.').next());
    variable.and_then(|name| name.strip_prefix(arg)).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_variable_is_not_taken_for_one_whose_name_starts_alike() {
        let is_out = |name| super::names_variable(&format!("[32, 36) '{name}' (line 9) <== Memory access"), "out");
        assert_eq!(["out", "out2", "out.i", "out_len", "output"].map(is_out), [true, true, true, false, false]);
    }
}
