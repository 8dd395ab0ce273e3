//! Writes `build.sh`: build the library as `capture` saw it built, or else from its sources, then link each harness.

use std::path::{Path, PathBuf};

use fuzzwright_intake::Recorded;

use super::tree::{BuildSystem, Configured, Tree};
use crate::export::Bundle;
use crate::text::shell_word;

/// These are on every machine that runs a target, or come with `$CXX`.
const SYSTEM_LIBRARIES: [&str; 5] = ["c", "m", "dl", "rt", "pthread"];
const CXX_LIBRARIES: [&str; 3] = ["stdc++", "c++", "gcc_s"];

const START: &str = r#"#!/bin/bash -eu
# Builds the library and its fuzz targets into $OUT. Written by `fuzzwright export`; edit it freely.
# The compilers and flags are lists of words:
# shellcheck disable=SC2086
set -eu
: "${CC:?}" "${CXX:?}" "${LIB_FUZZING_ENGINE:?}" "${OUT:?}" "${CFLAGS=}" "${CXXFLAGS=}"
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d "${WORK:-${TMPDIR:-/tmp}}/build.XXXXXX")
mkdir -p "$OUT"
out=$(cd "$OUT" && pwd)
"#;

/// Many makefiles set `CC` or `CFLAGS` themselves, and would build a library with no instrumentation.
const SHIMS: &str = r#"
# Whichever compiler the build asks for, it gets $CC or $CXX with their flags.
mkdir "$work/bin"
shim() {
    printf '#!/bin/bash\nPATH=%q exec %s "$@" -Wno-error -Wno-everything\n' "$PATH" "$2" >"$work/bin/$1"
    chmod +x "$work/bin/$1"
}
for name in cc gcc clang; do shim $name "$CC $CFLAGS"; done
for name in c++ g++ clang++; do shim $name "$CXX $CXXFLAGS"; done
"#;

const FIND_LIBRARY: &str = r#"libraries=()
for library in "${candidates[@]}"; do
    [[ -f $library ]] || continue
    libraries=("$library")
    if [[ $library != *.a ]]; then
        # Only $OUT goes to the machines that fuzz.
        mkdir -p "$out/lib"
        cp -L "$(dirname "$library")"/*.so* "$out/lib/"
        libraries+=("-Wl,-rpath,\$ORIGIN/lib" "-Wl,--disable-new-dtags")
    fi
    break
done
if ((${#libraries[@]} == 0)); then
    echo "build.sh: the build made none of these: ${candidates[*]}" >&2
    exit 1
fi
# The library may call others that the same build makes.
mapfile -t siblings < <(find "$built" -name 'lib*.a' | sort)
libraries+=("-Wl,--start-group" "${siblings[@]}" "-Wl,--end-group")
"#;

const COMPILE_SOURCES: &str = r#"for index in "${!sources[@]}"; do
    compile "${sources[index]}" "$work/library-$index.o"
done
ar rcs "$work/library.a" "$work"/library-*.o
libraries=("$work/library.a")
"#;

const NOTHING_KNOWN: &str = r#"
# FILL IN: build the library with $CC, $CXX and their flags, list its archives here, and delete the next two lines.
echo "build.sh: say how to build the library here, or make its bitcode with 'fuzzwright capture' and export again" >&2
exit 1
libraries=()
"#;

const OUTSIDE_LIBRARY: &str = r#"# The machines that fuzz have few shared libraries, so a static one is preferred.
outside() {
    local archive
    archive=$($CXX -print-file-name="lib$1.a")
    if [[ -f $archive ]]; then libraries+=("$archive"); else libraries+=("-l$1"); fi
}
"#;

const LINK: &str = r#"for harness in "${harnesses[@]}"; do
    name=${harness%.*}
    compile "$here/$harness" "$work/$name.o"
    $CXX $CXXFLAGS "$work/$name.o" $LIB_FUZZING_ENGINE "${libraries[@]}" -o "$out/$name"
    cp "$here/$name.dict" "$here/$name.options" "$out/"
    seeds=${name}_seed_corpus.zip
    # OSS-Fuzz takes no seeds into its repository, so there they come from the library's own.
    cp "$here/$seeds" "$out/" 2>/dev/null || cp "$here/seeds/$seeds" "$out/" 2>/dev/null ||
        cp "$src/fuzz/seeds/$seeds" "$out/" || echo "build.sh: $name starts with no seeds" >&2
done
"#;

pub fn build_script(bundle: &Bundle, tree: &Tree) -> String {
    let recorded =
        bundle.recorded.as_ref().filter(|recorded| !recorded.command.is_empty() && !recorded.libraries.is_empty());
    let configured = recorded.and_then(Configured::find);
    let built =
        recorded.map(|recorded| configured.as_ref().map_or(&recorded.directory, |configured| &configured.folder));
    let mut script = Script { text: START.to_owned(), places: vec![(&tree.root, "$src")] };
    script.places.extend(
        built
            .filter(|built| !built.starts_with(&tree.root) && !tree.root.starts_with(built))
            .map(|built| (built.as_path(), "$work/build")),
    );

    script.find_source(tree);
    script.define_compile(&bundle.compile_flags);
    match recorded.zip(built) {
        Some((recorded, built)) => script.run_build(recorded, configured.as_ref(), built),
        None if tree.sources.is_empty() => script.text += NOTHING_KNOWN,
        None => {
            script.text += "\n# No build command was recorded, so each source file is compiled with the flags above.\n";
            script.array("sources", tree.sources.iter().map(|source| source.to_string_lossy()));
            script.text += COMPILE_SOURCES;
        }
    }
    script.link_others(bundle);
    script.text += "\n";
    script.array("harnesses", bundle.harnesses.iter().map(|harness| format!("{}.{}", harness.name, harness.extension)));
    script.text + LINK
}

struct Script<'a> {
    text: String,
    /// Folders of the user's machine, and the variables that stand for them.
    places: Vec<(&'a Path, &'static str)>,
}

impl Script<'_> {
    /// Quotes a word for the shell, with a variable in place of each of the user's folders.
    fn word(&self, word: &str) -> String {
        let places = self.places.iter().filter(|(folder, _)| folder.parent().is_some());
        let found = places.filter_map(|(folder, variable)| {
            let folder = folder.to_str()?;
            let ends_a_name = |&(at, _): &(usize, &str)| {
                !word[at + folder.len()..].starts_with(|next: char| next.is_alphanumeric() || "-_.".contains(next))
            };
            word.match_indices(folder).find(ends_a_name).map(|(at, _)| (at, at + folder.len(), variable))
        });
        let part = |part: &str| if part.is_empty() { String::new() } else { self.word(part) };
        match found.min() {
            Some((start, end, variable)) => format!("{}\"{variable}\"{}", part(&word[..start]), part(&word[end..])),
            None => shell_word(word),
        }
    }

    fn path(&self, path: &Path) -> String {
        self.word(&path.to_string_lossy())
    }

    fn words(&self, words: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
        words.into_iter().map(|word| self.word(word.as_ref())).collect::<Vec<_>>().join(separator)
    }

    fn array(&mut self, name: &str, words: impl IntoIterator<Item = impl AsRef<str>>) {
        self.text += &match self.words(words, "\n    ") {
            words if words.contains('\n') => format!("{name}=(\n    {words}\n)\n"),
            words => format!("{name}=({words})\n"),
        };
    }

    fn find_source(&mut self, tree: &Tree) {
        let name = &tree.name;
        self.text +=
            &format!("\n# Outside the container, run this from the top of the source tree.\nsrc=${{SRC:-}}/{name}\n");
        self.text += "[[ -n ${SRC:-} && -d $src ]] || src=$PWD\n";
        // The build deletes object files, which it must not do in some other folder.
        if let Some(landmark) = tree.landmark() {
            self.text += &format!("if [[ ! -e {} ]]; then\n", self.path(landmark));
            self.text += &format!(
                "    echo \"build.sh: $src is not the source tree. Put it at \\$SRC/{name}, or run this from it.\" >&2\n"
            );
            self.text += "    exit 1\nfi\n";
        }
    }

    fn define_compile(&mut self, flags: &[String]) {
        let (standards, flags): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.starts_with("-std="));
        let standard = |cxx| {
            standards
                .iter()
                .filter(|flag| flag.contains("++") == cxx)
                .map(|flag| format!(" {}", shell_word(flag)))
                .collect::<String>()
        };
        self.text += "\n";
        self.array("flags", flags);
        let rest = r#""${flags[@]}" -Wno-everything -c "$1" -o "$2" ;;"#;
        self.text += "# Warnings are off because clang makes errors of several that gcc lets pass.\n";
        self.text += "compile() {\n    case $1 in\n";
        self.text += &format!("    *.c) $CC $CFLAGS{} {rest}\n", standard(false));
        self.text += &format!("    *) $CXX $CXXFLAGS{} {rest}\n", standard(true));
        self.text += "    esac\n}\n";
    }

    fn run_build(&mut self, recorded: &Recorded, configured: Option<&Configured>, built: &Path) {
        self.text += SHIMS;
        self.text += &format!("\nbuilt={}\nmkdir -p \"$built\"\n", self.path(built));
        self.text +=
            "# Objects and settings from an earlier build would be used again, with the wrong instrumentation.\n";
        self.text += "find \"$built\" -type f \\( -name '*.o' -o -name '*.lo' -o -name CMakeCache.txt \\) -delete\n";
        self.text += "(\n    export PATH=$work/bin:$PATH CC=$work/bin/cc CXX=$work/bin/c++\n";
        if let Some(configured) = configured.filter(|configured| !configures(&recorded.command, configured.tool)) {
            self.text += &self.configure(configured);
        }
        let is_compiler = |word: &&String| word.starts_with("CC=") || word.starts_with("CXX=");
        let command = self.words(recorded.command.iter().filter(|word| !is_compiler(word)), " ");
        self.text += &format!("    mkdir -p {0}\n    cd {0}\n    {command}\n)\n\n", self.path(&recorded.directory));

        let archives = recorded.libraries.iter().map(|library| static_twin(library));
        let mut candidates: Vec<PathBuf> = Vec::new();
        for library in archives.chain(recorded.libraries.iter().cloned()) {
            if !candidates.contains(&library) {
                candidates.push(library);
            }
        }
        self.array("candidates", candidates.iter().map(|library| library.to_string_lossy()));
        self.text += FIND_LIBRARY;
    }

    /// The step that the user took before the recorded command.
    fn configure(&self, Configured { tool, source, options, .. }: &Configured) -> String {
        let source = self.path(source);
        let options: String = options.iter().map(|option| format!(" \\\n        {}", self.word(option))).collect();
        let lines = match tool {
            BuildSystem::CMake => vec![format!("cmake -S {source} -B \"$built\" -DBUILD_SHARED_LIBS=OFF")],
            BuildSystem::Autoconf => vec![
                format!("[[ -x {source}/configure ]] || autoreconf -fi {source}"),
                "cd \"$built\"".to_owned(),
                format!("{source}/configure --enable-static --disable-shared"),
            ],
            BuildSystem::Meson => vec![
                "rm -rf \"$built/meson-private\"".to_owned(),
                format!("meson setup \"$built\" {source} --default-library=static -Db_lundef=false"),
            ],
        };
        format!("    {}{options}\n", lines.join("\n    "))
    }

    fn link_others(&mut self, bundle: &Bundle) {
        let mut flags = Vec::new();
        if outside_libraries(bundle).next().is_some() {
            self.text += OUTSIDE_LIBRARY;
            outside_libraries(bundle).for_each(|name| self.text += &format!("outside {}\n", shell_word(name)));
            flags.extend(bundle.build.library_dirs.iter().map(|folder| format!("-L{}", folder.display())));
        }
        let system = bundle.build.libraries.iter().filter(|name| SYSTEM_LIBRARIES.contains(&name.as_str()));
        flags.extend(system.map(|name| format!("-l{name}")));
        if !flags.is_empty() {
            self.text += &format!("libraries+=({})\n", self.words(flags, " "));
        }
    }
}

/// The libraries of other projects that the library links with.
pub fn outside_libraries(bundle: &Bundle) -> impl Iterator<Item = &str> {
    // `capture` puts the library's own assembly into a `.native.a`. The real build has it already.
    let is_outside =
        |name: &&str| !name.ends_with(".native.a") && !SYSTEM_LIBRARIES.contains(name) && !CXX_LIBRARIES.contains(name);
    bundle.build.libraries.iter().map(String::as_str).filter(is_outside)
}

/// Whether a command runs the tool's configuring step itself.
fn configures(command: &[String], tool: BuildSystem) -> bool {
    let text = command.join(" ");
    let words: Vec<_> = text.split(|letter: char| letter.is_whitespace() || ";&|(".contains(letter)).collect();
    words.iter().enumerate().any(|(at, word)| {
        let (program, next) = (word.rsplit('/').next().unwrap_or(word), words.get(at + 1).copied().unwrap_or(""));
        match tool {
            BuildSystem::CMake => program == "cmake" && !["--build", "--install", "-E"].contains(&next),
            BuildSystem::Autoconf => ["configure", "autogen.sh"].contains(&program),
            BuildSystem::Meson => program == "meson" && !["compile", "install", "test"].contains(&next),
        }
    })
}

/// `libx.a` for `libx.so.1`.
fn static_twin(library: &Path) -> PathBuf {
    let stem = library.file_name().and_then(|name| name.to_str()?.split_once(".so"));
    stem.map_or_else(|| library.to_owned(), |(stem, _)| library.with_file_name(format!("{stem}.a")))
}
