//! Compiles the runtime into one native object, which the binary carries and every driver links. Also compiles the
//! shared object that sandboxed programs preload.
//!
//! Stable cargo cannot depend on another crate's artifact, so this calls rustc itself. Whole-program optimization leaves
//! one small object with only the parts of `std` that are used, and with none of Rust's own `memcpy` or maths functions
//! to stand in for libc's.

use fuzzwright_wire::message::fd;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let target = variable("TARGET");
    if target != "x86_64-unknown-linux-gnu" {
        println!("cargo::error=fuzzwright runs only on x86-64 Linux with glibc, and cannot be built for {target}");
        return;
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut externs = Vec::new();
    for name in ["wire", "scheduler"] {
        let library = out.join(format!("libfuzzwright_{name}.rlib"));
        run(rustc(name).args(["--crate-type=rlib", "-Clinker-plugin-lto", "-o"]).arg(&library).args(&externs));
        externs.push(format!("--extern=fuzzwright_{name}={}", library.display()));
    }
    let object = out.join("runtime.o");
    // The archive is not used, but rustc merges the crates into the object only if it is making one.
    run(rustc("runtime")
        .current_dir(&out)
        .args(["--crate-type=staticlib", "--emit=obj=runtime.o,link=runtime.a", "-Clto=fat"])
        .args(&externs));
    let bytes = fs::read(&object).expect("rustc wrote the object");
    let wrapped = wrapped_symbols(&bytes);
    fs::write(out.join("wrapped.txt"), Vec::from_iter(wrapped).join("\n")).expect("OUT_DIR is writable");

    println!("cargo::rerun-if-changed=src/process/preload");
    run(Command::new(cc::Build::new().get_compiler().path())
        .args(["-shared", "-fPIC", "-O1", "-s", "-fno-builtin", "-fno-omit-frame-pointer", "-U_FORTIFY_SOURCE"])
        .args([format!("-DLOG_FD={}", fd::LOG), format!("-DFIRST_KEPT_FD={}", fd::COMMANDS)])
        .args(["src/process/preload/preload.c", "-ldl", "-o"])
        .arg(out.join("preload.so")));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

fn rustc(name: &str) -> Command {
    let source = variable(&format!("DEP_FUZZWRIGHT_{}_SOURCE", name.to_uppercase()));
    println!("cargo::rerun-if-changed={source}");
    let mut command = Command::new(variable("RUSTC"));
    command
        .arg(format!("{source}/lib.rs"))
        .arg(format!("--crate-name=fuzzwright_{name}"))
        .arg(format!("--target={}", variable("TARGET")))
        .arg(format!("--remap-path-prefix={source}={name}"))
        .args(["--edition=2024", "--cap-lints=allow", "-Copt-level=2", "-Cpanic=abort", "-Ccodegen-units=1"])
        .args(["-Cforce-frame-pointers=yes", "-Crelocation-model=pic"]);
    command
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}

/// Each `NAME` for which the object's string table has `__wrap_NAME`.
fn wrapped_symbols(object: &[u8]) -> BTreeSet<&str> {
    object
        .split(|&byte| byte == 0)
        .filter_map(|string| Some(str::from_utf8(string).ok()?.split_once("__wrap_")?.1))
        .filter(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        .collect()
}
