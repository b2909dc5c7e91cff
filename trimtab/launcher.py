"""trimtab-cc COMPILER ARG...: compile as the published result says, or else exactly as asked."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from trimtab.collect.advisors import Advisor, Diverged, Greedy
from trimtab.collect.allocation import Allocator, Plans, reads_opcodes
from trimtab.errors import UserError
from trimtab.flags.names import named_by, option_name
from trimtab.policy import PRETRAINED_POLICY
from trimtab.problems import inlining
from trimtab.results.published import MANIFEST, WORKSPACE_FILE, Advice, Published
from trimtab.toolchain import ccache, steps
from trimtab.toolchain import command as commands
from trimtab.toolchain.channel import Answerer, Header, converse
from trimtab.toolchain.probe import INSTALL_HINT, Compiler, locate, probe_once

USAGE = "usage: [TRIMTAB_WORKSPACE=DIR] trimtab-cc COMPILER ARG..."
_WORKSPACE = "TRIMTAB_WORKSPACE"
_TIME_LIMIT = 600.0
_STEADY_DESCRIPTOR = 200


class _Plan(NamedTuple):
    command: commands.Command
    compiler: Compiler
    advice: Advice
    published: Published | None


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    argv = sys.argv[1:]
    if not argv or argv[0].startswith("-"):
        asked = argv[:1] in (["-h"], ["--help"])
        print(USAGE, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    try:
        if (status := _advised(argv)) is not None:
            sys.exit(status if status >= 0 else 128 - status)
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores these, and a program inherits that
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"trimtab-cc: cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _advised(argv: Sequence[str]) -> int | None:
    """Run the command with advice and give its status, or give None if it is to be run as it is."""
    try:
        command = commands.parse(argv)
    except UserError:
        return None  # the compiler will say what is wrong with it
    try:
        if len(command.inputs) > 1:
            return _in_steps(argv, command)
        if (plan := _plan(command)) and (status := _follow(argv, plan)) != ccache.DO_NOT_CACHE:
            return status
    except Exception as error:  # whatever went wrong here, the build must go on
        _warn(str(error) or type(error).__name__)
    return None


def _in_steps(argv: Sequence[str], command: commands.Command) -> int | None:
    """A channel serves one compile, so each source gets a command of its own."""
    plans = (_plan(dataclasses.replace(command, inputs=(name,))) for name in steps.sources(command))
    if (plan := next(filter(None, plans), None)) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        if (found := steps.steps(argv, command, Path(scratch), is_clang=plan.compiler.is_clang)) is None:
            return None
        statuses = [_run(step) for step in found.compiles]  # like the driver, go on after a failure
        failed = next(filter(None, statuses), 0)
        return failed if failed or not found.link else subprocess.call(found.link, close_fds=False)


def _run(argv: Sequence[str]) -> int:
    status = _advised(argv)
    return subprocess.call(argv, close_fds=False) if status is None else status


def _plan(command: commands.Command) -> _Plan | None:
    """How to advise a command, or None if this one is not ours to change."""
    path, named = locate(command.compiler), os.environ.get(_WORKSPACE)
    if command.obstacle(any_level=bool(named)) or command.output == "-" or path is None:
        return None
    compiler = probe_once(path)
    if compiler.is_clang and command.obstacle():
        return None
    if compiler.is_clang and compiler.default_slot is None:
        raise UserError(f"{compiler.version} has no inlining advisor channel. {INSTALL_HINT}")
    published = _published(Path(named).expanduser().absolute()) if named else None
    if named and not published:
        return None
    advice = _advice(published, command, compiler) if published else Advice(Greedy(PRETRAINED_POLICY), {}, {})
    return _Plan(command, compiler, advice, published) if advice and (compiler.is_clang or advice.tuning) else None


def _follow(argv: Sequence[str], plan: _Plan) -> int:
    command, compiler, advice, published = plan
    if compiler.is_clang and Path(argv[0]).name == ccache.NAME:
        files = published.files(command.inputs[0]) if published else [PRETRAINED_POLICY]
        hashed_result = {_WORKSPACE: str(published.folder)} if published else {}  # even if another is published now
        if ccache.can_hash(files):
            return ccache.call([argv[0], *argv[argv.index(command.compiler) :]], files, hashed_result)
    elif ccache.is_blind_caller():
        _say("ccache cannot see the advice, and will give stale objects. Put trimtab-cc in front of it.")
    return _compile(argv, command, compiler, advice)


def _published(folder: Path) -> Published | None:
    if (folder / WORKSPACE_FILE).exists():
        return Published.current(folder)
    if (folder / MANIFEST).exists():
        return Published(folder)
    raise UserError(f"{_WORKSPACE} names {folder}, which is not a workspace or a bundle")


def _advice(published: Published, command: commands.Command, compiler: Compiler) -> Advice | None:
    source = os.path.normpath(Path(command.inputs[0]).absolute())
    output = command.object_path(str(Path.cwd()))
    if published.is_bundle_of_another(compiler.identity, source):
        _say(f"the bundle was made with another compiler than this {compiler.version}, and gains less or nothing.")
    advice = published.advice(source, output, tuple(command.codegen_flags()), compiler.identity)
    if advice is None or not advice.tuning:
        return advice
    # Another level means another kind of build, such as one for debugging. The command's own choices stand.
    taken, is_alike = named_by(command.options), command.level in published.facts["levels"]
    return advice._replace(tuning=tuple(flag for flag in advice.tuning if is_alike and option_name(flag) not in taken))


@contextlib.contextmanager
def _channel_folder(command: commands.Command) -> Iterator[tuple[Path, list[int]]]:
    """A new folder, and the descriptors that the compiler needs in order to find it.

    Where the object records its command line, the folder goes by a name that is the same in every compile.
    """
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        if command.records_itself:
            os.dup2(os.open(scratch, os.O_DIRECTORY), _STEADY_DESCRIPTOR)
            yield Path(f"/proc/self/fd/{_STEADY_DESCRIPTOR}"), [_STEADY_DESCRIPTOR]
        else:
            yield Path(scratch), []


def _with_flags(argv: Sequence[str], flags: Sequence[str]) -> list[str]:
    """They go last, so that a level overrides the command's own."""
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *flags, *argv[end:]]


def _advise(argv: Sequence[str], command: commands.Command, compiler: Compiler, advisor: Advisor, plans: Plans) -> int:
    def start(header: Header) -> Answerer:
        assert compiler.default_slot is not None
        layout = inlining.Inlining(header.features, compiler.default_slot, command.is_cxx)
        decide = advisor.start(layout)
        return lambda raw: layout.advice(decide(layout.observe(raw)))

    plugin = None
    if reads_opcodes(plans):
        from trimtab.collect.plugin import NoPlugin, plugin_for

        try:
            plugin = plugin_for(compiler)
        except NoPlugin as error:
            raise UserError(f"the published eviction policy needs trimtab's plugin, but {error}") from error
    time_limit = float(os.environ.get("TRIMTAB_TIME_LIMIT", _TIME_LIMIT))
    # Diagnostics are held back until the compile has succeeded, so that a second attempt does not repeat them.
    with (
        _channel_folder(command) as (scratch, descriptors),
        tempfile.TemporaryFile() as log,
        Allocator(plans, scratch, plugin, opcodes=True) as allocator,
    ):
        base = scratch / "channel"
        has_colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR") and not command.records_itself
        colour = ["-fdiagnostics-color"] if has_colour else []
        # A cache in front of the compiler is left out: it cannot see our advice, and would give a stale object.
        theirs = argv[argv.index(command.compiler) + 1 :]
        ours = [compiler.path, *colour, *inlining.channel_flags(base), *allocator.flags, *theirs]
        channels = {base: start, **allocator.channels}
        if not compiler.is_clang:  # flags are all that it gets, and a cache can see those
            ours, channels = [*argv[: len(argv) - len(theirs)], *colour, *theirs], {}
        status = converse(ours, channels, log=log, time_limit=time_limit, pass_fds=descriptors)
        if status == 0:
            log.seek(0)
            sys.stderr.buffer.write(log.read())
        return status


def _compile(argv: Sequence[str], command: commands.Command, compiler: Compiler, advice: Advice) -> int:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tuned = _with_flags(argv, advice.tuning)
    try:
        status = _advise(tuned, command, compiler, advice.inlining, advice.allocation)
    except Diverged:
        status = _advise(tuned, command, compiler, advice.inlining, advice.instead)
    if status == 0:
        return 0
    # Only a plain compile can tell whether the code is at fault or our advice.
    plain = subprocess.call(argv, close_fds=False)
    if plain == 0:
        _warn(
            f"the compiler exited with status {status} {'when advised' if compiler.is_clang else 'on the tuned flags'}"
        )
    return plain


def _warn(cause: str) -> None:
    _say(f"{cause.rstrip('.')}; compiling plainly.")
    if ccache.is_called_back():  # a plain object must not be kept as the advised one
        sys.exit(ccache.DO_NOT_CACHE)


def _say(warning: str) -> None:
    print(f"trimtab-cc: warning: {warning}", file=sys.stderr)
