"""The mark to beat: the maintainers' own harnesses under plain libFuzzer."""

import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from .library import VARIANT_FLAGS, Library, compile_all, expand
from .score import LINK, Harness, harness_env, score
from .tools import Command, Failure, Json, confined, locked, note, run, scratch
from .watch import family

FUZZER_FLAGS = [
    "-timeout=5",
    "-detect_leaks=0",
    "-reload=0",
    "-close_fd_mask=3",
    "-print_funcs=0",
    "-print_final_stats=1",
]


def link_fuzzer(library: Library, harness: Harness, work: Path) -> Path:
    archive = library.build("fuzz")
    objects = compile_all(harness.sources, VARIANT_FLAGS["fuzz"] + harness.flags, library.src, work)
    run(*LINK, "-fsanitize=address,fuzzer", *objects, archive, *library.link_flags, "-o", work / "fuzzer")
    return work / "fuzzer"


def fuzz_once(command: list[str | Path], folder: Path, seconds: float, deadline: float) -> tuple[float, int, bool]:
    """Fuzz until a failure or `seconds` of CPU time. Returns (CPU time, executions, failed)."""
    with scratch() as cwd, tempfile.TemporaryFile() as log:
        env = harness_env(cwd, ASAN_OPTIONS="detect_leaks=0:symbolize=0")
        with subprocess.Popen(
            [*confined(cwd, folder), *command], cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as fuzzer:
            try:
                used = 0.0
                while used < seconds and time.monotonic() < deadline and fuzzer.poll() is None:
                    time.sleep(0.05)
                    used = max(used, 0.05, sum(process.cpu_seconds for process in family(fuzzer.pid)))
                failed = fuzzer.poll() is not None
                for process in [] if failed else family(fuzzer.pid)[1:]:
                    with suppress(ProcessLookupError):
                        os.kill(process.pid, signal.SIGINT)  # libFuzzer prints its totals and exits
                fuzzer.wait(5)
            except subprocess.TimeoutExpired:
                pass
            finally:
                fuzzer.kill()
        log.seek(0)
        output = log.read().decode(errors="replace")
    if "INFO: Seed:" not in output and failed:
        raise Failure(f"the fuzzer did not start:\n{output[-2000:]}")
    counts = re.findall(r"(?m)^(?:#|stat::number_of_executed_units: )(\d+)", output)
    return used, int(counts[-1]) if counts else 0, failed


def failing_inputs(harness: Harness) -> list[Path]:
    return sorted(harness.corpus.parent.glob(f"{harness.name}.*-*"))


def drop_failed(harness: Harness) -> None:
    """Takes out the inputs that failed, which would stop every restart. libFuzzer names both by their SHA-1."""
    for file in failing_inputs(harness):
        (harness.corpus / file.name.rpartition("-")[2]).unlink(missing_ok=True)


def fuzz(library: Library, harness: Harness, seconds: float, seed: int, extra: list[str]) -> Json:
    """Fill a harness's corpus for `seconds` of CPU time, restarting after every failure."""
    note(f"fuzzing {harness.name} for {seconds:.1f} s")
    used, executions, restarts = 0.0, 0, 0
    with scratch() as work:
        fuzzer = link_fuzzer(library, harness, work)
        artifacts = f"-artifact_prefix={harness.corpus.parent}/{harness.name}."
        deadline = time.monotonic() + 10 * seconds + 30  # for a harness that blocks without using CPU
        while used < seconds and time.monotonic() < deadline:
            flags = [*FUZZER_FLAGS, *extra, artifacts, f"-seed={seed * 10_000 + restarts + 1}"]
            command: Command = [fuzzer, *flags, harness.corpus]
            cpu, count, failed = fuzz_once(command, harness.corpus.parent, seconds - used, deadline)
            drop_failed(harness)
            used, executions, restarts = used + cpu, executions + count, restarts + failed
    return {"executions": executions, "cpu_seconds": round(used, 2), "restarts": restarts}


def fuzz_all(library: Library, seconds: float, seed: int, seeded: bool, work: Path) -> list[tuple[Harness, Json]]:
    """Shares the time among the maintainers' harnesses. Their corpora and failing inputs are left in `work`."""
    reference = library.recipe.reference
    if reference is None:
        raise Failure(f"{library.name} has no reference: its source package ships no harness")
    library.prepare()
    support, harnesses = expand(library.src, reference.support), []
    framing = bytes.fromhex(reference.sample_prefix), bytes.fromhex(reference.sample_suffix)
    for source in expand(library.src, reference.harnesses):
        for variant in reference.variants:
            name = source.stem + re.sub(r"\W+", "-", variant)
            flags = library.user_flags + shlex.split(f"{reference.cflags} {variant}")
            (corpus := work / f"{name}.corpus").mkdir()
            for sample in library.samples() if seeded else []:
                framed = sample.read_bytes().join(framing)
                (corpus / hashlib.sha1(framed).hexdigest()).write_bytes(framed)
            harnesses.append(Harness(name, [source, *support], flags, corpus))
    extra = [f"-dict={library.src / reference.dictionary}"] if seeded and reference.dictionary else []
    return [(harness, fuzz(library, harness, seconds / len(harnesses), seed, extra)) for harness in harnesses]


def measure(library: Library, seconds: float, seed: int, seeded: bool, profile: Path) -> Json:
    with scratch() as work:
        fuzzed = fuzz_all(library, seconds, seed, seeded, work)
        harnesses, runs = [harness for harness, _ in fuzzed], {harness.name: stats for harness, stats in fuzzed}
        result = score(library, harnesses, keep=profile)
    for name, stats in runs.items():
        if "error" in result["harnesses"][name]:
            raise Failure(f"the maintainers' {name} cannot be scored: {result['harnesses'][name]['error']}")
        result["harnesses"][name] |= stats
    result["executions"] = sum(stats["executions"] for stats in runs.values())
    result["cpu_seconds"] = round(sum(stats["cpu_seconds"] for stats in runs.values()), 2)
    return result


def branches(library: Library, seconds: int, seed: int, seeded: bool) -> tuple[int, Path]:
    """The branches that the maintainers' harnesses cover, and their profile. Measured once, then read from the cache."""
    method = repr((library.recipe.reference, library.recipe.coverage, FUZZER_FLAGS, seeded))
    folder = library.root / f"reference-{hashlib.sha256(method.encode()).hexdigest()[:8]}" / f"{seconds}s-seed{seed}"
    with locked(folder):
        if not (folder / "result.json").exists():
            result = measure(library, seconds, seed, seeded, folder / "profile")
            (folder / "new").write_text(json.dumps(result, indent=2))
            (folder / "new").rename(folder / "result.json")
        return int(json.loads((folder / "result.json").read_text())["branches_covered"]), folder / "profile"
