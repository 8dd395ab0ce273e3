//! Every decision about an entry or sequence driver, as plain data.
//!
//! A plan is a table of [`Call`]s. An entry driver makes them in the fixed order of its [`Chain`]s, on objects held in
//! local variables. A sequence driver makes them in the order that its input gives, on objects picked from pools. Types
//! are C or C++ spellings: the planner has already decided what each means.

mod arg;
mod call;
mod chain;
mod display;
mod product;
mod prune;
mod schema;

pub use arg::*;
pub use call::*;
pub use chain::*;
pub use product::*;

use crate::api::Language;
use crate::script::Script;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub kind: DriverKind,
    pub language: Language,
    /// The functions that the driver exists to fuzz.
    pub entries: Vec<String>,
    pub calls: Vec<Call>,
    /// Made before anything else, for every input.
    pub init: Vec<CallId>,
    /// Made after everything else.
    pub shutdown: Vec<CallId>,
    /// An entry driver runs these in turn. A sequence driver has none.
    pub chains: Vec<Chain>,
    /// For a kind of object, the other kinds that it may be passed as.
    pub passes_as: BTreeMap<String, Vec<String>>,
    /// A sequence driver that has one runs only recorded programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DriverKind {
    Entry,
    Sequence,
}

/// An index into [`Plan::calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(pub usize);

/// An index into [`Chain::slots`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SlotId(pub usize);

/// Stands for the result where an argument's name is expected.
pub const RESULT: &str = "return";
/// The argument that limits a call that repeats. The space keeps it apart from parameters.
pub const ROUNDS: &str = "round limit";
pub const DEFAULT_ROUNDS: i64 = 256;
pub const MAX_ROUNDS: i64 = 8192;
/// The argument that gives the size of a chunk. The driver header has the same name.
pub const CHUNK_SIZE: &str = "chunk size";
/// The argument that is 1 if a call is given its [`Echo`].
pub const ECHOES: &str = "own value";
/// The argument that says which of a call's allocations and transfers fails. If it is negative, all later ones do too.
pub const FAILING: &str = "failing allocation";

impl Plan {
    /// The same driver, but for inputs in which allocations fail. An object may then only be released.
    pub fn with_failures(&self) -> Plan {
        let mut plan = Plan { name: format!("failing_{}", self.name), ..self.clone() };
        for call in plan.calls.iter_mut().filter(|call| !call.once && !call.symbol.is_empty()) {
            (call.fallible, call.fatal) = (true, true);
        }
        plan
    }

    pub fn injects(&self) -> bool {
        self.calls.iter().any(|call| call.fallible)
    }

    pub fn call(&self, id: CallId) -> &Call {
        &self.calls[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = CallId> + use<> {
        (0..self.calls.len()).map(CallId)
    }

    /// Whether the call runs at the start or the end of every input.
    pub fn is_stage(&self, id: CallId) -> bool {
        self.init.contains(&id) || self.shutdown.contains(&id)
    }

    /// The library functions that the driver calls.
    pub fn symbols(&self) -> Vec<String> {
        let mut symbols = BTreeSet::new();
        for call in &self.calls {
            symbols.insert(call.symbol.as_str());
            symbols.extend(call.inspection.as_ref().map(|inspection| inspection.function().1));
            for (_, product) in call.products() {
                if let Some(Release::Call { symbol, .. }) = &product.release {
                    symbols.insert(symbol);
                }
            }
        }
        symbols.into_iter().filter(|symbol| !symbol.is_empty()).map(str::to_owned).collect()
    }

    pub fn extension(&self) -> &'static str {
        match self.language {
            Language::C => "c",
            Language::Cxx => "cc",
        }
    }

    /// Whether an object of one kind may be passed where another is wanted.
    pub fn fits(&self, kind: &str, wanted: &str) -> bool {
        fits(&self.passes_as, kind, wanted)
    }

    /// Whether the library is ever given a way to jump back to the driver.
    pub fn jumps(&self) -> bool {
        self.calls.iter().flat_map(Call::all_args).any(Arg::jumps)
    }
}

pub fn fits(passes_as: &BTreeMap<String, Vec<String>>, kind: &str, wanted: &str) -> bool {
    kind == wanted || passes_as.get(kind).is_some_and(|kinds| kinds.iter().any(|other| other == wanted))
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Acknowledgement as Reply;

/// The name under which it was released.
#[doc(hidden)]
pub use self::ChainSlot as Slot;
