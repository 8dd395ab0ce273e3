//! Removes coverage and profile counters from a module, so that ours are the only ones.
//!
//! Such instrumentation only adds code: it reads and writes globals of its own and calls its own runtime, and nothing that
//! it computes flows back into the program. So the instructions to delete are those that mention its symbols, and those
//! that use their results. This works on textual IR, one instruction a line. If a result does reach the program, the line
//! that uses it is kept, the module no longer parses, and the input is refused.

use crate::link::{self, Part};
use crate::{Error, Toolchain, child, format};
use std::collections::HashSet;
use std::path::Path;

/// Symbols whose presence means that a module has counters.
const MARKS: &[&str] = &["sancov.module_ctor", "__sancov_gen_", "__sanitizer_cov_trace_pc", "__profc_"];

/// How the instrumentation's own symbols start.
const PREFIXES: &[&str] = &[
    "sancov.module_ctor",
    "__sancov_",
    "__sanitizer_cov_",
    "__start___sancov_",
    "__stop___sancov_",
    "__profc_",
    "__profd_",
    "__profbm_",
    "__profvp_",
    "__covrec_",
    "__llvm_prf_",
    "__llvm_profile_",
    "__llvm_coverage_",
];

/// Whether a module with these symbol names has counters.
pub fn applies(names: &[u8]) -> bool {
    MARKS.iter().any(|mark| format::contains(names, mark))
}

pub fn strip(toolchain: &Toolchain, part: &Part, out: &Path) -> Result<(), Error> {
    let size = link::size(&part.file);
    let output = child::run(child::reader(toolchain, "opt", size).arg("-S").arg(&part.file))?;
    if !output.status.success() {
        return Err(link::corrupt(&part.name, &output));
    }
    let text = out.with_extension("ll");
    std::fs::write(&text, without_counters(&String::from_utf8_lossy(&output.stdout)))
        .map_err(Error::io("write", &text))?;
    if child::run(child::reader(toolchain, "opt", size).arg(&text).arg("-o").arg(out))?.status.success() {
        return Ok(());
    }
    let flag = "-fsanitize=fuzzer-no-link, -fsanitize-coverage or -fprofile-instr-generate";
    Err(Error::Instrumented { name: part.name.clone(), tool: "a coverage tool", flag })
}

fn without_counters(ir: &str) -> String {
    let mut kept = Vec::new();
    let mut lines = ir.lines();
    while let Some(line) = lines.next() {
        let is_counter = names(line, '@').next().is_some_and(is_instrumentation);
        if line.starts_with("define ") {
            let body: Vec<&str> = lines.by_ref().take_while(|line| *line != "}").collect();
            if !is_counter {
                kept.push(line.to_string());
                kept.extend(clean_body(&body));
                kept.push("}".into());
            }
        } else if line.starts_with("@llvm.") && line.contains(" appending global ") {
            kept.extend(clean_list(line));
        } else if !(is_counter && (line.starts_with('@') || line.starts_with("declare "))) {
            kept.push(line.to_string());
        }
    }
    kept.join("\n")
}

fn is_instrumentation(symbol: &str) -> bool {
    PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// The global (`@`) or local (`%`) names in a line.
fn names(line: &str, sigil: char) -> impl Iterator<Item = &str> {
    line.split(sigil).skip(1).filter_map(|rest| match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split(|c: char| !c.is_ascii_alphanumeric() && !"._$-".contains(c)).next(),
    })
}

fn clean_body(body: &[&str]) -> Vec<String> {
    let mut results = HashSet::new();
    let is_tainted = |line: &str, results: &HashSet<&str>| {
        names(line, '@').any(is_instrumentation) || names(line, '%').any(|name| results.contains(name))
    };
    // A phi can use a value that is defined further down, so this repeats until nothing changes.
    loop {
        let count = results.len();
        for line in body.iter().filter(|line| line.starts_with("  %")) {
            if is_tainted(line, &results) {
                results.extend(names(line, '%').next());
            }
        }
        if results.len() == count {
            break;
        }
    }
    let clean = |line: &&str| {
        if !is_tainted(line, &results) {
            return Some(line.to_string());
        }
        // A branch on a counter guards only an update of that counter, so either way will do.
        if let Some((_, targets)) = line.strip_prefix("  br i1 ").and_then(|rest| rest.split_once(", ")) {
            return Some(format!("  br i1 false, {targets}"));
        }
        let callee = names(line, '@').next().filter(|_| line.contains("call "));
        // An invoke ends its block, and its destinations are on the next line.
        if line.starts_with("  invoke void ") && names(line, '@').next().is_some_and(is_instrumentation) {
            return Some("  invoke void @llvm.donothing()".into());
        }
        let calls_program = callee.is_some_and(|name| !is_instrumentation(name) && !name.starts_with("llvm."));
        (calls_program || line.starts_with("  ret ")).then(|| line.to_string())
    };
    body.iter().filter_map(clean).collect()
}

/// Takes the instrumentation out of a list such as `@llvm.used = appending global [2 x ptr] [ptr @a, ptr @b]`.
fn clean_list(line: &str) -> Option<String> {
    let (head, rest) = line.split_once('[')?;
    let (element, rest) = rest.split_once(" x ")?.1.split_once("] [")?;
    let (items, tail) = rest.rsplit_once(']')?;
    let start = format!("{element} ");
    let items: Vec<String> = items
        .strip_prefix(&start)?
        .split(&format!(", {start}"))
        .filter(|item| !names(item, '@').any(is_instrumentation))
        .map(|item| format!("{start}{item}"))
        .collect();
    (!items.is_empty()).then(|| format!("{head}[{} x {element}] [{}]{tail}", items.len(), items.join(", ")))
}
