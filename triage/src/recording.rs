//! Keeps what an oracle answered, so that a failure can be judged again in milliseconds, with no compiler or driver.
//!
//! A recording is one file of gzip members, each a line of JSON. It is only appended to. A failure goes with the last
//! library, plan and contracts before it. Rules that come to ask new questions need a new recording.

use crate::oracle::{Ending, Oracle, Probe, ProbeOptions, TimeLeft, Variant};
use crate::{Case, Outcome, examine};
use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use fuzzwright_model::contract::Contracts;
use fuzzwright_model::crash::{Frame, SanitizerReport};
use fuzzwright_model::library::Library;
use fuzzwright_model::plan::Plan;
use fuzzwright_model::trace::Trace;
use fuzzwright_wire::note::Note;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read, Write};
use std::time::Duration;

type Crash = (SanitizerReport, Vec<Frame>);

#[derive(Serialize, Deserialize)]
enum Entry {
    Library(Box<Library>),
    Plan(Box<Plan>),
    Contracts(String),
    Failure(Box<Answers>),
}

/// One failure, and everything that was asked about it.
#[derive(Default, Serialize, Deserialize)]
pub struct Answers {
    /// What the failure truly is, if someone has said.
    pub label: String,
    input: Vec<u8>,
    leaked: bool,
    runs: Vec<Answer>,
    frames: BTreeMap<u64, Vec<Frame>>,
    confirmations: Vec<(Variant, Option<Crash>)>,
    /// After how many runs the time grew short.
    hurried_after: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    question: (Vec<u8>, Duration, bool),
    ending: Ending,
    report: Option<SanitizerReport>,
    notes: Vec<(u32, u32, u64, u64, u64, Vec<u8>)>,
    counters: Vec<u32>,
}

/// Passes questions on to an oracle, and notes its answers.
pub struct RecordingOracle<'o> {
    oracle: &'o mut dyn Oracle,
    pub answers: Answers,
}

impl<'o> RecordingOracle<'o> {
    pub fn new(oracle: &'o mut dyn Oracle, case: &Case, input: &[u8]) -> Self {
        Self { oracle, answers: Answers { input: input.to_vec(), leaked: case.leaked, ..Answers::default() } }
    }
}

impl Oracle for RecordingOracle<'_> {
    fn run(&mut self, input: &[u8], how: ProbeOptions) -> Result<Probe> {
        let probe = self.oracle.run(input, how)?;
        let Probe { ending, report, notes, counters, .. } = probe.clone();
        let notes = notes.into_iter().map(|it| (it.tag, it.key, it.value, it.address, it.size, it.bytes)).collect();
        self.answers.runs.push(Answer {
            question: (input.to_vec(), how.timeout, how.leaks),
            ending,
            report,
            notes,
            counters,
        });
        Ok(probe)
    }

    fn frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>> {
        for &address in addresses {
            self.answers.frames.insert(address, self.oracle.frames(&[address])?);
        }
        self.answers.frames(addresses)
    }

    fn render(&mut self, report: &SanitizerReport) -> Result<String> {
        self.oracle.render(report)
    }

    fn reproducer(&mut self, trace: &Trace, about: &[String]) -> Result<String> {
        self.oracle.reproducer(trace, about)
    }

    fn confirm(&mut self, reproducer: &str, against: Variant) -> Result<Option<(SanitizerReport, Vec<Frame>)>> {
        let shown = self.oracle.confirm(reproducer, against)?;
        self.answers.confirmations.push((against, shown.clone()));
        Ok(shown)
    }

    fn time_left(&mut self) -> TimeLeft {
        let left = self.oracle.time_left();
        if left != TimeLeft::Plenty {
            self.answers.hurried_after.get_or_insert(self.answers.runs.len());
        }
        left
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the rules ask something that was not recorded")]
pub struct Unrecorded;

impl Oracle for Answers {
    fn run(&mut self, input: &[u8], how: ProbeOptions) -> Result<Probe> {
        let question = (input.to_vec(), how.timeout, how.leaks);
        let run = self.runs.iter().find(|run| run.question == question).ok_or(Unrecorded)?;
        self.hurried_after = self.hurried_after.map(|runs| runs.saturating_sub(1));
        let notes = run.notes.iter().cloned().map(|(tag, key, value, address, size, bytes)| Note {
            tag,
            key,
            value,
            address,
            size,
            bytes,
        });
        let (ending, report, counters) = (run.ending, run.report.clone(), run.counters.clone());
        Ok(Probe { ending, report, notes: notes.collect(), counters, elapsed: Duration::ZERO })
    }

    fn frames(&mut self, addresses: &[u64]) -> Result<Vec<Frame>> {
        let known = addresses.iter().map(|address| self.frames.get(address).cloned().ok_or(Unrecorded));
        Ok(known.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn render(&mut self, report: &SanitizerReport) -> Result<String> {
        Ok(report.text.clone())
    }

    /// Only its opening comment, since a recording has no emitter and nothing to build with.
    fn reproducer(&mut self, _: &Trace, about: &[String]) -> Result<String> {
        Ok(about.join("\n"))
    }

    fn confirm(&mut self, _: &str, against: Variant) -> Result<Option<(SanitizerReport, Vec<Frame>)>> {
        Ok(self.confirmations.iter().find(|(variant, _)| *variant == against).ok_or(Unrecorded)?.1.clone())
    }

    fn time_left(&mut self) -> TimeLeft {
        if self.hurried_after == Some(0) { TimeLeft::Little } else { TimeLeft::Plenty }
    }
}

/// Turns failures into the bytes to append to one recording.
#[derive(Default)]
pub struct Writer {
    /// The last line of each sort.
    written: [String; 3],
    /// Text to leave out, such as the folders of the machine that records.
    pub private: Vec<String>,
}

impl Writer {
    pub fn encode(&mut self, case: &Case, answers: Answers) -> Result<Vec<u8>> {
        let mut out = GzEncoder::new(Vec::new(), Compression::default());
        let mut write = |line: &str| {
            writeln!(out, "{}", self.private.iter().fold(line.to_owned(), |line, text| line.replace(text, "")))
        };
        // A large library takes long to write out, so it is told from the last one by its symbols.
        let symbols: String = case.library.functions.iter().map(|function| function.symbol.as_str()).collect();
        if self.written[0] != symbols {
            write(&serde_json::to_string(&Entry::Library(case.library.clone().into()))?)?;
            self.written = [symbols, String::new(), String::new()];
        }
        let setting = [Entry::Plan(case.plan.clone().into()), Entry::Contracts(case.contracts.to_toml())];
        for (entry, written) in setting.iter().zip(&mut self.written[1..]) {
            let line = serde_json::to_string(entry)?;
            if line != *written {
                write(&line)?;
                *written = line;
            }
        }
        write(&serde_json::to_string(&Entry::Failure(answers.into()))?)?;
        Ok(out.finish()?)
    }
}

/// Judges each failure of a recording again. Gives its label, and the outcome or [`Unrecorded`].
pub fn replay(recording: impl Read) -> Result<Vec<(String, Result<Outcome>)>> {
    let (mut library, mut plan, mut contracts, mut judged) =
        (Library::default(), None, Contracts::default(), Vec::new());
    for entry in serde_json::Deserializer::from_reader(BufReader::new(MultiGzDecoder::new(recording))).into_iter() {
        match entry.context("the recording is damaged, or from another version; record it again")? {
            Entry::Library(new) => library = *new,
            Entry::Plan(new) => plan = Some(new),
            Entry::Contracts(text) => contracts = Contracts::from_stored_toml(&text, &library.api)?,
            Entry::Failure(mut answers) => {
                let plan = plan.as_ref().context("the recording has no plan")?;
                let (known, outdated, leaked) = (&|_: &str| None, &BTreeSet::new(), answers.leaked);
                let case = Case { library: &library, contracts: &contracts, plan, known, outdated, leaked };
                let input = answers.input.clone();
                let outcome = examine(&case, &input, &mut *answers);
                judged.push((answers.label, outcome));
            }
        }
    }
    Ok(judged)
}
