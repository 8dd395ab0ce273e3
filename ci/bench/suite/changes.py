"""Checking a change: how soon fuzzing starts after an edit, and whether `--base` catches real fixes that are undone."""

import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from .library import VARIANT_FLAGS, Library, compile_all, expand, matches
from .product import Campaign, report
from .resources import asan_compile, time_to_fuzz
from .tools import LLVM, Command, Failure, heading, note, row, run, work_folder

# Debian's patches that fix a memory error in library code, and can be undone alone.
FIXES = {
    "c-ares": ["CVE-2022-4904.diff", "CVE-2023-31130.diff"],
    "cjson": ["0002-Fix-heap-buffer-overflow.patch"],
    "lcms2": ["fix-memory-corruption-when-unregistering-plugins.diff"],
    "libpng1.6": ["CVE-2025-64505.patch", "CVE-2025-64506.patch", "CVE-2025-64720.patch", "CVE-2026-25646.patch"],
    "tiff": ["CVE-2023-2731.patch", "CVE-2025-9900.patch"],
}
WANTED_PART, EDIT_LIMIT, COLD_LIMIT = 0.7, 0.2, 1.0


class Tree:
    """A copy of a library's source that can be edited, and built again as `make` would."""

    def __init__(self, library: Library, work: Path) -> None:
        library.prepare()
        self.src, self.objects = Path(shutil.copytree(library.src, work / "tree", symlinks=True)), work / "objects"
        recipe = library.recipe
        self.sources = [it for it in expand(self.src, recipe.sources) if not matches(it, self.src, recipe.exclude)]
        self.flags = VARIANT_FLAGS["bitcode"] + shlex.split(f"{recipe.defines} {recipe.cflags}")

    def build(self, out: Path) -> None:
        objects = []
        for index, source in enumerate(self.sources):
            (folder := self.objects / str(index)).mkdir(parents=True, exist_ok=True)
            built = [it for it in folder.iterdir() if it.stat().st_mtime > source.stat().st_mtime]
            objects += built or compile_all([source], self.flags, self.src, folder)
        run(LLVM / "llvm-link", *objects, "-o", out)

    def patch(self, name: str, *options: str) -> None:
        run("patch", "-p1", "-f", *options, "-i", self.src / "debian/patches" / name, cwd=self.src)


def edits(args: Namespace) -> bool:
    """Seconds to the first input with two jobs, from cold and after one function has gained a line."""
    heading("library", "ASan compile, s", "edited file", "first input, s", "of that compile")
    passed = True
    for name in args.names:
        with work_folder(args.keep, f"{name}-edits") as work:
            campaign, tree = Campaign(library := Library(name, unpatched=False), work), Tree(library, work)
            tree.build(campaign.bitcode)
            compiling = asan_compile(campaign.bitcode)
            by_size = sorted(tree.sources, key=lambda source: source.stat().st_size)
            for source in [None, by_size[len(by_size) // 2], by_size[-len(by_size) // 4], by_size[-1]]:
                if source:
                    text = source.read_text(errors="surrogateescape")
                    starts = [match.end() for match in re.finditer(r"(?m)^\w.*\)\s*\{$", text)]
                    at = starts[len(starts) // 2]
                    edited = f"{text[:at]}\n static volatile int calls; calls++;{text[at:]}"
                    source.write_text(edited, errors="surrogateescape")
                    tree.build(campaign.bitcode)
                first = time_to_fuzz(campaign, args, jobs=2)
                ratio, edited = first / compiling, source.name if source else "none: from cold"
                row(name, f"{compiling:.1f}", edited, f"{first:.1f}", f"{ratio:.2f}")
                passed &= ratio <= (EDIT_LIMIT if source else COLD_LIMIT)
    return passed


def fails(command: Command) -> bool:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise Failure(done.stderr[-2000:])
    return done.returncode == 1


def outcome(campaign: Campaign, failed: bool) -> str:
    found = report(campaign.out)
    new = [it["function"] for it in found["findings"] if it.get("in_base") is False and not it["fixed"]]
    reached, unreached = (len(found["changed"][key]) for key in ("reached", "unreached"))
    return f"{'**fails** in ' + ', '.join(new) if failed else 'passes'}; reached {reached} of {reached + unreached}"


def main(args: Namespace) -> bool:
    heading("library", "fix", "undone, without `--base`", "undone, with it", "made again, with it")
    count = unaided = caught = alarms = 0
    for name in args.names:
        with work_folder(args.keep, f"{name}-changes") as work:
            campaign, tree = Campaign(library := Library(name, unpatched=False), work), Tree(library, work)
            fixed, broken, warm = work / "fixed.bc", work / "broken.bc", work / "warm"
            tree.build(fixed)
            shutil.copy(fixed, campaign.bitcode)
            samples = campaign.given(seeded=True, learn=False)
            campaign.run(args.warm_seconds, args.seed, *samples)
            campaign.out.rename(warm)
            command = [*campaign.command(args.seconds, args.seed), *samples]
            for fix in FIXES[name]:
                note(f"undoing {fix}")
                tree.patch(fix, "-R")
                tree.build(broken)
                tree.patch(fix)
                shutil.copy(broken, campaign.bitcode)
                shutil.copytree(warm, campaign.out)
                fails(command)
                # Only to tell the bugs that it found from those that were there before.
                plain = fails([campaign.program, "fuzz", campaign.out, "--base", fixed, "--time", "200ms"])
                shutil.rmtree(campaign.out)
                shutil.copytree(warm, campaign.out)
                undone = outcome(campaign, aimed := fails([*command, "--base", fixed]))
                shutil.copy(fixed, campaign.bitcode)
                redone = outcome(campaign, alarm := fails([*command, "--base", broken]))
                campaign.out.rename(work / fix)
                row(name, Path(fix).stem, "**fails**" if plain else "passes", undone, redone)
                count, unaided, caught, alarms = count + 1, unaided + plain, caught + aimed, alarms + alarm
    print(f"\nOf {count} fixes undone, {caught} are caught, and {unaided} without --base. Harmless changes that fail: {alarms}.")
    return caught >= WANTED_PART * count and caught > unaided and not alarms
