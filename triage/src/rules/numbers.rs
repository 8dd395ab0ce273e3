//! Failures that need a particular number, or a NULL.
//!
//! A number that the library never checks has a range that the caller must keep. One that it does check, and lets through
//! by mistake, is the library's fault. The two are told apart by trying larger values: an unchecked number goes through the
//! same code however large it is.

use super::{Proposals, producers};
use crate::gate::{Hypothesis, Prediction, holds};
use crate::lab::{Attempt, Failure, Fault, Lab, unusual};
use crate::lesson::Teacher;
use crate::witness;
use anyhow::Result;
use fuzzwright_model::api::{Constant, Shape};
use fuzzwright_model::contract::{Domain, Role, Size, Source, Values};
use fuzzwright_model::plan::{Arg, Call, Content, Extent, Number, Pass, Value};
use fuzzwright_model::words;
use fuzzwright_wire::input;

/// A learned range reaches no further than this, which keeps learning it to a dozen runs.
const MAX_LEARNED: i64 = 4096;

/// The failing call got a NULL that it was thought to accept.
pub fn null_argument(lab: &mut Lab, failure: &Failure) -> Proposals {
    let mut all = Vec::new();
    for (index, executed, arg) in lab.arguments(failure) {
        let (call, is_running) = (lab.call(executed), Some(index) == failure.trace.running());
        let prediction = match &arg.value {
            _ if !matches!(failure.fault, Fault::Null | Fault::Assertion) => break,
            Value::Memory { or_null: true, .. } if executed.operands.bytes(arg.key()).is_none_or(<[u8]>::is_empty) => {
                let given = lab.changed(failure, index, arg.key(), Some(b"a".to_vec()));
                Some((given, if is_running { Prediction::Cures } else { Prediction::Mends }))
            }
            Value::Object(object) if object.nullable && is_running && !executed.step.uses.contains_key(&arg.name) => {
                // Where the code was seen to check for NULL, the crash must be right where the argument arrives.
                let fact = lab.param(call, arg).and_then(|param| param.nullable.as_ref());
                let checked = failure.stack.len() > 2 && fact.is_some_and(|fact| fact.rests_on(Source::Code));
                if checked || arg.name.contains('.') || fails_with_an_object(lab, failure, index, arg)? {
                    continue;
                }
                None
            }
            _ => continue,
        };
        let teacher = lab.propose("null-argument", call, format!("it fails when `{}` is NULL", arg.name));
        all.push(Hypothesis { predictions: Vec::from_iter(prediction), ..teacher.not_null(&arg.name).done() });
    }
    Ok(all)
}

fn fails_with_an_object(lab: &mut Lab, failure: &Failure, call: usize, arg: &Arg) -> Result<bool> {
    let maker = arg.object().and_then(|object| producers::simplest_maker(lab.plan, &object.kind));
    let mut input = lab.changed(failure, call, arg.key(), None);
    input.calls.splice(0..0, maker.map(|maker| input::Call::new(maker.key())));
    let given = |again: &Failure| again.running().is_some_and(|executed| executed.step.uses.contains_key(&arg.name));
    Ok(matches!(lab.attempt(input, failure)?, Attempt::Same(again) if given(&again)))
}

/// The failure needs the driver to have filled an array that is not plain data, and may hold positions or codes.
pub fn arbitrary_array(lab: &mut Lab, failure: &Failure) -> Proposals {
    let arguments = lab.arguments(failure).into_iter();
    Ok(Teacher::all(arguments.filter_map(|(_, executed, arg)| {
        let (call, Value::Memory { extent, content, .. }) = (lab.call(executed), &arg.value) else { return None };
        let (Shape::Pointer(of) | Shape::Array { of, .. }) = &lab.declared(call, arg)?.shape else { return None };
        let of = if let Shape::Array { of: cell, .. } = &of.shape { cell } else { of };
        // What a public function asserts of such numbers is a duty of its caller.
        let is_asserted = failure.fault == Fault::Assertion && failure.stack.len() == 1;
        let named = of.typedefs.first().is_some_and(|name| words::has(name, words::CODE_TYPE));
        let (coded, wide) = match of.shape {
            Shape::Enum(_) => (true, true),
            Shape::Record(_) => (false, true),
            Shape::Int { bits, character, .. } => {
                (named || (bits > 8 && !character && (*content != Content::Document || is_asserted)), bits >= 32)
            }
            _ => return None,
        };
        executed.operands.bytes(arg.key())?.iter().find(|byte| **byte != 0)?;
        let text = format!("nothing says what `{}` may hold, and the failure needs arbitrary numbers in it", arg.name);
        let teacher = lab.propose("arbitrary-array", call, text).role(&arg.name, Role::Output(Size::Unknown));
        if wide && *extent == Extent::Ample { Some(teacher) } else { coded.then(|| teacher.unsupported()) }
    })))
}

pub fn unusual_value(lab: &mut Lab, failure: &Failure) -> Proposals {
    let mut all = Vec::new();
    for (index, executed, arg) in lab.arguments(failure) {
        let (Value::Number(number), Some(value)) = (&arg.value, unusual(executed, arg)) else { continue };
        let call = lab.call(executed);
        let is_wide = matches!(lab.declared(call, arg).map(|ty| &ty.shape), Some(Shape::Int { bits: 64, .. }));
        let passed = |value: i64| if is_wide { value } else { i64::from(value as i32) };
        // A value that two calls must share is a key, and any other would do as well.
        let mut others = lab.arguments(failure).into_iter().filter(|(at, ..)| *at != index);
        let is_key = others.any(|(_, executed, other)| unusual(executed, other).map(passed) == Some(passed(value)));
        all.extend(match *number {
            Number::Any { .. }
                if passed(value) < 0 && !is_key && matches!(failure.fault, Fault::Stale | Fault::BadFree) =>
            {
                Some(
                    lab.propose("unchecked-number", call, format!("it needs a negative `{}`", arg.name))
                        .unsupported()
                        .done(),
                )
            }
            _ if matches!(failure.fault, Fault::Leak | Fault::Stale | Fault::BadFree) => None,
            Number::Any { .. } | Number::Range { .. } => range(lab, failure, index, arg, value)?,
            Number::Real { default, range } => {
                let text = format!("`{}` = {} fails, and {default} does not", arg.name, f64::from_bits(value as u64));
                let (min, max) = if range.is_some() { (default, default) } else { (0, default.max(1)) };
                Some(lab.propose("unchecked-number", call, text).range(&arg.name, min, max, default).done())
            }
            Number::Choice(ref constants) | Number::Flags { flags: ref constants, .. } => {
                option(lab, failure, call, arg, constants, value).map(Teacher::done)
            }
        });
        if all.last().is_some_and(|hypothesis| hypothesis.supported) {
            break;
        }
    }
    Ok(all)
}

/// Finds where the legal values end, unless the library shows that it answers for this one.
pub fn range(lab: &mut Lab, failure: &Failure, index: usize, arg: &Arg, value: i64) -> Result<Option<Hypothesis>> {
    let call = lab.call(&failure.trace.calls[index]);
    let (min, max, default) = match arg.value {
        Value::Number(Number::Range { min, max, default, .. }) => (min, max, default),
        _ => (i32::MIN.into(), i32::MAX.into(), arg.number().map_or(0, |number| number.default_bits())),
    };
    let value = match lab.declared(call, arg).map(|ty| &ty.shape) {
        Some(Shape::Int { bits: 32, signed: false, .. }) => i64::from(value as u32),
        Some(Shape::Int { bits: 64, signed: false, .. }) if value < 0 => i64::MAX,
        Some(Shape::Int { bits: 64, .. }) => value,
        _ => i64::from(value as i32),
    };
    if (min, max) == (0, 1) && failure.fault != Fault::Assertion {
        return Ok(None);
    }
    if !siblings_forbid(lab, call, arg, value) && witness::answers_for(lab, failure, index, arg, value, (default, max))?
    {
        let text = format!("it needs `{}` to be {value}, which may be out of range", arg.name);
        let odd = value > MAX_LEARNED || arg.name.contains('.') || lab.culprit(failure).is_some();
        return Ok(odd.then(|| lab.propose("unchecked-number", call, text).unsupported().done()));
    }
    let (mut good, mut bad, mut step) = (default, value, 1);
    while good.abs_diff(bad) > 1 && good.abs() < MAX_LEARNED && value > default {
        let next = good + step.min((bad.saturating_sub(good)) / 2).max(1);
        match lab.attempt(lab.with_number(failure, index, arg, next), failure)? {
            Attempt::Passed { .. } => (good, step) = (next, step * 4),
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
    Ok(Some(lab.propose("unchecked-number", call, text).range(&arg.name, min, max, default).done()))
}

/// Whether another function on the same kind of object has been found not to take this value under this name.
fn siblings_forbid(lab: &Lab, call: &Call, arg: &Arg, value: i64) -> bool {
    let Some((_, object)) = call.objects().first().copied() else { return false };
    let mut roles = lab.functions_on(&object.kind).filter_map(|(_, other)| other.params.get(&arg.name)?.role.as_ref());
    roles.any(|role| match &role.value {
        Role::Number(Values { domain: Domain::Range { min, max }, .. }) => {
            role.source == Source::Experiment && !(*min..=*max).contains(&value)
        }
        _ => false,
    })
}

/// A value of an enum is always legal. A `#define` is only as sure as the way it was matched with the parameter.
fn option<'l>(
    lab: &'l Lab,
    failure: &Failure,
    call: &Call,
    arg: &Arg,
    all: &[Constant],
    value: i64,
) -> Option<Teacher<'l>> {
    let flags = matches!(arg.value, Value::Number(Number::Flags { .. }));
    let given = |c: &&Constant| if flags { c.value != 0 && value & c.value == c.value } else { c.value == value };
    // A flag may have been matched with the wrong name, so any name for its value counts.
    let aliases = |c: &Constant| lab.case.library.api.constants_equal_to(c.value).any(Constant::waives_a_check);
    let waives = |c: &Constant| c.waives_a_check() || (flags && (c.is_nameless() || aliases(c)));
    // An enum's last value is often its count, which an assertion or a table turns down at once.
    let is_count =
        |c: &Constant| words::has(&c.name, words::ENUM_COUNT) && all.iter().all(|other| other.value <= c.value);
    let sure = lab.is_declared_value(call, arg);
    let refused = failure.fault == Fault::Assertion && failure.stack.len() == 1;
    let illegal = all.iter().filter(given).find(|c| waives(c) || (!flags && is_count(c)));
    let illegal = illegal.or(all.iter().find(given).filter(|_| refused || (!sure && !flags)));
    let Some(illegal) = illegal.filter(|_| !matches!(failure.fault, Fault::Slow | Fault::Exhausted)) else {
        let text = format!("only its name says which options `{}` takes", arg.name);
        return (!sure && !lab.overran_its_own(failure))
            .then(|| lab.propose("illegal-option", call, text).unsupported());
    };
    let kept = all.iter().filter(|c| if flags { c.value & illegal.value == 0 } else { c.value != illegal.value });
    let domain = if flags { Domain::Flags(kept.cloned().collect()) } else { Domain::Choice(kept.cloned().collect()) };
    let values =
        Values { domain, default: arg.number().map_or(0, |number| number.default_bits()), compared: Vec::new() };
    let text = format!("`{}` is not a value that any caller may give `{}`", illegal.name, arg.name);
    Some(lab.propose("illegal-option", call, text).role(&arg.name, Role::Number(values)))
}

/// The driver's own default is what is wrong: the failure is there for all data, and a number near by cures it.
pub fn bad_default(lab: &mut Lab, failure: &Failure) -> Proposals {
    let is_ample = |arg: &Arg| matches!(arg.value, Value::Memory { extent: Extent::Ample | Extent::Rows, .. });
    let in_ample = lab.culprit(failure).filter(|culprit| failure.fault == Fault::OutOfBounds && is_ample(culprit.arg));
    let tiny =
        failure.fault == Fault::OutOfBounds && failure.report.region.as_ref().is_some_and(|region| region.size <= 1);
    // A count that goes in and out says how much is there already.
    let counts = |arg: &Arg| matches!(arg.value, Value::Number(_)) && arg.pass == Pass::Address;
    let counted = failure.running().is_some_and(|executed| lab.call(executed).args.iter().any(counts));
    let likely = tiny || counted || failure.fault.is_unset_state() || failure.fault == Fault::Slow;
    let tried = in_ample.is_some() || (likely && !witness::needs_data(lab, failure)?);
    let defaults =
        lab.arguments(failure).into_iter().filter(|(_, executed, arg)| tried && unusual(executed, arg).is_none());
    for (index, executed, arg) in defaults.take(24) {
        let (min, max, default) = match arg.value {
            Value::Number(Number::Any { default, .. }) => (0, MAX_LEARNED, default),
            Value::Number(Number::Range { min, max, default, .. }) => (min, max, default),
            _ => continue,
        };
        for better in [default + 1, default + 8, 0]
            .into_iter()
            .filter(|better| (min..=max).contains(better) && *better != default)
        {
            let input = lab.with_number(failure, index, arg, better);
            if holds(lab, failure, input.clone(), &Prediction::Mends)? {
                let text = format!("`{}` = {default} fails on every input tried, and {better} does not", arg.name);
                let teacher = lab.propose("bad-default", lab.call(executed), text).predicts(input, Prediction::Mends);
                return Ok(vec![
                    teacher.range(&arg.name, better, if better > default { max } else { 0 }, better).done(),
                ]);
            }
        }
    }
    Ok(Teacher::all(in_ample.map(|culprit| {
        let text = format!("`{}` must be larger than any block that a driver can guess", culprit.arg.name);
        lab.propose("guessed-size", culprit.call, text)
    })))
}
