"""Small projects made of the inputs in cases/, driven through the command line alone."""

import json
import shlex
import shutil
from pathlib import Path

from command_line import ran, run, trimtab
from elftools.elf.elffile import ELFFile

CASES = Path(__file__).with_name("cases")
TEMPLATES = ("a.cc", "b.cc", "c.cc", "main.cc")


def size_of(path):
    with path.open("rb") as stream:
        sections = ELFFile(stream).iter_sections()
        return sum(s["sh_size"] for s in sections if s["sh_flags"] & 2 and s["sh_type"] != "SHT_NOBITS")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Project:
    def __init__(self, folder, command, sources=(), server=None):
        self.folder, self.workspace, self.server = folder / "project", folder / "workspace", server
        shutil.copytree(CASES, self.folder, dirs_exist_ok=True)
        shutil.copytree(CASES / "templates", self.folder, dirs_exist_ok=True)
        self.describe(command, sources)

    def describe(self, command, sources):
        """Write the database."""
        self.commands = {name: [*shlex.split(command), "-c", name, "-o", f"{Path(name).stem}.o"] for name in sources}
        entries = [{"directory": str(self.folder), "file": n, "arguments": argv} for n, argv in self.commands.items()]
        (self.folder / "compile_commands.json").write_text(json.dumps(entries))

    def trimtab(self, command, *options):
        source = [self.folder, "--json"] if command in ("optimize", "flags") else []
        return trimtab(command, *source, "--workspace", self.workspace, *options, cwd=self.folder, server=self.server)

    def night(self, *options):
        """Rounds end the run, and not the clock."""
        return self.trimtab("optimize", "--budget", "1h", "--rounds", "1", "--agent", "bc", *options)

    def launch(self, *argv):
        return run("trimtab-cc", *argv, cwd=self.folder, TRIMTAB_WORKSPACE=self.workspace)

    def build(self, *sources, link="clang++-22 -Wl,--gc-sections", plainly=False):
        """The size of the program."""
        commands = [self.commands[name] for name in sources or self.commands]
        for argv in commands:
            done = run(*argv, cwd=self.folder) if plainly else self.launch(*argv)
            assert done.returncode == 0, done.stderr
        ran(*link.split(), *(argv[-1] for argv in commands), "-o", "program", cwd=self.folder)
        return size_of(self.folder / "program")

    def disassembly(self, name):
        return ran("llvm-objdump-22", "-dr", name, cwd=self.folder)


def report_of(done, status=0):
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)
