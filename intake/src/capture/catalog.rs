//! What a build compiled, and what it made from that.

use super::arguments::{Invocation, Source};
use crate::build::file_name;
use crate::{Build, Error, headers};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Where build systems try the compiler out.
const PROBE_PLACES: &[&str] = &["/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/", "/conftest."];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub command: Vec<String>,
    pub directory: PathBuf,
    pub units: Vec<Unit>,
    pub natives: Vec<Native>,
    pub targets: Vec<Target>,
    /// For each precompiled header, the header that it was made from.
    #[serde(default)]
    pub precompiled: BTreeMap<PathBuf, PathBuf>,
}

/// One compilation of one source.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unit {
    pub source: PathBuf,
    pub flags: Vec<String>,
    pub include_dirs: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub object: Option<PathBuf>,
    /// The source's contents, if the build deleted it afterwards.
    pub text: Option<Vec<u8>>,
}

/// An object that was not compiled from C or C++ while we watched.
#[derive(Debug, Serialize, Deserialize)]
pub struct Native {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The code in an object or library, as indices into the catalog.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub units: BTreeSet<usize>,
    pub natives: BTreeSet<usize>,
}

/// In order of preference: a shared library has the export rules and link flags that its static twin lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Shared,
    Static,
    /// A target in a compilation database, which may be a library or a program.
    Unknown,
    /// Sources that belong to no library.
    Loose,
    Program,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Kind,
    pub file: Option<PathBuf>,
    pub contents: Contents,
    /// What it was linked with.
    pub links: Build,
    #[serde(default)]
    pub program: Option<Linking>,
}

/// What else it takes to link a program again, and to know it when it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Linking {
    /// Those of its units that were not members of an archive, and so were linked whether needed or not.
    pub direct: BTreeSet<usize>,
    /// The linker's options that change which code is called.
    pub options: Vec<String>,
    pub size: u64,
    pub hash: u64,
}

impl Unit {
    pub fn new(invocation: &Invocation, source: &Source, object: Option<PathBuf>) -> Self {
        let language = source.language.iter().flat_map(|language| ["-x".into(), language.clone()]);
        Self {
            source: source.path.clone(),
            flags: invocation.flags.iter().cloned().chain(language).collect(),
            include_dirs: invocation.build.include_dirs.clone(),
            defines: invocation.build.defines.clone(),
            object,
            text: None,
        }
    }

    /// False for a configure probe, and for a source that the build made and then deleted.
    pub fn is_lasting(&self) -> bool {
        self.text.is_none() && !self.is_probe()
    }

    pub fn is_probe(&self) -> bool {
        PROBE_PLACES.iter().any(|place| self.source.to_string_lossy().contains(place))
    }
}

impl Contents {
    pub fn add(&mut self, other: &Self) {
        self.units.extend(&other.units);
        self.natives.extend(&other.natives);
    }
}

impl Catalog {
    pub fn sources(&self, target: &Target) -> BTreeSet<&PathBuf> {
        target.contents.units.iter().map(|&unit| &self.units[unit].source).collect()
    }

    /// The folder that holds every source that was built.
    pub fn top(&self) -> PathBuf {
        headers::common_folder(self.units.iter().filter(|unit| unit.is_lasting()).map(|unit| &unit.source))
    }

    /// A target of the sources among `units` that are not tests, examples or probes, each once for each set of
    /// flags that it is compiled with.
    pub fn loose_target(&self, units: impl Iterator<Item = usize>) -> Target {
        let top = self.top();
        let mut seen = BTreeSet::new();
        let wanted = |&index: &usize| {
            let unit = &self.units[index];
            let inside = unit.source.strip_prefix(&top).unwrap_or(&unit.source);
            let flags: Vec<&String> = unit.flags.iter().filter(|flag| *flag != "-DPIC").collect();
            unit.is_lasting() && !headers::is_ancillary(inside) && seen.insert((&unit.source, flags))
        };
        let contents = Contents { units: units.filter(wanted).collect(), natives: BTreeSet::new() };
        let name = file_name(&self.directory).into();
        Target { name, kind: Kind::Loose, file: None, contents, links: Build::default(), program: None }
    }

    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let text = serde_json::to_vec(self).map_err(std::io::Error::other);
        text.and_then(|text| std::fs::write(path, text)).map_err(Error::io("write", path))
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        let damaged = |detail: String| Error::BadRecord { path: path.into(), detail };
        let text = std::fs::read(path).map_err(Error::io("read", path))?;
        let catalog: Self = serde_json::from_slice(&text).map_err(|error| damaged(error.to_string()))?;
        let is_sound = |Target { contents, .. }: &Target| {
            contents.units.iter().all(|&unit| unit < catalog.units.len())
                && contents.natives.iter().all(|&native| native < catalog.natives.len())
        };
        if catalog.targets.iter().all(is_sound) { Ok(catalog) } else { Err(damaged("an entry is missing".into())) }
    }
}

/// `z` for `libz.a` and for `libz.so.1.2`.
pub fn library_name(file: &Path) -> String {
    let name = file_name(file);
    let stem = name.find(".so").map_or_else(|| name.strip_suffix(".a").unwrap_or(&name), |end| &name[..end]);
    stem.strip_prefix("lib").filter(|rest| !rest.is_empty()).unwrap_or(stem).to_string()
}
