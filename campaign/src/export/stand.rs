//! Experiments for an export, on a driver that has our runtime.

use crate::check::{self, Rerun};
use crate::compile::{Built, Compiler};
use crate::crash::{SanitizerReport, Symbolizer};
use crate::process::{Ending, Probe, ProbeOptions, Prober, Sandbox};
use crate::project::Driver;
use crate::session::Amendment;
use crate::triage::{self, Bench, Confirm, Outcome};
use anyhow::Result;
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_synth::plan::Plan;
use fuzzwright_triage::Reduced;
use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::Draft;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// An input that takes longer is no use in a small corpus.
const QUICK: ProbeOptions = ProbeOptions { timeout: Duration::from_millis(250), leaks: false };

/// A driver that is ready to be probed.
pub struct Stand<'a> {
    compiler: &'a Compiler<'a>,
    sandbox: &'a Sandbox,
    pub plan: Plan,
    binary: PathBuf,
    prober: Prober,
    symbolizer: Symbolizer,
    _scratch: tempfile::TempDir,
}

/// A failing input, and the time by which to be done with it.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub input: &'a [u8],
    pub leaked: bool,
    pub contracts: &'a Contracts,
    pub deadline: Instant,
}

impl<'a> Stand<'a> {
    /// Uses the workspace's binary if that is this driver's. `None` if it does not compile.
    pub fn open(compiler: &'a Compiler, sandbox: &'a Sandbox, driver: &Driver) -> Result<Option<Self>> {
        let (project, Some(plan)) = (compiler.project, driver.plan().cloned()) else { return Ok(None) };
        let scratch = project.workspace.scratch()?;
        let binary = scratch.path().join("fuzzer");
        // A campaign may replace its own at any moment.
        let is_copied = project.has_binary(driver)
            && std::fs::copy(project.workspace.binary(&driver.name).path, &binary).is_ok()
            && project.has_binary(driver);
        if !is_copied && compiler.driver(driver, true, &binary)? != Built::Done {
            return Ok(None);
        }
        let prober = Prober::start(sandbox, &binary, scratch.path())?;
        let symbolizer = Symbolizer::new(&compiler.toolchain.tool("llvm-symbolizer"));
        Ok(Some(Self { compiler, sandbox, plan, binary, prober, symbolizer, _scratch: scratch }))
    }

    /// What the input did, if it passed.
    pub fn pass(&mut self, input: &[u8]) -> Result<Option<Probe>> {
        Ok(Some(self.prober.run(input, QUICK)?).filter(|probe| probe.ending == Ending::Returned))
    }

    /// Changes an input so that this driver acts on it as one built from `later` would. Returns the functions for which
    /// that cannot be done.
    pub fn imitate(&self, later: &Plan, input: &mut Vec<u8>) -> BTreeSet<String> {
        let amendment = Amendment::between(&self.plan, later);
        amendment.restrictions.apply(&Catalog::new(self.plan.schema()), &mut Draft::default(), input);
        amendment.differing
    }

    pub fn reduce(&mut self, question: Question) -> Result<Option<Reduced>> {
        let (confirm, outdated) = (&mut |_: &str| Ok(None), BTreeSet::new());
        let mut bench = self.bench(question, confirm, &outdated);
        let (case, mut live) = bench.split();
        fuzzwright_triage::reduce(&case, question.input, &mut live)
    }

    /// Gives the failure to triage, just as a campaign would.
    pub fn examine(&mut self, question: Question) -> Result<Outcome> {
        let (compiler, sandbox, outdated) = (self.compiler, self.sandbox, BTreeSet::new());
        let confirm = &mut |source: &str| match check::rerun(compiler, sandbox, source)? {
            Rerun::Failed(crash) => Ok(Some((crash.report, crash.frames))),
            _ => Ok(None),
        };
        let checked = &mut |source: &str| {
            let refusal = check::refusal(compiler, sandbox, source)?;
            Ok(refusal.map(|it| (SanitizerReport { assertion: Some(it.assertion), ..Default::default() }, it.frames)))
        };
        triage::examine_fully(&mut self.bench(question, confirm, &outdated), checked, false, question.input)
    }

    fn bench<'b>(
        &'b mut self,
        question: Question<'b>,
        confirm: &'b mut Confirm<'b>,
        outdated: &'b BTreeSet<String>,
    ) -> Bench<'b> {
        Bench {
            library: &self.compiler.project.library,
            contracts: question.contracts,
            plan: &self.plan,
            binary: &self.binary,
            prober: &mut self.prober,
            symbolizer: &mut self.symbolizer,
            confirm,
            known: &|_| None,
            outdated,
            leaked: question.leaked,
            deadline: question.deadline,
        }
    }
}
