//! Builds the recording twin of a program: its own code with hooks, linked with the library's bitcode.
//!
//! Only the units that use the library are compiled again. A test framework's objects are linked as the build made them.

use super::Stop;
use super::catalog::{Catalog, Contents, Kind, Target, Unit};
use super::replay::{self, Recompiler};
use crate::build::{extend_unique, file_name, with_suffix};
use crate::link::Symbols;
use crate::{Build, Toolchain, child, compile, headers};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// Unoptimized, so that each call in the source is one in the code, and with a pattern in variables that have no value.
const CLIENT_FLAGS: &[&str] = &[
    "-c",
    "-emit-llvm",
    "-O0",
    "-gline-tables-only",
    "-ftrivial-auto-var-init=pattern",
    "-ffile-compilation-dir=/",
    "-fPIC",
    "-fno-omit-frame-pointer",
    "-U_FORTIFY_SOURCE",
    "-Wno-everything",
    "-fno-color-diagnostics",
    "-fno-crash-diagnostics",
];

/// A test may hold its own copy of part of the library, and may load modules that call the rest.
const LINK_FLAGS: &[&str] =
    &["-fuse-ld=lld", "-w", "-rdynamic", "-pthread", "-Wl,--allow-multiple-definition,--allow-shlib-undefined"];

/// The part of recording that takes LLVM's API, and the reader of what twins write.
pub trait Recording: Sync {
    /// Where twins may be built.
    fn folder(&self) -> &Path;

    /// What every twin is linked with: the library and the recorder.
    fn objects(&self) -> &[PathBuf];

    /// An object that defines `main`, for a fuzz harness that has none.
    fn harness_main(&self) -> &Path;

    /// Adds hooks to a client's bitcode, in place. `is_library` knows the library's sources and headers.
    fn hook(&self, module: &Path, is_library: &dyn Fn(&Path) -> bool) -> Result<(), String>;

    /// A process has ended, which may have been a twin.
    fn ended(&self, pid: u32, status: ExitStatus);
}

/// The captured library, as far as its clients are concerned.
pub struct Library {
    pub build: Build,
    units: BTreeSet<usize>,
    natives: BTreeSet<usize>,
    sources: BTreeSet<PathBuf>,
    /// Its sources and the project's headers that they include, with links resolved.
    files: BTreeSet<PathBuf>,
    defined: BTreeSet<String>,
}

impl Library {
    pub fn new(replay: &Recompiler, contents: &Contents, folders: &[PathBuf], build: Build) -> Self {
        let is_program = |unit: &usize| replay.compiled(&[*unit].into()).any(|unit| unit.symbols.is_program());
        let units: BTreeSet<usize> = contents.units.iter().copied().filter(|unit| !is_program(unit)).collect();
        let sources: BTreeSet<PathBuf> = units.iter().map(|&unit| replay.catalog.units[unit].source.clone()).collect();
        let headers = replay.compiled(&units).flat_map(|unit| &unit.headers);
        let own = headers.filter(|header| folders.iter().any(|folder| header.starts_with(folder)));
        let files = own.chain(&sources).chain(&build.headers).filter_map(|file| file.canonicalize().ok()).collect();
        let defined = replay.compiled(&units).flat_map(|unit| unit.symbols.strong.iter().cloned()).collect();
        Self { build, natives: contents.natives.clone(), units, sources, files, defined }
    }

    fn has_file(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| file.ancestors().any(|place| self.files.contains(place)))
    }
}

/// What a unit is to a twin.
#[derive(Clone)]
enum Part {
    /// The library's object stands for it.
    Library,
    /// It does not use the library, and this is its object.
    Bystander(PathBuf),
    /// It does, and this is its object with hooks, or why there is none.
    Client(Result<PathBuf, String>),
}

/// A twin, or why there is none. `None` if the program has no use for the library.
pub type Outcome = Option<Result<Twin, String>>;

#[derive(Clone)]
pub struct Twin {
    pub file: PathBuf,
    /// It has our `main` where the program has libFuzzer's, so it cannot take the program's place.
    pub is_bare_harness: bool,
    /// Those of its own that use the library.
    pub(super) sources: BTreeSet<PathBuf>,
}

pub struct Twins<'a> {
    pub library: &'a Library,
    pub toolchain: &'a Toolchain,
    pub recording: &'a dyn Recording,
    pub stop: Stop<'a>,
    parts: BTreeMap<usize, Part>,
}

impl<'a> Twins<'a> {
    pub fn new(library: &'a Library, toolchain: &'a Toolchain, recording: &'a dyn Recording, stop: Stop<'a>) -> Self {
        Self { library, toolchain, recording, stop, parts: BTreeMap::new() }
    }

    pub fn build(&mut self, catalog: &Catalog, programs: &[&Target]) -> Vec<Outcome> {
        let contents: Vec<Contents> = programs.iter().map(|program| with_archives(catalog, program)).collect();
        let units: BTreeSet<usize> = contents.iter().flat_map(|contents| &contents.units).copied().collect();
        let pending: Vec<usize> = units.into_iter().filter(|unit| !self.parts.contains_key(unit)).collect();
        let parts = child::in_parallel(&pending, |_, &unit| self.part(catalog, unit));
        self.parts.extend(pending.into_iter().zip(parts));
        child::in_parallel(programs, |index, program| {
            let is_client = |unit| matches!(self.parts[unit], Part::Client(_));
            contents[index].units.iter().any(is_client).then(|| self.link(catalog, program, &contents[index]))
        })
    }

    fn part(&self, catalog: &Catalog, index: usize) -> Part {
        let (unit, library) = (&catalog.units[index], self.library);
        let is_same =
            |&own: &usize| catalog.units[own].source == unit.source && catalog.units[own].defines == unit.defines;
        if library.units.iter().any(is_same) {
            return Part::Library;
        }
        // A later unit may have been compiled to the same file.
        let is_current =
            |object: &PathBuf| catalog.units[index + 1..].iter().all(|later| later.object.as_ref() != Some(object));
        let object = unit.object.clone().filter(|object| object.is_file() && is_current(object));
        let symbols = object.as_ref().and_then(|object| Symbols::of(self.toolchain, "", object).ok());
        match object.zip(symbols) {
            Some((_, symbols))
                if library.sources.contains(&unit.source) && symbols.strong.is_subset(&library.defined) =>
            {
                Part::Library
            }
            Some((object, symbols)) if !self.is_client(&symbols) && !needs_runtime(&object, &symbols) => {
                Part::Bystander(object)
            }
            _ => match self.compile(catalog, index, unit) {
                Ok(object) if Symbols::of(self.toolchain, "", &object).is_ok_and(|own| !self.is_client(&own)) => {
                    Part::Bystander(object)
                }
                result => Part::Client(result),
            },
        }
    }

    fn is_client(&self, symbols: &Symbols) -> bool {
        symbols.undefined.iter().chain(&symbols.strong).any(|symbol| self.library.defined.contains(symbol))
    }

    fn compile(&self, catalog: &Catalog, index: usize, unit: &Unit) -> Result<PathBuf, String> {
        if (self.stop)() {
            return Err("interrupted".into());
        }
        let folder = self.recording.folder();
        let (module, object) = (folder.join(format!("unit-{index}.bc")), folder.join(format!("unit-{index}.o")));
        let (mut source, mut flags) = (unit.source.clone(), replay::flags(catalog, self.toolchain, unit));
        if let Some(text) = unit.text.as_ref().filter(|text| std::fs::read(&source).ok().as_ref() != Some(text)) {
            source = folder.join(format!("{index}-{}", file_name(&unit.source)));
            std::fs::write(&source, text).map_err(|error| error.to_string())?;
            flags.extend(["-iquote".into(), unit.source.with_file_name("").to_string_lossy().into()]);
        }
        let ours: Vec<&OsStr> =
            CLIENT_FLAGS.iter().map(OsStr::new).chain([OsStr::new("-o"), module.as_os_str()]).collect();
        let failed = |why: &str| format!("clang cannot compile {}: {}", file_name(&unit.source), first_error(why));
        compile::clang(self.toolchain, &source, &flags, &ours).map_err(|error| failed(&error.to_string()))?;
        self.recording.hook(&module, &|file| self.library.has_file(file))?;
        compile::to_quick_object(self.toolchain, &module, &[], &object).map_err(|error| failed(&error.to_string()))?;
        drop(std::fs::remove_file(module));
        Ok(object)
    }

    fn link(&self, catalog: &Catalog, program: &Target, contents: &Contents) -> Result<Twin, String> {
        let failed = |error: std::io::Error| error.to_string();
        let (linking, file) =
            program.program.as_ref().zip(program.file.as_ref()).ok_or("it was not seen being linked")?;
        let folder = tempfile::tempdir_in(self.recording.folder()).map_err(failed)?.keep();
        let twin = folder.join(&*file_name(file));
        std::os::unix::fs::symlink(file, with_suffix(&twin, ".original")).map_err(failed)?;
        let (mut direct, mut archived) = (Vec::new(), Vec::new());
        for unit in &contents.units {
            let list = if linking.direct.contains(unit) { &mut direct } else { &mut archived };
            match &self.parts[unit] {
                Part::Library => {}
                Part::Bystander(object) => list.push(object.clone()),
                Part::Client(object) => list.push(object.clone()?),
            }
        }
        for native in contents.natives.difference(&self.library.natives) {
            let object = archived.push_mut(folder.join(format!("native-{native}.o")));
            std::fs::write(object, &catalog.natives[*native].bytes).map_err(failed)?;
        }
        let clients = contents.units.iter().filter(|unit| matches!(self.parts[unit], Part::Client(_)));
        let sources: BTreeSet<PathBuf> = clients.map(|&unit| catalog.units[unit].source.clone()).collect();
        let has_main =
            |object: &PathBuf| Symbols::of(self.toolchain, "", object).is_ok_and(|symbols| symbols.is_program());
        let is_bare_harness = sources.iter().any(|source| headers::text(source).contains("LLVMFuzzerTestOneInput"))
            && !direct.iter().chain(&archived).any(has_main);
        // A unit that defines more than the library's own does, such as hooks for tests, has to come before it.
        let mut command = Command::new(self.toolchain.tool("clang++"));
        command.args(LINK_FLAGS).args(&linking.options).arg("-o").arg(&twin).args(direct);
        command
            .arg("-Wl,--start-lib")
            .args(archived)
            .arg(self.recording.harness_main())
            .arg("-Wl,--end-lib")
            .args(self.recording.objects());
        let flags = contents.units.iter().flat_map(|&unit| &catalog.units[unit].flags);
        command.args(flags.filter(|flag| flag.starts_with("-stdlib=")).take(1)).arg("-Wl,--as-needed");
        let mut links = program.links.clone();
        extend_unique(&mut links.library_dirs, self.library.build.library_dirs.iter().cloned());
        extend_unique(&mut links.libraries, self.library.build.libraries.iter().cloned());
        for folder in &links.library_dirs {
            command.arg("-L").arg(folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
        }
        command.args(links.libraries.iter().map(|name| format!("-l{name}"))).arg("-ldl");
        let mut output = child::run(&mut command).map_err(|error| error.to_string())?;
        if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("-fPIC") {
            output = child::run(command.arg("-no-pie")).map_err(|error| error.to_string())?;
        }
        match output.status.success() {
            true => Ok(Twin { file: twin, is_bare_harness, sources }),
            false => Err(format!("it does not link with the bitcode: {}", first_error(&child::complaint(&output)))),
        }
    }
}

/// A program's code, with that of the build's own archives that it names with `-l`.
fn with_archives(catalog: &Catalog, program: &Target) -> Contents {
    let mut contents = program.contents.clone();
    for name in &program.links.libraries {
        let is_named = |target: &&Target| {
            target.name == *name
                && target
                    .file
                    .as_ref()
                    .is_some_and(|file| program.links.library_dirs.contains(&file.with_file_name("")))
        };
        // The linker prefers a shared library.
        let found = catalog.targets.iter().filter(is_named).min_by_key(|target| target.kind);
        found
            .filter(|target| target.kind == Kind::Static)
            .into_iter()
            .for_each(|archive| contents.add(&archive.contents));
    }
    contents
}

/// Whether an object was built for a sanitizer, for coverage or for link-time optimization, none of which a twin has.
fn needs_runtime(object: &Path, symbols: &Symbols) -> bool {
    const PREFIXES: [&str; 7] = ["__asan_", "__ubsan_", "__tsan_", "__msan_", "__sanitizer_", "__gcov_", "llvm_gcda_"];
    symbols.undefined.iter().any(|symbol| PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)))
        || std::fs::read(object)
            .is_ok_and(|bytes| crate::format::bitcode::is(&bytes) || crate::format::contains(&bytes, ".gnu.lto_"))
}

fn first_error(complaint: &str) -> &str {
    let line = complaint.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    line.or_else(|| complaint.lines().last()).unwrap_or_default()
}
