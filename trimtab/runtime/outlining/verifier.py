"""Check outlined assembly against its original. It shares no code with the outliner, so that their faults differ.

Each call of a stub is expanded again, and the result must be the original, statement for statement. The call and the
return change no flag and no register but the link register, so all that is left to show is that nothing reads that.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_STUB = r"(OUTLINED_FUNCTION_\d+)"
_NOTE = re.compile(r"\.L(VL|B[BEI]|F[BE]|M|DL|CFI)\d+:|\.(loc|file|cfi_\w+)( .*)?|")
_LOADS_A_WORD = re.compile(r"(ldr(?:[a-z]{2})?(?:\.w)? \w+), (\.L\w+)(?:\+(\d+))?")
_LOCAL_LABEL = re.compile(r"\.L\w+")
_BLOCK = re.compile(r"it([te]*) \w+")
_SAYS_NOTHING = re.compile(r"\.(thumb_func|type|size)\b.*|.*:")
_DATA = re.compile(r"\.(word|[24]?byte|short|inst|[us]leb128) .*")
_CONDITION = "(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"


class Fault(Exception):
    pass


class _Syntax(NamedTuple):
    """Each pattern is for a whole statement."""

    comment_sign: str
    calls_by_jump: Mapping[str, str]
    returns: str
    names_link: str
    overwrites_link: str
    """Without reading it, whatever the flags are."""
    ends_without_link: str
    branch: str
    """Within the function, under some condition."""
    jump: str
    leaves: str
    """In any way, if none of the above applies."""
    is_bound_to_its_place: str


_THUMB = _Syntax(
    comment_sign="@",
    calls_by_jump={"b": "bl", "bx": "blx"},
    returns="bx lr",
    names_link=r"\S+ .*\b(lr|r14)\b.*",
    overwrites_link=r"bl \S+|blx (?!lr).*|pop \{.*lr\}|(ldr(s?[bh])?|mov) lr, (?!.*\blr\b).*",
    ends_without_link=r"pop \{.*pc\}|ldr pc, \[sp\], #4",
    branch=rf"(b{_CONDITION}|cbn?z) .*\.L\d+|(pop|ldr){_CONDITION} (\{{.*pc\}}|pc, \[sp\], #4)|blx?{_CONDITION} .*",
    jump=r"b \.L\d+|tb[bh] .*|ldr pc, \[\w+, \w+, lsl #2\]",
    leaves=rf"(b|bl|bx|blx){_CONDITION}?(\.[nw])? .*|(cbn?z|tb[bh]) .*|\S+ (pc,.*|.*pc\}})",
    is_bound_to_its_place=r"(v?push|v?pop|adr).*|(?!v?(ldm|stm))\S+ sp,.*"
    r"|.*(\bpc\b|(?<!=)\.L|sp!|\[sp\],|\[sp[^]]*\]!).*",
)
_RISC_V = _Syntax(
    comment_sign="#",
    calls_by_jump={"j": "call", "tail": "call", "jr": "jalr"},
    returns="ret",
    names_link=r"\S+ (.*[,(])?(ra|x1)([,)].*)?|call t0,.*",
    overwrites_link=r"call [^,]+|jalr (?!ra)\w+|lw ra,(?!.*\bra\b).*",
    ends_without_link=r"tail __riscv_restore_\d+|ebreak",
    branch=r"b(eq|ne|lt|le|gt|ge)[uz]? .*\.L\d+",
    jump=r"j \.L\d+",
    leaves=r"(j|jr|jal|jalr|call|tail|m?ret|b(eq|ne|lt|le|gt|ge)[uz]?)( .*)?",
    is_bound_to_its_place=r"auipc .*|.*%pcrel.*|\S+ sp,.*",
)


def verify(original: str, outlined: str) -> None:
    """Raises Fault."""
    syntax = _RISC_V if re.search(r'\.attribute arch, "rv', original) else _THUMB
    wanted, statements = (_with_literals(list(_statements(text, syntax))) for text in (original, outlined))
    if ".Lstubs:" not in statements:
        raise Fault("the stubs are missing")
    labels = {text[:-1]: place for place, text in enumerate(statements) if text.endswith(":")}
    weak = {text.split()[1].rstrip(",") for text in statements if text.startswith((".weak ", ".weakref "))}
    expanded, returns = list[str](), list[int]()
    for text, is_conditional in _with_conditions(statements[: labels[".Lstubs"]]):
        if not (called := re.fullmatch(f"(?:bl|call) {_STUB}", text)):
            expanded.append(text)
        elif is_conditional:
            raise Fault(f"{called[1]} is called under a condition")
        else:
            body, does_return = _body_of(called[1], statements, labels, syntax)
            if not does_return and body[-1].split()[1] in weak:
                raise Fault(f"{called[1]} jumps to a function that may be missing")
            expanded += body
            returns += [len(expanded)] if does_return else []
    for before, after in itertools.zip_longest(wanted, expanded):
        if before != after:
            raise Fault(f"`{before}` would become `{after}`")
    _require_unread_link(expanded, returns, syntax)


def _statements(text: str, syntax: _Syntax) -> Iterator[str]:
    for line in text.split("\n"):
        statement = " ".join((line if '"' in line else line.partition(syntax.comment_sign)[0]).split())
        if not (_NOTE.fullmatch(statement) or statement.startswith(syntax.comment_sign)):
            yield statement


def _with_literals(statements: Sequence[str]) -> list[str]:
    """Each load of a word has its value, and the pools that nothing else names have no words."""
    pools, label = defaultdict(list), ""
    for place, text in enumerate(statements):
        if text.startswith(".word ") and label:
            pools[label].append(place)
        else:
            label = text[:-1] if text.endswith(":") else ""
    resolved, loaded, named = list(statements), set[str](), set[str]()
    for place, text in enumerate(statements):
        load = _LOADS_A_WORD.fullmatch(text)
        number, misaligned = divmod(int(load[3] or 0), 4) if load else (0, 0)
        if load and not misaligned and number < len(pools.get(load[2], ())):
            resolved[place] = f"{load[1]}, ={statements[pools[load[2]][number]].removeprefix('.word ')}"
            loaded.add(load[2])
        elif not text.endswith(":"):
            named.update(_LOCAL_LABEL.findall(text))
    unnamed = {place for label in loaded - named for place in pools[label]}
    return [text for place, text in enumerate(resolved) if place not in unnamed]


def _with_conditions(statements: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each with whether an IT governs it."""
    governed = 0
    for text in statements:
        yield text, governed > 0
        block = _BLOCK.fullmatch(text)
        governed = len(block[1]) + 1 if block else max(governed - 1, 0)


def _body_of(
    stub: str, statements: Sequence[str], labels: Mapping[str, int], syntax: _Syntax
) -> tuple[list[str], bool]:
    """What a call of it does, and whether that ends in its own return."""
    body, entered, place = list[str](), {stub}, labels.get(stub, len(statements))
    while (place := place + 1) < len(statements):
        text = statements[place]
        word, _, operand = text.partition(" ")
        if _SAYS_NOTHING.fullmatch(text):
            continue
        if word in syntax.calls_by_jump or text == syntax.returns:
            if list(_with_conditions([*body, text]))[-1][1]:
                raise Fault(f"{stub} ends inside a conditional block")
            if text == syntax.returns:
                return body, True
            if not re.fullmatch(_STUB, operand):
                return [*body, _as_a_call(text, labels, syntax)], False
            if operand in entered or operand not in labels:
                break
            entered.add(operand)
            place = labels[operand]
        elif text.startswith(".") or re.fullmatch(
            f"{syntax.names_link}|{syntax.leaves}|{syntax.is_bound_to_its_place}", text
        ):
            raise Fault(f"{stub} has `{text}`, which cannot be moved")
        else:
            body.append(text)
    raise Fault(f"{stub} has no end")


def _as_a_call(jump: str, labels: Mapping[str, int], syntax: _Syntax) -> str:
    word, _, target = jump.partition(" ")
    if re.fullmatch(syntax.names_link, jump) or (word == "tail" and target in labels):
        raise Fault(f"`{jump}` would change a register that may be in use")
    return f"{syntax.calls_by_jump[word]} {target}"


def _require_unread_link(statements: Sequence[str], starts: Sequence[int], syntax: _Syntax) -> None:
    """On every way from these places, the link register must be overwritten or left behind before it is read."""
    labels = {text[:-1]: place for place, text in enumerate(statements) if text.endswith(":")}
    waiting, seen = list(starts), set[int]()
    while waiting:
        if (place := waiting.pop()) in seen:
            continue
        seen.add(place)
        text = statements[place] if place < len(statements) else ".size"
        if re.fullmatch(f"{syntax.overwrites_link}|{syntax.ends_without_link}", text):
            continue
        is_branch, is_jump = re.fullmatch(syntax.branch, text), re.fullmatch(syntax.jump, text)
        is_lost = text.startswith(".size") or _DATA.fullmatch(text) or re.fullmatch(syntax.leaves, text)
        if _reads_link(text, syntax) or (is_lost and not (is_branch or is_jump)):
            raise Fault(f"`{text}` needs the link register, which the call of a stub overwrites")
        targets = _LOCAL_LABEL.findall(text) if is_branch or is_jump else []
        if is_jump and not targets:
            targets = _in_the_table_after(place, statements)
        waiting += [*(labels.get(name, len(statements)) for name in targets), *([] if is_jump else [place + 1])]


def _reads_link(text: str, syntax: _Syntax) -> bool:
    """An instruction that overwrites it under a condition does not."""
    unconditional = re.sub(rf"^(\w+){_CONDITION} ", r"\1 ", text)
    return bool(re.fullmatch(syntax.names_link, text) and not re.fullmatch(syntax.overwrites_link, unconditional))


def _in_the_table_after(jump: int, statements: Sequence[str]) -> list[str]:
    """If there is none, a name that no label has."""
    following = (statements[place] for place in range(jump + 1, len(statements)))
    table = itertools.takewhile(
        _DATA.fullmatch, itertools.dropwhile(re.compile(r".*:|\.p2align.*").fullmatch, following)
    )
    return [name for entry in table for name in _LOCAL_LABEL.findall(entry)[:1]] or [""]
