"""Branch coverage of harnesses, by replaying their inputs on a build that fuzzwright has not touched."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from .library import Library, compile_all, matches
from .tools import LLVM, Failure, Json, confined, note, run, scratch

LINK = [str(LLVM / "clang++"), "-fuse-ld=lld", "-Wl,--threads=1"]


@dataclass(frozen=True)
class Harness:
    name: str
    sources: list[Path]
    flags: list[str]
    corpus: Path


def harness_env(cwd: Path, **extra: str) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(cwd), "TMPDIR": str(cwd), **extra}


def link_replayer(library: Library, objects: list[Path], out: Path) -> Path:
    archive = ["-Wl,--whole-archive", str(library.build("coverage")), "-Wl,--no-whole-archive"]
    run(*LINK, "-fprofile-instr-generate", *archive, *objects, *library.link_flags, "-o", out)
    return out


def replay(library: Library, harness: Harness, driver: Path, profile: Path) -> Json:
    """Run a harness on each of its inputs and write what they covered to profile."""
    inputs = sorted(path for path in harness.corpus.rglob("*") if path.is_file())
    with scratch() as work:
        # Instrumented too, because it may hold its own copy of an inline library function.
        objects = compile_all(harness.sources, ["-fprofile-instr-generate", *harness.flags], library.src, work)
        binary = link_replayer(library, [driver, *objects], work / "replay")
        (work / "inputs").write_bytes(b"".join(bytes(path) + b"\0" for path in inputs))
        (cwd := work / "cwd").mkdir()
        env = harness_env(cwd, LLVM_PROFILE_FILE=str(work / "raw"))
        run(*confined(work), binary, work / "inputs", work / "failed", cwd=cwd, env=env)
        run(LLVM / "llvm-profdata", "merge", "--num-threads=1", "-sparse", work / "raw", "-o", profile)
        return {"inputs": len(inputs), "inputs_failed": int((work / "failed").read_text())}


def summarize(library: Library, binary: Path, profiles: list[Path]) -> list[Json]:
    """llvm-cov's summary of each source file that counts."""
    with scratch() as work:
        (work / "empty").touch()
        run(LLVM / "llvm-profdata", "merge", "--num-threads=1", work / "empty", *profiles, "-o", work / "all")
        options = ["--num-threads=1", "-summary-only", f"-instr-profile={work}/all"]
        export = run(LLVM / "llvm-cov", "export", *options, binary)
    return [
        file["summary"]
        for file in json.loads(export)["data"][0]["files"]
        if matches(Path(file["filename"]).resolve(), library.src, library.recipe.coverage)
    ]


def score(library: Library, harnesses: list[Harness], keep: Path | None = None, beside: Path | None = None) -> Json:
    """The library coverage that the harnesses' inputs reach together.

    Their profile is saved as `keep`. With the profile `beside`, the result also has the branches of the two together.
    """
    library.build("coverage")
    details: dict[str, Json] = {}
    with scratch() as work:
        (work / "nothing.c").write_text("int LLVMFuzzerTestOneInput(void) { return 0; }\n")
        driver, nothing = compile_all([Path(__file__).with_name("replay.c"), work / "nothing.c"], ["-O1"], work, work)
        profiles = []
        for index, harness in enumerate(harnesses):
            profile = work / f"{index}.profdata"
            try:
                details[harness.name] = replay(library, harness, driver, profile)
                profiles.append(profile)
            except Failure as error:
                note(f"{harness.name} scores nothing: {error}")
                details[harness.name] = {"error": str(error)}
        # Totals come from a binary with no harness and an empty profile, so no harness can move them:
        # llvm-cov drops an inline function that the profile has but the library never calls.
        whole = link_replayer(library, [driver, nothing], work / "whole")
        totals, reached = summarize(library, whole, []), summarize(library, whole, profiles)
        both = summarize(library, whole, [*profiles, beside]) if beside else reached
        if keep:
            run(LLVM / "llvm-profdata", "merge", "--num-threads=1", *profiles, "-o", keep)
    result: Json = {"harnesses": details, "branches_together": sum(s["branches"]["covered"] for s in both)}
    for kind in ("branches", "functions"):
        result[f"{kind}_covered"] = sum(summary[kind]["covered"] for summary in reached)
        result[f"{kind}_total"] = sum(summary[kind]["count"] for summary in totals)
    return result


def exported(library: Library, folder: Path) -> list[Harness]:
    sources = sorted(path for path in folder.iterdir() if path.suffix in (".c", ".cc"))
    if not sources:
        raise Failure(f"no harness in {folder}")
    return [Harness(source.name, [source], library.user_flags, source.with_suffix(".corpus")) for source in sources]
