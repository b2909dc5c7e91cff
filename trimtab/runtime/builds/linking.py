"""Run a link with other arguments than the build's own: in its place, or aside, to see what it would give."""

from __future__ import annotations

import dataclasses
import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import CompileError
from trimtab.runtime import inherited
from trimtab.runtime.advisors import Advisor
from trimtab.runtime.builds.link_words import only_for_the_output, strips
from trimtab.runtime.builds.lto_plugin import LtoPlugin
from trimtab.runtime.builds.regions import MeasuringLink, Region, lack_of, may_have_regions
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.commands.command import Command, Option, has_trait, words_of
from trimtab.runtime.commands.links import for_linker, is_bare_linker, link_output
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.link import LinkInvocation, link_with
from trimtab.runtime.module_launcher import run_plainly
from trimtab.runtime.outlining.assembler import Outliner
from trimtab.runtime.pass_switches import without_chatter
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards.placed_code import KEEP_RELOCATIONS

_TIME_LIMIT = 6 * 3600.0


class LinkAdvice(NamedTuple):
    """With no fields given, there is none."""

    flags: Sequence[str] = ()
    lto: Lto | None = None
    advisor: Advisor | None = None
    """What answers the linker's questions, where `lto` does not."""
    plugin: LtoPlugin | None = None
    keeps_relocations: bool = False
    """Whether the file that is compared must have them. The shipped one does not get them."""
    outliner: Outliner | None = None


_NO_ADVICE = LinkAdvice()


class Attempted(NamedTuple):
    status: int
    printed: bytes
    diagnostics: bytes
    with_symbols: bytes | None
    """The linked file. None if the link failed, unless all that it lacks is room and a run is listening."""
    regions: Sequence[Region] = ()

    def show(self) -> None:
        os.write(1, self.printed)
        inherited.print_error(without_chatter(self.diagnostics))


@dataclasses.dataclass(frozen=True)
class Linking:
    command: Command
    compiler: Compiler
    measures: bool = False
    """Whether a run is listening, for which an image that overflows is measured all the same."""
    is_replayed: bool = False
    """Whether even the link that counts is made aside."""

    @property
    def is_bare(self) -> bool:
        return is_bare_linker(self.command)

    def for_the_linker(self, words: Sequence[str]) -> list[str]:
        return for_linker(words, is_bare=self.is_bare)

    def without_outputs(self, options: Sequence[Option]) -> list[Option]:
        return [one for one in only_for_the_output(options) if self.is_bare or not has_trait(one, Trait.SIDE_FILE)]

    def aside(
        self, options: Sequence[Option], advice: LinkAdvice = _NO_ADVICE, *, despite_assertions: bool = True
    ) -> Attempted:
        """It writes nothing in the user's tree, keeps the symbols, and is not stopped by an image's size."""
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, Path(link_output(self.command)).name)
            measuring = MeasuringLink(self.command, may_overflow=True, despite_assertions=despite_assertions)
            words = [*words_of(self.without_outputs(options)), "-o", str(output)]
            words += self.for_the_linker([KEEP_RELOCATIONS]) if advice.keeps_relocations else []
            return self._attempt(words, output, advice, measuring)

    def in_place(self, options: Sequence[Option], advice: LinkAdvice = _NO_ADVICE) -> Attempted:
        """Its status is the linker's own. One that overflows, or lacks what is compared, is made again, aside."""
        if self.is_replayed:
            return self.aside(options, advice, despite_assertions=False)
        measuring = MeasuringLink(self.command) if self.measures else None
        attempted = self._attempt(words_of(options), Path(link_output(self.command)), advice, measuring)
        if lack_of(attempted.regions) or (attempted.status == 0 and (strips(options) or advice.keeps_relocations)):
            return attempted._replace(with_symbols=self.aside(options, advice).with_symbols)
        return attempted

    def discard_output(self) -> None:
        if not self.is_replayed:
            Path(link_output(self.command)).unlink(missing_ok=True)

    def _attempt(
        self, words: Sequence[str], output: Path, advice: LinkAdvice, measuring: MeasuringLink | None
    ) -> Attempted:
        argv = [self.compiler.path, *words, *advice.flags]
        is_advised = advice.lto is not None and advice.lto.sites is not None
        link = functools.partial(self._advised if is_advised else _with_any_helpers, advice)
        with inherited.held_back(1) as printed, inherited.held_back(2) as diagnostics:
            status = measuring.run(argv, link) if measuring and may_have_regions(self.command) else link(argv)
        content = output.read_bytes() if status == 0 and output.is_file() else None
        regions = measuring.regions if measuring else ()
        return Attempted(status, printed.getvalue(), diagnostics.getvalue(), content, regions)

    def _advised(self, advice: LinkAdvice, argv: Sequence[str]) -> int:
        assert advice.lto
        try:
            linked = link_with(advice.lto, LinkInvocation(argv, self.is_bare, _TIME_LIMIT), advice.advisor)
        except (CompileError, OSError) as error:
            inherited.print_error(os.fsencode(f"error: {error}\n"))
            return 1
        inherited.print_error(linked.transcript.diagnostics)
        os.write(1, linked.printed)
        return linked.transcript.status


def _with_any_helpers(advice: LinkAdvice, argv: Sequence[str]) -> int:
    if not (advice.plugin or advice.outliner):
        return run_plainly(argv)
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        for_gcc = [advice.outliner.installed_in(Path(scratch))] if advice.outliner else []
        if plugin := advice.plugin:
            return run_plainly(plugin._replace(flags=[*plugin.flags, *for_gcc]).added_to(argv, Path(scratch)))
        return run_plainly([*argv, *for_gcc])
