//! Finds clang and LLVM's tools.

use crate::{Error, LLVM_VERSION};
use std::path::{Path, PathBuf};
use std::process::Command;

const ALL_PACKAGES: &str = "clang-22 llvm-22-dev libclang-22-dev libclang-rt-22-dev lld-22";

/// The programs that fuzzwright runs, each with its Debian package.
const TOOLS: &[(&str, &str)] = &[
    ("clang++", "clang-22"),
    ("ld.lld", "lld-22"),
    ("opt", "llvm-22"),
    ("llvm-ar", "llvm-22"),
    ("llvm-extract", "llvm-22"),
    ("llvm-link", "llvm-22"),
    ("llvm-nm", "llvm-22"),
    ("llvm-objcopy", "llvm-22"),
    ("llvm-symbolizer", "llvm-22"),
];

/// An installation of LLVM 22.
#[derive(Clone, Debug, PartialEq)]
pub struct Toolchain {
    bin: PathBuf,
    resource_dir: PathBuf,
}

impl Toolchain {
    /// Looks in `$FUZZWRIGHT_LLVM` alone if that is set, and otherwise in the distributions' folders and on `PATH`.
    pub fn find() -> Result<Self, Error> {
        match std::env::var_os("FUZZWRIGHT_LLVM").filter(|folder| !folder.is_empty()) {
            Some(folder) => Self::at(Path::new(&folder)),
            None => Self::search(),
        }
    }

    /// The installation in this folder, which is either its top or its `bin`.
    pub fn at(folder: &Path) -> Result<Self, Error> {
        let folder = crate::build::absolute(folder);
        let found = Self::in_bin(&folder.join("bin")).or_else(|| Self::in_bin(&folder));
        found.ok_or(Error::WrongToolchain(folder))?.complete()
    }

    fn search() -> Result<Self, Error> {
        let packaged = ["/usr/lib/llvm-22/bin", "/usr/lib64/llvm22/bin", "/usr/lib/llvm22/bin"].map(PathBuf::from);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&path)
            .flat_map(|folder| [folder.join("clang-22"), folder.join("clang")])
            .filter_map(|clang| Some(clang.canonicalize().ok()?.parent()?.to_path_buf()));
        let found = packaged.into_iter().chain(on_path).find_map(|bin| Self::in_bin(&bin));
        let missing = || format!("clang {LLVM_VERSION} was not found");
        found.ok_or_else(|| Error::NoToolchain { missing: missing(), packages: ALL_PACKAGES })?.complete()
    }

    /// The resource folder is named after clang's version, so the usual layout is recognized without running anything.
    fn in_bin(bin: &Path) -> Option<Self> {
        let clang = bin.join("clang");
        if !clang.is_file() {
            return None;
        }
        let version = LLVM_VERSION.to_string();
        let mut resource_dir = bin.parent()?.join("lib/clang").join(&version);
        if !resource_dir.join("include").is_dir() {
            let output = Command::new(&clang).arg("-print-resource-dir").output().ok()?;
            resource_dir = String::from_utf8_lossy(&output.stdout).trim().into();
        }
        resource_dir.ends_with(&version).then(|| Self { bin: bin.to_path_buf(), resource_dir })
    }

    fn complete(self) -> Result<Self, Error> {
        match TOOLS.iter().find(|(name, _)| !self.tool(name).is_file()) {
            Some((name, packages)) => {
                Err(Error::NoToolchain { missing: format!("{} is missing", self.tool(name).display()), packages })
            }
            None => Ok(self),
        }
    }

    /// The path of one of LLVM's programs, such as `clang` or `llvm-symbolizer`.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    /// The folder that holds libclang.
    pub fn libclang_dir(&self) -> PathBuf {
        let folders = ["lib", "lib64"].map(|name| self.bin.with_file_name(name));
        folders.iter().find(|folder| has_libclang(folder)).unwrap_or(&folders[0]).clone()
    }

    /// LLVM's OpenMP runtime, which is packaged apart from clang.
    pub(crate) fn openmp(&self) -> Option<PathBuf> {
        Some(self.libclang_dir().join("libomp.so")).filter(|file| file.is_file())
    }

    /// Clang's own headers (`include`) and sanitizer runtimes (`lib`).
    pub fn resource_dir(&self) -> PathBuf {
        self.resource_dir.clone()
    }
}

pub(crate) fn has_libclang(folder: &Path) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with("libclang.so") || name.starts_with("libclang-22.so")
    })
}
