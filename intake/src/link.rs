//! Verifies modules and links them into one, in child processes.

use crate::{Error, Toolchain, child};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A file that holds one module.
#[derive(Clone, Debug)]
pub struct Part {
    /// What the user knows it as.
    pub name: String,
    pub file: PathBuf,
    /// Whether the user named it, rather than a folder, archive or build that has it.
    pub named: bool,
}

/// The external symbols of a module, object or library.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    /// Definitions that no other module may repeat.
    pub strong: BTreeSet<String>,
    pub undefined: BTreeSet<String>,
}

impl Symbols {
    pub fn of(toolchain: &Toolchain, name: &str, file: &Path) -> Result<Self, Error> {
        let mut command = child::reader(toolchain, "llvm-nm", size(file));
        let output = child::run(command.args(["--extern-only", "--format=posix"]).arg(file))?;
        if !output.status.success() {
            return Err(corrupt(name, &output));
        }
        let mut symbols = Self::default();
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let mut fields = line.split(' ');
            match (fields.next(), fields.next()) {
                (Some(symbol), Some("U")) => symbols.undefined.insert(symbol.into()),
                (Some(symbol), Some("T" | "D" | "B" | "R")) => symbols.strong.insert(symbol.into()),
                _ => false,
            };
        }
        Ok(symbols)
    }

    pub fn is_program(&self) -> bool {
        self.strong.contains("main")
    }
}

pub fn size(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

pub fn verify(toolchain: &Toolchain, part: &Part) -> Result<(), Error> {
    // Without `-disable-verify`, opt would run the verifier twice more.
    let mut command = child::reader(toolchain, "opt", size(&part.file));
    let output = child::run(command.args(["-passes=verify", "-disable-verify", "-disable-output"]).arg(&part.file))?;
    if output.status.success() { Ok(()) } else { Err(corrupt(&part.name, &output)) }
}

pub fn corrupt(name: &str, output: &std::process::Output) -> Error {
    let complaint = child::complaint(output);
    let first = complaint.lines().next().unwrap_or_default();
    let detail = match output.status.code() {
        Some(_) => format!("LLVM cannot read it ({})", first.rsplit("error: ").next().unwrap_or(first)),
        None => "LLVM gave up while reading it".into(),
    };
    Error::Corrupt { name: name.into(), detail }
}

/// Links `parts` into the verified module `out`, and says in `notes` what was left out.
pub fn link(toolchain: &Toolchain, parts: &[Part], out: &Path, notes: &mut Vec<String>) -> Result<(), Error> {
    let symbols = child::in_parallel(parts, |_, part| Symbols::of(toolchain, &part.name, &part.file));
    let symbols = symbols.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut modules: Vec<_> = parts.iter().zip(&symbols).collect();
    drop_programs(&mut modules, notes);
    let clashing = drop_repeats(&mut modules, notes)?;

    // A module given with `--override` replaces earlier definitions, so the one that should win goes last.
    let mut command = child::reader(toolchain, "llvm-link", parts.iter().map(|part| size(&part.file)).sum());
    let (overriding, plain): (Vec<_>, Vec<_>) =
        modules.iter().map(|(part, _)| &part.file).partition(|file| clashing.contains(*file));
    command.arg("--suppress-warnings").arg("-o").arg(out).args(plain).args(overriding.last());
    for file in overriding.iter().rev().skip(1) {
        command.arg("--override").arg(file);
    }
    let output = child::run(&mut command)?;
    if output.status.success() {
        return Ok(());
    }
    modules.iter().try_for_each(|(part, _)| verify(toolchain, part))?;
    Err(Error::Link(child::complaint(&output)))
}

/// Leaves out tests and tools: modules that define `main` and nothing that the rest need. A sole `main` in a file that
/// the user named stays, since that file may be part of the library too.
fn drop_programs(modules: &mut Vec<(&Part, &Symbols)>, notes: &mut Vec<String>) {
    let (programs, others): (Vec<_>, Vec<_>) = modules.iter().copied().partition(|(_, symbols)| symbols.is_program());
    if others.is_empty() || matches!(programs[..], [(part, _)] if part.named) {
        return;
    }
    let needed: BTreeSet<&String> = others.iter().flat_map(|(_, symbols)| &symbols.undefined).collect();
    let mut dropped = Vec::new();
    modules.retain(|(part, symbols)| {
        let keep = !symbols.is_program() || symbols.strong.iter().any(|symbol| needed.contains(symbol));
        if !keep {
            dropped.push(part.name.as_str());
        }
        keep
    });
    if !dropped.is_empty() {
        notes.push(format!("left out for defining `main`: {}", some_of(&dropped)));
    }
}

/// Leaves out modules that define just what an earlier one does, as when a source is compiled twice. Returns the files
/// that still share a definition; the first one's counts, as it would for a linker searching an archive.
fn drop_repeats(modules: &mut Vec<(&Part, &Symbols)>, notes: &mut Vec<String>) -> Result<BTreeSet<PathBuf>, Error> {
    let mut seen = BTreeMap::new();
    modules.retain(|&(part, symbols)| {
        let first = *seen.entry(&symbols.strong).or_insert(part);
        let keep = symbols.strong.is_empty() || symbols.is_program() || std::ptr::eq(first, part);
        if !keep {
            notes.push(format!("left out {}, which defines the same symbols as {}", part.name, first.name));
        }
        keep
    });
    let mut owners = BTreeMap::new();
    let mut clashing = BTreeSet::new();
    for &(part, symbols) in modules.iter() {
        for symbol in &symbols.strong {
            let (first, first_symbols) = *owners.entry(symbol).or_insert((part, symbols));
            if std::ptr::eq(first, part) {
                continue;
            }
            if first.named && part.named && !(symbols.is_program() && first_symbols.is_program()) {
                let (first, second) = (first.name.clone(), part.name.clone());
                return Err(Error::Duplicate { symbol: symbol.clone(), first, second });
            }
            clashing.insert(first.file.clone());
            if clashing.insert(part.file.clone()) {
                notes.push(format!("{} and {} both define `{symbol}`; the first is used", first.name, part.name));
            }
        }
    }
    Ok(clashing)
}

/// The first few names of a list that may be long.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
