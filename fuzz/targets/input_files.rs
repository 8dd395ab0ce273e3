//! Any bytes can be read as an archive, an ELF file or the outline of bitcode, and what comes out is no larger.
#![no_main]

use fuzzwright_intake::format::{archive, bitcode, elf};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let members = archive::members(data).unwrap_or_default();
    assert!(members.iter().filter_map(|member| member.bytes).map(<[u8]>::len).sum::<usize>() <= data.len());

    if let Ok(elf::Contents::Bitcode(section)) = elf::read(data) {
        assert!(bitcode::is(section));
    }
    for stream in bitcode::streams(data).unwrap_or_default() {
        assert_eq!(bitcode::streams(stream.bytes).map(|again| again[0].modules), Ok(stream.modules));
    }
});
