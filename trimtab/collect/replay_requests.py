"""What a worker can be asked to repeat of a recorded build. It does what the launcher would, in a replica's mirror."""

import contextlib
import dataclasses
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.build.candidates import Candidate
from trimtab.build.replica import Replica, ReplicaCompile, ReplicaLink
from trimtab.collect.built import Linked, trial_of
from trimtab.collect.requests import Answer, Request
from trimtab.collect.trial import Trial
from trimtab.errors import CompileError, first_error
from trimtab.objects.demands import Violation
from trimtab.runtime.account import Account
from trimtab.runtime.builds.link_step import LinkStep, link_plainly
from trimtab.runtime.builds.linking import Attempted, Linking
from trimtab.runtime.builds.object_cache import ObjectCache
from trimtab.runtime.builds.recording import loaded_digest
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.builds.variant_compile import VariantCompile
from trimtab.runtime.builds.variants import PartialInput, Record, Variants
from trimtab.runtime.commands.command import Option, grouped, parse
from trimtab.runtime.elf import Elf, reading_elf
from trimtab.runtime.files import digest, write_atomically
from trimtab.runtime.probe import locate, probe_once
from trimtab.runtime.process import run
from trimtab.runtime.published import VARIANT_SUFFIX

_CACHED_FOR_EACH_OBJECT = 64


@dataclasses.dataclass(frozen=True)
class _ReplayedVariants(Variants):
    """A replay has the records from the recording, and finds each by its place among those of one plain object."""

    records: defaultdict[str, list[Record]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    partial_links: Mapping[str, Sequence[PartialInput]] = dataclasses.field(default_factory=dict)

    def parts_of(self, joined: bytes) -> Sequence[PartialInput]:
        return self.partial_links.get(digest(joined), ())

    def record_of(self, plain_object: bytes, found_in: Path, *, is_member: bool) -> Record | None:
        return alike.pop(0) if (alike := self.records[digest(plain_object)]) else None


@dataclasses.dataclass(frozen=True, eq=False)
class _Replay(Request[Answer]):
    @property
    def _replica(self) -> Replica:
        assert isinstance(self.unit, Replica)
        return self.unit

    @contextlib.contextmanager
    def _in(self, directory: str, environment: Mapping[str, str]) -> Iterator[Path]:
        """A worker does one thing at a time, so its own folder and environment may change. Yields a scratch folder."""
        own_environment = dict(os.environ)
        os.environ.update(environment)
        try:
            with (
                tempfile.TemporaryDirectory(prefix="trimtab-") as scratch,
                contextlib.chdir(self._replica.root + directory),
            ):
                yield Path(scratch)
        except OSError as error:
            raise CompileError(str(error)) from error
        finally:
            for name in environment:
                del os.environ[name]
            os.environ.update(own_environment)

    def _mirrored(self, argv: Sequence[str]) -> list[str]:
        """A cluster's worker may have the compiler in another folder."""
        compiler = locate(argv[0]) or locate(Path(argv[0]).name) or argv[0]
        return [str(compiler), *self._replica.in_the_mirror(argv)[1:]]

    def _compile_argv(self, record: Record) -> list[str]:
        """__FILE__ stays as it was. GCC makes the same code without debug information, and sooner."""
        compiler, *arguments = self._mirrored(record.argv)
        return [compiler, f"-ffile-prefix-map={self._replica.root}=", *arguments, *record.toolchain.trial_flags]

    def _with_variant(
        self, compile_: ReplicaCompile, flags: Sequence[str], candidate: Candidate, variants: Variants
    ) -> tuple[Record, str | None]:
        """Also gives why it has none, if it should."""
        record = dataclasses.replace(compile_.linked.record, argv=self._compile_argv(compile_.linked.record))
        cache = ObjectCache(self._replica.unpacked() / "objects", record.directory)
        with self._in(record.directory, compile_.environment) as scratch:
            output = Path(f"{scratch}{record.output}{VARIANT_SUFFIX}")
            output.parent.mkdir(parents=True)
            compiling = VariantCompile(candidate, Account(), cache, output)
            return compiling.run(record, flags, variants), compiling.failure

    def _linking(self, link: ReplicaLink) -> tuple[Linking, list[Option]]:
        argv = self._mirrored(link.argv)
        command = parse([*argv, "-o", Path(link.output).name])
        linking = Linking(command, probe_once(Path(argv[0])), measures=True, is_replayed=True)
        return linking, list(grouped(iter(argv[1:])))

    def _plain_link(self, link: ReplicaLink) -> Attempted:
        """It is made once on each machine."""
        program, trace = (self._replica.unpacked() / f"{digest(link.output)}.{kind}" for kind in ("plain", "trace"))
        if not program.exists():
            attempted = link_plainly(*self._linking(link))
            if attempted.with_symbols is None:
                raise CompileError(first_error(attempted.diagnostics.decode(errors="replace")))
            write_atomically(trace, attempted.printed)
            write_atomically(program, attempted.with_symbols)
        return Attempted(0, trace.read_bytes(), b"", program.read_bytes())

    def _link(
        self, link: ReplicaLink, rules: Mapping[str, Rule], candidate: Candidate, link_replica: Path | None = None
    ) -> Linked:
        with self._in(link.directory, link.environment) as scratch:
            variants = _ReplayedVariants(scratch, "", partial_links=link.partial_links)
            for one in link.compiles:
                record, failure = self._with_variant(one, rules[one.made_by].flags, candidate, variants)
                if failure:
                    return Linked(violation=Violation(f"for {Path(record.output).name}, {failure}"))
                if record.native:
                    variants.add(self._replica.captured(record.native))
                variants.records[one.linked.digest].append(record)
            for part in (part for parts in link.partial_links.values() for part in parts):
                variants.add(self._replica.captured(part.name))
            ObjectCache(self._replica.unpacked() / "objects").prune(
                _CACHED_FOR_EACH_OBJECT * self._replica.object_count
            )
            linking, options = self._linking(link)
            step = LinkStep(linking, options, candidate, variants, Account(), scratch, self._plain_link(link))
            reproducing = [f"--reproduce={link_replica}"] if link_replica else []
            attempted, findings, failure, _ = step.follow(rules[link.output], linking.for_the_linker(reproducing))
        if not (attempted and attempted.with_symbols):
            return Linked(violation=Violation(failure or "it does not link"))
        return Linked.of(attempted.with_symbols, attempted.regions, findings, link.demands, candidate.lifted)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RepeatCompile(_Replay[bool]):
    """For whether the plain compile gives the recorded code and data."""

    compile: ReplicaCompile

    def run(self, time_limit: float) -> bool:
        record = self.compile.linked.record
        with self._in(record.directory, self.compile.environment) as scratch:
            argv = [*self._compile_argv(record), "-fno-lto", "-o", str(scratch / "plain.o")]
            status, printed = run(argv, time_limit)
            if status:
                raise CompileError(first_error(printed.replace(self._replica.root, "")))
            with reading_elf():
                return loaded_digest(Elf((scratch / "plain.o").read_bytes())) == self.compile.linked.loaded


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RepeatLink(_Replay[bool]):
    """The same for a link."""

    link: ReplicaLink

    def run(self, time_limit: float) -> bool:
        with self._in(self.link.directory, self.link.environment), reading_elf():
            return loaded_digest(Elf(self._plain_link(self.link).with_symbols or b"")) == self.link.loaded


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ReplayCompile(_Replay[None]):
    """It leaves a variant in this machine's cache, so that one build can use all the workers."""

    compile: ReplicaCompile
    flags: Sequence[str]
    candidate: Candidate

    def run(self, time_limit: float) -> None:
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            self._with_variant(self.compile, self.flags, self.candidate, Variants(Path(scratch), ""))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ReplayLink(_Replay[Linked]):
    """With its compiles, as far as they are not in the cache."""

    link: ReplicaLink
    rules: Mapping[str, Rule]
    """By the output of the build's command."""
    candidate: Candidate
    link_replica: Path | None = None
    """Where lld is to write its archive of all that it reads."""

    def run(self, time_limit: float) -> Linked:
        return self._link(self.link, self.rules, self.candidate, self.link_replica)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ReplayComponent(_Replay[Trial]):
    """All of one trial, on one worker."""

    links: Sequence[ReplicaLink]
    rules: Mapping[str, Rule]
    candidate: Candidate

    def run(self, time_limit: float) -> Trial:
        return trial_of(self.advice, [self._link(link, self.rules, self.candidate) for link in self.links])
