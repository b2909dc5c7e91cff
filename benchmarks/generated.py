"""A generated C++ program of any number of small modules."""

import os
import random
import shlex
import subprocess
from pathlib import Path

from benchmarks.common import LAUNCHER
from trimtab.build.database import DATABASE, read_database
from trimtab.build.link import Linker
from trimtab.build.projects import SIZE_FLAGS, cxx
from trimtab.build.survey import usable_clang
from trimtab.runtime.files import write_atomically, write_json

_HEADER = """int emit(int);
template <int N> int mix(int x) { return emit(x + N) ^ emit(N); }
template <int N> int fold(int x) { for (int i = 0; i < x % 3; i++) x += emit(i * N); return mix<N>(x); }
"""
_MAIN = """extern "C" int printf(const char *, ...);
int emit(int x) { return x % 1000 * 7 + 1; }
int part0(int);
int main(int n, char **) { printf("%d\\n", part0(n)); }
"""


def generate(folder: Path, modules: int) -> list[str]:
    """Write the program, and return the source and the options that optimise it."""
    chance, compiler = random.Random(0), str(cxx(usable_clang()))
    sources = {"main.cc": _MAIN}
    for number in range(modules - 1):
        # Templates are drawn from a pool that grows with the program, so each has a few users at any size.
        calls = [f"{chance.choice(('mix', 'fold'))}<{chance.randrange(3 * modules)}>(x)" for _ in range(3)]
        children = [f"part{child}" for child in (2 * number + 1, 2 * number + 2) if child < modules - 1]
        declared = "".join(f"int {child}(int);\n" for child in children)
        body = " ^ ".join([*calls, *(f"{child}(x + 1)" for child in children)])
        sources[f"part{number}.cc"] = f"{_HEADER}{declared}int part{number}(int x) {{ return {body}; }}\n"
    for name, text in sources.items():
        write_atomically(folder / name, text.encode())
    write_json(
        folder / DATABASE,
        [
            {"directory": str(folder), "file": name, "arguments": [compiler, *SIZE_FLAGS, "-c", name]}
            for name in sources
        ],
    )
    check = shlex.join(["sh", str(Path(__file__).with_name("checks") / "same_output.sh"), str(folder / "expected")])
    return [
        str(folder),
        "--link",
        f"{compiler} {{objects}} -Wl,--gc-sections -o {{output}}",
        "--check",
        f"{check} {{output}}",
    ]


def built_size(options: list[str], workspace: Path) -> int:
    """Of a checked build through the launcher. `options` are what `generate` gave."""
    source, objects = Path(options[0]), []
    for entry in read_database(source / DATABASE):
        environment = os.environ | {"TRIMTAB_WORKSPACE": str(workspace)}
        subprocess.run([LAUNCHER, *entry.argv], cwd=source, env=environment, check=True)
        objects.append(Path(entry.source).with_suffix(".o"))
    linker = Linker(options[2], options[4], source)
    size = linker.link(objects, source / "program", 60)
    linker.check(objects, source / "program", 60)
    return size
