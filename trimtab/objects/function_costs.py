"""What each function of an object costs, in bytes of the program and of the stack."""

from collections import Counter, defaultdict
from typing import NamedTuple

from trimtab.objects.atoms import ObjectGraph, read_atoms
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.elf import FUNCTION, Elf, leb128, reading_elf

_SCOPE = "own"
_FRAMES = ".stack_sizes"
_CONSTANT_LABEL = ".LCPI"


class FunctionCost(NamedTuple):
    size: int
    """Its code, its unwind data, its constants and tables, and its share of the outlined functions that it calls."""
    frame: int
    """0 if the object does not say, as for a frame that grows at run time."""


def function_costs(object_code: bytes) -> dict[str, FunctionCost]:
    """By the functions' names. Frames are known if the compile had LLVM's option -stack-size-section."""
    graph = read_atoms(object_code, _SCOPE)
    atoms = dict.fromkeys(graph.symbols.values())
    users = Counter(name for atom in atoms for name in atom.references)
    tables = {atom.name: atom.size for atom in atoms if ".Lswitch.table" in atom.name and users[atom.name] == 1}
    with reading_elf():
        elf = Elf(object_code)
        frames, constants = _frames(elf), _constants(elf)
    shares = _shares_of_outlined(elf, graph)
    costs = {}
    for name, atom in graph.functions().items():
        in_tables = sum(tables.get(table, 0) for table in atom.references)
        costs[name] = FunctionCost(atom.size + constants[name] + round(shares[name]) + in_tables, frames.get(name, 0))
    return costs


def _only_functions(elf: Elf) -> dict[int, str]:
    """The name of the function in each section that holds just one."""
    functions = [symbol for symbol in elf.symbols if symbol.type == FUNCTION and symbol.section]
    counts = Counter(symbol.section for symbol in functions)
    return {symbol.section: symbol.name for symbol in functions if counts[symbol.section] == 1}


def _constants(elf: Elf) -> Counter[str]:
    """The bytes that each function has in the shared pools of constants."""
    owners, sizes = _only_functions(elf), Counter[str]()
    for section, relocations in elf.relocated_sections():
        if section in owners:
            symbols = {elf.symbols[symbol] for _, symbol, _, _ in relocations}
            pooled = (symbol for symbol in symbols if symbol.name.startswith(_CONSTANT_LABEL))
            sizes[owners[section]] += sum(elf.sections[symbol.section].entry_size for symbol in pooled)
    return sizes


def _shares_of_outlined(elf: Elf, graph: ObjectGraph) -> dict[str, float]:
    owners, calls = _only_functions(elf), []
    for section, relocations in elf.relocated_sections():
        callees = (owners.get(elf.symbols[symbol].section, "") for _, symbol, _, _ in relocations)
        calls += [(owners[section], callee) for callee in callees if callee.startswith(OUTLINED) and section in owners]
    counts, shares = Counter(callee for _, callee in calls), defaultdict[str, float](float)
    for caller, callee in calls:
        shares[caller] += atom.size / counts[callee] if (atom := graph.function(callee)) else 0
    return shares


def _frames(elf: Elf) -> dict[str, int]:
    """A section of frame sizes has an address and a number for each function of the section that it is tied to."""
    starts: dict[int, dict[int, str]] = {}
    for symbol in elf.symbols:
        if symbol.type == FUNCTION and symbol.section:
            starts.setdefault(symbol.section, {})[symbol.value] = symbol.name
    frames: dict[str, int] = {}
    for name, section in zip(elf.names, elf.sections, strict=True):
        if name == _FRAMES:
            stream, sizes = iter(elf.content(section)), []
            for _ in zip(*[stream] * (8 if elf.wide else 4), strict=False):
                sizes.append(leb128(stream, signed=False))
            functions = [function for _, function in sorted(starts.get(section.link, {}).items())]
            frames |= dict(zip(functions, sizes, strict=True)) if len(functions) == len(sizes) else {}
    return frames
