//! Reads a workspace into a [`Report`].

use super::coverage::Tallies;
use super::warnings::{RunFacts, warnings};
use super::{Blocker, EdgeCounts, Explained, Finding, FoldedSuspect, Function, Location, Report};
use crate::choose;
use crate::project::{CONTRACTS, Driver, Knowledge, LEARNED, Project, Roster};
use crate::triage::Needs;
use crate::workspace::findings::{self, Disposition, FindingRecord};
use crate::workspace::state::{DriverState, Standing, State};
use crate::workspace::{Kind, files, queue};
use anyhow::Result;
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::demangle;
use fuzzwright_report::{Changed, Usage};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

const BLOCKERS: usize = 20;
/// Debug info can name any path, so only a regular file of a likely size is read as source.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Brief,
    /// With the text of each of the library's source files.
    WithSources,
}

/// One driver, and what it has done.
struct DriverRow<'a> {
    driver: &'a Driver,
    state: DriverState,
    counters: Vec<u32>,
    inputs: usize,
}

/// `accepted` is the user's own list of accepted findings, if there is one.
pub fn gather(project: &Project, detail: Detail, accepted: Option<&Path>) -> Result<Report> {
    let workspace = &project.workspace;
    let (roster, lazy) = (Roster::saved(project)?, Roster::saved_lazy(project)?.unwrap_or_default());
    let mut state = State::load(workspace)?;
    let mut rows = Vec::new();
    let changed = project.change.iter().flat_map(|change| &change.functions);
    let mut unreached: BTreeSet<&String> = changed.clone().collect();
    let entries: HashMap<_, _> = project.graph.functions().iter().map(|it| (&it.symbol, it.entry)).collect();
    for driver in roster.drivers.iter().chain(&lazy.drivers) {
        let corpus = project.corpus(driver)?;
        if driver.kind != Kind::Lazy {
            let counter = |symbol: &String| project.graph.counter_of(*entries.get(symbol)?);
            unreached.retain(|symbol| !counter(symbol).is_some_and(|counter| corpus.covers(counter)));
        }
        let state = state.drivers.remove(&driver.name).unwrap_or_default();
        rows.push(DriverRow { driver, state, counters: corpus.counters(), inputs: corpus.minimized().count() });
    }
    // How many public drivers, and how many lazy ones, cover each counter.
    let mut holders = vec![[0_u32; 2]; project.graph.counters()];
    for row in &rows {
        row.counters.iter().for_each(|&counter| holders[counter as usize][row.sort()] += 1);
    }
    let [public, lazily] = [0, 1].map(|sort| {
        (0..).zip(&holders).filter(|(_, by)| by[sort] > 0).map(|(counter, _)| counter).collect::<Vec<u32>>()
    });
    let own: HashSet<&str> =
        project.library.functions.iter().filter(|f| !f.foreign).map(|f| f.symbol.as_str()).collect();
    let tallies = Tallies::new(&project.graph, &public, &lazily, |symbol| own.contains(symbol));

    let mut report = Report {
        library: project.manifest.library_name(),
        workspace: workspace.name().to_owned(),
        unexamined: rows.iter().map(|row| queue::distinct(&queue::load(workspace, &row.driver.name))).sum(),
        explained: state.explained,
        functions: functions(project, &rows, &tallies, [&roster, &lazy]),
        drivers: drivers(project, &rows, &holders),
        coverage: EdgeCounts {
            edges: holders.len(),
            covered: public.len(),
            lazy_only: holders.iter().filter(|[public, lazy]| *public == 0 && *lazy > 0).count(),
            timeline: state.timeline,
        },
        usage: project.rehearsal().map(|rehearsal| {
            let shared =
                rehearsal.tests_counters.iter().filter(|counter| public.binary_search(counter).is_ok()).count();
            let tests_edges = rehearsal.tests_counters.len();
            Usage {
                tests_edges,
                tests_only: tests_edges - shared,
                fuzzing_only: public.len() - shared,
                ..rehearsal.figures
            }
        }),
        files: tallies.files(),
        time: state.time,
        notes: state.notes,
        learned_contracts: files::read_text(&workspace.path(LEARNED))?,
        contracts: files::read_text(&workspace.path(CONTRACTS))?,
        ..Report::default()
    };
    // What public drivers were taught matters more than the many faults of lazy ones.
    report.explained.sort_by_key(|explained| !roster.drivers.iter().any(|driver| driver.name == explained.driver));
    let findings::Accepted { ids: accepted, warnings: unread } = findings::Accepted::read(workspace, accepted)?;
    // Contracts that cannot be read stop a run, but must not hide the findings.
    let knowledge = Knowledge::load(project).ok();
    let contracts = knowledge.as_ref().map(Knowledge::contracts).unwrap_or_default();
    // Which finding stands for each doubt. An accepted one must not hide a new one.
    let mut doubts = HashMap::<_, usize>::new();
    for record in findings::load(workspace)? {
        let doubt = record
            .doubted
            .clone()
            .map(|doubt| (doubt, record.fate == Disposition::Fixed, accepted.contains(&record.id)));
        if record.fate == Disposition::Withdrawn {
            let input = Some(workspace.relative(&record.input_path(workspace)));
            let evidence = format!("finding {} does not happen under the contracts learned or hinted since", record.id);
            report.explained.push(Explained {
                function: record.function,
                kind: record.kind,
                driver: record.driver,
                evidence,
                rule: Some("withdrawn".into()),
                input,
            });
        } else if let Some(&first) = doubt.as_ref().and_then(|doubt| doubts.get(doubt)) {
            report.findings[first].also.push(FoldedSuspect {
                id: record.id,
                kind: record.kind,
                function: record.function,
            });
        } else {
            let documentation = quotes(project, &contracts, &record);
            doubts.extend(doubt.map(|doubt| (doubt, report.findings.len())));
            report.findings.push(Finding { documentation, ..finding(project, record, &accepted)? });
        }
    }
    // An input that crashes leaves no coverage.
    let fresh = report.findings.iter().filter(|it| !it.fixed && !it.stale && it.reproducer.is_some());
    let crashed: HashSet<_> = fresh.flat_map(|finding| &finding.stack).map(|frame| &frame.function).collect();
    let (reached, unreached) = (changed.map(|symbol| (demangle(symbol), unreached.contains(symbol))))
        .partition::<Vec<_>, _>(|(name, is_unreached)| !is_unreached || crashed.contains(name));
    let [reached, unreached] = [reached, unreached].map(|all| all.into_iter().map(|(name, _)| name).collect());
    report.changed = project.change.as_ref().map(|_| Changed { reached, unreached });
    for blocker in choose::blockers(&project.graph, &public, 2 * BLOCKERS)
        .into_iter()
        .filter(|b| own.contains(&*b.symbol))
        .take(BLOCKERS)
    {
        let location = blocker.file.zip(blocker.line).map(|(file, line)| Location { file, line });
        let source_line = location.as_ref().and_then(source_line);
        report.blockers.push(Blocker {
            function: demangle(&blocker.symbol),
            location,
            source_line,
            blocks: blocker.guarded,
        });
    }
    let drivers = rows.iter().map(|row| (row.driver.name.as_str(), row.driver.kind, &row.state)).collect();
    let lessons = knowledge.map(|knowledge| knowledge.cost_of_lessons(project)).unwrap_or_default();
    report.warnings = warnings(&report, &RunFacts { project, run: state.last_run.as_ref(), drivers, lessons });
    report
        .warnings
        .extend(unread.into_iter().map(|message| super::Warning { kind: "accepted-unread".into(), message }));
    if detail == Detail::WithSources {
        report.files.iter_mut().for_each(|file| file.text = source_text(&file.path));
    }
    Ok(report)
}

impl DriverRow<'_> {
    /// 0 for a driver that makes public calls, 1 for a lazy one.
    fn sort(&self) -> usize {
        usize::from(self.driver.kind == Kind::Lazy)
    }
}

fn source_text(path: &str) -> Option<String> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

fn source_line(at: &Location) -> Option<String> {
    Some(source_text(&at.file)?.lines().nth((at.line as usize).checked_sub(1)?)?.trim().to_owned())
}

/// The sentences behind the contract of the public call that failed.
fn quotes(project: &Project, contracts: &Contracts, record: &FindingRecord) -> Vec<String> {
    let Some(outermost) = record.stack.iter().rfind(|frame| frame.in_library) else { return Vec::new() };
    let mut declared = project.library.api.functions.iter();
    let called = declared.find(|found| found.id == outermost.function || demangle(&found.symbol) == outermost.function);
    let contract = called.and_then(|called| contracts.functions.get(&called.id));
    contract.iter().flat_map(|contract| contract.quotes()).map(str::to_owned).collect()
}

fn finding(project: &Project, record: FindingRecord, accepted: &BTreeSet<String>) -> Result<Finding> {
    let (workspace, now) = (&project.workspace, project.basis(record.basis.driver));
    let named = record.stack.iter().find(|frame| frame.function == record.function);
    let location =
        named.or(record.stack.iter().find(|frame| frame.in_library)).and_then(|frame| frame.location.clone());
    let reproducer = record.reproducer_path(workspace);
    Ok(Finding {
        verdict: record.verdict_word().into(),
        input: workspace.relative(&record.input_path(workspace)),
        input_bytes: files::read_optional(&record.input_path(workspace))?.unwrap_or_default(),
        sanitizer_report: files::read_text(&record.report_path(workspace))?,
        reproducer_source: reproducer.as_deref().map(files::read_text).transpose()?,
        reproducer: reproducer.map(|path| workspace.relative(&path)),
        needs: if record.needs == Needs::Data { "data" } else { "arguments" }.into(),
        accepted: accepted.contains(&record.id),
        injected: record.cause.starts_with(fuzzwright_triage::INJECTED),
        in_base: project.change.as_ref().and_then(|change| change.in_base.get(&record.id).copied()),
        stale: now != record.basis,
        fixed: record.fate == Disposition::Fixed,
        source_line: location.as_ref().and_then(source_line),
        location,
        id: record.id,
        kind: record.kind,
        function: record.function,
        driver: record.driver,
        reason: record.reason,
        documentation: Vec::new(),
        rule: record.rule,
        witness: record.witness,
        also: Vec::new(),
        stack: record.stack,
    })
}

fn drivers(project: &Project, rows: &[DriverRow], holders: &[[u32; 2]]) -> Vec<super::Driver> {
    let (workspace, total) = (&project.workspace, rows.iter().map(|row| row.state.cpu_seconds).sum::<f64>());
    let describe = |row: &DriverRow| {
        let (driver, state) = (row.driver, &row.state);
        let binary = Some(workspace.binary(&driver.name).path).filter(|path| path.exists());
        let (status, reason) = match (state.standing, &binary) {
            (Standing::Kept, _) => ("kept", state.reason.as_str()),
            (Standing::Rejected, _) => ("rejected", state.reason.as_str()),
            (Standing::Untried, Some(_)) => ("kept", "it compiles, and has not finished its trial"),
            (Standing::Untried, None) => ("rejected", "the time ran out before it was compiled; `fuzz` will try it"),
        };
        super::Driver {
            name: driver.name.clone(),
            kind: driver.kind.word().into(),
            entries: driver.entries().to_vec(),
            status: status.into(),
            reason: reason.into(),
            binary: binary.map(|path| workspace.relative(&path)),
            executions: state.executions,
            cpu_seconds: state.cpu_seconds,
            share: if total > 0.0 { state.cpu_seconds / total } else { 0.0 },
            share_reason: state.share_reason.clone(),
            inputs: row.inputs,
            failures: state.failures,
            edges: row.counters.len(),
            unique_edges: row.counters.iter().filter(|&&counter| holders[counter as usize][row.sort()] == 1).count(),
            source: workspace.relative(&workspace.driver_file(&driver.name, &driver.file_name())),
            source_text: if driver.kind == Kind::Lazy { driver.plan_text() } else { driver.source.clone() },
        }
    };
    rows.iter().map(describe).collect()
}

fn functions(project: &Project, rows: &[DriverRow], tallies: &Tallies, [roster, lazy]: [&Roster; 2]) -> Vec<Function> {
    let mut callers: HashMap<String, Vec<&DriverRow>> = HashMap::new();
    for row in rows.iter().filter(|row| row.driver.kind != Kind::Lazy) {
        row.driver.symbols().into_iter().for_each(|symbol| callers.entry(symbol).or_default().push(row));
    }
    let describe = |function: &fuzzwright_analyzer::library::Function| {
        let symbol = &function.symbol;
        let tally = tallies.functions.get(symbol.as_str()).copied().unwrap_or_default();
        let callers = callers.get(symbol).map(Vec::as_slice).unwrap_or_default();
        let planned = roster.skipped.get(symbol).or(lazy.skipped.get(symbol).filter(|_| !function.public)).cloned();
        let missed = function.public && tally.public == 0;
        let reason = missed.then(|| planned.clone().unwrap_or_else(|| why_missed(project, symbol, callers)));
        let waiting = !callers.is_empty() && callers.iter().all(|row| row.state.standing == Standing::Untried);
        let nothing_ran = rows.iter().all(|row| row.state.executions == 0);
        Function {
            name: function.name.clone(),
            public: function.public,
            covered: tally.public > 0,
            skipped: planned.or(reason.clone().filter(|_| !(waiting && nothing_ran))),
            reason,
            covered_lazily: tally.lazy > 0,
            signature: function.signature.clone(),
            location: function.location.as_ref().map(|at| Location { file: at.file.clone(), line: at.line }),
            priority: function.priority.total(),
            blocks: tally.blocks,
            blocks_covered: tally.public,
            blocks_lazy_only: tally.lazy_only,
        }
    };
    let mut functions: Vec<_> = project.library.functions.iter().map(describe).collect();
    functions.sort_by_key(|function| std::cmp::Reverse(function.priority));
    functions.extend(project.library.api.undefined.iter().map(|name| {
        let why = Some("a public header declares it, and the library does not define it".to_owned());
        Function { name: name.clone(), public: true, skipped: why.clone(), reason: why, ..Function::default() }
    }));
    functions
}

/// Why a public function that the planner did not skip has not run.
fn why_missed(project: &Project, symbol: &str, callers: &[&DriverRow]) -> String {
    let (api, selection) = (&project.library.api, &project.selection);
    let Some(row) = callers.iter().max_by_key(|row| (row.state.standing != Standing::Rejected, row.state.executions))
    else {
        return if !api.functions.iter().any(|declaration| declaration.symbol == symbol) {
            "its types are not known; give --headers, or compile the library with -g"
        } else if !selection.sequence {
            "--entry, --kind or --top left out the drivers that would call it"
        } else {
            "no driver calls it"
        }
        .into();
    };
    let name = &row.driver.name;
    let call = row.driver.plan().and_then(|plan| plan.calls.iter().find(|call| call.symbol == symbol));
    match (row.state.standing, call) {
        (Standing::Rejected, _) => format!("its driver {name} was rejected: {}", row.state.reason),
        (Standing::Untried, _) => format!("its driver {name} has not run yet"),
        (Standing::Kept, None) => format!("it releases an object that no input of {name} has made yet"),
        (Standing::Kept, Some(call)) => {
            let mut needs: Vec<_> =
                call.objects().iter().map(|(_, object)| format!("a live {}", object.kind)).collect();
            needs.dedup();
            needs.extend((!call.after.is_empty()).then(|| format!("success from {}", call.after.join(" or "))));
            needs.extend((!call.guards.is_empty()).then(|| "arguments that meet its preconditions".into()));
            let needs = if needs.is_empty() { String::new() } else { format!("; it needs {}", needs.join(", and ")) };
            format!("no input of {name} has got through a call to it yet{needs}")
        }
    }
}
