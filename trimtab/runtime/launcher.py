"""trimtab-cc COMPILER ARG...: compile as the published result says, or else exactly as asked."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.errors import UserError, cause_of
from trimtab.runtime import ccache
from trimtab.runtime.account import COMPILE, LINK, PLAIN, Account, say
from trimtab.runtime.builds.linker_scripts import may_have_script
from trimtab.runtime.commands.command import Command, parse
from trimtab.runtime.commands.dependencies import add_dependency, dependency_files
from trimtab.runtime.commands.links import is_bare_linker, is_link, is_partial_link, link_output, names_lld
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.commands.steps import sources
from trimtab.runtime.commands.streams import can_be_repeated, uses_stream
from trimtab.runtime.environment import JOURNAL, LOG, STRICT, WORKSPACE, is_strict
from trimtab.runtime.module_launcher import ModuleLauncher, run_plainly
from trimtab.runtime.probe import locate, probe_once
from trimtab.runtime.published import NamedResult, Published, open_named

if TYPE_CHECKING:
    from trimtab.runtime.builds.journal import Journal

_OWN_NAME = "trimtab-cc"
_STRICT_STATUS = 2


def launch(argv: Sequence[str]) -> int | None:
    """Gives the command's status, or None if it has yet to be run, as it is."""
    if journal := os.environ.get(JOURNAL):  # a run tries candidates, which are no business of the user's log
        os.environ[WORKSPACE] = str(Path(journal, "result"))
        os.environ[LOG] = os.environ[STRICT] = ""
    account = Account()
    try:
        command = parse(argv)
    except UserError as error:  # the compiler will say what is wrong with it
        account.tell(PLAIN, str(error))
        account.add_to_log(None)
        return None
    if not (command.inputs or command.output) or (command.having(Trait.NO_OBJECT) and not is_bare_linker(command)):
        account.tell(PLAIN, "it makes no object or program")
        account.add_to_log(None)
        return None

    launcher = _Launcher(argv, command, account)
    status = launcher.run()
    if ccache.is_called_back():  # the launcher in front of ccache does the rest
        return status
    account.add_to_log(launcher.output, _steps_of(command))
    if account.has_missed and is_strict() and not status:
        if status == 0:  # or the next build would take it for up to date
            Path(launcher.output).unlink(missing_ok=True)
        say(f"error: {STRICT} is set, and the result cannot be applied to {launcher.output}: {account.reason}.")
        return _STRICT_STATUS
    return status if journal else launcher.with_dependency(status)  # a candidate's files are gone after the run


def _steps_of(command: Command) -> list[str]:
    """One command may do both."""
    compiles = not command.links or bool(sources(command))
    return [step for step, does in ((COMPILE, compiles), (LINK, is_link(command))) if does]


class _Launcher:
    def __init__(self, argv: Sequence[str], command: Command, account: Account) -> None:
        self._argv, self._command, self._account = argv, command, account
        self._compiler = locate(command.compiler)
        self._named: NamedResult | None = None
        self.output = link_output(command) if command.links else command.object_path(".")

    def run(self) -> int | None:
        try:
            if not self._compiler:
                self._account.tell(PLAIN, "the compiler is not found")
                return None
            if name := os.environ.get(WORKSPACE):
                self._named = open_named(name)
                return self._with_result(self._compiler, self._named.result)
            if is_strict():
                self._account.miss(f"{WORKSPACE} is not set")
                return None
            return self._with_shipped_advice(self._compiler)
        except Exception as error:  # whatever went wrong here, the build must go on
            self._account.fail(cause_of(error))
            return None

    def with_dependency(self, status: int | None) -> int | None:
        files = dependency_files(self._command) if self._named and can_be_repeated(self._command) else []
        if files and self._named:
            status = run_plainly(self._argv) if status is None else status
            for file in files if status == 0 else ():
                with contextlib.suppress(OSError):
                    add_dependency(self._command, file, self._named.stamp)
        return status

    def _with_result(self, compiler: Path, result: Published | None) -> int | None:
        """A result of --build has a rule for each command. Any other has advice for single modules."""
        if result is None:
            self._account.miss("the workspace has published nothing")
            return None
        command, modules = self._command, ModuleLauncher(result, self._account)
        if not (os.environ.get(JOURNAL) or result.is_of_build) or ccache.is_called_back():
            return self._by_module(compiler, result)
        from trimtab.runtime.builds.apply import BuildCommand, is_build_step  # other builds are spared its time
        from trimtab.runtime.builds.journal import Journal

        if is_partial_link(command) and not (sources(command) or uses_stream(command)):
            return self._link_partially(result, Journal.current())
        if not (is_build_step(command) and (not uses_stream(command) if command.links else can_be_repeated(command))):
            return modules.run(self._argv)
        start = self._argv.index(command.compiler)
        wrappers = [word for word in self._argv[:start] if Path(word).name != _OWN_NAME]
        step = BuildCommand([*wrappers, *self._argv[start:]], command, probe_once(compiler), result, self._account)
        journal = Journal.current()
        assert self._named
        return step.record(journal) if journal else step.follow(self._named.stamp)

    def _link_partially(self, result: Published, journal: Journal | None) -> int:
        from trimtab.runtime.builds.partial_links import note_partial_link
        from trimtab.runtime.builds.variants import Variants

        self._account.tell(PLAIN, "it only joins objects")
        if (status := run_plainly(self._argv)) == 0:
            variants = Variants(journal.variants, "") if journal else Variants.of_this_user(result.identity)
            note_partial_link(self._command, variants)
        return status

    def _with_shipped_advice(self, compiler: Path) -> int | None:
        command = self._command
        if command.links and names_lld(command) and not uses_stream(command):
            from trimtab.runtime.builds.shipped import shipped_link
            from trimtab.runtime.builds.shipped_link import link_unless_larger

            if (shipped := shipped_link(command)) and (probed := probe_once(compiler)).default_slot:
                os.environ["OPENBLAS_NUM_THREADS"] = "1"
                return link_unless_larger(self._arguments, command, probed, shipped, self._account)
        return self._by_module(compiler, None)

    def _by_module(self, compiler: Path, result: Published | None) -> int | None:
        command = self._command
        if not (is_link(command) and may_have_script(command) and not uses_stream(command)):
            return ModuleLauncher(result, self._account).run(self._argv)
        from trimtab.runtime.builds.scripted_link import link_with_plain_objects

        return link_with_plain_objects(self._arguments, command, probe_once(compiler), self._account)

    @property
    def _arguments(self) -> Sequence[str]:
        return self._argv[self._argv.index(self._command.compiler) + 1 :]
