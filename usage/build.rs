//! Compiles the recorder into one native object, which the binary carries and every recording twin links.
//!
//! Stable cargo cannot depend on another crate's artifact, so this calls rustc itself.

use std::env::var;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = var("DEP_FUZZWRIGHT_RECORDER_SOURCE")?;
    println!("cargo::rerun-if-changed={source}");
    // The archive is not used, but rustc merges the standard library into the object only if it is making one.
    let status = Command::new(var("RUSTC")?)
        .current_dir(var("OUT_DIR")?)
        .args([format!("{source}/lib.rs"), format!("--target={}", var("TARGET")?)])
        .arg(format!("--remap-path-prefix={source}=recorder"))
        .args(["--crate-name=fuzzwright_recorder", "--crate-type=staticlib", "--edition=2024", "--cap-lints=allow"])
        .args(["--emit=obj=recorder.o,link=recorder.a", "-Clto=fat", "-Copt-level=2", "-Cpanic=abort"])
        .args(["-Ccodegen-units=1", "-Crelocation-model=pic"])
        .status()?;
    if status.success() { Ok(()) } else { Err("rustc could not compile the recorder".into()) }
}
