"""A compile under a result of --build: first the build's own command, and then the variant that a link may take."""

from __future__ import annotations

import dataclasses
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime.account import PLAIN, Account
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.known_compiles import LISTING_FLAGS
from trimtab.runtime.builds.object_cache import ObjectCache, has_other_side_files
from trimtab.runtime.builds.source_study import SourceStudy, quiet_argv
from trimtab.runtime.builds.variant_compile import VariantCompile
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.commands.command import Command, with_flags
from trimtab.runtime.module_launcher import run_plainly
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import VARIANT_SUFFIX, Published
from trimtab.runtime.safeguards.arithmetic import NO_FUSING
from trimtab.runtime.safeguards.kept import CONTRACTION


@dataclasses.dataclass
class CompileStep:
    argv: Sequence[str]
    """With any launcher in front of the compiler, such as ccache."""
    command: Command
    compiler: Compiler
    result: Published
    account: Account
    journal: Journal | None = None
    """Only a run has one."""
    failure: str | None = None
    """Why it has no variant, though it should."""
    depends_on: Sequence[Path] = ()
    """Once it has run outside a run, the files that it read, and those that it left in the cache."""
    listing: bytes = b""
    """Of its headers."""

    def run_alone(self, flags: Sequence[str] = ()) -> int:
        """The command with these flags, and no variant."""
        return self._run(with_flags(self.argv, flags), self._cache_for(self._preprocess() if self.journal else None))

    def run(self, flags: Sequence[str], variants: Variants, *, is_of_another_build: bool = False) -> int:
        """`flags` are those of its rule."""
        preprocessed = self._preprocess()
        cache = self._cache_for(preprocessed)
        if status := self._run(self.argv, cache):
            self.account.tell(PLAIN, "it does not compile")
            return status
        plain_object = self._output.read_bytes()
        study = SourceStudy(self.command, self.compiler, preprocessed, cache)
        record = study.record(plain_object, variants)
        if not (record.has_own_lto or CONTRACTION in self.result.lifted):
            record = dataclasses.replace(record, pins=[*record.pins, NO_FUSING])
        if self.journal and self.result.facts.get("is_recording"):
            record = dataclasses.replace(record, reads=self.journal.capture(study.files_read()))
        if is_of_another_build:
            record = dataclasses.replace(record, is_of_another_build=True)
        else:
            wrappers, beside = self.argv[: self.argv.index(self.command.compiler)], f"{self._output}{VARIANT_SUFFIX}"
            compiling = VariantCompile(self.result, self.account, cache, Path(beside), wrappers)
            record = compiling.run(record, flags, variants)
            self.failure = compiling.failure
        cached = variants.put(plain_object, record)
        if preprocessed and self.listing and not self.journal:
            self.depends_on = [*study.files_read(with_the_toolchains=True), *cached]
        return 0

    @property
    def _output(self) -> Path:
        return Path(self.command.object_path("."))

    @property
    def _is_cached_whole(self) -> bool:
        """Whether a run's cache can stand in for the build's own command."""
        return bool(self.journal and self.command.output) and not has_other_side_files(self.command)

    def _cache_for(self, preprocessed: bytes | None) -> ObjectCache:
        return ObjectCache.of(self.journal.object_cache if self.journal else None, self.command, preprocessed)

    def _run(self, argv: Sequence[str], cache: ObjectCache) -> int:
        return (cache if self._is_cached_whole else ObjectCache()).make(self._output, argv, lambda: run_plainly(argv))

    def _preprocess(self) -> bytes | None:
        command = self.command
        if command.last(r"-x.*cpp-output") or Path(command.inputs[0]).suffix in (".i", ".ii"):
            return Path(command.inputs[0]).read_bytes()
        only_text = ["-E", *self.compiler.toolchain.header_as_text_flags]
        if not self._is_cached_whole:
            with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
                output, listing = Path(scratch, "preprocessed"), Path(scratch, "listing")
                argv = [*quiet_argv(command, self.compiler), *only_text, *LISTING_FLAGS, str(listing)]
                text = _taken(output, [*argv, "-o", str(output)])
                self.listing = listing.read_bytes() if listing.exists() else b""
                return text
        # This writes the dependency file too. GCC would then name its target after the source.
        target = ["-MQ", str(command.output)] if command.last(r"-MM?D") and not command.last(r"-M[TQ].*") else []
        return _taken(
            self._output, with_flags(self.argv[self.argv.index(command.compiler) :], [*target, *only_text, "-w"])
        )


def _taken(output: Path, argv: Sequence[str]) -> bytes | None:
    """What a command writes there, or None if it fails. The file is gone afterwards."""
    try:
        return None if subprocess.run(argv, capture_output=True).returncode else output.read_bytes()
    finally:
        output.unlink(missing_ok=True)
