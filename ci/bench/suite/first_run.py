"""The README's commands on a library's source tree, as a newcomer would run them."""

import shlex
import time
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

from . import reference
from .exports import lasting
from .product import fuzzwright, report, without_harnesses
from .project import Project
from .score import exported, score
from .tools import Failure, heading, note, row, run, work_folder


def step(tree: Path, *arguments: str, ok: tuple[int, ...] = (0,)) -> None:
    """Runs one command, and keeps all that it prints beside the tree."""
    started, log = time.monotonic(), tree.with_name("log.txt")
    try:
        run("sh", "-c", '"$@" >>"$0" 2>&1', log, fuzzwright(), *arguments, cwd=tree, ok=ok)
    except Failure as error:
        raise Failure(f"`{arguments[0]}`: {log.read_text(errors='replace')[-400:]}") from error
    note(f"{arguments[0]} took {time.monotonic() - started:.0f} s")


def export(project: Project, tree: Path, folder: str, args: Namespace, *options: str) -> str:
    """The branches of the harnesses that last, and how many do."""
    try:
        step(tree, "export", "fuzzwright-out", "--to", str(tree.with_name(folder)), *options)
        advice = [it for it in tree.with_name("log.txt").read_text(errors="replace").splitlines() if "LIBRARY " in it]
        flags = [word for word in shlex.split(advice[-1]) if word.startswith(("-I", "-D", "-std"))]
        harnesses = [replace(it, flags=flags) for it in exported(project, tree.with_name(folder))]
        kept = lasting(project, harnesses, report(tree / "fuzzwright-out")["findings"], args, tree.with_name(folder))
    except Failure as error:
        return f"failed: {error}"
    return f"{score(project, kept)['branches_covered']} ({len(kept)} of {len(harnesses)} last)"


def measure(project: Project, tree: Path, args: Namespace) -> list[str]:
    without_harnesses(project, tree)
    build, budget = project.command("build"), ["--time", f"{args.seconds}s", "--jobs", "1", "--seed", str(args.seed)]
    step(tree, "capture", "--out", "lib.bc", "--tests", project.recipe.project["tests"], "--", "sh", "-ec", build)
    step(tree, "run", "lib.bc", *budget, ok=(0, 1))
    step(tree, "report", "fuzzwright-out", "--html", "report.html")
    found = report(tree / "fuzzwright-out")
    covered = {function["name"] for function in found["functions"] if function["covered"]}
    missed = [function for function in project.recipe.main_path if function not in covered]
    exports = [export(project, tree, "minimal", args, "--minimal"), export(project, tree, "full", args)]
    verdicts = Counter(finding["verdict"] for finding in report(tree / "fuzzwright-out")["findings"])
    return [
        f"misses {', '.join(missed)}" if missed else "reached",
        ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())) or "none",
        *exports,
    ]


def main(args: Namespace) -> bool:
    heading("library", "branches", "tests", "maintainers'", "main path", "findings", "minimal harnesses", "full harnesses")
    passed = True
    for name in args.names:
        project = Project(name)
        tests = score(project, [], beside=project.tests_profile())
        theirs = reference.branches(project, args.seconds, args.seed, True)[0] if project.recipe.reference else "-"
        with work_folder(args.keep, f"{name}-first-run") as work:
            try:
                cells = measure(project, work / name, args)
            except Failure as error:
                cells = [f"failed: {error}"]
        row(name, tests["branches_total"], tests["branches_together"], theirs, *cells)
        passed &= cells[0] == "reached" and not any(cell.startswith("failed") for cell in cells)
    return passed
