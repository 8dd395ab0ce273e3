//! Finds the public headers, and the name by which a caller includes each.

use crate::api::Error;
use crate::api::source::LexedFile;
use fuzzwright_intake::Build;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const CXX_EXTENSIONS: [&str; 5] = ["hh", "hpp", "hxx", "h++", "H"];

pub struct Header {
    /// Canonical.
    pub path: PathBuf,
    /// Relative to one of [`Headers::dirs`] or to one of the user's.
    pub name: String,
    pub source: LexedFile,
    pub identifiers: HashSet<String>,
    /// The operands of its `#include` lines, whatever conditions they are under.
    pub includes: Vec<String>,
    /// Whether it lies beside or below the headers that the user named, without being one of them.
    pub is_support: bool,
}

impl Header {
    fn open(path: &Path, root: &Path) -> Result<Header, Error> {
        let unreadable = |source| Error::Unreadable { path: path.to_owned(), source };
        let source = LexedFile::open(path).map_err(unreadable)?;
        let includes = source.directives().filter_map(|line| match line.tokens.split_first() {
            Some((word, operand)) if word == "include" => Some(operand.concat().replace(['<', '>', '"'], "")),
            _ => None,
        });
        Ok(Header {
            path: path.canonicalize().map_err(unreadable)?,
            name: path.strip_prefix(root).unwrap_or(path).display().to_string(),
            identifiers: source.identifiers().map(str::to_owned).collect(),
            includes: includes.collect(),
            is_support: false,
            source,
        })
    }

    pub fn is_cxx_only(&self) -> bool {
        self.path.extension().is_some_and(|extension| CXX_EXTENSIONS.iter().any(|known| extension == *known))
    }

    /// Whether its text includes `other`.
    pub fn mentions(&self, other: &Header) -> bool {
        self.path != other.path
            && self.includes.iter().any(|operand| {
                *operand == other.name
                    || other.path.ends_with(operand)
                        && (operand.contains('/') || self.path.parent() == other.path.parent())
            })
    }
}

pub struct Headers {
    pub files: Vec<Header>,
    /// The include path, beyond the user's.
    pub dirs: Vec<PathBuf>,
}

impl Headers {
    pub fn find(build: &Build) -> Result<Headers, Error> {
        let mut headers = Headers { files: Vec::new(), dirs: Vec::new() };
        for given in &build.headers {
            let (folder, paths) = if given.is_dir() {
                (given.as_path(), headers_below(given))
            } else {
                (given.parent().unwrap_or(Path::new(".")), vec![given.clone()])
            };
            if paths.is_empty() {
                return Err(Error::NoHeaders { folder: given.clone() });
            }
            let mut root = folder;
            if !given.is_dir() {
                let enclosing = build.include_dirs.iter().filter(|dir| folder.starts_with(dir));
                root = enclosing.max_by_key(|dir| dir.components().count()).map_or(folder, PathBuf::as_path);
            }
            let mut found = paths.iter().map(|path| Header::open(path, root)).collect::<Result<Vec<_>, _>>()?;
            if let (Some(parent), Some(package)) = (root.parent(), package_name(root, &found)) {
                root = parent;
                found.iter_mut().for_each(|header| header.name = format!("{package}/{}", header.name));
            }
            for header in found {
                headers.add(header);
            }
            if !headers.dirs.iter().any(|dir| dir == root) {
                headers.dirs.push(root.to_owned());
            }
        }
        headers.add_support(build);
        Ok(headers)
    }

    fn add(&mut self, header: Header) {
        if self.files.iter().all(|known| known.path != header.path) {
            self.files.push(header);
        }
    }

    /// Adds the library's own headers that the named ones include, since an umbrella header declares nothing itself.
    fn add_support(&mut self, build: &Build) {
        let mut next = 0;
        while let Some(header) = self.files.get(next) {
            next += 1;
            let stem = header.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let beside = header.path.parent().map(Path::to_owned);
            let dirs: Vec<PathBuf> = beside.iter().chain(&self.dirs).chain(&build.include_dirs).cloned().collect();
            for operand in header.includes.clone() {
                let Some(dir) = dirs.iter().find(|dir| dir.join(&operand).is_file()) else { continue };
                let Ok(path) = dir.join(&operand).canonicalize() else { continue };
                let is_own = self.dirs.iter().any(|root| root.canonicalize().is_ok_and(|root| path.starts_with(root)));
                // Among the system's headers, only a name like the includer's marks one as the same library's.
                let is_own = is_own && (!is_system_dir(dir) || operand.starts_with(&stem));
                let is_new = self.files.iter().all(|known| known.path != path);
                if is_own
                    && is_new
                    && let Ok(header) = Header::open(&dir.join(&operand), dir)
                {
                    self.files.push(Header { is_support: true, ..header });
                }
            }
        }
    }

    /// A folder near the headers in which the missing `operand` can be found.
    pub fn folder_with(&self, operand: &str) -> Option<PathBuf> {
        let near = |header: &Header| {
            let within_reach = Path::new(&header.name).components().count() + 1;
            header
                .path
                .ancestors()
                .skip(1)
                .take(within_reach)
                .find(|dir| dir.join(operand).is_file())
                .map(Path::to_owned)
        };
        self.files.iter().find_map(near)
    }
}

fn is_system_dir(dir: &Path) -> bool {
    dir.join("stdio.h").is_file() && dir.join("stdlib.h").is_file()
}

fn headers_below(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let visible =
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let is_header = |path: &PathBuf| {
        path.is_file() && path.extension().is_some_and(|e| e == "h" || CXX_EXTENSIONS.iter().any(|known| e == *known))
    };
    visible.flatten().map(walkdir::DirEntry::into_path).filter(is_header).collect()
}

/// The name of `folder`, if its headers include each other as `name/header.h`.
fn package_name(folder: &Path, headers: &[Header]) -> Option<String> {
    let (parent, name) = (folder.parent()?, folder.file_name()?.to_str()?);
    let needs_parent = |operand: &String| {
        Path::new(operand).starts_with(name) && parent.join(operand).is_file() && !folder.join(operand).is_file()
    };
    headers.iter().flat_map(|header| &header.includes).any(needs_parent).then(|| name.to_owned())
}
