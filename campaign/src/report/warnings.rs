//! Says when a run did less than its figures suggest, with the cause and the cure.

use super::obstacle::obstacle;
use super::{Accounts, Function, Report, Warning};
use crate::project::{LEARNED, Project};
use crate::text::{count, one_line};
use crate::workspace::Kind;
use crate::workspace::state::{DriverState, Run, Standing};
use fuzzwright_analyzer::library::Library;
use fuzzwright_synth::verify::Cost;
use std::collections::{BTreeMap, HashSet};

/// A session lost its time if less than this part went on fuzzing.
const LEAST_FUZZING: f64 = 0.25;
/// Samples that get past a library's first checks add more than this part of its edges, or than this many.
const LEAST_SAMPLE_GAIN: (f64, usize) = (0.01, 50);
/// The main code is so many of the largest functions, in a library that has so many times more.
const MAIN_FUNCTIONS: usize = 20;
const LEAST_LIBRARY: usize = 3 * MAIN_FUNCTIONS;
/// It was not reached if less than this part of its blocks was.
const LEAST_MAIN_COVERAGE: f64 = 0.15;

pub struct RunFacts<'a> {
    pub project: &'a Project,
    pub run: Option<&'a Run>,
    pub drivers: Vec<(&'a str, Kind, &'a DriverState)>,
    pub lessons: Cost,
}

/// The gravest comes first.
pub fn warnings(report: &Report, evidence: &RunFacts) -> Vec<Warning> {
    let (project, lost) = (evidence.project, lost_drivers(&evidence.drivers));
    let allocator = own_allocator(&project.library.replaced_allocator);
    let taught = lessons_cost(&evidence.lessons);
    let Some(run) = evidence.run else { return [taught, lost, allocator].into_iter().flatten().collect() };
    if let Some(nothing) = nothing_fuzzed(report, run, &evidence.drivers) {
        return [Some(nothing), taught, allocator].into_iter().flatten().collect();
    }
    let settings = &project.manifest.settings;
    let whole = run.fuzzing && settings.entries.is_empty() && settings.top.is_none() && report.coverage.covered > 0;
    let own: HashSet<&str> = project.library.functions.iter().filter(|f| !f.foreign).map(|f| &*f.name).collect();
    let functions: Vec<_> = report.functions.iter().filter(|function| own.contains(&*function.name)).collect();
    let gains = evidence.drivers.iter().filter_map(|(_, _, state)| state.sample_edges);
    let found = [
        dies_early(run),
        taught,
        time_lost(report.time.since(&run.time_before), run).filter(|_| run.fuzzing),
        gains
            .max()
            .and_then(|gain| samples_unused(gain, report.coverage.edges))
            .filter(|_| !settings.seeds.is_empty() || report.usage.is_none()),
        main_code_missed(&project.library, &functions, !settings.seeds.is_empty()).filter(|_| whole),
        lost,
        api_lost(report, project.library.api.undefined.len()).filter(|_| whole && project.selection.sequence),
        allocator,
    ];
    found.into_iter().flatten().collect()
}

fn warn(kind: &str, message: String) -> Option<Warning> {
    Some(Warning { kind: kind.into(), message })
}

fn nothing_fuzzed(report: &Report, run: &Run, drivers: &[(&str, Kind, &DriverState)]) -> Option<Warning> {
    let passed = run.drivers.values().any(|effort| effort.passed > 0);
    // A trial has nothing to do once every driver is kept.
    if (passed || !run.fuzzing) && report.coverage.covered + report.coverage.lazy_only > 0 {
        return None;
    }
    let rejected = drivers.iter().find(|(_, _, state)| state.standing == Standing::Rejected);
    let died = run.drivers.iter().find(|(_, effort)| effort.deaths > 0);
    let cause = match (rejected, died) {
        (Some((name, _, state)), _) => format!("{name} was rejected: {}", state.reason),
        (None, Some((name, effort))) => format!(
            "no process of {name} got through an input, and the last was lost because {}; see the findings, or \
             exclude the function at fault with --hints",
            one_line(&effort.last_words, 200)
        ),
        (None, None) if run.drivers.is_empty() => {
            "the run ended before a driver was started; give it more --time".into()
        }
        (None, None) => "no input got through the library's code; see the findings, or give it more --time".into(),
    };
    warn(Warning::NOTHING_FUZZED, format!("nothing was fuzzed: {cause}"))
}

fn dies_early(run: &Run) -> Option<Warning> {
    let short: Vec<_> = run.drivers.iter().filter(|(_, effort)| effort.dies_early()).collect();
    let (name, effort) = short.iter().max_by_key(|(_, effort)| effort.deaths)?;
    let others = if short.len() > 1 { format!(", like {}", count(short.len() - 1, "other driver")) } else { "".into() };
    let message = format!(
        "{name} dies within its first inputs{others}: {} processes got through {}, and the last time {}. If a \
         function may be called only once in a process, or ends it, exclude that one with --hints",
        effort.deaths,
        count(effort.passed as usize, "input"),
        one_line(&effort.last_words, 160)
    );
    warn("dies-early", message)
}

fn lessons_cost(cost: &Cost) -> Option<Warning> {
    let message = format!(
        "what was learned from failures leaves {} uncallable ({}), and with that {}% of the reachable code untested; \
         {LEARNED} says why, and --hints can overrule it",
        count(cost.uncallable.len(), "function"),
        one_line(&cost.uncallable.join(", "), 120),
        (100 * cost.blocks).div_ceil(cost.reachable.max(1))
    );
    warn("lessons-cost", message).filter(|_| !cost.uncallable.is_empty())
}

fn time_lost(time: Accounts, run: &Run) -> Option<Warning> {
    let total = time.total();
    if time.fuzzing >= total * LEAST_FUZZING {
        return None;
    }
    let (what, seconds) = time.rows().into_iter().skip(1).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let worst = run.drivers.iter().max_by(|a, b| a.1.lost_seconds.total_cmp(&b.1.lost_seconds));
    let cure = match worst.filter(|_| seconds == time.failures) {
        Some((name, effort)) => {
            let why = if effort.deaths > 0 { format!(" ({})", one_line(&effort.last_words, 120)) } else { "".into() };
            format!(", most of all in {name}{why}; fix the findings, or exclude the calls that fail with --hints")
        }
        None => "; go on with `fuzzwright fuzz`, which has less of that to do".into(),
    };
    let fuzzing = time.fuzzing;
    warn(
        "time-lost",
        format!("only {fuzzing:.1} s of {total:.1} s went on fuzzing, and {seconds:.1} s on {what}{cure}"),
    )
}

fn samples_unused(gain: usize, edges: usize) -> Option<Warning> {
    let (part, enough) = LEAST_SAMPLE_GAIN;
    if gain > enough.min((edges as f64 * part) as usize) {
        return None;
    }
    let added = if gain == 0 { "nothing".into() } else { format!("at most {}", count(gain, "edge")) };
    let cure = "check that they are what the library reads, and give the function that reads them a role with --hints";
    warn("samples-unused", format!("the samples added {added} to any driver's coverage; {cure}"))
}

/// A library's largest functions are where it takes its documents apart.
fn main_code_missed(library: &Library, functions: &[&Function], has_samples: bool) -> Option<Warning> {
    let mut largest = functions.to_vec();
    largest.sort_by_key(|function| std::cmp::Reverse(function.blocks));
    largest.truncate(MAIN_FUNCTIONS);
    let share = |function: &&Function| f64::from(function.blocks_covered) / f64::from(function.blocks.max(1));
    let reached = largest.iter().map(share).sum::<f64>() / MAIN_FUNCTIONS as f64;
    if functions.len() < LEAST_LIBRARY || reached >= LEAST_MAIN_COVERAGE {
        return None;
    }
    let missed: Vec<_> = largest.iter().filter(|function| share(function) < LEAST_MAIN_COVERAGE).collect();
    let names: Vec<_> = missed.iter().take(3).map(|function| one_line(&function.name, 40)).collect();
    let cause = missed.first().and_then(|first| obstacle(library, functions, &first.name));
    let cause = cause.map_or_else(String::new, |cause| format!("{cause}; "));
    let cure = if has_samples { "" } else { "give --seeds a folder of valid files, or " };
    let message = format!(
        "documents do not reach the main code: {} of the {MAIN_FUNCTIONS} largest functions barely ran or never did, such \
         as {}; {cause}{cure}use --hints to correct how the calls that lead there are made",
        missed.len(),
        names.join(", ")
    );
    warn("main-code-missed", message)
}

fn lost_drivers(drivers: &[(&str, Kind, &DriverState)]) -> Option<Warning> {
    let is_lost = |kind: Kind, state: &DriverState| kind != Kind::Lazy && state.standing == Standing::Rejected;
    let lost: Vec<_> = drivers.iter().filter(|(_, kind, state)| is_lost(*kind, state)).collect();
    // A sequence driver is the only caller of most functions.
    let (name, _, state) = lost.iter().min_by_key(|(_, kind, _)| *kind != Kind::Sequence)?;
    let others = if lost.len() > 1 { format!(", with {}", count(lost.len() - 1, "other")) } else { "".into() };
    warn("driver-lost", format!("the driver {name} was lost{others}: {}", state.reason))
}

fn api_lost(report: &Report, undefined: usize) -> Option<Warning> {
    let public = || report.functions.iter().filter(|function| function.public);
    let (all, missed) = (public().count(), public().filter(|function| !function.covered).count());
    if 2 * missed <= all {
        return None;
    }
    let mut reasons: BTreeMap<String, (usize, &Function)> = BTreeMap::new();
    for function in public() {
        // Reasons of one sort differ only in the names that come after their first words.
        let sort = function.reason.iter().flat_map(|reason| reason.split(' ').take(3)).collect::<String>();
        reasons.entry(sort).or_insert((0, function)).0 += usize::from(!function.covered);
    }
    let (times, example) = reasons.into_values().max_by_key(|(times, _)| *times)?;
    let cause = if 2 * undefined > missed {
        format!("{undefined} are declared and not defined; check that LIB is the whole library, and --headers its own")
    } else {
        let why = one_line(example.reason.as_deref().unwrap_or_default(), 160);
        let name = one_line(&example.name, 50);
        format!(
            "for {times}, as for {name}, {why}; `fuzzwright report` gives every reason, and --hints can correct them"
        )
    };
    warn("api-lost", format!("{missed} of {} never ran: {cause}", count(all, "public function")))
}

fn own_allocator(names: &[String]) -> Option<Warning> {
    let names = one_line(&names.join(", "), 80);
    let message = format!(
        "the library defines its own {names}, which would hide every heap error, so AddressSanitizer's allocator took \
         their place and they were not tested; rename them to fuzz them too"
    );
    warn("own-allocator", message).filter(|_| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::state::Effort;

    fn run_of(effort: Effort) -> Run {
        Run { fuzzing: true, drivers: [("parse".to_owned(), effort)].into(), ..Run::default() }
    }

    fn message(warning: Option<Warning>) -> String {
        warning.map(|warning| warning.message).unwrap_or_default()
    }

    #[test]
    fn coverage_from_an_earlier_run_does_not_count_as_fuzzing() {
        let mut report = Report::default();
        report.coverage.covered = 10;
        let passing = |passed| run_of(Effort { passed, ..Effort::default() });
        assert!(nothing_fuzzed(&report, &passing(0), &[]).is_some());
        assert_eq!(nothing_fuzzed(&report, &passing(1), &[]), None);
    }

    #[test]
    fn a_lesson_that_costs_a_function_is_announced() {
        let cost = Cost { uncallable: vec!["draw".into(), "open".into()], blocks: 11, reachable: 44 };
        let text = message(lessons_cost(&cost));
        assert!(text.contains("2 functions uncallable (draw, open), and with that 25% of"), "{text}");
        assert_eq!(lessons_cost(&Cost { reachable: 44, ..Cost::default() }), None);
    }

    #[test]
    fn only_short_lives_are_early_deaths() {
        let dying = |passed, deaths| dies_early(&run_of(Effort { passed, deaths, ..Effort::default() })).is_some();
        assert_eq!([dying(5, 5), dying(1, 1), dying(5000, 5)], [true, false, false]);
    }

    #[test]
    fn lost_time_names_where_it_went() {
        let run = run_of(Effort { deaths: 9, last_words: "it stopped".into(), ..Effort::default() });
        let time = |fuzzing| Accounts { fuzzing, failures: 40.0, triage: 8.0, ..Accounts::default() };
        let text = message(time_lost(time(2.0), &run));
        assert!(
            text.starts_with("only 2.0 s of 50.0 s") && text.contains("restarts, most of all in parse (it stopped)")
        );
        assert_eq!(time_lost(time(30.0), &run), None);
    }

    #[test]
    fn samples_must_add_more_than_a_first_check() {
        let unused =
            [(0, 20), (1, 20), (30, 9000), (51, 9000)].map(|(gain, edges)| samples_unused(gain, edges).is_some());
        assert_eq!(unused, [true, false, true, false]);
    }

    #[test]
    fn many_small_functions_do_not_make_up_for_the_large_ones() {
        let function = |blocks, blocks_covered| Function {
            name: format!("f{blocks}"),
            blocks,
            blocks_covered,
            ..Function::default()
        };
        let missed = |covered: fn(u32) -> u32| {
            let all: Vec<_> = (1..=100).map(|blocks| function(blocks, covered(blocks))).collect();
            message(main_code_missed(&Library::default(), &all.iter().collect::<Vec<_>>(), false))
        };
        let text = missed(|blocks| if blocks > 80 { 1 } else { blocks });
        assert!(text.contains("20 of the 20") && text.contains("f100, f99, f98") && text.contains("--seeds"), "{text}");
        assert_eq!(missed(|blocks| blocks / 2), "");
    }

    #[test]
    fn a_lost_api_is_blamed_on_its_commonest_cause() {
        let function = |reason: Option<&str>| Function {
            public: true,
            covered: reason.is_none(),
            reason: reason.map(Into::into),
            ..Function::default()
        };
        let lost = |reasons: &[Option<&str>], undefined| {
            let functions = reasons.iter().map(|reason| function(*reason)).collect();
            message(api_lost(&Report { functions, ..Report::default() }, undefined))
        };
        let reasons = [None, Some("it is variadic"), Some("nothing makes a list"), Some("nothing makes a tree")];
        assert!(lost(&reasons, 0).contains("3 of 4 public functions never ran: for 2, as for , nothing makes a list"));
        assert!(lost(&reasons, 2).contains("2 are declared and not defined"));
        assert_eq!(lost(&reasons[..2], 0), "");
    }

    #[test]
    fn a_lost_lazy_driver_is_no_loss() {
        let state =
            DriverState { standing: Standing::Rejected, reason: "it is broken".into(), ..DriverState::default() };
        let drivers = [("lazy", Kind::Lazy, &state), ("entry", Kind::Entry, &state), ("all", Kind::Sequence, &state)];
        assert_eq!(message(lost_drivers(&drivers)), "the driver all was lost, with 1 other: it is broken");
        assert_eq!(lost_drivers(&drivers[..1]), None);
    }
}
