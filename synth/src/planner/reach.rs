//! Which code a call can reach.
//!
//! Matching indirect calls by type alone makes nearly everything reach everything. So an indirect call leads only to
//! functions whose address is taken by code that handles the same kinds of object.

use crate::plan::Call;
use fuzzwright_analyzer::library::{Function, Library};
use std::collections::BTreeMap;

/// A set of functions, by their index in the library.
#[derive(Clone, Default, PartialEq)]
pub struct Functions(Vec<u64>);

impl Functions {
    fn insert(&mut self, index: u32) -> bool {
        let (word, bit) = (index as usize / 64, 1 << (index % 64));
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        let new = self.0[word] & bit == 0;
        self.0[word] |= bit;
        new
    }

    pub fn contains(&self, index: usize) -> bool {
        self.0.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(at, &word)| ones(at, word))
    }
}

fn ones(at: usize, word: u64) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
    rest.take_while(|word| *word != 0).map(move |word| at * 64 + word.trailing_zeros() as usize)
}

pub struct CallReach<'a> {
    functions: &'a [Function],
    by_symbol: BTreeMap<&'a str, u32>,
    indirect: Vec<Functions>,
    /// By kind, the functions that code for objects of that kind calls or points to.
    taken: BTreeMap<String, Functions>,
}

impl<'a> CallReach<'a> {
    pub fn new(library: &'a Library, calls: &[Call]) -> Self {
        let functions = &library.functions[..];
        let set = |indices: &[u32]| {
            let mut set = Functions::default();
            for index in indices {
                set.insert(*index);
            }
            set
        };
        let mut reach = Self {
            functions,
            by_symbol: functions.iter().zip(0..).map(|(function, index)| (function.symbol.as_str(), index)).collect(),
            indirect: functions.iter().map(|function| set(&function.indirect_callees)).collect(),
            taken: BTreeMap::new(),
        };
        let mut roots: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
        for call in calls {
            kinds(call).for_each(|kind| roots.entry(kind).or_default().extend(reach.roots(call)));
        }
        reach.taken = roots.into_iter().map(|(kind, roots)| (kind.to_owned(), reach.mentioned(roots))).collect();
        reach
    }

    /// The call's own function or, for a virtual method, those that may override it.
    fn roots(&self, call: &Call) -> Vec<u32> {
        if let Some(index) = self.by_symbol.get(call.symbol.as_str()) {
            return vec![*index];
        }
        let method = format!("::{}(", call.callee.name());
        let overrides =
            self.functions.iter().zip(0..).filter(|(function, _)| !function.foreign && function.name.contains(&method));
        overrides.map(|(_, index)| index).collect()
    }

    fn mentioned(&self, mut pending: Vec<u32>) -> Functions {
        let mut seen = Functions::default();
        while let Some(index) = pending.pop() {
            if seen.insert(index) {
                let function = &self.functions[index as usize];
                pending.extend(function.callees.iter().chain(&function.references));
            }
        }
        seen
    }

    fn walk(&self, mut pending: Vec<u32>, mut taken: Functions) -> Functions {
        let mut seen = Functions::default();
        while let Some(index) = pending.pop() {
            if seen.insert(index) {
                pending.extend(&self.functions[index as usize].callees);
                for (at, (word, targets)) in taken.0.iter_mut().zip(&self.indirect[index as usize].0).enumerate() {
                    pending.extend(ones(at, *word & targets).map(|target| target as u32));
                    *word &= !targets;
                }
            }
        }
        seen
    }

    /// What the call reaches by direct calls alone.
    pub fn direct(&self, call: &Call) -> Functions {
        self.walk(self.roots(call), Functions::default())
    }

    /// What the call runs within so many direct calls.
    pub fn near(&self, call: &Call, depth: usize) -> Functions {
        let (mut seen, mut level) = (Functions::default(), self.roots(call));
        for _ in 0..=depth {
            level.retain(|index| seen.insert(*index));
            level = level.iter().flat_map(|index| &self.functions[*index as usize].callees).copied().collect();
        }
        seen
    }

    /// The functions that the call may run, or leave the address of for later calls.
    pub fn mentions(&self, call: &Call) -> Functions {
        self.mentioned(self.roots(call))
    }

    /// What these calls reach if only the functions in `taken` can be called through pointers.
    pub fn within<'c>(&self, calls: impl IntoIterator<Item = &'c Call>, taken: Functions) -> Functions {
        self.walk(calls.into_iter().flat_map(|call| self.roots(call)).collect(), taken)
    }

    /// Whether the call's own function is one of these.
    pub fn is_among(&self, call: &Call, functions: &Functions) -> bool {
        self.by_symbol.get(call.symbol.as_str()).is_some_and(|index| functions.contains(*index as usize))
    }

    /// Whether the call does nothing but hand out the addresses of functions.
    pub fn is_table(&self, call: &Call) -> bool {
        let lists = |index: &u32| {
            let function = &self.functions[*index as usize];
            function.callees.is_empty() && !function.references.is_empty()
        };
        self.by_symbol.get(call.symbol.as_str()).is_some_and(lists)
    }

    /// `mentions` is the call's own.
    pub fn all(&self, call: &Call, mentions: &Functions) -> Functions {
        let mut taken = mentions.clone();
        let given = call.objects().into_iter().filter(|(_, object)| !object.nullable);
        given.filter_map(|(_, object)| self.taken.get(&object.kind)).for_each(|more| taken.add(more));
        self.walk(self.roots(call), taken)
    }

    /// The library's own basic blocks in a function.
    pub fn weight(&self, index: usize) -> u32 {
        if self.functions[index].foreign { 0 } else { self.functions[index].blocks }
    }

    pub fn blocks(&self, functions: &Functions) -> u32 {
        functions.iter().map(|index| self.weight(index)).fold(1, u32::saturating_add)
    }
}

fn kinds(call: &Call) -> impl Iterator<Item = &str> {
    let taken = call.objects().into_iter().take(1).map(|(_, object)| object.kind.as_str());
    taken.chain(call.products().into_iter().filter_map(|(_, product)| product.kind()))
}
