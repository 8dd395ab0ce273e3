"""Real libraries that their own build system builds, by the recipes in test-libs/projects."""

import os
import shutil
from pathlib import Path

from .library import VARIANT_FLAGS, Library, expand
from .tools import LLVM, locked, note, run, scratch


class Project(Library):
    """The coverage build is made in `src`, with its tests. The one for libFuzzer is made beside it."""

    def __init__(self, name: str) -> None:
        super().__init__(name, unpatched=False)

    def command(self, target: str) -> str:
        steps = self.recipe.project
        return f"{steps['configure'].strip()}\n{steps.get(target, steps['build'])}"

    def build(self, variant: str) -> Path:
        self.prepare()
        target, tree = self.root / f"{self.name}-{variant}.a", self.src
        with locked(self.root):
            if target.exists():
                return target
            note(f"building {target.name}")
            if variant != "coverage":
                shutil.rmtree(tree := self.root / variant, ignore_errors=True)
                self.unpack(tree)
            flags = " ".join([*VARIANT_FLAGS[variant], "-O1", "-w"])
            tools = {"CC": str(LLVM / "clang"), "CXX": str(LLVM / "clang++"), "CFLAGS": flags, "CXXFLAGS": flags}
            env = os.environ | tools | {"ASAN_OPTIONS": "detect_leaks=0", "LLVM_PROFILE_FILE": os.devnull}
            run("sh", "-ec", self.command("build" if variant == "coverage" else "library"), cwd=tree, env=env)
            with scratch(self.root) as work:
                run(LLVM / "llvm-ar", "qcsL", work / "out", *expand(tree, self.recipe.archives))
                (work / "out").rename(target)
        return target

    def tests_profile(self) -> Path:
        """What the library's own tests cover, whether or not they pass."""
        self.build("coverage")
        with locked(self.root), scratch(self.root) as work:
            if not (profile := self.root / "tests.profdata").exists():
                note(f"testing {self.name}")
                env = os.environ | {"LLVM_PROFILE_FILE": str(work / "%m.profraw")}
                run("sh", "-c", f"{self.recipe.project['tests']} || true", cwd=self.src, env=env)
                (work / "empty").touch()
                run(LLVM / "llvm-profdata", "merge", "--failure-mode=all", *work.iterdir(), "-o", profile)
        return profile
