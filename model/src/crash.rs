//! Parses the unsymbolized reports of ASan and LSan, and the runtime's own, which have the same form.
//!
//! The log also holds whatever the library printed, so every step looks for its own landmarks and skips the rest.

use serde::{Deserialize, Serialize};
use std::path::Path;

/// What one sanitizer report says. Addresses in stacks are relative to the binary, innermost first; frames in shared
/// libraries are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SanitizerReport {
    /// The sanitizer's word, such as `heap-buffer-overflow`, `SEGV`, `ABRT` or `double-free`; or else `memory-leak`,
    /// `timeout` or `exit`.
    pub kind: String,
    /// The first bad byte, or the pointer that was wrongly freed.
    pub address: Option<u64>,
    pub write: bool,
    pub access_size: Option<u64>,
    /// The object that the address is in or nearest to.
    pub region: Option<Region>,
    /// For a leak, the same as `allocated_by`.
    pub stack: Vec<u64>,
    pub freed_by: Vec<u64>,
    pub allocated_by: Vec<u64>,
    /// Each group of leaked blocks, if LSan was asked for their addresses.
    pub leaks: Vec<Leak>,
    /// The condition of the `assert` that failed.
    pub assertion: Option<String>,
    /// The type of the C++ exception that nothing caught.
    pub exception: Option<String>,
    /// The report, without the dumps of registers and shadow memory.
    pub text: String,
}

/// Leaked blocks that were allocated in one place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leak {
    /// No other leaked block points to them.
    pub direct: bool,
    pub stack: Vec<u64>,
    /// The address and size of each.
    pub blocks: Vec<(u64, u64)>,
}

impl Leak {
    pub fn holds(&self, address: u64) -> bool {
        self.blocks
            .iter()
            .any(|(start, size)| address.checked_sub(*start).is_some_and(|offset| offset < (*size).max(1)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub size: u64,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Heap,
    Stack,
    Global(String),
}

/// One function on a stack, once it has been symbolized.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled. Empty if unknown.
    pub function: String,
    pub symbol: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
    /// Whether the function was inlined into the next frame's.
    pub inlined: bool,
}

const TOOLS: [&str; 4] = ["AddressSanitizer", "LeakSanitizer", "libFuzzer", "fuzzwright"];
/// The kinds of failure that libFuzzer names in several words.
const PHRASES: [(&str, &str); 3] = [
    ("fuzz target exited", "exit"),
    ("fuzz target overwrites its const input", "overwrites-const-input"),
    ("deadly signal", "deadly-signal"),
];
/// How many of the lines before an abort's report are searched for its reason, and kept.
const LAST_WORDS: usize = 3;

impl SanitizerReport {
    /// Whether the log has a report in it.
    pub fn occurs_in(log: &str) -> bool {
        log.lines().any(|line| headline(line).is_some())
    }

    /// The first report in the standard error of `binary`.
    pub fn parse(log: &str, binary: &Path) -> Option<Self> {
        let lines: Vec<&str> = log.lines().collect();
        let (start, headline) = lines.iter().enumerate().find_map(|(index, line)| Some((index, headline(line)?)))?;
        let (before, rest) = lines.split_at(start);
        let length = rest.iter().position(|line| line.starts_with("SUMMARY: ")).map_or(rest.len(), |last| last + 1);
        let body = &rest[..length];

        let mut report = Self { kind: kind(headline, body), ..Self::default() };
        report.read_access(headline, body);
        report.region = region(body, report.address);
        report.read_stacks(body, binary);
        report.leaks = leaks(body, binary);
        let mut last_words = Vec::new();
        if report.kind == "ABRT" {
            let said = |line: &&str| !line.trim_matches('=').is_empty() && !line.ends_with(":DEADLYSIGNAL");
            last_words.extend(before.iter().copied().filter(said).rev().take(LAST_WORDS));
            report.assertion = last_words.first().and_then(|line| assertion(line));
            report.exception = last_words
                .iter()
                .find_map(|line| between(line, "terminate called after throwing an instance of '", "'"))
                .map(str::to_owned);
        }
        let is_register_dump = |line: &str| line.ends_with("==Register values:") || line.matches(" = 0x").count() == 4;
        let is_block_list = |line: &str| line == "Objects leaked above:" || leaked_block(line).is_some();
        let body = body.iter().filter(|line| !is_register_dump(line) && !is_block_list(line));
        report.text = last_words.iter().rev().chain(body).flat_map(|line| [line, "\n"]).collect();
        Some(report)
    }

    fn read_access(&mut self, headline: &str, body: &[&str]) {
        let landmarks =
            ["on address ", "on unknown address ", "double-free on ", "malloc()-ed: ", ") on ", "match on "];
        // An abort's "address" is made of the sender's ids, and the processor gives none for a non-canonical pointer.
        if self.kind != "ABRT" && !body.iter().any(|line| line.contains("dereference of a high value address")) {
            self.address = landmarks.iter().find_map(|landmark| hex(headline.split_once(landmark)?.1));
        }
        for line in body {
            // A negative size or an overlap has no address in its headline.
            if let Some((address, _)) = line.split_once(" is located ") {
                self.address = self.address.or(hex(address.trim_start_matches("Address ")));
            }
            if let Some((access @ ("READ" | "WRITE"), rest)) = line.split_once(" of size ") {
                (self.write, self.access_size) = (access == "WRITE", decimal(rest));
            }
            self.write |= line.contains("caused by a WRITE memory access");
        }
    }

    fn read_stacks(&mut self, body: &[&str], binary: &Path) {
        let name = binary.file_name().unwrap_or_default().to_string_lossy();
        let is_frame = |line: &str| line.trim_start().starts_with('#');
        let mut heading = "";
        let mut first = true;
        for lines in body.chunk_by(|one, next| is_frame(one) == is_frame(next)) {
            if !is_frame(lines[0]) {
                heading = lines[lines.len() - 1];
                continue;
            }
            let pcs: Vec<u64> = lines.iter().filter_map(|line| offset_in(line, &name)).collect();
            if heading.starts_with("freed by") && self.freed_by.is_empty() {
                self.freed_by = pcs;
            } else if heading.contains("allocated by") && self.allocated_by.is_empty() {
                self.allocated_by = pcs;
            } else if first {
                if heading.ends_with("allocated from:") {
                    self.allocated_by = pcs.clone();
                }
                self.stack = pcs;
            }
            first = false;
        }
    }
}

/// What follows the tool's name, if this line opens a report.
fn headline(line: &str) -> Option<&str> {
    let (pid, rest) = line.split_once("ERROR: ")?;
    let (tool, rest) = rest.split_once(": ")?;
    (pid.trim_end().ends_with("==") && TOOLS.contains(&tool)).then_some(rest)
}

fn kind(headline: &str, body: &[&str]) -> String {
    if headline.starts_with("detected memory leaks") {
        return "memory-leak".into();
    }
    // The summary has the word where the headline has a sentence, as in "attempting free on address which was not".
    let summary = body.last().and_then(|line| line.strip_prefix("SUMMARY: ")?.split_once(": "));
    let words = summary.map_or(headline.trim_start_matches("attempting "), |(_, words)| words);
    let phrase = PHRASES.iter().find(|(phrase, _)| words.starts_with(phrase));
    phrase.map_or_else(|| words.split([' ', ':']).next().unwrap_or_default(), |(_, kind)| kind).to_owned()
}

/// ASan lists every global near the address. An overflow is likelier than an underflow, so a tie goes to the former.
fn region(body: &[&str], address: Option<u64>) -> Option<Region> {
    let regions = body.iter().enumerate().filter_map(|(index, line)| {
        if let Some((before, after)) = line.split_once("-byte region [") {
            let size = decimal(before.rsplit(' ').next()?)?;
            return Some(Region { start: hex(after)?, size, place: Place::Heap });
        }
        if let Some(name) = between(line, "global variable '", "' defined in") {
            let (before, after) = line.rsplit_once(") of size ")?;
            let start = hex(before.rsplit_once('(')?.1)?;
            return Some(Region { start, size: decimal(after)?, place: Place::Global(name.to_owned()) });
        }
        // A frame's variables are listed by offset, like `[32, 42) 'name' <== Memory access at offset 42 overflows`.
        let offset = decimal(line.split_once("is located in stack of thread")?.1.split_once("at offset ")?.1)?;
        let variable = body[index..].iter().find(|line| line.contains("<== Memory access"))?;
        let (start, end) = variable.trim_start().strip_prefix('[')?.split_once(", ")?;
        let (start, end) = (decimal(start)?, decimal(end)?);
        let frame = address?.checked_sub(offset)?;
        Some(Region { start: frame.checked_add(start)?, size: end.checked_sub(start)?, place: Place::Stack })
    });
    let address = address.unwrap_or(0);
    regions.min_by_key(|region| match address.checked_sub(region.start) {
        Some(offset) => (offset.saturating_sub(region.size), false),
        None => (region.start - address, true),
    })
}

fn leaks(body: &[&str], binary: &Path) -> Vec<Leak> {
    let (name, mut leaks) = (binary.file_name().unwrap_or_default().to_string_lossy(), Vec::<Leak>::new());
    for line in body {
        if line.ends_with("allocated from:") {
            leaks.push(Leak { direct: line.starts_with("Direct"), ..Leak::default() });
        } else if let Some(leak) = leaks.last_mut() {
            leak.stack.extend(offset_in(line, &name));
            leak.blocks.extend(leaked_block(line));
        }
    }
    leaks
}

/// The address and size in a line like `0x5030 (24 bytes)`.
fn leaked_block(line: &str) -> Option<(u64, u64)> {
    Some((hex(line)?, decimal(line.strip_suffix(" bytes)")?.split_once(" (")?.1)?))
}

/// The condition in glibc's ``Assertion `x' failed.``, or in libstdc++'s form with a plain opening quote.
fn assertion(line: &str) -> Option<String> {
    let condition = line.split_once(": Assertion ")?.1.strip_prefix(['`', '\''])?;
    Some(condition.rsplit_once("' failed")?.0.to_owned())
}

/// The offset in a frame like `#1 0x55d0 (/out/driver+0x12d0) (BuildId: 5e)`, if the module's file has this name.
pub fn offset_in(frame: &str, name: &str) -> Option<u64> {
    let (module, offset) = frame.rsplit_once("+0x")?;
    module.strip_suffix(name)?.ends_with(['/', '(']).then_some(())?;
    u64::from_str_radix(offset.split_once(')')?.0, 16).ok()
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.rsplit_once(close)?.0)
}

/// The number that the text starts with.
fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()
}

fn decimal(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
