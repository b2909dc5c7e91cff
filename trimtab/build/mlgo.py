"""Read and write MLGO's corpus folders, where a module is NAME.bc, NAME.cmd and, for ThinLTO, NAME.thinlto.bc.

NAME.cmd holds the arguments of `clang -cc1`. They are read as a command for clang's driver, which is what
the rest of trimtab speaks, and are written by asking the driver what it would run.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import pydantic

from trimtab.build import survey
from trimtab.build.corpus import ATTACHMENT, Corpus, Module, file_within
from trimtab.build.database import MAX_COMMAND, Entry
from trimtab.errors import UserError, first_error
from trimtab.runtime.commands.options import Trait, traits_of
from trimtab.runtime.files import is_marked, read_json, write_atomically, write_json
from trimtab.runtime.process import run

DESCRIPTION = "corpus_description.json"
_SUFFIXES = (".bc", ".thinlto.bc")
_PLACEHOLDER = "<UNSPECIFIED>"
_SIGNATURE = {"written_by": "trimtab"}
_TIME_LIMIT = 30

# What names the original compile's files, or serves only its front end.
_DROPPED_WITH_VALUE = re.compile(
    r"-(o|x|I|D|U|MT|include|include-pch|i[a-z]+(system|quote|after|root)|isystem|iquote|internal-.*|resource-dir"
    r"|main-file-name|(module-)?dependency-(file|dir)|split-dwarf-(file|output)|opt-record-.*"
    r"|(serialize-diagnostic|stack-usage|header-include|diagnostic-log)-file|dumpdir|-?i?vfsoverlay)"
)
_DROPPED = re.compile(
    r"-(cc1|S|emit-(obj|llvm-bc)|fembed-bitcode=.*|fthinlto-index=.*|sys-header-deps|MP|ftime-trace.*)"
)
_DROPPED_LLVM = re.compile(r"-(lto-embed-bitcode=.*|thinlto-assume-merged|enable-ml-inliner=.*)")
_MANGLED = re.compile(rb"_Z[NKSTL]*\d+[A-Za-z_]")


class _Description(pydantic.BaseModel):
    modules: list[str] = pydantic.Field(min_length=1)
    has_thinlto: bool = False
    global_command_override: list[str] | None = None


def _describe(path: Path) -> _Description:
    try:
        description = _Description.model_validate(read_json(path))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path} does not describe a corpus. {' '.join(map(str, first['loc']))}: {first['msg']}."
        ) from None
    override, first_command = description.global_command_override, path.parent / f"{description.modules[0]}.cmd"
    if _PLACEHOLDER in (override or ()) or (override == [] and not first_command.exists()):
        raise UserError(
            f'{path} has only a placeholder for "global_command_override". Set it to the arguments of'
            ' clang -cc1, such as ["-cc1", "-triple", "x86_64-linux-gnu", "-Oz"].'
        )
    return description


def _for_driver(arguments: Sequence[str], has_thinlto: bool) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if word == "-triple":
            yield f"--target={next(words, '')}"
        elif word == "-mllvm":
            yield from () if _DROPPED_LLVM.fullmatch(value := next(words, "")) else (word, value)
        elif _DROPPED_WITH_VALUE.fullmatch(word):
            next(words, "")
        elif Trait.READS_FILE in traits_of(word):  # the corpus does not hold that file
            continue
        elif word.startswith("-flto"):
            yield from () if has_thinlto else ("-flto",)
        elif word == "-no-integrated-as":
            yield "-fno-integrated-as"
        elif word.startswith("-O"):
            yield word
        elif word and not _DROPPED.fullmatch(word):
            yield from ("-Xclang", word)


def _arguments(folder: Path, name: str) -> list[str]:
    path = file_within(folder, f"{name}.cmd")
    if path.stat().st_size > MAX_COMMAND:
        raise UserError(f"{path} holds over {MAX_COMMAND:,} characters, and cannot be a command.")
    arguments = os.fsdecode(path.read_bytes()).rstrip("\n").split("\0")
    if arguments[0] != "-cc1":
        raise UserError(f"{path} should hold arguments parted by NUL, with -cc1 first.")
    return arguments


def _maker(bitcode: bytes) -> str:
    """The installed clang that wrote this bitcode, or else the first that can be advised."""
    makers = (c.path for c in survey.installed("clang") if c.default_slot and c.version.encode() in bitcode)
    return next(makers, None) or str(survey.usable_clang())


def read_corpus(folder: Path) -> list[Entry]:
    """Each module as the compile of its source, for which its bitcode stands in."""
    folder, entries, compiler = folder.absolute(), [], ""
    description = _describe(folder / DESCRIPTION)
    for name in dict.fromkeys(description.modules):
        stored = tuple(file_within(folder, name + suffix) for suffix in _SUFFIXES[: 1 + description.has_thinlto])
        arguments = description.global_command_override or _arguments(folder, name)
        compiler, source = compiler or _maker(stored[0].read_bytes()), folder / name
        if "-main-file-name" in arguments[:-1]:
            source = source.parent / Path(arguments[arguments.index("-main-file-name") + 1]).name
        # The driver gives that option to C++ alone. A command for bitcode has no language.
        is_cxx = "-fdeprecated-macro" in arguments or (
            source.suffix != ".c" and bool(_MANGLED.search(stored[0].read_bytes()))
        )
        flags = (*_for_driver(arguments, description.has_thinlto), "-x", "c++" if is_cxx else "c")
        argv = (compiler, *flags, "-c", str(source), "-o", str(folder / name))
        entries.append(Entry(name, str(folder), str(source), argv, stored))
    return entries


def _cc1_arguments(module: Module, bitcode: Path, more_flags: Sequence[str]) -> list[str]:
    language = ("-Xclang", "-fdeprecated-macro") if module.is_cxx else ()
    flags = [flag for flag in module.flags if not flag.endswith(ATTACHMENT)]
    argv = [
        module.compiler,
        "-###",
        *flags,
        *more_flags,
        *language,
        "-w",
        "-fintegrated-as",
        "-c",
        "-x",
        "ir",
        str(bitcode),
    ]
    printed = run(argv, _TIME_LIMIT, "/").output
    line = next((line for line in printed.splitlines() if '"-cc1"' in line), None)
    if line is None:
        raise UserError(f"{module.compiler} gives no command for {module.name}: {first_error(printed)}.")
    arguments = shlex.split(line)[1:-3]  # without the compiler and `-x ir PATH`
    output = arguments.index("-o")
    del arguments[output : output + 2]
    arguments[arguments.index("-main-file-name") + 1] = Path(module.source).name
    return arguments


def is_written_by_us(folder: Path) -> bool:
    return is_marked(folder / DESCRIPTION, _SIGNATURE)


def write_corpus(corpus: Corpus, folder: Path, jobs: int, more_flags: Sequence[str] = ()) -> None:
    """Of the modules that can be advised."""
    if (folder / DESCRIPTION).exists() and not is_written_by_us(folder):
        raise UserError(f"{folder} holds a corpus that trimtab did not write. Name another folder.")
    modules = [module for module in corpus.usable if not module.preprocessed]
    for module in modules:
        if (name := PurePosixPath(module.name)).is_absolute() or ".." in name.parts:
            raise UserError(f"The module name {module.name} would reach outside {folder}.")

    def write(module: Module) -> None:
        paths = [(corpus.folder / name).absolute() for name in module.files]
        for path, suffix in zip(paths, _SUFFIXES, strict=False):
            write_atomically(folder / f"{module.name}{suffix}", path.read_bytes())
        arguments = _cc1_arguments(module, paths[0], more_flags)
        write_atomically(folder / f"{module.name}.cmd", os.fsencode("\0".join(arguments)))

    with ThreadPoolExecutor(jobs) as threads:
        list(threads.map(write, modules))
    names, has_thinlto = [module.name for module in modules], any(module.thinlto for module in modules)
    write_json(folder / DESCRIPTION, {"modules": names, "has_thinlto": has_thinlto} | _SIGNATURE)
