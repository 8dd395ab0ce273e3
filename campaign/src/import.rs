//! Brings inputs that were found elsewhere, such as on ClusterFuzz, back into a workspace.

use crate::project::{Driver, Project, Roster, sources};
use crate::workspace::corpus::Corpus;
use crate::workspace::files;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

/// What one driver got.
#[derive(Debug)]
pub struct Imported {
    pub driver: String,
    pub read: usize,
    pub new: usize,
}

/// Adds the files in `folder` to the corpus of the driver `named`, or else of the driver that the folder, or each
/// folder in it, is named after. They run at the start of the next session. The workspace must be locked.
pub fn import(project: &Project, folder: &Path, named: Option<&str>) -> Result<Vec<Imported>> {
    let roster = Roster::saved(project)?;
    let names: Vec<_> = roster.drivers.iter().map(|driver| driver.name.as_str()).collect();
    if folder.extension().is_some_and(|extension| extension == "zip") {
        bail!("{} is a zip file; unpack it, and give the folder", folder.display());
    }
    let folder =
        folder.canonicalize().with_context(|| format!("cannot open {}; give a folder of inputs", folder.display()))?;
    let owner = |path: &PathBuf| owner(&names, &path.file_name()?.to_string_lossy());
    let sources: Vec<(usize, PathBuf)> = match named {
        Some(name) => {
            let unknown = || format!("there is no driver {name}; the drivers are {}", names.join(", "));
            vec![(names.iter().position(|other| *other == name).with_context(unknown)?, folder.clone())]
        }
        None => {
            let inner = files::list(&folder).into_iter().filter(|path| path.is_dir());
            let inner: Vec<_> = inner.filter_map(|path| Some((owner(&path)?, path))).collect();
            if inner.is_empty() {
                owner(&folder).map(|index| (index, folder.clone())).into_iter().collect()
            } else {
                inner
            }
        }
    };
    if sources.is_empty() {
        bail!(
            "neither {} nor a folder in it is named after a driver; give --driver with one of {}, or give sample \
             documents to `run` with --seeds",
            folder.display(),
            names.join(", ")
        );
    }
    sources.iter().map(|(index, path)| add(project, &roster.drivers[*index], path)).collect()
}

/// The driver whose corpus a folder of this name holds: `NAME`, `NAME.corpus`, `NAME_seed_corpus` or `PROJECT_NAME`.
fn owner(drivers: &[&str], folder: &str) -> Option<usize> {
    let stem = [".corpus", "_seed_corpus", "_corpus"].iter().find_map(|suffix| folder.strip_suffix(suffix));
    let fits = |name: &str, text: &str| {
        text.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with(['_', '-']))
    };
    let fitting =
        drivers.iter().enumerate().filter(|(_, name)| fits(name, folder) || stem.is_some_and(|stem| fits(name, stem)));
    fitting.max_by_key(|(_, name)| name.len()).map(|(index, _)| index)
}

fn add(project: &Project, driver: &Driver, folder: &Path) -> Result<Imported> {
    let inputs = sources::read_inputs(folder)?;
    let mut corpus = Corpus::load(&project.workspace.corpus(&driver.name), project.graph.counters())?;
    let mut new = 0;
    for input in &inputs {
        new += usize::from(corpus.import(input)?);
    }
    Ok(Imported { driver: driver.name.clone(), read: inputs.len(), new })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_folder_belongs_to_the_longest_name_that_ends_it() {
        let folders = ["parse", "parse.corpus", "lib_parse", "fast_parse_seed_corpus", "reparse"];
        let owners = folders.map(|folder| super::owner(&["parse", "fast_parse"], folder));
        assert_eq!(owners, [Some(0), Some(0), Some(0), Some(1), None]);
    }
}
