"""One small program, linked with LTO by the real lld."""

from command_line import ran
from helpers import crowded
from scenarios import size_of

from trimtab.build.link_units import LinkUnit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.progress import Progress
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.link import LinkInvocation, link_with
from trimtab.runtime.probe import locate, probe_once

# `busy` saves every register and needs them all. `wrapper` saves none, so a frame pointer would only add to it.
SOURCE = f"""
int printf(const char *, ...);
volatile long seen;
__attribute__((noinline)) long emit(long x) {{ return seen += x % 1000; }}
__attribute__((noinline)) {crowded("busy", 1)}
__attribute__((noinline)) long wrapper(void) {{ return emit(seen) + 1; }}
int main(int n, char **_) {{
    long p[32];
    for (int i = 0; i < 32; i++) p[i] = i * i + n;
    printf("%ld %ld\\n", busy(p, 5), wrapper());
}}
"""


class Link:
    def __init__(self, folder, *link_flags, lto="-flto", source=SOURCE, flags=("-fno-omit-frame-pointer",)):
        (folder / "main.c").write_text(source)
        ran("clang-22", "-Oz", "-w", lto, *flags, "-c", "main.c", cwd=folder)
        self.folder, self.argv = folder, ["clang-22", "-fuse-ld=lld", "main.o", *link_flags, "-o", "program"]
        ran(*self.argv, "-Wl,--reproduce=replica.tar", cwd=folder)
        self.printed = ran(folder / "program")
        kind = Lto("thin" if "thin" in lto else "full", probe_once(locate("clang-22")).default_slot, is_cxx=False)
        fields = {"name": "program", "identity": "", "query": None, "is_cxx": False, "files": (folder / "replica.tar",)}
        self.unit = LinkUnit(
            **fields, compiler=probe_once(locate("ld.lld-22")), clang=probe_once(locate("clang-22")), lto=kind
        )

    def launched(self, advice):
        """The size of the program. The link must be silent, and the program print what the plain one does."""
        linked = link_with(self.unit.lto.advised(advice), LinkInvocation(self.argv, False, 300, self.folder))
        assert (linked.transcript.status, linked.transcript.diagnostics, linked.printed) == (0, b"", b"")
        assert ran(self.folder / "program") == self.printed
        self.applied = linked.transcript.generation
        return size_of(self.folder / "program")

    def measuring(self, pool):
        """What answers a search's proposals."""
        self.trials = LinkTrials(self.unit, Collector(pool, Progress(), 300), self.folder)
        return lambda proposal: self.trials.measure(proposal, Budget())
