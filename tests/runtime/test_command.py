import contextlib
import re

import pytest
from command_line import ran
from hypothesis import given
from hypothesis import strategies as st

from trimtab.errors import UserError
from trimtab.runtime.commands.command import parse
from trimtab.runtime.commands.response_files import split
from trimtab.settings.fields import parse_duration

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)
values = texts.filter(lambda text: not text.startswith("@"))
options = st.lists(
    st.tuples(st.sampled_from(["-I", "-D", "-include", "-MF", "-Xclang", "-mllvm", "-target"]), values)
    | st.tuples(texts.map("-D{}".format) | st.sampled_from(["-Oz", "-fPIC", "-MD", "-g"]))
)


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
        ("-Oz -x c++-header -c a.cc", "to an object"),
        ("-Oz -x c++ -x none -c a.c", None),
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


@given(options, values, st.randoms())
def test_any_order_of_any_options_parses_back(chosen, output, chance):
    parts = list(chosen)
    for part in (("-c",), ("my file.c",), ("-o", output)):
        parts.insert(chance.randint(0, len(parts)), part)
    command = parse(["sccache", "trimtab-cc", "clang", *(word for part in parts for word in part)])
    assert (command.compiler, command.inputs, command.output) == ("clang", ("my file.c",), output)
    assert list(command.options) == chosen
    assert command.source_flags() == [word for option in chosen if option[0][:2] != "-M" for word in option]


@given(st.lists(texts | st.sampled_from(["-x", "-o", "--", "-", "@", "@.", "ccache", "-O", "a.c"]), max_size=8))
def test_any_words_give_a_command_or_a_message(words):
    with contextlib.suppress(UserError):
        command = parse(words, "/nowhere")
        assert command.obstacle() or len(command.inputs) == 1
        assert set(command.codegen_flags()) <= set(command.source_flags()) <= {*words, ""}


@given(st.lists(st.tuples(texts, st.sampled_from(["", "'", '"']), st.sampled_from([" ", "\r\n", "\t \n"]))))
def test_response_file_gives_back_its_words_however_they_are_quoted(words):
    def quoted(word, quote):
        return quote + re.sub(rf"[\\{quote}]" if quote else r"[\\'\"\s]", r"\\\g<0>", word) + quote

    assert split("".join(quoted(word, quote) + gap for word, quote, gap in words)) == [word for word, *_ in words]


def test_response_file_is_read_as_clang_reads_it(tmp_path):
    (tmp_path / "flags").write_text("""-DA='{1, \\'x\\'}' -DB="a\\b\\\\c" -DC=é\\ f -DD=#\r\n""", "utf-8-sig")
    words = parse(["clang-22", "@flags"], str(tmp_path)).source_flags()
    macros = [ran("clang-22", *given, "-dM", "-E", "-xc", "/dev/null", cwd=tmp_path) for given in (words, ["@flags"])]
    assert macros[0] == macros[1]
    assert "#define A {1, 'x'}" in macros[0]


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), (" 1.5 Min ", 90), ("2 hours", 7200)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["20", "", "0s", "-5m", "5ms", "1000h"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(ValueError, match="Give"):
        parse_duration(text)
