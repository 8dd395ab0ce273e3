//! Reads the outline of a bitcode file: who wrote it, for what target, and its symbol names.
//!
//! A bitstream is a tree of blocks that each state their length, so this skips nearly all of the file. It lets a wrong
//! version or target be named exactly, where LLVM would say "invalid record" or nothing at all.

use super::{Damage, number, slice};

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

const MODULE_BLOCK: u64 = 8;
const IDENTIFICATION_BLOCK: u64 = 13;
const STRING_TABLE_BLOCK: u64 = 23;
const PRODUCER_RECORD: u64 = 1;
const TRIPLE_RECORD: u64 = 2;

/// No record that comes before the ones we want is longer than this.
const MAX_OPERANDS: u64 = 4096;

/// One bitcode file. A linker that joins embedded bitcode lays several end to end.
#[derive(Debug, Default)]
pub struct Bitstream<'a> {
    pub bytes: &'a [u8],
    /// Such as `LLVM22.1.0`.
    pub producer: Option<String>,
    pub triple: Option<String>,
    /// More than one in a ThinLTO object with a split unit.
    pub modules: usize,
    /// The names of all symbols, run together.
    pub names: &'a [u8],
}

pub fn is(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// Whether these few bytes are the start of the magic number and nothing else.
pub fn is_cut_magic(bytes: &[u8]) -> bool {
    MAGIC.starts_with(bytes)
}

pub fn streams(mut bytes: &[u8]) -> Result<Vec<Bitstream<'_>>, Damage> {
    if bytes.starts_with(WRAPPER_MAGIC) {
        bytes = slice(bytes, number(bytes, 8, 4)?, number(bytes, 12, 4)?)?;
    }
    let mut streams = Vec::new();
    while bytes.starts_with(MAGIC) {
        let stream = Bitstream::read(bytes)?;
        bytes = &bytes[stream.bytes.len()..];
        bytes = &bytes[bytes.iter().take_while(|&&byte| is_padding(byte)).count()..];
        streams.push(stream);
    }
    if streams.is_empty() || !bytes.is_empty() { Err(Damage::Malformed) } else { Ok(streams) }
}

fn is_padding(byte: u8) -> bool {
    byte == 0 || byte == b'\n'
}

impl<'a> Bitstream<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, Damage> {
        let mut stream = Self::default();
        let mut bits = Bits { bytes, at: MAGIC.len() * 8 };
        while bits.rest().first().is_some_and(|&byte| !is_padding(byte)) && !bits.rest().starts_with(MAGIC) {
            if bits.fixed(2)? != ENTER_BLOCK {
                return Err(Damage::Malformed);
            }
            let block = bits.block()?;
            match block.id {
                IDENTIFICATION_BLOCK => stream.producer = block.text(PRODUCER_RECORD).ok(),
                MODULE_BLOCK => {
                    stream.modules += 1;
                    stream.triple = block.text(TRIPLE_RECORD).ok();
                }
                STRING_TABLE_BLOCK => stream.names = block.body,
                _ => {}
            }
        }
        stream.bytes = &bytes[..bits.at / 8];
        let needs_names = stream.llvm_version().is_some_and(|version| version >= 5);
        if stream.modules == 0 || (needs_names && stream.names.is_empty()) {
            return Err(if bits.rest().is_empty() { Damage::Truncated } else { Damage::Malformed });
        }
        Ok(stream)
    }

    /// The major version of the LLVM that wrote this. Vendors' compilers, which number theirs differently, give `None`.
    pub fn llvm_version(&self) -> Option<u32> {
        self.producer.as_ref()?.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
    }
}

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;

struct BitstreamBlock<'a> {
    id: u64,
    /// The width of the number that starts each entry.
    width: u64,
    body: &'a [u8],
}

/// How an abbreviation stores one operand.
#[derive(Clone, Copy)]
enum Encoding {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Array,
    Char6,
}

impl BitstreamBlock<'_> {
    /// The first record with this code, as text.
    fn text(&self, code: u64) -> Result<String, Damage> {
        let mut bits = Bits { bytes: self.body, at: 0 };
        let mut abbreviations = Vec::new();
        loop {
            let record = match bits.fixed(self.width)? {
                END_BLOCK => return Err(Damage::Malformed),
                ENTER_BLOCK => bits.block().map(|_| Vec::new())?,
                DEFINE_ABBREVIATION => {
                    abbreviations.push(bits.abbreviation()?);
                    continue;
                }
                PLAIN_RECORD => bits.record(&[Encoding::Variable(6), Encoding::Array, Encoding::Variable(6)])?,
                id => bits.record(abbreviations.get(id as usize - 4).ok_or(Damage::Malformed)?)?,
            };
            if record.first() == Some(&code) {
                return Ok(record[1..].iter().map(|&c| char::from(c as u8)).filter(char::is_ascii_graphic).collect());
            }
        }
    }
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Bits<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at / 8..]
    }

    fn fixed(&mut self, width: u64) -> Result<u64, Damage> {
        if !(1..=32).contains(&width) {
            return Err(Damage::Malformed);
        }
        let mut value = 0;
        for bit in 0..width {
            value |= u64::from(self.bytes.get(self.at / 8).ok_or(Damage::Truncated)? >> (self.at % 8) & 1) << bit;
            self.at += 1;
        }
        Ok(value)
    }

    fn variable(&mut self, width: u64) -> Result<u64, Damage> {
        if !(2..=32).contains(&width) {
            return Err(Damage::Malformed);
        }
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            value |= self.fixed(width - 1)? << shift;
            if self.fixed(1)? == 0 {
                return Ok(value);
            }
        }
        Err(Damage::Malformed)
    }

    fn count(&mut self, width: u64) -> Result<u64, Damage> {
        Some(self.variable(width)?).filter(|&count| count <= MAX_OPERANDS).ok_or(Damage::Malformed)
    }

    /// Steps over the block that was just entered.
    fn block(&mut self) -> Result<BitstreamBlock<'a>, Damage> {
        let (id, width) = (self.variable(8)?, self.variable(4)?);
        self.at = self.at.next_multiple_of(32);
        let length = self.fixed(32)? as usize * 4;
        let body = slice(self.bytes, self.at / 8, length)?;
        self.at += length * 8;
        Ok(BitstreamBlock { id, width, body })
    }

    fn abbreviation(&mut self) -> Result<Vec<Encoding>, Damage> {
        let count = self.count(5)?;
        let operand = |_| {
            if self.fixed(1)? == 1 {
                return Ok(Encoding::Literal(self.variable(8)?));
            }
            match self.fixed(3)? {
                1 => Ok(Encoding::Fixed(self.variable(5)?)),
                2 => Ok(Encoding::Variable(self.variable(5)?)),
                3 => Ok(Encoding::Array),
                4 => Ok(Encoding::Char6),
                _ => Err(Damage::Malformed),
            }
        };
        (0..count).map(operand).collect()
    }

    fn record(&mut self, layout: &[Encoding]) -> Result<Vec<u64>, Damage> {
        let mut values = Vec::new();
        let mut layout = layout.iter();
        while let Some(&operand) = layout.next() {
            let (count, element) = match operand {
                Encoding::Array => (self.count(6)?, *layout.next().ok_or(Damage::Malformed)?),
                scalar => (1, scalar),
            };
            for _ in 0..count {
                values.push(self.scalar(element)?);
            }
        }
        Ok(values)
    }

    fn scalar(&mut self, operand: Encoding) -> Result<u64, Damage> {
        const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Encoding::Literal(value) => Ok(value),
            Encoding::Fixed(width) => self.fixed(width),
            Encoding::Variable(width) => self.variable(width),
            Encoding::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
            Encoding::Array => Err(Damage::Malformed),
        }
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Bitstream as Stream;
