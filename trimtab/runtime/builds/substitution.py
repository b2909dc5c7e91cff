"""Put other objects in the place of a link's own, so that it still has the same ones in the same order."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.runtime.builds.archives import archive_of
from trimtab.runtime.builds.link_words import values_given
from trimtab.runtime.builds.linking import Attempted
from trimtab.runtime.builds.loaded import Archive, LinkInputs, Loaded, own_definitions, read_native
from trimtab.runtime.builds.survey import Survey
from trimtab.runtime.commands.command import Option
from trimtab.runtime.files import write_atomically

_PATH_IN_A_MAKEFILE = re.compile(rb"(?:(?<=\s)|^)/[^\s:\\]+\.(?:o|tem)(?::\n| \\\n|(?=\s))", re.MULTILINE)


def archives_to_open(inputs: LinkInputs, survey: Survey, options: Sequence[Option]) -> list[Archive]:
    """Those with members of the build's own, unless it matters to the link that they lie in an archive."""
    if values_given(options, "exclude-libs"):
        return []
    own = {one.path for one in inputs.objects if one.record} - inputs.in_doubt
    own -= {one.path for one in inputs.objects if survey.is_named_by_script(one)}
    own -= {one.path for one in survey.taken_early(inputs.archives.values())}
    return [archive for archive in inputs.archives.values() if archive.path in own]


@dataclasses.dataclass(frozen=True)
class Substitution:
    options: Sequence[Option]
    origins: Mapping[Path, tuple[str, str]]
    """Of each file that was written: the one that it comes from, and how a linker would name what it stands for."""

    def with_own_names(self, text: bytes, *, names_members: bool = True) -> bytes:
        """What a linker wrote, with the build's own files in the place of ours."""
        if not self.origins:
            return text
        names = {os.fsencode(path): os.fsencode(own[names_members]) for path, own in self.origins.items()}
        folder = re.escape(os.fsencode(next(iter(self.origins)).parent.parent))
        ours = re.compile(folder + rb"/\d+/[^\s():]+")
        return ours.sub(lambda found: names.get(found[0], found[0]), text)

    def in_own_names(self, attempted: Attempted) -> Attempted:
        """Our copies are gone after the link, so its map and its dependency file must name the build's own files."""
        for name, names_members in (("Map", True), ("dependency-file", False)):
            for path in filter(Path.is_file, map(Path, values_given(self.options, name))):
                text = self.with_own_names(path.read_bytes(), names_members=names_members)
                path.write_bytes(text if names_members else _PATH_IN_A_MAKEFILE.sub(_unless_gone, text))
        printed, diagnostics = map(self.with_own_names, (attempted.printed, attempted.diagnostics))
        return attempted._replace(printed=printed, diagnostics=diagnostics)


def _unless_gone(named: re.Match[bytes]) -> bytes:
    """GCC's LTO links objects of its own, and deletes them."""
    return named[0] if Path(os.fsdecode(named[0].rstrip(b": \\\n"))).exists() else b""


def substitute(
    options: Sequence[Option], contents: Mapping[Loaded, bytes], opened: Sequence[Archive], folder: Path
) -> Substitution:
    """`contents` has the objects to replace, in the plain link's order, with all the loaded members of `opened`.

    Those members go on the command line, where the plain link came to them. Their archive keeps only the others.
    """
    replaced, before = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    paths, origins, cursor = dict[Loaded, Path](), dict[Path, tuple[str, str]](), 0

    def write(name: str, content: bytes, origin: Path, label: str) -> Path:
        path = folder / str(len(origins)) / re.sub(r"[\s():]", "_", name)
        write_atomically(path, content)
        origins[path] = str(origin), label
        return path

    for one, content in contents.items():
        paths[one] = write(one.name if one.name.endswith(".o") else f"{one.name}.o", content, one.path, one.label)
        if one.member:
            cursor = max(cursor, one.place)
            before[cursor].append(str(paths[one]))
        else:
            cursor = max(cursor, one.place + 1)
            replaced[one.place].append(str(paths[one]))
    defined = {symbol.name for one in contents if one.native for symbol in own_definitions(one.native)}
    for archive in opened:
        loaded = {one.member for one in contents if one.path == archive.path}
        rest = archive_of(list(_unloaded(archive, loaded, defined)))
        path = write(archive.path.name, rest, archive.path, str(archive.path))
        replaced |= {place: [str(path)] for place in archive.places}
    new_options: list[Option] = []
    for place in range(len(options) + 1):
        new_options += [(path,) for path in before[place]]
        new_options += [(path,) for path in replaced[place]] if place in replaced else options[place : place + 1]
    return Substitution(new_options, origins)


def _unloaded(
    archive: Archive, loaded: Collection[str | None], defined: set[str]
) -> Iterator[tuple[str, bytes, Collection[str]]]:
    """Other flags may make a compiler call one of them. None may take the place of what the plain link chose."""
    for name, content in archive.members:
        if name not in loaded and (elf := read_native(content)):
            offered = [symbol.name for symbol in own_definitions(elf)]
            if offered and defined.isdisjoint(offered):
                yield Path(name).name, content, offered
