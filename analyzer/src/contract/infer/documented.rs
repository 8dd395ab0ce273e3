//! Clues from what headers and manuals say in stock phrases, and from attributes. Each carries its sentence.
//!
//! A clue from here outranks the code and is firm, so a sentence is passed over if it is hedged, or if it is not plain what
//! it speaks of.

use super::group::Group;
use super::subject::*;
use super::words::{self, Prose, Said, phrases};
use super::{Inference, role_of};
use crate::api::{Api, Attribute};
use crate::contract::*;

pub fn clue<T>(claim: T, said: &Said) -> Clue<T> {
    Clue::because(claim, Source::Documentation, &said.sentence.text)
}

/// The places where a phrase is plainly said of `name`.
pub fn plainly<'p>(prose: &'p Prose, patterns: &str, name: &'p str) -> impl Iterator<Item = Said<'p>> + use<'p> {
    prose
        .find(patterns)
        .into_iter()
        .filter(move |said| said.is_about(name) && !said.sentence.is_hedged() && !said.denied)
}

/// The value of a number, or of one of the library's constants.
fn value(api: &Api, token: &str) -> Option<i64> {
    let hex = token.strip_prefix("0x").and_then(|digits| i64::from_str_radix(digits, 16).ok());
    let mut constants = api.families.iter().flat_map(|family| &family.constants).chain(api.enums.values().flatten());
    let named = || constants.find(|constant| constant.name == token).map(|constant| constant.value);
    token.parse().ok().or(hex).or((token == "zero").then_some(0)).or_else(named)
}

/// Whether a number in the sentence may be only a part of a formula or a fraction.
fn computes(said: &Said) -> bool {
    let words: Vec<_> = said.sentence.words().collect();
    let is_fraction = |pair: &[&str]| pair[0] == "." && pair[1].starts_with(|first: char| first.is_ascii_digit());
    ["-", "/"].contains(&said.next)
        || words.windows(2).any(is_fraction)
        || words.iter().any(|word| {
            ["*", "+", "^", "plus", "minus", "times", "per", "each", "exclusive", "excluding"].contains(word)
        })
}

/// The bounds that the documentation puts on a number.
pub struct Bounds<'p> {
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub sentence: &'p str,
}

pub fn bounds<'p>(api: &Api, prose: &'p Prose, name: &'p str) -> Option<Bounds<'p>> {
    // A number that the library promises to refuse is a legal argument, and the check is worth testing.
    if prose.quote(phrases::COPES).is_some() {
        return None;
    }
    let find = |patterns| plainly(prose, patterns, name).filter(|said| !computes(said));
    let blank = |said: &Said, at: usize| value(api, said.blanks.get(at)?);
    let mut ranges: Vec<_> =
        find(phrases::RANGE).filter_map(|said| Some((blank(&said, 0)?, blank(&said, 1)?, said.sentence))).collect();
    ranges.dedup_by_key(|range| (range.0, range.1));
    match ranges[..] {
        [] => {}
        [(mut min, mut max, sentence)] if min < max => {
            // As in "1 to 9, or 0 for none".
            for special in sentence.words().filter_map(|word| value(api, word)) {
                (min, max) = (
                    min - i64::from(special.checked_add(1) == Some(min)),
                    max + i64::from(special.checked_sub(1) == Some(max)),
                );
            }
            return Some(Bounds { min: Some(min), max: Some(max), sentence: &sentence.text });
        }
        _ => return None,
    }
    let side = |patterns, step: i64| {
        find(patterns).find_map(|said| Some((blank(&said, 0)?.checked_add(step)?, said.sentence)))
    };
    let fixed = |patterns, min| find(patterns).next().map(|said| (min, said.sentence));
    let min = side(phrases::AT_LEAST, 0).or_else(|| side(phrases::ABOVE, 1));
    let min = min.or_else(|| fixed(phrases::POSITIVE, 1)).or_else(|| fixed(phrases::NOT_NEGATIVE, 0));
    let max = side(phrases::AT_MOST, 0).or_else(|| side(phrases::BELOW, -1));
    let sentence = &max.or(min)?.1.text;
    Some(Bounds { min: min.map(|min| min.0), max: max.map(|max| max.0), sentence })
}

/// Narrows a number to its documented bounds. `cheap` is as far as one that sizes memory may go.
pub fn limit(fact: &mut Fact<Role>, bounds: &Bounds, (least, most): (i64, i64), cheap: i64) {
    let Role::Number(values) = &fact.value else { return };
    let (low, high) = match values.domain {
        Domain::Any => (least, most),
        Domain::Range { min, max } => (min, max),
        _ => return,
    };
    let min = bounds.min.unwrap_or(low.max(0)).max(least);
    let max = bounds.max.map_or(high, |max| if max > cheap { max.min(high.max(min)) } else { max }).min(most);
    if min > max {
        return;
    }
    let compared = values.compared.iter().copied().filter(|value| (min..=max).contains(value)).collect();
    let claim =
        Role::Number(Values { domain: Domain::Range { min, max }, default: values.default.clamp(min, max), compared });
    if bounds.max.is_some() {
        fact.weigh(Clue::because(claim, Source::Documentation, bounds.sentence));
    } else {
        // Nobody vouches for the upper end.
        (fact.value, fact.evidence) = (claim, Some(bounds.sentence.to_owned()));
    }
}

/// Whether a pointer may be NULL.
pub fn nullable(subject: &Subject, slot: &Slot) -> Vec<Clue<bool>> {
    let declared = slot.param.nonnull.then(|| Clue::because(false, Source::Header, "it is declared `nonnull`"));
    let says = |patterns, claim| plainly(&subject.prose, patterns, slot.name()).next().map(|said| clue(claim, &said));
    // What is left in an out-parameter may be NULL too, which says nothing of the argument.
    let is_place = target(slot.ty()).is_some_and(is_pointer);
    let allowed = says(phrases::MAY_BE_NULL, true).filter(|_| !is_place);
    [declared, says(phrases::NOT_NULL, false), allowed].into_iter().flatten().collect()
}

/// The sentence which says that an argument must outlive the call, or that it need not.
pub fn lifetime<'s>(subject: &'s Subject, slot: &'s Slot, kept: bool) -> Option<Said<'s>> {
    let (passive, active) =
        if kept { (phrases::MUST_OUTLIVE, phrases::KEEPS) } else { (phrases::IS_COPIED, phrases::COPIES) };
    let names = |said: &Said| said.blanks == [slot.name()] && !said.denied && !said.sentence.is_hedged();
    let found =
        plainly(&subject.prose, passive, slot.name()).chain(subject.prose.find(active).into_iter().filter(names));
    found.into_iter().find(|said| !said.sentence.has(phrases::FOR_THE_CALL))
}

impl Inference<'_> {
    pub fn attributes(&self, subject: &Subject) -> &[Attribute] {
        self.api.attributes.get(subject.id()).map_or(&[], Vec::as_slice)
    }

    /// Bounds on a length become preconditions, since the length follows from the block.
    pub fn limit_lengths(&self, subject: &Subject, contract: &mut FunctionContract) {
        for slot in subject.slots.iter().filter(|slot| is_integer(slot.ty())) {
            let is_length = role_of(contract, slot) == Some(&Role::Length);
            let Some(bounds) = bounds(self.api, &subject.prose, slot.name()).filter(|_| is_length) else { continue };
            for (op, bound) in [(Op::Ge, bounds.min.filter(|&min| min > 0)), (Op::Le, bounds.max)] {
                let Some(bound) = bound else { continue };
                let requires = contract.requires.get_or_insert(Fact::new(Vec::new(), Source::Documentation));
                requires.evidence.get_or_insert(bounds.sentence.to_owned());
                requires.value.push(Relation {
                    left: Term::Param(slot.name().to_owned()),
                    op,
                    right: Term::Constant(bound),
                });
            }
        }
    }
}

impl Group<'_, '_> {
    /// The bytes in each of what a word counts.
    fn unit(&self, at: usize, word: &str) -> Option<u64> {
        let element = size_of(self.api, target(self.slots[at].ty())?);
        words::is(word, phrases::BYTES).then_some(1).or(words::is(word, phrases::ELEMENTS).then_some(element))
    }

    /// The statement that `number` measures `pointer`. It claims the bytes in each unit, if it names one.
    pub fn stated_length(&self, pointer: usize, number: usize) -> Option<Clue<Option<u64>>> {
        let (block, count) = (self.slots[pointer].name(), self.slots[number].name());
        let declares = |attribute: &Attribute| matches!(*attribute, Attribute::Access { pointer: at, size, .. } if (at, size) == (pointer, Some(number)));
        if self.attributes.iter().any(declares) {
            return Some(Clue::because(
                self.unit(pointer, "elements"),
                Source::Header,
                "an `access` attribute gives its size",
            ));
        }
        let holds =
            plainly(self.prose, phrases::HOLDS, block).filter(|said| said.blanks[0] == count && !computes(said));
        let holds = holds.filter_map(|said| Some(clue(Some(self.unit(pointer, said.blanks[1])?), &said)));
        let measures =
            plainly(self.prose, phrases::MEASURES, count).filter(|said| said.blanks == [block] && !computes(said));
        holds.chain(measures.map(|said| clue(said.sentence.has(phrases::BYTES).then_some(1), &said))).next()
    }

    /// Gives the stated size to a block that no number measures, and its stated direction to any block.
    pub fn apply_statements(&self, at: usize, fact: &mut Fact<Role>) {
        let slot = &self.slots[at];
        let Some(element) = target(slot.ty()).filter(|to| is_number(to) || is_byte(to)) else { return };
        let write_only = |attribute: &Attribute| matches!(*attribute, Attribute::Access { pointer, reads: false, .. } if pointer == at);
        if self.attributes.iter().any(write_only) {
            match &fact.value {
                Role::Buffer(size) => fact.value = Role::Output(size.clone()),
                Role::String => *fact = Fact::new(Role::Output(Size::Unknown), Source::Guess),
                _ => {}
            }
        }
        let is_fixed = |size: &Size| {
            matches!(size, Size::Unknown)
                || matches!(size, Size::Product(terms) if matches!(terms[..], [Term::Constant(_)]))
        };
        let role: fn(Size) -> Role = match &fact.value {
            Role::Buffer(size) if is_fixed(size) => Role::Buffer,
            Role::Output(size) if is_fixed(size) => Role::Output,
            Role::Out(None) => Role::Output,
            Role::String if !element.is_const && fact.source == Source::Guess => Role::Output,
            _ => return,
        };
        let stated =
            plainly(self.prose, phrases::HOLDS, slot.name()).filter(|said| !computes(said)).filter_map(|said| {
                let count = value(self.api, said.blanks[0]).filter(|count| (2..1 << 24).contains(count))?;
                let bytes = count * self.unit(at, said.blanks[1])? as i64;
                // A string's terminator may not be counted, and "up to" is no size to give.
                let is_whole = !said.sentence.has(phrases::NOT_WHOLE) || said.sentence.has("includ*");
                is_whole.then(|| (bytes, clue(role(Size::Product(vec![Term::Constant(bytes)])), &said)))
            });
        if let Some((_, clue)) = stated.max_by_key(|(bytes, _)| *bytes) {
            fact.weigh(clue);
        }
    }
}
