"""Run the user's build command, and then their check, in the real build tree."""

import contextlib
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.build import janitor, snapshots
from trimtab.build.link import Failed, Hung, Rejected, run_script, unchanged_by_the_check
from trimtab.build.recorded import read_steps
from trimtab.build.size_checks import note_a_failed_size_check
from trimtab.build.tree_lock import folders_built_in, locked
from trimtab.errors import UserError
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.environment import JOURNAL, RECORDER
from trimtab.runtime.files import digest

_CHECK_THROUGH_THE_LAUNCHER = (
    'If it builds, give it the launcher and the options that --build has, as in `make test CC="trimtab-cc cc"`.'
    " If it strips or signs, let it work on a copy."
)


class BuildTree:
    def __init__(
        self, build_command: str, check_command: str | None, start: Path, folder: Path, held: Collection[Path]
    ) -> None:
        """`folder` is the run's own, outside the tree. `held` are the folders that are locked already."""
        self.build_command, self.check_command, self.start, self.folder = build_command, check_command, start, folder
        self._janitor, self.more_locks = janitor.Janitor(folder), contextlib.ExitStack()
        self._held = {path: path.stat().st_ino for path in held}
        self.builds = 0
        self._read: dict[str, str] = {}
        """The digest of each file that the recorded build read."""
        self._products = set[str]()

    def new_journal(self) -> Journal:
        self.builds += 1
        journal = Journal(self.folder / f"build-{self.builds}")
        journal.result.mkdir(parents=True)
        return journal

    def build(self, journal: Journal, time_limit: float) -> None:
        """With the result that the journal holds. Raises Rejected. Call `settle` or `put_back` once it is checked."""
        try:
            self._run("--build", self.build_command, journal, time_limit)
        except Failed as failure:
            note_a_failed_size_check(journal, failure.printed)
            raise
        finally:
            self._hold(list(self._held))

    def _hold(self, folders: Iterable[Path]) -> None:
        """A build may make a folder anew, which then has no lock."""
        for folder in filter(Path.is_dir, folders):
            if self._held.get(folder) != folder.stat().st_ino:
                self.more_locks.enter_context(locked(folder))
                self._held[folder] = folder.stat().st_ino

    def settle(self) -> None:
        """The last build was a plain one, so the tree may stay as it is."""
        self._janitor.settle()

    def put_back(self) -> None:
        self._janitor.sweep()

    def take_stock(self, programs: Collection[Path], read: Mapping[str, str], *, has_failed: bool) -> None:
        """After the recording, which may have shown more of where the tree lies."""
        self._hold({program.parent.resolve() for program in programs}.difference(janitor.SHARED_FOLDERS))
        self._products = self._janitor.take_stock(programs, has_failed=has_failed)
        self._read = {os.path.realpath(path): known for path, known in read.items() if Path(path).is_file()}
        self.settle()

    def require_the_recorded_sources(self, journal: Journal, *, has_failed: bool) -> None:
        """After a build. A file that both it and the recorded one wrote is generated, and may differ each time."""
        began = journal.result.stat().st_mtime_ns
        for name, known in list(self._read.items()):
            path = Path(name)
            if name in self._products and has_failed:
                continue
            if name in self._products and not (path.is_file() and path.stat().st_ctime_ns < began):
                del self._read[name]
            elif not path.is_file() or digest(path.read_bytes()) != known:
                raise edited(str(path))

    def check(self, journal: Journal, programs: Sequence[Path], time_limit: float, *, may_flash: bool) -> None:
        """A check that names {output} runs once for each program. It may link them again, but only through us."""
        if not self.check_command:
            return
        before, sizes = read_steps(journal), {program: program.stat().st_size for program in programs}

        def is_linked_through_us(program: Path) -> bool:
            """With the build's own commands, so that only such a thing as a time stamp differs."""
            later, known = read_steps(journal)[len(before) :], {step.output: _without_stamps(step) for step in before}
            links = [step for step in later if step.output == str(program)]
            is_alike = all(
                known.get(step.output) in (None, _without_stamps(step)) and not step.failure for step in later
            )
            content = program.read_bytes()
            return bool(links) and is_alike and (links[-1].digest, sizes[program]) == (digest(content), len(content))

        was_settled = self._janitor.is_settled
        commands = (self.check_command.replace("{output}", shlex.quote(str(path))) for path in programs)
        for command in dict.fromkeys(commands):
            with unchanged_by_the_check(programs, _CHECK_THROUGH_THE_LAUNCHER, is_linked_through_us):
                self._run("--check", command, journal, time_limit, may_flash=may_flash)
        if was_settled:
            self.settle()

    def snapshot(self, journal: Journal, programs: Collection[Path]) -> snapshots.Snapshot:
        """Of what the journal's build, which was the last, made for a release."""
        began, products = journal.result.stat().st_mtime_ns, filter(Path.is_file, map(Path, sorted(self._products)))
        made = (path for path in products if path.stat().st_ctime_ns >= began and janitor.may_be_of_a_release(path))
        return snapshots.take([*(path.resolve() for path in programs), *made], self.folder / "snapshots")

    def put_in_place(self, files: snapshots.Snapshot) -> None:
        """Call `put_back` in the end."""
        with self._janitor.building():
            snapshots.put_in_place(files)

    def benchmark(self, command: str, journal: Journal, time_limit: float, *, may_flash: bool) -> tuple[float, str]:
        """Gives its CPU time, and what it prints. Raises Rejected."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = self._run("--benchmark", command, journal, time_limit, may_flash=may_flash)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed

    def _run(self, option: str, command: str, journal: Journal, time_limit: float, *, may_flash: bool = False) -> str:
        # A compiler cache would hide compiles from the launcher, and might keep a candidate's objects.
        launcher = Path(sys.executable).with_name("trimtab-cc")
        variables = {JOURNAL: str(journal.folder), RECORDER: str(launcher), "CCACHE_DISABLE": "1"}
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
        launchers_folder = shlex.quote(str(launcher.parent))
        script = f'{exports}PATH="$PATH":{launchers_folder}; unset MAKEFLAGS MAKELEVEL; {command}'
        file = self.folder / "command.sh"
        with self._janitor.building() as descriptor:
            try:
                printed = run_script(
                    option, script, file, self.start, time_limit, may_flash=may_flash, pass_fds=[descriptor]
                )
            except Rejected as error:
                if not isinstance(error, Hung):
                    self._janitor.has_ended()
                raise
        self._janitor.has_ended()
        return printed


def edited(what: str) -> UserError:
    return UserError(
        f"{what} was edited during the run, so no size can be compared with the plain build's.\n"
        "What was published stays, and so does the search's progress. Run again."
    )


def _without_stamps(step: Step) -> list[str]:
    return [re.sub(r"\d", "0", word) if word.startswith("-D") else word for word in step.argv]


@contextlib.contextmanager
def guarded_tree(build_command: str, check_command: str | None, start: Path, workspace: Path) -> Iterator[BuildTree]:
    """When the block ends, or this process dies, the next plain build is right. Raises Busy."""
    with contextlib.ExitStack() as stack:
        held = list(dict.fromkeys(folders_built_in(build_command, start)))
        locks = [stack.enter_context(locked(folder)) for folder in held]
        folder = Path(tempfile.mkdtemp(prefix=janitor.FOLDER_PREFIX)).resolve()
        janitor.Janitor(folder).note(janitor.Stock(list(map(str, held)), str(workspace.resolve())))
        tree = BuildTree(build_command, check_command, start, folder, held)
        stack.enter_context(tree.more_locks)
        argv = [sys.executable, "-P", "-m", janitor.__name__, str(folder)]
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        waiting = subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True, pass_fds=locks, **silent)  # type: ignore[call-overload]
        try:
            yield tree
        finally:
            waiting.communicate()  # which tells the janitor that the run has ended, and waits for it
