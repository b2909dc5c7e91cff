"""Read an LTO link as one graph of atoms, whose sizes add up to the linked program's."""

from collections.abc import Collection, Iterable, Mapping

from trimtab.objects.atoms import Atom, ObjectGraph, read_atoms
from trimtab.objects.demands import Demands
from trimtab.runtime.elf import FUNCTION, Elf, reading_elf
from trimtab.runtime.sizes.measure import loadable_of

SCOPE = "link"
_BLAME, _PER_BYTE_OF_EXCESS = 200, 16
_REST = f"{SCOPE}:rest"
"""All that is not in the generated code: other objects, the linker's tables, and less what it folded or merged."""


def read_link(generated: Iterable[bytes], program: bytes, demands: Demands | None = None) -> ObjectGraph:
    """`generated` are the objects that LTO made. The program's symbols tell which functions stayed or folded.

    A program that falls short of the demands is given a penalty, so that no search takes it.
    """
    with reading_elf():
        elf = Elf(program)
    addresses = {symbol.name: symbol.value for symbol in elf.symbols if symbol.type == FUNCTION and symbol.section}
    symbols: dict[str, Atom] = {}
    for graph in (read_atoms(code, SCOPE) for code in generated if code):
        for name, atom in graph.symbols.items():
            if (namesake := symbols.setdefault(name, atom)) is not atom and name == atom.name:
                namesake.size += atom.size  # private names of two ThinLTO modules
                namesake.references |= atom.references
    for name, atom in list(symbols.items()):
        address = addresses.get(atom.name.removeprefix(f"{SCOPE}:"))
        if atom.code and address is None:
            del symbols[name]
        atom.fold = address if atom.code else None
    atoms = {atom.name: atom for atom in symbols.values()}
    penalty, blamed = _penalise(symbols, demands, program, loadable_of(elf)) if demands else (0, ())
    loadable = loadable_of(elf) + penalty
    symbols[_REST] = Atom(_REST, SCOPE, loadable - sum(atom.size for atom in atoms.values()))
    return ObjectGraph(
        SCOPE,
        symbols | atoms,
        strong=(),
        visible=(),
        kept=(*atoms, _REST),
        loadable=loadable,
        penalty=penalty,
        blamed=frozenset(blamed),
    )


def _penalise(
    symbols: Mapping[str, Atom], demands: Demands, program: bytes, loadable: int
) -> tuple[int, Collection[str]]:
    """A part goes to the functions that may be to blame, so that the moves which changed them count as losers."""
    candidate = demands.examine(program)
    if demands.loss_in(candidate):
        return loadable, ()
    if not (excess := demands.excess_in(candidate)):
        return 0, ()
    found = (symbols.get(name) or symbols.get(f"{SCOPE}:{name}") for name in excess.functions)
    culprits = list(dict.fromkeys(filter(None, found)))
    for atom in culprits:
        atom.size += _BLAME
    return loadable // 2 + _PER_BYTE_OF_EXCESS * excess.bytes + _BLAME * len(culprits), excess.functions
