//! Decides what a free job does next. In order: run errands, plan lessons in, rebuild failing drivers, check old findings, examine
//! new failures, add lazy drivers, look for wrong results, try a plain build, and otherwise fuzz. Each but the last is held to its part of the [`budget`]. A session
//! opens with a slice of a driver that is built already, so that the first input waits for nothing else.

use super::board::Board;
use super::errands::Errand;
use super::slot::LiveDriver;
use super::{Mode, Sanitizer, Session, budget, plain, results};
use crate::process::FailureKind;
use crate::triage::Verdict;
use crate::workspace::Kind;
use crate::workspace::findings::{Disposition, FindingRecord};
use crate::workspace::queue::{self, QueuedFailure};
use crate::workspace::state::Standing;
use fuzzwright_triage::results::Inquiry;
use std::time::Duration;

/// No task is worth starting with less time than this, in seconds.
const LEAST_SLICE: f64 = 0.01;
const LEAST_TRIAGE: f64 = 0.25;
/// What it takes to examine an input that is slow, since each experiment is as well.
const SLOW_TRIAGE: f64 = 1.5;
/// What a driver is taken to cost until it has been built.
const USUAL_BUILD: f64 = 0.3;
/// Lessons are planned in together, once no failure can be examined or the oldest has waited this long.
const BATCH_SECONDS: f64 = 1.5;
/// Planning waits for this many times as long as it last took.
const REPLAN_SPACING: f64 = 20.0;
const REPLAN_SPACING_BEHIND: f64 = 5.0;
/// A driver runs for this many times the cost of a rebuild before it gets one, unless coverage has stalled.
const REBUILD_SPACING: f64 = 4.0;
/// With this many distinct failures waiting, triage is behind.
const LONG_QUEUE: usize = 8;
/// A rebuild for which this many failures wait costs less than examining them would.
const BLOCKING: usize = 3;
/// One probe, as a part of what triage usually takes.
const CURED_COST: f64 = 0.05;
/// Hooks make the library slower to compile.
const LAZY_COMPILE_FACTOR: f64 = 1.3;

pub enum Task {
    Replan,
    Build(usize),
    /// The cause of a finding, and the slot of its driver if it has one.
    Recheck(String, Option<usize>),
    Examine(usize, QueuedFailure),
    Errand(usize, Errand),
    AddLazy,
    Plain(usize),
    Undefined(usize),
    /// With the slots whose drivers it may run.
    Results(Box<Inquiry>, Vec<usize>),
    Slice(usize, Duration),
}

impl Board {
    /// The next task, if there is one for now. It is marked as taken.
    pub fn dispatch(&mut self, session: &Session) -> Option<Task> {
        if self.budget.remaining() < LEAST_SLICE {
            return None;
        }
        let failure = self.next_failure(session);
        let opening = (self.processes == 0).then(|| self.next_slice(session, true)).flatten();
        let task = if let Some(task) = opening {
            task
        } else if let Some(task) = self.next_errand(session) {
            task
        } else if self.replan_is_due(failure.is_some()) {
            Task::Replan
        } else if let Some(index) = self.next_repair(session) {
            Task::Build(index)
        } else if let Some(task) = self.next_recheck() {
            task
        } else if let Some((index, position)) = failure {
            Task::Examine(index, self.slots[index].queue.remove(position))
        } else if self.lazy_is_due(session) {
            Task::AddLazy
        } else if let Some(index) = self.next_undefined(session) {
            Task::Undefined(index)
        } else if let Some(task) = self.next_results(session) {
            task
        } else if let Some(index) = self.next_plain(session) {
            Task::Plain(index)
        } else {
            self.next_slice(session, false)
                .or_else(|| self.unplanned_since.filter(|_| !self.replanning).map(|_| Task::Replan))?
        };
        match &task {
            Task::Replan => (self.replanning, self.unplanned_since) = (true, None),
            Task::Build(index) => self.slots[*index].building = true,
            Task::Recheck(cause, index) => {
                self.rechecks.remove(cause);
                index.iter().for_each(|index| self.slots[*index].users += 1);
            }
            Task::Examine(index, _) | Task::Errand(index, _) | Task::Slice(index, _) => self.slots[*index].users += 1,
            Task::Plain(index) => {
                let slot = &mut self.slots[*index];
                (slot.users, slot.plain_runs) = (slot.users + 1, slot.plain_runs + 1);
            }
            Task::Undefined(index) => {
                let slot = &mut self.slots[*index];
                (slot.users, slot.undefined_runs) = (slot.users + 1, slot.undefined_runs + 1);
            }
            Task::Results(_, slots) => slots.iter().for_each(|index| self.slots[*index].users += 1),
            Task::AddLazy => self.lazy_pending = false,
        }
        Some(task)
    }

    /// Whether nothing is left to fuzz, so that other work need not wait its turn.
    fn is_idle(&self, session: &Session) -> bool {
        session.options.mode == Mode::Trial || !self.slots.iter().any(LiveDriver::is_active)
    }

    fn lazy_may_run(&self, session: &Session) -> bool {
        let share = if session.project.selection.lazy_demanded { budget::LAZY_DEMANDED } else { budget::LAZY };
        session.options.mode == Mode::Trial || !self.has_public_drivers() || self.budget.allows(share, self.spent.lazy)
    }

    /// Whether work may be done for this driver. One that injects failures waits until there are inputs to inherit.
    fn is_within_share(&self, slot: &LiveDriver, session: &Session) -> bool {
        let cost = if slot.built { 0.0 } else { USUAL_BUILD };
        !slot.injects
            || session.options.mode == Mode::Trial
            || self.budget.allows(budget::INJECTING, self.spent.injecting + cost)
    }

    /// Whether failures are piling up.
    fn is_behind(&self) -> bool {
        let public = self.slots.iter().filter(|slot| slot.is_ready() && slot.kind() != Kind::Lazy && !slot.injects);
        public.map(|slot| queue::distinct(&slot.queue)).sum::<usize>() >= LONG_QUEUE
    }

    fn next_errand(&mut self, session: &Session) -> Option<Task> {
        let may_watch = self.is_idle(session) || self.budget.allows(budget::WATCHING, self.spent.watching);
        let is_due = |errand: &mut Errand| may_watch || matches!(errand, Errand::Warm(_));
        let mut ready = self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.is_ready());
        ready.find_map(|(index, slot)| Some(Task::Errand(index, slot.errands.waiting.pop_front_if(is_due)?)))
    }

    fn replan_is_due(&self, more_to_examine: bool) -> bool {
        let ((ended, cost), now) = (self.last_replan, self.budget.elapsed);
        let batched = self.unplanned_since.is_some_and(|since| !more_to_examine || now - since > BATCH_SECONDS);
        let spacing = if self.is_behind() { REPLAN_SPACING_BEHIND } else { REPLAN_SPACING };
        batched && !self.replanning && now - ended >= cost * spacing
    }

    fn rebuild_is_due(&self, slot: &LiveDriver, session: &Session) -> bool {
        let cost = slot.build_seconds.max(USUAL_BUILD) + slot.reload_seconds;
        // A driver that is failing may overdraw the budget once. One that is not must wait until there is enough.
        let failing =
            !slot.is_active() || !slot.outdated.is_empty() || (slot.lost.is_some() && !slot.amendment.is_complete);
        // A doubtful finding is withdrawn only by a binary that has the lessons.
        let is_doubtful = |record: &FindingRecord| {
            record.driver == slot.name() && record.verdict != Verdict::Bug && record.fate == Disposition::Open
        };
        let needed = failing || !slot.amendment.is_complete || self.findings.values().any(is_doubtful);
        let repair =
            if slot.waiting_for_rebuild().len() >= BLOCKING { budget::BLOCKING_REPAIR } else { budget::REPAIR };
        let (share, spent) =
            if failing { (repair, self.spent.repair) } else { (budget::REFRESH, self.spent.repair + cost) };
        let first = slot.built_at == 0.0 || !slot.is_active();
        let spaced = first || self.budget.stalled() || self.budget.elapsed - slot.built_at >= cost * REBUILD_SPACING;
        let affordable = self.is_idle(session) || (needed && spaced && self.budget.allows(share, spent));
        let affordable = affordable && self.is_within_share(slot, session);
        slot.next.is_some() && !slot.building && !slot.dropped && affordable && self.budget.has_room_for(cost)
    }

    /// Of the drivers that a lesson has changed, the one that is losing the most time.
    fn next_repair(&self, session: &Session) -> Option<usize> {
        let due =
            self.slots.iter().enumerate().filter(|(_, slot)| slot.users == 0 && self.rebuild_is_due(slot, session));
        let urgency = |slot: &LiveDriver| if slot.is_active() { slot.lost.unwrap_or(-1.0) } else { f64::MAX };
        due.max_by(|(_, a), (_, b)| urgency(a).total_cmp(&urgency(b))).map(|(index, _)| index)
    }

    fn next_recheck(&self) -> Option<Task> {
        self.rechecks.iter().filter(|_| self.budget.remaining() >= LEAST_TRIAGE).find_map(|cause| {
            let record = self.findings.get(cause)?;
            let index = self.index(&record.driver).filter(|&index| !self.slots[index].dropped);
            match index.map(|index| (index, &self.slots[index])) {
                Some((_, slot)) if slot.is_ready() => Some(Task::Recheck(cause.clone(), index)),
                Some((_, slot)) if slot.building => None,
                Some((index, slot)) if slot.is_active() => Some(Task::Build(index)),
                _ => record.reproducer.is_some().then(|| Task::Recheck(cause.clone(), None)),
            }
        })
    }

    /// The slot and the place in its queue of the failure to examine now. Drivers take turns by the time that they
    /// have had, weighted so that entry drivers, quick failures and first attempts come first.
    fn next_failure(&self, session: &Session) -> Option<(usize, usize)> {
        if self.budget.remaining() < LEAST_TRIAGE {
            return None;
        }
        let allows = |share| self.budget.allows(share, self.spent.triage);
        let (any, urgent) = (self.is_idle(session) || allows(budget::TRIAGE), allows(budget::URGENT_TRIAGE));
        let catching_up = self.budget.closing() || (self.is_behind() && allows(budget::BACKLOG));
        let lazy = self.lazy_may_run(session);
        let may_be_slow = self.budget.has_room_for(SLOW_TRIAGE)
            && (self.is_idle(session) || self.budget.allows(budget::SLOW_FAILURES, self.spent.slow_failures));
        let mut best: Option<(f64, usize, usize)> = None;
        for (index, slot) in self.slots.iter().enumerate() {
            let weight = match slot.kind() {
                _ if slot.errands.holds_up_triage() || !self.is_within_share(slot, session) => continue,
                Kind::Entry => 1.0,
                Kind::Sequence => 2.0,
                Kind::Lazy if lazy => 8.0,
                Kind::Lazy => continue,
            };
            // The repaired driver will show more cheaply which of these failures are left.
            let awaits_repair = slot.next.is_some() && self.rebuild_is_due(slot, session);
            let waiting = if slot.may_wait(&self.budget) { slot.waiting_for_rebuild() } else { Default::default() };
            let waits = |failure: &QueuedFailure| awaits_repair || waiting.contains(&failure.signature);
            for (position, failure) in
                slot.queue.iter().enumerate().filter(|(_, failure)| slot.is_ready() && !waits(failure))
            {
                let crash = matches!(failure.kind, FailureKind::Crash | FailureKind::Exit);
                let new = failure.attempt == 0 && slot.kind() != Kind::Lazy;
                let score = (slot.triage_seconds + 0.1) * weight * (1.0 + 4.0 * f64::from(failure.attempt));
                let slow = matches!(failure.kind, FailureKind::Timeout | FailureKind::Memory);
                let score = if slow { score * 2.0 } else { score };
                let cured = !slow && slot.likely_cured.contains(&failure.signature);
                let score = if cured { score * CURED_COST } else { score };
                // A leak after a failed allocation is never more than a resource problem.
                let score = if slot.injects && !crash { score * 4.0 } else { score };
                let allowed = any
                    || slot.injects
                    || (catching_up && slot.kind() != Kind::Lazy)
                    || (new && crash && session.project.change.is_some() && allows(budget::BACKLOG))
                    || (new && crash && urgent && slot.kind() == Kind::Entry);
                if allowed && (!slow || may_be_slow) && best.is_none_or(|(least, ..)| score < least) {
                    best = Some((score, index, position));
                }
            }
        }
        best.map(|(_, index, position)| (index, position))
    }

    /// Drivers take turns on the build with UndefinedBehaviorSanitizer, the more often the more they cover.
    fn next_undefined(&self, session: &Session) -> Option<usize> {
        let is_due = session.sanitizers.contains(&Sanitizer::Undefined)
            && self.budget.allows(budget::UNDEFINED, self.spent.undefined + 2.0 * USUAL_BUILD)
            && self.budget.has_room_for(SLOW_TRIAGE);
        let is_free =
            |slot: &LiveDriver| slot.is_ready() && slot.users == 0 && slot.kind() != Kind::Lazy && !slot.injects;
        let free = self.slots.iter().enumerate().filter(|(_, slot)| is_due && is_free(slot) && slot.edges > 0);
        free.max_by_key(|(_, slot)| (slot.edges << 10) / (slot.undefined_runs as usize + 1)).map(|(index, _)| index)
    }

    fn next_results(&mut self, session: &Session) -> Option<Task> {
        let length = results::LENGTH.as_secs_f64();
        let is_due = session.options.mode == Mode::Fuzz
            && self.budget.allows(budget::RESULTS, self.spent.results + length)
            && self.budget.has_room_for(length);
        let is_usable = |slot: &LiveDriver| slot.is_ready() && slot.kind() != Kind::Lazy && !slot.injects;
        let slots: Vec<_> = (0..self.slots.len()).filter(|&index| is_due && is_usable(&self.slots[index])).collect();
        Some(Task::Results(self.inquiry.take_if(|_| !slots.is_empty())?, slots))
    }

    /// Of the drivers that are as an export would have them, the one that has had fewest plain runs.
    fn next_plain(&self, session: &Session) -> Option<usize> {
        let is_due = |slot: &LiveDriver| {
            let cost = slot.build_seconds.max(USUAL_BUILD) + plain::LENGTH.as_secs_f64();
            let is_settled = slot.state.standing == Standing::Kept && slot.next.is_none() && slot.queue.is_empty();
            let is_affordable =
                self.budget.allows(budget::PLAIN, self.spent.plain + cost) && self.budget.has_room_for(cost * 2.0);
            slot.is_ready()
                && slot.users == 0
                && slot.kind() != Kind::Lazy
                && !slot.injects
                && is_settled
                && is_affordable
        };
        let due = self.slots.iter().enumerate().filter(|(_, slot)| session.options.mode == Mode::Fuzz && is_due(slot));
        due.min_by_key(|(_, slot)| (slot.plain_runs, std::cmp::Reverse(slot.edges))).map(|(index, _)| index)
    }

    fn lazy_is_due(&mut self, session: &Session) -> bool {
        if !self.lazy_pending {
            return false;
        }
        let cost = session.project.manifest.compile_seconds * LAZY_COMPILE_FACTOR + USUAL_BUILD;
        let alone = !self.has_public_drivers() && self.running == 0 && self.unplanned_since.is_none();
        if let Some(needed) =
            self.budget.too_short_for_lazy(cost).filter(|_| !alone && !session.project.selection.lazy_demanded)
        {
            let note = format!(
                "lazy drivers were left out: they need the library compiled again, which would take over 5% of the \
                 time; give --kind lazy, or --time {needed:.0}s or more"
            );
            if !self.state.notes.contains(&note) {
                session.progress.note(&note);
                self.state.notes.push(note);
            }
            return false;
        }
        let tried = !self
            .slots
            .iter()
            .any(|slot| slot.is_active() && !slot.injects && slot.state.standing == Standing::Untried);
        self.budget.has_room_for(cost) && tried && (alone || self.is_idle(session) || self.budget.lazy_is_due(cost))
    }

    /// The driver that the chooser picks among those that are free. Failing that, one that is resting or waiting to be
    /// built, and failing that, a second process for one that is running, so that no job is idle.
    fn next_slice(&mut self, session: &Session, only_built: bool) -> Option<Task> {
        let (lazy, now) = (self.lazy_may_run(session), self.budget.elapsed);
        let may_run = |slot: &LiveDriver| {
            let wanted = session.options.mode == Mode::Fuzz || slot.state.standing == Standing::Untried;
            let buildable =
                slot.built || (!only_built && self.budget.has_room_for(slot.build_seconds.max(USUAL_BUILD)));
            let draining = slot.users > 0 && self.rebuild_is_due(slot, session);
            let wanted = wanted && self.is_within_share(slot, session);
            wanted && buildable && !slot.building && !draining && (lazy || slot.kind() != Kind::Lazy)
        };
        let may_build = self.budget.allows(budget::FIRST_BUILDS, self.spent.first_builds);
        let level = |slot: &LiveDriver| match (slot.users, slot.rest_until > now) {
            _ if !may_run(slot) => None,
            (0, resting) => Some(u8::from(resting || !(slot.built || may_build))),
            _ => (slot.state.standing == Standing::Kept).then_some(2),
        };
        let levels: Vec<_> = self.slots.iter().map(level).collect();
        let (name, duration) = (0..=2).find_map(|most| {
            let busy = self.slots.iter().zip(&levels).filter(|(_, level)| level.is_none_or(|level| level > most));
            self.chooser.next(&busy.map(|(slot, _)| slot.name()).collect::<Vec<_>>())
        })?;
        let index = self.index(&name)?;
        let duration = duration.min(Duration::from_secs_f64(self.budget.remaining()));
        Some(if self.slots[index].built { Task::Slice(index, duration) } else { Task::Build(index) })
    }
}
