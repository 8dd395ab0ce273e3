//! Remembers which blocks a search has seen.

use super::{BlockId, Graph};

/// A set of blocks that is emptied in constant time.
#[derive(Clone, Debug)]
pub(crate) struct Marks {
    stamps: Vec<u32>,
    current: u32,
}

impl Marks {
    pub fn new(graph: &Graph) -> Marks {
        Marks { stamps: vec![0; graph.blocks()], current: 1 }
    }

    pub fn clear(&mut self) {
        if self.current == u32::MAX {
            self.stamps.fill(0);
            self.current = 0;
        }
        self.current += 1;
    }

    /// Whether `block` was not yet in the set.
    pub fn insert(&mut self, block: BlockId) -> bool {
        std::mem::replace(&mut self.stamps[block as usize], self.current) != self.current
    }
}
