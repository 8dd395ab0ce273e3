//! What an export holds, before a layout arranges it as files.

use fuzzwright_intake::{Build, Recorded};
use std::path::PathBuf;
use std::time::Duration;

/// The chosen harnesses, and what it takes to build them. A layout is a function from this to a list of [`File`]s.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// The library's file name, without its extension, in characters that are safe in a file name.
    pub library: String,
    pub harnesses: Vec<Harness>,
    /// The name and text of the header that the harnesses share. Minimal ones have none, and then both are empty.
    pub header: (String, String),
    /// The user's flags, with the user's own paths.
    pub build: Build,
    /// The `-I`, `-D` and `-std` flags with which the harnesses compile.
    pub compile_flags: Vec<String>,
    /// The files that the user gave as the library.
    pub inputs: Vec<PathBuf>,
    /// The source files that the library's debug info names.
    pub sources: Vec<PathBuf>,
    /// How `capture` saw the library being built.
    pub recorded: Option<Recorded>,
}

#[derive(Clone, Debug, Default)]
pub struct Harness {
    /// Safe in a file name and in a shell script.
    pub name: String,
    /// `c` or `cc`.
    pub extension: String,
    pub source: String,
    /// The minimized inputs.
    pub corpus: Vec<Vec<u8>>,
    /// In libFuzzer's syntax.
    pub dictionary: String,
    /// Why it may not even read files: what showed that its inputs name them.
    pub refuses_reads: Option<String>,
    /// What it does without, each with the failure that it would lead to.
    pub left_out: Vec<String>,
    /// The failures that data alone can lead it to.
    pub leads_to: Vec<String>,
    /// For how long it was last fuzzed, without failing.
    pub lasted: Option<Duration>,
}

impl Bundle {
    pub(super) fn header_file(&self) -> Option<File> {
        (!self.header.0.is_empty()).then(|| File::new(&self.header.0, self.header.1.as_str()))
    }
}

/// One file of an export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// Relative to the export's folder.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub executable: bool,
}

impl File {
    pub fn new(path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), bytes: bytes.into(), executable: false }
    }
}
