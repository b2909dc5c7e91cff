"""Inlining: for each call site, 1 to inline it or 0 to leave it."""

from collections.abc import Sequence
from pathlib import Path

ACTION = "inlining_decision"
DEFAULT = "inlining_default"
IDENTIFIER = "default"
"""A module has one inlining trajectory, stored under this name."""

ADVICE = ((0).to_bytes(8, "little"), (1).to_bytes(8, "little"))

DEFAULT_SLOTS = (DEFAULT, "callee_basic_block_count")
"""Where a compiler may put its own decision. Clang 19 writes it over the callee's block count."""

IS_CXX = "module_is_cxx"
"""A feature of our own. Clang's cannot tell a template, which goes away once it is inlined, from an external
function, which stays. In C++ most callees are of the first kind, and in C none are."""

MODULE_WIDE = ("node_count", "edge_count")
"""Features that move with every decision in the module. Policies ignore them, which keeps a change local."""


def channel_flags(base: Path) -> list[str]:
    options = (
        "-enable-ml-inliner=release",
        f"-inliner-interactive-channel-base={base}",
        "-inliner-interactive-include-default",
        # Clang stops asking, and inlining, once a module has doubled. Its own decisions can go past that.
        "-ml-advisor-size-increase-threshold=20",
    )
    return [word for option in options for word in ("-mllvm", option)]


class Layout:
    """Turns one compile's raw observations into ours: the default where it belongs, and the language added."""

    def __init__(self, features: Sequence[str], default_slot: str, is_cxx: bool) -> None:
        self.features = (*features, IS_CXX)
        self._language = int(is_cxx).to_bytes(8, "little")
        self._slot = self.features.index(default_slot)
        self._default = self.features.index(DEFAULT)
        self._conditional = self.features.index("callee_conditionally_executed_blocks")

    def observe(self, raw: bytes) -> bytes:
        if self._slot == self._default:
            return raw + self._language
        row = memoryview(bytearray(raw + self._language)).cast("q")
        row[self._default] = row[self._slot]
        row[self._slot] = 1 + row[self._conditional]  # the true count is lost, and this is close to it
        return row.tobytes()

    def default(self, observation: bytes) -> int:
        """The compiler's own decision."""
        return 1 if observation[8 * self._default] else 0
