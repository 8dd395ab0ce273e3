//! Gets a library's bitcode out of its own build.
//!
//! The build runs untouched while `trace` watches, and `record` notes how each source was compiled and which libraries
//! the objects went into; `database` reads the same from `compile_commands.json`. One library is chosen, its sources are
//! compiled again by clang, and the flags that its users need are saved beside the bitcode for `gather` to find.

pub mod arguments;
mod catalog;
mod choose;
mod database;
mod divert;
mod harnesses;
mod installed;
mod links;
mod public;
mod record;
mod replay;
pub mod suite;
mod trace;
mod twin;

use crate::build::Flags;
use crate::build::{Remembered, absolute, extend_unique, file_name, with_suffix};
use crate::{Build, Error, LLVM_VERSION, Recipe, Recorded, Toolchain, child, format, headers, link};
use catalog::{Catalog, Contents, Kind, Target};
use record::Recorder;
use replay::Recompiler;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use suite::Suite;

/// Where to learn how the library is compiled.
#[derive(Clone, Debug)]
pub enum Source {
    /// Run this build.
    Command { words: Vec<String>, directory: PathBuf },
    /// Read this `compile_commands.json`.
    Database(PathBuf),
    /// Use the build that was captured for the same output before, to choose another of its libraries.
    Saved,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub source: Source,
    pub out: PathBuf,
    /// Which library to take, if the build makes several.
    pub library: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Captured {
    pub library: String,
    /// How many source files went into the bitcode.
    pub sources: usize,
    /// The build's other libraries.
    pub others: Vec<String>,
    pub build: Build,
    /// What was guessed or left out, for the user to read.
    pub notes: Vec<String>,
}

/// Says whether the user has asked to stop.
type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

/// Writes the bitcode to `request.out`. `progress` is told when a long step starts.
pub fn capture(request: &Request, toolchain: &Toolchain, progress: &mut dyn FnMut(&str)) -> Result<Captured, Error> {
    capture_until(request, toolchain, progress, &|| false)
}

/// Like [`capture`], but once `stop` returns true, ends the build and fails with [`Error::Interrupted`].
pub fn capture_until(
    request: &Request,
    toolchain: &Toolchain,
    progress: &mut dyn FnMut(&str),
    stop: &(dyn Fn() -> bool + Sync),
) -> Result<Captured, Error> {
    capture_suite(request, toolchain, progress, stop).map(|(captured, _)| captured)
}

/// Like [`capture_until`], and also returns what it takes to run the library's tests.
pub fn capture_suite(
    request: &Request,
    toolchain: &Toolchain,
    progress: &mut dyn FnMut(&str),
    stop: &(dyn Fn() -> bool + Sync),
) -> Result<(Captured, Suite), Error> {
    let out = prepare_output(&request.out)?;
    let saved = with_suffix(&out, ".build.json");
    let recorder = match &request.source {
        Source::Command { words, directory } => record::record(words, &absolute(directory), stop)?,
        Source::Database(path) => Recorder::resume(database::read(path)?),
        Source::Saved if saved.exists() => Recorder::resume(Catalog::load(&saved)?),
        Source::Saved => return Err(Error::NoSavedBuild(request.out.clone())),
    };
    let catalog = &recorder.catalog;
    let ranked = choose::ranked(catalog, &out);
    if ranked.is_empty() {
        return Err(Error::NothingBuilt);
    }
    // Saved before anything else can fail, so that choosing again needs no clean build.
    catalog.save(&saved)?;
    let wanted = request.library.as_ref().map_or(Ok(ranked.clone()), |name| choose::named(&ranked, name))?;

    let staging = tempfile::tempdir().map_err(Error::io("write in", &std::env::temp_dir()))?;
    let mut replay = Recompiler { catalog, toolchain, staging: staging.path(), stop, results: Default::default() };
    let mut is_library = |target: &&Target| {
        progress(&format!("compiling {} as bitcode", target.name));
        !replay.compile(&target.contents.units).is_program() || target.kind != Kind::Unknown
    };
    let chosen = wanted.iter().copied().find(|target| is_library(target)).unwrap_or(wanted[0]);
    let mut notes = Vec::new();
    let users = request.library.is_none().then(|| users_of_a_base(&mut replay, chosen, &ranked, &mut notes)).flatten();
    let chosen = users.as_ref().unwrap_or(chosen);
    let others: Vec<&Target> = ranked
        .iter()
        .copied()
        .filter(|other| other.name != chosen.name && !choose::is_support(catalog, other))
        .collect();

    let (contents, taken) = with_dependencies(&mut replay, chosen, &others, &mut notes);
    if stop() {
        return Err(Error::Interrupted);
    }
    let wants_openmp = |&unit: &usize| catalog.units[unit].flags.iter().any(|flag| flag == "-fopenmp");
    if toolchain.openmp().is_none() && contents.units.iter().any(wants_openmp) {
        notes.push(format!(
            "compiled without -fopenmp. To keep it, install libomp-{LLVM_VERSION}-dev and capture again"
        ));
    }
    let natives = native_objects(&mut replay, &contents, &mut notes)?;
    let parts: Vec<link::Part> = replay.compiled(&contents.units).map(|compiled| compiled.part.clone()).collect();
    link::link(toolchain, &parts, &out, &mut notes)?;
    let mut files = vec![out.clone()];
    if !natives.is_empty() {
        files.push(archive(toolchain, &natives, &with_suffix(&out, ".native.a"))?);
    }
    let folders = project_folders(catalog, chosen);
    let build_files = installed::build_files(&folders);
    let linked = links::Linked { catalog, toolchain, targets: &taken, contents: &contents, files: &files };
    let mut build = linked.libraries(&build_files, &mut notes);
    files[1..].iter().for_each(|natives| build.link_file(natives));
    let recorded = describe(&replay, chosen, &folders, &build_files, &mut build);
    let compiled = || replay.compiled(&contents.units);
    let compiles: Option<Vec<_>> = compiled().map(|unit| unit.again.clone()).collect();
    let recipe = compiles.map(|compiles| Recipe::new(compiles, compiled().flat_map(|unit| unit.headers.clone())));
    let remembered = Remembered { build, recorded, recipe };
    remembered.save(&out)?;

    let is_program = |target: &Target| replay.compiled(&target.contents.units).any(|unit| unit.symbols.is_program());
    let others = choose::names(others.into_iter().filter(|other| other.kind != Kind::Unknown || !is_program(other)));
    if choose::names(ranked.into_iter()).len() == 1 {
        std::fs::remove_file(&saved).map_err(Error::io("remove", &saved))?;
    }
    let library = twin::Library::new(&replay, &contents, &folders, remembered.build.clone());
    let captured =
        Captured { library: chosen.name.clone(), sources: parts.len(), others, build: remembered.build, notes };
    Ok((captured, Suite { recorder, library, folders }))
}

/// Finds out before the build, not after it, that the output cannot be written.
fn prepare_output(out: &Path) -> Result<PathBuf, Error> {
    let is_replaceable =
        || out.is_file() && std::fs::read(out).is_ok_and(|old| old.is_empty() || format::bitcode::is(&old));
    if out.exists() && !is_replaceable() {
        return Err(Error::BadOutput(out.into()));
    }
    let out = absolute(out);
    let folder = out.with_file_name("");
    std::fs::create_dir_all(&folder)
        .and_then(|()| tempfile::tempfile_in(&folder))
        .map_err(Error::io("write in", &folder))?;
    Ok(out)
}

/// If a library's public headers declare none of its functions, it only serves others. Gives those as one.
fn users_of_a_base(
    replay: &mut Recompiler,
    base: &Target,
    ranked: &[&Target],
    notes: &mut Vec<String>,
) -> Option<Target> {
    let (catalog, own, mut build) = (replay.catalog, replay.compile(&base.contents.units), Build::default());
    let is_library = |other: &&&Target| matches!(other.kind, Kind::Shared | Kind::Static);
    let mut others = ranked
        .iter()
        .filter(is_library)
        .filter(|it| it.name != base.name && !choose::is_support(catalog, it))
        .peekable();
    others.peek()?;
    let folders = project_folders(catalog, base);
    describe(replay, base, &folders, &installed::build_files(&folders), &mut build);
    let names = public::source_names(&own.strong);
    if build.headers.iter().any(|header| public::mentions(header, &names)) {
        return None;
    }
    let (mut together, mut defined) = (None::<Target>, own.strong.clone());
    for other in others {
        let symbols = replay.symbols(other);
        if !symbols.undefined.is_disjoint(&own.strong) && symbols.strong.is_disjoint(&defined) {
            notes.push(format!("took {}, which calls {}, since that has no public function", other.name, base.name));
            together.get_or_insert_with(|| (*other).clone()).contents.add(&other.contents);
            defined.extend(symbols.strong);
        }
    }
    together
}

/// The chosen library, with those of the same build that it calls or that are variants of it.
fn with_dependencies<'a>(
    replay: &mut Recompiler,
    chosen: &'a Target,
    others: &[&'a Target],
    notes: &mut Vec<String>,
) -> (Contents, Vec<&'a Target>) {
    let mut contents = chosen.contents.clone();
    let mut taken = vec![chosen];
    let mut waiting: Vec<_> = others.iter().map(|other| (*other, replay.symbols(other))).collect();
    waiting.retain(|(_, symbols)| !symbols.is_program());
    loop {
        let own = replay.compile(&contents.units);
        let reason = |(other, symbols): &(&Target, link::Symbols)| {
            if !symbols.strong.is_disjoint(&own.undefined) {
                return Some(format!("which {} calls", chosen.name));
            }
            is_variant(replay, chosen, other, &(&symbols.strong - &own.strong))
                .then(|| format!("which compiles sources of {} with other flags", chosen.name))
        };
        let Some((index, why)) = waiting.iter().enumerate().find_map(|(index, other)| Some((index, reason(other)?)))
        else {
            return (contents, taken);
        };
        let (dependency, _) = waiting.remove(index);
        notes.push(format!("included {}, {why}", dependency.name));
        contents.add(&dependency.contents);
        taken.push(dependency);
    }
}

/// A database does not say which targets are linked together. One is taken for a part of the chosen library if it shares
/// a source with it, and `adds` functions that the library's headers name.
fn is_variant(replay: &Recompiler, chosen: &Target, other: &Target, adds: &BTreeSet<String>) -> bool {
    if other.kind != Kind::Unknown || replay.catalog.sources(other).is_disjoint(&replay.catalog.sources(chosen)) {
        return false;
    }
    let used: BTreeSet<&PathBuf> = replay.compiled(&chosen.contents.units).flat_map(|unit| &unit.headers).collect();
    let names = public::source_names(adds);
    used.iter().any(|header| public::mentions(header, &names))
}

/// The objects to link as they are: assembly, those from an earlier build, and those whose source clang rejects.
fn native_objects(
    replay: &mut Recompiler,
    contents: &Contents,
    notes: &mut Vec<String>,
) -> Result<Vec<PathBuf>, Error> {
    let catalog = replay.catalog;
    let mut files = Vec::new();
    let (mut stale, mut assembly) = (Vec::new(), Vec::new());
    for &index in &contents.natives {
        let native = &catalog.natives[index];
        let file = replay.staging.join(format!("native-{index}.o"));
        std::fs::write(&file, &native.bytes).map_err(Error::io("write", &file))?;
        files.push(file);
        let from_compiler = ["GCC: (", "clang version"].iter().any(|mark| format::contains(&native.bytes, mark));
        if from_compiler { &mut stale } else { &mut assembly }.push(&native.name);
    }
    if !assembly.is_empty() {
        notes.push(format!("not C or C++, so linked but not fuzzed: {}", link::some_of(&assembly)));
    }
    if !stale.is_empty() {
        let names = link::some_of(&stale);
        notes.push(format!("already up to date, so linked but not fuzzed: {names}. Clean the build and capture again"));
    }

    let failed: Vec<usize> = contents.units.iter().copied().filter(|unit| replay.results[unit].is_err()).collect();
    for index in &failed {
        let Some(Err(error)) = replay.results.remove(index) else { continue };
        let Error::Compile { file, detail } = error else { return Err(error) };
        if failed.len() * 2 > contents.units.len() {
            return Err(Error::Replay { file, detail });
        }
        let object = catalog.units[*index].object.clone().filter(|object| object.is_file());
        let fate = if object.is_some() { "linked but not fuzzed" } else { "left out" };
        let why = detail.lines().find(|line| line.contains("error:")).unwrap_or(&detail);
        notes.push(format!("clang cannot compile {}, so it is {fate}: {why}", file_name(&file)));
        files.extend(object);
    }
    Ok(files)
}

fn archive(toolchain: &Toolchain, objects: &[PathBuf], out: &Path) -> Result<PathBuf, Error> {
    if out.exists() {
        std::fs::remove_file(out).map_err(Error::io("replace", out))?;
    }
    // LLVM would take a `%` in the folder's name for part of a temporary file's pattern.
    let mut command = std::process::Command::new(toolchain.tool("llvm-ar"));
    command.current_dir(absolute(out).with_file_name("")).arg("qcs").arg(format!("./{}", file_name(out)));
    let output = child::run(command.args(objects.iter().map(|object| absolute(object))))?;
    if output.status.success() {
        Ok(out.into())
    } else {
        Err(Error::io("write", out)(std::io::Error::other(child::complaint(&output))))
    }
}

/// The top of the source tree, and the build's own tree, which may lie outside it.
fn project_folders(catalog: &Catalog, chosen: &Target) -> Vec<PathBuf> {
    let sources: Vec<PathBuf> = catalog.sources(chosen).into_iter().cloned().collect();
    let objects = chosen.contents.units.iter().filter_map(|&unit| catalog.units[unit].object.as_ref());
    let built = chosen.file.iter().chain(objects).take(1);
    let build_dir = built.flat_map(|file| file.ancestors().skip(1)).find(|folder| is_build_top(folder));
    let mut folders = vec![source_dir(&sources, &catalog.directory)];
    extend_unique(&mut folders, build_dir.map(Path::to_path_buf));
    // A build of another kind is known by writing the library where the command runs.
    let is_inside = |file: &PathBuf| file.starts_with(&catalog.directory);
    if build_dir.is_none() && chosen.file.iter().any(is_inside) && !folders[0].starts_with(&catalog.directory) {
        extend_unique(&mut folders, [catalog.directory.clone()]);
    }
    folders
}

/// Adds the library's headers and compile flags to `build`, and says how it was built.
fn describe(
    replay: &Recompiler,
    chosen: &Target,
    folders: &[PathBuf],
    build_files: &[PathBuf],
    build: &mut Build,
) -> Recorded {
    let catalog = replay.catalog;
    let units: Vec<_> = chosen.contents.units.iter().map(|&unit| &catalog.units[unit]).collect();
    let compiled = || replay.compiled(&chosen.contents.units);
    let programs: Vec<_> = (chosen.contents.units.iter())
        .filter(|unit| matches!(replay.results.get(unit), Some(Ok(compiled)) if compiled.symbols.is_program()))
        .map(|&unit| &catalog.units[unit].source)
        .collect();
    let sources: Vec<PathBuf> =
        units.iter().map(|unit| unit.source.clone()).filter(|source| !programs.contains(&source)).collect();
    let symbols = compiled().flat_map(|unit| unit.symbols.strong.iter().cloned()).collect();

    let mut used = Vec::new();
    extend_unique(&mut used, compiled().flat_map(|unit| unit.headers.iter().cloned()));
    // Headers from anywhere else are another project's.
    used.retain(|header| folders.iter().any(|folder| header.starts_with(folder)));

    let library = public::Sought { name: &chosen.name, sources: &sources, used: &used, symbols: &symbols };
    build.headers = public::public_headers(&library, catalog, build_files);
    let include_dirs = units.iter().flat_map(|unit| &unit.include_dirs).filter(|folder| folder.is_dir());
    extend_unique(&mut build.include_dirs, include_dirs.cloned());
    let mut shared = Vec::new();
    extend_unique(
        &mut shared,
        units[0].defines.iter().filter(|d| units.iter().all(|u| u.defines.contains(d))).cloned(),
    );
    build.defines = public::relevant_defines(shared, &build.headers, &used);

    let is_twin = |target: &&Target| {
        target.kind != Kind::Program
            && (target.name == chosen.name || catalog.sources(target) == catalog.sources(chosen))
    };
    let mut libraries: Vec<PathBuf> = chosen.file.iter().cloned().collect();
    extend_unique(&mut libraries, catalog.targets.iter().filter(is_twin).filter_map(|target| target.file.clone()));
    let source_dir = folders[0].clone();
    Recorded { command: catalog.command.clone(), directory: catalog.directory.clone(), source_dir, libraries }
}

fn is_build_top(folder: &Path) -> bool {
    ["CMakeCache.txt", "meson-info", "config.status"].iter().any(|mark| folder.join(mark).exists())
}

/// Where the command ran, if the sources are under it. Otherwise it ran in a build folder, and they are elsewhere.
fn source_dir(sources: &[PathBuf], directory: &Path) -> PathBuf {
    let outside: Vec<&PathBuf> = sources.iter().filter(|source| !source.starts_with(directory)).collect();
    if outside.is_empty() {
        return directory.into();
    }
    let mut folder = headers::common_folder(outside);
    if matches!(&*file_name(&folder), "src" | "source" | "lib") {
        folder.pop();
    }
    folder
}
