//! Replays the recorded programs, once for each build of the library, and makes drivers and seeds of those that hold up.

mod runs;

use super::Options;
use crate::clang::{Built, faulty_functions};
use crate::interrupt;
use crate::process::Prober;
use crate::progress::Progress;
use crate::project::{Compiler, Driver, Prepared, Project, Rehearsal, sources};
use crate::workspace::corpus::Corpus;
use crate::workspace::files;
use anyhow::Result;
use fuzzwright_intake::Toolchain;
use fuzzwright_model::plan::{CallId, Plan};
use fuzzwright_model::script::{self, Lead, Route, Script};
use fuzzwright_model::text::printable;
use fuzzwright_model::usage::Usage;
use fuzzwright_report::Unreplayed;
use fuzzwright_synth::{emit, planner};
use fuzzwright_usage::programs::{Calls, Programs, Tally};
use fuzzwright_wire::input::Layout;
use runs::{Kept, Runs};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

/// Each round leaves out at least one call that does not compile, and usually all of them.
const MAX_BUILDS: usize = 4;
/// More entry drivers than this would only divide a short run's time.
const MAX_ROUTES: usize = 3;
/// How many of the functions behind each reason a report names.
const EXAMPLES: usize = 3;

pub(super) fn rehearse(
    prepared: &mut Prepared,
    toolchain: &Toolchain,
    options: &Options,
    progress: &dyn Progress,
) -> Result<()> {
    let Prepared { project, knowledge, roster, .. } = prepared;
    if !project.needs_rehearsal() || !project.has_object() {
        return Ok(());
    }
    progress.stage("replaying the recorded programs");
    let (usages, contracts, api) = (project.usages()?, knowledge.without_lessons(), &project.library.api);
    let mut programs = Programs::of(&usages, api, &contracts);
    let manners = programs.manners();
    let (mut plan, labels) = planner::recorded(&project.linkable(), &contracts, &manners);
    let scratch = project.workspace.scratch()?;
    let binary = scratch.path().join("fuzzer");
    if !build(project, toolchain, &mut plan, &binary)? {
        retain_calls(&mut plan, |_| false);
    }
    let (calls, mut tally) = (Calls::new(&manners, &labels, &plan), programs.tally.clone());
    programs.all.iter_mut().for_each(|program| program.fit(&calls, &mut tally));
    programs.all.retain(|program| !program.is_empty());
    programs.all.sort_by_cached_key(|program| (Reverse(program.novelty()), program.len()));

    let sequences =
        planner::plan(&project.linkable(), &contracts, &planner::Request { sequence: true, ..Default::default() })
            .plans;
    let (mut kept, mut trusting) = Default::default();
    if !programs.all.is_empty() {
        let prober = Prober::start(&options.sandbox, &binary, scratch.path())?;
        let mut runs = Runs { prober, plan: &plan, calls: &calls, log: String::new() };
        kept = runs.try_all(programs.all, &mut tally)?;
        trusting = runs.trusting(&kept, &takers(&sequences))?;
        files::write(&project.workspace.path("usage/replay.txt"), printable(&runs.log))?;
    }
    if interrupt::requested() {
        return Ok(());
    }
    let (script, inputs) = script_of(&kept, &calls);
    import(project, &plan.name, &inputs)?;
    for plan in &sequences {
        let seeds = kept.iter().filter_map(|kept| kept.program.seed(kept.replayed.steps, plan, api));
        import(project, &plan.name, &Vec::from_iter(seeds.map(|seed| seed.encode(Layout::Sequence))))?;
    }
    project.save_rehearsal(&Rehearsal {
        plan: (!kept.is_empty()).then(|| with_script(plan.clone(), script)),
        lead: Lead { routes: routes(project, &kept, &sequences)?, trusting },
        figures: figures(&tally, kept.len()),
        tests_counters: tests_counters(project, &usages, &kept),
    })?;
    let contracts = knowledge.contracts();
    *roster = roster.replanned(project, knowledge, &contracts);
    roster.save_with(project, &contracts)?;
    // It has the most to show in a short run, so it does not wait its turn to be compiled.
    let recorded = roster.drivers.iter().find(|driver| driver.plan().is_some_and(|plan| plan.script.is_some()));
    recorded.into_iter().try_for_each(|driver| Compiler::new(project, toolchain).install(driver).map(drop))
}

/// By kind of object, the functions that take one.
fn takers(plans: &[Plan]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut takers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for call in plans.iter().flat_map(|plan| &plan.calls) {
        call.objects()
            .iter()
            .for_each(|(_, object)| _ = takers.entry(object.kind.as_str()).or_default().insert(call.function.as_str()));
    }
    takers
}

/// The plan with just the calls that the script's programs make.
fn with_script(mut plan: Plan, script: Script) -> Plan {
    retain_calls(&mut plan, |label| script.data.contains_key(label));
    let called = plan.calls.iter().filter(|call| script.data.contains_key(&call.label) && !call.symbol.is_empty());
    let entries = Vec::from_iter(called.map(|call| call.function.clone()).collect::<BTreeSet<_>>());
    Plan { entries, script: Some(script), ..plan }
}

/// Builds the driver, without the calls that do not compile. Says whether that worked.
fn build(project: &Project, toolchain: &Toolchain, plan: &mut Plan, binary: &Path) -> Result<bool> {
    for _ in 0..MAX_BUILDS {
        let driver = Driver::emit(plan.clone(), &project.library.api);
        let log = match Compiler::new(project, toolchain).driver(&driver, true, binary) {
            Ok(Built::Refused(log)) => log,
            Err(error) if error.is::<crate::clang::Undefined>() => return Ok(false),
            built => return Ok(built? == Built::Done),
        };
        let faults = faulty_functions(&log, &driver.file_name(), &driver.source);
        let named = plan.calls.iter().zip(emit::function_names(plan));
        let faulty: HashSet<_> =
            named.filter(|(_, name)| faults.contains_key(name)).map(|(call, _)| call.label.clone()).collect();
        if faulty.is_empty() {
            break;
        }
        retain_calls(plan, |label| !faulty.contains(label));
    }
    Ok(false)
}

/// Keeps the library's set-up and shutdown, and the calls with these labels.
fn retain_calls(plan: &mut Plan, keeps: impl Fn(&str) -> bool) {
    let kept: Vec<_> = plan.ids().filter(|id| plan.is_stage(*id) || keeps(&plan.call(*id).label)).collect();
    plan.calls = kept.iter().map(|id| plan.call(*id).clone()).collect();
    for id in plan.init.iter_mut().chain(&mut plan.shutdown) {
        *id = CallId(kept.partition_point(|other| other < id));
    }
}

/// What the driver must know of the programs, and their inputs.
fn script_of(kept: &[Kept], calls: &Calls) -> (Script, Vec<Vec<u8>>) {
    let (mut script, mut programs, mut inputs) = (Script::default(), BTreeMap::new(), Vec::new());
    for Kept { program, replayed, .. } in kept {
        let input = program.input(calls, replayed.steps, Some(replayed));
        programs.entry(script::outline(&input)).or_insert_with(|| program.recorded(replayed));
        inputs.push(input.encode(Layout::Sequence));
        for (label, names) in program.data(calls, replayed.steps) {
            script.data.entry(label.to_owned()).or_default().extend(names);
        }
    }
    (Script { programs: Some(programs), ..script }, inputs)
}

/// The programs with a document that together cover the most, each with calls of its own. Their documents become samples.
fn routes(project: &Project, kept: &[Kept], sequences: &[Plan]) -> Result<Vec<Route>> {
    let calls: Vec<_> = sequences.iter().flat_map(|plan| &plan.calls).collect();
    let routed = kept.iter().filter_map(|kept| {
        Some((kept.program.route(kept.replayed.steps, &calls, &project.library.api)?, &kept.counters))
    });
    let (mut left, mut covered, mut routes) = (Vec::from_iter(routed), HashSet::<u32>::new(), Vec::<Route>::new());
    while routes.len() < MAX_ROUTES && !left.is_empty() {
        left.sort_by_cached_key(|(_, counters)| counters.iter().filter(|counter| !covered.contains(*counter)).count());
        let Some(((route, document), counters)) = left.pop() else { break };
        let is_like = |other: &Route| {
            let shared = other.legs.iter().filter(|leg| route.legs.iter().any(|ours| ours.label == leg.label));
            4 * shared.count() >= 3 * other.legs.len()
        };
        left.retain(|((other, _), _)| !is_like(other));
        sources::add_seeds(&project.workspace, &[document])?;
        covered.extend(counters);
        routes.push(route);
    }
    Ok(routes)
}

fn import(project: &Project, driver: &str, inputs: &[Vec<u8>]) -> Result<()> {
    let mut corpus = Corpus::load(&project.workspace.corpus(driver), project.graph.counters())?;
    inputs.iter().try_for_each(|input| corpus.import(input).map(drop))
}

fn figures(tally: &Tally, programs: usize) -> fuzzwright_report::Usage {
    let reasons = tally.missed.iter().map(|(why, functions)| {
        let mut commonest: Vec<_> = functions.iter().collect();
        commonest.sort_by_key(|(_, calls)| Reverse(**calls));
        let (kind, reason) = why.describe();
        let functions = commonest.iter().take(EXAMPLES).map(|(function, _)| (*function).clone()).collect();
        Unreplayed {
            kind: kind.into(),
            reason: reason.into(),
            calls: commonest.iter().map(|(_, calls)| **calls).sum(),
            functions,
        }
    });
    let mut unreplayed: Vec<_> = reasons.collect();
    unreplayed.sort_by_key(|reason| Reverse(reason.calls));
    fuzzwright_report::Usage {
        recorded: tally.recorded(),
        replayed: tally.replayed,
        unreplayed,
        programs,
        ..Default::default()
    }
}

/// What the recording says that the tests hit, in the functions that have not changed, and what their programs hit here.
fn tests_counters(project: &Project, usages: &[Usage], kept: &[Kept]) -> Vec<u32> {
    let mut by_function: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for counter in 0..project.graph.counters() as u32 {
        project
            .graph
            .symbol_of_counter(counter)
            .into_iter()
            .for_each(|symbol| by_function.entry(symbol).or_default().push(counter));
    }
    let mut hit: Vec<_> = kept.iter().flat_map(|kept| &kept.counters).copied().collect();
    for (symbol, reached) in usages.iter().flat_map(|usage| &usage.coverage.functions) {
        let own = by_function.get(symbol.as_str()).filter(|own| own.len() == reached.counters as usize);
        hit.extend(reached.hit.iter().filter_map(|index| own?.get(*index as usize)));
    }
    hit.sort_unstable();
    hit.dedup();
    hit
}
