//! Runs a folder of inputs through a driver's fuzzing mode, over and over, and prints the inputs per CPU second.
//!
//! Usage: `replay BINARY FOLDER RUNS`. See `ci/bench/entry-speed`.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, bail};
use fuzzwright_campaign::process::{Fuzzer, Launch, Sandbox};
use fuzzwright_wire::input::Layout;
use fuzzwright_wire::schema::Schema;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [binary, folder, runs] = args.as_slice() else { bail!("usage: replay BINARY FOLDER RUNS") };
    let inputs = fs::read_dir(folder)?.map(|file| fs::read(file?.path())).collect::<Result<Vec<_>, _>>()?;

    let scratch = tempfile::tempdir()?;
    let schema = &Schema { layout: Layout::Entry, calls: Vec::new() };
    let (binary, scratch) = (Path::new(binary), scratch.path());
    let launch = Launch { binary, scratch, schema, graph: &[], tokens: &[], seed: 1, policy: "auto" };
    let mut fuzzer = Fuzzer::start(&Sandbox::new()?, &launch)?;
    fuzzer.feed(inputs.into_iter().cycle().take(runs.parse()?));

    let (mut executions, mut seconds) = (0, 0.0);
    loop {
        let slice = fuzzer.run_slice(Duration::from_millis(10), drop)?;
        if let Some(reason) = slice.died {
            bail!("the driver stopped: {reason}");
        }
        // The last slice ends with mutants, so it is left out.
        if slice.pending_inputs == 0 {
            println!("{:.0}", executions as f64 / seconds);
            return Ok(());
        }
        (executions, seconds) = (executions + slice.executions, seconds + slice.cpu_seconds);
    }
}
