//! Finds a workspace's headers and folders again in the source tree of a newer build, which may be at another path.

use crate::workspace::Manifest;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The top of the tree that a workspace was made from, and the top of the new one.
pub(super) struct Checkout {
    old: PathBuf,
    new: PathBuf,
}

impl Checkout {
    /// Looks for most of the public headers, or without any for the old inputs, under each folder above the new input,
    /// nearest first, and then under the current one.
    pub fn find(manifest: &Manifest, input: &Path) -> Option<Self> {
        let is_public = |file: &&PathBuf| manifest.build.headers.iter().any(|header| file.starts_with(header));
        let mut landmarks: Vec<_> = manifest.included.iter().filter(is_public).collect();
        if landmarks.is_empty() {
            landmarks.extend(&manifest.settings.inputs);
        }
        let old_tops: BTreeSet<_> = landmarks.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        let holds_most = |(old, new): &(&Path, &Path)| {
            let is_there = |file: &&&PathBuf| file.strip_prefix(old).is_ok_and(|inside| new.join(inside).exists());
            landmarks.iter().filter(is_there).count() * 2 > landmarks.len()
        };
        let (input, current) = (input.canonicalize().ok()?, std::env::current_dir().ok());
        let new_tops = input.ancestors().chain(current.as_deref());
        let (old, new) = new_tops.flat_map(|new| old_tops.iter().map(move |&old| (old, new))).find(holds_most)?;
        // Headers in `a/src` and `b/src` mean that the trees are `a` and `b`.
        let (old, new) =
            old.ancestors().zip(new.ancestors()).find(|(old, new)| old == new || old.file_name() != new.file_name())?;
        Some(Self { old: old.to_owned(), new: new.to_owned() })
    }

    /// Where `path` is now, if it is anywhere. One that was outside the tree has not moved.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let moved = path.strip_prefix(&self.old).map_or_else(|_| path.to_owned(), |inside| self.new.join(inside));
        moved.exists().then_some(moved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::files;

    #[test]
    fn the_new_tree_wins_even_if_the_old_one_is_still_there() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().canonicalize().unwrap().join(name);
        for file in
            ["a/src/lib.h", "a/gen/x.h", "a/gone/x.h", "b/src/lib.h", "b/gen/x.h", "b/src/core/lib.c", "c/lib.c"]
        {
            files::write(&path(file), "").unwrap();
        }
        let mut manifest = Manifest::default();
        (manifest.included, manifest.build.headers) = (vec![path("a/src/lib.h")], vec![path("a/src")]);
        let locate = |input, old| Checkout::find(&manifest, &path(input)).unwrap().locate(&path(old));
        let found = ["a/src", "a/gen", "a/gone", "c"].map(|old| locate("b/src/core/lib.c", old));
        assert_eq!(found, [Some(path("b/src")), Some(path("b/gen")), None, Some(path("c"))]);
        assert_eq!(locate("c/lib.c", "a/src"), Some(path("a/src")));
    }
}
