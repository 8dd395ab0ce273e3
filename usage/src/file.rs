//! The usage file: a line that gives the version, then one gzip stream.
//!
//! The stream is a list of pieces, each after its length. The first is the JSON of a [`Usage`], and the rest are its
//! [`Usage::bytes`]. Whatever is read has been checked: every id in it is in range.

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fuzzwright_model::usage::*;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MAGIC: &str = "fuzzwright usage ";

/// Several times what a recording can hold, so that a damaged length cannot use up the memory.
const MAX_UNPACKED: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} {flaw}", path.display())]
    Bad { path: PathBuf, flaw: Flaw },
}

/// What is wrong with a file, worded to follow its name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("is not a usage file. `fuzzwright capture --tests` writes one, as LIB.bc.usage")]
    Foreign,
    #[error(
        "has usage format {0}, and this fuzzwright reads up to {VERSION}. Upgrade fuzzwright, or record it again with `capture --tests`"
    )]
    Newer(u32),
    #[error("is damaged ({0}). Record it again with `fuzzwright capture --tests`")]
    Damaged(String),
}

/// Where `capture` puts the usage of a bitcode file.
pub fn beside(bitcode: &Path) -> PathBuf {
    let mut name = bitcode.as_os_str().to_owned();
    name.push(".usage");
    name.into()
}

pub fn read(path: &Path) -> Result<Usage, Error> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_UNPACKED).read_to_end(&mut bytes))
        .map_err(|cause| Error::Io { action: "read", path: path.into(), cause })?;
    decode(&bytes).map_err(|flaw| Error::Bad { path: path.into(), flaw })
}

/// Replaces the file whole, or not at all.
pub fn write(usage: &Usage, path: &Path) -> Result<(), Error> {
    let save = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(&encode(usage)?)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    save().map_err(|cause| Error::Io { action: "write", path: path.into(), cause })
}

pub fn encode(usage: &Usage) -> io::Result<Vec<u8>> {
    let mut stream = GzEncoder::new(format!("{MAGIC}{VERSION}\n").into_bytes(), Compression::new(3));
    for piece in [&serde_json::to_vec(usage)?].into_iter().chain(&usage.bytes) {
        stream.write_all(&(piece.len() as u64).to_le_bytes())?;
        stream.write_all(piece)?;
    }
    stream.finish()
}

pub fn decode(bytes: &[u8]) -> Result<Usage, Flaw> {
    let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(Flaw::Foreign)?;
    let mut lines = rest.splitn(2, |&byte| byte == b'\n');
    let version = lines.next().and_then(|line| str::from_utf8(line).ok()?.parse::<u32>().ok());
    match version.ok_or_else(|| damaged("it has no version"))? {
        version if version > VERSION => return Err(Flaw::Newer(version)),
        _ => {}
    }
    let mut unpacked = Vec::new();
    let stream = GzDecoder::new(lines.next().unwrap_or_default());
    stream.take(MAX_UNPACKED + 1).read_to_end(&mut unpacked).map_err(|_| damaged("it is cut short or changed"))?;
    if unpacked.len() as u64 > MAX_UNPACKED {
        return Err(damaged("it is too large"));
    }
    decode_unpacked(&unpacked)
}

/// Reads what the gzip stream holds.
pub fn decode_unpacked(mut rest: &[u8]) -> Result<Usage, Flaw> {
    let json = piece(&mut rest)?;
    let mut usage: Usage = serde_json::from_slice(json).map_err(|_| damaged("its calls cannot be read"))?;
    while !rest.is_empty() {
        usage.bytes.push(piece(&mut rest)?.to_vec());
    }
    let is_sound = |run: &Run| Check { usage: &usage, run }.run();
    if usage.runs.iter().all(is_sound) { Ok(usage) } else { Err(damaged("it refers to something that it lacks")) }
}

fn piece<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Flaw> {
    let split = rest
        .split_first_chunk()
        .and_then(|(length, tail)| tail.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?));
    let (piece, tail) = split.ok_or_else(|| damaged("it is cut short"))?;
    *rest = tail;
    Ok(piece)
}

fn damaged(why: &str) -> Flaw {
    Flaw::Damaged(why.into())
}

/// Whether the ids, indices and ranges of a run are sound.
struct Check<'a> {
    usage: &'a Usage,
    run: &'a Run,
}

impl Check<'_> {
    fn run(&self) -> bool {
        self.run.blocks.iter().filter_map(|block| block.found_at).all(|place| self.block(place.block))
            && self.run.files.iter().all(|file| self.file(file))
            && self.events(&self.run.events)
    }

    fn events(&self, events: &[Event]) -> bool {
        events.iter().all(|event| match event {
            Event::Call(call) => self.call(call),
            Event::Free(block) => self.block(*block),
        })
    }

    fn call(&self, call: &Call) -> bool {
        let results = if let End::Returned(values) = &call.end { &values[..] } else { &[] };
        let is_reached = |used: &FileUse| match used.through {
            Through::Opened => true,
            Through::Stream(block) => self.block(block),
            Through::Descriptor(index) => (index as usize) < call.args.len(),
        };
        call.args.iter().chain(results).all(|value| self.value(value))
            && call.variadic_from.is_none_or(|index| index as usize <= call.args.len())
            && call.before.iter().chain(&call.after).all(|snapshot| self.snapshot(snapshot))
            && call.freed.iter().all(|block| self.block(*block))
            && call.files.iter().all(|used| self.file(&used.file) && is_reached(used))
            && call.callbacks.iter().all(|callback| self.call(callback))
            && self.events(&call.events)
    }

    fn snapshot(&self, snapshot: &Snapshot) -> bool {
        self.block(snapshot.block)
            && self.bytes(snapshot.bytes)
            && snapshot.fits(self.usage.bytes(snapshot.bytes).len())
            && snapshot.pointers.iter().all(|(_, value)| self.value(value))
    }

    fn value(&self, value: &Value) -> bool {
        value.place().is_none_or(|place| self.block(place.block))
    }

    fn file(&self, file: &File) -> bool {
        file.bytes.is_none_or(|id| self.bytes(id))
    }

    fn block(&self, id: BlockId) -> bool {
        self.run.block(id).is_some()
    }

    fn bytes(&self, id: BytesId) -> bool {
        (id.0 as usize) < self.usage.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Usage {
        let block = BlockId(0);
        let before = vec![Snapshot { block, start: 0, bytes: BytesId(0), pointers: vec![], written: vec![0..1, 2..3] }];
        let args = vec![Value::Pointer(Place { block, offset: 1 })];
        let events = vec![Event::Call(Call { symbol: "parse".into(), args, before, ..Call::default() }.into())];
        let text = Block { owner: Owner::Client, storage: Storage::Heap, size: Some(3), symbol: None, found_at: None };
        let run = Run { blocks: vec![text], events, ..Run::default() };
        Usage { runs: vec![run], bytes: vec![b"a\0\xff".to_vec()], ..Usage::default() }
    }

    #[test]
    fn what_is_written_is_read() {
        assert_eq!(decode(&encode(&sample()).unwrap()), Ok(sample()));
    }

    #[test]
    fn a_file_that_is_cut_or_changed_is_refused() {
        let whole = encode(&sample()).unwrap();
        assert!((0..whole.len()).all(|length| decode(&whole[..length]).is_err()));
        let mut changed = whole.clone();
        changed[whole.len() / 2] ^= 1;
        assert!(matches!(decode(&changed), Err(Flaw::Damaged(_))));
    }

    #[test]
    fn other_files_and_newer_versions_are_named() {
        assert_eq!(decode(b"BC\xc0\xde"), Err(Flaw::Foreign));
        assert_eq!(decode(b"fuzzwright usage 99\nanything"), Err(Flaw::Newer(99)));
    }

    #[test]
    fn an_id_out_of_range_is_refused() {
        let (mut no_bytes, mut no_block) = (sample(), sample());
        no_bytes.bytes.clear();
        no_block.runs[0].blocks.clear();
        for usage in [no_bytes, no_block] {
            assert_eq!(decode(&encode(&usage).unwrap()), Err(damaged("it refers to something that it lacks")));
        }
    }
}
