"""How often each triage rule decides on real libraries' recorded failures, and how often it is wrong."""

import json
import os
import tomllib
from argparse import Namespace
from collections import Counter
from pathlib import Path

from .library import Library
from .product import Campaign
from .tools import ROOT, Failure, Json, heading, row, run, scratch

# The verdict that each label makes wrong. A suspect claims nothing, so it is never wrong.
WRONG = {"defect": "misuse", "misuse": "bug"}


def record(name: str, recording: Path, args: Namespace) -> None:
    with scratch() as work:
        os.environ["FUZZWRIGHT_RECORD"] = str(work / "recording")
        (work / "recording").touch()
        Campaign(Library(name, args.unpatched), work).run(args.seconds, args.seed)
        recording.write_bytes((work / "recording").read_bytes())


def judge(recording: Path) -> list[Json]:
    if not recording.stat().st_size:
        return []
    cargo = ["cargo", "run", "-q", "--locked", "-p", "fuzzwright-triage", "--example", "judge"]
    lines = run(*cargo, recording, cwd=ROOT)
    recording.with_name(f"{recording.stem}.rulings").write_text(lines)
    return [json.loads(line) for line in lines.splitlines()]


def read_labels(path: Path) -> Json:
    try:
        labels = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise Failure(f"{path}: {error}") from error
    for key, label in labels.items():
        if not isinstance(label, str) or label not in WRONG:
            raise Failure(f'{path}: label {key} "defect" or "misuse"')
    return labels


def main(args: Namespace) -> bool:
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    recorded = sorted(folder.glob("*.recording"))
    for name in [] if recorded and not args.record else args.names:
        record(name, folder / f"{name}.recording", args)
    decided, labelled, wrong = (Counter[tuple[str, str]]() for _ in range(3))
    for recording in sorted(folder.glob("*.recording")):
        labels = read_labels(recording.with_name(f"{recording.stem}.toml"))
        for ruling in judge(recording):
            key, label = (ruling["verdict"], ruling["rule"]), labels.get(ruling["function"])
            decided[key] += 1
            labelled[key] += label is not None
            wrong[key] += label is not None and WRONG[label] == ruling["verdict"]
    heading("verdict", "rule", "decided", "labelled", "wrong")
    for key in sorted(decided):
        row(*key, decided[key], labelled[key], wrong[key])
    return bool(decided) and not wrong.total()
