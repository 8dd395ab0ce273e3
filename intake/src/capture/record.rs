//! Builds a catalog from the programs that a build runs.
//!
//! Objects are known by their contents, so they can be followed through `mv`, `cp`, `ar x` and archives with two members
//! of one name. One that was changed on the way, by `strip` or `objcopy`, is known by its name.

use super::Stop;
use super::arguments::{self, Goal, Invocation, Tool};
use super::catalog::{Catalog, Contents, Kind, Linking, Native, Target, Unit, library_name};
use super::trace::{self, Observer};
use crate::Error;
use crate::build::Flags;
use crate::build::{absolute, file_name};
use crate::format::{archive, elf};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

pub fn record(command: &[String], directory: &Path, stop: Stop) -> Result<Recorder, Error> {
    let mut recorder = Recorder::default();
    let status = trace::watch(command, directory, &mut recorder, stop)?;
    if !status.success() {
        return Err(Error::BuildFailed(status));
    }
    let catalog = &mut recorder.catalog;
    (catalog.command, catalog.directory) = (command.to_vec(), directory.into());
    for unit in catalog.units.iter_mut().filter(|unit| unit.source.exists()) {
        unit.text = None;
    }
    // What is made only from sources that did not last was a probe.
    let units = &catalog.units;
    catalog.targets.retain(|target| target.contents.units.iter().any(|&unit| units[unit].is_lasting()));
    if catalog.targets.iter().all(|target| target.kind == Kind::Program) {
        let mut loose = catalog.loose_target(0..catalog.units.len());
        loose.contents.natives.extend(catalog.targets.iter().flat_map(|program| &program.contents.natives));
        catalog.targets.push(loose);
    }
    Ok(recorder)
}

#[derive(Default)]
pub struct Recorder {
    pub catalog: Catalog,
    by_hash: HashMap<u64, Contents>,
    by_path: HashMap<PathBuf, Contents>,
}

pub enum Job {
    /// With the folder that it ran in, and its arguments.
    Compile(Box<Invocation>, PathBuf, Vec<String>),
    Archive(PathBuf),
}

impl Observer for Recorder {
    type Job = Job;

    fn started(&mut self, words: Vec<String>, environment: &[String], directory: &Path) -> Option<Job> {
        let (program, words) = arguments::without_launchers(&words).split_first()?;
        let tool = Tool::named(program)?;
        let words = arguments::expand_response_files(words, directory);
        if tool == Tool::Archiver {
            return arguments::archive_written(&words, directory).map(Job::Archive);
        }
        let invocation = Invocation::parse_in(environment, &words, directory, tool == Tool::Compiler { cxx: true });
        self.catalog.precompiled.extend(invocation.precompiled());
        Some(Job::Compile(invocation.into(), directory.into(), words))
    }

    fn succeeded(&mut self, job: Job) {
        match job {
            Job::Archive(file) => self.archived(file),
            Job::Compile(invocation, directory, words) => match invocation.product {
                Goal::Nothing => {}
                Goal::Objects => self.compiled(&invocation, &directory),
                Goal::JoinedObject | Goal::SharedLibrary | Goal::Program => self.linked(&invocation, &words),
            },
        }
    }
}

impl Recorder {
    /// Goes on from a build that was watched earlier.
    pub fn resume(catalog: Catalog) -> Self {
        let mut recorder = Self { catalog, ..Self::default() };
        for unit in 0..recorder.catalog.units.len() {
            let Some(object) = recorder.catalog.units[unit].object.clone() else { continue };
            recorder.made_object(object, Contents { units: [unit].into(), ..Contents::default() });
        }
        recorder
    }

    fn compiled(&mut self, invocation: &Invocation, directory: &Path) {
        for source in &invocation.sources {
            let default = || directory.join(&*file_name(&source.path.with_extension("o")));
            let object = invocation.output.clone().unwrap_or_else(default);
            let contents = self.add_unit(Unit::new(invocation, source, Some(object.clone())));
            self.made_object(object, contents);
        }
    }

    fn add_unit(&mut self, mut unit: Unit) -> Contents {
        unit.text = read(&unit.source);
        self.catalog.units.push(unit);
        Contents { units: [self.catalog.units.len() - 1].into(), ..Contents::default() }
    }

    fn made_object(&mut self, file: PathBuf, contents: Contents) {
        if let Some(bytes) = read(&file) {
            self.by_hash.insert(hash(&bytes), contents.clone());
        }
        self.by_path.insert(file, contents);
    }

    fn linked(&mut self, invocation: &Invocation, words: &[String]) {
        let (mut contents, mut archived) = (Contents::default(), Contents::default());
        let mut links = invocation.build.clone();
        for source in &invocation.sources {
            contents.add(&self.add_unit(Unit::new(invocation, source, None)));
        }
        for input in &invocation.other_inputs {
            let Some(bytes) = read(input) else { continue };
            if archive::is(&bytes) {
                let inside = self.members(input, &bytes);
                if inside.units.is_empty() { links.link_file(input) } else { archived.add(&inside) }
            } else if arguments::is_shared_library(input) {
                links.link_file(input);
            } else if !is_startup_file(input) {
                contents.add(&self.object(input, &bytes));
            }
        }
        let takes_all = words.iter().any(|word| word.ends_with("--whole-archive") || word.contains("--whole-archive,"));
        let direct = contents.units.iter().chain(archived.units.iter().filter(|_| takes_all)).copied().collect();
        contents.add(&archived);
        let Some(file) = invocation.output.clone() else { return };
        match invocation.product {
            Goal::JoinedObject => self.made_object(file, contents),
            Goal::SharedLibrary => {
                self.add_target(Kind::Shared, file, contents, links);
            }
            _ => {
                let bytes = read(&file).unwrap_or_default();
                let options = arguments::redirections(words);
                let linking = Linking { direct, options, size: bytes.len() as u64, hash: hash(&bytes) };
                self.add_target(Kind::Program, file, contents, links).program = Some(linking);
            }
        }
    }

    fn archived(&mut self, file: PathBuf) {
        if let Some(bytes) = read(&file).filter(|bytes| archive::is(bytes)) {
            let contents = self.members(&file, &bytes);
            self.add_target(Kind::Static, file, contents, crate::Build::default());
        }
    }

    fn add_target(&mut self, kind: Kind, file: PathBuf, contents: Contents, links: crate::Build) -> &mut Target {
        self.catalog.targets.retain(|target| target.file.as_ref() != Some(&file));
        self.catalog.targets.push_mut(Target {
            name: library_name(&file),
            kind,
            file: Some(file),
            contents,
            links,
            program: None,
        })
    }

    /// The contents of an archive, or nothing if none of it was compiled in this build.
    fn members(&mut self, file: &Path, bytes: &[u8]) -> Contents {
        let folder = file.with_file_name("");
        let members: Vec<(PathBuf, Vec<u8>)> = (archive::members(bytes).unwrap_or_default().iter())
            .map(|member| (absolute(&folder.join(member.name)), member.bytes))
            .filter_map(|(path, bytes)| Some((path.clone(), bytes.map(Vec::from).or_else(|| read(&path))?)))
            .collect();
        let mut contents = Contents::default();
        if members.iter().any(|(path, bytes)| self.known(path, bytes).is_some_and(|known| !known.units.is_empty())) {
            members.iter().for_each(|(path, bytes)| contents.add(&self.object(path, bytes)));
        }
        contents
    }

    fn known(&self, path: &Path, bytes: &[u8]) -> Option<&Contents> {
        self.by_hash.get(&hash(bytes)).or_else(|| self.by_path.get(path)).or_else(|| {
            let mut namesakes = self.by_path.iter().filter(|(other, _)| other.file_name() == path.file_name());
            namesakes.next().filter(|_| !path.exists() && namesakes.next().is_none()).map(|(_, contents)| contents)
        })
    }

    fn object(&mut self, path: &Path, bytes: &[u8]) -> Contents {
        if let Some(known) = self.known(path, bytes) {
            return known.clone();
        }
        let mut contents = Contents::default();
        if bytes.starts_with(elf::MAGIC) {
            contents.natives.insert(self.catalog.natives.len());
            self.catalog.natives.push(Native { name: file_name(path).into(), bytes: bytes.into() });
            self.by_hash.insert(hash(bytes), contents.clone());
        }
        contents
    }
}

/// Libtool and direct calls of `ld` name the C runtime's start-up objects.
fn is_startup_file(path: &Path) -> bool {
    let name = file_name(path);
    ["crti.", "crtn.", "crt1.", "Scrt1.", "crtbegin", "crtend"].iter().any(|start| name.starts_with(start))
}

/// Probes read from and write to devices such as /dev/null, which are not to be opened here.
fn read(file: &Path) -> Option<Vec<u8>> {
    file.is_file().then(|| std::fs::read(file).ok()).flatten()
}

pub fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
