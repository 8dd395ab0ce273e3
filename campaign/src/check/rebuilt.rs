//! Another build of a workspace's library, compiled for AddressSanitizer in a scratch folder.

use crate::compile::{self, Built, Compiler, first_error};
use crate::progress::Progress;
use crate::project::{Project, sources};
use crate::workspace::files;
use anyhow::{Result, bail};
use fuzzwright_intake::{Build, Toolchain, gather};
use fuzzwright_synth::instrument::plain;
use std::path::PathBuf;
use tempfile::TempDir;

pub struct Rebuilt {
    scratch: TempDir,
    /// The flags that came with this build, followed by the workspace's.
    build: Build,
}

impl Rebuilt {
    /// With `ubsan`, source files are compiled with UndefinedBehaviorSanitizer, and bitcode must have been.
    pub fn new(
        project: &Project,
        toolchain: &Toolchain,
        (inputs, given): (&[PathBuf], &Build),
        ubsan: bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let scratch = project.workspace.scratch()?;
        progress.stage("reading the new build");
        let old = sources::with_copies(&project.workspace, &project.manifest.build);
        let mut gathered = gather(inputs, &merged(given, &old), toolchain, scratch.path())?;
        if ubsan {
            let mut checked = Vec::new();
            for (index, input) in inputs.iter().enumerate() {
                let out = scratch.path().join(format!("checked-{index}.bc"));
                let source = sources::is_source(input);
                if source && let Built::Refused(log) = compile::with_ubsan(toolchain, input, &gathered.build, &out)? {
                    bail!("cannot compile {}: {}", input.display(), first_error(&log));
                }
                checked.push(if source { out } else { input.clone() });
            }
            gathered = gather(&checked, &gathered.build, toolchain, scratch.path())?;
            let handler = b"__ubsan_handle_";
            if !inputs.iter().any(|input| sources::is_source(input))
                && !files::read(&gathered.bitcode)?.windows(handler.len()).any(|window| window == handler)
            {
                bail!(
                    "--ubsan: its checks are added when source is compiled, and this bitcode has none; give the source \
                     files as LIB, or build the bitcode with -fsanitize=undefined"
                );
            }
        }
        progress.stage("compiling the new build");
        let module = scratch.path().join("plain.bc");
        plain(&gathered.bitcode, &module)?;
        if compile::library(toolchain, &module, &scratch.path().join("library.o"), None)? != Built::Done {
            bail!("interrupted while compiling the library");
        }
        Ok(Self { scratch, build: gathered.build })
    }

    /// Builds against this library, with its headers ahead of the workspace's.
    pub fn compiler<'a>(&self, project: &'a Project, toolchain: &'a Toolchain) -> Compiler<'a> {
        let mut compiler = Compiler::new(project, toolchain);
        let old = &project.manifest.build;
        let new = |path: &&PathBuf| !old.headers.contains(path) && !old.include_dirs.contains(path);
        let folders = self.build.headers.iter().chain(&self.build.include_dirs).filter(new);
        let folders = folders.filter_map(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() });
        compiler.flags.splice(..0, folders.map(|folder| format!("-I{}", folder.display())));
        compiler.flags.extend(self.build.defines.iter().map(|define| format!("-D{define}")));
        Compiler { object: self.scratch.path().join("library.o"), build: self.build.clone(), ..compiler }
    }
}

fn merged(new: &Build, old: &Build) -> Build {
    Build {
        headers: if new.headers.is_empty() {
            old.headers.iter().filter(|h| h.exists()).cloned().collect()
        } else {
            new.headers.clone()
        },
        include_dirs: [&new.include_dirs[..], &old.include_dirs].concat(),
        // Of two definitions the later wins.
        defines: [&old.defines[..], &new.defines].concat(),
        libraries: [&new.libraries[..], &old.libraries].concat(),
        library_dirs: [&new.library_dirs[..], &old.library_dirs].concat(),
    }
}
