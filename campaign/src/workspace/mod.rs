//! The folder that holds a campaign: where each thing lives, who may write, and in what format.
//!
//! One command at a time may write, and holds a lock that dies with it. Readers take no lock. That is safe because a
//! file is either replaced whole or, like a corpus, only appended to in records with checksums.

pub mod corpus;
pub mod files;
pub mod findings;
pub mod queue;
pub(crate) mod rivals;
pub mod state;

use anyhow::{Context, Result, bail};
use files::{Artifact, PRIVATE_PREFIX};
use fuzzwright_intake::{Build, Recorded};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

/// Rises when an older fuzzwright would misread a workspace.
pub const FORMAT: u64 = 1;
const MANIFEST: &str = "workspace.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Entry,
    Sequence,
    Lazy,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Kind::Entry => "entry",
            Kind::Sequence => "sequence",
            Kind::Lazy => "lazy",
        }
    }
}

/// What the user asked for, with absolute paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub inputs: Vec<PathBuf>,
    pub build: Build,
    pub hints: Option<PathBuf>,
    pub seeds: Vec<PathBuf>,
    pub entries: Vec<String>,
    /// Empty for all that suit the library.
    pub kinds: Vec<Kind>,
    pub top: Option<usize>,
}

/// `workspace.json`, whose presence makes a folder a workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    fuzzwright_format: u64,
    pub settings: Settings,
    /// The digest of the files that the bitcode was gathered from, if they could all be listed.
    pub inputs_digest: Option<String>,
    /// The user's flags, with what `capture` remembered or the sources suggested.
    pub build: Build,
    pub build_command: Option<Recorded>,
    /// The files that drivers include, other than the system's.
    pub included: Vec<PathBuf>,
    /// How long the library took to compile.
    pub compile_seconds: f64,
    /// The files of recorded usage that the user named, or that lay beside the inputs.
    pub usage: Vec<PathBuf>,
}

impl Manifest {
    pub fn new(settings: Settings) -> Self {
        Self { fuzzwright_format: FORMAT, settings, ..Self::default() }
    }

    /// The library's file name, without its extension.
    pub fn library_name(&self) -> String {
        let stem = self.settings.inputs.first().and_then(|input| input.file_stem());
        stem.map_or("library".into(), |stem| stem.to_string_lossy().into_owned())
    }
}

#[derive(Debug)]
pub struct Workspace {
    root: PathBuf,
    /// As the user wrote it.
    name: String,
    lock: Option<File>,
}

impl Workspace {
    /// Opens a workspace in order to read it, whether or not another command is writing.
    pub fn open(folder: &Path) -> Result<Self> {
        let name = folder.display().to_string();
        let Ok(root) = folder.canonicalize() else {
            bail!("there is no workspace at {name}; `fuzzwright run LIB --out {name}` makes one");
        };
        let workspace = Self { root, name, lock: None };
        workspace.manifest()?;
        Ok(workspace)
    }

    /// Opens a workspace in order to change it.
    pub fn lock(folder: &Path) -> Result<Self> {
        Self::open(folder)?.take_lock()
    }

    /// Locks the workspace in `folder`, first making one if the folder is missing or empty. Says whether it is new.
    pub fn create(folder: &Path, settings: &Settings) -> Result<(Self, bool)> {
        let name = folder.display().to_string();
        if folder.exists() && !folder.is_dir() {
            bail!("{name} is a file; give --out a new or empty folder");
        }
        if !files::list(folder).is_empty() {
            if !folder.join(MANIFEST).exists() {
                bail!("{name} is not empty and is not a fuzzwright workspace; give --out a new or empty folder");
            }
            return Ok((Self::lock(folder)?, false));
        }
        files::create_folder(folder)?;
        let root = folder.canonicalize().with_context(|| format!("cannot open {name}"))?;
        let workspace = Self { root, name, lock: None }.take_lock()?;
        let new = !workspace.path(MANIFEST).exists();
        if new {
            workspace.save_manifest(&Manifest::new(settings.clone()))?;
            files::write(&workspace.path(".gitignore"), "*\n")?;
        }
        Ok((workspace, new))
    }

    fn take_lock(mut self) -> Result<Self> {
        let path = self.path(format!("{PRIVATE_PREFIX}lock"));
        let file = File::options().create(true).append(true).open(&path).map_err(|e| files::write_error(&path, e))?;
        match file.try_lock() {
            Ok(()) => self.lock = Some(file),
            Err(TryLockError::WouldBlock) => bail!(
                "another fuzzwright command is using {}; wait for it, or stop it (report, export, repro and replay work \
                 meanwhile)",
                self.name
            ),
            Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}; use a local folder", self.name),
        }
        self.clear_scratch();
        Ok(self)
    }

    /// Empties a workspace that was just made and came to nothing, and removes its `folder` too if asked.
    pub(crate) fn discard(&self, folder: bool) {
        // Failing here leaves a valid workspace behind, and the caller has a more useful error to show.
        for entry in std::fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let _ = std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path()));
        }
        if folder {
            let _ = std::fs::remove_dir(&self.root);
        }
    }

    fn clear_scratch(&self) {
        // What cannot be removed is harmless: every scratch folder gets a new name.
        let _ = std::fs::remove_dir_all(self.path("scratch"));
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let not_ours = || format!("{} is not a fuzzwright workspace; give the folder that --out named", self.name);
        let bytes = std::fs::read(self.path(MANIFEST)).ok().with_context(not_ours)?;
        let value = serde_json::from_slice::<serde_json::Value>(&bytes).unwrap_or_default();
        let unreadable = || format!("{MANIFEST} in {} is damaged or not fuzzwright's; use another folder", self.name);
        match value.get("fuzzwright_format").and_then(|format| format.as_u64()).with_context(unreadable)? {
            FORMAT => serde_json::from_value(value).ok().with_context(unreadable),
            other => bail!(
                "{} has workspace format {other}, and this fuzzwright reads format {FORMAT}; use the version that made \
                 it, or another folder",
                self.name
            ),
        }
    }

    pub fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        let json = files::to_json(manifest).context("a path is not valid UTF-8; rename it")?;
        files::write_if_changed(&self.path(MANIFEST), json)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// A path inside the workspace, as reports give it.
    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// Whether this process is the one that may fuzz in it.
    pub(crate) fn is_locked(&self) -> bool {
        self.lock.is_some()
    }

    /// A folder that is removed when dropped. A writer's is inside the workspace, so that files can be moved out of it.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = if self.lock.is_some() { self.path("scratch") } else { tempfile::env::temp_dir() };
        files::create_folder(&parent)?;
        tempfile::Builder::new().prefix("fuzzwright-").tempdir_in(&parent).map_err(|e| files::write_error(&parent, e))
    }

    fn artifact(&self, relative: &str) -> Artifact {
        Artifact { path: self.path(relative) }
    }

    /// The copy of the library. Its key is its own digest.
    pub fn bitcode(&self) -> Artifact {
        self.artifact("library/library.bc")
    }

    pub fn analysis(&self) -> Artifact {
        self.artifact("library/analysis.json")
    }

    /// The module with coverage counters. The graph is made with it.
    pub fn instrumented(&self) -> Artifact {
        self.artifact("library/instrumented.bc")
    }

    pub fn graph(&self) -> PathBuf {
        self.path("library/graph.bin")
    }

    /// The library with counters and AddressSanitizer, and no hooks.
    pub fn object(&self) -> Artifact {
        self.artifact("library/library.o")
    }

    /// The library with the hooks that lazy drivers need.
    pub fn lazy_object(&self) -> Artifact {
        self.artifact("library/lazy.o")
    }

    /// How to compile the library again from its sources. It has the key of the copy.
    pub fn recipe(&self) -> Artifact {
        self.artifact("library/recipe.json")
    }

    /// The library with the checks that its own build leaves out.
    pub fn twin(&self) -> Artifact {
        self.artifact("library/twin.o")
    }

    pub fn driver_file(&self, driver: &str, file: &str) -> PathBuf {
        self.path("drivers").join(driver).join(file)
    }

    pub fn binary(&self, driver: &str) -> Artifact {
        Artifact { path: self.driver_file(driver, "fuzzer") }
    }

    pub fn corpus(&self, driver: &str) -> PathBuf {
        self.driver_file(driver, "corpus.log")
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.clear_scratch();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(folder: &Path) -> String {
        Workspace::create(folder, &Settings::default()).unwrap_err().to_string()
    }

    #[test]
    fn a_folder_of_other_files_is_left_alone() {
        for (file, message) in [("notes.txt", "is not empty"), (MANIFEST, "not fuzzwright's")] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(file), "{}").unwrap();
            assert!(refusal(folder.path()).contains(message));
            assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(MANIFEST), r#"{"fuzzwright_format": 99}"#).unwrap();
        assert!(refusal(folder.path()).contains("format 99"));
    }

    #[test]
    fn there_is_one_writer_and_any_number_of_readers() {
        let folder = tempfile::tempdir().unwrap();
        let (_writer, new) = Workspace::create(folder.path(), &Settings::default()).unwrap();
        assert!(new);
        assert!(refusal(folder.path()).contains("another fuzzwright command"));
        assert!(Workspace::open(folder.path()).is_ok());
    }
}
