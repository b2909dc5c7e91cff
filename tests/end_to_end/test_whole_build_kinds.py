"""--build on the kinds of build that people have."""

import shutil

import pytest
from command_line import ran
from elftools.elf.elffile import ELFFile
from scenarios import CASES, size_of
from whole_builds import CXX, PRICED, Whole, options_of

CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(parts CXX)
add_executable(generate generate.cc)
add_custom_command(OUTPUT made.cc COMMAND generate > made.cc DEPENDS generate)
add_library(common OBJECT c.cc)
add_library(parts SHARED a.cc b.cc made.cc)
target_link_options(parts PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/exports)
foreach(name first second)
  add_executable(${name} main.cc)
  target_link_libraries(${name} parts common)
endforeach()
"""
SCRIPT = """
ENTRY(start)
MEMORY { FLASH : ORIGIN = 0, LENGTH = 64K  RAM : ORIGIN = 0x20000000, LENGTH = 8K }
SECTIONS { .text : { *(.vectors) *(.text*) *(.rodata*) } > FLASH  .ramfunc : { *(.ramfunc) } > RAM AT > FLASH }
"""
START = """
void erase(void);
int unused(int x) { return x * x * 7 + 3; }
void start(void) { erase(); }
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {start};
"""


def symbols(path, table):
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        defined = (s for s in elf.get_section_by_name(table).iter_symbols() if isinstance(s["st_shndx"], int))
        return {symbol.name: elf.get_section(symbol["st_shndx"]).name for symbol in defined}


def test_cmake_with_a_shared_library_two_programs_and_a_tool(tmp_path):
    project = Whole(tmp_path, "cmake --build out --clean-first", '[ "$(out/first)" = "$(out/second)" ]')
    project.write("CMakeLists.txt", CMAKE)
    project.write("generate.cc", '#include <cstdio>\nint main() { puts("int made() { return 7; }"); }')
    project.write("exports", "{ global: _Z1ai; _Z1bi; _Z4madev; local: *; };")
    launchers = [f"-DCMAKE_CXX_{kind}_LAUNCHER=trimtab-cc" for kind in ("COMPILER", "LINKER")]
    configure = "cmake", "-Bout", "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *launchers
    ran(*configure, cwd=project.folder, CXX="clang++-22", CMAKE_NINJA_FORCE_RESPONSE_FILE=1)
    shipped = ["out/first", "out/libparts.so", "out/second"]
    report = project.night(*(f"--program={path}" for path in shipped))
    assert [program["path"] for program in report["programs"]] == shipped
    assert all(one["optimized_bytes"] <= one["stock_bytes"] < one["baseline_bytes"] for one in report["programs"])
    project.assert_gives(report)
    assert symbols(project.folder / "out/libparts.so", ".dynsym").keys() == {"_Z1ai", "_Z1bi", "_Z4madev"}
    assert project.published_links()["out/generate"]["link_flags"] == []


@pytest.mark.parametrize(("flag", "kind"), [("-flto", "full"), ("-flto=thin", "thin")])
def test_the_builds_own_lto_is_advised(tmp_path, flag, kind):
    project = Whole(tmp_path, f"make -B FLAGS='-Oz {flag}' LINK='-fuse-ld=lld -Wl,--thinlto-cache-dir=cache'")
    report = project.night("--deny", "lto", "--rounds", "2")
    lto = project.published_links()["program"]["lto"]
    assert (lto["kind"], lto["is_cxx"], bool(lto["sites"])) == (kind, True, True)
    assert report["optimized_bytes"] == report["rounds"][-1]["estimated_bytes"] < report["options_bytes"]
    project.assert_gives(report)
    project.build(command=f"{project.command} CXX=clang++-22")  # which fills ThinLTO's cache with plain code
    project.assert_gives(report)


def test_one_command_that_compiles_and_links(tmp_path):
    project = Whole(tmp_path, f"{CXX} -O2 a.cc b.cc c.cc main.cc -o program")
    report = project.night()
    assert report["optimized_bytes"] <= report["stock_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


def test_gcc_gets_its_stock_options(tmp_path):
    project = Whole(tmp_path, "make -B CXX='trimtab-cc g++' FLAGS=-O2")
    report = project.night()
    assert report["optimized_bytes"] <= report["stock_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


@pytest.mark.long
def test_a_missing_lld_is_a_note(tmp_path):
    project = Whole(tmp_path, "make -B CXX='trimtab-cc clang++-19'")
    report = project.night()
    assert any("No lld" in note for note in report["notes"])
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


@pytest.mark.long
def test_under_a_linker_script_with_no_check_nothing_is_dropped_unless_allowed(tmp_path):
    compile_it = "trimtab-cc clang-22 --target=thumbv7em-none-eabi -Os -c"
    link = "trimtab-cc ld.lld-22 -T image.ld start.o ram_function.o plain.o -o program"
    project = Whole(tmp_path, f"for f in start ram_function plain; do {compile_it} $f.c; done && {link}", None)
    shutil.copy(CASES / "ram_function.c", project.folder)
    project.write("image.ld", SCRIPT.replace("*(.vectors)", "KEEP(*(.vectors))"))
    project.write("start.c", START)
    project.write("plain.c", "int spare(int x) { return x / 7 + x % 11; }")

    careful = project.night()
    assert not {"sections", "full-lto", "thin-lto"} & options_of(careful)
    assert {item["allow"]: item["saved_bytes"] for item in careful["menu"]}["sections"] > 0
    project.assert_gives(careful)
    assert "spare" in symbols(project.folder / "program", ".symtab")

    allowed = project.night("--allow", "sections", "--allow", "lto")
    project.assert_gives(allowed)
    placed = symbols(project.folder / "program", ".symtab")
    assert (placed["erase"], "command" in placed, "spare" in placed) == (".ramfunc", False, False)
    assert {one["module"] for one in allowed["skipped"]} >= {"ram_function.c"}


def test_gccs_dependency_files_stay_right(tmp_path):
    compile_it = "mkdir -p obj && for f in a b c main; do trimtab-cc g++ -Os -MMD -c $f.cc -o obj/$f.o; done"
    project = Whole(tmp_path, f"{compile_it} && trimtab-cc g++ obj/*.o -o program && cp program copy", check=None)
    report = project.night()
    assert (project.folder / "obj/a.d").read_text() == "obj/a.o: a.cc common.h\n"
    assert size_of(project.folder / "copy") == report["baseline_bytes"]


@pytest.mark.long
def test_a_library_keeps_its_result_when_its_version_changes(tmp_path):
    link = f"{CXX} -O2 -fPIC -shared a.cc b.cc -Wl,-rpath /usr/lib -o libparts.so.1."
    project = Whole(tmp_path, f"{link}0", "true")
    report = project.night()
    assert project.build("libparts.so.1.1", command=f"{link}1") == report["optimized_bytes"] < report["baseline_bytes"]


def test_a_command_that_compiles_and_links_keeps_only_the_file_with_placed_code(tmp_path):
    project = Whole(tmp_path, "trimtab-cc clang-22 -O2 ram_function.c start.c -o program", "true")
    shutil.copy(CASES / "ram_function.c", project.folder)
    project.write("start.c", "void erase(void); int main(void) { erase(); }")
    report = project.night()
    assert [one["module"] for one in report["skipped"]] == ["ram_function.c"]
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)
    assert symbols(project.folder / "program", ".symtab")["erase"] == ".ramfunc"


@pytest.mark.long
def test_users_of_a_precompiled_header_keep_their_level(tmp_path):
    header = f"{CXX} -O2 -xc++-header common.h -o common.pch"
    project = Whole(tmp_path, f"{header} && make -B FLAGS='-O2 -include-pch common.pch'")
    report = project.night()
    assert report["optimized_bytes"] <= report["stock_bytes"] < report["baseline_bytes"]
    assert [note for note in report["notes"] if "precompiled header keep" not in note] == []
    project.assert_gives(report)


@pytest.mark.long
@pytest.mark.parametrize("compiler", ["clang++-22", "g++"])
def test_without_lto_the_default_searches_flags_too(tmp_path, compiler):
    project = Whole(tmp_path, f"make -B CXX='trimtab-cc {compiler}'")
    project.denied = {*PRICED, "lto"}
    report = project.night("--rounds", "3", "--budget", "20m")  # the length of allocation's rounds follows it
    assert report["optimized_bytes"] < report["options_bytes"]
    project.assert_gives(report)
    if compiler == "g++":
        assert {done["problem"] for done in report["rounds"]} >= {"flags", "passes"}
    else:
        assert {done["problem"] for done in report["rounds"]} > {"inlining", "flags", "passes", "priority", "eviction"}

    project.denied.add("code-generation")
    denied = project.night()
    assert any("it uses code-generation" in note for note in denied["notes"])
    assert denied["optimized_bytes"] > report["optimized_bytes"]
