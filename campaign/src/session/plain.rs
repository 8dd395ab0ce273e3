//! Now and then runs a driver as an export would: without our runtime, and under libFuzzer's own leak checks and limits.
//! What only that build shows is then examined while there is still time to learn from it.

use super::slice::Failed;
use super::{Session, lock};
use crate::check::soak::{self, Seeded, Stop};
use crate::compile::Built;
use crate::workspace::files::checksum;
use anyhow::Result;
use std::time::{Duration, Instant};

pub const LENGTH: Duration = Duration::from_secs(2);
/// It starts from this many of the best inputs, so that it has time to do more than load them.
const SEEDS: usize = 300;

impl Session<'_> {
    pub(super) fn run_plain(&self, index: usize) -> Result<()> {
        let started = Instant::now();
        let (edition, stock, round) = {
            let slot = &self.board().slots[index];
            (slot.edition.clone(), slot.stock.clone(), slot.plain_runs)
        };
        let inputs: Vec<_> = lock(&stock).corpus.ranked().iter().take(SEEDS).map(|(input, _)| input.to_vec()).collect();
        let scratch = self.project.workspace.scratch()?;
        let (binary, mut stop) = (scratch.path().join("fuzzer"), None);
        if self.compiler().driver(&edition.driver, false, &binary)? == Built::Done {
            let dictionary = soak::dictionary(&edition.driver.dictionary(&self.project.library.tokens));
            let seeds = Seeded::new(&scratch.path().join("seeds"), &inputs, &dictionary)?;
            // A driver that does not start at all has other ways to say so.
            stop = seeds.fuzz(&self.options.sandbox, &binary, "", LENGTH, self.options.seed ^ round).unwrap_or(None);
        }
        let (board, seconds) = (&mut *self.board(), started.elapsed().as_secs_f64());
        board.spent.plain += seconds;
        board.accounts().failures += seconds;
        let Some(Stop { input, kind, report }) = stop else { return Ok(()) };
        let signature =
            checksum(format!("{} {:?}", report.kind, &report.stack[..report.stack.len().min(4)]).as_bytes());
        board.slots[index].enqueue(self.project, &Failed { input, signature, kind, call: 0 })
    }
}
