//! Which source files the page holds, and how their lines are marked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Finding, Function, Location, Mark, Report, SourceFile};

/// Source text beyond this many bytes is left out, so that a browser can still open the page.
const MAX_SOURCE_BYTES: usize = 24 << 20;
/// How many lines an excerpt shows on each side.
const CONTEXT: u32 = 3;

pub struct Sources<'a> {
    /// The folder that holds every file, which is left out of the paths shown.
    pub root: PathBuf,
    /// By path: each file whose text is shown, with its number and lines.
    shown: BTreeMap<&'a str, (usize, Vec<&'a str>)>,
    /// By path, in the order of their lines.
    functions: BTreeMap<&'a str, Vec<&'a Function>>,
}

pub struct Line<'a> {
    pub number: u32,
    pub text: &'a str,
    /// Its class, and the sign that shows it without colour.
    pub mark: Option<(&'static str, char)>,
}

impl<'a> Sources<'a> {
    pub fn new(report: &'a Report) -> Self {
        // Inline functions from the system's headers would make the common folder `/`.
        let is_system = |path: &&Path| {
            path.starts_with("/usr/include") || path.starts_with("/usr/lib") || path.starts_with("/usr/bin")
        };
        let own = || report.files.iter().map(|file| Path::new(&file.path)).filter(|path| !is_system(path));
        let root = own()
            .next()
            .and_then(|first| first.ancestors().skip(1).find(|folder| own().all(|path| path.starts_with(folder))));
        let (mut shown, mut room) = (BTreeMap::new(), MAX_SOURCE_BYTES);
        for (number, file) in report.files.iter().enumerate() {
            if let Some(text) = file.text.as_deref().filter(|text| text.len() <= room) {
                room -= text.len();
                shown.insert(file.path.as_str(), (number, text.lines().collect()));
            }
        }
        let mut functions: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
        for function in &report.functions {
            function.location.iter().for_each(|at| functions.entry(&at.file).or_default().push(function));
        }
        functions
            .values_mut()
            .for_each(|list| list.sort_by_key(|function| function.location.as_ref().map(|at| at.line)));
        Self { root: root.filter(|root| root.parent().is_some()).unwrap_or(Path::new("")).to_owned(), shown, functions }
    }

    pub fn short<'p>(&self, path: &'p str) -> &'p str {
        Path::new(path).strip_prefix(&self.root).ok().and_then(Path::to_str).unwrap_or(path)
    }

    /// The file's number in anchors, if its text is shown.
    pub fn number(&self, path: &str) -> Option<usize> {
        Some(self.shown.get(path)?.0)
    }

    pub fn functions(&self, file: &SourceFile) -> &[&Function] {
        self.functions.get(file.path.as_str()).map_or(&[], Vec::as_slice)
    }

    /// The lines round a finding. `None` if they are not known, or the file may have changed since it was made.
    pub fn excerpt(&self, finding: &Finding) -> Option<Vec<Line<'a>>> {
        let Location { file, line } = finding.location.as_ref().filter(|_| !finding.stale && !finding.fixed)?;
        let (_, lines) =
            self.shown.get(file.as_str()).filter(|(_, lines)| (1..=lines.len()).contains(&(*line as usize)))?;
        let near = (1u32..).zip(lines).filter(|(number, _)| number.abs_diff(*line) <= CONTEXT);
        Some(
            near.map(|(number, text)| Line { number, text, mark: (number == *line).then_some(("fault", '>')) })
                .collect(),
        )
    }

    /// A whole file, if its text is shown.
    pub fn lines(&self, file: &SourceFile) -> Option<Vec<Line<'a>>> {
        let (_, lines) = self.shown.get(file.path.as_str())?;
        let marks: BTreeMap<u32, Mark> = file.lines.iter().copied().collect();
        Some(
            (1..)
                .zip(lines)
                .map(|(number, text)| Line { number, text, mark: marks.get(&number).map(appearance) })
                .collect(),
        )
    }
}

fn appearance(mark: &Mark) -> (&'static str, char) {
    match mark {
        Mark::Covered => ("hit", '+'),
        Mark::Partly => ("part", '~'),
        Mark::LazyOnly => ("lazy", 'L'),
        Mark::Uncovered => ("miss", '-'),
    }
}
