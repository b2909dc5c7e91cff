"""The link that says which of a workspace's numbered results is in use."""

import shutil
from pathlib import Path

from trimtab.results.published import CURRENT, MANIFEST

NUMBERED = "[0-9]" * 6


def next_folder(workspace: Path) -> Path:
    results = workspace / CURRENT.parent
    return results / f"{max((int(path.name) for path in results.glob(NUMBERED)), default=0) + 1:06d}"


def make_current(folder: Path) -> None:
    pending = folder.with_name(".next")
    pending.unlink(missing_ok=True)
    pending.symlink_to(folder.name)
    pending.replace(folder.with_name(CURRENT.name))


def restore_link(workspace: Path) -> None:
    """Archives and uploads that follow links make a folder of `published/current`. Turn it back."""
    link = workspace / CURRENT
    if link.is_dir() and not link.is_symlink():
        facts = (link / MANIFEST).read_bytes()
        same = [path for path in link.parent.glob(NUMBERED) if (path / MANIFEST).read_bytes() == facts]
        if same:
            shutil.rmtree(link)
        make_current(max(same) if same else link.rename(next_folder(workspace)))


def withdraw(workspace: Path) -> None:
    """Make the launcher compile plainly."""
    (workspace / CURRENT).unlink(missing_ok=True)
