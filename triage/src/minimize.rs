//! Cuts a failing input down until everything left in it matters.

use super::lab::{Attempt, Failure, Fault, Lab, unusual};
use super::oracle::TimeLeft;
use anyhow::Result;
use fuzzwright_model::plan::{DriverKind, Number, Value};
use fuzzwright_model::script;
use fuzzwright_wire::input::{Input, number_bytes};

/// Shortening bytes only makes a reproducer easier to read, so it stops after this many runs.
const MAX_BYTE_RUNS: usize = 120;
/// More bytes than this do not fit on a line.
const LONG: usize = 64;

/// Keeps `input` if it fails in the same way.
fn adopt(lab: &mut Lab, failure: &mut Failure, input: Input) -> Result<bool> {
    let Attempt::Same(smaller) = lab.attempt(input, failure)? else { return Ok(false) };
    let line = |it: &Failure| it.stack.first().map(|frame| frame.line);
    let is_placed = !matches!(failure.fault, Fault::Slow | Fault::Exhausted);
    if is_placed && lab.oracle.tells_lines_apart() && line(&smaller) != line(failure) {
        return Ok(false);
    }
    *failure = *smaller;
    Ok(true)
}

/// Removes every call that is not needed, and puts every argument that is not needed back to its default.
pub fn calls_and_arguments(lab: &mut Lab, mut failure: Failure) -> Result<Failure> {
    let mut made = failure.input.clone();
    let mut index = 0..;
    made.calls.retain(|record| {
        let index = index.next();
        failure.trace.calls.iter().any(|executed| {
            lab.call(executed).key() == record.key
                && (lab.plan.kind == DriverKind::Entry || Some(executed.record) == index)
        })
    });
    if made.calls.len() < failure.input.calls.len() {
        adopt(lab, &mut failure, made)?;
    }
    remove_calls(lab, &mut failure)?;
    let mut defaulted = false;
    for call in 0..failure.input.calls.len() {
        let count = failure.input.calls[call].args.len();
        let mut bare = failure.input.clone();
        bare.calls[call].args.clear();
        if count > 1 && adopt(lab, &mut failure, bare)? {
            defaulted = true;
            continue;
        }
        for arg in (0..count).rev() {
            let mut input = failure.input.clone();
            input.calls[call].args.remove(arg);
            defaulted |= adopt(lab, &mut failure, input)?;
        }
    }
    defaulted |= remove_equal_arguments(lab, &mut failure)?;
    if defaulted && lab.plan.kind == DriverKind::Sequence {
        remove_calls(lab, &mut failure)?;
    }
    remove_flags(lab, &mut failure)?;
    let bare = Input { document: Vec::new(), ..failure.input.clone() };
    if !failure.input.document.is_empty() {
        adopt(lab, &mut failure, bare)?;
    }
    Ok(failure)
}

fn remove_calls(lab: &mut Lab, failure: &mut Failure) -> Result<()> {
    let mut width = (failure.input.calls.len() / 4).max(1);
    loop {
        let mut end = failure.input.calls.len();
        while end > 0 {
            let (mut input, start) = (failure.input.clone(), end.saturating_sub(width));
            input.calls.drain(start..end);
            adopt(lab, failure, input)?;
            end = start;
        }
        if width == 1 {
            return Ok(());
        }
        width = (width / 3).max(1);
    }
}

fn remove_flags(lab: &mut Lab, failure: &mut Failure) -> Result<()> {
    let flags = lab
        .arguments(failure)
        .into_iter()
        .filter(|(_, _, arg)| matches!(arg.value, Value::Number(Number::Flags { .. })));
    let flags: Vec<_> =
        flags.filter_map(|(call, executed, arg)| Some((call, arg.key(), unusual(executed, arg)?))).collect();
    let calls = failure.trace.calls.len();
    for (call, key, mut value) in flags {
        for bit in (0..64).map(|bit| 1 << bit) {
            let open =
                value & bit != 0 && value != bit && failure.trace.calls.len() == calls && failure.fault != Fault::Slow;
            if open && adopt(lab, failure, lab.changed(failure, call, key, Some(number_bytes(value & !bit))))? {
                value &= !bit;
            }
        }
    }
    Ok(())
}

/// A key that two calls share can only go from both at once.
fn remove_equal_arguments(lab: &mut Lab, failure: &mut Failure) -> Result<bool> {
    let mut values: Vec<_> =
        failure.input.calls.iter().flat_map(|call| &call.args).map(|arg| arg.bytes.clone()).collect();
    values.sort();
    let mut removed = false;
    for shared in values.chunk_by(|a, b| a == b).filter(|run| run.len() > 1) {
        let mut input = failure.input.clone();
        input.calls.iter_mut().for_each(|call| call.args.retain(|arg| arg.bytes != shared[0]));
        removed |= adopt(lab, failure, input)?;
    }
    Ok(removed)
}

/// Shortens the document and each argument that holds bytes.
pub fn bytes(lab: &mut Lab, mut failure: Failure) -> Result<Failure> {
    let mut places = vec![None];
    for (call, record) in failure.input.calls.iter().enumerate() {
        let planned =
            lab.plan.calls.iter().filter(|planned| planned.key() == record.key).flat_map(|planned| planned.all_args());
        let keys: Vec<_> = match lab.plan.script {
            Some(_) => script::data_keys(record).collect(),
            None => {
                planned.filter(|arg| arg.number().is_none() && arg.content().is_some()).map(|arg| arg.key()).collect()
            }
        };
        places.extend(
            (0..record.args.len()).filter(|arg| keys.contains(&record.args[*arg].key)).map(|arg| Some((call, arg))),
        );
    }
    fn held(input: &mut Input, place: Option<(usize, usize)>) -> &mut Vec<u8> {
        place.map_or(&mut input.document, |(call, arg)| &mut input.calls[call].args[arg].bytes)
    }
    let mut runs =
        if matches!(failure.fault, Fault::Leak | Fault::Exhausted) { MAX_BYTE_RUNS / 10 } else { MAX_BYTE_RUNS };
    for place in places {
        let mut width = held(&mut failure.input, place).len().div_ceil(2);
        while width > 0 {
            let mut end = held(&mut failure.input, place).len();
            while end > 0 && runs > 0 && lab.oracle.time_left() == TimeLeft::Plenty {
                let (mut input, start) = (failure.input.clone(), end.saturating_sub(width));
                held(&mut input, place).drain(start..end);
                adopt(lab, &mut failure, input)?;
                (end, runs) = (start, runs - 1);
            }
            width /= 2;
        }
        // Where only the length matters, zeros take no room in a reproducer.
        let length = held(&mut failure.input, place).len();
        for kept in [0, length / 8, length / 2].into_iter().filter(|kept| length - kept > LONG) {
            let mut input = failure.input.clone();
            held(&mut input, place)[kept..].fill(0);
            if lab.oracle.time_left() != TimeLeft::Plenty || adopt(lab, &mut failure, input)? {
                break;
            }
        }
    }
    Ok(failure)
}
