//! Builds a catalog from `compile_commands.json`.
//!
//! A database has no link steps, so targets are recovered from where CMake, Meson and automake put their objects.
//! CMake's makefiles leave each target's link line there too.

use super::arguments::{self, Invocation, Product, Tool};
use super::catalog::{Catalog, Contents, Kind, Target, Unit, library_name};
use crate::build::{absolute, file_name};
use crate::compile::is_source;
use crate::{Build, Error};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
#[serde(expecting = "an entry with \"directory\", \"file\" and \"command\"")]
struct DatabaseEntry {
    #[serde(default)]
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// `path` is the database, or the folder that holds it.
pub fn read(path: &Path) -> Result<Catalog, Error> {
    let path = if path.is_dir() { path.join("compile_commands.json") } else { path.to_path_buf() };
    let bad = |detail: String| Error::BadDatabase { path: path.clone(), detail };
    if !path.is_file() {
        return Err(bad("there is no such file".into()));
    }
    if crate::link::size(&path) > crate::SIZE_LIMIT {
        return Err(Error::TooLarge { name: path.display().to_string(), size: crate::link::size(&path) });
    }
    let text = decode(&std::fs::read(&path).map_err(Error::io("read", &path))?).map_err(bad)?;
    let entries: Vec<DatabaseEntry> = serde_json::from_str(&text).map_err(|error| bad(error.to_string()))?;

    let mut catalog = Catalog { directory: absolute(&path).with_file_name(""), ..Catalog::default() };
    let mut groups: BTreeMap<Option<String>, Contents> = BTreeMap::new();
    let mut missing = None;
    for (index, entry) in entries.iter().enumerate() {
        let unit = entry.unit(&mut catalog).map_err(|why| bad(format!("entry {} {why}", index + 1)))?;
        let Some(unit) = unit else { continue };
        if !unit.source.is_file() {
            missing.get_or_insert_with(|| unit.source.clone());
        }
        groups.entry(unit.object.as_deref().and_then(target_name)).or_default().units.insert(catalog.units.len());
        catalog.units.push(unit);
    }
    if !catalog.units.iter().any(|unit| unit.source.is_file()) {
        return Err(bad(match missing {
            Some(source) => format!("its sources, such as {}, do not exist", source.display()),
            None => "it compiles no C or C++ file".into(),
        }));
    }
    for (name, contents) in groups {
        let target = match name {
            Some(name) => {
                let links = contents
                    .units
                    .iter()
                    .find_map(|&unit| links(catalog.units[unit].object.as_ref()?, &catalog.directory));
                Target {
                    name,
                    kind: Kind::Unknown,
                    file: None,
                    contents,
                    links: links.unwrap_or_default(),
                    program: None,
                }
            }
            None => catalog.loose_target(contents.units.into_iter()),
        };
        catalog.targets.push(target);
    }
    Ok(catalog)
}

/// JSON is UTF-8, but editors add a byte order mark and PowerShell writes UTF-16.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
    };
    text.ok_or_else(|| "it is not UTF-8 text".into())
}

impl DatabaseEntry {
    /// `None` for assembly, precompiled headers and other languages.
    fn unit(&self, catalog: &mut Catalog) -> Result<Option<Unit>, &'static str> {
        let words = match (&self.arguments, &self.command) {
            (Some(arguments), _) => arguments.clone(),
            (None, Some(command)) => shlex::split(command).ok_or("has an unclosed quote in its command")?,
            (None, None) => return Err("has neither \"command\" nor \"arguments\""),
        };
        let directory = absolute(&catalog.directory.join(&self.directory));
        let is_setting = |word: &&String| word.contains('=') || Path::new(word).ends_with("env");
        let (environment, words) = words.split_at(words.iter().take_while(is_setting).count());
        let (program, words) = arguments::without_launchers(words).split_first().ok_or("has an empty command")?;
        let cxx = Tool::named(program) == Some(Tool::Compiler { cxx: true });
        let words = arguments::expand_response_files(words, &directory);
        let invocation = Invocation::parse_in(environment, &words, &directory, cxx);
        catalog.precompiled.extend(invocation.precompiled());
        let file = absolute(&directory.join(&self.file));
        let source = match &invocation.sources[..] {
            _ if invocation.product == Product::Nothing => None,
            [] if is_source(&file) && !invocation.other_inputs.contains(&file) => {
                return Err("has a command that does not name its file");
            }
            [only] => Some(only),
            several => several.iter().find(|source| source.path == file),
        };
        let object = invocation.output.clone().filter(|_| invocation.product == Product::Objects);
        Ok(source.map(|source| Unit::new(&invocation, source, object)))
    }
}

/// What `CMakeFiles/foo.dir/link.txt` links, for an object under that folder.
fn links(object: &Path, build_dir: &Path) -> Option<Build> {
    let folder =
        object.ancestors().find(|folder| folder.parent().is_some_and(|above| above.ends_with("CMakeFiles")))?;
    let directory = folder.parent()?.parent()?;
    let words = shlex::split(crate::headers::text(&folder.join("link.txt")).lines().next()?)?;
    let (program, words) = arguments::without_launchers(&words).split_first()?;
    Tool::named(program).filter(|tool| *tool != Tool::Archiver)?;
    let mut invocation = Invocation::parse(&arguments::expand_response_files(words, directory), directory, false);
    // The build's own libraries may not have been made, and their files need not be named like their targets.
    invocation.other_inputs.retain(|input| !input.starts_with(build_dir));
    Some(invocation.links())
}

/// `foo` for `CMakeFiles/foo.dir/a.o`, `libfoo.so.1.p/a.o` and `libfoo_la-a.o`.
fn target_name(object: &Path) -> Option<String> {
    let by_folder = object.ancestors().skip(1).find_map(|folder| {
        let name = file_name(folder);
        let in_cmake = folder.parent()?.ends_with("CMakeFiles");
        name.strip_suffix(".dir").filter(|_| in_cmake).or_else(|| name.strip_suffix(".p")).map(String::from)
    });
    let name = file_name(object);
    let by_prefix = || name.split_once("_la-").or_else(|| name.split_once("_a-")).map(|(library, _)| library.into());
    by_folder.or_else(by_prefix).map(|name| library_name(Path::new(&name)))
}
