//! Answers triage's questions with a real driver, symbolizer and compiler. The rules are in their own crate.

pub mod lazy;

pub use fuzzwright_triage::{Diagnosis, Lesson, LibraryFrames, Needs, Outcome, Verdict};

use crate::crash::{Frame, SanitizerReport, Symbolizer};
use crate::process::{Probe, ProbeOptions, Prober};
use anyhow::{Context, Result};
use fuzzwright_model::contract::Contracts;
use fuzzwright_model::library::Library;
use fuzzwright_model::plan::Plan;
use fuzzwright_model::trace::Trace;
use fuzzwright_triage::Case;
use fuzzwright_triage::oracle::{Oracle, TimeLeft, Variant};
use fuzzwright_triage::recording::{RecordingOracle, Writer};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long experiments may go on past the deadline, rather than have their work thrown away.
const GRACE: Duration = Duration::from_secs(1);

/// The variable that names a file in which to record what the oracle answers.
const RECORD: &str = "FUZZWRIGHT_RECORD";
static WRITER: LazyLock<Mutex<Writer>> = LazyLock::new(Mutex::default);

/// Compiles a reproducer and runs it against the library without hooks. Gives its report and stack if it fails.
pub type Confirm<'a> = dyn FnMut(&str) -> Result<Option<(SanitizerReport, Vec<Frame>)>> + 'a;

/// All that is needed to examine one driver's failures.
pub struct Bench<'a> {
    pub library: &'a Library,
    pub contracts: &'a Contracts,
    /// The plan that `binary` was built from, which may be older than `contracts`.
    pub plan: &'a Plan,
    pub binary: &'a Path,
    pub prober: &'a mut Prober,
    pub symbolizer: &'a mut Symbolizer,
    pub confirm: &'a mut Confirm<'a>,
    /// The verdict of the finding with this cause, if there is one that need not be looked at again.
    pub known: &'a dyn Fn(&str) -> Option<Verdict>,
    /// The functions whose contracts have changed since `plan` was made.
    pub outdated: &'a BTreeSet<String>,
    /// Whether the input was seen to leak. Looking for leaks takes most of a run that passes.
    pub leaked: bool,
    /// After this, only the work that the verdict depends on is done, and not for long.
    pub deadline: Instant,
}

/// A driver's processes, as an oracle.
pub struct Live<'l, 'a> {
    binary: &'a Path,
    prober: &'l mut Prober,
    symbolizer: &'l mut Symbolizer,
    deadline: Instant,
    /// What reproducers take. A lazy driver has none.
    program: Option<(&'a Plan, &'a Library, &'l mut Confirm<'a>)>,
    /// Runs a reproducer against the build that checks its callers.
    checked: Option<&'l mut Confirm<'a>>,
    tells_lines_apart: bool,
}

impl<'a> Bench<'a> {
    /// What is to be judged, and what answers for it.
    pub fn split(&mut self) -> (Case<'a>, Live<'_, 'a>) {
        let Self { library, contracts, plan, binary, known, outdated, leaked, deadline, .. } = *self;
        let (prober, symbolizer, program) =
            (&mut *self.prober, &mut *self.symbolizer, Some((plan, library, &mut *self.confirm)));
        let live = Live { binary, prober, symbolizer, deadline, program, checked: None, tells_lines_apart: false };
        (Case { library, contracts, plan, known, outdated, leaked }, live)
    }
}

pub fn examine(bench: &mut Bench, input: &[u8]) -> Result<Outcome> {
    let (case, mut live) = bench.split();
    fuzzwright_triage::examine(&case, input, &mut live)
}

/// The same in a campaign, where there is a `checked` build to ask, and perhaps a recording to add to.
pub(crate) fn examine_fully<'a>(
    bench: &mut Bench<'a>,
    checked: &mut Confirm<'a>,
    has_base: bool,
    input: &[u8],
) -> Result<Outcome> {
    let (case, mut live) = bench.split();
    (live.checked, live.tells_lines_apart) = (Some(checked), has_base);
    let Some(path) = std::env::var_os(RECORD) else { return fuzzwright_triage::examine(&case, input, &mut live) };
    let mut recorder = RecordingOracle::new(&mut live, &case, input);
    let outcome = fuzzwright_triage::examine(&case, input, &mut recorder)?;
    if outcome.ruling().is_some() {
        let mut writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = writer.encode(&case, recorder.answers)?;
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(&bytes))
            .with_context(|| format!("cannot add to {}; give {RECORD} another file", path.display()))?;
    }
    Ok(outcome)
}

impl Oracle for Live<'_, '_> {
    fn run(&mut self, input: &[u8], how: ProbeOptions) -> Result<Probe> {
        self.prober.run(input, how)
    }

    fn frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>> {
        self.symbolizer.frames(self.binary, addresses)
    }

    fn render(&mut self, report: &SanitizerReport) -> Result<String> {
        self.symbolizer.render(self.binary, report)
    }

    fn reproducer(&mut self, trace: &Trace, about: &[String]) -> Result<String> {
        let Some((plan, library, _)) = &self.program else { anyhow::bail!("a lazy driver has no reproducers") };
        Ok(fuzzwright_synth::emit::reproducer(plan, trace, &library.api, about))
    }

    fn confirm(&mut self, reproducer: &str, against: Variant) -> Result<Option<(SanitizerReport, Vec<Frame>)>> {
        match (against, &mut self.program, &mut self.checked) {
            (Variant::Plain, Some((_, _, run)), _) | (Variant::Checked, _, Some(run)) => run(reproducer),
            _ => Ok(None),
        }
    }

    fn tells_lines_apart(&self) -> bool {
        self.tells_lines_apart
    }

    fn time_left(&mut self) -> TimeLeft {
        match Instant::now().checked_duration_since(self.deadline) {
            None => TimeLeft::Plenty,
            Some(over) if over < GRACE => TimeLeft::Little,
            Some(_) => TimeLeft::None,
        }
    }
}
