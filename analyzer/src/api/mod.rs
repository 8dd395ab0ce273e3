//! The public interface in source types, from headers or else from debug info.

mod abi;
mod attributes;
mod debug;
mod definitions;
mod handles;
mod headers;
mod manual;
mod metadata;
mod source;
mod symbols;
mod system;

pub use fuzzwright_model::api::*;

use fuzzwright_intake::{Build, Toolchain};
use headers::common_prefix;
use inkwell::module::Module;
use std::path::{Path, PathBuf};

/// Why the headers could not be read. Bitcode alone never fails: it gives [`TypeOrigin::Nowhere`] at worst.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the header {}: {source}. Check the path given to --headers", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("{} holds no headers. Give --headers the folder with the library's .h or .hpp files", folder.display())]
    NoHeaders { folder: PathBuf },
    #[error("cannot load libclang from {}: {reason}. Install it (libclang-22-dev on Debian)", folder.display())]
    Libclang { folder: PathBuf, reason: String },
    #[error("libclang could not parse the headers at all. Check the -I and -D flags, or leave out --headers")]
    Refused,
    #[error("the headers do not compile: {first}. Add the -I or -D flags that they need, or leave out --headers")]
    DoNotCompile { first: String },
    #[error(
        "the headers declare no function that {} defines. Check that they belong to this library and get the same -D \
         flags, or leave out --headers",
        bitcode.display()
    )]
    NothingDeclared { bitcode: PathBuf },
}

/// Reads the interface of `module`, which was loaded from `bitcode`.
pub fn read(module: &Module, bitcode: &Path, build: &Build, toolchain: &Toolchain) -> Result<Api, Error> {
    let symbols = symbols::Symbols::of(module);
    let mut api = if build.headers.is_empty() {
        debug::read(module, &symbols, toolchain)
    } else {
        headers::read(&symbols, build, toolchain)?
    };
    definitions::complete(&mut api, module);
    handles::drop_extra_stars(&mut api);
    manual::read(&mut api, module);
    if api.origin == TypeOrigin::Headers && api.functions.is_empty() {
        return Err(match api.left_out.into_values().next() {
            Some(first) => Error::DoNotCompile { first },
            None => Error::NothingDeclared { bitcode: bitcode.to_owned() },
        });
    }
    Ok(api)
}
