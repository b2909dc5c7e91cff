"""A command that links, and may compile too. Its sources are then compiled one by one, as any others are."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime import inherited
from trimtab.runtime.account import PLAIN, Account
from trimtab.runtime.builds.compile_step import CompileStep
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.link_step import LinkOutcome, LinkStep
from trimtab.runtime.builds.link_words import link_options
from trimtab.runtime.builds.linking import LinkAdvice, Linking
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.commands.command import Command, has_trait, parse, words_of
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.commands.steps import sources
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import Published

ONLY_FOR_THE_LINK = ("-Wl,", "-Xlinker", "-l", "-L", "-T", "-fuse-ld", "--ld-path")


@dataclasses.dataclass(frozen=True)
class LinkCommand:
    arguments: Sequence[str]
    command: Command
    compiler: Compiler
    result: Published
    variants: Variants
    account: Account
    scratch: Path
    journal: Journal | None
    """Only a run has one."""

    @property
    def _linking(self) -> Linking:
        return Linking(self.command, self.compiler, measures=self.journal is not None)

    def in_place(self, flags: Sequence[str]) -> LinkOutcome:
        """The command as it is, with these flags at its end."""
        return LinkOutcome(self._linking.in_place(link_options(self.arguments), LinkAdvice(flags)))

    def survey(self) -> LinkOutcome:
        step = self._step(())
        return step.survey() if step else LinkOutcome()

    def follow(self, rule: Rule, replica: Path | None = None) -> LinkOutcome:
        """lld writes all that it reads into the `replica`."""
        if (step := self._step(rule.flags)) is None:
            self.account.tell(PLAIN, "its sources cannot be compiled one by one")
            return LinkOutcome()
        return step.follow(rule, self._linking.for_the_linker([f"--reproduce={replica}"] if replica else []))

    def _step(self, compile_flags: Sequence[str]) -> LinkStep | None:
        options, command, names = link_options(self.arguments), self.command, sources(self.command)
        if command.last(r"-x.+") and not self._linking.is_bare:
            return None
        if names and command.having(Trait.NAMED_AFTER_OUTPUT):
            return None
        if names and command.having(Trait.SIDE_FILE):  # only the command as it is writes those under their own names
            with inherited.held_back(1), inherited.held_back(2):
                self.in_place(())
            options = [option for option in options if not has_trait(option, Trait.SIDE_FILE)]
        objects = {(name,): self._compile(name, number, compile_flags) for number, name in enumerate(names)}
        if None in objects.values():
            return None
        options = [(str(objects[option]),) if option in objects else option for option in options]
        options += [(flag,) for flag in self.compiler.toolchain.quiet_flags if names]
        return LinkStep(self._linking, options, self.result, self.variants, self.account, self.scratch)

    def _compile(self, source: str, number: int, flags: Sequence[str]) -> Path | None:
        output = self.scratch / f"source-{number}" / f"{Path(source).stem}.o"
        output.parent.mkdir(parents=True)
        options = (
            o for o in self.command.options if not (has_trait(o, Trait.SIDE_FILE) or o[0].startswith(ONLY_FOR_THE_LINK))
        )
        unused = self.compiler.toolchain.quiet_flags
        argv = [self.compiler.path, *words_of(options), *unused, "-c", source, "-o", str(output)]
        step = CompileStep(argv, parse(argv), self.compiler, self.result, self.account, self.journal)
        with inherited.held_back() as diagnostics:
            status = step.run(flags, self.variants)
        if status:
            return None
        inherited.print_error(diagnostics.getvalue())
        return output
