//! Works out which outside libraries a program must link along with the captured one.
//!
//! The library's own link line is believed. A static library has none, and a shared one may leave things to its users, so
//! the programs that were linked with it and the build's `.pc` files are asked too. They also name what only they need, or what is
//! not installed, so a library of theirs is taken only if it supplies a symbol that is still missing.

use super::arguments::Invocation;
use super::catalog::{Catalog, Contents, Kind, Target, library_name};
use crate::build::extend_unique;
use crate::compile::has_extension;
use crate::{Build, Toolchain, child};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Linked<'a> {
    pub catalog: &'a Catalog,
    pub toolchain: &'a Toolchain,
    /// The chosen library, then those of the same build that it calls.
    pub targets: &'a [&'a Target],
    pub contents: &'a Contents,
    /// The bitcode, and the archive of native objects if there is one.
    pub files: &'a [PathBuf],
}

impl Linked<'_> {
    pub fn libraries(&self, build_files: &[PathBuf], notes: &mut Vec<String>) -> Build {
        let mut build = Build::default();
        self.targets.iter().for_each(|target| self.add(&mut build, &target.links));
        let mut offered = build.clone();
        self.programs().for_each(|program| self.add(&mut offered, &program.links));
        self.packages(build_files, notes).iter().for_each(|package| self.add(&mut offered, package));

        let mut missing: BTreeSet<String> = self.files.iter().flat_map(|file| self.symbols(file).1).collect();
        self.add_runtimes(&mut build, &missing);
        let files = offered.libraries.iter().filter_map(|name| Some((name, self.find(name, &offered.library_dirs)?)));
        let mut waiting: Vec<_> = files.map(|(name, file)| (name, self.symbols(&file), file)).collect();
        // A linker script, such as glibc's libm.so, shows no symbols.
        while let Some(index) =
            waiting.iter().position(|(_, (defined, _), _)| defined.is_empty() || !defined.is_disjoint(&missing))
        {
            let (name, (defined, undefined), file) = waiting.remove(index);
            missing.extend(undefined);
            missing.retain(|symbol| !defined.contains(symbol));
            extend_unique(&mut build.libraries, [name.clone()]);
            let folder = offered.library_dirs.iter().find(|folder| file.parent() == Some(folder));
            extend_unique(&mut build.library_dirs, folder.cloned());
        }
        if build.libraries.is_empty() {
            build.library_dirs.clear();
        }
        build
    }

    /// Adds those of `links` that this build does not make.
    fn add(&self, build: &mut Build, links: &Build) {
        let is_ours = |library: &str| {
            self.catalog.targets.iter().any(|target| target.kind != Kind::Program && target.name == short_name(library))
        };
        extend_unique(&mut build.libraries, links.libraries.iter().filter(|library| !is_ours(library)).cloned());
        extend_unique(&mut build.library_dirs, links.library_dirs.iter().cloned());
    }

    /// The libraries that a compiler flag brings with it.
    fn add_runtimes(&self, build: &mut Build, missing: &BTreeSet<String>) {
        let mut flags = self.contents.units.iter().flat_map(|&unit| &self.catalog.units[unit].flags);
        if flags.any(|flag| flag == "-stdlib=libc++") {
            extend_unique(&mut build.libraries, ["c++".into()]);
        }
        if missing.iter().any(|symbol| ["__kmpc_", "omp_", "GOMP_"].iter().any(|prefix| symbol.starts_with(prefix))) {
            // LLVM's runtime also has the entry points of gcc's, and a process must have only one of them.
            let llvm = self.toolchain.openmp();
            build.libraries.retain(|name| short_name(name) != "gomp");
            extend_unique(&mut build.libraries, [if llvm.is_some() { "omp" } else { "gomp" }.into()]);
            extend_unique(&mut build.library_dirs, llvm.and_then(|file| Some(file.parent()?.into())));
        }
    }

    fn is_taken(&self, library: &str) -> bool {
        let is_twin = |other: &Target, target: &Target| self.catalog.sources(other) == self.catalog.sources(target);
        let mut named = self.catalog.targets.iter().filter(|other| other.name == short_name(library));
        named.any(|other| self.targets.iter().any(|target| other.name == target.name || is_twin(other, target)))
    }

    /// The programs that were linked with the library. A compilation database does not say, so any of its targets may be.
    fn programs(&self) -> impl Iterator<Item = &Target> {
        self.catalog.targets.iter().filter(|target| {
            let uses = || {
                !target.contents.units.is_disjoint(&self.contents.units)
                    || target.links.libraries.iter().any(|library| self.is_taken(library))
            };
            target.kind == Kind::Unknown || (target.kind == Kind::Program && uses())
        })
    }

    /// The link flags in each `.pc` file, without the first library, which is the one that the file is about.
    fn packages(&self, build_files: &[PathBuf], notes: &mut Vec<String>) -> Vec<Build> {
        let files: Vec<&PathBuf> = build_files.iter().filter(|file| has_extension(file, &["pc"])).collect();
        let inherited = std::env::var_os("PKG_CONFIG_PATH").unwrap_or_default();
        let folders = files.iter().map(|file| file.with_file_name("")).chain(std::env::split_paths(&inherited));
        let path = std::env::join_paths(folders).unwrap_or(inherited.clone());
        let mut packages = Vec::new();
        for file in files {
            let (mut command, folder) = (Command::new("pkg-config"), file.with_file_name(""));
            // By its bare name, since pkg-config splits its arguments at spaces.
            command.env("PKG_CONFIG_PATH", &path).current_dir(&folder).args(["--static", "--libs", "--"]);
            let Ok(output) = child::run(command.args(file.file_name())) else {
                notes.push(format!("install pkg-config to have link flags read from {}", file.display()));
                break;
            };
            let words = shlex::split(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
            let links = Invocation::parse(&words, &folder, false).links();
            packages.push(Build { libraries: links.libraries.iter().skip(1).cloned().collect(), ..links });
        }
        packages
    }

    /// The file that `-l` with this name would link.
    fn find(&self, library: &str, folders: &[PathBuf]) -> Option<PathBuf> {
        let names = match library.strip_prefix(':') {
            Some(file) => vec![file.to_string()],
            None => vec![format!("lib{library}.so"), format!("lib{library}.a")],
        };
        let in_system = |name: &String| {
            let output = child::run(Command::new(self.toolchain.tool("clang")).arg(format!("-print-file-name={name}")));
            Some(PathBuf::from(String::from_utf8_lossy(&output.ok()?.stdout).trim()))
        };
        let given = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        given.chain(names.iter().filter_map(in_system)).find(|file| file.is_absolute() && file.is_file())
    }

    /// What a file defines and what it needs, without versions.
    fn symbols(&self, file: &Path) -> (BTreeSet<String>, BTreeSet<String>) {
        let mut command = Command::new(self.toolchain.tool("llvm-nm"));
        let is_shared = super::arguments::is_shared_library(file);
        command.args(["--extern-only", "--format=posix"]).args(is_shared.then_some("--dynamic")).arg(file);
        let listing = child::run(&mut command).map(|output| output.stdout).unwrap_or_default();
        let (mut defined, mut undefined) = (BTreeSet::new(), BTreeSet::new());
        for (name, rest) in String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split_once(' ')) {
            let name = name.split('@').next().unwrap_or(name).to_string();
            if rest.starts_with(['U', 'w', 'v']) { &mut undefined } else { &mut defined }.insert(name);
        }
        let needed = &undefined - &defined;
        (defined, needed)
    }
}

/// `z` for `z` and for `:libz.so.1`.
fn short_name(library: &str) -> String {
    library.strip_prefix(':').map_or(library.into(), |file| library_name(Path::new(file)))
}
