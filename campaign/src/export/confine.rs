//! Keeps an exported harness from harming the machine that it runs on, where there is no sandbox of ours.

use crate::process::OUTSIDE_CALLS;
use fuzzwright_analyzer::library::Library;

const TEMPLATE: &str = include_str!("confine.h");

/// The part of the exported header that confines. A function that the library defines for itself is left to it.
pub fn block(library: &Library) -> String {
    let is_replaced = |line: &str| {
        let name = line.strip_prefix("FW_CALL(").and_then(|rest| rest.split(',').next());
        name.is_some_and(|name| library.functions.iter().any(|function| function.symbol == name))
    };
    let calls: String = OUTSIDE_CALLS.split_inclusive('\n').filter(|line| !is_replaced(line)).collect();
    TEMPLATE.replace("FW_CALLS", &calls)
}

/// The source of a harness that may not read files either.
pub fn refusing_reads(source: &str) -> String {
    let include = format!("#include \"{}\"", fuzzwright_synth::emit::HEADER_NAME);
    let reason = "/* Inputs name files, so the library is kept from all but the harness's own. */";
    source.replacen(&include, &format!("{reason}\n#define FW_REFUSE_READS\n{include}"), 1)
}
