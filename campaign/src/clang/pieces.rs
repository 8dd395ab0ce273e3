//! Compiles an instrumented module piece by piece, on several cores, and keeps the pieces for the next build.

use super::{Built, tool};
use crate::workspace::Workspace;
use crate::workspace::files::{self, Artifact};
use anyhow::Result;
use fuzzwright_intake::Toolchain;
use fuzzwright_synth::instrument::{COMPILE_FLAGS, Division, Piece};
use std::cmp::Reverse;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

const FOLDER: &str = "library/pieces";
/// The first two stop AddressSanitizer from giving each variable a section group and a symbol that a driver's own could clash
/// with. The last stops it from rewriting the constructors, which lie in other pieces, for a check that is never on.
const PIECE_FLAGS: [&str; 3] = [
    "-fno-sanitize-address-globals-dead-stripping",
    "-fno-sanitize-address-use-odr-indicator",
    "-mllvm=-asan-initialization-order=0",
];

pub struct Works<'a> {
    pub workspace: &'a Workspace,
    pub toolchain: &'a Toolchain,
    /// Changes with fuzzwright and with clang.
    pub tools: &'a str,
    pub jobs: usize,
    /// Asked between pieces.
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

/// What a compile took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// On all cores together.
    pub seconds: f64,
    /// How much of the library had to be compiled, from 0 to 1.
    pub part: f64,
}

impl Works<'_> {
    /// Compiles `module` to `out`, which lies in a scratch folder. `None` if that was cut short.
    pub fn compile(&self, module: &Path, division: &Division, out: &Path) -> Result<Option<Effort>> {
        let mut effort = Effort::default();
        let built = match division.pieces.is_empty() {
            true => None,
            false => Some(self.make_missing(module, division, &mut effort)?.and_then(|| self.join(division, out))?),
        };
        // Whatever keeps the pieces apart, the whole may still compile.
        let built = match built {
            Some(built @ (Built::Done | Built::Cancelled)) => built,
            Some(Built::Refused(_)) | None => {
                let started = Instant::now();
                let built = super::library(self.toolchain, module, out, None)?;
                effort = Effort { seconds: started.elapsed().as_secs_f64(), part: 1.0 };
                built
            }
        };
        Ok((built == Built::Done).then_some(effort))
    }

    fn kept(&self, piece: &Piece) -> Artifact {
        Artifact { path: self.workspace.path(FOLDER).join(format!("{:016x}.o", piece.key)) }
    }

    fn make_missing(&self, module: &Path, division: &Division, effort: &mut Effort) -> Result<Built> {
        let mut missing: Vec<_> = division.pieces.iter().filter(|it| !self.kept(it).is_current(self.tools)).collect();
        let weight = |pieces: &mut dyn Iterator<Item = &Piece>| pieces.map(|it| it.weight).sum::<usize>() as f64;
        effort.part = weight(&mut missing.iter().copied()) / weight(&mut division.pieces.iter());
        missing.sort_by_key(|piece| Reverse(piece.weight));
        let queue = Mutex::new(missing.into_iter());
        let work = || {
            let (started, mut built) = (Instant::now(), Ok(Built::Done));
            while let (Ok(Built::Done), Some(piece)) = (&built, queue.lock().ok().and_then(|mut it| it.next())) {
                built = if (self.is_wanted)() { self.make(module, piece) } else { Ok(Built::Cancelled) };
            }
            (built, started.elapsed().as_secs_f64())
        };
        let ends: Vec<_> = std::thread::scope(|scope| {
            let jobs: Vec<_> = (0..self.jobs.max(1)).map(|_| scope.spawn(work)).collect();
            jobs.into_iter().map(|job| job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        effort.seconds = ends.iter().map(|(_, seconds)| seconds).sum();
        ends.into_iter().try_fold(Built::Done, |all, (built, _)| all.and_then(|| built))
    }

    /// Tools run in the scratch folder, since LLVM takes a `%` in the path of its output for a place to put a digit.
    fn run(&self, program: &str, arguments: &[&str], inputs: &[&Path], folder: &Path) -> Result<Built> {
        let mut command = Command::new(self.toolchain.tool(program));
        tool::run(command.current_dir(folder).args(arguments).args(inputs), folder, None)
    }

    fn make(&self, module: &Path, piece: &Piece) -> Result<Built> {
        let scratch = self.workspace.scratch()?;
        let lists = [("func", &piece.functions), ("glob", &piece.variables), ("alias", &piece.aliases)];
        let options = lists.iter().flat_map(|(option, names)| names.iter().map(move |it| format!("--{option}={it}\n")));
        files::write(&scratch.path().join("members"), options.collect::<String>())?;
        let compile = [COMPILE_FLAGS, &PIECE_FLAGS, &["-c", "piece.bc"]].concat();
        self.run("llvm-extract", &["@members", "-o", "piece.bc"], &[module], scratch.path())?
            .and_then(|| self.run("clang", &compile, &[], scratch.path()))?
            .and_then(|| {
                self.kept(piece).remake(self.tools, |path| files::rename(&scratch.path().join("piece.o"), path))?;
                Ok(Built::Done)
            })
    }

    /// Links the pieces into one object, and hides again what was local to the module. Several may have a copy of
    /// one function that another library defines.
    fn join(&self, division: &Division, out: &Path) -> Result<Built> {
        let (scratch, objects) = (self.workspace.scratch()?, division.pieces.iter().map(|it| self.kept(it).path));
        let objects: Vec<_> = objects.collect();
        files::write(&scratch.path().join("locals"), division.locals.join("\n"))?;
        let inputs: Vec<_> = objects.iter().map(|path| path.as_path()).collect();
        self.run("ld.lld", &["-r", "-O0", "--threads=1", "-z", "muldefs", "-o", "joined.o"], &inputs, scratch.path())?
            .and_then(|| self.run("llvm-objcopy", &["--localize-symbols=locals", "joined.o"], &[], scratch.path()))?
            .and_then(|| files::rename(&scratch.path().join("joined.o"), out).map(|()| Built::Done))
    }

    /// Removes old pieces, but for as many of the newest as one more build would have.
    pub fn prune(&self, division: &Division) -> Result<()> {
        let used: Vec<_> = division.pieces.iter().map(|piece| self.kept(piece).path).collect();
        let mut others = files::list(&self.workspace.path(FOLDER));
        others.retain(|path| path.extension().is_some_and(|it| it == "o") && !used.contains(path));
        others.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|file| file.modified()).ok()));
        others.into_iter().skip(used.len()).try_for_each(|path| Artifact { path }.remove())
    }
}
