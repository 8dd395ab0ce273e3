//! Compiles a header that holds its own implementation.
//!
//! Such a header has a switch: a macro that one source defines in order to get the code. Drivers include the same header,
//! so they must not have it. It is found by trial, as the macro without which the header defines nothing.

use crate::build::Flags;
use crate::build::{extend_unique, macro_name};
use crate::link::Symbols;
use crate::recipe::Compile;
use crate::{Build, Error, Toolchain, compile, headers};
use std::path::{Path, PathBuf};

pub struct Implementation {
    pub bitcode: PathBuf,
    /// As for `-D`. Empty if the code is there for whoever includes the header.
    pub switches: Vec<String>,
    /// How it was compiled, and the headers that it included.
    pub compile: Compile,
    pub included: Vec<PathBuf>,
}

/// Whether a macro's name is of the kind that switches usually have.
fn is_usual_switch(name: &str) -> bool {
    ["_IMPLEMENTATION", "_IMPL"].iter().any(|end| name.ends_with(end))
}

/// Writes the header's code to `out`. `None` if it has none.
pub fn compile(
    toolchain: &Toolchain,
    header: &Path,
    build: &Build,
    out: &Path,
) -> Result<Option<Implementation>, Error> {
    let code = |defines: &[String], out: &Path| {
        let flags = Build { defines: defines.to_vec(), ..build.clone() }.compile_flags();
        let compile_as = |language: &str| {
            let flags = [&flags[..], &["-x".into(), language.into()]].concat();
            let included = compile::to_bitcode(toolchain, header, &flags, out)?;
            Ok::<_, Error>((Compile { source: header.into(), flags }, included))
        };
        let compiled = match compile::has_extension(header, &["h"]) {
            true => compile_as("c").or_else(|as_c| compile_as("c++").map_err(|_| as_c))?,
            false => compile_as("c++")?,
        };
        Ok::<_, Error>((!Symbols::of(toolchain, &header.to_string_lossy(), out)?.strong.is_empty()).then_some(compiled))
    };
    let found =
        |(compile, included), switches| Ok(Some(Implementation { bitcode: out.into(), switches, compile, included }));
    let tested = tested_macros(&headers::text(header));

    if let Some(compiled) = code(&build.defines, out)? {
        let is_switch = |define: &&String| {
            let rest: Vec<String> = build.defines.iter().filter(|other| other != define).cloned().collect();
            is_usual_switch(macro_name(define)) || matches!(code(&rest, &out.with_extension("trial")), Ok(None))
        };
        return found(compiled, build.defines.iter().filter(is_switch).cloned().collect());
    }
    for switch in tested.into_iter().filter(|name| is_usual_switch(name)) {
        if let Some(compiled) = code(&[&build.defines[..], std::slice::from_ref(&switch)].concat(), out)? {
            return found(compiled, vec![switch]);
        }
    }
    Ok(None)
}

/// The names in a header's conditions, in order.
fn tested_macros(text: &str) -> Vec<String> {
    let directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('#')).map(str::trim_start);
    let conditions = directives.filter(|line| line.starts_with("if") || line.starts_with("elif"));
    let mut names = Vec::new();
    extend_unique(&mut names, conditions.flat_map(headers::words).map(String::from));
    names
}
