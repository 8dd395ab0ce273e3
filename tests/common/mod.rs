//! Runs the `fuzzwright` command on `test-libs/campaign`, in a folder of its own.
//!
//! No test counts on the machine's speed. A campaign is given far more time than it needs, and is stopped when its report
//! shows what the test is waiting for.

#![allow(dead_code, reason = "each test file uses a part")]

use fuzzwright_campaign::workspace::corpus::Corpus;
use fuzzwright_intake::Toolchain;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// How long to wait for something before calling it a failure.
const PATIENCE: Duration = Duration::from_secs(300);

/// The quickest campaign that finds the library's bug: one driver, with samples.
pub const RUN: &str = "run memo.bc --headers include --seeds seeds --out out --entry memo_load --kind entry";

pub struct Folder(tempfile::TempDir);

/// How a command ended.
#[derive(Debug)]
pub struct Done {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A campaign under way. Dropping it kills it.
pub struct Running<'a> {
    folder: &'a Folder,
    child: Child,
}

pub fn tool(name: &str) -> Command {
    Command::new(Toolchain::find().unwrap().tool(name))
}

pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn wait_for(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The elements of one of a report's lists.
pub fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report[name].as_array().unwrap()
}

pub fn has_bug(report: &Value) -> bool {
    list(report, "findings").iter().any(|finding| finding["verdict"] == "bug")
}

pub fn covers(report: &Value, function: &str) -> bool {
    list(report, "functions").iter().any(|row| row["name"] == function && row["covered"] == true)
}

impl Done {
    pub fn of(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn expect(self, status: i32, in_stdout: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stdout.contains(in_stdout),
            "wanted {status}, {in_stdout:?}: {self:#?}"
        );
        self
    }

    /// Checks for exit status 2, no result, and one error that has all of these words.
    #[track_caller]
    pub fn expect_error(self, words: &[&str]) {
        let errors: Vec<_> = self.stderr.lines().filter(|line| line.starts_with("error: ")).collect();
        let named = errors.len() == 1 && words.iter().all(|word| errors[0].contains(word));
        assert!(self.status == Some(2) && self.stdout.is_empty() && named, "wanted an error with {words:?}: {self:#?}");
    }
}

impl Folder {
    /// Holds the library's files, and `memo.bc` built with these flags.
    pub fn new(flags: &[&str]) -> Self {
        let folder = Self::of("campaign");
        folder.build("memo.bc", flags);
        folder
    }

    /// Holds the files of one of the folders in `test-libs`.
    pub fn of(name: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("test-libs").join(name).join(".");
        succeed(Command::new("cp").arg("-r").arg(library).arg(folder.path("")));
        folder
    }

    /// One whose workspace `out` holds the library's bug, with that finding's id.
    pub fn with_bug() -> (Self, String) {
        let folder = Self::new(&[]);
        folder.start(RUN).until(|report| has_bug(report) && covers(report, "read_number")).stop().expect(1, "1 bug");
        let id = folder.report()["findings"][0]["id"].as_str().unwrap().to_owned();
        (folder, id)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn build(&self, out: &str, flags: &[&str]) {
        let usual = ["-c", "-emit-llvm", "-g", "-O1", "-fno-inline-functions", "-Iinclude", "memo.c", "-o", out];
        succeed(tool("clang").args(usual).args(flags).current_dir(self.path("")));
    }

    /// The command with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fuzzwright"));
        command.args(arguments.split(' ')).current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &str) -> Done {
        Done::of(self.command(arguments).output().unwrap())
    }

    /// Starts `run` or `fuzz`, with time to spare.
    pub fn start(&self, arguments: &str) -> Running<'_> {
        self.spawn(self.command(arguments))
    }

    pub fn spawn(&self, mut command: Command) -> Running<'_> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        command.args(["--time", "1h", "--jobs", "1", "--seed", "1"]).stdout(stdout).stderr(stderr);
        Running { folder: self, child: command.spawn().unwrap() }
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.run("report out --json").expect(0, "").stdout).unwrap()
    }

    /// Every input in the workspace, with its driver.
    pub fn inputs(&self) -> BTreeSet<(PathBuf, Vec<u8>)> {
        let mut inputs = BTreeSet::new();
        for driver in fs::read_dir(self.path("out/drivers")).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if driver.is_dir() {
                let corpus = Corpus::load(&driver.join("corpus.log"), 0).unwrap();
                inputs.extend(corpus.all().map(|input| (driver.clone(), input.to_vec())));
            }
        }
        inputs
    }

    /// The processes that work in this folder.
    pub fn processes(&self) -> usize {
        let root = self.path("").canonicalize().unwrap();
        let folders =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read_link(entry.path().join("cwd")).ok());
        folders.filter(|folder| folder.starts_with(&root)).count()
    }
}

impl Running<'_> {
    /// Waits until the campaign has printed these words as progress.
    pub fn until_it_says(mut self, words: &str) -> Self {
        wait_for(words, || {
            self.assert_alive();
            self.folder.read("stderr").contains(words)
        });
        self
    }

    /// Waits until drivers are running and the report passes a test.
    pub fn until(self, wanted: impl Fn(&Value) -> bool) -> Self {
        let mut running = self.until_it_says("inputs/s");
        wait_for("the report", || {
            running.assert_alive();
            wanted(&running.folder.report())
        });
        running
    }

    fn assert_alive(&mut self) {
        assert!(self.child.try_wait().unwrap().is_none(), "the campaign ended early: {}", self.folder.read("stderr"));
    }

    /// Ends it as Ctrl-C does.
    pub fn stop(mut self) -> Done {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(self.child.id() as libc::pid_t, libc::SIGINT) };
        let status = self.child.wait().unwrap();
        assert_eq!(status.signal(), None);
        Done { status: status.code(), stdout: self.folder.read("stdout"), stderr: self.folder.read("stderr") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
