//! A damaged workspace file is refused or read, and never crashes the reader. The first byte chooses the file.
#![no_main]

use fuzzwright_campaign::workspace::corpus::Corpus;
use fuzzwright_campaign::workspace::state::State;
use fuzzwright_campaign::workspace::{Settings, Workspace, files, findings};
use fuzzwright_scheduler::Graph;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const COUNTERS: usize = 16;

static WORKSPACE: LazyLock<Workspace> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/workspace");
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    Workspace::create(&folder, &Settings::default()).unwrap().0
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, bytes)) = data.split_first() else { return };
    match choice {
        b'm' => {
            put("workspace.json", bytes);
            drop(WORKSPACE.manifest().map(|manifest| manifest.library_name()));
        }
        b's' => {
            put("state.json", bytes);
            drop(State::load(&WORKSPACE));
        }
        b'f' => {
            put("findings/one/finding.json", bytes);
            drop(findings::load(&WORKSPACE));
        }
        b'g' => drop(Graph::decode(bytes).map(|graph| graph.encode())),
        b'c' => check_corpus(bytes),
        _ => check_corpus(&bytes.split(|&byte| byte == b'\n').flat_map(with_checksum).collect::<Vec<u8>>()),
    }
});

fn put(name: &str, bytes: &[u8]) -> PathBuf {
    let path = WORKSPACE.path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

fn check_corpus(bytes: &[u8]) {
    let corpus = Corpus::load(&put("corpus.log", bytes), COUNTERS).unwrap();
    assert!(corpus.minimized().count() <= corpus.all().count());
    assert!(corpus.counters().iter().all(|&counter| (counter as usize) < COUNTERS));
}

/// Frames a record, so that the fuzzer gets past the checksum.
fn with_checksum(record: &[u8]) -> Vec<u8> {
    [&(record.len() as u32).to_le_bytes(), &(files::checksum(record) as u32).to_le_bytes(), record].concat()
}
