//! Makes a harness last: clears it of the failures that the workspace knows, then builds and fuzzes it as a user will,
//! and mends it, until it runs for its time.

use super::cuts::{self, Cut, MODEST_HEAP, Omission};
use super::draft::Outgoing;
use super::mend::{Lapse, Mended, Mender, Shop};
use super::vet::{self, build};
use crate::check::soak::{Seeded, Stop};
use crate::compile::{Built, first_error};
use crate::crash::Symbolizer;
use crate::process::FailureKind;
use crate::project::Driver;
use crate::text::count;
use crate::workspace::files;
use crate::workspace::queue;
use crate::workspace::state::State;
use anyhow::Result;
use fuzzwright_synth::emit;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A shorter run is all loading.
const LEAST: Duration = Duration::from_secs(2);
/// Each known slow input may cost seconds.
const MAX_SLOW: usize = 3;

/// How long a harness is to last, and when its mending must end.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub soak: Duration,
    pub until: Instant,
}

pub enum Soaked {
    /// For how long it ran in the end. `None` if it stops at a bug, or there was no time left to try it.
    Fit(Option<Duration>),
    /// It fails, and nothing can be left out. Holds how.
    Fails(String),
    Unbuildable(String),
}

/// The failing inputs that the workspace has for a driver.
fn known_failures(shop: &Shop, harness: &Outgoing, state: State) -> Vec<(PathBuf, FailureKind)> {
    let (workspace, driver, own) = (&shop.compiler.project.workspace, harness.name(), &harness.whole);
    // A driver that calls several entries in turn takes the inputs of each entry's own.
    let is_part = |name: &str| {
        let plan = shop.driver(name).and_then(Driver::plan).filter(|plan| plan.chains.len() == 1);
        own.chains.len() > 1 && plan.is_some_and(|plan| plan.entries.iter().all(|entry| own.entries.contains(entry)))
    };
    let findings = shop.findings.values().filter(|record| record.driver == driver || is_part(&record.driver));
    let mut findings: Vec<_> = findings.collect();
    findings.sort_by_key(|record| (record.rank(), &record.id));
    let findings = findings.iter().map(|record| (record.input_path(workspace), queue::kind_of(&record.kind)));
    let explained = state.explained.into_iter().filter(|explained| explained.driver == driver);
    let explained = explained.filter_map(|it| Some((workspace.path(it.input?), queue::kind_of(&it.kind))));
    let mut queued = queue::load(workspace, driver);
    queued.sort_by_key(|failure| failure.attempt);
    findings.chain(explained).chain(queued.into_iter().map(|failure| (failure.path, failure.kind))).collect()
}

/// `shared` are the cuts that entry harnesses have needed, which hold for all. This harness's own are added.
pub fn soak(shop: &mut Shop, harness: &mut Outgoing, shared: &mut Vec<Omission>, time: Allowance) -> Result<Soaked> {
    let (project, started, name) = (shop.compiler.project, Instant::now(), harness.name());
    let part = |share: f64| started + time.until.saturating_duration_since(started).mul_f64(share);
    shop.refresh(harness);
    shared
        .iter()
        .filter(|_| harness.from.plan.script.is_none())
        .for_each(|omission| _ = harness.omit(omission.clone()));
    let state = State::load(&project.workspace)?;
    // Seconds of soaking seldom get a size all the way up to the engine's limit, and hours will. Where one driver has, so
    // may others that give the library such documents.
    if state.drivers.values().any(|saved| saved.is_greedy) {
        harness.omit(Omission {
            cut: Cut::HugeAllocations,
            why: "an input chooses how much the library allocates".into(),
        });
    }
    // Slow inputs are left to the plain build, whose limit is longer than a campaign's.
    let (slow, known): (Vec<_>, Vec<_>) =
        known_failures(shop, harness, state).into_iter().partition(|(_, kind)| *kind == FailureKind::Timeout);
    let slow = slow.iter().take(MAX_SLOW).filter(|_| harness.sketch.is_none());
    let slow = slow.filter_map(|(path, _)| files::read_optional(path).transpose()).collect::<Result<Vec<_>>>()?;
    let inherited = harness.omissions.len();
    let mut mender = Mender::new(shop, part(0.1));
    for (path, kind) in known.into_iter().take_while(|_| Instant::now() < part(0.4)) {
        let Some(input) = files::read_optional(&path)? else { continue };
        // The same input may need several cuts: the first may only lead it to another failure.
        for _ in 0..4 {
            if mender.mend(harness, Lapse { input: &input, kind, is_new: false })? != Mended::Changed {
                break;
            }
        }
    }

    mender.triage_until = part(0.6);
    let scratch = project.workspace.scratch()?;
    let seeds = Seeded::new(&scratch.path().join("seeds"), &harness.inputs, &harness.dictionary(project))?;
    let mut slow = (!slow.is_empty()).then(|| Seeded::new(&scratch.path().join("slow"), &slow, "")).transpose()?;
    let binary = scratch.path().join("fuzzer");
    let mut round = 0;
    let soaked = loop {
        let Shop { compiler, sandbox, progress, .. } = *mender.shop;
        if let Built::Refused(log) = build(compiler, harness, &binary)? {
            return Ok(Soaked::Unbuildable(first_error(&log)));
        }
        let asan = if harness.has(&Cut::HugeAllocations) { MODEST_HEAP } else { "" };
        let hung = match slow.as_ref().filter(|_| Instant::now() < part(0.5)) {
            Some(slow) => slow.fuzz(sandbox, &binary, asan, Duration::from_secs(1), 0)?,
            None => None,
        };
        slow = slow.filter(|_| hung.is_some());
        let length = time.soak.min(time.until.saturating_duration_since(Instant::now()));
        if hung.is_none() && length < LEAST.min(time.soak) {
            break Soaked::Fit(None);
        }
        let so_far = if round > 0 { format!(", after {}", count(round, "failure")) } else { String::new() };
        progress.stage(&format!("soaking {name} for {} s{so_far}", length.as_secs()));
        let stop = if hung.is_some() { hung } else { seeds.fuzz(sandbox, &binary, asan, length, round as u64)? };
        let Some(stop) = stop else {
            break Soaked::Fit(Some(length));
        };
        round += 1;
        let input = harness.for_driver(&stop.input);
        let lapse = Lapse { input: &input, kind: stop.kind, is_new: true };
        match mender.mend(harness, lapse)? {
            Mended::Changed => {}
            Mended::Open(true) => break Soaked::Fit(None),
            Mended::Open(false) => {
                break Soaked::Fails(harness.open.last().map(|(why, _)| why.clone()).unwrap_or_default());
            }
            Mended::NotReproduced => {
                mender.keep(harness, lapse)?;
                let why = format!("{} that no one input shows (unexplained)", stop.report.kind);
                let cuts = by_stack(mender.shop, harness, &stop, &binary)?;
                if !cuts.into_iter().any(|cut| harness.omit(Omission { cut, why: why.clone() })) {
                    break Soaked::Fails(why);
                }
            }
        }
    };
    let is_general = |omission: &&Omission| matches!(omission.cut, Cut::Call(_) | Cut::Value { .. });
    shared.extend(
        harness.omissions[inherited..].iter().filter(|it| is_general(it) && !harness.whole.chains.is_empty()).cloned(),
    );
    let may_leak = !matches!(soaked, Soaked::Fit(Some(_)));
    vet::vet(mender.shop, harness, &binary, may_leak)?;
    Ok(soaked)
}

/// What to leave out for a failure that needs earlier inputs too, so that only its stack says where it was.
fn by_stack(shop: &Shop, harness: &Outgoing, stop: &Stop, binary: &Path) -> Result<Vec<Cut>> {
    let (plan, mut symbolizer) = (harness.plan(), Symbolizer::new(&shop.compiler.toolchain.tool("llvm-symbolizer")));
    let frames = symbolizer.frames(binary, &stop.report.stack)?;
    let is_running =
        |name: &str| frames.iter().any(|frame| frame.function.split('(').next() == Some(name) || frame.symbol == name);
    let calls = plan.calls.iter().zip(emit::function_names(&plan));
    let mut calls: Vec<_> = calls.map(|(call, own)| (is_running(&own), is_running(&call.symbol), call)).collect();
    calls.sort_by_key(|(by_harness, by_library, _)| (!by_harness, !by_library));
    let call =
        calls.first().filter(|(by_harness, by_library, _)| *by_harness || *by_library).map(|(.., call)| &call.label);
    let cuts = [
        (stop.kind == FailureKind::Memory).then_some(Cut::HugeAllocations),
        call.map(|label| Cut::Call(label.clone())),
        (stop.kind == FailureKind::Leak).then_some(Cut::LeakChecks),
        call.and_then(|label| cuts::step(&plan, label)),
    ];
    Ok(cuts.into_iter().flatten().collect())
}
