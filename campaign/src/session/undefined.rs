//! Fuzzes a second build of the library, which has UndefinedBehaviorSanitizer's checks.
//!
//! That build only logs what it sees and goes on, since one harmless shift on the main path would otherwise hide all that
//! lies behind it. Each driver takes turns on it under plain libFuzzer, from its best inputs.

use super::examine::Kit;
use super::slot::Edition;
use super::{Session, lock};
use crate::check::batch;
use crate::check::soak::{self, Seeded};
use crate::compile::{Built, Compiler};
use crate::crash::Frame;
use crate::interrupt;
use crate::process::ProbeOptions;
use crate::progress::Progress;
use crate::project::Project;
use crate::text::one_line;
use crate::triage::{Diagnosis, Needs, Verdict};
use crate::workspace::files::{self, Artifact};
use crate::workspace::findings::UNDEFINED_RULES;
use anyhow::{Result, bail};
use fuzzwright_intake::{Recipe, Toolchain};
use fuzzwright_synth::emit;
use fuzzwright_synth::trace::Trace;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The checks of virtual calls and function types need the whole program to be built with them.
const SWITCHES: [&str; 3] = ["-fsanitize=undefined", "-fno-sanitize=vptr,function", "-fsanitize=fuzzer-no-link"];
const LENGTH: Duration = Duration::from_secs(2);
const SEEDS: usize = 1000;
const PROBE: ProbeOptions = ProbeOptions { timeout: Duration::from_secs(1), leaks: false };

fn variant(project: &Project) -> Artifact {
    Artifact { path: project.workspace.path("library/undefined.o") }
}

/// Compiles that build, unless it is there.
pub fn prepare(project: &Project, toolchain: &Toolchain, progress: &dyn Progress) -> Result<()> {
    let (workspace, object) = (&project.workspace, variant(project));
    let (key, recipe) = (workspace.bitcode().key().unwrap_or_default(), workspace.recipe());
    if object.is_current(&key) {
        return Ok(());
    }
    let recipe = if recipe.is_current(&key) { files::read_json::<Recipe>(&recipe.path)? } else { None };
    let Some(recipe) = recipe.filter(Recipe::is_current) else {
        bail!(
            "--sanitizer undefined: its checks are added when source is compiled, and the sources of this build are not \
             at hand; give them as LIB, or run `fuzzwright capture` again"
        );
    };
    progress.stage("compiling the library for UndefinedBehaviorSanitizer");
    let scratch = workspace.scratch()?;
    let out = scratch.path().join("undefined.o");
    if recipe.compile(toolchain, SWITCHES.map(String::from).into(), &out, &interrupt::requested)?.len() < SWITCHES.len()
    {
        bail!("--sanitizer undefined: the library does not compile with -fsanitize=undefined; leave the option out");
    }
    object.remake(&key, |path| files::rename(&out, path))
}

/// One line of UBSan's log.
#[derive(Debug, PartialEq)]
struct Remark<'a> {
    file: &'a str,
    line: u32,
    message: &'a str,
}

impl<'a> Remark<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (place, message) = text.split_once(": runtime error: ")?;
        let mut parts = place.rsplitn(3, ':').skip(1);
        Some(Self { line: parts.next()?.parse().ok()?, file: parts.next()?, message })
    }

    /// What sort it is, and whether it is about an address.
    fn kind(&self) -> (&'static str, bool) {
        const KINDS: [(&str, &str, bool); 8] = [
            ("out of bounds for type", "index-out-of-bounds", true),
            ("overflowed to", "pointer-overflow", true),
            ("variable length array", "bad-array-length", true),
            ("null pointer", "null-pointer-use", false),
            ("misaligned", "misaligned-access", false),
            ("shift", "invalid-shift", false),
            ("outside the range of representable", "float-cast-overflow", false),
            ("cannot be represented", "signed-integer-overflow", false),
        ];
        let known = KINDS.iter().find(|(phrase, ..)| self.message.contains(phrase));
        known.map_or(("undefined-behaviour", false), |(_, kind, is_address)| (kind, *is_address))
    }

    /// Whether the result is an address, or is worked out on a line that indexes, allocates or copies.
    fn reaches_memory(&self) -> bool {
        let source = std::fs::read(self.file).unwrap_or_default();
        let source = String::from_utf8_lossy(&source);
        let line = source.lines().nth(self.line.saturating_sub(1) as usize).unwrap_or_default();
        let (kind, is_address) = self.kind();
        is_address
            || (kind.ends_with("overflow")
                && ["[", "alloc", "memcpy", "memmove", "memset"].iter().any(|it| line.contains(it)))
    }
}

impl Session<'_> {
    pub(super) fn run_undefined(&self, kit: &mut Kit, index: usize) -> Result<()> {
        let started = Instant::now();
        let (edition, stock, round) = {
            let slot = &self.board().slots[index];
            (slot.edition.clone(), slot.stock.clone(), slot.undefined_runs)
        };
        let mut inputs: Vec<_> =
            lock(&stock).corpus.ranked().iter().take(SEEDS).map(|(input, _)| input.to_vec()).collect();
        let (scratch, sandbox) = (self.project.workspace.scratch()?, &self.options.sandbox);
        let (binary, compiler) =
            (scratch.path().join("fuzzer"), Compiler { object: variant(self.project).path, ..self.compiler() });
        if compiler.driver(&edition.driver, false, &binary)? == Built::Done {
            let dictionary = soak::dictionary(&edition.driver.dictionary(&self.project.library.tokens));
            let seeds = Seeded::new(&scratch.path().join("seeds"), &inputs, &dictionary)?.keeping_finds()?;
            // A check that fails is new coverage, so its input is among the finds. A crash is the usual build's to show.
            seeds.fuzz(sandbox, &binary, "detect_leaks=0", LENGTH, self.options.seed ^ round)?;
            inputs.extend(seeds.finds()?);
            inputs.sort_by_key(Vec::len);
            let options =
                batch::Options { leaks: false, asan: "detect_leaks=0", max_failures: 8, deadline: Some(self.deadline) };
            let outcome = batch::run(
                sandbox,
                &binary,
                &inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(),
                scratch.path(),
                options,
            )?;
            for (input, text) in &outcome.undefined {
                self.report_undefined(kit, &edition, &inputs[*input], text)?;
            }
        }
        let (board, seconds) = (&mut *self.board(), started.elapsed().as_secs_f64());
        board.spent.undefined += seconds;
        board.accounts().fuzzing += seconds;
        Ok(())
    }

    fn report_undefined(&self, kit: &mut Kit, edition: &Arc<Edition>, input: &[u8], text: &str) -> Result<()> {
        let (Some(remark), Some(plan), library) = (Remark::parse(text), edition.driver.plan(), &self.project.library)
        else {
            return Ok(());
        };
        let name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        let earlier = library.functions.iter().filter_map(|function| {
            let at = function
                .location
                .as_ref()
                .filter(|at| at.line <= remark.line && name(&at.file) == name(remark.file))?;
            Some((at.line, function))
        });
        let function = earlier
            .max_by_key(|(line, _)| *line)
            .map_or(name(remark.file).unwrap_or_default(), |(_, it)| it.name.clone());
        let (kind, _) = remark.kind();
        let cause = format!("{kind} in {function}");
        let basis = self.project.basis(edition.checksum).library;
        if self.board().findings.get(&cause).is_some_and(|known| known.basis.library == basis) {
            return Ok(());
        }
        let trace = Trace::read(plan, &kit.tools(self, edition)?.0.run(input, PROBE)?.notes);
        let about = [
            format!("{kind} in {function}."),
            String::new(),
            "Build it and the library with -fsanitize=undefined.".into(),
        ];
        let symbol =
            library.functions.iter().find(|it| it.name == function).map(|it| it.symbol.clone()).unwrap_or_default();
        let frame =
            Frame { function: function.clone(), symbol, file: remark.file.into(), line: remark.line, inlined: false };
        let is_bare = fuzzwright_wire::input::split(plan.layout(), input).1.is_empty();
        let diagnosis = Diagnosis {
            cause,
            verdict: Verdict::Suspect,
            kind: kind.to_owned(),
            function,
            reason: format!(
                "undefined behaviour, from which no memory error is known to follow: {}",
                one_line(remark.message, 160)
            ),
            needs: if is_bare { Needs::Data } else { Needs::Arguments },
            input: input.to_vec(),
            reproducer: Some(emit::reproducer(plan, &trace, &library.api, &about)),
            stack: vec![frame],
            report: format!("{text}\n"),
            rule: UNDEFINED_RULES[usize::from(!remark.reaches_memory())],
            witness: None,
            doubted: None,
        };
        self.record(&mut self.board(), edition, diagnosis)
    }
}
