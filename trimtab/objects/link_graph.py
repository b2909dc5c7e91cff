"""Read an LTO link as one graph of atoms, whose sizes add up to the linked program's."""

from collections.abc import Iterable

from trimtab.objects.atoms import Atom, ObjectGraph, read_atoms
from trimtab.objects.demands import Violation
from trimtab.runtime.elf import FUNCTION, Elf, reading_elf
from trimtab.runtime.sizes.measure import loadable_of

SCOPE = "link"
_BLAME = 200
_REST = f"{SCOPE}:rest"
"""All that is not in the generated code: other objects, the linker's tables, and less what it folded or merged."""


def read_link(generated: Iterable[bytes], program: bytes, violation: Violation | None = None) -> ObjectGraph:
    """`generated` are the objects that LTO made. The program's symbols tell which functions stayed or folded.

    A part of a violation's penalty goes to the functions that may be to blame, so that the moves which changed them
    count as losers.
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
    loadable = loadable_of(elf)
    if violation:
        found = (symbols.get(name) or symbols.get(f"{SCOPE}:{name}") for name in violation.functions)
        loadable += violation.penalty(loadable)
        for atom in dict.fromkeys(filter(None, found)):
            atom.size += _BLAME
            loadable += _BLAME
    symbols[_REST] = Atom(_REST, SCOPE, loadable - sum(atom.size for atom in atoms.values()))
    return ObjectGraph(SCOPE, symbols | atoms, strong=(), visible=(), kept=(*atoms, _REST), loadable=loadable)
