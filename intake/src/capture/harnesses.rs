//! Finds a project's fuzz harnesses, which its build seldom compiles, and its sample files.

use super::catalog::{Catalog, Contents, Kind, Linking, Target, Unit};
use crate::build::{Flags, file_name};
use crate::compile::{has_extension, is_source};
use crate::gather::is_harness;
use crate::{Build, headers};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Each harness costs a compile.
const MAX_HARNESSES: usize = 12;
const MAX_SAMPLE_BYTES: u64 = 64 << 10;

/// How the files end that are a project's own code, rules and prose.
const NOT_SAMPLES: &[&str] = &[
    "ac", "am", "in", "m4", "mk", "make", "cmake", "build", "bazel", "sh", "bat", "py", "pl", "rb", "md", "rst", "o",
    "lo", "a", "la", "so", "d", "po", "log", "trs", "dict", "options", "inc", "def",
];
const NOT_SAMPLE_NAMES: &[&str] = &["cmakelists", "makefile", "readme", "license", "copying", "changelog"];

/// The files of the source tree, in order, other than what is hidden or in a build's own tree.
fn files(top: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_aside = || entry.file_name().as_encoded_bytes().starts_with(b".") || super::is_build_top(entry.path());
        entry.depth() == 0 || !is_aside()
    };
    let entries = walkdir::WalkDir::new(top).sort_by_file_name().into_iter().filter_entry(is_wanted);
    entries.flatten().filter(|entry| entry.file_type().is_file())
}

/// Adds a program for each harness under `top` that was not compiled, with the flags of any user of the library.
pub fn add_unbuilt(catalog: &mut Catalog, top: &Path, build: &Build) {
    let is_unbuilt = |file: &PathBuf| catalog.units.iter().all(|unit| unit.source != *file);
    let sources = files(top).map(|entry| entry.into_path()).filter(|file| is_source(file) && is_unbuilt(file));
    let sources: Vec<PathBuf> = sources.filter(|source| is_harness(source)).take(MAX_HARNESSES).collect();
    let folders = build.headers.iter().filter_map(|header| header.parent()).chain([top]);
    let flags = [build.compile_flags(), folders.map(|folder| format!("-I{}", folder.display())).collect()].concat();
    for source in sources {
        let (file, direct) = (source.with_extension(""), [catalog.units.len()].into());
        let contents = Contents { units: [catalog.units.len()].into(), ..Contents::default() };
        let program = Some(Linking { direct, options: Vec::new(), size: 0, hash: 0 });
        let (name, links) = (file_name(&file).into(), Build::default());
        catalog.targets.push(Target { name, kind: Kind::Program, file: Some(file), contents, links, program });
        let (include_dirs, defines) = Default::default();
        catalog.units.push(Unit { source, flags: flags.clone(), include_dirs, defines, object: None, text: None });
    }
}

/// The small data files among the tests and examples under `top`, by folder and extension. The largest group is first.
pub fn samples(top: &Path) -> Vec<Vec<PathBuf>> {
    let mut groups: BTreeMap<_, Vec<PathBuf>> = BTreeMap::new();
    for entry in files(top) {
        let (file, folder) = (entry.path(), entry.path().with_file_name(""));
        let is_data = |file: std::fs::Metadata| {
            (1..=MAX_SAMPLE_BYTES).contains(&file.len()) && file.permissions().mode() & 0o111 == 0
        };
        let name = file_name(file).to_lowercase();
        let is_own = is_source(file)
            || headers::is_header(file)
            || has_extension(file, NOT_SAMPLES)
            || NOT_SAMPLE_NAMES.iter().any(|start| name.starts_with(start));
        let place = folder.strip_prefix(top).unwrap_or(&folder).to_string_lossy().to_lowercase();
        let holds_samples =
            ["test", "example", "sample", "corpus", "seed", "input"].iter().any(|word| place.contains(word));
        if !is_own && holds_samples && entry.metadata().is_ok_and(is_data) {
            groups.entry((folder, file.extension().map(ToOwned::to_owned))).or_default().push(file.into());
        }
    }
    let mut groups: Vec<Vec<PathBuf>> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}
