"""What LTO and section collection can take from an image without its check noticing."""

import pytest
from elftools.elf.elffile import ELFFile
from firmware import Firmware
from scenarios import CASES
from whole_builds import options_of

from trimtab.objects.demands import Demands, Examined
from trimtab.runtime.commands.command import parse
from trimtab.runtime.safeguards.comparison import Comparison
from trimtab.runtime.sizes.measure import ram_of

HAZARDS = {
    "ram_function.c": (CASES / "ram_function.c").read_text(),
    "fast.c": "int by_file(int x) { return x * 3 + 1; }",
    "hot.c": "int by_section(int x) { return x * 5 + 2; }",
    "header.c": '__attribute__((section(".header"))) const unsigned header[] = {0xC0FFEE, 7};',
    "version.c": '__attribute__((section(".rodata.version"))) const char version[] = "v1.2";',
    "serial.s": '.section .serial,"a"\n.global serial\nserial: .word 1234\n',
    "tick.c": """
        #ifndef SPARE_WORDS
        #define SPARE_WORDS 1
        #endif
        volatile int ticks[SPARE_WORDS];
        void tick_handler(void) { ++*ticks; }""",
    "from_assembly.c": "int named_in_assembly;",
    "protector.c": "unsigned __stack_chk_guard = 77; void __stack_chk_fail(void) { for (;;); }",
    "uses.c": """
        int by_file(int), by_section(int); void erase(void);
        volatile int never;
        __attribute__((stack_protect)) int uses(void) {
            int *address;
            __asm__("movw %0, #:lower16:named_in_assembly\\nmovt %0, #:upper16:named_in_assembly" : "=r"(address));
            if (never) erase();
            return by_file(never) + by_section(never) + *address;
        }""",
}
PLACES = """
    .header : { *(.header) *(.serial) KEEP(*(.rodata.version)) } > FLASH
    .fast : { *fast.o(.text*) *(.text.by_section) } > RAM AT > FLASH
    .text :"""
FAST_CODES_PLACE = """
fast_in_flash = LOADADDR(.fast); fast_start = ADDR(.fast); fast_end = fast_start + SIZEOF(.fast);
data_in_flash ="""
COPIES_FAST_CODE = """
    extern char fast_in_flash[], fast_start[], fast_end[];
    for (volatile char *to = fast_start, *own = fast_in_flash; to < fast_end;) *to++ = *own++;
    int status"""
PLACED = "erase", "by_file", "by_section", "header", "version", "serial", "vectors"


def with_hazards(folder, toolchain):
    firmware = Firmware(folder, toolchain)
    firmware.add(HAZARDS)
    firmware.edit("sections.ld", "\n    .text :", PLACES)
    firmware.edit("sections.ld", "KEEP(*(.vectors))", "*(.vectors)")
    firmware.edit("board.c", "    int status", COPIES_FAST_CODE)
    firmware.edit("sections.ld", "data_in_flash =", FAST_CODES_PLACE)
    firmware.edit(
        "main.c", "    struct frame frame;", "    int uses(void); board_print_number(uses()); struct frame frame;"
    )
    firmware.edit("Makefile", "FLAGS = -Os", "FLAGS = -Os -ffunction-sections -fstack-protector-strong -w")
    return firmware


def layout(firmware):
    with (firmware.folder / "program").open("rb") as stream:
        elf = ELFFile(stream)
        defined = [s for s in elf.get_section_by_name(".symtab").iter_symbols() if isinstance(s["st_shndx"], int)]
        sections = {symbol.name: elf.get_section(symbol["st_shndx"]).name for symbol in defined}
        tick = int.from_bytes(elf.get_section_by_name(".vectors").data()[60:64], "little")
        return sections, {symbol.name for symbol in defined if symbol["st_value"] == tick}


@pytest.fixture(scope="module", params=["cortex-m-gcc", "cortex-m-clang"])
def result(request, tmp_path_factory):
    firmware = with_hazards(tmp_path_factory.mktemp("hazards"), request.param)
    firmware.denied.add("code-generation")
    firmware.command += " AR='ar --plugin /dev/null'"  # as an ar that knows nothing of LTO
    firmware.plainly()
    plain, _ = layout(firmware)
    report = firmware.night("--allow", "stack")
    firmware.assert_gives(report)
    return report, plain, *layout(firmware)


def test_lto_and_collection_are_used_with_a_plain_ar(result):
    report, plain, now, _ = result
    assert "full-lto" in options_of(report)
    assert ("spare" in plain, "spare" in now) == (True, False)


@pytest.mark.parametrize("name", PLACED)
def test_what_is_placed_stays_where_it_was(result, name):
    _, plain, now, _ = result
    assert now[name] == plain[name] != ".text"


def test_the_report_says_which_files_are_kept_out(result):
    report, *_ = result
    reasons = {one["module"]: one["reason"] for one in report["skipped"]}
    assert {"ram_function.c", "fast.c", "hot.c", "runtime.c"} <= reasons.keys()
    assert reasons["ram_function.c"] == "it places erase in the section .ramfunc"
    assert "places it by name" in reasons["fast.c"]
    assert "places by_section by name" in reasons["hot.c"]


def test_a_strong_handler_still_overrides_the_weak_one(result):
    assert result[3] == {"tick_handler"}


def test_a_symbol_named_only_in_assembly_keeps_its_file_out_of_lto(result):
    report, _, now, _ = result
    assert "named_in_assembly" in now
    assert {one["module"]: one["kept_from"] for one in report["kept"]}["from_assembly.c"] == "LTO"


def test_what_the_compiler_calls_by_itself_stays(result):
    assert {"__stack_chk_guard", "__stack_chk_fail", "memcpy"} <= result[2].keys()


def test_the_builds_own_sbrk_is_not_lost_to_the_librarys(tmp_path):
    firmware = Firmware(tmp_path, "cortex-m-gcc")
    firmware.add({"heap.c": "static char heap[9000] __attribute__((aligned(8))), *used = heap;"
        "void *_sbrk(int n) { return (used += n) - n; }"})  # fmt: skip
    firmware.edit(
        "main.c", "    struct frame frame;", "    void *volatile block = __builtin_malloc(9); struct frame frame;"
    )
    firmware.command += " LINK='-lc_nano -lnosys -Wl,--defsym=end=bss_end'"
    firmware.denied.add("code-generation")
    report = firmware.night()
    firmware.assert_gives(report)
    assert "full-lto" in options_of(report)
    assert "heap" in {name.partition(".")[0] for name in layout(firmware)[0]}


@pytest.fixture(scope="module")
def plain_image(tmp_path_factory):
    firmware = with_hazards(tmp_path_factory.mktemp("hollow"), "cortex-m-gcc")
    firmware.edit("ram_function.c", "static inline", "static inline INLINE")
    firmware.edit("Makefile", " -w", " -w -DINLINE='$(INLINE)' $(MORE)\nINLINE = __attribute__((always_inline))")
    plain = Examined(firmware.plainly())
    comparison = Comparison.of(plain.linked, parse(["cc"]), (), (), PLACED, plain.graph)
    demands = Demands(comparison, plain.stack, ram_of(plain.linked.elf), 0)
    return firmware, demands


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("LINK=-Wl,--gc-sections", "the vector table would be lost"),
        ("LINK=-Wl,--gc-sections,-u,vectors", "would be lost from the section .header"),
        ("MORE=-Dtick_handler=$(basename $<)_tick", "the vector at 0x3c would no longer point to tick_handler"),
        ("INLINE=__attribute__((noinline))", "erase would refer to command"),
        ("MORE=-fno-function-sections", "by_section would move from .fast to .text"),
    ],
)
def test_a_hollow_image_is_refused_by_name(plain_image, word, reason):
    firmware, demands = plain_image
    assert demands.violation_in(demands.examine(firmware.plainly())) is None
    assert reason in demands.violation_in(demands.examine(firmware.plainly(word))).reason


def test_more_ram_is_an_excess(plain_image):
    firmware, demands = plain_image
    excess = demands.violation_in(demands.examine(firmware.plainly("MORE=-DSPARE_WORDS=9")))
    assert (excess.limit, excess.bytes) == ("ram", 32)
