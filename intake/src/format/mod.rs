//! Just enough of each file format to say what a file is, and to take bitcode out of it. Any bytes are safe to pass.

pub mod archive;
pub mod bitcode;
pub mod elf;

/// Why a file that starts like a known format cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Truncated,
    Malformed,
}

impl Damage {
    pub(crate) fn of(self, name: &str) -> crate::Error {
        match self {
            Self::Truncated => crate::Error::Truncated(name.into()),
            Self::Malformed => crate::Error::Corrupt { name: name.into(), detail: "its structure is broken".into() },
        }
    }
}

/// The little-endian number of `width` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, width: usize) -> Result<usize, Damage> {
    Ok(slice(bytes, offset, width)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn slice(bytes: &[u8], offset: usize, length: usize) -> Result<&[u8], Damage> {
    bytes.get(offset..).and_then(|rest| rest.get(..length)).ok_or(Damage::Truncated)
}

pub(crate) fn contains(bytes: &[u8], needle: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(needle)
}

/// Words for a file that is none of ours, to follow "is not LLVM bitcode".
pub fn looks_like(bytes: &[u8]) -> &'static str {
    match bytes {
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            ": it is compressed, so unpack it first"
        }
        [b'P', b'K', 3, 4, ..] => ": it is a zip file, so unpack it first",
        [0xcf | 0xce, 0xfa, 0xed, 0xfe, ..] => ": it is native code for macOS",
        [b'M', b'Z', ..] | [0x64, 0x86, ..] => ": it is native code for Windows",
        [0, b'a', b's', b'm', ..] => ": it is WebAssembly",
        _ if bytes.starts_with(b"version https://git-lfs") => ": it is a Git LFS pointer, so run `git lfs pull` first",
        _ if !bytes.iter().take(4096).any(|&byte| byte == 0) => ": it is text",
        _ => "",
    }
}
