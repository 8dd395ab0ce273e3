"""Small libraries whose right answers are known.

A case's proof is run first: each input `bug-F` must crash in F, and each `reach-F` must run F cleanly.
It then passes when the findings with verdict `bug` are exactly its planted bugs, once each; every
reproducer crashes an untouched ASan build in the right function; and the exported harnesses run
each of its `reaches` functions without crashing. A correct library must also raise no `suspect` from
an entry or sequence driver, and its exported harnesses must survive plain libFuzzer with leak checks.
"""

import json
import os
import re
import subprocess
import tomllib
from argparse import Namespace
from pathlib import Path

from .product import fuzzwright
from .tools import LLVM, ROOT, Failure, confined, heading, row, work_folder

FLAGS = ["-w", "-g", "-O1", "-fno-inline-functions"]
PROFILED = ["-fsanitize=address,fuzzer", "-fprofile-instr-generate"]


def bare(symbol: str) -> str:
    """`ns::Class::method(int)` and `method` both give `method`."""
    return re.sub(r"\[abi:\w+\]|\(anonymous namespace\)", "", symbol).split("(")[0].split(":")[-1].split(";")[-1]


class Case:
    def __init__(self, folder: Path, work: Path) -> None:
        self.source, self.include, self.work = next(folder.glob("lib.c*")), folder / "include", work
        self.expect = tomllib.loads((folder / "expect.toml").read_text())

    def run(self, *command: str | Path, ok: tuple[int, ...] | None = (0,)) -> subprocess.CompletedProcess[str]:
        env = os.environ | {
            "ASAN_OPTIONS": "handle_abort=1:handle_sigill=1",
            "ASAN_SYMBOLIZER_PATH": str(LLVM / "llvm-symbolizer"),
            "LLVM_PROFILE_FILE": str(self.work / "%p.profraw"),
        }
        try:
            done = subprocess.run(
                command, cwd=self.work, env=env, stdin=subprocess.DEVNULL,
                capture_output=True, text=True, errors="replace", timeout=900, check=False,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Failure(str(error)) from error
        if ok is not None and done.returncode not in ok:
            lines = done.stderr.strip().splitlines() or [""]
            why = next((line for line in lines if re.search(r"SUMMARY|error", line)), lines[-1])
            raise Failure(f"{Path(command[0]).name} exited with {done.returncode}: {why}")
        return done

    def compile(self, source: Path, out: str, *flags: str) -> str:
        compiler = ["clang", "-std=gnu11"] if source.suffix == ".c" else ["clang++", "-std=c++17"]
        self.run(LLVM / compiler[0], compiler[1], *FLAGS, f"-I{self.include}", *flags, "-c", source, "-o", out)
        return out

    def link(self, client: Path, library: str, *flags: str) -> Path:
        objects = [self.compile(client, "client.o", *flags), library]
        self.run(LLVM / "clang++", "-fuse-ld=lld", *flags, *objects, "-o", "program")
        return self.work / "program"

    def faulting_function(self, *command: str | Path) -> str | None:
        """The innermost of the library's functions in the report with which ASan ends a program."""
        log = self.run(*confined(self.work), *command, ok=None).stderr
        frames = re.findall(r"(?m)^ +#\d+ \w+ in (.*) \S*/lib\.cc?:\d+", log)
        return bare(frames[0]) if "ERROR: AddressSanitizer" in log and frames else None

    def functions_run(self) -> set[str]:
        """The functions that have run since this was last asked."""
        profiles = list(self.work.glob("*.profraw"))
        self.run(LLVM / "llvm-profdata", "merge", "-sparse", *profiles, "-o", "merged")
        for profile in profiles:
            profile.unlink()
        listing = self.run(LLVM / "llvm-profdata", "show", "--all-functions", "merged").stdout
        symbols = [name.split(";")[-1].split(":")[-1] for name in re.findall(r"(?m)^  (\S+):$", listing)]
        return {bare(name) for name in self.run(LLVM / "llvm-cxxfilt", "none", *symbols).stdout.splitlines()}

    def check_proof(self) -> None:
        library = self.compile(self.source, "profile.o", *PROFILED, "-Dmain=library_main")
        proof = self.link(self.source.with_stem("proof"), library, *PROFILED)
        inputs = self.source.with_name("proof.inputs")
        for function in self.expect["reaches"]:
            self.run(*confined(self.work), proof, inputs / f"reach-{function}")
            if function not in self.functions_run():
                raise Failure(f"the proof does not reach {function}")
        for function in self.expect["bugs"]:
            if self.faulting_function(proof, inputs / f"bug-{function}") != function:
                raise Failure(f"the proof does not crash in {function}")
        for profile in self.work.glob("*.profraw"):
            profile.unlink()

    def check_findings(self, seconds: int, seed: int) -> None:
        bitcode = self.compile(self.source, "lib.bc", "-emit-llvm")
        budget = ["--time", f"{seconds}s", "--jobs", "1", "--seed", str(seed)]
        status = self.run(fuzzwright(), "run", bitcode, "--headers", self.include, "--out", "out", *budget, ok=(0, 1))
        report = json.loads(self.run(fuzzwright(), "report", "out", "--json").stdout)
        bugs = [finding for finding in report["findings"] if finding["verdict"] == "bug"]
        found, planted = sorted(bare(bug["function"]) for bug in bugs), sorted(self.expect["bugs"])
        if found != planted:
            raise Failure(f"bugs reported in {found}, planted in {planted}")
        lazy = {driver["name"] for driver in report["drivers"] if driver["kind"] == "lazy"}
        doubts = [f["function"] for f in report["findings"] if f["verdict"] == "suspect" and f["driver"] not in lazy]
        if doubts and not planted:
            raise Failure(f"a correct library has suspects in {doubts}")
        if status.returncode != bool(bugs):
            raise Failure(f"exit status {status.returncode} with {len(bugs)} bugs")
        library = self.compile(self.source, "asan.o", "-fsanitize=address", "-Dmain=library_main")
        for bug in bugs:
            program = self.link(self.work / "out" / bug["reproducer"], library, "-fsanitize=address")
            if self.faulting_function(program) != bare(bug["function"]):
                raise Failure(f"the reproducer for {bug['function']} does not crash there")

    def check_export(self) -> None:
        self.run(fuzzwright(), "export", "out", "--to", "export")
        library = self.compile(self.source, "profile.o", *PROFILED, "-Dmain=library_main")
        harnesses = [path for path in sorted((self.work / "export").iterdir()) if path.suffix in (".c", ".cc")]
        if not harnesses:
            raise Failure("no harness was exported")
        for harness in harnesses:
            self.run(*confined(self.work), self.link(harness, library, *PROFILED), "-runs=0", harness.with_suffix(".corpus"))
        if missed := sorted(set(self.expect["reaches"]) - self.functions_run()):
            raise Failure(f"the exported harnesses never run {missed}")
        for harness in [] if self.expect["bugs"] else harnesses:
            fuzzer = self.link(harness, library, *PROFILED)
            self.run(*confined(self.work), fuzzer, "-max_total_time=2", "-timeout=10", harness.with_suffix(".corpus"))


def main(args: Namespace) -> bool:
    roots = args.folders or [ROOT / "test-libs/cases"]
    folders = [file.parent for root in roots for file in sorted(root.resolve().rglob("expect.toml"))]
    if not folders:
        raise Failure("no case found: a case is a folder with an expect.toml")
    heading("case", "result")
    passed = 0
    for folder in folders:
        with work_folder(args.keep, folder.name) as work:
            try:
                case = Case(folder, work)
                case.check_proof()
                case.check_findings(args.seconds, args.seed)
                case.check_export()
                passed += 1
                row(folder.name, "passes")
            except Failure as error:
                row(folder.name, error)
    print(f"\n{passed} of {len(folders)} cases pass at {args.seconds} s.")
    return passed == len(folders)
