import pytest

from trimtab.errors import UserError
from trimtab.settings import parse_duration
from trimtab.toolchain.command import parse


def test_options_are_sorted_by_the_stage_that_needs_them():
    line = "ccache clang -Oz -I inc -DX=1 -MD -MF a.d -fPIC -target arm-none-eabi -Wall -mllvm -x -c a.c -oa.o"
    command = parse(line.split())
    assert (command.compiler, command.inputs, command.output) == ("clang", ("a.c",), "a.o")
    assert " ".join(command.source_flags()) == "-Oz -I inc -DX=1 -fPIC -target arm-none-eabi -Wall -mllvm -x"
    assert " ".join(command.codegen_flags()) == "-Oz -fPIC -target arm-none-eabi -mllvm -x"


@pytest.mark.parametrize(
    ("line", "obstacle"),
    [
        ("-O3 -Oz -c a.cc", None),
        ("-Os -x c++ -c a.inc", None),
        ("-Os -flto -fno-lto -c a.c", None),
        ("-Oz -O2 -c a.c", "at -O2"),
        ("-c a.c", "at -O0"),
        ("-Oz -c a.S", "not a C or C++ file"),
        ("-Oz -x c++-header -c a.cc", "not a C or C++ file"),
        ("-Oz -flto=thin -c a.c", "-flto"),
        ("-Oz -E a.c", "one source file"),
        ("-Oz -c a.c b.c", "one source file"),
    ],
)
def test_obstacles(line, obstacle):
    found = parse(["clang", *line.split()]).obstacle()
    assert found is None if obstacle is None else obstacle in found


def test_response_files_nest_but_do_not_loop(tmp_path):
    (tmp_path / "outer").write_text("-Oz @inner -c")
    (tmp_path / "inner").write_text('"my file.c"')
    assert parse(["clang", "@outer"], str(tmp_path)).inputs == ("my file.c",)
    (tmp_path / "inner").write_text("@outer")
    with pytest.raises(UserError, match="more than 64 response files"):
        parse(["clang", "@outer"], str(tmp_path))


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), (" 1.5 Min ", 90), ("2 hours", 7200)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["20", "", "0s", "-5m", "5ms", "1000h"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(ValueError, match="Give"):
        parse_duration(text)
