//! Lists the members of `ar` archives: GNU, BSD and thin. Unlike `ar x`, this keeps members that share a name.

use super::{Damage, slice};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAGIC: &[u8] = b"!<arch>\n";
const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER: usize = 60;

#[derive(Debug, PartialEq)]
pub struct Member<'a> {
    pub name: &'a Path,
    /// `None` in a thin archive, where the name is a path from the archive's folder.
    pub bytes: Option<&'a [u8]>,
}

pub fn is(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(THIN_MAGIC)
}

pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>, Damage> {
    let thin = bytes.starts_with(THIN_MAGIC);
    let mut members = Vec::new();
    let mut long_names: &[u8] = &[];
    let mut offset = MAGIC.len();
    while offset < bytes.len() {
        let header = slice(bytes, offset, HEADER)?;
        let mut name = header[..16].trim_ascii_end();
        let is_table = matches!(name, b"/" | b"//" | b"/SYM64/");
        let size = if thin && !is_table { 0 } else { decimal(&header[48..58])? };
        let mut body = slice(bytes, offset + HEADER, size)?;
        offset += HEADER + size.next_multiple_of(2);
        if name == b"//" {
            long_names = body;
        }
        if is_table {
            continue;
        }
        if let Some(length) = name.strip_prefix(b"#1/") {
            (name, body) = body.split_at_checked(decimal(length)?).ok_or(Damage::Malformed)?;
        } else if let Some(start) = name.strip_prefix(b"/") {
            name = long_names.get(decimal(start)?..).ok_or(Damage::Malformed)?;
        }
        name = name.split(|byte| matches!(byte, b'\n' | 0)).next().unwrap_or(name);
        if !name.starts_with(b"__.SYMDEF") {
            let name = Path::new(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)));
            members.push(Member { name, bytes: (!thin).then_some(body) });
        }
    }
    Ok(members)
}

/// The number that starts a field.
fn decimal(field: &[u8]) -> Result<usize, Damage> {
    let digits = field.iter().take_while(|byte| byte.is_ascii_digit()).count();
    String::from_utf8_lossy(&field[..digits]).parse().map_err(|_| Damage::Malformed)
}
