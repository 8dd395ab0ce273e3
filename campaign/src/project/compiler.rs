//! Compiles and links drivers and reproducers against a project's library.

use super::{Driver, Project};
use crate::clang::{Built, Undefined, messages, tool};
use crate::process::link_runtime;
use crate::workspace::files::Artifact;
use crate::workspace::{Kind, files};
use anyhow::{Result, bail};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_synth::emit::{HEADER, HEADER_NAME};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// Inlining the header's helpers into every call makes a driver several times slower to compile, for little speed.
const DRIVER_FLAGS: [&str; 2] = ["-O1", "-fno-inline"];
/// In a longer driver only the header's helpers are optimized. They do the work, and the rest is straight-line calls.
const OPTIMIZED_UP_TO: usize = 16 << 10;

/// The object of a driver or a reproducer.
const CLIENT: &str = "client.o";

/// The options that link libFuzzer, and perhaps our runtime.
fn engine(runtime: bool, folder: &Path) -> Result<Vec<OsString>> {
    let ours = if runtime { link_runtime(folder)? } else { Vec::new() };
    Ok(["-fsanitize=fuzzer".into()].into_iter().chain(ours).collect())
}

/// Builds programs against one build of the library.
#[derive(Clone)]
pub struct Compiler<'a> {
    pub project: &'a Project,
    pub toolchain: &'a Toolchain,
    /// The library without hooks.
    pub object: PathBuf,
    /// Where its other libraries are.
    pub build: Build,
    pub flags: Vec<String>,
    pub deadline: Option<Instant>,
}

impl<'a> Compiler<'a> {
    /// Builds against the workspace's own copy of the library.
    pub fn new(project: &'a Project, toolchain: &'a Toolchain) -> Self {
        let (object, build) = (project.workspace.object().path, project.manifest.build.clone());
        Self { project, toolchain, object, build, flags: project.compile_flags(), deadline: None }
    }

    /// Builds a driver into its place in the workspace. An earlier binary stays unless this one is whole.
    pub fn install(&self, driver: &Driver) -> Result<Built> {
        let scratch = self.project.workspace.scratch()?;
        let out = scratch.path().join("fuzzer");
        // When only the library has changed, linking is enough.
        let kept = Artifact { path: self.project.workspace.driver_file(&driver.name, CLIENT) };
        let key = files::digest([&self.project.headers_key, &driver.source].into_iter().chain(&self.flags));
        let is_kept = driver.kind != Kind::Lazy && kept.is_current(&key);
        let built = match is_kept {
            true => self.link_client(&kept.path, &self.object, &engine(true, scratch.path())?, &out)?,
            false => self.driver(driver, true, &out)?,
        };
        built.and_then(|| {
            if !is_kept {
                kept.remake(&key, |path| files::rename(&out.with_file_name(CLIENT), path))?;
            }
            let binary = self.project.workspace.binary(&driver.name);
            binary.remake(&self.project.binary_key(driver), |path| files::rename(&out, path))?;
            Ok(Built::Done)
        })
    }

    /// Builds a driver as `out`, in a folder of its own. Without the `runtime`, it is just what an export would be.
    pub fn driver(&self, driver: &Driver, runtime: bool, out: &Path) -> Result<Built> {
        let source = out.with_file_name(driver.file_name());
        let folder = out.parent().unwrap_or(out);
        files::write(&source, &driver.source)?;
        let mut command = self.clang();
        let link = engine(runtime, folder)?;
        let workspace = &self.project.workspace;
        if driver.kind == Kind::Lazy {
            command.arg("-O1");
            return self.program(command, &source, &workspace.lazy_object().path, &link, out);
        }
        let rest = if driver.source.len() > OPTIMIZED_UP_TO { "#pragma clang optimize off\n" } else { "" };
        files::write(&out.with_file_name(HEADER_NAME), format!("{HEADER}{rest}"))?;
        // The source is compiled from a private copy, but stacks should name the one in the workspace.
        let home = workspace.driver_file(&driver.name, "");
        command.arg(format!("-fdebug-prefix-map={}/={}", folder.display(), home.display()));
        command.args(DRIVER_FLAGS);
        command.args(runtime.then_some("-DFUZZWRIGHT_RUNTIME")).args(&self.flags);
        self.program(command, &source, &self.object, &link, out)
    }

    /// Builds an exported harness as `out`, with the `header` that goes with it. The engine sees its comparisons too.
    pub(crate) fn harness(&self, source: &str, header: &str, out: &Path) -> Result<Built> {
        let file = out.with_file_name("harness").with_extension(self.project.extension());
        files::write(&file, source)?;
        let rest = if source.len() > OPTIMIZED_UP_TO { "#pragma clang optimize off\n" } else { "" };
        files::write(&out.with_file_name(HEADER_NAME), format!("{header}{rest}"))?;
        let mut command = self.clang();
        command.args(DRIVER_FLAGS).arg("-fsanitize=fuzzer-no-link").args(&self.flags);
        self.program(command, &file, &self.object, &["-fsanitize=fuzzer".into()], out)
    }

    /// Builds a program with its own `main` as `out`.
    pub fn reproducer(&self, source: &Path, out: &Path) -> Result<Built> {
        let mut command = self.clang();
        command.args(["-O1", "-fno-inline-functions"]).args(&self.flags);
        self.program(command, source, &self.object, &[], out)
    }

    fn clang(&self) -> Command {
        let mut command = Command::new(self.toolchain.tool("clang"));
        command.arg("-fsanitize=address");
        command.args(["-c", "-w", "-gline-tables-only", "-fno-omit-frame-pointer", "-ferror-limit=0"]);
        command
    }

    fn program(
        &self,
        mut clang: Command,
        source: &Path,
        library: &Path,
        link: &[OsString],
        out: &Path,
    ) -> Result<Built> {
        let (object, scratch) = (out.with_file_name(CLIENT), out.parent().unwrap_or(out));
        tool::run(clang.arg(source).arg("-o").arg(&object), scratch, self.deadline)?
            .and_then(|| self.link_client(&object, library, link, out))
    }

    fn link_client(&self, object: &Path, library: &Path, link: &[OsString], out: &Path) -> Result<Built> {
        if self.project.unlinkable.is_empty() {
            return self.link(object, library, link, out);
        }
        let linkable = out.with_file_name("linkable.o");
        self.without_unlinkable(library, &linkable)?.and_then(|| self.link(object, &linkable, link, out))
    }

    /// Copies the library so that it links without its undefined symbols, and nothing outside can call what needs them.
    fn without_unlinkable(&self, library: &Path, out: &Path) -> Result<Built> {
        let (unlinkable, mut command) = (&self.project.unlinkable, self.writing("llvm-objcopy", out));
        let mut list = |option: &str, symbols: Vec<&str>| {
            command.arg(format!("--{option}-symbols={option}.txt"));
            files::write(&out.with_file_name(format!("{option}.txt")), symbols.join("\n"))
        };
        list("weaken", unlinkable.undefined.iter().map(String::as_str).collect())?;
        list("localize", unlinkable.dependents.keys().map(String::as_str).collect())?;
        tool::run(command.arg(library).args(out.file_name()), out.parent().unwrap_or(out), self.deadline)
    }

    fn link(&self, object: &Path, library: &Path, more: &[OsString], out: &Path) -> Result<Built> {
        let mut command = self.writing("clang++", out);
        command.arg("-fsanitize=address");
        command.args(["-fuse-ld=lld", "-Wl,--threads=1,--error-limit=0,--build-id=none,-O0"]);
        command.arg(object).arg(library).args(more).arg("-o").args(out.file_name());
        for folder in &self.build.library_dirs {
            command.arg("-L").arg(folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
        }
        command.args(self.build.libraries.iter().map(|name| format!("-l{name}")));
        command.args(["-lm", "-lpthread", "-ldl"]);
        let run = |command: &mut Command| tool::run(command, out.parent().unwrap_or(out), self.deadline);
        let built = run(&mut command)?;
        let Built::Refused(log) = &built else { return Ok(built) };
        if let Some(message) = messages::missing_library(log) {
            bail!(message);
        }
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        if Undefined::in_log(log, &name).is_none() {
            return Ok(built);
        }
        // Again, for the symbols as the module spells them.
        match run(command.arg("-Wl,--no-demangle"))? {
            Built::Refused(log) => Undefined::in_log(&log, &name).map_or(Ok(built), |undefined| Err(undefined.into())),
            other => Ok(other),
        }
    }

    /// A tool that runs in the folder of `out`, and is to be given only that file's name. LLVM writes its output through a
    /// temporary file, and takes every `%` in the path for a place to put a random digit.
    fn writing(&self, tool: &str, out: &Path) -> Command {
        let mut command = Command::new(self.toolchain.tool(tool));
        command.current_dir(out.parent().unwrap_or(out));
        command
    }
}
