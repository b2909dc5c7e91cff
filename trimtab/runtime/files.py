"""Atomic writes, content digests and versioned JSON."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import stat
import time
from pathlib import Path
from typing import Any

from trimtab.errors import Damaged, UserError

MAX_JSON_BYTES = 512 << 20
LOGS_KEPT = 500


def digest(*parts: bytes | str) -> str:
    """A short name for this sequence of values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:20]


def common_tail(path: str, known: str) -> tuple[int, int]:
    """How many last parts they share. Of known paths that share as many, the shorter is more alike."""
    pairs = zip(reversed(path.split("/")), reversed(known.split("/")))
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))), -known.count("/")


def write_atomically(path: Path, data: bytes) -> None:
    """Write so that a reader finds the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_if_changed(path: Path, data: bytes) -> None:
    """For a file whose time a build tool may look at."""
    if not (path.is_file() and path.read_bytes() == data):
        write_atomically(path, data)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise UserError(f"Cannot read {path}: it is not a regular file.")
        if status.st_size > MAX_JSON_BYTES:
            raise UserError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MiB, which is the most that trimtab reads.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise Damaged(f"{path} is not valid JSON: {error}.") from error


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Read one of our own JSON files, refusing a format after `version`."""
    value = read_json(path)
    found = value.get("format") if isinstance(value, dict) else None
    if found not in range(1, version + 1):
        raise UserError(
            f"{path} has format {found}, and this trimtab reads up to {version}. "
            "Upgrade trimtab, or use another folder."
        )
    return dict(value)


def is_marked(path: Path, mark: dict[str, str]) -> bool:
    """Whether a file exists and holds a JSON object with these entries."""
    value = read_json(path) if path.is_file() else None
    return isinstance(value, dict) and mark.items() <= value.items()


def cache_folder() -> Path:
    """Where downloads and compiler probes are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trimtab"


def write_log(kind: str, text: str) -> Path:
    """Keep the whole of something that a message gives a line of. A run that fails may have no workspace."""
    folder = cache_folder() / "logs"
    path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{kind}-{os.urandom(3).hex()}.log"
    write_atomically(path, text.encode(errors="replace"))
    for old in sorted(folder.glob("*.log"))[:-LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return path
