//! Everything that can be wrong with an input. Each message gives the cause and the cure.

use crate::LLVM_VERSION;
use std::path::{Path, PathBuf};

const CAPTURE: &str = "`fuzzwright capture --out lib.bc -- make`";
const FORMS: &str = "bitcode (.bc), textual IR (.ll), an archive of bitcode, or C or C++ sources";

/// An input that cannot be used. A `name` is a path, or `archive(member)`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{missing}. On Debian, run `sudo apt-get install {packages}`; on Ubuntu or Fedora, run `ci/setup` in \
         fuzzwright's source; if LLVM {LLVM_VERSION} is installed somewhere else, set FUZZWRIGHT_LLVM to its folder"
    )]
    NoToolchain { missing: String, packages: &'static str },
    #[error(
        "FUZZWRIGHT_LLVM is {0}, which has no clang {LLVM_VERSION}. Set it to the folder of LLVM {LLVM_VERSION} that \
         holds bin/clang, or unset it"
    )]
    WrongToolchain(PathBuf),
    #[error("no library was given. Pass {FORMS}")]
    NoInput,
    #[error("{0} does not exist. Check the path: it should name {FORMS}")]
    Missing(PathBuf),
    #[error("the headers {0} do not exist. Give --headers a header file or a folder of them")]
    MissingHeaders(PathBuf),
    #[error("{0} is not a regular file. Save the library to a file and pass that")]
    NotAFile(PathBuf),
    #[error("{0} is empty. The step that wrote it probably failed: build it again")]
    Empty(String),
    #[error(
        "{name} brings the input to {} MiB, over the limit of {} MiB. Pass one library at a time, or only some of its \
         files", size >> 20, crate::SIZE_LIMIT >> 20
    )]
    TooLarge { name: String, size: u64 },
    #[error("{0} is truncated: it ends in the middle of its contents. Copy or build it again")]
    Truncated(String),
    #[error("{name} is corrupt: {detail}. Build it again")]
    Corrupt { name: String, detail: String },
    #[error(
        "{name} is not valid LLVM {LLVM_VERSION} IR. Correct it, or pass the bitcode from the clang that wrote it\n{detail}"
    )]
    BadIr { name: String, detail: String },
    #[error(
        "{name} is not LLVM bitcode{looks_like}. Pass {FORMS}; `clang -g -c -emit-llvm` and {CAPTURE} both make bitcode"
    )]
    NotBitcode { name: String, looks_like: &'static str },
    #[error(
        "{0} is a header that defines no external function. If a macro switches its code on, give that with -D; \
         otherwise pass the sources or bitcode, and name the header with --headers"
    )]
    Header(PathBuf),
    #[error(
        "{name} was written by LLVM {version}, which is newer than the LLVM {LLVM_VERSION} that fuzzwright reads. Build \
         it with clang {LLVM_VERSION} or older, or use {CAPTURE}"
    )]
    Newer { name: String, version: u32 },
    #[error(
        "{name} was built for another architecture or system, {triple}, and drivers run here, on {} Linux. Build it \
         for this machine, with no --target or -m32",
        std::env::consts::ARCH
    )]
    OtherTarget { name: String, triple: String },
    #[error(
        "{name} is {what}, with no LLVM bitcode in it. In the library's source folder, run {CAPTURE} and pass lib.bc"
    )]
    Native { name: String, what: &'static str },
    #[error(
        "{name} is already instrumented by {tool}, which cannot be undone, and fuzzwright adds its own checks. Build it \
         without {flag}, or use {CAPTURE}, which leaves such flags out"
    )]
    Instrumented { name: String, tool: &'static str, flag: &'static str },
    #[error("the folder {0} has no C or C++ sources and no bitcode. Pass the folder that holds the library's code")]
    EmptyFolder(PathBuf),
    #[error(
        "{file} does not compile. If it needs flags, add -I and -D, or let its own build supply them with {CAPTURE}\n{detail}"
    )]
    Compile { file: PathBuf, detail: String },
    #[error("{first} and {second} both define `{symbol}`, so they are not parts of one library. Pass only one of them")]
    Duplicate { symbol: String, first: String, second: String },
    #[error("the inputs cannot be linked into one module. Build them all with the same compiler and flags\n{0}")]
    Link(String),
    #[error("{path}, which `fuzzwright capture` wrote, is damaged: {detail}. Capture again, or delete it")]
    BadRecord { path: PathBuf, detail: String },
    #[error(
        "this system does not let fuzzwright watch the build ({0}): ptrace is forbidden, or a debugger is attached. Allow \
         ptrace, or have the build write compile_commands.json and pass that with --compile-commands"
    )]
    CannotTrace(std::io::Error),
    #[error("the build command `{0}` was not found. Install it, or for a shell line use `-- sh -c '...'`")]
    NoCommand(String),
    #[error("the build failed ({0}). Make it succeed without fuzzwright, clean it, and capture again")]
    BuildFailed(std::process::ExitStatus),
    #[error(
        "the build compiled no C or C++ library. If it was up to date, clean it first (`make clean`, `ninja clean`); if \
         the command only configures, capture the one that builds"
    )]
    NothingBuilt,
    #[error("the build has no library called `{name}`. Give --library one of: {}", known.join(", "))]
    NoSuchLibrary { name: String, known: Vec<String> },
    #[error("no earlier build is saved for {0}. Give the build command after `--`, or --compile-commands FILE")]
    NoSavedBuild(PathBuf),
    #[error(
        "{path} is not a usable compilation database: {detail}. Write it again with `cmake \
         -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, `meson setup` or `bear`"
    )]
    BadDatabase { path: PathBuf, detail: String },
    #[error(
        "clang cannot compile most of the library, starting with {file}. If generated files are missing, build the \
         project first; if it relies on gcc, configure it with CC=clang-{LLVM_VERSION} CXX=clang++-{LLVM_VERSION}\n{detail}"
    )]
    Replay { file: PathBuf, detail: String },
    #[error("--out {0} would overwrite something that is not bitcode. Name a file such as lib.bc")]
    BadOutput(PathBuf),
    #[error("interrupted, and nothing was captured. Clean the build and capture again")]
    Interrupted,
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
}

impl Error {
    /// For `map_err`.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_path_buf(), cause }
    }
}
