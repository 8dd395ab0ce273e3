//! Runs single inputs, each in a process that has run no other.
//!
//! The driver starts once and then forks for each input, which takes a fraction of the time that starting ASan does.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fuzzwright_triage::oracle::{Ending, Probe, ProbeOptions};
use fuzzwright_wire::message::{Command, PROBE, Reply};

use super::driver::{DriverProcess, Heard, last_words};
use super::sandbox::{self, REPORTING_OPTIONS};
use super::{Sandbox, os};
use crate::crash::SanitizerReport;

/// A probe times itself. It is killed from outside only after this many times its limit, plus the grace, by the clock.
const PATIENCE: u32 = 10;
const GRACE: Duration = Duration::from_secs(10);

/// Start-up work that takes less than this costs triage little. It counts as such if doing it first makes an input so
/// many times quicker.
pub(crate) const SLOW_START: Duration = Duration::from_millis(50);
const WARM_GAIN: u32 = 4;

/// A driver that waits for inputs to probe. Dropping it kills the process.
pub struct Prober {
    sandbox: Sandbox,
    binary: PathBuf,
    scratch: PathBuf,
    /// Absent after it had to be killed, until the next probe.
    server: Option<DriverProcess>,
    /// An input that the server runs before it forks.
    warm_up: Option<Vec<u8>>,
}

impl Prober {
    /// The driver gets a folder of its own inside `scratch`, which is emptied before each probe.
    pub fn start(sandbox: &Sandbox, binary: &Path, scratch: &Path) -> Result<Self> {
        let mut prober = Self {
            sandbox: sandbox.clone(),
            binary: binary.into(),
            scratch: scratch.into(),
            server: None,
            warm_up: None,
        };
        prober.server = Some(prober.start_server()?);
        Ok(prober)
    }

    fn start_server(&self) -> Result<DriverProcess> {
        // ASan blames the nearest block. With its usual gaps, an index of -1 can be nearest to another one.
        let options = format!("{REPORTING_OPTIONS}:redzone=256");
        let mut server = DriverProcess::start(&self.sandbox, &self.binary, &self.scratch, PROBE, &options)?;
        self.warm_up.iter().for_each(|input| server.send(&Command::Feed(input.clone())));
        Ok(server)
    }

    /// From now on, every probe starts from a process that has run this input, or none.
    pub(crate) fn warm_with(&mut self, input: Option<&[u8]>) {
        if self.warm_up.as_deref() != input {
            (self.warm_up, self.server) = (input.map(<[u8]>::to_vec), None);
        }
    }

    /// Whether an input is slow only because the library does its start-up work in it. If so, the prober stays warm.
    pub(crate) fn is_slow_only_at_first(&mut self, input: &[u8], timeout: Duration) -> Result<bool> {
        self.warm_with(None);
        let cold = self.run(input, ProbeOptions { timeout, leaks: false })?;
        if cold.ending != Ending::Returned || cold.elapsed < SLOW_START {
            return Ok(false);
        }
        self.warm_with(Some(input));
        let warm = self.run(input, ProbeOptions { timeout: cold.elapsed / WARM_GAIN, leaks: false });
        // A fork would lose the threads that the library has started.
        let threads = self.server.as_ref().and_then(|server| os::usage(server.pid())).map(|usage| usage.threads);
        let helps = threads == Some(1)
            && warm.is_ok_and(|warm| warm.ending == Ending::Returned && warm.elapsed * WARM_GAIN < cold.elapsed);
        self.warm_with(helps.then_some(input));
        Ok(helps)
    }

    /// Fails only if the driver cannot start at all.
    pub fn run(&mut self, input: &[u8], options: ProbeOptions) -> Result<Probe> {
        let mut server = self.server.take().map_or_else(|| self.start_server(), Ok)?;
        sandbox::empty(server.scratch());
        let timeout_micros = options.timeout.as_micros() as u64;
        server.send(&Command::Probe { input: input.to_vec(), timeout_micros, leaks: options.leaks });

        let mut started = Instant::now();
        let mut child = None;
        let outcome = loop {
            match server.listen() {
                Heard::Reply(Reply::Forked { pid }) => (child, started) = (Some(pid), Instant::now()),
                Heard::Reply(Reply::Probed { status }) => break Ok(ExitStatus::from_raw(status)),
                Heard::Reply(_) | Heard::Gone => break Err(Ending::Crashed),
                Heard::Tick if child.and_then(sandbox::excess).is_some() => break Err(Ending::OutOfMemory),
                Heard::Tick if started.elapsed() > options.timeout * PATIENCE + GRACE => break Err(Ending::TimedOut),
                Heard::Tick => sandbox::trim(server.scratch()),
            }
        };
        let elapsed = started.elapsed();
        if outcome.is_err() {
            let status = server.stop()?;
            if child.is_none() {
                bail!("{} does not start: {}", self.binary.display(), last_words(status, &server.take_log()?));
            }
        }

        let report = SanitizerReport::parse(&server.take_log()?, &self.binary);
        let (mut notes, mut counters, mut returned) = (Vec::new(), Vec::new(), false);
        let records = server.data()?;
        let mut records = records.as_slice();
        while let Ok(Some(record)) = Reply::decode(&mut records) {
            match record {
                Reply::Note(note) => notes.push(note),
                Reply::Counters(hit) => counters = hit,
                Reply::Returned => returned = true,
                _ => break,
            }
        }
        let ending = outcome.map_or_else(|killed| killed, |status| ending(status, report.as_ref(), returned));
        self.server = outcome.is_ok().then_some(server);
        Ok(Probe { ending, report: report.filter(|_| ending != Ending::Returned), notes, counters, elapsed })
    }
}

fn ending(status: ExitStatus, report: Option<&SanitizerReport>, returned: bool) -> Ending {
    match (report.map(|report| report.kind.as_str()), status.code()) {
        (Some("memory-leak"), _) => Ending::Leaked,
        _ if returned => Ending::Returned,
        (Some("timeout"), _) => Ending::TimedOut,
        (Some("out-of-memory" | "allocation-size-too-big" | "calloc-overflow" | "reallocarray-overflow"), _) => {
            Ending::OutOfMemory
        }
        (Some("exit") | None, Some(code)) => Ending::Exited(code),
        _ => Ending::Crashed,
    }
}
