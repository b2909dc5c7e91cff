"""The addresses that machine code names. They are found by their encodings, so a few may be there by chance."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.runtime.elf import AARCH64, ARM, RISCV, X86, X86_64

_X86_CALL = re.compile(rb"(?:[\xe8\xe9]|\x0f[\x80-\x8f])(?=...[\0\xff\x01\xfe])", re.DOTALL)
_X86_SHORT_JUMP = re.compile(rb"\xeb.\Z", re.DOTALL)
_X86_RELATIVE = re.compile(rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=...[\0\xff\x01\xfe])", re.DOTALL)
_X86_ABSOLUTE = re.compile(rb"(?=..[\x40-\xff]\0|...\x08)", re.DOTALL)
_X86_IMMEDIATE_BYTES = {0x80: 1, 0x83: 1, 0xC6: 1, 0xF6: 1, 0x81: 4, 0xC7: 4}
_GLOBAL_POINTER = 3
_RISC_V_LOADS, _RISC_V_STORES, _RISC_V_ADDI, _RISC_V_JALR = (0x03, 0x07), (0x23, 0x27), 0x13, 0x67

References = Iterator[tuple[int, int]]
"""Where each is, and the address that it names."""


class CodeScanner(NamedTuple):
    machine: int
    global_pointer: int
    has_fixed_addresses: bool
    wants_calls: bool
    """Where they take long to find, they are left out if not."""

    def references(self, code: bytes, start: int) -> References:
        if self.machine == ARM:
            return _in_thumb(code, start)
        if self.machine == RISCV:
            return _in_risc_v(code, start, self.global_pointer)
        if self.machine == AARCH64:
            return _in_aarch64(code, start)
        return self._in_x86(code, start) if self.machine in (X86, X86_64) else iter(())

    def _in_x86(self, code: bytes, start: int) -> References:
        def distance(place: int) -> int:
            return int.from_bytes(code[place : place + 4], "little", signed=True)

        for found in _X86_RELATIVE.finditer(code) if self.machine == X86_64 else ():
            following = found.end() + 4 + _X86_IMMEDIATE_BYTES.get(code[found.start() - 1], 0)
            yield start + found.start(), start + following + distance(found.end())
        for found in _X86_ABSOLUTE.finditer(code) if self.has_fixed_addresses else ():
            yield start + found.start(), distance(found.start())
        for found in _X86_CALL.finditer(code) if self.wants_calls else ():
            yield start + found.start(), start + found.end() + 4 + distance(found.end())
        if _X86_SHORT_JUMP.match(code[-2:]):
            yield start + len(code) - 2, start + len(code) + _signed(code[-1], 8)


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def _bits(word: int, *fields: tuple[int, int]) -> int:
    """Each field is a highest and a lowest bit. They are joined with the first on top."""
    value = 0
    for high, low in fields:
        value = value << (high - low + 1) | word >> low & (1 << (high - low + 1)) - 1
    return value


def _halfwords(code: bytes) -> tuple[int, ...]:
    return *struct.unpack_from(f"<{len(code) // 2}H", code), 0


def _in_thumb(code: bytes, start: int) -> References:
    """With the places of its literals, which for outlined code lie outside it."""
    halves, number, lower = _halfwords(code), 0, dict[int, int]()
    while number < len(halves) - 1:
        first, second, here = halves[number], halves[number + 1], start + 2 * number
        word, number = first << 16 | second, number + (2 if first >= 0xE800 else 1)
        if first >> 11 == 0b11100:
            yield here, here + 4 + 2 * _signed(first & 0x7FF, 11)
        elif first >> 11 == 0b01001:
            yield here, (here + 4 & ~3) + 4 * (first & 0xFF)
        elif word & 0xF8009000 == 0xF0009000:
            sign = word >> 26 & 1
            top = _bits(word, (26, 26), (13, 13), (11, 11)) ^ (0 if sign else 0b011)
            yield here, here + 4 + 2 * _signed(top << 21 | _bits(word, (25, 16), (10, 0)), 24)
        elif word & 0xF800D000 == 0xF0008000 and word >> 23 & 7 != 7:
            yield here, here + 4 + 2 * _signed(_bits(word, (26, 26), (11, 11), (13, 13), (21, 16), (10, 0)), 20)
        elif word & 0xFB708000 == 0xF2400000:
            register, half = word >> 8 & 15, _bits(word, (19, 16), (26, 26), (14, 12), (7, 0))
            if word >> 23 & 1:
                yield here, (half << 16 | lower.get(register, 0)) & ~1
            else:
                lower[register] = half


def _in_risc_v(code: bytes, start: int, global_pointer: int) -> References:
    """The upper half of an address is taken to be the last that was put into its register."""
    halves, number, upper = _halfwords(code), 0, {_GLOBAL_POINTER: global_pointer}
    while number < len(halves) - 1:
        half, here = halves[number], start + 2 * number
        word, number = halves[number + 1] << 16 | half, number + (2 if half & 3 == 3 else 1)
        opcode, destination, base = word & 0x7F, word >> 7 & 31, word >> 15 & 31
        if half & 0x6003 == 0x2001:
            fields = (12, 12), (8, 8), (10, 9), (6, 6), (7, 7), (2, 2), (11, 11), (5, 3)
            yield here, here + 2 * _signed(_bits(half, *fields), 11)
        elif half & 0xE003 == 0x6001 and destination != 2:
            upper[destination] = _signed(_bits(half, (12, 12), (6, 2)), 6) << 12
        elif opcode == 0x6F:
            yield here, here + 2 * _signed(_bits(word, (31, 31), (19, 12), (20, 20), (30, 21)), 20)
        elif opcode in (0x37, 0x17) and destination != _GLOBAL_POINTER:
            upper[destination] = (word & ~0xFFF) + (here if opcode == 0x17 else 0)
        elif base in upper and opcode in (*_RISC_V_LOADS, *_RISC_V_STORES, _RISC_V_ADDI, _RISC_V_JALR):
            lower = _bits(word, (31, 25), (11, 7)) if opcode in _RISC_V_STORES else word >> 20
            yield here, (upper[base] + _signed(lower, 12)) % 2**32


def _in_aarch64(code: bytes, start: int) -> References:
    pages = dict[int, int]()
    for number, word in enumerate(struct.unpack_from(f"<{len(code) // 4}I", code)):
        here, base = start + 4 * number, word >> 5 & 31
        if word & 0x7C000000 == 0x14000000:
            yield here, here + 4 * _signed(word & 0x3FFFFFF, 26)
        elif word & 0x9F000000 == 0x90000000:
            pages[word & 31] = (here & ~0xFFF) + (_signed(_bits(word, (23, 5), (30, 29)), 21) << 12)
        elif word & 0x9F000000 == 0x10000000:
            yield here, here + _signed(_bits(word, (23, 5), (30, 29)), 21)
        elif base in pages and word & 0xFFC00000 == 0x91000000:
            yield here, pages[base] + (word >> 10 & 0xFFF)
        elif base in pages and word & 0x3B000000 == 0x39000000:
            yield here, pages[base] + ((word >> 10 & 0xFFF) << (word >> 30))
