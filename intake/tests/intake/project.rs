//! A temporary project, and ways to look at the bitcode that comes out of it.

use fuzzwright_intake::{Build, Error, Gathered, Toolchain, gather};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Project {
    pub root: PathBuf,
    pub toolchain: Toolchain,
    _folder: tempfile::TempDir,
}

impl Project {
    /// A library of two sources, `a.c` and `b.c`, which define `tiny_a` and `tiny_b`. Its path has a space and an accent.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("café au lait/tiny");
        let project = Self { root, toolchain: Toolchain::find().unwrap(), _folder: folder };
        project.write("tiny.h", "int tiny_a(const char *text);\nint tiny_b(int n);\n");
        project.write("helper.h", "#define STEP 3\n");
        project.write(
            "a.c",
            "#include \"tiny.h\"\nint tiny_a(const char *text) {\n  int sum = 0;\n\
             while (*text) if (*text++ == 'x') sum += tiny_b(sum);\n  return sum;\n}\n",
        );
        project.write("b.c", "#include \"tiny.h\"\n#include \"helper.h\"\nint tiny_b(int n) { return n + STEP; }\n");
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Runs a shell line that must succeed, with LLVM's tools on the path, and returns its output.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        let path = format!("{}:{}", self.toolchain.tool("").display(), std::env::var("PATH").unwrap());
        let output = Command::new("sh").args(["-ec", line]).current_dir(&self.root).env("PATH", path).output().unwrap();
        assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn gather(&self, inputs: &[&str]) -> Result<Gathered, Error> {
        self.gather_with(inputs, &Build::default())
    }

    pub fn gather_with(&self, inputs: &[&str], build: &Build) -> Result<Gathered, Error> {
        let inputs: Vec<PathBuf> = inputs.iter().map(|input| self.path(input)).collect();
        gather(&inputs, build, &self.toolchain, &self.root.with_file_name("scratch"))
    }

    /// The external functions that a module defines, sorted.
    pub fn functions(&self, bitcode: &Path) -> Vec<String> {
        let listing = self.sh(&format!("llvm-nm --extern-only --format=posix '{}'", bitcode.display()));
        listing.lines().filter_map(|line| Some(line.split_once(" T ")?.0.to_string())).collect()
    }

    /// Links the library with a `main` that has this body, as a driver would be, and runs it.
    #[track_caller]
    pub fn run_with(&self, gathered: &Gathered, body: &str) {
        self.write("use.c", format!("#include \"tiny.h\"\nint main(void) {{ {body} }}"));
        let folders = gathered.build.library_dirs.iter().map(|folder| format!(" '-L{}'", folder.display()));
        let flags: String = folders.chain(gathered.build.libraries.iter().map(|name| format!(" -l{name}"))).collect();
        self.sh(&format!("clang -fuse-ld=lld use.c '{}' {flags} -o use && ./use", gathered.bitcode.display()));
    }
}
