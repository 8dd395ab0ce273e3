//! Decides which failures the campaign hears of, and when failures mean that the process itself is spoilt.

use std::collections::BTreeMap;

use fuzzwright_wire::message::FailureKind;

use super::guard::CaughtFailure;

/// How often a smaller example of a crash is worth another report.
const SMALLER_REPORTS: u32 = 2;
/// One place can fail for several reasons, so a failure is also reported at each power of this many times.
const RESAMPLE: u64 = 32;
/// A wild pointer can fail almost anywhere. Past this many places in one call, the rest count as one.
const MAX_PLACES_PER_CALL: usize = 64;

#[derive(Default)]
pub struct Failures {
    by_call: BTreeMap<u32, BTreeMap<(FailureKind, u64), Occurrences>>,
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    smallest: usize,
    smaller_reports: u32,
}

impl Failures {
    /// Counts a failure, and gives its signature if it should be reported.
    pub fn count(&mut self, failure: CaughtFailure, call_key: u32, size: usize) -> Option<u64> {
        let CaughtFailure { kind, place } = failure;
        let places = self.by_call.entry(call_key).or_default();
        // Where a slow input happened to be says little.
        let is_vague = kind == FailureKind::Timeout;
        let is_full = places.len() >= MAX_PLACES_PER_CALL && !places.contains_key(&(kind, place));
        let place = if is_vague || is_full { 0 } else { place };

        let tally = places.entry((kind, place)).or_default();
        tally.count += 1;
        let is_sample = RESAMPLE.pow(tally.count.ilog(RESAMPLE)) == tally.count;
        let is_smaller =
            kind == FailureKind::Crash && tally.smaller_reports < SMALLER_REPORTS && size < tally.smallest / 2;
        if !is_sample && !is_smaller {
            return None;
        }
        tally.smaller_reports += u32::from(!is_sample);
        tally.smallest = if tally.count == 1 { size } else { size.min(tally.smallest) };
        Some(place ^ (u64::from(call_key) << 8 | kind as u64).wrapping_mul(0x2545_f491_4f6c_dd1d))
    }
}

/// How many crashes a failure counts as. The process soon recovers from one, but a timeout costs far more.
pub fn weight(kind: FailureKind) -> u32 {
    if matches!(kind, FailureKind::Timeout | FailureKind::Memory) { 32 } else { 1 }
}

/// How many crashes go by between checks.
const CHECK_EVERY: u32 = 64;
/// How many checks in a row must fail. One input that depends on the library's globals proves nothing.
const STRIKES: u32 = 3;

/// An abandoned input can leave a lock held or a global dangling. That shows when inputs that once passed now fail.
#[derive(Default)]
pub struct Health {
    suspicion: u32,
    strikes: u32,
    /// Whether any input has returned since the first strike.
    works_at_all: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Soundness {
    Sound,
    /// Some inputs that passed now fail.
    Impaired,
    /// Every input fails.
    Spoilt,
}

impl Health {
    pub fn returned(&mut self) {
        self.works_at_all = true;
    }

    /// Whether it is time to run an input that is known to pass.
    pub fn failed(&mut self, kind: FailureKind) -> bool {
        self.suspicion += weight(kind);
        self.suspicion >= CHECK_EVERY || (1..STRIKES).contains(&self.strikes)
    }

    pub fn checked(&mut self, passed: bool) -> Soundness {
        self.suspicion = 0;
        self.strikes = if passed { 0 } else { self.strikes + 1 };
        self.works_at_all &= self.strikes != 1;
        match (self.strikes >= STRIKES, self.works_at_all) {
            (false, _) => Soundness::Sound,
            (true, true) => Soundness::Impaired,
            (true, false) => Soundness::Spoilt,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash(place: u64) -> CaughtFailure {
        CaughtFailure { kind: FailureKind::Crash, place }
    }

    #[test]
    fn a_crash_is_reported_first_then_when_smaller_then_rarely() {
        let mut failures = Failures::default();
        let sizes = [100, 90, 40, 30, 10, 1].into_iter().chain([100; 2000]);
        let reported: Vec<_> =
            (1..).zip(sizes).filter(|&(_, size)| failures.count(crash(7), 1, size).is_some()).collect();
        assert_eq!(reported, [(1, 100), (3, 40), (5, 10), (32, 100), (1024, 100)]);
    }

    #[test]
    fn signatures_tell_places_and_calls_apart_within_bounds() {
        let mut failures = Failures::default();
        let mut signatures: Vec<u64> = (1..1000).filter_map(|place| failures.count(crash(place), 1, 9)).collect();
        signatures.extend(failures.count(crash(1), 2, 9));
        signatures.sort_unstable();
        signatures.dedup();
        assert_eq!(signatures.len(), MAX_PLACES_PER_CALL + 2);
    }

    #[test]
    fn only_repeated_failed_checks_condemn_the_process() {
        let mut health = Health::default();
        let states = [false, false, true, false, false, false].map(|passed| health.checked(passed));
        assert!(states[..5].iter().all(|state| *state == Soundness::Sound));
        assert_eq!(states[5], Soundness::Spoilt);
        health.returned();
        assert_eq!(health.checked(false), Soundness::Impaired);
    }
}
