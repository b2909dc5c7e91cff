"""Tell whether the programs and libraries behind a compiler's driver are those that a result was made with."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.links import is_bare_linker
from trimtab.runtime.files import cache_folder, digest, read_json, write_json
from trimtab.runtime.probe import Compiler, locate
from trimtab.runtime.process import run

_TIME_LIMIT = 30
_HEADER_BYTES = 4096
"""They hold an ELF file's build ID, which is a digest of the rest."""
_OWN_LIBRARY = re.compile(r"=> (/\S*/lib(?:LLVM|clang|lld|bfd)\S*)")


@functools.cache
def parts_fingerprint(compiler: Compiler) -> str:
    if programs := compiler.toolchain.programs:
        return _fingerprint([compiler.path, "parts"], lambda: _programs_of(compiler.path, *programs))
    return _fingerprint([compiler.path, "parts"], lambda: _libraries_of(compiler.path))


def linker_fingerprint(link: Command, driver: Compiler, added_flags: Sequence[str]) -> str:
    chosen = link.last(r"--ld-path=.*") or ("=lld" if "-fuse-ld=lld" in added_flags else link.last(r"-fuse-ld=.*"))
    name = chosen.partition("=")[2] if chosen else "ld"
    name = name if "/" in name or name.startswith("ld") else f"ld.{name}"

    def find() -> list[str]:
        linkers = [driver.path] if is_bare_linker(link) else _programs_of(driver.path, name)
        return [path for linker in linkers for path in (linker, *_libraries_of(linker))]

    return _fingerprint([driver.path, name], find)


def _programs_of(driver: str, *names: str) -> list[str]:
    printed = (run([driver, f"-print-prog-name={name}"], _TIME_LIMIT).output.strip() for name in names)
    return [str(path) for path in map(locate, printed) if path]


def _libraries_of(program: str) -> list[str]:
    return _OWN_LIBRARY.findall(run(["ldd", program], _TIME_LIMIT).output) if locate("ldd") else []


def _fingerprint(question: Sequence[str], find: Callable[[], list[str]]) -> str:
    """The files are looked for once, and again when one of them is gone."""
    note = cache_folder() / "parts" / digest(*question, str(Path(question[0]).stat().st_mtime_ns))
    with contextlib.suppress(UserError, OSError, TypeError):
        return _of_files(read_json(note))
    paths = find()
    with contextlib.suppress(OSError):
        write_json(note, paths)
    return _of_files(paths)


def _of_files(paths: Sequence[str]) -> str:
    parts: list[bytes | str] = []
    for path in map(Path, paths):
        with path.open("rb") as file:
            parts += [str(path.stat().st_size), file.read(_HEADER_BYTES)]
    return digest(*parts)
