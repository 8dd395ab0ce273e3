//! `fuzzwright capture`: gets a library's bitcode out of its own build.

use crate::console;
use fuzzwright_campaign::interrupt;
use fuzzwright_intake::Toolchain;
use fuzzwright_intake::capture::{Captured, Request, Source, capture_until};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Make one bitcode file from a library's own build, and remember its headers and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright capture --out lib.bc -- make -j8
  fuzzwright capture --out lib.bc -- sh -c 'cmake -B build && cmake --build build'
  fuzzwright capture --out lib.bc --compile-commands build/compile_commands.json")]
pub struct Args {
    /// Where to write the bitcode
    #[arg(long, value_name = "LIB.bc")]
    out: PathBuf,
    /// Read this compilation database instead of running a build
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    compile_commands: Option<PathBuf>,
    /// The library to take, if the build makes several. With no build command, chooses again from the last capture
    #[arg(long, value_name = "NAME")]
    library: Option<String>,
    /// The command that builds the library, from a clean tree
    #[arg(last = true, value_name = "BUILD COMMAND", required_unless_present_any = ["compile_commands", "library"])]
    command: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = match args.compile_commands {
        Some(database) => Source::Database(database),
        None if args.command.is_empty() => Source::Saved,
        None => Source::Command { words: args.command, directory: std::env::current_dir()? },
    };
    let request = Request { source, out: args.out, library: args.library };
    interrupt::catch();
    let progress = &mut |step: &str| console::say(&format!("fuzzwright: {step}"));
    let captured = capture_until(&request, &Toolchain::find()?, progress, &interrupt::requested)?;
    for note in &captured.notes {
        console::say(&format!("note: {note}"));
    }
    print_summary(&captured, &request.out)?;
    Ok(ExitCode::SUCCESS)
}

fn print_summary(captured: &Captured, out: &Path) -> anyhow::Result<()> {
    let Captured { library, sources, others, build, .. } = captured;
    let out = out.to_string_lossy();
    let quoted = if out.contains(char::is_whitespace) { format!("'{out}'") } else { out.to_string() };
    let mut text = String::new();
    text += &format!("Wrote {out}: {library}, from {sources} source file{}\n", if *sources == 1 { "" } else { "s" });
    let headers = build.headers.iter().filter_map(|header| Some(header.file_name()?.to_string_lossy().into_owned()));
    let lists =
        [("headers", headers.collect()), ("defines", build.defines.clone()), ("links", build.libraries.clone())];
    for (label, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        text += &format!("  {label:<8} {}\n", items.join(" "));
    }
    if let Some(other) = others.first() {
        text += &format!("The build also has: {}. To take one instead, with no rebuild:\n", others.join(", "));
        text += &format!("  fuzzwright capture --out {quoted} --library {other}\n");
    }
    console::print(&format!("{text}Next: fuzzwright run {quoted}\n"))
}
