//! Finds the bitcode that `-fembed-bitcode` and `-ffat-lto-objects` put in ELF files.

use super::{Damage, number, slice};

pub const MAGIC: &[u8] = b"\x7fELF";

#[derive(Debug, PartialEq)]
pub enum Contents<'a> {
    Bitcode(&'a [u8]),
    /// No bitcode. Says what the file is instead.
    Native(&'static str),
}

pub fn read(bytes: &[u8]) -> Result<Contents<'_>, Damage> {
    const LITTLE_ENDIAN_64: &[u8] = &[2, 1];
    const RELOCATABLE: usize = 1;
    if slice(bytes, 4, 2)? != LITTLE_ENDIAN_64 {
        return Ok(Contents::Native("native code for another architecture"));
    }
    let mut what = match number(bytes, 16, 2)? {
        RELOCATABLE => "a native object file",
        _ => "a native shared library or program",
    };
    let table = number(bytes, 40, 8)?;
    if table == 0 {
        return Ok(Contents::Native(what));
    }
    let header = |index: usize| slice(bytes, table.saturating_add(index.saturating_mul(64)), 64);
    let body = |header: &[u8]| slice(bytes, number(header, 24, 8)?, number(header, 32, 8)?);
    // Numbers too large for the file header are kept in the first section's header.
    let count = match number(bytes, 60, 2)? {
        0 => number(header(0)?, 32, 8)?,
        count => count,
    };
    let names = match number(bytes, 62, 2)? {
        0xffff => body(header(number(header(0)?, 40, 4)?)?)?,
        index => body(header(index)?)?,
    };
    header(count.saturating_sub(1))?;
    for index in 0..count {
        let section = header(index)?;
        let name = names.get(number(section, 0, 4)?..).ok_or(Damage::Malformed)?;
        if (name.starts_with(b".llvmbc\0") || name.starts_with(b".llvm.lto\0")) && super::bitcode::is(body(section)?) {
            return Ok(Contents::Bitcode(body(section)?));
        }
        if name.starts_with(b".gnu.lto_") {
            what = "an object file in gcc's own LTO format";
        }
    }
    Ok(Contents::Native(what))
}
