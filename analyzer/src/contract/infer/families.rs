//! Matches a number to the run of `#define`s that it is chosen from.
//!
//! A wrong match hides every other value from the fuzzer, while no match costs only the names. So a match needs two
//! kinds of evidence, or constants that the code tests nearly one for one.

use super::group::Group;
use super::subject::*;
use super::words;
use crate::api::{Api, Constant, Family};
use crate::contract::{Domain, Source};
use crate::effects::{Use, Uses};

pub fn are_flags(constants: &[Constant]) -> bool {
    let nonzero = constants.iter().filter(|constant| constant.value != 0).count();
    let single = constants.iter().filter(|constant| constant.value.count_ones() == 1).count();
    let small = constants.iter().all(|constant| constant.value <= nonzero as i64);
    let counts_up = small && constants.iter().any(|constant| constant.value == 3);
    single > 0 && 4 * single >= 3 * nonzero && !counts_up
}

/// Flags are passed as a plain integer even where they are declared as an enum.
pub fn all(api: &Api) -> Vec<Family> {
    let flags = api.enums.iter().filter(|(_, constants)| constants.len() > 2 && are_flags(constants));
    let family = |(name, constants): (&String, &Vec<Constant>)| Family {
        prefix: name.trim_start_matches("enum ").to_owned(),
        constants: constants.clone(),
        doc: String::new(),
    };
    flags.map(family).chain(api.families.iter().cloned()).collect()
}

/// What is known about one number.
struct Clues<'a> {
    /// The bits that are tested one at a time, or a few together.
    bits: i64,
    compared: &'a [i64],
    /// It is named as a set of options is.
    optional: bool,
    /// Its own name, and the function's if it is the only number.
    words: Vec<String>,
    /// The words that start the name of the function, and of most others.
    namespace: Vec<String>,
    /// The identifiers in what the comment says about it.
    mentioned: Vec<&'a str>,
}

impl Clues<'_> {
    /// How well a family fits, if well enough, and whether the code bears it out.
    fn fit(&self, family: &Family) -> Option<(usize, bool)> {
        let flags = are_flags(&family.constants) && (self.bits != 0 || self.optional);
        let telling = |value: &i64| !(-1..=1).contains(value);
        let values = || family.constants.iter().map(|constant| constant.value);
        let (hits, wanted) = match flags {
            true => (
                (values().fold(0, |all, value| all | value) & self.bits).count_ones() as usize,
                self.bits.count_ones() as usize,
            ),
            false => {
                let known = self.compared.iter().filter(|value| telling(value));
                (known.clone().filter(|value| values().any(|own| own == **value)).count(), known.count())
            }
        };
        let prefix = words::split(&family.prefix);
        let shared = prefix.iter().zip(&self.namespace).take_while(|(a, b)| a == b).count();
        let specific = prefix.iter().skip(shared).filter(|word| word.len() > 2 && !words::is(word, words::VAGUE));
        let named = specific
            .clone()
            .filter(|word| self.words.iter().any(|own| own == *word || own.strip_suffix('s') == Some(word)))
            .count();
        let all_named = named > 0 && named == specific.count();
        let stem = family.prefix.trim_end_matches('_');
        let mentioned = self.mentioned.iter().any(|word| {
            (prefix.len() > 1 && word.trim_end_matches(['x', 'X', '_']) == stem)
                || family.constants.iter().any(|constant| constant.name == *word)
        });
        let size = family.constants.len();
        let close = hits > 0 && 4 * hits >= 3 * wanted && 3 * hits >= size;
        let is_status = family.constants.iter().any(|constant| words::has(&constant.name, words::NO_ARGUMENT));
        let contradicted = (size > 1 && values().min() == values().max())
            || (wanted > 1 && 3 * hits < wanted)
            || (!flags && self.optional && self.bits.count_ones() > 1);
        let enough = match flags {
            true => mentioned || (self.optional && (hits > 0 || named > 0)) || close,
            false => {
                size > 1
                    && (all_named
                        || (mentioned && wanted == 0 || (mentioned || named > 0) && hits > 0)
                        || (close && hits > 2))
            }
        };
        let echoed = prefix.last().is_some_and(|last| self.words.first().is_some_and(|own| own.starts_with(last)));
        let score = 20 * usize::from(echoed)
            + 40 * usize::from(mentioned)
            + 50 * named
            + 60 * hits / wanted.max(1)
            + 40 * hits / size.max(1);
        (enough && !contradicted && (!is_status || named > 0)).then_some((score, hits > 0))
    }
}

impl Group<'_, '_> {
    pub fn family(&self, slot: &Slot, uses: &Uses) -> Option<(Domain, Source)> {
        let optional = slot.is_named(words::MAY_BE_FLAGS);
        let alone = !self.is_record && self.slots.iter().filter(|other| is_integer(other.ty())).count() == 1;
        // A run of low bits takes a number apart, and is no test of flags.
        let is_test = |mask: &i64| mask.count_ones() <= if optional { 4 } else { 1 } && (optional || *mask > 0);
        let masks = if optional { &uses.masks } else { &slot.now.masks };
        let bits = masks.iter().map(|mask| mask & 0xffff_ffff).filter(is_test).fold(0, |all, mask| all | mask);
        let computes = slot.now.has(Use::SIZE | Use::FACTOR | Use::DIVISOR)
            || !slot.now.masks.iter().all(|mask| mask.count_ones() == 1);
        let about = self
            .doc
            .split(". ")
            .filter(|sentence| alone || words::identifiers(sentence).any(|word| word == slot.name()));
        let mut clues = Clues {
            bits: if computes && !optional { 0 } else { bits },
            compared: &uses.compared,
            optional,
            words: words::split(slot.name()),
            namespace: words::split(self.name.split('_').next().unwrap_or_default()).into_iter().take(2).collect(),
            mentioned: about.chain([slot.param.doc.as_str()]).flat_map(words::identifiers).collect(),
        };
        if alone {
            clues.words.extend(words::split(self.name).into_iter().skip(1));
        }
        if !optional
            && (slot.is_named(words::DIMENSION)
                || slot.is_named(words::LIMIT)
                || (uses.has(Use::SIZE) && uses.compared.is_empty() && bits == 0))
        {
            return None;
        }
        let fits = self.inference.families.iter().rev().filter_map(|family| Some((clues.fit(family)?, family)));
        let best = fits.max_by_key(|(fit, _)| *fit);
        let source = if best.is_none_or(|((_, borne_out), _)| borne_out) { Source::Code } else { Source::Name };
        let mut constants = best.map(|(_, family)| family.constants.clone()).unwrap_or_default();
        if best.is_some() && !(are_flags(&constants) && (clues.bits != 0 || optional)) {
            return Some((Domain::Choice(constants), source));
        }
        // Flags for one parameter are often spread over several runs, so those that the code tests come first.
        let mostly_tested =
            2 * constants.iter().filter(|constant| constant.value & bits != 0).count() >= constants.len();
        constants.retain(|constant| {
            constant.value.count_ones() == 1 && (mostly_tested || bits.count_ones() < 3 || constant.value & bits != 0)
        });
        let known = constants.iter().fold(0, |all, constant| all | constant.value);
        let others = (0..32).map(|bit| 1 << bit).filter(|bit| optional && bits & !known & bit != 0);
        constants.extend(others.map(|value| Constant { name: format!("{value:#x}"), value }));
        constants.sort_by_key(|constant| constant.value & bits == 0);
        // A mode that is compared as well as masked is an ordinary number.
        let plain = best.is_none() && uses.compared.iter().any(|value| *value > 1) && !slot.is_named(words::FLAGS);
        (!constants.is_empty() && !plain).then_some((Domain::Flags(constants), source))
    }
}
