"""Looks at a running command and its descendants from outside, through /proc."""

import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .tools import Command, Failure


@dataclass(frozen=True)
class Process:
    pid: int
    program: Path
    cpu_seconds: float
    resident: int
    peak_resident: int


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime + stime


def family(pid: int) -> list[Process]:
    """A process and its descendants, less any that end while they are read."""
    found = []
    folder = Path(f"/proc/{pid}")
    with suppress(OSError, KeyError):
        sizes = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", (folder / "status").read_text()))
        resident, peak = (int(sizes[name]) * 1024 for name in ("VmRSS", "VmHWM"))
        found.append(Process(pid, (folder / "exe").readlink(), cpu_seconds(pid), resident, peak))
    for child in children(pid):
        found += family(child)
    return found


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found


def running_from(folder: Path) -> int:
    """How many processes run a program that lies in the folder."""
    count = 0
    for link in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            count += (link / "exe").readlink().is_relative_to(folder)
    return count


def watch(command: Command, interval: float) -> Iterator[tuple[float, list[Process]]]:
    """Run fuzzwright to its end, and give the seconds so far and its processes at each interval."""
    if not Path("/proc/thread-self/children").exists():
        raise Failure("this benchmark needs a kernel with CONFIG_PROC_CHILDREN")
    start = time.monotonic()
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            try:
                while process.poll() is None:
                    yield time.monotonic() - start, family(process.pid)
                    time.sleep(interval)
            finally:
                process.kill()
        if process.returncode not in (0, 1):
            log.seek(0)
            raise Failure(f"fuzzwright exited with {process.returncode}: {log.read()[-1000:].decode(errors='replace')}")
