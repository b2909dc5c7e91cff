"""What an LTO link does differently once inlining is done."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class CodeGeneration:
    options: tuple[str, ...] = ()
    """LLVM's, for all functions."""
    passes: tuple[str, ...] = ()
    """They run after the link's own."""
    attributes: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """The functions that get each attribute. A name that the program no longer has is passed over."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "CodeGeneration":
        attributes = {attribute: tuple(functions) for attribute, functions in stored["attributes"].items()}
        return cls(tuple(stored["options"]), tuple(stored["passes"]), attributes)

    def all_passes(self) -> list[str]:
        return [*self.passes, *(["forceattrs"] if self.attributes else [])]

    def linker_words(self, scratch: Path) -> list[str]:
        """They may name a file that this writes into `scratch`."""
        options = list(self.options)
        if self.attributes:
            rows = (f"{name},{attribute}\n" for attribute, names in self.attributes.items() for name in names)
            (scratch / "attributes.csv").write_bytes(os.fsencode("".join(rows)))
            options.append(f"-forceattrs-csv-path={scratch / 'attributes.csv'}")
        return [word for option in options for word in ("-mllvm", option)]
