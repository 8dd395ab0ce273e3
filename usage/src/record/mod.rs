//! Records a library's tests.
//!
//! `intake` runs them, with a twin in the place of each program that uses the library. This supplies what goes into a
//! twin, and turns each process's log into a run as soon as the process ends, so that neither disk nor memory fills up.

mod log;
mod renumber;
mod samples;
mod select;
mod tryouts;

use fuzzwright_intake::capture::suite::{Recording, Suite};
use fuzzwright_intake::{Toolchain, to_quick_object};
use fuzzwright_model::usage::{Coverage, Exit, Identity, Reached, Tests, Usage};
use fuzzwright_synth::instrument::twin::{Marked, hook_client, mark_library};
use select::Selection;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const RECORDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.o"));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Intake(#[from] fuzzwright_intake::Error),
    #[error(transparent)]
    Instrument(#[from] fuzzwright_synth::instrument::Error),
    #[error("cannot write in the temporary folder: {0}. Set TMPDIR to one that has room")]
    Scratch(#[from] std::io::Error),
}

pub struct Request<'a> {
    /// The library's name, and the bitcode that `capture` made of it.
    pub name: &'a str,
    pub bitcode: &'a Path,
    /// A shell command, and where to run it.
    pub tests: &'a str,
    pub directory: &'a Path,
    /// For the programs that the tests do not run.
    pub sandbox: Sandbox<'a>,
}

/// Runs a program with these arguments in a folder, which is all that it can write to. Gives up after the time, and
/// gives `None` if it cannot confine the program.
pub type Sandbox<'a> = &'a dyn Fn(&Path, &[OsString], &Path, Duration) -> Option<ExitStatus>;

/// Runs the tests. That they fail is no error: the usage says so.
pub fn record(
    suite: &mut Suite,
    request: &Request,
    toolchain: &Toolchain,
    progress: &mut dyn FnMut(&str),
    stop: &(dyn Fn() -> bool + Sync),
) -> Result<Usage, Error> {
    let (folder, started) = (tempfile::tempdir()?, Instant::now());
    progress(&format!("compiling {} for its tests", request.name));
    let session = Session::new(request.bitcode, &folder.path().canonicalize()?, toolchain)?;
    let samples = samples::find(request.directory);
    let tested = suite.run(request.tests, request.directory, toolchain, &session, progress, stop)?;
    // What is left is from processes that outlived the tests.
    std::fs::read_dir(&session.logs)?.flatten().for_each(|entry| _ = session.collect(&entry.path(), Exit::Unknown));
    if !tested.unused.is_empty() {
        progress("trying the programs that the tests did not run, in the sandbox");
        let tryouts = tryouts::Tryouts { session: &session, sandbox: request.sandbox, stop };
        tryouts.run(&tested.unused, &suite.samples(), started.elapsed())?;
    }

    let Collected { selection, marks, copies } = session.collected.into_inner().unwrap_or_else(PoisonError::into_inner);
    let digest = sha1_smol::Sha1::from(std::fs::read(request.bitcode)?).digest().to_string();
    let mut usage = Usage {
        coverage: coverage(&session.library, &marks, &copies),
        library: Identity { name: request.name.into(), digest, symbols: session.library.exported },
        tests: Tests { command: request.tests.into(), exit: exit(tested.status), unrecorded: tested.unrecorded },
        ..selection.finish()
    };
    samples::add(&mut usage, samples);
    Ok(usage)
}

struct Session {
    folder: PathBuf,
    logs: PathBuf,
    objects: [PathBuf; 3],
    harness_main: PathBuf,
    library: Marked,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    selection: Selection,
    marks: Vec<u8>,
    copies: BTreeSet<String>,
}

impl Session {
    fn new(bitcode: &Path, folder: &Path, toolchain: &Toolchain) -> Result<Self, Error> {
        let objects = ["library.o", "interpose.o", "recorder.o"].map(|name| folder.join(name));
        let (marked, interposer, logs) = (folder.join("library.bc"), folder.join("interpose.c"), folder.join("logs"));
        let library = mark_library(bitcode, &marked)?;
        to_quick_object(toolchain, &marked, &[], &objects[0])?;

        std::fs::write(&interposer, fuzzwright_recorder::INTERPOSER)?;
        let escaped: String = logs.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        let flags = [format!("-DFOLDER=\"{escaped}\""), format!("-DMARKS={}", library.size), "-fno-builtin".into()];
        to_quick_object(toolchain, &interposer, &flags, &objects[1])?;
        std::fs::write(&objects[2], RECORDER)?;
        let (source, harness_main) = (folder.join("harness.c"), folder.join("harness.o"));
        std::fs::write(&source, fuzzwright_recorder::HARNESS_MAIN)?;
        to_quick_object(toolchain, &source, &[], &harness_main)?;

        std::fs::create_dir(&logs)?;
        let marks = vec![0; library.size];
        std::fs::write(logs.join(fuzzwright_recorder::log::SEEN), &marks)?;
        let collected = Mutex::new(Collected { marks, ..Collected::default() });
        Ok(Self { folder: folder.into(), logs, objects, harness_main, library, collected })
    }

    /// Takes in a log and removes it. `None` if there is no such log.
    fn collect(&self, path: &Path, exit: Exit) -> Option<()> {
        let mut log = log::read(path, self.library.size)?;
        drop(std::fs::remove_file(path));
        log.run.exit = exit;
        let mut collected = self.collected.lock().unwrap_or_else(PoisonError::into_inner);
        collected.marks.iter_mut().zip(&log.marks).for_each(|(all, own)| *all |= own);
        collected.copies.append(&mut log.copies);
        collected.selection.add(log.run, &log.bytes, log.dropped);
        Some(())
    }
}

impl Recording for Session {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn objects(&self) -> &[PathBuf] {
        &self.objects
    }

    fn harness_main(&self) -> &Path {
        &self.harness_main
    }

    fn hook(&self, module: &Path, is_library: &dyn Fn(&Path) -> bool) -> Result<(), String> {
        hook_client(module, &self.library.exported, is_library).map_err(|error| error.to_string())
    }

    fn ended(&self, pid: u32, status: ExitStatus) {
        let mut count = 0;
        while self.collect(&self.logs.join(format!("{pid}-{count}.log")), exit(status)).is_some() {
            count += 1;
        }
    }
}

fn exit(status: ExitStatus) -> Exit {
    status.code().map(Exit::Status).or(status.signal().map(Exit::Signal)).unwrap_or_default()
}

fn coverage(library: &Marked, mut marks: &[u8], copies: &BTreeSet<String>) -> Coverage {
    let mut coverage = Coverage::default();
    for (symbol, counters) in &library.functions {
        let own = marks.split_off(..*counters as usize).unwrap_or_default();
        let hit: Vec<u32> = (0..).zip(own).filter(|(_, mark)| **mark != 0).map(|(index, _)| index).collect();
        let in_copy = copies.contains(symbol);
        if in_copy || !hit.is_empty() {
            coverage.functions.insert(symbol.clone(), Reached { counters: *counters, hit, in_copy });
        }
    }
    coverage
}
