"""What fuzzwright itself costs: time to start, memory, and whether a long run stays steady."""

import os
import re
import statistics
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from .library import Library
from .product import Campaign
from .tools import LLVM, Command, Failure, heading, row, run, scratch, work_folder
from .watch import running_from, watch

MIB = 1 << 20
# Drivers that have used this much CPU time are past their own start-up, so the figure errs on the slow side.
DRIVERS_ARE_FUZZING = 0.1
# How much more the last quarter of a soak may use than the one before, as a factor and in bytes. A guess.
STEADY_FACTOR, STEADY_SLACK = 1.2, 32 * MIB


def time_to_fuzz(campaign: Campaign, args: Namespace, jobs: int = 1) -> float:
    used: dict[int, float] = {}
    times = []
    for elapsed, processes in watch(campaign.command(args.seconds, args.seed, jobs), 0.02):
        used |= {p.pid: p.cpu_seconds for p in processes if p.program.name == "fuzzer"}
        if sum(used.values()) >= DRIVERS_ARE_FUZZING:
            times.append(elapsed)
    if not times:
        raise Failure(f"no driver for {campaign.library.name} ran in {args.seconds} s; give more --seconds")
    return times[0]


def asan_compile(bitcode: Path) -> float:
    """The seconds that clang takes to compile a module for fuzzing."""
    with scratch() as work:
        # Clang checks only the functions that its front end has marked, and bitcode skips the front end.
        marked = work / "marked.bc"
        run(LLVM / "opt", "-passes=forceattrs", "-force-attribute=sanitize_address", bitcode, "-o", marked)
        start = time.monotonic()
        run(LLVM / "clang", "-g", "-O1", "-fsanitize=address,fuzzer-no-link", "-c", marked, "-o", work / "asan.o")
        return time.monotonic() - start


def startup(args: Namespace) -> bool:
    """Seconds from the command to the first fuzzed input, against one ASan compile by clang."""
    heading("library", "ASan compile, s", "first run, s", "limit, s", "run again, s", "within limits")
    passed = True
    for name in args.names:
        with work_folder(args.keep, f"{name}-startup") as work:
            campaign = Campaign(Library(name, unpatched=False), work)
            compiling = asan_compile(campaign.bitcode)
            first, again = time_to_fuzz(campaign, args), time_to_fuzz(campaign, args)
        limit = 2 * compiling + 3
        within = first <= limit and again < 2
        row(name, *(f"{seconds:.1f}" for seconds in (compiling, first, limit, again)), "yes" if within else "**no**")
        passed &= within
    return passed


def multiply(bitcode: Path, copies: int) -> None:
    """Replace a module by that many copies of it, in which the symbols that it exports are renamed."""
    exported = set(run(LLVM / "llvm-nm", "--extern-only", "-Uj", bitcode).split())
    text = run(LLVM / "llvm-dis", bitcode, "-o", "-")
    # Symbols, comdats, and names in debug info.
    names = re.compile(r'([@$]|DISubprogram\(name: "|linkageName: ")([\w.]+)')

    def renamed(copy: int) -> str:
        return names.sub(lambda match: f"{match[0]}_copy{copy}" if match[2] in exported else match[0], text)

    with scratch() as work:
        parts = [work / f"{copy}.bc" for copy in range(1, copies)]
        for copy, part in enumerate(parts, 1):
            (work / "copy.ll").write_text(renamed(copy))
            run(LLVM / "llvm-as", work / "copy.ll", "-o", part)
        run(LLVM / "llvm-link", bitcode, *parts, "-o", work / "all.bc")
        bitcode.write_bytes((work / "all.bc").read_bytes())


def peaks(campaign: Campaign, command: Command) -> tuple[int, int]:
    """The most memory that a process of fuzzwright itself held, and the most that a compiler or driver held."""
    own = other = 0
    for _, processes in watch(command, 0.05):
        own = max([own, *(p.peak_resident for p in processes if p.program == campaign.program)])
        other = max([other, *(p.peak_resident for p in processes if p.program != campaign.program)])
    return own, other


def memory(args: Namespace) -> bool:
    """Peak resident memory on a library, and on a module made of renamed copies of it."""
    heading("library", "copies", "types from", "bitcode, MiB", "fuzzwright, MiB", "largest compiler or driver, MiB")
    passed = True
    for name in args.names:
        own: list[int] = []
        largest = 0
        # No header declares the copies, so growth is judged between the two runs that use debug info.
        for copies, headers in ((1, True), (1, False), (args.copies, False)):
            types = "headers" if headers else "debug info"
            with work_folder(args.keep, f"{name}-memory-{len(own)}") as work:
                campaign = Campaign(Library(name, unpatched=False), work)
                if copies > 1:
                    multiply(campaign.bitcode, copies)
                peak, other = peaks(campaign, campaign.command(args.seconds, args.seed, headers=headers))
                row(name, copies, types, f"{campaign.bitcode.stat().st_size / MIB:.1f}", peak // MIB, other // MIB)
            own.append(peak)
            largest = max(largest, peak, other)
        passed &= largest < 1536 * MIB and own[2] <= args.copies * own[1]
    return passed


def disk_use(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for file in files:
            with suppress(OSError):
                total += Path(parent, file).lstat().st_blocks * 512
    return total


def soak(args: Namespace) -> bool:
    """Memory and disk in each quarter of a long run, and what is left running after it."""
    heading("library", "until, s", "fuzzwright, MiB", "all its processes, MiB", "workspace, MiB")
    passed, endings = True, []
    for name in args.names:
        with work_folder(args.keep, f"{name}-soak") as work:
            campaign = Campaign(Library(name, unpatched=False), work)
            times, samples = [], []
            for elapsed, processes in watch(campaign.command(args.seconds, args.seed, args.jobs), args.seconds / 400):
                own = sum(p.resident for p in processes if p.program == campaign.program)
                times.append(elapsed)
                samples.append((own, sum(p.resident for p in processes), disk_use(campaign.out)))
            left = running_from(work)
        quarters = []
        for quarter in range(4):
            start, end = (len(samples) * edge // 4 for edge in (quarter, quarter + 1))
            quarters.append([statistics.median_high(column) for column in zip(*samples[start:end])])
            row(name, f"{times[end - 1]:.0f}", *(size // MIB for size in quarters[-1]))
        steady = all(last <= before * STEADY_FACTOR + STEADY_SLACK for before, last in zip(*quarters[2:]))
        endings.append(f"{name}: {'steady' if steady else 'still growing'}, and {left} processes left running.")
        passed &= steady and not left
    print("", *endings, sep="\n")
    return passed
