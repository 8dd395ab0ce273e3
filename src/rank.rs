//! `fuzzwright rank`: the library's functions, most worth fuzzing first.

use crate::console;
use crate::options::LibraryArgs;
use anyhow::{Context, Result};
use fuzzwright_analyzer::library::{Function, Location};
use fuzzwright_campaign::text::one_line;
use fuzzwright_intake::Toolchain;
use serde::Serialize;
use std::process::ExitCode;

/// Lists the library's functions, most worth fuzzing first
#[derive(clap::Args)]
pub struct Args {
    /// Show only the first N
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    library: LibraryArgs,
}

#[derive(Serialize)]
struct Ranking<'a> {
    functions: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    priority: u64,
    public: bool,
    symbol: &'a str,
    signature: &'a str,
    location: Option<&'a Location>,
    dereferences: u64,
    memory_calls: u64,
    from_callees: u64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let toolchain = Toolchain::find()?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let build = args.library.build.build();
    let gathered = fuzzwright_intake::gather(&args.library.inputs, &build, &toolchain, scratch.path())?;
    gathered.notes.iter().for_each(|note| console::say(&format!("note: {note}")));
    let library = fuzzwright_analyzer::survey(&gathered.bitcode, &gathered.build, &toolchain)?;
    for (header, error) in &library.api.left_out {
        console::say(&format!("note: {}", one_line(&format!("left out {header}: {error}"), 240)));
    }
    let mut ranked = library.ranked();
    ranked.truncate(args.top.unwrap_or(usize::MAX));

    if args.json { console::print_json(&ranking(&ranked)) } else { console::print(&table(&ranked)) }?;
    Ok(ExitCode::SUCCESS)
}

fn ranking<'a>(ranked: &[&'a Function]) -> Ranking<'a> {
    let row = |function: &&'a Function| Row {
        name: &function.name,
        priority: function.priority.total(),
        public: function.public,
        symbol: &function.symbol,
        signature: &function.signature,
        location: function.location.as_ref(),
        dereferences: function.priority.dereferences,
        memory_calls: function.priority.memory_calls,
        from_callees: function.priority.from_callees,
    };
    Ranking { functions: ranked.iter().map(row).collect() }
}

fn table(ranked: &[&Function]) -> String {
    let width = ranked.first().map_or(0, |first| first.priority.total().to_string().len()).max("priority".len());
    let line = |[priority, dereferences, memory_calls, callees, public, function]: [&str; 6]| {
        format!(
            "{priority:>width$}  {dereferences:>6}  {memory_calls:>6}  {callees:>width$}  {public:<6}  {function}\n"
        )
    };
    let mut text = line(["priority", "derefs", "memory", "callees", "public", "function"]);
    for function in ranked {
        let parts = function.priority;
        let [total, dereferences, memory_calls, callees] =
            [parts.total(), parts.dereferences, parts.memory_calls, parts.from_callees].map(|part| part.to_string());
        let place = function
            .location
            .as_ref()
            .map_or(String::new(), |at| format!("  {}:{}", at.file.rsplit('/').next().unwrap_or(&at.file), at.line));
        let public = if function.public { "yes" } else { "no" };
        let named = format!("{}{place}", function.signature).replace('\n', " ");
        text += &line([&total, &dereferences, &memory_calls, &callees, public, &named]);
    }
    text
}
