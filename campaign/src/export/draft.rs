//! A harness on its way out: its driver, what it leaves out, and its text.

use super::cuts::{Cut, Omission, Worth};
use super::{Harness, confine};
use crate::project::{Driver, Project};
use crate::workspace::corpus::Corpus;
use fuzzwright_model::sketch::Sketch;
use fuzzwright_synth::emit::{self, KeyNames};
use fuzzwright_synth::plan::{Plan, When};
use fuzzwright_wire::input::Input;
use std::collections::BTreeSet;

/// A minimal harness has at most this many lines, and names at most so many omissions in them.
pub const MINIMAL_LINES: usize = 100;
const MINIMAL_OMISSIONS: usize = 2;

/// A driver that could be exported.
pub struct Exportable<'a> {
    pub driver: &'a Driver,
    pub plan: &'a Plan,
    pub corpus: Corpus,
    pub counters: Vec<u32>,
    pub names_outside: Option<String>,
}

pub struct Outgoing<'a> {
    pub from: &'a Exportable<'a>,
    /// The driver's plan, with any lessons that were learned on the way.
    pub whole: Plan,
    /// A minimal harness has one.
    pub sketch: Option<Sketch>,
    pub inputs: Vec<Vec<u8>>,
    /// The labels of the optional calls that no input of value makes.
    unpaid: BTreeSet<String>,
    pub worth: Worth,
    pub omissions: Vec<Omission>,
    /// The failures that data alone leads to, and whether each is worth the harness's stopping: a bug or a hang.
    pub open: Vec<(String, bool)>,
}

impl<'a> Outgoing<'a> {
    pub fn new(from: &'a Exportable, inputs: Vec<Vec<u8>>, sketch: Option<Sketch>) -> Self {
        let mut worth = Worth::default();
        for (input, features) in from.corpus.ranked() {
            let keys: BTreeSet<_> =
                Input::decode(from.plan.layout(), input).calls.iter().map(|call| call.key).collect();
            keys.into_iter().for_each(|key| *worth.by_call.entry(key).or_default() += u64::from(features));
            worth.total += u64::from(features);
        }
        let (unpaid, omissions, open) = Default::default();
        Self { from, whole: from.plan.clone(), sketch, inputs, unpaid, worth, omissions, open }
    }

    pub fn name(&self) -> &'a str {
        &self.from.driver.name
    }

    /// Leaves out the optional calls that never added coverage, if that has been measured.
    pub fn drop_unpaid(&mut self) {
        if self.worth.total > 0 && self.whole.script.is_none() {
            let unpaid = self.whole.calls.iter().filter(|call| !self.worth.by_call.contains_key(&call.key()));
            self.unpaid = unpaid.map(|call| call.label.clone()).collect();
        }
    }

    /// The plan as it is exported.
    pub fn plan(&self) -> Plan {
        let whole = &self.whole;
        let plan = match &self.sketch {
            Some(sketch) => sketch.pruned(whole),
            None => whole.keeping(|id, step| {
                let is_usual = whole.is_stage(id) || step.is_some_and(|step| step.when == When::Always);
                is_usual || !self.unpaid.contains(&whole.call(id).label)
            }),
        };
        self.omissions.iter().fold(plan, |plan, omission| omission.cut.applied(plan))
    }

    pub fn has(&self, cut: &Cut) -> bool {
        self.omissions.iter().any(|omission| omission.cut == *cut)
    }

    /// Makes a cut, unless that takes the last entry, and says whether it changed anything.
    pub fn omit(&mut self, omission: Omission) -> bool {
        let before = self.plan();
        let after = omission.cut.applied(before.clone());
        if after.entries.is_empty() && !before.entries.is_empty() && !before.chains.is_empty() {
            return false;
        }
        let changes = after != before || (omission.cut.setting(after.language).is_some() && !self.has(&omission.cut));
        self.omissions.extend(changes.then_some(omission));
        self.sketch.iter_mut().for_each(|sketch| sketch.fit(&after));
        changes
    }

    /// The input on which the driver does what the harness does with this one.
    pub fn for_driver(&self, input: &[u8]) -> Vec<u8> {
        self.sketch.as_ref().map_or_else(|| input.to_vec(), |sketch| sketch.input(input).encode(self.whole.layout()))
    }

    pub fn source(&self, project: &Project, keys: &mut KeyNames) -> String {
        let (plan, api) = (self.plan(), &project.library.api);
        let mut source = match &self.sketch {
            Some(sketch) => emit::minimal(&plan, sketch, api, &[usage(project, &plan), self.remarks()].concat()),
            None => emit::harness(&plan, api, keys, &self.remarks()),
        };
        let settings: String =
            self.omissions.iter().filter_map(|omission| omission.cut.setting(plan.language)).collect();
        source.extend((!settings.is_empty()).then(|| format!("\n{settings}")));
        if self.from.names_outside.is_some() { confine::refusing_reads(&source) } else { source }
    }

    fn remarks(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.open.iter().map(|(failure, _)| format!("Data alone can lead it to {failure}.")).collect();
        if self.omissions.is_empty() {
            return lines;
        }
        let most = if self.sketch.is_some() { MINIMAL_OMISSIONS } else { usize::MAX };
        lines.push("Left out, until its failure is fixed. `fuzzwright export --all` puts it all back.".to_owned());
        let mut described: Vec<_> =
            self.omissions.iter().map(|it| format!("  - {}", it.describe(&self.whole))).collect();
        described.dedup();
        let more =
            described.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("  - and {more} more"));
        lines.extend(described.into_iter().take(most).chain(more));
        lines
    }

    pub fn into_harness(self, project: &Project, keys: &mut KeyNames) -> Harness {
        Harness {
            name: self.name().to_owned(),
            extension: project.extension().into(),
            source: self.source(project, keys),
            refuses_reads: self.from.names_outside.clone(),
            dictionary: self.dictionary(project),
            left_out: self.omissions.iter().map(|omission| omission.describe(&self.whole)).collect(),
            leads_to: self.open.iter().map(|(failure, _)| failure.clone()).collect(),
            lasted: None,
            corpus: self.inputs,
        }
    }

    pub fn dictionary(&self, project: &Project) -> String {
        let keys = if self.sketch.is_some() { Vec::new() } else { self.plan().dictionary() };
        crate::check::soak::dictionary(&crate::project::words(&project.library.tokens, keys))
    }
}

fn usage(project: &Project, plan: &Plan) -> Vec<String> {
    let compiler = if project.extension() == "c" { "clang" } else { "clang++" };
    vec![
        format!("Fuzzes {}. Any sample file is a seed.", plan.entries.join(", ")),
        "Build the library with -fsanitize=address,fuzzer-no-link, and then:".to_owned(),
        format!("  {compiler} -g -O1 -fsanitize=address,fuzzer -I HEADERS THIS_FILE LIBRARY && ./a.out SEEDS"),
    ]
}
