//! The flags that go with a library.

use crate::{Error, Recipe};
pub use fuzzwright_model::build::Build;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};

/// How `capture` saw the library being built.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recorded {
    /// The build command and its arguments. Empty if the library came from a compilation database.
    pub command: Vec<String>,
    /// Where the command ran.
    pub directory: PathBuf,
    /// The top of the source tree.
    pub source_dir: PathBuf,
    /// The static and shared libraries that the build made from the captured sources.
    pub libraries: Vec<PathBuf>,
}

/// What `capture` leaves beside the bitcode.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Remembered {
    pub build: Build,
    pub recorded: Recorded,
    #[serde(default)]
    pub recipe: Option<Recipe>,
}

/// What gathering does with a [`Build`].
pub(crate) trait Flags {
    /// Adds what `other` has and this lacks. Headers are a choice, so they are taken only if there are none yet, and a
    /// macro that is already defined keeps its value.
    fn fill_from(&mut self, other: Build);
    /// Makes every path absolute, and checks that the headers exist.
    fn resolved(&self) -> Result<Build, Error>;
    /// The `-I` and `-D` flags.
    fn compile_flags(&self) -> Vec<String>;
    /// Links with exactly this archive or shared library.
    fn link_file(&mut self, file: &Path);
}

impl Flags for Build {
    fn fill_from(&mut self, other: Build) {
        if self.headers.is_empty() {
            self.headers = other.headers;
        }
        for define in other.defines {
            if !self.defines.iter().any(|own| macro_name(own) == macro_name(&define)) {
                self.defines.push(define);
            }
        }
        extend_unique(&mut self.include_dirs, other.include_dirs);
        extend_unique(&mut self.libraries, other.libraries);
        extend_unique(&mut self.library_dirs, other.library_dirs);
    }

    fn resolved(&self) -> Result<Build, Error> {
        if let Some(missing) = self.headers.iter().find(|header| !header.exists()) {
            return Err(Error::MissingHeaders(missing.clone()));
        }
        let all = |paths: &[PathBuf]| paths.iter().map(|path| absolute(path)).collect();
        Ok(Build {
            headers: all(&self.headers),
            include_dirs: all(&self.include_dirs),
            library_dirs: all(&self.library_dirs),
            ..self.clone()
        })
    }

    fn compile_flags(&self) -> Vec<String> {
        let includes = self.include_dirs.iter().map(|folder| format!("-I{}", folder.display()));
        includes.chain(self.defines.iter().map(|define| format!("-D{define}"))).collect()
    }

    fn link_file(&mut self, file: &Path) {
        extend_unique(&mut self.library_dirs, file.parent().map(Path::to_path_buf));
        extend_unique(&mut self.libraries, [format!(":{}", file_name(file))]);
    }
}

impl Remembered {
    pub fn path(bitcode: &Path) -> PathBuf {
        with_suffix(bitcode, ".json")
    }

    pub fn save(&self, bitcode: &Path) -> Result<(), Error> {
        let path = Self::path(bitcode);
        let text = serde_json::to_string_pretty(self).map_err(std::io::Error::other);
        text.and_then(|text| std::fs::write(&path, text + "\n")).map_err(Error::io("write", &path))
    }

    /// What was remembered about this bitcode, if it came from `capture`.
    pub fn load(bitcode: &Path) -> Result<Option<Self>, Error> {
        let path = Self::path(bitcode);
        let Ok(text) = std::fs::read(&path) else { return Ok(None) };
        serde_json::from_slice(&text).map(Some).map_err(|error| Error::BadRecord { path, detail: error.to_string() })
    }
}

pub(crate) fn macro_name(define: &str) -> &str {
    define.split(['=', '(']).next().unwrap_or(define)
}

pub(crate) fn extend_unique<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// An absolute path with no `.` or `..`. Links are followed only where a `..` depends on them.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            if clean.is_symlink() {
                clean = clean.canonicalize().unwrap_or(clean);
            }
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}
