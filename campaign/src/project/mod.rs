//! A workspace's library, ready for use: its analysis, its graph, its contracts and its drivers.
//!
//! Each step of [`prepare`] is keyed by a digest of what it reads, so a second run redoes only what has changed.

mod change;
mod compiler;
mod driver;
mod foundry;
mod knowledge;
mod prepare;
mod roster;
mod selection;
pub mod sources;
mod unlinkable;
mod usage;

pub(crate) use change::Change;
pub use compiler::Compiler;
pub(crate) use driver::words;
pub use driver::{Design, Driver};
pub(crate) use foundry::{Casting, changed, earlier_behaviours};
pub use knowledge::{CONTRACTS, Knowledge, LEARNED};
pub(crate) use prepare::tools_key;
pub use prepare::{Prepared, Warmup, prepare, prepare_on, prepare_with_usage, resume, resume_on};
pub use roster::Roster;
pub use selection::Selection;
pub(crate) use usage::Rehearsal;

use crate::text::shell_word;
use crate::workspace::corpus::{Corpus, Stamp};
use crate::workspace::files::{self, checksum};
use crate::workspace::findings::{Basis, Disposition, FindingRecord, id_of};
use crate::workspace::{Kind, Manifest, Workspace};
use anyhow::{Context, Result};
use fuzzwright_analyzer::api::Language;
use fuzzwright_analyzer::library::Library;
use fuzzwright_model::crash::Frame;
use fuzzwright_report::{Location, Witness};
use fuzzwright_scheduler::Graph;
use fuzzwright_triage::{Diagnosis, LibraryFrames};
use std::path::Path;
use std::sync::Arc;
use unlinkable::Unlinkable;

const HINTS: &str = "hints.toml";

pub struct Project {
    pub workspace: Workspace,
    pub manifest: Manifest,
    pub library: Library,
    pub selection: Selection,
    pub graph: Arc<Graph>,
    /// The graph as drivers take it.
    pub encoded_graph: Vec<u8>,
    pub(crate) unlinkable: Unlinkable,
    pub(crate) change: Option<Change>,
    /// The text of the user's hints.
    hints: String,
    bitcode_key: String,
    analysis_key: String,
    /// The digest of all that a driver is compiled with, other than its source.
    headers_key: String,
    /// The key of the instrumented module, and of the object made from it.
    object_key: String,
    /// Changes whenever a counter could mean something else.
    counters_key: u64,
}

/// What is known of the library before it is instrumented.
struct Analysis {
    library: Library,
    selection: Selection,
    hints: String,
    bitcode_key: String,
    analysis_key: String,
    headers_key: String,
}

impl Project {
    /// Reads a prepared workspace as it is, without looking at the user's files.
    pub fn open(workspace: Workspace) -> Result<Self> {
        let name = shell_word(workspace.name());
        let unfinished =
            || format!("{name} is not ready; wait for the command that is making it, or run `fuzzwright fuzz {name}`");
        let manifest = workspace.manifest()?;
        let read = || {
            let library = serde_json::from_slice(&std::fs::read(workspace.analysis().path).ok()?).ok()?;
            let graph = Graph::decode(&std::fs::read(workspace.graph()).ok()?).ok()?;
            Some((
                library,
                graph,
                [workspace.bitcode().key()?, workspace.analysis().key()?, workspace.instrumented().key()?],
            ))
        };
        let (library, graph, [bitcode_key, analysis_key, object_key]) = read().with_context(unfinished)?;
        let hints = files::read_text(&workspace.path(HINTS))?;
        let selection = Selection::new(&manifest.settings, &library)?;
        let headers_key = analysis_key.clone();
        let reading = Analysis { library, selection, hints, bitcode_key, analysis_key, headers_key };
        Ok(Self::assemble(workspace, manifest, reading, graph, object_key))
    }

    fn assemble(workspace: Workspace, manifest: Manifest, reading: Analysis, graph: Graph, object_key: String) -> Self {
        let Analysis { library, selection, hints, bitcode_key, analysis_key, headers_key } = reading;
        let encoded_graph = graph.encode();
        let project = Self {
            unlinkable: Unlinkable::default(),
            change: None,
            counters_key: counters_key(&bitcode_key, &encoded_graph),
            graph: Arc::new(graph),
            workspace,
            manifest,
            library,
            selection,
            encoded_graph,
            hints,
            bitcode_key,
            analysis_key,
            headers_key,
            object_key,
        };
        Self { unlinkable: Unlinkable::saved(&project), change: Change::saved(&project), ..project }
    }

    /// The library without the functions that cannot be linked.
    pub(crate) fn linkable(&self) -> std::borrow::Cow<'_, Library> {
        self.unlinkable.remove_from(&self.library)
    }

    /// Whether the library without hooks has been compiled.
    pub fn has_object(&self) -> bool {
        self.workspace.object().is_current(&self.object_key)
    }

    /// Whether a driver's binary was built from this source and this library.
    pub fn has_binary(&self, driver: &Driver) -> bool {
        self.workspace.binary(&driver.name).is_current(&self.binary_key(driver))
    }

    /// The flags that drivers compile with. The workspace's copies of the headers stand in for any that are gone.
    pub fn compile_flags(&self) -> Vec<String> {
        let mut flags = self.library.api.compile_flags(&self.manifest.build);
        let folders = flags.iter().filter_map(|flag| flag.strip_prefix("-I"));
        let copies = folders.map(|folder| sources::mirrored(&self.workspace, Path::new(folder)));
        flags.extend(
            copies.filter(|copy| copy.exists()).map(|copy| format!("-I{}", copy.display())).collect::<Vec<_>>(),
        );
        flags
    }

    /// The extension of a source file that calls the library.
    pub fn extension(&self) -> &'static str {
        extension(&self.library)
    }

    /// The digest of everything that a driver's binary is made from.
    pub fn binary_key(&self, driver: &Driver) -> String {
        let object = if driver.kind == Kind::Lazy { roster::lazy_key(self) } else { self.object_key.clone() };
        files::digest([&object, &self.analysis_key, &self.link_flags(), &driver.checksum().to_string()])
    }

    /// The other libraries, as text for a digest.
    fn link_flags(&self) -> String {
        format!("{:?}", (&self.manifest.build.libraries, &self.manifest.build.library_dirs))
    }

    pub fn stamp(&self, driver: &Driver) -> Stamp {
        Stamp { library: self.counters_key, source: driver.checksum() }
    }

    /// Changes whenever coverage has to be measured anew.
    pub fn coverage_key(&self) -> String {
        format!("{:016x}", self.counters_key)
    }

    /// A driver's corpus as a reader sees it: what was measured on another build does not count.
    pub fn corpus(&self, driver: &Driver) -> Result<Corpus> {
        Ok(Corpus::load(&self.workspace.corpus(&driver.name), self.graph.counters())?.view_as(self.stamp(driver)))
    }

    /// The record of what triage found in the edition of a driver with this checksum.
    pub(crate) fn finding(&self, driver: &Driver, checksum: u64, diagnosis: &Diagnosis) -> FindingRecord {
        let own = LibraryFrames::new(&self.library).filter(&diagnosis.stack);
        let shown = |frame: &Frame| fuzzwright_report::Frame {
            function: frame.function.clone(),
            location: (frame.line > 0).then(|| Location { file: frame.file.clone(), line: frame.line }),
            in_library: own.contains(frame),
        };
        let Diagnosis { cause, verdict, kind, function, reason, needs, rule, witness, doubted, .. } = diagnosis.clone();
        FindingRecord {
            id: id_of(&cause),
            reproducer: diagnosis.reproducer.as_ref().map(|_| format!("reproducer.{}", self.extension())),
            stack: diagnosis.stack.iter().map(shown).collect(),
            driver: driver.name.clone(),
            lazy: driver.kind == Kind::Lazy,
            fate: Disposition::Open,
            basis: self.basis(checksum),
            rule: Some(rule.to_owned()),
            witness: witness.map(|it| Witness { program: it.program, difference: it.difference }),
            cause,
            verdict,
            kind,
            function,
            reason,
            needs,
            doubted,
        }
    }

    /// What a finding by the driver with this checksum would rest on.
    pub fn basis(&self, driver: u64) -> Basis {
        Basis { library: self.bitcode_key.clone(), hints: files::digest([&self.hints]), driver }
    }
}

fn counters_key(bitcode_key: &str, encoded_graph: &[u8]) -> u64 {
    checksum(bitcode_key.as_bytes()) ^ checksum(encoded_graph)
}

fn extension(library: &Library) -> &'static str {
    match library.api.language {
        Language::C => "c",
        Language::Cxx => "cc",
    }
}
