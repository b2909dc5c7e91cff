"""trimtab-size."""

import json

import pytest
from command_line import ran, run
from markdown_it import MarkdownIt
from scenarios import size_of

BEFORE = """
volatile int seen;
char buffer[1000];
template <class T> struct Box { __attribute__((noinline)) T operator|(T x) { return seen + x; } };
__attribute__((noinline)) void gone() { seen = seen * 3 + buffer[seen]; }
int main() { gone(); return Box<int>() | 1; }
"""
AFTER = BEFORE.replace("1000", "3000").replace("seen + x", " + ".join(f"seen / (x + {n})" for n in range(20)))
AFTER = AFTER.replace("{ gone(); ", "{ buffer[seen] = 1; ")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    for name, source in (("before", BEFORE), ("after", AFTER)):
        flags = "-Oz -ffunction-sections -Wl,--gc-sections -x c++ - -o"
        ran("clang++-22", *flags.split(), folder / name, input=source)
    ran("strip", "after", "-o", "stripped", cwd=folder)
    (folder / "cut").write_bytes((folder / "after").read_bytes()[:5000])
    return folder


def size(folder, line):
    return run("trimtab-size", *line.split(), cwd=folder)


def test_sizes_and_changes_agree_with_binutils(built):
    found = json.loads(size(built, "after --against before --json").stdout)
    assert (found["flash_bytes"], found["against"]["flash_bytes"]) == tuple(
        map(size_of, (built / "after", built / "before"))
    )
    assert found["file_bytes"] == (built / "after").stat().st_size
    assert found["ram_bytes"] == sum(map(int, ran("size", built / "after").splitlines()[1].split()[1:3]))
    functions = {one["name"]: one for one in found["functions"]}
    listed = next(line for line in ran("nm", "-SC", built / "after").splitlines() if "Box<int>" in line)
    assert next(iter(functions)) == "Box<int>::operator|(int)"
    assert functions["Box<int>::operator|(int)"]["after"] == int(listed.split()[1], 16)
    assert (functions["gone()"]["after"], functions["gone()"]["growth"] < 0) == (0, True)
    assert {one["name"]: one["growth"] for one in found["sections"]}[".bss"] == 2000


def test_each_limit_holds_up_to_its_last_byte(built):
    found = json.loads(size(built, "after --against before --json").stdout)
    growth = found["flash_bytes"] - found["against"]["flash_bytes"]
    for option, exact in (
        ("--max-bytes", found["flash_bytes"]),
        ("--max-ram", found["ram_bytes"]),
        ("--max-growth", growth),
    ):
        assert size(built, f"after --against before {option} {exact:#x}").returncode == 0
        done = size(built, f"after --against before {option} {exact - 1:,} --json")
        assert (done.returncode, f"1 more than {option}" in done.stderr) == (1, True)
        assert len(json.loads(done.stdout)["over_limits"]) == 1
    assert [size(built, f"after --max-ram {limit}").returncode for limit in ("2K", "4KiB", "0")] == [1, 0, 1]
    assert size(built, "before --against after --max-growth 0").returncode == 0


def test_names_stay_text_and_a_stripped_file_says_so(built):
    tokens = MarkdownIt("commonmark").enable("table").parse(size(built, "after --against before --markdown").stdout)
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"]
    assert [("text", "Box<int>::operator|(int)")] in cells
    assert "  Box<int>::operator|(int)\n" in size(built, "after --against before").stdout
    assert "is stripped" in size(built, "stripped --against before").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("missing", "No such file"),
        ("cut", "not a whole ELF"),
        (".", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        ("after --max-growth 1", "needs --against"),
        ("after --max-bytes 64KB", "is not a size"),
        ("after --max-bytes 1,5", "is not a size"),
        ("", "FILE"),
    ],
)
def test_mistakes_are_named(built, line, cause):
    done = size(built, line)
    assert (done.returncode, done.stdout, done.stderr.count("\n"), cause in done.stderr) == (2, "", 1, True)
