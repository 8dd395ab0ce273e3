"""Has the `clusterfuzz` package fuzz a build until it finds a heap overflow, and reproduce it.

usage: clusterfuzz_session.py OUT FUNCTION

ci/check-clusterfuzz runs this with no network.
"""

import os
import sys
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path

SECONDS_PER_TARGET = 120

# The package has no type hints, and is installed only for this check.
environment = import_module("clusterfuzz.environment")
fuzz = import_module("clusterfuzz.fuzz")
stacktraces = import_module("clusterfuzz.stacktraces")


def require(holds: object, complaint: str) -> None:
    if not holds:
        sys.exit(f"check-clusterfuzz: {complaint}")


def finds_bug(target: Path, function: str, scratch: Path) -> bool:
    corpus, crashes = scratch / "corpus", scratch / "crashes"
    corpus.mkdir()
    crashes.mkdir()
    engine = fuzz.get_engine("libFuzzer")
    options = engine.prepare(str(corpus), str(target), str(target.parent))
    options.merge_back_new_testcases = False
    options.analyze_dictionary = False
    require("-close_fd_mask=1" in options.arguments, f"the options were not loaded: {options.arguments}")
    with zipfile.ZipFile(f"{target}_seed_corpus.zip") as archive:
        seeds = len(archive.namelist())
    require(0 < seeds == len(list(corpus.iterdir())), "the seeds were not unpacked")

    result = engine.fuzz(str(target), options, str(crashes), SECONDS_PER_TARGET)
    require("Dictionary: " in result.logs, f"the dictionary was not loaded:\n{result.logs}")
    print(f"   {target.name}: options, dictionary and {seeds} seeds loaded; {len(result.crashes)} crash")
    for crash in result.crashes:
        again = engine.reproduce(str(target), crash.input_path, crash.reproduce_args, 60)
        info = stacktraces.StackParser().parse(again.output)
        is_planted = info.crash_type.startswith("Heap-buffer-overflow") and function in info.crash_state
        require(again.return_code != 0 and is_planted, f"the crash is not the planted bug:\n{again.output}")
        print(f"   reproduced: {' '.join(info.crash_type.split())} in {' < '.join(info.crash_state.split())}")
    return bool(result.crashes)


def main() -> None:
    out, function = Path(sys.argv[1]).resolve(), sys.argv[2]
    targets = sorted(fuzz.get_fuzz_targets(str(out)))
    require(len(targets) == len(list(out.glob("*.options"))) > 0, f"not every target was recognized: {targets}")
    for target in targets:
        with tempfile.TemporaryDirectory() as scratch, environment.Environment("libFuzzer", "address", target):
            os.environ["BOT_TMPDIR"] = scratch
            if finds_bug(Path(target), function, Path(scratch)):
                return
    sys.exit("check-clusterfuzz: no target found the planted bug")


if __name__ == "__main__":
    main()
