"""The launcher never changes what a command means, and the corpus is the code as the build sees it."""

import json
import os
import subprocess

import pytest
from command_line import ran, run
from scenarios import CASES, TEMPLATES, Project, files_in, report_of, size_of

LINK = ("--link", "clang++-22 {objects} -Wl,--gc-sections -o {output}")
PROFILE = "_Z1ai:100:10\n 0: 10\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "clang++-22 -Oz -ffunction-sections", TEMPLATES)


def extracted(project, out):
    return json.loads(run("trimtab", "extract", project.folder, "--out", out, "--json").stdout)


@pytest.mark.parametrize(
    "option", ["--std c11", "--stdlib libstdc++", "--rtlib libgcc", "-iwithsysroot x", "-Xanalyzer x"]
)
def test_value_of_an_option_is_no_input(project, tmp_path, option):
    ran("trimtab-cc", "clang-22", "-Oz", *option.split(), "many_calls.c", "-o", "m", cwd=project.folder)
    project.describe(f"clang-22 -Oz {option}", ["many_calls.c"])
    assert extracted(project, tmp_path / "corpus") == {"modules": 1, "skipped": []}


@pytest.mark.parametrize("source", ["int answer(void) { return 42; }", "not C"])
def test_piped_source_is_compiled(project, source):
    outcomes = []
    for launcher in ([], ["trimtab-cc"]):
        done = run(
            *launcher,
            "clang-22",
            "-Oz",
            "-x",
            "c",
            "-c",
            "/dev/stdin",
            "-o",
            "piped.o",
            cwd=project.folder,
            input=source,
        )
        outcomes.append((done.returncode, done.stderr, run("nm", "piped.o", cwd=project.folder).stdout))
    assert outcomes[0] == outcomes[1]


def launched_and_plain(project, *options, prefix=(), **variables):
    """The sizes of an object, and what the launcher printed."""
    argv = "clang++-22", "-Oz", *options, "-c", "a.cc"
    printed = ran(*prefix, "trimtab-cc", *argv, "-o", "ours.o", cwd=project.folder, **variables)
    ran(*argv, "-o", "plain.o", cwd=project.folder)
    return size_of(project.folder / "ours.o"), size_of(project.folder / "plain.o"), printed


def test_database_fragment_holds_the_users_command(project):
    argv = "clang++-22", "-Oz", "-MJ", "fragment.json", "-c", "a.cc"
    ran(*argv, cwd=project.folder)
    plain, fragment = size_of(project.folder / "a.o"), (project.folder / "fragment.json").read_text()
    ran("trimtab-cc", *argv, cwd=project.folder)
    assert (project.folder / "fragment.json").read_text() == fragment
    assert size_of(project.folder / "a.o") != plain


@pytest.mark.parametrize("how", ["closed standard error", "foreign PYTHONHOME", "-fembed-bitcode"])
def test_compile_is_advised_all_the_same(project, how):
    ours, plain, printed = launched_and_plain(
        project,
        *[how] * how.startswith("-"),
        prefix=("sh", "-c", '"$@" 2>&-', "sh") * ("closed" in how),
        **({"PYTHONHOME": "/nowhere", "PYTHONPATH": "/nowhere"} if "PYTHON" in how else {}),
    )
    assert (ours != plain, printed) == (True, "")


def test_compiler_gets_the_environment_that_the_launcher_was_given():
    given = {"PATH": os.environ["PATH"], "PYTHONHOME": "/nowhere"}
    printed = subprocess.run(["trimtab-cc", "env"], env=given, capture_output=True, text=True).stdout
    assert {line for line in printed.splitlines() if not line.startswith("PWD=")} == {
        f"{k}={v}" for k, v in given.items()
    }


def test_manuals_way_with_cmake_builds_a_library_with_ipo(project):
    assert "CMAKE_CXX_COMPILER_AR-NOTFOUND" in (CASES.parents[1] / "docs" / "usage.md").read_text()
    (project.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nset(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\n"
        "add_library(parts STATIC a.cc b.cc c.cc)\n"
    )
    ran("cmake", "-B", "build", "-DCMAKE_CXX_COMPILER_LAUNCHER=trimtab-cc", cwd=project.folder, CXX="clang++-22")
    ran("cmake", "--build", "build", cwd=project.folder)
    assert (project.folder / "build" / "libparts.a").exists()


@pytest.mark.parametrize("option", ["-fprebuilt-module-path=.", "-fmodule-file=limits=limits.pcm"])
def test_importer_of_a_changed_module_is_extracted_again(project, tmp_path, option):
    project.describe(f"clang++-22 -Oz -std=c++20 {option}", ["modules/main.cpp"])
    interface = project.folder / "modules" / "limits.cppm"
    for most in (1, 77):
        interface.write_text(interface.read_text().replace("= 1", f"= {most}"))
        ran("clang++-22", "-Oz", "-std=c++20", "--precompile", interface, "-o", "limits.pcm", cwd=project.folder)
        assert extracted(project, tmp_path / "corpus")["modules"] == 1
        (bitcode,) = tmp_path.glob("corpus/modules/*.bc")
        assert f"ret i32 {most}" in ran("clang-22", "-O1", "-S", "-emit-llvm", bitcode, "-o", "-")


@pytest.mark.parametrize(("in_command", "in_file"), [("-Oz", ""), ("", "-Oz")])
def test_flags_may_name_files_by_relative_paths(project, in_command, in_file):
    files = {
        "size.cfg": f"# Ours\n{in_file} @more.cfg\n",
        "more.cfg": "-ffunction-sections\n",
        "samples.prof": PROFILE,
        "profiled.list": "fun:nothing\n",
        "ignored.list": "fun:nothing\n",
    }
    for name, text in files.items():
        (project.folder / name).write_text(text)
    project.describe(
        f"clang++-22 {in_command} --config=./size.cfg -gline-tables-only -fprofile-sample-use=samples.prof"
        " -fprofile-list=profiled.list -fsanitize=shift -fsanitize-trap=shift -fsanitize-ignorelist=ignored.list",
        TEMPLATES,
    )
    report = report_of(project.night(*LINK))
    assert (report["skipped"], project.build(plainly=True)) == ([], report["baseline_bytes"])
    assert project.build() == report["optimized_bytes"] < report["baseline_bytes"]


@pytest.mark.parametrize("command", ["clang++-22 -Oz --coverage", "g++ -Os --coverage -specs=own.specs"])
def test_coverage_and_specs_work_and_write_nothing_into_the_tree(project, command):
    (project.folder / "own.specs").write_text("*cc1plus:\n+ -ffunction-sections\n\n")
    project.describe(command, TEMPLATES)
    before, link = files_in(project.folder), "g++ -Wl,--unresolved-symbols=ignore-all"
    options = "--link", f"{link} {{objects}} -o {{output}}"
    report = report_of(project.night(*options) if "clang" in command else project.trimtab("flags", *options, "-n", "2"))
    assert (report["skipped"], files_in(project.folder)) == ([], before)
    assert (project.build(link=link, plainly=True), project.build(link=link)) == (
        report["baseline_bytes"],
        report["optimized_bytes"],
    )


def test_mlgos_corpus_may_name_a_profile_that_it_lacks(project, tmp_path):
    ran("trimtab", "extract", project.folder, "--out", tmp_path / "mlgo", "--format", "mlgo")
    for command in tmp_path.glob("mlgo/*.cmd"):
        command.write_text(command.read_text() + "\0-fprofile-sample-use=elsewhere/samples.prof")
    project.folder = tmp_path / "mlgo"
    assert report_of(project.night())["modules"] == 4


@pytest.mark.parametrize(
    "options",
    [
        "--target=riscv32-none-elf -march=rv32imac",
        "-fpatchable-function-entry=2",
        "-Wa,--crel,--allow-experimental-crel",
        "--target=mips64el-linux-gnu -mno-abicalls -fno-pic",
    ],
)
def test_estimate_is_what_the_linker_keeps(project, options):
    project.describe(f"clang-22 -Oz -ffunction-sections -fno-asynchronous-unwind-tables {options}", ["many_calls.c"])
    estimate = report_of(project.trimtab("flags", "-n", "1"))["baseline_bytes"]
    linked = project.build(link="ld.lld-22 -e main --gc-sections", plainly=True)
    table_of_the_linkers, padding = (16, 4) if "mips" in options else (0, 0)
    assert estimate == pytest.approx(linked - table_of_the_linkers, abs=padding)
