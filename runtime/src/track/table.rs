//! A hash table from addresses to words that never calls `malloc`, so that `malloc`'s own hooks can use it.

use super::system::Pages;

/// Linear probing, at most half full. Address zero marks a free slot.
pub struct AddressTable {
    slots: Pages<(usize, u64)>,
    len: usize,
}

impl AddressTable {
    /// Small enough to stay in the cache while inputs clean up after themselves.
    const FIRST_CAPACITY: usize = 1024;

    pub const fn new() -> Self {
        Self { slots: Pages::empty(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn home(&self, address: usize) -> usize {
        (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) & (self.slots.len() - 1)
    }

    /// The slot that holds the address, or else the free one where it belongs.
    fn slot(&self, address: usize) -> usize {
        let mut index = self.home(address);
        while self.slots[index].0 != 0 && self.slots[index].0 != address {
            index = (index + 1) & (self.slots.len() - 1);
        }
        index
    }

    /// Gives `None` if there was no memory for it, and otherwise whether the address is new.
    pub fn insert(&mut self, address: usize, value: u64) -> Option<bool> {
        if self.len * 2 >= self.slots.len() {
            let larger = Pages::zeroed((self.slots.len() * 2).max(Self::FIRST_CAPACITY))?;
            for &entry in std::mem::replace(&mut self.slots, larger).iter().filter(|entry| entry.0 != 0) {
                let index = self.slot(entry.0);
                self.slots[index] = entry;
            }
        }
        let index = self.slot(address);
        let new = std::mem::replace(&mut self.slots[index], (address, value)).0 == 0;
        self.len += usize::from(new);
        Some(new)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.len > 0 && self.slots[self.slot(address)].0 != 0
    }

    pub fn remove(&mut self, address: usize) -> Option<u64> {
        let mut hole = (self.len > 0).then(|| self.slot(address)).filter(|&index| self.slots[index].0 != 0)?;
        let (value, mask) = (self.slots[hole].1, self.slots.len() - 1);
        // Moves back each later entry of the run that would no longer be found past the hole.
        let mut index = (hole + 1) & mask;
        while self.slots[index].0 != 0 {
            if index.wrapping_sub(self.home(self.slots[index].0)) & mask >= index.wrapping_sub(hole) & mask {
                self.slots[hole] = self.slots[index];
                hole = index;
            }
            index = (index + 1) & mask;
        }
        self.slots[hole] = (0, 0);
        self.len -= 1;
        Some(value)
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, u64)> {
        self.slots.iter().copied().filter(|entry| entry.0 != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn behaves_as_a_map() {
        let (mut table, mut model) = (AddressTable::new(), HashMap::new());
        let mut state = 0x2545_f491_4f6c_dd1d_u64;
        for step in 0..100_000 {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            let address = (state as usize % 5000 + 1) * 16;
            if state >> 63 == 0 {
                assert_eq!(table.insert(address, step), Some(model.insert(address, step).is_none()));
            } else {
                assert_eq!(table.remove(address), model.remove(&address));
            }
            assert_eq!(table.len(), model.len());
        }
        assert_eq!(table.entries().collect::<HashMap<_, _>>(), model);
    }
}
