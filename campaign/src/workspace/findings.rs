//! Findings on disk: one folder for each cause, which is rewritten by a better diagnosis and never removed.

use super::{Workspace, files};
use crate::text;
use crate::triage::{Diagnosis, Needs, Verdict};
use anyhow::{Context, Result, bail};
use fuzzwright_report::{Frame, Witness};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const RECORD: &str = "finding.json";
const ACCEPTED: &str = "accepted.txt";
const ID_LENGTH: usize = 10;
/// In a list, a shorter start of an id would too often accept a new finding by chance.
const SHORTEST_ID: usize = 4;

/// The rules of findings that only UndefinedBehaviorSanitizer shows: those that reach a size or an index, and the others.
pub(crate) const UNDEFINED_RULES: [&str; 2] = ["undefined-size-or-index", "undefined-behaviour"];

/// What became of a finding when it was last checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposition {
    Open,
    /// A later build of the library does not show it.
    Fixed,
    /// Its input does not fail once the driver keeps a contract that was learned or hinted later.
    Withdrawn,
}

/// What a finding was last checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub library: String,
    pub hints: String,
    pub driver: u64,
}

/// `finding.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingRecord {
    pub id: String,
    pub cause: String,
    pub verdict: Verdict,
    pub kind: String,
    pub function: String,
    pub reason: String,
    pub needs: Needs,
    pub driver: String,
    pub lazy: bool,
    /// The reproducer's file name.
    pub reproducer: Option<String>,
    pub stack: Vec<Frame>,
    pub fate: Disposition,
    pub basis: Basis,
    /// The triage rule that decided the verdict.
    #[serde(default)]
    pub rule: Option<String>,
    #[serde(default)]
    pub witness: Option<Witness>,
    /// For a suspect, the step that is in doubt. Suspects that share it are reported as one.
    #[serde(default)]
    pub doubted: Option<String>,
}

/// The files that go with a record.
pub struct Evidence<'a> {
    pub input: &'a [u8],
    pub reproducer: Option<&'a str>,
    pub report: &'a str,
}

impl<'a> Evidence<'a> {
    pub(crate) fn of(diagnosis: &'a Diagnosis) -> Self {
        Self { input: &diagnosis.input, reproducer: diagnosis.reproducer.as_deref(), report: &diagnosis.report }
    }
}

/// The id of the finding with this cause.
pub fn id_of(cause: &str) -> String {
    files::digest([cause])[..ID_LENGTH].to_owned()
}

/// Where a wrong result keeps the property that it breaks.
pub(crate) fn property_path(workspace: &Workspace, id: &str) -> PathBuf {
    workspace.path("findings").join(id).join("property.json")
}

impl FindingRecord {
    /// Lower is better: the order of a report, and which of two diagnoses of one cause is kept.
    pub fn rank(&self) -> (bool, u8, bool, bool) {
        let verdict = match self.verdict {
            Verdict::Bug => 0,
            Verdict::Suspect if self.rule.as_deref() == Some(UNDEFINED_RULES[1]) => 2,
            Verdict::Suspect => 1,
            Verdict::Resource => 3,
        };
        (self.fate != Disposition::Open, verdict, self.lazy, self.needs != Needs::Data)
    }

    /// Whether the usual build passes its input, so that only a run with UndefinedBehaviorSanitizer can check it.
    pub(crate) fn needs_ubsan(&self) -> bool {
        self.rule.as_deref().is_some_and(|rule| UNDEFINED_RULES.contains(&rule))
    }

    /// Whether nothing crashes, and its input is a document for which a property does not hold.
    pub(crate) fn is_wrong_result(&self) -> bool {
        self.kind == fuzzwright_triage::results::KIND
    }

    pub fn verdict_word(&self) -> &'static str {
        match self.verdict {
            Verdict::Bug => "bug",
            Verdict::Suspect => "suspect",
            Verdict::Resource => "resource",
        }
    }

    fn file(&self, workspace: &Workspace, name: &str) -> PathBuf {
        workspace.path("findings").join(&self.id).join(name)
    }

    pub fn input_path(&self, workspace: &Workspace) -> PathBuf {
        self.file(workspace, "input")
    }

    pub fn report_path(&self, workspace: &Workspace) -> PathBuf {
        self.file(workspace, "report.txt")
    }

    pub fn reproducer_path(&self, workspace: &Workspace) -> Option<PathBuf> {
        self.reproducer.as_ref().map(|name| self.file(workspace, name))
    }

    /// Writes the record last, so that a finding is never listed without its files.
    pub fn save_with(&self, workspace: &Workspace, evidence: &Evidence) -> Result<()> {
        files::write_durably(&self.input_path(workspace), evidence.input)?;
        files::write(&self.report_path(workspace), text::printable(evidence.report))?;
        if let (Some(path), Some(source)) = (self.reproducer_path(workspace), evidence.reproducer) {
            files::write_durably(&path, source)?;
        }
        self.save(workspace)
    }

    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        files::write_durably(&self.file(workspace, RECORD), files::to_json(self)?)
    }
}

/// Every finding, best first.
pub fn load(workspace: &Workspace) -> Result<Vec<FindingRecord>> {
    let mut records = Vec::new();
    for folder in files::list(&workspace.path("findings")).into_iter().filter(|path| path.is_dir()) {
        records.extend(files::read_json::<FindingRecord>(&folder.join(RECORD))?);
    }
    records.sort_by_key(FindingRecord::rank);
    Ok(records)
}

/// The one finding whose id starts with `prefix`.
pub fn find(workspace: &Workspace, prefix: &str) -> Result<FindingRecord> {
    let mut records = load(workspace)?;
    records.retain(|record| !prefix.is_empty() && record.id.starts_with(prefix));
    let name = text::shell_word(workspace.name());
    match records.len() {
        0 => bail!("there is no finding `{prefix}` in {name}; `fuzzwright report {name}` lists their ids"),
        1 => Ok(records.remove(0)),
        several => bail!("{several} findings have ids that start with `{prefix}`; give more of the id"),
    }
}

/// The ids in the workspace's list of accepted findings, and in the user's own list if there is one.
pub fn accepted(workspace: &Workspace, list: Option<&Path>) -> Result<BTreeSet<String>> {
    Ok(Accepted::read(workspace, list)?.ids)
}

/// What the lists of accepted findings say.
#[derive(Default)]
pub struct Accepted {
    pub ids: BTreeSet<String>,
    /// A message for each line that accepts nothing.
    pub warnings: Vec<String>,
}

impl Accepted {
    /// Reads the workspace's list, and the user's own if there is one.
    pub fn read(workspace: &Workspace, list: Option<&Path>) -> Result<Self> {
        let known: Vec<_> = load(workspace)?.into_iter().map(|record| record.id).collect();
        let (mut accepted, own) = (Self::default(), workspace.path(ACCEPTED));
        accepted.add(&own, &files::read_optional(&own)?.unwrap_or_default(), &known);
        if let Some(list) = list {
            let missing = || format!("cannot read {}; `fuzzwright accept --file` makes such a list", list.display());
            accepted.add(list, &std::fs::read(list).with_context(missing)?, &known);
        }
        Ok(accepted)
    }

    /// A line starts with an id, or with the start of a `known` one. More whole ids may follow, and then any words.
    fn add(&mut self, path: &Path, bytes: &[u8], known: &[String]) {
        let is_id = |word: &str| word.len() == ID_LENGTH && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        for (number, line) in (1..).zip(text::decode(bytes).replace("\r\n", "\n").split(['\n', '\r'])) {
            let line = line.split('#').next().unwrap_or_default().to_lowercase();
            let words = line.split(|c: char| c.is_whitespace() || ",\"'\u{feff}".contains(c));
            let mut words = words.map(|word| word.trim_end_matches([':', ';'])).filter(|word| !word.is_empty());
            let Some(first) = words.next() else { continue };
            let matching: Vec<_> = known.iter().filter(|id| id.starts_with(first)).collect();
            let id = match matching[..] {
                _ if is_id(first) => first,
                [only] if first.len() >= SHORTEST_ID => only,
                _ => {
                    self.warnings.push(format!(
                        "line {number} of {} accepts nothing: `{}` does not name one finding; start the line with all \
                         {ID_LENGTH} characters of an id, or with # for a comment",
                        path.display(),
                        text::one_line(first, 40)
                    ));
                    continue;
                }
            };
            self.ids.extend([id].into_iter().chain(words.take_while(|word| is_id(word))).map(str::to_owned));
        }
    }
}

/// Adds a finding to a list of accepted ones, by default the workspace's. Returns the list's path.
pub fn accept(workspace: &Workspace, record: &FindingRecord, list: Option<&Path>) -> Result<PathBuf> {
    let path = list.map_or_else(|| workspace.path(ACCEPTED), Path::to_owned);
    let bytes = files::read_optional(&path)?.unwrap_or_default();
    let mut listed = Accepted::default();
    listed.add(&path, &bytes, &[]);
    if !listed.ids.contains(&record.id) {
        let about = text::one_line(&format!("{} in {}", record.kind, record.function), 100);
        files::write_durably(&path, with_line(bytes, &format!("{}  # {about}", record.id)))?;
    }
    Ok(path)
}

/// Keeps the user's bytes, whatever their comments are written in. Only UTF-16 cannot be added to as it is.
fn with_line(mut list: Vec<u8>, line: &str) -> Vec<u8> {
    if encoding_rs::Encoding::for_bom(&list).is_some_and(|(encoding, _)| !encoding.is_ascii_compatible()) {
        list = text::decode(&list).into_bytes();
    }
    list.extend(list.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
    [&list[..], line.as_bytes(), b"\n"].concat()
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Disposition as Fate;

/// The name under which it was released.
#[doc(hidden)]
pub use self::FindingRecord as Record;

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [&str; 2] = ["12ab34cd56", "12ac000000"];

    fn read(bytes: &[u8]) -> (Vec<String>, Vec<String>) {
        let mut accepted = Accepted::default();
        accepted.add(Path::new("list"), bytes, &IDS.map(str::to_owned));
        (Vec::from_iter(accepted.ids), accepted.warnings)
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved_and_can_be_added_to() {
        let utf16: Vec<_> = "\u{feff}12ab34cd56\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for list in [
            &b"# known\n\n 12ab34cd56  # a crash\n"[..],
            b"\xef\xbb\xbf12ab34cd56#a crash\r\n",
            b"# Jos\xe9\r12AB34CD56\r",
            b"\"12ab34cd56\",a crash",
            b"12ab",
            &utf16,
        ] {
            assert_eq!(read(list), (vec![IDS[0].to_owned()], vec![]), "{list:?}");
            let longer = with_line(list.to_vec(), IDS[1]);
            assert_eq!(read(&longer).0, IDS);
            assert!(longer.starts_with(list) || list == utf16);
        }
        assert_eq!(read(b"12ab34cd56, 12ac000000").0, IDS);
    }

    #[test]
    fn a_line_that_accepts_nothing_is_pointed_out() {
        for line in ["12a", "ffff", "12ab34cd567", "bug 12ab34cd56", "// 12ab34cd56", ";12ab34cd56"] {
            let (ids, warnings) = read(format!("# known\r\n{line}\r\n").as_bytes());
            assert!(ids.is_empty() && warnings[0].starts_with("line 2 of list accepts nothing"), "{line}");
        }
    }
}
