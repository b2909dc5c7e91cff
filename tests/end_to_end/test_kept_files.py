"""What a run keeps as the build has it, what it says of that, and what later runs remember."""

import json

import pytest
from command_line import ran, run
from edited_builds import instructions_of
from scenarios import Project, report_of
from whole_builds import PRICED, Whole

SOURCES = {
    "main.c": "int scaled(int), hot(int), named(int), decode(int);\n"
    "int main(int n, char **_) { return scaled(n) + hot(n) + named(n) + decode(n); }\n"
    "__attribute__((noinline)) int scaled(int x) { return x / 7 + x % 11 - 1; }",
    "hot.c": "int hot(int x) { int sum = 0; for (int i = 1; i < x; i++) sum += i * x ^ 5; return sum; }",
    "named.c": "int named(int x) { return x / 13 + x / 17 + x / 19; }",
    "crypto/poly.c": "int decode(int secret) { return secret / 3329 + secret / 7681; }",
    "crypto/poly.h": "/* All of this runs in constant time. */",
}
BUILD = """
for f in main named crypto/poly; do trimtab-cc {0} -O2 -c $f.c; done
trimtab-cc {0} -O3 -c hot.c && trimtab-cc {0} main.o named.o poly.o hot.o -o program
"""


def write_sources(folder):
    (folder / "crypto").mkdir()
    for name, text in SOURCES.items():
        (folder / name).write_text(text)


def whole(folder, compiler):
    project = Whole(folder, BUILD.format(compiler), "./program")
    write_sources(project.folder)
    return project


def manifest_of(project):
    return json.loads((project.workspace / "published/current/manifest.json").read_text())


def test_kept_files_are_listed_priced_and_remembered(tmp_path):
    project = whole(tmp_path, "clang-22")
    report = project.night("--keep", "nam*.c")
    plain = [instructions_of(name, project.folder / "program") for name in ("named", "decode", "hot")]
    project.assert_gives(report)
    assert [instructions_of(name, project.folder / "program") for name in ("named", "decode", "hot")] == plain
    assert report["stock_bytes"] < report["optimized_bytes"] < report["baseline_bytes"]
    causes = {"named.c": "keep", "hot.c": "own-options", "crypto/poly.c": "timing"}
    assert {one["module"]: one["cause"] for one in report["kept"]} == causes
    assert {one["module"] for one in report["skipped"]} == causes.keys()
    assert all(report["kept_bytes"][cause] > 0 for cause in causes.values())
    assert "poly.h, in its folder" in (project.workspace / "report.html").read_text()

    (offer,) = [item for item in report["menu"] if item["allow"] == "timing"]
    allowed = project.night("--allow", "timing")
    assert {one["cause"] for one in allowed["kept"]} == {"keep", "own-options"}
    assert allowed["options_bytes"] <= report["options_bytes"] - offer["saved_bytes"]

    denied = project.night("--deny", "timing", "--keep", "")
    assert {one["cause"] for one in denied["kept"]} == {"timing", "own-options"}
    assert any("it uses timing" in note for note in denied["notes"])
    project.assert_gives(denied)


def test_a_denial_is_remembered_and_only_what_a_result_uses_stays_allowed(tmp_path):
    project = whole(tmp_path, "clang-22")
    project.denied -= {"pie", "fold-all"}
    project.night("--deny", "lto", *(f"--allow={group}" for group in ("pie", "fold-all", "ram", "stack", "allocation")))
    assert manifest_of(project)["allow"] == ["pie"]
    project.denied = ()
    again = project.night("--keep", "main.c")
    assert not {"full-lto", "thin-lto"} & {*again["programs"][0]["options"]}
    assert not set(PRICED) & {item["allow"] for item in again["menu"]} - {"fold-all"}
    assert manifest_of(project)["keep"] == ["main.c"]
    project.assert_gives(again)


@pytest.mark.parametrize(
    ("compiler", "options", "message"),
    [
        ("clang-22", "--keep nothing.c", "matches none"),
        ("clang-22", "--problem allocation", "does nothing in an LTO link"),
        ("clang-22", "--problem allocation --objective score", "Give score a SOURCE"),
        ("clang-22", "--agent es --start scratch", "does nothing in an LTO link"),
        ("gcc", "--start scratch", "needs a clang"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(tmp_path, compiler, options, message):
    project = whole(tmp_path, compiler)
    done = project.trimtab(*options.split())
    assert (done.returncode, message in done.stderr, project.workspace.exists()) == (2, True, False)


def test_a_run_on_a_source_keeps_the_same_files(tmp_path):
    project = Project(tmp_path, "gcc -O2", [name for name in SOURCES if name.endswith(".c")])
    write_sources(project.folder)
    entries = json.loads((project.folder / "compile_commands.json").read_text())
    entries[1]["arguments"][1] = project.commands["hot.c"][1] = "-O3"
    (project.folder / "compile_commands.json").write_text(json.dumps(entries))
    report = report_of(project.trimtab("flags", "-n", "2", "--keep", "named.c"))
    assert {one["module"] for one in report["skipped"]} == {"hot.c", "named.c", "crypto/poly.c"}

    def objects(**options):
        project.build(link="gcc", **options)
        return {path.name: path.read_bytes() for path in project.folder.glob("*.o")}

    plain, advised = objects(plainly=True), objects()
    assert {name for name in plain if plain[name] != advised[name]} == {"main.o"}


IN_RAM = """
volatile int *const port = (int *)0x40000000;
static void commit(int x) { while (*port & 1) *port = x; }
void start(int x) { commit(x); *port = 0; commit(x + 1); }
"""


@pytest.mark.parametrize("target", ["thumbv7em-none-eabi", "x86_64-linux-gnu"])
def test_with_no_run_code_that_a_script_places_stays_there(tmp_path, target):
    (tmp_path / "a.c").write_text(IN_RAM.replace("static void", "void"))
    (tmp_path / "a.ld").write_text("SECTIONS { .ram 0x2000 : { *(.text.commit) } .text 0x8000 : { *(.text*) } }")
    compiler = "clang-22", f"--target={target}"

    def image(*launcher):
        ran(*launcher, *compiler, "-Oz", "-ffunction-sections", "-c", "a.c", cwd=tmp_path)
        ran(*launcher, *compiler, "-nostdlib", "-static", "-fuse-ld=lld", "-Wl,-e,start", "-Ta.ld", "a.o", cwd=tmp_path)
        return (tmp_path / "a.out").read_bytes()

    assert image("trimtab-cc") == image()


def test_a_result_for_bare_metal_is_used_only_while_its_script_can_be_read(tmp_path):
    project = Project(tmp_path, "arm-none-eabi-gcc -mthumb -O2 -ffunction-sections", ["named.c", "placed.c"])
    write_sources(project.folder)
    (project.folder / "placed.c").write_text(IN_RAM.replace("static void", "void"))
    (project.folder / "a.ld").write_text("SECTIONS { .ram 0x2000 : { *(.text.commit) } .text 0x8000 : { *(.text*) } }")
    link = "arm-none-eabi-gcc -mthumb -nostdlib -Wl,-e,start -T a.ld {objects} -lgcc -o {output}"
    (project.folder / "named.c").write_text("int named(int *p) { int s = 0; while (*p) s += *p++ * 77; return s * 9; }")
    report = report_of(project.trimtab("flags", "-n", "4", "--link", link))
    assert [one["reason"] for one in report["skipped"]] == ["the linker script places commit by name"]

    def compiled(*launcher):
        done = run(*launcher, *project.commands["named.c"], cwd=project.folder, TRIMTAB_WORKSPACE=project.workspace)
        return (project.folder / "named.o").read_bytes(), "has not seen" in done.stderr

    plain, _ = compiled()
    assert compiled("trimtab-cc") not in [(plain, False), (plain, True)]
    (project.folder / "a.ld").unlink()
    assert compiled("trimtab-cc") == (plain, True)
