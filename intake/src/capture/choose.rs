//! Orders a build's libraries by how likely each is to be the one that the user means.

use super::catalog::{Catalog, Kind, Target, library_name};
use crate::build::{extend_unique, file_name};
use crate::headers::{is_ancillary, plain_name, plain_stem};
use crate::{Error, link};
use std::cmp::Reverse;
use std::path::Path;

/// Everything that may be a library, likeliest first: not test support; named like the output file, or like the project's
/// folder; the most source code; shared before static.
pub fn ranked<'a>(catalog: &'a Catalog, out: &Path) -> Vec<&'a Target> {
    let is_candidate = |target: &&Target| target.kind != Kind::Program && !target.contents.units.is_empty();
    let mut candidates: Vec<&Target> = catalog.targets.iter().filter(is_candidate).collect();
    let out_name = plain_stem(out);
    let top = catalog.top();
    let project_names: Vec<String> = top.ancestors().take(2).chain([&*catalog.directory]).map(project_name).collect();
    candidates.sort_by_cached_key(|target| {
        let name = plain_name(&target.name);
        let size: u64 = catalog.sources(target).iter().map(|source| link::size(source)).sum();
        let is_namesake = target.kind != Kind::Loose && project_names.contains(&name);
        let support = is_support(catalog, target);
        (support, name != out_name, !is_namesake, Reverse(size), target.kind, target.name.len())
    });
    // Twins can differ by a source or two, so the shared one stands in for a static one that ranked higher.
    let first_of_name = |target: &Target| candidates.iter().position(|other| other.name == target.name);
    let mut ordered = candidates.clone();
    ordered.sort_by_key(|target| (first_of_name(target), target.kind));
    ordered
}

/// Those of `ranked` that the user's `--library` names, by short name or by file name.
pub fn named<'a>(ranked: &[&'a Target], wanted: &str) -> Result<Vec<&'a Target>, Error> {
    let by_file = |target: &&Target| target.file.as_ref().is_some_and(|file| file.ends_with(wanted));
    let by_name = |target: &&Target| target.name == wanted || target.name == library_name(Path::new(wanted));
    let found: Vec<&Target> =
        ranked.iter().copied().filter(by_file).chain(ranked.iter().copied().filter(by_name)).collect();
    if found.is_empty() {
        Err(Error::NoSuchLibrary { name: wanted.into(), known: names(ranked.iter().copied()) })
    } else {
        Ok(found)
    }
}

pub fn names<'a>(targets: impl Iterator<Item = &'a Target>) -> Vec<String> {
    let mut names = Vec::new();
    extend_unique(&mut names, targets.map(|target| target.name.clone()));
    names
}

/// Whether this target only serves tests, examples or the like.
pub fn is_support(catalog: &Catalog, target: &Target) -> bool {
    let top = catalog.top();
    (target.kind != Kind::Loose && is_ancillary(Path::new(&target.name)))
        || catalog.sources(target).iter().all(|source| is_ancillary(source.strip_prefix(&top).unwrap_or(source)))
}

/// `foo` for a folder called `libfoo-1.2.3`.
fn project_name(folder: &Path) -> String {
    let name = file_name(folder);
    let is_version = |part: &str| part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    plain_name(&name.split(['-', '_']).take_while(|part| !is_version(part)).collect::<String>())
}
