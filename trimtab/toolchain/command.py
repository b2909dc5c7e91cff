"""Take a compiler's command line apart."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.errors import UserError
from trimtab.toolchain.response_files import expand

LAUNCHERS = {"ccache", "sccache", "buildcache", "distcc", "icecc", "trimtab-cc"}
NO_OBJECT = "it does not compile one source file to an object"
OTHER_LANGUAGE = "it is not a C or C++ file"
SUFFIXES = {".c", ".i", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".ii"}
_HEADERS = {".h", ".hh", ".hpp", ".hxx", ".H"}
_LANGUAGES = {"c", "c++", "cpp-output", "c++-cpp-output"}
_SEPARATE_VALUE = re.compile(
    r"-(o|x|I|D|U|L|l|B|F|T|u|z|MF|MT|MQ|MJ|include|include-pch|imacros|isystem|iquote|idirafter|isysroot"
    r"|iprefix|iwithprefix|iwithprefixbefore|ivfsoverlay|cxx-isystem|target|arch|mllvm|resource-dir"
    r"|X(clang|linker|assembler|preprocessor)|-?serialize-diagnostics|-sysroot|-param|-config|-output"
    r"|mthread-model|meabi|G|e|-include|-include-directory|-define-macro|iframework|working-directory|isystem-after"
    r"|f(debug|file)-compilation-dir|dump(dir|base|base-ext)|gcc-toolchain|rpath|Xarch_.*|aux-info"
    r"|gen-cdb-fragment-path|index-store-path|specs|wrapper)"
)
SIDE_FILES = re.compile(
    r"-(MD|MMD|MP|MG|MV|M[FTQJ].*|Wp,-M.*|-?save-temps.*|-?serialize-diagnostics|ftime-trace.*|-?save-stats.*"
    r"|fsave-optimization-record.*|foptimization-record-.*|fstack-usage|fproc-stat-report.*|Rpass.*"
    r"|-write(-user)?-dependencies|Wa,(-a[cdghilmns]*(=[^,]*)?(,|$))+|fdump-.*|fopt-info.*|fcallgraph-info.*|aux-info.*"
    r"|dump(dir|base|base-ext)|gen-cdb-fragment-path|index-store-path|fdeps-.*|fmodule-output.*)"
)
_FRONT_END = re.compile(
    r"-([IDU].*|x.*|include.*|imacros.*|isystem.*|iquote.*|idirafter.*|std=.*|W(?!a,).*|pedantic.*"
    r"|Xpreprocessor|f(color-diagnostics|diagnostics-.*))"
)
_OTHER_OUTPUT = {"-E", "-S", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-###", "--analyze", "--precompile"}

Option = tuple[str, ...]
"""A flag, with its value if that is a separate word."""


@dataclasses.dataclass(frozen=True)
class Command:
    compiler: str
    options: tuple[Option, ...]
    """Everything but the inputs, -c and -o."""
    inputs: tuple[str, ...]
    output: str | None

    def _last(self, pattern: str) -> str | None:
        words = ("".join(option) for option in reversed(self.options))
        return next((word for word in words if re.fullmatch(pattern, word)), None)

    @property
    def level(self) -> str:
        return self._last(r"-O(\d*|s|z|g|fast)") or "-O0"

    @property
    def uses_lto(self) -> bool:
        return self._last(r"-flto(=.*)?|-fno-lto") not in (None, "-fno-lto")

    @property
    def records_itself(self) -> bool:
        """Whether the object holds the command line."""
        return bool(self._last(r"-[fg]record-(command-line|gcc-switches)|(-Xclang)?-fembed-bitcode(=all)?"))

    @property
    def _language(self) -> str | None:
        stated = self._last(r"-x.+")
        return stated[2:] if stated and stated != "-xnone" else None

    @property
    def is_cxx(self) -> bool:
        if self._language:
            return "c++" in self._language
        return "++" in Path(self.compiler).name or any(Path(name).suffix not in (".c", ".i") for name in self.inputs)

    def object_path(self, directory: str) -> str:
        return os.path.normpath(Path(directory, self.output or f"{Path(*self.inputs[:1]).stem}.o"))

    def obstacle(self, *, any_level: bool = False) -> str | None:
        """Why this command is not one that trimtab can work on, or None if it is."""
        if len(self.inputs) != 1 or any(option[0] in _OTHER_OUTPUT for option in self.options):
            return NO_OBJECT
        language, suffix = self._language, Path(self.inputs[0]).suffix
        if language.endswith("-header") if language else suffix in _HEADERS:
            return NO_OBJECT
        if not (language in _LANGUAGES if language else suffix in SUFFIXES) or self.inputs[0] == "-":
            return OTHER_LANGUAGE
        if self.uses_lto:
            return "it is built with -flto, which leaves inlining to the linker"
        if not any_level and self.level not in ("-Os", "-Oz"):
            return f"it is built at {self.level}, not at -Os or -Oz"
        return None

    def source_flags(self) -> list[str]:
        """The options for compiling the source without writing anything but the output."""
        return [word for option in self.options if not SIDE_FILES.fullmatch(option[0]) for word in option]

    def codegen_flags(self) -> list[str]:
        """The options that still matter once the source has become bitcode."""
        dropped = (SIDE_FILES, _FRONT_END)
        kept = (option for option in self.options if not any(kind.fullmatch(option[0]) for kind in dropped))
        return [word for option in kept for word in option]

    def preprocessed_flags(self) -> list[str]:
        """The options that still matter once the source has been preprocessed."""
        return [*self.codegen_flags(), *filter(None, [self._last(r"-std=.+")])]


def is_input(word: str) -> bool:
    return word == "-" or not word.startswith("-")


def grouped(words: Iterator[str]) -> Iterator[Option]:
    """Each word, together with the next if that is its value."""
    return ((word, next(words, "")) if _SEPARATE_VALUE.fullmatch(word) else (word,) for word in words)


def parse(argv: Sequence[str], directory: str = ".") -> Command:
    """Parse a command that runs in `directory`, looking through launchers and response files."""
    first = next((i for i, word in enumerate(argv) if Path(word).name not in LAUNCHERS), None)
    if first is None:
        raise UserError("the command names no compiler")
    options: list[Option] = []
    inputs: list[str] = []
    output = None
    words = expand(argv[first + 1 :], directory)
    for option in grouped(words):
        word = option[0]
        if word in ("-o", "--output"):
            output = option[-1]
        elif word.startswith(("-o", "--output=")) and not word.startswith("-obj"):
            output = word.removeprefix("--output=").removeprefix("-o")
        elif word == "--":
            inputs.extend(f"./{name}" if name.startswith("-") else name for name in words)
        elif is_input(word):
            inputs.append(word)
        elif word != "-c":
            options.append(option)
    return Command(argv[first], tuple(options), tuple(inputs), output)


def bitcode_input(bitcode: Path, thinlto_index: Path | None = None) -> list[str]:
    """The arguments that name a module. ThinLTO's already holds what it imports."""
    backend = [f"-fthinlto-index={thinlto_index}", "-mllvm", "-thinlto-assume-merged"] if thinlto_index else []
    return [*backend, "-Qunused-arguments", "-x", "ir", str(bitcode)]
