//! The flags that several subcommands share.

use fuzzwright_intake::Build;
use std::path::PathBuf;

/// What a program needs in order to compile and link against the library.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Build options")]
pub struct BuildArgs {
    /// A public header, or a folder of them (repeatable)
    #[arg(long, value_name = "FILE_OR_FOLDER")]
    pub headers: Vec<PathBuf>,
    /// A folder to search for included files
    #[arg(short = 'I', value_name = "DIR")]
    pub include_dirs: Vec<PathBuf>,
    /// A macro that the headers need
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// Another library to link
    #[arg(short = 'l', value_name = "NAME")]
    pub libraries: Vec<String>,
    /// A folder to search for other libraries
    #[arg(short = 'L', value_name = "DIR")]
    pub library_dirs: Vec<PathBuf>,
    /// Contracts that override what is inferred, in the form of a workspace's contracts.toml
    #[arg(long, value_name = "FILE")]
    pub hints: Option<PathBuf>,
    /// Sample documents to start from (repeatable)
    #[arg(long, value_name = "FOLDER")]
    pub seeds: Vec<PathBuf>,
}

impl BuildArgs {
    /// The flags as given. `fuzzwright_intake::gather` checks them and makes their paths absolute.
    pub fn build(&self) -> Build {
        Build {
            headers: self.headers.clone(),
            include_dirs: self.include_dirs.clone(),
            defines: self.defines.clone(),
            libraries: self.libraries.clone(),
            library_dirs: self.library_dirs.clone(),
        }
    }
}

/// A library and its flags.
#[derive(Clone, Debug, clap::Args)]
pub struct LibraryArgs {
    /// Bitcode, textual IR, an archive of bitcode, or C or C++ sources
    #[arg(value_name = "LIB", required = true)]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub build: BuildArgs,
}
