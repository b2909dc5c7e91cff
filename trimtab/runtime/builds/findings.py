"""What the launcher tells a run about one link."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from trimtab.runtime.builds.variants import PartialInput, Record
from trimtab.runtime.safeguards.kept import Kept


@dataclasses.dataclass(frozen=True)
class LinkedObject:
    """One that the launcher compiled."""

    digest: str
    """Of the plain object."""
    record: Record
    reasons: Sequence[Kept]
    """For keeping it, whatever its flags."""
    kept: Kept | None
    """Why this link did keep it from something."""
    names: Sequence[str]
    """Of the functions and variables that it defines, static or not."""
    size: int
    loaded: str | None
    """A digest of its code and data, by which a replay is checked."""


@dataclasses.dataclass(frozen=True)
class Findings:
    objects: Sequence[LinkedObject]
    partial_links: Mapping[str, Sequence[PartialInput]]
    """Those that it takes apart, by their digests."""
    strangers: Sequence[str]
    """The base names of its other objects."""
    freezing: Sequence[Kept]
    """The reasons for which nothing about the build's own LTO may change."""
    unmet: Mapping[str, str]
    """Why each condition of the table of changes that does not hold does not."""
    plain_size: int
    """What the link gives with no advice."""
    is_image: bool
    placed: Sequence[str]
    """The symbols that a section attribute or the script puts somewhere."""
    sections: Sequence[str]
    """Those of the user's naming."""
    marks: Sequence[str]
    has_constructors: bool
    for_lto: Sequence[str]
    """What the link must be given besides, if LTO is added."""
    for_collection: Sequence[str]
    """The same, if section collection is."""
    for_small_library: Sequence[str]
    """What the linker must be told, if it is to take newlib-nano."""
    words: Sequence[str]
    """The link's arguments, with objects in the place of any sources, and without its outputs."""
    reads: Sequence[str]
    """The files that it read and that are not the toolchain's."""
