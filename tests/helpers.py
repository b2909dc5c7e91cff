"""A small C++ project, and ways to build it."""

import dataclasses
import json
import random
import shlex
import socket
import sys
import time
from pathlib import Path

import psutil
from command_line import run, ticking, trimtab

from trimtab.build.source import Source
from trimtab.collect.requests import Compile
from trimtab.objects.linked import loadable_size
from trimtab.pipeline import optimize as optimizing
from trimtab.pipeline import tune_flags
from trimtab.pipeline.host import Host
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Explore
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.models import FlagSettings
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.folder import Workspace
from trimtab.workspace.publish import Choice, Result, publish
from trimtab.workspace.state import SavedState

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent
BARE_PYTHONS = [ROOT / ".tools" / f"python-{version}" / "bin" / "python3" for version in ("3.9", "3.15")]
"""`make test` installs them, with no packages."""
FLAGS = ["-Oz", "-ffunction-sections", "-fdata-sections", "-Iinclude"]

# -Oz keeps each `once<N>` as a function, though it has one caller. `shared` has a caller in two modules.
HEADER = """#pragma once
extern "C" int printf(const char *, ...);
int emit(int);
inline int twice(int x) { return 2 * x; }
template <int N> int once(int x) { return emit(twice(x) + N) ^ emit(N); }
template <int N> int both(int x) { return emit(x + N) + N; }
inline int shared(int x) {
  for (int i = 0; i < x % 7; i++) x += emit(x * i) + emit(i);
  return (emit(x) + emit(x + 9)) ^ emit(x - 1) ^ emit(x / 3) ^ emit(x % 5);
}
int left(int), right(int);
"""
SOURCES = {
    "left/part.cc": "int left(int x) { return both<1>(once<1>(x) + once<2>(x) + once<3>(x) + shared(x)); }",
    "right/part.cc": "int right(int x) { return both<1>(once<4>(x) - once<5>(x) + shared(x) - shared(-x)); }",
    "emit.cc": "int emit(int x) { return x % 1000 * 7 + 1; }\nint unused(int x) { return emit(x) * emit(x + 1); }",
    "main.cc": 'int main(int n, char **) { printf("%d\\n", left(n) + right(n) + once<6>(n) + shared(n)); }',
}


class Sample:
    def __init__(self, folder, compiler="clang++-22", flags=FLAGS):
        self.folder, self.compiler, self.flags = folder, compiler, flags
        self.database = folder / "compile_commands.json"
        self.link = "clang++-22 {objects} -Wl,--gc-sections -o {output}"
        self.entries = []
        self.write("include/sample.h", HEADER)
        for name, code in SOURCES.items():
            self.add(name, f'#include "sample.h"\n{code}\n')

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def add(self, name, text, *flags):
        self.write(name, text)
        arguments = [self.compiler, *self.flags, *flags, "-c", name, "-o", f"{len(self.entries)}.o"]
        self.entries.append({"directory": str(self.folder), "file": name, "arguments": arguments})
        self.save()

    def save(self):
        self.database.write_text(json.dumps(self.entries))

    def extract(self, folder):
        return Source(self.database).extract(folder, jobs=2, time_limit=60)

    def requests(self, folder, advisor, traced=False, **options):
        build = Source(self.database, **options)
        units = build.units(build.extract(folder, jobs=2, time_limit=60))
        return [Compile(unit, Advice(inlining=advisor), traced) for unit in units.values()]

    def build(self, *launcher, **variables):
        """Compile and link as the user would. Returns the program's size and what it prints."""
        for entry in self.entries:
            done = run(*launcher, *entry["arguments"], cwd=self.folder, **variables)
            assert (done.returncode, done.stderr) == (0, "")
        objects = [entry["arguments"][-1] for entry in self.entries]
        run("clang++-22", *objects, "-Wl,--gc-sections", "-o", "program", cwd=self.folder).check_returncode()
        return loadable_size(self.folder / "program"), run(self.folder / "program").stdout


def compiled(request):
    return request.run(60)


def advised(request, **changes):
    return dataclasses.replace(request, advice=dataclasses.replace(request.advice, **changes))


def publish_at_random(source, folder, seed=3, **options):
    """Make a workspace of random trajectories, which no policy would repeat. Returns the objects by their paths."""
    build, policy, workspace = Source(source, **options), Policy.load(PRETRAINED_POLICY), Workspace(folder)
    corpus, choices, objects = build.extract(workspace.corpus, jobs=2, time_limit=60), [], {}
    for number, unit in enumerate(build.units(corpus).values()):
        result = compiled(Compile(unit, Advice(inlining=Explore(policy, seed + number, epsilon=1.0)), traced=False))
        choices.append(Choice.of(unit, result))
        objects[Path(unit.query.output)] = result.object_code
    SavedState(folder / "workspace.json").save()
    publish(folder, Result(choices, {"inlining": policy}, {"optimized_bytes": seed}))
    return objects


def with_only(python):
    """The environment of a machine that has the compilers and this Python, and no trimtab."""
    return {"PATH": f"{python.parent}:/usr/bin:/bin", "PYTHONNOUSERSITE": 1, "TRIMTAB_WORKSPACE": ""}


def faulty_compiler(path, fault):
    """Real clang, except that it runs the shell code `fault` when advised on a module marked with MARK."""
    path.write_text(f'#!/bin/sh\ncase "$*" in *{MARK}*channel-base*|*channel-base*{MARK}*) {fault};; esac\n'
                    'exec clang++-22 "$@"\n')  # fmt: skip
    path.chmod(0o755)
    return str(path)


MARK = "-frandom-seed=faulty"
WORDS = """#include <map>
#include <vector>
std::map<int, std::vector<long>> table;
int count(int key) { table[key].push_back(key); return table.size(); }
static int counted = count(1);
"""


def objects(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.o"))]


def snapshot(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def eventually(condition, seconds=30):
    for _ in range(seconds * 5):
        if condition():
            return True
        time.sleep(0.2)
    return False


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def crowded(name, seed, values=18):
    """A function that keeps more values alive than there are registers."""
    chance = random.Random(seed)
    lines = [f"long v{i} = p[{i}];" for i in range(values)] + ["while (n-- > 0) {"]
    for _ in range(values):
        a, b, c = (f"v{chance.randrange(values)}" for _ in range(3))
        step = chance.choice(
            [f"{a} += emit({b}) * {c};", f"{a} ^= {b} >> ({c} & 7);", f"p[{a} & 7] = {b} / ({c} | 1);"]
        )
        lines.append(f"if ({b} & 1) {step}" if chance.random() < 0.4 else step)
    body = "\n".join([*lines, "}", f"return {' ^ '.join(f'v{i}' for i in range(values))};"])
    return f"long {name}(long *p, int n) {{\n{body.replace('long v', 'unsigned long v')}\n}}\n"


class Crowded(Sample):
    """The sample, with modules that keep the register allocator busy."""

    def __init__(self, folder, compiler="clang++-22", modules=3, level="-Oz"):
        super().__init__(folder, compiler, [level, *FLAGS[1:]])
        names = [f"busy{module}_{part}" for module in range(modules) for part in range(3)]
        for module in range(modules):
            own = "".join(crowded(name, name) for name in names[3 * module : 3 * module + 3])
            self.add(f"busy{module}.cc", f'#include "sample.h"\n{own}int last{module}(int x) {{ return twice(x); }}\n')
        declared = "".join(f"long {name}(long *, int);\n" for name in names)
        calls = " ^ ".join(f"{name}(p, 5)" for name in names)
        start = f'long p[32]; for (int i = 0; i < 32; i++) p[i] = i * i + n; printf("%ld\\n", {calls});'
        main = SOURCES["main.cc"].replace("{ ", f"{{ {start} ", 1)
        self.write("main.cc", f'#include "sample.h"\n{declared}{main}\n')


def optimize(sample, workspace, *options, rounds=1, server=None):
    """Rounds end the run and not the clock, so that a busy machine does the same work."""
    options = ("--workspace", workspace, "--budget", "1h", "--rounds", rounds, "--json", *options)
    done = trimtab("optimize", sample.folder, *options, cwd=sample.folder, server=server)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"progress": done.stderr}


def in_process(sample, workspace, host=None, **options):
    """A run without Prefect. Unless told otherwise, it has one round of search and no agent."""
    given = {"source": str(sample.folder), "workspace": str(workspace), "directory": str(sample.folder)}
    settings = OptimizeSettings(**given | {"budget": "1h", "rounds": 1, "agent": "bc"} | options)
    return optimizing.optimize(settings, host or Host(clock=ticking()))


def flags_in_process(sample, workspace, host=None, **options):
    given = {"sources": [str(sample.folder)], "workspace": str(workspace), "directory": str(sample.folder)}
    return tune_flags.tune_flags(FlagSettings(**given | options), host or Host(clock=ticking()))


def link_and_check(sample):
    _, link, _, check = checked(sample)
    return {"link": link, "check": check}


def checked(sample):
    return "--link", sample.link, "--check", f'[ "$({{output}})" = {shlex.quote(sample.build()[1].strip())} ]'
