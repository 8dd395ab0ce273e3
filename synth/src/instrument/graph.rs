//! Reads the interprocedural graph off the module, before any instrumentation is added to it.

use std::collections::HashMap;
use std::path::Path;

use fuzzwright_scheduler::{Block, BlockId, Function, Graph, Statistics};
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::{LLVMOpcode, LLVMValueKind};

use super::flow::ControlFlow;
use super::ir::{self, Signature, Value};

/// The graph of `flows`. Its blocks are theirs, in order, and then the dispatch nodes.
pub fn read(flows: &[ControlFlow<'_>]) -> Graph {
    let mut reader = Reader::default();
    let mut functions = Vec::new();
    for flow in flows {
        let (function, entry) = (Value::of(flow.function), reader.first_dispatch);
        reader.first_dispatch += flow.blocks.len() as BlockId;
        reader.entries.insert(function, entry);
        functions.push(Function { symbol: function.name(), entry });
        if is_address_taken(function) {
            let next = reader.targets.len();
            let index = *reader.dispatches.entry(ir::signature(flow.function)).or_insert(next);
            reader.targets.resize(next.max(index + 1), Vec::new());
            reader.targets[index].push(entry);
        }
    }

    let mut blocks = Vec::new();
    for (index, flow) in flows.iter().enumerate() {
        let id = |block: usize| functions[index].entry + block as BlockId;
        for (position, &block) in flow.blocks.iter().enumerate() {
            blocks.push(Block {
                function: Some(index as u32),
                counted: flow.needs_counter(position),
                dominator: (position > 0).then(|| id(flow.dominators[position])),
                successors: flow.successors[position].iter().copied().map(id).collect(),
                calls: reader.calls(block),
                source: reader.source(block, flow.successors[position].len() > 1),
                statistics: statistics(block),
            });
        }
    }
    blocks.extend(reader.targets.into_iter().map(|successors| Block { successors, ..Block::default() }));
    Graph::new(functions, reader.files, &blocks)
}

#[derive(Default)]
struct Reader<'c> {
    entries: HashMap<Value<'c>, BlockId>,
    /// For each signature, an index into `targets`, and the dispatch node's distance from `first_dispatch`.
    dispatches: HashMap<Signature, usize>,
    targets: Vec<Vec<BlockId>>,
    first_dispatch: BlockId,
    files: Vec<String>,
    file_indices: HashMap<(String, String), u32>,
}

impl<'c> Reader<'c> {
    fn calls(&self, block: BasicBlock<'c>) -> Vec<BlockId> {
        let target = |(callee, signature): (Value<'c>, Signature)| match callee.kind() {
            LLVMValueKind::LLVMFunctionValueKind => self.entries.get(&callee).copied(),
            LLVMValueKind::LLVMInlineAsmValueKind => None,
            _ => self.dispatches.get(&signature).map(|&index| self.first_dispatch + index as BlockId),
        };
        let mut calls: Vec<BlockId> = ir::instructions(block).filter_map(Value::callee).filter_map(target).collect();
        calls.sort_unstable();
        calls.dedup();
        calls
    }

    fn source(&mut self, block: BasicBlock<'c>, branches: bool) -> Option<(u32, u32)> {
        let mut located = ir::instructions(block).filter(|instruction| instruction.line().is_some());
        let instruction = if branches { located.last() } else { located.next() }?;
        let index = *self.file_indices.entry(instruction.file()?).or_insert_with_key(|(directory, name)| {
            self.files.push(Path::new(directory).join(name).to_string_lossy().into_owned());
            self.files.len() as u32 - 1
        });
        Some((index, instruction.line()?))
    }
}

/// Whether anything uses `function`, or an alias of it, other than to call it.
pub fn is_address_taken(function: Value<'_>) -> bool {
    function.users().any(|user| match user.kind() {
        LLVMValueKind::LLVMGlobalAliasValueKind => is_address_taken(user),
        // The callee is a call's last operand.
        _ if user.callee().is_some() => {
            user.operands().take(user.operands().count() - 1).any(|argument| argument == function)
        }
        _ => true,
    })
}

fn statistics(block: BasicBlock<'_>) -> Statistics {
    use LLVMOpcode::{LLVMAtomicCmpXchg, LLVMAtomicRMW, LLVMLoad, LLVMStore};
    let mut statistics = Statistics::default();
    for instruction in ir::instructions(block) {
        let callee = instruction.callee().map(|(callee, _)| callee.name()).unwrap_or_default();
        if callee.starts_with("llvm.lifetime") {
            continue;
        }
        statistics.instructions += 1;
        let accesses = matches!(instruction.opcode(), Some(LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg));
        statistics.memory_accesses += u32::from(accesses || callee.starts_with("llvm.mem"));
        for operand in instruction.operands() {
            let is_number = operand.is_integer_constant() || operand.kind() == LLVMValueKind::LLVMConstantFPValueKind;
            statistics.numbers += u32::from(is_number);
            statistics.strings += u32::from(operand.is_string());
        }
    }
    statistics
}
