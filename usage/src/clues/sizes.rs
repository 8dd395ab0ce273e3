//! What the size of a block is not, and what it equals: another argument, or what a function said of one of the objects.

use crate::programs::Programs;
use crate::programs::step::{Step, ThingId, find};
use crate::seen::{Declared, Seen, number, shifted, size_of};
use fuzzwright_model::api::{Api, Param, Shape};
use fuzzwright_model::contract::*;
use fuzzwright_model::plan::RESULT;
use fuzzwright_model::usage::{Storage, Usage};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A length is not one if it is larger than its block in so many calls, and one in so many. A test may overstate a length
/// on purpose, where a terminator comes first.
const REFUTING: (usize, usize) = (3, 10);

/// How the calls of one function used one block.
#[derive(Default)]
struct Uses {
    calls: usize,
    /// Those in which its length cannot have been one.
    against: usize,
    is_written: bool,
}

/// Takes apart each pair of a block and a length that the calls which succeeded contradict.
pub fn refute(contracts: &mut Contracts, usages: &[Usage], api: &Api) {
    let (declared, mut pairs) = (Declared::new(api), BTreeMap::<(&String, &String, String), Uses>::new());
    for seen in usages.iter().flat_map(|usage| usage.runs.iter().flat_map(|run| declared.calls(usage, run))) {
        let Some(known) = contracts.functions.get(&seen.function.id).filter(|known| seen.succeeded(Some(known))) else {
            continue;
        };
        for block in &seen.function.params {
            let role = known
                .params
                .get(&block.name)
                .and_then(|param| param.role.as_ref())
                .filter(|role| role.source != Source::User);
            let Some(Role::Buffer(Size::Length { param, unit }) | Role::Output(Size::Length { param, unit })) =
                role.map(|role| &role.value)
            else {
                continue;
            };
            let count = seen
                .function
                .params
                .iter()
                .find(|other| other.name == *param)
                .and_then(|length| number(seen.arg(length), &length.ty));
            let bytes = count
                .and_then(|count| u64::try_from(count).ok()?.checked_mul(*unit))
                .filter(|bytes| *bytes < i32::MAX as u64);
            let Some((place, bytes)) = seen.arg(block).place().zip(bytes) else { continue };
            let uses = pairs.entry((&seen.function.id, &block.name, param.clone())).or_default();
            uses.calls += 1;
            uses.against +=
                usize::from(is_too_long(seen, block, bytes) || (place.offset == 0 && is_too_short(seen, block, bytes)));
            uses.is_written |= seen.callee_wrote(place, u64::MAX);
        }
    }
    for ((id, block, length), uses) in pairs {
        let Some(known) = contracts
            .functions
            .get_mut(id)
            .filter(|_| uses.against >= REFUTING.0 && uses.against * REFUTING.1 >= uses.calls)
        else {
            continue;
        };
        let evidence = format!("`{length}` is not its length in {} of {} recorded calls", uses.against, uses.calls);
        let role = if uses.is_written { Role::Output(Size::Unknown) } else { Role::Buffer(Size::Unknown) };
        known.params.entry(block.clone()).or_default().role = Some(Fact::because(role, Source::Guess, &evidence));
        let number = Role::Number(Values { domain: Domain::Any, default: 0, compared: Vec::new() });
        known.params.entry(length).or_default().role = Some(Fact::because(number, Source::Guess, evidence));
    }
}

fn is_too_long(seen: Seen, block: &Param, bytes: u64) -> bool {
    seen.arg(block).place().and_then(|place| seen.extent(place)).is_some_and(|extent| bytes > extent)
}

/// Whether the call wrote past so many bytes of a block that nothing else was passed in.
fn is_too_short(seen: Seen, block: &Param, bytes: u64) -> bool {
    seen.arg(block).place().is_some_and(|place| {
        let sharing = seen.call.args.iter().filter(|arg| arg.place().is_some_and(|other| other.block == place.block));
        sharing.count() == 1 && seen.callee_wrote(shifted(place, bytes.saturating_add(1)), u64::MAX)
    })
}

/// For each size that a block might have, the extents that equalled it, or `None` once a call has ruled it out.
type Sizes = Vec<(Size, Option<BTreeSet<u64>>)>;

/// Gives a block of unknown size the one that callers allocated it by, if that varied and no call needed more.
pub fn weigh(contracts: &mut Contracts, programs: &Programs, api: &Api) {
    let mut blocks: BTreeMap<(&str, &String), Sizes> = BTreeMap::new();
    for program in &programs.all {
        let mut said: HashMap<ThingId, BTreeMap<&str, i64>> = HashMap::new();
        for step in program.steps.iter().filter(|step| step.ok && step.counts > 0) {
            let is_unmeasured = |param: &&Param| {
                matches!(step.role(&param.name), Some(Role::Buffer(Size::Unknown) | Role::Output(Size::Unknown)))
            };
            for param in step.seen.function.params.iter().filter(is_unmeasured) {
                let sizes = blocks.entry((step.function(), &param.name)).or_default();
                candidates(step, param, &said, api)
                    .into_iter()
                    .for_each(|(size, bytes)| note(sizes, step.seen, param, size, bytes));
            }
            if let ([(_, object)], [_], Some(result)) =
                (&step.uses[..], &step.seen.function.params[..], find(&step.answers, RESULT))
                && matches!(step.seen.function.returns.shape, Shape::Int { .. })
            {
                said.entry(*object).or_default().insert(step.function(), *result);
            }
        }
    }
    for ((id, name), sizes) in blocks {
        let best =
            sizes.into_iter().filter_map(|(size, equal)| Some((size, equal?.len()))).max_by_key(|(_, equal)| *equal);
        let Some((contract, (size, equal @ 2..))) = contracts.functions.get_mut(id).zip(best) else { continue };
        let Some(fact) = contract.params.get_mut(name).and_then(|known| known.role.as_mut()) else { continue };
        let role = match fact.value {
            Role::Buffer(Size::Unknown) => Role::Buffer(size.clone()),
            Role::Output(Size::Unknown) => Role::Output(size.clone()),
            _ => continue,
        };
        let evidence = format!("callers gave it just so much, in blocks of {equal} different sizes");
        fact.weigh(Clue::because(role, Source::Usage, &evidence));
        if let Size::Length { param, .. } = size {
            Fact::offer(
                &mut contract.params.entry(param).or_default().role,
                Clue::because(Role::Length, Source::Usage, evidence),
            );
        }
    }
}

/// Notes that in one call, a size came to so many bytes. A variable is usually larger than it need be, so only a block on the
/// heap can speak for a size.
fn note(sizes: &mut Sizes, seen: Seen, block: &Param, size: Size, bytes: u64) {
    let Some(place) = seen.arg(block).place() else { return };
    let at = sizes.iter().position(|(other, _)| *other == size).unwrap_or(sizes.len());
    sizes.extend((at == sizes.len()).then(|| (size, Some(BTreeSet::new()))));
    let is_exact = seen
        .block(place)
        .is_some_and(|block| block.storage == Storage::Heap && place.offset == 0 && block.size == Some(bytes));
    match &mut sizes[at].1 {
        equal if is_too_long(seen, block, bytes) || is_too_short(seen, block, bytes) => *equal = None,
        Some(equal) if is_exact => _ = equal.insert(bytes),
        _ => {}
    }
}

fn candidates(step: &Step, block: &Param, said: &HashMap<ThingId, BTreeMap<&str, i64>>, api: &Api) -> Vec<(Size, u64)> {
    let unit = block.ty.pointee().map_or(1, |element| size_of(element, api));
    let numbers = step.seen.function.params.iter().filter(|param| matches!(param.ty.shape, Shape::Int { .. }));
    let counts = numbers.filter_map(|param| {
        Some((
            Size::Length { param: param.name.clone(), unit },
            (*find(&step.numbers, &param.name)? as u64).saturating_mul(unit),
        ))
    });
    let asked = step.uses.iter().filter(|(name, _)| !name.contains('.')).flat_map(|(name, id)| {
        said.get(id).into_iter().flatten().map(|(function, result)| {
            (
                Size::Product(vec![Term::Call { function: (*function).to_owned(), params: vec![name.clone()] }]),
                *result as u64,
            )
        })
    });
    counts.chain(asked).collect()
}
