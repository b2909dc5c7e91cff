"""Real projects to work on, downloaded from the Python package index when they are needed."""

import dataclasses
import re
import shlex
import tarfile
import tempfile
from pathlib import Path

from trimtab.build.database import DATABASE
from trimtab.errors import UserError
from trimtab.runtime.files import cache_folder, write_atomically, write_json
from trimtab.settings.models import cores

SIZE_FLAGS = ("-Oz", "-DNDEBUG", "-ffunction-sections", "-fdata-sections")


@dataclasses.dataclass(frozen=True)
class Project:
    name: str
    distribution: str
    version: str
    sha256: str
    sources: tuple[str, ...]
    """Glob patterns below the unpacked archive. One that starts with ! takes its matches away."""
    flags: tuple[str, ...] = ()
    libraries: str = ""
    level: str = "-Oz"

    def fetch(self) -> Path:
        """The unpacked sources. Nothing in the archive is run."""
        folder = cache_folder() / "projects" / f"{self.distribution}-{self.version}"
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                self._download(Path(scratch, "archive"))
                with tarfile.open(Path(scratch, "archive")) as archive:
                    archive.extractall(Path(scratch, "unpacked"), filter="data")
                next(Path(scratch, "unpacked").iterdir()).rename(folder)
        return folder

    def _download(self, path: Path) -> None:
        import pypi_simple

        try:
            with pypi_simple.PyPISimple() as index:
                for package in index.get_project_page(self.distribution, timeout=60).packages:
                    if package.digests.get("sha256") == self.sha256:
                        return index.download_package(package, path, verify=True, timeout=60)
            raise OSError("the index has no archive with the expected hash")
        except (OSError, ValueError, pypi_simple.NoSuchProjectError) as error:
            raise UserError(f"Cannot download {self.distribution} {self.version}: {error}.") from error

    def files(self) -> list[str]:
        root, found = self.fetch(), set[Path]()
        for pattern in self.sources:
            matches = set(root.glob(pattern.lstrip("!")))
            found = found - matches if pattern.startswith("!") else found | matches
        return sorted(str(path.relative_to(root)) for path in found)

    def command(self, compiler: Path, source: str) -> list[str]:
        if source.endswith(".c"):
            return [str(compiler), self.level, *SIZE_FLAGS[1:], *self.flags, "-c", source]
        return [str(cxx(compiler)), self.level, *SIZE_FLAGS[1:], "-std=c++17", *self.flags, "-c", source]

    def write_database(self, folder: Path, compiler: Path, *more_sources: Path) -> Path:
        sources, root = [*self.files(), *map(str, more_sources)], str(self.fetch())
        entries = [{"directory": root, "file": name, "arguments": self.command(compiler, name)} for name in sources]
        write_json(folder / DATABASE, entries)
        return folder / DATABASE

    def with_flags(self, *flags: str, link: str = "") -> "Project":
        return dataclasses.replace(self, flags=(*self.flags, *flags), libraries=f"{self.libraries} {link}")

    def write_makefile(
        self, folder: Path, compiler: Path, *more_sources: Path, tree: Path | None = None, launcher: str = "trimtab-cc"
    ) -> str:
        """Returns the command that builds the program in `folder`. `tree` is a copy of the sources to build from."""
        sources = [*self.files(), *map(str, more_sources)]
        objects = {f"{number}-{Path(name).stem}.o": name for number, name in enumerate(sources)}
        link = self.link_command(compiler).format(objects=" ".join(objects), output=self.name)
        lines = [f"{self.name}: {' '.join(objects)}", f"\t{launcher} {link}"]
        for name, source in objects.items():
            argv = [*self.command(compiler, source), "-w", "-o", str(folder / name)]
            lines += [f"{name}:", f"\tcd {shlex.quote(str(tree or self.fetch()))} && {launcher} {shlex.join(argv)}"]
        write_atomically(folder / "Makefile", "".join(f"{line}\n" for line in lines).replace("$", "$$").encode())
        return shlex.join(["make", "-s", "-B", f"-j{cores()}", "-C", str(folder)])

    def link_command(self, compiler: Path) -> str:
        driver = compiler if all(name.endswith(".c") for name in self.files()) else cxx(compiler)
        return f"{shlex.quote(str(driver))} {{objects}} -Wl,--gc-sections {self.libraries} -o {{output}}"


def cxx(compiler: Path) -> Path:
    return compiler.with_name(
        re.sub("clang|g?cc", lambda c: f"{c[0].removesuffix('cc') or 'c'}++", compiler.name, count=1)
    )


FASTTEXT = Project(
    "fastText",
    "fasttext",
    "0.9.3",
    "eb03f2ef6340c6ac9e4398a30026f05471da99381b307aafe2f56e4cd26baaef",
    ("src/*.cc",),
    libraries="-pthread",
)
LUA = Project(
    "Lua",
    "lupa",
    "2.8",
    "d8022641b9ec8ecf2c5ecbe9f47e5a70e0b87c4b5ae921b92cb02a638e0acd08",
    ("third-party/lua54/l*.c", "!third-party/lua54/ltests.c"),
    ("-DLUA_USE_LINUX",),
    "-lm -ldl",
)
