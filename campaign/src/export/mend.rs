//! Keeps a harness clear of one failure: by a repair if triage finds misuse, and otherwise by leaving something out.

use super::cuts::{self, Cut, Omission};
use super::draft::Outgoing;
use super::stand::{Question, Stand};
use crate::compile::Compiler;
use crate::process::{FailureKind, Sandbox};
use crate::progress::Progress;
use crate::project::{Driver, Knowledge, Roster};
use crate::text::one_line;
use crate::triage::{Lesson, Outcome, Verdict};
use crate::workspace::files::{self, checksum};
use crate::workspace::findings::{self, Disposition, Evidence, FindingRecord};
use crate::workspace::queue::QueuedFailure;
use anyhow::Result;
use fuzzwright_analyzer::contract::{Contracts, Fact, Source};
use fuzzwright_model::script;
use fuzzwright_synth::plan::Plan;
use fuzzwright_triage::Reduced;
use fuzzwright_wire::input::{Input, call_key};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The most that cutting one failure down may take, and its triage.
const REDUCING: Duration = Duration::from_millis(1500);
const TRIAGE: Duration = Duration::from_secs(3);
/// After this many recorded programs have failed in one way, the failing call goes from all of them.
const PROGRAMS: u32 = 3;
/// A leak that is back after this many cuts has more ways in than a soak will find.
const LEAKS: u32 = 5;

/// What all the harnesses of an export share.
pub struct Shop<'a> {
    pub compiler: &'a Compiler<'a>,
    pub sandbox: &'a Sandbox,
    pub progress: &'a dyn Progress,
    /// The open findings, by cause.
    pub findings: HashMap<String, FindingRecord>,
    /// What is learned here is not saved, since a campaign may be running. The failure is queued for it instead.
    knowledge: Knowledge,
    contracts: Contracts,
    roster: Roster,
    /// The functions that this export's drivers do without.
    shunned: Contracts,
}

/// A failing input of a harness's driver.
#[derive(Clone, Copy)]
pub struct Lapse<'a> {
    pub input: &'a [u8],
    pub kind: FailureKind,
    /// The workspace does not have it yet.
    pub is_new: bool,
}

#[derive(Debug, PartialEq)]
pub enum Mended {
    Changed,
    NotReproduced,
    /// Data alone shows it. Holds whether it is a proven bug or a hang, which are the library's to mend.
    Open(bool),
}

/// Mends one harness.
pub struct Mender<'s, 'a> {
    pub shop: &'s mut Shop<'a>,
    stand: Option<Stand<'a>>,
    /// By cause, the calls of each program that has met it.
    met: HashMap<String, Vec<Vec<String>>>,
    /// Triage is slower than leaving something out, so it stops at this time.
    pub triage_until: Instant,
}

impl<'a> Shop<'a> {
    pub fn new(
        compiler: &'a Compiler,
        sandbox: &'a Sandbox,
        roster: &Roster,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let knowledge = Knowledge::load(compiler.project)?;
        let open = findings::load(&compiler.project.workspace)?.into_iter().filter(|it| it.fate == Disposition::Open);
        let findings = open.filter(|record| !record.lazy).map(|record| (record.cause.clone(), record)).collect();
        let (contracts, roster) = (knowledge.contracts(), roster.clone());
        Ok(Self { compiler, sandbox, progress, findings, knowledge, contracts, roster, shunned: Contracts::default() })
    }

    /// Gives the harness the plan that the lessons so far make. Says whether that changes it.
    pub fn refresh(&self, harness: &mut Outgoing) -> bool {
        let Some(plan) = self.driver(harness.name()).and_then(Driver::plan).filter(|plan| **plan != harness.whole)
        else {
            return false;
        };
        let before = harness.plan();
        harness.whole = plan.clone();
        let after = harness.plan();
        harness.sketch.iter_mut().for_each(|sketch| sketch.fit(&after));
        after != before
    }

    fn learn(&mut self, lesson: &Lesson) {
        if self.knowledge.suppose(&lesson.contracts) {
            self.replan();
        }
    }

    /// Has the drivers find another way than through these functions.
    pub fn shun(&mut self, functions: impl IntoIterator<Item = String>) {
        for function in functions {
            let exclusion = Fact::new("it takes too many lines".to_owned(), Source::User);
            self.shunned.functions.entry(function).or_default().exclude = Some(exclusion);
        }
        self.replan();
    }

    fn replan(&mut self) {
        self.contracts = self.knowledge.contracts();
        self.contracts.overlay(&self.shunned);
        self.roster = self.roster.replanned(self.compiler.project, &self.knowledge, &self.contracts);
    }

    /// A driver as it is planned by now.
    pub fn driver(&self, name: &str) -> Option<&Driver> {
        self.roster.drivers.iter().find(|driver| driver.name == name)
    }

    /// The failure in a few words, with its finding if it has one.
    fn describe(&self, reduced: &Reduced) -> String {
        let failure = format!("{} in {}", reduced.kind, one_line(&reduced.function, 60));
        match self.findings.get(&reduced.cause) {
            Some(record) => format!("{failure} ({} {})", record.verdict_word(), record.id),
            None => format!("{failure} (unexplained)"),
        }
    }
}

impl<'s, 'a> Mender<'s, 'a> {
    pub fn new(shop: &'s mut Shop<'a>, triage_until: Instant) -> Self {
        Self { shop, stand: None, met: HashMap::new(), triage_until }
    }

    pub fn mend(&mut self, harness: &mut Outgoing, lapse: Lapse) -> Result<Mended> {
        let Some((input, reduced)) = self.reduce(harness, lapse)? else { return Ok(Mended::NotReproduced) };
        let is_leak = reduced.kind == "memory-leak";
        if (is_leak && harness.has(&Cut::LeakChecks))
            || (reduced.is_greedy && harness.has(&Cut::HugeAllocations) && !lapse.is_new)
        {
            return Ok(Mended::NotReproduced);
        }
        let Some(Stand { plan: built, .. }) = &self.stand else { return Ok(Mended::NotReproduced) };
        let program: Vec<_> = reduced.trace.calls.iter().map(|made| built.call(made.step.call).label.clone()).collect();
        let earlier = self.met.get(&reduced.cause).cloned().unwrap_or_default();
        self.met.entry(reduced.cause.clone()).or_default().push(program.clone());
        let times = earlier.len() as u32;
        let lapse = Lapse { input: &input, ..lapse };
        if times == 0 && !self.shop.findings.contains_key(&reduced.cause) && self.triage(harness, lapse)? {
            return Ok(Mended::Changed);
        }
        let (plan, why) = (harness.plan(), self.shop.describe(&reduced));
        let Some(Stand { plan: built, .. }) = &self.stand else { return Ok(Mended::NotReproduced) };
        let last = program.last().cloned();
        let is_bug = self.shop.findings.get(&reduced.cause).is_some_and(|record| record.verdict == Verdict::Bug);
        let is_bug = is_bug || (lapse.kind == FailureKind::Timeout && !plan.chains.is_empty());
        let cuts = match &plan.script {
            Some(_) if reduced.is_greedy => vec![Some(Cut::HugeAllocations), last.map(Cut::Call)],
            Some(_) if times >= PROGRAMS && is_leak => vec![Some(Cut::LeakChecks)],
            Some(_) if times >= PROGRAMS => vec![last.map(Cut::Call)],
            Some(_) => vec![Some(Cut::Program(script::outline(&Input::decode(plan.layout(), &input))))],
            None => vec![
                (is_leak && times >= LEAKS).then_some(Cut::LeakChecks),
                cuts::common(&plan, &program, &earlier, &harness.worth),
                cuts::cheapest(&plan, built, &reduced, &harness.worth, times),
                cuts::cheapest(&plan, built, &reduced, &harness.worth, u32::MAX),
                is_leak.then_some(Cut::LeakChecks),
                last.filter(|_| !is_bug).and_then(|label| cuts::step(&plan, &label)),
            ],
        };
        let omit = |cut: &Cut| harness.omit(Omission { cut: cut.clone(), why: why.clone() });
        if let Some(cut) = cuts.into_iter().flatten().find(omit) {
            self.cut_siblings(harness, &plan, Omission { cut, why }, lapse, &reduced.cause)?;
            return Ok(Mended::Changed);
        }
        if harness.open.iter().all(|(known, _)| *known != why) {
            harness.open.push((why, is_bug));
        }
        Ok(Mended::Open(is_bug))
    }

    /// Leaves out the calls that lead to the same failure in place of the one that was cut from `plan`.
    fn cut_siblings(
        &mut self,
        harness: &mut Outgoing,
        plan: &Plan,
        first: Omission,
        lapse: Lapse,
        cause: &str,
    ) -> Result<()> {
        let Cut::Call(label) = &first.cut else { return Ok(()) };
        for sibling in cuts::siblings(plan, label) {
            let mut input = Input::decode(plan.layout(), lapse.input);
            input.calls.iter_mut().filter(|call| call.key == call_key(label)).for_each(|call| call.key = sibling.key());
            let input = input.encode(plan.layout());
            let again = self.reduce(harness, Lapse { input: &input, is_new: false, ..lapse })?;
            let Some(((_, again), stand)) = again.zip(self.stand.as_ref()) else { continue };
            let makes_it = again.trace.calls.iter().any(|made| stand.plan.call(made.step.call).label == sibling.label);
            if again.cause == cause && makes_it {
                harness.omit(Omission { cut: Cut::Call(sibling.label.clone()), why: first.why.clone() });
            }
        }
        Ok(())
    }

    /// The input as the stand takes it, and what is left of it once it is cut down.
    fn reduce(&mut self, harness: &Outgoing, lapse: Lapse) -> Result<Option<(Vec<u8>, Reduced)>> {
        let (Shop { compiler, sandbox, contracts, .. }, plan) = (&*self.shop, harness.plan());
        let programs = plan.script.as_ref().and_then(|script| script.programs.as_ref());
        if programs.is_some_and(|all| !all.contains_key(&script::outline(&Input::decode(plan.layout(), lapse.input)))) {
            return Ok(None);
        }
        if self.stand.is_none() {
            let own = self.shop.driver(harness.name()).filter(|_| harness.sketch.is_some());
            self.stand = Stand::open(compiler, sandbox, own.unwrap_or(harness.from.driver))?;
        }
        for may_rebuild in [true, false] {
            let Some(stand) = &mut self.stand else { break };
            let mut input = lapse.input.to_vec();
            let differing = stand.imitate(&plan, &mut input);
            let (leaked, deadline) = (lapse.kind == FailureKind::Leak, Instant::now() + REDUCING);
            let reduced = stand.reduce(Question { input: &input, leaked, contracts, deadline })?;
            let is_outdated = match &reduced {
                Some(it) => {
                    it.trace.calls.iter().any(|made| differing.contains(&stand.plan.call(made.step.call).function))
                }
                None => lapse.is_new && !differing.is_empty(),
            };
            if !is_outdated || !may_rebuild {
                return Ok(reduced.map(|reduced| (input, reduced)));
            }
            self.stand = Stand::open(compiler, sandbox, &Driver::emit(plan.clone(), &compiler.project.library.api))?;
        }
        Ok(None)
    }

    /// Has triage look at a failure that no finding explains, and leaves it in the workspace. Says whether it was repaired.
    fn triage(&mut self, harness: &mut Outgoing, lapse: Lapse) -> Result<bool> {
        let (project, now) = (self.shop.compiler.project, Instant::now());
        let (leaked, contracts) = (lapse.kind == FailureKind::Leak, &self.shop.contracts);
        let question = Question { input: lapse.input, leaked, contracts, deadline: now + TRIAGE };
        let stand = self.stand.as_mut().filter(|_| now < self.triage_until && lapse.kind != FailureKind::Timeout);
        match stand.map(|stand| stand.examine(question)).transpose()? {
            Some(Outcome::Finding(diagnosis)) => {
                let driver = harness.from.driver;
                let record = project.finding(driver, driver.checksum(), &diagnosis);
                // One that was fixed or withdrawn is a campaign's to open again.
                if record.input_path(&project.workspace).exists() {
                    self.keep(harness, lapse)?;
                } else {
                    record.save_with(&project.workspace, &Evidence::of(&diagnosis))?;
                    let (verdict, FindingRecord { id, kind, function, .. }) = (record.verdict_word(), &record);
                    self.shop.progress.note(&one_line(&format!("{verdict} {id}: {kind} in {function}"), 200));
                }
                self.shop.findings.insert(record.cause.clone(), record);
                Ok(false)
            }
            Some(Outcome::Misuse(lesson)) => {
                self.keep(harness, lapse)?;
                self.shop.learn(&lesson);
                Ok(self.shop.refresh(harness))
            }
            _ => self.keep(harness, lapse).map(|()| false),
        }
    }

    /// Queues a new failure for the next campaign.
    pub fn keep(&self, harness: &Outgoing, Lapse { input, kind, is_new }: Lapse) -> Result<()> {
        let queued =
            QueuedFailure::new(&self.shop.compiler.project.workspace, harness.name(), kind, checksum(input), 0);
        if is_new { files::write(&queued.path, input) } else { Ok(()) }
    }
}
