//! The hash in file names, stamps and corpus records. Changing it would orphan every stored workspace.

/// A quick hash that is the same in every build. It tells inputs apart and detects torn writes.
pub fn checksum(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, tail) = bytes.as_chunks::<8>();
    let start = mix(0x243f_6a88_85a3_08d3, bytes.len() as u64);
    let hash = words.iter().fold(start, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    mix(tail.iter().fold(hash, |hash, &byte| mix(hash, byte.into())), 0)
}
