//! Bad input gives exit status 2 and one message with the cause and the cure.

mod common;

use common::{Done, Folder};

#[test]
fn a_file_that_is_no_library_is_refused_and_leaves_no_workspace() {
    let folder = Folder::new(&[]);
    let bitcode = std::fs::read(folder.path("memo.bc")).unwrap();
    folder.write("empty.bc", "");
    folder.write("cut.bc", &bitcode[..bitcode.len() / 2]);
    folder.write("text.bc", "some notes\n");
    for file in ["missing.bc", "empty.bc", "cut.bc", "text.bc"] {
        folder.run(&format!("run {file}")).expect_error(&[file]);
        assert!(!folder.path("fuzzwright-out").exists());
    }
}

#[test]
fn bad_flags_are_named() {
    let folder = Folder::new(&[]);
    folder.write("hints.toml", "this is not TOML\n");
    for (flags, words) in [
        ("--entry memo_lod", &["memo_lod", "did you mean `memo_load`"][..]),
        ("--entry read_number --kind entry", &["not public", "--kind lazy"]),
        ("--hints nowhere.toml", &["nowhere.toml"]),
        ("--hints hints.toml", &["hints.toml"]),
        ("--seeds nowhere", &["nowhere", "does not exist"]),
        ("--headers nowhere", &["nowhere"]),
        ("--time soon", &["--time", "90s"]),
        ("--jobs 0", &["--jobs"]),
        ("--schedule fast", &["uniform, reach"]),
    ] {
        folder.run(&format!("run memo.bc --headers include {flags}")).expect_error(words);
    }
}

#[test]
fn what_does_not_link_is_named_with_the_flag_that_cures_it() {
    let folder = Folder::new(&["-DUNDEFINED"]);
    folder.run("run memo.bc --headers include").expect_error(&["undefined", "from_another_library", "-l"]);
    folder.run("run memo.bc --headers include -l no_such_thing").expect_error(&["no_such_thing", "-L"]);
}

#[test]
fn a_missing_compiler_is_named() {
    let folder = Folder::new(&[]);
    let output = folder.command("run memo.bc").env("FUZZWRIGHT_LLVM", folder.path("include")).output().unwrap();
    Done::of(output).expect_error(&["FUZZWRIGHT_LLVM"]);
}

#[test]
fn a_folder_that_is_no_workspace_is_left_alone() {
    let folder = Folder::new(&[]);
    folder.run("run memo.bc --out include").expect_error(&["include", "not a fuzzwright workspace"]);
    for command in [
        "fuzz include",
        "trial include",
        "report include",
        "export include --to x",
        "repro include 12",
        "replay include",
    ] {
        folder.run(command).expect_error(&["not a fuzzwright workspace"]);
    }
    folder.run("fuzz nowhere").expect_error(&["no workspace at nowhere"]);
    assert_eq!(std::fs::read_dir(folder.path("include")).unwrap().count(), 1);
}

#[test]
fn terminal_controls_in_a_librarys_names_are_escaped_and_json_keeps_their_values() {
    let (folder, name) = (Folder::new(&[]), "odd\x1b[2J\u{9b}\u{202e}");
    folder.write(&format!("odd/{name}.c"), format!("#include \"{name}.h\"\nint first(int *p) {{ return *p; }}"));
    folder.write(&format!("odd/{name}.h"), "int first(int *p);");
    let [table, json] = ["rank odd", "rank odd --json"].map(|command| folder.run(command).expect(0, "first"));
    for text in [&table.stdout, &table.stderr, &json.stdout] {
        assert!(text.contains("odd\\u") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    let ranking: serde_json::Value = serde_json::from_str(&json.stdout).unwrap();
    assert!(ranking["functions"][0]["location"]["file"].as_str().unwrap().ends_with(&format!("{name}.c")));
}

#[test]
fn a_module_that_verifies_and_then_makes_llvm_fail_is_called_damaged() {
    let folder = Folder::new(&[]);
    let function = "define i32 @f(ptr %p) \"target-cpu\"=\"i386\" { %v = load i32, ptr %p ret i32 %v }";
    folder.write("odd.ll", format!("target triple = \"x86_64-unknown-linux-gnu\"\n{function}"));
    folder.run("synth odd.ll").expect_error(&["damaged", "again"]);
}
