"""Bugs found in a library without Debian's patches whose reproducers pass with them."""

import subprocess
from argparse import Namespace
from pathlib import Path

from .library import Library
from .product import Campaign
from .tools import Failure, heading, row, work_folder

# Those whose Debian patches fix memory-safety bugs.
LIBRARIES = ["c-ares", "cjson", "expat", "lcms2", "libpng1.6", "libxml2", "mxml"]
WANTED_BUGS, WANTED_LIBRARIES = 5, 3


def repro(campaign: Campaign, finding: str, *build: Path) -> str:
    done = subprocess.run(
        [campaign.program, "repro", campaign.out, finding, *build],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False,
    )  # fmt: skip
    if done.returncode not in (0, 1):
        return f"cannot tell: {done.stderr[-200:]}"
    # The exit status speaks only of bugs.
    return "passes" if " is gone from " in done.stdout else "fails"


def main(args: Namespace) -> bool:
    heading("library", "finding", "verdict", "kind", "function", "needs", "unpatched", "patched")
    fixed: dict[str, list[str]] = {"bug": [], "suspect": []}
    for name in args.names:
        with work_folder(args.keep, f"{name}-unpatched") as work:
            try:
                campaign = Campaign(Library(name, unpatched=True), work)
                patched = Library(name, unpatched=False).build("bitcode")
                findings = campaign.run(args.seconds, args.seed)["findings"]
            except Failure as error:
                row(name, f"failed: {error}", *[""] * 6)
                continue
            crashes = [finding for finding in findings if finding["verdict"] in fixed and finding["reproducer"]]
            if not crashes:
                row(name, "nothing found", *[""] * 6)
            for crash in crashes:
                before, after = repro(campaign, crash["id"]), repro(campaign, crash["id"], patched)
                row(name, *(crash[key] for key in ("id", "verdict", "kind", "function", "needs")), before, after)
                if (before, after) == ("fails", "passes"):
                    fixed[crash["verdict"]].append(name)
    bugs, suspects = fixed["bug"], fixed["suspect"]
    print(f"\nFixed bugs found again in {args.seconds} s a library: {len(bugs)}. Libraries: {len(set(bugs))}.")
    print(f"Suspects that the patches cure, which do not count: {len(suspects)}.")
    return len(bugs) >= WANTED_BUGS and len(set(bugs)) >= WANTED_LIBRARIES
