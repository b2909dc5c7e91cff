"""--benchmark and --max-slowdown. No verdict here rests on a clock: each benchmark writes a count of its own."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from command_line import ran
from firmware import BOARD, Firmware
from scenarios import CASES
from whole_builds import Whole

from trimtab.searches.speed.search import SpeedSearch

MAKEFILE = """
program: main.o kernel.o
\ttrimtab-cc {compiler} -O2 $^ -o $@
%.o: %.c
\ttrimtab-cc {compiler} -O2 -c $< -o $@
"""
# A level for size divides where -O2 multiplies, so this stands for the time of the loop.
DIVISIONS = "echo $((100 + 50 * $(objdump --disassemble=churn program | grep -c 'div'))) > {cost}"


def numbers_in(workspace):
    return [path.name for path in (workspace / "published").iterdir() if path.name.isdigit()]


class Hot(Whole):
    def __init__(self, folder, compiler="clang-22"):
        super().__init__(folder)
        shutil.copytree(CASES / "hot", self.folder, dirs_exist_ok=True)
        self.write("Makefile", MAKEFILE.format(compiler=compiler))

    def divides_in(self, function):
        return "div" in ran("objdump", f"--disassemble={function}", "program", cwd=self.folder)


@pytest.mark.parametrize(
    ("compiler", "denied"),
    [("clang-22", ()), ("gcc", ()), ("clang-22", ("lto",)), pytest.param("gcc", ("lto",), marks=pytest.mark.long)],
)
def test_only_the_function_that_matters_keeps_its_level(tmp_path, compiler, denied):
    project = Hot(tmp_path, compiler)
    project.denied |= {*denied}
    report = project.night("--benchmark", DIVISIONS)
    speed = report["speed"]
    assert (speed["fast_functions"], speed["slowdown"], speed["max_slowdown"]) == (["churn"], 0, 5)
    assert speed["fast_level"] == ("-Os" if "clang" in compiler else None)
    project.assert_gives(report)
    assert (project.divides_in("churn"), project.divides_in("scale")) == (False, True)
    assert speed["stock_best"].startswith(("-O2", "-Os", "as built"))
    assert report["optimized_bytes"] < report["stock_bytes"]
    assert speed["looser"][0]["slowdown"] > 5 < speed["looser"][0]["saved_bytes"]
    assert "Size against speed, plotted" in (project.workspace / "report.html").read_text()

    project.write(
        "kernel.c", (project.folder / "kernel.c").read_text().replace("TABLE_WORK(scale, 7)", "TABLE_WORK(scale, 9)")
    )
    project.build()
    assert (project.divides_in("churn"), project.divides_in("scale")) == (False, True)


def test_a_function_keeps_the_builds_own_level_where_os_is_too_slow(tmp_path):
    project = Hot(tmp_path)
    project.denied.add("lto")
    vectorised = "echo $((100000 / $(objdump --disassemble=scale program | grep -c mul))) > {cost}"
    speed = project.night("--benchmark", vectorised)["speed"]
    assert (speed["fast_functions"], speed["fast_level"], speed["slowdown"]) == (["scale"], None, 0)


def test_with_no_time_to_choose_all_is_at_os_if_that_is_fast_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(SpeedSearch, "find_a_start", lambda *_: None)
    monkeypatch.setattr(SpeedSearch, "prune", lambda *_: None)
    project = Hot(tmp_path)
    report = project.night("--benchmark", DIVISIONS)
    assert (report["speed"]["fast_level"], report["speed"]["slowdown"]) == ("-Os", 0)
    project.assert_gives(report)
    assert (project.divides_in("churn"), project.divides_in("scale")) == (False, False)


def test_lto_inlines_another_files_small_function_into_a_fast_one(tmp_path):
    project, kernel = Hot(tmp_path), (CASES / "hot" / "kernel.c").read_text()
    mix = "unsigned mix(unsigned a) { a ^= a >> 7; a *= 31; a ^= a << 3; a += 5; return a ^ a >> 11; }\n"
    project.write("main.c", mix + (project.folder / "main.c").read_text())
    mixing = kernel.replace("state % 13;", "state % 13 + mix(state);").replace("return state;", "return mix(state);")
    project.write("kernel.c", f"unsigned mix(unsigned);\n{mixing}")
    project.assert_gives(project.night("--benchmark", DIVISIONS))
    assert not project.divides_in("churn")
    assert "<mix>" not in ran("objdump", "--disassemble=churn", "program", cwd=project.folder)


def test_the_limit_lasts_from_night_to_night(tmp_path):
    project = Hot(tmp_path)
    untimed = project.night()
    assert (untimed["unguarded_level"], untimed["speed"]) == ("-O2", None)
    assert "speed was not guarded" in (project.workspace / "report.html").read_text()

    timed = project.night("--benchmark", DIVISIONS, status=1)
    assert "--max-slowdown is 5" in timed["withdrawal"]
    assert untimed["optimized_bytes"] < timed["optimized_bytes"] == project.build()

    for benchmark, cause in (
        ("exit 3", "exited with status 3"),
        ("true {cost}", "wrote nothing to {cost}"),
        ("echo 1,234 > {cost}", "one number above 0"),
        ("true", "too short to time"),
        ("echo $$ | cksum | cut -c2-6 | sed s/^/1/ > {cost}", "too noisy"),
        ("cp -n program copy 2>/dev/null; ./copy >&2; echo 9 > {cost}", "does not seem to use program"),
        ("strip program; echo 1 > {cost}", "changes or deletes program"),
        ("objdump -d program | grep -q 'div ' && exit 1; echo 1 > {cost}", "With the published result"),
    ):
        done = project.trimtab("--benchmark", benchmark, "--max-slowdown", "0.5", "--budget", "1h")
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert project.build() == timed["optimized_bytes"]

    assert "was never timed" in ran("trimtab", "rollback", "--workspace", project.workspace, "--to", 1)
    ran("trimtab", "rollback", "--workspace", project.workspace, "--to", max(map(int, numbers_in(project.workspace))))
    forgetful = project.night()
    assert (forgetful["outcome"], forgetful["unguarded_level"]) == ("kept", None)
    assert any("--allow slowdown" in note for note in forgetful["notes"])
    assert project.night("--allow", "slowdown")["optimized_bytes"] < timed["optimized_bytes"]


def test_a_function_that_must_not_be_optimised_keeps_its_file_at_its_level(tmp_path):
    project = Hot(tmp_path)
    report = project.night("--benchmark", DIVISIONS)
    unoptimised = "__attribute__((optnone, noinline)) int pause(int n) { return n + 1; }\n"
    project.write("kernel.c", unoptimised + (project.folder / "kernel.c").read_text())
    assert project.build() > report["optimized_bytes"]
    assert not project.divides_in("scale")


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--max-slowdown", "3"], "needs --benchmark"), (["--benchmark", "true", "--max-slowdown", "-1"], "Bad --max")],
)
def test_a_limit_that_cannot_be_kept_is_refused(tmp_path, options, cause):
    done = Hot(tmp_path).trimtab(*options)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_an_image_holds_a_limit_on_its_instructions_and_the_flash_file_is_what_runs(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    shutil.copy(BOARD / "count.sh", firmware.folder)
    firmware.edit("Makefile", "FLAGS = -Os", "FLAGS = -O2 -DCOUNTS_INSTRUCTIONS")
    firmware.denied.add("code-generation")

    def instructions():
        ran("sh", "count.sh", "program.bin", "counted", cwd=firmware.folder)
        return int((firmware.folder / "counted").read_text())

    firmware.plainly()
    before = instructions()
    report = firmware.night("--benchmark", "sh count.sh program.bin {cost}", "--max-slowdown", "2")
    assert max(one["slowdown"] for one in report["speed"]["stock_builds"]) > 2
    assert firmware.build() == report["optimized_bytes"] < report["baseline_bytes"]
    assert 100 * (instructions() / before - 1) == pytest.approx(report["speed"]["slowdown"])
    assert instructions() <= 1.02 * before


def test_a_program_in_a_shared_folder_is_timed_and_macros_are_expanded_once(tmp_path):
    project, program = Hot(tmp_path, "gcc"), Path(tempfile.gettempdir(), f"program-{os.getpid()}")
    makefile = MAKEFILE.format(compiler="gcc").replace("$^ -o $@", f"$^ -o {program}")
    project.write("Makefile", makefile.replace("-c $<", "-x c '-Dlabs(x)=(labs(x)*2)' -c $<"))
    twice = "long (labs)(long); long twice(long n) { return labs(n); }\n"
    project.write("kernel.c", twice + (project.folder / "kernel.c").read_text())
    project.write(
        "main.c", "long twice(long);" + (project.folder / "main.c").read_text().replace("sum = 0", "sum = twice(3)")
    )
    project.check = None
    try:
        report = project.night("--benchmark", DIVISIONS.replace(" program", f" {program}"))
        assert report["speed"]["fast_functions"] == ["churn"]
        expected = ran("make", "-sB", cwd=project.folder) + ran(program)
        assert ran("make", "-sB", cwd=project.folder, TRIMTAB_WORKSPACE=project.workspace) + ran(program) == expected
    finally:
        program.unlink(missing_ok=True)
