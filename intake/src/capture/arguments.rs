//! Reads the command lines of compilers, linkers and archivers.
//!
//! Only flags known to change what the source means are kept for compiling it again. That one rule disposes of warnings,
//! `-Werror`, `-flto`, sanitizers, dependency files and whatever only gcc knows.

use crate::Build;
use crate::build::Flags;
use crate::build::{absolute, extend_unique, file_name, with_suffix};
use crate::compile::{has_extension, is_source};
use crate::headers::is_header;
use std::path::{Path, PathBuf};

const LAUNCHERS: &[&str] = &["ccache", "sccache", "distcc", "icecc", "buildcache"];

/// Options whose value is a folder or file, and which matter to the source.
const PATH_OPTIONS: &[&str] = &["-I", "-isystem", "-iquote", "-idirafter", "--sysroot", "-isysroot"];

/// Options whose value is the next word, and which do not matter.
const IGNORED_WITH_VALUE: &[&str] = &[
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-T",
    "-u",
    "-z",
    "-e",
    "-B",
    "-h",
    "-soname",
    "-rpath",
    "-rpath-link",
    "-arch",
    "-target",
    "-mllvm",
    "-Xlinker",
    "-Xassembler",
    "--param",
    "-plugin",
    "-dumpbase",
    "-dumpdir",
    "-aux-info",
    "--version-script",
    "--serialize-diagnostics",
];

/// The `-f` flags that change what the source means, without `-f` or `-fno-`, up to any `=`.
const LANGUAGE_FLAGS: &[&str] = &[
    "aligned-new",
    "asm",
    "blocks",
    "builtin",
    "char8_t",
    "common",
    "constexpr-depth",
    "declspec",
    "delete-null-pointer-checks",
    "dollars-in-identifiers",
    "exceptions",
    "fast-math",
    "gnu-keywords",
    "gnu89-inline",
    "lax-vector-conversions",
    "ms-extensions",
    "openmp",
    "operator-names",
    "pack-struct",
    "permissive",
    "rtti",
    "short-enums",
    "short-wchar",
    "signed-char",
    "sized-deallocation",
    "strict-aliasing",
    "strict-overflow",
    "template-depth",
    "unsigned-char",
    "visibility",
    "visibility-inlines-hidden",
    "wrapv",
    "wrapv-pointer",
];

/// The `-m` flags that would make code unfit to link into a driver, up to any `=`.
const UNFIT_MACHINE_FLAGS: &[&str] =
    &["-m16", "-m32", "-mx32", "-mcmodel", "-mindirect-branch", "-mfunction-return", "-mfentry", "-mrecord-mcount"];

/// How the names of languages start. Intel's compilers also use `-x` for instruction sets, as in `-xHost`.
const LANGUAGES: &[&str] =
    &["c-", "c++", "cpp-", "cu", "assembler", "objective-", "objc", "hip", "f77", "f95", "ada", "go", "none"];

/// Variables that stand for an option, each with whether it is read for C and for C++.
const PATH_VARIABLES: &[(&str, &str, [bool; 2])] = &[
    ("CPATH", "-I", [true, true]),
    ("C_INCLUDE_PATH", "-isystem", [true, false]),
    ("CPLUS_INCLUDE_PATH", "-isystem", [false, true]),
    ("LIBRARY_PATH", "-L", [true, true]),
];

/// Every driver is linked with these already.
const IMPLICIT_LIBRARIES: &[&str] = &["c", "gcc", "gcc_s", "gcc_eh", "stdc++", "asan", "ubsan", "gcov"];

/// Response files may name others. These bound the work for one that names itself.
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Compiler { cxx: bool },
    Linker,
    Archiver,
}

/// How far a command takes its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    #[default]
    Program,
    SharedLibrary,
    /// One object from several, with `-r`.
    JoinedObject,
    Objects,
    /// Preprocessing and the like.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// For `-x`, where the file's name does not decide it.
    pub language: Option<String>,
}

/// A command to a compiler or linker. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Invocation {
    pub product: Goal,
    pub sources: Vec<Source>,
    /// Objects, libraries and assembly.
    pub other_inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    /// What clang needs in order to compile the sources again.
    pub flags: Vec<String>,
    /// The `-I`, `-D`, `-l` and `-L` among the arguments.
    pub build: Build,
}

/// A command line without the `ccache` or similar at its front.
pub fn without_launchers(mut words: &[String]) -> &[String] {
    while words.first().is_some_and(|word| LAUNCHERS.contains(&&*file_name(Path::new(word)))) {
        words = &words[1..];
    }
    words
}

impl Tool {
    /// Knows a tool by its name, with any target before it and any version after: `x86_64-linux-gnu-gcc-12`.
    pub fn named(program: &str) -> Option<Self> {
        let name = file_name(Path::new(program));
        let is_version = |part: &&str| part.chars().all(|c| c.is_ascii_digit() || c == '.');
        match name.rsplit('-').find(|part| !is_version(part))? {
            "cc" | "gcc" | "clang" | "icx" | "icc" | "tcc" => Some(Self::Compiler { cxx: false }),
            "c++" | "g++" | "clang++" | "icpx" | "icpc" => Some(Self::Compiler { cxx: true }),
            "ld" | "ld.bfd" | "ld.gold" | "ld.lld" | "ld.mold" | "mold" => Some(Self::Linker),
            "ar" => Some(Self::Archiver),
            _ => None,
        }
    }
}

/// Replaces each `@file` with the words in that file.
pub fn expand_response_files(words: &[String], directory: &Path) -> Vec<String> {
    let read = |word: &str| {
        let file = directory.join(word.strip_prefix('@')?);
        file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_RESPONSE_BYTES)?;
        shlex::split(&String::from_utf8_lossy(&std::fs::read(file).ok()?).replace('\r', ""))
    };
    let mut pending: Vec<String> = words.iter().rev().cloned().collect();
    let mut expanded = Vec::new();
    let mut files = 0;
    while let Some(word) = pending.pop() {
        match (files < MAX_RESPONSE_FILES).then(|| read(&word)).flatten() {
            Some(contents) => {
                files += 1;
                pending.extend(contents.into_iter().rev());
            }
            None => expanded.push(word),
        }
    }
    expanded
}

/// The archive that these arguments to `ar` add to, if they do.
pub fn archive_written(arguments: &[String], directory: &Path) -> Option<PathBuf> {
    let plugin = arguments.iter().position(|word| word == "--plugin").map(|index| index + 1);
    let words: Vec<&String> = (arguments.iter().enumerate())
        .filter(|(index, word)| Some(*index) != plugin && !word.starts_with("--"))
        .map(|(_, word)| word)
        .collect();
    let keys = 1 + words.iter().skip(1).take_while(|word| word.starts_with('-')).count();
    let archive = words.get(keys)?;
    words[..keys].iter().any(|key| key.contains(['r', 'q'])).then(|| absolute(&directory.join(archive)))
}

/// The options among these that make the linker send calls elsewhere, as tests do to put in stand-ins.
pub(super) fn redirections(arguments: &[String]) -> Vec<String> {
    let mut items = arguments.iter().filter_map(|word| word.strip_prefix("-Wl,")).flat_map(|list| list.split(','));
    let mut options = Vec::new();
    while let Some(item) = items.next() {
        let (name, value) = item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
        if let name @ ("wrap" | "defsym") = name.trim_start_matches('-') {
            options.extend(value.or_else(|| items.next()).map(|value| format!("-Wl,--{name}={value}")));
        }
    }
    options
}

impl Invocation {
    /// Reads the arguments that follow the program's name. Response files must be expanded already.
    pub fn parse(arguments: &[String], directory: &Path, cxx: bool) -> Self {
        let resolve = |path: &str| absolute(&directory.join(path));
        let mut parsed = Self::default();
        let mut language: Option<String> = None;
        let mut words = arguments.iter().flat_map(|word| unwrap_passed_through(word));
        while let Some(word) = words.next() {
            let mut value_of = |option: &str| match word.strip_prefix(option)? {
                "" => words.next(),
                joined if option.starts_with("--") => joined.strip_prefix('='),
                joined => Some(joined),
            };
            if IGNORED_WITH_VALUE.contains(&word) {
                words.next();
            } else if matches!(word.split('=').next(), Some("-fopenmp" | "-qopenmp" | "-fiopenmp" | "-openmp")) {
                parsed.flags.push("-fopenmp".into());
            } else if let Some(file) = value_of("-include-pch") {
                parsed.flags.extend(["-include-pch".into(), resolve(file).to_string_lossy().into()]);
            } else if let Some(product) = product_of(word) {
                parsed.product = parsed.product.max(product);
            } else if let Some((option, value)) =
                PATH_OPTIONS.iter().find_map(|option| Some((*option, value_of(option)?)))
            {
                let path = resolve(value);
                parsed.flags.extend([option.into(), path.to_string_lossy().into()]);
                extend_unique(&mut parsed.build.include_dirs, (!option.ends_with("sysroot")).then_some(path));
            } else if let Some((option, value)) = ["-include", "-imacros"].iter().find_map(|o| Some((*o, value_of(o)?)))
            {
                // Looked for in the current folder first, and then along the include path.
                let nearby = Some(resolve(value)).filter(|path| path.exists());
                parsed.flags.extend([option.into(), nearby.map_or(value.into(), |path| path.to_string_lossy().into())]);
            } else if let Some(define) = value_of("-D") {
                parsed.flags.extend((!define.starts_with("_FORTIFY_SOURCE")).then(|| format!("-D{define}")));
                parsed.build.defines.push(define.into());
            } else if let Some(name) = value_of("-U") {
                parsed.flags.push(format!("-U{name}"));
                parsed.build.defines.retain(|define| crate::build::macro_name(define) != name);
            } else if let Some(name) = value_of("-l") {
                extend_unique(&mut parsed.build.libraries, (!IMPLICIT_LIBRARIES.contains(&name)).then(|| name.into()));
            } else if let Some(folder) = value_of("-L") {
                extend_unique(&mut parsed.build.library_dirs, [resolve(folder)]);
            } else if let Some(name) = value_of("-x") {
                if name == "c" || LANGUAGES.iter().any(|start| name.starts_with(start)) {
                    language = (name != "none").then(|| name.into());
                }
            } else if let Some(name) = word.strip_prefix("-stdlib=").or_else(|| value_of("--stdlib")) {
                parsed.flags.push(format!("-stdlib={name}"));
            } else if let Some(output) = value_of("-o").or_else(|| value_of("--output")) {
                parsed.output = Some(resolve(output));
            } else if let Some(standard) = word.strip_prefix("-std=").or_else(|| value_of("--std")) {
                parsed.flags.push(format!("-std={standard}"));
            } else if word.starts_with('-') {
                parsed.flags.extend(matters(word).then(|| word.into()));
            } else if !word.is_empty() {
                parsed.add_input(resolve(word), language.as_deref(), cxx);
            }
        }
        parsed
    }

    /// Like `parse`, with the folders that these `NAME=VALUE` variables add after those of the arguments.
    pub(super) fn parse_in(environment: &[String], arguments: &[String], directory: &Path, cxx: bool) -> Self {
        let is_c = |source: &Source| match &source.language {
            Some(language) => language == "c",
            None => has_extension(&source.path, &["c", "i"]),
        };
        let is_cxx = !Self::parse(arguments, directory, cxx).sources.iter().all(is_c);
        let mut arguments = arguments.to_vec();
        for (name, option, _) in PATH_VARIABLES.iter().filter(|(.., is_read)| is_read[usize::from(is_cxx)]) {
            let list = environment.iter().find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='));
            // An empty item is the current folder.
            for folder in list.filter(|list| !list.is_empty()).into_iter().flat_map(|list| list.split(':')) {
                arguments.push(format!("{option}{}", directory.join(folder).display()));
            }
        }
        Self::parse(&arguments, directory, cxx)
    }

    /// The libraries that it links, whether by `-l` or by path.
    pub(super) fn links(&self) -> Build {
        let mut links = self.build.clone();
        let is_library = |file: &&PathBuf| is_shared_library(file) || has_extension(file, &["a"]);
        self.other_inputs.iter().filter(is_library).for_each(|file| links.link_file(file));
        links
    }

    /// The file that it writes and the header that it reads, if it precompiles one.
    pub(super) fn precompiled(&self) -> Option<(PathBuf, PathBuf)> {
        let header = self.other_inputs.first()?;
        let output = self.output.clone().unwrap_or_else(|| with_suffix(header, ".gch"));
        // gcc also takes a folder of them, one for each language.
        let file = output.ancestors().take(2).find(|path| has_extension(path, &["gch", "pch"]))?;
        (self.output.is_some() || is_header(header)).then(|| (file.into(), header.clone()))
    }

    fn add_input(&mut self, path: PathBuf, language: Option<&str>, cxx: bool) {
        let language = match language {
            Some("c" | "c++") => language,
            None if cxx && has_extension(&path, &["c"]) => Some("c++"),
            None if is_source(&path) => None,
            _ => return self.other_inputs.push(path),
        };
        self.sources.push(Source { path, language: language.map(String::from) });
    }
}

pub(super) fn is_shared_library(file: &Path) -> bool {
    has_extension(file, &["so"]) || (file_name(file).contains(".so.") && !has_extension(file, &["o", "a"]))
}

/// The words that a driver hands to its preprocessor, front end or linker mean what they would on their own.
fn unwrap_passed_through(word: &str) -> Vec<&str> {
    if let Some(list) = word.strip_prefix("-Wl,").filter(|_| product_of(word).is_none()) {
        return list
            .split(',')
            .filter(|item| item.len() > 2 && (item.starts_with("-l") || item.starts_with("-L")))
            .collect();
    }
    match word.strip_prefix("-Wp,") {
        Some(list) => list
            .split(',')
            .filter(|item| ["-D", "-U", "-I"].iter().any(|o| item.len() > 2 && item.starts_with(o)))
            .collect(),
        None if word == "-Xclang" || word == "-Xpreprocessor" => Vec::new(),
        None => vec![word],
    }
}

fn product_of(flag: &str) -> Option<Goal> {
    match flag {
        "-shared" | "--shared" | "-Bshareable" | "-Wl,-shared" => Some(Goal::SharedLibrary),
        "-r" | "--relocatable" | "-Wl,-r" => Some(Goal::JoinedObject),
        "-c" => Some(Goal::Objects),
        "-E" | "-S" | "-M" | "-MM" | "-fsyntax-only" | "-###" | "--version" | "-cc1" => Some(Goal::Nothing),
        _ => None,
    }
}

fn matters(flag: &str) -> bool {
    let name = flag.split('=').next().unwrap_or(flag);
    match name.strip_prefix("-fno-").or_else(|| name.strip_prefix("-f")) {
        Some(feature) => LANGUAGE_FLAGS.contains(&feature) || feature.starts_with("builtin-"),
        None if name.starts_with("-m") => !UNFIT_MACHINE_FLAGS.contains(&name),
        None => matches!(name, "-pthread" | "-ansi" | "-trigraphs"),
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::Goal as Product;
