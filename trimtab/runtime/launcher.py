"""trimtab-cc COMPILER ARG...: compile as the published result says, or else exactly as asked."""

import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from trimtab.runtime import ccache, inherited
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.commands.command import Command, grouped, has_trait, parse, words_of
from trimtab.runtime.commands.links import names_lld
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.commands.response_files import expand
from trimtab.runtime.commands.steps import sources, split_into_steps
from trimtab.runtime.compile import Invocation, compile_with
from trimtab.runtime.errors import UserError
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.probe import INSTALL_HINT, Compiler, locate, probe_once
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.published import MANIFEST, WORKSPACE_FILE, Published, Query
from trimtab.runtime.safeguards.protections import protections_of
from trimtab.runtime.safeguards.reference import InDoubt, plain_reference

USAGE = "usage: [TRIMTAB_WORKSPACE=DIR] trimtab-cc COMPILER ARG..."
_WORKSPACE = "TRIMTAB_WORKSPACE"
_OWN_NAME = "trimtab-cc"
_STREAM = re.compile(r"(?<![\w.-])/(dev/(?!null$|shm/)|proc/)")


class _Plan(NamedTuple):
    command: Command
    compiler: Compiler
    advice: Advice
    published: Published | None


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    inherited.restore()
    argv = sys.argv[1:]
    if not argv or argv[0].startswith("-"):
        asked = argv[:1] in (["-h"], ["--help"])
        os.write(1 if asked else 2, f"{USAGE}\n".encode())
        sys.exit(0 if asked else 2)
    try:
        if (status := _by_rule(argv)) is not None:
            sys.exit(status if status >= 0 else 128 - status)
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores these, and a program inherits that
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        inherited.print_error(os.fsencode(f"trimtab-cc: cannot run {argv[0]}: {error.strerror}\n"))
        sys.exit(127)


def _by_rule(argv: Sequence[str]) -> int | None:
    """A result of --build first changes the command line. What comes of that is advised like any other command."""
    journal = Journal.current()
    if journal:
        os.environ[_WORKSPACE] = str(journal.result)
    try:
        result, command = _named_result(), parse(argv)
        is_of_build = journal or (result and result.is_of_build)
    except Exception:
        return _advised(argv)  # which says what is wrong
    try:
        path = locate(command.compiler)
        if path and not os.environ.get(_WORKSPACE) and (status := _shipped_link(argv, command, path)) is not None:
            return status
        if not (path and result and is_of_build) or ccache.is_called_back():
            return _advised(argv)
        from trimtab.runtime.builds.apply import BuildCommand, is_build_step  # other builds are spared its time

        if not (is_build_step(command) and (not _uses_stream(command) if command.links else _can_be_repeated(command))):
            return _advised(argv)
        step = BuildCommand(_without_ourselves(argv, command), command, probe_once(path), _run_step)
        rule = step.rule_in(result)
        if journal:
            return step.record(journal, rule)
        return step.follow(rule)[0] if rule else _advised(argv)
    except Exception as error:  # whatever went wrong here, the build must go on
        _warn(str(error) or type(error).__name__)
        return None


def _shipped_link(argv: Sequence[str], command: Command, path: Path) -> int | None:
    """Link with what was learnt on other programs, or give None if that is not to be trusted with this one."""
    if not (command.links and names_lld(command)) or _uses_stream(command):
        return None
    from trimtab.runtime.builds.apply import BuildCommand
    from trimtab.runtime.builds.shipped import shipped_link

    if not (shipped := shipped_link(command)) or not (compiler := probe_once(path)).default_slot:
        return None
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    step = BuildCommand(_without_ourselves(argv, command), command, compiler, _run_plainly)
    return step.follow_shipped(shipped, compiler.default_slot)


def _without_ourselves(argv: Sequence[str], command: Command) -> list[str]:
    start = argv.index(command.compiler)
    return [*(word for word in argv[:start] if Path(word).name != _OWN_NAME), *argv[start:]]


def _advised(argv: Sequence[str]) -> int | None:
    """Run the command with advice and give its status, or give None if it is to be run as it is."""
    try:
        command = parse(argv)
    except UserError:
        return None  # the compiler will say what is wrong with it
    if not _can_be_repeated(command):
        return None
    try:
        if len(command.inputs) > 1:
            return _in_steps(argv, command)
        if (plan := _plan(command)) and (status := _through_cache(argv, plan)) != ccache.DO_NOT_CACHE:
            return status
    except InDoubt:
        pass
    except Exception as error:  # whatever went wrong here, the build must go on
        _warn(str(error) or type(error).__name__)
    return None


def _can_be_repeated(command: Command) -> bool:
    """Whether it reads and writes only ordinary files. A word that is no file may be an unknown option's value."""
    return all(Path(name).is_file() for name in command.inputs) and not _uses_stream(command)


def _uses_stream(command: Command) -> bool:
    files = [os.path.realpath(name) for name in command.inputs if Path(name).is_file()]
    words = [*command.inputs, *files, command.output or "", *words_of(command.options)]
    return any(word == "-" or _STREAM.search(word) for word in words) or command.output == os.devnull


def _in_steps(argv: Sequence[str], command: Command) -> int | None:
    """A channel serves one compile, so each source gets a command of its own. If one fails, none counts."""
    plans = (_plan(dataclasses.replace(command, inputs=(name,))) for name in sources(command))
    if (plan := next(filter(None, plans), None)) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        if (steps := split_into_steps(argv, command, plan.compiler, Path(scratch))) is None:
            return None
        with inherited.held_back() as held:
            has_failed = any(map(_run_step, steps.compiles)) or (steps.link and _run_plainly(steps.link))
    if has_failed:
        return None
    inherited.print_error(held.getvalue())
    return 0


def _run_step(argv: Sequence[str]) -> int:
    status = _advised(argv)
    return _run_plainly(argv) if status is None else status


def _run_plainly(argv: Sequence[str]) -> int:
    return subprocess.call(argv, close_fds=False)


def _plan(command: Command) -> _Plan | None:
    """How to advise a command, or None if this one is not ours to change."""
    path, named = locate(command.compiler), os.environ.get(_WORKSPACE)
    if command.obstacle(any_level=bool(named)) or path is None:
        return None
    compiler = probe_once(path)
    if command.obstacle() if compiler.is_clang else not named:
        return None
    if compiler.is_clang and compiler.default_slot is None:
        raise UserError(f"{compiler.version} has no inlining advisor channel. {INSTALL_HINT}")
    if not named:
        return _Plan(command, compiler, Advice(inlining=Greedy(PRETRAINED_POLICY)), None)
    if not (published := _named_result()) or not published.own_files(command.inputs[0]):
        return None
    query = Query(
        source=os.path.normpath(Path(command.inputs[0]).absolute()),
        output=command.object_path(str(Path.cwd())),
        flags=tuple(command.codegen_flags()),
        compiler=compiler.identity,
        protections=protections_of(command, is_gcc=compiler.is_gcc),
    )
    if published.is_bundle_of_another(query):
        _say(f"the bundle was made with another compiler than this {compiler.version}, and gains less or nothing.")
    advice = published.advice(query)
    advice = advice if compiler.is_clang else Advice(advice.flags)
    return None if advice.is_plain else _Plan(command, compiler, advice, published)


def _named_result() -> Published | None:
    if not (named := os.environ.get(_WORKSPACE)):
        return None
    folder = Path(named).expanduser().absolute()
    if (folder / WORKSPACE_FILE).exists():
        return Published.current(folder)
    if (folder / MANIFEST).exists():
        return Published(folder)
    raise UserError(f"{_WORKSPACE} names {folder}, which is not a workspace or a bundle")


def _through_cache(argv: Sequence[str], plan: _Plan) -> int | None:
    command, compiler, _, published = plan
    if compiler.is_clang and Path(argv[0]).name == ccache.NAME:
        files = published.files(command.inputs[0]) if published else [PRETRAINED_POLICY]
        hashed_result = {_WORKSPACE: str(published.folder)} if published else {}  # even if another is published now
        if ccache.can_hash(files):
            return ccache.call([argv[0], *argv[argv.index(command.compiler) :]], files, hashed_result)
    elif ccache.is_blind_caller():
        _say("ccache cannot see the advice, and will give stale objects. Put trimtab-cc in front of it.")
    return _compile(argv, plan)


def _invocation(argv: Sequence[str], plan: _Plan, time_limit: float) -> Invocation:
    command, compiler, start = plan.command, plan.compiler, argv.index(plan.command.compiler)
    arguments, embeds_command = list(argv[start + 1 :]), bool(command.having(Trait.EMBEDS_COMMAND))
    if command.having(Trait.ECHOES_COMMAND):
        groups = grouped(expand(arguments, "."))
        arguments = words_of(group for group in groups if not has_trait(group, Trait.ECHOES_COMMAND))
    if inherited.wants_colour() and not embeds_command:
        arguments.insert(0, "-fdiagnostics-color")
    # A cache cannot see the channel, and would give a stale object. It can see flags, which are all that GCC gets.
    wrappers = () if compiler.is_clang else argv[:start]
    return Invocation(compiler, arguments, command.is_cxx, time_limit, None, wrappers, embeds_command)


def _compile(argv: Sequence[str], plan: _Plan) -> int | None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    command, time_limit = plan.command, float(os.environ.get("TRIMTAB_TIME_LIMIT", PATIENT_SECONDS))
    reference = plain_reference(command, plan.compiler, time_limit)
    # The user's own command goes first where it leaves a record of itself. It then also gives the diagnostics.
    has_run_plainly = bool(command.having(Trait.ECHOES_COMMAND))
    if has_run_plainly and (status := _run_plainly(argv)):
        return status
    advised = compile_with(plan.advice, _invocation(argv, plan, time_limit))
    if advised.status == 0 and not (reference and reference.is_breached_by(Path(command.object_path(".")))):
        if not has_run_plainly:
            inherited.print_error(reference.diagnostics(advised.diagnostics) if reference else advised.diagnostics)
        return 0
    # Only a plain compile can tell whether the code is at fault or our advice.
    with inherited.held_back() if has_run_plainly else contextlib.nullcontext():
        status = _run_plainly(argv)
    if status == 0 and advised.status:
        _warn(f"the compiler exited with status {advised.status} when advised")
    return status


def _warn(cause: str) -> None:
    _say(f"{cause.rstrip('.')}; compiling plainly.")
    if ccache.is_called_back():  # a plain object must not be kept as the advised one
        sys.exit(ccache.DO_NOT_CACHE)


def _say(warning: str) -> None:
    inherited.print_error(os.fsencode(f"trimtab-cc: warning: {warning}\n"))
