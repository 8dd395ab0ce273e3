//! `fuzzwright export`.

use crate::console::{self, Console};
use crate::options::{SandboxArgs, duration};
use anyhow::Result;
use fuzzwright_campaign::export::{self, Bundle, ExportLayout, Harness, Lineup};
use fuzzwright_campaign::project::Project;
use fuzzwright_campaign::text::{count, shell_word};
use fuzzwright_campaign::workspace::Workspace;
use fuzzwright_intake::Toolchain;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// Writes the drivers as harnesses that need nothing of fuzzwright, each with its corpus
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright export fuzzwright-out --to fuzz
  fuzzwright export fuzzwright-out --to fuzz --minimal --soak 1m
  fuzzwright export fuzzwright-out --to .clusterfuzzlite --layout clusterfuzzlite")]
pub struct Args {
    /// The workspace. It may be in use
    dir: PathBuf,
    /// The folder to write in. Files that fuzzwright did not write there are never replaced
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,
    /// Export every kept driver whole, and not just enough to keep the coverage
    #[arg(long)]
    all: bool,
    /// Write one short file that stands alone for each main path, and at most five
    #[arg(long, conflicts_with_all = ["all", "no_check"])]
    minimal: bool,
    /// Fuzz each harness for this long with plain libFuzzer, and mend it until it lasts; 0 only tries its corpus
    /// [default: up to 10s, and 100s in all]
    #[arg(long, value_name = "DURATION", value_parser = soak, conflicts_with_all = ["all", "no_check"])]
    soak: Option<Duration>,
    #[arg(long, value_enum, default_value_t)]
    layout: LayoutArg,
    /// Do not build or run any harness
    #[arg(long)]
    no_check: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LayoutArg {
    /// NAME.c, NAME.corpus/ and NAME.dict
    #[default]
    Plain,
    /// A project folder for OSS-Fuzz
    OssFuzz,
    /// A .clusterfuzzlite folder
    Clusterfuzzlite,
}

fn soak(text: &str) -> Result<Duration, &'static str> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { duration(text) }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (project, console) = (Project::open(Workspace::open(&args.dir)?)?, Console::new());
    let tools = if args.no_check { None } else { Some((Toolchain::find()?, args.sandbox.sandbox()?)) };
    let tools = tools.as_ref().map(|(toolchain, sandbox)| (toolchain, sandbox));
    let lineup = match (args.all, args.minimal) {
        (true, _) => Lineup::All,
        (_, true) => Lineup::Minimal,
        _ => Lineup::Covering,
    };
    let bundle = export::gather_soaked(&project, lineup, args.soak, tools, &console)?;
    let layout = match args.layout {
        LayoutArg::Plain => ExportLayout::Plain,
        LayoutArg::OssFuzz => ExportLayout::OssFuzz,
        LayoutArg::Clusterfuzzlite => ExportLayout::ClusterFuzzLite,
    };
    export::write(&bundle, layout, &args.to)?;
    drop(console);
    let mut text = format!("Wrote to {}:\n", args.to.display());
    text.extend(bundle.harnesses.iter().map(describe));
    text += match args.minimal {
        true => "No input named a file or a command while it was fuzzed, so these do not confine the library.\n",
        false => {
            "While an input runs, each harness keeps the library from changing files, running commands and opening sockets.\n"
        }
    };
    if layout == ExportLayout::Plain {
        text.extend(how_to_build(&bundle, &args.to));
    } else {
        text += "\nRead build.sh and the Dockerfile, and complete any line that is marked FILL IN.\n";
    }
    console::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(harness: &Harness) -> String {
    let mut text = format!("  {}.{} with {}", harness.name, harness.extension, count(harness.corpus.len(), "input"));
    text.extend(harness.lasted.map(|time| format!(", lasted {} s", time.as_secs().max(1))));
    match &harness.left_out[..] {
        [] => {}
        [only] => text += &format!(", without {only}"),
        several => text += &format!(", with {} things left out that its opening comment lists", several.len()),
    }
    text.extend(
        harness
            .refuses_reads
            .iter()
            .map(|why| format!("\n    confined to its own temporary files, even for reading: {why}")),
    );
    text.extend(harness.leads_to.iter().map(|failure| format!("\n    FLAGGED: data alone can lead it to {failure}")));
    text + "\n"
}

fn how_to_build(bundle: &Bundle, folder: &Path) -> Option<String> {
    let harness = bundle.harnesses.first()?;
    let file = |extension: &str| shell_word(&folder.join(format!("{}.{extension}", harness.name)).to_string_lossy());
    let words = |words: &mut dyn Iterator<Item = String>| {
        words.map(|word| format!(" {}", shell_word(&word))).collect::<String>()
    };
    let folders = bundle.build.library_dirs.iter().map(|folder| format!("-L{}", folder.display()));
    let link = words(&mut folders.chain(bundle.build.libraries.iter().map(|name| format!("-l{name}"))));
    let (compiler, flags) =
        (if harness.extension == "c" { "clang" } else { "clang++" }, words(&mut bundle.compile_flags.iter().cloned()));
    Some(format!(
        "\nTo run one, with the library's sources or a build of it with -fsanitize=address,fuzzer-no-link as LIBRARY:\n  \
         {compiler} -g -O1 -fsanitize=address,fuzzer{flags} {} LIBRARY{link} -o fuzzer\n  ./fuzzer {}\n",
        file(&harness.extension),
        file("corpus"),
    ))
}
