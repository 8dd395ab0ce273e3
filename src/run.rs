//! `fuzzwright run`.

use crate::console::Console;
use crate::options::{AcceptedArgs, CampaignArgs, SessionArgs, SynthArgs};
use anyhow::Result;
use fuzzwright_campaign::project::Warmup;
use fuzzwright_campaign::session::Mode;
use fuzzwright_intake::Toolchain;
use std::process::ExitCode;

/// Writes drivers for a library, tries them, fuzzes them and examines their crashes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright run lib.bc --headers include
  fuzzwright run src/*.c -I include -l z --time 10m --seeds samples
  fuzzwright run lib.bc --entry parse_file --kind entry --out parse-out

Exits with 1 if it has found a bug, 0 if not, and 2 if it could not do the job.")]
pub struct Args {
    #[command(flatten)]
    accepted: AcceptedArgs,
    #[command(flatten)]
    synth: SynthArgs,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    campaign: CampaignArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (toolchain, options, console) = (Toolchain::find()?, args.session.options(Mode::Fuzz)?, Console::new());
    let prepared = args.synth.prepare(options.jobs, &toolchain, Warmup::Quick, &console)?;
    let project = args.campaign.run(prepared, &toolchain, &options, &console)?;
    drop(console);
    crate::fuzz::conclude(&project, &args.accepted)
}
