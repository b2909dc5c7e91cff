"""The programs that the benchmarks build, each with a check that runs it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import WORK
from trimtab.build.demo import prepare_demo, prepare_lua
from trimtab.build.projects import FASTTEXT, LUA, Project
from trimtab.build.survey import usable_clang
from trimtab.runtime.files import write_atomically

_CHECKS = Path(__file__).with_name("checks")

LIBSASS = Project(
    "LibSass",
    "libsass",
    "0.23.0",
    "6f209955ede26684e76912caf329f4ccb57e4a043fd77fe0e7348dd9574f1880",
    ("libsass/src/**/*.cpp", "libsass/src/cencode.c"),
    ("-Ilibsass/include",),
    "-ldl",
)
SENTENCEPIECE = Project(
    "SentencePiece",
    "sentencepiece",
    "0.2.0",
    "a52c19171daaf2e697dc6cbe67684e0fa341b1248966f6aebb541de654d15843",
    (
        "sentencepiece/**/*.cc",
        "!sentencepiece/src/*_test.cc",
        "!sentencepiece/src/test*.cc",
        "!sentencepiece/src/*_main.cc",
        "sentencepiece/src/spm_train_main.cc",
    ),
    (
        *(f"-Isentencepiece/{part}" for part in (".", "src", "src/builtin_pb", "third_party/protobuf-lite")),
        "-DHAVE_PTHREAD=1",
        "-D_USE_INTERNAL_STRING_VIEW",
    ),
    "-pthread",
)
DUKTAPE = Project(
    "Duktape",
    "dukpy",
    "0.5.0",
    "079fe2d65ac5e24df56806c6b4e1a26f92bb7f13dc764f4fb230a6746744c1ad",
    ("src/duktape/duktape.c",),
    ("-Isrc/duktape",),
    "-lm",
)
HIGHS = Project(
    "HiGHS",
    "highspy",
    "1.9.0",
    "d9765753991c7a4d9bc8815a75fc4df6f5c58b50117e391e2c494cdf0eb1ed13",
    ("src/*/**/*.cpp", "src/ipm/**/*.cc", "src/*/**/*.c", "extern/filereaderlp/reader.cpp", "!src/interfaces/*"),
    ("-Isrc", "-Iextern"),
    "-pthread",
    "-O3",  # as its own release build has it
)
_HIGHS_CONFIGURATION = {
    **dict.fromkeys(("FAST_BUILD", "CUPDLP_CPU", "HIGHS_HAVE_MM_PAUSE", "HIGHS_HAVE_BUILTIN_CLZ"), ""),
    **dict.fromkeys(("CMAKE_BUILD_TYPE", "HIGHS_GITHASH", "HIGHS_DIR"), '""'),
    **dict(zip(("HIGHS_VERSION_MAJOR", "HIGHS_VERSION_MINOR", "HIGHS_VERSION_PATCH"), "190", strict=True)),
}

NAMES = ("fastText", LIBSASS.name, SENTENCEPIECE.name, LUA.name)
CXX_NAMES = NAMES[:3]
WHOLE_BUILD_NAMES = (*NAMES, DUKTAPE.name)
ALL_NAMES = (*WHOLE_BUILD_NAMES, HIGHS.name)
"""The last takes an hour, so a benchmark must be asked for it."""


class Described(NamedTuple):
    project: Project
    more_sources: tuple[Path, ...]
    check: str


def described(name: str) -> Described:
    folder = WORK / "programs" / name
    folder.mkdir(parents=True, exist_ok=True)
    same_output = ["sh", _CHECKS / "same_output.sh", folder / "expected"]
    if name == LUA.name:
        return Described(LUA, (), prepare_lua(usable_clang(), LUA.level)["check"])
    if name == LIBSASS.name:
        check = f"{_words(*same_output)} {{output}} {_words(_CHECKS / 'style.scss')}"
        return Described(LIBSASS, (_CHECKS / "sass_driver.c",), check)
    if name == DUKTAPE.name:
        check = f"{_words(*same_output)} {{output}} {_words(_CHECKS / 'script.js')}"
        return Described(DUKTAPE, (_CHECKS / "duktape_driver.c",), check)
    if name == HIGHS.name:
        _write_macros(folder / "HConfig.h", _HIGHS_CONFIGURATION)
        check = f"{_words(*same_output)} {{output}} {_words(_CHECKS / 'depots.lp')}"
        return Described(HIGHS.with_flags(f"-I{folder}"), (_CHECKS / "highs_driver.cc",), check)
    if name == SENTENCEPIECE.name:
        macros = dict.fromkeys(("PACKAGE", "PACKAGE_STRING"), "sentencepiece") | {"VERSION": SENTENCEPIECE.version}
        _write_macros(folder / "config.h", {macro: f'"{value}"' for macro, value in macros.items()})
        text = SENTENCEPIECE.fetch() / "test" / "botchan.txt"
        check = f"{_words(*same_output, 'sh', _CHECKS / 'sentencepiece.sh')} {{output}} {_words(text)}"
        return Described(SENTENCEPIECE.with_flags(f"-I{folder}"), (), check)
    return Described(FASTTEXT, (), prepare_demo()["check"])


def prepare(name: str) -> dict[str, str]:
    """The settings `source`, `link` and `check` of one program."""
    clang, (project, more_sources, check) = usable_clang(), described(name)
    database = project.write_database(WORK / "programs" / name, clang, *more_sources)
    return {"source": str(database), "link": project.link_command(clang), "check": check}


def _write_macros(header: Path, macros: Mapping[str, str]) -> None:
    write_atomically(header, "".join(f"#define {macro} {value}\n" for macro, value in macros.items()).encode())


def _words(*words: object) -> str:
    return shlex.join(map(str, words))
