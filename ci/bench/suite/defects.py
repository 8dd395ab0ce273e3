"""Defects of Debian 11's upstream releases that Debian 13's lack, as fuzzwright and the maintainers' harnesses find them."""

import re
import subprocess
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .exports import diagnose
from .library import Library, compile_all
from .product import Campaign
from .reference import failing_inputs, fuzz_all, link_fuzzer
from .score import LINK, Harness, harness_env
from .tools import LLVM, Command, Failure, confined, heading, row, run, scratch, work_folder

LIBRARIES = ["c-ares", "cjson", "expat", "libjpeg-turbo", "libpng1.6", "libstb", "libxml2", "mxml", "pcre2", "tiff"]
SIDES = ["fuzzwright", "control"]
WANTED, WANTED_RATIO = 20, 2
PASSES, LEAK, TIMEOUT_SECONDS = "passes", "leak", 10
# For each of the maintainers' harnesses: how many failing inputs are run again, and how many leaks are looked for.
MAX_INPUTS, MAX_LEAKS = 150, 10


@dataclass(frozen=True)
class Defect:
    """Something that was found, and how its program ends on each release."""

    label: str
    verdict: str
    older: str
    newer: str

    def is_fixed(self) -> bool:
        return self.older != PASSES and self.newer == PASSES


def ending(library: Library, command: Command, leaks: bool) -> str:
    """PASSES, or the kind of failure and the library function that it is in."""
    options = f"detect_leaks={int(leaks)}:handle_abort=1:handle_sigill=1:hard_rss_limit_mb=2560"
    with scratch() as cwd:
        env = harness_env(cwd, ASAN_OPTIONS=options, ASAN_SYMBOLIZER_PATH=str(LLVM / "llvm-symbolizer"))
        try:
            done = subprocess.run(
                [*confined(cwd), *command], cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=TIMEOUT_SECONDS, check=False,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return "timeout"
    return " in ".join(filter(None, diagnose(library, done.stderr))) if done.returncode else PASSES


def reproduce(library: Library, source: Path, leaks: bool) -> str:
    archive = library.build("fuzz")
    with scratch() as work:
        try:
            objects = compile_all([source], ["-g", "-fsanitize=address", *library.user_flags], work, work)
            run(*LINK, "-fsanitize=address", *objects, archive, *library.link_flags, "-o", work / "program")
        except Failure:
            return "does not build"
        return ending(library, [work / "program"], leaks)


def ours(older: Library, newer: Library, work: Path, args: Namespace) -> Iterator[Defect]:
    campaign = Campaign(older, work)
    for first in campaign.run(args.seconds, args.seed, *campaign.given(seeded=True, learn=False))["findings"]:
        for finding in [first, *first["also"]]:
            for source in campaign.out.glob(f"findings/{finding['id']}/repro*.c*"):
                ends = (reproduce(library, source, LEAK in finding["kind"]) for library in (older, newer))
                yield Defect(finding["id"], first["verdict"] + ", injected" * first["injected"], *ends)


def leaking_inputs(fuzzer: Path, harness: Harness) -> None:
    """Adds to the failing inputs those of the corpus that leak. Fuzzing ignores leaks, which would stop it at once."""
    for _ in range(MAX_LEAKS):
        with scratch() as cwd:
            prefix = f"-artifact_prefix={harness.corpus.parent}/{harness.name}."
            done = subprocess.run(
                [*confined(cwd, harness.corpus.parent), fuzzer, "-runs=0", "-timeout=5", prefix, harness.corpus],
                cwd=cwd, env=harness_env(cwd), stdin=subprocess.DEVNULL, capture_output=True, check=False,
            )  # fmt: skip
        if not (written := re.search(rb"Test unit written to .*-(\w+)", done.stderr)):
            return
        (harness.corpus / written[1].decode()).unlink(missing_ok=True)


def control(older: Library, newer: Library, work: Path, args: Namespace) -> Iterator[Defect]:
    if not (older.recipe.reference and older.recipe.reference.harnesses):
        return
    seen = set()
    for harness, _ in fuzz_all(older, args.seconds, args.seed, True, work):
        with scratch() as one, scratch() as other:
            before, after = link_fuzzer(older, harness, one), None
            leaking_inputs(before, harness)
            files = failing_inputs(harness)
            slow = [file for file in files if re.search(r"\.(timeout|oom|slow-unit)-", file.name)]
            for file in [*[file for file in files if file not in slow][:MAX_INPUTS], *slow[:2]]:
                leaks = f".{LEAK}-" in file.name
                if (failure := ending(older, [before, "-timeout=5", file], leaks)) in seen or failure == PASSES:
                    continue
                if after is None:
                    own = harness.flags[len(older.user_flags) :]
                    # A private header that the newer release has dropped comes from the older.
                    flags = [*newer.user_flags, *own, *(f"-I{older.src / f[2:]}" for f in own if f.startswith("-I"))]
                    after = link_fuzzer(newer, Harness(harness.name, harness.sources, flags, harness.corpus), other)
                seen.add(failure)
                yield Defect(file.name[: len(harness.name) + 16], "", failure, ending(newer, [after, "-timeout=5", file], leaks))


def main(args: Namespace) -> bool:
    heading("library", "found by", "finding", "verdict", "on the older release", "on the newer")
    fixed: dict[str, set[tuple[str, str]]] = {side: set() for side in SIDES}
    for name in args.names:
        older, newer = Library(name, True, "older"), Library(name, False, "newer")
        for side in args.side or SIDES:
            with work_folder(args.keep, f"{name}-{side}") as work:
                try:
                    for defect in (control if side == "control" else ours)(older, newer, work, args):
                        row(name, side, defect.label, defect.verdict, defect.older, defect.newer)
                        if defect.is_fixed():
                            fixed[side].add((name, defect.older))
                except Failure as error:
                    row(name, side, f"failed: {error}", "", "", "")
    found, by_control = (len(fixed[side]) for side in SIDES)
    print(f"\nFailures that the newer release lacks, in {args.seconds} s a library: {found}. The control: {by_control}.")
    print("Read them: some are misuse, and one defect can show in several ways.")
    return found >= max(WANTED, WANTED_RATIO * by_control)
