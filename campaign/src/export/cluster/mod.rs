//! Arranges an export as a project of OSS-Fuzz or ClusterFuzzLite.
//!
//! Both build in the same container image and read the same files. They differ in how the source gets in: OSS-Fuzz
//! clones it, and ClusterFuzzLite copies the repository that holds the export as `.clusterfuzzlite/`.

mod script;
mod seeds;
#[cfg(test)]
mod tests;
mod tree;

use super::{Bundle, File, Harness};
use tree::{BuildSystem, Configured, Tree};

const BASE_IMAGE: &str = "gcr.io/oss-fuzz-base/base-builder";
/// OSS-Fuzz checks that the image's tag and the project's `base_os_version` agree.
const BASE_OS: &str = "ubuntu-24-04";
/// OSS-Fuzz takes no seed corpus into its repository, and takes any committed subfolder for a project.
const NOT_COMMITTED: &str = "# OSS-Fuzz takes no seeds. Commit these in the library's own repository, as fuzz/seeds.\n\
                             /seeds/\n/.fuzzwright-export\n";

/// The files of `projects/NAME/` in the OSS-Fuzz repository.
pub fn oss_fuzz(bundle: &Bundle) -> Vec<File> {
    let tree = Tree::of(bundle);
    let (name, language) = (&tree.name, language(bundle));
    let (repository, clone, todo) = match &tree.repository {
        Some(address) => (address.as_str(), address.as_str(), ""),
        None => ("", "REPOSITORY", "# FILL IN: the address of the repository.\n"),
    };
    let project = format!(
        "{todo}homepage: \"{}\"\nmain_repo: \"{repository}\"\nlanguage: {language}\nbase_os_version: {BASE_OS}\n\
         # FILL IN: a maintainer's address. It receives the bug reports.\nprimary_contact: \"\"\n\
         sanitizers:\n  - address\n  - undefined\nfuzzing_engines:\n  - libfuzzer\n  - afl\n",
        repository.trim_end_matches(".git")
    );
    let docker = format!(
        "FROM {BASE_IMAGE}:{BASE_OS}\n{}{todo}RUN git clone --depth 1 --recurse-submodules {clone} $SRC/{name}\n\
         WORKDIR $SRC/{name}\nCOPY . $SRC/\n",
        packages(bundle)
    );
    let mut files = project_files(bundle, &tree, project, docker, "seeds/");
    files.push(File::new(".gitignore", NOT_COMMITTED));
    files
}

/// The files of `.clusterfuzzlite/` in the library's own repository.
pub fn clusterfuzzlite(bundle: &Bundle) -> Vec<File> {
    let tree = Tree::of(bundle);
    let (name, packages) = (&tree.name, packages(bundle));
    let docker = format!(
        "FROM {BASE_IMAGE}:v1\n{packages}COPY . $SRC/{name}\nWORKDIR $SRC/{name}\nCOPY .clusterfuzzlite/ $SRC/\n"
    );
    project_files(bundle, &tree, format!("language: {}\n", language(bundle)), docker, "")
}

fn project_files(bundle: &Bundle, tree: &Tree, project: String, docker: String, seed_folder: &str) -> Vec<File> {
    let mut files = vec![
        File::new("project.yaml", project),
        File::new("Dockerfile", docker),
        File { executable: true, ..File::new("build.sh", script::build_script(bundle, tree)) },
    ];
    files.extend(bundle.header_file());
    files.extend(bundle.harnesses.iter().flat_map(|harness| harness_files(harness, seed_folder)));
    files
}

fn harness_files(harness: &Harness, seed_folder: &str) -> [File; 4] {
    let Harness { name, extension, source, corpus, dictionary, .. } = harness;
    [
        File::new(format!("{name}.{extension}"), source.as_str()),
        // libFuzzer refuses an empty dictionary, so there is always a comment.
        File::new(
            format!("{name}.dict"),
            format!("# Values that the library looks for, and the keys of the input format.\n{dictionary}"),
        ),
        // A library that prints would slow the run and flood its log.
        File::new(format!("{name}.options"), format!("[libfuzzer]\ndict = {name}.dict\nclose_fd_mask = 1\n")),
        File::new(format!("{seed_folder}{name}_seed_corpus.zip"), seeds::archive(corpus)),
    ]
}

fn language(bundle: &Bundle) -> &'static str {
    if bundle.harnesses.iter().all(|harness| harness.extension == "c") { "c" } else { "c++" }
}

/// The Dockerfile's lines that install what the build needs.
fn packages(bundle: &Bundle) -> String {
    let tools = match bundle.recorded.as_ref().and_then(Configured::find).map(|configured| configured.tool) {
        Some(BuildSystem::CMake) => "make cmake ninja-build pkg-config",
        Some(BuildSystem::Autoconf) => "make autoconf automake libtool pkg-config",
        Some(BuildSystem::Meson) => "meson ninja-build pkg-config",
        None => "make",
    };
    let outside: Vec<_> = script::outside_libraries(bundle).map(|name| crate::text::one_line(name, 60)).collect();
    let reminder = if outside.is_empty() {
        String::new()
    } else {
        format!("# FILL IN: add the -dev packages for these libraries: {}.\n", outside.join(", "))
    };
    format!("{reminder}RUN apt-get update && apt-get install -y {tools}\n")
}
