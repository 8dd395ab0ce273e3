//! Runs the tools, examples and fuzz harnesses that the tests left out, in the sandbox, on the project's sample files.
//!
//! Nothing says how such a program is started. Most take an input file, or read one, or take an input and an output. So each
//! is tried in those forms, with each kind of sample, and stays with whatever works for as long as it reaches new code.

use super::{Sandbox, Session, exit, log};
use fuzzwright_intake::capture::suite::Twin;
use fuzzwright_model::usage::Exit;
use fuzzwright_recorder::log::{SEEN, TRYOUT_INPUT};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

/// A program is given up after this many tryouts in a row that reach nothing new, or this many in all.
const PATIENCE: usize = 7;
const ROUNDS: usize = 24;
const TIME_FOR_ONE: Duration = Duration::from_secs(2);
/// Together, tryouts take at most this share of what recording has taken, or the least.
const SHARE: f64 = 0.25;
const LEAST_TIME: Duration = Duration::from_secs(5);

/// How many arguments each form has: none, the input, or that and an output.
const FORMS: [usize; 3] = [1, 0, 2];

/// For a project that has no sample.
const PLAIN_TEXT: &[u8] = b"0123456789 abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ\n";

pub struct Tryouts<'a> {
    pub session: &'a Session,
    pub sandbox: Sandbox<'a>,
    pub stop: &'a dyn Fn() -> bool,
}

/// How a program is to be tried next.
#[derive(Clone, Copy, Default)]
struct Approach {
    form: usize,
    group: usize,
    fruitless: usize,
}

#[derive(Default)]
struct Attempt {
    has_read_input: bool,
    has_succeeded: bool,
    has_new_edges: bool,
}

impl Tryouts<'_> {
    /// `samples` are in groups of one format. `spent` is how long recording has taken.
    pub fn run(&self, twins: &[Twin], samples: &[Vec<PathBuf>], spent: Duration) -> io::Result<()> {
        let deadline = Instant::now() + spent.mul_f64(SHARE).max(LEAST_TIME);
        let mut approaches = vec![Approach::default(); twins.len()];
        for round in 0..ROUNDS {
            for (twin, approach) in twins.iter().zip(&mut approaches).filter(|(_, next)| next.fruitless < PATIENCE) {
                if (self.stop)() || Instant::now() > deadline {
                    return Ok(());
                }
                let group = samples.get(approach.group % samples.len().max(1));
                let sample = group.map(|group| &*group[round % group.len()]);
                let attempt = self.try_one(&twin.file, sample, FORMS[approach.form % FORMS.len()])?;
                approach.fruitless = if attempt.has_new_edges { 0 } else { approach.fruitless + 1 };
                approach.form += usize::from(!attempt.has_read_input);
                approach.group +=
                    usize::from(attempt.has_read_input && (!attempt.has_succeeded || approach.fruitless > 1));
            }
        }
        Ok(())
    }

    /// The folder of logs is the program's scratch folder, so it is made anew for each.
    fn try_one(&self, program: &Path, sample: Option<&Path>, form: usize) -> io::Result<Attempt> {
        let folder = &self.session.logs;
        let (seen, size) = (folder.join(SEEN), self.session.library.size);
        let is_whole = seen.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == size as u64);
        let seen = if is_whole { std::fs::read(seen)? } else { vec![0; size] };
        std::fs::remove_dir_all(folder)?;
        std::fs::create_dir(folder)?;
        std::fs::write(folder.join(SEEN), seen)?;
        let bytes = sample.and_then(|sample| std::fs::read(sample).ok()).unwrap_or(PLAIN_TEXT.into());
        let extension = sample.and_then(Path::extension).unwrap_or_default();
        let arguments: [OsString; 2] = ["input", "output"].map(|name| Path::new(name).with_extension(extension).into());
        std::fs::write(folder.join(TRYOUT_INPUT), &bytes)?;
        std::fs::write(folder.join(&arguments[0]), &bytes)?;

        let status = (self.sandbox)(program, &arguments[..form], folder, TIME_FOR_ONE);
        let files =
            std::fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut logs = files.filter_map(|entry| log::read(&entry.path(), size));
        // A crash or a hang may be our doing, and shows nothing of how the library is meant to be used.
        let (Some(mut log), Some(exit @ Exit::Status(_))) = (logs.next(), status.map(exit)) else {
            return Ok(Attempt::default());
        };
        (log.run.exit, log.run.is_tryout) = (exit, true);
        let has_succeeded = exit == Exit::Status(0);
        let has_calls = log.run.calls().next().is_some();
        let attempt = Attempt {
            has_read_input: has_calls && (has_succeeded || log.bytes.contains(&bytes)),
            has_succeeded,
            has_new_edges: log.run.calls().any(|call| call.new_edges > 0),
        };
        if attempt.has_new_edges || has_succeeded {
            let mut collected = self.session.collected.lock().unwrap_or_else(PoisonError::into_inner);
            collected.selection.add(log.run, &log.bytes, log.dropped);
        }
        Ok(attempt)
    }
}
