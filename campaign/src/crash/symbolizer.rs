//! Turns addresses into functions and source lines, with one long-lived `llvm-symbolizer` outside the sandbox.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use fuzzwright_model::crash::{Frame, SanitizerReport, offset_in};
use serde::Deserialize;

/// The symbolizer keeps each binary's debug information in memory, so it is restarted after this many.
const MAX_OPEN_BINARIES: usize = 16;

pub struct Symbolizer {
    program: PathBuf,
    server: Option<Server>,
    cache: HashMap<(Version, u64), Vec<Frame>>,
}

/// Tells a binary from an earlier one at the same path: its device, inode, size and time of change.
type Version = [u64; 5];

impl Symbolizer {
    /// `program` is `llvm-symbolizer`. It starts on first use.
    pub fn new(program: &Path) -> Self {
        Self { program: program.into(), server: None, cache: HashMap::new() }
    }

    /// The frames at each of a report's addresses, innermost first. An address in inlined code gives several.
    pub fn frames(&mut self, binary: &Path, pcs: &[u64]) -> Result<Vec<Frame>> {
        let file = fs::metadata(binary).with_context(|| format!("cannot read {}", binary.display()))?;
        let version = [file.dev(), file.ino(), file.size(), file.mtime() as u64, file.mtime_nsec() as u64];
        let mut frames = Vec::new();
        for &pc in pcs {
            if !self.cache.contains_key(&(version, pc)) {
                let found = self
                    .look_up(binary, version, pc)
                    .with_context(|| format!("{} could not symbolize {}", self.program.display(), binary.display()))?;
                self.cache.insert((version, pc), found);
            }
            frames.extend_from_slice(&self.cache[&(version, pc)]);
        }
        Ok(frames)
    }

    /// The report's text, with functions and source lines in place of addresses.
    pub fn render(&mut self, binary: &Path, report: &SanitizerReport) -> Result<String> {
        let name = binary.file_name().unwrap_or_default().to_string_lossy();
        let mut text = String::new();
        let mut number = 0;
        for line in report.text.lines() {
            let line = line.split(" (BuildId: ").next().unwrap_or(line);
            if line.starts_with("SUMMARY: ") {
                writeln!(text, "{}", line.split(" (/").next().unwrap_or(line))?;
            } else if !line.trim_start().starts_with('#') {
                number = 0;
                writeln!(text, "{line}")?;
            } else {
                let frames = self.frames(binary, offset_in(line, &name).as_slice())?;
                let mut places: Vec<String> = frames.iter().filter_map(describe).collect();
                if places.is_empty() {
                    places.push(line.find('(').map_or(line, |module| &line[module..]).to_owned());
                }
                for place in places {
                    writeln!(text, "    #{number} {place}")?;
                    number += 1;
                }
            }
        }
        Ok(text)
    }

    fn look_up(&mut self, binary: &Path, version: Version, pc: u64) -> Result<Vec<Frame>> {
        let usable = |server: &Server| match server.opened.get(binary) {
            Some(&opened) => opened == version,
            None => server.opened.len() < MAX_OPEN_BINARIES,
        };
        let mut server = self.server.take().filter(usable).map_or_else(|| Server::start(&self.program), Ok)?;
        server.opened.insert(binary.into(), version);
        let frames = server.ask(binary, pc)?;
        self.server = Some(server);
        Ok(frames)
    }
}

fn describe(frame: &Frame) -> Option<String> {
    let Frame { function, file, line, .. } = frame;
    (!function.is_empty()).then(|| if *line == 0 { function.clone() } else { format!("{function} {file}:{line}") })
}

/// The process ends by itself when its input closes, so it cannot outlive us.
struct Server {
    child: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    opened: HashMap<PathBuf, Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(default)]
    symbol: Vec<SymbolizedLine>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SymbolizedLine {
    function_name: String,
    file_name: String,
    line: u32,
}

impl Server {
    fn start(program: &Path) -> Result<Self> {
        let mut child = Command::new(program)
            .args(["--output-style=JSON", "--inlines", "--no-demangle", "--no-debuginfod"])
            .env_remove("LLVM_SYMBOLIZER_OPTS")
            // Out of reach of Ctrl-C, after which the campaign still has findings to write up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (questions, answers) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        Ok(Self { child, questions, answers: BufReader::new(answers), opened: HashMap::new() })
    }

    fn ask(&mut self, binary: &Path, pc: u64) -> Result<Vec<Frame>> {
        let path = binary.to_string_lossy();
        let quote = if path.contains('"') { '\'' } else { '"' };
        self.questions.write_all(format!("CODE {quote}{path}{quote} {pc:#x}\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let locations = serde_json::from_str::<Answer>(&line)?.symbol;
        let count = locations.len();
        let frames = locations.into_iter().enumerate().map(|(index, location)| Frame {
            // Linking tells static functions with one name apart by a numeric suffix.
            function: fuzzwright_analyzer::demangle(location.function_name.split('.').next().unwrap_or_default()),
            symbol: location.function_name,
            file: location.file_name,
            line: location.line,
            inlined: index + 1 < count,
        });
        Ok(frames.collect())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
