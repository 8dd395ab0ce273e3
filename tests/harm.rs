//! An input must not get to name a file or a command, under us or in an exported harness.
//!
//! Harnesses run in the sandbox here, and what they aim at is inside its writable folder. So only their own confinement
//! protects it.

mod common;

use common::{Folder, succeed, tool};
use fuzzwright_campaign::process::{Finished, Sandbox};
use std::process::Command;
use std::time::Duration;

const RUN: &str = "run shelf.c --headers shelf.h --out out --kind entry --entry shelf_take --entry shelf_script";

fn run(folder: &Folder, program: &str, args: &[&str], input: &str) -> Finished {
    folder.write("scratch/input", input);
    folder.write("scratch/precious", "P");
    let args: Vec<_> = args.iter().map(Into::into).collect();
    Sandbox::new().unwrap().run(&folder.path(program), &args, &folder.path("scratch"), Duration::from_secs(60)).unwrap()
}

#[test]
fn a_name_gets_its_role_and_a_document_that_names_files_is_confined() {
    let folder = Folder::of("conduct");
    folder.write("seeds/read", "rsome-file");
    let text = |name: &str| std::fs::read_to_string(folder.path(name)).unwrap_or_default();
    let watched = || text("out/learned.toml").contains("label") && text("out/state.json").contains("bytes in `data`");
    folder.start(&format!("{RUN} --seeds seeds")).until(|_| watched()).stop().expect(0, "no bug");
    assert!(text("out/learned.toml").contains("path"), "{}", text("out/learned.toml"));

    let said = folder.run("export out --to fuzz --all").expect(0, "bytes in `data` of shelf_script became").stdout;
    let is_confined = |file: &str| {
        let mut lines = said.lines().skip_while(|line| !line.trim_start().starts_with(file));
        lines.nth(1).unwrap().contains("even for reading")
    };
    assert_eq!(["entry_shelf_script.c", "entry_shelf_take.c"].map(is_confined), [true, false], "{said}");
    // It is a file to read or one to write, by which use of the name is seen first.
    let source = folder.read("fuzz/entry_shelf_take.c");
    assert!(source.contains("fw_path(") || source.contains("fw_output_path("), "{source}");

    let build = |out: &str, flags: &[&str]| {
        let usual = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O1", "-fsanitize=address,fuzzer", "-I.", "-DOVERRUN"];
        let files = ["fuzz/entry_shelf_script.c", "shelf.c", "-o", out];
        succeed(tool("clang").args(usual).args(flags).args(files).current_dir(folder.path("")));
    };
    build("confined", &[]);
    build("unconfined", &["-DFW_UNCONFINED"]);
    for (script, unconfined, confined) in [("dprecious", 0, -1), ("rprecious", 80, -1), ("tP", 80, 80)] {
        for (program, result) in [("unconfined", unconfined), ("confined", confined)] {
            let log = run(&folder, program, &["input"], script).stderr;
            assert!(log.contains(&format!("result {result}\n")), "{program} on {script}: {log}");
            assert_eq!(folder.path("scratch/precious").exists(), (program, script) != ("unconfined", "dprecious"));
        }
    }

    // libFuzzer must still be able to save a crash, which it does while the input is running.
    folder.write("scratch/corpus/overrun", "!x");
    run(&folder, "confined", &["corpus"], "");
    run(&folder, "confined", &["-exact_artifact_path=saved", "corpus"], "");
    let names = std::fs::read_dir(folder.path("scratch")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("crash-")).count(), 1);
    assert_eq!(folder.read("scratch/saved"), "!x");

    for compiler in [&mut Command::new("gcc"), tool("clang++").args(["-x", "c++", "-std=c++11"])] {
        folder.write("header.c", "#include \"fuzz/fuzzwright.h\"\n");
        succeed(compiler.args(["-c", "-O2", "-Wall", "-Werror", "header.c"]).current_dir(folder.path("")));
    }
}
