//! What the bitcode defines, as plain data.

use crate::api::Api;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// One library: its code and its public interface.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Library {
    /// Every defined function, in module order.
    pub functions: Vec<Function>,
    pub api: Api,
    /// Constants and strings that the code compares with or looks up, best first.
    pub tokens: Vec<Vec<u8>>,
    /// Those of `malloc`, `operator new` and their kin that the library defines. AddressSanitizer's run in their place.
    #[serde(default)]
    pub replaced_allocator: Vec<String>,
    /// Groups of numbers that public functions pass unchecked to the same code, so that one range holds for all.
    #[serde(default)]
    pub siblings: Vec<Vec<Sibling>>,
    /// Whether it allocates, and seldom uses a new block without asking whether there is one.
    #[serde(default)]
    pub checks_allocations: bool,
}

/// A parameter of a public function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sibling {
    pub function: String,
    pub param: String,
}

/// Compiled code that can say what it defines. `Reader` is a type of the crate that knows how.
pub trait Code<Reader> {
    fn describe(&self, api: Api) -> Library;
}

impl Library {
    /// Describes a module that the analyzer has loaded. Leaves `tokens` and `siblings` empty.
    pub fn describe<Reader>(module: &impl Code<Reader>, api: Api) -> Self {
        module.describe(api)
    }

    /// Algorithm 2: the functions that may be entries, highest priority first.
    pub fn ranked(&self) -> Vec<&Function> {
        let mut ranked: Vec<_> = self.functions.iter().filter(|function| !function.foreign).collect();
        ranked.sort_by_key(|function| {
            let priority = function.priority;
            (Reverse((priority.total(), function.public, priority.dereferences)), &function.symbol)
        });
        ranked
    }
}

/// A function with a body.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    pub symbol: String,
    /// The demangled name.
    pub name: String,
    /// In source types where they are known, else in IR types.
    pub signature: String,
    pub location: Option<Location>,
    /// Declared in a public header or, without headers, exported.
    pub public: bool,
    /// Belongs to the C or C++ standard library, or was made by the compiler. Never an entry.
    pub foreign: bool,
    pub priority: Priority,
    /// The number of basic blocks.
    pub blocks: u32,
    /// Indices into [`Library::functions`] of the functions called by name.
    pub callees: Vec<u32>,
    /// Address-taken functions whose type matches an indirect call made here.
    pub indirect_callees: Vec<u32>,
    /// Functions whose address is taken here, directly or through a constant table.
    pub references: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

/// Why a function is worth fuzzing. A higher total ranks first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Priority {
    pub dereferences: u64,
    pub memory_calls: u64,
    pub from_callees: u64,
}

impl Priority {
    pub fn total(self) -> u64 {
        self.dereferences.saturating_add(self.memory_calls).saturating_add(self.from_callees)
    }
}
