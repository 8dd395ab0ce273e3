//! `fuzzwright capture`: gets a library's bitcode out of its own build.

use crate::console;
use fuzzwright_campaign::interrupt;
use fuzzwright_campaign::process::Sandbox;
use fuzzwright_intake::Toolchain;
use fuzzwright_intake::capture::{Captured, Request, Source, capture_suite};
use fuzzwright_model::usage::{Exit, Usage};
use fuzzwright_usage::{file, record};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Make one bitcode file from a library's own build, and remember its headers and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fuzzwright capture --out lib.bc --tests 'make check' -- make -j8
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
    /// Run the library's tests after the build, and record how they call it in LIB.bc.usage, for `run` to learn from
    #[arg(long, value_name = "SHELL COMMAND", conflicts_with = "compile_commands")]
    tests: Option<String>,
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
    let toolchain = Toolchain::find()?;
    let (mut captured, mut suite) = capture_suite(&request, &toolchain, progress, &interrupt::requested)?;
    let mut recorded = None;
    if let Some(tests) = &args.tests {
        let (name, directory) = (&captured.library, &std::env::current_dir()?);
        let sandbox = Sandbox::new().ok();
        let confined = |program: &Path, arguments: &[OsString], folder: &Path, limit| {
            Some(sandbox.as_ref()?.run(program, arguments, folder, limit).ok()?.status)
        };
        let wanted = record::Request { name, bitcode: &request.out, tests, directory, sandbox: &confined };
        let usage = record::record(&mut suite, &wanted, &toolchain, progress, &interrupt::requested)?;
        file::write(&usage, &file::beside(&request.out))?;
        captured.notes.extend(notes_on(&usage));
        recorded = Some(usage);
    } else if !file::beside(&request.out).exists() && !matches!(request.source, Source::Database(_)) {
        let command = suite.likely_command(&std::env::current_dir()?).unwrap_or("COMMAND THAT RUNS THEM".into());
        captured.notes.push(format!(
            "fuzzwright learns most about an API from its own tests. To record them, capture with --tests '{}'",
            command.replace('\'', "'\\''")
        ));
    }
    for note in &captured.notes {
        console::say(&format!("note: {note}"));
    }
    print_summary(&captured, recorded.as_ref(), &request.out)?;
    Ok(ExitCode::SUCCESS)
}

fn notes_on(usage: &Usage) -> Vec<String> {
    let mut notes = Vec::new();
    match usage.tests.exit {
        Exit::Status(0) | Exit::Unknown => {}
        Exit::Status(status) => {
            notes.push(format!("the tests failed (exit status {status}). What they did is recorded all the same"))
        }
        Exit::Signal(signal) => {
            notes.push(format!("the tests were ended by signal {signal}. What they did is recorded all the same"))
        }
    }
    notes
        .extend(usage.tests.unrecorded.iter().map(|(program, why)| format!("{program} ran unrecorded, because {why}")));
    if usage.runs.iter().all(|run| run.is_tryout) {
        notes.push(format!(
            "the tests made no call of {} that was recorded. --tests must run programs that use it, and that it or the build command compiles",
            usage.library.name
        ));
    }
    notes
}

fn describe(usage: &Usage) -> String {
    let kept = usage.calls().count() as u64;
    let programs: BTreeSet<&str> = usage.runs.iter().map(|run| &*run.program).collect();
    let (made, programs, functions) =
        (usage.dropped.total().saturating_add(kept), programs.len(), usage.coverage.functions.len());
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    format!(
        "{kept} of {made} calls, from {programs} program{}. The tests reach {functions} function{}",
        plural(programs),
        plural(functions)
    )
}

fn print_summary(captured: &Captured, usage: Option<&Usage>, out: &Path) -> anyhow::Result<()> {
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
    if let Some(usage) = usage {
        text += &format!("Wrote {out}.usage: {}\n", describe(usage));
    }
    if let Some(other) = others.first() {
        text += &format!("The build also has: {}. To take one instead, with no rebuild:\n", others.join(", "));
        text += &format!("  fuzzwright capture --out {quoted} --library {other}\n");
    }
    console::print(&format!("{text}Next: fuzzwright run {quoted}\n"))
}
