"""The link-aware cost: what a linker would keep of a set of objects, worked out without running it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from trimtab.objects.atoms import Atom, ObjectGraph

_EXPORT_BYTES = 31  # a dynamic symbol, its hash and version entries, and the end of its name


@dataclasses.dataclass(frozen=True)
class Linkage:
    """What the user's link keeps."""

    entries: frozenset[str]
    """Symbols that are needed from outside the objects."""
    exports: bool = False
    """Every visible symbol is exported, as from a shared library."""

    def roots(self, graph: ObjectGraph) -> Iterable[str]:
        return (*graph.kept, *graph.visible) if self.exports else graph.kept


class Image:
    """The atoms that survive a link. Of several definitions, a strong one wins, or else the first."""

    def __init__(self, graphs: Sequence[ObjectGraph], linkage: Linkage) -> None:
        self.graphs, self.linkage = graphs, linkage
        self.table: dict[str, Atom] = {}
        for graph in reversed(graphs):
            self.table.update(graph.symbols)
        for graph in reversed(graphs):
            self.table.update((name, graph.symbols[name]) for name in graph.strong)
        self.live: dict[str, Atom] = {}
        self.keep(linkage.entries)
        for graph in graphs:
            self.keep(linkage.roots(graph))

    def keep(self, names: Iterable[str]) -> None:
        pending = list(names)
        while pending:
            atom = self.table.get(pending.pop())
            if atom is not None and atom.name not in self.live:
                self.live[atom.name] = atom
                pending.extend(atom.references)

    def cost(self, atom: Atom) -> int:
        exported = self.linkage.exports and not atom.name.startswith(atom.scope)
        return atom.size + (_EXPORT_BYTES + len(atom.name) if exported else 0)

    @cached_property
    def size(self) -> int:
        return sum(map(self.cost, self.live.values()))

    @cached_property
    def referrers(self) -> Mapping[str, list[Atom]]:
        """For each live atom, the other live atoms that refer to it."""
        found = defaultdict(list)
        for atom in self.live.values():
            for name in atom.references:
                if (target := self.table.get(name)) is not None and target is not atom:
                    found[target.name].append(atom)
        return found

    @cached_property
    def folded(self) -> Counter[int | None]:
        """How many live functions share the body at each address."""
        return Counter(atom.fold for atom in self.live.values() if atom.fold is not None)

    @cached_property
    def _needed_from(self) -> Mapping[str, list[str]]:
        """For each module, the atoms of its own that the rest of the program needs."""
        entries = {self.table[name].name for name in self.linkage.entries if name in self.table}
        needed = defaultdict(list)
        for name, atom in self.live.items():
            if name in entries or any(other.scope != atom.scope for other in self.referrers.get(name, ())):
                needed[atom.scope].append(name)
        return needed

    @cached_property
    def _spare(self) -> Mapping[str, Atom]:
        """For each symbol, the definition that takes over if its module stops providing it."""
        spare: dict[str, Atom] = {}
        for graph in reversed(self.graphs):
            spare.update((name, atom) for name, atom in graph.symbols.items() if self.table[name] is not atom)
        return spare

    def marginal(self, graph: ObjectGraph) -> int:
        """The bytes that this version of a module would answer for, with all other modules as they are.

        What another module already provides is free. A template that this module stops providing is
        still charged, at the next copy's size, if other modules need it.
        """
        pending = [*self._needed_from.get(graph.scope, ()), *self.linkage.roots(graph)]
        counted: dict[str, Atom] = {}
        while pending:
            name = pending.pop()
            current = self.table.get(name)
            if current is None or current.scope == graph.scope:
                atom = graph.symbols.get(name) or self._spare.get(name)
            elif current.name in self.live:
                continue
            else:
                atom = current
            if atom is not None and atom.name not in counted:
                counted[atom.name] = atom
                pending.extend(atom.references)
        return sum(map(self.cost, counted.values()))


def assume_linkage(graphs: Sequence[ObjectGraph], exported: Iterable[str] = ()) -> Linkage:
    """With no symbol table to look at: one program keeps what `main` needs, anything else all that it defines."""
    strong = [name for graph in graphs for name in graph.strong]
    return Linkage(frozenset(["main", *exported] if strong.count("main") == 1 else strong))


def infer_linkage(graphs: Sequence[ObjectGraph], present: set[str], exported: set[str]) -> Linkage:
    """The linkage that explains which symbols a real link of these objects kept and exported.

    A link without --gc-sections needs no case of its own: all that it keeps unreferenced becomes an entry.
    """
    public = [name for graph in graphs for name in graph.symbols if not name.startswith(graph.scope)]
    visible = {name for graph in graphs for name in graph.visible}
    exports = len(visible & exported) > 0.9 * len(visible)
    image = Image(graphs, Linkage(frozenset({"main"}), exports))
    entries = {"main"}
    # Strong symbols go first: a template is an entry only if nothing else explains why it was kept.
    for name in (*(name for graph in graphs for name in graph.strong), *public):
        if name in present and image.table[name].name not in image.live:
            entries.add(name)
            image.keep([name])
    return Linkage(frozenset(entries), exports)
