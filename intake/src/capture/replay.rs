//! Compiles a catalog's units again, as bitcode, each at most once.

use super::Stop;
use super::catalog::{Catalog, Target, Unit};
use crate::build::file_name;
use crate::headers::{self, is_header};
use crate::link::{Part, Symbols};
use crate::recipe::Compile;
use crate::{Error, Toolchain, child, compile};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Compiled {
    pub part: Part,
    /// The project's headers that it includes.
    pub headers: Vec<PathBuf>,
    pub symbols: Symbols,
    /// How to compile it again. `None` if the build has removed its source.
    pub again: Option<Compile>,
}

pub struct Recompiler<'a> {
    pub catalog: &'a Catalog,
    pub toolchain: &'a Toolchain,
    pub staging: &'a Path,
    pub stop: Stop<'a>,
    pub results: BTreeMap<usize, Result<Compiled, Error>>,
}

impl Recompiler<'_> {
    /// Compiles these units, and returns their symbols together. Those that fail add none.
    pub fn compile(&mut self, units: &BTreeSet<usize>) -> Symbols {
        let pending: Vec<usize> = units.iter().copied().filter(|unit| !self.results.contains_key(unit)).collect();
        let results = child::in_parallel(&pending, |_, &index| self.compile_one(index, &self.catalog.units[index]));
        self.results.extend(pending.into_iter().zip(results));
        let mut all = Symbols::default();
        for compiled in self.compiled(units) {
            all.strong.extend(compiled.symbols.strong.iter().cloned());
            all.undefined.extend(compiled.symbols.undefined.iter().cloned());
        }
        all.undefined.retain(|symbol| !all.strong.contains(symbol));
        all
    }

    pub fn compiled<'b>(&'b self, units: &'b BTreeSet<usize>) -> impl Iterator<Item = &'b Compiled> {
        units.iter().filter_map(|unit| self.results.get(unit)?.as_ref().ok())
    }

    /// A target's symbols, from the file that the build made if possible, since that is far quicker than compiling.
    pub fn symbols(&mut self, target: &Target) -> Symbols {
        let built = target.file.as_ref().and_then(|file| Symbols::of(self.toolchain, &target.name, file).ok());
        built.filter(|symbols| !symbols.strong.is_empty()).unwrap_or_else(|| self.compile(&target.contents.units))
    }

    fn compile_one(&self, index: usize, unit: &Unit) -> Result<Compiled, Error> {
        if (self.stop)() {
            return Err(Error::Interrupted);
        }
        let mut source = unit.source.clone();
        let mut flags = flags(self.catalog, self.toolchain, unit);
        let again = unit.text.is_none().then(|| Compile { source: source.clone(), flags: flags.clone() });
        if let Some(text) = &unit.text {
            source = self.staging.join(format!("{index}-{}", file_name(&unit.source)));
            std::fs::write(&source, text).map_err(Error::io("write", &source))?;
            flags.extend(["-iquote".into(), unit.source.with_file_name("").to_string_lossy().into()]);
        }
        let part =
            Part { name: file_name(&unit.source).into(), file: self.staging.join(format!("{index}.bc")), named: false };
        let headers = compile::to_bitcode(self.toolchain, &source, &flags, &part.file)?;
        let mut symbols = Symbols::of(self.toolchain, &part.name, &part.file)?;
        let versions = self.lost_versions(unit, &symbols);
        if !versions.is_empty() {
            let file = self.staging.join(format!("{index}-versions.h"));
            std::fs::write(&file, versions).map_err(Error::io("write", &file))?;
            flags.extend(include_as_text(&file));
            compile::to_bitcode(self.toolchain, &source, &flags, &part.file)?;
            symbols = Symbols::of(self.toolchain, &part.name, &part.file)?;
        }
        Ok(Compiled { part, headers, symbols, again })
    }

    /// Source text for the default symbol versions that the build's object has and the bitcode lacks. Clang passes over
    /// gcc's `symver` attribute.
    fn lost_versions(&self, unit: &Unit, symbols: &Symbols) -> String {
        let may_have = |object: &&PathBuf| headers::text(object).contains("@@");
        let Some(object) = unit.object.as_ref().filter(|object| object.is_file()).filter(may_have) else {
            return String::new();
        };
        let mut command = Command::new(self.toolchain.tool("llvm-objdump"));
        let table = child::run(command.arg("--syms").arg(object)).map(|output| output.stdout).unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        // Before the tab are a symbol's address, flags and section.
        let entries: Vec<(&str, &str)> =
            table.lines().filter_map(|line| Some((line.split_once('\t')?.0, line.rsplit(' ').next()?))).collect();
        let lost = entries.iter().filter(|(_, name)| name.contains("@@") && !symbols.strong.contains(*name));
        let directive = |(place, versioned): &(&str, &str)| {
            let (_, name) = entries.iter().find(|(other, name)| other == place && !name.contains('@'))?;
            Some(format!("__asm__(\".symver {name}, {versioned}\");\n"))
        };
        lost.filter_map(directive).collect()
    }
}

/// A unit's flags, with each precompiled header replaced by its text: only the compiler that made one can read it.
pub fn flags(catalog: &Catalog, toolchain: &Toolchain, unit: &Unit) -> Vec<String> {
    let origin = |name: &str| {
        let mut known = catalog.precompiled.iter();
        let found = known.find(|(file, _)| file.ends_with(name) || file.with_extension("").ends_with(name));
        found.map(|(_, header)| header.clone())
    };
    let mut flags = Vec::new();
    let mut words = unit.flags.iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-include" => flags.extend(words.next().into_iter().flat_map(|name| {
                let made_from = origin(name).filter(|header| !Path::new(name).is_absolute() && is_header(header));
                include_as_text(&made_from.unwrap_or(name.into()))
            })),
            "-include-pch" => {
                // CMake names the header as well.
                let file = words.next().filter(|_| !unit.flags.iter().any(|flag| flag == "-include"));
                let header = file.map(|file| origin(file).unwrap_or_else(|| Path::new(file).with_extension("")));
                flags.extend(header.iter().flat_map(|header| include_as_text(header)));
            }
            "-fopenmp" if toolchain.openmp().is_none() => {}
            _ => flags.push(word.clone()),
        }
    }
    flags
}

/// Given a plain `-include`, clang's driver would take a precompiled header that lies beside the file.
fn include_as_text(header: &Path) -> [String; 4] {
    ["-Xclang", "-include", "-Xclang", &header.to_string_lossy()].map(String::from)
}
