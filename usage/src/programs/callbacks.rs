//! What the client's callbacks did, and the bytes that the library read through them.

use super::manner::{Member, Reader};
use super::miss::Miss;
use crate::seen::Seen;
use fuzzwright_model::api::{Shape, Type};
use fuzzwright_model::contract::{Callback, Role, Transfer};
use fuzzwright_model::usage::{Call, End, Event, Owner, Place, Usage, Value};
use std::borrow::Cow;

/// How many later calls are searched for what a callback did.
const HORIZON: usize = 4096;
/// Fewer bytes than this could start any file.
const TELLING: usize = 2;

pub fn role(reader: &mut Reader, member: &Member, symbol: &str, owner: Owner) -> Result<Role, Miss> {
    let (seen, known) = (reader.seen, member.known.map(|fact| &fact.value));
    if let Some(public) = reader.context.declared.get(symbol).filter(|_| owner == Owner::Library) {
        return Ok(Role::Fixed(format!("({}){}", member.param.ty.unqualified().spelling, public.name)));
    }
    let calls = invocations(seen, symbol);
    let does =
        behaviour(&member.param.ty, &calls, if let Some(Role::Callback(does)) = known { Some(does) } else { None });
    let does = does.ok_or(Miss::Argument)?;
    if let Some(stream) = stream(seen, &calls, &does).filter(|_| reader.step.stream.is_none()) {
        reader.step.stream = Some(stream);
    }
    Ok(Role::Callback(does))
}

/// The times that the library called a function, from this call until the next that passes it again.
fn invocations<'a>(seen: Seen<'a>, symbol: &str) -> Vec<&'a Call> {
    let passes = |call: &Call| {
        call.args.iter().any(|arg| matches!(arg, Value::Function { symbol: other, .. } if other == symbol))
    };
    let later = seen.run.events.iter().skip(seen.index + 1).take(HORIZON).filter_map(Event::call);
    let calls = [seen.call].into_iter().chain(later.take_while(|call| !passes(call)));
    calls.flat_map(|call| &call.callbacks).filter(|callback| callback.symbol == symbol).collect()
}

/// What the contract says, unless the recording shows otherwise.
fn behaviour(ty: &Type, calls: &[&Call], known: Option<&Callback>) -> Option<Callback> {
    let Shape::Function { .. } = ty.pointee().unwrap_or(ty).shape else { return None };
    let fills = |buffer: &usize| {
        calls
            .iter()
            .any(|call| call.args.get(*buffer).and_then(Value::place).is_some_and(|at| call.after(at.block).is_some()))
    };
    Some(match known.cloned() {
        _ if !calls.is_empty() && calls.iter().all(|call| call.end == End::Unwound) => Callback::Fail,
        Some(Callback::Write { buffer, length, result }) if fills(&buffer) => Callback::Read { buffer, length, result },
        Some(Callback::Notify { results }) => {
            Callback::Notify { results: answer(calls).or(results.first().copied()).into_iter().collect() }
        }
        Some(other) => other,
        None => Callback::Notify { results: answer(calls).into_iter().collect() },
    })
}

fn answer(calls: &[&Call]) -> Option<i64> {
    calls.iter().find_map(|call| if let Value::Int { value, .. } = call.result()? { Some(*value) } else { None })
}

/// The whole of what was read. A recording keeps only the first callbacks of a long series, and a reader may seek, so the
/// pieces are used to find the file or the block that they came from.
fn stream<'a>(seen: Seen<'a>, calls: &[&'a Call], does: &Callback) -> Option<Cow<'a, [u8]>> {
    let pieces: Vec<_> = calls.iter().filter_map(|call| piece(seen.usage, call, does)).collect();
    let (first, joined) = (*pieces.first()?, pieces.concat());
    let files = seen.run.files.iter().filter_map(|file| Some(seen.usage.bytes(file.bytes?)));
    let blocks = seen.call.before.iter().map(|snapshot| seen.usage.bytes(snapshot.bytes));
    let is_complete = seen.call.omitted == 0
        && calls.last().is_some_and(|last| piece(seen.usage, last, does).is_none_or(<[u8]>::is_empty));
    let mut sources = files.chain(blocks).filter(|_| first.len() >= TELLING && !is_complete);
    let whole = sources
        .clone()
        .find(|source| source.starts_with(&joined))
        .or_else(|| sources.find(|source| source.starts_with(first)));
    Some(whole.map_or(joined.into(), Cow::Borrowed))
}

fn piece<'a>(usage: &'a Usage, call: &'a Call, does: &Callback) -> Option<&'a [u8]> {
    let at = |place: Place| call.after(place.block).or(call.before(place.block))?.bytes_from(usage, place.offset);
    let count_at =
        |index: &usize| Some(fuzzwright_wire::input::number(at(call.args.get(*index)?.place()?)?.get(..4)?) as usize);
    let integer =
        |value: Option<&Value>| if let Value::Int { value, .. } = value? { usize::try_from(*value).ok() } else { None };
    let (buffer, length, result) = match (does, call.result().and_then(Value::place)) {
        (Callback::Read { buffer, length, result }, _) => (buffer, length, result),
        (Callback::Chunk { out }, Some(chunk)) => return at(chunk)?.get(..count_at(out)?),
        (Callback::Chunk { out }, None) => {
            let cell = call.args.get(*out)?.place()?;
            let chunk = call.after(cell.block)?.pointer_at(cell.offset)?.place()?;
            return at(chunk)?.get(..integer(call.result())?);
        }
        _ => return None,
    };
    let bytes = at(call.args.get(*buffer)?.place()?)?;
    let factor = |index: &usize| integer(call.args.get(*index)).or_else(|| count_at(index));
    let factors: Vec<_> = length.iter().map(factor).collect::<Option<_>>()?;
    let size = match result {
        Transfer::Count => integer(call.result())?.checked_mul(if factors.len() > 1 { factors[0] } else { 1 })?,
        Transfer::Status { count: Some(count), .. } => count_at(count)?,
        _ => factors.into_iter().fold(1, usize::saturating_mul),
    };
    Some(&bytes[..size.min(bytes.len())])
}
