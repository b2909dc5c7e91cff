"""Settings and attributes inside an LTO link, on the real lld."""

import dataclasses
from pathlib import Path

import pytest
from command_line import ran
from helpers import crowded
from scenarios import size_of

from trimtab.build.link_options import FRAME_POINTER
from trimtab.build.link_units import LinkUnit
from trimtab.build.recorded import Recorded
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import MeasureLink
from trimtab.execution.progress import Progress
from trimtab.optimizers.code_generation.frame_pointer import WITH_ONE, WITHOUT_ONE, opposite_attribute
from trimtab.optimizers.code_generation.search import GenerationSearch, Measured
from trimtab.optimizers.code_generation.space import SETTINGS, space_of
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.journal import Step
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.code_generation import CodeGeneration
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
    def __init__(self, folder, *link_flags, lto="-flto"):
        (folder / "main.c").write_text(SOURCE)
        ran("clang-22", "-Oz", "-w", lto, "-fno-omit-frame-pointer", "-c", "main.c", cwd=folder)
        self.folder, self.argv = folder, ["clang-22", "-fuse-ld=lld", "main.o", *link_flags, "-o", "program"]
        ran(*self.argv, "-Wl,--reproduce=replica.tar", cwd=folder)
        self.printed = ran(folder / "program")
        kind = Lto("thin" if "thin" in lto else "full", probe_once(locate("clang-22")).default_slot, is_cxx=False)
        fields = {"name": "program", "identity": "", "query": None, "is_cxx": False, "files": (folder / "replica.tar",)}
        self.unit = LinkUnit(**fields, compiler=probe_once(locate("ld.lld-22")), lto=kind)

    def launched(self, advice):
        """The size of the program. The link must be silent, and the program print what the plain one does."""
        linked = link_with(self.unit.lto.advised(advice), LinkInvocation(self.argv, False, 300, self.folder))
        assert (linked.transcript.status, linked.transcript.diagnostics, linked.printed) == (0, b"", b"")
        assert ran(self.folder / "program") == self.printed
        return size_of(self.folder / "program")


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    return Link(tmp_path_factory.mktemp("link"))


def test_lld_takes_every_setting(link):
    space, generation = space_of(link.unit, None, has_check=True), CodeGeneration()
    assert space.settings == SETTINGS
    for setting in SETTINGS:
        generation = space.flipped(generation, setting)
    assert link.launched(Advice(generation=generation)) != link.launched(Advice())


def test_the_search_gains_and_each_function_gets_its_own_attributes(link, pool):
    space, collector = space_of(link.unit, WITHOUT_ONE, has_check=True), Collector(pool, Progress(), 300)
    search = GenerationSearch(link.unit, space, collector)
    (size,) = collector.collect("", [MeasureLink(link.unit)], Budget()).answers.values()
    best = first = Measured(Advice(), size.graph)
    while search.can_try_settings(Budget()):
        best = search.try_settings(best, Budget())
    chosen = search.choose_attributes(best, Budget())
    assert link.launched(chosen.advice) == chosen.size < best.size < first.size
    without = chosen.advice.generation.attributes[WITHOUT_ONE]
    assert ("wrapper" in without, "busy" in without) == (True, False)

    after_an_edit = dataclasses.replace(chosen.advice.generation, attributes={WITHOUT_ONE: ("renamed", "wrapper")})
    assert link.launched(Advice(generation=after_an_edit)) < best.size


def test_what_is_off_by_default_needs_a_check(link):
    checked, unchecked = (space_of(link.unit, None, has_check=has_check) for has_check in (True, False))
    assert set(checked.likely().options) - set(unchecked.within(checked.likely()).options) == {
        "-apply-ext-tsp-for-size"
    }


def test_thin_lto_gets_options_alone_and_the_links_own_stand(tmp_path):
    link = Link(tmp_path, "-Wl,-mllvm,-disable-lsr=0", "-Wl,-plugin-opt=-tail-merge-size=2", lto="-flto=thin")
    space = space_of(link.unit, WITH_ONE, has_check=True)
    assert space.attributes == ()
    left_out = {setting.text for setting in SETTINGS if setting not in space.settings}
    assert left_out == {"-disable-lsr", "-tail-merge-size=1", *(one.text for one in SETTINGS if not one.is_option)}
    assert link.launched(Advice(generation=space.likely())) != link.launched(Advice())


@pytest.mark.parametrize(
    ("flags", "options", "attribute"),
    [
        ("-Oz", (), WITH_ONE),
        ("-Oz", (FRAME_POINTER,), WITHOUT_ONE),
        ("-Oz -fno-omit-frame-pointer", (FRAME_POINTER,), None),
        ("-Oz -fomit-frame-pointer", (), None),
        ("-Oz -flto", (FRAME_POINTER,), None),
        ("-O0", (FRAME_POINTER,), None),
        ("-Oz --target=x86_64-unknown-freebsd", (FRAME_POINTER,), None),
    ],
)
def test_no_function_loses_a_frame_pointer_that_the_plain_build_gives_it(flags, options, attribute):
    step = Step([str(locate("clang-22")), *flags.split(), "-c", "a.c"], str(Path.cwd()), "a.o", False, False)
    assert opposite_attribute([Recorded(step)], frozenset(options)) == attribute
