#!/usr/bin/env python3
"""Benchmarks of scheduling. Each prints a Markdown table, and exits with 1 if it misses its limit.

A WORKSPACE is a folder written by `fuzzwright synth` and not yet fuzzed. Every run fuzzes a fresh copy of it.
"""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MOST_OVERHEAD = 0.10
LEAST_SPEEDUP = 1.8
BASELINE = "uniform"
METHODS = ["reach", "importance", "auto"]
POLICIES = [*METHODS, *(f"{method}/uniform" for method in METHODS), *(f"uniform/{method}" for method in METHODS)]


@dataclass(frozen=True)
class Run:
    """What one campaign reported."""

    covered: int
    timeline: list[tuple[float, int]]
    executions: int
    scheduling_share: float

    def seconds_to(self, covered: float) -> float:
        """When coverage first reached `covered`, or infinity."""
        return next((seconds for seconds, reached in self.timeline if reached >= covered), math.inf)


@dataclass(frozen=True)
class Bench:
    """How campaigns are run."""

    fuzzwright: str
    seconds: int

    def call(self, *arguments: str) -> str:
        """Runs the command. Its status is 1 when it finds a bug, which is no failure here."""
        result = subprocess.run([self.fuzzwright, *arguments], capture_output=True, text=True, check=False)
        if result.returncode not in (0, 1):
            sys.exit(f"fuzzwright {' '.join(arguments)} failed:\n{result.stderr}")
        return result.stdout

    def fuzz(self, workspace: Path, policy: str, seed: int = 1, jobs: int = 1) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            copy = str(shutil.copytree(workspace, Path(scratch) / "workspace", symlinks=True))
            self.call(
                "fuzz", copy, f"--time={self.seconds}s", f"--schedule={policy}", f"--seed={seed}", f"--jobs={jobs}"
            )
            report = json.loads(self.call("report", copy, "--json"))
        run = Run(
            covered=report["coverage"]["covered"],
            timeline=[(sample["seconds"], sample["covered"]) for sample in report["coverage"]["timeline"]],
            executions=sum(driver["executions"] for driver in report["drivers"]),
            scheduling_share=report["time"]["scheduling"] / (sum(report["time"].values()) or 1),
        )
        if run.executions == 0:
            sys.exit(f"no driver of {workspace} ran")
        print(f"{workspace.name} {policy} seed {seed}: {run.covered} edges, {run.executions} runs", file=sys.stderr)
        return run


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def overhead(bench: Bench, workspaces: Sequence[Path]) -> bool:
    """The part of the run that scheduling takes, at both levels together."""
    shares = {path: [bench.fuzz(path, method).scheduling_share for method in METHODS] for path in workspaces}
    print_table(
        ["library", *METHODS], [[path.name, *(f"{share:.1%}" for share in row)] for path, row in shares.items()]
    )
    return all(max(row) <= MOST_OVERHEAD for row in shares.values())


def jobs(bench: Bench, workspaces: Sequence[Path], seeds: Sequence[int], policy: str) -> bool:
    """Executions with two jobs over executions with one."""
    counts = {
        path: [
            statistics.median(bench.fuzz(path, policy, seed, count).executions for seed in seeds) for count in (1, 2)
        ]
        for path in workspaces
    }
    rows = [[path.name, f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"] for path, (one, two) in counts.items()]
    print_table(["library", "executions, 1 job", "executions, 2 jobs", "ratio"], rows)
    return statistics.median(two / one for one, two in counts.values()) >= LEAST_SPEEDUP


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the least and the most."""
    middle, least, most = (
        "never" if math.isinf(value) else f"{value:.{digits}f}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return middle if least == most else f"{middle} ({least} to {most})"


def ablation(bench: Bench, workspaces: Sequence[Path], seeds: Sequence[int], policies: Sequence[str]) -> bool:
    """Each policy against `uniform`: the coverage it ends with, and how soon it has what `uniform` ends with."""
    policies = list(dict.fromkeys([BASELINE, *policies]))
    rows = []
    gains: dict[str, list[float]] = {policy: [] for policy in policies}
    times: dict[str, list[float]] = {policy: [] for policy in policies}
    for path in workspaces:
        # Seed by seed, so that a drift in the machine's speed falls on every policy alike.
        by_seed = [[bench.fuzz(path, policy, seed) for policy in policies] for seed in seeds]
        target = statistics.median(runs[0].covered for runs in by_seed)
        for index, policy in enumerate(policies):
            covered = [runs[index].covered for runs in by_seed]
            seconds = [runs[index].seconds_to(target) for runs in by_seed]
            gains[policy].append(statistics.median(covered) / target)
            times[policy].append(statistics.median(seconds))
            rows.append([path.name, f"`{policy}`", spread(covered), f"{gains[policy][-1]:.2f}", spread(seconds, 1)])
    columns = ["over `uniform`", "seconds to `uniform`'s final edges"]
    print(f"{bench.seconds} s, seeds {' '.join(map(str, seeds))}: median (least to most).\n")
    print_table(["library", "policy", "edges", *columns], rows)
    print("Across libraries:\n")
    print_table(["policy", *columns], [[f"`{p}`", spread(gains[p], 2), spread(times[p], 1)] for p in policies])
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["overhead", "jobs", "ablation"])
    parser.add_argument("workspaces", metavar="WORKSPACE", type=Path, nargs="+")
    parser.add_argument("--fuzzwright", default=str(Path(__file__).resolve().parents[2] / "target/release/fuzzwright"))
    parser.add_argument("--seconds", type=int, default=60, help="the length of each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="for jobs and ablation")
    parser.add_argument(
        "--policies", nargs="+", help="for ablation (default: all); jobs takes the first (default: auto)"
    )
    options = parser.parse_args()
    if not shutil.which(options.fuzzwright):
        parser.error(f"cannot run {options.fuzzwright}: use `cargo build --release`, or give --fuzzwright")
    for path in options.workspaces:
        if not path.is_dir():
            parser.error(f"{path} is not a folder: make it with `fuzzwright synth LIB --out {path}`")
    bench = Bench(options.fuzzwright, options.seconds)
    if options.benchmark == "overhead":
        passed = overhead(bench, options.workspaces)
    elif options.benchmark == "jobs":
        passed = jobs(bench, options.workspaces, options.seeds, (options.policies or ["auto"])[0])
    else:
        passed = ablation(bench, options.workspaces, options.seeds, options.policies or POLICIES)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
