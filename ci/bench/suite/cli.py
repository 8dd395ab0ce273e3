"""Measures fuzzwright on real libraries. Each benchmark prints a Markdown table, and exits with 1 if it misses a limit.

docs/benchmarking.md gives the methods and the environment variables.
"""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from . import cases, changes, coverage, defects, exports, first_run, fixed_bugs, resources, rules
from .library import VARIANT_FLAGS, Library, load_recipe, project_files, recipe_files
from .product import fuzzwright
from .tools import ROOT, Failure, confined, note, run

# Programs in ci/bench that read their own arguments.
SCRIPTS = {
    "entry-speed": "an entry driver's speed against a plain C harness",
    "graph-scaling": "how scoring grows with the graph",
    "instrument-cost": "our instrumentation's cost against clang's",
    "lazy-hooks": "the cost of the lazy hooks",
    "rank": "ranking against LLVM's own reading of the bitcode",
    "recording-cost": "recording the tests, against building and testing alone",
    "scheduling.py": "scheduling policies and their overhead",
}


def build(args: Namespace) -> bool:
    for name in args.names:
        library = Library(name, args.unpatched)
        paths = {variant: str(library.build(variant)) for variant in args.only or VARIANT_FLAGS}
        flags = {"defines": shlex.split(library.recipe.defines), "link_flags": library.link_flags}
        print(json.dumps({"library": name, **paths, "headers": str(library.include), **flags}))
    return True


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="ci/benchmark", description=__doc__)
    commands = top.add_subparsers(required=True, metavar="BENCHMARK")
    everything = list(recipe_files())

    def add(name: str, about: str, action: Callable[[Namespace], bool], names: list[str] | None) -> ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        command.set_defaults(action=action)
        if names:
            command.add_argument("names", nargs="*", default=names, metavar="NAME", help=f"default: {' '.join(names)}")
        return command

    def timed(command: ArgumentParser, seconds: int, seeds: bool = False) -> ArgumentParser:
        command.add_argument("--seconds", type=int, default=seconds, help="the time of each run (%(default)s)")
        command.add_argument("--keep", type=Path, metavar="DIR", help="keep the workspaces and exports here")
        if seeds:
            command.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="default: 1 2 3")
        else:
            command.add_argument("--seed", type=int, default=1)
        return command

    command = timed(add("first-run", "the README's commands on source trees", first_run.main, [*project_files()]), 60)
    command.add_argument("--fuzz-seconds", type=int, default=30, help="how long a harness must last (%(default)s)")
    command = timed(add("coverage", "coverage against the maintainers' harnesses", coverage.main, everything), 60, True)
    command.add_argument("--schedule", metavar="POLICY")
    command.add_argument("--seeded", action="store_true", help="both sides start from the recipe's sample files")
    command.add_argument("--learn", action="store_true", help="fuzzwright learns from the tests; they get the samples")
    command.add_argument("--minimal", action="store_true", help="score `export --minimal`")
    command.add_argument("--lasting", dest="fuzz_seconds", type=int, metavar="SECONDS", help="count only such harnesses")
    command.add_argument("--median", type=float, default=1.5, help="the least median ratio (%(default)s)")
    command.add_argument("--floor", type=float, default=0.9, help="the least ratio of any library (%(default)s)")
    timed(add("reference", "the maintainers' harnesses alone", coverage.references, everything), 60, True)
    command = timed(add("blocks", "basic blocks covered by each kind of driver", coverage.blocks, everything), 60)
    command.add_argument("--kind", action="append", choices=coverage.KINDS, help="may be repeated; default: all")
    command = timed(add("exports", "exported harnesses under plain libFuzzer", exports.main, everything), 60)
    command.add_argument("--fuzz-seconds", type=int, default=30, help="the time for each harness (%(default)s)")
    command.add_argument("--reuse", type=Path, metavar="DIR", help="take the exports that `coverage --keep DIR` left")
    timed(add("fixed-bugs", "bugs that Debian has fixed, found again", fixed_bugs.main, fixed_bugs.LIBRARIES), 300)
    command = timed(add("defects", "Debian 11's defects that Debian 13 lacks", defects.main, defects.LIBRARIES), 300)
    command.add_argument("--side", action="append", choices=defects.SIDES, help="may be repeated; default: both")
    command = add("rules", "how often each triage rule decides, and is wrong", rules.main, everything)
    command.add_argument("--folder", type=Path, required=True, metavar="DIR", help="holds the recordings and labels")
    command.add_argument("--record", action="store_true", help="record again, though DIR has recordings")
    command.add_argument("--unpatched", action="store_true", help="leave out Debian's patches")
    command.add_argument("--seconds", type=int, default=60, help="the time of each run (%(default)s)")
    command.add_argument("--seed", type=int, default=1)
    timed(add("startup", "time to the first fuzzed input", resources.startup, everything), 10)
    timed(add("edits", "time to the first input with two jobs, cold and after an edit", changes.edits, ["libxml2"]), 3)
    command = timed(add("changes", "real fixes undone and made again, with --base", changes.main, [*changes.FIXES]), 60)
    command.add_argument("--warm-seconds", type=int, default=120, help="the run before them (%(default)s)")
    command = timed(add("memory", "peak memory, and how it grows with the module", resources.memory, ["libxml2"]), 30)
    command.add_argument("--copies", type=int, default=10)
    command = timed(add("soak", "memory and disk over a long run", resources.soak, ["libxml2"]), 1800)
    command.add_argument("--jobs", type=int, default=2)
    command = timed(add("cases", "small libraries whose right answers are known", cases.main, None), 20)
    command.add_argument("folders", nargs="*", type=Path, help="cases, or folders of them (test-libs/cases)")
    command = add("build", "build libraries, and print their paths as JSON", build, everything)
    command.add_argument("--unpatched", action="store_true", help="leave out Debian's patches")
    command.add_argument("--only", action="append", choices=VARIANT_FLAGS)
    for script, about in SCRIPTS.items():
        commands.add_parser(Path(script).stem, help=about)
    return top


def main() -> int:
    try:
        for script in SCRIPTS:
            if sys.argv[1:2] == [Path(script).stem]:
                if script == "rank":
                    os.environ["FUZZWRIGHT"] = str(fuzzwright())
                options = ["--fuzzwright", str(fuzzwright())] if script == "scheduling.py" else []
                os.execv(ROOT / "ci/bench" / script, [script, *options, *sys.argv[2:]])
        args = parser().parse_args()
        for name in getattr(args, "names", []):
            load_recipe(name)
        run(*confined(), "true")  # Without isolation, stop rather than report a score of zero.
        return 0 if args.action(args) else 1
    except (Failure, OSError) as error:
        note(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
