//! One driver of any kind: its plan and its source, and their files in the workspace.

use crate::text::file_name;
use crate::workspace::files::{self, checksum};
use crate::workspace::{Kind, Workspace};
use anyhow::Result;
use fuzzwright_analyzer::api::Api;
use fuzzwright_synth::emit::{self, HEADER, HEADER_NAME};
use fuzzwright_synth::lazy::LazyPlan;
use fuzzwright_synth::plan::{DriverKind, Plan};
use fuzzwright_wire::schema::Schema;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// libFuzzer ignores longer words.
const MAX_TOKEN: usize = 64;

/// `plan.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Design {
    Calls(Plan),
    Lazy(LazyPlan),
}

#[derive(Clone, Debug)]
pub struct Driver {
    /// Safe as a file name.
    pub name: String,
    pub kind: Kind,
    pub design: Design,
    /// C or C++, or IR for a lazy driver.
    pub source: String,
}

impl Driver {
    pub fn new(design: Design, source: String) -> Self {
        let (name, kind) = match &design {
            Design::Calls(plan) if plan.kind == DriverKind::Entry => (&plan.name, Kind::Entry),
            Design::Calls(plan) => (&plan.name, Kind::Sequence),
            Design::Lazy(plan) => (&plan.name, Kind::Lazy),
        };
        Self { name: file_name(name), kind, design, source }
    }

    pub fn emit(plan: Plan, api: &Api) -> Self {
        let source = emit::driver(&plan, api);
        Self::new(Design::Calls(plan), source)
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.design {
            Design::Calls(plan) => Some(plan),
            Design::Lazy(_) => None,
        }
    }

    /// Whether its inputs can make allocations fail.
    pub(crate) fn injects(&self) -> bool {
        self.plan().is_some_and(Plan::injects)
    }

    pub fn entries(&self) -> &[String] {
        match &self.design {
            Design::Calls(plan) => &plan.entries,
            Design::Lazy(plan) => &plan.entries,
        }
    }

    /// The library functions that it calls.
    pub fn symbols(&self) -> Vec<String> {
        match &self.design {
            Design::Calls(plan) => plan.symbols(),
            Design::Lazy(plan) => plan.calls.iter().map(|call| call.symbol.clone()).collect(),
        }
    }

    pub fn schema(&self) -> Schema {
        self.plan().map(Plan::schema).unwrap_or_default()
    }

    /// The library's tokens, then the plan's keys.
    pub fn dictionary(&self, tokens: &[Vec<u8>]) -> Vec<Vec<u8>> {
        words(tokens, self.plan().map(Plan::dictionary).unwrap_or_default())
    }

    pub fn plan_text(&self) -> String {
        match &self.design {
            Design::Calls(plan) => plan.to_string(),
            Design::Lazy(plan) => plan.to_string(),
        }
    }

    pub fn file_name(&self) -> String {
        format!("{}.{}", self.name, self.plan().map_or("ll", Plan::extension))
    }

    /// Changes whenever an input could mean something else to this driver.
    pub fn checksum(&self) -> u64 {
        checksum(self.source.as_bytes()) ^ checksum(HEADER.as_bytes())
    }

    /// Writes its files, and returns the digest that [`Driver::load`] will give.
    pub fn save(&self, workspace: &Workspace) -> Result<String> {
        let json = files::to_json(&self.design)?;
        let write = |name: &str, bytes: &[u8]| files::write_if_changed(&workspace.driver_file(&self.name, name), bytes);
        write("plan.json", &json)?;
        write("plan.txt", self.plan_text().as_bytes())?;
        write(&self.file_name(), self.source.as_bytes())?;
        if self.kind != Kind::Lazy {
            write(HEADER_NAME, HEADER.as_bytes())?;
        }
        Ok(files::digest([&json, self.source.as_bytes()]))
    }

    /// The driver and the digest of its files, or `None` if they are missing or unreadable: it can be planned again.
    pub fn load(workspace: &Workspace, name: &str) -> Option<(Self, String)> {
        let json = std::fs::read(workspace.driver_file(name, "plan.json")).ok()?;
        let mut driver = Self::new(serde_json::from_slice(&json).ok()?, String::new());
        driver.source = std::fs::read_to_string(workspace.driver_file(name, &driver.file_name())).ok()?;
        let digest = files::digest([&json, driver.source.as_bytes()]);
        Some((driver, digest))
    }
}

/// The distinct tokens and keys that fit in a dictionary.
pub(crate) fn words(tokens: &[Vec<u8>], keys: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut seen = HashSet::new();
    let words = tokens.iter().cloned().chain(keys);
    words.filter(|word| (1..=MAX_TOKEN).contains(&word.len()) && seen.insert(word.clone())).collect()
}
