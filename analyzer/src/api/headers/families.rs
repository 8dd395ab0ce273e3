//! Groups integer macros into the families that stand in for enums in C.
//!
//! Layout comes first: a blank line, a heading or a declaration ends a run. A run is then divided where the names'
//! prefix changes. Last, pieces are joined again where the layout only gave each constant room for its own comment.

use super::files::Header;
use crate::api::{Constant, Family};
use std::ops::Range;

pub struct Definition<'h> {
    pub header: &'h Header,
    pub span: Range<usize>,
    pub constant: Constant,
}

/// What lies between two definitions, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Nothing,
    Heading,
    BlankLine,
    Code,
}

fn gap(before: &Definition, after: &Definition) -> Gap {
    let (source, span) = (&after.header.source, before.span.end..after.span.start);
    if !std::ptr::eq(before.header, after.header) || source.has_code(span.clone()) {
        Gap::Code
    } else if source.has_blank_line(span.clone()) {
        Gap::BlankLine
    } else if source.has_heading(span) {
        Gap::Heading
    } else {
        Gap::Nothing
    }
}

pub fn group(definitions: Vec<Definition>) -> Vec<Family> {
    let runs = definitions.chunk_by(|before, after| gap(before, after) == Gap::Nothing);
    let mut families: Vec<Family> = Vec::new();
    let mut previous: Option<&[Definition]> = None;
    for run in runs {
        let doc = run[0].header.source.describe_run(run[0].span.start..run[run.len() - 1].span.end);
        for piece in divide(run, 0) {
            let constants: Vec<Constant> = piece.iter().map(|definition| definition.constant.clone()).collect();
            let family = Family { prefix: common_prefix(&constants), constants, doc: doc.clone() };
            match (families.last_mut(), previous) {
                (Some(last), Some(previous)) if continues(last, previous, &family, piece) => {
                    last.constants.extend(family.constants);
                    last.prefix = common_prefix(&last.constants);
                }
                _ => families.push(family),
            }
            previous = Some(piece);
        }
    }
    families
}

/// Whether `family`, made of `piece`, belongs to `last`, which ended with `previous`.
fn continues(last: &Family, previous: &[Definition], family: &Family, piece: &[Definition]) -> bool {
    let shared = words(&last.prefix).zip(words(&family.prefix)).take_while(|(a, b)| a == b).count();
    let single = previous.len() == 1 && piece.len() == 1;
    // A family with a specific prefix does not give it up to take in a stranger.
    let keeps_prefix = last.constants.len() == 1 || shared >= words(&last.prefix).count().min(2);
    match gap(&previous[previous.len() - 1], &piece[0]) {
        Gap::Nothing | Gap::Code => false,
        Gap::Heading if single => shared >= 1 && keeps_prefix,
        Gap::Heading | Gap::BlankLine => {
            shared >= 2
                && (single
                    || shared == words(&last.prefix).count() && {
                        piece.len() == 1 || last.constants.len() == 1 || last.prefix == family.prefix
                    })
        }
    }
}

/// Divides a run whose names agree in their first `depth` words.
fn divide<'r, 'h>(run: &'r [Definition<'h>], depth: usize) -> Vec<&'r [Definition<'h>]> {
    let word = |definition: &'r Definition| stem(&definition.constant.name).nth(depth);
    let pieces: Vec<&[Definition]> = run.chunk_by(|a, b| words_agree(a, b, depth)).collect();
    // Past the library's own prefix, one odd name out means that the word is part of the names, not of a prefix.
    let all_plural = pieces.iter().all(|piece| piece.len() > 1 && word(&piece[0]).is_some());
    let mostly_prefixed = depth == 0 && run.iter().any(|definition| word(definition).is_some());
    if all_plural || mostly_prefixed {
        let deeper = |piece: &'r [Definition<'h>]| {
            if word(&piece[0]).is_some() { divide(piece, depth + 1) } else { vec![piece] }
        };
        pieces.into_iter().flat_map(deeper).collect()
    } else {
        vec![run]
    }
}

fn words_agree(a: &Definition, b: &Definition, depth: usize) -> bool {
    stem(&a.constant.name).nth(depth) == stem(&b.constant.name).nth(depth)
}

/// The words of a name, each with the underscore that follows it. A name with no underscore is split at its humps.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let (snake, mut rest) = (name.contains('_'), name);
    std::iter::from_fn(move || {
        let ends_word = |pair: &[u8]| {
            if snake { pair[0] == b'_' } else { pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase() }
        };
        let (word, tail) =
            rest.split_at(rest.as_bytes().windows(2).position(ends_word).map_or(rest.len(), |at| at + 1));
        rest = tail;
        Some(word).filter(|word| !word.is_empty())
    })
}

/// All words but the last.
fn stem(name: &str) -> impl Iterator<Item = &str> {
    words(name).take(words(name).count().saturating_sub(1))
}

/// The whole words that every name starts with, short of a whole name.
pub fn common_prefix(constants: &[Constant]) -> String {
    let Some(first) = constants.first() else { return String::new() };
    let shared = |other: &Constant| stem(&first.name).zip(stem(&other.name)).take_while(|(a, b)| a == b).count();
    stem(&first.name).take(constants.iter().map(shared).min().unwrap_or(0)).collect()
}
