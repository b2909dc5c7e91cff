"""Take a compiler's command line apart."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.commands.options import SPELLINGS, Trait, traits_of, value_count
from trimtab.runtime.commands.response_files import expand, read_config

LAUNCHERS = {"ccache", "sccache", "buildcache", "distcc", "icecc", "trimtab-cc"}
NO_OBJECT = "it does not compile one source file to an object"
OTHER_LANGUAGE = "it is not a C or C++ file"
SUFFIXES = {".c", ".i", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".ii"}
SIZE_LEVELS = ("-Os", "-Oz")
DEBUG_LEVELS = ("-O0", "-Og")
HEADERS = {".h", ".hh", ".hpp", ".hxx", ".H"}
_LANGUAGES = {"c", "c++", "cpp-output", "c++-cpp-output"}

Option = tuple[str, ...]
"""A flag, with its values if those are separate words."""


def words_of(options: Iterable[Option]) -> list[str]:
    return [word for option in options for word in option]


def with_flags(argv: Sequence[str], flags: Iterable[str]) -> list[str]:
    """They go last, so that they override the command's own."""
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *flags, *argv[end:]]


def has_trait(option: Option, trait: Trait) -> bool:
    return bool(traits_of(option[0]) & trait)


def is_level(flag: str) -> bool:
    return bool(re.fullmatch(r"-O(\d*|s|z|g|fast)", flag))


@dataclasses.dataclass(frozen=True)
class Command:
    compiler: str
    options: tuple[Option, ...]
    """Everything but the inputs, -c and -o."""
    inputs: tuple[str, ...]
    output: str | None
    links: bool = False
    """Whether it lacks -c."""

    def last(self, pattern: str) -> str | None:
        """The last option that matches, with its value joined to it."""
        words = ("".join(option) for option in reversed(self.options))
        return next((word for word in words if re.fullmatch(pattern, word)), None)

    def having(self, trait: Trait) -> list[str]:
        """The flags that have a trait, those that -Xclang passes on included."""
        flags = (option[-1] if option[0] == "-Xclang" else option[0] for option in self.options)
        return [flag for flag in flags if traits_of(flag) & trait]

    @property
    def level(self) -> str:
        return next((option[0] for option in reversed(self.options) if is_level(option[0])), "-O0")

    @property
    def uses_lto(self) -> bool:
        return self.last(r"-flto(=.*)?|-fno-lto") not in (None, "-fno-lto")

    @property
    def _language(self) -> str | None:
        stated = self.last(r"-x.+")
        return stated[2:] if stated and stated != "-xnone" else None

    @property
    def is_cxx(self) -> bool:
        if self._language:
            return "c++" in self._language
        return "++" in Path(self.compiler).name or any(Path(name).suffix not in (".c", ".i") for name in self.inputs)

    def object_path(self, directory: str) -> str:
        return os.path.normpath(Path(directory, self.output or f"{Path(*self.inputs[:1]).stem}.o"))

    def obstacle(self, *, any_level: bool = False, with_lto: bool = False) -> str | None:
        """Why this command is not one that trimtab can work on, or None if it is."""
        if len(self.inputs) != 1 or any(has_trait(option, Trait.NO_OBJECT) for option in self.options):
            return NO_OBJECT
        language, suffix = self._language, Path(self.inputs[0]).suffix
        if language.endswith("-header") if language else suffix in HEADERS:
            return NO_OBJECT
        if not (language in _LANGUAGES if language else suffix in SUFFIXES) or self.inputs[0] == "-":
            return OTHER_LANGUAGE
        if too_hard := self.having(Trait.TOO_HARD):
            return f"trimtab does not follow what {too_hard[0]} does"
        if self.uses_lto and not with_lto:
            return "it is built with -flto, which leaves inlining to the linker"
        if not any_level and self.level not in SIZE_LEVELS:
            return f"it is built at {self.level}, not at -Os or -Oz"
        return None

    def _flags_without(self, traits: Trait) -> list[str]:
        return words_of(option for option in self.options if not has_trait(option, traits))

    def source_flags(self) -> list[str]:
        """The options for compiling the source without writing anything but the output."""
        return self._flags_without(Trait.SIDE_FILE)

    def codegen_flags(self) -> list[str]:
        """The options that still matter once the source has become bitcode."""
        return self._flags_without(Trait.SIDE_FILE | Trait.FRONT_END)

    def preprocessed_flags(self) -> list[str]:
        """The options that still matter once the source has been preprocessed."""
        return [*self.codegen_flags(), *filter(None, [self.last(r"-std=.+")])]


def is_input(word: str) -> bool:
    return word == "-" or not word.startswith("-")


def grouped(words: Iterator[str]) -> Iterator[Option]:
    """Each word, together with those after it that are its values."""
    for word in words:
        count = value_count(word)
        values = tuple(itertools.islice(words, count))
        if len(values) < count:
            raise UserError(f"the option {word} lacks its value")
        yield (word, *values)


def _usual_spelling(option: Option) -> Option:
    name, _, joined_value = option[0].partition("=")
    return (SPELLINGS[name] + "".join(option[1:]) + joined_value,) if name in SPELLINGS else option


def parse(argv: Sequence[str], directory: str = ".") -> Command:
    """Parse a command that runs in `directory`, looking through launchers, response files and config files."""
    first = next((i for i, word in enumerate(argv) if Path(word).name not in LAUNCHERS), None)
    if first is None:
        raise UserError("the command names no compiler")
    configured: list[Option] = []
    options: list[Option] = []
    inputs: list[str] = []
    output, links, before_last_input = None, True, 0
    words = expand(argv[first + 1 :], directory)
    for option in map(_usual_spelling, grouped(words)):
        word = option[0]
        if word.startswith("-o") and not word.startswith("-obj"):
            output = "".join(option)[2:]
        elif word == "--" or is_input(word):
            inputs += [f"./{name}" if name.startswith("-") else name for name in words] if word == "--" else [word]
            before_last_input = len(options)
        elif word.startswith("--config=") and "/" in word:  # a bare name is one of the compiler's own files
            configured += map(_usual_spelling, grouped(read_config(Path(directory, word.partition("=")[2]))))
        elif word == "-c":
            links = False
        else:
            options.append(option)
    # A language applies only to the inputs after it.
    options[before_last_input:] = [option for option in options[before_last_input:] if not option[0].startswith("-x")]
    return Command(argv[first], (*configured, *options), tuple(inputs), output, links)
