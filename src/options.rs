//! The flags that several subcommands share.

use anyhow::{Context, Result};
use fuzzwright_campaign::check::Base;
use fuzzwright_campaign::process::Sandbox;
use fuzzwright_campaign::progress::Progress;
use fuzzwright_campaign::project::{self, Prepared, Project, Warmup};
use fuzzwright_campaign::session::{self, Mode, Options, Sanitizer};
use fuzzwright_campaign::workspace::{Kind, Settings};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_scheduler::Policy;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// What a program needs in order to compile and link against the library.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Build options")]
pub struct BuildArgs {
    /// A public header, or a folder of them (repeatable)
    #[arg(long, value_name = "FILE_OR_FOLDER")]
    pub headers: Vec<PathBuf>,
    /// A folder to search for included files
    #[arg(short = 'I', value_name = "DIR")]
    pub include_dirs: Vec<PathBuf>,
    /// A macro that the headers need
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// Another library to link
    #[arg(short = 'l', value_name = "NAME")]
    pub libraries: Vec<String>,
    /// A folder to search for other libraries
    #[arg(short = 'L', value_name = "DIR")]
    pub library_dirs: Vec<PathBuf>,
    /// Contracts that override what is inferred, in the form of a workspace's contracts.toml
    #[arg(long, value_name = "FILE")]
    pub hints: Option<PathBuf>,
    /// Sample documents to start from (repeatable)
    #[arg(long, value_name = "FOLDER")]
    pub seeds: Vec<PathBuf>,
}

impl BuildArgs {
    /// The flags as given. `fuzzwright_intake::gather` checks them and makes their paths absolute.
    pub fn build(&self) -> Build {
        Build {
            headers: self.headers.clone(),
            include_dirs: self.include_dirs.clone(),
            defines: self.defines.clone(),
            libraries: self.libraries.clone(),
            library_dirs: self.library_dirs.clone(),
        }
    }
}

/// A library and its flags.
#[derive(Clone, Debug, clap::Args)]
pub struct LibraryArgs {
    /// Bitcode, textual IR, an archive of bitcode, or C or C++ sources
    #[arg(value_name = "LIB", required = true)]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub build: BuildArgs,
}

/// What to write drivers for, and where.
#[derive(Clone, Debug, clap::Args)]
pub struct SynthArgs {
    /// The workspace to make or update
    #[arg(long, value_name = "DIR", default_value = "fuzzwright-out")]
    pub out: PathBuf,
    /// Write drivers for this function only (repeatable)
    #[arg(long = "entry", value_name = "FUNCTION")]
    entries: Vec<String>,
    /// Write drivers of this kind only (repeatable)
    #[arg(long = "kind", value_name = "KIND")]
    kinds: Vec<KindArg>,
    /// Write drivers for the N highest-ranked functions only
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Usage that `capture --tests` recorded from any build of this library (repeatable) [default: LIB.usage]
    #[arg(long, value_name = "FILE")]
    usage: Vec<PathBuf>,
    #[command(flatten)]
    library: LibraryArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum KindArg {
    /// One public function, with the calls that set it up and use its result
    Entry,
    /// Any public functions, in an order that the input chooses
    Sequence,
    /// Any function, with arguments that are built as it reads them
    Lazy,
}

impl SynthArgs {
    /// Makes or updates the workspace.
    pub fn prepare(
        &self,
        jobs: usize,
        toolchain: &Toolchain,
        warmup: Warmup,
        progress: &dyn Progress,
    ) -> Result<Prepared> {
        let usage =
            self.usage.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>().context("--usage is empty")?;
        project::prepare_on(jobs, &self.out, self.settings()?, &usage, toolchain, warmup, progress)
    }

    fn settings(&self) -> Result<Settings> {
        let absolute =
            |path: &PathBuf| std::path::absolute(path).context("a path is empty, or the current folder is gone");
        let all = |paths: &[PathBuf]| paths.iter().map(absolute).collect::<Result<Vec<_>>>();
        let (inputs, flags) = (&self.library.inputs, &self.library.build);
        let kind = |kind: &KindArg| match kind {
            KindArg::Entry => Kind::Entry,
            KindArg::Sequence => Kind::Sequence,
            KindArg::Lazy => Kind::Lazy,
        };
        let (headers, include_dirs, library_dirs) =
            (all(&flags.headers)?, all(&flags.include_dirs)?, all(&flags.library_dirs)?);
        Ok(Settings {
            inputs: all(inputs)?,
            build: Build { headers, include_dirs, library_dirs, ..flags.build() },
            hints: flags.hints.as_ref().map(absolute).transpose()?,
            seeds: all(&flags.seeds)?,
            entries: self.entries.clone(),
            kinds: self.kinds.iter().map(kind).collect(),
            top: self.top.map(NonZeroUsize::get),
        })
    }
}

/// How to run drivers.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Fuzzing options")]
pub struct SessionArgs {
    /// How long drivers may run, triage included: 90s, 10m, 1h30m
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    time: Duration,
    /// How many cores to use [default: all that the memory allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// The seed of the random choices [default: from the clock]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How to share out the time: uniform, reach, importance or auto, or DRIVERS/INPUTS for one at each level
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    schedule: Policy,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl SessionArgs {
    pub fn options(&self, mode: Mode) -> Result<Options> {
        let jobs = self.jobs.map_or_else(session::default_jobs, usize::from);
        session::check_jobs(jobs)?;
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Ok(Options {
            mode,
            time: self.time,
            jobs,
            seed: self.seed.unwrap_or_else(now),
            policy: self.schedule,
            sandbox: self.sandbox.sandbox()?,
        })
    }
}

/// What `run` and `fuzz` do beyond a trial.
#[derive(Clone, Debug, clap::Args)]
pub struct CampaignArgs {
    /// The build that a change started from: aim at what differs, and give status 1 only for a bug that it lacks
    #[arg(long, value_name = "OLD_LIB", value_parser = existing_build, help_heading = "Fuzzing options")]
    base: Vec<PathBuf>,
    /// Fuzz a build with this sanitizer as well. LIB must be sources, or come from `capture`
    #[arg(long = "sanitizer", value_name = "NAME", help_heading = "Fuzzing options")]
    sanitizers: Vec<SanitizerArg>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum SanitizerArg {
    /// Always on
    Address,
    Undefined,
}

impl CampaignArgs {
    pub fn run(
        &self,
        mut prepared: Prepared,
        toolchain: &Toolchain,
        options: &Options,
        progress: &dyn Progress,
    ) -> Result<Project> {
        let others = Vec::from_iter(self.sanitizers.contains(&SanitizerArg::Undefined).then_some(Sanitizer::Undefined));
        let base = Base::read(&mut prepared.project, toolchain, &self.base, progress)?;
        let mut project = session::run_under(&others, prepared, toolchain, options, progress)?;
        if let Some(base) = base {
            base.judge(&mut project, (toolchain, &options.sandbox, options.jobs), progress)?;
        }
        Ok(project)
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct SandboxArgs {
    /// Run the library with no sandbox. Fuzzed calls can then delete files and use the network
    #[arg(long)]
    no_sandbox: bool,
}

impl SandboxArgs {
    pub fn sandbox(&self) -> Result<Sandbox> {
        if self.no_sandbox { Ok(Sandbox::disabled()) } else { Sandbox::new() }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct AcceptedArgs {
    /// A list of findings that are known, and so do not give exit status 1
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pub accepted: Option<PathBuf>,
}

/// Another build of a workspace's library.
#[derive(Clone, Debug, clap::Args)]
pub struct NewBuildArgs {
    /// A newer build of the library, in any form that `run` takes [default: the workspace's copy]
    #[arg(value_name = "LIB")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub build: BuildArgs,
}

fn existing_build(text: &str) -> Result<PathBuf, &'static str> {
    std::fs::canonicalize(text).map_err(|_| "no such file; give the library as it was before the change")
}

fn existing_file(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_file()).ok_or("no such file; `fuzzwright accept --file` makes one")
}

/// Numbers with units, such as `1h30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const HELP: &str = "give a time of more than 0 and at most 365d, such as 90s, 10m or 1h30m";
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_number(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let unit = match unit {
            "ms" => 0.001,
            "" | "s" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return Err(HELP),
        };
        seconds += number.parse::<f64>().map_err(|_| HELP)? * unit;
        rest = after;
    }
    if seconds > 0.0 && seconds <= 365.0 * 86_400.0 { Ok(Duration::from_secs_f64(seconds)) } else { Err(HELP) }
}

#[cfg(test)]
mod tests {
    use super::duration;

    #[test]
    fn durations_have_units() {
        let seconds = ["90", "1.5s", "10m", "1h30m", "250ms"].map(|text| duration(text).unwrap().as_secs_f64());
        assert_eq!(seconds, [90.0, 1.5, 600.0, 5400.0, 0.25]);
        for bad in ["", "0", "-1", "s", "1x", "1..2", "1e9", "400d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
