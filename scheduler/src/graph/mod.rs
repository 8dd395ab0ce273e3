//! The interprocedural control-flow graph of the instrumented library.
//!
//! Every basic block is a node, with or without a counter. Edges lead to a block's successors and to the entries of the
//! functions it calls. There are no return edges: the code after a call is in the calling block or its successors.
//! An indirect call leads to a *dispatch* node, one for each signature, which leads to every function of that signature
//! whose address is taken. That keeps the number of edges linear.

pub mod attributes;
mod encoding;
mod marks;
pub mod structure;

pub(crate) use marks::Marks;

pub use encoding::DecodeError;

/// A block's position in the graph.
pub type BlockId = u32;

/// Stands for a missing index in the graph's arrays.
const NONE: u32 = u32::MAX;

/// A defined function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its name in the bitcode, mangled.
    pub symbol: String,
    pub entry: BlockId,
}

/// What FunAFL counts in a block's instructions. Its fifth statistic is the number of successors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub strings: u32,
    pub numbers: u32,
    pub instructions: u32,
    pub memory_accesses: u32,
}

/// One node, as it is given to [`Graph::new`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// An index into the functions. Dispatch nodes have none.
    pub function: Option<u32>,
    /// Whether it has a counter. Counters are numbered in the order of their blocks.
    pub counted: bool,
    /// The nearest block of its function that every path to it passes through.
    pub dominator: Option<BlockId>,
    /// Distinct successors; for a dispatch node, the entries of the functions it may call.
    pub successors: Vec<BlockId>,
    /// Distinct function entries and dispatch nodes that it calls.
    pub calls: Vec<BlockId>,
    /// An index into the files, and a line: of its branch if it ends in one, else of its first statement.
    pub source: Option<(u32, u32)>,
    pub statistics: Statistics,
}

/// A line of the library's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'g> {
    pub file: &'g str,
    pub line: u32,
}

/// The graph, in flat arrays, so that a driver loads it quickly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    functions: Vec<Function>,
    files: Vec<String>,
    nodes: Vec<StoredBlock>,
    /// Each block's successors, then its calls.
    edges: Vec<BlockId>,
    /// The block of each counter.
    counted: Vec<BlockId>,
    /// FunAFL's seven attributes of each block, ranked and normalized to 0..=100.
    attributes: Vec<[u8; 7]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct StoredBlock {
    function: u32,
    counter: u32,
    dominator: u32,
    file: u32,
    line: u32,
    /// `edges[first_edge..first_call]` are its successors, and `edges[first_call..end]` its calls.
    first_edge: u32,
    first_call: u32,
    end: u32,
}

fn present(index: u32) -> Option<u32> {
    (index != NONE).then_some(index)
}

impl Graph {
    /// Builds the graph and works out the importance of its blocks. Every index in `blocks` must be in range.
    pub fn new(functions: Vec<Function>, files: Vec<String>, blocks: &[Block]) -> Graph {
        let mut graph = Graph { functions, files, ..Graph::default() };
        for (id, block) in (0..).zip(blocks) {
            let first_edge = graph.edges.len() as u32;
            graph.edges.extend(block.successors.iter().chain(&block.calls));
            let (file, line) = block.source.unwrap_or((NONE, 0));
            graph.nodes.push(StoredBlock {
                function: block.function.unwrap_or(NONE),
                counter: if block.counted { graph.counted.len() as u32 } else { NONE },
                dominator: block.dominator.unwrap_or(NONE),
                file,
                line,
                first_edge,
                first_call: first_edge + block.successors.len() as u32,
                end: graph.edges.len() as u32,
            });
            if block.counted {
                graph.counted.push(id);
            }
        }
        graph.attributes = attributes::of(&graph, blocks);
        graph
    }

    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.nodes.len()
    }

    /// The number of counters in the instrumented library.
    pub fn counters(&self) -> usize {
        self.counted.len()
    }

    /// The instrumented functions. The entry of each has a counter.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The block that increments `counter`, if there is such a counter.
    pub fn block_of(&self, counter: u32) -> Option<BlockId> {
        self.counted.get(counter as usize).copied()
    }

    /// The counter of `block`, unless it was pruned.
    pub fn counter_of(&self, block: BlockId) -> Option<u32> {
        present(self.node(block).counter)
    }

    /// The function that holds `block`; none for a dispatch node.
    pub fn function_of(&self, block: BlockId) -> Option<&Function> {
        self.functions.get(self.node(block).function as usize)
    }

    /// The symbol of the function that increments `counter`.
    pub fn symbol_of_counter(&self, counter: u32) -> Option<&str> {
        Some(&self.function_of(self.block_of(counter)?)?.symbol)
    }

    /// Where `block` branches, or else where it starts. None without debug information.
    pub fn location(&self, block: BlockId) -> Option<Location<'_>> {
        let node = self.node(block);
        Some(Location { file: self.files.get(node.file as usize)?, line: node.line })
    }

    /// The nearest block of the same function that every path to `block` passes through.
    pub fn dominator(&self, block: BlockId) -> Option<BlockId> {
        present(self.node(block).dominator)
    }

    /// Whether `block` stands for the choice that an indirect call makes.
    pub fn is_dispatch(&self, block: BlockId) -> bool {
        self.node(block).function == NONE
    }

    /// The blocks that `block` chooses between.
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        let node = self.node(block);
        &self.edges[node.first_edge as usize..node.first_call as usize]
    }

    /// The function entries and dispatch nodes that `block` calls.
    pub fn calls(&self, block: BlockId) -> &[BlockId] {
        let node = self.node(block);
        &self.edges[node.first_call as usize..node.end as usize]
    }

    /// Its successors and its calls together.
    pub fn edges(&self, block: BlockId) -> &[BlockId] {
        let node = self.node(block);
        &self.edges[node.first_edge as usize..node.end as usize]
    }

    /// FunAFL's attributes of every block, from 0 to 100: successors, strings, numbers, instructions, memory accesses,
    /// betweenness and offspring.
    pub fn attributes(&self) -> &[[u8; 7]] {
        &self.attributes
    }

    fn node(&self, block: BlockId) -> &StoredBlock {
        &self.nodes[block as usize]
    }
}
