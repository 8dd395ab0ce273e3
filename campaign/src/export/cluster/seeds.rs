//! Writes a seed corpus as ClusterFuzz wants it: a zip archive of files that are named by their SHA-1.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use zip::result::ZipResult;
use zip::write::{SimpleFileOptions, ZipWriter};

/// Nothing is compressed, since minimized inputs are small. Nothing is dated, so equal corpora give equal archives.
pub fn archive(inputs: &[Vec<u8>]) -> Vec<u8> {
    let files: BTreeMap<_, _> =
        inputs.iter().map(|input| (sha1_smol::Sha1::from(input).digest().to_string(), input)).collect();
    let write = || -> ZipResult<_> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in files {
            archive.start_file(name, SimpleFileOptions::default().last_modified_time(zip::DateTime::default()))?;
            archive.write_all(bytes)?;
        }
        archive.finish()
    };
    write().expect("small files with distinct names can be written to memory").into_inner()
}
