//! Any text is either refused as hints, or gives contracts that can be written out and read back.
#![no_main]

use fuzzwright_intake::{Build, Toolchain, gather};
use fuzzwright_model::api::Api;
use fuzzwright_model::contract::Contracts;
use std::path::Path;
use std::sync::LazyLock;

static API: LazyLock<Api> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("targets/hints.c");
    let (toolchain, scratch) = (Toolchain::find().unwrap(), tempfile::tempdir().unwrap());
    let gathered = gather(&[source], &Build::default(), &toolchain, scratch.path()).unwrap();
    fuzzwright_analyzer::survey(&gathered.bitcode, &gathered.build, &toolchain).unwrap().api
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&API); }, |data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    for contracts in [Contracts::from_toml(&text, &API), Contracts::from_stored_toml(&text, &API)].into_iter().flatten() {
        let written = contracts.to_toml();
        assert_eq!(Contracts::from_stored_toml(&written, &API).unwrap().to_toml(), written);
    }
});
