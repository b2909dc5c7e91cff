"""The link that says which of a workspace's numbered results is in use."""

import shutil
from pathlib import Path

from trimtab.runtime.files import write_if_changed
from trimtab.runtime.published import CURRENT, CURRENT_NUMBER, MANIFEST, NUMBERED, current_folder


def next_folder(workspace: Path) -> Path:
    results = workspace / CURRENT.parent
    return results / f"{max((int(path.name) for path in results.glob(NUMBERED)), default=0) + 1:06d}"


def make_current(folder: Path) -> None:
    pending = folder.with_name(".next")
    pending.unlink(missing_ok=True)
    pending.symlink_to(folder.name)
    pending.replace(folder.with_name(CURRENT.name))
    record_number(folder.parent.parent)


def record_number(workspace: Path) -> None:
    if (workspace / CURRENT).is_symlink():
        write_if_changed(workspace / CURRENT_NUMBER, f"{(workspace / CURRENT).readlink().name}\n".encode())


def restore_link(workspace: Path) -> None:
    """Copies and archives make a folder of the link, full or empty, or a file, or nothing. Turn it back."""
    link, folder = workspace / CURRENT, current_folder(workspace)
    if link.is_symlink() or folder is None:
        return
    if (link / MANIFEST).exists():
        manifests = link.parent.glob(f"{NUMBERED}/{MANIFEST}")
        same = [path.parent for path in manifests if path.read_bytes() == (link / MANIFEST).read_bytes()]
        folder = max(same) if same else link.rename(next_folder(workspace))
    shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
    make_current(folder)


def withdraw(workspace: Path) -> None:
    """Make the launcher compile plainly. The results stay, for a rollback."""
    (workspace / CURRENT_NUMBER).unlink(missing_ok=True)
    (workspace / CURRENT).unlink(missing_ok=True)
