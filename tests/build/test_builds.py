"""Databases as the real build tools write them, and the launcher inside those tools."""

import json
import shutil

import pytest
from command_line import ran, run, trimtab
from helpers import HEADER, SOURCES, publish_at_random, snapshot

from trimtab.build.source import Source
from trimtab.errors import UserError
from trimtab.objects.linked import loadable_size

CMAKE = """cmake_minimum_required(VERSION 3.20)
project(p CXX ASM)
add_custom_command(OUTPUT made.h COMMAND ${CMAKE_COMMAND} -E touch made.h)
include_directories(include ${CMAKE_BINARY_DIR})
add_compile_definitions("PAIR={1, 2}" "GREETING=\\"hé llo\\"")
add_library(parts STATIC left/part.cc right/part.cc emit.cc start.s)
target_precompile_headers(parts PRIVATE include/sample.h)
add_executable(app main.cc "dé ux.cc" made.h)
add_executable(tool tool.cc "dé ux.cc" made.h)
target_compile_definitions(tool PRIVATE TOOL)
target_link_libraries(app parts)
target_link_libraries(tool parts)
"""
MESON = """project('p', 'cpp', default_options: ['buildtype=minsize'])
add_project_arguments('-DPAIR={1, 2}', '-DGREETING="hé llo"', language: 'cpp')
executable('app', 'left/part.cc', 'right/part.cc', 'emit.cc', 'main.cc', 'dé ux.cc',
           include_directories: 'include', cpp_pch: 'pch/all.hpp')
"""
MAKEFILE = """app: left/part.o right/part.o emit.o main.o
\t$(CXX) $^ -o $@
%.o: %.cc
\tcd $(@D) && $(CXX) @"$(CURDIR)/flags.rsp" -I"$(CURDIR)/include" -MMD -MF $(*F).d -c $(<F) -o $(@F)
"""
TWICE = """#include "sample.h"
#include "made.h"
int pair[] = PAIR;
const char *greeting = GREETING;
#ifdef TOOL
int two(int x) { return once<1>(x) + once<2>(x) + shared(x); }
#else
int two(int x) { return once<3>(x) - both<4>(x) + once<5>(x); }
#endif
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {name: f'#include "sample.h"\n{code}\n' for name, code in SOURCES.items()} | {
        "include/sample.h": HEADER,
        "pch/all.hpp": '#include "sample.h"\n',
        "dé ux.cc": TWICE,
        "tool.cc": "int two(int);\nint main(int n, char **) { return two(n); }\n",
        "start.s": '.section .note.GNU-stack,"",@progbits\n',
        "CMakeLists.txt": CMAKE,
        "meson.build": MESON,
        "Makefile": MAKEFILE,
        "flags.rsp": "-Oz '-DPAIR={1, 2}'\r\n",
    }
    folder = tmp_path / "mon été"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    return folder


def configure(project, *options):
    tools = "-DCMAKE_CXX_COMPILER=clang++-22", "-DCMAKE_ASM_COMPILER=clang-22", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    ran("cmake", "-GNinja", "-B", "build", "-DCMAKE_BUILD_TYPE=MinSizeRel", *tools, *options, cwd=project)
    return project / "build"


def reasons(source, folder, **options):
    corpus = Source(source, **options).extract(folder, jobs=2, time_limit=60)
    return {module.name: module.skipped for module in corpus.modules}


def assert_built(objects, tmp_path):
    assert len(objects) >= 4
    for path, code in objects.items():
        (tmp_path / "expected.o").write_bytes(code)
        assert loadable_size(path) == loadable_size(tmp_path / "expected.o"), path


def test_cmake_with_ninja(project, tmp_path):
    build = configure(project)
    unbuilt = reasons(build, tmp_path / "corpus")
    assert "'made.h' file not found" in unbuilt["dé ux.cc"]
    with pytest.raises(UserError, match="run the build once first"):
        reasons(build, tmp_path / "corpus", objects=["parts.dir"])

    ran("ninja", cwd=build)
    before = snapshot(project)
    skipped = [name for name, reason in reasons(build, tmp_path / "corpus").items() if reason]
    assert [name.rpartition("/")[2] for name in sorted(skipped)] == ["cmake_pch.hxx.cxx", "start.s"]
    assert snapshot(project) == before

    objects = publish_at_random(build, tmp_path / "workspace")
    configure(project, "-DCMAKE_CXX_COMPILER_LAUNCHER=trimtab-cc;ccache")
    assert "warning" not in ran("ninja", cwd=build, TRIMTAB_WORKSPACE=tmp_path / "workspace")
    assert {path: path.read_bytes() for path in objects} == objects
    assert len([path for path in objects if path.name == "dé_ux.cc.o"]) == 2


def test_meson(project, tmp_path):
    (project / "made.h").touch()
    ran("meson", "setup", "build", cwd=project, CXX="trimtab-cc ccache clang++-22")
    ran("ninja", cwd=project / "build")
    objects = publish_at_random(project / "build", tmp_path / "workspace")
    assert len(objects) == 5
    ran("ninja", "clean", cwd=project / "build")
    assert "warning" not in ran("ninja", cwd=project / "build", TRIMTAB_WORKSPACE=tmp_path / "workspace")
    assert_built(objects, tmp_path)


@pytest.mark.parametrize("launcher", ["", "ccache", "trimtab-cc"])
def test_make_with_bear(project, tmp_path, launcher):
    ran("bear", "--", "make", "-j4", f"CXX={launcher} clang++-22", cwd=project)
    assert reasons(project, tmp_path / "corpus") == dict.fromkeys(SOURCES)
    objects = publish_at_random(project, tmp_path / "workspace")
    moved = project.rename(tmp_path / "moved")
    workspace = (tmp_path / "workspace").rename(tmp_path / "moved workspace")
    ran("make", "-B", "-j4", "CXX=trimtab-cc clang++-22", cwd=moved, TRIMTAB_WORKSPACE=workspace)
    assert {path: (moved / path.relative_to(project)).read_bytes() for path in objects} == objects


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["left"], ["left/part.cc"]),
        (["part.cc", "!right/*"], ["left/part.cc"]),
        (["!*part*", "!./main.cc"], ["emit.cc", "a[1].cc"]),
        (["3.o", "a[1].cc"], ["main.cc", "a[1].cc"]),
        (["my project/emit.cc"], ["emit.cc"]),
    ],
)
def test_objects_are_picked_by_pattern(sample, tmp_path, patterns, names):
    sample.add("a[1].cc", "int a;")
    assert list(reasons(sample.database, tmp_path / "corpus", objects=patterns, start=tmp_path)) == names


def test_folders_above_the_project_match_no_pattern(sample, tmp_path):
    sample.extract(tmp_path / "corpus").save()
    for source in (sample.database, tmp_path / "corpus"):
        with pytest.raises(UserError, match="matches no source"):
            Source(source, objects=["!*project*"])
    with pytest.raises(UserError, match="would delete"):
        reasons(source, source, objects=["main.cc"])


def test_build_that_is_mostly_out_of_reach_is_told_so(sample):
    assert Source(sample.database).warning is None
    for entry in sample.entries[1:]:
        entry["arguments"].insert(1, "-flto")
    sample.save()
    assert Source(sample.database).warning.startswith("Only 1 of 4 C and C++ files can be optimised")


def test_gccs_precompiled_header_from_meson_goes_into_the_module(project, tmp_path):
    (project / "made.h").touch()
    ran("meson", "setup", "build", cwd=project, CXX="g++")
    ran("ninja", cwd=project / "build")
    corpus = Source(project / "build", with_gcc=True).extract(tmp_path / "corpus", jobs=2, time_limit=60)
    assert len(corpus.usable) == 5
    ran("g++", "-c", "-x", "c++-cpp-output", corpus.folder / corpus.usable[0].file, cwd=tmp_path)


def test_several_programs_are_named_as_the_cause(sample, tmp_path):
    sample.add("tool.cc", "int main() {}")
    done = trimtab("optimize", sample.folder, "--workspace", tmp_path / "w", "--link", sample.link)
    assert done.returncode == 2
    assert "main.cc and tool.cc both define main. Name the objects of one program with --objects." in done.stderr


def test_other_tools_are_never_run_and_their_objects_are_linked(sample, tmp_path):
    sample.write("tool", "#!/bin/sh\ntouch ran\n")
    (sample.folder / "tool").chmod(0o755)
    sample.build()
    shutil.copy(sample.folder / "2.o", sample.folder / "asm.o")
    entry = {"directory": str(sample.folder), "file": "a.asm", "command": "./tool -f elf64 a.asm -o asm.o"}
    sample.entries.append(entry)
    sample.save()
    corpus = sample.extract(tmp_path / "corpus")
    assert (corpus.folder / corpus.modules[-1].file).read_bytes() == (sample.folder / "asm.o").read_bytes()
    assert not list(tmp_path.rglob("ran"))


def test_unknown_launcher_is_named(sample):
    for entry in sample.entries:
        entry["arguments"].insert(0, "wrapper")
    sample.save()
    with pytest.raises(UserError, match="wrapper is no compiler or launcher that trimtab knows"):
        Source(sample.database)


def test_shell_never_sees_a_name(sample, tmp_path):
    sample.add("$(touch ran);`touch ran`.cc", "int odd;")
    sample.entries[0]["arguments"][:0] = ["env", "CCACHE_BASEDIR=/", "sccache"]
    sample.save()
    printed = run("trimtab", "extract", sample.folder, "--out", tmp_path / "corpus", "--json", cwd=tmp_path).stdout
    assert json.loads(printed) == {"modules": 5, "skipped": []}
    assert not list(tmp_path.rglob("ran"))
