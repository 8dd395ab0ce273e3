"""The command under test, which is shown only a library's bitcode and public headers."""

import functools
import json
import os
import shlex
import shutil
from pathlib import Path

from .library import Library, expand
from .tools import ROOT, Command, Failure, Json, note, run

# Takes the place of the maintainers' harnesses, which would otherwise be recorded along with the tests.
EMPTY_HARNESS = """#include <stdint.h>
#include <stdlib.h>
#ifdef __cplusplus
extern "C"
#endif
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return (void)data, (void)size, 0; }
"""


@functools.cache
def fuzzwright() -> Path:
    """The command that FUZZWRIGHT names, or else a release build of this checkout."""
    if named := os.environ.get("FUZZWRIGHT"):
        if not (found := shutil.which(named)):
            raise Failure(f"FUZZWRIGHT is {named}, which is not a program")
        return Path(found).resolve()
    note("building fuzzwright")
    run("cargo", "build", "--release", "--locked", "--bin", "fuzzwright", cwd=ROOT)
    return (ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/fuzzwright").resolve()


def without_harnesses(library: Library, tree: Path) -> None:
    """Unpacks the source, with the maintainers' harnesses emptied."""
    library.unpack(tree)
    for harness in expand(tree, library.recipe.reference.harnesses if library.recipe.reference else []):
        harness.write_text(EMPTY_HARNESS)


class Campaign:
    """One workspace, beside its own copy of the library's bitcode and headers."""

    def __init__(self, library: Library, work: Path) -> None:
        self.program, self.library, self.work, self.out = fuzzwright(), library, work, work / "out"
        self.bitcode = Path(shutil.copy(library.build("bitcode"), work))
        self.headers = Path(shutil.copytree(library.include, work / "include"))
        self.defines = shlex.split(library.recipe.defines)

    def command(self, seconds: int, seed: int, jobs: int = 1, headers: bool = True) -> Command:
        interface: Command = ["--headers", self.headers, "-I", self.headers, *self.defines] if headers else []
        budget = ["--time", f"{seconds}s", "--jobs", str(jobs), "--seed", str(seed)]
        return [self.program, "run", self.bitcode, *interface, *self.library.link_flags, "--out", self.out, *budget]

    def run(self, seconds: int, seed: int, *options: str) -> Json:
        note(f"fuzzwright on {self.library.name} for {seconds} s, seed {seed}")
        (self.work / "summary.txt").write_text(run(*self.command(seconds, seed), *options, ok=(0, 1)))
        return report(self.out)

    def given(self, seeded: bool, learn: bool) -> list[str]:
        """The options that pass on the library's sample files, or what `capture` records of its tests."""
        options = []
        if seeded and (samples := self.library.samples()):
            (self.work / "samples").mkdir()
            for index, sample in enumerate(samples):
                shutil.copy(sample, self.work / "samples" / f"{index}-{sample.name}")
            options += ["--seeds", str(self.work / "samples")]
        if learn:
            recipe, tree = self.library.recipe, self.work / "tree"
            if not recipe.project:
                raise Failure(f"the recipe for {self.library.name} has no [project] table")
            without_harnesses(self.library, tree)
            capture = ["capture", "--out", "tests.bc", "--tests", recipe.project["tests"]]
            run(self.program, *capture, "--", "sh", "-ec", recipe.project["build"], cwd=tree)
            options += ["--usage", str(tree / "tests.bc.usage")]
        return options

    def export(self, minimal: bool = False) -> Path:
        run(self.program, "export", self.out, "--to", self.work / "export", *(["--minimal"] if minimal else []))
        return self.work / "export"


def report(workspace: Path) -> Json:
    parsed: Json = json.loads(run(fuzzwright(), "report", workspace, "--json"))
    return parsed
