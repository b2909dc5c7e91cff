"""Read a command that links, whether through a compiler's driver or with the bare linker."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import HEADERS, Command, has_trait, words_of
from trimtab.runtime.commands.options import Trait

_LINKER = re.compile(r"(.*-)?ld(\.\w+)?(-[\d.]+)?")
FOR_THE_LINKER = "-Xlinker"
SCRIPT_OPTION = re.compile(r"-T(?!(?:text|data|bss)(?:-segment)?(?:=|$))(.*)|--?script(?:=(.*))?")
SCRIPT_SUFFIXES = (".ld", ".lds")


def is_bare_linker(command: Command) -> bool:
    return bool(_LINKER.fullmatch(Path(command.compiler).name))


def names_lld(command: Command) -> bool:
    """Whether it tells the compiler's driver to link with lld."""
    linker = command.last(r"--ld-path=.*") or command.last(r"-fuse-ld=.*") or ""
    return "lld" in Path(linker.partition("=")[2]).name


def is_link(command: Command) -> bool:
    """Whether it makes a program or a shared library."""
    words = linker_words(command)
    if not command.links or {"-r", "--relocatable", "--version", "--help"} & set(words):
        return False
    if is_bare_linker(command):
        return bool(command.inputs)
    makes_header = command.last(r"-x.*-header") or any(Path(name).suffix in HEADERS for name in command.inputs)
    return not (makes_header or any(has_trait(option, Trait.NO_OBJECT) for option in command.options))


def is_partial_link(command: Command) -> bool:
    return command.links and bool(command.inputs) and bool({"-r", "--relocatable"} & set(linker_words(command)))


def link_output(command: Command) -> str:
    return command.output or "a.out"


def linker_words(command: Command) -> list[str]:
    """Its options, with those for the linker taken out of their wrapping."""
    words = (word for word in words_of(command.options) if word != "-Xlinker")
    return [part for word in words for part in (word.split(",")[1:] if word.startswith("-Wl,") else [word])]


def for_linker(words: Iterable[str], *, is_bare: bool) -> list[str]:
    """`-Wl,` would split a word at its commas."""
    return list(words) if is_bare else [part for word in words for part in ("-Xlinker", word)]


def has_linker_script(command: Command) -> bool:
    names_one = any(map(SCRIPT_OPTION.fullmatch, linker_words(command)))
    return names_one or any(name.endswith(SCRIPT_SUFFIXES) for name in command.inputs)


def values_of(words: Sequence[str], flag: str) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""]):
        if word.startswith(flag):
            yield word.removeprefix(flag) or following


def input_files(command: Command, directory: str = ".") -> list[Path]:
    """The files that it names, and the archives that its -l options find in its own -L folders."""
    words = linker_words(command)
    libraries = [name[1:] if name.startswith(":") else f"lib{name}.a" for name in values_of(words, "-l")]
    found = [f"{folder}/{name}" for name in libraries for folder in values_of(words, "-L")]
    passed_on = [word for word in words if word.endswith((".a", ".o"))]
    paths = (Path(directory, name) for name in (*command.inputs, *passed_on, *found))
    return [path for path in dict.fromkeys(paths) if path.is_file()]
