//! Turns lessons into drivers: planning again, and building what changed.

use super::Session;
use super::slot::Edition;
use crate::compile::{Built, first_error};
use crate::project::Roster;
use crate::text::one_line;
use crate::workspace::Kind;
use anyhow::Result;
use std::sync::Arc;
use std::time::Instant;

/// Where an input takes this many seconds, the driver's own speed hardly counts. Unoptimized, it compiles in half the time.
const SLOW_INPUT: f64 = 300e-6;

impl Session<'_> {
    /// Plans every entry and sequence driver from all that is now known, and saves the result. Each driver whose source
    /// changed goes on with its old binary, restricted as the new source would be, until it needs to be rebuilt.
    pub(super) fn replan(&self) -> Result<()> {
        let started = Instant::now();
        let (knowledge, contracts, old) = {
            let board = self.board();
            (board.knowledge.clone(), board.contracts.clone(), board.roster.clone())
        };
        let roster = Arc::new(old.replanned(self.project, &knowledge, &contracts));
        roster.save_with(self.project, &contracts)?;
        let editions: Vec<_> = roster.drivers.iter().map(|driver| Edition::new(driver.clone())).collect();

        let board = &mut *self.board();
        for slot in board.slots.iter_mut().filter(|slot| slot.kind() != Kind::Lazy) {
            slot.dropped = !roster.drivers.iter().any(|driver| driver.name == slot.name());
            if slot.is_active() {
                board.chooser.add_driver(slot.name(), &slot.edition.driver.symbols(), false);
            } else {
                slot.parked.clear();
                board.chooser.retire(slot.name());
            }
        }
        let planned_in = board.unplanned_since.is_none();
        for edition in editions {
            match board.index(&edition.driver.name).map(|index| &mut board.slots[index]) {
                None => board.add(self.project, edition)?,
                Some(slot) if slot.building => slot.next = Some(edition),
                Some(slot) if slot.edition.checksum == edition.checksum => {
                    (slot.edition, slot.next) = (edition, None);
                    slot.catch_up();
                }
                Some(slot) if !slot.built && slot.is_active() => slot.adopt(self.project, edition)?,
                Some(slot) => {
                    slot.next = Some(edition);
                    slot.amend(planned_in)?;
                }
            }
        }
        let seconds = started.elapsed().as_secs_f64();
        (board.roster, board.replanning, board.last_replan) = (roster, false, (board.budget.elapsed, seconds));
        board.spent.repair += seconds;
        board.accounts().compiling += seconds;
        Ok(())
    }

    /// Builds the latest edition of a driver.
    pub(super) fn build(&self, index: usize) -> Result<()> {
        let started = Instant::now();
        let mut compiler = self.compiler();
        let (edition, repair) = {
            let slot = &mut self.board().slots[index];
            let is_slow = slot.state.cpu_seconds > SLOW_INPUT * slot.state.executions as f64;
            compiler.flags.extend(is_slow.then(|| "-O0".to_owned()));
            let next = slot.next.take();
            (next.clone().unwrap_or_else(|| slot.edition.clone()), next.is_some())
        };
        let built = compiler.install(&edition.driver)?;

        let board = &mut *self.board();
        let seconds = started.elapsed().as_secs_f64();
        board.accounts().compiling += seconds;
        if edition.driver.kind == Kind::Lazy {
            board.spent.lazy += seconds;
        } else if edition.driver.injects() {
            board.spent.injecting += seconds;
        } else if repair {
            board.spent.repair += seconds;
        } else {
            board.spent.first_builds += seconds;
        }
        let slot = &mut board.slots[index];
        slot.building = false;
        if built == Built::Cancelled {
            return Ok(());
        }
        slot.next.take_if(|next| next.checksum == edition.checksum);
        let outdated = slot.outdated.clone();
        slot.adopt(self.project, edition.clone())?;
        if slot.next.is_some() {
            slot.outdated = outdated;
            slot.amend(board.unplanned_since.is_none())?;
        }
        (slot.built, slot.build_seconds) = (built == Built::Done, seconds);
        if repair {
            slot.built_at = board.budget.elapsed;
        }
        if let Built::Refused(log) = built {
            board.reject(index, format!("it does not compile: {}", first_error(&log)));
            if board.knowledge.exclude_uncompilable(self.project, &edition.driver, &log)? {
                board.learned();
            }
        } else if slot.is_active() {
            board.chooser.add_driver(slot.name(), &edition.driver.symbols(), edition.driver.kind == Kind::Lazy);
        }
        board.note_stale_findings(self.project);
        Ok(())
    }

    /// Compiles the library with hooks, and gives lazy drivers their slots. The others can do without them.
    pub(super) fn add_lazy(&self) -> Result<()> {
        let started = Instant::now();
        let built = Roster::build_lazy(self.project, self.toolchain, Some(self.deadline));
        let mut board = self.board();
        board.accounts().compiling += started.elapsed().as_secs_f64();
        match built {
            Ok(Some(roster)) => {
                board.state.notes.clear();
                board.add_lazy(self.project, roster)?;
            }
            Ok(None) => board.lazy_pending = true,
            Err(error) => {
                let note = one_line(&format!("lazy drivers were left out: {error:#}"), 400);
                self.progress.note(&note);
                board.state.notes.push(note);
            }
        }
        Ok(())
    }
}
