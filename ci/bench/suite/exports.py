"""Whether exported harnesses survive plain libFuzzer with ASan and LSan, unless a reported bug stops them."""

import re
import subprocess
from argparse import Namespace
from pathlib import Path

from .cases import bare
from .library import Library
from .product import Campaign, report
from .reference import link_fuzzer
from .score import Harness, exported, harness_env
from .tools import LLVM, Command, Failure, Json, confined, heading, note, row, scratch, work_folder

# libFuzzer's own limits on one input, in seconds: the value that OSS-Fuzz uses, and a margin for it to stop in.
TIMEOUT, GRACE = 25, 120


def fuzz(library: Library, harness: Harness, args: Namespace, evidence: Path) -> str | None:
    """The log of the first failure, if there is one. The log and the failing input are saved in `evidence`."""
    with scratch() as work:
        fuzzer = link_fuzzer(library, harness, work)
        (cwd := work / "cwd").mkdir()
        (work / "new").mkdir()
        command: Command = [fuzzer, f"-max_total_time={args.fuzz_seconds}", f"-timeout={TIMEOUT}", f"-seed={args.seed}"]
        command += ["-close_fd_mask=3", f"-artifact_prefix={evidence / harness.name}.", work / "new", harness.corpus]
        if (dictionary := harness.corpus.with_suffix(".dict")).exists():
            command.append(f"-dict={dictionary}")
        env = harness_env(cwd, ASAN_OPTIONS="detect_leaks=1", ASAN_SYMBOLIZER_PATH=str(LLVM / "llvm-symbolizer"))
        try:
            done = subprocess.run(
                [*confined(work, evidence), *command], cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=args.fuzz_seconds + GRACE, check=False,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return "SUMMARY: libFuzzer: did not stop"
    if done.returncode == 0:
        return None
    (evidence / f"{harness.name}.log").write_text(done.stderr)
    return done.stderr


def diagnose(library: Library, log: str) -> tuple[str, str]:
    """The kind of a failure, and the library function that it is blamed on."""
    summary = re.search(r"SUMMARY: \w+: (.*)", log)
    kind = summary[1] if summary else "exit"
    kind = "leak" if "leaked in" in kind else re.split(r" [/(]| \S+ in ", kind)[0]
    first_stack = re.search(r"(?m)(^ +#\d+ .*\n)+", log)
    frames = re.findall(r"(?m)^ +#\d+ 0x\w+ in (.*) (/\S+)$", first_stack[0] if first_stack else "")
    own = [bare(name) for name, file in frames if Path(file).is_relative_to(library.root)]
    if kind == "leak":  # Findings are named past the allocators too, or one would stand for every leak.
        own = [name for name in own if not re.search("(?i)alloc|dup", name)] or own[-1:]
    if kind == "timeout":  # Where a slow input is stopped is chance.
        own = own[-1:]
    return kind, next(iter(own), "")


def reported(findings: list[Json], kind: str, function: str) -> Json | None:
    """The finding of that kind in that function. libFuzzer calls an abort or a failed assertion a deadly signal."""
    for finding in findings:
        aborts = kind == "deadly signal" and re.search("(?i)abrt|abort|assert|ill|trap", finding["kind"])
        frames = finding["stack"] if kind == "timeout" else [finding]
        if any(bare(frame["function"]) == function for frame in frames) and (kind in finding["kind"] or aborts):
            return finding
    return None


def lasting(library: Library, harnesses: list[Harness], findings: list[Json], args: Namespace, work: Path) -> list[Harness]:
    """The harnesses that do not fail, or only in a reported bug that data alone shows."""
    bugs, kept = [it for it in findings if (it["verdict"], it["needs"]) == ("bug", "data")], []
    for harness in harnesses:
        log = fuzz(library, harness, args, work)
        if log is None or reported(bugs, *diagnose(library, log)):
            kept.append(harness)
        else:
            note(f"{harness.name} does not last: {' in '.join(diagnose(library, log))}")
    return kept


def main(args: Namespace) -> bool:
    heading("library", "harness", "result", "reported as")
    count = failed = unreported = 0
    for name in args.names:
        library = Library(name, unpatched=False)
        with work_folder(args.keep, f"{name}-exports") as work:
            try:
                if args.reuse:
                    source = args.reuse.resolve() / f"{name}-{args.seed}"
                    findings, folder = report(source / "out")["findings"], source / "export"
                else:
                    campaign = Campaign(library, work)
                    findings, folder = campaign.run(args.seconds, args.seed)["findings"], campaign.export()
                for harness in exported(library, folder):
                    count += 1
                    if (log := fuzz(library, harness, args, work)) is None:
                        row(name, harness.name, "clean", "")
                        continue
                    kind, function = diagnose(library, log)
                    finding = reported(findings, kind, function)
                    failed += 1
                    unreported += finding is None or finding["verdict"] != "bug"
                    known = f"{finding['verdict']} {finding['id']}" if finding else "**not reported**"
                    row(name, harness.name, f"{kind} in {function or 'no library function'}", known)
            except Failure as error:
                unreported += 1
                row(name, "", f"failed: {error}", "")
    print(f"\n{count} harnesses, {args.fuzz_seconds} s each: {failed} fail, {unreported} of them not in a bug.")
    return unreported == 0
