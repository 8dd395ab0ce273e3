//! Compares a workspace's library with the build that a change started from.

use super::{Rebuilt, Rerun, reproduce, rerun};
use crate::clang::pieces::Works;
use crate::process::Sandbox;
use crate::progress::Progress;
use crate::project::{self, Casting, Change, Project};
use crate::text::count;
use crate::triage::Verdict;
use crate::workspace::files;
use crate::workspace::findings::{self, Disposition, FindingRecord};
use crate::workspace::rivals::Rival;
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

    /// Runs each open bug's reproducer on the base, which is compiled only if there is one. A rival becomes a finding of its
    /// own if the base tells it apart from those with its cause.
    pub fn judge(
        self,
        project: &mut Project,
        (toolchain, sandbox, jobs): (&Toolchain, &Sandbox, usize),
        progress: &dyn Progress,
    ) -> Result<()> {
        let is_open_bug = |it: &&FindingRecord| it.verdict == Verdict::Bug && it.fate == Disposition::Open;
        let mut records = findings::load(&project.workspace)?;
        let rivals = Rival::load_all(&project.workspace, &project.basis(0).library)?;
        let has_bugs = records.iter().any(|it| is_open_bug(&it)) || !rivals.is_empty();
        let Some(mut change) = project.change.clone().filter(|_| has_bugs) else { return Ok(()) };
        progress.stage("compiling the base");
        let (module, compiler) = (self.build.folder().join("base.bc"), self.build.compiler(project, toolchain));
        let (_, division) = instrument_in_pieces(&self.bitcode, &module)?;
        let tools = &project::tools_key(toolchain);
        let works = Works { workspace: &project.workspace, toolchain, tools, jobs, is_wanted: &|| true };
        if works.compile(&module, &division, &compiler.object)?.is_none() {
            return Ok(());
        }
        // A base that fails in any way on a program gave the change nothing to break.
        let has = |run: Rerun, record: &FindingRecord| match run {
            Rerun::Unknown(_) if crate::interrupt::requested() => None,
            // The program calls something that the base lacks.
            Rerun::Unknown(_) => Some(false),
            run => Some(run.shows(record) != Some(false)),
        };
        for record in records.iter().filter(is_open_bug) {
            progress.stage(&format!("trying {} on the base", record.id));
            let Some(in_base) = has(reproduce(&compiler, sandbox, record)?, record) else { break };
            change.in_base.insert(record.id.clone(), in_base);
        }
        for rival in rivals {
            let Some(in_base) = has(rerun(&compiler, sandbox, &rival.reproducer)?, &rival.record) else { break };
            let stands_for_it = |it: &FindingRecord| rival.is_kin(it) && change.in_base.get(&it.id) == Some(&in_base);
            if !records.iter().any(stands_for_it) {
                let record = rival.promote(&project.workspace, &records)?;
                change.in_base.insert(record.id.clone(), in_base);
                records.push(record);
            }
            rival.remove(&project.workspace)?;
        }
        project.set_change(Some(change))
    }
}
