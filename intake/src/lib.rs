//! Turns a library as its user has it, a build or any form of bitcode, into one module.

mod build;

pub use build::Build;
