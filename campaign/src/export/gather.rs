//! Chooses the harnesses of an export, and shares out the time for trying them.

use super::draft::{Exportable, MINIMAL_LINES, Outgoing};
use super::mend::Shop;
use super::soak::{Allowance, Soaked, soak};
use super::{Bundle, Harness, choose, confine, minimal, vet};
use crate::compile::{Built, Compiler, first_error};
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{Project, Roster};
use crate::text::{count, file_name};
use crate::workspace::state::{DriverState, Standing, State};
use crate::workspace::{Kind, queue};
use anyhow::{Result, bail};
use fuzzwright_intake::Toolchain;
use fuzzwright_synth::emit::{HEADER_NAME, KeyNames};
use fuzzwright_wire::seed;
use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

/// Unless the user says otherwise, a harness must last this long, or less if there are too many for the whole time.
const SOAK: Duration = Duration::from_secs(10);
const WHOLE_TIME: Duration = Duration::from_secs(100);
/// A soak that the user asks for may take this many times its length, with the mending.
const PATIENCE: u32 = 3;
/// A sequence with less time than this is seldom mended.
const LEAST_FOR_SEQUENCE: Duration = Duration::from_secs(15);
/// A sequence of calls has far more ways to fail than a chain.
const SEQUENCE_WEIGHT: u32 = 4;

/// Which harnesses to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lineup {
    /// Enough to keep the coverage.
    #[default]
    Covering,
    /// Every kept driver, whole.
    All,
    /// One short file for each main path.
    Minimal,
}

/// The harnesses that keep the coverage, or `all` that were kept. They are tried first if there are `tools` to do it.
pub fn gather(
    project: &Project,
    all: bool,
    tools: Option<(&Toolchain, &Sandbox)>,
    progress: &dyn Progress,
) -> Result<Bundle> {
    gather_soaked(project, if all { Lineup::All } else { Lineup::Covering }, None, tools, progress)
}

/// The same with any lineup. Each harness must last for `soak`, unless that is zero or all are wanted whole.
pub fn gather_soaked(
    project: &Project,
    lineup: Lineup,
    soak: Option<Duration>,
    tools: Option<(&Toolchain, &Sandbox)>,
    progress: &dyn Progress,
) -> Result<Bundle> {
    let (roster, name) = (Roster::latest(project)?, project.workspace.name());
    let mut drivers = exportable(project, &roster)?;
    drivers.retain(|from| lineup == Lineup::All || !from.plan.injects());
    if drivers.is_empty() {
        bail!(
            "{name} has no entry or sequence driver to export, and lazy ones need fuzzwright's hooks; `fuzzwright report \
             {name}` says why, and --headers or debug info may help"
        );
    }
    if tools.is_some() && !project.has_object() {
        bail!("the library in {name} is not compiled; `fuzzwright fuzz {name}` will finish that");
    }
    let mut keys = KeyNames::default();
    let harnesses: Vec<Harness> = match tools {
        None if lineup == Lineup::Minimal => bail!("minimal harnesses are made by experiment; leave out --no-check"),
        None => {
            let chosen = full(drivers.iter().collect(), lineup, &mut HashSet::new());
            chosen.into_iter().map(|harness| harness.into_harness(project, &mut keys)).collect()
        }
        Some((toolchain, sandbox)) => {
            let compiler = Compiler::new(project, toolchain);
            let tried = tried(&mut Shop::new(&compiler, sandbox, &roster, progress)?, &drivers, lineup, soak)?;
            tried
                .into_iter()
                .map(|(harness, lasted)| Harness { lasted, ..harness.into_harness(project, &mut keys) })
                .collect()
        }
    };
    if harnesses.is_empty() && lineup == Lineup::Minimal {
        let safe = if drivers.iter().any(|from| from.names_outside.is_some()) { ", is safe unconfined" } else { "" };
        bail!(
            "no entry driver in {name} takes a document{safe} and fits in {MINIMAL_LINES} lines; leave out --minimal"
        );
    } else if harnesses.is_empty() {
        bail!("no driver in {name} compiles as a harness; `fuzzwright fuzz {name}` will repair them");
    }
    for harness in harnesses.iter().filter(|harness| harness.lasted.is_none()) {
        let waiting = queue::distinct(&queue::load(&project.workspace, &harness.name));
        if waiting > 0 {
            let (harness, failures) = (&harness.name, count(waiting, "failure"));
            progress.note(&format!(
                "{harness} may still misuse the library: triage has yet to examine {failures}; run `fuzzwright fuzz {name}` \
                 and export again"
            ));
        }
    }
    let manifest = &project.manifest;
    let locations =
        project.library.functions.iter().filter(|function| !function.foreign).filter_map(|f| f.location.as_ref());
    let sources: String = harnesses.iter().map(|harness| harness.source.as_str()).collect();
    Ok(Bundle {
        library: file_name(&manifest.library_name()),
        harnesses,
        header: match lineup {
            Lineup::Minimal => Default::default(),
            _ => (HEADER_NAME.into(), keys.header(&sources) + &confine::block(&project.library)),
        },
        build: manifest.build.clone(),
        recorded: manifest.build_command.clone(),
        compile_flags: project.library.api.compile_flags(&manifest.build),
        inputs: manifest.settings.inputs.clone(),
        sources: locations.map(|location| location.file.clone().into()).collect::<BTreeSet<_>>().into_iter().collect(),
    })
}

fn exportable<'a>(project: &Project, roster: &'a Roster) -> Result<Vec<Exportable<'a>>> {
    let (state, mut drivers) = (State::load(&project.workspace)?, Vec::new());
    for (driver, plan) in roster.drivers.iter().filter_map(|driver| Some((driver, driver.plan()?))) {
        let (corpus, saved) = (project.corpus(driver)?, state.drivers.get(&driver.name));
        let counters = corpus.counters();
        // A driver that was rejected for not compiling may have been repaired since, and still have its inputs.
        let is_repaired = |saved: &DriverState| saved.build != project.binary_key(driver) && !counters.is_empty();
        if saved.is_none_or(|saved| saved.standing != Standing::Rejected || is_repaired(saved)) {
            // What one driver saw a function do holds for every driver that calls it.
            let is_called =
                |text: &&String| plan.calls.iter().any(|call| text.contains(&format!(" of {} ", call.function)));
            let mut seen = state.drivers.values().filter_map(|saved| saved.names_outside.as_ref());
            let names_outside =
                saved.and_then(|saved| saved.names_outside.as_ref()).or_else(|| seen.find(is_called)).cloned();
            drivers.push(Exportable { driver, plan, corpus, counters, names_outside });
        }
    }
    Ok(drivers)
}

/// Full harnesses. `exported` are the features that others' inputs have, and gains theirs.
fn full<'a>(drivers: Vec<&'a Exportable>, lineup: Lineup, exported: &mut HashSet<u32>) -> Vec<Outgoing<'a>> {
    let mut chosen = choose::cover(&drivers.iter().map(|from| &from.counters[..]).collect::<Vec<_>>());
    let everything = lineup == Lineup::All || chosen.is_empty();
    for (index, from) in drivers.iter().enumerate() {
        // Coverage can only rule a driver out if it has been measured.
        if (everything || (from.counters.is_empty() && !from.corpus.is_measured())) && !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    // Mending may cost a sequence or a recorded program its main call, which an entry's harness keeps.
    let entries = (0..drivers.len()).filter(|&index| !drivers[index].plan.chains.is_empty());
    if !entries.clone().any(|index| chosen.contains(&index)) {
        chosen.extend(entries.rev().max_by_key(|&index| drivers[index].counters.len()));
    }
    let outgoing = |from: &'a Exportable| {
        let mut inputs: Vec<_> = from.corpus.minimized_beside(exported).map(<[u8]>::to_vec).collect();
        if inputs.is_empty() {
            inputs = seed::starting_inputs(&from.driver.schema());
        }
        let mut harness = Outgoing::new(from, inputs, None);
        if lineup != Lineup::All {
            harness.drop_unpaid();
        }
        harness
    };
    chosen.into_iter().map(|index| drivers[index]).map(outgoing).collect()
}

/// The harnesses that are fit to be written, each with how long it lasted.
fn tried<'a>(
    shop: &mut Shop,
    drivers: &'a [Exportable],
    lineup: Lineup,
    asked: Option<Duration>,
) -> Result<Vec<(Outgoing<'a>, Option<Duration>)>> {
    let started = Instant::now();
    let mut waiting = match lineup {
        Lineup::Minimal => minimal::harnesses(shop, drivers, started + WHOLE_TIME / 2)?,
        _ => full(drivers.iter().collect(), lineup, &mut HashSet::new()),
    };
    let end = started + WHOLE_TIME + asked.unwrap_or_default() * PATIENCE * waiting.len() as u32;
    let weight = |harness: &Outgoing| if harness.from.driver.kind == Kind::Sequence { SEQUENCE_WEIGHT } else { 1 };
    let (mut fit, mut failing, mut dropped, mut shared) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut unproven = Vec::new();
    // What entry harnesses must leave out, sequences must too. And those get the time that is left over.
    waiting.sort_by_key(weight);
    while !waiting.is_empty() {
        let share = end.saturating_duration_since(Instant::now()) * weight(&waiting[0])
            / waiting.iter().map(weight).sum::<u32>();
        let mut harness = waiting.remove(0);
        // It is better that a few sequences last than that each is half mended.
        let is_optional =
            weight(&harness) > 1 && !fit.is_empty() && lineup != Lineup::All && asked != Some(Duration::ZERO);
        let left = end.saturating_duration_since(Instant::now());
        let share = if is_optional { share.max(left.min(LEAST_FOR_SEQUENCE)) } else { share };
        if is_optional && left < SOAK / 2 {
            unproven.push(harness.name());
            continue;
        }
        let (name, until) = (harness.name(), end.min(Instant::now() + share * 2));
        shop.progress.stage(&format!("checking {name}"));
        let length = asked.unwrap_or((SOAK * weight(&harness).min(2)).min(share * 2 / 3).max(SOAK / 5));
        let soaked = match lineup == Lineup::All || length.is_zero() {
            true => checked(shop, &mut harness)?,
            false => soak(shop, &mut harness, &mut shared, Allowance { soak: length, until })?,
        };
        let is_short =
            || harness.source(shop.compiler.project, &mut KeyNames::default()).lines().count() <= MINIMAL_LINES;
        match soaked {
            Soaked::Fit(_) if harness.sketch.is_some() && !is_short() => {
                shop.progress.note(&format!("left out {name}, which needs more than {MINIMAL_LINES} lines"));
            }
            Soaked::Fit(None) if is_optional && harness.open.iter().all(|(_, is_bug)| !is_bug) => {
                unproven.push(name);
                continue;
            }
            Soaked::Fit(lasted) => {
                fit.push((harness, lasted));
                continue;
            }
            Soaked::Fails(how) => {
                shop.progress.note(&format!("left out {name}, which data alone leads to {how}; --all writes it"));
                failing.push((harness, None));
            }
            Soaked::Unbuildable(error) => {
                shop.progress.note(&format!("left out {name}, which does not compile: {error}"))
            }
        }
        // Others may now be needed to keep the coverage.
        dropped.push(name);
        if lineup == Lineup::Covering {
            let left = drivers.iter().filter(|from| !dropped.contains(&from.driver.name.as_str())).collect();
            waiting = full(left, lineup, &mut HashSet::new());
            waiting.retain(|harness| fit.iter().all(|(done, _): &(Outgoing, _)| done.name() != harness.name()));
            waiting.retain(|harness| !unproven.contains(&harness.name()));
            waiting.sort_by_key(weight);
        }
    }
    if !unproven.is_empty() {
        shop.progress.note(&format!(
            "left out {}, for want of time to make {} last; more `fuzz` or a longer --soak helps, and --all writes every driver",
            unproven.join(", "),
            if unproven.len() == 1 { "it" } else { "them" }
        ));
    }
    // A harness that fails is better than none.
    let mut written = if fit.is_empty() { failing.into_iter().take(1).collect() } else { fit };
    written.sort_by_key(|(harness, _)| (weight(harness), std::cmp::Reverse(harness.from.counters.len())));
    Ok(written)
}

/// Builds a harness whole, and tries only its corpus.
fn checked(shop: &Shop, harness: &mut Outgoing) -> Result<Soaked> {
    let scratch = shop.compiler.project.workspace.scratch()?;
    let binary = scratch.path().join("fuzzer");
    if let Built::Refused(log) = vet::build(shop.compiler, harness, &binary)? {
        return Ok(Soaked::Unbuildable(first_error(&log)));
    }
    vet::vet(shop, harness, &binary, true).map(|()| Soaked::Fit(None))
}
