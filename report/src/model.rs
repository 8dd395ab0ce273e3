//! A report as plain data. `report --json` prints it, less the bulky text that only the HTML page shows.
//!
//! Every string here may come from the library and is held raw: each renderer escapes it. Workspace paths are relative
//! to the workspace. Fields may be added, never removed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The library's file name, without its extension.
    pub library: String,
    /// The workspace as the user named it, for commands that a report suggests.
    pub workspace: String,
    /// Why the figures below promise less than they seem to, gravest first.
    pub warnings: Vec<Warning>,
    /// Bugs first, and among them those that odd data alone causes.
    pub findings: Vec<Finding>,
    /// Failures that are saved, and that the next `fuzz` will examine.
    pub unexamined: usize,
    /// Failures that turned out to be a driver's misuse of the library.
    pub explained: Vec<Explained>,
    /// Every defined function, highest priority first, then the public ones that are only declared.
    pub functions: Vec<Function>,
    pub drivers: Vec<Driver>,
    pub coverage: EdgeCounts,
    /// Absent without recorded usage, and until it has been replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Absent unless the last run had `--base`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<Changed>,
    /// By path. Empty without debug info.
    pub files: Vec<SourceFile>,
    /// The untaken branches that guard the most code, most first.
    pub blockers: Vec<Blocker>,
    pub time: Accounts,
    /// Things that a reader should know, such as why lazy drivers were left out.
    pub notes: Vec<String>,
    /// What experiments taught, as TOML.
    #[serde(skip)]
    pub learned_contracts: String,
    /// Every contract, as TOML.
    #[serde(skip)]
    pub contracts: String,
}

/// The functions that are not as in the base, by whether public calls have run them on this build.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Changed {
    pub reached: Vec<String>,
    pub unreached: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// A word for programs, such as `time-lost`.
    pub kind: String,
    /// The cause and the cure.
    pub message: String,
}

impl Report {
    /// The functions that were missed, by cause, and the commonest cause first.
    pub(crate) fn missed(&self) -> Vec<(&str, Vec<&str>)> {
        let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
        for (name, reason) in self.functions.iter().filter_map(|it| Some((&it.name, it.reason.as_ref()?))) {
            match groups.iter_mut().find(|(other, _)| other == reason) {
                Some((_, names)) => names.push(name),
                None => groups.push((reason, vec![name])),
            }
        }
        groups.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
        groups
    }

    /// What was explained away in entry and sequence drivers, and what in lazy ones.
    pub(crate) fn explained_by_kind(&self) -> (Vec<&Explained>, Vec<&Explained>) {
        let is_lazy = |name: &String| self.drivers.iter().any(|driver| driver.name == *name && driver.kind == "lazy");
        self.explained.iter().partition(|explained| !is_lazy(&explained.driver))
    }
}

impl Warning {
    /// The kind that makes a run fail.
    pub const NOTHING_FUZZED: &str = "nothing-fuzzed";
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// The same for one cause in any workspace and any build, so it serves as a fingerprint.
    pub id: String,
    /// `bug`, `suspect` or `resource`.
    pub verdict: String,
    /// The sanitizer's word, such as `heap-buffer-overflow`.
    pub kind: String,
    /// The first library frame.
    pub function: String,
    pub driver: String,
    pub input: String,
    pub reproducer: Option<String>,
    /// Why it has this verdict.
    pub reason: String,
    /// The name of the triage rule that decided.
    pub rule: Option<String>,
    pub witness: Option<Witness>,
    /// The sentences of the library's documentation on which the contract of the failing call rests.
    pub documentation: Vec<String>,
    /// For a suspect, the other failures that rest on the same doubt.
    pub also: Vec<FoldedSuspect>,
    /// `data` if an odd document is enough, `arguments` if it takes odd arguments or an odd order of calls.
    pub needs: String,
    /// Where the first library frame is.
    pub location: Option<Location>,
    /// Innermost first.
    pub stack: Vec<Frame>,
    /// Listed as known, so it does not fail a build.
    pub accepted: bool,
    /// It needs an allocation, a read or a write to fail first.
    pub injected: bool,
    /// For a bug that has been tried on `--base`, whether that fails too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_base: Option<bool>,
    /// Found on an earlier build of the library, and not yet checked against this one.
    pub stale: bool,
    /// Found on an earlier build of the library, and gone from this one.
    pub fixed: bool,
    /// The text of the line at `location`, if the source can be read.
    pub source_line: Option<String>,
    #[serde(skip)]
    pub sanitizer_report: String,
    #[serde(skip)]
    pub reproducer_source: Option<String>,
    #[serde(skip)]
    pub input_bytes: Vec<u8>,
}

impl Finding {
    /// Whether this finding makes a command exit with status 1.
    pub fn fails_build(&self) -> bool {
        self.verdict == "bug" && !self.accepted && !self.fixed && !self.stale && self.in_base != Some(true)
    }
}

/// A suspect that is reported under another. Commands still take its id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FoldedSuspect {
    pub id: String,
    pub kind: String,
    pub function: String,
}

/// A program that passes, and is as near as can be to one that fails.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// One call a line.
    pub program: String,
    /// A sentence on how the failing program differs.
    pub difference: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub location: Option<Location>,
    pub in_library: bool,
}

/// A failure that became a contract and not a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explained {
    pub function: String,
    pub kind: String,
    pub driver: String,
    pub evidence: String,
    /// The name of the triage rule that decided.
    #[serde(default)]
    pub rule: Option<String>,
    /// The input that failed, within the workspace.
    #[serde(default)]
    pub input: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Function {
    pub name: String,
    pub public: bool,
    /// An entry or sequence driver executed it.
    pub covered: bool,
    /// Why no driver calls it or, once its drivers have run, why none got to.
    pub skipped: Option<String>,
    /// For a public function that is not `covered`, why not.
    pub reason: Option<String>,
    /// A lazy driver executed it.
    pub covered_lazily: bool,
    pub signature: String,
    pub location: Option<Location>,
    pub priority: u64,
    pub blocks: u32,
    /// Through public calls.
    pub blocks_covered: u32,
    /// By lazy drivers and no others.
    pub blocks_lazy_only: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Driver {
    pub name: String,
    /// `entry`, `sequence` or `lazy`.
    pub kind: String,
    pub entries: Vec<String>,
    /// `kept` or `rejected`.
    pub status: String,
    /// Why it was rejected, or what it did to be kept.
    pub reason: String,
    /// `None` until it has been compiled. One that is older than its source is rebuilt when it is next needed.
    pub binary: Option<String>,
    pub executions: u64,
    pub cpu_seconds: f64,
    /// Its part of all drivers' time, from 0 to 1.
    pub share: f64,
    /// Why the scheduler gave it that share.
    pub share_reason: String,
    pub inputs: usize,
    pub failures: u64,
    pub edges: usize,
    /// Edges that no other driver of its sort, public or lazy, covers.
    pub unique_edges: usize,
    pub source: String,
    /// The driver as C or C++, or a lazy driver's plan.
    #[serde(skip)]
    pub source_text: String,
}

/// Counted in edges: the counters that libFuzzer sees.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EdgeCounts {
    pub edges: usize,
    /// Through public calls.
    pub covered: usize,
    /// By lazy drivers and no others.
    pub lazy_only: usize,
    pub timeline: Vec<Sample>,
}

/// What was made of the calls that the library's own tests were recorded to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The calls of public functions that succeeded.
    pub recorded: u64,
    /// Those that a driver made again, with the same result.
    pub replayed: u64,
    /// The rest, commonest reason first.
    pub unreplayed: Vec<Unreplayed>,
    /// How many recorded programs are fuzzed.
    pub programs: usize,
    /// The edges that the tests themselves cover.
    pub tests_edges: usize,
    /// Those that only the tests cover, and only the drivers.
    pub tests_only: usize,
    pub fuzzing_only: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unreplayed {
    /// A word for programs, such as `unknown-object`.
    pub kind: String,
    pub reason: String,
    pub calls: u64,
    /// The functions that account for the most.
    pub functions: Vec<String>,
}

impl Usage {
    pub fn sentences(&self) -> Vec<String> {
        let Self { recorded, replayed, programs, tests_edges, tests_only, fuzzing_only, .. } = self;
        let (percent, programs) =
            (100 * replayed / recorded.max(&1), fuzzwright_model::text::count(*programs, "program"));
        let coverage = format!(
            "The tests cover at least {tests_edges} edges; fuzzing adds {fuzzing_only}, and lacks {tests_only} of theirs"
        );
        let calls =
            format!("Replayed: {replayed} of {recorded} recorded calls ({percent}%), with {programs} kept for fuzzing");
        [Some(calls), (*tests_edges > 0).then_some(coverage)].into_iter().flatten().collect()
    }
}

/// Coverage after so many seconds, over all runs on this build of the library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub covered: usize,
    pub lazy_only: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SourceFile {
    pub path: String,
    pub blocks: u32,
    pub blocks_covered: u32,
    pub blocks_lazy_only: u32,
    /// The lines on which a block starts, in order.
    #[serde(skip)]
    pub lines: Vec<(u32, Mark)>,
    /// `None` if the file cannot be read, or the report was built without sources.
    #[serde(skip)]
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Covered,
    /// Public calls reached some of the line's blocks.
    Partly,
    LazyOnly,
    Uncovered,
}

/// A branch that public calls reached and never took.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Blocker {
    pub function: String,
    pub location: Option<Location>,
    pub source_line: Option<String>,
    /// The uncovered blocks behind it.
    pub blocks: usize,
}

/// Where the time went, in seconds of one job, over all runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounts {
    pub fuzzing: f64,
    /// Crashes, timeouts, and starting drivers again after them.
    pub failures: f64,
    pub triage: f64,
    /// Planning and compiling inside `--time`.
    pub compiling: f64,
    /// Choosing drivers and inputs, starting drivers, and storing what they find.
    pub scheduling: f64,
}

impl Accounts {
    pub fn rows(&self) -> [(&'static str, f64); 5] {
        [
            ("fuzzing", self.fuzzing),
            ("crashes, timeouts and restarts", self.failures),
            ("triage", self.triage),
            ("compiling", self.compiling),
            ("scheduling", self.scheduling),
        ]
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            fuzzing: self.fuzzing - earlier.fuzzing,
            failures: self.failures - earlier.failures,
            triage: self.triage - earlier.triage,
            compiling: self.compiling - earlier.compiling,
            scheduling: self.scheduling - earlier.scheduling,
        }
    }

    pub fn total(&self) -> f64 {
        self.rows().iter().map(|(_, seconds)| seconds).sum()
    }
}
