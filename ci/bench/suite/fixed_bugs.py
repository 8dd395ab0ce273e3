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
    return {0: "passes", 1: "fails"}.get(done.returncode, f"cannot tell: {done.stderr[-200:]}")


def main(args: Namespace) -> bool:
    heading("library", "finding", "kind", "function", "needs", "unpatched", "patched")
    fixed = []
    for name in args.names:
        with work_folder(args.keep, f"{name}-unpatched") as work:
            try:
                campaign = Campaign(Library(name, unpatched=True), work)
                patched = Library(name, unpatched=False).build("bitcode")
                findings = campaign.run(args.seconds, args.seed)["findings"]
            except Failure as error:
                row(name, f"failed: {error}", *[""] * 5)
                continue
            bugs = [finding for finding in findings if finding["verdict"] == "bug"]
            if not bugs:
                row(name, "no bug found", *[""] * 5)
            for bug in bugs:
                before, after = repro(campaign, bug["id"]), repro(campaign, bug["id"], patched)
                row(name, bug["id"], bug["kind"], bug["function"], bug["needs"], before, after)
                if (before, after) == ("fails", "passes"):
                    fixed.append(name)
    print(f"\nFixed bugs found again in {args.seconds} s a library: {len(fixed)}. Libraries: {len(set(fixed))}.")
    return len(fixed) >= WANTED_BUGS and len(set(fixed)) >= WANTED_LIBRARIES
