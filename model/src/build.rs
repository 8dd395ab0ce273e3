//! The flags that go with a library.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What a program needs in order to compile and link against the library. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// Public headers: files, or folders of them.
    pub headers: Vec<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Other libraries to link, without `-l`.
    pub libraries: Vec<String>,
    pub library_dirs: Vec<PathBuf>,
}
