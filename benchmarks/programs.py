"""The four programs that the benchmarks build, each with a check that runs it."""

import dataclasses
import shlex
from pathlib import Path

from benchmarks.common import WORK
from trimtab.demo import prepare_demo
from trimtab.files import write_atomically
from trimtab.projects import Project
from trimtab.toolchain.survey import usable_clang

_CHECKS = Path(__file__).with_name("checks")

LUA = Project(
    "Lua",
    "lupa",
    "2.8",
    "d8022641b9ec8ecf2c5ecbe9f47e5a70e0b87c4b5ae921b92cb02a638e0acd08",
    ("third-party/lua54/l*.c", "!third-party/lua54/ltests.c"),
    ("-DLUA_USE_LINUX",),
    "-lm -ldl",
)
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
        project, database = LUA, LUA.write_database(folder, clang)
        check = f"cd {_words(LUA.fetch() / 'third-party/lua54/testes')} && {{output}} -e_U=true all.lua"
    elif name == LIBSASS.name:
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
