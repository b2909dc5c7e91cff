"""Small projects whose own build command runs through trimtab-cc, driven through the command line alone."""

import json
import shutil

from command_line import ran, run, trimtab
from scenarios import CASES, report_of, size_of

CXX = "trimtab-cc clang++-22"
# With the templates of cases/, -Oz leaves the search something to find.
MAKEFILE = f"""
CXX = {CXX}
FLAGS = -Oz
program: main.o libparts.a
\t$(CXX) $(FLAGS) $(LINK) main.o -L. -lparts -o $@
libparts.a: parts.o
\trm -f $@ && ar rcs $@ $^
%.o: %.cc
\t$(CXX) $(FLAGS) -c $< -o $@
"""
PRICED = ("relocations", "unwinding", "fold-all", "pie")
SAME_OUTPUT = "./program > now && { [ -e expected ] || cp now expected; } && cmp now expected"


class Whole:
    def __init__(self, folder, build="make -B", check=SAME_OUTPUT, server=None):
        self.folder, self.workspace = folder / "my project", folder / "workspace"
        self.command, self.check, self.server = build, check, server
        shutil.copytree(CASES / "templates", self.folder)
        self.write("Makefile", MAKEFILE)
        self.write("parts.cc", "".join(f'#include "{name}.cc"\n' for name in "abc"))
        self.denied = {*PRICED, "code-generation", "deallocation"}  # each would cost builds or links

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def trimtab(self, *options):
        given = ["--build", self.command, "--workspace", self.workspace, *(["--check", self.check] * bool(self.check))]
        given += [f"--deny={group}" for group in self.denied]
        given += ["--problem=inlining"] * ("code-generation" in self.denied)
        ending = "--budget", "2h", "--rounds", "1", "--agent", "bc", "--json"  # rounds end the run, and not the clock
        return trimtab("optimize", *given, *ending, *options, cwd=self.folder, server=self.server)

    def night(self, *options, status=0):
        return report_of(self.trimtab(*options), status)

    def build(self, *paths, result=None, command=None, **variables):
        """The sizes of the programs, built as the user would. trimtab-cc must have nothing to say."""
        argv = "sh", "-c", command or self.command
        assert "trimtab-cc:" not in ran(*argv, cwd=self.folder, TRIMTAB_WORKSPACE=result or self.workspace, **variables)
        return sum(size_of(self.folder / path) for path in paths or ["program"])

    def assert_gives(self, report):
        """The user's own build gives each program its reported size, and passes the check."""
        self.build(*(program["path"] for program in report["programs"]))
        for program in report["programs"]:
            assert size_of(self.folder / program["path"]) == program["optimized_bytes"]
        assert sum(program["optimized_bytes"] for program in report["programs"]) == report["optimized_bytes"]
        assert not self.check or run("sh", "-c", self.check, cwd=self.folder).returncode == 0

    def published_links(self):
        paths = (self.workspace / "published" / "current").glob("commands/*.json")
        return {rule["output"]: rule for path in paths for rule in json.loads(path.read_text()) if not rule["source"]}


def options_of(report):
    return {name for program in report["programs"] for name in program["options"]}
