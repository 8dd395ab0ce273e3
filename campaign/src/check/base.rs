//! Compares a workspace's library with the build that a change started from.

use super::{Rebuilt, Rerun, reproduce};
use crate::clang::pieces::Works;
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{self, Casting, Change, Project};
use crate::text::count;
use crate::triage::Verdict;
use crate::workspace::files;
use crate::workspace::findings::{self, Disposition};
use anyhow::{Context, Result};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_synth::instrument::{behaviours, instrument_in_pieces};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

pub struct Base {
    build: Rebuilt,
    bitcode: PathBuf,
}

impl Base {
    /// Finds the changed functions, which a session will then aim at. With no `inputs`, forgets any earlier base.
    pub fn read(
        project: &mut Project,
        toolchain: &Toolchain,
        inputs: &[PathBuf],
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        project.set_change(None)?;
        if inputs.is_empty() {
            return Ok(None);
        }
        progress.stage("reading the base");
        let (build, gathered) =
            Rebuilt::gather(project, toolchain, (inputs, &Build::default())).context("cannot use --base")?;
        let key = files::digest([files::digest([files::read(&gathered.bitcode)?]), project::tools_key(toolchain)]);
        let earlier = project::earlier_behaviours(&project.workspace);
        let before: BTreeMap<String, u64> = match earlier.is_current(&key) {
            true => files::read_json(&earlier.path)?.unwrap_or_default(),
            false => behaviours(&gathered.bitcode, build.folder()).context("cannot use --base")?,
        };
        let now = Casting::saved(&project.workspace).map(|it| it.division.behaviours).unwrap_or_default();
        let own: HashSet<_> = project.library.functions.iter().filter(|it| !it.foreign).map(|it| &*it.symbol).collect();
        let changed = project::changed(&before, &now).into_iter().filter(|symbol| own.contains(symbol));
        let functions: Vec<_> = changed.map(str::to_owned).collect();
        progress.note(&format!("changed since the base: {}", count(functions.len(), "function")));
        project.set_change(Some(Change { library: project.basis(0).library, functions, in_base: BTreeMap::new() }))?;
        Ok(Some(Self { build, bitcode: gathered.bitcode }))
    }

    /// Runs each open bug's reproducer on the base. That is compiled only if there is one.
    pub fn judge(
        self,
        project: &mut Project,
        (toolchain, sandbox, jobs): (&Toolchain, &Sandbox, usize),
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut bugs = findings::load(&project.workspace)?;
        bugs.retain(|record| record.verdict == Verdict::Bug && record.fate == Disposition::Open);
        let Some(mut change) = project.change.clone().filter(|_| !bugs.is_empty()) else { return Ok(()) };
        progress.stage("compiling the base");
        let (module, compiler) = (self.build.folder().join("base.bc"), self.build.compiler(project, toolchain));
        let (_, division) = instrument_in_pieces(&self.bitcode, &module)?;
        let tools = &project::tools_key(toolchain);
        let works = Works { workspace: &project.workspace, toolchain, tools, jobs, is_wanted: &|| true };
        if works.compile(&module, &division, &compiler.object)?.is_none() {
            return Ok(());
        }
        for record in bugs {
            progress.stage(&format!("trying {} on the base", record.id));
            // A base that fails in any way on this program gave the change nothing to break.
            let in_base = match reproduce(&compiler, sandbox, &record)? {
                Rerun::Unknown(_) if crate::interrupt::requested() => break,
                // The program calls something that the base lacks.
                Rerun::Unknown(_) => false,
                run => run.shows(&record) != Some(false),
            };
            change.in_base.insert(record.id, in_base);
        }
        project.set_change(Some(change))
    }
}
