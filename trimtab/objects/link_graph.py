"""Read an LTO link as one graph of atoms, whose sizes add up to the linked program's."""

from collections.abc import Iterator, Sequence

from trimtab.objects.atoms import Atom, ObjectGraph, read_atoms
from trimtab.objects.demands import Violation
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.elf import DYNSYM, FUNCTION, Elf, reading_elf
from trimtab.runtime.files import digest
from trimtab.runtime.sizes.measure import loadable_of

SCOPE = "link"
_BLAME = 200
_IMPORT_WORDS, _IMPORT_BYTES = 7, 19
"""A symbol, a relocation and a slot; a stub, a version and the end of the name."""
_REST = f"{SCOPE}:rest"
"""All that is not in the generated code: other objects, the linker's tables, and less what it folded or merged."""


def read_link(generated: Sequence[bytes], program: bytes, violation: Violation | None = None) -> ObjectGraph:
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
    loadable = loadable_of(elf)
    if violation:
        found = (symbols.get(name) or symbols.get(f"{SCOPE}:{name}") for name in violation.functions)
        loadable += violation.penalty(loadable)
        for atom in dict.fromkeys(filter(None, found)):
            atom.size += _BLAME
            loadable += _BLAME
    _steady_outlined_code(symbols, generated)
    symbols = {atom.name: atom for atom in _imports(elf)} | symbols
    atoms = {atom.name: atom for atom in symbols.values()}
    symbols[_REST] = Atom(_REST, SCOPE, loadable - sum(atom.size for atom in atoms.values()))
    return ObjectGraph(SCOPE, symbols | atoms, strong=(), visible=(), kept=(*atoms, _REST), loadable=loadable)


def _imports(program: Elf) -> Iterator[Atom]:
    """What the program pays to call a shared library's function. Inlining its last call saves that too."""
    word = 8 if program.wide else 4
    for table in (section for section in program.sections if section.type == DYNSYM):
        for symbol in program.symbols_in(table):
            if symbol.name and not symbol.section:
                yield Atom(symbol.name, SCOPE, _IMPORT_WORDS * word + _IMPORT_BYTES + len(symbol.name))


def _steady_outlined_code(symbols: dict[str, Atom], generated: Sequence[bytes]) -> None:
    """Name what LLVM has outlined by its content, since any change renumbers it all.

    What it refers to counts as referred to by the functions that it came from, in which inlining is decided.
    """
    outlined = {name: atom for name, atom in symbols.items() if name.startswith(f"{SCOPE}:{OUTLINED}")}
    if not outlined:
        return
    code = {
        f"{SCOPE}:{symbol.name}": elf.content(elf.sections[symbol.section])[symbol.value & ~1 :][: symbol.size]
        for elf in map(Elf, filter(None, generated))
        for symbol in elf.symbols
        if symbol.name.startswith(OUTLINED)
    }
    for name, atom in outlined.items():
        atom.references.discard(name)  # which its unwind data has
        atom.name = f"{SCOPE}:{OUTLINED}.{digest(code[name], *sorted(atom.references))}"
        del symbols[name]
    for atom in set(symbols.values()):
        for name in atom.references & outlined.keys():
            atom.references = atom.references - {name} | {outlined[name].name} | outlined[name].references
    for atom in outlined.values():
        atom.references = set()
        symbols[atom.name] = atom
