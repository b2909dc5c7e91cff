"""A source as its compile's preprocessor leaves it, and what its text shows that no object does."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trimtab.runtime.safeguards.kept import BEHAVIOUR, NO_ADVICE, NO_FLAGS, OUT_OF_LTO, Kept
from trimtab.runtime.safeguards.library_functions import CALLED_BY_COMPILERS
from trimtab.runtime.safeguards.scopes import with_c_linkage

HAS_MARKS = Kept(NO_FLAGS, BEHAVIOUR, "it marks something as used or retained, or has a version string")
_LINE_MARKER = re.compile(rb'\n# \d+ "((?:[^"\\\n]|\\.)*)"([ \d]*)')
_STRING = rb'"(?:[^"\\\n]|\\.)*"'
_RAW_STRING = re.compile(rb'R"(?<!\w\w\wR")([^\s()\\"]{0,16})\((.*?)\)\1"', re.DOTALL)
_DEFINITION = re.compile(rb"\n#define .*")
"""With -g3, GCC lists every macro, whether it is used or not."""
_OF_THE_TOOLCHAIN = re.compile(rb"^/usr/|^<|/c\+\+/|/lib/(gcc|clang)|-(eabi|elf|gnu)\w*/|newlib|picolibc|sysroot")
"""A header that -isystem finds elsewhere is the program's own."""


def _in_brackets(depth: int) -> bytes:
    """A pattern for what lies between a pair of them, with pairs inside it down to this depth."""
    return rb'(?:%b|[^()"]%b)*' % (_STRING, rb"|\(%b\)" % _in_brackets(depth - 1) if depth else b"")


# A pattern that starts with fixed text is found many times faster, so each of those for the whole text does.
_ATTRIBUTES = (re.compile(rb"__attribute(?:__)?\s*\((%b)\)" % _in_brackets(10)), re.compile(rb"\[\[([^;{}]*?)\]\]"))
_ASSEMBLY = re.compile(
    rb"asm(?:(?<!\wasm)|(?<=\W_asm)|(?<=__asm)(?<!\w__asm))(?:__)?\b(?:\s*_*(?:volatile|inline|goto)_*)*\s*\(((?:%b|[^;\"])*);"
    % _STRING,
)
_MARKS, _CALLED_SPECIALLY = (
    {b"used", b"retain"},
    {b"interrupt", b"isr", b"signal", b"naked", b"no_caller_saved_registers"},
)
_MARK_FOR_WHAT = re.compile(rb'"(?:@\(#\)|\$(?:Id|Header|Revision)\b)')
_DEFINING_DIRECTIVE = re.compile(
    rb"\.(?:(?:push)?section|text|data|bss|globa?l|weak|weakref|symver|set|equ|comm|macro|include|incbin)\b"
)
_DATA_DIRECTIVE = re.compile(rb"\.(?:(?:push)?section|data|incbin)\b")
_X86_FRAME_REGISTER = re.compile(rb'%[re]?[bs]p\b|"[re]?bp"|\b[re][bs]p\b')
_OPERAND_NAME = re.compile(rb"(?<![\w%.$])[A-Za-z_]\w*")
_MODULE = re.compile(rb"^\s*(?:export\s+)?(?:import|module)\b\s*(?:(?!::|<<)[\w:<\"][^(){}=\n]*)?;", re.MULTILINE)

_PARAMETERS_AND_BODY = rb"\s*\((?:[^;{}()]|\([^()]*\))*\)(?:\s*\w+(?:\s*\([^()]*\))?)*\s*\{"
_LIBRARY_CALL = re.compile(rb"(?<![\w.>])(?:__builtin_)?(%b)\s*\(" % "|".join(sorted(CALLED_BY_COMPILERS)).encode())
_LIBRARY_FUNCTION = re.compile(
    rb"(?<![\w:.>])(%b)" % "|".join(sorted(CALLED_BY_COMPILERS)).encode() + _PARAMETERS_AND_BODY
)
_ALLOCATOR = re.compile(
    rb"(?<![\w:.>])(?:(?:m|c|re)alloc|operator\s*(?:new|delete)(?:\s*\[\s*\])?)%b(?!%b)"
    % (_PARAMETERS_AND_BODY, rb"\s*(?:\(void\)\s*\w+;\s*)*(?:(?:return\s+)?[\w:]+\s*\([\w\s,]*\)\s*;\s*)?\}")
)
WIPE_NAME = (
    r"\w*(?:wipe|zeroi[sz]e|memzero|cleanse|scrub|burn|bzero|(?:secure|explicit|force|safe)_?(?:zero|clear|erase|memset)"
    r"|(?:clear|erase|zero)_?(?:key(?!board|pad)|secret|passw))\w*"
)
_SOON_FILLS = rb"(?=[\s\S]{0,400}?(?:memset|bzero|fill|(?<![=!<>])=\s*(?:\([\w\s]+\)\s*)?[0\"]))"
_WIPE = re.compile(rb"\b(%b)%b%b" % (WIPE_NAME.encode(), _PARAMETERS_AND_BODY, _SOON_FILLS), re.IGNORECASE)
_GUARD = rb"(?:if\s*\((?:[^;{}()]|\([^;{}()]*\))*\)\s*(?:\{?\s*return\s*;\s*\}?|\{)?\s*)?"
_ONLY_ZEROES = re.compile(
    rb"\b(?!(?:if|while|catch|constexpr)\b)(\w+)\s*\([^;{}()]*\)\s*\{\s*%b" % _GUARD
    + rb"(?:\(void\)\s*)?(?:std::|__builtin_)?memset\s*\(\s*\w+\s*,\s*0\s*,\s*\w+\s*\)\s*;\s*\}"
)
_FLOATING_POINT = re.compile(rb"\b(?:float|double|_Float\d+|__fp16|\w*float\d*(?:x\d+)?_t|__m\d+d?)\b|\b\d+\.\d")
_SETS_CPACR = [re.compile(sign) for sign in (rb"CPACR\W*\|?=", rb"cpacr\W*\|?=", rb"0[xX][eE]000[eE][dD]88")]
_TYPE_NAME = re.compile(rb"typedef\b([^;{}]*?)\b(\w+)\s*;")
_TARGET_PRAGMA = re.compile(rb"#\s*pragma\s+(?:GCC\s+target|clang\s+attribute\b.*\btarget)")
_SECTION = re.compile(rb"\b(?:__)?section(?:__)?\s*\(")
_SECTION_PRAGMA = re.compile(rb"#\s*pragma\b.*(?:section|code_seg)")
_LEVELS_MACRO = re.compile(rb"__(?:OPTIMIZE|OPTIMIZE_SIZE|NO_INLINE)__")
_CHOOSE_A_TARGET = {b"target", b"target_clones", b"target_version", b"cpu_specific"}


def _attributes_in(text: bytes) -> set[bytes]:
    lists = (re.sub(_STRING, b"", found) for one in _ATTRIBUTES for found in one.findall(text))
    return {word.strip(b"_") for listed in lists for word in re.findall(rb"\w+", listed)}


class SourceText:
    def __init__(self, preprocessed: bytes) -> None:
        """With its line markers."""
        self.whole = _DEFINITION.sub(b"\n", _RAW_STRING.sub(_as_ordinary_string, preprocessed))

    @functools.cached_property
    def _own_parts(self) -> list[tuple[bytes, bytes]]:
        """The text that is not the toolchain's, in pieces, each with the name of its file."""
        first, *rest = _LINE_MARKER.split(b"\n" + self.whole)
        parts, system_headers = [(b"", first)], set[bytes]()
        for name, flags, text in zip(rest[::3], rest[1::3], rest[2::3]):
            # A macro of the system's is marked too, but enters no file.
            if {b"1", b"3"} <= set(flags.split()) and _OF_THE_TOOLCHAIN.search(name):
                system_headers.add(name)
            parts += [] if name in system_headers else [(name, text)]
        return parts

    @functools.cached_property
    def own(self) -> bytes:
        """Without the toolchain's headers, and without the strings."""
        text = b"".join(text for _, text in self._own_parts)
        return re.sub(_STRING + rb"|'(?:[^'\\\n]|\\.\w*)'", lambda found: b'""' if found[0] == b'""' else b'" "', text)

    @property
    def own_files(self) -> set[str]:
        """As the line markers name them."""
        return {os.fsdecode(name) for name, _ in self._own_parts}

    @property
    def all_files(self) -> set[str]:
        """The toolchain's too."""
        names = {os.fsdecode(name) for name, _ in _LINE_MARKER.findall(b"\n" + self.whole)}
        return {name for name in names if not name.startswith("<")}

    def headers_ask_for_the_level(self, directory: str, source: str) -> bool:
        """Whether one of the program's own may declare other things at another level, which other files then lack."""
        return any(asks_for_the_level(Path(directory, header)) for header in self.own_files - {source})

    @property
    def library_calls(self) -> set[str]:
        """Those that a compiler knows, and may not leave in the object."""
        return {name.decode() for name in _LIBRARY_CALL.findall(self.own)}

    @property
    def has_target_pragma(self) -> bool:
        return bool(_TARGET_PRAGMA.search(self.own))

    @functools.cached_property
    def without_markers(self) -> bytes:
        return _LINE_MARKER.sub(b"", self.whole)

    @functools.cached_property
    def _attributes(self) -> set[bytes]:
        return _attributes_in(self.without_markers)

    @functools.cached_property
    def _assembly(self) -> list[bytes]:
        """What lies in the brackets of each asm."""
        return _ASSEMBLY.findall(self.without_markers)

    @functools.cached_property
    def _assembly_strings(self) -> list[bytes]:
        """Of each asm, without its operands, which are C."""
        return [b"".join(re.findall(_STRING, statement)) for statement in self._assembly]

    def count_of_section_attributes(self) -> int | None:
        """None if a section is also named in another way than in an `__attribute__`."""
        text = re.sub(_STRING, b"", self.without_markers)
        count = sum(len(_SECTION.findall(listed)) for listed in _ATTRIBUTES[0].findall(text))
        return count if count == len(_SECTION.findall(text)) and not _SECTION_PRAGMA.search(text) else None

    @property
    def has_marks(self) -> bool:
        """Whether it has something that must be in the shipped file though no code needs it."""
        return bool(self._attributes & _MARKS) or self.has_nameless_marks

    @functools.cached_property
    def has_nameless_marks(self) -> bool:
        """Data in assembly, or a version string."""
        return any(map(_DATA_DIRECTIVE.search, self._assembly_strings)) or bool(_MARK_FOR_WHAT.search(self.whole))

    @property
    def has_own_allocator(self) -> bool:
        """Whether it defines an allocation function that does more than hand the call on."""
        return bool(_ALLOCATOR.search(self.own))

    @property
    def uses_exceptions(self) -> bool:
        return bool(re.search(rb"\b(?:catch\b|throw\b(?!\s*\(\s*\)))", self.own))

    @property
    def has_unoptimised_functions(self) -> bool:
        return b"optnone" in self.whole or b"optimize off" in self.whole

    @property
    def uses_rtti(self) -> bool:
        return bool(
            re.search(
                rb"\b(?:typeid|dynamic_cast|dynamic_pointer_cast|target_type|get_deleter|any_cast)\b|\btarget\s*<",
                self.own,
            )
        )

    @property
    def enables_floating_point(self) -> bool:
        """Whether it sets a Cortex-M's register for that."""
        return any(sign.search(self.own) for sign in _SETS_CPACR)

    @property
    def has_floating_point(self) -> bool:
        if _FLOATING_POINT.search(self.own):
            return True
        aliases = {name for meant, name in _TYPE_NAME.findall(self.whole) if _FLOATING_POINT.search(meant)}
        return not aliases.isdisjoint(re.findall(rb"\w+", self.own))

    @property
    def chooses_its_target(self) -> bool:
        """Whether some function may use instructions that the command does not name."""
        return self.has_target_pragma or bool(_attributes_in(self.own) & _CHOOSE_A_TARGET)

    def names_in_assembly(self) -> set[str]:
        """Those among the operands, any of which may be a symbol that the compiler does not know to be needed."""
        names = set[bytes]()
        for statement in self._assembly:
            template = re.match(rb"(?:\s*%b)*" % _STRING, statement)
            text = b"".join(string[1:-1] for string in re.findall(_STRING, template[0] if template else b""))
            for line in re.split(rb"\\n|;", text.replace(b"\\t", b" ")):
                operands = re.sub(rb"^\s*(?:[\w.%=]+:\s*)*\S+", b"", line)
                names.update(_OPERAND_NAME.findall(operands.replace(b"$", b" ")))
        return {name.decode() for name in names}

    def reasons_to_keep(self) -> Iterator[Kept]:
        if any(map(_X86_FRAME_REGISTER.search, self._assembly)):
            yield Kept(NO_ADVICE, BEHAVIOUR, "its assembly names a register that holds the frame")
        if any(map(_DEFINING_DIRECTIVE.search, self._assembly_strings)):
            yield Kept(NO_FLAGS, BEHAVIOUR, "its assembly defines symbols or sections")
        if self.has_marks:
            yield HAS_MARKS
        if special := self._attributes & _CALLED_SPECIALLY:
            yield Kept(NO_FLAGS, BEHAVIOUR, f"it has a function with the attribute {min(special).decode()}")
        if defined := with_c_linkage(_LIBRARY_FUNCTION.finditer(self.own), self.own):
            yield defines_a_library_function(defined[0][1].decode())
        if re.search(rb"__builtin_(?:return|frame)_address", self.own):
            yield Kept(NO_ADVICE, BEHAVIOUR, "it asks for its caller or its frame, which other inlining would change")
        if _MODULE.search(self.own):
            yield Kept(NO_FLAGS, BEHAVIOUR, "it is or imports a C++ module, whose text cannot be read")
        if found := _WIPE.search(self.own) or _ONLY_ZEROES.search(self.own):
            yield Kept(OUT_OF_LTO, BEHAVIOUR, f"LTO could leave out what {found[1].decode()} wipes")


def defines_a_library_function(name: str) -> Kept:
    return Kept(NO_FLAGS, BEHAVIOUR, f"it defines {name}, which compilers call by themselves")


def asks_for_the_level(file: Path) -> bool:
    with contextlib.suppress(OSError):
        return bool(_LEVELS_MACRO.search(file.read_bytes()))
    return False


def _as_ordinary_string(raw: re.Match[bytes]) -> bytes:
    return b'"%b"' % raw[2].replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
