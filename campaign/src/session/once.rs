//! Notices that a library cannot be set up twice in one process. Triage never sees that, since each input passes alone.

use super::Session;
use super::board::Board;
use crate::triage::Lesson;
use anyhow::Result;
use fuzzwright_model::contract::{Contracts, Fact, Source};

const EVIDENCE: &str = "processes that set the library up for every input die within their first few";

impl Session<'_> {
    /// If a driver keeps dying early, has drivers set the library up once and never shut it down, which is always legal.
    pub(super) fn set_up_once(&self, board: &mut Board, index: usize) -> Result<()> {
        let edition = board.slots[index].edition.clone();
        let effort = board.state.last_run.as_ref().and_then(|run| run.drivers.get(&edition.driver.name));
        let dying = effort.is_some_and(|effort| effort.passed > 0 && effort.dies_early());
        let Some(plan) = edition.driver.plan().filter(|_| dying) else { return Ok(()) };
        let mut contracts = Contracts::default();
        for call in plan.init.iter().chain(&plan.shutdown).map(|id| plan.call(*id)).filter(|call| !call.once) {
            let once = Fact::because(true, Source::Experiment, EVIDENCE);
            contracts.functions.entry(call.function.clone()).or_default().once = Some(once);
        }
        let Some(function) = contracts.functions.keys().next().cloned() else { return Ok(()) };
        let (kind, evidence) = ("early death".to_owned(), EVIDENCE.to_owned());
        self.learn(board, &Lesson { rule: "set-up-once", function, kind, evidence, contracts })
    }
}
