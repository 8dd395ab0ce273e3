//! How long an input may run. The limit is tight, since one slow input costs as much as thousands of quick ones.

use std::time::Duration;

/// During the first input, the library may be building tables that it needs only once.
const FIRST_TIME: Duration = Duration::from_millis(1000);
/// The bounds of the limit, each as a time and as a multiple of the typical input's, whichever is more.
const TIGHTEST: (Duration, u32) = (Duration::from_millis(6), 10);
const LOOSEST: (Duration, u32) = (Duration::from_millis(48), 40);
const MAX_TIME: Duration = Duration::from_secs(2);
/// How often the limit is reviewed, and the shares of that time lost to timeouts at which it moves.
const REVIEW: Duration = Duration::from_millis(500);
const TIGHTEN_ABOVE: f64 = 0.08;
const LOOSEN_BELOW: f64 = 0.02;
/// Inputs that are likely to be good, such as seeds, and those whose comparisons are traced, get this many times longer.
const LENIENT_FACTOR: u32 = 8;

/// The time that an input may take. It tightens while timeouts cost much, and loosens while they cost little.
pub struct TimeLimit {
    limit: Duration,
    warm: bool,
    spent: Duration,
    lost: Duration,
}

impl TimeLimit {
    pub fn new() -> Self {
        Self { limit: LOOSEST.0 / 2, warm: false, spent: Duration::ZERO, lost: Duration::ZERO }
    }

    pub fn get(&self, lenient: bool) -> Duration {
        match (self.warm, lenient) {
            (false, _) => FIRST_TIME,
            (true, false) => self.limit,
            (true, true) => (self.limit * LENIENT_FACTOR).min(MAX_TIME),
        }
    }

    /// `typical` gives the median time of the corpus's inputs.
    pub fn executed(&mut self, elapsed: Duration, timed_out: bool, typical: impl FnOnce() -> Duration) {
        self.warm = true;
        self.spent += elapsed;
        self.lost += if timed_out { elapsed } else { Duration::ZERO };
        if self.spent < REVIEW {
            return;
        }
        let wanted = match self.lost.div_duration_f64(self.spent) {
            share if share > TIGHTEN_ABOVE => self.limit / 2,
            share if share < LOOSEN_BELOW => self.limit * 3 / 2,
            _ => self.limit,
        };
        let typical = typical();
        let [low, high] = [TIGHTEST, LOOSEST].map(|(time, multiple)| time.max(typical * multiple).min(MAX_TIME));
        (self.limit, self.spent, self.lost) = (wanted.clamp(low, high), Duration::ZERO, Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit, in milliseconds, after ten seconds in which one input in `period` times out.
    fn settles_at(period: u32, typical: Duration) -> u128 {
        let mut limit = TimeLimit::new();
        (1..=1000).for_each(|input| limit.executed(Duration::from_millis(10), input % period == 0, || typical));
        limit.get(false).as_millis()
    }

    #[test]
    fn the_time_limit_follows_the_cost_of_timeouts_and_of_the_corpus() {
        assert_eq!(settles_at(2, Duration::from_micros(10)), 6);
        assert_eq!(settles_at(u32::MAX, Duration::from_micros(10)), 48);
        assert_eq!(settles_at(2, Duration::from_millis(5)), 50);
        assert_eq!(settles_at(2, Duration::from_secs(1)), 2000);
    }
}
