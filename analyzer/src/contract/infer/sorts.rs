//! One opaque type that stands for several structs, such as a reader and a writer, each with functions of its own.
//!
//! `doc_reader_new` starts a sort if it allocates another struct than the type's other makers do, and several functions
//! that take the type start with `doc_reader` too. The functions of no sort take all of them.

use super::kinds::ParamSite;
use super::subject::*;
use super::words;
use crate::effects::Path;
use std::collections::{BTreeMap, BTreeSet};

/// A sort has at least so many functions besides its maker.
const LEAST_FUNCTIONS: usize = 3;

pub struct Sort {
    pub kind: String,
    /// The words that its functions start with.
    pub stem: Vec<String>,
    pub takers: Vec<ParamSite>,
    pub makers: Vec<usize>,
}

/// The sorts of the record that is passed at `sites`.
pub fn of(record: &str, sites: &[ParamSite], subjects: &[Subject]) -> Vec<Sort> {
    let name = |index: usize| words::split(subjects[index].id());
    let is_new = |subject: &Subject| {
        record_name(&subject.declaration.returns) == Some(record)
            && subject.summary.returns.origins.iter().any(|origin| origin.path == Path::RESULT)
    };
    let makers: Vec<_> = (0..subjects.len()).filter(|&index| is_new(&subjects[index])).collect();
    let mut stems: Vec<_> = Vec::from_iter(makers.iter().filter_map(|&index| {
        let (mut stem, layout) = (name(index), subjects[index].summary.of(Path::RESULT).record?);
        stem.pop().filter(|last| words::is(last, words::MAKES))?;
        Some((stem, layout, index))
    }));
    stems.sort_by_key(|(stem, ..)| stem.len());
    let mut layouts = BTreeSet::new();
    stems.retain(|(_, layout, _)| layouts.insert(*layout));
    // What every maker's name starts with is the type's own name.
    let all = stems.clone();
    stems.retain(|(stem, ..)| !all.iter().all(|(other, ..)| other.starts_with(stem)));

    // Only a function's first such object is what its name is about.
    let firsts: BTreeMap<_, _> = sites.iter().rev().copied().collect();
    let stem_of = |index: usize| stems.iter().rposition(|(stem, ..)| name(index).starts_with(stem));
    let can_release = |at: usize| {
        let mut releases = firsts.keys().filter(|&&index| subjects[index].is_named(words::FREES));
        releases.any(|&index| stem_of(index).is_none_or(|own| own == at))
    };
    let sorts = stems.iter().enumerate().filter(|(at, _)| can_release(*at)).map(|(at, (stem, _, maker))| Sort {
        kind: format!("{record} from {}", subjects[*maker].id()),
        stem: stem.clone(),
        takers: firsts
            .iter()
            .map(|(&index, &position)| (index, position))
            .filter(|it| stem_of(it.0) == Some(at))
            .collect(),
        makers: makers.iter().copied().filter(|&index| stem_of(index) == Some(at)).collect(),
    });
    let sorts: Vec<_> = sorts.filter(|sort| sort.takers.len() >= LEAST_FUNCTIONS).collect();
    if sorts.len() > 1 { sorts } else { Vec::new() }
}
