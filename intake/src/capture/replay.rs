//! Compiles a catalog's units again, as bitcode, each at most once.

use super::catalog::{Catalog, Target, Unit};
use crate::build::file_name;
use crate::link::{Part, Symbols};
use crate::{Error, Toolchain, child, compile};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Compiled {
    pub part: Part,
    /// The project's headers that it includes.
    pub headers: Vec<PathBuf>,
    pub symbols: Symbols,
}

pub struct Replay<'a> {
    pub catalog: &'a Catalog,
    pub toolchain: &'a Toolchain,
    pub staging: &'a Path,
    pub results: BTreeMap<usize, Result<Compiled, Error>>,
}

impl Replay<'_> {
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
        let mut source = unit.source.clone();
        let mut flags = unit.flags.clone();
        if let Some(text) = &unit.text {
            source = self.staging.join(format!("{index}-{}", file_name(&unit.source)));
            std::fs::write(&source, text).map_err(Error::io("write", &source))?;
            flags.extend(["-iquote".into(), unit.source.with_file_name("").to_string_lossy().into()]);
        }
        let part =
            Part { name: file_name(&unit.source).into(), file: self.staging.join(format!("{index}.bc")), named: false };
        let headers = compile::to_bitcode(self.toolchain, &source, &flags, &part.file)?;
        let symbols = Symbols::of(self.toolchain, &part.name, &part.file)?;
        Ok(Compiled { part, headers, symbols })
    }
}
