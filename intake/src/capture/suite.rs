//! Runs a library's tests, with a recording twin in the place of each program that uses the library.
//!
//! The test command is watched like the build, so a program that it builds gets a twin too. Twins live in a folder of
//! their own, and a program that has none runs as it is.

use super::catalog::Target;
use super::harnesses;
use super::record::{self, Job, Recorder};
use super::trace::{self, Observer};
use super::twin::{Library, Outcome, Twins};
pub use super::twin::{Recording, Twin};
use crate::build::file_name;
use crate::{Error, Toolchain, headers};
use libc::pid_t;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// A build that has been captured.
pub struct Suite {
    pub(super) recorder: Recorder,
    pub(super) library: Library,
    /// The top of the source tree, and the build's own trees.
    pub(super) folders: Vec<PathBuf>,
}

pub struct Tested {
    pub status: ExitStatus,
    /// The programs that use the library and ran with no twin, each with the reason.
    pub unrecorded: BTreeMap<String, String>,
    /// The twins of the tools, examples and fuzz harnesses that did not run.
    pub unused: Vec<Twin>,
}

impl Suite {
    /// The command that seems to run the project's tests from `directory`, going by the files that its build has.
    pub fn likely_command(&self, directory: &Path) -> Option<String> {
        let programs = self.recorder.catalog.targets.iter().filter_map(|target| target.file.as_deref()?.parent());
        // The build's own tree comes first, since a source tree may have a makefile that was not used.
        let mut folders = self.folders.iter().rev().map(PathBuf::as_path).chain(programs);
        folders.find_map(|folder| {
            let near = folder.strip_prefix(directory).unwrap_or(folder).to_string_lossy();
            let inside = |option: &str| match shlex::try_quote(&near) {
                Ok(quoted) if !near.is_empty() => format!(" {option} {quoted}"),
                _ => String::new(),
            };
            if folder.join("CTestTestfile.cmake").is_file() {
                return Some(format!("ctest{}", inside("--test-dir")));
            }
            if headers::text(&folder.join("meson-info/intro-tests.json")).contains('{') {
                return Some(format!("meson test{}", inside("-C")));
            }
            let rules =
                ["GNUmakefile", "makefile", "Makefile"].map(|name| headers::text(&folder.join(name))).join("\n");
            let is_made = |goal: &&str| {
                let heads =
                    rules.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
                heads
                    .filter(|(_, rest)| !rest.starts_with('='))
                    .any(|(goals, _)| goals.split_whitespace().any(|own| own == *goal))
            };
            ["check", "test", "tests"].into_iter().find(is_made).map(|goal| format!("make{} {goal}", inside("-C")))
        })
    }

    /// The small data files among the project's tests and examples, in groups that are likely to be of one format.
    pub fn samples(&self) -> Vec<Vec<PathBuf>> {
        harnesses::samples(&self.folders[0])
    }

    /// Runs a shell command in `directory` to its end.
    pub fn run(
        &mut self,
        command: &str,
        directory: &Path,
        toolchain: &Toolchain,
        recording: &dyn Recording,
        progress: &mut dyn FnMut(&str),
        stop: &(dyn Fn() -> bool + Sync),
    ) -> Result<Tested, Error> {
        let twins = Twins::new(&self.library, toolchain, recording, stop);
        let (known, ran, unrecorded) = Default::default();
        let mut watcher = Watcher { recorder: &mut self.recorder, twins, known, ran, unrecorded };
        // Not when each is started, which would count against a test's time limit.
        progress("compiling the programs that use it, to record them");
        watcher.build_twins();
        progress("running the tests");
        let status = trace::watch(&["sh", "-c", command].map(String::from), directory, &mut watcher, stop)?;
        harnesses::add_unbuilt(&mut watcher.recorder.catalog, &self.folders[0], &self.library.build);
        watcher.build_twins();
        // A build may link the same sources twice, with the static library and with the shared.
        let twins = watcher.known.into_iter().filter_map(|known| known.twin?.ok());
        let unused = twins.filter(|twin| watcher.ran.insert(twin.sources.clone())).collect();
        Ok(Tested { status, unrecorded: watcher.unrecorded, unused })
    }
}

struct Known {
    file: PathBuf,
    size: u64,
    hash: u64,
    twin: Outcome,
}

struct Watcher<'a> {
    recorder: &'a mut Recorder,
    twins: Twins<'a>,
    /// The newest is last.
    known: Vec<Known>,
    /// The sources of each twin that has run.
    ran: BTreeSet<BTreeSet<PathBuf>>,
    unrecorded: BTreeMap<String, String>,
}

impl Watcher<'_> {
    /// Builds a twin for each program that is new.
    fn build_twins(&mut self) {
        let describe = |target: &Target| {
            let (file, linking) = (target.file.clone()?, target.program.as_ref()?);
            let is_known = self.known.iter().any(|known| known.file == file && known.hash == linking.hash);
            (!is_known).then_some(Known { file, size: linking.size, hash: linking.hash, twin: None })
        };
        let catalog = &self.recorder.catalog;
        let is_probe = |target: &&Target| target.contents.units.iter().all(|&unit| catalog.units[unit].is_probe());
        let candidates = catalog.targets.iter().filter(|target| !is_probe(target));
        let (programs, new): (Vec<&Target>, Vec<Known>) =
            candidates.filter_map(|target| Some((target, describe(target)?))).unzip();
        let twins = self.twins.build(catalog, &programs);
        self.known.extend(new.into_iter().zip(twins).map(|(known, twin)| Known { twin, ..known }));
    }
}

impl Observer for Watcher<'_> {
    type Job = Job;

    fn started(&mut self, words: Vec<String>, environment: &[String], directory: &Path) -> Option<Job> {
        self.recorder.started(words, environment, directory)
    }

    fn succeeded(&mut self, job: Job) {
        self.recorder.succeeded(job);
        self.build_twins();
    }

    /// A program is known by its contents, since it may have been moved, or else by its place, since it may have been stripped.
    fn stand_in(&mut self, pid: pid_t) -> Option<PathBuf> {
        let link = PathBuf::from(format!("/proc/{pid}/exe"));
        let (file, size) = (link.read_link().ok()?, link.metadata().ok()?.len());
        let mut alike = self.known.iter().rev().filter(|known| known.size == size).peekable();
        let hash = alike.peek().and_then(|_| std::fs::read(&link).ok()).map(|bytes| record::hash(&bytes));
        let is_here = |known: &&Known| {
            known.file.file_name() == file.file_name() && known.file.canonicalize().is_ok_and(|own| own == file)
        };
        let known = alike.find(|known| Some(known.hash) == hash).or_else(|| self.known.iter().rev().find(is_here))?;
        match known.twin.clone()? {
            Ok(twin) if twin.is_bare_harness => None,
            Ok(twin) => {
                self.ran.insert(twin.sources);
                Some(twin.file)
            }
            Err(why) => {
                self.unrecorded.insert(file_name(&file).into(), why);
                None
            }
        }
    }

    fn ended(&mut self, pid: pid_t, status: ExitStatus) {
        self.twins.recording.ended(pid as u32, status);
    }
}
