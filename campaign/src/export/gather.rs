//! Chooses the harnesses of an export, and tries each with its corpus just as a user will build and run it.

use super::{Bundle, Harness, choose, confine};
use crate::check::batch;
use crate::compile::{Built, Compiler, first_error};
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{Driver, Project, Roster};
use crate::text::{count, file_name};
use crate::workspace::corpus::Corpus;
use crate::workspace::state::{Standing, State};
use crate::workspace::{Kind, queue};
use anyhow::{Result, bail};
use fuzzwright_intake::Toolchain;
use fuzzwright_synth::emit::{HEADER, HEADER_NAME};
use fuzzwright_wire::seed;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Write;
use std::time::{Duration, Instant};

/// Looking for leaks input by input is slow. If more inputs leak than this, or it takes longer, the fault is not in a
/// few inputs, and dropping them all would throw the coverage away.
const MAX_LEAKING: usize = 24;
const LEAK_SEARCH: Duration = Duration::from_millis(1500);

/// An entry harness whose inputs have all run before is taken to be sound if this many of them pass.
const SAMPLE: usize = 1000;

/// Only whether an input fails matters here, and most of a short run's time would go on stacks and fresh pages.
const QUICK: &str = "malloc_context_size=2:quarantine_size_mb=2:detect_stack_use_after_return=0";
/// New heap blocks hold zeros, as they often do without a sanitizer.
const ZEROED: &str = "malloc_context_size=2:quarantine_size_mb=2:detect_stack_use_after_return=0:malloc_fill_byte=0";

struct Exportable<'a> {
    driver: &'a Driver,
    corpus: Corpus,
    counters: Vec<u32>,
    names_outside: Option<String>,
}

/// The harnesses that keep the coverage, or `all` that were kept. They are tried first if there are `tools` to do it.
pub fn gather(
    project: &Project,
    all: bool,
    tools: Option<(&Toolchain, &Sandbox)>,
    progress: &dyn Progress,
) -> Result<Bundle> {
    let (roster, state) = (Roster::latest(project)?, State::load(&project.workspace)?);
    let name = project.workspace.name();
    let mut candidates = Vec::new();
    for driver in &roster.drivers {
        let rejected = |saved: &&crate::workspace::state::DriverState| saved.standing == Standing::Rejected;
        let corpus = project.corpus(driver)?;
        let counters = corpus.counters();
        // A driver that was rejected for not compiling may have been repaired since, and still have its inputs.
        if state
            .drivers
            .get(&driver.name)
            .filter(rejected)
            .is_none_or(|saved| saved.build != project.binary_key(driver) && !counters.is_empty())
        {
            // What one driver saw a function do holds for every driver that calls it.
            let calls = driver.plan().map_or(&[][..], |plan| &plan.calls);
            let is_called = |text: &&String| calls.iter().any(|call| text.contains(&format!(" of {} ", call.function)));
            let own = state.drivers.get(&driver.name).and_then(|saved| saved.names_outside.as_ref());
            let mut seen = state.drivers.values().filter_map(|saved| saved.names_outside.as_ref());
            let names_outside = own.or_else(|| seen.find(is_called)).cloned();
            candidates.push(Exportable { driver, corpus, counters, names_outside });
        }
    }
    if tools.is_some() && !candidates.is_empty() && !project.has_object() {
        bail!("the library in {name} is not compiled; `fuzzwright fuzz {name}` will finish that");
    }
    let compiler = tools.map(|(toolchain, sandbox)| (Compiler::new(project, toolchain), sandbox));
    let mut ready: BTreeMap<&str, Harness> = BTreeMap::new();
    let mut exported = HashSet::new();
    let harnesses = 'choosing: loop {
        let chosen = choose_among(&candidates, all);
        for &index in &chosen {
            let driver = candidates[index].driver;
            if ready.contains_key(driver.name.as_str()) {
                continue;
            }
            let mut harness = harness(project, &candidates[index], &mut exported);
            if let Some((compiler, sandbox)) = &compiler {
                progress.stage(&format!("checking {}", driver.name));
                if let Built::Refused(log) = vet(compiler, sandbox, &candidates[index], &mut harness, progress)? {
                    progress.note(&format!("left out {}, which does not compile: {}", driver.name, first_error(&log)));
                    candidates.remove(index);
                    continue 'choosing;
                }
            }
            ready.insert(&driver.name, harness);
        }
        break chosen
            .iter()
            .filter_map(|&index| ready.remove(candidates[index].driver.name.as_str()))
            .collect::<Vec<_>>();
    };
    if harnesses.is_empty() {
        bail!(
            "{name} has no entry or sequence driver to export, and lazy ones need fuzzwright's hooks; `fuzzwright report \
             {name}` says why, and --headers or debug info may help"
        );
    }
    for harness in &harnesses {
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
    Ok(Bundle {
        library: file_name(&manifest.library_name()),
        harnesses,
        header: (HEADER_NAME.into(), HEADER.to_owned() + &confine::block(&project.library)),
        build: manifest.build.clone(),
        recorded: manifest.build_command.clone(),
        compile_flags: project.library.api.compile_flags(&manifest.build),
        inputs: manifest.settings.inputs.clone(),
        sources: locations.map(|location| location.file.clone().into()).collect::<BTreeSet<_>>().into_iter().collect(),
    })
}

/// Coverage can only rule a driver out if it has been measured.
fn choose_among(candidates: &[Exportable], all: bool) -> Vec<usize> {
    let mut chosen = choose::cover(&candidates.iter().map(|candidate| &candidate.counters[..]).collect::<Vec<_>>());
    let everything = all || chosen.is_empty();
    for (index, candidate) in candidates.iter().enumerate() {
        let unmeasured = candidate.counters.is_empty() && !candidate.corpus.is_measured();
        if (everything || unmeasured) && !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    chosen
}

fn harness(project: &Project, candidate: &Exportable, exported: &mut HashSet<u32>) -> Harness {
    let Exportable { driver, corpus, names_outside, .. } = candidate;
    let mut inputs: Vec<_> = corpus.minimized_beside(exported).map(<[u8]>::to_vec).collect();
    if inputs.is_empty() {
        inputs = seed::starting_inputs(&driver.schema());
    }
    Harness {
        name: driver.name.clone(),
        extension: project.extension().into(),
        source: if names_outside.is_some() { confine::refusing_reads(&driver.source) } else { driver.source.clone() },
        refuses_reads: names_outside.clone(),
        corpus: inputs,
        dictionary: dictionary(&driver.dictionary(&project.library.tokens)),
    }
}

/// Builds a harness without our runtime, and drops the inputs that fail or leak in it.
fn vet(
    compiler: &Compiler,
    sandbox: &Sandbox,
    Exportable { driver, corpus, .. }: &Exportable,
    Harness { source, corpus: inputs, .. }: &mut Harness,
    progress: &dyn Progress,
) -> Result<Built> {
    let scratch = compiler.project.workspace.scratch()?;
    let binary = scratch.path().join("fuzzer");
    let source = confine::inlined(source, &confine::block(&compiler.project.library));
    compiler.driver(&Driver { source, ..Driver::clone(driver) }, false, &binary)?.and_then(|| {
        let run = |inputs: &[Vec<u8>], options| {
            batch::run(sandbox, &binary, &inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), scratch.path(), options)
        };
        let discard = |inputs: &mut Vec<Vec<u8>>, outcome: &batch::Outcome, why: &str| {
            outcome.failures.iter().rev().for_each(|(index, _)| drop(inputs.remove(*index)));
            if !outcome.failures.is_empty() {
                progress.note(&format!(
                    "{}: left out {} for {why}",
                    driver.name,
                    count(outcome.failures.len(), "input")
                ));
            }
        };
        // An input may read an object that no call has filled yet, and pass only because of what ASan put there. Those
        // that this very driver has run need no second try with ASan's own filling.
        let unproven = !corpus.is_measured() || corpus.counters().is_empty();
        if !unproven && driver.kind == Kind::Entry && inputs.len() > SAMPLE {
            let sample: Vec<_> = inputs.iter().step_by(inputs.len().div_ceil(SAMPLE)).cloned().collect();
            let outcome = run(&sample, batch::Options { leaks: false, asan: ZEROED, max_failures: 1, deadline: None })?;
            if outcome.failures.is_empty() && !outcome.leaked {
                return Ok(Built::Done);
            }
        }
        let fillings = [unproven.then_some(QUICK), (!unproven || driver.kind == Kind::Sequence).then_some(ZEROED)];
        let (mut leaked, mut failed) = (false, false);
        for asan in fillings.into_iter().flatten() {
            let outcome = run(inputs, batch::Options { leaks: false, asan, max_failures: usize::MAX, deadline: None })?;
            discard(inputs, &outcome, "failing");
            (leaked, failed) = (leaked || outcome.leaked, failed || !outcome.failures.is_empty());
        }
        // A process that crashed never got to say whether it had leaked.
        if leaked || failed {
            let deadline = Some(Instant::now() + LEAK_SEARCH);
            let second = run(inputs, batch::Options { leaks: true, asan: QUICK, max_failures: MAX_LEAKING, deadline })?;
            if second.complete {
                discard(inputs, &second, "leaking");
            }
            if second.leaked || (!second.complete && leaked) {
                progress.note(&format!("{} leaks memory; run it with ASAN_OPTIONS=detect_leaks=0", driver.name));
            }
        }
        Ok(Built::Done)
    })
}

/// Words in the syntax that libFuzzer and AFL++ share.
fn dictionary(words: &[Vec<u8>]) -> String {
    let mut text = String::new();
    for word in words {
        text.push('"');
        for &byte in word {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
                _ => _ = write!(text, "\\x{byte:02x}"),
            }
        }
        text.push_str("\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn dictionary_words_are_escaped() {
        assert_eq!(super::dictionary(&[b"a \"\\\n\xff".to_vec()]), "\"a \\x22\\x5c\\x0a\\xff\"\n");
    }
}
