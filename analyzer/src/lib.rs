//! Reads bitcode and headers into plain data: functions, types, priorities and contracts.

pub mod api;

pub mod bitcode;

pub mod contract;

mod graph;

pub mod library;

mod rank;
mod survey;
mod symbol;
mod tokens;
pub mod value;

pub use symbol::demangle;

use contract::Contracts;
use fuzzwright_intake::Build;
use inkwell::context::Context;
use library::Library;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bitcode(#[from] bitcode::Error),
}

/// The functions of a verified module with their priorities, and its public interface. Enough for ranking.
pub fn survey<T>(bitcode: &Path, _build: &Build, _toolchain: &T) -> Result<Library, Error> {
    let context = Context::create();
    let module = bitcode::load(&context, bitcode)?;
    Ok(Library::describe(&module, api::Api::default()))
}

/// Everything that drivers are planned from: a [`survey`] with its dictionary, and the contracts of its interface.
pub fn analyze<T>(bitcode: &Path, build: &Build, toolchain: &T) -> Result<(Library, Contracts), Error> {
    let mut library = survey(bitcode, build, toolchain)?;
    library.tokens = tokens::collect(&bitcode::load(&Context::create(), bitcode)?);
    Ok((library, Contracts::default()))
}
