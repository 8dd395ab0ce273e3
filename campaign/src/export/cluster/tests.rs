//! Exports small libraries, and runs each `build.sh` on a copy of the source in another place.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fuzzwright_intake::{Recorded, Toolchain};

use super::tree::public_address;
use super::{clusterfuzzlite, oss_fuzz, seeds};
use crate::export::{Bundle, File, Harness};

/// The library compiles only with the service's flags, and has what clang takes for errors unless told otherwise.
const LIBRARY: &str = "#include \"answer.h\"\nstatic untyped; static char *pointer = 1;\n\
                       int answer(void) { return undeclared(); }\nint undeclared(void) { return FROM_CFLAGS; }\n";
const HARNESS: &str = "#include \"shared.h\"\n#include <answer.h>\nint main(void) { return answer() + sizeof WORD; }\n";
const STUBBORN_MAKEFILE: &str =
    "CC = gcc\nCFLAGS = -Iinclude\nlibanswer.so: src/answer.o\n\t$(CC) -shared -Wl,-soname,$@ -o $@ $^\n";
const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.10)\nproject(answer C)\noption(WANTED \"\" OFF)\n\
                           if(WANTED)\nadd_library(answer src/answer.c)\ntarget_include_directories(answer PUBLIC include)\nendif()\n";

fn write(folder: &Path, files: impl IntoIterator<Item = File>) {
    for File { path, bytes, .. } in files {
        fs::create_dir_all(folder.join(&path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), bytes).unwrap();
    }
}

fn write_source(root: &Path) {
    let files = [
        ("src/answer.c", LIBRARY),
        ("include/answer.h", "int answer(void);\n"),
        ("Makefile", STUBBORN_MAKEFILE),
        ("CMakeLists.txt", CMAKE_LISTS),
    ];
    write(root, files.map(|(path, text)| File::new(path, text)));
}

fn bundle(root: &Path, recorded: Option<Recorded>) -> Bundle {
    let harness =
        Harness { name: "ask".to_owned(), extension: "c".to_owned(), source: HARNESS.to_owned(), ..Harness::default() };
    let mut bundle = Bundle {
        library: "answer".to_owned(),
        harnesses: vec![harness],
        header: ("shared.h".to_owned(), String::new()),
        compile_flags: vec![format!("-I{}/include", root.display()), "-DWORD=\"it's $(x)\"".to_owned()],
        sources: vec![root.join("build/../src/answer.c"), root.join("include/answer.h")],
        recorded,
        ..Bundle::default()
    };
    bundle.build.headers = vec![root.join("include")];
    bundle.build.libraries = vec!["m".to_owned()];
    bundle
}

fn run_script(scratch: &Path) -> Output {
    let mut command = Command::new("bash");
    command.arg(scratch.join("src/build.sh")).current_dir(scratch);
    command.envs([("CXX", "g++"), ("CFLAGS", "-fPIC -DFROM_CFLAGS=32"), ("LIB_FUZZING_ENGINE", "-lc")]);
    command.env("CC", Toolchain::find().unwrap().tool("clang"));
    command.env("SRC", scratch.join("src")).env("OUT", scratch.join("out")).env("WORK", scratch).output().unwrap()
}

/// `record` is given the user's source tree and a folder beside it, and says how the library was built.
fn check_build(record: impl FnOnce(&Path, &Path) -> Option<Recorded>) {
    let scratch = tempfile::tempdir().unwrap();
    let (scratch, home) = (scratch.path(), scratch.path().join("the user's"));
    let root = home.join("answer");
    write_source(&root);
    let files = oss_fuzz(&bundle(&root, record(&root, &home.join("answer-build"))));
    assert!(files.iter().all(|file| !String::from_utf8_lossy(&file.bytes).contains("the user")));
    fs::remove_dir_all(home).unwrap();
    write(&scratch.join("src"), files);

    let refused = run_script(scratch);
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("is not the source tree"));
    write_source(&scratch.join("src/answer"));
    let built = run_script(scratch);
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    fs::rename(scratch.join("out"), scratch.join("moved")).unwrap();
    fs::remove_dir_all(scratch.join("src")).unwrap();
    assert_eq!(Command::new(scratch.join("moved/ask")).status().unwrap().code(), Some(42));
    assert!(
        ["ask.dict", "ask.options", "ask_seed_corpus.zip"]
            .iter()
            .all(|name| scratch.join("moved").join(name).is_file())
    );
}

fn recorded(command: &[&str], directory: &Path, source_dir: &Path, library: PathBuf) -> Option<Recorded> {
    let command = command.iter().map(|&word| word.to_owned()).collect();
    Some(Recorded { command, directory: directory.into(), source_dir: source_dir.into(), libraries: vec![library] })
}

#[test]
fn sources_are_compiled_when_no_build_was_recorded() {
    check_build(|_, _| None);
}

#[test]
fn a_makefile_that_sets_its_own_compiler_gets_the_services() {
    check_build(|root, _| recorded(&["make", "CC=/nowhere/cc"], root, root, root.join("libanswer.so")));
}

#[test]
fn a_build_folder_is_configured_again_with_the_users_options() {
    check_build(|root, built| {
        let cache =
            format!("WANTED:BOOL=ON\nBUILD_SHARED_LIBS:BOOL=ON\nCMAKE_HOME_DIRECTORY:INTERNAL={}\n", root.display());
        write(built, [File::new("CMakeCache.txt", cache)]);
        recorded(&["cmake", "--build", "."], built, root, built.join("libanswer.so.1"))
    });
}

#[test]
fn only_oss_fuzz_clones_the_repository() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("answer-1.0");
    write(&root, [File::new(".git/config", "[remote \"origin\"]\n\turl = git@example.org:team/answer.git\n")]);
    let text = |files: Vec<File>, name: &str| {
        String::from_utf8(files.into_iter().find(|file| file.path == Path::new(name)).unwrap().bytes).unwrap()
    };
    let bundle = bundle(&root, None);
    assert!(text(oss_fuzz(&bundle), "Dockerfile").contains(" https://example.org/team/answer.git $SRC/answer-1-0\n"));
    assert!(text(oss_fuzz(&bundle), "project.yaml").starts_with("homepage: \"https://example.org/team/answer\"\n"));
    assert!(text(clusterfuzzlite(&bundle), "Dockerfile").contains("COPY . $SRC/answer-1-0\n"));
    assert_eq!(text(clusterfuzzlite(&bundle), "project.yaml"), "language: c\n");
}

#[test]
fn what_is_committed_to_oss_fuzz_passes_its_checks_and_builds() {
    let scratch = tempfile::tempdir().unwrap();
    let (scratch, root) = (scratch.path(), scratch.path().join("src/answer"));
    write_source(&root);
    let (seeds, committed): (Vec<_>, Vec<_>) =
        oss_fuzz(&bundle(&root, None)).into_iter().partition(|file| file.path.starts_with("seeds"));
    assert!(committed.iter().all(|file| file.path.extension() != Some("zip".as_ref())));
    write(&scratch.join("src"), committed);
    let has_line = |name: &str, line: &str| {
        fs::read_to_string(scratch.join("src").join(name)).unwrap().lines().any(|found| found == line)
    };
    assert!(has_line(".gitignore", "/seeds/") && has_line("project.yaml", "base_os_version: ubuntu-24-04"));
    assert!(has_line("Dockerfile", "FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04"));

    let bare = run_script(scratch);
    assert!(bare.status.success() && String::from_utf8_lossy(&bare.stderr).contains("ask starts with no seeds"));
    write(&root.join("fuzz"), seeds);
    assert!(run_script(scratch).status.success() && scratch.join("out/ask_seed_corpus.zip").is_file());
}

#[test]
fn a_remote_loses_its_credentials_and_a_local_one_is_not_used() {
    let address = |url| public_address(&format!("[remote \"origin\"]\n\turl = {url}\n[branch \"main\"]\n"));
    assert_eq!(address("https://me:secret@example.org/a/b").as_deref(), Some("https://example.org/a/b"));
    assert_eq!(address("ssh://git@example.org:2222/a/b.git").as_deref(), Some("https://example.org/a/b.git"));
    assert_eq!(["/srv/b.git", "file:///srv/b", "https://example.org/$(x)"].map(address), [None, None, None]);
}

#[test]
fn another_program_can_read_the_seed_corpus() {
    let scratch = tempfile::tempdir().unwrap();
    write(scratch.path(), [File::new("seeds.zip", seeds::archive(&[b"abc".to_vec(), Vec::new(), b"abc".to_vec()]))]);
    let status = Command::new("python3")
        .args(["-m", "zipfile", "-e", "seeds.zip", "seeds"])
        .current_dir(scratch.path())
        .status();
    assert!(status.unwrap().success());
    assert_eq!(fs::read_dir(scratch.path().join("seeds")).unwrap().count(), 2);
    assert_eq!(fs::read(scratch.path().join("seeds/a9993e364706816aba3e25717850c26c9cd0d89d")).unwrap(), b"abc");
}
