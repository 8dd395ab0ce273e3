//! Writes a seed corpus as ClusterFuzz wants it: a zip archive of files that are named by their SHA-1.

use std::collections::BTreeMap;

/// The most that the plain zip format can hold, with room left for the headers.
const MAX_ENTRIES: usize = 0xfffe;
const MAX_BYTES: usize = 1 << 31;
/// 1 January 1980, the earliest date there is, so that equal corpora give equal archives.
const DATE: u16 = 0x21;

/// Nothing is compressed, since minimized inputs are small.
pub fn seed_corpus(inputs: &[Vec<u8>]) -> Vec<u8> {
    let files: BTreeMap<_, _> =
        inputs.iter().map(|input| (sha1_smol::Sha1::from(input).digest().to_string(), input)).collect();
    let (mut archive, mut directory, mut count) = (Vec::new(), Vec::new(), 0u16);
    for (name, bytes) in files.iter().take(MAX_ENTRIES) {
        if archive.len() + bytes.len() > MAX_BYTES {
            continue;
        }
        // The version needed, flags, method, time and date; the checksum and both sizes; the lengths of name and extras.
        let mut shared = [10, 0, 0, 0, DATE].map(u16::to_le_bytes).concat();
        shared.extend([crc32(bytes), bytes.len() as u32, bytes.len() as u32].map(u32::to_le_bytes).concat());
        shared.extend([name.len() as u16, 0].map(u16::to_le_bytes).concat());
        // The directory adds the version that made it, an empty comment, a disk, attributes, and the file's offset.
        let offset = (archive.len() as u32).to_le_bytes();
        directory.extend([b"PK\x01\x02\x0a\0", &shared[..], &[0; 10], &offset, name.as_bytes()].concat());
        archive.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), bytes].concat());
        count += 1;
    }
    let counts = [0, 0, count, count].map(u16::to_le_bytes).concat();
    let extent = [directory.len() as u32, archive.len() as u32].map(u32::to_le_bytes).concat();
    [&archive[..], &directory, b"PK\x05\x06", &counts, &extent, &[0; 2]].concat()
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}
