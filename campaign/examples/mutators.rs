//! Compares fuzzwright's mutator with libFuzzer's, on one plain harness and from an empty corpus.
//!
//! `mutators LIB.bc HARNESS.c SECONDS SEEDS [COMPILER FLAG...]` prints the edges that each covers in that much CPU time.
//! Both run the same binary with the same dictionary, so only the choice of inputs and the runtime's overhead differ.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fuzzwright_campaign::process::{Event, Fuzzer, Launch, Sandbox, link_runtime};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};
use fuzzwright_wire::schema::Schema;
use fuzzwright_wire::seed::starting_inputs;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [bitcode, harness, seconds, seeds, flags @ ..] = &args[..] else {
        bail!("usage: mutators LIB.bc HARNESS.c SECONDS SEEDS [COMPILER FLAG...]")
    };
    let (bitcode, seconds, toolchain) = (Path::new(bitcode), seconds.parse()?, Toolchain::find()?);
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let tokens = fuzzwright_analyzer::analyze(bitcode, &Build::default(), &toolchain)
        .map_err(|error| anyhow!("{error}"))?
        .0
        .tokens;
    let graph = instrument(bitcode, &scratch.join("library.bc")).map_err(|error| anyhow!("{error}"))?.encode();
    let binary = link(&toolchain, scratch, harness, flags)?;

    println!("| seed | fuzzwright: edges | executions | libFuzzer: edges | executions |\n|---|---|---|---|---|");
    for seed in 1..=seeds.parse()? {
        let launch = Launch {
            binary: &binary,
            scratch,
            schema: &Schema::default(),
            graph: &graph,
            tokens: &tokens,
            seed,
            policy: "auto",
        };
        let (ours, theirs) = (fuzz(&launch, seconds)?, fuzz_plainly(&launch, seconds)?);
        println!("| {seed} | {} | {} | {} | {} |", ours.0, ours.1, theirs.0, theirs.1);
    }
    Ok(())
}

fn link(toolchain: &Toolchain, scratch: &Path, harness: &str, flags: &[String]) -> Result<PathBuf> {
    let run = |command: &mut Command| -> Result<()> {
        ensure!(command.status()?.success(), "{command:?} failed");
        Ok(())
    };
    let [bitcode, object, binary] = ["library.bc", "library.o", "driver"].map(|name| scratch.join(name));
    run(Command::new(toolchain.tool("clang")).args(COMPILE_FLAGS).arg("-c").arg(bitcode).arg("-o").arg(&object))?;
    let mut clang = Command::new(toolchain.tool("clang"));
    clang.args([
        "-O1",
        "-fuse-ld=lld",
        "-fsanitize=address,fuzzer",
        "-fno-sanitize-coverage=inline-8bit-counters,pc-table,trace-cmp,indirect-calls,stack-depth",
    ]);
    run(clang.arg(harness).arg(object).args(link_runtime(scratch)?).args(flags).arg("-o").arg(&binary))?;
    Ok(binary)
}

/// The edges covered, and the executions.
fn fuzz(launch: &Launch, seconds: u32) -> Result<(usize, u64)> {
    let mut fuzzer = Fuzzer::start(&Sandbox::new()?, launch)?;
    fuzzer.feed(starting_inputs(launch.schema));
    let (mut edges, mut executions, mut spent) = (HashSet::new(), 0, 0.0);
    while spent < f64::from(seconds) {
        let slice = fuzzer.run_slice(Duration::from_millis(200), |event| {
            if let Event::Found { features, .. } = event {
                edges.extend(features.iter().map(|feature| feature / 8));
            }
        })?;
        ensure!(slice.died.is_none(), "the driver died: {:?}", slice.died);
        executions += slice.executions;
        spent += slice.cpu_seconds;
    }
    Ok((edges.len(), executions))
}

fn fuzz_plainly(launch: &Launch, seconds: u32) -> Result<(usize, u64)> {
    let entry =
        |token: &Vec<u8>| format!("\"{}\"\n", token.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>());
    fs::write(launch.scratch.join("tokens"), format!("#\n{}", launch.tokens.iter().map(entry).collect::<String>()))?;
    // libFuzzer counts real time, so the kernel's limit on CPU time stops it, and its last status line is read.
    let script = format!("ulimit -t {seconds}; exec \"$0\" -dict=tokens -seed={} -detect_leaks=0", launch.seed);
    let args: [OsString; 5] = ["-rn".into(), "sh".into(), "-c".into(), script.into(), launch.binary.into()];
    let log = Command::new("unshare").args(args).current_dir(launch.scratch).output()?.stderr;
    let log = String::from_utf8_lossy(&log);
    let status =
        log.lines().rfind(|line| line.starts_with('#') && line.contains("cov: ")).with_context(|| log.to_string())?;
    let number_after =
        |mark| status.split_once(mark).and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or("");
    Ok((number_after("cov: ").parse()?, number_after("#").parse()?))
}
