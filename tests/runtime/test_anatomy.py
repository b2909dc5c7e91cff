"""trimtab-size --by and --why."""

import json
import random
import re
import shutil
import sys
from collections import Counter
from pathlib import PurePath

import pytest
from command_line import ran, run
from firmware import BOARD
from scenarios import CASES, size_of

from trimtab.runtime.sizes import command

ARM = "arm-none-eabi-g++ -mcpu=cortex-m4 -mthumb -Os -ffunction-sections -fdata-sections"
TABLE = "const char table[3000] = {1}; int look_up(int at) { return table[at] * 3; }"
TEXT = 'const char *describe(int x) { return x ? "' + "long " * 100 + '" : "short"; }'
MAIN = """
int look_up(int), puts(const char *);
const char *describe(int);
int main(int count, char **words) { return puts(describe(look_up(count))); }
"""


def size(folder, *words):
    return run("trimtab-size", *words, cwd=folder)


def asked(folder, *words):
    return json.loads(ran("trimtab-size", *words, "--json", cwd=folder))


def parts_of(folder, *words):
    found = asked(folder, *words)
    parts = {part["name"]: part["bytes"] for part in found["parts"]}
    assert sum(parts.values()) == found["flash_bytes"] == size_of(folder / words[0])
    return parts


@pytest.fixture(scope="module", params=["-g", "-g0"])
def image(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    shutil.copytree(BOARD, folder, dirs_exist_ok=True)
    shutil.copy(CASES / "sensors.cc", folder)
    steps = (
        f"{ARM} {request.param} -c sensors.cc -xc board.c -xc heap.c",
        "ar rc libboard.a heap.o",
        f"{ARM} -nostartfiles -specs=nosys.specs -T cortex-m.ld -Wl,--gc-sections,-Map=map,-u,_sbrk,-u,abort"
        " board.o sensors.o libboard.a -o program",
    )
    ran("sh", "-ec", "\n".join(steps), cwd=folder)
    return folder


def stem_of(name):
    return PurePath(re.sub(r".+\((.+)\)", r"\1", name)).name.partition(".")[0]


def by_the_map(folder):
    """Merged strings are listed with their size before merging, so each input reaches only up to the next."""
    text = re.sub(r"(?m)^( ?\S+)\n +0x", r"\1 0x", (folder / "map").read_text().partition("and memory map")[2])
    sizes = Counter()
    for section in re.split(r"\n(?=\S)", text):
        if head := re.match(r"\.(?!bss|debug|stab|comment|ARM\.attributes)\S+ +0x(\w+) +0x(\w+)", section):
            rows = re.findall(r"(?m)^ \S+ +0x(\w+) +0x(?!0\b)(\w+) ?(.*)", section)
            ends = [*(int(row[0], 16) for row in rows[1:]), int(head[1], 16) + int(head[2], 16)]
            for (start, length, name), end in zip(rows, ends, strict=False):
                sizes[stem_of(name.strip() or "(padding)")] += min(int(length, 16), end - int(start, 16))
    return sizes


def test_files_agree_with_the_linkers_map(image):
    ours, theirs = Counter(), by_the_map(image)
    for name, size in parts_of(image, "program", "--by", "file").items():
        ours[stem_of(name)] += size
    assert theirs.total() == ours.total()
    assert (ours - theirs).total() < 0.01 * ours.total()


def test_libraries_and_kinds_add_up(image):
    assert {"libc.a", "libgcc.a", "libstdc++.a", "libboard.a"} <= set(parts_of(image, "program", "--by", "library"))
    assert {"code", "constants", "strings", "tables", "unwind data"} <= set(parts_of(image, "program", "--by", "kind"))


def test_why_gives_the_chain_and_what_would_go(image):
    (found,) = asked(image, "program", "--why", "_dtoa_r")["why"]
    assert [link["name"] for link in found["chain"]] == ["reset", "main", "snprintf", "_svfprintf_r", "_dtoa_r"]
    assert found["root"] == "the entry point"
    printing = found["chain"][2]
    assert printing["bytes"] < 200 < 20_000 < printing["bytes_with"]


@pytest.mark.parametrize("name", ["Ramp::read", "Ramp::read( int )", "_ZN4Ramp4readEi"])
def test_why_takes_a_name_as_people_write_it(image, name):
    assert re.search(
        r"vtable for Ramp.*\n.*Ramp::read\(int\), in sensors.cc", size(image, "program", "--why", name).stdout
    )


def test_why_suggests_near_names(image):
    done = size(image, "program", "--why", "snprintff")
    assert (done.returncode, "Near ones are snprintf" in done.stderr) == (2, True)


def build(folder, flags, output="program", table=TABLE):
    for name, text in (("table.c", table), ("text.c", TEXT), ("main.c", MAIN)):
        (folder / name).write_text(text)
    ran(*flags.split(), "-Os", "-fno-inline", "table.c", "text.c", "main.c", "-o", output, cwd=folder)


@pytest.mark.parametrize(
    "flags",
    ["gcc -g", "gcc -g -flto", "gcc -gdwarf-4 -gz -no-pie", "clang-22 -g", "clang-22 -g -flto -fuse-ld=lld"],
)
def test_data_goes_to_its_source_also_through_lto(tmp_path, flags):
    build(tmp_path, flags)
    parts = parts_of(tmp_path, "program", "--by", "file")
    assert 3000 < parts["table.c"] < 3200
    assert 500 < parts["text.c"] < 700


def test_a_change_is_given_to_its_file(tmp_path):
    build(tmp_path, "gcc -g", "before")
    build(tmp_path, "gcc -g", table=TABLE.replace("3000", "3512"))
    changed = asked(tmp_path, "program", "--against", "before", "--by", "file")["changed_parts"]
    assert [(part["name"], part["growth"]) for part in changed] == [("table.c", 512)]
    assert "+512" in size(tmp_path, "program", "--against", "before", "--by", "file", "--markdown").stdout


def test_a_stripped_file_still_adds_up_and_an_object_is_refused(tmp_path):
    build(tmp_path, "gcc -s")
    assert parts_of(tmp_path, "program", "--by", "file")["(origin unknown)"] > 3000
    assert "stripped" in size(tmp_path, "program", "--why", "main").stderr
    ran("gcc", "-c", "main.c", cwd=tmp_path)
    assert "need a linked file" in size(tmp_path, "main.o", "--by", "kind").stderr


def test_damage_gives_no_traceback(tmp_path, monkeypatch):
    build(tmp_path, "gcc -g -flto")
    content, chance, statuses = (tmp_path / "program").read_bytes(), random.Random(0), set()
    monkeypatch.setattr(sys, "argv", ["trimtab-size", str(tmp_path / "damaged"), "--by", "file", "--why", "main"])
    for _ in range(150):
        damaged = bytearray(content)
        for _ in range(6):
            damaged[chance.randrange(len(content) - 5000, len(content))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(SystemExit) as ended:
            command.main()
        statuses.add(ended.value.code)
    assert statuses == {0, 2}
