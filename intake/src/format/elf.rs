//! Finds the bitcode that `-fembed-bitcode` and `-ffat-lto-objects` put in ELF files.

use super::{Damage, slice};
use object::LittleEndian;
use object::elf::{ET_REL, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};

pub const MAGIC: &[u8] = b"\x7fELF";

#[derive(Debug, PartialEq)]
pub enum Contents<'a> {
    Bitcode(&'a [u8]),
    /// No bitcode. Says what the file is instead.
    Native(&'static str),
}

pub fn read(bytes: &[u8]) -> Result<Contents<'_>, Damage> {
    const LITTLE_ENDIAN_64: &[u8] = &[2, 1];
    if slice(bytes, 4, 2)? != LITTLE_ENDIAN_64 {
        return Ok(Contents::Native("native code for another architecture"));
    }
    slice(bytes, 0, size_of::<FileHeader64<LittleEndian>>())?;
    let header = FileHeader64::<LittleEndian>::parse(bytes).map_err(|_| Damage::Malformed)?;
    let is_object = header.e_type(LittleEndian) == ET_REL;
    let mut what = if is_object { "a native object file" } else { "a native shared library or program" };
    // The table of sections is the last thing in a file.
    let sections = header.sections(LittleEndian, bytes).map_err(|_| Damage::Truncated)?;
    for section in sections.iter() {
        let name = sections.section_name(LittleEndian, section).map_err(|_| Damage::Malformed)?;
        if matches!(name, b".llvmbc" | b".llvm.lto") {
            let body = section.data(LittleEndian, bytes).map_err(|_| Damage::Truncated)?;
            if super::bitcode::is(body) {
                return Ok(Contents::Bitcode(body));
            }
        } else if name.starts_with(b".gnu.lto_") {
            what = "an object file in gcc's own LTO format";
        }
    }
    Ok(Contents::Native(what))
}
