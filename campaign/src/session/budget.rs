//! How much of `--time` may go to things other than fuzzing.
//!
//! Triage and repair pay for themselves, most of all early on, so each gets an advance and then a share of the time
//! that has passed. Once coverage stops growing, fuzzing is worth less and the shares rise. They also rise while
//! failures pile up, since a failure that nobody examines was found in vain. The figures are not tuned.

use std::time::Duration;

/// The parts of the whole time, and of the time so far, that one sort of work may take.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    advance: f64,
    growing: f64,
    stalled: f64,
}

pub const TRIAGE: Share = Share { advance: 0.04, growing: 0.04, stalled: 0.30 };
/// The first input of each crash in an entry driver, which is the likeliest to be a real bug.
pub const URGENT_TRIAGE: Share = Share { advance: 0.08, growing: 0.08, stalled: 0.35 };
/// Triage while failures pile up. More fuzzing would only add to them, and what they teach makes it go further.
pub const BACKLOG: Share = Share { advance: 0.04, growing: 0.30, stalled: 0.40 };
/// Inputs that are slow or take much memory, within those shares. Each costs seconds, and none can be a bug.
pub const SLOW_FAILURES: Share = Share { advance: 0.01, growing: 0.02, stalled: 0.05 };
/// Rebuilding drivers that keep failing.
pub const REPAIR: Share = Share { advance: 0.03, growing: 0.03, stalled: 0.25 };
/// Rebuilding a driver for which several failures wait.
pub const BLOCKING_REPAIR: Share = Share { advance: 0.03, growing: 0.12, stalled: 0.25 };
/// Looking into names that the library passed to the system, as far as that teaches nothing.
pub const WATCHING: Share = Share { advance: 0.01, growing: 0.01, stalled: 0.03 };
/// Rebuilding drivers that a lesson changed although they do not fail.
pub const REFRESH: Share = Share { advance: 0.0, growing: 0.02, stalled: 0.20 };
/// Running drivers as they would be exported.
pub const PLAIN: Share = Share { advance: 0.0, growing: 0.02, stalled: 0.04 };
/// Fuzzing the build with UndefinedBehaviorSanitizer, if the user asks for it.
pub const UNDEFINED: Share = Share { advance: 0.0, growing: 0.25, stalled: 0.40 };
/// Looking for wrong results.
pub const RESULTS: Share = Share { advance: 0.0, growing: 0.015, stalled: 0.12 };
/// Compiling drivers for the first time, so that in a short session some get to run.
pub const FIRST_BUILDS: Share = Share { advance: 0.10, growing: 0.25, stalled: 0.50 };
/// All that is done for lazy drivers, beside others.
pub const LAZY: Share = Share { advance: 0.0, growing: 0.03, stalled: 0.10 };
pub const LAZY_DEMANDED: Share = Share { advance: 0.0, growing: 0.33, stalled: 0.50 };
/// All that is done for the drivers in which allocations fail.
pub const INJECTING: Share = Share { advance: 0.0, growing: 0.04, stalled: 0.15 };
/// Past this, drivers whose inputs crash or hang must rest.
pub const FAILURES: Share = Share { advance: 0.01, growing: 0.06, stalled: 0.10 };

/// A library that takes more than this part of the time to compile again gets no lazy drivers.
const LAZY_COMPILE_LIMIT: f64 = 0.05;
/// Coverage has grown when it has risen by this part.
const GROWTH: f64 = 0.001;

/// A session's place in its time, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    total: f64,
    jobs: f64,
    pub elapsed: f64,
    /// The time in slices alone. Coverage cannot grow during other work, so only this can show a stall.
    fuzzed: f64,
    /// When, by `fuzzed`, coverage last grew, and to what.
    growth: (f64, usize),
}

impl Budget {
    pub fn new(total: Duration, jobs: usize) -> Self {
        Self { total: total.as_secs_f64(), jobs: jobs as f64, elapsed: 0.0, fuzzed: 0.0, growth: (0.0, 0) }
    }

    pub fn remaining(&self) -> f64 {
        (self.total - self.elapsed).max(0.0)
    }

    /// Records a slice, and the coverage after it.
    pub fn observe(&mut self, seconds: f64, covered: usize) {
        self.fuzzed += seconds;
        if covered as f64 > self.growth.1 as f64 * (1.0 + GROWTH) {
            self.growth = (self.fuzzed, covered);
        }
    }

    pub fn stalled(&self) -> bool {
        self.fuzzed - self.growth.0 > (self.fuzzed * 0.05).max(1.0)
    }

    /// Whether work that has taken `spent` so far may take more.
    pub fn allows(&self, share: Share, spent: f64) -> bool {
        let part = if self.stalled() { share.stalled } else { share.growing };
        spent <= (share.advance * self.total + part * self.elapsed) * self.jobs
    }

    /// Whether this is the last stretch, which is kept for failures that are new.
    pub fn closing(&self) -> bool {
        self.remaining() < (self.total * 0.03).max(1.0).min(self.total / 3.0)
    }

    /// Whether work that takes `seconds` would leave time to benefit from it.
    pub fn has_room_for(&self, seconds: f64) -> bool {
        self.remaining() > 2.0 * seconds
    }

    /// The most that one failure's triage may take.
    pub fn triage_limit(&self) -> Duration {
        Duration::from_secs_f64((self.total * 0.1).clamp(5.0, 60.0))
    }

    /// The `--time` from which a library that compiles in `seconds` gets lazy drivers, if this one is too short.
    pub fn too_short_for_lazy(&self, seconds: f64) -> Option<f64> {
        Some(seconds / LAZY_COMPILE_LIMIT).filter(|needed| *needed > self.total)
    }

    /// Whether now is the time to compile the library for lazy drivers: soon if that is cheap, else when it costs least.
    pub fn lazy_is_due(&self, seconds: f64) -> bool {
        self.allows(LAZY, seconds) || self.stalled() || self.elapsed > self.total / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(elapsed: f64, growing: bool) -> Budget {
        let mut budget = Budget { elapsed, ..Budget::new(Duration::from_secs(100), 1) };
        budget.observe(elapsed, usize::from(growing));
        budget
    }

    #[test]
    fn triage_and_repair_leave_most_of_the_time_to_fuzzing_while_coverage_grows() {
        // Shares of one sort of work are held against one account, so the largest counts.
        let most = |shares: &[Share]| {
            let allowed = |spent: &f64| shares.iter().any(|share| at(100.0, true).allows(*share, *spent));
            (0..100).map(f64::from).rfind(allowed).unwrap()
        };
        assert!(most(&[TRIAGE, URGENT_TRIAGE]) + most(&[REPAIR, REFRESH]) < 25.0);
        assert!(most(&[TRIAGE, URGENT_TRIAGE, BACKLOG]) + most(&[REPAIR, REFRESH, BLOCKING_REPAIR]) < 50.0);
        assert!(at(100.0, false).allows(TRIAGE, 20.0));
    }

    #[test]
    fn the_first_failure_need_not_wait() {
        assert!(at(0.0, true).allows(TRIAGE, 1.0));
    }

    #[test]
    fn a_trickle_of_coverage_is_a_stall() {
        let mut budget = at(10.0, true);
        budget.observe(1.0, 10_000);
        budget.observe(10.0, 10_005);
        assert!(budget.stalled());
        budget.observe(1.0, 10_100);
        assert!(!budget.stalled());
    }

    #[test]
    fn lazy_drivers_need_twenty_times_their_compile() {
        assert_eq!(at(0.0, true).too_short_for_lazy(4.5), None);
        assert_eq!(at(0.0, true).too_short_for_lazy(30.0), Some(600.0));
    }
}
