//! Reads the interface from the public headers, with libclang.

mod classes;
mod declarations;
mod families;
mod files;
mod libclang;
mod macros;
mod scope;
mod select;
mod system_names;
mod types;

pub use families::common_prefix;
pub use system_names::SystemNames;

use super::symbols::Symbols;
use super::{Api, Error, Language, TypeOrigin};
use declarations::Walker;
use files::Headers;
use fuzzwright_intake::{Build, Toolchain};
use macros::Macros;
use select::{HeaderChoice, Setting};

pub fn read(symbols: &Symbols, build: &Build, toolchain: &Toolchain) -> Result<Api, Error> {
    let headers = Headers::find(build)?;
    let folder = toolchain.libclang_dir();
    libclang::load(&folder).map_err(|reason| Error::Libclang { folder: folder.to_path_buf(), reason })?;
    let setting = Setting { headers: &headers, build, symbols, resource_dir: &toolchain.resource_dir() };

    let (c, cxx) = (Language::C, Language::Cxx);
    let (c_usual, cxx_usual) = (c.usual_dialect(), cxx.usual_dialect());
    let dialects = match symbols.language {
        Language::C => [(c, c_usual), (c, "gnu23"), (c, "gnu89"), (cxx, cxx_usual)],
        Language::Cxx => [(cxx, cxx_usual), (cxx, "c++23"), (cxx, "c++14"), (c, c_usual)],
    };
    let defined =
        |api: &Api| api.functions.iter().filter(|function| symbols.resolve(&function.symbol).is_some()).count();
    let mut best = read_as(&setting, dialects[0].0, dialects[0].1)?;
    for (language, dialect) in &dialects[1..] {
        // Another dialect is worth its parses only if a header that was left out names something still missing.
        let mut lost = headers
            .files
            .iter()
            .filter(|header| best.left_out.get(&header.name).is_some_and(|why| !select::is_final(why)));
        let is_missing = |name: &String| symbols.mentions(name) && !best.functions.iter().any(|f| f.id.contains(name));
        if !best.functions.is_empty() && !lost.any(|header| header.identifiers.iter().any(is_missing)) {
            break;
        }
        let other = read_as(&setting, *language, dialect)?;
        if defined(&other) > defined(&best) {
            best = other;
        }
    }
    super::attributes::read(&mut best, headers.files.iter().map(|header| header.path.as_path()));
    Ok(best)
}

fn read_as(setting: &Setting, language: Language, dialect: &str) -> Result<Api, Error> {
    let mut selection = HeaderChoice::new(setting, language, dialect);
    let mut instantiated = false;
    loop {
        let unit = selection.settle().ok_or(Error::Refused)?;
        let top_level = unit.root().children();
        let files = scope::Files::new(&unit, setting.headers);
        let macros = Macros::read(&top_level, &files);
        let mut walker = Walker::new(types::Types::new(language, &files, &macros), setting.symbols);
        walker.walk_unit(&top_level);

        let mut again = false;
        for file in &walker.c_files {
            again |= selection.wrap(&unit, file);
        }
        if !std::mem::replace(&mut instantiated, true) {
            let uses = walker.uninstantiated.iter().map(|name| format!("static_assert(sizeof({name}), \"\");\n"));
            selection.probes.insert_str(0, &uses.collect::<String>());
            again |= !walker.uninstantiated.is_empty();
        }
        if !again {
            return Ok(Api {
                origin: TypeOrigin::Headers,
                functions: walker.functions,
                undefined: walker.undefined,
                variables: walker.variables,
                records: walker.types.records,
                enums: walker.types.enums,
                families: macros.families.iter().cloned().chain(walker.families).collect(),
                callback_docs: walker.callback_docs,
                macros: macros.listed.clone(),
                ..selection.api
            });
        }
    }
}
