//! Finds wrong results: documents for which a property fails that holds for nearly all others.
//!
//! A [`Conversion`] is a few calls of one driver that turn a document into bytes. A [`Property`] relates two runs of
//! conversions. No header says which hold, so an [`Inquiry`] tries them.

mod conversion;
mod inquiry;
#[cfg(test)]
mod tests;

pub use conversion::Conversion;
pub use inquiry::{Inquiry, Subject};

use crate::oracle::{Probe, ProbeOptions};
use crate::{Diagnosis, Needs, Verdict};
use anyhow::Result;
use conversion::Answer;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const KIND: &str = "wrong-result";
pub const PROBE: ProbeOptions = ProbeOptions { timeout: Duration::from_millis(250), leaks: false };
const MAX_SHOWN: usize = 2000;
const MAX_CUTS: usize = 200;

/// Runs an input of the named driver in a fresh process. `None` if there is no such driver now.
pub type Runner<'a> = dyn FnMut(&str, &[u8]) -> Result<Option<Probe>> + 'a;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Property {
    /// The second gives back what the first was given.
    RoundTrip(Conversion, Conversion),
    /// What was parsed and printed is printed alike when it is parsed again.
    Reprint(Conversion),
    /// A document that is accepted whole has the same result in chunks.
    Chunks(Conversion),
}

/// What one document says of a property.
#[derive(Debug, PartialEq)]
pub enum Evidence {
    Refused,
    /// It is left as it is, or ends in a failure that is for triage to judge.
    Silent,
    Holds,
    /// Holds what to show: both outputs.
    Breach(String),
}

impl Property {
    /// The conversion that takes the documents.
    pub fn first(&self) -> &Conversion {
        let (Self::RoundTrip(first, _) | Self::Reprint(first) | Self::Chunks(first)) = self;
        first
    }

    pub fn drivers(&self) -> Vec<&str> {
        match self {
            Self::RoundTrip(first, second) if first.driver != second.driver => vec![&first.driver, &second.driver],
            _ => vec![&self.first().driver],
        }
    }

    fn claim(&self) -> String {
        match self {
            Self::RoundTrip(first, second) => format!("{} gives back what {} was given", second.name(), first.name()),
            Self::Reprint(it) => format!("{} leaves its own output as it is", it.name()),
            Self::Chunks(it) => format!("{} gives the same result in chunks as whole", it.name()),
        }
    }

    fn rule(&self) -> &'static str {
        match self {
            Self::RoundTrip(..) => "round-trip",
            Self::Reprint(_) => "reprint",
            Self::Chunks(_) => "chunks",
        }
    }

    pub fn check(&self, document: &[u8], run: &mut Runner) -> Result<Evidence> {
        let first = self.first();
        let output = match first.apply(document, None, run)? {
            Answer::Gave(output) => output,
            Answer::Refused => return Ok(Evidence::Refused),
            Answer::Unknown => return Ok(Evidence::Silent),
        };
        let told = |answers: &[(String, &Answer)]| {
            let lines = answers.iter().map(|(title, answer)| match answer {
                Answer::Gave(bytes) => format!("{title}\n  {}\n", shown(bytes)),
                Answer::Refused | Answer::Unknown => format!("{title}\n  (it is refused)\n"),
            });
            Evidence::Breach(format!("The document:\n  {}\n{}", shown(document), lines.collect::<String>()))
        };
        let (second, expected, verb) = match self {
            Self::RoundTrip(_, second) if output != document => (second, document, "gives for that"),
            Self::Reprint(_) => (first, &output[..], "gives for that in turn"),
            Self::RoundTrip(..) => return Ok(Evidence::Silent),
            Self::Chunks(_) => {
                let (whole, mut evidence) = (Answer::Gave(output), Evidence::Silent);
                for size in conversion::chunk_sizes(document.len()) {
                    match first.apply(document, Some(size), run)? {
                        Answer::Unknown => {}
                        answer if answer == whole => evidence = Evidence::Holds,
                        answer => {
                            let chunked = format!("What it gives in chunks of {size}:");
                            return Ok(told(&[(format!("What {} gives:", first.name()), &whole), (chunked, &answer)]));
                        }
                    }
                }
                return Ok(evidence);
            }
        };
        if output.is_empty() {
            return Ok(Evidence::Silent);
        }
        Ok(match second.apply(&output, None, run)? {
            Answer::Unknown => Evidence::Silent,
            Answer::Gave(again) if again == expected => Evidence::Holds,
            answer => told(&[
                (format!("What {} gives:", first.name()), &Answer::Gave(output)),
                (format!("What {} {verb}:", second.name()), &answer),
            ]),
        })
    }

    /// Cuts a breach down. `None` if it is not the same twice, as when the output holds a time or an address.
    fn diagnose(&self, mut document: Vec<u8>, held: usize, run: &mut Runner) -> Result<Option<Diagnosis>> {
        let (mut cuts, mut length) = (0, document.len().div_ceil(2));
        while length > 0 && cuts < MAX_CUTS {
            let mut at = 0;
            while at + length <= document.len() && length < document.len() && cuts < MAX_CUTS {
                let shorter = [&document[..at], &document[at + length..]].concat();
                cuts += 1;
                match self.check(&shorter, run)? {
                    Evidence::Breach(_) => document = shorter,
                    _ => at += length,
                }
            }
            length /= 2;
        }
        let (once, twice) = (self.check(&document, run)?, self.check(&document, run)?);
        let Evidence::Breach(report) = once else { return Ok(None) };
        let function = self.first().reader.clone();
        Ok((twice == Evidence::Breach(report.clone())).then(|| Diagnosis {
            cause: format!("{} fails for {function}", self.rule()),
            verdict: Verdict::Suspect,
            kind: KIND.to_owned(),
            function,
            reason: format!("{} for {held} documents, but not for this one", self.claim()),
            needs: Needs::Data,
            input: document,
            reproducer: None,
            stack: Vec::new(),
            report,
            rule: self.rule(),
            witness: None,
            // Parsers that share a printer share its faults.
            doubted: self.first().printer.as_ref().map(|printer| format!("{}: {printer}", self.rule())),
        }))
    }
}

fn shown(bytes: &[u8]) -> String {
    let cut = if bytes.len() > MAX_SHOWN { "..." } else { "" };
    format!("\"{}\"{cut} ({} bytes)", bytes[..bytes.len().min(MAX_SHOWN)].escape_ascii(), bytes.len())
}
