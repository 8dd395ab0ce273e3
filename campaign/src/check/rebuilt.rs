//! Another build of a workspace's library, compiled for AddressSanitizer in a scratch folder.

use super::checkout::Checkout;
use crate::compile::{self, Built, Compiler, first_error};
use crate::progress::Progress;
use crate::project::{Project, sources};
use crate::workspace::files;
use anyhow::{Result, bail};
use fuzzwright_intake::{Build, Error, Gathered, Toolchain, gather};
use fuzzwright_synth::instrument::plain;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Rebuilt {
    scratch: TempDir,
    /// The flags that came with this build, followed by the workspace's.
    build: Build,
    /// Where its headers are.
    folders: Vec<PathBuf>,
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
        progress.stage("reading the new build");
        let (rebuilt, mut gathered) = Self::gather(project, toolchain, (inputs, given))?;
        let scratch = &rebuilt.scratch;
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
        Ok(Self { build: gathered.build, ..rebuilt })
    }

    /// Reads the build, and leaves the compiling to the caller.
    pub(super) fn gather(
        project: &Project,
        toolchain: &Toolchain,
        (inputs, given): (&[PathBuf], &Build),
    ) -> Result<(Self, Gathered)> {
        let scratch = project.workspace.scratch()?;
        let checkout = inputs.first().and_then(|input| Checkout::find(&project.manifest, input));
        let locate =
            |paths: &[PathBuf]| -> Vec<_> { paths.iter().filter_map(|path| checkout.as_ref()?.locate(path)).collect() };
        let old = &project.manifest.build;
        let moved = Build {
            headers: locate(&old.headers),
            include_dirs: locate(&old.include_dirs),
            library_dirs: [locate(&old.library_dirs), old.library_dirs.clone()].concat(),
            ..old.clone()
        };
        let gathered = gather_new(project, toolchain, (inputs, given), &moved, scratch.path())?;
        let named = gathered.build.headers.iter().filter(|header| !moved.headers.contains(header));
        let mut folders: Vec<_> = folders_of(named).chain(gathered.build.include_dirs.iter().cloned()).collect();
        folders.extend(locate(&project.library.api.include_dirs.iter().map(PathBuf::from).collect::<Vec<_>>()));
        Ok((Self { scratch, build: gathered.build.clone(), folders }, gathered))
    }

    pub(super) fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Builds against this library, with its headers ahead of the workspace's.
    pub fn compiler<'a>(&self, project: &'a Project, toolchain: &'a Toolchain) -> Compiler<'a> {
        let mut compiler = Compiler::new(project, toolchain);
        compiler.flags.retain(|flag| !flag.starts_with("-D"));
        compiler.flags.splice(..0, self.folders.iter().map(|folder| format!("-I{}", folder.display())));
        compiler.flags.extend(self.build.defines.iter().map(|define| format!("-D{define}")));
        Compiler { object: self.scratch.path().join("library.o"), build: self.build.clone(), ..compiler }
    }
}

/// Gathers the new build. The old flags, as they have `moved`, fill in only what it does not say for itself.
fn gather_new(
    project: &Project,
    toolchain: &Toolchain,
    (inputs, given): (&[PathBuf], &Build),
    moved: &Build,
    scratch: &Path,
) -> Result<Gathered> {
    if !inputs.iter().any(|input| input.is_dir() || sources::is_source(input)) {
        // What `capture` found for the old build must not override what it has found for this one.
        let typed = &project.manifest.settings.build;
        let defines = [&typed.defines[..], &given.defines].concat();
        let mut gathered = gather(inputs, &Build { defines, ..given.clone() }, toolchain, scratch)?;
        gathered.build =
            merged(&gathered.build, moved, if gathered.build_command.is_some() { &[] } else { &moved.defines });
        return Ok(gathered);
    }
    let mut first = given.clone();
    first.include_dirs.extend(folders_of(&given.headers));
    // The macro that switches a header's code on is among those typed, but not among those that drivers get.
    let typed = project.manifest.settings.build.defines.iter().filter(|define| !moved.defines.contains(define));
    let build = merged(&first, moved, &typed.chain(&moved.defines).cloned().collect::<Vec<_>>());
    match gather(inputs, &build, toolchain, scratch) {
        // Sources that come without their headers can only have the old ones.
        Err(Error::Compile { .. }) => {
            let old = sources::with_copies(&project.workspace, &project.manifest.build);
            Ok(gather(inputs, &merged(&build, &old, &[]), toolchain, scratch)?)
        }
        other => Ok(other?),
    }
}

fn folders_of<'a>(headers: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    headers
        .into_iter()
        .filter_map(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() })
        .map(Path::to_owned)
}

fn merged(new: &Build, old: &Build, old_defines: &[String]) -> Build {
    Build {
        headers: if new.headers.is_empty() {
            old.headers.iter().filter(|h| h.exists()).cloned().collect()
        } else {
            new.headers.clone()
        },
        include_dirs: [&new.include_dirs[..], &old.include_dirs].concat(),
        // Of two definitions the later wins.
        defines: [old_defines, &new.defines].concat(),
        libraries: [&new.libraries[..], &old.libraries].concat(),
        library_dirs: [&new.library_dirs[..], &old.library_dirs].concat(),
    }
}
