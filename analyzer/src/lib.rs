//! Reads bitcode and headers into plain data: functions, types, priorities and contracts.

pub mod allocator;

pub mod api;

pub mod bitcode;

pub mod contract;

mod dependents;

pub mod effects;

pub mod fault;

mod graph;

pub mod listing;
mod rank;
mod survey;
mod symbol;
mod tokens;
pub mod value;

pub use dependents::dependents;
pub use fuzzwright_model::library;
pub use symbol::demangle;

use contract::Contracts;
use fuzzwright_intake::{Build, Toolchain};
use inkwell::context::Context;
use library::Library;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bitcode(#[from] bitcode::Error),
    #[error(transparent)]
    Api(#[from] api::Error),
}

/// The functions of a verified module with their priorities, and its public interface. Enough for ranking.
pub fn survey(bitcode: &Path, build: &Build, toolchain: &Toolchain) -> Result<Library, Error> {
    let context = Context::create();
    let module = bitcode::load(&context, bitcode)?;
    Ok(Library::describe(&module, api::read(&module, bitcode, build, toolchain)?))
}

/// Everything that drivers are planned from: a [`survey`] with its dictionary, and the contracts of its interface.
pub fn analyze(bitcode: &Path, build: &Build, toolchain: &Toolchain) -> Result<(Library, Contracts), Error> {
    // The module and the summaries are the two largest things that fuzzwright holds, so one goes before the other comes.
    let (mut library, program) = {
        let context = Context::create();
        let module = bitcode::load(&context, bitcode)?;
        let mut library = Library::describe(&module, api::read(&module, bitcode, build, toolchain)?);
        module.strip_debug_info();
        library.tokens = tokens::collect(&module);
        (library, effects::lift(&module))
    };
    let effects = effects::Effects::of(program);
    library.siblings = effects.siblings(&library.api);
    let contracts = contract::infer_from(&effects, &library);
    Ok((library, contracts))
}
