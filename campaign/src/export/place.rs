//! Writes an export's files without harming anything else in the folder.
//!
//! A hidden list records each file that was written, with its digest. A later export replaces or removes only files
//! that are on the list and unchanged, so a harness that someone has edited is as safe as any other file of theirs.

use super::File;
use crate::workspace::files;
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const LIST: &str = ".fuzzwright-export";

pub fn place(folder: &Path, new: &[File]) -> Result<()> {
    if folder.exists() && !folder.is_dir() {
        bail!("{} is a file; give --to a folder", folder.display());
    }
    let digest_of = |path: &Path| std::fs::read(folder.join(path)).ok().map(|bytes| files::digest([bytes]));
    let listed = files::read_text(&folder.join(LIST))?;
    let listed = listed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(digest, path)| (PathBuf::from(path), digest.to_owned()));
    let inside = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
    let ours: BTreeMap<_, _> =
        listed.filter(|(path, digest)| inside(path) && digest_of(path).as_ref() == Some(digest)).collect();
    let wanted: BTreeMap<_, _> = new.iter().map(|file| (file.path.clone(), files::digest([&file.bytes]))).collect();
    for (path, digest) in &wanted {
        let exists = folder.join(path).symlink_metadata().is_ok();
        if exists && !ours.contains_key(path) && digest_of(path).as_ref() != Some(digest) {
            bail!(
                "{} is in the way, and was not written by fuzzwright or has been edited; move it, or give another --to",
                folder.join(path).display()
            );
        }
    }

    // Until the end both versions are listed, so an export that is cut short can be run again.
    let line = |(path, digest): (&PathBuf, &String)| format!("{digest} {}\n", path.display());
    files::write(&folder.join(LIST), ours.iter().chain(&wanted).map(line).collect::<String>())?;
    for file in new.iter().filter(|file| ours.get(&file.path) != wanted.get(&file.path)) {
        let path = folder.join(&file.path);
        files::write(&path, &file.bytes)?;
        if file.executable {
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))
                .map_err(|e| files::write_error(&path, e))?;
        }
    }
    for path in ours.keys().filter(|path| !wanted.contains_key(*path)) {
        files::remove(&folder.join(path))?;
        if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            // This fails, as it should, while anything is left in the folder.
            let _ = std::fs::remove_dir(folder.join(parent));
        }
    }
    files::write(&folder.join(LIST), wanted.iter().map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_export_replaces_the_first_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).ok();
        std::fs::write(folder.path().join("mine.c"), "mine").unwrap();
        place(folder.path(), &[File::new("a.c", "1"), File::new("b.corpus/x", "1"), File::new("c.c", "1")]).unwrap();
        std::fs::write(folder.path().join("c.c"), "edited").unwrap();
        place(folder.path(), &[File::new("a.c", "2")]).unwrap();
        assert_eq!(["a.c", "c.c", "mine.c"].map(|name| read(name).unwrap()), ["2", "edited", "mine"]);
        assert!(!folder.path().join("b.corpus").exists());

        for taken in ["mine.c", "c.c"] {
            let error = place(folder.path(), &[File::new("a.c", "3"), File::new(taken, "3")]).unwrap_err();
            assert!(error.to_string().contains("is in the way"));
            assert_eq!(read("a.c").unwrap(), "2");
        }
    }
}
