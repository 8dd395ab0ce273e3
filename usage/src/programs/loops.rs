//! Puts back the later rounds of a loop, which a recording leaves out. What follows a loop often needs it to have finished.

use super::step::{Step, ThingId, find};
use fuzzwright_model::contract::{Role, Size};

/// A loop has at most this many calls on one object in a round.
const MAX_PERIOD: usize = 4;
/// How far back its rounds are looked for, and how many calls are put back.
const HORIZON: usize = 64;
const MAX_CALLS: u64 = 2000;

/// The `skipped` calls on an object that continue the last two rounds, with each number moving on as it did between them.
pub fn continued<'a>(steps: &[Step<'a>], object: ThingId, skipped: u64) -> Option<Vec<Step<'a>>> {
    let recent =
        steps.iter().rev().take(HORIZON).filter(|step| step.uses.first().is_some_and(|(_, first)| *first == object));
    let recent: Vec<_> = recent.take(2 * MAX_PERIOD).collect();
    let is_period = |period: &usize| {
        let repeats = |at: usize| {
            recent[at].seen.call.site == recent[at + period].seen.call.site
                && recent[at].manner == recent[at + period].manner
        };
        2 * period <= recent.len() && (0..*period).all(|at| repeats(at) && recent[at].makes.is_empty() && recent[at].ok)
    };
    let period = (1..=MAX_PERIOD).find(is_period).filter(|_| skipped <= MAX_CALLS)?;
    let round = |index: usize| {
        let at = period - 1 - index % period;
        let (mut step, before) = (recent[at].clone(), recent[at + period]);
        for (name, value) in &mut step.numbers {
            let stride = value.wrapping_sub(*find(&before.numbers, name).unwrap_or(value));
            let is_count = matches!(recent[at].role(name), Some(Role::Number(_))) && (1..=1 << 20).contains(&stride);
            *value = value.wrapping_add(if is_count { stride * (1 + (index / period) as i64) } else { 0 });
        }
        // Rows of unknown width would only fill the input.
        step.blocks.retain(|(name, _)| {
            !(step.data.contains(name)
                && matches!(recent[at].role(name), Some(Role::Rows(_) | Role::Buffer(Size::Unknown))))
        });
        Step { counts: 0, answers: Vec::new(), data: Vec::new(), ..step }
    };
    Some((0..skipped as usize).map(round).collect())
}
