//! One failed run, in the plan's terms, and the cause that it is filed under.

use crate::oracle::Ending;
use fuzzwright_model::crash::{Frame, SanitizerReport};
use fuzzwright_model::library::Library;
use fuzzwright_model::plan::{Plan, SlotId};
use fuzzwright_model::trace::{Executed, Handle, Trace};
use fuzzwright_wire::input::Input;
use std::collections::HashSet;

/// Starts the cause of a failure that needs an allocation or a transfer to fail first.
pub const INJECTED: &str = "after a failed allocation, ";

/// An access below this address went through a null pointer.
const NULL_PAGE: u64 = 1 << 16;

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
    /// A kind of report that no rule was written for.
    Unknown,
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

impl Fault {
    /// Whether it is a sign of state that the caller has not set up.
    pub fn is_unset_state(self) -> bool {
        matches!(self, Fault::Null | Fault::Assertion | Fault::Division | Fault::GaveUp)
    }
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

    /// The same, or else the last function that the driver called.
    pub fn named(&self, plan: &Plan) -> String {
        let last = self.trace.calls.last().map(|executed| &plan.call(executed.step.call).function);
        match self.blamed() {
            "" => last.or(plan.entries.first()).unwrap_or(&plan.name).clone(),
            function => function.to_owned(),
        }
    }

    /// The driver's objects that lie in the memory at fault, newest first.
    pub fn held(&self) -> Vec<SlotId> {
        let Some(region) = &self.report.region else { return Vec::new() };
        let inside = |handle: &Handle| (region.start..region.start + region.size.max(1)).contains(&handle.address);
        (0..self.trace.objects.len()).rev().filter(|index| inside(&self.trace.objects[*index])).map(SlotId).collect()
    }

    /// The call that was running.
    pub fn running(&self) -> Option<&Executed> {
        self.trace.running().map(|index| &self.trace.calls[index])
    }

    /// The public function that was running.
    fn entry(&self) -> &str {
        self.stack.last().map_or("", |frame| &frame.function)
    }

    pub fn is_like(&self, other: &Self) -> bool {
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
        let injected = if self.trace.injection().is_some() { INJECTED } else { "" };
        format!("{injected}{}", self.own_cause(plan))
    }

    fn own_cause(&self, plan: &Plan) -> String {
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
            Fault::GaveUp | Fault::Unknown => format!("{} in {function}", self.report.kind),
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

pub fn classify(ending: Ending, report: &SanitizerReport) -> Fault {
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
        (_, kind) if BAD_ACCESSES.iter().any(|ending| kind.ends_with(ending)) => Fault::OutOfBounds,
        _ => Fault::Unknown,
    }
}

/// How the words end by which AddressSanitizer names an access to memory that is not the program's to touch.
const BAD_ACCESSES: [&str; 13] = [
    "buffer-overflow",
    "buffer-underflow",
    "container-overflow",
    "object-overflow",
    "SEGV",
    "BUS",
    "after-return",
    "after-scope",
    "after-poison",
    "size-param",
    "param-overlap",
    "unknown-crash",
    "overwrites-const-input",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_kind_of_report_is_no_overflow() {
        let fault =
            |kind: &str| classify(Ending::Crashed, &SanitizerReport { kind: kind.into(), ..Default::default() });
        assert_eq!(
            ["global-buffer-overflow", "signed-integer-overflow"].map(fault),
            [Fault::OutOfBounds, Fault::Unknown]
        );
    }
}
