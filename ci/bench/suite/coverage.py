"""Branch coverage of the exported harnesses against the maintainers' own, in the same time on one core."""

import re
import statistics
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import reference
from .exports import lasting
from .library import Library
from .product import Campaign
from .score import exported, score
from .tools import LLVM, Failure, Json, heading, note, row, run, work_folder
from .watch import children_cpu

# Allowed beyond --time for analysis and compiling, and again for export. Loose: they only stop fuzzing off the clock.
SETUP_SECONDS, EXPORT_SECONDS, SETUP_SECONDS_PER_MB = 20, 120, 25
KINDS = ["entry", "sequence", "lazy"]


@dataclass(frozen=True)
class Result:
    branches: int
    total: int
    theirs: int | None
    together: int
    cpu_seconds: float
    report: Json
    harnesses: str

    def public_share(self) -> float:
        public = [function["covered"] for function in self.report["functions"] if function["public"]]
        return float(sum(public) / max(1, len(public)))

    def lost_share(self) -> float:
        return float(self.report["time"]["failures"] / (sum(self.report["time"].values()) or 1))


def private_calls(harness: Path, bitcode: Path, headers: Path, defines: list[str]) -> set[str]:
    """The library's C symbols that a harness uses although no public header names them."""
    clang = LLVM / ("clang" if harness.suffix == ".c" else "clang++")
    compiler: list[str | Path] = [clang, "-w", f"-I{headers}", *defines, harness]
    declared, public = set(), False
    for line in run(*compiler, "-E").splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            public = Path(marker[1]).is_relative_to(headers)
        elif public:
            declared.update(re.findall(r"\w+", line))
    run(*compiler, "-c", "-o", harness.with_suffix(".o"))
    used = set(run(LLVM / "llvm-nm", "-uj", harness.with_suffix(".o")).split())
    harness.with_suffix(".o").unlink()
    defined = set(run(LLVM / "llvm-nm", "-Uj", bitcode).split())
    return {symbol for symbol in (used & defined) - declared if not symbol.startswith("_Z")}


def measure(library: Library, work: Path, seed: int, args: Namespace) -> Result:
    campaign = Campaign(library, work)
    options = ["--schedule", args.schedule] if args.schedule else []
    options += campaign.given(args.seeded, args.learn)
    start, by_size = children_cpu(), SETUP_SECONDS_PER_MB * campaign.bitcode.stat().st_size / 1e6
    report = campaign.run(args.seconds, seed, *options)
    if (cpu := children_cpu() - start) > args.seconds + SETUP_SECONDS + by_size:
        raise Failure(f"took {cpu:.0f} CPU seconds for --time {args.seconds}s")
    harnesses = exported(library, campaign.export(args.minimal))
    if (exporting := children_cpu() - start - cpu) > EXPORT_SECONDS + by_size:
        raise Failure(f"export took {exporting:.0f} CPU seconds")
    seeded = args.seeded or args.learn
    theirs, profile = reference.branches(library, args.seconds, seed, seeded) if library.recipe.reference else (None, None)
    count = len(harnesses)
    if args.fuzz_seconds:
        harnesses = lasting(library, harnesses, report["findings"], Namespace(**vars(args), seed=seed), work)
    scored = score(library, harnesses, beside=profile)
    for harness in harnesses:
        replay = scored["harnesses"][harness.name]
        if "error" in replay or replay["inputs_failed"] > max(1, replay["inputs"] / 100):
            raise Failure(f"{harness.name} is broken: {replay}")
        if private := private_calls(harness.sources[0], campaign.bitcode, campaign.headers, campaign.defines):
            raise Failure(f"{harness.name} uses {sorted(private)}, which no public header declares")
    covered, total, together = (scored[f"branches_{key}"] for key in ("covered", "total", "together"))
    return Result(covered, total, theirs, together, cpu, report, f"{len(harnesses)} of {count}")


def spread(values: list[float], form: str = ".0f") -> str:
    """The median, and the range if there is one."""
    if not values:
        return "-"
    middle, low, high = (format(value, form) for value in (statistics.median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def describe(results: list[Result]) -> list[str]:
    """The columns that come from fuzzwright's own reports. A finding that several seeds share counts once."""
    findings = {(finding["id"], finding["verdict"]) for result in results for finding in result.report["findings"]}
    verdicts = Counter(verdict for _, verdict in findings)
    return [
        spread([result.public_share() for result in results], ".0%"),
        ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())) or "none",
        spread([result.lost_share() for result in results], ".0%"),
        spread([result.report["coverage"]["covered"] for result in results]),
        spread([result.report["coverage"]["lazy_only"] for result in results]),
        spread([result.cpu_seconds for result in results]),
        ", ".join(result.harnesses for result in results),
    ]


def main(args: Namespace) -> bool:
    heading(
        "library", "branches", "ours", "maintainers'", "ratio", "of theirs held", "public functions run", "findings",
        "time lost to crashes", "edges by public calls", "edges by lazy drivers only", "CPU s", "harnesses counted",
    )  # fmt: skip
    medians, public, failures = [], [], []
    for name in args.names:
        library = Library(name, unpatched=False)
        results: dict[int, Result] = {}
        for seed in args.seeds:
            with work_folder(args.keep, f"{name}-{seed}") as work:
                try:
                    results[seed] = measure(library, work, seed, args)
                except Failure as error:
                    failures.append(f"{name}, seed {seed}, scores 0: {error}")
                    note(failures[-1])
        ours = [results[seed].branches if seed in results else 0 for seed in args.seeds]
        seeds = args.seeds if library.recipe.reference else []
        theirs = [reference.branches(library, args.seconds, seed, args.seeded or args.learn)[0] for seed in seeds]
        ratios = [a / max(1, b) for a, b in zip(ours, theirs)]
        done = list(results.values())
        total = done[0].total if done else "-"
        held = spread([(it.branches + it.theirs - it.together) / it.theirs for it in done if it.theirs], ".1%")
        row(name, total, spread([*ours]), spread([*theirs]), spread(ratios, ".2f"), held, *describe(done))
        medians += [statistics.median(ratios)] if ratios else []
        public.append(statistics.median([result.public_share() for result in done] or [0]))
    print(f"\n{args.seconds} s, seeds {args.seeds}. The median library ran {statistics.median(public):.0%} of its API.")
    if medians:
        print(f"Ratio: median {statistics.median(medians):.2f}, lowest {min(medians):.2f}, {len(medians)} libraries.")
    for failure in failures:
        print(f"\n{failure}")
    return not failures and (not medians or (statistics.median(medians) >= args.median and min(medians) >= args.floor))


def references(args: Namespace) -> bool:
    """Measure the maintainers' harnesses alone, and fill the cache for `coverage`."""
    heading("library", *(f"branches, seed {seed}" for seed in args.seeds))
    for name in args.names:
        library = Library(name, unpatched=False)
        if library.recipe.reference:
            row(name, *(reference.branches(library, args.seconds, seed, False)[0] for seed in args.seeds))
    return True


def blocks(args: Namespace) -> bool:
    """Basic blocks covered by each kind of driver, when it has the whole time to itself."""
    kinds = args.kind or KINDS
    heading("library", *(f"blocks by {kind} drivers" for kind in kinds), "blocks in all")
    for name in args.names:
        cells, total = [], 0
        for kind in kinds:
            with work_folder(args.keep, f"{name}-{kind}") as work:
                try:
                    report = Campaign(Library(name, unpatched=False), work).run(args.seconds, args.seed, "--kind", kind)
                except Failure as error:
                    cells.append(f"failed: {error}")
                    continue
            cells.append(str(sum(f["blocks_covered"] + f["blocks_lazy_only"] for f in report["functions"])))
            total = sum(function["blocks"] for function in report["functions"])
        row(name, *cells, total)
    return True
