"""Real libraries, built from Debian's source packages by the recipes in test-libs/recipes."""

import hashlib
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from .tools import LLVM, ROOT, Failure, locked, note, run, scratch

CACHE = Path(os.environ.get("BENCHMARK_CACHE") or "~/.cache/fuzzwright-benchmark").expanduser().resolve()
APT = Path("/etc/apt")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
MAX_SAMPLE_BYTES = 64 * 1024
SUITES = {"older": "bullseye", "newer": "trixie"}

COMMON_FLAGS = ["-w", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"]
VARIANT_FLAGS = {
    "bitcode": ["-g", "-O1", "-fno-inline-functions", "-emit-llvm"],
    "fuzz": ["-g", "-O1", "-fno-omit-frame-pointer", "-fsanitize=address,fuzzer-no-link"],
    "coverage": ["-O0", "-fprofile-instr-generate", "-fcoverage-mapping"],
}


def expand(root: Path, patterns: Iterable[str]) -> list[Path]:
    """The files under root that match the globs, each of which must match something."""
    files: list[Path] = []
    for pattern in patterns:
        if not (found := sorted(root.glob(pattern))):
            raise Failure(f"nothing matches {pattern} in {root}")
        files += found
    return files


def matches(path: Path, root: Path, patterns: Iterable[str]) -> bool:
    return path.is_relative_to(root) and any(fnmatch(str(path.relative_to(root)), p) for p in patterns)


def compile_all(sources: Iterable[Path], flags: list[str], cwd: Path, out: Path) -> list[Path]:
    objects = []
    for index, source in enumerate(sources):
        objects.append(out / f"{index}-{source.stem}.o")
        compiler = LLVM / ("clang" if source.suffix == ".c" else "clang++")
        run(compiler, *COMMON_FLAGS, *flags, "-c", source, "-o", objects[-1], cwd=cwd)
    return objects


@dataclass(frozen=True)
class Reference:
    harnesses: list[str]
    support: list[str] = field(default_factory=list)
    cflags: str = ""
    variants: list[str] = field(default_factory=lambda: [""])
    samples: list[str] = field(default_factory=list)
    sample_prefix: str = ""
    sample_suffix: str = ""
    dictionary: str = ""


@dataclass(frozen=True)
class Recipe:
    package: str
    version: str
    language: str
    coverage: list[str]
    sources: list[str] = field(default_factory=list)
    headers: dict[str, list[str]] = field(default_factory=dict)
    archives: list[str] = field(default_factory=list)
    main_path: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    configure: str = ""
    cflags: str = ""
    defines: str = ""
    link: str = ""
    reference: Reference | None = None
    project: dict[str, str] = field(default_factory=dict)
    suite: str = ""
    borrow: list[str] = field(default_factory=list)


def project_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted((ROOT / "test-libs/projects").glob("*.toml"))}


def recipe_files() -> dict[str, Path]:
    extra = [Path(p) for p in os.environ.get("BENCHMARK_RECIPES", "").split(os.pathsep) if p]
    return {file.stem: file for folder in [ROOT / "test-libs/recipes", *extra] for file in sorted(folder.glob("*.toml"))}


def load_recipe(name: str, release: str = "") -> Recipe:
    """With a `release`, the keys of that table take the place of the recipe's own."""
    files = project_files() | recipe_files()
    if name not in files:
        raise Failure(f"no recipe for {name}; known: {', '.join(files)}")
    try:
        table = tomllib.loads(files[name].read_text())
        releases = {key: table.pop(key, None) for key in SUITES}
        reference = table.pop("reference", {})
        if release:
            if (changes := releases[release]) is None:
                raise Failure(f"the recipe for {name} has no [{release}] table")
            reference |= changes.pop("reference", {})
            table |= changes | {"suite": SUITES[release]}
        return Recipe(**table, reference=Reference(**reference) if reference else None)
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise Failure(f"{files[name]}: {error}") from error


def debian_mirror() -> str:
    """Where this machine gets Debian's own packages."""
    sites = run("apt-get", "indextargets", "--format", "$(SITE)", "Label: Debian").split()
    if not sites:
        raise Failure("apt knows no mirror of Debian; run `apt-get update`")
    return sites[0]


def download(package: str, version: str, suite: str) -> Path:
    """Fetch a Debian source package, using private apt state, and return its .dsc file.

    Of the older release only the upstream tarball is fetched: mirrors keep that longer than the rest.
    """
    upstream = suite == SUITES["older"]
    apt = CACHE / f"apt{suite and f'-{suite}'}"
    folder = apt / "packages" / f"{package}_{version.replace(':', '%')}"
    with locked(apt):
        if not folder.exists():
            note(f"downloading {package} {version}")
            for part in ("parts", "lists/partial", "cache/archives/partial", "packages"):
                (apt / part).mkdir(parents=True, exist_ok=True)
            if suite:
                (apt / "parts/debian.list").write_text(f"deb-src [signed-by={KEYRING}] {debian_mirror()} {suite} main\n")
            for file in [] if suite else [*APT.glob("sources.list"), *APT.glob("sources.list.d/*")]:
                sources = re.sub(r"(?m)^(Types: )?deb(?: deb-src)?(?=\s)", r"\1deb-src", file.read_text())
                (apt / "parts" / file.name).write_text(sources)
            apt_get = [
                "apt-get", "-qq",
                "-o", "Dir::Etc::SourceList=/dev/null",
                "-o", f"Dir::Etc::SourceParts={apt}/parts",
                "-o", f"Dir::State::Lists={apt}/lists",
                "-o", f"Dir::Cache={apt}/cache",
            ]  # fmt: skip
            run(*apt_get, "update")
            with scratch(apt) as work:
                (files := work / "files").mkdir()
                source = [*apt_get, "source", "--only-source", "--download-only", f"{package}={version}"]
                if upstream:
                    for uri, name, _, digest in map(shlex.split, run(*source, "--print-uris").splitlines()):
                        if re.search(r"\.orig\.tar\.\w+$", name):
                            run("/usr/lib/apt/apt-helper", "download-file", uri, files / name, digest)
                else:
                    run(*source, cwd=files)
                files.rename(folder)
    return next(folder.glob("*.orig.tar.*" if upstream else "*.dsc"))


class Library:
    """One recipe's files in the cache, each made the first time it is asked for."""

    def __init__(self, name: str, unpatched: bool, release: str = "") -> None:
        self.name, self.unpatched, self.recipe = name, unpatched, load_recipe(name, release)
        inputs = asdict(self.recipe) | {"reference": None, "coverage": None}
        del inputs["project"]
        key = hashlib.sha256(repr((inputs, COMMON_FLAGS, VARIANT_FLAGS, LLVM)).encode()).hexdigest()[:8]
        self.root = CACHE / f"{name}{'-unpatched' if unpatched else ''}-{key}"
        self.src, self.include = self.root / "src", self.root / "include"
        self.user_flags = [f"-I{self.include}", *shlex.split(self.recipe.defines)]
        self.link_flags = shlex.split(self.recipe.link)

    def unpack(self, folder: Path) -> None:
        dsc = download(self.recipe.package, self.recipe.version, self.recipe.suite)
        if dsc.suffix != ".dsc":
            folder.mkdir()
            run("tar", "--strip-components=1", "--no-same-owner", "-xf", dsc, cwd=folder)
            return
        # Unlike --skip-patches, this also leaves out the single diff of a format 1.0 package.
        skip = ["--skip-debianization"] if self.unpatched else []
        run("dpkg-source", "--no-copy", *skip, "-x", dsc, folder, cwd=folder.parent)

    def samples(self) -> list[Path]:
        """The ordinary documents in the source package that both sides get in a seeded run."""
        self.prepare()
        files = expand(self.src, self.recipe.reference.samples if self.recipe.reference else [])
        return [file for file in files if file.is_file() and file.stat().st_size <= MAX_SAMPLE_BYTES]

    def prepare(self) -> None:
        """Unpack and configure the source, and collect the public headers."""
        with locked(self.root):
            if self.include.exists():
                return
            shutil.rmtree(self.src, ignore_errors=True)
            self.unpack(self.src)
            for path in self.recipe.borrow:
                (lender := Library(self.name, unpatched=False)).prepare()
                shutil.copytree(lender.src / path, self.src / path, dirs_exist_ok=True)
            note(f"configuring {self.name}")
            env = os.environ | {"CC": str(LLVM / "clang"), "CXX": str(LLVM / "clang++")}
            run("sh", "-ec", self.recipe.configure, cwd=self.src, env=env)
            with scratch(self.root) as work:
                (work / "include").mkdir()
                for folder, patterns in self.recipe.headers.items():
                    (work / "include" / folder).mkdir(parents=True, exist_ok=True)
                    for header in expand(self.src, patterns):
                        shutil.copy(header, work / "include" / folder)
                (work / "include").rename(self.include)

    def build(self, variant: str) -> Path:
        self.prepare()
        target = self.root / (f"{self.name}.bc" if variant == "bitcode" else f"{self.name}-{variant}.a")
        with locked(self.root):
            if target.exists():
                return target
            note(f"building {target.name}")
            recipe = self.recipe
            sources = [s for s in expand(self.src, recipe.sources) if not matches(s, self.src, recipe.exclude)]
            flags = VARIANT_FLAGS[variant] + shlex.split(f"{recipe.defines} {recipe.cflags}")
            with scratch(self.root) as work:
                objects = compile_all(sources, flags, self.src, work)
                if variant == "bitcode":
                    run(LLVM / "llvm-link", *objects, "-o", work / "out")
                else:
                    run(LLVM / "llvm-ar", "rcs", work / "out", *objects)
                (work / "out").rename(target)
        return target
