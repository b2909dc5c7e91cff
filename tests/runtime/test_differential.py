"""The launcher against the plain compiler on generated command lines, and the option table against the compilers'."""

import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from command_line import run
from helpers import Sample, flags_in_process
from scenarios import files_in

from trimtab.runtime.commands.options import value_count

SOURCES = {
    "one.c": '#include "inc/h.h"\nstatic int twice(int x) { return 2 * x; }\nint one(int x) { return twice(x) + H; }\n',
    "main.c": "int main(void) { int idle; return 0; }\n",
    "broken.c": "int broken = ;\n",
    "placed.c": '__attribute__((section(".fast"))) int placed(int x) { return x + 1; }\n',
    "two.cc": "int two(int x) { return x * 3; }\n",
    "-dash.c": "int dash;\n",
    "text.inc": "int text(void) { return 7; }\n",
    "inc/h.h": "#define H 3\n",
    "flags.rsp": "-DFROM_FILE '-DQUOTED=a b' -Wall\r\n",
}
INPUTS = (
    *["one.c"] * 4,
    *("main.c", "broken.c", "placed.c", "two.cc", "missing.c", "-x c text.inc", "one.c -x c++", "./-dash.c"),
    *("one.c main.c", "main.c placed.c two.cc", "broken.c main.c", "one.c inc/h.h", "-x c -"),
)
MODES = ("-c",) * 8 + ("", "", "-S", "-E", "-fsyntax-only", "-M", "--compile")
OUTPUTS = ("", "-o out", "-o out", "-oinc/out.o", "--output=out", "--output out", "-o /dev/null", "-o nowhere/out")
SHARED = (
    *("-g", "-fPIC", "-Wall", "-Wall -Werror", "-w", "-pipe", "-I inc", "-Iinc", "-D A=1", "-U A", "-include inc/h.h"),
    *(
        "-MD",
        "-MMD -MP",
        "-MD -MF deps",
        "-MD -MT target",
        "-Wp,-MD,deps",
        "-fstack-usage",
        "-save-temps",
        "--coverage",
    ),
    *("-g -gsplit-dwarf", "-std=c11", "--std c11", "-ffunction-sections", "-L inc", "-l m", "-Wl,-s", "-Xlinker -s"),
    *("-isystem inc", "-idirafter inc", "-iquote inc", "--sysroot /", "--param ssp-buffer-size=4", "@flags.rsp"),
    *(
        "-fno-such-option",
        "-O2",
        "-flto",
        "-u one",
        "-z now",
        "-D_FORTIFY_SOURCE=2",
        "-Wframe-larger-than=1",
        "-shared",
    ),
    *("--define-macro B=2", "--include-directory inc", "-fdiagnostics-color=always", "-fstack-protector-all", "-I"),
)
OWN = {
    "clang-22": (
        *("-MJ fragment", "--serialize-diagnostics notes", "-Xclang -fno-pch-timestamp", "-mllvm -enable-pre=0", "--"),
        *("-target aarch64-linux-gnu", "--rtlib libgcc", "-iwithsysroot inc", "-Xanalyzer x", "-fembed-bitcode"),
        *("-segaddr a b", "-working-directory inc", "-fno-integrated-as", "-frecord-command-line", "-ftime-trace"),
    ),
    "gcc": ("-aux-info info", "-dumpbase base", "-Wa,-al=listing", "-fdump-ipa-cgraph", "-wrapper env", "--entry one"),
}
LINES_A_COMPILER = 80
SAME_BYTES = re.compile(r".*(\.d|deps|fragment|info)$")


def command_line(compiler, chance):
    options = chance.sample([*SHARED, *OWN[compiler] * 2], chance.randrange(4))
    parts = [*options, *map(chance.choice, (INPUTS, MODES, OUTPUTS))]
    chance.shuffle(parts)
    if {"-pipe", "-o nowhere/out"} <= set(parts):
        parts.remove("-pipe")  # GCC's own status then depends on whether the assembler dies before cc1 writes to it
    return [compiler, "-Os", *" ".join(parts).split()]


def outcome(argv, folder, workspace):
    """Status, diagnostics, the names of all files, each ELF file's global symbols, and the lists of dependencies."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in SOURCES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = run(*argv, cwd=folder, input="int piped;\n", TRIMTAB_WORKSPACE=workspace)
    files = {}
    for name, content in files_in(folder).items():
        is_elf = content.startswith(b"\x7fELF")
        symbols = run("llvm-nm-22", "-gj", "--defined-only", folder / name).stdout if is_elf else None
        text = without_temporary_names(content.decode()) if SAME_BYTES.match(str(name)) else None
        stamp = f"{workspace}/published/current.txt"  # the one entry that the launcher may add
        files[name] = symbols, text and re.sub(rf" \\\n {re.escape(stamp)}|{re.escape(stamp)}:( #)?\n", "", text)
    diagnostics = [line for line in done.stderr.splitlines() if "can be advised only if it has one input" not in line]
    return done.returncode, done.stdout, without_temporary_names("\n".join(diagnostics)), files


def without_temporary_names(text):
    return re.sub(r"(-[0-9a-f]{6}|/cc\w{6})\.", ".", text)


@pytest.mark.parametrize("compiler", OWN)
def test_launcher_agrees_with_the_plain_compiler(tmp_path, compiler):
    workspace, chance = "", random.Random(0)  # clang gets the shipped policy
    if compiler == "gcc":
        workspace, sample = tmp_path / "workspace", Sample(tmp_path / "sample", "gcc", ["-Os", "-Iinclude"])
        assert flags_in_process(sample, workspace, candidates=4).flags
    for argv in (command_line(compiler, chance) for _ in range(LINES_A_COMPILER)):
        plain, ours = (outcome([*launcher, *argv], tmp_path / "tree", workspace) for launcher in ([], ["trimtab-cc"]))
        assert ours == plain, " ".join(argv)


def listed_options(compiler):
    if compiler.startswith("clang"):
        names = re.findall(
            r"^(?:  )?(-[\w+#-]+)(?:\s|$)",
            run(compiler, "--autocomplete=-").stdout + run(compiler, "--help-hidden").stdout,
            re.MULTILINE,
        )
    else:
        names = run(compiler, "--completion=-").stdout.split()
    return sorted({name for name in names if not re.search(r"=|^-?-W|^--(warn|machine-|param-)|^-d$|-$", name)})


@pytest.mark.parametrize("compiler", ["clang-19", "clang-22", "gcc-11", "gcc-12", "arm-none-eabi-gcc"])
def test_table_knows_which_options_take_a_value(compiler, tmp_path):
    """An option that stands last makes the driver ask for its value. Most are switches, which go many at a time."""

    def lacks_value(*words):
        printed = run(compiler, "-###", *words, cwd=tmp_path, LC_ALL="C").stderr
        return bool(
            re.search(
                rf"argument to '{re.escape(words[-1])}' is missing|missing .*(to|after) '{re.escape(words[-1])}'",
                printed,
            )
        )

    def swallows(options):
        """Whether any of them takes the word after it, which would otherwise be reported as unknown."""
        words = [word for number, option in enumerate(options) for word in (option, f"--next-{number}-")]
        printed = run(compiler, "-###", *words, cwd=tmp_path, LC_ALL="C").stderr
        reported = re.findall(r"(?:unknown argument|unrecognized command-line option):? '--next-(\d+)-'", printed)
        return [option for number, option in enumerate(options) if str(number) not in reported]

    options = listed_options(compiler)
    assert len(options) > 1500
    suspects = [option for start in range(0, len(options), 100) for option in swallows(options[start : start + 100])]
    with ThreadPoolExecutor(2) as threads:
        taking = {option for option, lacks in zip(suspects, threads.map(lacks_value, suspects), strict=True) if lacks}
    assert {"-o", "-include", "-MF"} <= taking
    assert {option for option in taking if not value_count(option)} == set()
    others_own = {"-J", "-R", "-V", "-b", "-h", "-undefined", "--param", "--std", "--stdlib"}  # the other compiler's
    assert {option for option in options if value_count(option)} - taking - others_own == set()
