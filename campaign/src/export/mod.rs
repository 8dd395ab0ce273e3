//! Hands drivers over as harnesses that need nothing of fuzzwright.

mod bundle;
mod choose;
mod cluster;
mod confine;
mod cuts;
mod draft;
mod gather;
mod mend;
mod minimal;
mod place;
mod soak;
mod stand;
mod vet;

pub use bundle::{Bundle, File, Harness};
pub use gather::{Lineup, gather, gather_soaked};

use crate::workspace::files;
use anyhow::Result;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportLayout {
    Plain,
    OssFuzz,
    ClusterFuzzLite,
}

/// Writes a bundle into `folder`.
pub fn write(bundle: &Bundle, layout: ExportLayout, folder: &Path) -> Result<()> {
    match layout {
        ExportLayout::OssFuzz => place::place(folder, &cluster::oss_fuzz(bundle)),
        ExportLayout::ClusterFuzzLite => place::place(folder, &cluster::clusterfuzzlite(bundle)),
        ExportLayout::Plain => {
            place::place(folder, &plain(bundle))?;
            bundle.harnesses.iter().try_for_each(|harness| files::create_folder(&folder.join(corpus_folder(harness))))
        }
    }
}

fn corpus_folder(harness: &Harness) -> String {
    format!("{}.corpus", harness.name)
}

/// Each harness beside its corpus and its dictionary. Inputs are named by their SHA-1, as libFuzzer names them.
fn plain(bundle: &Bundle) -> Vec<File> {
    let mut files = Vec::from_iter(bundle.header_file());
    for harness in &bundle.harnesses {
        files.push(File::new(format!("{}.{}", harness.name, harness.extension), harness.source.as_str()));
        if !harness.dictionary.is_empty() {
            files.push(File::new(format!("{}.dict", harness.name), harness.dictionary.as_str()));
        }
        for input in &harness.corpus {
            let name = sha1_smol::Sha1::from(input).digest();
            files.push(File::new(format!("{}/{name}", corpus_folder(harness)), input.as_slice()));
        }
    }
    files
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::ExportLayout as Layout;
