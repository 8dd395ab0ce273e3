//! The checked twin of a library whose argument checks are compiled out.

use fuzzwright_campaign::check::{Refusal, refusal};
use fuzzwright_campaign::compile::Compiler;
use fuzzwright_campaign::process::Sandbox;
use fuzzwright_campaign::progress::Silent;
use fuzzwright_campaign::project::{Project, Warmup, prepare};
use fuzzwright_campaign::workspace::{Kind, Settings};
use fuzzwright_intake::Toolchain;
use fuzzwright_intake::capture::{Request, Source, capture};
use std::fs;
use std::path::{Path, PathBuf};

const HEADER: &str = "int shelf_get(int place);\nint shelf_put(int place);\nint shelf_read(const char *text);\n";
const SOURCE: &str = r#"#include "shelf.h"
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef SHELF_CAREFUL
#define NEED(c) do { if (!(c)) { fputs("bad argument: " #c "\n", stderr); abort(); } } while (0)
#else
#define NEED(c) ((void)0)
#endif
#ifdef SHELF_ELSEWHERE
#include <elsewhere.h>
#define SURE(c) elsewhere_assert(c)
#else
#define SURE(c)
#endif
static int shelf[4];
int shelf_get(int place) { NEED(place < 4); return shelf[place]; }
int shelf_put(int place) { assert(place >= 0); return shelf[place] = 1; }
int shelf_read(const char *text) { int found = shelf[*text & 7]; NEED(*text < 4); return found; }
"#;

fn library() -> (tempfile::TempDir, Toolchain) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("shelf.h"), HEADER).unwrap();
    fs::write(folder.path().join("shelf.c"), SOURCE).unwrap();
    (folder, Toolchain::find().unwrap())
}

fn project(folder: &Path, input: PathBuf, toolchain: &Toolchain) -> Project {
    let settings = Settings { inputs: vec![input], kinds: vec![Kind::Sequence], ..Settings::default() };
    prepare(&folder.join("out"), settings, toolchain, Warmup::Quick, &Silent).unwrap().project
}

fn refused(project: &Project, toolchain: &Toolchain, call: &str) -> Option<Refusal> {
    let source = format!("#include \"shelf.h\"\nint main(void) {{ {call}; }}\n");
    refusal(&Compiler::new(project, toolchain), &Sandbox::new().unwrap(), &source).unwrap()
}

#[test]
fn the_twin_of_a_capture_refuses_misuse_and_nothing_else() {
    let (folder, toolchain) = library();
    let entry =
        serde_json::json!([{"directory": folder.path(), "file": "shelf.c", "command": "cc -DNDEBUG -c shelf.c"}]);
    let (database, out) = (folder.path().join("compile_commands.json"), folder.path().join("shelf.bc"));
    fs::write(&database, entry.to_string()).unwrap();
    let request = Request { source: Source::Database(database), out: out.clone(), library: None };
    capture(&request, &toolchain, &mut |_| {}).unwrap();
    let project = project(folder.path(), out, &toolchain);
    assert!(!project.workspace.twin().path.exists());

    let own = refused(&project, &toolchain, "shelf_get(4)").unwrap();
    assert_eq!(own.assertion, "bad argument: place < 4");
    assert_eq!(own.switches, ["-DSHELF_CAREFUL=1", "-UNDEBUG"]);
    assert!(own.frames.iter().any(|frame| frame.function == "shelf_get" && frame.line == 17), "{own:?}");
    fs::remove_file(folder.path().join("shelf.c")).unwrap();
    assert_eq!(refused(&project, &toolchain, "shelf_put(-1)").unwrap().assertion, "place >= 0");
    assert!(refused(&project, &toolchain, "shelf_get(3)").is_none());
    assert!(refused(&project, &toolchain, "shelf_read(\"\\5\")").is_none(), "the overflow comes before the check");
}

#[test]
fn sources_have_a_twin_only_while_they_are_what_was_fuzzed() {
    let (folder, toolchain) = library();
    let source = folder.path().join("shelf.c");
    let project = project(folder.path(), source.clone(), &toolchain);
    fs::write(&source, SOURCE.replace("place < 4", "place < 2")).unwrap();
    assert!(refused(&project, &toolchain, "shelf_get(3)").is_none());
    fs::write(&source, SOURCE).unwrap();
    assert_eq!(refused(&project, &toolchain, "shelf_get(4)").unwrap().switches, ["-DSHELF_CAREFUL=1"]);
}
