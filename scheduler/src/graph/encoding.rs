//! The graph as bytes: a magic number, then each array as a count and its items, in little-endian 32-bit words.

use std::fmt;

use super::{Function, Graph, NONE, StoredBlock};

/// The last byte is the version of the format.
const MAGIC: &[u8; 8] = b"FWGRAPH\x01";

/// Bytes that are not a graph of this version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecodeError;

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the control-flow graph is damaged or from another version: run `fuzzwright synth` again")
    }
}

impl std::error::Error for DecodeError {}

impl Graph {
    /// The bytes that [`Graph::decode`] reads.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.list(&self.functions, |out, function| {
            out.text(&function.symbol);
            out.word(function.entry);
        });
        out.list(&self.files, |out, file| out.text(file));
        out.list(&self.nodes, |out, n| {
            for word in [n.function, n.counter, n.dominator, n.file, n.line, n.first_edge, n.first_call, n.end] {
                out.word(word);
            }
        });
        out.list(&self.edges, |out, &block| out.word(block));
        out.list(&self.counted, |out, &block| out.word(block));
        out.list(&self.attributes, |out, attributes| out.0.extend(attributes));
        out.0
    }

    /// Reads a graph, and checks every index in it.
    pub fn decode(bytes: &[u8]) -> Result<Graph, DecodeError> {
        read(bytes).filter(Graph::is_consistent).ok_or(DecodeError)
    }

    fn is_consistent(&self) -> bool {
        let is_block = |&block: &u32| (block as usize) < self.nodes.len();
        let is_sound = |(id, node): (u32, &StoredBlock)| {
            (node.dominator == NONE || is_block(&node.dominator))
                && (node.counter == NONE || self.block_of(node.counter) == Some(id))
                && node.first_edge <= node.first_call
                && node.first_call <= node.end
                && node.end as usize <= self.edges.len()
        };
        self.attributes.len() == self.nodes.len()
            && self.functions.iter().all(|function| is_block(&function.entry))
            && self.edges.iter().chain(&self.counted).all(is_block)
            && (0..).zip(&self.nodes).all(is_sound)
    }
}

fn read(bytes: &[u8]) -> Option<Graph> {
    let mut input = Reader(bytes.strip_prefix(MAGIC)?);
    let graph = Graph {
        functions: input.list(|input| Some(Function { symbol: input.text()?, entry: input.word()? }))?,
        files: input.list(Reader::text)?,
        nodes: input.records(|record: [u8; 32]| {
            let [function, counter, dominator, file, line, first_edge, first_call, end] =
                std::array::from_fn(|i| u32::from_le_bytes(record.as_chunks().0[i]));
            StoredBlock { function, counter, dominator, file, line, first_edge, first_call, end }
        })?,
        edges: input.records(u32::from_le_bytes)?,
        counted: input.records(u32::from_le_bytes)?,
        attributes: input.records(|attributes| attributes)?,
    };
    input.0.is_empty().then_some(graph)
}

struct Writer(Vec<u8>);

impl Writer {
    fn word(&mut self, word: u32) {
        self.0.extend(word.to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.word(text.len() as u32);
        self.0.extend(text.as_bytes());
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.word(items.len() as u32);
        items.iter().for_each(|item| write(self, item));
    }
}

struct Reader<'b>(&'b [u8]);

impl Reader<'_> {
    fn word(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<String> {
        let length = self.word()? as usize;
        String::from_utf8(self.0.split_off(..length)?.to_vec()).ok()
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.word()?).map(|_| read(self)).collect()
    }

    /// A list of items of `SIZE` bytes each.
    fn records<T, const SIZE: usize>(&mut self, read: impl Fn([u8; SIZE]) -> T) -> Option<Vec<T>> {
        let length = (self.word()? as usize).checked_mul(SIZE)?;
        Some(self.0.split_off(..length)?.as_chunks().0.iter().map(|&record| read(record)).collect())
    }
}
