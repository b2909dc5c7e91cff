"""The four programs that the benchmarks build, each with a check that runs it."""

import dataclasses
import shlex
from pathlib import Path

from benchmarks.common import WORK
from trimtab.build.demo import prepare_demo, prepare_lua
from trimtab.build.projects import LUA, Project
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

NAMES = ("fastText", LIBSASS.name, SENTENCEPIECE.name, LUA.name)
CXX_NAMES = NAMES[:3]


def prepare(name: str) -> dict[str, str]:
    """The settings `source`, `link` and `check` of one program."""
    clang, folder = usable_clang(), WORK / "programs" / name
    same_output = ["sh", _CHECKS / "same_output.sh", folder / "expected"]
    if name == LUA.name:
        return prepare_lua(clang, LUA.level)
    if name == LIBSASS.name:
        project, database = LIBSASS, LIBSASS.write_database(folder, clang, _CHECKS / "sass_driver.c")
        check = f"{_words(*same_output)} {{output}} {_words(_CHECKS / 'style.scss')}"
    elif name == SENTENCEPIECE.name:
        macros = dict.fromkeys(("PACKAGE", "PACKAGE_STRING"), "sentencepiece") | {"VERSION": SENTENCEPIECE.version}
        write_atomically(folder / "config.h", "".join(f'#define {k} "{v}"\n' for k, v in macros.items()).encode())
        project = dataclasses.replace(SENTENCEPIECE, flags=(*SENTENCEPIECE.flags, f"-I{folder}"))
        database, text = project.write_database(folder, clang), project.fetch() / "test" / "botchan.txt"
        check = f"{_words(*same_output, 'sh', _CHECKS / 'sentencepiece.sh')} {{output}} {_words(text)}"
    else:
        return prepare_demo()
    return {"source": str(database), "link": project.link_command(clang), "check": check}


def _words(*words: object) -> str:
    return shlex.join(map(str, words))
