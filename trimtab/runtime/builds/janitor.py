"""Take a run's candidates out of the build tree. As a process, this waits for the run to end, however it ends."""

import contextlib
import shutil
import sys
import time
from pathlib import Path

from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.files import digest

_SECONDS_FOR_THE_BUILD_TO_DIE = 0.2
_FLASH_FILES = (".bin", ".hex", ".ihex", ".srec", ".s19", ".mot", ".uf2", ".dfu")


def plain_copy(run_folder: Path, program: str) -> Path:
    return run_folder / "plain" / digest(program)


def _delete_flash_files(image: Path) -> None:
    """Those that the build made of an image that overflows, as it could not have without us."""
    for path in (image.with_name(name + suffix) for name in {image.stem, image.name} for suffix in _FLASH_FILES):
        if path != image and path.is_file() and path.stat().st_mtime >= image.stat().st_mtime:
            path.unlink()


def sweep(run_folder: Path) -> None:
    """Delete what the candidates' builds made, so that the build tool makes it again, and put back the plain copies."""
    journals = sorted(run_folder.glob("build-*"), key=lambda folder: int(folder.name.removeprefix("build-")))
    every = [step for folder in journals for step in Journal(folder).steps()]
    objects = {step.digest for step in every if step.is_changed}
    steps = {step.output: step for step in every if step.digest or step.is_changed}.values()  # the last to write each
    changed = [step for step in steps if step.is_changed]
    links = [step for step in steps if step.is_link and not objects.isdisjoint(step.objects)]
    for step in changed:
        if lack_of(step.regions):
            with contextlib.suppress(OSError):
                _delete_flash_files(Path(step.output))
    for output in {step.output for step in changed + links}:
        with contextlib.suppress(OSError):
            Path(output).unlink()
    for path in {path for step in changed + links for path in (step.output, *step.archives)}:
        with contextlib.suppress(OSError):
            shutil.copy2(plain_copy(run_folder, path), path)
    shutil.rmtree(run_folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    if Path(sys.argv[1]).exists():
        time.sleep(_SECONDS_FOR_THE_BUILD_TO_DIE)
        sweep(Path(sys.argv[1]))
