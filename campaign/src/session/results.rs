//! Gives the search for wrong results its turns, with the drivers that are built.

use super::examine::Kit;
use super::{Session, lock};
use crate::workspace::findings::id_of;
use crate::workspace::{files, findings};
use anyhow::Result;
use fuzzwright_triage::results::{Inquiry, PROBE, Subject};
use fuzzwright_wire::seed;
use std::time::{Duration, Instant};

pub const LENGTH: Duration = Duration::from_millis(300);

impl Session<'_> {
    /// The caller has counted this job among the users of these slots.
    pub(super) fn check_results(&self, kit: &mut Kit, mut inquiry: Box<Inquiry>, slots: &[usize]) -> Result<()> {
        let started = Instant::now();
        let drivers: Vec<_> = {
            let board = self.board();
            slots.iter().map(|&index| (board.slots[index].edition.clone(), board.slots[index].stock.clone())).collect()
        };
        let named = |name: &str| drivers.iter().find(|(edition, _)| edition.driver.name == name);
        let found = inquiry.advance(&mut Subject {
            plans: &drivers.iter().filter_map(|(edition, _)| edition.driver.plan()).collect::<Vec<_>>(),
            samples: &self.seeds,
            documents: &mut |name| {
                let Some((edition, stock)) = named(name) else { return Vec::new() };
                lock(stock).corpus.minimized().flat_map(|input| seed::documents(&edition.schema, input)).collect()
            },
            run: &mut |name, input| {
                let driver = named(name).filter(|_| !self.is_over());
                driver.map(|(edition, _)| kit.tools(self, edition)?.0.run(input, PROBE)).transpose()
            },
            has_time: &|| started.elapsed() < LENGTH && !self.is_over(),
        });
        let board = &mut *self.board();
        slots.iter().for_each(|&index| board.slots[index].users -= 1);
        // A turn that ends early had nothing left to try, so the next can wait as long as after a full one.
        board.spent.results += started.elapsed().max(LENGTH).as_secs_f64();
        board.accounts().triage += started.elapsed().as_secs_f64();
        board.inquiry = Some(inquiry);
        let Some((property, diagnosis)) = found? else { return Ok(()) };
        let Some((edition, _)) = named(&property.first().driver) else { return Ok(()) };
        let is_open = |old: &findings::FindingRecord| old.fate == findings::Disposition::Open;
        if board.findings.get(&diagnosis.cause).is_some_and(is_open) {
            return Ok(());
        }
        let path = findings::property_path(&self.project.workspace, &id_of(&diagnosis.cause));
        files::write_durably(&path, files::to_json(&property)?)?;
        self.record(board, edition, diagnosis)
    }
}
