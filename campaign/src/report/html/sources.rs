//! Coverage by file and function, with the source lines marked, and links to those lines from the rest of the page.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::page::{Page, grouped};
use crate::report::{Function, Location, Mark, Report, SourceFile};

/// Source text beyond this many bytes is left out, so that a browser can still open the page.
const MAX_SOURCE_BYTES: usize = 24 << 20;
/// How many lines an excerpt shows on each side.
const CONTEXT: u32 = 3;

pub struct Sources<'a> {
    /// The folder that holds every file, which is left out of the paths shown.
    root: PathBuf,
    /// By path: each file whose text is shown, with its number and lines.
    shown: BTreeMap<&'a str, (usize, Vec<&'a str>)>,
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
        Self { root: root.filter(|root| root.parent().is_some()).unwrap_or(Path::new("")).to_owned(), shown }
    }

    fn short<'p>(&self, path: &'p str) -> &'p str {
        Path::new(path).strip_prefix(&self.root).ok().and_then(Path::to_str).unwrap_or(path)
    }

    /// `file:line`, as a link if the file is shown.
    pub fn place(&self, page: &mut Page, location: &Option<Location>) {
        let Some(Location { file, line }) = location else { return };
        page.element("span", &[("class", "place")], |page| {
            match self.shown.get(file.as_str()) {
                Some((number, _)) => {
                    page.link(&format!("file-{number}:{line}"), &format!("{}:{line}", self.short(file)))
                }
                None => page.element("span", &[("title", file)], |page| {
                    page.text(&format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)));
                }),
            };
        });
    }

    /// Writes the lines round a place. `false` if they are not known.
    pub fn excerpt(&self, page: &mut Page, Location { file, line }: &Location) -> bool {
        let Some((_, lines)) =
            self.shown.get(file.as_str()).filter(|(_, lines)| (1..=lines.len()).contains(&(*line as usize)))
        else {
            return false;
        };
        page.element("pre", &[("class", "source")], |page| {
            page.element("code", &[], |page| {
                for (number, text) in (1u32..).zip(lines).filter(|(number, _)| number.abs_diff(*line) <= CONTEXT) {
                    write_line(page, number, text, (number == *line).then_some(("fault", '>')));
                }
            });
        });
        true
    }
}

pub fn section(page: &mut Page, report: &Report, sources: &Sources) {
    if report.files.is_empty() {
        page.note("The bitcode has no debug info, so there are no files or lines to show. Compile it with `-g`. The ranking shows coverage by function.");
        return;
    }
    let mut functions: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
    for function in &report.functions {
        functions.entry(function.location.as_ref().map_or("", |location| &location.file)).or_default().push(function);
    }
    page.element("p", &[("class", "legend source")], |page| {
        let marks = [
            (Mark::Covered, "through public calls"),
            (Mark::Partly, "in part"),
            (Mark::LazyOnly, "by lazy drivers only"),
            (Mark::Uncovered, "never ran"),
        ];
        for (mark, meaning) in marks {
            let (class, sign) = appearance(mark);
            page.leaf("span", class, &format!("{sign} {meaning}"));
        }
    });
    if sources.root != Path::new("") {
        page.note(&format!("Paths are relative to `{}`.", sources.root.display()));
    }
    for (number, file) in report.files.iter().enumerate() {
        page.element("details", &[("class", "row"), ("id", &format!("file-{number}"))], |page| {
            page.element("summary", &[], |page| {
                page.leaf("code", "name", sources.short(&file.path));
                page.leaf("span", "aside", &format!("{} blocks", grouped(file.blocks.into())));
                page.bar(file.blocks_covered, file.blocks_lazy_only, file.blocks);
            });
            let mut functions = functions.remove(file.path.as_str()).unwrap_or_default();
            functions.sort_by_key(|function| function.location.as_ref().map(|location| location.line));
            page.table(&["Function", "Where", "#Blocks", "Covered"], functions, |page, function| {
                page.leaf("td", "name", &function.name).cell(|page| sources.place(page, &function.location));
                page.number_cell(function.blocks.into());
                page.cell(|page| _ = page.bar(function.blocks_covered, function.blocks_lazy_only, function.blocks));
            });
            write_text(page, file, sources);
        })
        .markup("\n");
    }
}

fn write_text(page: &mut Page, file: &SourceFile, sources: &Sources) {
    let Some((_, lines)) = sources.shown.get(file.path.as_str()) else {
        page.note(if file.text.is_some() {
            "The source is left out, to keep this page small."
        } else {
            "The source could not be read."
        });
        return;
    };
    let marks: BTreeMap<u32, Mark> = file.lines.iter().copied().collect();
    page.element("pre", &[("class", "source")], |page| {
        page.element("code", &[], |page| {
            (1..)
                .zip(lines)
                .for_each(|(number, text)| write_line(page, number, text, marks.get(&number).copied().map(appearance)));
        });
    });
}

/// A mark's class, and the sign that shows it without colour.
fn appearance(mark: Mark) -> (&'static str, char) {
    match mark {
        Mark::Covered => ("hit", '+'),
        Mark::Partly => ("part", '~'),
        Mark::LazyOnly => ("lazy", 'L'),
        Mark::Uncovered => ("miss", '-'),
    }
}

/// Only a marked line is an element, which keeps a large library's page quick to load.
fn write_line(page: &mut Page, number: u32, text: &str, mark: Option<(&str, char)>) {
    match mark {
        Some((class, sign)) => page.leaf("span", class, &format!("{number:5} {sign} {text}\n")),
        None => page.text(&format!("{number:5}   {text}\n")),
    };
}
