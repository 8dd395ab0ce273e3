//! `fuzzwright import`.

use crate::console;
use anyhow::Result;
use fuzzwright_campaign::import::import;
use fuzzwright_campaign::project::Project;
use fuzzwright_campaign::text::{count, shell_word};
use fuzzwright_campaign::workspace::Workspace;
use std::path::PathBuf;
use std::process::ExitCode;

/// Adds inputs that exported harnesses found elsewhere, such as on ClusterFuzz, to a workspace
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright import fuzzwright-out fuzz
  fuzzwright import fuzzwright-out downloads/corpus --driver parse_file")]
pub struct Args {
    /// The workspace
    dir: PathBuf,
    /// A folder of inputs that is named after their driver, or a folder of such folders
    folder: PathBuf,
    /// Give every file in FOLDER to this driver
    #[arg(long, value_name = "NAME")]
    driver: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::open(Workspace::lock(&args.dir)?)?;
    let mut text = String::new();
    for imported in import(&project, &args.folder, args.driver.as_deref())? {
        text += &format!("{}: {} new of {}\n", imported.driver, imported.new, count(imported.read, "input"));
    }
    text += &format!("Next: fuzzwright fuzz {}\n", shell_word(project.workspace.name()));
    console::print(&text)?;
    Ok(ExitCode::SUCCESS)
}
