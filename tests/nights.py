"""A small project whose nights go as a test wants: with a gain, with none, with a failure or with a withdrawal."""

LONG = "a_name_that_is_far_too_long_for_a_phone_" * 3
SOURCE = f"""
#include <stdio.h>
int {LONG}(int count) {{ return printf("nothing calls this %d", count); }}
int main(void) {{ return puts("hello") < 0; }}
"""
# With the file `step`, each build waits until a test lets it go on.
MAKEFILE = """
CC = trimtab-cc clang-22
program: main.c
\t@if [ -e step ]; then touch waiting; while [ -e waiting ]; do sleep 0.1; done; fi
\t$(CC) -O2 -c main.c -o main.o
\t$(CC) main.o -o $@
"""
BUILD = f"make -B UNUSED={LONG}"
CHECK = "./program && { [ ! -e strict ] || grep -q 'nothing calls this' program; }"
NOT_TRIED = ("code-generation", "lto", "relocations", "unwinding", "fold-all", "pie")


class Nights:
    def __init__(self, folder):
        self.folder, self.workspace = folder / "project", folder / LONG
        self.folder.mkdir()
        (self.folder / "Makefile").write_text(MAKEFILE)
        self.mend()
        self.options = ["--build", BUILD, "--check", CHECK, "--workspace", self.workspace, "--budget", "1h"]
        self.options += ["--rounds", "1", *(f"--deny={group}" for group in NOT_TRIED)]

    def mend(self):
        (self.folder / "main.c").write_text(SOURCE)

    def break_the_build(self):
        (self.folder / "main.c").write_text(f"#error {LONG}")

    def tighten_the_check(self):
        """It now wants what section collection drops."""
        (self.folder / "strict").touch()
