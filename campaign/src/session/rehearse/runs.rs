//! Runs each recorded program until what is left of it is clean.
//!
//! A call that crashes, or ends otherwise than it did, is left out. If that goes on, or the program leaks, it is cut short.

use crate::interrupt;
use crate::process::{Ending, ProbeOptions, Prober};
use crate::workspace::files::checksum;
use anyhow::Result;
use fuzzwright_model::plan::Plan;
use fuzzwright_model::trace::Trace;
use fuzzwright_usage::programs::{Calls, Miss, Program, Replayed, Tally};
use fuzzwright_wire::input::Layout;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

/// Replaying comes before the clock starts, so it is held to this much time in all: the first for programs in which the tests
/// reached new code, which run first, and the second for the rest.
const MOST_TIME: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(15)];
/// A program that takes longer would be a timeout once it is fuzzed.
const ONE_RUN: ProbeOptions = ProbeOptions { timeout: Duration::from_millis(500), leaks: true };
/// How many calls may be left out of one program, and how many times it is run.
const MAX_LEFT_OUT: usize = 5;
const MAX_RUNS: usize = 9;
/// An API trusts its callers if so many of the functions on one kind of object crash on a wild number, and this part of them.
const TRUSTING: (usize, f64) = (3, 1.0 / 3.0);

/// What the runs of one program showed.
#[derive(Clone, Default)]
struct Showing {
    left_out: Vec<(usize, Miss)>,
    replayed: Replayed,
    /// What went wrong at the step after those that were replayed, if there is one.
    why: Option<Miss>,
    counters: Vec<u32>,
}

/// A program that covers something which those before it did not.
pub struct Kept<'a> {
    pub program: Program<'a>,
    pub replayed: Replayed,
    pub counters: Vec<u32>,
}

pub struct Runs<'a> {
    pub prober: Prober,
    pub plan: &'a Plan,
    pub calls: &'a Calls<'a>,
    /// A line for each thing that went wrong.
    pub log: String,
}

impl Runs<'_> {
    pub fn try_all<'p>(&mut self, programs: Vec<Program<'p>>, tally: &mut Tally) -> Result<Vec<Kept<'p>>> {
        let (started, mut covered, mut kept) = (Instant::now(), HashSet::new(), Vec::new());
        let mut tried: HashMap<u64, Showing> = HashMap::new();
        for mut program in programs {
            let key = checksum(&program.input(self.calls, program.len(), None).encode(Layout::Sequence));
            let showing = match tried.get(&key) {
                Some(showing) => {
                    showing.left_out.iter().for_each(|(at, why)| program.leave_out(*at, *why, self.calls, tally));
                    showing.clone()
                }
                None if started.elapsed() >= MOST_TIME[usize::from(program.novelty() == 0)]
                    || interrupt::requested() =>
                {
                    program.miss(Miss::OutOfTime, tally);
                    continue;
                }
                None => self.try_one(&mut program, tally)?,
            };
            program.count(&showing.replayed, showing.why.unwrap_or(Miss::Differs), tally);
            tried.insert(key, Showing { counters: Vec::new(), ..showing.clone() });
            if showing.counters.iter().filter(|counter| covered.insert(**counter)).count() > 0 {
                kept.push(Kept { program, replayed: showing.replayed, counters: showing.counters });
            }
        }
        Ok(kept)
    }

    fn try_one(&mut self, program: &mut Program, tally: &mut Tally) -> Result<Showing> {
        let (mut steps, mut showing) = (program.len(), Showing::default());
        for _ in 0..MAX_RUNS {
            let probe = self.prober.run(&program.input(self.calls, steps, None).encode(Layout::Sequence), ONE_RUN)?;
            let trace = Trace::read(self.plan, &probe.notes);
            let replayed = program.compare(self.plan, &trace);
            let why = match probe.ending {
                _ if replayed.steps < steps && trace.cleaning => Miss::Differs,
                Ending::Returned => return Ok(Showing { replayed, counters: probe.counters, ..showing }),
                Ending::Leaked => Miss::Leaks,
                _ if trace.cleaning => Miss::CleanUp,
                _ => Miss::Fails,
            };
            let (at, how) = (replayed.steps.min(steps - 1), probe.report.map(|report| report.kind).unwrap_or_default());
            self.log += format!("{}: {} {how}", program.place_of(at), why.describe().0).trim_end();
            self.log.push('\n');
            match why {
                Miss::Differs | Miss::Fails if showing.why.is_none() && showing.left_out.len() < MAX_LEFT_OUT => {
                    program.leave_out(at, why, self.calls, tally);
                    showing.left_out.push((at, why));
                    steps = program.len();
                }
                Miss::Differs | Miss::Fails => (steps, showing.why) = (at, Some(why)),
                _ => (steps, showing.why) = (steps / 2, Some(why)),
            }
            if steps == 0 {
                break;
            }
        }
        Ok(showing)
    }

    /// The kinds of object whose functions believe whatever they are told, so that only the recorded orders of calls are known
    /// to be legal. `takers` says how many public functions take each kind.
    pub fn trusting(&mut self, kept: &[Kept], takers: &BTreeMap<&str, BTreeSet<&str>>) -> Result<BTreeSet<String>> {
        let mut wild: BTreeMap<&str, BTreeMap<&str, _>> = BTreeMap::new();
        for kept in kept {
            for (kind, function, at) in kept.program.numbered_steps(self.calls, kept.replayed.steps) {
                wild.entry(kind).or_default().entry(function).or_insert((kept, at));
            }
        }
        let mut trusting = BTreeSet::new();
        for (kind, functions) in wild {
            let needed =
                TRUSTING.0.max((takers.get(kind).map_or(0, BTreeSet::len) as f64 * TRUSTING.1).ceil() as usize);
            let (mut untried, mut crashed) = (functions.len(), 0);
            for (kept, at) in functions.into_values() {
                if crashed >= needed || crashed + untried < needed {
                    break;
                }
                let input =
                    kept.program.with_wild_numbers(self.calls, at, kept.replayed.steps).encode(Layout::Sequence);
                crashed += usize::from(
                    self.prober.run(&input, ProbeOptions { leaks: false, ..ONE_RUN })?.ending == Ending::Crashed,
                );
                untried -= 1;
            }
            trusting.extend((crashed >= needed).then(|| kind.to_owned()));
        }
        Ok(trusting)
    }
}
