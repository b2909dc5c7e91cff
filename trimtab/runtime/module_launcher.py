"""The launcher's work on single modules: find a source's advice, compile with it, and hold it to the safeguards."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import UserError, cause_of
from trimtab.runtime import ccache, inherited
from trimtab.runtime.account import PLAIN, POLICY, REPLAYED, Account, say
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy, Replay
from trimtab.runtime.builds.linker_scripts import read_scripts, script_names
from trimtab.runtime.builds.variants import note_advised_object
from trimtab.runtime.commands.command import DEBUG_LEVELS, Command, grouped, has_trait, parse, words_of
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.commands.response_files import expand
from trimtab.runtime.commands.steps import sources, split_into_steps
from trimtab.runtime.commands.streams import can_be_repeated
from trimtab.runtime.compile import Invocation, compile_with
from trimtab.runtime.environment import TIME_LIMIT, WORKSPACE
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.probe import INSTALL_HINT, Compiler, locate, probe_once
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.published import ANOTHER_COMPILER, VARIANT_SUFFIX, Published, Query
from trimtab.runtime.safeguards.kept import in_force
from trimtab.runtime.safeguards.own_options import target_of
from trimtab.runtime.safeguards.permitted import no_longer_allowed, permitted_advice
from trimtab.runtime.safeguards.placement import NO_SCRIPT_SEEN, Script, is_for_bare_metal
from trimtab.runtime.safeguards.protections import protections_of
from trimtab.runtime.safeguards.reference import IsKept, ModuleRules, plain_reference
from trimtab.runtime.safeguards.sources import reasons_in_path

NOTHING_FOR_IT = "the result has nothing for it"
_SHOW_THE_SCRIPT = "Run trimtab again with --build, or with a --link that names the script."


class _Plan(NamedTuple):
    command: Command
    compiler: Compiler
    advice: Advice
    rules: ModuleRules | None
    """None for a variant, whose compile and link see to the safeguards."""


def run_plainly(argv: Sequence[str]) -> int:
    return subprocess.call(argv, close_fds=False)


def tell_of_mismatch(
    account: Account, result: Published, mismatch: str, compiler: Compiler, file: str, *, is_for_debugging: bool
) -> None:
    """Every mismatch is a miss. A build for debugging is meant to be one, so it is not warned of."""
    cause = result.in_full(mismatch, compiler.version)
    account.miss(cause, None if is_for_debugging else f"{file} gains less or nothing, as {cause}.")


class ModuleLauncher:
    def __init__(self, result: Published | None, account: Account) -> None:
        """With no result, the shipped policy answers."""
        self._result, self._account = result, account

    def run(self, argv: Sequence[str]) -> int | None:
        """Run the command with advice and give its status, or give None if it is to be run as it is."""
        try:
            command = parse(argv)
            if command.links and not sources(command) and not command.last(r"-x.+"):
                self._account.tell(PLAIN, NOTHING_FOR_IT if self._result else "no shipped advice suits this link")
            elif not can_be_repeated(command):
                self._account.tell(PLAIN, "it reads or writes something other than an ordinary file")
            elif len(command.inputs) > 1:
                return self._in_steps(argv, command)
            elif plan := self._plan(command):
                status = self._through_cache(argv, plan)
                if status == 0 and plan.rules and not plan.rules.script and not command.links:
                    note_advised_object(command, plan.compiler)
                return status
        except IsKept as kept:
            self._account.tell(PLAIN, str(kept))
        except Exception as error:  # whatever went wrong here, the build must go on
            self._account.fail(cause_of(error))
        return None

    def run_to_the_end(self, argv: Sequence[str]) -> int:
        status = self.run(argv)
        return run_plainly(argv) if status is None else status

    def _in_steps(self, argv: Sequence[str], command: Command) -> int | None:
        """A channel serves one compile, so each source gets a command of its own. If one fails, none counts."""
        plans = (self._plan(dataclasses.replace(command, inputs=(name,))) for name in sources(command))
        if (plan := next(filter(None, plans), None)) is None:
            self._account.tell(PLAIN, "none of its sources has advice")
            return None
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            if (steps := split_into_steps(argv, command, plan.compiler, Path(scratch))) is None:
                self._account.tell(PLAIN, "the compiler has something to say about the command as a whole")
                return None
            with inherited.held_back() as held:
                has_failed = any(map(self.run_to_the_end, steps.compiles)) or (steps.link and run_plainly(steps.link))
        if has_failed:
            return None
        inherited.print_error(held.getvalue())
        return 0

    def _plan(self, command: Command) -> _Plan | None:
        """How to advise a command, or None if this one is not ours to change."""
        path, has_result = locate(command.compiler), self._result is not None
        obstacle = command.obstacle(any_level=has_result, with_lto=has_result)
        is_variant = (command.output or "").endswith(VARIANT_SUFFIX)
        has_nothing = self._result and not (
            self._result.own_files(command.inputs[0]) and is_variant == self._result.is_of_build
        )
        if obstacle or path is None or has_nothing:
            self._account.tell(PLAIN, obstacle or NOTHING_FOR_IT)
            return None
        compiler = probe_once(path)
        advice = self._published_advice(self._result, command, compiler) if self._result else None
        if obstacle := command.obstacle(any_level=not compiler.toolchain.takes_advice):
            self._account.tell(PLAIN, obstacle)
            return None
        if compiler.toolchain.takes_advice and compiler.default_slot is None:
            raise UserError(f"{compiler.version} has no inlining advisor channel. {INSTALL_HINT}")
        advice = advice or Advice(inlining=Greedy(PRETRAINED_POLICY))
        advice = advice if compiler.toolchain.takes_advice else Advice(advice.flags)
        if advice.is_plain:
            self._account.tell(PLAIN, NOTHING_FOR_IT if has_result else "the shipped policy is for clang")
            return None
        try:
            return _Plan(command, compiler, advice, None if is_variant else self._rules(command, compiler))
        except IsKept as kept:
            self._account.tell(PLAIN, str(kept))
            return None

    def _rules(self, command: Command, compiler: Compiler) -> ModuleRules:
        """Raises IsKept for all that a compiler cache could not see."""
        query, result = _query(command, compiler), self._result
        rules = ModuleRules(result.keep, result.lifted, _script_of(result, query)) if result else ModuleRules()
        if kept := in_force(reasons_in_path(query.source, rules.keep), rules.lifted):
            raise IsKept(kept.reason)
        if command.is_cxx and target_of(command) and not (rules.script or (result and result.knows(query.source))):
            raise IsKept("its inline functions could come to run in the place of those of a file for another processor")
        if reason := rules.script and rules.script.why_it_places(Path(query.output)):
            raise IsKept(reason)
        if not rules.script and is_for_bare_metal(command, compiler):
            if result and result.knows(query.source):
                self._account.miss(
                    NO_SCRIPT_SEEN, f"{query.source} gains nothing, as {NO_SCRIPT_SEEN}. {_SHOW_THE_SCRIPT}"
                )
            raise IsKept(NO_SCRIPT_SEEN)
        return rules

    def _published_advice(self, result: Published, command: Command, compiler: Compiler) -> Advice:
        query, suits_parts = _query(command, compiler), result.suits_the_parts_of(compiler)
        if mismatch := result.mismatch(query, uses_lto=command.uses_lto) if suits_parts else ANOTHER_COMPILER:
            is_for_debugging = mismatch != ANOTHER_COMPILER and command.level in DEBUG_LEVELS
            tell_of_mismatch(self._account, result, mismatch, compiler, query.source, is_for_debugging=is_for_debugging)
        advice, left_out = permitted_advice(
            result.advice(query) if suits_parts else Advice(), result.allowed, command.level
        )
        if left_out:
            say(f"warning: for {query.source}, {no_longer_allowed(left_out)}.")
        return advice

    def _through_cache(self, argv: Sequence[str], plan: _Plan) -> int | None:
        command, result = plan.command, self._result
        if (
            plan.compiler.toolchain.takes_advice
            and Path(argv[0]).name == ccache.NAME
            and not (plan.rules and plan.rules.script)
        ):
            files = result.files(command.inputs[0]) if result else [PRETRAINED_POLICY]
            hashed_result = {WORKSPACE: str(result.folder)} if result else {}  # even if another is published now
            if ccache.can_hash(files):
                status = ccache.call([argv[0], *argv[argv.index(command.compiler) :]], files, hashed_result)
                if status == ccache.DO_NOT_CACHE:
                    self._account.miss("it fails with its advice")
                    return None
                is_known = isinstance(plan.advice.inlining, Replay) and plan.advice.inlining.trajectories
                self._account.tell(REPLAYED if is_known else POLICY, "it goes through ccache, which hashes its advice")
                return status
        elif ccache.is_blind_caller():
            say("warning: ccache cannot see the advice, and will give stale objects. Put trimtab-cc in front of it.")
        return self._compile(argv, plan)

    def _compile(self, argv: Sequence[str], plan: _Plan) -> int:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        command, time_limit = plan.command, float(os.environ.get(TIME_LIMIT, PATIENT_SECONDS))
        reference = plain_reference(command, plan.compiler, plan.rules, time_limit) if plan.rules else None
        # The user's own command goes first where it leaves a record of itself. It then also gives the diagnostics.
        has_run_plainly = bool(command.having(Trait.ECHOES_COMMAND))
        if has_run_plainly and (status := run_plainly(argv)):
            self._account.tell(PLAIN, "it does not compile")
            return status
        advised = compile_with(plan.advice, _invocation(argv, plan, time_limit))
        if advised.status == 0 and not (reference and reference.is_breached_by(Path(command.object_path(".")))):
            if not has_run_plainly:
                inherited.print_error(reference.diagnostics(advised.diagnostics) if reference else advised.diagnostics)
            self._account.tell(*_outcome(plan.advice, advised.inlining.observations))
            return 0
        # Only a plain compile can tell whether the code is at fault or our advice.
        with inherited.held_back() if has_run_plainly else contextlib.nullcontext():
            status = run_plainly(argv)
        if status == 0 and advised.status:
            self._account.fail(f"the compiler exited with status {advised.status} when advised")
        self._account.tell(PLAIN, "it does not compile" if status else "its advice would break a safeguard")
        return status


def _query(command: Command, compiler: Compiler) -> Query:
    return Query(
        source=os.path.normpath(Path(command.inputs[0]).absolute()),
        output=command.object_path(str(Path.cwd())).removesuffix(VARIANT_SUFFIX),
        flags=tuple(command.codegen_flags()),
        compiler=compiler.identity,
        protections=protections_of(command, compiler.toolchain),
    )


def _script_of(result: Published, query: Query) -> Script | None:
    """As it is today. None if the run saw none for this source, or it is no longer where it was."""
    folder, words = Path(query.source).parent, result.script_words(query)
    scripts = read_scripts(words or (), folder)
    is_whole = words is not None and scripts.keys() == set(script_names(words))
    return Script("\n".join(scripts.values()), str(Path.cwd())) if is_whole else None


def _outcome(advice: Advice, questions: Sequence[bytes]) -> tuple[str, str]:
    """Of a compile that followed its advice, with the reason."""
    if isinstance(advice.inlining, Greedy):
        return POLICY, f"{WORKSPACE} is not set, so the shipped policy answers"
    if not isinstance(advice.inlining, Replay) or advice.inlining.covers(questions):
        return REPLAYED, "it follows the published result"
    if isinstance(advice.inlining.otherwise, Greedy):
        return POLICY, "the code is new or edited, so the published policy answers"
    return PLAIN, "the code is new or edited, and with no policy or no NumPy the compiler decides"


def _invocation(argv: Sequence[str], plan: _Plan, time_limit: float) -> Invocation:
    command, compiler, start = plan.command, plan.compiler, argv.index(plan.command.compiler)
    arguments, embeds_command = list(argv[start + 1 :]), bool(command.having(Trait.EMBEDS_COMMAND))
    if command.having(Trait.ECHOES_COMMAND):
        groups = grouped(expand(arguments, "."))
        arguments = words_of(group for group in groups if not has_trait(group, Trait.ECHOES_COMMAND))
    if inherited.wants_colour() and not embeds_command:
        arguments.insert(0, "-fdiagnostics-color")
    # A cache cannot see the channel, and would give a stale object. It can see flags, which are all that GCC gets.
    wrappers = () if compiler.toolchain.takes_advice else argv[:start]
    return Invocation(compiler, arguments, command.is_cxx, time_limit, None, wrappers, embeds_command)
