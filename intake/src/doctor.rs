//! Checks that this machine can build drivers, by building one.

use crate::{Error, Toolchain, child, toolchain};
use std::path::{Path, PathBuf};
use std::process::Command;

const C_PROGRAM: &str = "#include <stdio.h>\nint main(void) { return 0; }\n";
const CXX_PROGRAM: &str = "#include <string>\nint main() { return std::string().size(); }\n";
const DRIVER: &str = "int LLVMFuzzerTestOneInput(const unsigned char *data, unsigned long size) { return 0; }\n";

/// One thing that was checked.
#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    /// What was found, or what is wrong and how to fix it.
    pub outcome: Result<String, String>,
}

#[derive(Debug, Default)]
pub struct Examination {
    pub checks: Vec<Check>,
    /// A libFuzzer program with AddressSanitizer that does nothing, if one could be built. It is in the scratch folder.
    pub driver: Option<PathBuf>,
}

/// Checks `toolchain`, which is the result of looking for one.
pub fn examine(toolchain: Result<Toolchain, Error>, scratch: &Path) -> Examination {
    let toolchain = match toolchain {
        Ok(toolchain) => toolchain,
        Err(error) => {
            let check = Check { subject: "clang and LLVM", outcome: Err(error.to_string()) };
            return Examination { checks: vec![check], driver: None };
        }
    };
    let build = |compiler: &str, file: &str, text: &str, flags: &[&str], package: &str| {
        std::fs::write(scratch.join(file), text).map_err(|error| Error::io("write in", scratch)(error).to_string())?;
        let mut command = Command::new(toolchain.tool(compiler));
        command
            .current_dir(scratch)
            .env("TMPDIR", ".")
            .args(["-fuse-ld=lld", file, "-o"])
            .arg(Path::new(file).with_extension(""))
            .args(flags);
        let output = child::run(&mut command).map_err(|error| error.to_string())?;
        match output.status.success() {
            true => Ok("compiles and links".to_string()),
            false => {
                Err(format!("{}. {}", child::complaint(&output).lines().next().unwrap_or_default(), cure(package)))
            }
        }
    };
    let libclang = toolchain.libclang_dir();
    let has_libclang = match toolchain::has_libclang(&libclang) {
        true => Ok(libclang.display().to_string()),
        false => Err(format!("not in {}, so headers cannot be read. {}", libclang.display(), cure("libclang-22-dev"))),
    };
    let runtimes = build("clang", "driver.c", DRIVER, &["-fsanitize=address,fuzzer"], "libclang-rt-22-dev g++");
    let driver = runtimes.is_ok().then(|| scratch.join("driver"));
    let checks = [
        ("clang and LLVM", Ok(toolchain.tool("clang").display().to_string())),
        ("libclang", has_libclang),
        ("C", build("clang", "c.c", C_PROGRAM, &[], "libc6-dev gcc")),
        ("C++", build("clang++", "cxx.cc", CXX_PROGRAM, &[], "g++")),
        ("libFuzzer and ASan", runtimes),
    ];
    Examination { checks: checks.map(|(subject, outcome)| Check { subject, outcome }).into(), driver }
}

fn cure(packages: &str) -> String {
    format!("On Debian, run `sudo apt-get install {packages}`; on Ubuntu or Fedora, `ci/setup` in fuzzwright's source")
}
