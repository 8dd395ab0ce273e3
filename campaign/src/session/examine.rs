//! Hands failures to triage and records what it says, and checks old findings against what has changed.

use super::board::Board;
use super::slot::Edition;
use super::{Session, limits};
use crate::check::{self, Rerun};
use crate::crash::{SanitizerReport, Symbolizer};
use crate::process::{Ending, FailureKind, ProbeOptions, Prober};
use crate::project::{Design, Project};
use crate::report::{self, Explained};
use crate::text::one_line;
use crate::triage::{self, Bench, Diagnosis, Lesson, Needs, Outcome, Verdict, lazy};
use crate::workspace::findings::{Disposition, Evidence, FindingRecord, id_of};
use crate::workspace::queue::QueuedFailure;
use crate::workspace::rivals::Rival;
use crate::workspace::{Kind, files};
use anyhow::Result;
use fuzzwright_synth::plan::Plan;
use fuzzwright_wire::seed;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many times a cause is diagnosed in one session, in the hope of a better verdict or a plainer input.
const MAX_DIAGNOSES: u32 = 4;
/// The same, where a change may have added a second bug with that cause.
const MAX_RIVALS: u32 = 10;
/// How many public drivers are offered the bytes of a lazy crash, and how.
const MAX_CALLING_DRIVERS: usize = 2;
const QUICK_PROBE: ProbeOptions = ProbeOptions { timeout: Duration::from_millis(250), leaks: false };

/// What one job keeps between failures.
#[derive(Default)]
pub struct Kit {
    /// The one used last comes last.
    probers: Vec<(Arc<Edition>, Prober)>,
    symbolizer: Option<Symbolizer>,
    /// The editions that the symbolizer has read. It knows a binary by its path, so a rebuilt one needs a new symbolizer.
    read: HashMap<String, u64>,
}

impl Kit {
    pub(super) fn tools(
        &mut self,
        session: &Session,
        edition: &Arc<Edition>,
    ) -> Result<(&mut Prober, &mut Symbolizer)> {
        let name = &edition.driver.name;
        if self.read.insert(name.clone(), edition.checksum).is_some_and(|old| old != edition.checksum) {
            self.symbolizer = None;
            self.read.retain(|other, _| other == name);
        }
        let old = self.probers.extract_if(.., |(old, _)| old.driver.name == *name).last();
        let kept = old.filter(|(old, _)| old.checksum == edition.checksum);
        self.probers.drain(..self.probers.len().saturating_sub(limits::max_probers(session.options.jobs) - 1));
        let mut prober = match kept {
            Some((_, prober)) => prober,
            None => {
                Prober::start(&session.options.sandbox, &session.project.workspace.binary(name).path, session.scratch)?
            }
        };
        let warm_up = {
            let board = session.board();
            board.index(name).and_then(|index| board.slots[index].errands.warm_up.clone())
        };
        prober.warm_with(warm_up.as_deref());
        let symbolizer =
            self.symbolizer.get_or_insert_with(|| Symbolizer::new(&session.toolchain.tool("llvm-symbolizer")));
        Ok((&mut self.probers.push_mut((edition.clone(), prober)).1, symbolizer))
    }
}

impl Session<'_> {
    pub(super) fn examine(&self, kit: &mut Kit, index: usize, failure: QueuedFailure) -> Result<()> {
        let started = Instant::now();
        let (edition, limit) = {
            let board = self.board();
            (board.slots[index].edition.clone(), board.budget.triage_limit())
        };
        let Some(input) = files::read_optional(&failure.path)? else { return Ok(()) };
        let (outcome, shown_by) =
            self.triage(kit, &edition, &input, Some(failure.kind), self.deadline.min(started + limit))?;

        let board = &mut *self.board();
        board.book_triage(Some(index), started);
        if matches!(failure.kind, FailureKind::Timeout | FailureKind::Memory) {
            board.spent.slow_failures += started.elapsed().as_secs_f64();
        }
        // Triage that was cut short proves nothing by failing to prove a bug, so the next session starts it again.
        let proven = matches!(&outcome, Outcome::Finding(found) if found.verdict == Verdict::Bug);
        if self.is_over() && !proven && !matches!(outcome, Outcome::Misuse(_) | Outcome::Known { .. }) {
            board.slots[index].queue.push(failure);
            return Ok(());
        }
        let settled = match outcome {
            // Its file stays, so it is counted as unexamined and the next session starts it again.
            Outcome::OutOfTime => return Ok(()),
            Outcome::Outdated => {
                let slot = &mut board.slots[index];
                // Another job may have planned the lessons in meanwhile, and found that they change nothing.
                slot.postponed.extend((!slot.outdated.is_empty()).then_some(failure.signature));
                slot.queue.push(failure);
                return Ok(());
            }
            Outcome::NotReproduced => {
                if failure.kind == FailureKind::Timeout && self.may_try_long_shot(board.spent.long_shots) {
                    board.slots[index].errands.offer_warm_up(&input);
                }
                false
            }
            Outcome::Known { .. } => true,
            Outcome::Finding(diagnosis) => {
                let settled = diagnosis.verdict != Verdict::Suspect || edition.driver.kind == Kind::Lazy;
                self.record(board, &shown_by, diagnosis)?;
                settled
            }
            Outcome::Misuse(lesson) => {
                self.explain(board, &edition.driver.name, &lesson, &input)?;
                self.learn(board, &lesson)?;
                true
            }
        };
        if settled {
            board.slots[index].settle(failure.signature)?;
        }
        files::remove(&failure.path)
    }

    /// Lists a failure as misuse. Its input is kept, since the ruling may be wrong.
    fn explain(&self, board: &mut Board, driver: &str, lesson: &Lesson, input: &[u8]) -> Result<()> {
        let Lesson { rule, function, kind, evidence, .. } = lesson.clone();
        let path = format!("explained/{}", id_of(&format!("{function} {evidence}")));
        let (driver, rule) = (driver.to_owned(), Some(rule.to_owned()));
        let explained = Explained { function, kind, driver, evidence, rule, input: Some(path.clone()) };
        if !board.state.explains(&explained) {
            files::write(&self.project.workspace.path(path), input)?;
            board.state.explain(explained);
        }
        Ok(())
    }

    pub(super) fn learn(&self, board: &mut Board, lesson: &Lesson) -> Result<()> {
        if board.knowledge.learn(self.project, &lesson.contracts)? {
            board.learned();
            for slot in &mut board.slots {
                slot.outdated.extend(lesson.changed_functions());
            }
            board.snapshot().save(&self.project.workspace)?;
        }
        Ok(())
    }

    /// What a failure means, and the driver that shows it: for a lazy one, perhaps a public one in its place. Only
    /// an input that is `queued`, as that kind of failure, can wait for a rebuild.
    fn triage(
        &self,
        kit: &mut Kit,
        edition: &Arc<Edition>,
        input: &[u8],
        queued: Option<FailureKind>,
        deadline: Instant,
    ) -> Result<(Outcome, Arc<Edition>)> {
        let (known, contracts, outdated) = {
            let board = self.board();
            let slot = board.index(&edition.driver.name).map(|index| &board.slots[index]);
            let waits = slot.filter(|slot| queued.is_some() && slot.may_wait(&board.budget));
            (
                board.known(self.project, edition.driver.kind),
                board.contracts.clone(),
                &waits.map(|slot| slot.outdated.clone()).unwrap_or_default(),
            )
        };
        let (prober, symbolizer) = kit.tools(self, edition)?;
        let (library, binary) = (&self.project.library, &self.project.workspace.binary(&edition.driver.name).path);
        let (known, contracts, mut shown_by) = (&|cause: &str| known.get(cause).copied(), &*contracts, edition.clone());
        let outcome = match &edition.driver.design {
            Design::Calls(plan) => {
                let confirm = &mut |source: &str| match check::rerun(&self.compiler(), &self.options.sandbox, source)? {
                    Rerun::Failed(crash) => Ok(Some((crash.report, crash.frames))),
                    _ => Ok(None),
                };
                let checked = &mut |source: &str| {
                    let refusal = check::refusal(&self.compiler(), &self.options.sandbox, source)?;
                    Ok(refusal
                        .map(|it| (SanitizerReport { assertion: Some(it.assertion), ..Default::default() }, it.frames)))
                };
                triage::examine_fully(
                    &mut Bench {
                        library,
                        contracts,
                        plan,
                        binary,
                        prober,
                        symbolizer,
                        confirm,
                        known,
                        outdated,
                        leaked: queued == Some(FailureKind::Leak),
                        deadline,
                    },
                    checked,
                    self.project.change.is_some(),
                    input,
                )?
            }
            Design::Lazy(plan) => {
                let through_callers = &mut |callers: &[&str], documents: &[Vec<u8>]| {
                    let Some((diagnosis, public)) = self.through_callers(callers, documents, deadline)? else {
                        return Ok(None);
                    };
                    shown_by = public;
                    Ok(Some(diagnosis))
                };
                let (mut bench, mut quarry) =
                    (lazy::Bench { library, plan, binary, prober, symbolizer, known, through_callers, deadline }, None);
                let outcome = lazy::examine_for_quarry(&mut bench, input, &mut quarry)?;
                quarry.into_iter().for_each(|quarry| self.board().follow(self.project, quarry));
                outcome
            }
        };
        Ok((outcome, shown_by))
    }

    /// Gives the documents of a lazy crash to public drivers that call one of `callers`, and examines what crashes.
    fn through_callers(
        &self,
        callers: &[&str],
        documents: &[Vec<u8>],
        deadline: Instant,
    ) -> Result<Option<(Diagnosis, Arc<Edition>)>> {
        let calls_one =
            |plan: &Plan| plan.calls.iter().any(|call| callers.contains(&&*call.symbol) && call.document().is_some());
        let mut borrowed = Vec::new();
        for (index, slot) in self.board().slots.iter_mut().enumerate() {
            if borrowed.len() < MAX_CALLING_DRIVERS
                && slot.is_ready()
                && slot.edition.driver.plan().is_some_and(calls_one)
            {
                slot.users += 1;
                borrowed.push((index, slot.edition.clone()));
            }
        }
        let mut kit = Kit::default();
        let mut attempt = |edition: &Arc<Edition>, document: &[u8]| {
            let input = seed::with_document(&edition.schema, document, 0);
            if kit.tools(self, edition)?.0.run(&input, QUICK_PROBE)?.ending != Ending::Crashed {
                return Ok(None);
            }
            Ok(match self.triage(&mut kit, edition, &input, None, deadline)? {
                (Outcome::Finding(diagnosis), edition) => Some((diagnosis, edition)),
                _ => None,
            })
        };
        let mut pairs =
            borrowed.iter().flat_map(|(_, edition)| documents.iter().map(move |document| (edition, document)));
        let found = pairs.find_map(|(edition, document)| attempt(edition, document).transpose()).transpose();
        let mut board = self.board();
        borrowed.iter().for_each(|(index, _)| board.slots[*index].users -= 1);
        found
    }

    /// Keeps a diagnosis if it is the first of its cause, or better than the one there is.
    pub(super) fn record(&self, board: &mut Board, edition: &Edition, diagnosis: Diagnosis) -> Result<()> {
        let record = self.project.finding(&edition.driver, edition.checksum, &diagnosis);
        *board.diagnoses.entry(record.cause.clone()).or_default() += 1;
        let old = board.findings.get(&record.cause);
        if record.verdict == Verdict::Bug && old.is_some_and(|old| is_contested(self.project, old)) {
            return Rival::new(record, diagnosis).map_or(Ok(()), |rival| rival.save(&self.project.workspace));
        }
        // A bug that has yet to be checked against a new library keeps its proof until it is.
        let proven = |old: &FindingRecord| old.verdict < record.verdict && old.fate == Disposition::Open;
        if old.is_some_and(|old| {
            old.rank() <= record.rank() && (old.basis.library == record.basis.library || proven(old))
        }) {
            return Ok(());
        }
        record.save_with(&self.project.workspace, &Evidence::of(&diagnosis))?;
        let shares_doubt = |other: &FindingRecord| other.doubted.is_some() && other.doubted == record.doubted;
        if old.is_none_or(|old| old.verdict != record.verdict || old.fate != Disposition::Open)
            && !board.findings.values().any(|other| other.fate == Disposition::Open && shares_doubt(other))
        {
            self.announce(&record, record.verdict_word());
        }
        board.rechecks.remove(&record.cause);
        board.findings.insert(record.cause.clone(), record);
        board.aim(self.project);
        Ok(())
    }

    fn announce(&self, record: &FindingRecord, word: &str) {
        self.progress.note(&one_line(&format!("{word} {}: {} in {}", record.id, record.kind, record.function), 200));
    }

    /// Finds out whether a finding still stands. Its reproducer speaks for a changed library, and its input, run by the
    /// driver as it now is, for changed contracts.
    pub(super) fn recheck(&self, kit: &mut Kit, cause: &str, index: Option<usize>) -> Result<()> {
        let (started, workspace) = (Instant::now(), &self.project.workspace);
        let (record, edition) = {
            let board = self.board();
            (board.findings.get(cause).cloned(), index.map(|index| board.slots[index].edition.clone()))
        };
        let Some(mut record) = record else { return Ok(()) };
        let basis = self.project.basis(edition.as_ref().map_or(record.basis.driver, |edition| edition.checksum));
        let new_library = basis.library != record.basis.library;
        let new_rules = basis.hints != record.basis.hints
            || (basis.driver != record.basis.driver && record.verdict != Verdict::Bug);
        let reproduces = match record.reproducer_path(workspace).filter(|_| new_library) {
            Some(path) => {
                check::rerun(&self.compiler(), &self.options.sandbox, &files::read_text(&path)?)?.shows(&record)
            }
            None if record.is_wrong_result() => {
                check::reproduce(&self.compiler(), &self.options.sandbox, &record)?.shows(&record)
            }
            None => None,
        };
        let fails = match &edition {
            _ if record.is_wrong_result() => reproduces,
            Some(edition) => {
                let input = files::read(&record.input_path(workspace))?;
                Some(kit.tools(self, edition)?.0.run(&input, check::probe_options(&record))?.ending != Ending::Returned)
            }
            None => None,
        };
        let board = &mut *self.board();
        board.book_triage(index, started);
        let is_excluded = |frame: &report::Frame| {
            let mut declared = self
                .project
                .library
                .api
                .functions
                .iter()
                .filter(|function| fuzzwright_analyzer::demangle(&function.symbol) == frame.function);
            declared.any(|function| {
                board.contracts.functions.get(&function.id).is_some_and(|contract| contract.exclude.is_some())
            })
        };
        let excluded = record.stack.iter().rfind(|frame| frame.in_library).is_some_and(is_excluded);
        let fate = match (reproduces, fails) {
            _ if self.is_over() => return Ok(()),
            (None, None) if new_library => return Ok(()),
            (Some(false), _) | (None, Some(false)) if new_library => Disposition::Fixed,
            (None, _) if record.fate == Disposition::Fixed && !new_library => Disposition::Fixed,
            (_, Some(false) | None) if record.fate == Disposition::Withdrawn => Disposition::Withdrawn,
            // A driver can be gone for reasons that say nothing about a bug, such as another `--entry`.
            (_, None) if record.verdict == Verdict::Bug && !excluded => Disposition::Open,
            (_, Some(false) | None) if new_rules => Disposition::Withdrawn,
            _ => Disposition::Open,
        };
        if board.findings.get(cause).is_some_and(|now| now.basis != record.basis) {
            return Ok(());
        }
        match fate {
            _ if fate == record.fate => {}
            Disposition::Open => self.announce(&record, "back again:"),
            Disposition::Fixed => self.announce(&record, "fixed:"),
            Disposition::Withdrawn => self.announce(&record, "explained away:"),
        }
        (record.fate, record.basis) = (fate, basis);
        record.save(workspace)?;
        board.findings.insert(record.cause.clone(), record);
        Ok(())
    }
}

/// Whether a bug lies on a path that the change under test has touched.
fn is_contested(project: &Project, record: &FindingRecord) -> bool {
    let changed = project.change.iter().flat_map(|change| &change.functions);
    let mut names = changed.map(|symbol| fuzzwright_analyzer::demangle(fuzzwright_analyzer::listing::stem(symbol)));
    (record.verdict, record.fate) == (Verdict::Bug, Disposition::Open)
        && names.any(|name| record.stack.iter().any(|frame| frame.function == name))
}

impl Board {
    /// The causes that a driver of this kind has nothing to add to.
    fn known(&self, project: &Project, kind: Kind) -> HashMap<String, Verdict> {
        let is_final = |record: &&FindingRecord| {
            let improvable = match record.verdict {
                Verdict::Suspect => kind != Kind::Lazy,
                Verdict::Bug => kind == Kind::Entry && record.needs == Needs::Arguments,
                Verdict::Resource => false,
            };
            let (improvable, limit) =
                if is_contested(project, record) { (true, MAX_RIVALS) } else { (improvable, MAX_DIAGNOSES) };
            let tired = self.diagnoses.get(&record.cause).is_some_and(|&times| times >= limit);
            let outranked = record.lazy && kind != Kind::Lazy;
            record.fate == Disposition::Open && !outranked && (!improvable || tired)
        };
        self.findings.values().filter(is_final).map(|record| (record.cause.clone(), record.verdict)).collect()
    }

    pub(super) fn book_triage(&mut self, index: Option<usize>, started: Instant) {
        let seconds = started.elapsed().as_secs_f64();
        self.accounts().triage += seconds;
        let slot = index.map(|index| &mut self.slots[index]);
        let lazy = slot.as_ref().is_some_and(|slot| slot.kind() == Kind::Lazy);
        let injects = slot.as_ref().is_some_and(|slot| slot.injects);
        slot.into_iter().for_each(|slot| slot.triage_seconds += seconds);
        *match (lazy, injects) {
            (true, _) => &mut self.spent.lazy,
            (_, true) => &mut self.spent.injecting,
            _ => &mut self.spent.triage,
        } += seconds;
    }
}
