//! Chooses which headers to include, and in which order, by compiling them.
//!
//! The first try includes only the headers that no other includes, and usually succeeds. After a failure the cheapest
//! repair that applies is made, and the set is parsed again: supply a missing folder, system header or sibling; else
//! move the failing headers last; else leave them out. Each repair is made a bounded number of times, so this ends.

use super::files::Headers;
use super::libclang::{MAIN_FILE, Unit};
use super::macros;
use crate::api::symbols::Symbols;
use crate::api::{Api, Language, system};
use fuzzwright_intake::Build;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// How often a header may fail before it is left out. A chain of headers that each need the one before takes a few.
const MAX_FAILURES: u32 = 4;

/// What stays the same from one parse to the next.
pub struct Setting<'a> {
    pub headers: &'a Headers,
    pub build: &'a Build,
    pub symbols: &'a Symbols,
    pub resource_dir: &'a Path,
}

pub struct HeaderChoice<'a> {
    setting: &'a Setting<'a>,
    /// Holds the language, the includes and their folders.
    pub api: Api,
    system: Vec<String>,
    /// Indices of the headers that are included directly.
    order: Vec<usize>,
    tried: HashSet<usize>,
    failures: HashMap<usize, u32>,
    /// Source text to parse after the includes. Its errors do not count.
    pub probes: String,
}

/// An error, and the position in the order of the header that led to it.
struct HeaderFault {
    position: Option<usize>,
    message: String,
    described: String,
}

impl<'a> HeaderChoice<'a> {
    pub fn new(setting: &'a Setting<'a>, language: Language, dialect: &str) -> Self {
        let files = &setting.headers.files;
        let include_dirs = setting.headers.dirs.iter().map(|dir| dir.display().to_string()).collect();
        let mut selection = HeaderChoice {
            setting,
            api: Api { language, dialect: dialect.to_owned(), include_dirs, ..Api::default() },
            system: Vec::new(),
            order: Vec::new(),
            tried: HashSet::new(),
            failures: HashMap::new(),
            probes: macros::probes(setting.headers),
        };
        let usable: Vec<usize> = selection.untried().collect();
        let is_root = |index: &usize| !usable.iter().any(|&other| files[other].mentions(&files[*index]));
        selection.append(usable.iter().copied().filter(is_root).collect());
        selection
    }

    /// Repairs the selection until it compiles, which at worst the empty one does. `None` if libclang will not parse.
    pub fn settle(&mut self) -> Option<Unit> {
        loop {
            let (unit, lines) = self.parse()?;
            let entered: HashMap<PathBuf, u32> = unit.inclusions().into_iter().rev().collect();
            let faults = self.faults(&unit, &entered, &lines);
            let reached: HashSet<PathBuf> = entered.keys().filter_map(|path| path.canonicalize().ok()).collect();
            if faults.is_empty() {
                let missed = self.untried().filter(|&index| !reached.contains(&self.setting.headers.files[index].path));
                let missed: Vec<usize> = missed.filter(|&index| self.worth(index) > 0).collect();
                if missed.is_empty() {
                    return Some(unit);
                }
                self.append(missed);
            } else if !self.supply(&faults, &reached) && !self.set_back(&faults) {
                self.api.left_out.insert("the command line".to_owned(), faults[0].described.clone());
                return Some(unit);
            }
        }
    }

    /// Wraps the includes that lead to `file` in `extern "C"`. Returns whether that changed anything.
    pub fn wrap(&mut self, unit: &Unit, file: &Path) -> bool {
        let Some((_, line)) = unit.inclusions().into_iter().find(|(path, _)| path == file) else { return false };
        let text = self.api.prelude(&BTreeSet::new());
        let include = text.lines().nth(line as usize - 1).and_then(|line| line.strip_prefix("#include "));
        let new = include.filter(|include| !self.api.c_includes.iter().any(|known| known == include));
        self.api.c_includes.extend(new.map(str::to_owned));
        new.is_some()
    }

    fn untried(&self) -> impl Iterator<Item = usize> {
        let files = self.setting.headers.files.iter().enumerate();
        let usable =
            files.filter(|(_, file)| !file.is_support && (self.api.language == Language::Cxx || !file.is_cxx_only()));
        usable.map(|(index, _)| index).filter(|index| !self.tried.contains(index))
    }

    /// How many of the library's names a header mentions.
    fn worth(&self, index: usize) -> usize {
        self.setting.headers.files[index].identifiers.iter().filter(|name| self.setting.symbols.mentions(name)).count()
    }

    /// The main header goes first, since others are the most likely to need it and it must win any clash.
    fn append(&mut self, mut indices: Vec<usize>) {
        indices.sort_by_cached_key(|&index| std::cmp::Reverse(self.worth(index)));
        self.tried.extend(&indices);
        self.order.extend(indices);
    }

    fn operand(&self, index: usize) -> String {
        format!("<{}>", self.setting.headers.files[index].name)
    }

    /// The unit, and for each line of the includes the position in the order of the header that it names.
    fn parse(&mut self) -> Option<(Unit, Vec<Option<usize>>)> {
        let own: Vec<String> = self.order.iter().map(|&index| self.operand(index)).collect();
        self.api.includes = self.system.iter().map(|name| format!("<{name}>")).chain(own.iter().cloned()).collect();
        let prelude = self.api.prelude(&BTreeSet::new());
        let position = |line: &str| own.iter().position(|operand| line.strip_prefix("#include ") == Some(operand));
        let language = if self.api.language == Language::C { "-xc" } else { "-xc++" };
        let mut arguments = [language, "-ferror-limit=0", "-fno-spell-checking"].map(String::from).to_vec();
        arguments.push(format!("-resource-dir={}", self.setting.resource_dir.display()));
        arguments.extend(self.api.compile_flags(self.setting.build));
        let unit = Unit::parse(&format!("{prelude}{}", self.probes), &arguments)?;
        Some((unit, prelude.lines().map(position).collect()))
    }

    fn faults(&self, unit: &Unit, entered: &HashMap<PathBuf, u32>, lines: &[Option<usize>]) -> Vec<HeaderFault> {
        let errors = unit.errors().into_iter();
        let faults = errors.filter_map(|(place, message)| {
            let in_main = place.file == Path::new(MAIN_FILE);
            let line = if in_main { Some(place.line) } else { entered.get(&place.file).copied() };
            // A header that leaves a brace open fails only at the end of the main file.
            let unclosed = in_main && message == "expected '}'";
            let position = match line.map(|line| lines.get(line as usize - 1)) {
                Some(Some(position)) => *position,
                Some(None) if unclosed => self.order.len().checked_sub(1),
                Some(None) => return None,
                None => None,
            };
            // A side header that warns against its own use is not worth a warning in every driver.
            let is_side_header = |position: usize| {
                position > 0 && place.file.ends_with(&self.setting.headers.files[self.order[position]].name)
            };
            if message.starts_with("#warning") && !position.is_some_and(is_side_header) {
                return None;
            }
            Some(HeaderFault {
                position,
                described: format!("{}:{}: {message}", place.file.display(), place.line),
                message,
            })
        });
        faults.collect()
    }

    /// Supplies folders and headers that the errors ask for. Returns whether there were any.
    fn supply(&mut self, faults: &[HeaderFault], reached: &HashSet<PathBuf>) -> bool {
        let before = (self.api.include_dirs.len(), self.system.len());
        let mut sibling = None;
        for fault in faults {
            let Some(quoted) = fault.message.split('\'').nth(1) else { continue };
            if fault.message.contains("file not found") {
                let dir = self.setting.headers.folder_with(quoted).map(|dir| dir.display().to_string());
                let new = dir.filter(|dir| !self.api.include_dirs.contains(dir));
                self.api.include_dirs.extend(new);
            } else if let Some(name) = missing_name(&fault.message, quoted) {
                let in_std = self.api.language == Language::Cxx && fault.message.contains("std");
                let header =
                    in_std.then(|| system::cxx_header_for(name)).flatten().or_else(|| system::c_header_for(name));
                if let Some(header) = header {
                    self.system.extend(Some(header).filter(|header| !self.system.contains(header)));
                } else if let (None, Some(position)) = (sibling, fault.position) {
                    let files = &self.setting.headers.files;
                    let declares = |&index: &usize| {
                        files[index].identifiers.contains(name) && !reached.contains(&files[index].path)
                    };
                    sibling = self.untried().find(declares).map(|index| (position, index));
                }
            }
        }
        if before != (self.api.include_dirs.len(), self.system.len()) {
            return true;
        }
        if let Some((position, index)) = sibling {
            self.tried.insert(index);
            self.order.insert(position, index);
        }
        sibling.is_some()
    }

    /// Moves the failing headers last, or leaves out those for which that is no use. Returns whether any header failed.
    fn set_back(&mut self, faults: &[HeaderFault]) -> bool {
        let mut blamed: Vec<(usize, &HeaderFault)> = Vec::new();
        for fault in faults {
            let index = fault.position.map(|position| self.order[position]);
            blamed.extend(
                index.filter(|index| blamed.iter().all(|(known, _)| known != index)).map(|index| (index, fault)),
            );
        }
        let last = self.order.last().copied();
        self.order.retain(|index| blamed.iter().all(|(failed, _)| failed != index));
        // Reversed, so that a header which needs another of the failing ones gets a turn after it.
        for (rank, &(index, fault)) in blamed.iter().enumerate().rev() {
            let failures = self.failures.entry(index).or_default();
            *failures += 1;
            // Later errors may only follow from the first, so only the first header is judged at once.
            let hopeless = rank == 0 && (last == Some(index) || is_final(&fault.message));
            if hopeless || *failures >= MAX_FAILURES {
                self.api.left_out.insert(self.setting.headers.files[index].name.clone(), fault.described.clone());
            } else {
                self.order.push(index);
            }
        }
        !blamed.is_empty()
    }
}

/// Whether no order of includes and no dialect would cure an error.
pub fn is_final(message: &str) -> bool {
    message.contains("file not found") || message.contains("#warning")
}

/// The bare name that `message` says is not declared.
fn missing_name<'m>(message: &str, quoted: &'m str) -> Option<&'m str> {
    let kinds = ["unknown type name", "undeclared", "incomplete", "undefined template", "no template named", "named '"];
    let name = quoted.split('<').next()?.rsplit([' ', ':']).next()?;
    kinds.iter().any(|kind| message.contains(kind)).then(|| name.trim_start_matches("basic_"))
}
