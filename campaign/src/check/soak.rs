//! Fuzzes an ordinary libFuzzer program for a while, as a user's CI would: its own mutator, and leak checks on.

use crate::crash::SanitizerReport;
use crate::process::{FailureKind, Sandbox};
use crate::text::one_line;
use crate::workspace::{files, queue};
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An input that takes this many seconds here is close to the 25 that hosted engines allow.
const INPUT_SECONDS: u64 = 4;
/// libFuzzer runs every seed before it looks at the clock.
const LOADING: Duration = Duration::from_secs(20);

const FINDS: &str = "run/finds";

/// Seeds and a dictionary on disk. Nothing that is found is added to them.
pub struct Seeded {
    folder: PathBuf,
    keeps_finds: bool,
}

/// The input on which a program stopped.
pub struct Stop {
    pub input: Vec<u8>,
    pub kind: FailureKind,
    pub report: SanitizerReport,
}

impl Seeded {
    pub fn new(folder: &Path, inputs: &[Vec<u8>], dictionary: &str) -> Result<Self> {
        let write = |name: &str, bytes: &[u8]| {
            let path = folder.join(name);
            std::fs::write(&path, bytes).map_err(|error| files::write_error(&path, error))
        };
        files::create_folder(folder)?;
        inputs.iter().enumerate().try_for_each(|(index, input)| write(&index.to_string(), input))?;
        let list: Vec<_> = (0..inputs.len()).map(|index| format!("../{index}")).collect();
        write("list", if list.is_empty() { "../list".into() } else { list.join(",") }.as_bytes())?;
        write("dictionary", format!("# libFuzzer refuses an empty file.\n{dictionary}").as_bytes())?;
        Ok(Self { folder: folder.to_owned(), keeps_finds: false })
    }

    /// From now on, inputs with new coverage are kept beside the seeds.
    pub fn keeping_finds(self) -> Result<Self> {
        files::create_folder(&self.folder.join(FINDS)).map(|()| Self { keeps_finds: true, ..self })
    }

    pub fn finds(&self) -> Result<Vec<Vec<u8>>> {
        files::list(&self.folder.join(FINDS)).iter().map(|path| files::read(path)).collect()
    }

    /// Fuzzes for `time`, with more of ASan's options. `None` if the program lasts.
    pub fn fuzz(
        &self,
        sandbox: &Sandbox,
        binary: &Path,
        asan: &str,
        time: Duration,
        seed: u64,
    ) -> Result<Option<Stop>> {
        let (seconds, home) = (time.as_secs().max(2) - 1, self.folder.join("run"));
        let flags = format!(
            "-max_total_time={seconds} -seed={} -timeout={INPUT_SECONDS} -close_fd_mask=3 -verbosity=0 -print_funcs=0 \
             -seed_inputs=@../list -dict=../dictionary -exact_artifact_path=stopped",
            seed % u64::from(u32::MAX) + 1
        );
        files::remove(&home.join("stopped"))?;
        let flags: Vec<_> = flags.split(' ').chain(self.keeps_finds.then_some("finds")).map(OsString::from).collect();
        let finished = sandbox.run_with(asan, binary, &flags, &home, time + LOADING)?;
        let input = files::read_optional(&home.join("stopped"))?;
        let report = match SanitizerReport::parse(&finished.stderr, binary) {
            Some(report) => report,
            None if finished.status.success() || finished.timed_out => return Ok(None),
            None if input.is_some() || finished.status.code().is_none() => {
                SanitizerReport { kind: "sudden end".into(), ..SanitizerReport::default() }
            }
            None => {
                let words = one_line(finished.stderr.lines().last().unwrap_or_default(), 300);
                bail!("a harness does not start ({}): {words}", finished.status)
            }
        };
        let kind = queue::kind_of(&report.kind);
        Ok(Some(Stop { input: input.unwrap_or_default(), kind, report }))
    }
}

/// Words in the syntax that libFuzzer and AFL++ share.
pub fn dictionary(words: &[Vec<u8>]) -> String {
    let mut text = String::new();
    for word in words {
        text.push('"');
        for &byte in word {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
                _ => _ = write!(text, "\\x{byte:02x}"),
            }
        }
        text.push_str("\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn dictionary_words_are_escaped() {
        assert_eq!(super::dictionary(&[b"a \"\\\n\xff".to_vec()]), "\"a \\x22\\x5c\\x0a\\xff\"\n");
    }
}
