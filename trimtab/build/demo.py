"""Programs that come ready to run. fastText's check trains a small model and compares what it predicts."""

import dataclasses
import random
import shlex
from pathlib import Path

from trimtab.build.projects import FASTTEXT, LUA
from trimtab.build.survey import usable_clang
from trimtab.runtime.files import cache_folder, digest, write_atomically
from trimtab.settings.fields import DEMO

# With one thread, training is deterministic. The first program checked is the plain -Oz one, and what it
# prints is what every later program must print.
_CHECK = """set -e
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" supervised -input "$here/train.txt" -output "$work/model" -thread 1 -dim 16 -epoch 10 -lr 0.5 \\
    -wordNgrams 2 -bucket 2000 -verbose 0
"$1" quantize -input "$here/train.txt" -output "$work/model" -thread 1 -verbose 0
{
    "$1" test "$work/model.bin" "$here/train.txt"
    "$1" predict-prob "$work/model.bin" "$here/train.txt" 2
    "$1" predict-prob "$work/model.ftz" "$here/train.txt"
    cat "$work/model.vec"
} > "$work/printed"
[ -s "$here/expected" ] || cp "$work/printed" "$here/expected"
cmp "$work/printed" "$here/expected"
"""


def _training_text() -> str:
    draw = random.Random(0)
    lines = []
    for line in range(300):
        topic = line % 3
        words = (f"w{draw.randrange(40) + 25 * topic}" for _ in range(12))
        lines.append(f"__label__{topic} {' '.join(words)}\n")
    return "".join(lines)


def prepare_demo(compiler: Path | None = None, level: str = FASTTEXT.level) -> dict[str, str]:
    """Download fastText if need be, and return the settings `source`, `link` and `check`."""
    compiler = compiler or usable_clang()
    folder = cache_folder() / "demo" / digest(str(compiler.resolve()), _CHECK)
    database = dataclasses.replace(FASTTEXT, level=level).write_database(folder, compiler)
    return {"source": str(database), "link": FASTTEXT.link_command(compiler), "check": write_check(folder)}


def prepare_demo_build(workspace: Path) -> dict[str, str]:
    """Likewise for the settings `build` and `check`. Each workspace has a build tree of its own."""
    compiler = usable_clang()
    folder = cache_folder() / "demo" / digest(str(compiler.resolve()), _CHECK, str(workspace))
    return {"build": FASTTEXT.write_makefile(folder, compiler), "check": write_check(folder)}


def write_check(folder: Path) -> str:
    write_atomically(folder / "train.txt", _training_text().encode())
    write_atomically(folder / "check.sh", _CHECK.encode())
    return f"sh {shlex.quote(str(folder / 'check.sh'))} {{output}}"


def prepare_lua(compiler: Path, level: str) -> dict[str, str]:
    """Likewise for Lua, which brings its own tests."""
    folder = cache_folder() / "lua" / digest(str(compiler.resolve()))
    database = dataclasses.replace(LUA, level=level).write_database(folder, compiler)
    check = f"cd {shlex.quote(str(LUA.fetch() / 'third-party/lua54/testes'))} && {{output}} -e_U=true all.lua"
    return {"source": str(database), "link": LUA.link_command(compiler), "check": check}


def is_demo(source: str | None) -> bool:
    return source == DEMO and not Path(DEMO).exists()
