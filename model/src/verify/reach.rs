//! The third invariant: what lessons cost is known, so that the report can say it.

use crate::contract::{Contracts, Fact, FunctionContract, Product, Role};
use crate::library::Library;
use std::collections::BTreeSet;

/// What can no longer be tested.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The functions that could be called before, by id.
    pub uncallable: Vec<String>,
    /// The basic blocks that only they lead to.
    pub blocks: u64,
    /// The basic blocks that could be reached before.
    pub reachable: u64,
}

/// What is lost in going from the contracts `before` to those `after`: the functions that are excluded, and those that
/// need an object or an earlier call that only a lost function gives.
pub fn cost(library: &Library, before: &Contracts, after: &Contracts) -> Cost {
    let [before, after] = [before, after].map(|contracts| super::within_types(&library.api, contracts));
    let (had, has) = (callable(&before), callable(&after));
    let (reachable, left) = (blocks(library, &had), blocks(library, &has));
    let uncallable = had.difference(&has).map(|&id| id.to_owned()).collect();
    Cost { uncallable, blocks: reachable.saturating_sub(left), reachable }
}

fn value<T>(fact: &Option<Fact<T>>) -> Option<&T> {
    fact.as_ref().map(|fact| &fact.value)
}

fn callable(contracts: &Contracts) -> BTreeSet<&str> {
    let (mut functions, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let known = functions.len();
        for (id, contract) in &contracts.functions {
            if is_ready(contract, &functions, &kinds) && functions.insert(id.as_str()) {
                for kind in made(contract) {
                    let general = contracts.passes_as.get(kind).into_iter().flat_map(|fact| &fact.value);
                    kinds.extend(general.chain([kind]));
                }
            }
        }
        if functions.len() == known {
            return functions;
        }
    }
}

fn is_ready(contract: &FunctionContract, functions: &BTreeSet<&str>, kinds: &BTreeSet<&String>) -> bool {
    let prepared = |needed: &Vec<String>| needed.is_empty() || needed.iter().any(|id| functions.contains(id.as_str()));
    value(&contract.exclude).is_none_or(String::is_empty)
        && value(&contract.after).is_none_or(prepared)
        && contract.params.values().all(|param| match value(&param.role) {
            // A call that makes nothing has nothing to do without an object, even if it accepts NULL.
            Some(Role::Object(kind)) if !kinds.contains(kind) => {
                let mut roles = contract.params.values().filter_map(|other| value(&other.role));
                let useful = made(contract).next().is_some()
                    || roles.any(|role| matches!(role, Role::Object(other) if kinds.contains(other)));
                value(&param.nullable) == Some(&true) && useful
            }
            _ => true,
        })
}

/// The kinds of object that a call hands back.
fn made(contract: &FunctionContract) -> impl Iterator<Item = &String> {
    let left = contract.params.values().filter_map(|param| match value(&param.role)? {
        Role::Out(Some(Product::Object { kind, .. })) | Role::Initialized { kind, .. } => Some(kind),
        _ => None,
    });
    left.chain(match value(&contract.returns) {
        Some(Product::Object { kind, .. }) => Some(kind),
        _ => None,
    })
}

/// The blocks of these functions and of all that they call or take the address of.
fn blocks(library: &Library, ids: &BTreeSet<&str>) -> u64 {
    let entries = library.api.functions.iter().filter(|function| ids.contains(function.id.as_str()));
    let symbols: BTreeSet<_> = entries.map(|function| &function.symbol).collect();
    let all = &library.functions;
    let mut pending: Vec<_> = (0..all.len()).filter(|&at| symbols.contains(&all[at].symbol)).collect();
    let mut seen: BTreeSet<_> = pending.iter().copied().collect();
    while let Some(at) = pending.pop() {
        let next = all[at].callees.iter().chain(&all[at].references).map(|&callee| callee as usize);
        pending.extend(next.filter(|&callee| callee < all.len() && seen.insert(callee)));
    }
    seen.iter().filter(|&&at| !all[at].foreign).map(|&at| u64::from(all[at].blocks)).sum()
}
