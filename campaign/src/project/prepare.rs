//! Everything that comes before the clock starts: gathering, analysis, planning and the first compiles.

use super::Compiler;
use super::foundry::Foundry;
use super::knowledge::INFERRED;
use super::{Analysis, Driver, HINTS, Knowledge, Project, Roster, Selection, extension, sources, unlinkable, usage};
use crate::clang::pieces::{Effort, Works};
use crate::clang::{self, Built, first_error};
use crate::process::trim_heap;
use crate::progress::Progress;
use crate::text::{count, one_line};
use crate::workspace::files::Artifact;
use crate::workspace::state::{DriverState, Standing, State};
use crate::workspace::{Kind, Manifest, Settings, Workspace, files};
use anyhow::{Context, Result, bail};
use fuzzwright_analyzer::library::Library;
use fuzzwright_intake::{Toolchain, gather};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// With one job, drivers are compiled ahead of the clock while start-up will stay within this many times the library's compile, plus
/// [`WARMUP_SLACK`]. The aim is twice a plain ASan compile plus 3 s, and a compile with counters is the slower one.
const WARMUP_FACTOR: f64 = 1.4;
const WARMUP_SLACK: Duration = Duration::from_millis(2200);
/// Each round excludes at least one function whose call does not compile, and usually all of them.
const MAX_REPLANS: usize = 8;
/// A module of more bytes than this is not analysed and instrumented at once, since each holds all of it.
const HELD_TWICE: u64 = 16 << 20;
/// As much as the main thread has, for LLVM's recursion.
const STACK: usize = 8 << 20;

/// How many drivers to compile before returning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warmup {
    /// As many as a quick start allows. A session compiles the rest as it needs them.
    Quick,
    /// All, lazy ones too.
    All,
}

/// A locked workspace in which everything is up to date, and at least one driver is compiled.
pub struct Prepared {
    pub project: Project,
    pub knowledge: Knowledge,
    pub roster: Roster,
    pub lazy: Option<Roster>,
    pub state: State,
}

/// Makes or updates the workspace in `folder` for these settings.
pub fn prepare(
    folder: &Path,
    settings: Settings,
    toolchain: &Toolchain,
    warmup: Warmup,
    progress: &dyn Progress,
) -> Result<Prepared> {
    prepare_with_usage(folder, settings, &[], toolchain, warmup, progress)
}

/// The same, with these files of recorded usage in the place of any that lie beside the inputs.
pub fn prepare_with_usage(
    folder: &Path,
    settings: Settings,
    usage: &[PathBuf],
    toolchain: &Toolchain,
    warmup: Warmup,
    progress: &dyn Progress,
) -> Result<Prepared> {
    prepare_on(1, folder, settings, usage, toolchain, warmup, progress)
}

/// The same, on this many cores.
pub fn prepare_on(
    jobs: usize,
    folder: &Path,
    settings: Settings,
    usage: &[PathBuf],
    toolchain: &Toolchain,
    warmup: Warmup,
    progress: &dyn Progress,
) -> Result<Prepared> {
    let made_folder = !folder.exists();
    let (workspace, new) = Workspace::create(folder, &settings)?;
    let mut manifest = workspace.manifest()?;
    manifest.usage = usage::find(usage, &settings.inputs);
    manifest.settings = settings;
    let mut job = Preparation::new(jobs, toolchain, progress, false);
    match job.read(&workspace, &mut manifest) {
        Ok(reading) => job.build(workspace, manifest, reading, warmup),
        Err(error) => {
            if new {
                workspace.discard(made_folder);
            }
            Err(error)
        }
    }
}

/// Updates a workspace for the settings that it has. The workspace's copies stand in for files that are gone.
pub fn resume(folder: &Path, toolchain: &Toolchain, warmup: Warmup, progress: &dyn Progress) -> Result<Prepared> {
    resume_on(1, folder, toolchain, warmup, progress)
}

/// The same, on this many cores.
pub fn resume_on(
    jobs: usize,
    folder: &Path,
    toolchain: &Toolchain,
    warmup: Warmup,
    progress: &dyn Progress,
) -> Result<Prepared> {
    let workspace = Workspace::lock(folder)?;
    let mut manifest = workspace.manifest()?;
    let mut job = Preparation::new(jobs, toolchain, progress, true);
    let reading = job.read(&workspace, &mut manifest)?;
    job.build(workspace, manifest, reading, warmup)
}

struct Preparation<'a> {
    toolchain: &'a Toolchain,
    progress: &'a dyn Progress,
    started: Instant,
    /// How long the library took to compile, if it was compiled now.
    compiled: Duration,
    /// A compile that is done, and not yet booked.
    effort: Option<Effort>,
    resuming: bool,
    jobs: usize,
    tools: String,
}

/// Changes when fuzzwright does, since another build may analyse, plan or instrument differently.
fn tool_key() -> String {
    let file = std::fs::metadata("/proc/self/exe").ok();
    let identity = file.map(|file| (file.len(), file.modified().ok()));
    format!("{} {identity:?}", env!("CARGO_PKG_VERSION"))
}

/// Changes when clang does, too.
pub(crate) fn tools_key(toolchain: &Toolchain) -> String {
    format!("{} {}", tool_key(), toolchain.tool("clang").display())
}

impl<'p> Preparation<'p> {
    fn new(jobs: usize, toolchain: &'p Toolchain, progress: &'p dyn Progress, resuming: bool) -> Self {
        let (started, compiled, tools) = (Instant::now(), Duration::ZERO, tools_key(toolchain));
        Self { toolchain, progress, started, compiled, effort: None, resuming, jobs, tools }
    }

    /// The part in which bad input shows.
    fn read(&mut self, workspace: &Workspace, manifest: &mut Manifest) -> Result<Analysis> {
        let hints = match &manifest.settings.hints {
            Some(path) if self.resuming && !path.exists() => files::read_text(&workspace.path(HINTS))?,
            Some(path) => std::fs::read(path)
                .map(|bytes| crate::text::decode(&bytes))
                .with_context(|| format!("cannot read the hints in {}; give --hints a TOML file", path.display()))?,
            None => String::new(),
        };
        if !self.resuming {
            sources::check_seeds(&manifest.settings.seeds)?;
        }
        let seeds = manifest.settings.seeds.iter().filter(|folder| !self.resuming || folder.exists());
        let seeds = seeds.map(|folder| sources::read_inputs(folder)).collect::<Result<Vec<_>>>()?;
        let bitcode_key = self.gather(workspace, manifest)?;
        let is_lazy = manifest.settings.kinds == [Kind::Lazy];
        let (analysis, effort) = self.while_compiling(workspace, &bitcode_key, !is_lazy, || {
            let (library, analysis_key) = self.analyze(workspace, manifest, &bitcode_key)?;
            let selection = Selection::new(&manifest.settings, &library)?;
            if let Some(path) = &manifest.settings.hints {
                Knowledge::parse_hints(&hints, path, &library.api)?;
            }
            usage::absorb(workspace, manifest, (&library, &analysis_key), self.resuming, self.progress)?;
            Ok((library, analysis_key, selection))
        });
        let (library, analysis_key, selection) = analysis?;
        self.effort = effort;
        let headers = sources::headers_digest(&sources::with_copies(workspace, &manifest.build), &manifest.included);
        let headers_key = files::digest([&headers, &self.tools]);
        workspace.save_manifest(manifest)?;
        files::write_if_changed(&workspace.path(HINTS), &hints)?;
        for documents in &seeds {
            sources::add_seeds(workspace, documents)?;
        }
        Ok(Analysis { library, selection, hints, bitcode_key, analysis_key, headers_key })
    }

    /// Does `work`. If there are cores to spare and the library is `needed`, it is compiled meanwhile.
    fn while_compiling<T>(
        &self,
        workspace: &Workspace,
        bitcode_key: &str,
        needed: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> (Result<T>, Option<Effort>) {
        let (has_failed, mut foundry) = (AtomicBool::new(false), self.foundry(workspace, bitcode_key));
        let is_wanted = || !has_failed.load(Relaxed);
        foundry.works.is_wanted = &is_wanted;
        let fits_twice = workspace.bitcode().path.metadata().is_ok_and(|file| file.len() <= HELD_TWICE);
        // Instrumenting takes most, so it goes first and has the memory to itself. A failure is reported in its turn.
        if !fits_twice && foundry.current_graph().is_none() {
            self.progress.stage("instrumenting the library");
            drop(foundry.instrument());
            trim_heap();
        }
        if self.jobs < 2 || !needed || !fits_twice || workspace.object().is_current(&foundry.key()) {
            return (work(), None);
        }
        std::thread::scope(|scope| {
            // What fails here is done again in its turn, and reported then.
            let ahead = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || {
                foundry.current_graph().or_else(|| foundry.instrument().ok()).filter(|_| is_wanted())?;
                foundry.compile().ok()?
            });
            let result = work();
            has_failed.store(result.is_err(), Relaxed);
            if result.is_ok() {
                self.progress.stage("instrumenting and compiling the library");
            }
            (result, ahead.ok().and_then(|thread| thread.join().ok()?))
        })
    }

    /// Copies the library into the workspace as one module, and returns its digest.
    fn gather(&self, workspace: &Workspace, manifest: &mut Manifest) -> Result<String> {
        let (settings, copy) = (&manifest.settings, workspace.bitcode());

        if let Some(key) = copy.key() {
            if sources::inputs_digest(settings, &manifest.build)
                .is_some_and(|digest| Some(format!("{digest} {key}")) == manifest.inputs_digest)
            {
                return Ok(key);
            }
            let mut needed = settings.inputs.iter().chain(&settings.build.headers);
            if let Some(gone) = needed.find(|path| self.resuming && !path.exists()) {
                self.progress.note(&format!("{} is gone, so the workspace's copy is used", gone.display()));
                return Ok(key);
            }
        }
        self.progress.stage("reading the library");
        let scratch = workspace.scratch()?;
        let gathered = gather(&settings.inputs, &settings.build, self.toolchain, scratch.path())?;
        gathered.notes.iter().for_each(|note| self.progress.note(note));
        let bytes = files::read(&gathered.bitcode)?;
        let key = files::digest([&bytes]);
        manifest.inputs_digest =
            sources::inputs_digest(settings, &gathered.build).map(|digest| format!("{digest} {key}"));
        (manifest.build, manifest.build_command) = (gathered.build, gathered.build_command);
        if let Some(recipe) = &gathered.recipe {
            workspace.recipe().remake(&key, |path| files::write(path, files::to_json(recipe)?))?;
        }
        if !copy.is_current(&key) {
            match copy.key() {
                Some(_) => self.progress.note("the library has changed: its inputs and findings will be run again"),
                // The copy is of no use without its flags.
                None => workspace.save_manifest(manifest)?,
            }
            copy.remake(&key, |path| files::write(path, &bytes))?;
        }
        Ok(key)
    }

    fn analyze(&self, workspace: &Workspace, manifest: &mut Manifest, bitcode_key: &str) -> Result<(Library, String)> {
        let (analysis, build) = (workspace.analysis(), sources::with_copies(workspace, &manifest.build));
        let key =
            |included: &[_]| files::digest([bitcode_key, &tool_key(), &sources::headers_digest(&build, included)]);
        let known = key(&manifest.included);
        let inferred = Artifact { path: workspace.path(INFERRED) };
        if analysis.is_current(&known) && inferred.is_current(&known) {
            let saved = std::fs::read(&analysis.path).ok().and_then(|json| serde_json::from_slice(&json).ok());
            if let Some(library) = saved {
                return Ok((library, known));
            }
        }
        self.progress.stage("analysing the library");
        let (library, contracts) = fuzzwright_analyzer::analyze(&workspace.bitcode().path, &build, self.toolchain)?;
        for (header, error) in &library.api.left_out {
            self.progress.note(&one_line(&format!("left out {header}: {error}"), 240));
        }
        manifest.included.clear();
        if !library.api.includes.is_empty() {
            let scratch = workspace.scratch()?;
            let source = scratch.path().join("prelude").with_extension(extension(&library));
            files::write(&source, library.api.prelude(&Default::default()))?;
            manifest.included = clang::included(self.toolchain, &source, &library.api.compile_flags(&build))?;
            sources::copy_headers(workspace, &sources::header_files(&build, &manifest.included))?;
        }
        let key = key(&manifest.included);
        analysis.remake(&key, |path| {
            inferred.remake(&key, |path| files::write(path, contracts.to_toml()))?;
            files::write(path, serde_json::to_vec(&library)?)
        })?;
        Ok((library, key))
    }

    /// The slow part.
    fn build(
        &mut self,
        workspace: Workspace,
        manifest: Manifest,
        reading: Analysis,
        warmup: Warmup,
    ) -> Result<Prepared> {
        trim_heap();
        let foundry = self.foundry(&workspace, &reading.bitcode_key);
        let instrument = || {
            self.progress.stage("instrumenting the library");
            foundry.instrument()
        };
        let (graph, object_key) = (foundry.current_graph().map_or_else(instrument, Ok)?, foundry.key());
        trim_heap();
        let project = Project::assemble(workspace, manifest, reading, graph, object_key);
        let mut state = State::load(&project.workspace)?;
        state.notes.clear();
        // What stopped a driver may have passed, such as a shared library that was missing for a moment.
        state.drivers.values_mut().for_each(DriverState::pardon);
        if state.library != project.coverage_key() {
            state.library = project.coverage_key();
            state.timeline.clear();
        }
        let (knowledge, roster) = (Knowledge::load(&project)?, Roster::saved(&project)?);
        let mut prepared = Prepared { lazy: Roster::saved_lazy(&project)?, project, knowledge, roster, state };
        self.replan(&mut prepared)?;
        if !prepared.roster.drivers.is_empty() {
            self.compile_library(&mut prepared.project)?;
        }
        let mut usable = self.warm_up(&mut prepared, false, warmup)?;
        let selection = &prepared.project.selection;
        if selection.lazy && (!usable || selection.lazy_demanded || warmup == Warmup::All) {
            if prepared.lazy.is_none() {
                self.progress.stage("compiling the library for lazy drivers");
                let started = Instant::now();
                prepared.lazy = Roster::build_lazy(&prepared.project, self.toolchain, None)?;
                self.compiled += started.elapsed();
            }
            usable |= self.warm_up(&mut prepared, true, warmup)?;
        }
        if let Some(note) = prepared.project.unlinkable.note(&prepared.project.library) {
            self.progress.note(&note);
        }
        prepared.state.save(&prepared.project.workspace)?;
        if !usable {
            bail!("no driver could be made: {}", why_none(&prepared));
        }
        Ok(prepared)
    }

    fn replan(&self, Prepared { project, knowledge, roster, .. }: &mut Prepared) -> Result<()> {
        if !roster.is_current(project, knowledge) {
            self.progress.stage("planning drivers");
            let contracts = knowledge.contracts();
            *roster = roster.replanned(project, knowledge, &contracts);
            roster.save_with(project, &contracts)?;
        }
        Ok(())
    }

    fn foundry<'a>(&'a self, workspace: &'a Workspace, bitcode_key: &'a str) -> Foundry<'a> {
        let works =
            Works { workspace, toolchain: self.toolchain, tools: &self.tools, jobs: self.jobs, is_wanted: &|| true };
        Foundry { works, bitcode_key }
    }

    fn compile_library(&mut self, project: &mut Project) -> Result<()> {
        if !project.has_object() {
            self.progress.stage("compiling the library");
            let effort = self.foundry(&project.workspace, &project.bitcode_key).compile()?;
            self.effort = Some(effort.context("interrupted while compiling the library")?);
        }
        // After a small change, someone is waiting for the first input.
        let Some(Effort { seconds, part }) = self.effort.take().filter(|effort| effort.part > 0.5) else {
            return Ok(());
        };
        self.compiled += Duration::from_secs_f64(seconds);
        project.manifest.compile_seconds = seconds / part;
        project.workspace.save_manifest(&project.manifest)
    }

    /// Compiles the drivers of one roster while there is time. Says whether any has a binary.
    fn warm_up(&self, prepared: &mut Prepared, lazy: bool, warmup: Warmup) -> Result<bool> {
        let until = match (warmup, self.compiled.is_zero() || self.jobs > 1) {
            (Warmup::All, _) => None,
            (Warmup::Quick, true) => Some(self.started),
            (Warmup::Quick, false) => Some(self.started + self.compiled.mul_f64(WARMUP_FACTOR) + WARMUP_SLACK),
        };
        let (mut replans, mut slowest) = (0, Duration::ZERO);
        'planned: loop {
            let Prepared { project, knowledge, roster, lazy: lazy_roster, state } = &mut *prepared;
            let mut drivers: Vec<&Driver> = match lazy {
                true => lazy_roster.iter().flat_map(|roster| &roster.drivers).collect(),
                false => roster.drivers.iter().collect(),
            };
            // A sequence driver is the slowest to compile and is sure to be needed, so it comes straight after the best.
            if let Some(rest) = drivers.get_mut(1..) {
                rest.sort_by_key(|driver| driver.kind != Kind::Sequence);
            }
            let mut usable = drivers.iter().any(|driver| project.has_binary(driver));
            for (index, driver) in drivers.iter().enumerate() {
                let standing = state.drivers.entry(driver.name.clone()).or_default();
                standing.rebase(&project.binary_key(driver));
                let out_of_time = usable && until.is_some_and(|until| Instant::now() + slowest >= until);
                if out_of_time || project.has_binary(driver) || standing.standing == Standing::Rejected {
                    continue;
                }
                self.progress.stage(&format!("compiling drivers: {} of {}", index + 1, drivers.len()));
                let started = Instant::now();
                let built = Compiler::new(project, self.toolchain).install(driver);
                let built = match built {
                    Ok(built) => built,
                    Err(error) => {
                        unlinkable::leave_out(prepared, error)?;
                        self.replan(prepared)?;
                        if lazy {
                            prepared.lazy = Roster::build_lazy(&prepared.project, self.toolchain, None)?;
                        }
                        continue 'planned;
                    }
                };
                slowest = slowest.max(started.elapsed());
                match built {
                    Built::Done => usable = true,
                    Built::Cancelled => bail!("interrupted while compiling drivers"),
                    Built::Refused(log) => {
                        standing.reject(format!("it does not compile: {}", first_error(&log)));
                        if knowledge.exclude_uncompilable(project, driver, &log)? && replans < MAX_REPLANS {
                            replans += 1;
                            self.replan(prepared)?;
                            continue 'planned;
                        }
                    }
                }
            }
            return Ok(usable);
        }
    }
}

fn why_none(prepared: &Prepared) -> String {
    let rosters = || [&prepared.roster].into_iter().chain(&prepared.lazy);
    let drivers: Vec<_> = rosters().flat_map(|roster| &roster.drivers).collect();
    if let Some((name, state)) = drivers.first().and_then(|driver| prepared.state.drivers.get_key_value(&driver.name)) {
        let all = count(drivers.len(), "driver");
        return format!("{all} planned, and each rejected; {name}: {}; check --headers, -I and -D", state.reason);
    }
    let chosen = &prepared.project.selection.lazy_entries;
    let mut skipped =
        rosters().flat_map(|roster| &roster.skipped).filter(|(s, _)| chosen.is_empty() || chosen.contains(s));
    match skipped.next() {
        Some((symbol, why)) => {
            let reason = one_line(&format!("{}: {why}", fuzzwright_analyzer::demangle(symbol)), 300);
            format!("every function was skipped ({reason}); try another --entry or --kind, or correct it with --hints")
        }
        None => "the library has no function that a driver could call; check that LIB is the library itself".into(),
    }
}
