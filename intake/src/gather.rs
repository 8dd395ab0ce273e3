//! Turns the inputs on the command line into one verified module.
//!
//! Files are known by their contents, and only sources and headers by their names. A single bitcode file is verified and
//! used where it lies. Anything else is unpacked or compiled into the scratch folder, and linked.

use crate::build::Flags;
use crate::build::{Remembered, absolute, extend_unique, file_name, macro_name};
use crate::format::{self, archive, bitcode, elf};
use crate::link::{self, Part};
use crate::recipe::Compile;
use crate::{
    Build, Error, LLVM_VERSION, Recipe, Recorded, SIZE_LIMIT, Toolchain, child, compile, header_only, headers,
};
use std::path::{Path, PathBuf};

/// Archives may hold archives, but a thin one that lists itself must not be followed for ever.
const MAX_NESTING: usize = 4;

/// What a fuzzing harness defines.
const HARNESS_ENTRY: &str = "LLVMFuzzerTestOneInput";

/// Instrumentation that rewrites the code around it: a symbol that gives it away, its name, and the flag that adds it.
const IRREVERSIBLE: &[(&str, &str, &str)] = &[
    ("hwasan.module_ctor", "HWAddressSanitizer", "-fsanitize=hwaddress"),
    ("asan.module_ctor", "AddressSanitizer", "-fsanitize=address"),
    ("__msan_init", "MemorySanitizer", "-fsanitize=memory"),
    ("tsan.module_ctor", "ThreadSanitizer", "-fsanitize=thread"),
    ("__llvm_gcov_", "gcov", "--coverage"),
];

/// A library, ready for analysis.
#[derive(Clone, Debug)]
pub struct Gathered {
    /// One verified module, safe to read in this process. It is either the input itself or a file in the scratch folder.
    pub bitcode: PathBuf,
    /// The user's flags, with what `capture` remembered or the sources suggest.
    pub build: Build,
    pub build_command: Option<Recorded>,
    /// How to compile it again, if it is one capture or nothing but sources.
    pub recipe: Option<Recipe>,
    /// What was guessed or left out, for the user to read.
    pub notes: Vec<String>,
}

pub fn gather(inputs: &[PathBuf], build: &Build, toolchain: &Toolchain, scratch: &Path) -> Result<Gathered, Error> {
    std::fs::create_dir_all(scratch).map_err(Error::io("create", scratch))?;
    let scratch = absolute(scratch);
    let staging = tempfile::tempdir_in(&scratch).map_err(Error::io("write in", &scratch))?;
    let mut gatherer = Gatherer {
        toolchain,
        staging: staging.path(),
        build: build.resolved()?,
        recorded: None,
        captured: None,
        compiles: Vec::new(),
        included: Vec::new(),
        parts: Vec::new(),
        sources: Vec::new(),
        headers: Vec::new(),
        folders: Vec::new(),
        switches: Vec::new(),
        notes: Vec::new(),
        size: 0,
        staged: 0,
    };
    let mut seen = std::collections::BTreeSet::new();
    for input in inputs.iter().filter(|input| seen.insert(absolute(input))) {
        gatherer.add_input(input)?;
    }
    gatherer.compile_sources()?;
    gatherer.compile_headers()?;

    let Gatherer { parts, mut build, recorded, mut notes, folders, switches, captured, compiles, included, .. } =
        gatherer;
    let recipe = match compiles.len() == parts.len() {
        true => Some(Recipe::new(compiles, included)),
        false => captured.filter(|_| parts.len() == 1),
    };
    build.defines.retain(|define| !switches.contains(define));
    let mut bitcode = scratch.join("gathered.bc");
    match &parts[..] {
        [] => return Err(folders.into_iter().next().map_or(Error::NoInput, Error::EmptyFolder)),
        [part] => {
            link::verify(toolchain, part)?;
            if part.file.starts_with(staging.path()) {
                std::fs::rename(&part.file, &bitcode).map_err(Error::io("write", &bitcode))?;
            } else {
                bitcode = part.file.clone();
            }
        }
        _ => link::link(toolchain, &parts, &bitcode, &mut notes)?,
    }
    Ok(Gathered { bitcode, build, build_command: recorded, recipe, notes })
}

struct Gatherer<'a> {
    toolchain: &'a Toolchain,
    staging: &'a Path,
    build: Build,
    recorded: Option<Recorded>,
    captured: Option<Recipe>,
    /// How each source was compiled, and the headers that they included.
    compiles: Vec<Compile>,
    included: Vec<PathBuf>,
    parts: Vec<Part>,
    /// Each with whether the user named it.
    sources: Vec<(PathBuf, bool)>,
    /// Headers given as the library itself, likewise.
    headers: Vec<(PathBuf, bool)>,
    /// The folders that sources were found in.
    folders: Vec<PathBuf>,
    /// The defines that make a header give the library's code, which a driver must not have a copy of.
    switches: Vec<String>,
    notes: Vec<String>,
    /// Bytes read so far.
    size: u64,
    /// Files written to `staging` so far.
    staged: usize,
}

/// Where some bytes came from.
#[derive(Clone, Copy)]
struct Provenance<'a> {
    name: &'a str,
    /// The file that the bytes are, or are inside.
    file: &'a Path,
    named: bool,
    nesting: usize,
}

impl Gatherer<'_> {
    fn add_input(&mut self, input: &Path) -> Result<(), Error> {
        if input.is_dir() {
            return self.add_folder(input);
        }
        self.add_file(input, true)?;
        if let Some(Remembered { mut build, recorded, recipe }) = Remembered::load(input)? {
            if self.build.headers.is_empty() && build.headers.iter().any(|header| !header.exists()) {
                self.notes.push("some headers that capture found are gone; name them with --headers".into());
            }
            build.headers.retain(|header| header.exists());
            self.build.fill_from(build);
            self.recorded.get_or_insert(recorded);
            self.captured = recipe;
        }
        Ok(())
    }

    /// Takes a folder's sources, or else its bitcode, or else its headers.
    fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_build =
                name == "CMakeFiles" || name == "meson-private" || entry.path().join("workspace.json").exists();
            entry.depth() == 0 || !(name.starts_with('.') || name == "fuzzwright-out" || is_build)
        };
        let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(wanted);
        let files: Vec<PathBuf> = walk.flatten().map(|entry| entry.into_path()).filter(|path| path.is_file()).collect();
        let is_core = |path: &PathBuf| !headers::is_ancillary(path.strip_prefix(folder).unwrap_or(path));
        let files: Vec<PathBuf> = files.into_iter().filter(|path| is_core(path) && !is_harness(path)).collect();
        let kinds: [fn(&Path) -> bool; 5] = [
            compile::is_source,
            |path| compile::has_extension(path, &["bc"]),
            |path| compile::has_extension(path, &["ll"]),
            |path| compile::has_extension(path, &["o"]),
            headers::is_header,
        ];
        let of_kind = |kind: fn(&Path) -> bool| files.iter().filter(|path| kind(path)).collect();
        let chosen = kinds.into_iter().map(of_kind).find(|chosen: &Vec<_>| !chosen.is_empty());
        self.folders.push(absolute(folder));
        chosen.ok_or(Error::EmptyFolder(folder.into()))?.iter().try_for_each(|file| self.add_file(file, false))
    }

    fn add_file(&mut self, file: &Path, named: bool) -> Result<(), Error> {
        let name = file.display().to_string();
        let bytes = self.read(file)?;
        if bytes.is_empty() {
            return if named { Err(Error::Empty(name)) } else { Ok(()) };
        }
        if compile::is_source(file) {
            self.sources.push((absolute(file), named));
            return Ok(());
        }
        if headers::is_header(file) {
            self.headers.push((absolute(file), named));
            return Ok(());
        }
        self.add_bytes(&bytes, Provenance { name: &name, file, named, nesting: 0 })
    }

    fn read(&mut self, file: &Path) -> Result<Vec<u8>, Error> {
        let metadata = file.metadata().map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => Error::Missing(file.into()),
            _ => Error::io("read", file)(cause),
        })?;
        if !metadata.is_file() {
            return Err(Error::NotAFile(file.into()));
        }
        self.size += metadata.len();
        if self.size > SIZE_LIMIT {
            return Err(Error::TooLarge { name: file.display().to_string(), size: self.size });
        }
        std::fs::read(file).map_err(Error::io("read", file))
    }

    fn add_bytes(&mut self, bytes: &[u8], origin: Provenance) -> Result<(), Error> {
        let name = origin.name.to_string();
        if bitcode::is(bytes) {
            self.add_bitcode(bytes, origin)
        } else if archive::is(bytes) {
            self.add_archive(bytes, origin)
        } else if bytes.starts_with(elf::MAGIC) {
            match elf::read(bytes).map_err(|damage| damage.of(&name))? {
                elf::Contents::Bitcode(section) => self.add_bitcode(section, origin),
                elf::Contents::Native(what) => Err(Error::Native { name, what }),
            }
        } else if origin.nesting == 0 && bitcode::is_cut_magic(bytes) {
            Err(Error::Truncated(name))
        } else if bytes.starts_with(b"; ModuleID")
            || (origin.nesting == 0 && compile::has_extension(origin.file, &["ll"]))
        {
            self.add_text(bytes, origin)
        } else {
            Err(Error::NotBitcode { name, looks_like: format::looks_like(bytes) })
        }
    }

    fn add_archive(&mut self, bytes: &[u8], origin: Provenance) -> Result<(), Error> {
        if origin.nesting > MAX_NESTING {
            return Err(format::Damage::Malformed.of(origin.name));
        }
        let members = archive::members(bytes).map_err(|damage| damage.of(origin.name))?;
        let before = self.parts.len();
        let mut native = Vec::new();
        for member in &members {
            let name = format!("{}({})", origin.name, member.name.display());
            let inner = Provenance { name: &name, named: false, nesting: origin.nesting + 1, ..origin };
            let added = match member.bytes {
                Some(bytes) => self.add_bytes(bytes, inner),
                None => {
                    let file = origin.file.with_file_name("").join(member.name);
                    self.read(&file).and_then(|bytes| self.add_bytes(&bytes, Provenance { file: &file, ..inner }))
                }
            };
            match added {
                Err(Error::Native { .. } | Error::NotBitcode { .. }) => native.push(member.name.to_string_lossy()),
                other => other?,
            }
        }
        if members.is_empty() {
            return Err(Error::Empty(origin.name.into()));
        }
        if self.parts.len() == before {
            return Err(Error::Native { name: origin.name.into(), what: "a native static library" });
        }
        if !native.is_empty() {
            // The linker takes from an archive only what is still undefined, which is just these members.
            self.build.link_file(&absolute(origin.file));
            self.notes.push(format!("not bitcode, so linked but not fuzzed: {}", link::some_of(&native)));
        }
        Ok(())
    }

    fn add_text(&mut self, bytes: &[u8], origin: Provenance) -> Result<(), Error> {
        let text = self.stage(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))?;
        let out = self.fresh_file();
        let mut command = child::reader(self.toolchain, "opt", bytes.len() as u64);
        let output = child::run(command.arg(&text).arg("-o").arg(&out))?;
        if !output.status.success() {
            let detail = child::complaint(&output).replace(&*text.to_string_lossy(), origin.name);
            let detail = detail.replace(&format!("{}: ", self.toolchain.tool("opt").display()), "");
            return Err(Error::BadIr { name: origin.name.into(), detail });
        }
        self.add_made(&out, origin)
    }

    /// Adds bitcode that one of LLVM's tools has just written.
    fn add_made(&mut self, file: &Path, origin: Provenance) -> Result<(), Error> {
        let bytes = std::fs::read(file).map_err(Error::io("read", file))?;
        self.add_bitcode(&bytes, Provenance { file, ..origin })
    }

    fn add_bitcode(&mut self, bytes: &[u8], origin: Provenance) -> Result<(), Error> {
        for stream in bitcode::streams(bytes).map_err(|damage| damage.of(origin.name))? {
            check(&stream, origin.name)?;
            let is_whole_file = stream.bytes.len() as u64 == link::size(origin.file);
            let file = if is_whole_file { absolute(origin.file) } else { self.stage(stream.bytes)? };
            let part = Part { name: origin.name.into(), file, named: origin.named };
            for mut part in self.split(part, stream.modules)? {
                if crate::strip::applies(stream.names) {
                    let out = self.fresh_file();
                    crate::strip::strip(self.toolchain, &part, &out)?;
                    part.file = out;
                    extend_unique(&mut self.notes, ["removed the input's own coverage instrumentation".into()]);
                }
                self.parts.push(part);
            }
        }
        Ok(())
    }

    /// Gives each of a file's modules a file of its own.
    fn split(&mut self, part: Part, modules: usize) -> Result<Vec<Part>, Error> {
        if modules == 1 {
            return Ok(vec![part]);
        }
        let extract = |index: usize| {
            let file = self.fresh_file();
            let mut command = child::reader(self.toolchain, "llvm-modextract", link::size(&part.file));
            let output = child::run(command.arg(format!("-n={index}")).arg("-o").arg(&file).arg(&part.file))?;
            if output.status.success() {
                Ok(Part { file, ..part.clone() })
            } else {
                Err(link::corrupt(&part.name, &output))
            }
        };
        (0..modules).map(extract).collect()
    }

    /// A source that the user named must compile. One found in a folder may be for another platform, and is left out.
    fn compile_sources(&mut self) -> Result<(), Error> {
        if self.sources.is_empty() {
            return Ok(());
        }
        let sources = std::mem::take(&mut self.sources);
        let paths: Vec<PathBuf> = sources.iter().map(|(path, _)| path.clone()).collect();
        let guessed = headers::include_dirs(&self.build.headers, &self.folders, &paths);
        extend_unique(&mut self.build.include_dirs, guessed);
        let flags = self.build.compile_flags();
        let is_switch = |define: &&String| macro_name(define).ends_with("_IMPLEMENTATION");
        self.switches.extend(self.build.defines.iter().filter(is_switch).cloned());
        let results = child::in_parallel(&paths, |index, source| {
            let out = self.staging.join(format!("source-{index}.bc"));
            compile::to_bitcode(self.toolchain, source, &flags, &out).map(|used| (out, used))
        });

        let (mut used, mut failures) = (Vec::new(), Vec::new());
        for ((source, named), result) in sources.iter().zip(results) {
            match result {
                Ok((file, included)) => {
                    self.parts.push(Part { name: source.display().to_string(), file, named: *named });
                    self.compiles.push(Compile { source: source.clone(), flags: flags.clone() });
                    self.included.extend(included.iter().cloned());
                    extend_unique(&mut used, included);
                }
                Err(error @ Error::Compile { .. }) if !named => failures.push((file_name(source), error)),
                Err(error) => return Err(error),
            }
        }
        if failures.len() * 2 > sources.len() {
            return Err(failures.swap_remove(0).1);
        }
        if !failures.is_empty() {
            let names: Vec<_> = failures.iter().map(|(name, _)| name).collect();
            self.notes
                .push(format!("left out for not compiling (pass one by name to see why): {}", link::some_of(&names)));
        }
        if self.build.headers.is_empty() {
            let top = self.folders.first().cloned().unwrap_or_else(|| headers::common_folder(&paths));
            self.build.headers = headers::likely_public(&used, &paths, &file_name(&top), &[]);
            let names: Vec<_> = self.build.headers.iter().map(|header| file_name(header)).collect();
            if !names.is_empty() {
                self.notes.push(format!("taken as public (--headers overrides this): {}", link::some_of(&names)));
            }
        }
        Ok(())
    }

    /// A header that the user named must hold code. One found in a folder may only declare.
    fn compile_headers(&mut self) -> Result<(), Error> {
        let given = std::mem::take(&mut self.headers);
        if given.is_empty() {
            return Ok(());
        }
        let paths: Vec<PathBuf> = given.iter().map(|(path, _)| path.clone()).collect();
        let guessed = headers::include_dirs(&self.build.headers, &self.folders, &paths);
        extend_unique(&mut self.build.include_dirs, guessed);
        let results = child::in_parallel(&paths, |index, header| {
            header_only::compile(self.toolchain, header, &self.build, &self.staging.join(format!("header-{index}.bc")))
        });
        let mut public = Vec::new();
        for ((header, named), result) in given.into_iter().zip(results) {
            let name = file_name(&header).into_owned();
            match result {
                Ok(Some(header_only::Implementation { bitcode, switches, compile, included })) => {
                    self.compiles.push(compile);
                    self.included.extend(included);
                    self.parts.push(Part { name: header.display().to_string(), file: bitcode, named });
                    if switches.is_empty() {
                        self.notes.push(format!("{name} always defines its functions, so it is taken as a source"));
                        continue;
                    }
                    if let Some(own) = switches.iter().find(|switch| !self.build.defines.contains(switch)) {
                        self.notes.push(format!("compiled {name} with -D {own}"));
                    }
                    self.switches.extend(switches);
                    public.push(header);
                }
                Ok(None) if named => return Err(Error::Header(header)),
                Ok(None) => {}
                Err(Error::Compile { .. }) if !named => {
                    self.notes.push(format!("left out for not compiling (pass it by name to see why): {name}"));
                }
                Err(error) => return Err(error),
            }
        }
        if self.build.headers.is_empty() {
            self.build.headers = public;
        }
        Ok(())
    }

    fn fresh_file(&mut self) -> PathBuf {
        self.staged += 1;
        self.staging.join(format!("part-{}.bc", self.staged))
    }

    fn stage(&mut self, bytes: &[u8]) -> Result<PathBuf, Error> {
        let file = self.fresh_file();
        std::fs::write(&file, bytes).map_err(Error::io("write", &file))?;
        Ok(file)
    }
}

/// Whether a source is a fuzzing harness. One that has the entry point only under a condition is the library's own.
pub(crate) fn is_harness(file: &Path) -> bool {
    if !compile::is_source(file) || link::size(file) > SIZE_LIMIT {
        return false;
    }
    let mut conditions = 0;
    headers::text(file).lines().map(str::trim_start).any(|line| {
        match line.strip_prefix('#').map(str::trim_start) {
            Some(directive) if directive.starts_with("if") => conditions += 1,
            Some(directive) if directive.starts_with("endif") => conditions -= 1,
            _ => {}
        }
        let is_head =
            headers::words(line).skip_while(|word| ["extern", "C"].contains(word)).take(2).eq(["int", HARNESS_ENTRY]);
        conditions == 0
            && (is_head || line.starts_with(HARNESS_ENTRY))
            && !line.starts_with(['/', '*'])
            && !line.ends_with(';')
    })
}

/// Refuses bitcode that LLVM might read but that could not become a driver.
fn check(stream: &bitcode::Bitstream, name: &str) -> Result<(), Error> {
    let name = name.to_string();
    if let Some(version) = stream.llvm_version().filter(|&version| version > LLVM_VERSION) {
        return Err(Error::Newer { name, version });
    }
    let is_ours = |triple: &str| triple.split('-').next() == Some(std::env::consts::ARCH) && triple.contains("linux");
    if let Some(triple) = stream.triple.clone().filter(|triple| !is_ours(triple) || triple.ends_with("x32")) {
        return Err(Error::OtherTarget { name, triple });
    }
    match IRREVERSIBLE.iter().find(|(symbol, ..)| format::contains(stream.names, symbol)) {
        Some(&(_, tool, flag)) => Err(Error::Instrumented { name, tool, flag }),
        None => Ok(()),
    }
}
