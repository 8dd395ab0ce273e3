//! Runs a deliberately unruly driver under the real runtime and sandbox.

mod fuzzing;
mod probing;
mod restrictions;
mod sandbox;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use fuzzwright_campaign::process::{Probe, ProbeOptions, Prober, Sandbox, link_runtime};
use fuzzwright_intake::Toolchain;
use fuzzwright_wire::note::OUTSIDE;
use tempfile::TempDir;

static TOOLCHAIN: LazyLock<Toolchain> = LazyLock::new(|| Toolchain::find().unwrap());
/// Fails in many ways, and touches nothing outside its process.
static UNRULY: LazyLock<PathBuf> = LazyLock::new(|| build("unruly", &[]));
/// Also reaches for files, sockets and processes. It is never fuzzed.
static REACHING: LazyLock<PathBuf> = LazyLock::new(|| build("reaching", &["-DREACH_OUT"]));

fn build(name: &str, defines: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("process tests");
    fs::create_dir_all(&folder).unwrap();
    let binary = folder.join(name);
    let status = Command::new(TOOLCHAIN.tool("clang++"))
        .args(["-g", "-O1", "-w", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fuse-ld=lld"])
        .arg("-fsanitize=address,fuzzer")
        .args(defines)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../test-libs/engine/unruly.cc"))
        .args(link_runtime(&folder).unwrap())
        .arg("-o")
        .arg(&binary)
        .status()
        .unwrap();
    assert!(status.success());
    binary
}

struct Probing {
    prober: Prober,
    _scratch: TempDir,
}

impl Probing {
    fn new(binary: &Path) -> Self {
        let scratch = TempDir::new().unwrap();
        Self { prober: Prober::start(&Sandbox::new().unwrap(), binary, scratch.path()).unwrap(), _scratch: scratch }
    }

    fn run(&mut self, input: &str) -> Probe {
        self.prober.run(input.as_bytes(), ProbeOptions { timeout: Duration::from_secs(20), leaks: false }).unwrap()
    }

    /// What the named action returned.
    fn result(&mut self, input: &str) -> i64 {
        let probe = self.run(input);
        let own: Vec<_> = probe.notes.iter().filter(|note| note.tag != OUTSIDE).collect();
        assert_eq!(own.len(), 2, "{input}: {probe:?}");
        own[1].value as i64
    }
}
