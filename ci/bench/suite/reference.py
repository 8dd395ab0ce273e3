"""The mark to beat: the maintainers' own harnesses under plain libFuzzer."""

import hashlib
import json
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from .library import VARIANT_FLAGS, Library, compile_all, expand
from .score import LINK, Harness, harness_env, score
from .tools import NO_NETWORK, Failure, Json, locked, note, run, scratch
from .watch import cpu_seconds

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


def fuzz_once(command: list[str | Path], seconds: float, deadline: float) -> tuple[float, int, bool]:
    """Fuzz until a failure or `seconds` of CPU time. Returns (CPU time, executions, failed)."""
    with scratch() as cwd, tempfile.TemporaryFile() as log:
        env = harness_env(cwd, ASAN_OPTIONS="detect_leaks=0:symbolize=0")
        with subprocess.Popen(
            [*NO_NETWORK, *command], cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as fuzzer:
            try:
                used = 0.0
                while used < seconds and time.monotonic() < deadline and fuzzer.poll() is None:
                    time.sleep(0.05)
                    used = cpu_seconds(fuzzer.pid)  # still readable after it exits, until poll() reaps it
                failed = fuzzer.poll() is not None
                fuzzer.send_signal(signal.SIGINT)  # libFuzzer prints its totals and exits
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
            cpu, count, failed = fuzz_once([fuzzer, *flags, harness.corpus], seconds - used, deadline)
            used, executions, restarts = used + cpu, executions + count, restarts + failed
    return {"executions": executions, "cpu_seconds": round(used, 2), "restarts": restarts}


def measure(library: Library, seconds: float, seed: int, seeded: bool, profile: Path) -> Json:
    reference = library.recipe.reference
    if reference is None:
        raise Failure(f"{library.name} has no reference: its source package ships no harness")
    library.prepare()
    support = expand(library.src, reference.support)
    with scratch() as work:
        harnesses = []
        for source in expand(library.src, reference.harnesses):
            for variant in reference.variants:
                name = source.stem + re.sub(r"\W+", "-", variant)
                flags = library.user_flags + shlex.split(f"{reference.cflags} {variant}")
                corpus = work / f"{name}.corpus"
                corpus.mkdir()
                framing = bytes.fromhex(reference.sample_prefix), bytes.fromhex(reference.sample_suffix)
                for index, sample in enumerate(library.samples() if seeded else []):
                    (corpus / f"sample-{index}").write_bytes(sample.read_bytes().join(framing))
                harnesses.append(Harness(name, [source, *support], flags, corpus))
        extra = [f"-dict={library.src / reference.dictionary}"] if seeded and reference.dictionary else []
        runs = {h.name: fuzz(library, h, seconds / len(harnesses), seed, extra) for h in harnesses}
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
