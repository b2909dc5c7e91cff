"""trimtab-size."""

import json
import random
import struct
import sys

import pytest
from command_line import ran, run
from linking import CLANG, CORTEX_M, RISCV, link
from markdown_it import MarkdownIt
from scenarios import size_of

from trimtab.runtime.sizes import command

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
    ran("clang-22", *["-g", "-gsplit-dwarf", "-c", "-x", "c++", "-", "-o", "split.o"], cwd=folder, input=BEFORE)
    ran("clang++-22", "-Wl,--build-id", "split.o", "-o", "debuggable", cwd=folder)
    ran("objcopy", "--only-keep-debug", "debuggable", "debug", cwd=folder)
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


@pytest.mark.parametrize(("typed", "limit"), [("1 KB", "1,024"), ("0.5k", "512"), ("0.0009765625 MiB", "1,024")])
def test_a_size_is_taken_as_people_type_it(built, typed, limit):
    flash = size_of(built / "after")
    done = run("trimtab-size", "after", "--max-bytes", typed, cwd=built)
    assert (done.returncode, f"{flash - int(limit.replace(',', '')):,} more" in done.stderr) == (1, True)


def test_an_archive_is_the_sum_of_its_objects(tmp_path):
    for name, source in {"a": "int f(int x) { return x / 7; }", "b": "int zeroes[50], one = 1;", "empty": ""}.items():
        ran("gcc", "-Os", "-c", "-xc", "-", "-o", f"{name}.o", cwd=tmp_path, input=source)
    ran("ar", "rcs", "lib.a", "a.o", "b.o", "empty.o", cwd=tmp_path)
    a, b, whole = (json.loads(size(tmp_path, f"{name} --json").stdout) for name in ("a.o", "b.o", "lib.a"))
    assert (whole["flash_bytes"], whole["ram_bytes"]) == (a["flash_bytes"] + b["flash_bytes"], 204)
    (tmp_path / "cut.a").write_bytes((tmp_path / "lib.a").read_bytes()[:-300])
    ran("gcc", "-flto", "-c", "-xc", "-", "-o", "slim.o", cwd=tmp_path, input="int one = 1;")
    assert [size(tmp_path, name).returncode for name in ("cut.a", "slim.o")] == [2, 2]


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
        ("debug --max-bytes 1K", "only debug information"),
        ("split.dwo", "only debug information"),
        ("after --against debug", "only debug information"),
        (".", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        ("after --max-growth 1", "needs --against"),
        ("after --max-bytes 64Kx", "is not a size"),
        ("after --max-bytes 1,5", "is not a size"),
        ("", "FILE"),
    ],
)
def test_mistakes_are_named(built, line, cause):
    done = size(built, line)
    assert (done.returncode, done.stdout, done.stderr.count("\n"), cause in done.stderr) == (2, "", 1, True)


def status_for(content, folder, monkeypatch, capsys):
    """In this process, which is far quicker. No undamaged figure comes near the limit."""
    (folder / "damaged").write_bytes(content)
    arguments = "damaged --against before --max-bytes 1M --max-ram 1M"
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["trimtab-size", *arguments.split()])
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as ended:
        command.main()
    assert capsys.readouterr().err.count("\n") == (ended.value.code != 0)
    return ended.value.code


def test_damage_is_never_a_traceback_or_a_passed_limit(built, monkeypatch, capsys):
    whole, chance, statuses = (built / "after").read_bytes(), random.Random(1), set()
    (sections,) = struct.unpack_from("<Q", whole, 40)
    for _ in range(600):
        content = bytearray(whole)
        place = chance.choice(chance.choice([range(64), range(800), range(sections - 2000, len(whole))]))
        damage = chance.choice([b"\xff", b"\0", b"\x7f", chance.randbytes(1)]) * chance.choice([1, 2, 8])
        content[place : place + len(damage)] = damage
        statuses.add(status_for(content, built, monkeypatch, capsys))
    assert statuses == {0, 2}


def test_absurd_counts_are_refused_without_being_read(built, monkeypatch, capsys):
    content = bytearray((built / "after").read_bytes())
    (sections,) = struct.unpack_from("<Q", content, 40)
    struct.pack_into("<H", content, 60, 0)  # the count is then in the first section
    struct.pack_into("<Q", content, sections + 32, 2**60)
    assert status_for(content, built, monkeypatch, capsys) == 2

    content = bytearray((built / "after").read_bytes())
    bss = next(place for place in range(sections, len(content), 64) if content[place + 4] == 8)
    struct.pack_into("<Q", content, bss + 32, 2**30)
    assert status_for(content, built, monkeypatch, capsys) == 2

    count, start = 50_000, len(content)  # symbols that all share one endless name
    content = bytearray((built / "after").read_bytes()) + bytes(24 * count) + b"x" * 10**6 + b"\0"
    symbols = next(place for place in range(sections, start, 64) if content[place + 4] == 2)
    names = sections + 64 * content[symbols + 40]
    struct.pack_into("<QQ", content, symbols + 24, start, 24 * count)
    struct.pack_into("<QQ", content, names + 24, start + 24 * count, 10**6 + 1)
    assert status_for(content, built, monkeypatch, capsys) == 2


IN_RAM = """
__attribute__((section(".fast"), noinline)) void fast(void) { __asm__(".space 4000"); }
__attribute__((section(".table"))) const char table[2000] = {1};
volatile char zeroed[96];
void start(void) { fast(); zeroed[0] = table[zeroed[1]]; }
"""
LAYOUT = """
MEMORY {{ FLASH : ORIGIN = 0x10000, LENGTH = 64K  RAM : ORIGIN = 0x40000, LENGTH = 64K }}
SECTIONS {{ .text : {{ *(.text*) }} > FLASH  {}  .bss : {{ *(.*bss*) }} > RAM }}
"""


@pytest.mark.parametrize("compiler", [CORTEX_M, RISCV, f"{CLANG}thumbv7em-none-eabi -fno-unwind-tables"])
@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        (".fast : { *(.fast) *(.table) } > FLASH", 0),
        (".table : { *(.table) } > FLASH  .fast : { *(.fast) } > RAM AT > FLASH", 4000),
        (".fast : { *(.fast) } > FLASH  .table : { *(.table) } > RAM AT > FLASH", 2000),
        (".data : { *(.fast) *(.table) *(.data) } > RAM AT > FLASH", 6000),
        (".table : { *(.table) } > FLASH  .fast : { *(.fast) } > RAM", 4000),
    ],
)
def test_code_and_constants_in_ram_count_as_ram(tmp_path, compiler, sections, expected):
    (tmp_path / "a.ld").write_text(LAYOUT.format(sections))
    link(tmp_path, f"{compiler} -T a.ld", {"a.c": IN_RAM})
    assert 0 <= json.loads(size(tmp_path, "a.out --json").stdout)["ram_bytes"] - 96 - expected <= 32
