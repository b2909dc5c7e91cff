"""Run a compile or a link under a result of --build, and record it if a run is listening."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.runtime.account import PLAIN, Account, say
from trimtab.runtime.builds.compile_step import CompileStep
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.builds.known_compiles import can_be_noted, write_note
from trimtab.runtime.builds.recording import completed, toolchain_environment
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.builds.rules import Rule, kind_of, nearest_rule, setting_of
from trimtab.runtime.builds.stages import disagreement
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.commands.command import DEBUG_LEVELS, Command
from trimtab.runtime.commands.links import is_link, link_output
from trimtab.runtime.commands.response_files import expand
from trimtab.runtime.environment import NOTE
from trimtab.runtime.files import write_atomically
from trimtab.runtime.module_launcher import NOTHING_FOR_IT, run_plainly, tell_of_mismatch
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import ANOTHER_COMPILER, FORMAT_WITH_KEPT_FILES, MANIFEST, Published

if TYPE_CHECKING:
    from trimtab.runtime.builds.link_command import LinkCommand


def is_build_step(command: Command) -> bool:
    return is_link(command) or (not command.links and command.obstacle(any_level=True, with_lto=True) is None)


@dataclasses.dataclass(frozen=True)
class BuildCommand:
    argv: Sequence[str]
    command: Command
    compiler: Compiler
    result: Published
    account: Account

    @property
    def _output(self) -> str:
        name = link_output(self.command) if self.command.links else self.command.object_path(".")
        return os.path.normpath(Path(name).absolute())

    def _rule(self) -> tuple[Rule | None, str | None]:
        """The rule that changes this command, or else why the one that would does not hold."""
        command, result = self.command, self.result
        source = None if command.links else os.path.normpath(Path(command.inputs[0]).absolute())
        if (rule := nearest_rule(result, source, self._output)) is None:
            return self._rule_for_a_new(source) if source else None, None
        names_no_objects = result.facts["format"] < FORMAT_WITH_KEPT_FILES  # the manifest names its programs
        if command.links and not (
            rule.changes_something or (names_no_objects and rule.output in result.facts["programs"])
        ):
            return None, None
        mismatch = (
            rule.mismatch(command, self.compiler) if result.suits_the_parts_of(self.compiler) else ANOTHER_COMPILER
        )
        if mismatch and (command.links or rule.changes_something or result.own_files(source or "")):
            is_for_debugging = rule.setting[0] != command.level and command.level in DEBUG_LEVELS
            tell_of_mismatch(
                self.account, result, mismatch, self.compiler, self._output, is_for_debugging=is_for_debugging
            )
        return None if mismatch else rule, mismatch

    def _rule_for_a_new(self, source: str) -> Rule | None:
        """It is held to the safeguards as an edited one is, and only a link with a rule takes its variant."""
        compiler, setting = self.compiler, setting_of(self.command, self.compiler)
        flags = self.result.facts.get("usual_flags", {}).get(kind_of(source, compiler.identity, setting))
        is_usable = flags and self.result.suits_the_parts_of(compiler)
        return Rule(source, self._output, compiler.identity, setting, tuple(flags)) if is_usable else None

    def follow(self, stamp: Path) -> int | None:
        """Gives the status, or None if the command has yet to be run, as it is. `stamp` is the result's."""
        rule, mismatch = self._rule()
        if self.command.links and not rule:
            self.account.tell(PLAIN, NOTHING_FOR_IT)
            return None
        variants = Variants.of_this_user(self.result.identity)
        if not self.command.links:
            step = CompileStep(self.argv, self.command, self.compiler, self.result, self.account)
            note = Path(os.environ.pop(NOTE, ""))
            status = step.run(rule.flags if rule else (), variants, is_of_another_build=bool(mismatch))
            is_repeatable = (
                can_be_noted(self.argv, self.command, self.compiler.toolchain) and not self.account.has_missed
            )
            if step.depends_on and is_repeatable and note.parent == variants.folder:
                write_note(note, self.command, [*step.depends_on, self.result.folder / MANIFEST], step.listing, stamp)
            return status
        assert rule
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            outcome = self._link(variants, Path(scratch), None).follow(rule)
        variants.prune()
        if rule.is_a_stage and (cause := disagreement(rule, self._output, outcome.choices, variants)):
            Path(self._output).unlink(missing_ok=True)
            say(
                f"error: {self._output} is linked in stages, and {cause}, so a table made in between may be wrong."
                " Run `trimtab optimize` again, or clean and build without the result."
            )
            return 1
        if outcome.attempted:
            outcome.attempted.show()
            return 0
        if outcome.failure is None:
            return None
        if (status := run_plainly(self.argv)) == 0:
            self.account.fail(
                outcome.failure, f"{self._output} is linked plainly, as with its advice {outcome.failure}"
            )
        elif "overflowed by" in outcome.failure:
            say(f"it does not fit with its advice either: {outcome.failure}")
        return status

    def _link(self, variants: Variants, scratch: Path, journal: Journal | None) -> LinkCommand:
        from trimtab.runtime.builds.link_command import LinkCommand  # a compile is spared the time of this

        arguments = self.argv[self.argv.index(self.command.compiler) + 1 :]
        return LinkCommand(
            arguments, self.command, self.compiler, self.result, variants, self.account, scratch, journal
        )

    def record(self, journal: Journal) -> int:
        """The entry comes first, so that the output is known even if the command is killed."""
        (rule, mismatch), entry = self._rule(), journal.new_entry()
        argv = [self.compiler.path, *expand(self.argv[self.argv.index(self.command.compiler) + 1 :], ".")]
        step = Step(argv, str(Path.cwd()), self._output, self.command.links, environment=toolchain_environment())
        started = time.monotonic()
        journal.write(entry, step)
        variants = Variants(journal.variants, "")
        if self.command.links:
            link = self._link(variants, entry.with_suffix(".files"), journal)
            status, step = self._record_link(step, rule, link, journal)
        else:
            compiling = CompileStep(self.argv, self.command, self.compiler, self.result, self.account, journal)
            if self.result.facts.get("is_surveyed", True):
                status = compiling.run(rule.flags if rule else (), variants, is_of_another_build=bool(mismatch))
            else:
                status = compiling.run_alone(rule.flags if rule else ())
            step = dataclasses.replace(step, failure=compiling.failure)
        made = Path(step.with_symbols if step.with_symbols and lack_of(step.regions) else step.output)
        if (status == 0 or lack_of(step.regions)) and made.is_file():
            step = dataclasses.replace(step, seconds=time.monotonic() - started)
            journal.write(entry, completed(step, self.command, made))
        return status

    def _record_link(self, step: Step, rule: Rule | None, link: LinkCommand, journal: Journal) -> tuple[int, Step]:
        replica = link.scratch.with_suffix(".tar") if rule and rule.lto and rule.lto.sites is None else None
        link.scratch.mkdir()
        if rule and rule.is_in_place:
            outcome = link.in_place([*rule.flags, *rule.link_flags])
        elif rule:
            outcome = link.follow(rule, replica)
        else:
            outcome = link.survey() if self.result.facts.get("is_recording") else link.in_place(())
        reads = journal.capture(map(Path, outcome.findings.reads)) if outcome.findings and not rule else {}
        attempted = outcome.attempted or link.in_place(()).attempted
        assert attempted
        attempted.show()
        with_symbols = link.scratch / "with-symbols"
        if attempted.with_symbols:
            write_atomically(with_symbols, attempted.with_symbols)
        return attempted.status, dataclasses.replace(
            step,
            reads=reads,
            regions=attempted.regions,
            replica=str(replica) if replica and not outcome.failure else None,
            with_symbols=str(with_symbols) if attempted.with_symbols else None,
            findings=outcome.findings,
            failure=outcome.failure,
        )
