//! Any bytes can be read as a usage file, or as what one unpacks to, and what is accepted can be written and read again.
#![no_main]

use fuzzwright_usage::file;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = file::decode(data);

    // A mutation seldom keeps a checksum or a length right, so the input is also taken as the JSON, and a piece after a NUL.
    let pieces = data.splitn(2, |&byte| byte == 0).map(|piece| [&(piece.len() as u64).to_le_bytes(), piece].concat());
    for unpacked in [data, &pieces.collect::<Vec<_>>().concat()] {
        if let Ok(usage) = file::decode_unpacked(unpacked) {
            assert_eq!(file::decode(&file::encode(&usage).unwrap()), Ok(usage));
        }
    }
});
