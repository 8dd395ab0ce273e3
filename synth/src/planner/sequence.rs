//! Divides the calls among sequence drivers.
//!
//! One driver takes a whole API if it can. A large one is cut along its headers, so that each driver stays quick to
//! rebuild when a contract is learned, and its calls stay likely to have something to do with each other. The cut depends
//! on the declarations alone, so drivers keep their names, and their corpora, as contracts change.

use super::Catalogue;
use crate::plan::{DriverKind, Plan};
use fuzzwright_model::syntax::identifier;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// An API with more functions than the first is cut into groups of about the second.
const MAX_WHOLE: usize = 420;
const GROUP: usize = 150;
/// How many producers of each kind a group borrows from the others.
const BORROWED_MAKERS: usize = 4;

pub fn plans(catalogue: &Catalogue) -> Vec<Plan> {
    let mut plans = Vec::new();
    for (name, functions) in groups(catalogue) {
        let mut own: BTreeSet<_> = (0..catalogue.calls.len())
            .filter(|index| functions.contains(catalogue.calls[*index].function.as_str()))
            .collect();
        let entries: BTreeSet<_> = own.iter().map(|index| catalogue.calls[*index].function.clone()).collect();
        let taken = own.iter().flat_map(|index| catalogue.calls[*index].objects());
        let makers: BTreeSet<_> = taken.flat_map(|(_, object)| catalogue.makers(&object.kind)).collect();
        own.extend(makers.into_iter().filter(|maker| catalogue.calls[*maker].callee.is_provider()));
        let calls = with_suppliers(catalogue, own).into_iter().map(|index| &catalogue.calls[index]);
        let calls: Vec<_> = calls.filter(|call| !catalogue.is_trusting(call)).cloned().collect();
        if !calls.is_empty() {
            plans.push(Plan {
                entries: entries.into_iter().collect(),
                ..catalogue.plan(name, DriverKind::Sequence, calls)
            });
        }
    }
    plans
}

fn groups<'a>(catalogue: &'a Catalogue) -> Vec<(String, BTreeSet<&'a str>)> {
    let functions = &catalogue.library.api.functions;
    if functions.len() <= MAX_WHOLE {
        return vec![("sequence".to_owned(), functions.iter().map(|function| function.id.as_str()).collect())];
    }
    let mut by_file: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    functions.iter().for_each(|function| by_file.entry(&function.file).or_default().push(&function.id));
    let mut groups: Vec<(String, BTreeSet<&str>)> = Vec::new();
    for (file, ids) in by_file {
        for piece in ids.chunks(ids.len().div_ceil(ids.len().div_ceil(2 * GROUP))) {
            match groups.last_mut().filter(|(_, group)| group.len() + piece.len() <= GROUP + GROUP / 3) {
                Some((_, group)) => group.extend(piece),
                None => {
                    let stem = identifier(&Path::new(file).file_stem().unwrap_or_default().to_string_lossy());
                    groups.push((format!("sequence_{}_{stem}", groups.len() + 1), piece.iter().copied().collect()));
                }
            }
        }
    }
    groups
}

/// Adds the calls that make these calls' objects, or must come before them.
fn with_suppliers(catalogue: &Catalogue, mut calls: BTreeSet<usize>) -> BTreeSet<usize> {
    let (mut pending, mut kinds): (Vec<_>, _) = (calls.iter().copied().collect(), BTreeSet::new());
    while let Some(index) = pending.pop() {
        let call = &catalogue.calls[index];
        let mut suppliers: Vec<_> = catalogue.prerequisites(call).collect();
        suppliers.sort_by_key(|earlier| catalogue.level[*earlier]);
        suppliers.truncate(BORROWED_MAKERS);
        for (_, object) in call.objects().into_iter().filter(|(_, object)| kinds.insert(&object.kind)) {
            let mut makers: Vec<_> = catalogue.makers(&object.kind).collect();
            let owned =
                |maker: &usize| catalogue.calls[*maker].made_objects().iter().any(|(_, made)| made.release.is_some());
            // The simplest producer, the simplest that gives ownership, and then those that make the richest objects.
            let simple = |maker: &usize| (catalogue.level[*maker], catalogue.calls[*maker].args.len());
            suppliers.extend(makers.iter().copied().min_by_key(simple));
            suppliers.extend(makers.iter().copied().filter(owned).min_by_key(simple));
            suppliers.extend(makers.iter().copied().filter(|maker| !owned(maker)).min_by_key(simple));
            let rich = |maker: &usize| {
                f64::from(catalogue.calls[*maker].reach) * catalogue.fitness[*maker]
                    / (1 + catalogue.level[*maker]) as f64
            };
            makers.sort_by(|a, b| rich(b).total_cmp(&rich(a)));
            suppliers.extend(makers.into_iter().take(BORROWED_MAKERS / 2));
        }
        pending.extend(suppliers.into_iter().filter(|supplier| calls.insert(*supplier)));
    }
    calls
}
