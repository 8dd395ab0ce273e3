//! Judges a crash of a lazy driver.
//!
//! A lazy driver builds states that no caller can, so nearly all of its crashes are its own fault, and the burden of
//! proof is on the crash. It is dismissed if it happened in or through memory that the driver made up, if it needs
//! nothing from the input, or if it depends on a number that the library itself would have supplied. The bytes that it
//! built are offered to the public functions that lead there, which may prove a bug. What is left is a `suspect`.

mod values;

use super::{Diagnosis, Lesson, LibraryFrames, Needs, Outcome, Verdict};
use crate::oracle::{Ending, Oracle, Probe, ProbeOptions, TimeLeft};
use anyhow::Result;
use fuzzwright_model::contract::Contracts;
use fuzzwright_model::crash::SanitizerReport;
use fuzzwright_model::lazy::LazyPlan;
use fuzzwright_model::library::{Function, Library};
use fuzzwright_wire::lazy::{ARENA_END, Built, Site};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use values::LazyCall;

const PROBE: ProbeOptions = ProbeOptions { timeout: Duration::from_secs(2), leaks: false };
/// A crash that takes more made-up numbers than this is not worth the experiments.
const MAX_NUMBERS: usize = 48;
const MAX_DOCUMENTS: usize = 4;
/// The largest number that a public function's caller could pass in good faith as the length of a lazily built buffer.
const MAX_LENGTH: u64 = 4096;
/// What a number is changed to, to see whether the crash depends on it.
const OTHER_VALUES: [u8; 3] = [0, 1, 64];

/// Given the public functions that lead to a crash and some documents, examines the first crash that a public driver
/// has on one of them.
pub type ThroughCallers<'a> = dyn FnMut(&[&str], &[Vec<u8>]) -> Result<Option<Diagnosis>> + 'a;

/// What is known when a lazy driver's crash is examined.
pub struct LazyCase<'a> {
    pub library: &'a Library,
    pub plan: &'a LazyPlan,
    /// The verdict of a cause that has been diagnosed already.
    pub known: &'a dyn Fn(&str) -> Option<Verdict>,
}

/// An input that crashes, and how.
struct LazyCrash {
    input: Vec<u8>,
    report: SanitizerReport,
    counters: Vec<u32>,
    call: LazyCall,
}

impl LazyCrash {
    fn of(input: &[u8], probe: Probe) -> Option<Self> {
        let report = probe.report.filter(|_| probe.ending == Ending::Crashed)?;
        Some(Self { input: input.to_vec(), report, counters: probe.counters, call: LazyCall::last(&probe.notes) })
    }

    fn is_like(&self, other: &Self) -> bool {
        /// Enough to get past the sanitizer's and the C library's own frames.
        const FRAMES: usize = 4;
        self.report.kind == other.report.kind
            && self.report.stack.iter().take(FRAMES).eq(other.report.stack.iter().take(FRAMES))
    }
}

/// A memory error in the library's own memory, which a public driver may be able to show as well.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quarry {
    /// The function that it is in.
    pub symbol: String,
    /// The numbers and the short buffers that the lazy driver built, as they might stand in a document.
    pub values: Vec<Vec<u8>>,
}

pub fn examine(
    case: &LazyCase,
    input: &[u8],
    oracle: &mut dyn Oracle,
    through_callers: &mut ThroughCallers,
) -> Result<Outcome> {
    examine_for_quarry(case, input, oracle, through_callers, &mut None)
}

/// The same. Whether the crash is dismissed or not, it may leave a `quarry`.
pub fn examine_for_quarry(
    case: &LazyCase,
    input: &[u8],
    oracle: &mut dyn Oracle,
    through_callers: &mut ThroughCallers,
    quarry: &mut Option<Quarry>,
) -> Result<Outcome> {
    let probe = oracle.run(input, PROBE)?;
    let (ending, key) = (probe.ending, LazyCall::last(&probe.notes).key);
    let called = case.plan.calls.iter().find(|call| call.key() == key);
    let entry = called.and_then(|call| case.library.functions.iter().find(|function| function.symbol == call.symbol));
    let Some(entry) = entry.filter(|_| ending != Ending::Returned) else { return Ok(Outcome::NotReproduced) };
    let dismiss = |function: &str, kind: &str, why: &str| {
        let evidence = format!("a lazy driver's fault: {why}");
        Ok(Outcome::Misuse(Lesson {
            rule: "made-up-state",
            function: function.to_owned(),
            kind: kind.to_owned(),
            evidence,
            contracts: Contracts::default(),
        }))
    };
    let Some(crash) = LazyCrash::of(input, probe) else {
        let kind = match ending {
            Ending::TimedOut => "timeout",
            Ending::OutOfMemory => "out-of-memory",
            Ending::Leaked => "leak",
            Ending::Exited(_) | Ending::Crashed | Ending::Returned => "exit",
        };
        return dismiss(&entry.name, kind, "made-up sizes and states can cost anything, and end anywhere");
    };

    let kind = crash.report.kind.clone();
    let stack = oracle.frames(&crash.report.stack)?;
    let first = LibraryFrames::new(case.library).filter(&stack).into_iter().next();
    let symbol = first.as_ref().map_or(&entry.symbol, |frame| &frame.symbol).clone();
    let function = first.map_or_else(|| entry.name.clone(), |frame| frame.function);
    let cause = cause(&crash.report, &function);
    if (case.known)(&cause).is_some() {
        return Ok(Outcome::Known { cause });
    }
    if let Some(why) = made_up_memory(&crash.report) {
        return dismiss(&function, &kind, why);
    }

    let callers = public_callers(case.library, entry);
    let mut documents = crash.call.documents(input);
    documents.truncate(MAX_DOCUMENTS);
    if !callers.is_empty()
        && !documents.is_empty()
        && let Some(diagnosis) = through_callers(&callers, &documents)?
    {
        return Ok(Outcome::Finding(diagnosis));
    }

    if is_memory_error(&kind) && !callers.is_empty() {
        // A function that was inlined has no blocks of its own.
        let is_whole = stack.iter().any(|frame| frame.symbol == symbol && !frame.inlined);
        let symbol = if is_whole { symbol } else { entry.symbol.clone() };
        *quarry = Some(Quarry { symbol, values: crash.call.words(input) });
    }
    if crash.report.assertion.is_some() || (!is_memory_error(&kind) && !entry.public) {
        return dismiss(&function, &kind, "the library checks or assumes a state that its own callers set up");
    }
    let crash = match simplify(oracle, crash, entry)? {
        Ok(crash) => crash,
        Err(why) => return dismiss(&function, &kind, &why),
    };
    let values = crash.call.describe(&crash.input);
    let tried = match callers.len() {
        0 => "no public function leads there",
        _ => "no public driver has been seen to lead there",
    };
    Ok(Outcome::Finding(Diagnosis {
        cause,
        verdict: Verdict::Suspect,
        kind,
        function,
        reason: format!(
            "a lazy driver made up the arguments of {}, and {tried}; check that a caller can build them",
            entry.name
        ),
        needs: Needs::Arguments,
        reproducer: None,
        stack,
        report: format!("{} was called with:\n{values}\n{}", entry.name, oracle.render(&crash.report)?),
        input: crash.input,
        rule: "only-lazy",
        witness: None,
        doubted: Some(format!("only-lazy: {}", entry.name)),
    }))
}

/// Makes each number as small as the crash allows. Gives the reason instead if the driver turns out to be at fault.
fn simplify(oracle: &mut dyn Oracle, mut crash: LazyCrash, entry: &Function) -> Result<Result<LazyCrash, String>> {
    for index in 0.. {
        let numbers = crash.call.numbers();
        let Some(value) = numbers.get(index) else { break };
        if numbers.len() > MAX_NUMBERS || oracle.time_left() != TimeLeft::Plenty {
            return Ok(Err("it takes too many made-up numbers to tell which of them matter".to_owned()));
        }
        let number = values::number(&crash.input, value);
        // A number matters if the same path is harmless with another one, or if no small one crashes.
        let mut matters = number > 1;
        let mut simpler = None;
        for other in OTHER_VALUES.into_iter().filter(|&other| u64::from(other) != number) {
            let input = values::with_number(&crash.input, value, other);
            let probe = oracle.run(&input, PROBE)?;
            if probe.ending == Ending::Returned && crash.counters.iter().all(|counter| probe.counters.contains(counter))
            {
                matters = true;
                break;
            }
            if simpler.is_none() && u64::from(other) < number {
                simpler = LazyCrash::of(&input, probe).filter(|changed| changed.is_like(&crash));
                matters &= simpler.is_none() || other > 1;
            }
        }
        if matters && !is_callers_choice(value, number, entry) {
            let name = crash.call.name(value);
            return Ok(Err(format!(
                "it needs {name} = {number}, a value that the library or its callers would have set"
            )));
        }
        crash = simpler.unwrap_or(crash);
    }

    let is_particular = |value: &Built| values::number(&crash.input, value) > 1;
    let has_data = crash.call.documents(&crash.input).iter().flatten().any(|&byte| byte != 0);
    if !has_data && !crash.call.numbers().iter().any(is_particular) {
        return Ok(Err("it happens on blank objects, so something that every caller does first is missing".to_owned()));
    }
    Ok(Ok(crash))
}

/// Whether a real caller could have chosen this number.
fn is_callers_choice(value: &Built, number: u64, entry: &Function) -> bool {
    // A constant that the code looks for selects a case. Zero and one are too common to mean that.
    let selects = value.site.has(Site::CONSTANT) && number > 1;
    if value.site.has(Site::RESULT) {
        false
    } else if value.site.has(Site::ARGUMENT) {
        entry.public && (selects || (2..=MAX_LENGTH).contains(&number))
    } else {
        !value.site.has(Site::MAINTAINED) && (selects || entry.public)
    }
}

/// Whether the sanitizer caught an access outside the bounds or the lifetime of one of the library's own objects.
fn is_memory_error(kind: &str) -> bool {
    ["-buffer-overflow", "-buffer-underflow", "heap-use-after-free", "double-free", "stack-use-after-"]
        .iter()
        .any(|part| kind.contains(part))
}

/// Why the report alone shows the driver to be at fault, if it does.
fn made_up_memory(report: &SanitizerReport) -> Option<&'static str> {
    let is_wild = ["SEGV", "BUS"].iter().any(|signal| report.kind.eq_ignore_ascii_case(signal));
    let is_stop = ["FPE", "ABRT", "ILL", "TRAP"].iter().any(|signal| report.kind.eq_ignore_ascii_case(signal));
    if is_wild {
        Some("it follows a pointer that was made up, or that nothing had set")
    } else if is_stop || report.assertion.is_some() {
        None
    } else if report.address.is_some_and(|address| address < ARENA_END) {
        Some("it runs off the end of lazily built memory")
    } else if !is_memory_error(&report.kind) {
        Some("it hands a made-up size or pointer to the C library")
    } else {
        None
    }
}

/// The same as a public driver's crash there would get, so that such a crash takes the place of the suspect.
fn cause(report: &SanitizerReport, function: &str) -> String {
    match report.kind.as_str() {
        "FPE" => format!("division by zero in {function}"),
        kind if is_memory_error(kind) => format!("memory error in {function}"),
        kind => format!("{kind} in {function}"),
    }
}

/// The symbols of the public functions from which `entry` can be reached, nearest first.
fn public_callers<'a>(library: &'a Library, entry: &Function) -> Vec<&'a str> {
    let functions = &library.functions;
    let mut callers = vec![Vec::new(); functions.len()];
    for (caller, function) in functions.iter().enumerate() {
        function
            .callees
            .iter()
            .chain(&function.indirect_callees)
            .for_each(|&callee| callers[callee as usize].push(caller));
    }
    let mut reached: Vec<_> =
        functions.iter().position(|function| function.symbol == entry.symbol).into_iter().collect();
    let mut seen: Vec<_> = (0..functions.len()).map(|index| reached.contains(&index)).collect();
    let mut next = 0;
    while let Some(&callee) = reached.get(next) {
        next += 1;
        reached.extend(callers[callee].iter().filter(|&&caller| !std::mem::replace(&mut seen[caller], true)));
    }
    reached
        .into_iter()
        .map(|index| &functions[index])
        .filter(|function| function.public)
        .map(|function| function.symbol.as_str())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_wire::lazy::ARENA;

    #[test]
    fn only_faults_in_the_librarys_own_memory_survive_the_report() {
        let is_dismissed = |kind: &str, address| {
            made_up_memory(&SanitizerReport { kind: kind.to_owned(), address: Some(address), ..Default::default() })
                .is_some()
        };
        assert!(is_dismissed("SEGV", 0x4141_4141_4141));
        assert!(is_dismissed("use-after-poison", ARENA + 70_000));
        assert!(is_dismissed("negative-size-param", 0x7c00_0000_0000));
        assert!(!is_dismissed("heap-buffer-overflow", 0x7c00_0000_0000));
        assert!(!is_dismissed("FPE", 0x5500_0000_0000));
    }

    #[test]
    fn public_callers_are_found_through_cycles_and_function_pointers() {
        let function = |symbol: &str, public, callees: &[u32], indirect: &[u32]| Function {
            symbol: symbol.to_owned(),
            public,
            callees: callees.to_vec(),
            indirect_callees: indirect.to_vec(),
            ..Function::default()
        };
        let functions = vec![
            function("far", true, &[1], &[]),
            function("near", true, &[], &[2]),
            function("inner", false, &[1, 3], &[]),
            function("below", true, &[], &[]),
        ];
        let library = Library { functions, ..Library::default() };
        assert_eq!(public_callers(&library, &library.functions[2]), ["near", "far"]);
    }
}
