"""Find the compilers on this machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.probe import INSTALL_HINT, Compiler, locate, probe


def installed(family: str) -> Iterator[Compiler]:
    """The plain name first, then versioned names from the newest down, each compiler once."""
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob(f"{family}-[0-9]*")}
    versions = sorted(
        (int(found[1]) for name in names if (found := re.fullmatch(rf"{family}-(\d+)", name))), reverse=True
    )
    seen = set()
    for name in (family, *(f"{family}-{version}" for version in versions)):
        if (path := locate(name)) and path.resolve() not in seen:
            seen.add(path.resolve())
            yield probe(path)


def installed_for_other_targets() -> Iterator[Compiler]:
    """Cross compilers have their target in front of their name, and so may the machine's own."""
    paths = (path for folder in os.get_exec_path() for path in sorted(Path(folder).glob("*-*-gcc")))
    own = {Path(compiler.path).resolve() for compiler in installed("gcc")}
    names = {path.resolve(): path.name for path in paths if path.resolve() not in own}
    return (probe(path) for path in dict.fromkeys(filter(None, map(locate, names.values()))))


def usable_clang() -> Path:
    for compiler in installed("clang"):
        if compiler.default_slot:
            return Path(compiler.path)
    raise UserError(f"No clang on PATH has the inlining advisor channel. {INSTALL_HINT}")


def describe(compiler: Compiler) -> str:
    if compiler.toolchain.is_tuned_by_flags:
        return "trimtab can choose its link options, flags and passes, but not its inlining by call"
    if compiler.default_slot is None:
        return "trimtab cannot choose its inlining, as it has no advisor channel"
    quirk = "" if compiler.default_slot == "inlining_default" else ", with a workaround for a bug of this version"
    return f"trimtab can choose its inlining: the self-test passed{quirk}"
