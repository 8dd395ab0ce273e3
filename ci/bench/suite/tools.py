"""Running programs, scratch folders and tables."""

import fcntl
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
LLVM = Path(os.environ.get("FUZZWRIGHT_LLVM") or "/usr/lib/llvm-22")
LLVM = LLVM if LLVM.name == "bin" else LLVM / "bin"

Json = dict[str, Any]
Command = list[str | Path]


class Failure(Exception):
    """An error to show without a traceback."""


def note(message: str) -> None:
    print(f"benchmark: {message}", file=sys.stderr, flush=True)


def run(
    *command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None, ok: tuple[int, ...] = (0,)
) -> str:
    """Run a command and return its stdout, or raise Failure with the end of its output."""
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL,
        capture_output=True, text=True, errors="replace", check=False,
    )  # fmt: skip
    if done.returncode not in ok:
        output = (done.stdout + done.stderr)[-2000:].strip()
        raise Failure(f"{Path(command[0]).name} exited with {done.returncode}:\n{output}")
    return done.stdout


def confined(*writable: Path) -> Command:
    """The start of a command that has no network, and can write only in these folders."""
    binds = [word for folder in writable for word in ("--bind", str(folder), str(folder))]
    return ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", *binds, "--unshare-net", "--cap-drop", "ALL",
            "--die-with-parent"]  # fmt: skip


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def work_folder(keep: Path | None, name: str) -> Iterator[Path]:
    """A new folder: KEEP/NAME, which stays, or else a temporary one."""
    if keep is None:
        with scratch() as folder:
            yield folder
        return
    folder = keep.resolve() / name
    if folder.exists():
        raise Failure(f"{folder} already exists; give --keep a new folder")
    folder.mkdir(parents=True)
    yield folder


def row(*cells: object) -> None:
    """Print a row of a Markdown table at once, so that an interrupted benchmark loses nothing."""
    print("| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells) + " |", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    print("|" + "---|" * len(titles), flush=True)
