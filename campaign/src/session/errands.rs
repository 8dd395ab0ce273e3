//! Looks into inputs that did not fail and yet say something: that the library starts slowly, or that it takes the
//! input's bytes for a name.

use super::Session;
use super::examine::Kit;
use crate::project::Design;
use crate::triage::Bench;
use anyhow::Result;
use fuzzwright_triage::outside::{self, Watched};
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many inputs of one driver are tried as its warm-up.
const MAX_WARM_TRIES: u8 = 2;
/// The most that a library's start-up work may take.
const LONGEST_START: Duration = Duration::from_secs(10);
/// Most inputs that time out and then pass are just slow. Trying them may take this part of the session's time.
const LONG_SHOTS: f64 = 0.02;

pub enum Errand {
    /// The input was slow, perhaps only because it was the first to need something.
    Warm(Vec<u8>),
    /// The library named a file, a command or a host while it ran.
    Watch(Vec<u8>),
}

/// One driver's errands, and what they have shown.
#[derive(Default)]
pub struct Errands {
    pub waiting: VecDeque<Errand>,
    /// The input that each of the driver's processes runs before any other.
    pub warm_up: Option<Arc<[u8]>>,
    /// How many inputs have been offered as one, and how many of those are still to be judged.
    warm_tries: u8,
    undecided: u8,
}

impl Errands {
    pub fn offer_warm_up(&mut self, input: &[u8]) {
        if self.warm_up.is_none() && self.warm_tries < MAX_WARM_TRIES {
            (self.warm_tries, self.undecided) = (self.warm_tries + 1, self.undecided + 1);
            self.waiting.push_front(Errand::Warm(input.to_vec()));
        }
    }

    /// Until this is settled, every experiment on a failure might time out.
    pub fn holds_up_triage(&self) -> bool {
        self.undecided > 0
    }
}

impl Session<'_> {
    pub(super) fn errand(&self, kit: &mut Kit, index: usize, errand: Errand) -> Result<()> {
        let started = Instant::now();
        match errand {
            Errand::Warm(input) => self.warm(kit, index, &input)?,
            Errand::Watch(input) => self.watch(kit, index, &input)?,
        }
        self.board().book_triage(Some(index), started);
        Ok(())
    }

    /// Whether there is still time to try a slow input that has given no other sign of start-up work.
    pub(super) fn may_try_long_shot(&self, wasted: f64) -> bool {
        wasted < self.options.time.as_secs_f64() * LONG_SHOTS
    }

    fn warm(&self, kit: &mut Kit, index: usize, input: &[u8]) -> Result<()> {
        let (started, edition) = (Instant::now(), self.board().slots[index].edition.clone());
        let timeout = LONGEST_START.min(self.deadline.saturating_duration_since(started) / 2);
        let helps = kit.tools(self, &edition)?.0.is_slow_only_at_first(input, timeout)?;
        let board = &mut *self.board();
        let slot = &mut board.slots[index];
        slot.errands.undecided = slot.errands.undecided.saturating_sub(1);
        if helps {
            slot.errands.warm_up = Some(input.into());
            slot.errands.undecided = 0;
            slot.errands.waiting.retain(|errand| !matches!(errand, Errand::Warm(_)));
            // One of them may have been stopped half way through that work.
            slot.unpark_all();
        } else {
            board.spent.long_shots += started.elapsed().as_secs_f64();
        }
        Ok(())
    }

    fn watch(&self, kit: &mut Kit, index: usize, input: &[u8]) -> Result<()> {
        let started = Instant::now();
        let (edition, contracts) = {
            let board = self.board();
            (board.slots[index].edition.clone(), board.contracts.clone())
        };
        let Design::Calls(plan) = &edition.driver.design else { return Ok(()) };
        let (prober, symbolizer) = kit.tools(self, &edition)?;
        let mut bench = Bench {
            library: &self.project.library,
            contracts: &contracts,
            plan,
            binary: &self.project.workspace.binary(&edition.driver.name).path,
            prober,
            symbolizer,
            confirm: &mut |_| Ok(None),
            known: &|_| None,
            outdated: &BTreeSet::new(),
            leaked: false,
            deadline: self.deadline,
        };
        let (case, mut live) = bench.split();
        let watched = outside::watch(&case, input, &mut live)?;
        let board = &mut *self.board();
        let (known, inside) = (board.contracts.clone(), board.slots[index].state.names_outside.is_some());
        for watched in watched {
            match watched {
                Watched::Role(lesson) => self.learn(board, &lesson)?,
                Watched::Inside(evidence) => _ = board.slots[index].state.names_outside.get_or_insert(evidence),
            }
        }
        if Arc::ptr_eq(&known, &board.contracts) && inside == board.slots[index].state.names_outside.is_some() {
            board.spent.watching += started.elapsed().as_secs_f64();
        }
        Ok(())
    }
}
