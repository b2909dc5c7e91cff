"""A compile that the launcher has seen before needs no Python, until anything that it depends on changes."""

import shlex
import shutil

import pytest
from command_line import ran, run
from edited_builds import Edited

SOURCES = {
    "main.c": 'int part(void); int main(void) { printf("%d", part()); }',
    "part.c": '#include "part.h"\nMARK int version = 3; int part(void) { return VALUE; }',
}


class Known(Edited):
    def __init__(self, folder, toolchain, flags="-O2 -MD"):
        super().__init__(folder, toolchain, SOURCES, flags=flags)
        (folder / "part.h").write_text("#define MARK\n#define VALUE 1\n")
        self.plainly().advised()
        self.variables = {"TRIMTAB_WORKSPACE": folder / "result", "XDG_CACHE_HOME": folder / "cache"}
        self.compile = ["trimtab-cc", *shlex.split(self.commands[1])]

    def build(self):
        script = "\n".join(f"trimtab-cc {command}" for command in self.commands)
        assert ran("sh", "-ec", script, cwd=self.folder, **self.variables) == ""
        return {
            name: (self.folder / name).read_bytes()
            for name in ("program", "part.o", "part.d")
            if (self.folder / name).exists()
        }

    def starts_python(self):
        """Python makes a scratch folder, which shows in the time of the one above. GCC with -pipe makes nothing."""
        (scratch := self.folder / "scratch").mkdir(exist_ok=True)
        before = scratch.stat().st_mtime_ns
        ran(*self.compile, cwd=self.folder, TMPDIR=scratch, **self.variables)
        return scratch.stat().st_mtime_ns != before


@pytest.fixture(params=["-O2 -pipe -MD", "-O2 -pipe"])
def known(tmp_path, request):
    return Known(tmp_path, "gcc", request.param)


@pytest.mark.parametrize("toolchain", ["clang", "gcc"])
def test_a_clean_build_gives_the_same_files_again(tmp_path, toolchain):
    known = Known(tmp_path, toolchain)
    first = known.build()
    for name in first:
        (tmp_path / name).unlink()
    assert known.build() == first
    assert b"manifest.json" in first["part.d"]
    known.assert_shrunk()


def test_python_starts_only_after_a_change(known):
    assert [known.starts_python(), known.starts_python()] == [True, False]
    for changed in (known.folder / "part.h", known.folder / "result" / "manifest.json"):
        changed.write_text(changed.read_text() + "\n")
        assert [known.starts_python(), known.starts_python()] == [True, False]
    for records in known.folder.glob("cache/trimtab/variants/*.records"):
        shutil.rmtree(records)
    assert known.starts_python()


def test_an_edit_counts_though_it_leaves_the_plain_object_as_it_was(known):
    plain_object = known.build()["part.o"]
    assert "version" not in known.symbols()
    (known.folder / "part.h").write_text("#define MARK __attribute__((used))\n#define VALUE 1\n")
    assert known.build()["part.o"] == plain_object
    assert "version" in known.symbols()


def test_a_header_that_comes_to_hide_another_counts(known):
    (known.folder / "later").mkdir()
    (known.folder / "part.h").rename(known.folder / "later" / "part.h")
    known.variables["CPATH"] = "later"
    known.build()
    (known.folder / "part.h").write_text("#define MARK __attribute__((used))\n#define VALUE 1\n")
    known.build()
    assert "version" in known.symbols()


def test_a_known_compile_that_fails_gives_the_compilers_status(known):
    known.build()
    (known.folder / "part.o").unlink()
    (known.folder / "part.o").mkdir()
    plain, ours = (run(*argv, cwd=known.folder, **known.variables) for argv in (known.compile[1:], known.compile))
    assert ours.returncode == plain.returncode != 0
