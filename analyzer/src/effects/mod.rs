//! Summarizes what each function does with its arguments, their members and the globals.
//!
//! Callees are summarized before their callers, and a call copies the callee's summary into the caller's terms, so each
//! function is read a bounded number of times. Values are named by short access paths ([`Path`]). What happens to a
//! value after it is stored is gathered apart, for each struct member across the whole library ([`Effects::later`]).
//!
//! The result is neither sound nor complete. Sets are cut to a fixed size, order is mostly ignored, and functions that
//! a caller supplies are not seen. It is evidence for [`crate::contract::infer`], which weighs it against the headers.

mod callbacks;
mod calls;
mod cfg;
mod export;
mod flow;
mod glibc;
mod lift;
mod outcomes;
mod path;
mod program;
mod requests;
mod scan;
mod siblings;
mod standard;
mod summary;
mod targets;
mod waits;
mod walks;

pub(crate) use callbacks::Sites;
pub use glibc::{extra_arguments, plain_name};
pub use lift::lift;
pub use path::{ANY, CALL, Origin, Path, Root};
pub use program::Program;
pub(crate) use requests::{Pointee, Taken};
pub use summary::{Assertion, Operand, Pair, Returns, Store, Summary, Trait, Use, Uses};

use path::Map;
use petgraph::graph::DiGraph;
use program::{Instruction, MemoryAccess, Value};
use std::collections::{BTreeMap, BTreeSet};

/// How often the functions of a cycle are read. What takes more calls than this to go round a cycle is lost.
const MAX_ROUNDS: usize = 4;

/// The summaries of one module.
pub struct Effects {
    program: Program,
    symbols: BTreeMap<String, usize>,
    summaries: Vec<Summary>,
    fields: Map<Path, Uses>,
    field_pairs: BTreeSet<Pair>,
}

/// A function with a body.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub summary: &'a Summary,
    /// The number of IR arguments.
    pub params: u32,
    /// The first IR argument is room for the result.
    pub returns_in_memory: bool,
}

/// What a [`Root::Field`] stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FieldPlace {
    Member(u32, i32),
    Global(u32, i32),
}

impl FieldPlace {
    fn of(access: &MemoryAccess) -> Option<Self> {
        match (access.member, access.address) {
            (Some(member), _) => Some(FieldPlace::Member(member.record, member.offset)),
            (None, Value::Global(index, offset)) => Some(FieldPlace::Global(index, offset)),
            _ => None,
        }
    }
}

/// What the analysis of one function needs to know about the rest.
struct Context<'a> {
    program: &'a Program,
    /// By function, then by the index of a call.
    targets: Vec<Map<usize, Vec<u32>>>,
    fields: Map<FieldPlace, u32>,
    summaries: Vec<Summary>,
}

impl<'a> Context<'a> {
    fn new(program: &'a Program) -> Self {
        let resolver = targets::Targets::new(program);
        let mut context = Self { program, targets: Vec::new(), fields: Map::default(), summaries: Vec::new() };
        for function in &program.functions {
            context.targets.push(function.calls().map(|(at, call)| (at, resolver.of(function, call))).collect());
            let mut summary = match function.blocks.is_empty() {
                true => standard::summary(&function.symbol, function.params),
                false => Summary::default(),
            };
            if function.never_returns {
                summary.traits |= Trait::NEVER_RETURNS;
            }
            context.summaries.push(summary);
            for instruction in &function.code {
                if let Instruction::Load(access) | Instruction::Store(access, _) = instruction
                    && let Some(place) = FieldPlace::of(access)
                {
                    let next = context.fields.len() as u32;
                    context.fields.entry(place).or_insert(next);
                }
            }
        }
        context
    }

    /// The cycles of the call graph, callees first. A function that stores another's address comes after it too.
    fn cycles(&self) -> Vec<Vec<usize>> {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<_> = self.targets.iter().map(|_| graph.add_node(())).collect();
        for (caller, function) in self.program.functions.iter().enumerate() {
            let stored = function.code.iter().filter_map(|instruction| match instruction {
                Instruction::Store(_, Value::Function(stored)) => Some(stored),
                _ => None,
            });
            let mut callees: Vec<_> = self.targets[caller].values().flatten().chain(stored).collect();
            callees.sort_unstable();
            callees.dedup();
            callees.into_iter().for_each(|&callee| _ = graph.add_edge(nodes[caller], nodes[callee as usize], ()));
        }
        // Within a cycle too, callees should mostly come first.
        let mut finished = vec![0; nodes.len()];
        let (mut search, mut clock) = (petgraph::visit::DfsPostOrder::empty(&graph), 0);
        for &node in &nodes {
            search.move_to(node);
            while let Some(done) = search.next(&graph) {
                (finished[done.index()], clock) = (clock, clock + 1);
            }
        }
        let in_order = |cycle: Vec<petgraph::graph::NodeIndex>| {
            let mut cycle: Vec<_> = cycle.iter().map(|node| node.index()).collect();
            cycle.sort_unstable_by_key(|&index| finished[index]);
            cycle
        };
        petgraph::algo::kosaraju_scc(&graph).into_iter().map(in_order).collect()
    }
}

impl Effects {
    pub fn of(program: Program) -> Self {
        let mut context = Context::new(&program);
        let mut fields: Map<Path, Uses> = Map::default();
        let mut field_pairs = BTreeSet::new();
        // When each function was last read, and when its summary last changed.
        let (mut read, mut changed, mut clock) =
            (vec![0; program.functions.len()], vec![0; program.functions.len()], 0);
        for cycle in context.cycles() {
            for &index in std::iter::repeat_n(&cycle, MAX_ROUNDS).flatten() {
                let mut callees = context.targets[index].values().flatten();
                let stale = read[index] == 0 || callees.any(|&callee| changed[callee as usize] >= read[index]);
                if !stale || program.functions[index].blocks.is_empty() {
                    continue;
                }
                let (summary, seen, pairs) = scan::Scan::new(&flow::Flow::new(&context, index)).export();
                seen.iter().for_each(|(path, uses)| fields.entry(*path).or_default().merge(uses));
                field_pairs.extend(pairs);
                clock += 1;
                read[index] = clock;
                if summary != context.summaries[index] {
                    (context.summaries[index], changed[index]) = (summary, clock);
                }
            }
        }
        let summaries = context.summaries;
        let defined = program.functions.iter().enumerate().map(|(index, function)| (function.symbol.clone(), index));
        let aliases = program.aliases.iter().map(|(symbol, index)| (symbol.clone(), *index as usize));
        let symbols =
            defined.chain(aliases).filter(|(_, index)| !program.functions[*index].blocks.is_empty()).collect();
        Self { program, symbols, summaries, fields, field_pairs }
    }

    pub fn body(&self, symbol: &str) -> Option<Body<'_>> {
        let index = *self.symbols.get(symbol)?;
        let function = &self.program.functions[index];
        Some(Body {
            summary: &self.summaries[index],
            params: function.params,
            returns_in_memory: function.returns_in_memory,
        })
    }

    /// What any function does with the members and globals that a value is stored in.
    pub fn later(&self, value: &Uses) -> Uses {
        self.gather(value, |field| field)
    }

    /// What any function does with the result of calling a function pointer that was stored.
    pub fn later_result(&self, value: &Uses) -> Uses {
        self.gather(value, |field| field.at(CALL))
    }

    /// How a stored number bounds the accesses through a stored pointer, in any function.
    pub fn later_pairs<'a>(&'a self, pointer: &'a Uses, number: &'a Uses) -> impl Iterator<Item = &'a Pair> {
        let field = |&field: &u32| Path::new(Root::Field(field));
        let both = pointer
            .fields
            .iter()
            .map(field)
            .flat_map(move |pointer| number.fields.iter().map(field).map(move |number| (pointer, number)));
        both.flat_map(|(pointer, number)| {
            let first = Pair { pointer, number, ..Pair::like(0, false, false) };
            self.field_pairs.range(first..=Pair { unit: u32::MAX, ..first }).filter(|pair| pair.limits || pair.factor)
        })
    }

    fn gather(&self, value: &Uses, path: impl Fn(Path) -> Path) -> Uses {
        let mut all = Uses::default();
        let found = value.fields.iter().filter_map(|&field| self.fields.get(&path(Path::new(Root::Field(field)))));
        found.for_each(|uses| all.merge(uses));
        all
    }

    /// Whether a global starts as anything but zeros.
    pub fn is_initialized(&self, index: u32) -> bool {
        self.program.globals[index as usize].initialized
    }

    /// Whether a global starts out holding a function that allocates or frees.
    pub fn holds_allocator(&self, index: u32) -> bool {
        self.program.globals[index as usize].entries.iter().any(|entry| self.allocates_or_frees(entry.function))
    }

    /// Whether the named global is a pointer to a function that frees its argument.
    pub fn is_free_hook(&self, name: &str) -> bool {
        let entries =
            self.program.globals.iter().filter(|global| global.name == name).flat_map(|global| &global.entries);
        entries
            .map(|entry| &self.summaries[entry.function as usize])
            .any(|summary| summary.of(Path::arg(0)).has(Use::FREED) && summary.returns.origins.is_empty())
    }

    fn allocates_or_frees(&self, function: u32) -> bool {
        let summary = &self.summaries[function as usize];
        let sized = summary.uses.iter().any(|(path, uses)| path.is_param() && uses.has(Use::ALLOCATION_SIZE));
        let plain = summary.uses.iter().all(|(path, _)| path.depth == 0);
        plain && (sized || summary.of(Path::arg(0)).has(Use::FREED))
    }
}
