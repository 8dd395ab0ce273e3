//! Rules about the shape of fuzzwright's own source, checked on its text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// For each top-level module of a crate, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// Each crate's `src` folder.
fn crates() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = std::fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).chain([root.to_owned()]);
    folders
        .filter(|folder| folder.join("Cargo.toml").exists())
        .map(|folder| folder.join("src"))
        .filter(|src| src.exists())
        .collect()
}

/// Each Rust file's path below `src`, and its code, without comment lines and unit tests.
fn sources(src: &Path) -> Vec<(PathBuf, String)> {
    let files = walkdir::WalkDir::new(src).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        (file.strip_prefix(src).unwrap().to_owned(), code.join("\n"))
    };
    files.filter(|file| file.extension() == Some("rs".as_ref()) && !file.ends_with("tests.rs")).map(read).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that follow `prefix` in paths: `a`, or `a` and `c` of `{a::b, c}`.
fn named_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(words(rest).next());
        let mut depth = 0;
        for (at, sign) in rest.char_indices() {
            depth += i32::from(sign == '{') - i32::from(sign == '}');
            match (depth, sign) {
                (0, _) => break,
                (1, ',') => names.extend(words(rest[at..].split('}').next().unwrap()).next()),
                _ => {}
            }
        }
    }
    names
}

fn imports(sources: &[(PathBuf, String)]) -> Imports {
    let module = |file: &Path| Path::new(file.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap().to_owned();
    let mut homes: BTreeMap<String, String> = sources.iter().map(|(file, _)| (module(file), module(file))).collect();
    // A name that the crate's root re-exports stands for the module that it comes from.
    for (_, root) in sources.iter().filter(|(file, _)| file == Path::new("lib.rs")) {
        for statement in root.split("use ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
            if let Some(home) =
                words(statement).find(|&word| word != "crate").and_then(|first| homes.get(first)).cloned()
            {
                words(statement).for_each(|name| _ = homes.entry(name.to_owned()).or_insert(home.clone()));
            }
        }
    }
    let mut imports = Imports::new();
    for (file, code) in sources {
        let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
        let names = [named_after(code, "crate::"), named_after(code, &"super::".repeat(depth))].concat();
        let others = names.into_iter().filter_map(|name| homes.get(name)).filter(|&other| *other != module(file));
        imports.entry(module(file)).or_default().extend(others.cloned());
    }
    imports
}

/// The imports that lie on a cycle.
fn cycles(imports: &Imports) -> Vec<String> {
    let mut graph = petgraph::graph::DiGraph::<(), ()>::new();
    let nodes: BTreeMap<_, _> = imports.keys().map(|module| (module, graph.add_node(()))).collect();
    let edges = || imports.iter().flat_map(|(from, others)| others.iter().map(move |to| (from, to)));
    graph.extend_with_edges(edges().map(|(from, to)| (nodes[from], nodes[to])));
    let returns =
        |(from, to): &(&String, &String)| petgraph::algo::has_path_connecting(&graph, nodes[to], nodes[from], None);
    edges().filter(returns).map(|(from, to)| format!("{from} -> {to}")).collect()
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    let files = [
        ("lib.rs", "pub use c::{Error, Other};"),
        ("a.rs", "use crate::{d::{b, c}, b::X};"),
        ("b/deep.rs", "use super::a; fn f() -> super::super::Error {}"),
        ("c/mod.rs", "use super::a::Y;"),
        ("d.rs", ""),
    ];
    let sources = files.map(|(file, code)| (PathBuf::from(file), code.to_owned()));
    assert_eq!(cycles(&imports(&sources)), ["a -> b", "b -> c", "c -> a"]);
}

#[test]
fn no_modules_of_a_crate_import_each_other() {
    let found = crates().into_iter().map(|src| (cycles(&imports(&sources(&src))), src));
    let found: Vec<_> = found.filter(|(cycles, _)| !cycles.is_empty()).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn only_the_plan_passes_between_the_planner_and_the_emitter() {
    let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("synth/src"));
    for (folder, unknown) in [("planner", "emit"), ("emit", "planner"), ("emit", "contract")] {
        let files: Vec<_> = sources.iter().filter(|(file, _)| file.starts_with(folder)).collect();
        assert!(!files.is_empty());
        for (file, code) in files {
            let mut imported = code.split("use ").skip(1).flat_map(|rest| words(rest.split(';').next().unwrap()));
            let named = code.contains(&format!("{unknown}::")) || imported.any(|word| word == unknown);
            assert!(!named, "{} names `{unknown}`", file.display());
        }
    }
}

#[test]
fn a_word_of_the_glossary_names_one_type() {
    // A contract states these, and a plan has its own form of each.
    const RESTATED: [&str; 2] = ["Fate", "Product"];
    const SINGLE: &str = "Chain Clue Edition Fact Failure Lesson Plan Probe Restriction Role Slot Stock Trace Trial";
    let mut homes: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for src in crates() {
        for (file, code) in sources(&src) {
            let items = code.lines().map(|line| line.trim_start_matches("pub ").trim_start_matches("pub(crate) "));
            let types =
                items.filter(|item| ["struct ", "enum ", "trait ", "type "].iter().any(|it| item.starts_with(it)));
            for name in types.filter_map(|item| words(item).nth(1)) {
                homes.entry(name.to_owned()).or_default().push(src.join(&file));
            }
        }
    }
    let limits = SINGLE.split(' ').map(|name| (name, 1)).chain(RESTATED.map(|name| (name, 2)));
    let shared: Vec<_> =
        limits.filter_map(|(name, most)| Some((name, homes.get(name).filter(|homes| homes.len() > most)?))).collect();
    assert!(shared.is_empty(), "{shared:#?}");
}
