//! `fuzzwright replay`.

use crate::console::{self, Console};
use crate::options::{AcceptedArgs, NewBuildArgs, SandboxArgs};
use anyhow::{Result, bail};
use fuzzwright_campaign::check::{Rebuilt, replay};
use fuzzwright_campaign::compile::Compiler;
use fuzzwright_campaign::project::Project;
use fuzzwright_campaign::text::count;
use fuzzwright_campaign::workspace::findings::{self, Disposition};
use fuzzwright_campaign::workspace::{Workspace, files};
use fuzzwright_intake::Toolchain;
use std::path::PathBuf;
use std::process::ExitCode;

/// Runs a workspace's findings and corpora against a build of the library, as a quick regression check
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright replay fuzzwright-out new.bc --accepted fuzz/accepted.txt
  fuzzwright replay fuzzwright-out src/*.c --ubsan

Exits with 1 if a bug still happens or an input now fails, unless it has been accepted.")]
pub struct Args {
    /// The workspace. It may be in use, and is not changed
    dir: PathBuf,
    /// Report undefined behaviour too. LIB must be source files, or bitcode built with -fsanitize=undefined
    #[arg(long)]
    ubsan: bool,
    /// Save each input that now fails in this folder, under its id
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    #[command(flatten)]
    accepted: AcceptedArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    new: NewBuildArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::open(Workspace::open(&args.dir)?)?;
    let findings::Accepted { ids: accepted, warnings } =
        findings::Accepted::read(&project.workspace, args.accepted.accepted.as_deref())?;
    warnings.iter().for_each(|warning| console::say(warning));
    let (toolchain, sandbox, console) = (Toolchain::find()?, args.sandbox.sandbox()?, Console::new());
    let inputs =
        if args.ubsan && args.new.inputs.is_empty() { &project.manifest.settings.inputs } else { &args.new.inputs };
    if inputs.is_empty() && !project.has_object() {
        bail!("{} has no build of the library for entry and sequence drivers; give one as LIB", args.dir.display());
    }
    let new = || Rebuilt::new(&project, &toolchain, (inputs, &args.new.build.build()), args.ubsan, &console);
    let rebuilt = (!inputs.is_empty()).then(new).transpose()?;
    let compiler =
        rebuilt.as_ref().map_or_else(|| Compiler::new(&project, &toolchain), |new| new.compiler(&project, &toolchain));
    let replay = replay::run(&compiler, &sandbox, &console)?;
    drop(console);

    let mark = |id: &String| if accepted.contains(id) { " (accepted)" } else { "" };
    let mut text = String::new();
    for regression in &replay.regressions {
        text.extend(
            (!regression.report.is_empty() && !accepted.contains(&regression.id))
                .then(|| format!("{}\n\n", regression.report.trim_end())),
        );
        text += &format!(
            "new      {}  {}, from {}{}\n",
            regression.id,
            regression.title,
            regression.driver,
            mark(&regression.id)
        );
        if let Some(folder) = &args.save {
            files::write(&folder.join(&regression.id), &regression.input)?;
        }
    }
    for (record, run) in &replay.findings {
        let outcome = match run.shows(record) {
            Some(true) if record.fate == Disposition::Fixed => "is back".into(),
            Some(true) => "still happens".into(),
            Some(false) => "is gone".into(),
            None => format!("was not checked: {}", run.summary()),
        };
        let (verdict, id) = (record.verdict_word(), &record.id);
        text += &format!("{verdict:8} {id}  {} in {} {outcome}{}\n", record.kind, record.function, mark(id));
    }
    text.extend(replay.unbuilt.iter().map(|(driver, why)| format!("{driver} was not replayed: {why}\n")));
    let fails = replay.fails(&accepted);
    let (inputs, drivers) = (count(replay.inputs, "input"), count(replay.drivers, "driver"));
    let findings = count(replay.findings.len(), "finding");
    text += &format!("Replayed {inputs} of {drivers}, and {findings}: {}\n", if fails { "failed" } else { "passed" });
    console::print(&text)?;
    Ok(ExitCode::from(u8::from(fails)))
}
