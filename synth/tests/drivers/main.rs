//! Entry and sequence drivers, from a library's source to running C.

mod codecs;
mod meaning;
mod rules;
mod verifier;

use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::library::Library;
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_synth::plan::{DriverKind, Plan, When};
use fuzzwright_synth::planner::{self, Planned, Request};
use fuzzwright_synth::{emit, verify};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A library in `test-libs/`, analyzed.
struct Subject {
    folder: PathBuf,
    scratch: TempDir,
    toolchain: Toolchain,
    library: Library,
    contracts: Contracts,
}

fn test_libs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../test-libs").canonicalize().unwrap()
}

impl Subject {
    fn new(name: &str) -> Self {
        let (folder, scratch) = (test_libs().join(name), TempDir::new().unwrap());
        let source = ["lib.c", "lib.cc"].map(|file| folder.join(file)).into_iter().find(|file| file.exists()).unwrap();
        let toolchain = Toolchain::find().unwrap();
        let mut subject =
            Self { folder, scratch, toolchain, library: Library::default(), contracts: Contracts::default() };
        subject.clang(&[
            "-g",
            "-O1",
            "-fno-inline-functions",
            "-emit-llvm",
            "-c",
            "-o",
            "lib.bc",
            source.to_str().unwrap(),
        ]);
        let build = Build { headers: vec![subject.folder.join("include")], ..Build::default() };
        (subject.library, subject.contracts) =
            fuzzwright_analyzer::analyze(&subject.scratch.path().join("lib.bc"), &build, &subject.toolchain).unwrap();
        subject.write(emit::HEADER_NAME, emit::HEADER);
        subject
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.scratch.path().join(file), text).unwrap();
    }

    fn clang(&self, args: &[impl AsRef<OsStr>]) {
        let mut clang = Command::new(self.toolchain.tool("clang"));
        let done =
            clang.current_dir(&self.scratch).arg("-I").arg(self.folder.join("include")).args(args).output().unwrap();
        assert!(done.status.success(), "{}: {}", self.folder.display(), String::from_utf8_lossy(&done.stderr));
    }

    fn plan(&self, entries: &[&str], hints: &str) -> Planned {
        let mut contracts = self.contracts.clone();
        contracts.overlay(&Contracts::from_toml(hints, &self.library.api).unwrap());
        let entries = entries.iter().map(|entry| entry.to_string()).collect();
        planner::plan(&self.library, &contracts, &Request { entries, entry: true, sequence: true, keep: Vec::new() })
    }

    fn entry(&self, entry: &str) -> Plan {
        self.plan(&[entry], "").plans.into_iter().find(|plan| plan.kind == DriverKind::Entry).unwrap()
    }

    fn sequence(&self, hints: &str) -> Plan {
        self.plan(&[], hints).plans.into_iter().find(|plan| plan.kind == DriverKind::Sequence).unwrap()
    }
}

#[test]
fn every_known_library_gets_valid_plans_that_compile_without_warnings() {
    let cases = fs::read_dir(test_libs().join("cases")).unwrap().map(|entry| entry.unwrap().path());
    for case in cases.filter(|path| path.is_dir()) {
        let subject = Subject::new(case.to_str().unwrap());
        let plans = subject.plan(&[], "").plans;
        assert_eq!(plans, subject.plan(&[], "").plans, "planning is deterministic");
        let mut args = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror"].map(str::to_owned).to_vec();
        assert!(plans.iter().any(|plan| plan.kind == DriverKind::Sequence));
        // The sequence driver makes every call, and the first entry driver shows the other frame.
        for (index, plan) in plans.iter().enumerate() {
            assert_eq!(verify::verify(plan), [""; 0], "{plan}");
            assert_eq!(*plan, serde_json::from_str(&serde_json::to_string(plan).unwrap()).unwrap());
            if index == 0 || plan.kind == DriverKind::Sequence {
                args.push(format!("{}.{}", plan.name, plan.extension()));
                subject.write(&args[args.len() - 1], &emit::driver(plan, &subject.library.api));
            }
        }
        let standards = if plans[0].extension() == "c" { &["-std=c99", "-std=c11"][..] } else { &["-std=c++17"] };
        standards.iter().for_each(|standard| subject.clang(&[&args[..], &[standard.to_string()]].concat()));
    }
}

fn required_steps(plan: &Plan) -> Vec<&str> {
    let steps = plan.chains[0].steps.iter().filter(|step| step.when == When::Always);
    steps.map(|step| plan.call(step.call).label.as_str()).collect()
}

#[test]
fn an_entry_gets_its_producer_and_its_destructor() {
    let subject = Subject::new("cases/14-compile-match-free");
    let plan = subject.entry("wild_match");
    assert_eq!(required_steps(&plan), ["wild_compile", "wild_match"]);
    assert_eq!(plan.symbols(), ["wild_compile", "wild_free", "wild_match"]);
}

#[test]
fn a_setter_comes_before_the_entry_as_an_option() {
    let plan = Subject::new("cases/15-option-enum").entry("quoter_escape");
    let steps: Vec<_> =
        plan.chains[0].steps.iter().map(|step| (plan.call(step.call).label.as_str(), step.when)).collect();
    assert_eq!(steps[..2], [("quoter_new", When::Always), ("quoter_set_style", When::IfAsked)]);
}

#[test]
fn a_function_whose_object_nothing_makes_is_skipped_with_the_reason() {
    let planned = Subject::new("cases/14-compile-match-free").plan(&[], "[functions.wild_compile]\nexclude = \"slow\"");
    assert_eq!(planned.skipped["wild_compile"], "slow");
    assert_eq!(planned.skipped["wild_match"], "no function that can be called makes a `struct wild_pattern` for `pat`");
}

#[test]
fn a_factory_may_leave_its_object_in_a_smart_pointer() {
    let subject = Subject::new("factory");
    let plan = subject.entry("Counter::feed");
    assert_eq!(required_steps(&plan), ["open_counter", "Counter::feed"]);
    subject.write("driver.cc", &emit::driver(&plan, &subject.library.api));
    subject.clang(&["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "driver.cc"]);
}

#[test]
fn the_input_may_choose_another_producer() {
    let believed = fs::read_to_string(test_libs().join("blame/believed.toml")).unwrap();
    let plan = Subject::new("blame").plan(&["port_read"], &believed).plans.remove(0);
    let steps = plan.chains[0].steps.iter().filter(|step| !step.makes.is_empty()).take(2);
    let producers: Vec<_> = steps.map(|step| (plan.call(step.call).label.as_str(), step.when)).collect();
    assert_eq!(producers, [("port_writer", When::Instead), ("port_reader", When::Always)]);
    assert_eq!(verify::verify(&plan), [""; 0]);
}

#[test]
fn public_globals_serve_as_objects() {
    let subject = Subject::new("globals");
    assert_eq!(required_steps(&subject.entry("digest_bytes")).len(), 2);
    let source = emit::driver(&subject.sequence(""), &subject.library.api);
    assert!(source.contains("= (&digest_sum);") && source.contains("= (&digest_xor);"), "{source}");
    subject.write("driver.c", &source);
    subject.clang(&["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "driver.c"]);
}

#[test]
fn a_driver_implements_interfaces_and_releases_what_callbacks_are_given() {
    let subject = Subject::new("factory");
    assert_eq!(required_steps(&subject.entry("split_words")), ["harness_Listener", "split_words"]);
    let source = emit::driver(&subject.sequence(""), &subject.library.api);
    assert!(source.contains("bool word(const std::string &) const noexcept override { return true; }"), "{source}");
    assert!(source.contains("if (token) token_free(token);") && !source.contains("harness_Counter"), "{source}");
    subject.write("driver.cc", &source);
    subject.clang(&["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "driver.cc"]);
}
