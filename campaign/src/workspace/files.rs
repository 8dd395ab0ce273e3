//! Atomic writes, content digests, and artifacts that are remade only when what they were made from changes.

pub use crate::checksum::checksum;
use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Starts the name of the lock and of every temporary file.
pub const PRIVATE_PREFIX: &str = ".fuzzwright-";

/// The SHA-1 of some byte strings, in hex. The boundaries between them count.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = sha1_smol::Sha1::new();
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.digest().to_string()
}

pub fn write_error(path: &Path, error: io::Error) -> anyhow::Error {
    anyhow::Error::new(error).context(format!("cannot write {}", path.display()))
}

/// Whether a full disk, or a limit that acts like one, is behind an error.
pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    let mut kinds = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    kinds.any(|kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge))
}

pub fn create_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).map_err(|error| write_error(path, error))
}

/// Replaces a file, so that a reader sees either all of the old contents or all of the new.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), false).map_err(|error| write_error(path, error))
}

/// Like [`write`], for what cannot be made again: the contents reach the disk before the name does.
pub fn write_durably(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), true).map_err(|error| write_error(path, error))
}

pub fn write_if_changed(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if std::fs::read(path).is_ok_and(|old| old == bytes.as_ref()) { Ok(()) } else { write(path, bytes) }
}

fn replace(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let permissions = PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().prefix(PRIVATE_PREFIX).permissions(permissions).tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    if sync {
        file.as_file().sync_data()?;
    }
    file.persist(path).map(drop).map_err(|error| error.error)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), create_folder)?;
    std::fs::rename(from, to).map_err(|error| write_error(to, error))
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(write_error(path, error)),
        _ => Ok(()),
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The contents of a file, or `None` if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The text of a file. A missing file is empty.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_optional(path)?.unwrap_or_default()).into_owned())
}

pub fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut text = serde_json::to_vec_pretty(value)?;
    text.push(b'\n');
    Ok(text)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = read_optional(path)? else { return Ok(None) };
    let damaged = |error| anyhow!("{} is damaged ({error}); restore it, or delete it and run again", path.display());
    serde_json::from_slice(&bytes).map(Some).map_err(damaged)
}

/// The paths in a folder, sorted, without temporary files. A missing folder is empty.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(PRIVATE_PREFIX));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A file that can be made again, beside a `.key` file with the digest of what it was made from.
///
/// The key is removed before the file changes and written afterwards, so an interrupted change leaves no key. A
/// `.sum` file says what was made, and a file that is no longer that has no key either.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Sum {
    length: u64,
    executable: bool,
    /// The contents are read again only if this differs.
    modified: (i64, i64),
    checksum: u64,
}

impl Sum {
    fn of(path: &Path, earlier: Option<&Sum>) -> io::Result<Self> {
        let file = std::fs::metadata(path)?;
        let modified = (file.mtime(), file.mtime_nsec());
        let checksum = match earlier.filter(|earlier| earlier.modified == modified) {
            Some(earlier) => earlier.checksum,
            None => checksum(&std::fs::read(path)?),
        };
        Ok(Self { length: file.len(), executable: file.mode() & 0o100 != 0, modified, checksum })
    }
}

impl Artifact {
    fn sum_path(&self) -> PathBuf {
        self.path.with_added_extension("sum")
    }

    /// A workspace that has no sums is taken on trust.
    fn is_whole(&self) -> bool {
        match read_json::<Sum>(&self.sum_path()) {
            Ok(Some(made)) => Sum::of(&self.path, Some(&made)).is_ok_and(|now| {
                (now.length, now.checksum) == (made.length, made.checksum) && now.executable >= made.executable
            }),
            _ => self.path.exists(),
        }
    }

    fn key_path(&self) -> PathBuf {
        self.path.with_added_extension("key")
    }

    pub fn key(&self) -> Option<String> {
        std::fs::read_to_string(self.key_path()).ok().filter(|_| self.is_whole())
    }

    pub fn is_current(&self, key: &str) -> bool {
        self.key().as_deref() == Some(key)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        [self.key_path(), self.sum_path(), self.path.clone()].iter().try_for_each(|path| remove(path))
    }

    /// Has `make` put the file in place, and records its key.
    pub fn remake(&self, key: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        remove(&self.key_path())?;
        make(&self.path)?;
        let sum = Sum::of(&self.path, None).map_err(|error| write_error(&self.path, error))?;
        write(&self.sum_path(), to_json(&sum)?)?;
        write(&self.key_path(), key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_artifact_whose_remaking_failed_is_current_for_no_key() {
        let folder = tempfile::tempdir().unwrap();
        let artifact = Artifact { path: folder.path().join("a/library.o") };
        artifact.remake("one", |path| write(path, "1")).unwrap();
        assert!(artifact.is_current("one") && !artifact.is_current("two"));
        assert!(artifact.remake("two", |_| Err(anyhow!("interrupted"))).is_err());
        assert_eq!(artifact.key(), None);
    }

    #[test]
    fn a_damaged_artifact_is_not_current_and_a_copied_one_is() {
        let folder = tempfile::tempdir().unwrap();
        let artifact = Artifact { path: folder.path().join("fuzzer") };
        let mode = |mode| std::fs::set_permissions(&artifact.path, PermissionsExt::from_mode(mode)).unwrap();
        let is_current_as = |contents: &str, permissions| {
            artifact.remake("key", |path| write(path, "code").map(|()| mode(0o755))).unwrap();
            std::fs::write(&artifact.path, contents).unwrap();
            std::fs::File::open(&artifact.path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            mode(permissions);
            artifact.is_current("key")
        };
        assert!(is_current_as("code", 0o700));
        assert!(!is_current_as("co", 0o755) && !is_current_as("c0de", 0o755) && !is_current_as("code", 0o644));
    }

    #[test]
    fn digests_keep_parts_apart() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
        assert_ne!(checksum(b""), checksum(b"\0"));
    }

    #[test]
    fn a_full_disk_is_recognized_under_any_context() {
        let error = |code| write_error(Path::new("x"), io::Error::from_raw_os_error(code)).context("while saving");
        assert!(is_out_of_room(&error(libc::ENOSPC)) && !is_out_of_room(&error(libc::EACCES)));
    }
}
