//! Compiles one source file to bitcode.
//!
//! The source must see that it is built for AddressSanitizer, since a library that reads past a buffer on purpose says so
//! by an attribute or a feature test. But the checks must wait until the module has been analysed. Clang cannot optimize
//! without adding them, so it runs no passes, and `opt` runs them instead.

use crate::build::absolute;
use crate::{Error, Toolchain, child};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The optimization level usual for AddressSanitizer, with functions kept apart so that each can be ranked and blamed.
/// Warnings are off because clang makes errors of several that gcc lets pass.
const FLAGS: &[&str] = &[
    "-c",
    "-emit-llvm",
    "-g",
    "-O1",
    "-fno-inline-functions",
    "-fsanitize=address",
    "-fno-sanitize-ignorelist",
    "-Xclang",
    "-disable-llvm-passes",
    "-ffile-compilation-dir=/",
    "-fPIC",
    "-fno-omit-frame-pointer",
    "-U_FORTIFY_SOURCE",
    "-Wno-everything",
    "-fno-color-diagnostics",
    "-fno-crash-diagnostics",
];

/// Clang's `-O1`, in the form that keeps inline bodies of what another library defines, such as `std::string`'s methods.
const PASSES: &[&str] = &["-passes=lto-pre-link<O1>", "-disable-loop-unrolling", "-disable-verify"];

/// The attribute of every function that is compiled here. One that has it and lacks `sanitize_address` has opted out.
pub const SANITIZER_AWARE: &str = "fuzzwright-sanitizer-aware";

pub fn is_source(path: &Path) -> bool {
    has_extension(path, &["c", "i", "cc", "cpp", "cxx", "c++", "cp", "C", "CPP", "ii"])
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

/// Writes the bitcode to `out`, and returns the headers that it included, other than the system's. Any of `flags` that
/// clang rejects is left out. Paths must be absolute.
pub fn to_bitcode(toolchain: &Toolchain, source: &Path, flags: &[String], out: &Path) -> Result<Vec<PathBuf>, Error> {
    let rule = out.with_extension("d");
    let more = ["-Xclang", "-default-function-attr", "-Xclang", SANITIZER_AWARE, "-MMD", "-MT", "out", "-MF"];
    let paths = [rule.as_os_str(), OsStr::new("-o"), out.as_os_str()];
    clang(toolchain, source, flags, &FLAGS.iter().chain(&more).map(OsStr::new).chain(paths).collect::<Vec<_>>())?;
    optimize(toolchain, source, out)?;
    let rule = std::fs::read_to_string(&rule).unwrap_or_default();
    Ok(prerequisites(&rule).iter().skip(1).map(|file| absolute(Path::new(file))).collect())
}

/// Compiles with those of the build's `flags` that clang takes, and then `ours`.
pub fn clang(toolchain: &Toolchain, source: &Path, flags: &[String], ours: &[&OsStr]) -> Result<(), Error> {
    let mut flags = flags.to_vec();
    loop {
        let output = child::run(Command::new(toolchain.tool("clang")).args(&flags).args(ours).arg(source))?;
        if output.status.success() {
            return Ok(());
        }
        let count = flags.len();
        let errors = String::from_utf8_lossy(&output.stderr);
        flags.retain(|flag| !is_rejected(flag, &errors));
        if flags.len() == count {
            return Err(Error::Compile { file: source.to_path_buf(), detail: child::complaint(&output) });
        }
    }
}

/// Compiles a module, or C that needs no flags but these, to an object that is quick to make.
pub fn to_quick_object(toolchain: &Toolchain, source: &Path, flags: &[String], out: &Path) -> Result<(), Error> {
    let ours = ["-c", "-O0", "-fPIC", "-w", "-fno-crash-diagnostics", "-o"].map(OsStr::new);
    clang(toolchain, source, flags, &[&ours[..], &[out.as_os_str()]].concat())
}

fn optimize(toolchain: &Toolchain, source: &Path, module: &Path) -> Result<(), Error> {
    let output = child::run(Command::new(toolchain.tool("opt")).args(PASSES).arg(module).arg("-o").arg(module))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(Error::Compile { file: source.to_path_buf(), detail: child::complaint(&output) }),
    }
}

/// Whether an error that has no place in a source file quotes this flag or its value.
fn is_rejected(flag: &str, errors: &str) -> bool {
    let quoted = [Some(flag), flag.split_once('=').map(|(_, value)| value)];
    ["-f", "-m", "-std"].iter().any(|prefix| flag.starts_with(prefix))
        && errors
            .lines()
            .filter(|line| line.starts_with("clang: error:") || line.starts_with("error:"))
            .any(|line| quoted.iter().flatten().any(|text| line.contains(&format!("'{text}'"))))
}

/// The files that a make rule depends on.
fn prerequisites(rule: &str) -> Vec<String> {
    let rule = rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    rule.split_ascii_whitespace().skip(1).map(|file| file.replace('\0', " ")).collect()
}
