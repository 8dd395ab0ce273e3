//! Gets a library's bitcode out of its own build.
//!
//! The build runs untouched while `trace` watches, and `record` notes how each source was compiled and which libraries
//! the objects went into; `database` reads the same from `compile_commands.json`. One library is chosen, its sources are
//! compiled again by clang, and the flags that its users need are saved beside the bitcode for `gather` to find.

pub mod arguments;
mod catalog;
mod choose;
mod database;
mod public;
mod record;
mod replay;
mod trace;

use crate::build::{Remembered, absolute, extend_unique, file_name, with_suffix};
use crate::{Build, Error, Recorded, Toolchain, child, format, headers, link};
use catalog::{Catalog, Contents, Kind, Target, library_name};
use replay::Replay;
use std::path::{Path, PathBuf};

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

/// Writes the bitcode to `request.out`. `progress` is told when a long step starts.
pub fn capture(request: &Request, toolchain: &Toolchain, progress: &mut dyn FnMut(&str)) -> Result<Captured, Error> {
    let out = prepare_output(&request.out)?;
    let saved = with_suffix(&out, ".build.json");
    let catalog = match &request.source {
        Source::Command { words, directory } => record::record(words, &absolute(directory))?,
        Source::Database(path) => database::read(path)?,
        Source::Saved if saved.exists() => Catalog::load(&saved)?,
        Source::Saved => return Err(Error::NoSavedBuild(request.out.clone())),
    };
    let ranked = choose::ranked(&catalog, &out);
    if ranked.is_empty() {
        return Err(Error::NothingBuilt);
    }
    // Saved before anything else can fail, so that choosing again needs no clean build.
    catalog.save(&saved)?;
    let wanted = request.library.as_ref().map_or(Ok(ranked.clone()), |name| choose::named(&ranked, name))?;

    let staging = tempfile::tempdir().map_err(Error::io("write in", &std::env::temp_dir()))?;
    let mut replay = Replay { catalog: &catalog, toolchain, staging: staging.path(), results: Default::default() };
    let mut is_library = |target: &&Target| {
        progress(&format!("compiling {} as bitcode", target.name));
        !replay.compile(&target.contents.units).is_program() || target.kind != Kind::Unknown
    };
    let chosen = wanted.iter().copied().find(|target| is_library(target)).unwrap_or(wanted[0]);
    let others: Vec<&Target> = ranked
        .iter()
        .copied()
        .filter(|other| other.name != chosen.name && !choose::is_support(&catalog, other))
        .collect();

    let mut notes = Vec::new();
    let (contents, mut build) = with_dependencies(&mut replay, chosen, &others, &mut notes);
    let natives = native_objects(&mut replay, &contents, &mut notes)?;
    let parts: Vec<link::Part> = replay.compiled(&contents.units).map(|compiled| compiled.part.clone()).collect();
    link::link(toolchain, &parts, &out, &mut notes)?;
    if !natives.is_empty() {
        build.link_file(&archive(toolchain, &natives, &with_suffix(&out, ".native.a"))?);
    }
    let recorded = describe(&replay, chosen, &mut build);
    let remembered = Remembered { build, recorded };
    remembered.save(&out)?;

    let is_program = |target: &Target| replay.compiled(&target.contents.units).any(|unit| unit.symbols.is_program());
    let others = choose::names(others.into_iter().filter(|other| other.kind != Kind::Unknown || !is_program(other)));
    if choose::names(ranked.into_iter()).len() == 1 {
        std::fs::remove_file(&saved).map_err(Error::io("remove", &saved))?;
    }
    Ok(Captured { library: chosen.name.clone(), sources: parts.len(), others, build: remembered.build, notes })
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

/// The chosen library with those of the same build that it calls, and the outside libraries that they link.
fn with_dependencies(
    replay: &mut Replay,
    chosen: &Target,
    others: &[&Target],
    notes: &mut Vec<String>,
) -> (Contents, Build) {
    let catalog = replay.catalog;
    let mut contents = chosen.contents.clone();
    let mut taken = vec![chosen];
    let mut waiting: Vec<_> = others.iter().map(|other| (*other, replay.symbols(other))).collect();
    waiting.retain(|(_, symbols)| !symbols.is_program());
    loop {
        let needed = replay.compile(&contents.units).undefined;
        let Some(index) = waiting.iter().position(|(_, symbols)| !symbols.strong.is_disjoint(&needed)) else { break };
        let (dependency, _) = waiting.remove(index);
        notes.push(format!("included {}, which {} calls", dependency.name, chosen.name));
        contents.add(&dependency.contents);
        taken.push(dependency);
    }

    // A static library does not say what it needs, but the programs that were linked with it do.
    let uses =
        |program: &&Target| program.kind == Kind::Program && !program.contents.units.is_disjoint(&contents.units);
    if taken.iter().any(|target| target.kind != Kind::Shared) {
        let is_by_name =
            |program: &&Target| program.kind == Kind::Program && program.links.libraries.contains(&chosen.name);
        taken.extend(catalog.targets.iter().filter(|target| uses(target) || is_by_name(target)));
    }
    let is_ours = |library: &str| {
        let name = library.strip_prefix(':').map_or(library.into(), |file| library_name(Path::new(file)));
        catalog.targets.iter().any(|target| target.kind != Kind::Program && target.name == name)
    };
    let mut build = Build::default();
    for Target { links, .. } in taken {
        extend_unique(&mut build.libraries, links.libraries.iter().filter(|library| !is_ours(library)).cloned());
        extend_unique(&mut build.library_dirs, links.library_dirs.iter().cloned());
    }
    if build.libraries.is_empty() {
        build.library_dirs.clear();
    }
    (contents, build)
}

/// The objects to link as they are: assembly, those from an earlier build, and those whose source clang rejects.
fn native_objects(replay: &mut Replay, contents: &Contents, notes: &mut Vec<String>) -> Result<Vec<PathBuf>, Error> {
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
    let output = child::run(std::process::Command::new(toolchain.tool("llvm-ar")).arg("qcs").arg(out).args(objects))?;
    if output.status.success() {
        Ok(out.into())
    } else {
        Err(Error::io("write", out)(std::io::Error::other(child::complaint(&output))))
    }
}

/// Adds the library's headers and compile flags to `build`, and says how it was built.
fn describe(replay: &Replay, chosen: &Target, build: &mut Build) -> Recorded {
    let catalog = replay.catalog;
    let units: Vec<_> = chosen.contents.units.iter().map(|&unit| &catalog.units[unit]).collect();
    let sources: Vec<PathBuf> = units.iter().map(|unit| unit.source.clone()).collect();
    let source_dir = source_dir(&sources, &catalog.directory);

    // The build's own tree may lie outside the source tree. Headers from anywhere else are another project's.
    let built = chosen.file.iter().chain(units.iter().filter_map(|unit| unit.object.as_ref()));
    let build_dir = built.take(1).flat_map(|file| file.ancestors().skip(1)).find(|folder| is_build_top(folder));
    let mut folders = vec![source_dir.clone()];
    extend_unique(&mut folders, build_dir.map(Path::to_path_buf));
    let mut used = Vec::new();
    extend_unique(&mut used, replay.compiled(&chosen.contents.units).flat_map(|unit| unit.headers.iter().cloned()));
    used.retain(|header| folders.iter().any(|folder| header.starts_with(folder)));

    build.headers = public::public_headers(&used, &sources, &chosen.name, &folders);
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
