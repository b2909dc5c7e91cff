"""What a unit does differently once inlining is done."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

ByFunction = Mapping[str, tuple[str, ...]]
"""The functions that get each of some changes. A name that the unit no longer has is passed over."""

WITH_FRAME_POINTER, WITHOUT_FRAME_POINTER = "frame-pointer=non-leaf", "frame-pointer=none"
OUTLINED = "OUTLINED_FUNCTION"
_BY_FUNCTION = ("attributes", "added_passes", "skipped_passes", "priorities")


def can_be_named(function: str) -> bool:
    """LLVM's file of attributes cannot quote, and an outlined function is made after all the passes."""
    return bool(re.fullmatch(r"[\w.$]+", function, re.ASCII)) and not function.startswith(OUTLINED)


@dataclasses.dataclass(frozen=True)
class CodeGeneration:
    """A compile has only attributes and skipped passes, since clang's pipeline cannot be changed as lld's can."""

    options: tuple[str, ...] = ()
    """LLVM's, for all functions."""
    passes: tuple[str, ...] = ()
    """For all functions. They run after the link's own."""
    attributes: ByFunction = dataclasses.field(default_factory=dict)
    added_passes: ByFunction = dataclasses.field(default_factory=dict)
    """They run last, in this order. A key is one function pass, or several with commas between them."""
    skipped_passes: ByFunction = dataclasses.field(default_factory=dict)
    """Optional passes of the code generator."""
    priorities: ByFunction = dataclasses.field(default_factory=dict)
    """The rules of priorities.py. If one is listed, even with no function, all functions are allocated otherwise."""
    intervals: str = dataclasses.field(default="", compare=False, repr=False)
    """What -opt-bisect last needed for the passes. It saves a run for as long as the code stays alike."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> CodeGeneration:
        by_function: dict[str, Any] = {
            kind: {change: tuple(functions) for change, functions in stored.get(kind, {}).items()}
            for kind in _BY_FUNCTION
        }
        return cls(
            tuple(stored["options"]), tuple(stored["passes"]), **by_function, intervals=stored.get("intervals", "")
        )

    @classmethod
    def of_all(cls, parts: Iterable[CodeGeneration]) -> CodeGeneration:
        """With the tweaks of each of them."""
        merged: dict[str, Any] = {kind: {} for kind in _BY_FUNCTION}
        for part in parts:
            for kind, tweaks in merged.items():
                tweaks.update((text, (*tweaks.get(text, ()), *own)) for text, own in getattr(part, kind).items())
        return cls(**merged)

    def with_only(self, texts: Container[str], functions: Container[str] | None = None) -> CodeGeneration:
        """With just these tweaks, and in just these functions. A tweak that is left with none stays listed."""
        by_function: dict[str, Any] = {
            kind: {
                text: tuple(name for name in own if functions is None or name in functions)
                for text, own in getattr(self, kind).items()
                if text in texts
            }
            for kind in _BY_FUNCTION
        }
        return CodeGeneration(self.options, self.passes, **by_function)

    def without_idle_tweaks(self) -> CodeGeneration:
        return self.with_only([text for text, functions in self.tweaks() if functions])

    def __bool__(self) -> bool:
        return self != CodeGeneration()

    @property
    def switches_passes(self) -> bool:
        return bool(self.added_passes or self.skipped_passes)

    def tweaks(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each attribute, added pass, skipped pass and priority rule, with the functions that have it."""
        return [tweak for kind in _BY_FUNCTION for tweak in getattr(self, kind).items()]

    def for_all_functions(self) -> CodeGeneration:
        return CodeGeneration(self.options, self.passes)

    def without_priorities(self) -> CodeGeneration:
        return dataclasses.replace(self, priorities={})

    def without_switched_passes(self) -> CodeGeneration:
        return CodeGeneration(self.options, self.passes, self.attributes, priorities=self.priorities)

    def llvm_options(self, scratch: Path) -> list[str]:
        """They may name a file that this writes into `scratch`."""
        if not self.attributes:
            return list(self.options)
        rows = (f"{name},{attribute}\n" for attribute, names in self.attributes.items() for name in names)
        (scratch / "attributes.csv").write_bytes(os.fsencode("".join(rows)))
        return [*self.options, f"-forceattrs-csv-path={scratch / 'attributes.csv'}"]
