//! A note of how a library was compiled, from which it can be compiled again.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// How each of a library's sources was compiled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub(crate) compiles: Vec<Compile>,
    /// The sources, and the headers that they include, other than the system's.
    pub(crate) files: BTreeSet<PathBuf>,
    /// Of those files, as they were.
    digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compile {
    pub source: PathBuf,
    pub flags: Vec<String>,
}

impl Recipe {
    pub(crate) fn new(compiles: Vec<Compile>, headers: impl IntoIterator<Item = PathBuf>) -> Self {
        let files = compiles.iter().map(|compile| compile.source.clone()).chain(headers).collect();
        Self { digest: digest(&files), compiles, files }
    }

    /// Whether the sources are as they were. If not, they compile to another library.
    pub fn is_current(&self) -> bool {
        digest(&self.files) == self.digest
    }
}

fn digest(files: &BTreeSet<PathBuf>) -> String {
    let mut hash = sha1_smol::Sha1::new();
    files.iter().for_each(|file| hash.update(&std::fs::read(file).unwrap_or_default()));
    hash.digest().to_string()
}
