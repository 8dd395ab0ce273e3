//! Works out which values a number may take, and which is the least surprising.

use super::documented;
use super::families::are_flags;
use super::group::Group;
use super::subject::*;
use super::words;
use crate::api::{Constant, Shape, Type};
use crate::contract::{Domain, Fact, Op, Role, Source, Values};
use crate::effects::{Assertion, Operand, Path, Use, Uses};

/// Large enough to cross the thresholds at which code grows or splits things, and small enough to stay quick.
const MAX_SIZE: i64 = 4096;
const MAX_MEMORY: i64 = 8 << 20;
const MAX_DIMENSION: i64 = 64;
/// Enough to take the threaded paths. More only slow each input down.
const MAX_THREADS: i64 = 3;
const MAX_INDEX: i64 = 80;
/// The width of a row whose stride the library does not check.
const MAX_UNCHECKED_WIDTH: i64 = 16;
/// The logarithm of a size that is cheap to allocate.
const MAX_SHIFT: i64 = 15;
const USUAL_SIZE: i64 = 8;
const USUAL_STRIDE: i64 = 32;

pub fn exactly(value: i64) -> Role {
    Role::Number(Values { domain: Domain::Range { min: value, max: value }, default: value, compared: Vec::new() })
}

/// A comparison of one number, plus `offset`, with a constant.
struct NumberCheck {
    offset: i64,
    op: Op,
    unsigned: bool,
    constant: i64,
    aborts: bool,
}

impl NumberCheck {
    fn of(assertion: &Assertion, path: Path) -> Option<Self> {
        let (Operand::Value(left, offset), Operand::Constant(constant)) = (assertion.left, assertion.right) else {
            return None;
        };
        let Assertion { op, unsigned, aborts, .. } = *assertion;
        (left == path).then_some(Self { offset: offset.into(), op, unsigned, constant, aborts })
    }

    fn holds(&self, value: i64) -> bool {
        let value = value.wrapping_add(self.offset);
        let order = if self.unsigned { (value as u64).cmp(&(self.constant as u64)) } else { value.cmp(&self.constant) };
        match self.op {
            Op::Eq => order.is_eq(),
            Op::Ne => order.is_ne(),
            Op::Lt => order.is_lt(),
            Op::Le => order.is_le(),
            Op::Gt => order.is_gt(),
            Op::Ge => order.is_ge(),
        }
    }

    /// The values at which the outcome may change.
    fn edges(&self) -> impl Iterator<Item = i64> {
        let (edge, start) = (self.constant.wrapping_sub(self.offset), self.offset.wrapping_neg());
        [edge, edge.wrapping_sub(1), edge.wrapping_add(1), start]
            .into_iter()
            .chain(self.unsigned.then_some(start.wrapping_sub(1)))
    }
}

/// How many checks a value fails. Equalities are alternatives, and count as one.
fn failed<'c>(checks: impl Iterator<Item = &'c NumberCheck> + Clone, value: i64) -> usize {
    let equal = checks.clone().filter(|check| check.op == Op::Eq);
    let matches_none = equal.clone().next().is_some() && !equal.clone().any(|check| check.holds(value));
    checks.filter(|check| check.op != Op::Eq && !check.holds(value)).count() + usize::from(matches_none)
}

/// The few values that a function's checks accept, with some on each side that they refuse.
fn accepted(checks: &[NumberCheck]) -> Option<Domain> {
    let bounded = checks.iter().any(|check| {
        check.op != Op::Eq && check.holds(check.constant.wrapping_sub(check.offset + 1)) && !check.holds(MAX_SIZE)
    });
    let edges = || checks.iter().flat_map(NumberCheck::edges).filter(|edge| edge.unsigned_abs() < 256);
    Some(Domain::Range { min: edges().min()?.min(0), max: edges().max().filter(|max| bounded && *max > 3)? + 1 })
}

fn limits(ty: &Type, width: Option<u32>) -> (i64, i64) {
    let Shape::Int { bits, signed, .. } = ty.shape else { return (i64::MIN, i64::MAX) };
    match (width.unwrap_or(bits).clamp(1, 64), signed) {
        (64, false) => (0, i64::MAX),
        (bits, false) => (0, i64::MAX >> (63 - bits)),
        (bits, true) => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
    }
}

impl Group<'_, '_> {
    /// The role of a number, or of a pointer to one.
    pub fn number(&self, at: usize) -> Fact<Role> {
        let slot = &self.slots[at];
        let (ty, path, uses) = match target(slot.ty()) {
            Some(to) => (to, slot.path.at(0), self.summary.of(slot.path.at(0))),
            None => (slot.ty(), slot.path, &slot.ever),
        };
        let checks: Vec<_> =
            self.summary.assertions.iter().filter_map(|assertion| NumberCheck::of(assertion, path)).collect();
        let (mut domain, usual, mut source) = self.domain(at, ty, uses);
        // A range that keeps sizes cheap must not shut out the very values that the code looks for.
        if let Domain::Range { max, .. } = domain
            && !slot.is_named(words::LENGTH)
        {
            let is_sought = |value: &&i64| (max.max(MAX_SIZE) + 1..1 << 20).contains(*value);
            let sought = slot.now.compared.iter().filter(is_sought);
            let choices: Vec<_> = sought.map(|&value| Constant { name: value.to_string(), value }).collect();
            if choices.len() > 2 && 2 * choices.len() > slot.now.compared.len() {
                (domain, source) = (Domain::Choice(choices), Source::Code);
            }
        }
        let (least, most) = limits(ty, slot.param.bit_width);
        if let Some(found) = accepted(&checks).filter(|_| {
            matches!(domain, Domain::Range { .. }) && !self.dimensions.contains(&at) && !self.strides.contains_key(&at)
        }) {
            (domain, source) = (found, Source::Code);
        }
        if let Domain::Range { min, max } = &mut domain {
            (*min, *max) = ((*min).clamp(least, most), (*max).clamp(least, most));
        }
        let asserted: Vec<_> = checks.iter().filter(|check| check.aborts).collect();
        if !asserted.is_empty() {
            (domain, source) = (restrict(domain, &asserted, (least, most), usual), Source::Code);
        }
        let edges = checks.iter().flat_map(NumberCheck::edges);
        let mut candidates: Vec<i64> = match &domain {
            Domain::Choice(constants) => constants.iter().map(|constant| constant.value).collect(),
            Domain::Flags(constants) => {
                [0].into_iter().chain(constants.iter().map(|constant| constant.value)).collect()
            }
            Domain::Range { min, max } => {
                [usual, 1].into_iter().chain(edges).map(|value| value.clamp(*min, *max)).collect()
            }
            Domain::Any => [usual, 1].into_iter().chain(edges).filter(|value| (least..=most).contains(value)).collect(),
        };
        candidates.sort_by_key(|&value| (failed(checks.iter(), value), value != usual, value < 0));
        let mut compared = uses.compared.clone();
        compared.retain(|value| match &domain {
            Domain::Range { min, max } => (min..=max).contains(&value),
            other => *other == Domain::Any,
        });
        let default = candidates.first().copied().unwrap_or(usual);
        if let [only @ (1..)] = slot.now.compared[..]
            && slot.is_named(words::VERSION)
            && !uses.has(Use::LIMITED | Use::SIGN_TESTED)
        {
            return Fact::new(Role::Fixed(only.to_string()), Source::Name);
        }
        let mut fact = Fact::new(Role::Number(Values { domain, default, compared }), source);
        // The numbers that size a block stay small, and what the code asserts is not widened.
        let free = !self.dimensions.contains(&at) && !self.strides.contains_key(&at) && asserted.is_empty();
        let counts = matches!(ty.shape, Shape::Int { .. }) && path == slot.path;
        if let Some(bounds) = documented::bounds(self.api, self.prose, slot.name()).filter(|_| free && counts) {
            documented::limit(&mut fact, &bounds, (least, most), MAX_SIZE);
        }
        fact
    }

    fn domain(&self, at: usize, ty: &Type, uses: &Uses) -> (Domain, i64, Source) {
        let slot = &self.slots[at];
        let by = |seen: bool, min, max, usual| {
            (Domain::Range { min, max }, usual, if seen { Source::Code } else { Source::Name })
        };
        let (range, named) =
            (|min, max, usual| by(true, min, max, usual), |min, max, usual| by(false, min, max, usual));
        // That a type can hold a value does not make the value legal.
        let unlimited = if self.has_body { Source::Code } else { Source::Name };
        let addresses = self.summary.pairs.iter().any(|pair| pair.number == slot.path);
        match &ty.shape {
            Shape::Bool => return (Domain::Range { min: 0, max: 1 }, 0, self.declared),
            Shape::Float { .. } => return (Domain::Any, 1, unlimited),
            Shape::Enum(name) => return (self.enumeration(name, uses), 0, self.declared),
            _ if ty.typedefs.iter().any(|name| words::has(name, words::BOOLEAN)) => {
                return (Domain::Range { min: 0, max: 1 }, 0, self.declared);
            }
            _ => {}
        }
        let unchecked = |(stride, (width, _)): &(&usize, &(usize, i64))| {
            !self.summary.relates(self.slots[**stride].path, self.slots[*width].path)
        };
        if let Some(entry @ (_, &(_, unit))) = self.strides.get_key_value(&at) {
            let least = MAX_UNCHECKED_WIDTH * unit;
            return if unchecked(&entry) {
                by(addresses, least, least + MAX_DIMENSION, least)
            } else {
                by(addresses, 1, 4 * MAX_DIMENSION, USUAL_STRIDE)
            };
        }
        if self.dimensions.contains(&at) {
            let narrow = self.strides.iter().filter(unchecked).any(|(_, (width, _))| *width == at);
            let few = self.dimensions.len() > 2 && slot.is_named(words::PER_PIXEL);
            return if few {
                named(1, 4, 1)
            } else {
                by(addresses, 1, if narrow { MAX_UNCHECKED_WIDTH } else { MAX_DIMENSION }, USUAL_SIZE)
            };
        }
        if slot.is_named(words::STRIDE) && uses.has(Use::TESTED) {
            return named(0, 0, 0);
        }
        if slot.is_named(words::THREADS) && is_integer(ty) {
            return named(0, MAX_THREADS, 1);
        }
        if slot.is_named(words::CHANNELS) {
            return named(1, 4, 1);
        }
        let sizes =
            slot.now.has(Use::ALLOCATION_SIZE | Use::COUNT) || slot.is_named(words::SIZE) || slot.is_named("count");
        if let Some((domain, source)) = self.family(slot, uses).filter(|_| !sizes || slot.is_named(words::FLAGS)) {
            return (domain, 0, source);
        }
        if matches!(ty.shape, Shape::Int { bits: ..=8, .. }) || slot.param.bit_width.is_some() {
            return (Domain::Any, i64::from(uses.has(Use::DIVISOR)), unlimited);
        }
        let checked = uses.has(Use::LIMITED | Use::RELATED | Use::LOOP_BOUND) || !uses.masks.is_empty();
        let beyond = |least: i64| {
            uses.compared.iter().filter(|&&value| value < MAX_SIZE).map(|value| 2 * value).fold(least, i64::max)
        };
        let floor = i64::from(uses.has(Use::DIVISOR) && !uses.has(Use::TESTED | Use::SIGN_TESTED));
        let is_limit = slot.is_named(words::LIMIT) || (words::has(self.name, words::LIMIT) && !self.is_record);
        let is_index = slot.is_named(words::INDEX)
            || (slot.now.has(Use::INDEX)
                && !sizes
                && uses.masks.is_empty()
                && !uses.has(Use::ALLOCATION_SIZE | Use::COUNT | Use::LOOP_BOUND));
        match () {
            // A low limit would stop the library before it does anything.
            () if is_limit && !slot.now.has(Use::SIZE) && words::has(self.name, words::MEMORY) => {
                named(0, MAX_MEMORY, MAX_MEMORY)
            }
            () if is_limit && !slot.now.has(Use::SIZE) => named(0, MAX_SIZE, MAX_SIZE),
            () if self.is_place(at) => range(floor, beyond(MAX_INDEX), floor),
            () if uses.has(Use::SHIFT) && uses.has(Use::ALLOCATION_SIZE) && checked => {
                let most = uses.compared.iter().copied().filter(|bits| (USUAL_SIZE..=MAX_SHIFT).contains(bits)).max();
                range(
                    uses.compared.iter().copied().filter(|&bits| bits > -MAX_DIMENSION).fold(0, i64::min),
                    MAX_DIMENSION,
                    most.unwrap_or(USUAL_SIZE),
                )
            }
            () if slot.is_named(words::DIMENSION) || (uses.has(Use::FACTOR) && uses.has(Use::ALLOCATION_SIZE)) => {
                by(uses.has(Use::FACTOR), 1, MAX_DIMENSION, USUAL_SIZE)
            }
            () if is_index && slot.now.has(Use::INDEX) && !checked => {
                (Domain::Range { min: 0, max: 3 }, 0, Source::Guess)
            }
            () if is_index => by(uses.has(Use::INDEX), floor, beyond(MAX_INDEX), floor),
            () if uses.has(Use::SHIFT) && !uses.has(Use::COUNT) => {
                range(0, if checked { MAX_DIMENSION } else { MAX_SHIFT }, 1)
            }
            () if uses.has(Use::ALLOCATION_SIZE) => {
                range(i64::from(!uses.has(Use::TESTED | Use::SIGN_TESTED)), MAX_SIZE, USUAL_SIZE)
            }
            () if uses.has(Use::SIZE) => range(floor, beyond(MAX_SIZE / 4), if sizes { USUAL_SIZE } else { 1 }),
            () if sizes || is_size(ty) => {
                (Domain::Range { min: floor, max: MAX_SIZE }, if sizes { USUAL_SIZE } else { floor }, Source::Name)
            }
            () if floor == 1 && !uses.has(Use::LIMITED) => range(1, i32::MAX.into(), 1),
            () => (Domain::Any, floor, unlimited),
        }
    }

    fn enumeration(&self, name: &str, uses: &Uses) -> Domain {
        let mut constants = self.api.enums.get(name).cloned().unwrap_or_default();
        let is_sentinel = |last: &Constant| {
            let counts = words::has(&last.name, words::SENTINEL)
                || words::split(&last.name).last().is_some_and(|word| word == "max");
            counts && !uses.compared.contains(&last.value)
        };
        if constants.len() > 2 && constants.last().is_some_and(is_sentinel) {
            constants.pop();
        }
        match () {
            () if constants.is_empty() => Domain::Range { min: 0, max: 1 },
            () if !uses.masks.is_empty() && are_flags(&constants) => Domain::Flags(constants),
            () => Domain::Choice(constants),
        }
    }
}

/// Narrows a domain to the values that pass every assertion.
fn restrict(domain: Domain, asserted: &[&NumberCheck], (least, most): (i64, i64), usual: i64) -> Domain {
    let passes = |value: i64| failed(asserted.iter().copied(), value) == 0;
    let (min, max) = match domain {
        Domain::Choice(constants) if constants.iter().any(|constant| passes(constant.value)) => {
            return Domain::Choice(constants.into_iter().filter(|constant| passes(constant.value)).collect());
        }
        Domain::Flags(_) if passes(0) && asserted.iter().all(|check| check.op != Op::Eq) => return domain,
        Domain::Range { min, max } if max > 3 && (passes(min) || passes(max) || passes(usual)) => (min, max),
        _ => (least, most),
    };
    let mut edges: Vec<_> = asserted.iter().flat_map(|check| check.edges()).chain([min, max]).collect();
    edges.retain(|edge| (min..=max).contains(edge));
    edges.sort_unstable();
    edges.dedup();
    if asserted.iter().any(|check| check.op == Op::Eq) {
        let allowed =
            edges.iter().filter(|&&value| passes(value)).map(|&value| Constant { name: value.to_string(), value });
        let allowed: Vec<_> = allowed.collect();
        return if allowed.is_empty() { Domain::Any } else { Domain::Choice(allowed) };
    }
    // The last run of passing values, so that "not zero" gives the positive numbers.
    let run = edges.rsplit(|&edge| !passes(edge)).find(|run| !run.is_empty());
    run.map_or(Domain::Any, |run| Domain::Range { min: run[0], max: run[run.len() - 1] })
}
