//! An input has one meaning: in a driver, in its reproducer, and in the driver after a repair.

use crate::Subject;
use fuzzwright_synth::emit;
use fuzzwright_synth::plan::Plan;
use fuzzwright_synth::trace::Trace;
use fuzzwright_wire::input::{Arg, Call, Input, Layout, call_key};
use fuzzwright_wire::note::Note;
use fuzzwright_wire::schema::{ArgForm, Schema};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

const WARNINGS: [&str; 3] = ["-Wall", "-Wextra", "-Werror"];
const SEED: u64 = 0x5eed;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 8) as usize % limit
    }

    fn bytes(&mut self, most: usize) -> Vec<u8> {
        (0..self.below(most + 1)).map(|_| self.below(256) as u8).collect()
    }

    fn input(&mut self, schema: &Schema) -> Input {
        let mut input = Input { document: self.bytes(12), calls: Vec::new() };
        for _ in 0..if schema.layout == Layout::Sequence { 40 } else { 6 } {
            let shape = &schema.calls[self.below(schema.calls.len())];
            let mut call = Call::new(shape.key);
            for arg in &shape.args {
                let most = if matches!(arg.form, ArgForm::Bytes { .. }) { 70 } else { 8 };
                call.args.extend((self.below(4) > 0).then(|| Arg { key: arg.key, bytes: self.bytes(most) }));
            }
            input.calls.push(call);
        }
        input
    }
}

/// The witness library, which only prints what it is given.
fn witness() -> Subject {
    observed(Subject::new("witness"))
}

/// A library of one file, with these declarations in its header.
pub fn improvised(folder: &Path, declarations: &str, definitions: &str) -> Subject {
    fs::create_dir(folder.join("include")).unwrap();
    fs::write(folder.join("include/lib.h"), declarations).unwrap();
    fs::write(folder.join("lib.c"), format!("#include \"lib.h\"\n#include <stdio.h>\n{definitions}")).unwrap();
    observed(Subject::new(folder.to_str().unwrap()))
}

pub fn sequence_of(names: &[&str]) -> Vec<u8> {
    let calls = names.iter().map(|name| Call::new(call_key(name))).collect();
    Input { calls, ..Input::default() }.encode(Layout::Sequence)
}

pub fn observed(subject: Subject) -> Subject {
    subject.write("observer.c", include_str!("observer.c"));
    subject.clang(&["-c", "lib.bc", "observer.c"]);
    subject
}

pub fn build(subject: &Subject, program: &str, source: &str, with: &[&str]) {
    subject.write("program.c", source);
    let flags = ["-DFUZZWRIGHT_RUNTIME", "-fuse-ld=lld", "program.c", "lib.o", "-o", program];
    subject.clang(&[&["-std=c99", "-pedantic"], &WARNINGS[..], &flags, with].concat());
}

pub fn build_driver(subject: &Subject, program: &str, plan: &Plan) {
    build(subject, program, &emit::driver(plan, &subject.library.api), &["observer.o"]);
}

/// The calls that the library saw, and the driver's notes.
pub fn run(subject: &Subject, program: &str, input: &[u8]) -> (Vec<String>, Vec<Note>) {
    let folder = subject.scratch.path();
    fs::write(folder.join("input"), input).unwrap();
    let mut command = Command::new(folder.join(program));
    let done = command
        .current_dir(folder)
        .env("TMPDIR", folder)
        .stdin(File::open(folder.join("input")).unwrap())
        .output()
        .unwrap();
    assert!(done.status.success(), "{program}: {}", done.status);
    let note = |line: &str| {
        let words: Vec<u64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let bytes = words[5..].iter().map(|byte| *byte as u8).collect();
        Note { tag: words[0] as u32, key: words[1] as u32, value: words[2], address: words[3], size: words[4], bytes }
    };
    let lines = |output: Vec<u8>| String::from_utf8(output).unwrap().lines().map(str::to_owned).collect::<Vec<_>>();
    (lines(done.stdout), lines(done.stderr).iter().map(|line| note(line)).collect())
}

#[test]
fn a_reproducer_makes_the_calls_that_its_driver_made() {
    let (subject, mut random, mut seen) = (witness(), Random(SEED), BTreeSet::new());
    for (plan, inputs) in
        [(subject.sequence(""), 14), (subject.entry("shelf_label"), 5), (subject.entry("shelf_put"), 3)]
    {
        build_driver(&subject, "driver", &plan);
        for _ in 0..inputs {
            let (calls, notes) = run(&subject, "driver", &random.input(&plan.schema()).encode(plan.layout()));
            let source = emit::reproducer(&plan, &Trace::read(&plan, &notes), &subject.library.api, &[]);
            build(&subject, "reproducer", &source, &[]);
            assert_eq!(run(&subject, "reproducer", &[]).0, calls, "{source}");
            seen.extend(calls.iter().map(|call| call.split(' ').next().unwrap().to_owned()));
        }
    }
    assert_eq!(seen.len(), subject.library.api.functions.len(), "only {seen:?} were compared");
}

#[test]
fn a_repair_leaves_the_other_calls_of_a_stored_input_alone() {
    let (subject, mut random) = (witness(), Random(SEED));
    let hints = "[functions.shelf_load]\nexclude = \"dropped\"\n[functions.book_rate]\nrequires = \"stars == 3\"";
    let plan = subject.sequence("");
    build_driver(&subject, "before", &plan);
    build_driver(&subject, "after", &subject.sequence(hints));
    let (mut dropped, mut kept) = (0, 0);
    for _ in 0..30 {
        let input = random.input(&plan.schema()).encode(plan.layout());
        let (before, _) = run(&subject, "before", &input);
        let repaired = |call: &&String| {
            call.starts_with("shelf_load") || (call.starts_with("book_rate") && call.split(' ').nth(2) != Some("3"))
        };
        let expected: Vec<_> = before.iter().filter(|call| !repaired(call)).cloned().collect();
        assert_eq!(run(&subject, "after", &input).0, expected);
        (dropped, kept) = (dropped + before.len() - expected.len(), kept + expected.len());
    }
    assert!(dropped > 20 && kept > 200, "{dropped} calls were dropped and {kept} kept");
}

#[test]
fn a_sequence_cannot_use_an_object_that_was_moved_or_freed() {
    let subject = witness();
    build_driver(&subject, "driver", &subject.sequence(""));
    let names = [
        "shelf_new",
        "book_new",
        "shelf_put",
        "book_free",
        "shelf_top",
        "shelf_put",
        "book_free",
        "shelf_free",
        "book_rate",
        "shelf_top",
    ];
    let (calls, _) = run(&subject, "driver", &sequence_of(&names));
    let made: Vec<_> = calls.iter().map(|call| call.split(' ').next().unwrap()).collect();
    assert_eq!(made, ["shelf_new", "book_new", "shelf_put", "shelf_top", "shelf_free"]);
}

#[test]
fn a_precondition_holds_on_every_round() {
    let folder = tempfile::tempdir().unwrap();
    let definitions = r#"static int count = 3;
        int left(void) { return count; }
        int take(void) { printf("%d\n", count--); return 1; }"#;
    let subject = improvised(folder.path(), "int left(void);\nint take(void);\n", definitions);
    let plan = subject.sequence("[functions.take]\nrepeats = '> 0'\nrequires = 'left() > 0'");
    build_driver(&subject, "driver", &plan);
    let (calls, notes) = run(&subject, "driver", &sequence_of(&["take"]));
    assert_eq!(calls, ["3", "2", "1"]);
    let source = emit::reproducer(&plan, &Trace::read(&plan, &notes), &subject.library.api, &[]);
    build(&subject, "reproducer", &source, &[]);
    assert_eq!(run(&subject, "reproducer", &[]).0, calls);
}

#[test]
fn a_sequence_keeps_any_number_of_rules_of_order() {
    let folder = tempfile::tempdir().unwrap();
    let each = |text: &dyn Fn(usize) -> String| (0..70).map(text).collect::<String>();
    let declarations = each(&|n| format!("void step{n}(void);\n"));
    let subject =
        improvised(folder.path(), &declarations, &each(&|n| format!("void step{n}(void) {{ puts(\"{n}\"); }}\n")));
    let after = |n| if n > 0 { "after = 'step0'" } else { "" };
    let hints = each(&|n| {
        format!("[functions.step{n}]\nnot_after = 'step{n}'\n{}\n", if n == 69 { "after = 'step68'" } else { after(n) })
    });
    build_driver(&subject, "driver", &subject.sequence(&hints));
    let input = sequence_of(&["step69", "step0", "step69", "step68", "step68", "step69", "step69", "step4"]);
    assert_eq!(run(&subject, "driver", &input).0, ["0", "68", "69", "4"]);
}
