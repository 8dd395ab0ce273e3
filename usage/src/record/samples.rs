//! Finds the small sample files in a source tree. Tests often leave most of them unread.

use fuzzwright_model::usage::{BytesId, File, Usage};
use fuzzwright_model::words;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

const FOLDERS: &str = "test* example* sample* fixture* corpus corpora seed* data images inputs";
/// The extensions of source code, of builds and their products, and of prose.
const NOT_SAMPLES: &str = "c cc cpp cxx h hh hpp inc in am ac m4 mk make cmake build sh bat py pl o obj a so la lo d bc usage log \
                           trs out md rst txt dict options";
const MAX_SIZE: u64 = 64 << 10;
/// How many files are taken with one extension, how many in all, and how many entries are looked at.
const MAX_ALIKE: usize = 64;
const MAX_FILES: usize = 200;
const MAX_ENTRIES: usize = 50_000;

/// The files, each with its path inside the tree. The commonest sort comes first, and the smallest of each.
pub fn find(tree: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let is_visible = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name == "CMakeFiles" || entry.path().join("workspace.json").exists())
    };
    let mut by_extension: BTreeMap<String, Vec<(u64, PathBuf)>> = BTreeMap::new();
    for entry in WalkDir::new(tree).sort_by_file_name().into_iter().filter_entry(is_visible).flatten().take(MAX_ENTRIES)
    {
        let Ok(path) = entry.path().strip_prefix(tree) else { continue };
        let is_among_samples = path.parent().is_some_and(|folder| words::has(&folder.to_string_lossy(), FOLDERS));
        let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        let size = entry.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        if let (true, Some(extension), Some(size @ 1..=MAX_SIZE)) = (is_among_samples, extension, size)
            && !NOT_SAMPLES.split(' ').any(|other| other == extension)
        {
            by_extension.entry(extension).or_default().push((size, path.to_owned()));
        }
    }
    let mut sorts: Vec<_> = by_extension.into_values().collect();
    sorts.iter_mut().for_each(|files| files.sort());
    sorts.sort_by_key(|files| std::cmp::Reverse(files.len()));
    let chosen = sorts.into_iter().flat_map(|files| files.into_iter().take(MAX_ALIKE)).take(MAX_FILES);
    chosen.filter_map(|(_, path)| std::fs::read(tree.join(&path)).ok().map(|bytes| (path, bytes))).collect()
}

pub fn add(usage: &mut Usage, samples: Vec<(PathBuf, Vec<u8>)>) {
    for (path, bytes) in samples {
        let at = usage.bytes.iter().position(|other| *other == bytes).unwrap_or(usage.bytes.len());
        usage.bytes.extend((at == usage.bytes.len()).then_some(bytes));
        let (path, bytes) = (path.display().to_string(), Some(BytesId(at as u32)));
        usage.samples.push(File { path, bytes, readable: true, writable: false });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_small_data_files_beside_the_tests_are_samples() {
        let tree = tempfile::tempdir().unwrap();
        let files = [
            ("tests/in/a.doc", 9),
            ("examples/b.doc", 3),
            ("tests/a.c", 9),
            ("tests/big.doc", 1 << 20),
            ("src/c.doc", 9),
            ("tests/.key.pem", 9),
        ];
        for (path, size) in files.map(|(path, size)| (tree.path().join(path), size)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, vec![1; size]).unwrap();
        }
        let found: Vec<_> = super::find(tree.path()).into_iter().map(|(path, _)| path.display().to_string()).collect();
        assert_eq!(found, ["examples/b.doc", "tests/in/a.doc"]);
    }
}
