"""Leave the user's tree so that its next plain build is right, whatever became of a build that a run started.

Programs and flash files get their plain content back. All that the build makes is also dated long ago, so that the
build tool runs every step again, and with them whatever it derives from a program.

As a process, this waits for the run to end, however it ends.
"""

import contextlib
import dataclasses
import fcntl
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from trimtab.runtime import bitcode, elf
from trimtab.runtime.builds.archives import is_archive, is_whole
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.commands.command import HEADERS, SUFFIXES, parse
from trimtab.runtime.commands.dependencies import dependency_files
from trimtab.runtime.files import cache_folder, digest, read_json, write_atomically, write_json

FOLDER_PREFIX = "trimtab-build-"
SHARED_FOLDERS = {Path(name).resolve() for name in ("/", "/dev", "/tmp", "/var/tmp", tempfile.gettempdir())}
"""A build may put a file of its own there, but they are not part of its tree."""
_FLASH_FILES = {".bin", ".hex", ".ihex", ".srec", ".s19", ".mot", ".uf2", ".dfu", ".img", ".elf", ".axf"}
_RELEASE_FILES = {".map", ".zip", ".gz", ".tar", ".signed", ".sig", ".ota", ".fw"}
_OF_LIBTOOL = {".lo", ".la"}
_NOT_BUILT_IN = {".git", ".hg", ".svn", ".venv", "node_modules"}
_MOST_FILES, _MOST_BYTES_OF_OLD_IMAGES = 500_000, 1 << 30
_DAY_NS = 86400 * 10**9
_LONG_AGO_NS, _FOR_SOURCES_NS = _DAY_NS, 2 * _DAY_NS
"""A generated source must still be newer than its object."""
_SECONDS_FOR_THE_BUILD_TO_DIE = 60
_RELOCATABLE = 1


@dataclasses.dataclass(frozen=True)
class Stock:
    """What is known of the tree. Until the plain build has been recorded, that is only where it lies."""

    roots: list[str]
    workspace: str
    programs: list[str] = dataclasses.field(default_factory=list)
    products: list[str] = dataclasses.field(default_factory=list)
    """The files that the plain build wrote."""
    copies: dict[str, int] = dataclasses.field(default_factory=dict)
    """The files of which there is a copy, each with the time that it is to have when it is put back."""


@dataclasses.dataclass(frozen=True)
class Janitor:
    folder: Path
    """The run's, outside the tree. The journals of its builds lie in it."""

    @property
    def _stock_file(self) -> Path:
        return self.folder / "stock.json"

    @property
    def _unsettled(self) -> Path:
        """It exists from the start of a build until the tree is plain again."""
        return self.folder / "unsettled"

    def _copy_of(self, path: str) -> Path:
        return self.folder / "plain" / digest(path)

    def note(self, stock: Stock) -> None:
        write_json(self._stock_file, dataclasses.asdict(stock))

    @contextlib.contextmanager
    def building(self) -> Iterator[int]:
        """Yields a descriptor for the build to inherit. It tells whether any of its processes is still alive."""
        self._unsettled.open("a").close()
        (running := self.folder / "running").unlink(missing_ok=True)
        with running.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_SH)
            yield held.fileno()

    def has_ended(self) -> None:
        """The build came to its own end, so what it left running, such as a compile server, is not waited for."""
        (self.folder / "running").unlink(missing_ok=True)

    @property
    def is_settled(self) -> bool:
        return not self._unsettled.exists()

    def settle(self) -> None:
        """The tree is as the plain build leaves it."""
        self._unsettled.unlink(missing_ok=True)

    def take_stock(self, programs: Collection[Path], *, has_failed: bool) -> set[str]:
        """After the plain build. Gives the files that it wrote.

        If it `has_failed`, a candidate's build may get further, and write over images that are older than the run.
        """
        stock, began = Stock(**read_json(self._stock_file)), self._unsettled.stat().st_mtime_ns
        stock = dataclasses.replace(
            stock, roots=self._roots(stock), programs=[str(path.resolve()) for path in programs]
        )
        room = _MOST_BYTES_OF_OLD_IMAGES if has_failed else 0
        for path, status in _files_of(stock):
            if status.st_ctime_ns >= began:
                stock.products.append(path)
                stock.copies.update({path: _LONG_AGO_NS} if holds_a_program(Path(path)) else {})
            elif status.st_size < room and may_be_of_a_release(Path(path)):
                stock.copies[path], room = status.st_mtime_ns, room - status.st_size
        (self.folder / "plain").mkdir(exist_ok=True)
        for path in stock.copies:
            shutil.copy(path, self._copy_of(path))
        self.note(stock)
        return set(stock.products)

    def _steps(self) -> list[dict[str, Any]]:
        """Since the tree was last plain."""
        began = self._unsettled.stat().st_mtime_ns
        entries = (entry for folder in self.folder.glob("build-*") for entry in Journal(folder).entries())
        return [read_json(entry) for entry in entries if entry.stat().st_mtime_ns >= began]

    def _roots(self, stock: Stock) -> list[str]:
        """The folders that the build works in, those of its links first."""
        steps = sorted(self._steps(), key=lambda step: not step["is_link"])
        named = dict.fromkeys(name for step in steps for name in (Path(step["output"]).parent, step["directory"]))
        folders = (Path(name).resolve() for name in named)
        return list(dict.fromkeys([*(str(one) for one in folders if one not in SHARED_FOLDERS), *stock.roots]))

    def sweep(self) -> None:
        if self.is_settled:
            return
        self._wait_for_the_build()
        stock, began = Stock(**read_json(self._stock_file)), self._unsettled.stat().st_mtime_ns
        stock, products = dataclasses.replace(stock, roots=self._roots(stock)), set(stock.products)
        unsound = {*_unfinished_outputs(self._steps()), *_with_their_flash_files(stock.programs)}
        changed = {path for path in stock.copies if not Path(path).exists()}
        for name, status in _files_of(stock):
            path, is_written = Path(name), status.st_ctime_ns >= began
            with contextlib.suppress(OSError):
                if name in stock.copies:
                    changed.update([name] if is_written else [])
                elif is_written and (name in unsound or _is_damaged_archive(path)):
                    path.unlink()
                elif _may_be_outdated(path, is_written=is_written, is_product=name in products):
                    _date(path, _FOR_SOURCES_NS if path.suffix in SUFFIXES | HEADERS else _LONG_AGO_NS)
        for name in changed:
            self._put_back(Path(name), stock.copies[name])
        self.settle()

    def _put_back(self, path: Path, time_ns: int) -> None:
        """On a full disk, no file is better than a candidate or half a file."""
        copy = self._copy_of(str(path))
        try:
            path.unlink(missing_ok=True)
            write_atomically(path, copy.read_bytes())
            shutil.copymode(copy, path)
            _date(path, time_ns)
        except OSError:
            if time_ns != _LONG_AGO_NS:  # no build can make it again
                with contextlib.suppress(OSError):
                    write_atomically(cache_folder() / "images" / path.relative_to("/"), copy.read_bytes())

    def _wait_for_the_build(self) -> None:
        """Ninja's commands outlive it."""
        gives_up = time.monotonic() + _SECONDS_FOR_THE_BUILD_TO_DIE
        with contextlib.suppress(FileNotFoundError), (self.folder / "running").open() as running:
            while time.monotonic() < gives_up:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return
                time.sleep(0.05)


def _files_of(stock: Stock) -> Iterator[tuple[str, os.stat_result]]:
    """The nearest to the roots first, since one of those may be as wide as a home folder."""
    folders, seen, count = deque(stock.roots), {stock.workspace}, 0
    while folders and count < _MOST_FILES:
        if (folder := folders.popleft()) in seen or Path(folder).name.startswith(FOLDER_PREFIX):
            continue
        seen.add(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                count += 1
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_file(follow_symlinks=False):
                        yield entry.path, entry.stat()
                    elif entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_BUILT_IN:
                        folders.append(entry.path)


def _unfinished_outputs(steps: Iterable[dict[str, Any]]) -> Iterator[str]:
    for step in (step for step in steps if not step["digest"]):
        files = step["output"], *dependency_files(parse(step["argv"], step["directory"]))
        yield from (os.path.realpath(Path(step["directory"], file)) for file in files)


def _with_their_flash_files(programs: Iterable[str]) -> Iterator[str]:
    for program in map(Path, programs):
        stems = program.stem, program.name
        yield str(program)
        yield from (str(program.with_name(stem + suffix)) for stem in stems for suffix in _FLASH_FILES)


def _start_of(path: Path) -> bytes:
    """As far as an ELF file's type. Empty if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(18)
    return b""


def holds_a_program(path: Path) -> bool:
    start = _start_of(path)
    return bool(start) and (
        path.suffix in _FLASH_FILES or (start.startswith(elf.MAGIC) and _RELOCATABLE not in start[16:])
    )


def may_be_of_a_release(path: Path) -> bool:
    return path.suffix in _FLASH_FILES | _RELEASE_FILES or holds_a_program(path)


def _may_be_outdated(path: Path, *, is_written: bool, is_product: bool) -> bool:
    """A file that someone saved during one build is not taken for a product, unless they did so during another too."""
    if is_written and (is_product or _is_half_a_source(path)):
        return True
    return (is_written or is_product) and _looks_built(path)


def _is_half_a_source(path: Path) -> bool:
    """A generator's, that is. An editor ends the last line."""
    return path.suffix in SUFFIXES | HEADERS and not path.read_bytes().endswith(b"\n")


def _looks_built(path: Path) -> bool:
    """Nobody writes such a file by hand."""
    start = _start_of(path)
    is_code = start.startswith((elf.MAGIC, bitcode.MAGIC)) or is_archive(start)
    return is_code or not start or path.suffix in _FLASH_FILES | _OF_LIBTOOL


def _is_damaged_archive(path: Path) -> bool:
    """`ar` would refuse to bring it up to date."""
    return is_archive(_start_of(path)) and not is_whole(path.read_bytes())


def _date(path: Path, time_ns: int) -> None:
    os.utime(path, ns=(time_ns, time_ns))


if __name__ == "__main__":
    sys.stdin.buffer.read()
    Janitor(Path(sys.argv[1])).sweep()
    shutil.rmtree(sys.argv[1], ignore_errors=True)
