//! The bytes of an input. Corpora are stored in this format, so it never changes.
//!
//! ```text
//! sequence input = call*
//! entry input    = document [ call* length:u32 "FWT1" ]
//! call           = key:u32 length:varint argument*
//! argument       = key:u16 length:varint byte*
//! ```
//!
//! Integers are little-endian, and a varint is LEB128 of at most four bytes. A length that runs past the end is cut to
//! fit, so any bytes decode. Where an argument's key occurs twice, the first counts. The driver header decodes the same
//! format in C.

/// Ends an entry input that has a trailer.
pub const TRAILER_MARK: &[u8; 4] = b"FWT1";

/// How a driver reads its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// A document, and an optional trailer of calls.
    Entry,
    /// Calls alone.
    Sequence,
    /// Bytes with no structure, as lazy drivers take. They are held as the document.
    #[default]
    Raw,
}

/// A decoded input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    pub document: Vec<u8>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub key: u32,
    pub args: Vec<Arg>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arg {
    pub key: u16,
    pub bytes: Vec<u8>,
}

/// The key of the call with this name: its 32-bit FNV-1a hash.
pub fn call_key(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The key of the argument with this name.
pub fn arg_key(name: &str) -> u16 {
    let hash = call_key(name);
    (hash ^ (hash >> 16)) as u16
}

impl Input {
    pub fn decode(layout: Layout, bytes: &[u8]) -> Self {
        let (document, mut rest) = split(layout, bytes);
        let mut calls = Vec::new();
        while let Some((key, mut body)) = take_record::<4>(&mut rest) {
            let mut args = Vec::new();
            while let Some((key, bytes)) = take_record::<2>(&mut body) {
                args.push(Arg { key: u16::from_le_bytes(key), bytes: bytes.to_vec() });
            }
            calls.push(Call { key: u32::from_le_bytes(key), args });
        }
        Self { document: document.to_vec(), calls }
    }

    pub fn encode(&self, layout: Layout) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode_into(layout, &mut out);
        out
    }

    /// Replaces the contents of `out`.
    pub fn encode_into(&self, layout: Layout, out: &mut Vec<u8>) {
        out.clear();
        if layout != Layout::Sequence {
            out.extend_from_slice(&self.document);
        }
        if layout == Layout::Raw {
            return;
        }
        let start = out.len();
        for call in &self.calls {
            out.extend_from_slice(&call.key.to_le_bytes());
            put_varint(out, call.args.iter().map(|arg| 2 + varint_len(arg.bytes.len()) + arg.bytes.len()).sum());
            for arg in &call.args {
                out.extend_from_slice(&arg.key.to_le_bytes());
                put_varint(out, arg.bytes.len());
                out.extend_from_slice(&arg.bytes);
            }
        }
        if layout == Layout::Entry && (!self.calls.is_empty() || self.document.ends_with(TRAILER_MARK)) {
            out.extend_from_slice(&((out.len() - start) as u32).to_le_bytes());
            out.extend_from_slice(TRAILER_MARK);
        }
    }
}

impl Call {
    pub fn new(key: u32) -> Self {
        Self { key, args: Vec::new() }
    }

    pub fn arg(&self, key: u16) -> Option<&[u8]> {
        self.args.iter().find(|arg| arg.key == key).map(|arg| arg.bytes.as_slice())
    }

    pub fn set(&mut self, key: u16, bytes: Vec<u8>) {
        match self.args.iter_mut().find(|arg| arg.key == key) {
            Some(arg) => arg.bytes = bytes,
            None => self.args.push(Arg { key, bytes }),
        }
    }
}

/// The number that an argument's bytes hold: the first eight, little-endian, padded with zeros.
pub fn number(bytes: &[u8]) -> i64 {
    let mut word = [0; 8];
    let len = bytes.len().min(8);
    word[..len].copy_from_slice(&bytes[..len]);
    i64::from_le_bytes(word)
}

/// The shortest bytes that hold a number.
pub fn number_bytes(value: i64) -> Vec<u8> {
    value.to_le_bytes()[..(8 - value.leading_zeros() as usize / 8).max(1)].to_vec()
}

/// An input's document and its encoded calls.
pub fn split(layout: Layout, bytes: &[u8]) -> (&[u8], &[u8]) {
    match layout {
        Layout::Raw => (bytes, &[]),
        Layout::Sequence => (&[], bytes),
        Layout::Entry => match bytes.strip_suffix(TRAILER_MARK).and_then(<[u8]>::split_last_chunk::<4>) {
            Some((rest, length)) => rest.split_at(rest.len().saturating_sub(u32::from_le_bytes(*length) as usize)),
            None => (bytes, &[]),
        },
    }
}

pub(crate) fn take_record<'a, const KEY: usize>(bytes: &mut &'a [u8]) -> Option<([u8; KEY], &'a [u8])> {
    let (key, mut rest) = bytes.split_first_chunk::<KEY>()?;
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        let Some((&byte, after)) = rest.split_first() else { break };
        rest = after;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    let (body, after) = rest.split_at(length.min(rest.len()));
    *bytes = after;
    Some((*key, body))
}

pub(crate) fn varint_len(value: usize) -> usize {
    (value.max(1).ilog2() / 7 + 1) as usize
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
