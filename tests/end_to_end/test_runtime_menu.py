"""The prices of a smaller runtime and of the user's own switches, and where the report says that the bytes are."""

import shutil

import pytest
from command_line import ran
from firmware import BOARD
from scenarios import CASES, size_of
from whole_builds import Whole, options_of

MAKEFILE = """
CC = $(LAUNCHER) arm-none-eabi-g++ -mcpu=cortex-m4 -mthumb -Os -ffunction-sections -fdata-sections $(MORE)
LAUNCHER = trimtab-cc
program: board.o heap.o sensors.o
\t$(CC) -nostartfiles -specs=nosys.specs -T cortex-m.ld -Wl,--gc-sections $^ -o $@
%.o: %.c
\t$(CC) -xc -c $< -o $@
%.o: %.cc
\t$(CC) -c $< -o $@
"""
SWITCHES = "-DRAMP_IS_QUIET", "-D'board_print(text)=text'"


class Sensors(Whole):
    def __init__(self, folder, *edits):
        super().__init__(folder, "make -B", "sh check.sh program")
        for name in ("board.c", "board.h", "heap.c", "check.sh", "sections.ld", "cortex-m.ld"):
            shutil.copy(BOARD / name, self.folder)
        source = (CASES / "sensors.cc").read_text()
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        self.write("sensors.cc", source)
        self.write("Makefile", MAKEFILE)
        self.denied |= {"lto", "level"}

    def by_hand(self, flags):
        ran("make", "-B", "LAUNCHER=", f"MORE={flags}", cwd=self.folder)
        return size_of(self.folder / "program")


def runtime_in(report):
    return next((item for item in report["menu"] if item["allow"] == "runtime"), {"parts": []})


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    quiet = '~Ramp() override { board_print("off\\n"); }'
    sensors = Sensors(tmp_path_factory.mktemp("menu"), (quiet, f"\n#ifndef RAMP_IS_QUIET\n{quiet}\n#endif"))
    return sensors, sensors.night(*(f"--try={flags}" for flags in SWITCHES))


def test_the_menu_finds_what_an_expert_would_and_each_price_is_a_real_builds(priced):
    sensors, report = priced
    runtime, plain = runtime_in(report), sensors.by_hand("")
    assert report["optimized_bytes"] == plain
    assert runtime["saved_bytes"] >= 0.8 * (plain - sensors.by_hand("-specs=nano.specs -fno-exceptions -fno-rtti"))
    flags, size = "", plain
    for part in runtime["parts"]:
        flags, size = f"{flags} {part['flags']}", size - part["saved_bytes"]
        assert sensors.by_hand(flags) == size
    assert plain - size == runtime["saved_bytes"]


def test_switches_are_priced_and_never_published(priced):
    sensors, report = priced
    quiet, broken = report["tried"]
    assert quiet["saved_bytes"] == sensors.by_hand("") - sensors.by_hand(SWITCHES[0]) > 0
    assert (broken["saved_bytes"], "With it" in broken["failure"]) == (None, True)
    assert sensors.build() == report["baseline_bytes"]


def test_the_report_says_where_the_bytes_are(priced):
    sensors, report = priced
    (program,) = report["programs"]
    by_library = {name: sum(files.values()) for name, files in program["bytes_by_library"].items()}
    assert sum(by_library.values()) == report["baseline_bytes"]
    assert max(by_library, key=by_library.get) == "libc.a"
    assert (program["hanging"][0]["name"], program["hanging"][0]["only_for"]) == ("snprintf", "main")
    page = (sensors.workspace / "report.html").read_text()
    for title in ("Where the bytes are", "What hangs on a single reference", "Your own switches", "-specs=nano.specs"):
        assert title in page


@pytest.mark.parametrize(
    ("edit", "absent"),
    [
        (('"%d of %s\\n", readings.back()', '"%.2f of %s\\n", readings.back() / 7.0'), set()),
        (('"%d of %s\\n", readings.back()', '"%lld of %s\\n", readings.back() * (1LL << 40)'), {"nano"}),
        (
            ("board_print(text);", "try { readings.at(99)++; } catch (...) { board_print(text); }"),
            {"nano", "no-exceptions"},
        ),
        (("board_print(text);", 'board_print(new (std::nothrow) char[50000000] ? "" : text);'), {"nano"}),
    ],
    ids=["floats", "long long", "a catch", "new that may fail"],
)
def test_what_the_program_is_seen_to_need_stays(tmp_path, edit, absent):
    sensors = Sensors(tmp_path, edit)
    report = sensors.night("--allow", "runtime")
    assert report["optimized_bytes"] < report["baseline_bytes"]
    assert not any("check" in note for note in report["notes"])
    assert options_of(report) & {"nano", "no-exceptions"} == {"nano", "no-exceptions"} - absent
    sensors.assert_gives(report)


@pytest.mark.parametrize("flags", ["NDEBUG", "-D'open", ""])
def test_a_bad_switch_is_refused(tmp_path, flags):
    done = Sensors(tmp_path).trimtab(f"--try={flags}")
    assert (done.returncode, "Bad --try" in done.stderr) == (2, True)


def test_destructors_and_types_stay_where_a_library_is_given_them(tmp_path):
    uses = (
        'struct Fault : std::exception {}; Fault *volatile fault = new Fault; extern "C" void __cxa_finalize(void *);'
    )
    sensors = Sensors(tmp_path, ("int main() {", f"{uses} int main() {{"), ("board_print(text);", "__cxa_finalize(0);"))
    sensors.write("heap.c", (BOARD / "heap.c").read_text() + "void _fini(void) {}\n")
    report = sensors.night("--allow", "runtime")
    assert options_of(report).isdisjoint({"no-rtti", "no-destructors"})
    sensors.assert_gives(report)
    assert "off" in (sensors.folder / "program.output").read_text()
