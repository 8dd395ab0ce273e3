//! Compiles a library a second time, with the checks that its own build leaves out.
//!
//! Gathering only writes down a [`Recipe`]. The sources are searched for [`switches`], and compiled, when that is asked for.

mod switches;

use crate::build::file_name;
use crate::recipe::{Compile, Recipe};
use crate::{Error, Toolchain, child, compile, headers};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

/// As quick to compile as can be. AddressSanitizer stays, or a real overflow could go on to upset an assertion. A `main`
/// must give way to that of the program that is linked with the library.
const FLAGS: &[&str] = &[
    "-c",
    "-O0",
    "-gline-tables-only",
    "-fsanitize=address",
    "-fsanitize-address-outline-instrumentation",
    "-fno-sanitize-ignorelist",
    "-fPIC",
    "-U_FORTIFY_SOURCE",
    "-Dmain=fuzzwright_unused_main",
    "-Wno-everything",
    "-fno-color-diagnostics",
    "-fno-crash-diagnostics",
];

impl Recipe {
    /// The `-D` and `-U` flags that turn checks on.
    pub fn switches(&self) -> Vec<String> {
        let texts: Vec<String> = self.files.iter().map(|file| headers::text(file)).collect();
        let flags = self.compiles.iter().flat_map(|compile| &compile.flags);
        switches::find(&texts, flags.filter_map(|flag| flag.strip_prefix("-D")))
    }

    /// Compiles the library to the object `out`, with as many of the `switches` as it will take, and returns those. If
    /// there are none, nothing is written. `stop` is asked between sources.
    pub fn compile(
        &self,
        toolchain: &Toolchain,
        mut switches: Vec<String>,
        out: &Path,
        stop: &dyn Fn() -> bool,
    ) -> Result<Vec<String>, Error> {
        let object = |index: usize| out.with_file_name(format!("{index}-{}", file_name(out)));
        let mut done = 0;
        while !switches.is_empty() {
            let Some(compile) = self.compiles.get(done) else {
                let mut link = Command::new(toolchain.tool("clang"));
                link.args(["-r", "-fuse-ld=lld", "-Wl,--allow-multiple-definition"]).args((0..done).map(object));
                // The linker would take a `%` in the folder's name for a place to put a random digit.
                let output = child::run(link.current_dir(out.with_file_name("")).arg("-o").args(out.file_name()))?;
                return Ok(if output.status.success() { switches } else { Vec::new() });
            };
            let takes = |switches: &[String]| match stop() {
                true => Err(Error::Interrupted),
                false => compile.run(toolchain, switches, &object(done)),
            };
            if takes(&switches)? {
                done += 1;
                continue;
            }
            // A switch may change a struct, so all sources must have the same ones.
            let (last, mut taken) = (switches.len() - 1, Vec::new());
            for switch in switches {
                taken.push(switch);
                if taken.len() > last || !takes(&taken)? {
                    taken.pop();
                }
            }
            (switches, done) = (taken, 0);
        }
        Ok(switches)
    }
}

impl Compile {
    /// Says whether the source compiles.
    fn run(&self, toolchain: &Toolchain, switches: &[String], out: &Path) -> Result<bool, Error> {
        let ours = switches.iter().map(String::as_str).chain(FLAGS.iter().copied()).map(OsStr::new);
        let ours: Vec<_> = ours.chain([OsStr::new("-o"), out.as_os_str()]).collect();
        match compile::clang(toolchain, &self.source, &self.flags, &ours) {
            Err(Error::Compile { .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }
}
