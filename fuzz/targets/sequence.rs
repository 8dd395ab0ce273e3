//! Any bytes decode to an input, and encoding that loses nothing.
#![no_main]

use fuzzwright_wire::input::{Input, Layout};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for layout in [Layout::Entry, Layout::Sequence, Layout::Raw] {
        let input = Input::decode(layout, data);
        assert_eq!(Input::decode(layout, &input.encode(layout)), input);
    }
});
