//! Any command line can be read, and gives absolute paths.
#![no_main]

use fuzzwright_intake::capture::arguments::{Invocation, Tool, archive_written, without_launchers};
use std::path::Path;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let words: Vec<String> = String::from_utf8_lossy(data).split([' ', '\n']).map(String::from).collect();
    let Some((program, arguments)) = without_launchers(&words).split_first() else { return };
    let directory = Path::new("/project");
    let invocation =
        Invocation::parse(arguments, directory, Tool::named(program) == Some(Tool::Compiler { cxx: true }));

    let archive = archive_written(arguments, directory);
    let sources = invocation.sources.iter().map(|source| &source.path);
    let mut paths = sources.chain(&invocation.output).chain(&invocation.build.include_dirs).chain(&archive);
    assert!(paths.all(|path| path.is_absolute()));
});
