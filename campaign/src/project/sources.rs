//! The user's own files: noticing that they changed, and keeping copies for when they are gone.

use crate::workspace::{Settings, Workspace, files};
use anyhow::{Context, Result, bail};
use fuzzwright_intake::Build;
use fuzzwright_wire::message::MAX_INPUT;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// A folder with more entries than this is not a library's own, and is not worth reading to save a compile.
const MAX_ENTRIES: usize = 20_000;
const HEADERS: [&str; 10] = ["h", "hh", "hpp", "hxx", "h++", "inc", "inl", "ipp", "def", "tcc"];
const SOURCES: [&str; 6] = ["c", "cc", "cpp", "cxx", "c++", "C"];
const MODULES: [&str; 3] = ["bc", "ll", "o"];
const MIRROR: &str = "library/include";
const SEEDS: &str = "seeds";
/// Samples are held in memory, and every driver runs each of them.
const MAX_SEED_BYTES: u64 = 128 << 20;
const MAX_SEEDS: usize = 50_000;

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|other| extension == *other))
}

pub fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCES)
}

/// The files under some paths, outside workspaces and hidden folders. `None` if there are too many to look at.
fn walk(roots: &[PathBuf], wanted: impl Fn(&Path) -> bool) -> Option<BTreeSet<PathBuf>> {
    let visible = |entry: &DirEntry| {
        let hidden = entry.file_name().to_string_lossy().starts_with('.');
        let is_workspace = entry.file_type().is_dir() && entry.path().join("workspace.json").exists();
        entry.depth() == 0 || !(hidden || is_workspace)
    };
    let roots: BTreeSet<_> = roots.iter().collect();
    let walks = roots.iter().flat_map(|root| WalkDir::new(root).follow_links(true).into_iter().filter_entry(visible));
    let entries: Vec<_> = walks.flatten().take(MAX_ENTRIES + 1).collect();
    let keep = |entry: &DirEntry| entry.file_type().is_file() && (entry.depth() == 0 || wanted(entry.path()));
    (entries.len() <= MAX_ENTRIES).then(|| entries.into_iter().filter(keep).map(DirEntry::into_path).collect())
}

fn digest_files(paths: &BTreeSet<PathBuf>) -> String {
    let named =
        |path: &PathBuf| [path.as_os_str().as_encoded_bytes().to_vec(), std::fs::read(path).unwrap_or_default()];
    files::digest(paths.iter().flat_map(named))
}

/// A digest of everything that gathering the library would read, if that can be told without gathering it.
///
/// `found` has the header folders that gathering found for itself.
pub fn inputs_digest(settings: &Settings, found: &Build) -> Option<String> {
    let (mut roots, build) = (Vec::new(), &settings.build);
    for input in &settings.inputs {
        if input.is_dir() || is_source(input) || has_extension(input, &HEADERS) {
            roots.push(if input.is_dir() { input } else { input.parent()? }.to_owned());
            roots.extend(
                [build, found].into_iter().flat_map(|build| build.include_dirs.iter().chain(&build.headers)).cloned(),
            );
        } else if !input.is_file() || head(input, 7).is_ok_and(|magic| magic == b"!<thin>") {
            return None;
        }
        roots.extend([input.clone(), input.with_added_extension("json")]);
    }
    let found = walk(&roots, |path| [&HEADERS[..], &SOURCES, &MODULES].iter().any(|kind| has_extension(path, kind)))?;
    let flags = format!("{:?}", (&settings.inputs, build, build.headers.iter().all(|header| header.exists())));
    Some(files::digest([digest_files(&found), flags]))
}

/// At most the first `length` bytes of a file.
fn head(path: &Path, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(length as u64).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// The public headers, and the files that they were last seen to include.
pub fn header_files(build: &Build, included: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut found = walk(&build.headers, |path| has_extension(path, &HEADERS)).unwrap_or_default();
    found.extend(included.iter().cloned());
    found
}

pub fn headers_digest(build: &Build, included: &[PathBuf]) -> String {
    let flags = format!("{:?}", (&build.headers, &build.include_dirs, &build.defines));
    files::digest([digest_files(&header_files(build, included)), flags])
}

/// Where the workspace keeps its copy of an absolute path.
pub fn mirrored(workspace: &Workspace, path: &Path) -> PathBuf {
    if path.starts_with(workspace.root()) {
        return path.to_owned();
    }
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = inside.pop(),
            Component::Normal(name) => inside.push(name),
            _ => {}
        }
    }
    workspace.path(MIRROR).join(inside)
}

pub fn copy_headers(workspace: &Workspace, headers: &BTreeSet<PathBuf>) -> Result<()> {
    for header in headers {
        if let Ok(text) = std::fs::read(header) {
            files::write_if_changed(&mirrored(workspace, header), text)?;
        }
    }
    Ok(())
}

/// The same flags, with the workspace's copies in place of headers and folders that are gone.
pub fn with_copies(workspace: &Workspace, build: &Build) -> Build {
    let replace = |path: &PathBuf| Some(mirrored(workspace, path)).filter(|copy| !path.exists() && copy.exists());
    let all = |paths: &[PathBuf]| paths.iter().map(|path| replace(path).unwrap_or_else(|| path.clone())).collect();
    Build { headers: all(&build.headers), include_dirs: all(&build.include_dirs), ..build.clone() }
}

/// The files under a path, in order. Long ones are cut to what a driver takes.
pub fn read_inputs(path: &Path) -> Result<Vec<Vec<u8>>> {
    if !path.exists() {
        bail!("{} does not exist; give a folder of sample files", path.display());
    }
    input_files(path).map(|entry| head(entry.path(), MAX_INPUT)).collect()
}

fn input_files(path: &Path) -> impl Iterator<Item = DirEntry> {
    let visible = |entry: &DirEntry| entry.depth() == 0 || entry.file_name() != ".git";
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible);
    entries.flatten().filter(|entry| entry.file_type().is_file())
}

/// Refuses more samples than a session can use, before any is read.
pub(super) fn check_seeds(folders: &[PathBuf]) -> Result<()> {
    let mut bytes = 0;
    for (index, entry) in folders.iter().flat_map(|folder| input_files(folder)).enumerate() {
        bytes += entry.metadata().map_or(0, |file| file.len().min(MAX_INPUT as u64));
        if bytes > MAX_SEED_BYTES || index >= MAX_SEEDS {
            bail!(
                "--seeds holds more than the limit of {} MiB in {MAX_SEEDS} files; give a folder with fewer samples, \
                 small ones that differ from each other",
                MAX_SEED_BYTES >> 20
            );
        }
    }
    Ok(())
}

/// Adds sample documents to the workspace's own. Returns how many are new.
pub fn add_seeds(workspace: &Workspace, documents: &[Vec<u8>]) -> Result<usize> {
    let mut added = 0;
    for document in documents.iter().filter(|document| !document.is_empty()) {
        let path = workspace.path(SEEDS).join(files::digest([document]));
        if !path.exists() {
            files::write(&path, document)?;
            added += 1;
        }
    }
    Ok(added)
}

/// The workspace's sample documents, shortest first.
pub fn seeds(workspace: &Workspace) -> Result<Vec<Vec<u8>>> {
    let paths = files::list(&workspace.path(SEEDS));
    let mut documents = paths.iter().map(|path| files::read(path)).collect::<Result<Vec<_>>>()?;
    documents.sort_by_key(Vec::len);
    Ok(documents)
}
