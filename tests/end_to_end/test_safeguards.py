"""What a check cannot see is kept by rule: placement, warnings, hardening, alignment, tail calls and aliasing."""

import json
import re

import numpy as np
import pytest
from command_line import ran, run
from elftools.elf.elffile import ELFFile
from scenarios import TEMPLATES, Project, report_of, script

THUMB = "clang-22 --target=thumbv7m-linux-gnueabi -Os"
"""For bare metal, a compile whose linker script is unknown would get no advice at all."""
GCC_LINK = ("--link", "gcc {objects} -o {output}")
INTO_FLASH = """volatile int port;
__attribute__((section(".ramfunc"))) static int unlock(int key) {
    for (int i = 0; i < key; i++) port = i * key;
    return port;
}
int erase(int key) { return unlock(key) + unlock(key + 1) + unlock(key + 2); }
"""


def functions_by_section(path):
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        symbols = (s for s in elf.get_section_by_name(".symtab").iter_symbols() if s["st_info"]["type"] == "STT_FUNC")
        return {symbol.name: elf.get_section(symbol["st_shndx"]).name for symbol in symbols}


def publish_unvetted(project, flags, level):
    """Turn the current result into one of format 1 with these flags, as a search without the rules could leave."""
    current = project.workspace / "published" / "current"
    entries = {path: json.loads(path.read_text()) for path in current.glob("trajectories/*")}
    for path, own in entries.items():
        for entry in own:
            entry.pop("protections", None), entry.pop("added_flags", None)
            entry["actions"], entry["checksums"] = entry["actions"] or [], entry["checksums"] or []
        path.write_text(json.dumps(own))
    facts = json.loads((current / "manifest.json").read_text())
    facts = {key: facts[key] for key in ("baseline_bytes", "optimized_bytes")}
    facts |= {"format": 1, "flags": flags, "levels": [level], "compilers": [own[0]["compiler"]]}
    (current / "manifest.json").write_text(json.dumps(facts))


def test_code_stays_in_its_section_and_the_rest_of_the_file_still_gains(tmp_path):
    project = Project(tmp_path, THUMB, ["ram_function.c"])
    with (project.folder / "ram_function.c").open("a") as source:
        source.write(
            "static inline void pulse(unsigned n) {\n"
            "    REG(5) = 0x1234567u; REG(5) = 0x89abcdefu; REG(6) = n; while (REG(7) & 2) {} REG(8) |= 0x40;\n}\n"
        )
        source.write("void blink(void) { pulse(1); pulse(2); pulse(3); pulse(4); pulse(5); pulse(6); }\n")
    assert report_of(project.night())["published"]
    project.launch(*project.commands["ram_function.c"])
    placed = functions_by_section(project.folder / "ram_function.o")
    assert placed == {"erase": ".ramfunc", "blink": ".text", "pulse": ".text"}


@pytest.mark.parametrize("source", ["ram_function.c", "into_flash.c"])
@pytest.mark.parametrize("always", [0, 1], ids=["never inlines", "always inlines"])
def test_no_policy_moves_new_code_between_sections(tmp_path, policy_that_answers, source, always):
    project = Project(tmp_path, THUMB.replace("-Os", "-Oz" if source == "into_flash.c" else "-Os"), [source])
    project.workspace = policy_that_answers(always)
    (project.folder / "into_flash.c").write_text(INTO_FLASH)
    objects = []
    for launch in (lambda *argv: run(*argv, cwd=project.folder), project.launch):
        assert launch(*project.commands[source]).stderr == ""
        objects.append(functions_by_section(project.folder / project.commands[source][-1]))
    assert objects[1] == objects[0]
    assert ".ramfunc" in objects[0].values()


@pytest.fixture
def policy_that_answers(tmp_path):
    """Makes a bundle whose policy gives one answer to every question."""

    def bundle(answer):
        (folder := tmp_path / "bundle").mkdir()
        (folder / "manifest.json").write_text('{"format": 1}')
        weights = np.zeros((3, 2), "f"), np.array([1 - answer, answer], "f")
        arrays = {"features": ["callee_users"], "edges": np.zeros((1, 127), "f"), "trained_on": np.array([], str)}
        np.savez(folder / "policy.npz", *weights, format=1, **arrays)
        return folder

    return bundle


def test_gccs_level_leaves_placed_code_alone_in_known_and_new_files(tmp_path):
    project = Project(tmp_path, "aarch64-linux-gnu-gcc -O2", ["placed.c", "in_flash.c"])
    placed = (project.folder / "ram_function.c").read_text()
    (project.folder / "placed.c").write_text(placed)
    (project.folder / "in_flash.c").write_text(placed.replace('section(".ramfunc"), ', "").replace("erase", "wipe"))
    (project.folder / "new.c").write_text(placed)
    report = report_of(project.trimtab("flags", "-n", "4"))
    assert report["published"]
    for source in ("placed.c", "new.c"):
        assert project.launch(*project.commands["placed.c"][:-3], source, "-o", "ours.o").stderr == ""
        assert set(functions_by_section(project.folder / "ours.o").values()) == {".ramfunc"}
        assert not re.search("R_AARCH64_(CALL|JUMP)", project.disassembly("ours.o"))
    assert any("placed.c gets no flags" in note for note in report["notes"])


def test_flags_that_cost_a_warning_or_a_tail_call_are_dropped_and_named(tmp_path):
    project = Project(tmp_path, "gcc -Os", ["tail_calls.c"])
    report_of(project.trimtab("flags", *GCC_LINK, "-n", "4"))
    unsafe = ["-fno-tree-vrp", "-fno-aggressive-loop-optimizations", "-fno-optimize-sibling-calls"]
    publish_unvetted(project, ["-Oz", *unsafe], "-Os")
    buggy = "gcc", "-Os", "-Wall", "-Werror", "-c", "lost_warnings.c"
    assert project.launch(*buggy).returncode == 0  # what is published keeps building as it did

    report = report_of(project.trimtab("flags", *GCC_LINK, "-n", "40"))
    assert project.launch(*buggy).stderr.count("error: ") == 2
    project.build(link="gcc")
    assert ran(project.folder / "program") == "1\n"
    for flag, group in zip(unsafe, ("diagnostics", "diagnostics", "language"), strict=True):
        assert any(flag in note and f"--allow {group}" in note for note in report["notes"])


def test_diagnostics_can_be_allowed(tmp_path):
    project = Project(tmp_path, "gcc -Os", ["tail_calls.c"])
    strict = report_of(project.trimtab("flags", "-n", "1"))
    allowed = report_of(project.trimtab("flags", "-n", "1", "--allow", "diagnostics"))
    assert allowed["options"] >= strict["options"] + 2


def test_fortified_build_keeps_its_checks_and_so_does_a_command_that_the_search_never_saw(tmp_path):
    project = Project(tmp_path, "gcc")
    fortified = "gcc", "-O2", "-D_FORTIFY_SOURCE=2", "-c", "fortify.c"
    for command, changes_level in (("gcc -O2", True), ("gcc -O2 -D_FORTIFY_SOURCE=2", False)):
        project.describe(command, ["many_calls.c", "fortify.c"])
        project.workspace = tmp_path / command
        report = report_of(project.trimtab("flags", "-n", "12"))
        assert bool({"-Os", "-Oz"} & set(report["flags"])) == changes_level
        project.launch(*fortified)
        assert project.disassembly("fortify.o").count("__memset_chk") == 3


def test_no_policy_loses_a_bounds_check_or_a_warning_that_needs_inlining(tmp_path, policy_that_answers):
    project = Project(tmp_path, "clang-22 -Os -D_FORTIFY_SOURCE=2", ["fortify.c", "warns.c"])
    project.workspace = policy_that_answers(0)
    (project.folder / "warns.c").write_text(
        '__attribute__((warning("too long"))) void too_long(void);\n'
        "static inline void put(int n) { if (__builtin_constant_p(n) && n > 8) too_long(); }\n"
        "void fill(void) { put(9); }\n"
    )
    project.launch(*project.commands["fortify.c"])
    ours = project.disassembly("fortify.o").count("__memset_chk")
    ran(*project.commands["fortify.c"], cwd=project.folder)
    assert ours == project.disassembly("fortify.o").count("__memset_chk") > 0
    assert "too long" in project.launch(*project.commands["warns.c"]).stderr


@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_change_of_level_implies_no_aliasing_and_no_lost_frame_pointer(tmp_path, server, level):
    project = Project(tmp_path, f"gcc {level}", ["aliasing.c", "big.c"])
    calls = "".join(f"int f{n}(int x) {{ return x / {n + 3} + x % {n + 5}; }}\n" for n in range(20))
    (project.folder / "big.c").write_text(calls)
    report = report_of(project.trimtab("flags", *GCC_LINK, "-n", "4"))
    assert {"-Os", "-Oz"} & set(report["flags"])
    assert project.build(link="gcc") == report["optimized_bytes"]
    assert ran(project.folder / "program") == "0\n"
    assert ("%rsp, %rbp" in project.disassembly("aliasing.o")) == (level == "-O0")


def test_builds_own_alignment_holds(tmp_path):
    project = Project(tmp_path, "gcc -O2 -falign-functions=64", ["many_calls.c"])
    report = report_of(project.trimtab("flags", *GCC_LINK, "-n", "8"))
    project.build(link="gcc")
    addresses = re.findall(r"(\w+) T (?:leaf|unused|main)$", ran("nm", project.folder / "program"), re.MULTILINE)
    assert [int(address, 16) % 64 for address in addresses] == [0, 0, 0]
    assert any("--allow abi" in note for note in report["notes"])


def test_a_published_outliner_stays_out_of_hardened_code(tmp_path):
    hardened = "clang-22 -Oz -mfunction-return=thunk-extern"
    project = Project(tmp_path, hardened, ["return_thunk.c"])
    sample = Project(tmp_path / "other", "clang-22 -Oz", TEMPLATES)
    report_of(sample.night())
    project.workspace = sample.workspace
    publish_unvetted(project, ["-mllvm=-enable-machine-outliner=always"], "-Oz")
    assert "outliner=always, which can give a wrong" in project.launch(*project.commands["return_thunk.c"]).stderr
    assert not re.search(r"\bretq?\b", project.disassembly("return_thunk.o"))


def test_parameters_of_hardening_are_not_searched(tmp_path):
    """This GCC lists one of version 14's parameters, and notes when it is given that."""
    newer = script(
        tmp_path / "gcc",
        f"""case "$*" in *hardcfr*) touch {tmp_path}/searched; exit 1;; esac
gcc "$@" || exit
case "$*" in *--help=param) printf '  --param=hardcfr-max-blocks=<0,1000> \\t0\\n';; esac""",
    )
    project = Project(tmp_path, f"{newer} -Os", ["many_calls.c"])
    report_of(project.trimtab("flags", "--search", "random", "-n", "4"))
    assert not (tmp_path / "searched").exists()


@pytest.mark.parametrize(
    ("code", "flags", "compiles"),
    [
        ("#include <iostream>\n#include <string>\n#include <vector>\n#include <cstring>", (), 1),
        ("#include <cstring>", ("-D_FORTIFY_SOURCE=2",), 2),
        ('[[gnu::section(".fast")]] int f() { return 1; }', (), 2),
    ],
)
def test_only_a_source_with_something_to_keep_is_compiled_twice(tmp_path, code, flags, compiles):
    compiler = script(tmp_path / "clang++", f'echo "$*" >> {tmp_path}/calls; exec clang++-22 "$@"')
    (tmp_path / "source.cc").write_text(code)
    ran("trimtab-cc", compiler, "-Oz", *flags, "-c", "source.cc", cwd=tmp_path)
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert sum("source.cc" in words and "-c" in words for words in calls) == compiles
