"""Run a compile or a link as its rule says, and record it if a run is listening."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.runtime import inherited
from trimtab.runtime.account import Account, say
from trimtab.runtime.advisors import Advisor
from trimtab.runtime.builds.journal import Journal, Outcome, Step
from trimtab.runtime.builds.object_cache import through_cache
from trimtab.runtime.builds.recording import completed
from trimtab.runtime.builds.regions import MeasuringLink, lack_of, may_have_regions
from trimtab.runtime.builds.rules import Lto, Rule, nearest_rule
from trimtab.runtime.commands.command import Command, with_flags
from trimtab.runtime.commands.links import for_linker, is_bare_linker, is_link, link_output
from trimtab.runtime.commands.response_files import expand
from trimtab.runtime.commands.steps import sources
from trimtab.runtime.errors import CompileError, first_error
from trimtab.runtime.link import LinkInvocation, link_with
from trimtab.runtime.pass_switches import without_chatter
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import Published
from trimtab.runtime.safeguards.reference import why_no_build_options

LINK_TIME_LIMIT = 6 * 3600.0

Run = Callable[[Sequence[str]], int]


def is_build_step(command: Command) -> bool:
    return is_link(command) or (not command.links and command.obstacle(any_level=True, with_lto=True) is None)


@dataclasses.dataclass(frozen=True)
class BuildCommand:
    argv: Sequence[str]
    command: Command
    compiler: Compiler
    run: Run
    """Runs a command line with whatever advice its sources have of their own."""
    account: Account
    measuring: MeasuringLink | None = None
    advisor: Advisor | None = None
    """What answers a link's questions, where its rule does not."""

    @property
    def _source(self) -> str | None:
        return None if self.command.links else os.path.normpath(Path(self.command.inputs[0]).absolute())

    @property
    def _output(self) -> str:
        name = link_output(self.command) if self.command.links else self.command.object_path(".")
        return os.path.normpath(Path(name).absolute())

    def rule_in(self, result: Published) -> tuple[Rule | None, str | None]:
        """The rule that changes this command, or else why the one that would does not hold."""
        rule = nearest_rule(result, self._source, self._output)
        if not (rule and (rule.flags or rule.link_flags or rule.lto)):
            return None, None
        mismatch = rule.mismatch(self.command, self.compiler)
        return None if mismatch else rule, mismatch

    def follow(self, rule: Rule | None, replica: Path | None = None) -> tuple[int, Outcome]:
        """A command that fails with its rule is run again as it is."""
        needs_safeguards = rule or self.command.uses_lto  # the run must know before it advises the build's own LTO
        left_alone = (
            why_no_build_options(self.command, sources(self.command), self.compiler) if needs_safeguards else None
        )
        if rule is None or left_alone:
            return self._run_with(None, self.argv), Outcome(left_alone)
        flags = [*rule.flags, *rule.link_flags]
        is_bare = is_bare_linker(self.command)
        flags += ["-fdiagnostics-color"] if inherited.wants_colour() and not is_bare else []
        flags += for_linker([f"--reproduce={replica}"], is_bare=is_bare) if replica else []
        with inherited.held_back() as held:
            status = self._run_with(rule, with_flags(self.argv, flags))
        if status == 0:
            inherited.print_error(without_chatter(held.getvalue()))
            return 0, Outcome()
        cause = first_error(held.getvalue().decode(errors="replace"))
        if (status := self._run_with(None, self.argv)) == 0:
            failure = f"it fails with its advice: {cause}"
            self.account.fail(failure, f"{self._output} is built plainly, as {failure}")
        elif "overflowed by" in cause:
            say(f"it does not fit with its advice either: {cause}")
        return status, Outcome(cause, has_failed=True)

    def _run_with(self, rule: Rule | None, argv: Sequence[str]) -> int:
        lto = rule.lto if rule else None
        run = functools.partial(self._link_with, lto) if lto and lto.sites is not None else self.run
        return self.measuring.run(argv, run) if self.measuring else run(argv)

    def _link_with(self, lto: Lto, argv: Sequence[str]) -> int:
        try:
            invocation = LinkInvocation(argv, is_bare_linker(self.command), LINK_TIME_LIMIT)
            linked = link_with(lto, invocation, self.advisor)
        except (CompileError, OSError) as error:
            inherited.print_error(os.fsencode(f"error: {error}\n"))
            return 1
        inherited.print_error(linked.transcript.diagnostics)
        if linked.printed:
            os.write(sys.stdout.fileno(), linked.printed)
        return linked.transcript.status

    def record(self, journal: Journal, rule: Rule | None) -> int:
        """The entry comes first, so that the output is known even if the command is killed."""
        entry, start = journal.new_entry(), self.argv.index(self.command.compiler)
        advice = [path for name in sources(self.command) for path in Published(journal.result).own_files(name)]
        argv = [self.compiler.path, *expand(self.argv[start + 1 :], ".")]
        step = Step(argv, str(Path.cwd()), self._output, self.command.links, is_changed=bool(rule or advice))
        journal.write(entry, step)
        replica = entry.with_suffix(".tar") if rule and rule.lto and rule.lto.sites is None else None
        if self.command.links and may_have_regions(self.command):
            measuring = MeasuringLink(self.command)
            expanded = [*self.argv[: start + 1], *argv[1:]]
            status, outcome = dataclasses.replace(self, argv=expanded, measuring=measuring).follow(rule, replica)
            overflows = lack_of(measuring.regions) > 0  # such an image must not stay in the tree
            step = dataclasses.replace(step, regions=measuring.regions, is_changed=step.is_changed or overflows)
        elif self.command.links:
            status, outcome = self.follow(rule, replica)
        else:
            ruled = with_flags(argv, rule.flags if rule else ())
            status, outcome = through_cache(
                journal.object_cache, ruled, self.command, advice, lambda: self.follow(rule)
            )
        if status == 0 and Path(step.output).is_file():
            step = dataclasses.replace(step, **dataclasses.asdict(outcome), replica=str(replica) if replica else None)
            journal.write(entry, completed(step, self.command, journal.result.stat().st_mtime))
        return status
