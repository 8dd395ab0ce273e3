//! What drivers learn from each other: the counters that have been hit, and the documents that hit them.
//!
//! Both are logs. Each reader keeps a cursor, and takes what was added since it last looked.

use crate::workspace::files::checksum;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

/// A driver that falls further behind than this misses the oldest documents.
const MAX_DOCUMENTS: usize = 4096;
const MAX_DOCUMENT_BYTES: usize = 64 << 10;

pub struct Counters {
    seen: Vec<bool>,
    log: Vec<u32>,
}

impl Counters {
    pub fn new(counters: usize) -> Self {
        Self { seen: vec![false; counters], log: Vec::new() }
    }

    /// Says whether any is new.
    pub fn add(&mut self, counters: &[u32]) -> bool {
        let before = self.log.len();
        self.log.extend(counters.iter().filter(|&&counter| !std::mem::replace(&mut self.seen[counter as usize], true)));
        self.log.len() > before
    }

    pub fn count(&self) -> usize {
        self.log.len()
    }

    pub fn since(&self, cursor: &mut usize) -> Vec<u32> {
        self.log[std::mem::replace(cursor, self.log.len())..].to_vec()
    }
}

#[derive(Default)]
pub struct Documents {
    /// Each with the driver whose input it was. What the library wrote has none.
    log: VecDeque<(Option<usize>, Arc<[u8]>)>,
    /// How many have left the front of the log.
    dropped: usize,
    seen: HashSet<u64>,
}

impl Documents {
    pub fn add(&mut self, finder: Option<usize>, document: &[u8]) {
        if (1..=MAX_DOCUMENT_BYTES).contains(&document.len()) && self.seen.insert(checksum(document)) {
            self.log.push_back((finder, document.into()));
        }
        if self.log.len() > MAX_DOCUMENTS {
            self.log.pop_front();
            self.dropped += 1;
        }
    }

    /// Up to `limit` documents that `driver` has not had and did not find itself.
    pub fn since(&self, cursor: &mut usize, driver: usize, limit: usize) -> Vec<Arc<[u8]>> {
        let mut documents = Vec::new();
        *cursor = self.dropped.max(*cursor);
        while let Some((finder, document)) = self.log.get(*cursor - self.dropped).filter(|_| documents.len() < limit) {
            documents.extend((*finder != Some(driver)).then(|| document.clone()));
            *cursor += 1;
        }
        documents
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_counter_once() {
        let (mut counters, mut cursor) = (Counters::new(8), 0);
        assert!(counters.add(&[1, 2, 1]) && !counters.add(&[2]));
        assert_eq!(counters.since(&mut cursor), [1, 2]);
        counters.add(&[2, 7]);
        assert_eq!(counters.since(&mut cursor), [7]);
    }

    #[test]
    fn a_driver_gets_each_document_of_the_others_once() {
        let (mut documents, mut cursor) = (Documents::default(), 0);
        for (finder, text) in [(Some(0), "own"), (Some(1), "a"), (Some(2), "a"), (None, ""), (None, "b"), (None, "c")] {
            documents.add(finder, text.as_bytes());
        }
        assert_eq!(documents.since(&mut cursor, 0, 2).concat(), b"ab");
        assert_eq!(documents.since(&mut cursor, 0, 2).concat(), b"c");
    }

    #[test]
    fn a_driver_that_is_far_behind_skips_ahead() {
        let mut documents = Documents::default();
        (0..MAX_DOCUMENTS as u32 + 5).for_each(|number| documents.add(None, &number.to_le_bytes()));
        assert_eq!(documents.since(&mut 0, 0, 1).concat(), 5_u32.to_le_bytes());
    }
}
