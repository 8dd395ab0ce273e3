//! Failures that need a particular number, or a NULL.
//!
//! A number that the library never checks has a range that the caller must keep. One that it does check, and lets through
//! by mistake, is the library's fault. The two are told apart by trying larger values: an unchecked number goes through the
//! same code however large it is.

use super::lab::{Failure, Fault, Lab, Trial};
use super::{Evidence, Lesson, hints, producers};
use crate::crash::SanitizerReport;
use anyhow::Result;
use fuzzwright_analyzer::api::{Constant, Shape};
use fuzzwright_analyzer::contract::{Domain, Role, Size, Source, Values, words};
use fuzzwright_synth::plan::{Arg, Extent, Number, Pass, Value};
use fuzzwright_synth::trace::{Executed, Trace};
use fuzzwright_wire::input::{self, number_bytes};

/// A learned range reaches no further than this, which keeps learning it to a dozen runs.
const MAX_LEARNED: i64 = 4096;

/// The number that the call got for this argument, if it is not the default.
pub fn unusual(executed: &Executed, arg: &Arg) -> Option<i64> {
    executed
        .operands
        .number(arg.key())
        .filter(|value| arg.number().is_some_and(|number| number.default_bits() != *value))
}

pub fn explain(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    if matches!(failure.fault, Fault::Leak | Fault::Stale | Fault::BadFree) {
        let odd = lab.arguments(failure).into_iter().find(|(_, executed, arg)| {
            unusual(executed, arg).is_some_and(|value| !(0..=64).contains(&value))
                && matches!(arg.value, Value::Number(Number::Any { .. }))
        });
        evidence.doubts.extend(odd.map(|(_, _, arg)| format!("it needs an unusual `{}`", arg.name)));
        return Ok(None);
    }
    if let Some(lesson) = count_of_nothing(lab, failure)? {
        return Ok(Some(lesson));
    }
    if let Some(lesson) = null_argument(lab, failure)?.or_else(|| guessed_numbers(lab, failure)) {
        return Ok(Some(lesson));
    }
    for (index, executed, arg) in lab.arguments(failure) {
        let (Value::Number(number), Some(value)) = (&arg.value, unusual(executed, arg)) else { continue };
        let call = lab.call(executed);
        let lesson = match number {
            Number::Any { default, .. } => range(lab, failure, index, arg, value, any_int(*default), evidence)?,
            Number::Range { min, max, default, .. } => {
                range(lab, failure, index, arg, value, (*min, *max, *default), evidence)?
            }
            Number::Real { default, .. } => {
                let evidence =
                    format!("`{}` = {} fails, and {default} does not", arg.name, f64::from_bits(value as u64));
                let narrowed = matches!(number, Number::Real { range: Some(_), .. });
                lab.teach(failure, call, evidence)
                    .range(
                        &arg.name,
                        if narrowed { *default } else { 0 },
                        if narrowed { *default } else { (*default).max(1) },
                        *default,
                    )
                    .done()
            }
            Number::Choice(constants) | Number::Flags { flags: constants, .. } => {
                option(lab, failure, index, arg, constants, value, evidence)
            }
        };
        let lesson = lesson.and_then(|lesson| hints::admit(lab, failure, lesson, evidence));
        if lesson.is_some() {
            return Ok(lesson);
        }
    }
    bad_default(lab, failure, evidence)
}

/// The call takes an object over, except for some number that it neither knows nor turns away.
pub fn ignored_number(
    lab: &mut Lab,
    failure: &Failure,
    index: usize,
    evidence: &mut Evidence,
) -> Result<Option<Lesson>> {
    let executed = &failure.trace.calls[index];
    for arg in &lab.call(executed).args {
        if let (Value::Number(Number::Any { default, .. }), Some(value)) = (&arg.value, unusual(executed, arg)) {
            return range(lab, failure, index, arg, value, any_int(*default), evidence);
        }
    }
    Ok(None)
}

/// The bounds and the default of a number that has no range yet.
fn any_int(default: i64) -> (i64, i64, i64) {
    (i32::MIN.into(), i32::MAX.into(), default)
}

/// A number that goes in and out beside a pointer that starts as NULL counts what is there already, so it must start at 0.
fn count_of_nothing(lab: &mut Lab, failure: &Failure) -> Result<Option<Lesson>> {
    for (index, executed, arg) in lab.arguments(failure) {
        let call = lab.call(executed);
        let starts_null = |other: &Arg| {
            other.pass == Pass::Address
                && other.ty.ends_with('*')
                && other.content().is_none()
                && !executed.step.uses.contains_key(&other.name)
        };
        if matches!(arg.value, Value::Number(_))
            && arg.pass == Pass::Address
            && executed.operands.number(arg.key()).is_some_and(|count| count != 0)
            && call.args.iter().any(starts_null)
            && matches!(with(lab, failure, index, arg, 0)?, Trial::Passed { trace, .. } if trace.calls.get(index).is_some_and(|made| made.ok == Some(true)))
        {
            let text = format!("`{}` counts the items of an array that starts empty", arg.name);
            return Ok(lab.teach(failure, call, text).range(&arg.name, 0, 0, 0).done());
        }
    }
    Ok(None)
}

/// Whether an overrun needs a length that came with no data, in the failing call or in one that is known not to check it.
/// Such a number may count what the caller has put into room that it asked the object for.
pub fn needs_bare_length(lab: &mut Lab, failure: &Failure) -> Result<bool> {
    for (index, executed, arg) in lab.arguments(failure) {
        let call = lab.call(executed);
        let role = lab.param(call, arg).and_then(|param| param.role.as_ref());
        if matches!(arg.value, Value::Number(Number::Any { .. } | Number::Range { .. }))
            && words::has(&arg.name, words::LENGTH)
            && call.args.iter().all(|other| other.content().is_none())
            && !executed.step.uses.is_empty()
            && (Some(index) == failure.trace.running() || role.is_some_and(|role| role.source == Source::Experiment))
            && matches!(with(lab, failure, index, arg, 0)?, Trial::Passed { .. })
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The failure needs the driver to have filled an array of numbers whose purpose it had only guessed.
fn guessed_numbers(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    lab.arguments(failure).into_iter().find_map(|(_, executed, arg)| {
        let call = lab.call(executed);
        let (Shape::Pointer(element) | Shape::Array { of: element, .. }) = &lab.declared(call, arg)?.shape else {
            return None;
        };
        let numbers = matches!(element.shape, Shape::Int { bits: 32.., .. } | Shape::Record(_) | Shape::Enum(_));
        let filled = executed.operands.bytes(arg.key()).is_some_and(|bytes| bytes.iter().any(|byte| *byte != 0));
        let text = format!("nothing says what `{}` may hold, and arbitrary numbers in it fail", arg.name);
        let ample = matches!(arg.value, Value::Memory { extent: Extent::Ample, .. });
        (ample && numbers && filled)
            .then(|| lab.teach(failure, call, text).role(&arg.name, Role::Output(Size::Unknown)).done())?
    })
}

/// The failing call got a NULL that it was thought to accept.
fn null_argument(lab: &mut Lab, failure: &Failure) -> Result<Option<Lesson>> {
    if !matches!(failure.fault, Fault::Null | Fault::Assertion) {
        return Ok(None);
    }
    for (index, executed, arg) in lab.arguments(failure) {
        let cured = match &arg.value {
            Value::Memory { or_null: true, .. } if executed.operands.bytes(arg.key()).is_none_or(<[u8]>::is_empty) => {
                let given = lab.attempt(lab.changed(failure, index, arg.key(), Some(b"a".to_vec())), failure)?;
                // A made-up string can have a later call give up before the place where it failed.
                let last = failure.trace.calls.len() - 1;
                let goes_on = |trace: &Trace| index == last || trace.calls[last].ok != Some(false);
                matches!(given, Trial::Passed { trace, .. } if trace.calls.len() > last && trace.calls[index].ok >= executed.ok && goes_on(&trace))
            }
            Value::Object(object)
                if object.nullable && !executed.step.uses.contains_key(&arg.name) && !arg.name.contains('.') =>
            {
                // Where the code was seen to check for NULL, the crash must be right where the argument arrives.
                let fact = lab.param(lab.call(executed), arg).and_then(|param| param.nullable.as_ref());
                Some(index) == failure.trace.running()
                    && (failure.stack.len() <= 2 || fact.is_none_or(|fact| fact.source != Source::Code))
                    && !fails_with_an_object(lab, failure, index, arg)?
            }
            _ => false,
        };
        if cured {
            return Ok(lab
                .teach(failure, lab.call(executed), format!("it fails when `{}` is NULL", arg.name))
                .not_null(&arg.name)
                .done());
        }
    }
    Ok(None)
}

/// Whether the failure stays when an object takes the place of a NULL argument.
fn fails_with_an_object(lab: &mut Lab, failure: &Failure, call: usize, arg: &Arg) -> Result<bool> {
    let Some(maker) = arg.object().and_then(|object| producers::simplest_maker(lab.plan, &object.kind)) else {
        return Ok(false);
    };
    let mut input = lab.changed(failure, call, arg.key(), None);
    input.calls.insert(0, input::Call::new(maker.key()));
    let given = |again: &Failure| again.running().is_some_and(|executed| executed.step.uses.contains_key(&arg.name));
    Ok(matches!(lab.attempt(input, failure)?, Trial::Same(again) if given(&again)))
}

fn with(lab: &mut Lab, failure: &Failure, call: usize, arg: &Arg, value: i64) -> Result<Trial> {
    lab.attempt(lab.changed(failure, call, arg.key(), Some(number_bytes(value))), failure)
}

/// The value as the parameter's type holds it.
fn narrowed(lab: &Lab, failure: &Failure, call: usize, arg: &Arg, value: i64) -> i64 {
    match lab.declared(lab.call(&failure.trace.calls[call]), arg).map(|ty| &ty.shape) {
        Some(Shape::Int { bits: 32, signed: false, .. }) => i64::from(value as u32),
        Some(Shape::Int { bits: 64, signed: false, .. }) if value < 0 => i64::MAX,
        Some(Shape::Int { bits: 64, .. }) => value,
        _ => i64::from(value as i32),
    }
}

/// Whether the number only turns on the code in which a call overruns its own memory. Being on is not out of range.
fn is_switch(lab: &mut Lab, failure: &Failure, call: usize, arg: &Arg) -> Result<bool> {
    let only_tested =
        matches!(&arg.value, Value::Number(Number::Any { default: 0, interesting }) if *interesting == [0]);
    if !only_tested || !lab.overran_its_own(failure) {
        return Ok(false);
    }
    // A position or a size would move the access, or resize the block.
    let place = |report: &SanitizerReport| {
        let region = report.region.as_ref()?;
        Some((report.address?.wrapping_sub(region.start), region.size))
    };
    for on in [1, 1000] {
        if !matches!(with(lab, failure, call, arg, on)?, Trial::Same(again) if place(&again.report) == place(&failure.report))
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn range(
    lab: &mut Lab,
    failure: &Failure,
    index: usize,
    arg: &Arg,
    value: i64,
    (min, max, default): (i64, i64, i64),
    evidence: &mut Evidence,
) -> Result<Option<Lesson>> {
    let (call, value) = (lab.call(&failure.trace.calls[index]), narrowed(lab, failure, index, arg, value));
    if (min, max) == (0, 1) && failure.fault != Fault::Assertion || is_switch(lab, failure, index, arg)? {
        return Ok(None);
    }
    let memory_error = matches!(failure.fault, Fault::OutOfBounds | Fault::Null | Fault::Division)
        || (failure.fault == Fault::Assertion && failure.stack.len() > 2);
    if memory_error && value > default && value < max {
        let further = [value.saturating_mul(2).saturating_add(16).min(max), max];
        // A wild access can land in valid memory, so passing is not enough. The failing call must have taken another path,
        // and an earlier call must have said no.
        let turned_away = |counters: &[u32], trace: &Trace| match failure.trace.running() == Some(index) {
            true => !failure.counters.iter().all(|hit| counters.contains(hit)),
            false => trace.calls.get(index).is_some_and(|executed| executed.ok == Some(false)),
        };
        let mut checked = true;
        for larger in further {
            checked &= matches!(with(lab, failure, index, arg, larger)?, Trial::Passed { counters, trace } if turned_away(&counters, &trace));
        }
        if checked {
            evidence.wrong_check = true;
            if value > MAX_LEARNED || arg.name.contains('.') || super::memory::culprit(lab, failure).is_some() {
                evidence.doubts.push(format!("it needs `{}` to be {value}, which may be out of range", arg.name));
            }
            return Ok(None);
        }
    }
    let (mut good, mut bad) = (default, value);
    let mut step = 1;
    while good.abs_diff(bad) > 1 && good.abs() < MAX_LEARNED && value > default {
        let next = good + step.min((bad.saturating_sub(good)) / 2).max(1);
        match with(lab, failure, index, arg, next)? {
            Trial::Passed { .. } => (good, step) = (next, step * 4),
            // Each slow run costs its whole limit, so the first ends the search.
            _ if failure.fault == Fault::Slow => break,
            _ => bad = next,
        }
    }
    // A bound that depends on time, or on state as one that is learned twice must, needs a margin.
    let relearned = lab.role(call, arg).is_some_and(|role| role.source == Source::Experiment) && max <= MAX_LEARNED;
    let unsteady = relearned || matches!(failure.fault, Fault::Slow | Fault::Exhausted);
    let (min, max) = match value > default {
        true => (min.max(default.min(0)), if unsteady { default.max(good / 4) } else { good }),
        false => (if value < 0 && default >= 0 { min.max(0) } else { value + 1 }, max.min(MAX_LEARNED.max(default))),
    };
    let text =
        format!("`{}` = {value} fails, {good} does not, and the library does not turn such values away", arg.name);
    Ok(lab.teach(failure, call, text).range(&arg.name, min, max, default).done())
}

/// A value of an enum is always legal. A `#define` is only as sure as the way it was matched with the parameter.
fn option(
    lab: &Lab,
    failure: &Failure,
    index: usize,
    arg: &Arg,
    constants: &[Constant],
    value: i64,
    evidence: &mut Evidence,
) -> Option<Lesson> {
    let call = lab.call(&failure.trace.calls[index]);
    let flags = matches!(arg.value, Value::Number(Number::Flags { .. }));
    let given = |constant: &&Constant| {
        if flags { constant.value != 0 && value & constant.value == constant.value } else { constant.value == value }
    };
    let needed: Vec<_> = constants.iter().filter(given).collect();
    // A flag may have been matched with the wrong name, so any name for its value counts.
    let api = &lab.bench.library.api;
    let waives = |c: &Constant| {
        c.waives_a_check()
            || (flags && (c.is_nameless() || api.constants_equal_to(c.value).any(Constant::waives_a_check)))
    };
    let is_enum = lab.declared(call, arg).is_some_and(|ty| matches!(ty.shape, Shape::Enum(_)));
    let sure = is_enum || lab.role(call, arg).is_some_and(|role| !matches!(role.source, Source::Guess | Source::Name));
    // An enum's last value is often its count, which an assertion or a table turns down at once.
    let is_count = |constant: &&&Constant| {
        ["COUNT", "LAST", "MAX", "NUM", "END"]
            .iter()
            .any(|word| constant.name.to_uppercase().split('_').any(|part| part == *word))
            && constants.iter().all(|other| other.value <= constant.value)
    };
    let refused = failure.fault == Fault::Assertion && failure.stack.len() == 1;
    let illegal = needed
        .iter()
        .find(|c| waives(c) || (!flags && is_count(c)))
        .or(needed.first().filter(|_| refused || (!sure && !flags)));
    let Some(illegal) = illegal.filter(|_| !matches!(failure.fault, Fault::Slow | Fault::Exhausted)) else {
        evidence.doubts.extend((!sure).then(|| format!("only its name says which options `{}` takes", arg.name)));
        return None;
    };
    let kept: Vec<_> = constants
        .iter()
        .filter(|c| if flags { c.value & illegal.value == 0 } else { c.value != illegal.value })
        .cloned()
        .collect();
    let default = arg.number().map_or(0, |number| number.default_bits());
    let values = Values {
        domain: if flags { Domain::Flags(kept) } else { Domain::Choice(kept) },
        default,
        compared: Vec::new(),
    };
    let text = format!("`{}` is not a value that any caller may give `{}`", illegal.name, arg.name);
    lab.teach(failure, call, text).role(&arg.name, Role::Number(values)).done()
}

/// The driver's own default, usually zero, is what is wrong: the failure is there for all data, and a little more cures it.
fn bad_default(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    let in_ample = super::memory::culprit(lab, failure)
        .filter(|culprit| matches!(culprit.arg.value, Value::Memory { extent: Extent::Ample | Extent::Rows, .. }));
    let tiny = failure.report.region.as_ref().is_some_and(|region| region.size <= 1);
    let likely =
        matches!(failure.fault, Fault::Division | Fault::Assertion | Fault::GaveUp | Fault::Slow | Fault::Null) || tiny;
    if in_ample.is_some() || (likely && !evidence.needs_data(lab, failure)?) {
        for (index, executed, arg) in
            lab.arguments(failure).into_iter().filter(|(_, executed, arg)| unusual(executed, arg).is_none()).take(24)
        {
            let (max, default) = match arg.value {
                Value::Number(Number::Any { default, .. }) => (MAX_LEARNED, default),
                Value::Number(Number::Range { max, default, .. }) => (max, default),
                _ => continue,
            };
            for better in [default + 1, default + 8].into_iter().filter(|better| *better <= max) {
                if matches!(with(lab, failure, index, arg, better)?, Trial::Passed { trace, .. } if trace.calls.len() >= failure.trace.calls.len() && trace.calls[index].ok != Some(false))
                {
                    let text = format!("`{}` = {default} fails on every input tried, and {better} does not", arg.name);
                    return Ok(lab
                        .teach(failure, lab.call(executed), text)
                        .range(&arg.name, better, max, better)
                        .done());
                }
            }
        }
    }
    Ok(in_ample.and_then(|culprit| {
        let text = format!("`{}` must be larger than any block that a driver can guess", culprit.arg.name);
        lab.teach(failure, culprit.call, text).done()
    }))
}
