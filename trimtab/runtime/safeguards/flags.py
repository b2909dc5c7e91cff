"""The rules on added flags. What a set of flags gives up is found by asking the user's own compiler."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import UserError, first_error
from trimtab.runtime.commands.command import SIZE_LEVELS, is_level
from trimtab.runtime.commands.names import option_name
from trimtab.runtime.files import cache_folder, digest, read_json, write_json
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import Finished, run
from trimtab.runtime.safeguards.changes import ChangeKind, entry_of
from trimtab.runtime.safeguards.groups import ABI, DIAGNOSTICS, HARDENING, OMIT_FRAME_POINTER, group_of
from trimtab.runtime.safeguards.protections import ALIGNED, FORTIFIED, Protections

Flags = tuple[str, ...]
Screen = Callable[[Sequence[str]], list[str]]
"""Gives those of some flags that, each alone, give nothing up."""

_TIME_LIMIT = 60
_WARNING_SAMPLES, _FORTIFIED_SAMPLE = (Path(__file__).with_name(name) for name in ("warnings.c", "fortified.c"))
_WARNINGS = ("-Wall", "-Wextra", "-Wnull-dereference")
_WARNING = re.compile(r"^([^:\n]+):\d+:\d+: warning: .*\[(-W[\w-]+)=?\]$", re.MULTILINE)
_SETTING = re.compile(r"^ +(?:-f|--param=)([\w-]+)\S*[ \t]+(\S.*)$", re.MULTILINE)
_SWITCHES = {"[enabled]": "-f", "[disabled]": "-fno-"}
_SCREENED_AT_ONCE = 16


class Breach(NamedTuple):
    group: str
    """What --allow must name for it to be let through."""
    reason: str


class Vetted(NamedTuple):
    flags: Flags
    dropped: Mapping[str, Breach]


class FlagRules:
    """For one compiler, and the commands that have these protections."""

    def __init__(self, compiler: Compiler, protections: Protections, allowed: Collection[str]) -> None:
        self._compiler, self._protections, self._allowed = compiler, protections, allowed
        self._level = protections[0]

    def vet(self, flags: Flags) -> Vetted:
        """The flags, without those that give up something that is not allowed, alone or together."""
        kept, dropped = self.with_safe_level(flags), {}
        for level in filter(is_level, flags):
            if breach := self._level_breach(level):
                dropped[level] = breach
        if not self._breach(kept):
            return Vetted(kept, dropped)
        safe = self.with_safe_level(tuple(filter(is_level, kept)))
        for flag in (flag for flag in kept if flag not in safe):
            if breach := self._breach((*safe, flag)):
                dropped[flag] = breach
            else:
                safe = (*safe, flag)
        return Vetted(safe, dropped)

    def with_safe_level(self, flags: Flags) -> Flags:
        """A change of level comes with flags that undo what it implies. If that is not enough, it is left out."""
        level = next(filter(is_level, flags), None)
        if level is None:
            return flags
        if self._level_breach(level):
            return tuple(flag for flag in flags if flag != level)
        return self._with_pins(flags)

    def _with_pins(self, flags: Flags) -> Flags:
        named = set(map(option_name, flags))
        pins = (pin for level in filter(is_level, flags) for pin in self._pins(level))
        return (*flags, *(pin for pin in pins if option_name(pin) not in named))

    def screen(self, start: Flags, flags: Sequence[str]) -> dict[str, Breach]:
        """Those of the flags that, each alone beside `start`, lose something in the samples, allowed or not."""
        start = self.with_safe_level(start)
        samples = (path.read_bytes() for path in (_WARNING_SAMPLES, _FORTIFIED_SAMPLE))
        remembered = cache_folder() / "screened" / digest(self._compiler.identity, *self._protections, *start, *samples)
        known: dict[str, list[str] | None] = {}
        with contextlib.suppress(UserError):
            known = read_json(remembered)
        if unknown := [flag for flag in flags if flag not in known]:
            count = -(-len(unknown) // _SCREENED_AT_ONCE)
            groups = [unknown[first::count] for first in range(count)]  # so that one option's values are apart
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
                for culprits in threads.map(functools.partial(self._culprits, start), groups):
                    known |= {flag: list(breach) for flag, breach in culprits.items()}
            known = dict.fromkeys(unknown) | known
            with contextlib.suppress(OSError):
                write_json(remembered, known)
        return {flag: Breach(*breach) for flag in flags if (breach := known[flag])}

    def _culprits(self, start: Flags, flags: Sequence[str]) -> dict[str, Breach]:
        breach = next(self._sample_breaches((*start, *flags), before=start), None)
        if breach is None or len(flags) == 1:
            return {flags[0]: breach} if breach else {}
        return self._culprits(start, flags[::2]) | self._culprits(start, flags[1::2])

    @functools.cache  # noqa: B019 - a run makes only a few of these objects
    def _pins(self, level: str) -> Flags:
        """Flags that hold the build's own setting of each unsafe option, and of each that a warning depends on."""
        changes = self._changed_settings((level,))
        restoring = {name: _SWITCHES[value] + name for name, value in changes.items() if value in _SWITCHES}
        pins = [flag for name, flag in restoring.items() if group_of(name) not in (None, *self._allowed)]
        for name, flag in restoring.items() if DIAGNOSTICS not in self._allowed else ():
            lost = self._warnings(()) - self._warnings((level, *pins))
            may_restore = changes[name] == "[enabled]" and entry_of(ChangeKind.FLAG, flag)
            if lost and may_restore and lost & self._warnings((level, *pins, flag)):
                pins.append(flag)
        return tuple(pins)

    @functools.cache  # noqa: B019
    def _level_breach(self, level: str) -> Breach | None:
        return self._breach(self._with_pins((level,)))

    def _breach(self, flags: Flags) -> Breach | None:
        if not flags:
            return None
        return next((breach for breach in self._breaches(flags) if breach.group not in self._allowed), None)

    def _breaches(self, flags: Flags) -> Iterator[Breach]:
        if ALIGNED in self._protections and self._level not in SIZE_LEVELS and any(map(is_level, flags)):
            yield Breach(ABI, "at a level for size, GCC ignores the alignment that the build asks for")
        for name, own in self._changed_settings(flags).items():
            if (group := group_of(name)) and (name, own) != (OMIT_FRAME_POINTER, "[enabled]"):
                yield Breach(group, f"it changes {name}")
        yield from self._sample_breaches(flags, before=())

    def _sample_breaches(self, flags: Flags, before: Flags) -> Iterator[Breach]:
        if FORTIFIED in self._protections and self._bounds_checks(flags) < self._bounds_checks(before):
            yield Breach(HARDENING, "it loses checks that _FORTIFY_SOURCE adds")
        # Another level may report the same bug under another name. Other flags must keep the name too, for -Werror=.
        at_level = before or self._with_pins(tuple(filter(is_level, flags)))
        reported = {sample for sample, _ in self._warnings(flags)}
        lost = {(sample, warning) for sample, warning in self._warnings(before) if sample not in reported}
        for sample, warning in sorted(lost | (self._warnings(at_level) - self._warnings(flags))):
            yield Breach(DIAGNOSTICS, f"{warning} no longer reports {sample}")

    def _ask(self, flags: Flags, *arguments: str) -> Finished:
        answer = run(["env", "LC_ALL=C", self._compiler.path, self._level, *flags, *arguments], _TIME_LIMIT)
        if answer.status and not flags:
            raise UserError(f"{self._compiler.path} fails on trimtab's own samples: {first_error(answer.output)}.")
        return answer

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _warnings(self, flags: Flags) -> frozenset[tuple[str, str]]:
        printed = self._ask(flags, *_WARNINGS, "-S", "-xc", str(_WARNING_SAMPLES), "-o", os.devnull).output
        return frozenset(_WARNING.findall(printed))

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _bounds_checks(self, flags: Flags) -> int:
        return self._ask(flags, "-S", "-xc", str(_FORTIFIED_SAMPLE), "-o", "-").output.count("__memset_chk")

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _settings(self, flags: Flags) -> dict[str, str]:
        """The value that GCC says each option has, whether it was given or implied."""
        if not self._compiler.toolchain.is_tuned_by_flags:
            return {}
        return dict(_SETTING.findall(self._ask(flags, "-Q", "--help=optimizers", "--help=params").output))

    def _changed_settings(self, flags: Flags) -> dict[str, str]:
        """The build's own value of each option that the flags change.

        The padding that a level for speed adds of itself is nothing that the build asked for.
        """
        own, changed = self._settings(()), self._settings(flags)
        differing = (name for name, value in own.items() if changed.get(name, value) != value)
        return {name: own[name] for name in differing if not name.startswith("align-")}
