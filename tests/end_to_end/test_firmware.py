"""--build on images: both compilers and processors, an image that overflows, and the limits on RAM and stack."""

import re

import pytest
from command_line import ran, run
from firmware import TOOLCHAINS, Firmware
from scenarios import CASES, size_of
from whole_builds import options_of

from trimtab.objects.demands import Examined

# LTO inlines `fill` into main, where its buffer then lies under everything else that main calls.
MERGED_FRAMES = """
#include "frames.h"
unsigned fill(void) {
    unsigned char buffer[200];
    for (int i = 0; i < 200; i++) buffer[i] = i;
    sort(buffer, 200);
    return checksum(buffer, 200);
}
"""
VISIT = "int visit(int n) { volatile int seen[6]; seen[n % 6] = n; return seen[n % 6]; }"
WALK = "int visit(int); volatile int walked; int walk(int n) { if (n) walked = walk(n - 1) + 1; return visit(n); }"


@pytest.fixture(scope="module", params=TOOLCHAINS)
def optimized(request, tmp_path_factory):
    firmware = Firmware(tmp_path_factory.mktemp("firmware"), request.param)
    return firmware, firmware.night("--budget", "20h")


def test_the_image_gets_below_the_stock_best_but_for_its_kept_files_and_runs(optimized):
    """The start-up file is a third of so small an image, and the stock best takes it into LTO."""
    firmware, report = optimized
    assert report["optimized_bytes"] < report["options_bytes"] < report["baseline_bytes"]
    assert report["optimized_bytes"] - report["kept_bytes"]["behaviour"] < report["stock_bytes"]
    assert (report["outcome"], report["check"], report["fits"]) == ("published", "passed", True)
    assert "full-lto" in options_of(report)
    assert {done["problem"] for done in report["rounds"]} >= {"passes"}
    assert ("outlining" in {done["problem"] for done in report["rounds"]}) == ("gcc" in firmware.toolchain)
    firmware.assert_gives(report)


def test_regions_ram_and_stack_are_reported_and_kept(optimized):
    firmware, report = optimized
    (program,) = report["programs"]
    regions = {region["name"]: region for region in program["regions"]}
    assert (regions["FLASH"]["size"], regions["RAM"]["size"]) == (256 << 10, 2 << 20)
    assert 0 <= regions["FLASH"]["optimized"] - report["optimized_bytes"] < 32  # padding between sections
    assert program["ram_bytes"]["optimized"] <= program["ram_bytes"]["baseline"]
    stack = program["stack_bytes"]
    firmware.plainly()
    assert firmware.painted() <= stack["baseline"]
    firmware.build()
    assert firmware.painted() <= stack["optimized"] <= stack["baseline"] + 16 < 2 * firmware.painted()
    assert program["stack"]["indirect_callers"]
    assert "Indirect calls in" in (firmware.workspace / "report.html").read_text()


def test_each_flag_has_a_share_and_the_makefile_needs_no_launcher(optimized, tmp_path):
    firmware, report = optimized
    shares = {flag: share for flag, share in report["flag_bytes"].items() if "stack" not in flag}
    assert "-flto" in shares
    assert all(share > 0 for share in shares.values())
    ran("trimtab", "export", "--workspace", firmware.workspace, "--out", tmp_path / "bundle")
    makefile = tmp_path / "bundle" / "flags.mk"
    for flag in re.findall(r" (-fno-\S+|--param\S+)", makefile.read_text()):
        assert any(flag in words.split() for words in report["flag_bytes"])
    firmware.plainly("-f", "Makefile", "-f", makefile)
    assert size_of(firmware.folder / "program") == report["plain_flags"]["bytes"] <= report["options_bytes"]
    assert firmware.painted()


def test_the_launcher_adds_nothing_to_what_the_build_prints(optimized):
    firmware, _ = optimized
    assert "note:" not in ran("make", "-sB", cwd=firmware.folder, TRIMTAB_WORKSPACE=firmware.workspace)


@pytest.mark.long
@pytest.mark.parametrize("toolchain", ["cortex-m-gcc", "cortex-m-clang"])
def test_the_builds_own_lto_is_searched_though_the_vector_table_is_in_it(tmp_path, toolchain):
    firmware = Firmware(tmp_path, toolchain)
    firmware.edit("board.c", "weak, alias", "alias")
    firmware.command += " FLAGS='-Os -flto' LINK=-Wl,--gc-sections,-u,memcpy,-u,__aeabi_memcpy AR=" + (
        "arm-none-eabi-gcc-ar" if "gcc" in toolchain else "llvm-ar-22"
    )
    report = firmware.night("--budget", "20h")
    assert report["optimized_bytes"] < report["options_bytes"] <= report["baseline_bytes"]
    firmware.assert_gives(report)
    again = firmware.night("--budget", "20h")
    assert again["optimized_bytes"] <= report["optimized_bytes"]
    assert again["flag_bytes"]


def shrink_flash(firmware, by):
    printed = ran("make", "-B", "LAUNCHER=", "LINK=-Wl,--print-memory-usage", cwd=firmware.folder)
    used = int(re.search(r"FLASH: +(\d+) B", printed)[1])
    firmware.edit(firmware.script, "256K", str(used - by))


@pytest.mark.parametrize("toolchain", ["cortex-m-gcc", pytest.param("cortex-m-clang", marks=pytest.mark.long)])
def test_an_image_that_overflows_is_made_to_fit(tmp_path, toolchain):
    firmware = Firmware(tmp_path, toolchain)
    firmware.edit("sections.ld", "data_in_flash =", 'ASSERT(LOADADDR(.data) < LENGTH(FLASH), "full");\ndata_in_flash =')
    shrink_flash(firmware, by=90)
    firmware.denied.add("code-generation")
    check, firmware.check = firmware.check, None  # with none, LTO is only on offer
    script, last_that_fitted = ((firmware.folder / name).read_bytes() for name in (firmware.script, "program.bin"))

    short = firmware.night("--deny", "level")
    (flash, ram) = short["programs"][0]["regions"]
    assert (short["fits"], short["outcome"], short["check"]) == (False, "none", "none")
    assert (flash["baseline"] - flash["size"], ram["lacks"]) == (90, 0)
    assert 0 < flash["lacks"] <= 90
    closing = {item["allow"] for item in short["menu"] if item["closes_gap"]}
    assert closing == {item["allow"] for item in short["menu"] if item["saved_bytes"] >= flash["lacks"]} >= {"lto"}
    assert f"FLASH of program still lacks {flash['lacks']} bytes" in (firmware.workspace / "report.html").read_text()
    assert not (firmware.folder / "program").exists()
    assert (firmware.folder / "program.bin").read_bytes() == last_that_fitted
    assert "overflowed by" in run("make", cwd=firmware.folder, TRIMTAB_WORKSPACE=firmware.workspace).stderr

    firmware.check = check
    report = firmware.night("--allow", "level")
    assert (report["fits"], report["outcome"], report["check"]) == (True, "published", "passed")
    firmware.assert_gives(report)
    assert (firmware.folder / firmware.script).read_bytes() == script

    firmware.check = "false"
    outage = firmware.trimtab()
    assert (outage.returncode, "cannot show whether" in outage.stderr) == (2, True)
    assert firmware.build() == report["optimized_bytes"]


@pytest.mark.long
@pytest.mark.parametrize("toolchain", ["cortex-m-gcc", "cortex-m-clang"])
def test_the_search_works_on_an_image_that_does_not_fit_and_keeps_its_progress(tmp_path, toolchain):
    firmware = Firmware(tmp_path, toolchain)
    shrink_flash(firmware, by=600)
    firmware.check += "; touch checked"
    first, second = (firmware.night("--budget", "20h") for _ in range(2))
    first_lack, second_lack = (report["programs"][0]["regions"][0]["lacks"] for report in (first, second))
    assert 0 < second_lack <= first_lack < 600 - (first["baseline_bytes"] - first["options_bytes"])
    resumed = next(done for done in second["rounds"] if done["stage"] == "start")
    assert resumed["estimated_bytes"] < second["options_bytes"]
    assert not (firmware.folder / "checked").exists()


def test_another_failure_of_the_link_is_still_refused(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    shrink_flash(firmware, by=40)
    firmware.edit("frames.c", "void sort(", "void sort_bytes(")
    done = firmware.trimtab()
    assert (done.returncode, "On the unchanged build" in done.stderr) == (2, True)


def test_a_stripped_image_is_compared_and_limited_as_any_other(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    firmware.command += " LINK=-s"
    firmware.edit("sections.ld", "KEEP(*(.vectors))", "*(.vectors)")
    firmware.denied.add("code-generation")
    report = firmware.night("--max-stack-growth", "0")
    stack = report["programs"][0]["stack_bytes"]
    assert 0 < stack["optimized"] <= stack["baseline"]
    assert "sections" in options_of(report)
    firmware.assert_gives(report)
    assert "no symbols" in run("nm", firmware.folder / "program").stderr


@pytest.mark.parametrize("defined", ["NESTED", "IN_RAM"])
def test_the_bound_holds_with_interrupts_that_nest_or_are_installed_late(tmp_path, defined):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    firmware.write("main.c", (CASES / "interrupts.c").read_text())
    firmware.edit("board.c", "[15] =", "[14] = pending_handler, [15] =")
    firmware.edit("board.c", "void tick_handler", "void pending_handler(void);\nvoid tick_handler")
    stack = Examined(firmware.plainly(f"FLAGS=-Os -D{defined}")).stack
    assert 2000 < firmware.painted() <= stack.deepest.bytes


def with_a_recursion(folder, toolchain, visit):
    """It has been built plainly."""
    firmware = Firmware(folder, toolchain)
    firmware.add({"visit.c": visit, "walk.c": WALK})
    firmware.edit(
        "main.c", "    struct frame frame;", "    int walk(int); board_print_number(walk(40)); struct frame frame;"
    )
    firmware.denied |= {"code-generation", "level", "strings"}
    firmware.plainly()
    return firmware


@pytest.mark.parametrize("toolchain", ["cortex-m-gcc", pytest.param("cortex-m-clang", marks=pytest.mark.long)])
def test_lto_is_used_and_adds_nothing_to_a_turn_of_a_recursion(tmp_path, toolchain):
    firmware = with_a_recursion(tmp_path, toolchain, VISIT)
    painted = firmware.painted()
    report = firmware.night()
    assert "full-lto" in options_of(report)
    assert "stack" in {item["allow"] for item in report["menu"]}
    firmware.build()
    assert firmware.painted() <= painted + 16


def test_a_recursion_that_no_pin_holds_stays_out_of_lto_and_the_other_files_join(tmp_path):
    firmware = with_a_recursion(tmp_path, "cortex-m-gcc", f"__attribute__((always_inline)) {VISIT}")
    painted = firmware.painted()
    report = firmware.night()
    assert "full-lto" in options_of(report)
    assert [one["module"] for one in report["kept"] if one["cause"] == "stack"] == ["walk.c"]
    firmware.assert_gives(report)
    assert firmware.painted() <= painted + 16


@pytest.mark.long
def test_the_stack_grows_only_as_far_as_it_may(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-clang")
    firmware.add({"fill.c": MERGED_FRAMES})
    firmware.edit(
        "main.c", "    struct frame frame;", "    unsigned fill(void); board_print_number(fill()); struct frame frame;"
    )
    firmware.denied.add("code-generation")
    firmware.plainly()
    painted = firmware.painted()

    careful = firmware.night()
    assert {"full-lto", "smallest-frames"} <= options_of(careful)
    firmware.build()
    assert firmware.painted() <= painted + 16

    lenient = firmware.night("--max-stack-growth", "1000")
    stack = lenient["programs"][0]["stack_bytes"]
    assert lenient["optimized_bytes"] < careful["optimized_bytes"]
    firmware.build()
    assert painted + 16 < firmware.painted() <= stack["optimized"] <= stack["baseline"] + 1000

    tightened = firmware.night(status=1)
    assert "--max-stack-growth is 16" in tightened["withdrawal"]
    assert tightened["optimized_bytes"] <= careful["optimized_bytes"]

    stack = firmware.night("--max-stack-growth", "0")["programs"][0]["stack_bytes"]
    assert stack["optimized"] <= stack["baseline"]
