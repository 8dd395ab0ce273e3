//! Lists the members of `ar` archives: GNU, BSD and thin. Unlike `ar x`, this keeps members that share a name.

use super::Damage;
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Debug, PartialEq)]
pub struct Member<'a> {
    pub name: &'a Path,
    /// `None` in a thin archive, where the name is a path from the archive's folder.
    pub bytes: Option<&'a [u8]>,
}

pub fn is(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC)
}

pub fn members<'a>(bytes: &'a [u8]) -> Result<Vec<Member<'a>>, Damage> {
    let archive = ArchiveFile::parse(bytes).map_err(damage)?;
    let read = |member: ArchiveMember<'a>| -> object::Result<Member<'a>> {
        let name = Path::new(OsStr::from_bytes(member.name()));
        Ok(Member { name, bytes: (!member.is_thin()).then(|| member.data(bytes)).transpose()? })
    };
    let members: Vec<_> = archive.members().map(|member| read(member?)).collect::<Result<_, _>>().map_err(damage)?;
    // An archive that ends inside its table of symbols seems to have no members.
    if members.is_empty() && archive.symbols().is_err() { Err(Damage::Truncated) } else { Ok(members) }
}

/// The reader's errors differ only in their text.
fn damage(error: object::Error) -> Damage {
    let past_the_end = ["member header", "too large"].iter().any(|words| error.to_string().contains(words));
    if past_the_end { Damage::Truncated } else { Damage::Malformed }
}
