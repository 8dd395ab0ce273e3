//! Makes the next input from a parent.
use fuzzwright_wire::schema::Schema;

pub struct Mutator;

impl Mutator {
    pub fn new(_schema: Schema, _tokens: Vec<Vec<u8>>, _seed: u64) -> Self { Self }
    /// `other` is a second corpus input. `bytes` is `LLVMFuzzerMutate`: it changes a vector, keeping it within a length.
    pub fn mutate(&mut self, parent: &[u8], _other: &[u8], max_len: usize, bytes: &mut dyn FnMut(&mut Vec<u8>, usize), out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(parent);
        bytes(out, max_len);
    }
    /// The call crashed or timed out.
    pub fn crashed(&mut self, _call_key: u32) {}
    /// The call returned with success.
    pub fn succeeded(&mut self, _call_key: u32) {}
    /// The input joined the corpus.
    pub fn found(&mut self, _input: &[u8]) {}
}
