"""Builds as SDKs write them: other ways to link, to overflow, and to make one file from another."""

import re

import pytest
from command_line import ran, run
from firmware import Firmware
from scenarios import size_of
from whole_builds import Whole, options_of

_ARM_GCC = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb"
BARE_LD = f"""
program: board.o main.o runtime.o frames.o
\ttrimtab-cc arm-none-eabi-ld -T cortex-m.ld --gc-sections $^ $(shell {_ARM_GCC} -print-libgcc-file-name) -o $@
%.o: %.c
\ttrimtab-cc {_ARM_GCC} -Os -ffunction-sections -fdata-sections -c $<
"""
# The second link has a table with an address from the first, and the image fails unless that is still right.
TWO_STAGES = f"""
CC = trimtab-cc {_ARM_GCC} -O2 -ffunction-sections
LINK = $(CC) -Wl,--gc-sections -nostdlib -T cortex-m.ld $^ -lgcc -o $@
OBJECTS = board.o main.o runtime.o frames.o
program: $(OBJECTS) table.o
\t$(LINK)
trial: $(OBJECTS) empty.o
\t$(LINK)
empty.c:
\techo 'const unsigned address_of_sort = 1;' > $@
table.c: trial
\techo "const unsigned address_of_sort = 0x$$(nm $< | sed -n 's/ T sort$$//p') | 1;" > $@
%.o: %.c
\t$(CC) -c $<
"""
EMBEDS_A_LOADER = """
loader.o: loader.c
\t$(CC) -O2 -nostdlib -T cortex-m.ld -Wl,-e,load $< -o loader.elf
\tarm-none-eabi-objcopy -O binary loader.elf loader.bin
\tprintf '.section .rodata.loader\\n.global loader\\nloader: .incbin "loader.bin"\\n' > loader.s
\t$(CC) -c loader.s
"""
PARTIAL_LINKS = """
program: main.o built-in.o edited.o
\ttrimtab-cc {compiler} $^ -o $@
built-in.o: inner.o c.o
\ttrimtab-cc ld -r $^ -o $@
inner.o: a.o b.o
\ttrimtab-cc {compiler} -r -nostdlib $^ -o $@
edited.o: edited.cc
\ttrimtab-cc {compiler} -O2 -c $< && objcopy --remove-section .comment $@
%.o: %.cc
\ttrimtab-cc {compiler} -O2 -c $<
"""


def quick(folder, toolchain="cortex-m-gcc"):
    firmware = Firmware(folder, toolchain)
    firmware.denied |= {"code-generation", "strings"}
    return firmware


def symbols_of(project):
    return set(ran("llvm-nm-22", "-jC", "program", cwd=project.folder).splitlines())


def test_a_bare_ld_gets_gccs_lto(tmp_path):
    firmware = quick(tmp_path)
    firmware.write("Makefile", BARE_LD)
    report = firmware.night("--allow", "stack")
    assert "full-lto" in options_of(report)
    firmware.assert_gives(report)
    assert "next_frame" not in symbols_of(firmware)  # only LTO can inline it into main


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++-22", marks=pytest.mark.long)])
def test_partial_links_are_taken_apart_and_an_edited_object_is_listed(tmp_path, compiler):
    project = Whole(tmp_path)
    project.write("Makefile", PARTIAL_LINKS.format(compiler=compiler))
    project.write("edited.cc", "int edited;")
    project.write("a.cc", (project.folder / "a.cc").read_text() + "\nint spare(int x) { return x / 7; }")
    report = project.night("--problem", "inlining")
    assert (report["modules"], [one["module"] for one in report["skipped"]]) == (4, ["edited.cc"])
    assert "objcopy" in report["skipped"][0]["reason"]
    project.assert_gives(report)
    assert "spare(int)" not in symbols_of(project)


def test_an_image_that_is_linked_in_stages_keeps_its_table_right(tmp_path):
    firmware = quick(tmp_path)
    firmware.write("Makefile", TWO_STAGES)
    compares = "    extern const unsigned address_of_sort; if (address_of_sort != (unsigned)sort) return 3;"
    firmware.edit("main.c", "    struct frame frame;", f"{compares} struct frame frame;")
    refused = firmware.trimtab("--program", "program")
    assert (refused.returncode, "is linked again after trial" in refused.stderr) == (2, True)

    check, firmware.check = firmware.check, "true"
    report = firmware.night("--allow", "stack")
    assert "full-lto" not in options_of(report)
    assert "linked in stages" in {item["allow"]: item["gives_up"] for item in report["menu"]}["lto"]
    assert report["optimized_bytes"] < report["baseline_bytes"]
    firmware.check = check
    firmware.assert_gives(report)

    # Only the second link needs this function, and so only that one would keep its file.
    firmware.edit(
        "frames.c", "void sort(", '__attribute__((section(".ramfunc"))) void late(void) { sort(0, 0); }\nvoid sort('
    )
    firmware.edit("Makefile", "$$//p') | 1;", "$$//p') | 1; void late(void); void (*hook)(void) = late;")
    firmware.edit("main.c", " struct frame frame;", " extern void (*volatile hook)(void); hook; struct frame frame;")
    firmware.edit("Makefile", "address_of_sort = 1;", "address_of_sort = 1; void (*hook)(void);")
    done = run("make", "-B", cwd=firmware.folder, TRIMTAB_WORKSPACE=firmware.workspace)
    assert (done.returncode, "differ in what the result gives" in done.stderr) == (2, True)
    assert not (firmware.folder / "program").exists()


def test_a_loader_that_is_built_and_embedded_is_no_obstacle(tmp_path):
    firmware = quick(tmp_path)
    firmware.add({"loader.s": ""})
    firmware.write("Makefile", (firmware.folder / "Makefile").read_text() + EMBEDS_A_LOADER)
    firmware.write("loader.c", "void load(volatile int *to, int n) { for (int i = 0; i < n; i++) to[i] = i / 3; }")
    firmware.edit("main.c", "    struct frame frame;", "    extern volatile char loader; loader; struct frame frame;")
    report = firmware.night("--program", "program")
    assert "full-lto" in options_of(report)
    firmware.assert_gives(report)
    assert (firmware.folder / "loader.bin").read_bytes() in (firmware.folder / "program").read_bytes()


def flash_in_use(firmware):
    printed = ran("make", "-B", "LAUNCHER=", "LINK=-Wl,--print-memory-usage", cwd=firmware.folder)
    return int(re.search(r"FLASH: +(\d+) B", printed)[1])


@pytest.mark.parametrize(
    ("toolchain", "form"),
    [
        ("cortex-m-clang", "expression"),
        pytest.param("cortex-m-clang", "assertion", marks=pytest.mark.long),
        ("cortex-m-gcc", "assertion"),
        ("cortex-m-gcc", "own check"),
    ],
)
def test_each_form_of_overflow_is_made_to_fit(tmp_path, toolchain, form):
    firmware = quick(tmp_path, toolchain)
    limit = flash_in_use(firmware) - 60
    if form == "expression":
        firmware.edit(firmware.script, "256K", f"DEFINED(flash_size) ? flash_size : {limit}")
    elif form == "assertion":
        firmware.edit(
            "sections.ld", "stack_top =", f'ASSERT(data_in_flash + SIZEOF(.data) <= {limit}, "full");\nstack_top ='
        )
    else:
        too_large = f"[ $$(wc -c < $@.bin) -le {limit} ] || {{ echo 'the image exceeds its slot'; exit 1; }}"
        firmware.edit("Makefile", "cp $@ $@.bin", f"arm-none-eabi-objcopy -O binary $@ $@.bin\n\t@{too_large}")
    assert run("make", "-B", "LAUNCHER=", cwd=firmware.folder).returncode
    report = firmware.night("--allow", "stack")
    assert (report["fits"], report["outcome"], report["check"]) == (True, "published", "passed")
    assert list(report["programs"][0]["size_checks"].values()) == [True] * (form != "expression")
    firmware.assert_gives(report)


def test_a_renamed_file_gets_its_programs_options_with_no_run(tmp_path):
    firmware = quick(tmp_path)
    report = firmware.night("--allow", "stack")
    (firmware.folder / "frames.c").rename(firmware.folder / "packets.c")
    firmware.edit("Makefile", "frames.o", "packets.o")
    assert firmware.build(TRIMTAB_STRICT=1) == report["optimized_bytes"] < report["baseline_bytes"]
    assert size_of(firmware.folder / "packets.o") > 0  # which is still the plain object


@pytest.mark.parametrize(
    ("flags", "header"), [("-O2 -Werror -Winvalid-pch -include common.h", "common.h"), ("-O2", None)]
)
def test_a_precompiled_header_or_a_symbol_version_costs_no_other_file_its_options(tmp_path, flags, header):
    first = f"trimtab-cc g++ -O2 -x c++-header {header} -o {header}.gch" if header else "true"
    compiles = f"for f in a b c main; do trimtab-cc g++ {flags} -c $f.cc || exit; done"
    project = Whole(tmp_path, f"{first} && {compiles} && trimtab-cc g++ a.o b.o c.o main.o -o program")
    if not header:
        versioned = '\nextern "C" int old() { return 1; }\n__asm__(".symver old, api@V1");'
        project.write("c.cc", (project.folder / "c.cc").read_text() + versioned)
    report = project.night("--problem", "inlining")
    assert "full-lto" in options_of(report)
    assert {"Os", "Oz"} & options_of(report)
    assert [one["module"] for one in report["kept"]] == ["c.cc"] * (not header)
    project.assert_gives(report)
