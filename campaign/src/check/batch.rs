//! Runs many inputs through an ordinary libFuzzer program, as a user would, and says which of them fail.
//!
//! Given files, libFuzzer names each before it runs it. So one process gets through a long list, and after a failure
//! another takes up the rest.

use crate::process::{Finished, Sandbox};
use crate::text::one_line;
use crate::workspace::files;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

/// Few enough that the command line, and the log that the sandbox keeps, hold them all.
const INPUTS_TO_A_PROCESS: usize = 2000;
/// An input that takes longer would stall any engine that the harness is given to.
const INPUT_TIMEOUT: &str = "-timeout=3";
/// Has libFuzzer write to a copy of standard error, which the library may close or redirect.
const OWN_STREAM: &str = "-close_fd_mask=2";
const PROCESS_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to look for a leak after each input that might have one, which is slow.
    pub leaks: bool,
    /// More of ASan's options.
    pub asan: &'static str,
    pub max_failures: usize,
    pub deadline: Option<Instant>,
}

#[derive(Debug, Default)]
pub struct BatchOutcome {
    /// By the input's index.
    pub failures: Vec<(usize, Finished)>,
    /// What UndefinedBehaviorSanitizer said, with the index of the input that was running.
    pub undefined: Vec<(usize, String)>,
    /// A process had leaked by its end, and no one input was blamed.
    pub leaked: bool,
    /// Every input was run.
    pub complete: bool,
}

pub fn run(
    sandbox: &Sandbox,
    binary: &Path,
    inputs: &[&[u8]],
    scratch: &Path,
    options: Options,
) -> Result<BatchOutcome> {
    let folder = tempfile::tempdir_in(scratch).map_err(|error| files::write_error(scratch, error))?;
    // The program runs in a folder beside these. They are reused, since making a file costs more than running it.
    let paths: Vec<_> = (0..INPUTS_TO_A_PROCESS).map(|index| OsString::from(format!("../{index}"))).collect();
    let (mut outcome, mut next) = (BatchOutcome::default(), 0);
    while next < inputs.len() && outcome.failures.len() < options.max_failures {
        let left =
            options.deadline.map_or(PROCESS_TIMEOUT, |deadline| deadline.saturating_duration_since(Instant::now()));
        let start = next - next % INPUTS_TO_A_PROCESS;
        let end = inputs.len().min(start + INPUTS_TO_A_PROCESS);
        for (index, input) in inputs[start..end].iter().enumerate().filter(|_| next == start) {
            let path = folder.path().join(index.to_string());
            overwrite(&path, input).map_err(|error| files::write_error(&path, error))?;
        }
        let flags =
            [INPUT_TIMEOUT.into(), OWN_STREAM.into(), format!("-detect_leaks={}", u8::from(options.leaks)).into()];
        let finished = sandbox.run_with(
            options.asan,
            binary,
            &[&flags, &paths[next - start..end - start]].concat(),
            &folder.path().join("run"),
            left,
        )?;
        if finished.timed_out && options.deadline.is_some() {
            break;
        }
        let (last, all_ran) = read_log(&finished.stderr, start, &mut outcome.undefined);
        if finished.status.success() && all_ran {
            next = end;
        } else if all_ran {
            outcome.leaked = true;
            next = end;
        } else if let Some(index) = last.filter(|index| (next..end).contains(index)) {
            outcome.failures.push((index, finished));
            next = index + 1;
        } else {
            let words = finished.stderr.lines().last().unwrap_or_default();
            bail!("a harness does not start ({}): {}", finished.status, one_line(words, 300));
        }
    }
    outcome.complete = next == inputs.len();
    Ok(outcome)
}

/// Cutting a file to nothing first would make some file systems flush it.
fn overwrite(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = File::options().create(true).write(true).truncate(false).open(path)?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// The last input that was started, counted from `start`, and whether libFuzzer got to the end of its list.
fn read_log(log: &str, start: usize, undefined: &mut Vec<(usize, String)>) -> (Option<usize>, bool) {
    let mut last = None;
    for line in log.lines() {
        if let Some(index) = line.rsplit_once("Running: ../").and_then(|(_, index)| index.parse::<usize>().ok()) {
            last = Some(start + index);
        } else if line.contains(": runtime error: ") {
            // Before any input, it comes from the library's constructors, and any input shows it.
            undefined.push((last.unwrap_or(start), line.to_owned()));
        }
    }
    (last, log.contains("*** NOTE: fuzzing was not performed"))
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::BatchOutcome as Outcome;

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_names_the_input_that_was_running() {
        let log =
            "Running: ../7\na.c:1:2: runtime error: overflow\nExecuted ../7 in 0 ms\nchatterRunning: ../8\n==1==ERROR";
        let mut undefined = Vec::new();
        assert_eq!(super::read_log(log, 800, &mut undefined), (Some(808), false));
        assert_eq!(undefined, [(807, "a.c:1:2: runtime error: overflow".to_owned())]);
        super::read_log("b.c:1:2: runtime error: early\nRunning: ../0", 800, &mut undefined);
        assert_eq!(undefined[1], (800, "b.c:1:2: runtime error: early".to_owned()));
    }
}
