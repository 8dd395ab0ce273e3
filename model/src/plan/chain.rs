//! The fixed order in which an entry driver makes its calls.

use super::{Call, CallId, Fate, Product, SlotId};
use crate::syntax::identifier;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Calls in a fixed order, around one entry function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub entry: String,
    pub slots: Vec<ChainSlot>,
    pub steps: Vec<Step>,
    /// The owned slots, in the order in which they are released.
    pub cleanup: Vec<SlotId>,
}

/// A variable that holds an object, or null until the object is made and after it is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainSlot {
    pub name: String,
    pub product: Product,
    /// The slot for [`super::ReleaseArg::Context`].
    pub context: Option<SlotId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub call: CallId,
    pub when: When,
    /// By argument. An object argument that is not listed is NULL.
    pub uses: BTreeMap<String, SlotId>,
    /// By argument, or [`RESULT`].
    pub makes: BTreeMap<String, SlotId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// The chain ends if the call fails.
    Always,
    /// Only if the input asks for it, and the objects that it needs are there.
    IfAsked,
    /// As [`When::IfAsked`], and then the step that would have made the same slot is left out.
    Instead,
    /// For each chunk of the document but the last, if the input asks for chunks.
    EachChunk,
}

impl Chain {
    /// Orders the owned slots for release: newest first, but nothing before a slot that depends on it.
    pub fn order_cleanup(&mut self, calls: &[Call]) {
        let mut needs = BTreeSet::new();
        for step in &self.steps {
            needs.extend(step.makes.values().flat_map(|made| step.uses.values().map(|used| (*made, *used))));
            for (arg, object) in calls[step.call.0].objects() {
                if let Fate::Kept(holder) | Fate::Moved(Some(holder)) = &object.fate {
                    needs.extend(step.uses.get(holder).copied().zip(step.uses.get(&arg.name).copied()));
                }
            }
        }
        let mut left: Vec<_> = (0..self.slots.len()).rev().map(SlotId).collect();
        self.cleanup.clear();
        while !left.is_empty() {
            let free = |slot: &SlotId| left.iter().all(|other| other == slot || !needs.contains(&(*other, *slot)));
            let next = left.remove(left.iter().position(free).unwrap_or(0));
            if self.slots[next.0].product.release.is_some() {
                self.cleanup.push(next);
            }
        }
    }
}

/// A name for a variable that holds this product: what the library's own parameters call it most often.
pub fn slot_name(calls: &[Call], product: &Product) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (arg, object) in calls.iter().flat_map(Call::objects) {
        if Some(object.kind.as_str()) == product.kind() && arg.name != "this" && !arg.name.starts_with("arg") {
            *counts.entry(arg.name.rsplit('.').next().unwrap_or_default()).or_default() += 1;
        }
    }
    let kind = product.kind().unwrap_or_default().rsplit([' ', ':']).next().unwrap_or_default().to_lowercase();
    identifier(counts.into_iter().max_by_key(|(_, count)| *count).map_or(&kind, |(name, _)| name))
}
