//! The messages between a driver and its campaign.
//!
//! The campaign sends [`Command`]s down one pipe and reads [`Reply`]s from another. What must outlive a sudden death is
//! kept on the [`board`], a shared file. Both ends come from one build, so none of this is a stable format.
//!
//! ```text
//! frame = MAGIC:u8 tag:u8 length:u32 field*
//! field = number:u64 | length:u64 byte*
//! ```

use crate::note::Note;
use crate::restriction::{Restriction, Restrictions};

/// Set to [`FUZZ`] or [`PROBE`]. Without it a driver is an ordinary libFuzzer program.
pub const MODE_VARIABLE: &str = "FUZZWRIGHT_MODE";
pub const FUZZ: &str = "fuzz";
pub const PROBE: &str = "probe";

/// Descriptors that a driver inherits. The numbers are ones that neither `open` nor a fuzzed integer is likely to hit.
pub mod fd {
    pub const COMMANDS: i32 = 733;
    pub const REPLIES: i32 = 739;
    pub const BOARD: i32 = 743;
    /// Takes sanitizer reports, apart from whatever the library prints.
    pub const LOG: i32 = 751;
    /// The shared object that stands in front of the C library.
    pub const PRELOAD: i32 = 757;
}

/// The layout of the shared file: 64-bit words, then data.
pub mod board {
    #[derive(Clone, Copy, Debug)]
    pub enum Word {
        Executions,
        Failures,
        LostNanos,
        SchedulingNanos,
        PendingInputs,
        /// 1 while the driver runs an input.
        Running,
        /// The key of the driver's latest call.
        CallKey,
        /// How much data there is: the current input when fuzzing, framed replies when probing.
        Length,
    }

    pub const DATA_OFFSET: usize = 64;
    pub const DATA_SIZE: usize = 16 << 20;
    pub const SIZE: usize = DATA_OFFSET + DATA_SIZE;
}

/// The flags of the `clone` that starts a probe: `SIGCHLD | CLONE_UNTRACED`. No libc function uses this pair, so the
/// sandbox can allow it and still deny `fork`.
pub const PROBE_CLONE_FLAGS: u64 = 17 | 0x80_0000;

/// Longer inputs are cut to this while fuzzing.
pub const MAX_INPUT: usize = 1 << 20;

const MAGIC: u8 = 0xf7;
/// The bytes of a frame before its fields.
pub const HEADER: usize = 6;
const MAX_FRAME: usize = 1 << 30;

/// How an input failed while fuzzing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FailureKind {
    Crash,
    Timeout,
    Exit,
    Memory,
    Leak,
}

impl FailureKind {
    /// The inverse of `kind as u64`.
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::Crash, Self::Timeout, Self::Exit, Self::Memory, Self::Leak].get(number as usize).copied()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub schema: Vec<u8>,
    pub graph: Vec<u8>,
    pub tokens: Vec<Vec<u8>>,
    pub seed: u64,
    pub policy: String,
}

/// Functions that deserve more than their usual part of the time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Targets {
    /// Their entry blocks in the graph.
    pub entries: Vec<u32>,
    pub percent: u32,
    /// Values that a failure there is known to need.
    pub words: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Starts a fuzzing process.
    Setup(Setup),
    /// An input to run. Ahead of `Setup`, or to a fork server, it is one that has the library do its start-up work.
    Feed(Vec<u8>),
    Covered(Vec<u32>),
    /// What mutants must obey from now on, in place of what they had to.
    Restrict(Restrictions),
    /// Where to steer from now on.
    Aim(Targets),
    /// Answered by [`Reply::Parked`] or [`Reply::Retired`].
    Run {
        micros: u64,
    },
    /// Answered by [`Reply::Forked`], then [`Reply::Probed`].
    Probe {
        input: Vec<u8>,
        timeout_micros: u64,
        leaks: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Found {
        input: Vec<u8>,
        features: Vec<u32>,
        fed: bool,
        micros: u32,
    },
    Failed {
        input: Vec<u8>,
        signature: u64,
        kind: FailureKind,
        call_key: u32,
    },
    Output(Vec<u8>),
    Parked,
    /// The process is about to exit, for this reason.
    Retired(String),
    Forked {
        pid: u32,
    },
    /// The probe's process is gone, with this wait status.
    Probed {
        status: i32,
    },
    /// A probe leaves this and the next two on the board.
    Note(Note),
    Counters(Vec<u32>),
    Returned,
}

/// The bytes are not a frame: something else wrote to the pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Garbled;

/// The whole length of the frame that starts with this header.
pub fn frame_length(header: &[u8; HEADER]) -> Result<usize, Garbled> {
    let [magic, _, length @ ..] = *header;
    let length = u32::from_le_bytes(length) as usize;
    if magic == MAGIC && length <= MAX_FRAME { Ok(HEADER + length) } else { Err(Garbled) }
}

impl Command {
    /// Appends a frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Setup(Setup { schema, graph, tokens, seed, policy }) => {
                let frame = Writer::new(out, 0).bytes(schema).bytes(graph).number(*seed).bytes(policy.as_bytes());
                tokens.iter().fold(frame, |frame, token| frame.bytes(token))
            }
            Self::Feed(input) => Writer::new(out, 1).bytes(input),
            Self::Covered(counters) => Writer::new(out, 2).words(counters),
            Self::Run { micros } => Writer::new(out, 3).number(*micros),
            Self::Probe { input, timeout_micros, leaks } => {
                Writer::new(out, 4).bytes(input).number(*timeout_micros).number(*leaks)
            }
            Self::Aim(Targets { entries, percent, words }) => {
                words.iter().fold(Writer::new(out, 6).words(entries).number(*percent), |frame, word| frame.bytes(word))
            }
            Self::Restrict(restrictions) => {
                restrictions.all().iter().fold(Writer::new(out, 5), |frame, (call, rule)| {
                    frame
                        .number(*call)
                        .bytes(&rule.to_numbers().into_iter().flat_map(i64::to_le_bytes).collect::<Vec<_>>())
                })
            }
        }
        .finish();
    }

    /// Takes a frame off the front of `bytes`, unless it has not all arrived.
    pub fn decode(bytes: &mut &[u8]) -> Result<Option<Self>, Garbled> {
        let Some((tag, mut frame)) = Reader::take(bytes)? else { return Ok(None) };
        Ok(Some(match tag {
            0 => {
                let (schema, graph, seed, policy) = (frame.bytes()?, frame.bytes()?, frame.number()?, frame.text()?);
                let mut tokens = Vec::new();
                while !frame.0.is_empty() {
                    tokens.push(frame.bytes()?);
                }
                Self::Setup(Setup { schema, graph, tokens, seed, policy })
            }
            1 => Self::Feed(frame.bytes()?),
            2 => Self::Covered(frame.words()?),
            3 => Self::Run { micros: frame.number()? },
            4 => Self::Probe { input: frame.bytes()?, timeout_micros: frame.number()?, leaks: frame.number()? != 0 },
            5 => {
                let next = || (!frame.0.is_empty()).then(|| frame.restriction());
                Self::Restrict(std::iter::from_fn(next).collect::<Result<_, _>>()?)
            }
            6 => {
                let (entries, percent) = (frame.words()?, frame.number()? as u32);
                let words = std::iter::from_fn(|| (!frame.0.is_empty()).then(|| frame.bytes()));
                Self::Aim(Targets { entries, percent, words: words.collect::<Result<_, _>>()? })
            }
            _ => return Err(Garbled),
        }))
    }
}

impl Reply {
    /// Appends a frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Found { input, features, fed, micros } => {
                Writer::new(out, 0).bytes(input).words(features).number(*fed).number(*micros)
            }
            Self::Failed { input, signature, kind, call_key } => {
                Writer::new(out, 1).bytes(input).number(*signature).number(*kind as u64).number(*call_key)
            }
            Self::Output(document) => Writer::new(out, 2).bytes(document),
            Self::Parked => Writer::new(out, 3),
            Self::Retired(reason) => Writer::new(out, 4).bytes(reason.as_bytes()),
            Self::Forked { pid } => Writer::new(out, 5).number(*pid),
            Self::Probed { status } => Writer::new(out, 6).number(*status as u32),
            Self::Note(Note { tag, key, value, address, size, bytes }) => {
                Writer::new(out, 7).number(*tag).number(*key).number(*value).number(*address).number(*size).bytes(bytes)
            }
            Self::Counters(counters) => Writer::new(out, 8).words(counters),
            Self::Returned => Writer::new(out, 9),
        }
        .finish();
    }

    /// Takes a frame off the front of `bytes`, unless it has not all arrived.
    pub fn decode(bytes: &mut &[u8]) -> Result<Option<Self>, Garbled> {
        let Some((tag, mut frame)) = Reader::take(bytes)? else { return Ok(None) };
        Ok(Some(match tag {
            0 => Self::Found {
                input: frame.bytes()?,
                features: frame.words()?,
                fed: frame.number()? != 0,
                micros: frame.number()? as u32,
            },
            1 => Self::Failed {
                input: frame.bytes()?,
                signature: frame.number()?,
                kind: FailureKind::from_number(frame.number()?).ok_or(Garbled)?,
                call_key: frame.number()? as u32,
            },
            2 => Self::Output(frame.bytes()?),
            3 => Self::Parked,
            4 => Self::Retired(frame.text()?),
            5 => Self::Forked { pid: frame.number()? as u32 },
            6 => Self::Probed { status: frame.number()? as i32 },
            7 => Self::Note(Note {
                tag: frame.number()? as u32,
                key: frame.number()? as u32,
                value: frame.number()?,
                address: frame.number()?,
                size: frame.number()?,
                bytes: frame.bytes()?,
            }),
            8 => Self::Counters(frame.words()?),
            9 => Self::Returned,
            _ => return Err(Garbled),
        }))
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    body: usize,
}

impl<'a> Writer<'a> {
    fn new(out: &'a mut Vec<u8>, tag: u8) -> Self {
        out.extend_from_slice(&[MAGIC, tag, 0, 0, 0, 0]);
        Self { body: out.len(), out }
    }

    fn number(self, number: impl Into<u64>) -> Self {
        self.out.extend_from_slice(&number.into().to_le_bytes());
        self
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        let this = self.number(bytes.len() as u64);
        this.out.extend_from_slice(bytes);
        this
    }

    fn words(self, words: &[u32]) -> Self {
        let this = self.number(4 * words.len() as u64);
        this.out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        this
    }

    fn finish(self) {
        let length = (self.out.len() - self.body) as u32;
        self.out[self.body - 4..self.body].copy_from_slice(&length.to_le_bytes());
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(bytes: &mut &'a [u8]) -> Result<Option<(u8, Self)>, Garbled> {
        let Some(header) = bytes.first_chunk() else { return Ok(None) };
        let Some((frame, rest)) = bytes.split_at_checked(frame_length(header)?) else { return Ok(None) };
        *bytes = rest;
        Ok(Some((frame[1], Self(&frame[HEADER..]))))
    }

    fn number(&mut self) -> Result<u64, Garbled> {
        let (number, rest) = self.0.split_first_chunk().ok_or(Garbled)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*number))
    }

    fn slice(&mut self) -> Result<&'a [u8], Garbled> {
        let length = self.number()? as usize;
        self.0.split_off(..length).ok_or(Garbled)
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Garbled> {
        Ok(self.slice()?.to_vec())
    }

    fn text(&mut self) -> Result<String, Garbled> {
        Ok(String::from_utf8_lossy(self.slice()?).into_owned())
    }

    fn restriction(&mut self) -> Result<(u32, Restriction), Garbled> {
        let call = self.number()? as u32;
        let numbers: Vec<_> = self.slice()?.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)).collect();
        Ok((call, Restriction::from_numbers(&numbers).ok_or(Garbled)?))
    }

    fn words(&mut self) -> Result<Vec<u32>, Garbled> {
        Ok(self.slice()?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_survive_the_pipe() {
        let tokens = vec![b"GET".to_vec(), Vec::new()];
        let commands = [
            Command::Setup(Setup { schema: vec![1], graph: vec![2, 3], tokens, seed: u64::MAX, policy: "auto".into() }),
            Command::Feed(Vec::new()),
            Command::Covered(vec![0, u32::MAX]),
            Command::Restrict(Restrictions::from_iter([
                (1, Restriction::Never),
                (2, Restriction::Range { arg: 3, min: i64::MIN, max: -4 }),
                (2, Restriction::Choice { arg: u16::MAX, values: vec![5, 6] }),
                (2, Restriction::Default { arg: 7, value: 8 }),
                (u32::MAX, Restriction::After(Vec::new())),
                (9, Restriction::NotAfter(vec![u32::MAX])),
            ])),
            Command::Run { micros: 5 },
            Command::Probe { input: vec![9; 300], timeout_micros: 7, leaks: true },
        ];
        let mut bytes = Vec::new();
        commands.iter().for_each(|command| command.encode(&mut bytes));
        let mut rest = bytes.as_slice();
        for command in commands {
            assert_eq!(Command::decode(&mut rest), Ok(Some(command)));
        }
        assert!(rest.is_empty());
    }

    #[test]
    fn a_reply_is_taken_only_when_whole() {
        for reply in [
            Reply::Found { input: vec![1], features: vec![8, 17], fed: true, micros: 3 },
            Reply::Failed { input: vec![2], signature: 1 << 60, kind: FailureKind::Leak, call_key: 4 },
            Reply::Output(vec![5]),
            Reply::Parked,
            Reply::Retired("grew".into()),
            Reply::Forked { pid: 6 },
            Reply::Probed { status: -1 },
            Reply::Note(Note { tag: 1, key: 2, value: 3, address: 4, size: 5, bytes: vec![6] }),
            Reply::Counters(vec![7]),
            Reply::Returned,
        ] {
            let mut bytes = Vec::new();
            reply.encode(&mut bytes);
            for cut in 0..bytes.len() {
                assert_eq!(Reply::decode(&mut &bytes[..cut]), Ok(None));
            }
            assert_eq!(Reply::decode(&mut bytes.as_slice()), Ok(Some(reply)));
        }
    }

    #[test]
    fn stray_writes_are_garbled() {
        assert_eq!(Reply::decode(&mut b"hello, world".as_slice()), Err(Garbled));
        assert_eq!(Reply::decode(&mut [MAGIC, 2, 1, 0, 0, 0, 9].as_slice()), Err(Garbled));
    }
}
